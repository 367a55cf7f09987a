"""Says from the log's times whether a fault is new, growing, falling or back, and whether a locked fix held.

Silence proves nothing by itself: the window may be short, or the router may have raised on just those rows. So a fault
has stopped only where enough rows were judged that its earlier rate would have shown.
"""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from itertools import groupby

from tracegold.cases import Case
from tracegold.dataset_file import existing_cases
from tracegold.project import Project
from tracegold_miner.causes import (
    Baseline,
    Cause,
    Doubt,
    FixStatus,
    GroupedBy,
    Movement,
    Period,
    State,
    Trend,
    group_key,
)
from tracegold_miner.drafts.store import Decision
from tracegold_miner.rows import FlaggedRow, Misroute
from tracegold_miner.scan.scanner import Scanner
from tracegold_miner.scan.summary import UNDATED, BucketKey, Days, Outcome, Summary, Timeline, day_of

_MOST_PERIODS, _FEWEST_WITNESSES = 31, 5
_SURE = 16
"""A likelihood-ratio statistic that chance reaches about once in 15,000 tries. Each day of each group is one try."""
_CLEARLY, _STRAYS = 1.5, 0.03
"""How many times higher a rate must be to have moved, and the share of a new fault's rows that may be earlier."""


def add_trends(groups: Sequence[Cause], timeline: Timeline) -> None:
    exact: dict[tuple[int, str, str], Days] = defaultdict(Counter)
    for (signal, kind, category, day), count in timeline.found.items():
        exact[signal, kind, category][day] += count
    judged = {signal: timeline.judged_by(signal) for signal in {group.signal_index for group in groups}}
    for group in (each for each in groups if each.is_fault and each.entries):
        days = sum((exact[group.signal_index, *bucket] for bucket in group.whole_buckets), Counter[int]())
        scale = 1.0
        if days.total() != group.count:
            days, scale = Counter(day_of(each.row) for each in group.entries), group.count / len(group.entries)
        # One person's repeats on one day are one piece of evidence.
        rows = [entry.row for entry in group.entries]
        independent = len({(row.user or row.conversation or row.id, day_of(row)) for row in rows}) / len(rows)
        group.trend = _trend(_periods(days, judged[group.signal_index], scale), independent / scale)


