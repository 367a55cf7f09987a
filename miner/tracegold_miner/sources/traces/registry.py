"""The trace dialects, in the order in which they are tried."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tracegold_miner.sources.parsing.layout import key_of
from tracegold_miner.sources.traces import langfuse, opentelemetry
from tracegold_miner.sources.traces.dialect import Dialect, fields_of
from tracegold_miner.sources.traces.spans import TraceSpan

DIALECTS = [
    opentelemetry.OTLP,
    opentelemetry.CONSOLE,
    langfuse.TRACE,
    langfuse.SCORE,
    opentelemetry.SPAN_TABLE,
    langfuse.OBSERVATION,
]


def dialects_for(names: Iterable[str]) -> list[Dialect]:
    """Return the dialects that records with these keys may be in. For an ordinary log there are none."""
    keys = set(map(key_of, names))
    return [dialect for dialect in DIALECTS if any(signature <= keys for signature in dialect.signatures)]


def read_spans(record: Mapping[str, Any], dialects: Iterable[Dialect]) -> list[TraceSpan] | None:
    """Return a record's spans from the first dialect that reads it, or None if none does."""
    row = fields_of(record)
    return next((spans for dialect in dialects if (spans := dialect.read(row)) is not None), None)
