"""The dialects of traces: how each platform's records are recognised, and where they keep the parts of a span."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from tracegold.services.platforms import JUDGE_SOURCE, TEXT_SCORES
from tracegold.util.values import first
from tracegold_miner.sources import sessions
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.dialect import Dialect, Fields, Session, SpanMapping, fields_of, find
from tracegold_miner.sources.interaction_rows import identifier, present
from tracegold_miner.sources.spans import (
    TraceSpan,
    apply_attributes,
    as_mapping,
    as_mappings,
    event_attributes,
    read_attributes,
    typed,
)
from tracegold_miner.sources.times import time_or_none

_TYPES = frozenset("SPAN GENERATION EVENT AGENT TOOL CHAIN RETRIEVER EVALUATOR EMBEDDING GUARDRAIL".split())
_SPAN = SpanMapping()
Found = tuple[Dialect, list[TraceSpan] | Session]


def _read_trace(row: Fields) -> list[TraceSpan] | None:
    if present(row.get("traceid")) and "observations" not in row:  # an observation, with a trace's keys
        return None
    trace = fields_of(as_mapping(row.get("trace"))) or row
    observations = list(map(fields_of, as_mappings(row.get("observations")) or as_mappings(trace.get("observations"))))
    identity = trace.get("id") or next((each.get("traceid") for each in observations), None)
    if identity is None or not (observations or "input" in trace):
        return None
    root = _SPAN.span(trace | {"traceid": identity, "spanid": f"trace {identity}"})
    root.is_trace = True
    children = [_SPAN.span(each | {"traceid": identity}) for each in observations]
    return [root, *children, *(_score(fields_of(each), identity) for each in as_mappings(trace.get("scores")))]


def _read_score(row: Fields) -> list[TraceSpan] | None:
    return [_score(row, row["traceid"])] if present(row["traceid"]) else None


def _score(row: Fields, trace: Any) -> TraceSpan:
    category = row.get("stringvalue") if row.get("datatype") == "CATEGORICAL" else None
    return TraceSpan(
        str(identifier(trace)),
        f"score {row.get('id')}",
        "score",
        name=str(row.get("name")),
        time=time_or_none(row.get("timestamp")),
        output=None if row.get("datatype") in TEXT_SCORES else category or row.get("value"),
        by_judge=row.get("source") == JUDGE_SOURCE,
    )


_RUN = SpanMapping(
    trace=("traceid", "parentrunid", "id"),
    id=("id",),
    parent=("parentrunid",),
    kind=("runtype",),
    input=("inputs",),
    output=("outputs",),
    # A run's own `session_id` is its project's.
    conversation=tuple(
        f"{where}.{key}"
        for where in ("extra.metadata", "metadata")
        for key in ("thread_id", "session_id", "conversation_id")
    ),
    user=("extra.metadata.user_id", "metadata.user_id"),
    offered=("extra.invocation_params", "invocationparams"),
    attributes=(),
    events=(),
)


def _read_run(row: Fields) -> list[TraceSpan] | None:
    if not present(find(row, _RUN.trace)):
        return None
    returned = as_mapping(row.get("outputs"))  # the SDK puts whatever is no mapping under `output`
    span = _RUN.span(row | {"outputs": returned["output"]} if returned.keys() == {"output"} else row)
    span.is_experiment, span.is_addition = bool(present(row.get("referenceexampleid"))), not present(row.get("runtype"))
    children = (
        fields_of(each) | {"traceid": span.trace, "parentrunid": span.id} for each in as_mappings(row.get("childruns"))
    )
    scores = [
        TraceSpan(span.trace, f"score {name}", "score", name=name, output=as_mapping(stats).get("avg"))
        for name, stats in as_mapping(row.get("feedbackstats")).items()
    ]
    return [span, *scores, *(each for child in children for each in _read_run(child) or ())]


def _read_batch(row: Fields) -> list[TraceSpan] | None:
    """LangSmith's SDK posts a run as it starts, and patches it as it ends."""
    runs = map(fields_of, [*as_mappings(row["post"]), *as_mappings(row["patch"])])
    return [span for run in runs for span in _read_run(run) or ()] or None


_TAGGED_SPAN = SpanMapping(
    parent=("references.0.spanID", "parentspanid", "parentid"), attributes=("tags",), events=("logs",)
)
_ZIPKIN_KEYS = set("traceid id parentid name kind timestamp duration localendpoint remoteendpoint".split())
_ZIPKIN_KEYS |= {"annotations", "tags", "debug", "shared"}
_TRAFFIC = {"": ""}
"""A span with no attributes at all is other traffic, which only a span that has some is taken for."""


def _read_otlp(row: Fields) -> list[TraceSpan] | None:
    resources = first(row, "resourcespans", "batches")
    spans = []
    for resource in as_mappings(resources):
        shared = _TRAFFIC | read_attributes(as_mapping(resource.get("resource")).get("attributes"))
        for scope in as_mappings(first(resource, "scopeSpans", "scope_spans", "instrumentationLibrarySpans")):
            spans += [_SPAN.span(fields_of(span), shared) for span in as_mappings(scope.get("spans"))]
    return None if resources is None else spans