def _periods(found: Days, judged: Days, scale: float) -> list[Period]:
    days = sorted(judged.keys() - {UNDATED})
    width = math.ceil((days[-1] - days[0] + 1) / _MOST_PERIODS) if days else 1
    periods = []
    for _, members in groupby(days, lambda day: (days[-1] - day) // width):
        own = list(members)
        count = round(scale * sum(found[day] for day in own))
        periods.append(Period(date.fromordinal(own[0]).isoformat(), count, sum(judged[day] for day in own)))
    return periods


def _total(periods: Sequence[Period]) -> Period:
    return Period("", sum(each.count for each in periods), sum(each.judged for each in periods))


def _evidence(one: Period, other: Period) -> float:
    """Return the likelihood-ratio statistic for two Poisson rates against one."""
    rate = (one.count + other.count) / (one.judged + other.judged)
    return 2 * sum(each.count * math.log(each.count / (rate * each.judged)) for each in (one, other) if each.count)


def _trend(periods: list[Period], worth: float) -> Trend:
    """`worth` is how much independent evidence one counted row is."""
    whole = _total(periods)
    if len(periods) < 2 or whole.count * worth < _FEWEST_WITNESSES:
        return Trend(Movement.UNKNOWN, periods)
    for is_seen, run in groupby(range(len(periods) - 1, -1, -1), lambda index: bool(periods[index].count)):
        first, *_ = quiet = sorted(run)
        before, gap, after = (
            _total(each) for each in (periods[:first], periods[first : quiet[-1] + 1], periods[quiet[-1] + 1 :])
        )
        if (
            not is_seen
            and before.count
            and after.count
            and min(_evidence(gap, before), _evidence(gap, after)) * worth > _SURE
        ):
            return Trend(Movement.BACK, periods, periods[quiet[-1] + 1].start, 0, round(after.rate, 5))
    halves = {index: (_total(periods[:index]), _total(periods[index:])) for index in range(1, len(periods))}
    index = max(halves, key=lambda index: _evidence(*halves[index]))
    before, after = halves[index]
    low, high = sorted((before.rate, after.rate))
    if _evidence(before, after) * worth < _SURE or high < _CLEARLY * low:
        return Trend(Movement.STEADY, periods)
    moved = Trend(Movement.GROWING, periods, periods[index].start, round(before.rate, 5), round(after.rate, 5))
    if after.rate > before.rate:
        return replace(moved, state=Movement.NEW) if before.rate <= _STRAYS * after.rate else moved
    return replace(moved, state=Movement.FALLING if after.count else Movement.STOPPED)


_ENOUGH, _ENOUGH_AFTER_A_LAG = 3, 5
"""Rows that must have been expected. Chance gives none of 3 once in 20 times, and none of 5 once in 150."""


@dataclass
class _Locked:
    """A group whose cases are all locked."""

    key: str
    cases: list[str]
    baseline: Baseline | None
    day: int
    """The last day whose rows may be from before the fix."""


def aftermaths(
    project: Project, decisions: Sequence[Decision], scanner: Scanner, summary: Summary, groups: Sequence[Cause]
) -> list[FixStatus]:
    """Return what the window says of each locked group, with those that go on first."""
    window = _Window(scanner, summary, groups)
    found = [each for locked in _locked_groups(project, decisions) if (each := window.aftermath(locked))]
    order = [State.CONTINUES, State.FEWER, State.STOPPED, State.UNKNOWN]
    return sorted(found, key=lambda each: (order.index(each.state), -each.rows, -(each.expected or 0), each.key))


def _locked_groups(project: Project, decisions: Sequence[Decision]) -> Iterator[_Locked]:
    accepted = [each for each in decisions if each.verdict == "accepted" and each.suite in project.config.suites]
    cases = {
        case.metadata.get("origin", {}).get("draft"): case
        for suite in {each.suite for each in accepted}
        for case in existing_cases(project, suite)
    }
    by_group: dict[str, list[tuple[Decision, Case]]] = defaultdict(list)
    for decision in accepted:
        if decision.draft in cases and (decision.baseline or decision.draft_format == 1):
            by_group[decision.group].append((decision, cases[decision.draft]))
    for key, pairs in by_group.items():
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
    def __init__(self, scanner: Scanner, summary: Summary, groups: Sequence[Cause]) -> None:
        self._scanner, self._summary, self._groups = scanner, summary, groups
        self._lost = summary.outcomes[Outcome.ERRORED] + summary.outcomes[Outcome.UNASKED] + summary.ungrouped

    def aftermath(self, locked: _Locked) -> FixStatus | None:
        """Return None for a group that is no fault, or that no signal looks for any more."""
        baseline = locked.baseline
        today = next((group for group in self._groups if group.key == locked.key), None)
        if baseline is None and today is None:
            return FixStatus(locked.key, locked.cases, State.UNKNOWN, doubt=Doubt.NO_BASELINE)
        if baseline is None and today is not None:
            baseline = today.baseline(judged=0)
        signal = None if baseline is None else self._signal_of(locked.key, baseline)
        if baseline is None or signal is None:
            return None
        rows, estimated = self._rows(signal, locked.key, baseline)
        judged = self._summary.timeline.judged_by(signal)
        said = FixStatus(
            locked.key,
            locked.cases,
            State.UNKNOWN,
            baseline.kind,
            baseline.category,
            baseline.word,
            estimated=estimated,
        )
        rate = baseline.count / baseline.judged if baseline.judged else None
        if self._scanner.routes.router and self._scanner.signals[signal].finds_misroutes and _is_misroute(baseline):
            return self._compared(said, rows.total(), judged.total(), rate, _ENOUGH)
        if judged and judged.keys() == {UNDATED}:
            return replace(said, doubt=Doubt.NO_TIMES)
        return self._since_the_lock(said, rows, judged, rate, locked.day)

    def _since_the_lock(self, said: FixStatus, rows: Days, judged: Days, rate: float | None, day: int) -> FixStatus:
        """A fix is deployed some time after it is locked, so a fault may also have stopped on a later day."""
        last = max(rows, default=UNDATED)
        if last > day and not said.estimated:
            lagging = _after(rows, day) / (_after(judged, day) - _after(judged, last))
            since_last = replace(said, after=date.fromordinal(last).isoformat())
            lately = self._compared(since_last, 0, _after(judged, last), lagging, _ENOUGH_AFTER_A_LAG)
            if lately.state is State.STOPPED:
                return lately
        said = replace(said, after=date.fromordinal(day).isoformat())
        return self._compared(said, _after(rows, day), _after(judged, day), rate, _ENOUGH)

    def _compared(self, said: FixStatus, rows: int, judged: int, rate: float | None, enough: int) -> FixStatus:
        expected = None if rate is None else rate * judged
        said = replace(said, rows=rows, judged=judged, expected=None if expected is None else round(expected))
        if rows:  # fewer is at most half, and two standard deviations of a Poisson count below
            is_fewer = expected is not None and rows <= min(expected / 2, expected - 2 * math.sqrt(expected))
            return replace(said, state=State.FEWER if is_fewer else State.CONTINUES)
        if expected is None:
            return replace(said, doubt=Doubt.NO_BASELINE)
        if self._lost and self._lost >= expected / 2:
            return replace(said, doubt=Doubt.ROWS_LOST)
        return replace(said, state=State.STOPPED) if expected >= enough else replace(said, doubt=Doubt.TOO_FEW_ROWS)

    def _signal_of(self, key: str, baseline: Baseline) -> int | None:
        names = [baseline.word] if baseline.word else list(GroupedBy)
        for index, signal in enumerate(self._scanner.signals):
            settings = signal.drafting_settings(baseline.kind)
            if any(group_key(settings, baseline.kind, baseline.category, name) == key for name in names):
                return index
        return None

    def _rows(self, signal: int, key: str, baseline: Baseline) -> tuple[Days, bool]:
        """Count the fault's rows by day, and say whether from a sample.

        They are looked for among the findings themselves. A few that are left would be in another group by now.
        """
        bucket = BucketKey(signal, baseline.kind, baseline.category)
        sample = self._summary.buckets.get(bucket)
        if sample is None or not _is_misroute(baseline):
            return self._summary.timeline.found_in(bucket), False
        named = [
            group
            for group in self._groups
            if (group.signal_index, group.kind, group.category) == bucket and (group.trigger or group.topic)
        ]
        own = {entry[:3] for group in named if group.key == key for entry in group.entries}
        shares_rows = baseline.kind == Misroute.MISSED and baseline.word  # a missed row is given to only one word
        others = set() if shares_rows else {entry[:3] for group in named for entry in group.entries}

        def has_fault(entry: FlaggedRow) -> bool:
            return entry[:3] in own or (entry[:3] not in others and (baseline.word or "") in entry.message.lower())

        days = Counter(day_of(entry.row) for entry in sample.items() if has_fault(entry))
        return Counter({day: round(count * sample.scale) for day, count in days.items()}), sample.scale > 1


def _is_misroute(baseline: Baseline) -> bool:
    return baseline.kind in tuple(Misroute)


def _after(days: Days, day: int) -> int:
    return sum(count for each, count in days.items() if each > day)
