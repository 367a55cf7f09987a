"""A span of any tracing platform, and what each instrumentation calls its attributes."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from typing import Any, Literal, get_args

from tracegold.services.platforms import is_experiment
from tracegold.util.values import as_text, decoded, first, value_at
from tracegold_miner.sources.cells import structured, unquoted
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.interaction_rows import identifier
from tracegold_miner.sources.unread import UnreadContent, is_content

SpanKind = Literal["model", "tool", "other", "score", "aside", "check"]
KINDS: dict[str, SpanKind] = {
    **dict.fromkeys(("embedding", "embeddings"), "aside"),
    **dict.fromkeys(("generation", "llm", "call_llm", "chat", "chat_model"), "model"),
    **dict.fromkeys(("text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("guardrail", "evaluator"), "check"),
}
"""What the platforms and instrumentations call each kind of span, in lower case."""
_WAIT = re.compile(r"\b(GraphInterrupt|NodeInterrupt|ApprovalRequired|CallDeferred)\b|^[(\[]+Interrupt\(")


@dataclass(slots=True)
class TraceSpan:
    trace: str
    id: str
    kind: SpanKind = "other"
    """An aside, such as an HTTP request or an embedding, is no sign that anything was said to an agent."""
    parent: str | None = None
    name: str = ""
    time: datetime | None = None
    end: datetime | None = None
    input: Any = None
    output: Any = None
    call_id: str | None = None
    failed: bool = False
    error: str | None = None
    """The text of the error that it raised."""
    instructions: Any = None
    """The system prompt, as text or as a list of parts, where it is not among the messages."""
    offered: Any = None
    """What an attribute says of the tools on offer. Read it with `offered_tools`."""
    conversation: str | None = None
    user: str | None = None
    is_trace: bool = False
    """The record of the trace itself, which stands above all of its spans."""
    is_addition: bool = False
    """A record that adds to a span logged elsewhere: a log event, or LangSmith's patch."""
    is_experiment: bool = False
    """Part of an experiment, and so no production traffic."""
    by_judge: bool = False
    """A score that a model gave."""
    waits: bool = False
    """It ended to wait for a person's approval."""
    is_cut: bool = False
    """The exporter dropped some of its attributes."""
    phase: str | None = None
    """Where one call is logged as several spans, which this is: `start`, `success`, `error` and so on."""
    mentions: str | None = None
    """A tool that a span of another kind names."""
    format: str = ""
    sources: dict[str, str] = field(default_factory=dict)
    """The key that each of its parts came from."""
    record: Mapping[str, Any] | None = None
    """All that the log says of it, while that is still to be looked over."""
    signs: Sequence[UnreadContent] = ()

    def offered_tools(self) -> list[dict[str, Any]]:
        """Return the definitions of the tools on offer, in the provider's own words."""
        offered = decoded(self.offered) or (as_mapping(self.input) if self.kind == "model" else None)
        if isinstance(offered, dict):  # the parameters of a request
            offered = first(offered, "tools", "function_tools", "functions")
        return [as_mapping(value_at(each, ("tool", "json_schema"))) or each for each in as_mappings(offered)]


def means_failure(status: Any) -> bool:
    """Return whether this is OpenTelemetry's or a platform's status for a span that failed."""
    return isinstance(status, str | int) and key_of(status) in ("error", "statuscodeerror", "2", "failed")


def ends_in_a_wait(*errors: Any) -> bool:
    """Return whether an error is only how LangGraph or pydantic-ai stops to ask for approval."""
    return any(_WAIT.search(str(each)[:200]) for each in errors if each)


def as_mapping(value: Any) -> dict[str, Any]:
    """Return the mapping that a value is, or holds as JSON; else an empty one."""
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def as_mappings(value: Any) -> list[dict[str, Any]]:
    """Return the mappings in a list, any part of which may be JSON text."""
    value = decoded(value)
    return [each for item in value if isinstance(each := decoded(item), dict)] if isinstance(value, list) else []


Part = Literal[
    "prefix", "kind", "input", "output", "tool", "call_id", "conversation", "user", "instructions", "offered"
]

