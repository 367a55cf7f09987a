"""The shape of `tracegold.yaml`. Each kind of source and signal declares its own keys, in the miner."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self, TypeVar

from pydantic import ConfigDict, Field, model_validator

from tracegold.errors import suggest
from tracegold.util.validation import Label, Labels, Pattern, Patterns, Seconds, Strict, Text, Texts, refuse_key


class Fields(Strict):
    """Which column, or dotted path into one, holds each part of an interaction."""

    id: Text | None = None
    time: Text | None = None
    message: Text | None = None
    role: Text | None = None
    """In a log with a row for each message, who said it."""
    response: Text | None = None
    tools: Text | None = None
    instructions: Text | None = None
    """The system prompt."""
    tool_schemas: Text | None = None
    conversation: Text | None = None
    user: Text | None = None
    route: Text | None = None
    feedback: Text | None = None
    label: Text | dict[str, Text] | None = None
    prediction: Text | dict[str, Text] | None = None
    confidence: Text | None = None
    extra: Texts = []
    personal: Texts = []
    """Columns about the user, such as a name or an email. Their values are replaced wherever they turn up."""


class Attributes(Strict):
    """Which attribute of a span holds each part, where an instrumentation has names of its own."""

    message: Text | None = None
    response: Text | None = None
    tool: Text | None = None
    """The name of the tool that ran. A span that has it is a tool's."""
    arguments: Text | None = None
    result: Text | None = None
    conversation: Text | None = None
    user: Text | None = None


class ConversationConfig(Strict):
    """How to find conversations in a log with no session column."""

    by: Texts = Field(min_length=1)
    gap: Seconds = Field(default=1800, gt=0)


class SourceConfig(Strict):
    """An entry under `sources:`. The keys of its own kind are kept unchecked."""

    model_config = ConfigDict(extra="allow")

    kind: Text
    fields: Fields = Fields()
    attributes: Attributes = Attributes()
    conversation: ConversationConfig | None = None
    dates: Literal["day-first", "month-first"] | None = None
    failed_when: re.Pattern[str] | None = None
    """A call also counts as failed if this is found in its result, as text or as JSON."""


Kind = Literal["routing", "classification", "agent"]


class SuiteKind(NamedTuple):
    """What sets one kind of suite apart. How it is run and scored is in eval, in the folder of its name."""

    config_keys: set[str]
    """The keys of a suite that not every kind takes."""
    text_key: str = "message"
    """The key of a case's `inputs` that holds what the user said."""
    list_key: str | None = None
    """The key of a case's `expected_output` that lists names. None where each dimension has a key of its own."""
    baselines: tuple[str, ...] = ()
    """Providers that need no config."""
    uses_router: bool = False
    """Whether a suite that names no system scores `routing.router`."""


MAJORITY = "majority"
_KINDS = {
    "routing": SuiteKind({"semantic_task"}, list_key="categories", uses_router=True),
    "classification": SuiteKind(
        {"dimensions", "fields", "instructions", "coverage", "keywords", "model", "output"},
        text_key="text",
        baselines=(MAJORITY,),
    ),
    "agent": SuiteKind(
        {"agent", "model", "live_tools", "write_tools", "setup", "terminal", "judge", "step_budget"}, list_key="tools"
    ),
}


