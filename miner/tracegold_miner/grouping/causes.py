"""Turns a scan's findings into causes, and says where and when each one's rows gather."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracegold_miner.causes import Cause, Concentration, Grouping
from tracegold_miner.grouping.readings import described
from tracegold_miner.grouping.topics import Topics
from tracegold_miner.grouping.trends import trend_of
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.summary import BucketKey, Profile, Summary
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.text.examples import pick_examples

_WITH_EXAMPLES = 20
"""Each example costs a pass of the name model, so only the heaviest causes get one."""
_ROWS_FOR_WORDS = 200


def find_causes(summary: Summary, signals: Sequence[BaseSignal], topics: Topics, safe: SafeToShow) -> Grouping:
    """Return every signal's causes: faults before samples of good rows, and the heaviest first."""
    found = Grouping([])
    for number, signal in enumerate(signals):
        buckets = [_bucket(key, summary, signal, safe) for key in sorted(summary.buckets) if key.signal == number]
        buckets = described(buckets, len(signal.read), topics) if signal.read else buckets
        own = signal.group(buckets, summary, topics, safe)
        found.causes += own.causes
        found.warnings += own.warnings
        found.absorbed += own.absorbed
        found.probes_left = own.probes_left or found.probes_left
    causes = sorted(found.causes, key=lambda it: (not it.is_fault, -it.weight, -it.count, it.category, it.key))
    causes = _with_examples(causes, topics, safe)
    return replace(found, causes=[_with_where_and_when(cause, summary, safe) for cause in causes])


def _bucket(key: BucketKey, summary: Summary, signal: BaseSignal, safe: SafeToShow) -> Cause:
    sample, names = summary.buckets[key], (key.kind, key.category)
    kind, category = names if signal.names_come_from_config else map(safe.name, names)
    if signal.read:  # a question's name, or a rule's digest, which could be taken for someone's code
        kind = key.kind
    return Cause(
        signal=signal.drafting_settings(kind),
        signal_index=key.signal,
        kind=kind,
        category=category,
        entries=sample.items(),
        count=sample.seen,
        description=signal.describe(kind),
        whole_buckets=[names],
    )


def _with_examples(causes: Sequence[Cause], topics: Topics, safe: SafeToShow) -> list[Cause]:
    """Give the heaviest faults that have no trigger a sanitised example, and the words that set them apart."""
    faults = [index for index, cause in enumerate(causes) if cause.is_fault and cause.openings]
    chosen = {index: causes[index] for index in faults[:_WITH_EXAMPLES] if causes[index].trigger is None}
    typical = [cause.typical or pick_examples(cause.openings, 1)[0] for cause in chosen.values()]
    result = list(causes)
    for (index, cause), example in zip(chosen.items(), safe.examples(typical), strict=True):
        about = cause.about or topics.public_words(cause.openings[:_ROWS_FOR_WORDS], safe)
        result[index] = replace(cause, example=example, about=about)
    return result


def _with_where_and_when(cause: Cause, summary: Summary, safe: SafeToShow) -> Cause:
    if not cause.is_fault or not cause.entries:
        return cause
    usual = summary.traffic.profiles.items()
    if cause.among is not None:
        usual = [profile for profile in usual if not cause.among.isdisjoint(profile.implied)]
    return replace(cause, gathers=list(_concentrations(cause, usual, safe)), trend=trend_of(cause, summary.timeline))


_CHANCE = 1e-4
"""Many columns and causes are tried, so a pattern must be this unlikely by chance."""
_LEAST_SHARE, _CLEARLY_MORE = 0.6, 0.25
_FEWEST_PEOPLE, _MOST_PEOPLE = 4, 300
_LONGEST_VALUE = 60


def _concentrations(cause: Cause, usual: Sequence[Profile], safe: SafeToShow) -> Iterator[Concentration]:
    """Yield the values that are far commoner in the cause's rows than in the `usual` ones."""
    rows = [entry.row for entry in cause.entries]
    # One user's rows, or one conversation's, have the same channel whatever the fault, so they count once.
    people = min(_MOST_PEOPLE, len({row.user or row.conversation or row.id for row in rows}))
    if people < _FEWEST_PEOPLE or not usual:
        return
    own = Counter(value for row in rows if row.extra for value in _values(row.extra))
    # Against all rows, a fault's own tool would always stand out. Beside a trigger, it only repeats the word.
    if cause.among is not None and cause.trigger is None:
        own.update(("tool", tool) for entry in cause.entries for tool in set(entry.tools))
    for column, value in sorted(pair for pair, count in own.items() if count >= _LEAST_SHARE * len(rows)):
        share = own[column, value] / len(rows)
        usual_share = (sum(_has(profile, column, value) for profile in usual) + 1) / (len(usual) + 2)
        if _is_more_than_chance(share, usual_share, people) and safe.is_public_value(column, value, rows):
            yield Concentration(column, value, round(share, 2), round(usual_share, 2))


def _values(extra: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for column, value in extra.items():
        if isinstance(value, str | int | float) and 0 < len(str(value)) <= _LONGEST_VALUE:
            yield column, str(value)


def _has(profile: Profile, column: str, value: str) -> bool:
    return (column == "tool" and value in profile.tools) or (column, value) in _values(profile.extra or {})


def _is_more_than_chance(share: float, usual: float, sample_size: int) -> bool:
    """Test a share against the usual one by the Chernoff bound on a binomial tail, which errs towards silence."""
    if share - usual < _CLEARLY_MORE:
        return False
    rest = (1 - share) * math.log((1 - share) / (1 - usual)) if share < 1 else 0
    return math.exp(-sample_size * (share * math.log(share / usual) + rest)) < _CHANCE