def _read_otlp_logs(row: Fields) -> list[TraceSpan]:
    """Return what GenAI log events add to their spans. An application's other logs are no concern."""
    additions = []
    for resource in as_mappings(row["resourcelogs"]):
        for scope in as_mappings(first(resource, "scopeLogs", "scope_logs")):
            for log in map(fields_of, as_mappings(first(scope, "logRecords", "log_records"))):
                given = as_mapping(typed(log.get("body"))) | read_attributes(log.get("attributes"))
                name = log.get("eventname") or given.get("event.name")
                if any(str(key).startswith("gen_ai.") for key in (name, *given)):
                    time = time_or_none(first(log, "timeunixnano", "observedtimeunixnano"))
                    trace = identifier(log.get("traceid")) or ""
                    span = TraceSpan(trace, str(log.get("spanid")), "model", time=time, is_addition=True)
                    additions.append(apply_attributes(span, event_attributes([(name, given)])))
    return additions


def _read_mlflow(row: Fields) -> list[TraceSpan] | None:
    about = fields_of(as_mapping(row["info"]))
    shared = as_mapping(first(about, "tracemetadata", "requestmetadata"))
    identity = {"traceid": first(about, "traceid", "requestid")}
    spans = as_mappings(as_mapping(row["data"]).get("spans")) if identity["traceid"] else []
    return [_SPAN.span(fields_of(span) | identity, shared) for span in spans] or None


def _read_jaeger(row: Fields) -> list[TraceSpan]:
    shared = {
        name: read_attributes(as_mapping(each).get("tags")) for name, each in as_mapping(row["processes"]).items()
    }
    spans = map(fields_of, as_mappings(row["spans"]))
    return [_TAGGED_SPAN.span(row | span, _TRAFFIC | shared.get(str(span.get("processid")), {})) for span in spans]


def _read_tagged(row: Fields) -> list[TraceSpan]:
    return [_TAGGED_SPAN.span(row, _TRAFFIC)]


def _read_list(row: Fields) -> list[TraceSpan] | None:
    """The spans may leave their trace's id, session and user to the record that holds them."""
    shared = {key: row[key] for key in ("sessionid", "userid") if key in row} | {"traceid": first(row, "traceid", "id")}
    spans = []
    for span in map(fields_of, as_mappings(row["spans"])):
        span = shared | span | {"traceid": find(span, _SPAN.trace) or shared["traceid"]}
        if not (span["traceid"] and find(span, _SPAN.id)):
            return None
        spans.append((_TAGGED_SPAN if "operationname" in span else _SPAN).span(span, _TRAFFIC))
    if spans and row.get("input") is not None:
        spans.append(_SPAN.span(row | {"traceid": spans[0].trace, "spanid": f"trace {spans[0].trace}"}))
        spans[-1].is_trace = True
    return spans or None


DIALECTS = [
    Dialect("OTLP spans", [{"resourcespans"}, {"batches"}], _read_otlp),
    Dialect("OTLP spans", [{"resourcelogs"}], _read_otlp_logs),
    Dialect("MLflow traces", [{"info", "data"}], _read_mlflow),
    Dialect("Jaeger traces", [{"spans", "processes"}], _read_jaeger),
    Dialect("Jaeger spans", [{"traceid", "spanid", "operationname", "tags"}], _read_tagged),
    Dialect(
        "Zipkin spans",
        [{"traceid", "id", "localendpoint"}, {"traceid", "id", "name", "timestamp"}],
        _read_tagged,
        confirms=lambda row: row.keys() <= _ZIPKIN_KEYS,
    ),
    Dialect(
        "LangSmith runs",
        [{"runtype", "inputs", "id"}, {"id", "dottedorder"}, {"id", "parentrunid", "endtime"}],
        _read_run,
    ),
    Dialect("LangSmith runs", [{"post", "patch"}], _read_batch),
    Dialect(
        "Langfuse traces",
        [{"observations"}, *({"id", "timestamp", "input", key} for key in ("bookmarked", "projectid", "htmlpath"))],
        _read_trace,
    ),
    Dialect("Langfuse scores", [{"traceid", "value", "datatype"}], _read_score),
    Dialect("lists of spans", [{"spans"}], _read_list),
    Dialect(
        "OpenTelemetry spans",
        [
            {"context", "attributes", "starttime"},
            {"contexttraceid", "contextspanid"},
            {"traceid", "spanid", "attributes"},
            {"traceid", "spanid", "type", "starttime"},
        ],
        _SPAN.read,
    ),
    Dialect(
        "Langfuse observations",
        [{"traceid", "type", "starttime"}],
        _SPAN.read,
        confirms=lambda row: str(row["type"]).upper() in _TYPES,
    ),
    *sessions.DIALECTS,
]
"""A record is in the first of these that reads it."""


def dialects_for(names: Iterable[str]) -> list[Dialect]:
    """Return the dialects that records with these keys may be in. For an ordinary log there are none."""
    keys = {"attributes" if str(name).startswith("attributes.") else key_of(name) for name in names}
    return [dialect for dialect in DIALECTS if any(signature <= keys for signature in dialect.signatures)]


def read(record: Mapping[str, Any], dialects: Iterable[Dialect]) -> Found | None:
    """Return the first dialect that reads a record, with what it read."""
    row = fields_of(record)
    for dialect in dialects:
        if dialect.confirms(row) and (found := dialect.read(row)) is not None:
            return dialect, found
    return None
