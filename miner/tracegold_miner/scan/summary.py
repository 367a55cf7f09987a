"""What is kept of a pass over a log. It is bounded in size, and merges to the same result however it was split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from enum import IntEnum
from functools import cached_property
from itertools import islice
from typing import Any, NamedTuple
from zlib import crc32

from tracegold.router import Categories
from tracegold.util.values import as_text
from tracegold_miner.routing.routes import BatchRoutes, RouteStats
from tracegold_miner.rows import MOST_UNUSED, FlaggedRow, Interaction, Unused
from tracegold_miner.sanitise.vouching import FieldValue, LogEvidence, SampledRow, field_values, prompt_terms
from tracegold_miner.scan.sample import MOST_KEYS, Sample, commonest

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


LONGEST_OPENING, _LONGEST_CALLS, _MOST_FIELDS = 300, 1500, 40


class Profile(NamedTuple):
    """A sampled row of any kind, with which a cause's rows are compared."""

    rank: int
    id: str
    opening: str
    tools: tuple[str, ...]
    implied: Categories
    extra: dict[str, Any] | None
    user: str | None
    conversation: str | None
    calls: str
    """The start of its calls' arguments and results."""
    personal: tuple[tuple[str, str], ...]
    fields: tuple[FieldValue, ...] = ()
    """The first values among them, with their keys."""
    prompt_terms: frozenset[str] = frozenset()

    @classmethod
    def of(cls, rank: int, row: Interaction, tools: tuple[str, ...], implied: Categories) -> Profile:
        made = [[step.arguments, step.result] for step in row.tools if step.arguments or step.result]
        calls = as_text(made)[:_LONGEST_CALLS] if made else ""
        fields = tuple(islice(field_values(row.tools), _MOST_FIELDS))
        opening = row.message[:LONGEST_OPENING]
        terms = prompt_terms((row.setup and row.setup.instructions) or "")
        whose = row.user, row.conversation
        return cls(rank, row.id, opening, tools, implied, row.extra, *whose, calls, row.personal, fields, terms)


@dataclass
class Traffic:
    """Counts and a fair sample of all readable rows."""

    tools: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    profiles: Sample[Profile] = field(default_factory=lambda: Sample(5000))
    newest: datetime | None = None

    def count(self, rows: Sequence[Interaction], routes: BatchRoutes) -> None:
        for names, count in Counter(routes.tool_names).items():
            self.tools.update(dict.fromkeys(names, count))
        for implied, count in Counter(routes.implied).items():
            self.categories.update(dict.fromkeys(implied, count))
        self.newest = max(filter(None, [self.newest, *[row.time for row in rows]]), default=None)
        for row, tools, implied in zip(rows, routes.tool_names, routes.implied, strict=True):
            rank = crc32(row.id.encode())
            if rank <= self.profiles.ceiling:
                self.profiles.add(Profile.of(rank, row, tools, implied))

    @cached_property
    def evidence(self) -> LogEvidence:
        """What the sample shows about who has each word and value. Ask for it only after the scan."""
        return LogEvidence(
            SampledRow(row.user, row.conversation or row.id, row.opening, row.fields, row.prompt_terms)
            for row in self.profiles.items()
        )

    def merge(self, later: Traffic) -> None:
        self.tools.update(later.tools)
        self.categories.update(later.categories)
        self.profiles.merge(later.profiles)
        self.newest = max(filter(None, (self.newest, later.newest)), default=None)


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


Ceilings = Mapping[BucketKey | str, int]
_MOST_WORTH_READING = 20


@dataclass
class Summary:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    buckets: dict[BucketKey, Sample[FlaggedRow]] = field(default_factory=dict)
    problems: dict[tuple[Outcome, str], tuple[int, str]] = field(default_factory=dict)
    """(outcome, reason): how many rows, and the place of the first."""
    unused: dict[tuple[str, str], Unused] = field(default_factory=dict)
    traffic: Traffic = field(default_factory=Traffic)
    routes: RouteStats = field(default_factory=RouteStats)
    timeline: Timeline = field(default_factory=Timeline)
    counts: Counter[tuple[int, str]] = field(default_factory=Counter)
    """What each signal counted for its notes, by its index."""
    worth_reading: Sample[tuple[int, str, str]] = field(default_factory=lambda: Sample(_MOST_WORTH_READING))
    """(rank, conversation id, why)."""
    limits_reached: set[str] = field(default_factory=set)
    """The message of each `Unasked`."""
    ungrouped: int = 0
    """Findings whose buckets were dropped to bound the memory."""

    @property
    def read(self) -> int:
        return self.outcomes.total()

    @property
    def judged(self) -> int:
        return self.outcomes[Outcome.AGREED] + self.outcomes[Outcome.FLAGGED] + self.outcomes[Outcome.FRAGMENT]

    def counts_of(self, signal: int) -> Counter[str]:
        return Counter({name: count for (own, name), count in self.counts.items() if own == signal})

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
            self.buckets.setdefault(key, Sample(sample.size, most_bytes=sample.most_bytes)).merge(sample)
        for (outcome, reason), (count, place) in later.problems.items():
            self.note_problem(outcome, reason, place, count)
        self.counts.update(later.counts)
        self.worth_reading.merge(later.worth_reading)
        self.limits_reached |= later.limits_reached
        self.ungrouped += later.ungrouped
        self.routes.merge(later.routes)
        self.traffic.merge(later.traffic)
        self.timeline.merge(later.timeline)
        self.trim()

    def trim(self) -> None:
        """Bound the memory by dropping the smallest buckets, and count what was in them."""
        self.traffic.tools = commonest(self.traffic.tools, str)
        self.routes.trim()
        if len(self.buckets) > 2 * MOST_KEYS:
            for key in sorted(self.buckets, key=lambda key: (-self.buckets[key].seen, key))[MOST_KEYS:]:
                # A full sample stays. Workers have left out rows above its ceiling, so if it were dropped and
                # begun again, its rows would depend on how the log was split.
                if not self.buckets[key].may_be_full:
                    self.ungrouped += self.buckets.pop(key).seen
            self.timeline.keep_only(self.buckets)

    def compact(self) -> None:
        """Cut each sample to its size, so that a worker sends back no more than that."""
        for sample in self._samples().values():
            sample.items()

    def _samples(self) -> dict[BucketKey | str, Sample[Any]]:
        return {"profiles": self.traffic.profiles, "routes": self.routes.judged, **self.buckets}  # type: ignore[dict-item]

    def ceilings(self) -> Ceilings:
        """Return the ranks above which no later row can enter a sample. A worker need not send such rows back."""
        return {key: sample.ceiling for key, sample in self._samples().items()}

    @classmethod
    def below(cls, ceilings: Ceilings) -> Summary:
        """Return an empty summary whose samples of the traffic keep to these ceilings."""
        summary = cls()
        for key, sample in summary._samples().items():
            sample.ceiling = ceilings.get(key, sample.ceiling)
        return summary