CONVENTIONS: dict[str, dict[Part, tuple[str, ...]]] = {
    "OpenTelemetry": {
        "input": ("gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.input.messages"),
        "output": ("gen_ai.tool.call.result", "tool_response", "gen_ai.output.messages"),
        "tool": ("gen_ai.tool.name",),
        "call_id": ("gen_ai.tool.call.id",),
        "conversation": ("session.id",),
        "user": ("user.id",),
        "instructions": ("gen_ai.system_instructions",),
        "offered": ("gen_ai.tool.definitions",),
    },
    "OpenInference": {
        "prefix": ("llm.", "openinference."),
        "kind": ("openinference.span.kind",),
        "input": ("llm.input_messages", "gen_ai.prompt", "input.value"),
        "output": ("llm.output_messages", "gen_ai.completion", "output.value"),
        "tool": ("tool.name",),
        "call_id": ("tool.id", "tool_call.id"),
        "offered": ("llm.tools",),
    },
    "OpenLLMetry": {
        "prefix": ("traceloop.",),
        "kind": ("traceloop.span.kind",),
        "input": ("traceloop.entity.input",),
        "output": ("traceloop.entity.output",),
        "offered": ("llm.request.functions",),
    },
    "LangSmith": {"prefix": ("langsmith.",), "kind": ("langsmith.span.kind",)},
    "Langfuse": {
        "prefix": ("langfuse.",),
        "kind": ("langfuse.observation.type",),
        "input": ("langfuse.observation.input", "langfuse.trace.input"),
        "output": ("langfuse.observation.output",),
        "conversation": ("langfuse.session.id",),
        "user": ("langfuse.user.id",),
    },
    "Logfire": {
        "input": ("request_data",),
        "output": ("final_result", "response_data"),
        "offered": ("model_request_parameters",),
    },
    "MLflow": {
        "prefix": ("mlflow.",),
        "kind": ("mlflow.spanType",),
        "input": ("mlflow.spanInputs",),
        "output": ("mlflow.spanOutputs",),
        "conversation": ("mlflow.trace.session",),
        "user": ("mlflow.trace.user",),
        "offered": ("mlflow.chat.tools",),
    },
    "Vercel AI": {
        "prefix": ("ai.",),
        "input": ("ai.toolCall.args", "ai.prompt.messages", "ai.prompt"),
        "output": ("ai.toolCall.result", "ai.response.toolCalls", "ai.response.text"),
        "tool": ("ai.toolCall.name",),
        "call_id": ("ai.toolCall.id",),
        "offered": ("ai.prompt.tools",),
    },
    "general attributes, which the ones above refine": {
        "prefix": ("gen_ai.",),
        "kind": ("gen_ai.operation.name",),
        "conversation": ("gen_ai.conversation.id", "traceloop.association.properties.session_id"),
        "user": ("enduser.id",),
    },
}
"""The attributes that hold each part of a span. The first one present wins. A `prefix` marks a span as an agent's."""

KEYS = {part: tuple(key for each in CONVENTIONS.values() for key in each.get(part, ())) for part in get_args(Part)}
_ALL_KEYS = [key for part, keys in KEYS.items() if part != "prefix" for key in keys]
_INDEXED = re.compile(
    r"(llm\.(?:input_messages|output_messages|tools|request\.functions)|gen_ai\.(?:prompt|completion))\.(\d+\..+)"
)
_TOOL_EVENT = re.compile(r"tool\.(?:.+\.)?([^.]+)\.(start|success|error|retry|finish)")
"""The `target` of a span in BeeAI's earlier instrumentation, which makes one for each event of a call."""
_LAST_WORDS = {
    ("tool", "input"): re.compile(r"(^|[._])(args|arguments|inputs?)$"),
    ("tool", "output"): re.compile(r"(^|[._])(result|outputs?|response)$"),
    ("model", "input"): re.compile(r"(^|[._])(inputs?|request)$"),
    ("model", "output"): re.compile(r"(^|[._])(outputs?|response)$"),
}
"""How an attribute that no convention lists says that it holds a call's content, as `gen_ai.tool.args` does."""
_MESSAGE_EVENT = re.compile(r"gen_ai\.(?:(system|user|assistant|tool)\.message|choice)")
_ERROR_TEXTS = ("otel.status_description", "langfuse.observation.status_message", "error.type")
CONTENT_KEYS = (*KEYS["input"], *KEYS["output"], *KEYS["instructions"], *KEYS["offered"])
LISTED = "messages listed one attribute at a time"


def read_attributes(value: Any) -> dict[str, Any]:
    """Return attributes by their dotted names, from a mapping that may be nested, or from a list of keys and values."""
    if pairs := as_mappings(value):
        return {str(pair.get("key")): typed(pair.get("value")) for pair in pairs}
    flat = dict(as_mapping(value))
    for key in (key for key in _ALL_KEYS if key not in flat and key.partition(".")[0] in flat):
        flat |= {key: found} if (found := value_at(flat, tuple(key.split(".")))) is not None else {}
    return flat