class Dimension(Strict):
    """One question that a classifier answers."""

    # pydantic-evals serialises this as a field of an evaluator. Before pydantic 2.14, that fails for a deferred model.
    model_config = ConfigDict(defer_build=False)

    labels: Labels = Field(min_length=1)
    description: Text | None = None
    rules: dict[str, Text] = {}
    """A line for each label, saying when it is the right one."""
    abstain: Label | None = None
    positive: Label | None = None
    when: dict[str, Labels] = {}

    @model_validator(mode="before")
    @classmethod
    def _labels_with_rules(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(rules := data.get("labels"), dict):
            return {**data, "labels": list(rules), "rules": {k: v for k, v in rules.items() if v is not None}}
        return data

    @model_validator(mode="after")
    def _own_labels(self) -> Self:
        if len(set(self.labels)) < len(self.labels):
            raise refuse_key("labels", "a label is listed twice. Keep one.")
        for key, named in (("abstain", [self.abstain]), ("positive", [self.positive]), ("rules", list(self.rules))):
            for label in named:
                if label is not None and label not in self.labels:
                    raise refuse_key(key, f"`{label}` is not among the labels. {suggest(label, self.labels)}")
        return self

    def applies(self, labels: Mapping[str, Any]) -> bool:
        """Whether this dimension is asked of a row that has these labels in the other dimensions."""
        return all(labels.get(other) in wanted for other, wanted in self.when.items())


class FurtherField(Strict):
    """Something that a model classifier returns beside its labels. It is kept, and not scored."""

    type: Literal["text", "integer", "number", "boolean"] = "text"
    description: Text | None = None
    choices: Labels = []
    min: float | None = None
    max: float | None = None


class Judge(Strict):
    model: Text | None = None
    tiers: Texts = ["T3", "T4", "T5"]
    requires: Texts = []


class System(Strict):
    """Something to score: a suite's own system, or one of its providers."""

    task: Text | None = None
    agent: Text | None = None
    model: Text | None = None
    keywords: dict[str, dict[str, Texts]] | None = None
    """For each dimension and label, the words and phrases that stand for it."""
    output: Literal["tool", "native", "prompted"] = "tool"
    live: bool | None = None
    requires: Texts = []
    pace: Seconds = Field(default=0, ge=0)
    gate: Texts | None = None
    versions: dict[str, Text] = {}
    recording: Text | None = None


class SuiteConfig(System):
    kind: Kind
    dataset: Text
    map: dict[str, Text] | None = None
    """For a dataset in a form of the team's own, the key that holds each field."""
    evaluators: Texts = []
    synthetic: bool = False
    providers: dict[str, System] = {}
    timeout: Seconds = Field(default=120, gt=0)
    replay_masks: Patterns = []
    """Text in a request that a recording takes no notice of, such as the time."""
    semantic_task: Text | None = None
    dimensions: dict[str, Dimension] = {}
    fields: dict[str, FurtherField] = {}
    instructions: Text | None = None
    coverage: float = Field(default=0.8, gt=0, le=1)
    live_tools: Texts = []
    write_tools: Texts = []
    """The tools that change something. By default, their names tell."""
    setup: Text | None = None
    terminal: Text | None = None
    judge: Judge = Judge()
    step_budget: int = Field(default=25, gt=0)

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        foreign = {key for kind in _KINDS.values() for key in kind.config_keys} - self.traits.config_keys
        systems: dict[str, System] = {"": self, **self.providers}
        for name, system in systems.items():
            place = f"provider `{name}`: " if name else ""
            for key in sorted(system.model_fields_set & foreign):
                raise refuse_key(key, f"{place}`{key}` does not apply to a suite of kind {self.kind}. Remove it.")
            named = [key for key in ("task", "agent", "keywords") if getattr(system, key)]
            if system.model and (self.kind == "classification" or system.task):
                named.append("model")
            if len(named) > 1:
                raise ValueError(f"{place}give only one of {' and '.join(f'`{key}`' for key in named)}")
            if name and not named and not system.model:
                raise ValueError(f"{place}name what it scores, with `task`, `agent`, `model` or `keywords`")
            if name and (name in ("all", "default", MAJORITY) or not re.fullmatch(r"[A-Za-z][\w-]*", name)):
                raise refuse_key("providers", f"`{name}` cannot name a provider. Use another word.")
            self._check_labels(system.keywords or {}, "keywords")
        if self.kind == "classification" and not self.dimensions:
            raise ValueError("a classification suite needs `dimensions`")
        for dimension in self.dimensions.values():
            self._check_labels(dimension.when, "dimensions")
        for key in sorted((set(self.fields) | {"confidence"}) & set(self.dimensions)):
            raise refuse_key("dimensions", f"`{key}` is taken, and cannot name a dimension. Use another word.")
        return self

    def _check_labels(self, named: Mapping[str, Any], key: str) -> None:
        for name, labels in named.items():
            if name not in self.dimensions:
                raise refuse_key(key, f"there is no dimension `{name}`. {suggest(name, self.dimensions)}")
            known = self.dimensions[name].labels
            for label in labels:
                if label not in known:
                    raise refuse_key(key, f"`{name}` has no label `{label}`. {suggest(label, known)}")

    @property
    def traits(self) -> SuiteKind:
        return _KINDS[self.kind]

    @property
    def has_system(self) -> bool:
        return bool(self.task or self.agent or self.keywords or self.model)

    @property
    def runs_without_provider(self) -> bool:
        """Whether the suite has a system of its own, or falls back on the router."""
        return self.has_system or self.traits.uses_router

    @property
    def provider_names(self) -> list[str]:
        return [*self.traits.baselines, *self.providers]

    def is_live(self, system: System | None = None) -> bool:
        """Whether running it spends money or varies. A `model` does, unless `live: false` says otherwise."""
        system = system or self
        return bool(system.model) if system.live is None else system.live


AnySystem = TypeVar("AnySystem", bound=System)


class RoutingConfig(Strict):
    router: Text | None = None
    select: Text | None = None
    categories: dict[str, Texts] = {}
    neutral_tools: Texts = []
    neutral_categories: Texts = []
    timeout: Seconds = Field(default=10, gt=0)
    concurrency: int = Field(default=16, gt=0)
    probes: int = Field(default=50_000, ge=0)
    live: bool = False
    version: Text | None = Field(default=None, min_length=1)
    max_calls: int | None = Field(default=None, ge=0)

    def router_for(self, suite: SuiteConfig) -> str | None:
        """Return the router, if this suite is of the kind that scores it."""
        return self.router if suite.traits.uses_router else None

    def is_scored_by(self, suite: SuiteConfig, system: System | None = None) -> bool:
        """Return whether running a suite, or one of its providers, calls this router."""
        return self.router_for(suite) is not None and (system or suite).task in (None, self.router)


class SignalConfig(Strict):
    """The keys that every signal has. The signal itself declares and checks the others."""

    model_config = ConfigDict(extra="allow")

    kind: Text
    suite: Text
    per_group: int | None = Field(default=None, ge=0)


class FragmentsConfig(Strict):
    filter: Text = "builtin"
    keep: list[Pattern] = []
    drop: list[Pattern] = []


class SanitiseConfig(Strict):
    names: Literal["model", "list"] = "model"
    model_path: Text | None = None
    allow: Texts = []
    deny: Texts = []
    patterns: dict[str, Pattern] = {}
    detectors: Texts = []


class DraftsConfig(Strict):
    recipients: Texts = []


class Config(Strict):
    version: int = 1
    project: Text = "tracegold"
    sources: dict[str, SourceConfig] = {}
    meaning: Text | None = None
    routing: RoutingConfig = RoutingConfig()
    signals: list[SignalConfig] = []
    fragments: FragmentsConfig = FragmentsConfig()
    sanitise: SanitiseConfig = SanitiseConfig()
    drafts: DraftsConfig = DraftsConfig()
    suites: dict[str, SuiteConfig] = {}

    @model_validator(mode="before")
    @classmethod
    def _empty_sections(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("version"), int) and data["version"] > 1:
            raise refuse_key("version", "this config is from a newer tracegold. Upgrade tracegold.")
        if not isinstance(data, dict):
            return data
        return {key: value for key, value in data.items() if value is not None}  # YAML reads a bare `sources:` as null

    @model_validator(mode="after")
    def _signals_name_suites(self) -> Self:
        for signal in self.signals:
            if signal.suite not in self.suites:
                raise refuse_key("signals", f"there is no suite `{signal.suite}`. {suggest(signal.suite, self.suites)}")
        return self

    @model_validator(mode="after")
    def _known_meaning(self) -> Self:
        if self.meaning not in (None, "model", "words") and ":" not in str(self.meaning):
            advice = suggest(str(self.meaning), ["model", "words", "module:function"])
            raise refuse_key("meaning", f"`meaning` cannot be that. {advice}")
        return self

    @model_validator(mode="after")
    def _live_router_makes_suites_live(self) -> Self:
        """Mark whatever scores a live router as live, unless it says otherwise, so that nothing free pays for it."""

        def marked(suite: SuiteConfig, system: AnySystem) -> AnySystem:
            inherits = system.live is None and self.routing.is_scored_by(suite, system)
            return system.model_copy(update={"live": True}) if inherits else system

        for name, suite in self.suites.items() if self.routing.live else ():
            providers = {key: marked(suite, each) for key, each in suite.providers.items()}
            self.suites[name] = marked(suite, suite).model_copy(update={"providers": providers})
        return self

    @property
    def chosen_meaning(self) -> str:
        """Return `meaning`. By default, a project that downloads no name model downloads no sentence model either."""
        return self.meaning or ("words" if self.sanitise.names == "list" or self.sanitise.model_path else "model")

    @property
    def agent_suite(self) -> str | None:
        """Return the first agent suite that takes real traffic, to which an agent's mistakes are sent."""
        return next((name for name, each in self.suites.items() if each.kind == "agent" and not each.synthetic), None)
