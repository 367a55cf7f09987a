"""The shape of `tracegold.yaml`, apart from its suites."""

from __future__ import annotations

from typing import Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from tracegold.config.sources import SourceConfig
from tracegold.config.suites import SuiteConfig
from tracegold.errors import suggest
from tracegold.util.validation import Labels, Pattern, Seconds, Strict, Text, Texts, refuse_key

_SIGNALS: dict[str, tuple[set[str], set[str]]] = {  # kind: (the kinds of suite that it drafts for, its own keys)
    "routing": ({"routing"}, set()),
    "rephrase": ({"routing"}, {"within"}),
    "sample": ({"routing"}, set()),
    "label": ({"classification"}, {"dimension", "agreed"}),
    "feedback": ({"classification"}, {"dimension", "agreed", "negative", "positive", "below", "above"}),
    "trajectory": (
        {"agent"},
        {"max_steps", "max_repeats", "forbidden_tools", "allowed_tools", "needs_approval", "tool_errors"},
    ),
}


def _only_keys(model: Strict, allowed: set[str], owner: str) -> None:
    for key in sorted(model.model_fields_set - allowed):
        raise refuse_key(key, f"`{key}` does not apply to {owner}. Remove it.")


class RoutingConfig(Strict):
    router: Text | None = None
    select: Text | None = None
    categories: dict[str, Texts] = {}
    neutral_tools: Texts = []
    neutral_categories: Texts = []
    timeout: Seconds = Field(default=10, gt=0)
    concurrency: int = Field(default=16, gt=0)
    probes: int = Field(default=50_000, ge=0)


class SignalConfig(Strict):
    kind: Text
    suite: Text
    per_group: int | None = Field(default=None, ge=0)
    within: Seconds = 300
    dimension: Text | None = None
    agreed: bool = False
    negative: Labels = []
    positive: Labels = []
    below: float | None = None
    above: float | None = None
    max_steps: int | None = Field(default=None, ge=0)
    max_repeats: int = Field(default=2, ge=1)
    forbidden_tools: Texts = []
    allowed_tools: Texts | None = None
    needs_approval: Texts = []
    tool_errors: bool = True
    options: dict[str, Any] = {}

    @model_validator(mode="after")
    def _fits_kind(self) -> Self:
        if ":" not in self.kind and self.kind not in _SIGNALS:
            raise refuse_key("kind", f"no such signal. {suggest(self.kind, [*_SIGNALS, 'module:object'])}")
        own = _SIGNALS[self.kind][1] if self.kind in _SIGNALS else {"options"}
        _only_keys(self, {"kind", "suite", "per_group"} | own, f"the `{self.kind}` signal")
        if self.kind == "feedback" and not self.negative and self.below is None and self.above is None:
            raise ValueError("say which feedback is bad, with `negative: [down]`, `below: 3` or `above: 0.5`")
        return self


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
        return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data

    @field_validator("signals")
    @classmethod
    def _distinct(cls, signals: list[SignalConfig]) -> list[SignalConfig]:
        if len({(signal.kind, signal.suite, signal.dimension) for signal in signals}) < len(signals):
            raise ValueError("one signal is listed twice for the same suite. Keep one")
        return signals

    @model_validator(mode="after")
    def _signals_fit_suites(self) -> Self:
        for signal in self.signals:
            suite = self.suites.get(signal.suite)
            if suite is None:
                raise refuse_key("signals", f"there is no suite `{signal.suite}`. {suggest(signal.suite, self.suites)}")
            if signal.kind in _SIGNALS and suite.kind not in (kinds := _SIGNALS[signal.kind][0]):
                raise refuse_key("signals", f"the `{signal.kind}` signal needs a suite of kind {' or '.join(kinds)}.")
            if signal.dimension and signal.dimension not in suite.dimensions:
                advice = suggest(signal.dimension, suite.dimensions)
                raise refuse_key("signals", f"`{signal.suite}` has no dimension `{signal.dimension}`. {advice}")
        return self