def typed(value: Any) -> Any:
    """OTLP wraps each value in a mapping whose one key is its type."""
    if not isinstance(value, dict) or not value:
        return None if value == {} else value
    kind, inner = next(iter(value.items()))
    if key_of(kind) == "arrayvalue":
        return [typed(item) for item in as_mappings(as_mapping(inner).get("values"))]
    return read_attributes(as_mapping(inner).get("values")) if key_of(kind) == "kvlistvalue" else inner


def event_attributes(events: Iterable[tuple[Any, dict[str, Any]]]) -> dict[str, Any]:
    """Return what events, each a name and its fields, add to their span's attributes. Messages go in `events`."""
    attributes: dict[str, Any] = {}
    for name, given in events:
        if not (found := _MESSAGE_EVENT.fullmatch(str(name))):
            attributes |= given
            continue
        message = given | as_mapping(given.get("gen_ai.event.content"))
        if (choice := as_mapping(message.get("message"))).keys() & {"role", "content", "tool_calls"}:
            message |= {"message": None, **choice}
        attributes.setdefault("events", []).append({"event.name": name, "role": found[1] or "assistant", **message})
    return attributes


def apply_attributes(span: TraceSpan, attributes: Mapping[str, Any]) -> TraceSpan:
    """Return the span, with whatever it lacks filled in from its attributes."""
    span.is_cut |= str(attributes.get("otel.dropped_attributes_count") or 0) != "0"
    listed = _unflattened(attributes)
    known = {**attributes, **listed}
    kind = str(unquoted(first(known, *KEYS["kind"])) or "").lower()
    _set_kind(span, kind, known)
    for side in ("input", "output"):
        is_whole = span.kind == "model" and not span.is_cut  # a chain's span lists only the first few messages
        if not is_whole and f"{side}.value" in known:
            known.pop(f"llm.{side}_messages", None)
        if getattr(span, side) is None and (key := _content_key(known, span.kind, side)):
            setattr(span, side, _said_in_events(known, side) if key == "events" else unquoted(known[key]))
            span.sources[side] = LISTED if span.is_cut and key in listed else key
    if span.kind == "other" and known and span.input is None:
        span.kind = "other" if any(key.startswith(KEYS["prefix"]) for key in known) else "aside"
    span.instructions = decoded(first(known, *KEYS["instructions"]))
    span.offered = span.offered or first(known, *KEYS["offered"])
    span.call_id = span.call_id or identifier(first(known, *KEYS["call_id"]))
    for part in ("conversation", "user"):
        for key in KEYS[part]:
            if getattr(span, part) is None and (identity := identifier(unquoted(known.get(key)))):
                setattr(span, part, identity)
                span.sources[part] = key
    environments = (known.get("langfuse.environment"), known.get("deployment.environment.name"))
    span.is_experiment |= (
        kind == "experiment" or "langfuse.experiment.id" in known or any(map(is_experiment, environments))
    )
    span.failed |= any(means_failure(known.get(key)) for key in ("otel.status_code", "langfuse.observation.level"))
    span.failed |= bool(known.get("error.type")) or str(known.get("error")).lower() == "true"
    if span.kind == "tool" and (reported := as_mapping(known.get("error"))):  # as the OpenAI Agents SDK does
        span.failed, span.error = True, as_text(value_at(reported, ("data", "error")) or reported)
    if span.failed:
        raised = ": ".join(str(known[key]) for key in ("exception.type", "exception.message") if known.get(key))
        span.error = span.error or raised or first(known, *_ERROR_TEXTS)
    span.waits |= ends_in_a_wait(*map(known.get, ("exception.type", "error", *_ERROR_TEXTS)))
    return _unwrapped(span)


def _content_key(known: Mapping[str, Any], kind: SpanKind, side: str) -> str | None:
    """Return the attribute that holds a span's input or output."""
    if key := next((key for key in KEYS[side] if known.get(key)), None):
        return key
    last_words = _LAST_WORDS.get((kind, side))
    if last_words and (key := next((key for key in known if last_words.search(key) and is_content(key, known)), None)):
        return key
    return "events" if _said_in_events(known, side) else None


def _said_in_events(known: Mapping[str, Any], side: str) -> list[dict[str, Any]]:
    events = as_mappings(known.get("events"))
    return [each for each in events if (each.get("event.name") == "gen_ai.choice") == (side == "output")]


