"""Says from the log's times whether a fault is new, growing, falling or back."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from datetime import date
from itertools import groupby

from tracegold_miner.causes import (
    Cause,
    Movement,
    Period,
    Trend,
)
from tracegold_miner.scan.summary import UNDATED, Days, Timeline, day_of

_MOST_PERIODS, _FEWEST_ROWS = 31, 5
_SURE = 16
"""A likelihood-ratio statistic that chance reaches about once in 15,000 tries. Each day of each cause is one try."""
_CLEARLY, _STRAYS = 1.5, 0.03
"""How many times higher a rate must be to have moved, and the share of a new fault's rows that may be earlier."""


def trend_of(cause: Cause, timeline: Timeline) -> Trend:
    found = sum((timeline.found_in((cause.signal_index, *bucket)) for bucket in cause.whole_buckets), Counter[int]())
    rows, scale = [entry.row for entry in cause.entries], 1.0
    if found.total() != cause.count:  # it is part of a bucket, so only its sample says when its rows were
        found, scale = Counter(map(day_of, rows)), cause.count / len(rows)
    # One person's repeats on one day are one piece of evidence.
    independent = len({(row.user or row.conversation or row.id, day_of(row)) for row in rows}) / len(rows)
    return _trend(_periods(found, timeline.judged_by(cause.signal_index), scale), independent / scale)


def likelihood_ratio(count: int, expected: float) -> float:
    """Return the likelihood-ratio statistic (the deviance) of a Poisson count against the count that was expected."""
    return 2 * (count * math.log(count / expected) - count + expected) if count else 2 * expected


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
    return sum(likelihood_ratio(each.count, rate * each.judged) for each in (one, other))


def _return_after_a_gap(periods: list[Period], weight: float) -> Trend | None:
    """Look for the latest run of periods without the fault that is too long for chance."""
    for is_seen, run in groupby(reversed(range(len(periods))), lambda index: bool(periods[index].count)):
        indexes = list(run)
        start, end = min(indexes), max(indexes) + 1
        before, gap, after = _total(periods[:start]), _total(periods[start:end]), _total(periods[end:])
        if is_seen or not before.count or not after.count:
            continue
        if min(_evidence(gap, before), _evidence(gap, after)) * weight > _SURE:
            return Trend(Movement.BACK, periods, periods[end].start, 0, round(after.rate, 5))
    return None


def _trend(periods: list[Period], weight: float) -> Trend:
    """Find the likeliest change point. `weight` is how much independent evidence one counted row is."""
    if len(periods) < 2 or _total(periods).count * weight < _FEWEST_ROWS:
        return Trend(Movement.UNKNOWN, periods)
    if back := _return_after_a_gap(periods, weight):
        return back
    halves = {index: (_total(periods[:index]), _total(periods[index:])) for index in range(1, len(periods))}
    index = max(halves, key=lambda index: _evidence(*halves[index]))
    before, after = halves[index]
    low, high = sorted((before.rate, after.rate))
    if _evidence(before, after) * weight < _SURE or high < _CLEARLY * low:
        return Trend(Movement.STEADY, periods)
    moved = Trend(Movement.GROWING, periods, periods[index].start, round(before.rate, 5), round(after.rate, 5))
    if after.rate > before.rate:
        return replace(moved, state=Movement.NEW) if before.rate <= _STRAYS * after.rate else moved
    return replace(moved, state=Movement.FALLING if after.count else Movement.STOPPED)
