"""The interface of a dialect: how its records are recognised, and where they keep each part of a span."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from typing import Any, NamedTuple

from tracegold.agent.results import is_marked_failed
from tracegold.services.platforms import is_experiment
from tracegold.util.values import first
from tracegold_miner.sources import spans
from tracegold_miner.sources.cells import unquoted
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.interaction_rows import identifier, present
from tracegold_miner.sources.spans import TraceSpan, as_mapping, as_mappings, read_attributes
from tracegold_miner.sources.times import time_or_none

Fields = dict[str, Any]
"""A record whose top-level keys have been through `key_of`, so that `traceId` and `trace_id` are both `traceid`."""
Paths = tuple[str, ...]
_FLAT = "attributes."


def fields_of(record: Mapping[str, Any]) -> Fields:
    return {key_of(key): value for key, value in _with_attributes_gathered(record).items()}


def _with_attributes_gathered(record: Mapping[str, Any]) -> Mapping[str, Any]:
    """A table, and Langfuse's metadata, may give each attribute a key of its own, as in `attributes.tool.name`."""
    flat = {key[len(_FLAT) :]: value for key, value in record.items() if str(key).startswith(_FLAT)}
    if not flat:
        return record
    rest = {key: value for key, value in record.items() if not str(key).startswith(_FLAT)}
    given = {key: value for key, value in flat.items() if present(value) is not None}
    return rest | {"attributes": as_mapping(record.get("attributes")) | given}


class SessionEvent(NamedTuple):
    """Something that happened in a session."""

    messages: list[dict[str, Any]]
    """In any words that `read_messages` knows."""
    time: Any = None
    id: str | None = None
    """An entry takes the place of an earlier one with its id."""
    about: Mapping[str, Any] = {}
    """Other fields of the turn that it opens, such as `route`."""


class Session(NamedTuple):
    """What one record holds of a session."""

    entries: Sequence[SessionEvent] = ()
    id: Any = None
    is_whole: bool = False
    is_header: bool = False
    """The rest of its file is in this dialect, and of this session."""


@dataclass(frozen=True)
class Dialect:
    name: str
    signatures: Sequence[set[str]]
    """A record may be in this dialect if it has every key of one of these sets."""
    read: Callable[[Fields], list[TraceSpan] | Session | None]
    """Return None if the record is not in this dialect after all."""
    sources: Mapping[str, str] = field(default_factory=dict)
    """For a session, where each field of a row comes from."""
    confirms: Callable[[Fields], bool] = lambda _row: True
    """A further test of a record that has the keys. The records that follow a session's header need not pass it."""


@dataclass(frozen=True)
class SpanMapping:
    """Where a record keeps each part of a span, as keys or dotted paths. The first with a value wins.

    The defaults are the names that Langfuse, Logfire, Phoenix and OpenTelemetry's exporters use.
    """

    trace: Paths = ("traceid", "context.trace_id", "contexttraceid")
    id: Paths = ("spanid", "context.span_id", "contextspanid", "id")
    parent: Paths = ("parentobservationid", "parentspanid", "parentid")
    kind: Paths = ("type", "spankind", "spantype")
    name: Paths = ("name", "spanname", "operationname")
    time: Paths = ("starttime", "starttimestamp", "starttimeunixnano", "timestamp")
    end: Paths = ("endtime", "endtimestamp", "endtimeunixnano")
    offered: Paths = ()
    input: Paths = ("input",)
    output: Paths = ("output",)
    conversation: Paths = ("sessionid",)
    user: Paths = ("userid",)
    environment: Paths = ("environment", "deploymentenvironment")
    attributes: Paths = ("attributes", "metadata.attributes")
    events: Paths = ("events",)
    status: Paths = ("level", "otelstatuscode", "statuscode", "status.code", "status.status_code", "status")
    error: Paths = (
        *("statusmessage", "otelstatusmessage", "status.message", "status.description"),
        *("exceptiontype", "error"),
    )

    def read(self, row: Fields) -> list[TraceSpan] | None:
        """Return the record's one span, or None if it names no trace."""
        return [self.span(row)] if present(find(row, self.trace)) else None

    def span(self, row: Fields, shared: Mapping[str, Any] | None = None) -> TraceSpan:
        """`shared` are attributes that it has unless it says otherwise."""
        parts = ("input", "output", "conversation", "user", "time")
        has_raised = is_marked_failed({"error": present(row.get("error"))})
        span = TraceSpan(
            trace=str(identifier(find(row, self.trace))),
            id=str(identifier(find(row, self.id))),
            kind=spans.KINDS.get(str(find(row, self.kind)).lower(), "other"),
            parent=identifier(find(row, self.parent)),
            name=str(find(row, self.name) or ""),
            time=time_or_none(find(row, self.time)),
            end=time_or_none(find(row, self.end)),
            offered=find(row, self.offered),
            input=present(unquoted(find(row, self.input))),
            output=present(unquoted(find(row, self.output))),
            failed=any(spans.means_failure(find(row, (path,))) for path in self.status) or has_raised,
            conversation=identifier(find(row, self.conversation)),
            user=identifier(find(row, self.user)),
            is_experiment=is_experiment(find(row, self.environment)),
            waits=spans.ends_in_a_wait(*(find(row, (path,)) for path in self.error)),
            is_cut=str(row.get("droppedattributescount") or 0) != "0",
            sources={part: path for part in parts for path in getattr(self, part)[::-1] if find(row, (path,))},
        )
        if span.time and not span.end and isinstance(duration := row.get("duration"), int):  # Jaeger's and Zipkin's
            span.end = span.time + timedelta(microseconds=min(duration, 10**12))
        if span.failed:
            span.error = next((str(text) for path in self.error if (text := present(find(row, (path,))))), None)
        attributes = read_attributes(next(filter(None, (find(row, (path,)) for path in self.attributes)), None))
        events = (
            (event.get("name"), read_attributes(first(event, "attributes", "fields")))
            for event in as_mappings(find(row, self.events))
        )
        attributes = spans.event_attributes(events) | attributes
        span.record = {"input": span.input, "output": span.output, "attributes": attributes}
        return spans.apply_attributes(span, {**(shared or {}), **attributes})


def find(row: Fields, paths: Paths) -> Any:
    for path in paths:
        key, *steps = path.split(".")
        value = row.get(key)
        for step in steps if value else ():
            if step == "0":
                value = next(iter(as_mappings(value)), None)
            else:
                value = _with_attributes_gathered(as_mapping(value)).get(step)
        if value is not None and (value or not steps):
            return value
    return None
