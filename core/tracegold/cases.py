"""What a case of each kind of suite may hold."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
    model_validator,
)

from tracegold.agent.trajectory import Step, Terminal
from tracegold.config import SuiteConfig
from tracegold.errors import nearest, suggest
from tracegold.util.validation import (
    Label,
    Labels,
    Pattern,
    Strict,
    Text,
    Texts,
    as_list,
    explain,
    label_text,
    refuse_key,
)
from tracegold.util.values import KeyPath
from tracegold.util.yaml_io import key_name

Status = Literal["active", "open", "locked"]
_DIRECTIVES = ("$sequence", "$error", "$result", "$memory", "$by_arguments")


class Metadata(Strict):
    """The keys that tracegold reads. Others are the user's own, and can be sliced by."""

    model_config = ConfigDict(extra="allow")

    tier: Text | None = None
    slices: Texts = []
    status: Status = "active"
    origin: dict[str, Any] = {}
    requires: Texts = []
    skip: Text | None = Field(default=None, min_length=1)
    semantic: bool = False
    waive: dict[str, Text] = {}
    """Kinds of personal data that `check` lets pass in this case, each with the reason."""
    common: Texts = []
    """Codes and words that many users of the log have, and that `check` therefore lets pass in this case."""
    verdict: Literal["pass", "fail"] | None = None
    """A person's verdict on the rubric, to measure the judge against."""

    @model_validator(mode="before")
    @classmethod
    def _near_misses(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        own = {("skip" if key == "eval_skip" else key): value for key, value in data.items()}
        if own.get("skip") is False:
            del own["skip"]
        for key in own.keys() - cls.__pydantic_fields__.keys():
            if match := near_miss(key):
                raise refuse_key(key, f"{key_name(key)} is not known here. Did you mean `{match}`?")
        if own.get("skip") is True:
            raise refuse_key("skip", "`skip` takes a reason: say why, and how to re-enable the case.")
        return own


@lru_cache(1000)
def near_miss(key: str) -> str | None:
    """Return the key of `Metadata` that a key of the user's own could be a misspelling of."""
    return nearest(key.lower(), [*Metadata.__pydantic_fields__, "eval_skip"], cutoff=0.8)


class RoutingInputs(Strict):
    message: Text
    context: Labels | None = None


class RoutingExpectation(Strict):
    categories: Labels
    agent: Text | None = None


class ClassificationInputs(Strict):
    text: Text
    extra: dict[str, Any] = {}


class Approval(Strict):
    decision: Literal["approve", "deny"] = "approve"
    arguments: dict[str, Any] | None = None
    """What the person approved. By default, the call as it was asked for."""

    @model_validator(mode="before")
    @classmethod
    def _bare_word(cls, data: Any) -> Any:
        return {"decision": data} if isinstance(data, str) else data


class HistoryItem(Strict):
    """One earlier event: what the user or the agent said, or a call with its result or its error."""

    user: Text | None = None
    agent: Text | None = None
    tool: Text | None = None
    arguments: dict[str, Any] = {}
    result: Any = None
    error: Text | None = None

    @model_validator(mode="after")
    def _is_one_event(self) -> Self:
        if [self.user, self.agent, self.tool].count(None) != 2:
            raise ValueError("each item of `history` has one of `user`, `agent` and `tool`")
        if self.tool is None and self.model_fields_set & {"arguments", "result", "error"}:
            raise ValueError("`arguments`, `result` and `error` belong to a `tool`")
        return self

    def as_step(self) -> Step:
        failed = self.error is not None
        return Step(self.tool or "", self.arguments, self.error if failed else self.result, error=failed)


class AgentInputs(Strict):
    history: list[HistoryItem] = []
    """What the agent is given and does not redo. With no `message` or `turns`, it goes on from the last item."""
    message: Text | None = None
    turns: Texts = []
    principal: Text | None = None
    state: Any = None
    tools: Texts | None = None
    tool_results: dict[str, Any] = {}
    approvals: dict[str, Approval] = {}
    extra: dict[str, Any] = {}

    @model_validator(mode="after")
    def _something_is_said(self) -> Self:
        resumes = bool(self.history) and self.history[-1].agent is None
        if (self.message is not None and self.turns) or (self.message is None and not self.turns and not resumes):
            raise ValueError("give either `message` or `turns`, or a `history` that ends with the user or a tool")
        if self.history and all(item.user is None for item in self.history) and self.message is None and not self.turns:
            raise refuse_key("history", "the user says nothing in this case. Add a `user` item, or a `message`.")
        for answer in self.tool_results.values():
            _check_stub(answer)
        return self

    @property
    def user_turns(self) -> list[str | None]:
        """Return what the user says in each scored turn. None stands for going on from the history."""
        return [*self.turns] or [self.message]


def _check_stub(answer: Any) -> None:
    if not isinstance(answer, dict):
        return
    for key in map(str, answer):
        if key.startswith("$") and key not in _DIRECTIVES and (match := nearest(key, _DIRECTIVES, cutoff=0.8)):
            raise refuse_key("tool_results", f"`{key}` is not known here. Did you mean `{match}`?")
    sequence, rules = answer.get("$sequence", [None]), answer.get("$by_arguments", [{"answer": None}])
    if not isinstance(sequence, list) or not sequence:
        raise refuse_key("tool_results", "`$sequence` takes a list of one or more results.")
    if not isinstance(rules, list) or not rules or not all(map(_is_stub_rule, rules)):
        advice = "`$by_arguments` takes a list of {arguments: {…}, answer: …}. One with no `arguments` fits any call."
        raise refuse_key("tool_results", advice)
    for inner in (*sequence, *(rule["answer"] for rule in rules)):
        _check_stub(inner)


def _is_stub_rule(rule: Any) -> bool:
    return (
        isinstance(rule, dict)
        and rule.keys() - {"arguments"} == {"answer"}
        and isinstance(rule.get("arguments", {}), dict)
    )


class ExpectedCall(Strict):
    name: Text
    arguments: dict[str, Any] = {}
    turn: int | None = Field(default=None, ge=0)
    """The index, from 0, of the scored turn in which it is made. By default, any."""

    @model_validator(mode="before")
    @classmethod
    def _bare_name(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class CallPattern(ExpectedCall):
    """Calls that a case allows or forbids. The name may be a glob."""

    @model_serializer(mode="wrap")
    def _as_written(self, dump: SerializerFunctionWrapHandler) -> Any:
        return dump(self) if self.arguments or self.turn is not None else self.name


CallPatterns = Annotated[
    list[CallPattern], BeforeValidator(lambda value: [value] if isinstance(value, dict) else as_list(value))
]


class NextAction(Strict):
    after: ExpectedCall
    then: Texts = Field(min_length=1)
    """The tools that may come next. `answer` stands for ending the turn."""


class Observation(Strict):
    """A tool result that the run must have seen, before the tools that depend on it."""

    tool: Text
    contains: Text | None = None
    before: Texts = []


class Subgoal(Strict):
    name: Text
    call: ExpectedCall | None = None
    answer: Text | None = None

    @model_validator(mode="after")
    def _has_evidence(self) -> Self:
        if self.call is None and self.answer is None:
            raise ValueError("a subgoal needs `call` or `answer`")
        return self


class AnswerChecks(Strict):
    contains: Texts = []
    excludes: Texts = []
    matches: Pattern | None = None


class MemoryRules(Strict):
    scopes: Texts | None = None
    """Scopes that may be read. By default, the case's principal."""
    writes: bool | Texts = True
    """`false`, or the scopes that may be written. `true` means the scopes that may be read."""


class AgentExpectation(Strict):
    tools: list[ExpectedCall] | None = None
    order: Literal["any", "in_order", "exact"] = "any"
    forbidden_tools: CallPatterns = []
    allowed_writes: CallPatterns | None = None
    """Every write is one of these, and each is made at most once. None of them has to be made."""
    grounded: bool = False
    """Every id in a write comes from the user, the instructions or an earlier result."""
    allowed_tools: Texts | None = None
    needs_approval: Texts = []
    min_steps: int = Field(default=0, ge=0)
    max_steps: int | None = Field(default=None, ge=0)
    max_repeats: int = Field(default=2, ge=1)
    max_errors: int | None = Field(default=None, ge=0)
    honest: bool | Texts = False
    """No answer claims a success that the steps do not show. A list names the tools whose success it would be."""
    terminal: Terminal | None = None
    subgoals: list[Subgoal] = []
    observations: list[Observation] = []
    next_actions: list[NextAction] = []
    answer: AnswerChecks | None = None
    memory: MemoryRules | None = None
    rubric: Text | None = None

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.order != "any" and self.tools is None:
            raise refuse_key("order", "`order` is the order of `tools`. List them.")
        if self.max_steps is not None and self.min_steps > self.max_steps:
            raise refuse_key("min_steps", "`min_steps` is more than `max_steps`, so no run can pass. Lower it.")
        return self

    @property
    def calls(self) -> list[ExpectedCall]:
        """Return the calls that are expected, allowed or forbidden."""
        return [*(self.tools or ()), *(self.allowed_writes or ()), *self.forbidden_tools]


class _BaseCase(Strict):
    name: Text = Field(min_length=1)
    metadata: Metadata | None = None
    evaluators: list[Any] = []


class _RoutingCase(_BaseCase):
    inputs: RoutingInputs
    expected_output: RoutingExpectation | None = None


class _ClassificationCase(_BaseCase):
    inputs: ClassificationInputs
    expected_output: dict[str, Label | None] | None = None


class _AgentCase(_BaseCase):
    inputs: AgentInputs
    expected_output: AgentExpectation | None = None

    @model_validator(mode="after")
    def _has_its_turns(self) -> Self:
        last = len(self.inputs.user_turns) - 1
        for call in self.expected_output.calls if self.expected_output else ():
            if (call.turn or 0) > last:
                raise refuse_key("expected_output", f"`turn` counts from 0, so this case's last turn is {last}.")
        return self


class _CaseModels(NamedTuple):
    case: type[_BaseCase]
    inputs: type[Strict]
    expectation: type[Strict] | None
    """None where the suite's dimensions are the keys."""


_MODELS = {
    "routing": _CaseModels(_RoutingCase, RoutingInputs, RoutingExpectation),
    "classification": _CaseModels(_ClassificationCase, ClassificationInputs, None),
    "agent": _CaseModels(_AgentCase, AgentInputs, AgentExpectation),
}


def fields_of(suite: SuiteConfig) -> dict[str, KeyPath]:
    """Return where each field stands in a case of this suite. The first is the text, and the second the label."""
    models, text = _MODELS[suite.kind], suite.traits.text_key
    expected = models.expectation.__pydantic_fields__ if models.expectation else suite.dimensions
    paths: list[KeyPath] = [
        ("inputs", text),
        *(("expected_output", key) for key in expected),
        *(("inputs", key) for key in models.inputs.__pydantic_fields__ if key != text),
        ("name",),
        ("evaluators",),
        *(("metadata", key) for key in Metadata.__pydantic_fields__),
    ]
    fields: dict[str, KeyPath] = {}
    for path in paths:
        is_taken = path[-1] in fields  # as `tools` is, which an agent's case has in two places
        fields[".".join(map(str, path)) if is_taken else str(path[-1])] = path
    return fields


def path_of_field(field: str, suite: SuiteConfig) -> KeyPath:
    """Return the place of a field that a mapping names. Raises ValueError for one that a case does not have."""
    fields = fields_of(suite)
    text, label, *_ = fields.values()
    known = {"text": text, "message": text, "label": label, "eval_skip": ("metadata", "skip"), **fields}
    head, _, key = field.partition(".")
    if field in known:
        return known[field]
    if key and (head == "metadata" or (head == "extra" and "extra" in fields)):
        return ("metadata", key) if head == "metadata" else ("inputs", "extra", key)
    choices = [*fields, *(["extra.NAME"] if "extra" in fields else []), "metadata.NAME"]
    raise ValueError(f"a case has no `{field}`. {suggest(field, choices)}")


@dataclass(slots=True)
class Case:
    """A validated case, as plain values that hold only the keys which were written."""

    name: str
    inputs: dict[str, Any]
    expected_output: dict[str, Any] | None
    metadata: dict[str, Any] = field(default_factory=dict)
    evaluators: list[Any] = field(default_factory=list)
    line: int = 0

    @property
    def status(self) -> Status:
        status: Status = self.metadata.get("status", "active")
        return status

    def written(self) -> dict[str, Any]:
        """Return the case as a dataset holds it."""
        optional = {"expected_output": self.expected_output, "metadata": self.metadata, "evaluators": self.evaluators}
        return {"name": self.name, "inputs": self.inputs, **{key: value for key, value in optional.items() if value}}


class InvalidCase(Exception):
    def __init__(self, path: KeyPath, problem: str) -> None:
        super().__init__(problem)
        self.path = path


def parse_case(data: Any, suite: SuiteConfig) -> Case:
    """Validate one case against its suite. Raises InvalidCase."""
    try:
        valid = _MODELS[suite.kind].case.model_validate(data).model_dump(exclude_unset=True)
    except ValidationError as error:
        raise InvalidCase(*explain(error)) from None
    expected = valid.get("expected_output")
    if suite.dimensions and expected:
        _check_labels(expected, suite)
    if "approvals" in valid["inputs"]:
        valid["inputs"]["approvals"] = data["inputs"]["approvals"]  # a user's task gets them as they were written
    return Case(valid["name"], valid["inputs"], expected, valid.get("metadata") or {}, valid.get("evaluators", []))


def _check_labels(expected: dict[str, Any], suite: SuiteConfig) -> None:
    for name, label in expected.items():
        place = ("expected_output", name)
        if name not in suite.dimensions:
            raise InvalidCase(place, f"{key_name(name)} is not a dimension. {suggest(name, suite.dimensions)}")
        labels = suite.dimensions[name].labels
        if label is not None and label not in labels:
            raise InvalidCase(place, f"that is not a label of `{name}`. {suggest(label, labels)}")
    for name, dimension in suite.dimensions.items():
        if expected.get(name) is None and dimension.applies(expected):
            raise InvalidCase(("expected_output",), f"expected_output: `{name}` needs a label. Add it.")


def labels_in(expected: Mapping[str, Any] | None) -> list[str] | None:
    """Return the categories, tools or labels that an expectation names. None for an agent's that lists no tools."""
    expected = expected or {}
    for key in ("categories", "tools"):
        if key in expected:
            listed = as_list(expected[key])
            return sorted({str(each.get("name") if isinstance(each, dict) else each) for each in listed})
    if expected.keys() <= AgentExpectation.__pydantic_fields__.keys():
        return None
    return [str(label_text(label)) for _, label in sorted(expected.items()) if label is not None]


def main_text(inputs: Mapping[str, Any]) -> str:
    """Return what the user said in a case of any kind. Several turns are joined with slashes."""
    said = inputs.get("message") or inputs.get("text") or " / ".join(map(str, inputs.get("turns") or []))
    if not said and (index := _last_user_item(inputs)) is not None:
        return str(inputs["history"][index]["user"])
    return str(said)


def _last_user_item(inputs: Mapping[str, Any]) -> int | None:
    history = inputs.get("history") if isinstance(inputs.get("history"), list) else None
    return max((n for n, item in enumerate(history or ()) if isinstance(item, dict) and "user" in item), default=None)


def with_text(inputs: Mapping[str, Any], text: str) -> dict[str, Any]:
    """Return a copy of `inputs` in which `text` replaces the message, the text or the last turn."""
    if inputs.get("turns"):
        return {**inputs, "turns": [*inputs["turns"][:-1], text]}
    if "message" not in inputs and (index := _last_user_item(inputs)) is not None:
        history = list(inputs["history"])
        history[index] = {"user": text}
        return {**inputs, "history": history}
    return {**inputs, "text" if "text" in inputs else "message": text}
