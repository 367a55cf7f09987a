"""Says whether the fault of each locked cause has stopped.

Silence proves nothing by itself: the window may be short, or the router may have raised on just those rows. So a fault
has stopped only where enough rows were judged that its earlier rate would have shown.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date

from tracegold.cases import Case
from tracegold.dataset_file import existing_cases
from tracegold.project import Project
from tracegold_miner.causes import (
    Baseline,
    Cause,
    Doubt,
    FixStatus,
    GroupedBy,
    State,
    group_key,
)
from tracegold_miner.drafts.store import Decision
from tracegold_miner.grouping.trends import likelihood_ratio
from tracegold_miner.routing.signals import RoutingSignal
from tracegold_miner.rows import FlaggedRow, Misroute
from tracegold_miner.scan.summary import UNDATED, BucketKey, Days, Outcome, Summary, day_of
from tracegold_miner.signals.base import BaseSignal

_CLEAR, _CLEAR_AFTER_A_LAG = 6, 10
"""Likelihood-ratio statistics: those of no row where 3 and 5 were expected, which chance gives 1 time in 20 and 150."""


@dataclass
class _Locked:
    """A cause whose cases are all locked."""

    key: str
    cases: list[str]
    baseline: Baseline | None
    day: int
    """The last day whose rows may be from before the fix."""


def fix_statuses(
    project: Project,
    decisions: Sequence[Decision],
    signals: Sequence[BaseSignal],
    summary: Summary,
    causes: Sequence[Cause],
) -> list[FixStatus]:
    """Return what the window says of each locked cause, with those that go on first."""
    window = _Window(signals, summary, causes)
    found = [each for locked in _locked_causes(project, decisions) if (each := window.status(locked))]
    order = [State.CONTINUES, State.FEWER, State.STOPPED, State.UNKNOWN]
    return sorted(found, key=lambda each: (order.index(each.state), -each.rows, -(each.expected or 0), each.key))


def _locked_causes(project: Project, decisions: Sequence[Decision]) -> Iterator[_Locked]:
    accepted = [each for each in decisions if each.verdict == "accepted" and each.suite in project.config.suites]
    cases = {
        case.metadata.get("origin", {}).get("draft"): case
        for suite in {each.suite for each in accepted}
        for case in existing_cases(project, suite)
    }
    by_cause: dict[str, list[tuple[Decision, Case]]] = defaultdict(list)
    for decision in accepted:
        if decision.draft in cases and (decision.baseline or decision.draft_format == 1):
            by_cause[decision.group].append((decision, cases[decision.draft]))
    for key, pairs in by_cause.items():
        if all(case.status == "locked" for _, case in pairs):
            latest = max((decision for decision, _ in pairs), key=lambda each: (each.round, each.date))
            dates = [(each.date, each.last_seen, case.metadata["origin"].get("locked")) for each, case in pairs]
            day = max(_day(value) for each in dates for value in each)
            yield _Locked(key, sorted({case.name for _, case in pairs}), latest.baseline, day)


def _day(written: object) -> int:
    with suppress(ValueError):
        return date.fromisoformat(str(written)[:10]).toordinal()
    return UNDATED


class _Window:
    def __init__(self, signals: Sequence[BaseSignal], summary: Summary, causes: Sequence[Cause]) -> None:
        self._signals, self._summary, self._causes = signals, summary, causes
        self._lost = summary.outcomes[Outcome.ERRORED] + summary.outcomes[Outcome.UNASKED] + summary.ungrouped

    def status(self, locked: _Locked) -> FixStatus | None:
        """Return None for a cause that is no fault, or that no signal looks for any more."""
        baseline = locked.baseline
        today = next((cause for cause in self._causes if cause.key == locked.key), None)
        if baseline is None:
            if today is None:
                return FixStatus(locked.key, locked.cases, State.UNKNOWN, doubt=Doubt.NO_BASELINE)
            baseline = today.baseline(judged=0)
        signal = None if baseline is None else self._signal_of(locked.key, baseline)
        if baseline is None or signal is None:
            return None
        rows, estimated = self._rows(signal, locked.key, baseline)
        judged = self._summary.timeline.judged_by(signal)
        status = FixStatus(
            locked.key,
            locked.cases,
            State.UNKNOWN,
            baseline.kind,
            baseline.category,
            baseline.word,
            estimated=estimated,
        )
        rate = baseline.count / baseline.judged if baseline.judged else None
        finder = self._signals[signal]
        if isinstance(finder, RoutingSignal) and finder.context.routes.router and _is_misroute(baseline):
            # Today's router was asked about every row, so rows from before the fix count too.
            return self._compared(status, rows.total(), judged.total(), rate, _CLEAR)
        if judged and judged.keys() == {UNDATED}:
            return replace(status, doubt=Doubt.NO_TIMES)
        return self._since_the_lock(status, rows, judged, rate, locked.day)

    def _since_the_lock(self, status: FixStatus, rows: Days, judged: Days, rate: float | None, day: int) -> FixStatus:
        """A fix is deployed some time after it is locked, so a fault may also have stopped on a later day."""
        last = max(rows, default=UNDATED)
        if last > day and not status.estimated:
            lagging = _after(rows, day) / (_after(judged, day) - _after(judged, last))
            since_last = replace(status, after=date.fromordinal(last).isoformat())
            lately = self._compared(since_last, 0, _after(judged, last), lagging, _CLEAR_AFTER_A_LAG)
            if lately.state is State.STOPPED:
                return lately
        status = replace(status, after=date.fromordinal(day).isoformat())
        return self._compared(status, _after(rows, day), _after(judged, day), rate, _CLEAR)

    def _compared(self, status: FixStatus, rows: int, judged: int, rate: float | None, threshold: int) -> FixStatus:
        expected = None if rate is None else rate * judged
        status = replace(status, rows=rows, judged=judged, expected=None if expected is None else round(expected))
        if rows:
            is_fewer = expected is not None and rows <= expected / 2 and likelihood_ratio(rows, expected) >= _CLEAR
            return replace(status, state=State.FEWER if is_fewer else State.CONTINUES)
        if expected is None:
            return replace(status, doubt=Doubt.NO_BASELINE)
        if self._lost and self._lost >= expected / 2:
            return replace(status, doubt=Doubt.ROWS_LOST)
        return (
            replace(status, state=State.STOPPED)
            if likelihood_ratio(0, expected) >= threshold
            else replace(status, doubt=Doubt.TOO_FEW_ROWS)
        )

    def _signal_of(self, key: str, baseline: Baseline) -> int | None:
        names = [baseline.word] if baseline.word else list(GroupedBy)
        for index, signal in enumerate(self._signals):
            settings = signal.drafting_settings(baseline.kind)
            if any(group_key(settings, baseline.kind, baseline.category, name) == key for name in names):
                return index
        return None

    def _rows(self, signal: int, key: str, baseline: Baseline) -> tuple[Days, bool]:
        """Count the fault's rows by day, and say whether from a sample.

        They are looked for among the findings themselves. A few that are left would be in another cause by now.
        """
        bucket = BucketKey(signal, baseline.kind, baseline.category)
        sample = self._summary.buckets.get(bucket)
        if sample is None or not _is_misroute(baseline):
            return self._summary.timeline.found_in(bucket), False
        named = [
            cause
            for cause in self._causes
            if (cause.signal_index, cause.kind, cause.category) == bucket and (cause.trigger or cause.topic)
        ]
        own = {entry.key for cause in named if cause.key == key for entry in cause.entries}
        shares_rows = baseline.kind == Misroute.MISSED and baseline.word  # a missed row is given to only one word
        others = set() if shares_rows else {entry.key for cause in named for entry in cause.entries}

        def has_fault(entry: FlaggedRow) -> bool:
            return entry.key in own or (entry.key not in others and (baseline.word or "") in entry.message.lower())

        days = Counter(day_of(entry.row) for entry in sample.items() if has_fault(entry))
        return Counter({day: round(count * sample.scale) for day, count in days.items()}), sample.scale > 1


def _is_misroute(baseline: Baseline) -> bool:
    return baseline.kind in tuple(Misroute)


def _after(days: Days, day: int) -> int:
    return sum(count for each, count in days.items() if each > day)
