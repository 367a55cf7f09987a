"""What is kept of a pass over a log. It is bounded in size, and merges to the same result however the log was cut."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import IntEnum
from typing import NamedTuple

from tracegold_miner.model.finding import Entry
from tracegold_miner.model.sample import Sample
from tracegold_miner.scan.traffic import MOST_KEYS, Traffic


class Outcome(IntEnum):
    """What became of a row. Where signals differ, the greatest stands."""

    AGREED = 1
    NO_SIGNAL = 0
    FRAGMENT = 2
    FLAGGED = 3
    UNREADABLE = 4
    ERRORED = 5

    @property
    def label(self) -> str:
        return self.name.lower()


class BucketKey(NamedTuple):
    """Findings are sampled by this key, and each bucket is later shared out among its causes."""

    signal: int
    kind: str
    category: str


@dataclass
class Summary:
    outcomes: Counter[Outcome] = field(default_factory=Counter)
    buckets: dict[BucketKey, Sample[Entry]] = field(default_factory=dict)
    problems: dict[tuple[Outcome, str], tuple[int, str]] = field(default_factory=dict)
    """(outcome, reason): how many rows, and the place of the first."""
    traffic: Traffic = field(default_factory=Traffic)

    @property
    def read(self) -> int:
        return self.outcomes.total()

    def note_problem(self, outcome: Outcome, reason: str, place: str, count: int = 1) -> None:
        before, first = self.problems.get((outcome, reason), (0, place))
        self.problems[outcome, reason] = (before + count, first)

    def merge(self, later: Summary) -> None:
        self.outcomes.update(later.outcomes)
        for key, sample in later.buckets.items():
            self.buckets.setdefault(key, Sample(sample.size)).merge(sample)
        for (outcome, reason), (count, place) in later.problems.items():
            self.note_problem(outcome, reason, place, count)
        self.traffic.merge(later.traffic)
        self.trim()

    def trim(self) -> None:
        self.traffic.trim()
        for key in sorted(self.buckets)[MOST_KEYS:] if len(self.buckets) > MOST_KEYS else ():
            del self.buckets[key]

    def compact(self) -> None:
        """Cut each sample to its size, so that a worker sends back no more than that."""
        self.traffic.rightly_routed.items()
        for sample in self.buckets.values():
            sample.items()

    def ceilings(self) -> dict[BucketKey | None, int]:
        """Return the hashes above which no later row can enter a sample. A worker need not send such rows back."""
        return {None: self.traffic.rightly_routed.ceiling, **{key: each.ceiling for key, each in self.buckets.items()}}
