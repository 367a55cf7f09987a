"""Keeps the spans that each attempt makes, so that cost is true and a run can be mirrored later.

Logfire is configured here with sending off. The mirrors send from the record, never from the live tracer.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial

import logfire
from opentelemetry.context import Context
from opentelemetry.sdk import trace as sdk
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF, ALWAYS_ON, Decision, Sampler, StaticSampler
from opentelemetry.trace import StatusCode
from pydantic_ai import Agent

from tracegold.usercode import calling, loading
from tracegold.util.values import plain
from tracegold_eval.record import Span

_collected: ContextVar[list[Span] | None] = ContextVar("spans", default=None)
_collector: _Collector | None = None
_runs = 0
_lock = threading.RLock()


class _Collector(sdk.SpanProcessor):
    def __init__(self, sampler: Sampler) -> None:
        self.sampler, self.replaced = sampler, False
        self._owners: dict[int, list[Span]] = {}

    def shutdown(self) -> None:
        """Note that Logfire has been configured again, which is when it shuts its processors down."""
        self.replaced = True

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


_RECORD_ONLY = StaticSampler(Decision.RECORD_ONLY)
"""Records spans without marking them as sampled, so an exporter that the app adds later passes over them."""


def _configure(sampler: Sampler) -> None:
    global _collector
    collector = _Collector(sampler)
    configure = partial(
        logfire.configure,
        send_to_logfire=False,
        console=False,
        scrubbing=False,
        metrics=False,
        inspect_arguments=False,
        service_version="tracegold",  # or it would ask git
        sampling=logfire.SamplingOptions(head=sampler),
        additional_span_processors=[collector],
    )
    with loading.logfire_offline():  # the app's check of its token may still be running, and reads these settings
        if sampler is ALWAYS_OFF:
            configure()
        else:
            loading.with_sdk_enabled(configure)
            Agent.instrument_all()
    _collector = collector


def _sampler() -> Sampler | None:
    """Return the sampler that tracegold gave Logfire, or None if Logfire's present set-up is someone else's."""
    return None if _collector is None or _collector.replaced else _collector.sampler


def take_over() -> None:
    """Replace whatever the caller or the app has configured Logfire with by a set-up that sends nothing.

    Call it before the user's code is imported: the first provider in a process stays OpenTelemetry's global one.
    """
    with _lock:
        loading.disable_sdks()
        if not _runs and _sampler() not in (ALWAYS_OFF, _RECORD_ONLY):
            _configure(ALWAYS_OFF)


@contextmanager
def recording(wanted: bool, span_trees: bool = False) -> Iterator[None]:
    """Keep spans meanwhile if they are `wanted`. Enter it after the user's code is imported, to undo its set-up.

    pydantic-evals builds `span_trees` for evaluators from sampled spans only.
    """
    global _runs
    with _lock:
        take_over()
        if span_trees and _sampler() is not ALWAYS_ON:
            _configure(ALWAYS_ON)
        elif wanted and _sampler() in (None, ALWAYS_OFF):
            _configure(_RECORD_ONLY)
        _runs += 1
    try:
        with loading.logfire_offline():
            yield
    finally:
        with _lock:
            _runs -= 1


def resume() -> None:
    """Start keeping spans again, if the user's code has called `logfire.configure` since `recording` began."""
    with _lock:
        if _collector is not None and _collector.replaced:
            _configure(_collector.sampler)


def watch_for_gaps() -> Callable[[], bool]:
    """Return a function that says whether spans may have been lost since now, to a call of `logfire.configure`."""
    resume()
    collector = _collector
    return lambda: collector is not None and collector.replaced and collector.sampler is not ALWAYS_OFF


def collecting(spans: list[Span]) -> AbstractContextManager[None]:
    """Add to `spans` each span that starts in this context, when it ends."""
    return calling.holding(_collected, spans)


def model_calls(spans: Iterable[Span]) -> list[Span]:
    """Return the spans of requests to a model. Where two layers traced one request, the outer one."""
    by_id = {span.id: span for span in spans}
    calls = {key for key, span in by_id.items() if "gen_ai.request.model" in span.attributes and _tokens(span)}
    return [span for key, span in by_id.items() if key in calls and calls.isdisjoint(ancestors(span, by_id))]


def ancestors(span: Span, by_id: Mapping[str, Span]) -> list[str]:
    found: list[str] = []
    while span.parent and span.parent in by_id and span.parent not in found:
        span = by_id[span.parent]
        found.append(span.id)
    return found


def tokens_by_side(span: Span) -> dict[str, int]:
    return {side: int(span.attributes.get(f"gen_ai.usage.{side}_tokens") or 0) for side in ("input", "output")}


def _tokens(span: Span) -> int:
    return sum(tokens_by_side(span).values())


def usage(spans: Iterable[Span]) -> tuple[float | None, int | None]:
    """Return cost and tokens. The cost is unknown, not 0, if any request was to a model with no known price."""
    calls = model_calls(spans)
    if not calls:
        return None, None
    costs = [span.attributes.get("operation.cost") for span in calls]
    return None if None in costs else sum(float(cost or 0) for cost in costs), sum(map(_tokens, calls))
