"""Keeping the spans that each attempt makes, so that cost is true and a run can be mirrored later.

Logfire is configured here with sending off. The mirrors send from the record, never from the live tracer.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.trace import StatusCode

from tracegold.usercode import telemetry
from tracegold.util.values import plain
from tracegold_eval.record import Span

_collected: ContextVar[list[Span] | None] = ContextVar("spans", default=None)


class _Collector(sdk.SpanProcessor):
    def __init__(self) -> None:
        self._owners: dict[int, list[Span]] = {}

    def on_start(self, span: sdk.Span, parent_context: Context | None = None) -> None:
        if (owner := _collected.get()) is not None and span.context:
            self._owners[span.context.span_id] = owner

    def on_end(self, span: sdk.ReadableSpan) -> None:
        if span.context is None or (owner := self._owners.pop(span.context.span_id, None)) is None:
            return
        failed = span.status.status_code is StatusCode.ERROR
        owner.append(
            Span(
                id=f"{span.context.span_id:016x}",
                parent=f"{span.parent.span_id:016x}" if span.parent else None,
                name=span.name,
                scope=span.instrumentation_scope.name if span.instrumentation_scope else "",
                start=span.start_time or 0,
                end=span.end_time or 0,
                attributes=plain(span.attributes or {}),
                error=(span.status.description or "error") if failed else None,
            )
        )


def start() -> None:
    """Begin collecting spans in this process."""
    if telemetry.logfire_is_ours():
        return
    import logfire
    from pydantic_ai import Agent

    telemetry.configure_logfire(
        send_to_logfire=False,
        console=False,
        scrubbing=False,
        metrics=False,
        inspect_arguments=False,
        sampling=logfire.SamplingOptions(head=1.0),
        additional_span_processors=[_Collector()],
    )
    Agent.instrument_all()


def take_over_if_configured() -> None:
    """An app that configured Logfire before tracegold was called must not send this run's spans either."""
    logfire = sys.modules.get("logfire")
    if logfire is not None and logfire.DEFAULT_LOGFIRE_INSTANCE.config._initialized:
        start()


class _NoSpan(AbstractContextManager["_NoSpan"]):
    context = None

    def __exit__(self, *_exception: object) -> None:
        return None

    def __getattr__(self, _name: str) -> Callable[..., None]:
        return lambda *_arguments, **_options: None

    def span(self, *_arguments: object, **_attributes: object) -> _NoSpan:
        return self


@contextmanager
def unrecorded_spans_skipped() -> Iterator[None]:
    """With no tracer, pydantic-evals still formats and serialises three spans a case, for a third of a gate's time.

    It has no switch for that, so its tracer is swapped for one that does nothing. If a later version keeps that
    elsewhere, nothing is swapped and a gate is only slower.
    """
    holder: Any = sys.modules.get("pydantic_evals._utils")
    tracer = getattr(holder, "_logfire", None)
    swap = tracer is not None and not isinstance(tracer, _NoSpan) and not telemetry.logfire_is_ours()
    if swap:
        holder._logfire = _NoSpan()
    try:
        yield
    finally:
        if swap:
            holder._logfire = tracer


@contextmanager
def collecting(spans: list[Span]) -> Iterator[None]:
    token = _collected.set(spans)
    try:
        yield
    finally:
        _collected.reset(token)


def model_calls(spans: Iterable[Span]) -> list[Span]:
    """Spans of requests to a model. Where two layers traced one request, the outer one."""
    by_id = {span.id: span for span in spans}
    calls = {key for key, span in by_id.items() if "gen_ai.request.model" in span.attributes and _tokens(span)}
    return [span for key, span in by_id.items() if key in calls and span.parent not in calls]


def _tokens(span: Span) -> int:
    return sum(int(span.attributes.get(f"gen_ai.usage.{side}_tokens") or 0) for side in ("input", "output"))


def usage(spans: Iterable[Span]) -> tuple[float | None, int | None]:
    """Cost and tokens. The cost is unknown, not 0, if any request was to a model with no known price."""
    calls = model_calls(spans)
    if not calls:
        return None, None
    costs = [span.attributes.get("operation.cost") for span in calls]
    return None if None in costs else sum(float(cost or 0) for cost in costs), sum(map(_tokens, calls))
