"""Spans as OTLP requests, sent so that every refusal is noticed.

OpenTelemetry's own exporters drop spans when their queue is full and report success after a 401.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from typing import Any

import httpx
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as service
from opentelemetry.proto.trace.v1 import trace_pb2

from tracegold.errors import ServiceError
from tracegold.services.web import RetryingClient
from tracegold.util.values import digest
from tracegold_eval.record import Attempt, CaseResult, RunRecord, Span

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
    """Ids are digests, so sending a run again sends the same spans."""
    return digest(*parts, length=16)


def end_of(attempt: Attempt) -> int:
    return attempt.start + round((attempt.latency_ms + attempt.queued_ms) * 1_000_000)


def under(parent: str, spans: Iterable[Span]) -> list[Span]:
    """Copies of an attempt's spans, whose topmost ones hang from `parent`."""
    own = {span.id: span for span in spans}
    return [replace(span, parent=span.parent if span.parent in own else parent) for span in own.values()]


def _fill(target: Any, value: Any) -> None:
    if isinstance(value, bool):
        target.bool_value = value
    elif isinstance(value, int) and abs(value) < 2**63:
        target.int_value = value
    elif isinstance(value, float):
        target.double_value = value
    elif isinstance(value, list):
        for item in value:
            _fill(target.array_value.values.add(), item)
    else:
        target.string_value = str(value).encode(errors="replace").decode()


def _set(holder: Any, attributes: Mapping[str, Any]) -> None:
    for key, value in attributes.items():
        if value is not None:
            _fill(holder.attributes.add(key=key).value, value)


def batches(spans: Iterable[Traced], resource: Mapping[str, Any]) -> list[tuple[int, bytes]]:
    """Request bodies, each with its number of spans."""
    bodies: list[tuple[int, bytes]] = []
    waiting = iter(spans)
    while True:
        request, scopes, count, size = service.ExportTraceServiceRequest(), dict[str, Any](), 0, 0
        holder = request.resource_spans.add()
        _set(holder.resource, resource)
        for trace, span in waiting:
            if span.scope not in scopes:
                scopes[span.scope] = holder.scope_spans.add(scope={"name": span.scope})
            size += _add(scopes[span.scope], trace, span).ByteSize()
            count += 1
            if count == _BATCH_SPANS or size > _BATCH_BYTES:
                break
        if not count:
            return bodies
        bodies.append((count, request.SerializeToString()))


def _add(scope: Any, trace: str, span: Span) -> Any:
    added = scope.spans.add(
        trace_id=bytes.fromhex(trace),
        span_id=bytes.fromhex(span.id),
        parent_span_id=bytes.fromhex(span.parent or ""),
        name=span.name,
        kind=trace_pb2.Span.SPAN_KIND_INTERNAL,
        start_time_unix_nano=span.start,
        end_time_unix_nano=span.end,
    )
    _set(added, span.attributes)
    if span.error:
        said = span.error.encode(errors="replace").decode()
        added.status.code, added.status.message = trace_pb2.Status.STATUS_CODE_ERROR, said
        kind, _, message = said.partition(": ")
        _set(
            added.events.add(name="exception", time_unix_nano=span.end),
            {"exception.type": kind, "exception.message": message},
        )
    return added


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
