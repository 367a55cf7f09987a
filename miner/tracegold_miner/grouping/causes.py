"""Turns a scan's findings into causes, and says where each one's rows gather."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tracegold.project import Project
from tracegold_miner.causes import Cause, Concentration
from tracegold_miner.grouping.topics import Topics
from tracegold_miner.grouping.trends import add_trends
from tracegold_miner.routing.keyword_lines import add_places
from tracegold_miner.routing.misroutes import Background, Misroutes, TopicGroups, shared
from tracegold_miner.rows import FlaggedRow, Misroute
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.scanner import Scanner
from tracegold_miner.scan.summary import BucketKey, Profile, Summary
from tracegold_miner.signals.base import BaseSignal

_CHANCE = 1e-4
"""Many columns and groups are tried, so a pattern must be this unlikely by chance."""
_MOST, _CLEARLY_MORE = 0.6, 0.25
_STRAYS = 0.03
_MOST_WITNESSES = 300


def _is_more_than_chance(share: float, usual: float, witnesses: int) -> bool:
    """Test a share against the usual one by the Chernoff bound on a binomial tail, which errs towards silence."""
    if share < _MOST or share - usual < _CLEARLY_MORE:
        return False
    rest = (1 - share) * math.log((1 - share) / (1 - usual)) if share < 1 else 0
    return math.exp(-witnesses * (share * math.log(share / usual) + rest)) < _CHANCE


def _values(extra: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    for column, value in extra.items():
        if isinstance(value, str | int | float) and 0 < len(str(value)) <= 60:
            yield column, str(value)


def find_patterns(group: Cause, usual: Sequence[Profile], with_tools: bool, disclosure: SafeToShow) -> None:
    """Set the group's `gathers` and `since`, by comparing its rows with `usual` ones that could have had its fault."""
    rows = [entry.row for entry in group.entries]
    # One user's rows, or one conversation's, have the same channel and day whatever the fault.
    witnesses = min(_MOST_WITNESSES, len({row.user or row.conversation or row.id for row in rows}))
    if witnesses < 4 or not usual:
        return
    own = Counter(value for row in rows if row.extra for value in _values(row.extra))
    if with_tools:
        own.update(("tool", tool) for entry in group.entries for tool in set(entry.tools))
    for column, value in sorted(pair for pair, count in own.items() if count >= _MOST * len(rows)):
        elsewhere = sum(
            (column == "tool" and value in each.tools) or bool(each.extra and (column, value) in _values(each.extra))
            for each in usual
        )
        share, usual_share = own[column, value] / len(rows), (elsewhere + 1) / (len(usual) + 2)
        if _is_more_than_chance(share, usual_share, witnesses) and disclosure.is_public_value(column, value, rows):
            group.gathers.append(Concentration(column, value, round(share, 2), round(usual_share, 2)))
    times, usual_times = sorted(row.time for row in rows if row.time), [each.time for each in usual if each.time]
    if times and usual_times:
        start = times[int(_STRAYS * len(times))].replace(hour=0, minute=0, second=0, microsecond=0)
        share = sum(time >= start for time in times) / len(times)
        usual_share = (sum(time >= start for time in usual_times) + 1) / (len(usual_times) + 2)
        if _is_more_than_chance(share, usual_share, witnesses):
            group.since = start.date().isoformat()


_DESCRIBED = 20
"""Each example costs a pass of the name model, so only the heaviest groups get one."""


class Explainer:
    def __init__(self, project: Project, summary: Summary, scanner: Scanner, disclosure: SafeToShow) -> None:
        self._project, self._summary, self._scanner, self._disclosure = project, summary, scanner, disclosure
        self._background = Background(summary.traffic.rightly_routed)
        topics = Topics(scanner.context.embed, [profile.opening for profile in summary.traffic.profiles.items()])
        self._by_topic = TopicGroups(topics, self._background, disclosure)
        self.warnings: list[str] = []
        self.probes_left = 0
        self.merged: list[tuple[int, FlaggedRow]] = []
        """Findings that became part of another, each with the index of its signal."""

    def groups(self, with_misroutes: bool = True) -> list[Cause]:
        """Return every group: faults before samples, and the heaviest first."""
        buckets = [self._bucket(key) for key in sorted(self._summary.buckets)]
        groups: list[Cause] = []
        for index, signal in enumerate(self._scanner.signals):
            own = [each for each in buckets if each.signal_index == index]
            if signal.finds_misroutes and not with_misroutes:
                continue
            of_router = [
                each for each in own if signal.finds_misroutes and each.kind in tuple(Misroute) and each.entries
            ]
            groups += self._misroutes(index, of_router) if of_router else []
            groups += _with_small_ones_shared(signal, [each for each in own if not any(each is it for it in of_router)])
        groups.sort(key=lambda group: (not group.is_fault, -group.weight, -group.count, group.category, group.key))
        faults = [group for group in groups if group.is_fault and group.entries]
        self._illustrate([group for group in faults[:_DESCRIBED] if group.trigger is None])
        for group in faults:
            self._locate(group)
        add_trends(faults, self._summary.timeline)
        return groups

    def _bucket(self, key: BucketKey) -> Cause:
        sample, signal = self._summary.buckets[key], self._scanner.signals[key.signal]
        names = (key.kind, key.category)
        kind, category = names if signal.names_come_from_config else map(self._disclosure.name, names)
        return Cause(
            signal=signal.drafting_settings(kind),
            signal_index=key.signal,
            kind=kind,
            category=category,
            entries=sample.items(),
            count=sample.seen,
            description=signal.describe(kind, category),
            whole_buckets=[names],
        )

    def _misroutes(self, index: int, buckets: Sequence[Cause]) -> list[Cause]:
        misroutes = Misroutes(
            self._project, self._scanner.routes.router, self._background, self._by_topic, self._disclosure
        )
        groups = misroutes.groups(buckets, self._summary.traffic.judged)
        add_places(self._project, groups, self._background.rows)
        self.warnings += misroutes.warnings
        self.probes_left = misroutes.probes_left
        self.merged += [(index, entry) for entry in misroutes.merged]
        return groups

    def _illustrate(self, groups: Sequence[Cause]) -> None:
        """Give each group the words that set it apart, and a sanitised example."""
        typical = [
            group.typical or min(group.entries, key=lambda each: abs(len(each.message) - 40)) for group in groups
        ]
        for group, example in zip(groups, self._disclosure.examples(typical), strict=True):
            group.example = example
            group.about = group.about or self._by_topic.about(group.entries[:200])

    def _locate(self, group: Cause) -> None:
        """Compare a misroute with the rows of the same categories, and any other fault with all rows."""
        usual = self._summary.traffic.profiles.items()
        is_misroute = self._scanner.signals[group.signal_index].finds_misroutes and group.kind in tuple(Misroute)
        if is_misroute:
            wanted = {name for entry in group.entries for name in entry.finding.expected_output["categories"]}
            usual = [profile for profile in usual if not wanted.isdisjoint(profile.implied)]
        find_patterns(group, usual, is_misroute, self._disclosure)


def _with_small_ones_shared(signal: BaseSignal, buckets: Sequence[Cause]) -> list[Cause]:
    groups: list[Cause] = []
    small: dict[str, list[Cause]] = defaultdict(list)
    for bucket in buckets:
        (small[bucket.kind] if bucket.entries and bucket.count < signal.smallest_group else groups).append(bucket)
    return [*groups, *(group for kind, each in small.items() for group in shared(each, signal.describe(kind, None)))]
