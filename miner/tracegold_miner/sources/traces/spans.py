"""The spans of OTLP, Langfuse and Logfire, reduced to the few things that say what happened."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal

from tracegold.services.web import EXPERIMENT_ENVIRONMENT
from tracegold.util.values import decoded, first
from tracegold_miner.sources.parsing.cells import unquoted
from tracegold_miner.sources.parsing.interaction_rows import identifier, present
from tracegold_miner.sources.parsing.layout import key_of
from tracegold_miner.sources.parsing.times import time_or_none

_OBSERVATION_TYPES = {
    "SPAN",
    "GENERATION",
    "EVENT",
    "AGENT",
    "TOOL",
    "CHAIN",
    "RETRIEVER",
    "EVALUATOR",
    "EMBEDDING",
    "GUARDRAIL",
}
_KIND_KEYS = (
    "openinference.span.kind",
    "traceloop.span.kind",
    "langsmith.span.kind",
    "langfuse.observation.type",
    "gen_ai.operation.name",
)
_KINDS: dict[str, Literal["model", "tool", "aside"]] = {
    **dict.fromkeys(("embedding", "embeddings"), "aside"),
    **dict.fromkeys(("generation", "llm", "chat", "text_completion", "generate_content"), "model"),
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
}
_INPUT_KEYS = (
    "gen_ai.tool.call.arguments", "tool_arguments", "gen_ai.input.messages", "llm.input_messages", "gen_ai.prompt",
    "input.value", "traceloop.entity.input", "langfuse.observation.input", "langfuse.trace.input", "request_data",
    "ai.toolCall.args", "ai.prompt.messages", "ai.prompt",
)  # fmt: skip
_OUTPUT_KEYS = (
    "gen_ai.tool.call.result", "tool_response", "gen_ai.output.messages", "llm.output_messages", "gen_ai.completion",
    "output.value", "traceloop.entity.output", "langfuse.observation.output", "final_result", "response_data",
    "ai.toolCall.result", "ai.response.toolCalls", "ai.response.text",
)  # fmt: skip
_ABOUT_AGENTS = ("gen_ai.", "llm.", "ai.", "openinference.", "traceloop.", "langfuse.", "langsmith.")
_INDEXED = re.compile(r"(llm\.(?:in|out)put_messages|gen_ai\.(?:prompt|completion))\.(\d+\..+)")


@dataclass(slots=True)
class TraceSpan:
    trace: str
    id: str
    kind: Literal["model", "tool", "other", "score", "aside"] = "other"
    """An aside, such as an HTTP request or an embedding, is no sign that anything was said to an agent."""
    parent: str | None = None
    name: str = ""
    time: datetime | None = None
    input: Any = None
    output: Any = None
    call_id: str | None = None
    failed: bool = False
    conversation: str | None = None
    user: str | None = None
    ours: bool = False
    """Part of an experiment, and so no production traffic."""


def _mapping(value: Any) -> dict[str, Any]:
    value = decoded(value)
    return value if isinstance(value, dict) else {}


def _list(value: Any) -> list[dict[str, Any]]:
    value = decoded(value)
    return [each for item in value if isinstance(each := decoded(item), dict)] if isinstance(value, list) else []


def _unflattened(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Attributes such as `gen_ai.prompt.0.role` as the lists of messages that they spell."""
    trees: dict[str, Any] = {}
    for key, value in attributes.items():
        if found := _INDEXED.fullmatch(key):
            *path, last = (
                found[1],
                *(step for step in found[2].split(".")[:20] if step not in ("message", "message_content")),
            )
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


def _described(span: TraceSpan, attributes: Mapping[str, Any]) -> TraceSpan:
    """Fill in whatever the `gen_ai`, OpenInference and OpenLLMetry attributes say, and the span does not."""
    known = {**attributes, **_unflattened(attributes)}
    said = str(first(known, *_KIND_KEYS) or "").lower()
    for side in ("input", "output"):
        if said not in _KINDS and f"{side}.value" in known:  # on a chain's span, the listed messages are only the first
            known.pop(f"llm.{side}_messages", None)
    events = _list(known.get("events"))  # an older `gen_ai` form: each message is an event

    def vendor(*endings: str) -> Any:
        return next((value for key, value in known.items() if key.endswith(endings) and value != "{}"), None)

    if span.input is None:
        asked = [event for event in events if event.get("event.name") != "gen_ai.choice"]
        span.input = first(known, *_INPUT_KEYS) or asked or vendor(".tool_call_args", ".llm_request")
    if span.output is None:
        answered = [event for event in events if event.get("event.name") == "gen_ai.choice"]
        span.output = first(known, *_OUTPUT_KEYS) or answered or vendor(".tool_response", ".llm_response")
    tool = first(known, "gen_ai.tool.name", "tool.name", "ai.toolCall.name")
    if tool or _KINDS.get(said) == "tool":
        span.kind, span.name = "tool", str(tool or known.get("traceloop.entity.name") or span.name)
    elif said in _KINDS or (not said and "gen_ai.request.model" in known):
        span.kind = _KINDS.get(said, "model") if span.kind == "other" else span.kind
    elif (
        attributes
        and span.kind == "other"
        and span.input is None
        and not any(key.startswith(_ABOUT_AGENTS) for key in known)
    ):
        span.kind = "aside"
    span.call_id = identifier(first(known, "gen_ai.tool.call.id", "tool.id", "tool_call.id", "ai.toolCall.id"))
    sessions = (
        "session.id",
        "langfuse.session.id",
        "gen_ai.conversation.id",
        "traceloop.association.properties.session_id",
    )
    span.conversation = span.conversation or identifier(first(known, *sessions))
    span.user = span.user or identifier(first(known, "user.id", "langfuse.user.id", "enduser.id"))
    span.ours |= EXPERIMENT_ENVIRONMENT in (known.get("langfuse.environment"), known.get("deployment.environment.name"))
    span.ours |= said == "experiment"
    return span


