"""What is kept of a pass over a log. It is bounded in size, and merges to the same result however the log was cut."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime
from operator import itemgetter
from typing import Any, Generic, NamedTuple, TypeVar

from tracegold.routing.routes import Categories, Route
from tracegold_miner.model.finding import Entry

OUTCOMES = ("agreed", "no_signal", "fragment", "flagged", "unreadable", "errored")
SAMPLE_ROWS, AGENT_SAMPLE_ROWS, BACKGROUND_ROWS = 2000, 200, 10_000
MOST_KEYS = 2000
NO_CEILING = 1 << 62
T = TypeVar("T", bound=tuple[Any, ...])


class Sample(Generic[T]):
    """Of all the items offered, the `size` that sort first. An item starts with a hash, an id and a message."""

    def __init__(self, size: int, ceiling: int = NO_CEILING) -> None:
        self.size, self.ceiling = size, ceiling
        self.seen = 0
        self._items: list[T] = []

    def add(self, item: T) -> None:
        """Only for an item whose hash is at most `ceiling`. The caller counts it in `seen` either way."""
        self._items.append(item)
        if len(self._items) >= 2 * self.size:
            self.items()

    def items(self) -> list[T]:
        self._items.sort(key=itemgetter(0, 1, 2))
        del self._items[self.size :]
        if len(self._items) == self.size:
            self.ceiling = min(self.ceiling, self._items[-1][0])
        return self._items

    def merge(self, other: Sample[T]) -> None:
        self.seen += other.seen
        self._items += other._items
        if len(self._items) > 1.2 * self.size:  # a few more would hardly lower the ceiling, and sorting costs the same
            self.items()

    @property
    def scale(self) -> float:
        """How many rows each item stands for."""
        return self.seen / len(self.items()) if self._items else 0


class BucketKey(NamedTuple):
    signal: int
    kind: str
    category: str


@dataclass
class Summary:
    outcomes: Counter[str] = field(default_factory=Counter)
    buckets: dict[BucketKey, Sample[Entry]] = field(default_factory=dict)
    background: Sample[tuple[int, str, str, Categories]] = field(default_factory=lambda: Sample(BACKGROUND_ROWS))
    """Rightly routed messages, to see what a new keyword would break."""
    problems: dict[tuple[str, str], tuple[int, str]] = field(default_factory=dict)
    """(outcome, reason): how many rows, and the place of the first."""
    tools: Counter[str] = field(default_factory=Counter)
    categories: Counter[str] = field(default_factory=Counter)
    routed: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """(category, disagreed): rows that stand alone and whose tools imply it. The category "" is all of them."""
    agents: set[Route] = field(default_factory=set)
    newest: datetime | None = None

    @property
    def read(self) -> int:
        return self.outcomes.total()

    def note_problem(self, outcome: str, reason: str, place: str, count: int = 1) -> None:
        before, first = self.problems.get((outcome, reason), (0, place))
        self.problems[outcome, reason] = (before + count, first)

    def merge(self, later: Summary) -> None:
        for name in ("outcomes", "tools", "categories", "routed"):
            getattr(self, name).update(getattr(later, name))
        for key, sample in later.buckets.items():
            self.buckets.setdefault(key, Sample(sample.size)).merge(sample)
        self.background.merge(later.background)
        for (outcome, reason), (count, place) in later.problems.items():
            self.note_problem(outcome, reason, place, count)
        self.agents |= later.agents
        self.newest = max(filter(None, (self.newest, later.newest)), default=None)
        self.trim()

    def trim(self) -> None:
        """A log may have endless tool names or categories. Keeping those that sort first is the same in any order."""
        for keyed in (self.tools, self.buckets):
            for key in sorted(keyed)[MOST_KEYS:] if len(keyed) > MOST_KEYS else ():
                del keyed[key]  # type: ignore[arg-type]
        if len(self.agents) > MOST_KEYS:
            self.agents = set(
                sorted(self.agents, key=lambda route: (sorted(route.categories), route.agent))[:MOST_KEYS]
            )

    def ceilings(self) -> dict[BucketKey | None, int]:
        """Hashes above which no later row can enter a sample. Telling a worker saves it sending such rows back."""
        return {None: self.background.ceiling, **{key: sample.ceiling for key, sample in self.buckets.items()}}