def _unwrapped(span: TraceSpan) -> TraceSpan:
    """Return the span. If it is a tool's, take its arguments and result out of what the instrumentation put them in."""
    if span.kind != "tool":
        return span
    for side in ("input", "output"):
        is_message = span.sources.get(side) in ("events", f"gen_ai.{side}.messages")
        if is_message and (messages := as_mappings(getattr(span, side))) and "role" in messages[-1]:
            part = next(iter(as_mappings(messages[-1].get("parts"))), messages[-1])
            setattr(span, side, first(part, "arguments", "response", "result", "content", "message"))

    given = as_mapping(span.input)
    if isinstance(positional := given.get("args"), list) and isinstance(named := given.get("kwargs"), dict):
        is_one_mapping = len(positional) == 1 and isinstance(positional[0], dict)
        span.input = (positional[0] if is_one_mapping else {"args": positional} if positional else {}) | named
    elif span.sources.get("input") == "inputs" and given.keys() == {"input"}:  # as LangChain logs them
        span.input = arguments if isinstance(arguments := structured(given["input"]), dict) else given

    message = as_mapping(as_mapping(span.output).get("kwargs") or span.output)
    span.call_id = identifier(message.get("tool_call_id")) or span.call_id
    return span


def joined(earlier: TraceSpan | None, later: TraceSpan) -> TraceSpan:
    """Return one span of two records with the same id. The span's own latest record wins, and the other fills it in."""
    if earlier is None:
        return later
    span, other = (earlier, later) if later.is_addition else (later, earlier)
    for side in ("input", "output") if other.is_addition else ():
        parts = [getattr(each, side) for each in (earlier, later) if each.sources.get(side) == "events"]
        if len(parts) == 2 and all(isinstance(part, list) for part in parts):  # a log record for each message
            setattr(span, side, parts[0] + parts[1])
    span.kind = other.kind if span.kind == "aside" else span.kind
    span.sources = other.sources | span.sources
    for name in (each.name for each in fields(span) if each.name != "is_addition"):
        if getattr(span, name) is None or getattr(span, name) is False:
            setattr(span, name, getattr(other, name))
    return _unwrapped(span)


def apply_mapping(span: TraceSpan, mapping: Mapping[str, str]) -> None:
    """Set each part of a span for which the config names an attribute that the span has."""
    attributes = (span.record or {}).get("attributes", {})
    values = {
        part: value
        for part, key in mapping.items()
        if (value := attributes.get(key, value_at(attributes, tuple(key.split("."))))) is not None
    }
    if "tool" in values:
        span.kind, span.name = "tool", str(unquoted(values["tool"]))
    sides = ("arguments", "result") if span.kind == "tool" else ("message", "response")
    for part, name in zip((*sides, "conversation", "user"), ("input", "output", "conversation", "user"), strict=True):
        if part in values:
            value = unquoted(values[part])
            setattr(span, name, value if part in sides else identifier(value))
            span.sources[name] = mapping[part]
            span.kind = "other" if span.kind == "aside" and part in sides else span.kind


def _set_kind(span: TraceSpan, kind: str, known: Mapping[str, Any]) -> None:
    is_function = known.get("logfire.msg_template") == "Function: {name}"  # from `instrument_openai_agents()`
    tool = known.get("name") if is_function else first(known, *KEYS["tool"])
    if tool and (kind == "agent" or KINDS.get(kind) == "model") and span.kind != "tool":
        span.mentions, tool = str(tool), None
    if tool or KINDS.get(kind) == "tool":
        span.kind, span.name = "tool", str(tool or known.get("traceloop.entity.name") or span.name)
        if not tool and (event := _TOOL_EVENT.fullmatch(str(known.get("target")))):
            span.name, span.phase = event.groups()
            span.input = span.input or first(known, "input.value", "tool.parameters")
    elif span.kind == "other" and (kind in KINDS or (not kind and "gen_ai.request.model" in known)):
        span.kind = KINDS.get(kind, "model")


def _unflattened(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Return attributes such as `gen_ai.prompt.0.role` as the lists of messages that they spell."""
    trees: dict[str, Any] = {}
    for key, value in attributes.items():
        if found := _INDEXED.fullmatch(key):
            steps = (step for step in found[2].split(".")[:20] if step not in ("message", "message_content"))
            *path, last = found[1], *steps
            node = trees
            for step in path:
                node = node.setdefault(step, {}) if isinstance(node, dict) else node
            if isinstance(node, dict):
                node[last] = value
    return {key: _lists(tree) for key, tree in trees.items()}


def _lists(node: Any) -> Any:
    if not isinstance(node, dict):
        return node
    if all(key.isdecimal() for key in node):
        return [_lists(node[key]) for key in sorted(node, key=int)]
    return {key: _lists(value) for key, value in node.items()}