def _otlp_value(value: Any) -> Any:
    if not isinstance(value, dict) or not value:
        return value or None
    kind, inner = next(iter(value.items()))
    if key_of(kind) == "arrayvalue":
        return [_otlp_value(item) for item in _list(_mapping(inner).get("values"))]
    return _otlp_attributes(_mapping(inner).get("values")) if key_of(kind) == "kvlistvalue" else inner


def _otlp_attributes(listed: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in _list(listed)}


def _otlp(resources: Any) -> Iterator[TraceSpan]:
    for resource in _list(resources):
        shared = _otlp_attributes(_mapping(resource.get("resource")).get("attributes"))
        for scope in _list(first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")):
            for raw in _list(scope.get("spans")):
                span = TraceSpan(
                    str(first(raw, "traceId", "trace_id")),
                    str(first(raw, "spanId", "span_id")),
                    parent=identifier(first(raw, "parentSpanId", "parent_span_id")),
                    name=str(raw.get("name", "")),
                    time=time_or_none(first(raw, "startTimeUnixNano", "start_time_unix_nano")),
                    failed=_mapping(raw.get("status")).get("code") in (2, "STATUS_CODE_ERROR"),
                )
                attributes = shared | _otlp_attributes(raw.get("attributes"))
                for event in _list(raw.get("events")):
                    attributes = _otlp_attributes(event.get("attributes")) | attributes
                yield _described(span, attributes or {"name": span.name})


def _from_row(row: Mapping[str, Any], trace: Any, identity: Any) -> TraceSpan:
    """A Langfuse trace or observation, or a Logfire record. Keys have been through `key_of`."""
    span = TraceSpan(
        str(identifier(trace)),
        str(identifier(identity)),
        _KINDS.get(str(row.get("type")).lower(), "other"),
        identifier(first(row, "parentobservationid", "parentspanid")),
        str(first(row, "name", "spanname") or ""),
        time_or_none(first(row, "starttime", "starttimestamp", "timestamp")),
        present(unquoted(row.get("input"))),
        present(unquoted(row.get("output"))),
        failed=row.get("level") == "ERROR" or row.get("otelstatuscode") == "ERROR",
        conversation=identifier(row.get("sessionid")),
        user=identifier(row.get("userid")),
        ours=first(row, "environment", "deploymentenvironment") == EXPERIMENT_ENVIRONMENT,
    )
    return _described(span, _mapping(row.get("attributes") or _mapping(row.get("metadata")).get("attributes")))


def _score(row: Mapping[str, Any], trace: Any) -> TraceSpan:
    value = (
        row.get("stringvalue") if row.get("datatype") == "CATEGORICAL" and row.get("stringvalue") else row.get("value")
    )
    return TraceSpan(
        str(identifier(trace)),
        f"score {row.get('id')}",
        "score",
        name=str(row.get("name")),
        time=time_or_none(row.get("timestamp")),
        output=value,
    )


def might_hold_spans(keys: set[str]) -> bool:
    """Whether records with these keys, after `key_of`, come from a tracing platform."""
    return bool(
        keys & {"resourcespans", "batches", "observations"}
        or keys >= {"context", "attributes", "starttime"}
        or (
            "traceid" in keys
            and (keys >= {"type", "starttime"} or keys >= {"spanid", "attributes"} or keys >= {"value", "datatype"})
        )
        or (keys >= {"id", "timestamp", "input"} and keys & {"bookmarked", "projectid", "htmlpath"})
    )


def spans_in(record: Mapping[str, Any]) -> list[TraceSpan] | None:
    """The spans in one record of an export, or None if it is not such a record."""
    row = {key_of(key): value for key, value in record.items()}
    if (resources := first(row, "resourcespans", "batches")) is not None:
        return list(_otlp(resources))
    if "trace_id" in (context := _mapping(row.get("context"))):  # as OpenTelemetry's console exporter prints it
        return [_from_row({**row, "parentspanid": row.get("parentid")}, context["trace_id"], context.get("span_id"))]
    if present(row.get("traceid")) and "observations" not in row:
        if "datatype" in row and "value" in row:
            return [_score(row, row["traceid"])]
        if "spanid" in row or str(row.get("type")).upper() in _OBSERVATION_TYPES:
            return [_from_row(row, row["traceid"], first(row, "spanid", "id"))]
        return None
    trace = {key_of(key): value for key, value in _mapping(row.get("trace")).items()} or row
    listed = _list(row.get("observations")) or _list(trace.get("observations"))
    observations = [{key_of(key): value for key, value in each.items()} for each in listed]
    identity = trace.get("id") or next((each.get("traceid") for each in observations), None)
    if identity is None or not (observations or "input" in trace):
        return None
    root = _from_row(trace, identity, f"trace {identity}")
    children = [_from_row(each, identity, each.get("id")) for each in observations]
    scores = [
        _score({key_of(key): value for key, value in each.items()}, identity) for each in _list(trace.get("scores"))
    ]
    return [root, *children, *scores]
