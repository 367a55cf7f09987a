"""What is kept of a pass over a log. It is bounded in size, and merges to the same result however it was split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from typing import Any, NamedTuple, TypeVar
from zlib import crc32

from tracegold.router import Categories, Route
from tracegold.util.values import as_text
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import MOST_UNUSED, FlaggedRow, Interaction, Unused
from tracegold_miner.scan.sample import Sample

Days = Counter[int]
"""Rows by the ordinal of their day in UTC."""
UNDATED = 0


def day_of(row: Interaction) -> int:
    return row.time.toordinal() if row.time else UNDATED


@dataclass
class Timeline:
    judged: Counter[tuple[int, int]] = field(default_factory=Counter)
    """(signal, day): rows of which the signal could say whether they are right."""
    found: Counter[tuple[int, str, str, int]] = field(default_factory=Counter)
    """(signal, kind, category, day): findings."""

    def merge(self, later: Timeline) -> None:
        self.judged.update(later.judged)
        self.found.update(later.found)

    def keep_only(self, buckets: Container[object]) -> None:
        self.found = Counter({key: count for key, count in self.found.items() if key[:3] in buckets})

    def judged_by(self, signal: int) -> Days:
        return Counter({day: count for (own, day), count in self.judged.items() if own == signal})

    def found_in(self, bucket: tuple[int, str, str]) -> Days:
        return Counter({key[3]: count for key, count in self.found.items() if key[:3] == bucket})


MOST_KEYS = 2000
T = TypeVar("T")
RoutedSample = Sample[tuple[int, str, str, Categories, Interaction | None]]
_LONGEST_GUARD = 120
"""Characters. A longer message makes a poor guard, so its row is not kept."""
_LONGEST_EXAMPLE, _LONGEST_TRIED = 300, 4000


class Profile(NamedTuple):
    """What a group's rows are compared by, to see where they gather. The first three fields order a sample."""

    rank: int
    id: str
    opening: str
    time: datetime | None
    tools: tuple[str, ...]
    implied: Categories
    extra: dict[str, Any] | None
    user: str | None
    conversation: str | None
    calls: str
    """The start of its calls' arguments and results."""
    personal: tuple[tuple[str, str], ...] = ()


class JudgedRow(NamedTuple):
    """A row on which a fix can be tried. The first three fields order a sample."""

    rank: int
    id: str
    message: str
    """Empty if it is too long to keep."""
    implied: Categories
    routed: Categories
    context: Categories | None
    row: Interaction | None
    """Kept if the message is short enough to be an example."""

    @property
    def is_right(self) -> bool:
        return self.routed == self.implied

    @property
    def case(self) -> tuple[object, ...]:
        """What its repeats share."""
        return self[2:6]


@dataclass
class Traffic:
    tools: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    routed: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """(category, disagreed): rows that stand alone and whose tools imply it. The category "" is all of them."""
    answered: Counter[Categories] = field(default_factory=Counter)
    """How often the router gave each route."""
    rightly_routed: RoutedSample = field(default_factory=lambda: Sample(10_000))
    """Shows what a new keyword would break, and gives the rows for guards."""
    profiles: Sample[Profile] = field(default_factory=lambda: Sample(5000))
    """A fair sample of all rows."""
    judged: Sample[JudgedRow] = field(default_factory=lambda: Sample(20_000))
    """A fair sample of the rows that have a route and whose tools imply a category, fragments too."""
    agents: set[Route] = field(default_factory=set)
    newest: datetime | None = None

    def count(self, rows: Sequence[Interaction], routes: BatchRoutes, usable: Sequence[bool]) -> None:
        """Add a batch. Its routes count only if a signal asked for them, and only for the `usable` rows."""
        for names, count in Counter(routes.tool_names).items():
            self.tools.update(dict.fromkeys(names, count))
        for implied, count in Counter(routes.implied).items():
            self.categories.update(dict.fromkeys(implied, count))
        self.newest = max(filter(None, [self.newest, *[row.time for row in rows]]), default=None)
        ceiling = self.profiles.ceiling
        for index, rank in enumerate([crc32(row.id.encode()) for row in rows]):
            if rank <= ceiling:
                row, tools, implied = rows[index], routes.tool_names[index], routes.implied[index]
                made = [[step.arguments, step.result] for step in row.tools if step.arguments or step.result]
                people, calls = (row.user, row.conversation), as_text(made)[:1500] if made else ""
                self.profiles.add(
                    Profile(
                        rank,
                        row.id,
                        row.message[:300],
                        row.time,
                        tools,
                        implied,
                        row.extra,
                        *people,
                        calls,
                        row.personal,
                    )
                )
        if routes.was_routed:
            self._count_routes(routes, usable)
            self._sample_routes(rows, routes, usable)

    def _count_routes(self, routes: BatchRoutes, usable: Sequence[bool]) -> None:
        alike = Counter(zip(routes.answers, routes.implied, usable, strict=True))
        for (answer, implied, is_usable), count in alike.items():
            if type(answer) is not Route:
                continue
            self.judged.seen += count
            self.answered[answer.categories] += count
            if answer.agent:
                self.agents.add(answer)
            if is_usable:
                disagreed = answer.categories != implied
                self.rightly_routed.seen += 0 if disagreed else count
                for category in {"", *implied}:
                    self.routed[category, disagreed] += count

    def _sample_routes(self, rows: Sequence[Interaction], routes: BatchRoutes, usable: Sequence[bool]) -> None:
        ceiling = max(self.judged.ceiling, self.rightly_routed.ceiling)
        for index, rank in enumerate([crc32((row.id + row.message).encode()) for row in rows]):
            if rank > ceiling or type(answer := routes.answers[index]) is not Route:
                continue
            row, implied = rows[index], routes.implied[index]
            light = row.without_answer() if len(row.message) <= _LONGEST_EXAMPLE else None
            if rank <= self.judged.ceiling:
                message = row.message if len(row.message) <= _LONGEST_TRIED else ""
                self.judged.add(JudgedRow(rank, row.id, message, implied, answer[0], routes.context(row), light))
            if rank <= self.rightly_routed.ceiling and usable[index] and answer[0] == implied:
                guard = light if len(row.message) <= _LONGEST_GUARD else None
                self.rightly_routed.add((rank, row.id, row.message[:500], implied, guard))

    def merge(self, later: Traffic) -> None:
        self.tools.update(later.tools)
        self.categories.update(later.categories)
        self.routed.update(later.routed)
        self.rightly_routed.merge(later.rightly_routed)
        self.profiles.merge(later.profiles)
        self.judged.merge(later.judged)
        self.answered.update(later.answered)
        self.agents |= later.agents
        self.newest = max(filter(None, (self.newest, later.newest)), default=None)

    def trim(self) -> None:
        """Keep only the commonest names, since a log may have endless ones."""
        self.tools, self.answered = _commonest(self.tools, str), _commonest(self.answered, sorted)
        if len(self.agents) > MOST_KEYS:
            self.agents = set(
                sorted(self.agents, key=lambda route: (sorted(route.categories), route.agent))[:MOST_KEYS]
            )


