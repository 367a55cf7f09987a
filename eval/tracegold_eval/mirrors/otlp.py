"""Sends spans as OTLP requests, so that every refusal is noticed, and cost adds up to the record's total.

OpenTelemetry encodes them. Its exporters are not used: they drop spans when their queue is full, and report success
after a 401.
"""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache
from typing import Any

import httpx
from google.protobuf.message import DecodeError
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import Event, ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, Status, StatusCode

from tracegold.errors import ServiceError
from tracegold.services.http import RetryingClient
from tracegold.util.values import digest
from tracegold_eval import tracing
from tracegold_eval.record import Attempt, CaseResult, RunRecord, Span

_scope = cache(InstrumentationScope)
_BATCH_SPANS, _BATCH_BYTES = 1000, 2_000_000
Traced = tuple[str, Span]
"""A trace id, and a span in that trace."""


def as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)


def nanoseconds(record: RunRecord) -> int:
    return int(datetime.fromisoformat(record.started).timestamp() * 1000) * 1_000_000


def attempts_of(record: RunRecord) -> Iterator[tuple[CaseResult, int, Attempt]]:
    for result in record.results:
        for number, attempt in enumerate(result.attempts, 1):
            yield result, number, attempt


def span_id(*parts: Any) -> str:
    """Return a span id made from `parts`, so that sending a run again sends the same ids."""
    return digest(*parts, length=16)


def end_of(attempt: Attempt) -> int:
    return attempt.start + round((attempt.latency_ms + attempt.queued_ms) * 1_000_000)


def under(parent: str, spans: Iterable[Span]) -> list[Span]:
    """Return copies of an attempt's spans, with the topmost ones made children of `parent`."""
    own = {span.id: span for span in spans}
    return [replace(span, parent=span.parent if span.parent in own else parent) for span in own.values()]


def batches(spans: Iterable[Traced], resource: Mapping[str, Any]) -> list[tuple[int, bytes]]:
    """Encode spans as request bodies of bounded size, and return each with its number of spans."""
    origin = Resource(_attributes(resource))
    groups: list[list[ReadableSpan]] = []
    size = 0
    for trace, span in spans:
        if not groups or len(groups[-1]) == _BATCH_SPANS or size > _BATCH_BYTES:
            groups.append([])
            size = 0
        groups[-1].append(_readable(trace, span, origin))
        size += len(f"{span.attributes}{span.error}".encode(errors="replace"))
    return [(len(group), encode_spans(group).SerializeToString()) for group in groups]


def _readable(trace: str, span: Span, resource: Resource) -> ReadableSpan:
    def context(span_id: str) -> SpanContext:
        return SpanContext(int(trace, 16), int(span_id, 16), is_remote=False)

    status, events = Status(), []
    if span.error:
        status = Status(StatusCode.ERROR, _encodable(span.error))
        kind, _, message = span.error.partition(": ")
        events = [Event("exception", _attributes({"exception.type": kind, "exception.message": message}), span.end)]
    return ReadableSpan(
        span.name,
        context(span.id),
        context(span.parent) if span.parent else None,
        resource,
        _attributes(span.attributes),
        events,
        status=status,
        start_time=span.start,
        end_time=span.end,
        instrumentation_scope=_scope(span.scope),
    )


def _attributes(attributes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: _encodable(value) for key, value in attributes.items() if value is not None}


def _encodable(value: Any) -> Any:
    """Return a value that protobuf can hold. The encoder would drop a huge integer, or text with half a character."""
    if isinstance(value, list):
        return [_encodable(item) for item in value]
    if isinstance(value, float) or (isinstance(value, int) and abs(value) < 2**63):
        return value
    return str(value).encode(errors="replace").decode()


def post(client: RetryingClient, url: str, body: bytes, headers: Mapping[str, str]) -> None:
    response = client.post(url, content=body, headers={**headers, "Content-Type": "application/x-protobuf"})
    if response.status_code not in (200, 202, 204):
        raise ServiceError(f"{client.service} answered {response.status_code}.")
    if response.content.lstrip().startswith(b"<"):
        raise ServiceError("A web page answered where a trace endpoint should be. Check the URL.")
    if rejected := _rejected(response):
        raise ServiceError(f"{client.service} rejected {rejected} spans.")


def _rejected(response: httpx.Response) -> int:
    try:
        if "json" in response.headers.get("content-type", ""):
            return int(response.json().get("partialSuccess", {}).get("rejectedSpans", 0))
        return service.ExportTraceServiceResponse.FromString(response.content).partial_success.rejected_spans
    except (ValueError, AttributeError, DecodeError):
        return 0


_SPENDING = ("gen_ai.usage.", "llm.token_count.", "llm.usage.", "llm.cost.", "operation.cost", "logfire.metrics")


def counted_once(spans: Sequence[Span], repeat_mark: dict[str, Any]) -> list[Span]:
    """Where a provider's SDK traced a request again, take the spending off that span, and give it `repeat_mark`."""
    by_id, calls = {span.id: span for span in spans}, tracing.model_calls(spans)
    above = {call.id: tracing.ancestors(call, by_id) for call in calls}
    copies = []
    for span in by_id.values():
        attributes = span.attributes
        if not above.keys().isdisjoint(tracing.ancestors(span, by_id)):
            attributes = {key: it for key, it in attributes.items() if not key.startswith(_SPENDING)} | repeat_mark
        elif "logfire.metrics" in attributes:
            within = (call for call in calls if span.id in (call.id, *above[call.id]))
            attributes = attributes | {"logfire.metrics": logfire_metrics(within)}
        copies.append(replace(span, attributes=attributes))
    return copies


def logfire_metrics(calls: Iterable[Span], own_cost: float = 0) -> str | None:
    """Return the totals that Logfire's SDK keeps on each span for those under it. `own_cost` is a task's own report."""
    sums: dict[str, Counter[tuple[tuple[str, Any], ...]]] = {
        "operation.cost": Counter(),
        "gen_ai.client.token.usage": Counter(),
    }
    sums["operation.cost"][()] += own_cost  # type: ignore[assignment]
    for call in calls:
        names = ("gen_ai.provider.name", "gen_ai.system", "gen_ai.request.model", "gen_ai.response.model")
        model = tuple((name, str(call.attributes[name])) for name in names if name in call.attributes)
        sums["operation.cost"][model] += call.attributes.get("operation.cost") or 0
        for side, tokens in tracing.tokens_by_side(call).items():
            sums["gen_ai.client.token.usage"][(*model, ("gen_ai.token.type", side))] += tokens
    metrics = {
        name: {"details": [{"attributes": dict(key), "total": n} for key, n in (+each).items()], "total": each.total()}
        for name, each in sums.items()
        if each.total()
    }
    return as_json(metrics) if metrics else None
