"""OpenTelemetry's dialects: OTLP JSON, the console exporter's spans, and a table of spans such as Logfire's."""

from __future__ import annotations

from typing import Any

from tracegold.util.values import first
from tracegold_miner.sources.parsing.layout import key_of
from tracegold_miner.sources.traces.dialect import Dialect, Fields, SpanMapping, fields_of
from tracegold_miner.sources.traces.spans import TraceSpan, as_mapping, as_mappings

_OTLP_SPAN = SpanMapping(time=("starttimeunixnano",), status=("status.code",), failed=(2, "STATUS_CODE_ERROR"))


def _read_otlp(row: Fields) -> list[TraceSpan] | None:
    resources = first(row, "resourcespans", "batches")
    spans = []
    for resource in as_mappings(resources):
        shared = _otlp_attributes(as_mapping(resource.get("resource")).get("attributes"))
        for scope in as_mappings(first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")):
            for span in map(fields_of, as_mappings(scope.get("spans"))):
                attributes = shared | _otlp_attributes(span.get("attributes"))
                for event in as_mappings(span.get("events")):
                    attributes = _otlp_attributes(event.get("attributes")) | attributes
                # A span with no attributes at all is other traffic, which only a span that has some is taken for.
                spans.append(_OTLP_SPAN.span(span | {"attributes": attributes or {"name": span.get("name")}}))
    return None if resources is None else spans


def _otlp_value(value: Any) -> Any:
    if not isinstance(value, dict) or not value:
        return value or None
    kind, inner = next(iter(value.items()))
    if key_of(kind) == "arrayvalue":
        return [_otlp_value(item) for item in as_mappings(as_mapping(inner).get("values"))]
    return _otlp_attributes(as_mapping(inner).get("values")) if key_of(kind) == "kvlistvalue" else inner


def _otlp_attributes(listed: Any) -> dict[str, Any]:
    return {str(pair.get("key")): _otlp_value(pair.get("value")) for pair in as_mappings(listed)}


OTLP = Dialect([{"resourcespans"}, {"batches"}], _read_otlp)
CONSOLE = Dialect(
    [{"context", "attributes", "starttime"}],
    SpanMapping(trace=("context.trace_id",), id=("context.span_id",), parent=("parentid",)).read,
)
SPAN_TABLE = Dialect(
    [{"traceid", "spanid", "attributes"}, {"traceid", "spanid", "type", "starttime"}], SpanMapping().read
)