def _commonest(counts: Counter[T], order: Callable[[T], Any]) -> Counter[T]:
    if len(counts) <= 2 * MOST_KEYS:
        return counts
    return Counter(dict(sorted(counts.items(), key=lambda pair: (-pair[1], order(pair[0])))[:MOST_KEYS]))


class Outcome(IntEnum):
    """What became of a row. Where signals differ, the greatest stands."""

    AGREED = 1
    NO_SIGNAL = 0
    FRAGMENT = 2
    FLAGGED = 4
    UNREADABLE = 5
    ERRORED = 6
    UNASKED = 3

    @property
    def label(self) -> str:
        return self.name.lower()


class BucketKey(NamedTuple):
    """Findings are sampled by this key, and each bucket is later shared out among its causes."""

    signal: int
    kind: str
    category: str


Ceilings = Mapping[BucketKey | int, int]


@dataclass
class Summary:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    buckets: dict[BucketKey, Sample[FlaggedRow]] = field(default_factory=dict)
    problems: dict[tuple[Outcome, str], tuple[int, str]] = field(default_factory=dict)
    """(outcome, reason): how many rows, and the place of the first."""
    unused: dict[tuple[str, str], Unused] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)
    timeline: Timeline = field(default_factory=Timeline)
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    """What each signal counted for its notes, by its index."""
    limits_reached: set[str] = field(default_factory=set)
    """The message of each `Unasked`."""
    ungrouped: int = 0
    slow_repeats: int = 0
    """Slow calls to the router that repeated a question. It depends on timing, so it must reach no result."""

    @property
    def read(self) -> int:
        return self.outcomes.total()

    def note_problem(self, outcome: Outcome, reason: str, place: str, count: int = 1) -> None:
        before, first = self.problems.get((outcome, reason), (0, place))
        self.problems[outcome, reason] = (before + count, first)

    def note_unused(self, found: Iterable[Unused]) -> None:
        for each in found:
            if len(self.unused) < MOST_UNUSED:
                self.unused.setdefault((each.what, each.path), each)

    def merge(self, later: Summary) -> None:
        self.note_unused(later.unused.values())
        self.outcomes.update(later.outcomes)
        for key, sample in later.buckets.items():
            self.buckets.setdefault(key, Sample(sample.size)).merge(sample)
        for (outcome, reason), (count, place) in later.problems.items():
            self.note_problem(outcome, reason, place, count)
        self.counts.update(later.counts)
        self.limits_reached |= later.limits_reached
        self.ungrouped += later.ungrouped
        self.slow_repeats += later.slow_repeats
        self.traffic.merge(later.traffic)
        self.timeline.merge(later.timeline)
        self.trim()

    def trim(self) -> None:
        """Bound the memory by dropping the smallest buckets, and count what was in them."""
        self.traffic.trim()
        if len(self.buckets) > 2 * MOST_KEYS:
            for key in sorted(self.buckets, key=lambda key: (-self.buckets[key].seen, key))[MOST_KEYS:]:
                # A full sample has told the workers its ceiling, so dropping it would make the result depend on them.
                if self.buckets[key].seen < self.buckets[key].size:
                    self.ungrouped += self.buckets.pop(key).seen
            self.timeline.keep_only(self.buckets)

    def compact(self) -> None:
        """Cut each sample to its size, so that a worker sends back no more than that."""
        for sample in self._samples().values():
            sample.items()

    def _samples(self) -> dict[BucketKey | int, Sample[Any]]:
        of_traffic = (self.traffic.rightly_routed, self.traffic.profiles, self.traffic.judged)
        return {**dict(enumerate(of_traffic)), **self.buckets}  # type: ignore[dict-item]

    def ceilings(self) -> Ceilings:
        """Return the hashes above which no later row can enter a sample. A worker need not send such rows back."""
        return {key: sample.ceiling for key, sample in self._samples().items()}

    @classmethod
    def below(cls, ceilings: Ceilings) -> Summary:
        """Return an empty summary whose samples of the traffic keep to these ceilings."""
        summary = cls()
        for key, sample in summary._samples().items():
            sample.ceiling = ceilings.get(key, sample.ceiling)
        return summary
