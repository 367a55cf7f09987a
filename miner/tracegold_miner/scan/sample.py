"""A bottom-k sample: it is bounded in size, and the same however a log was cut into pieces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar

NO_CEILING = 1 << 62
MOST_KEYS = 2000
K = TypeVar("K")
T = TypeVar("T", bound=tuple[Any, ...])


class Sample(Generic[T]):
    """Keeps the `size` items with the lowest keys. An item's key is its first three fields: rank, id and message."""

    def __init__(self, size: int, ceiling: int = NO_CEILING) -> None:
        self.size = size
        self.ceiling = ceiling
        """No item of a higher rank can enter the sample any more."""
        self.seen = 0
        self._items: list[T] = []
        self._sorted = 0
        """How many items there were when they were last sorted."""

    def add(self, item: T) -> None:
        """Offer an item whose rank is at most `ceiling`. The caller counts it in `seen` either way."""
        self._items.append(item)
        if len(self._items) >= 2 * self.size:
            self.items()

    def items(self) -> list[T]:
        if len(self._items) != self._sorted:
            self._items.sort(key=itemgetter(0, 1, 2))
            del self._items[self.size :]
            self._sorted = len(self._items)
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


def commonest(counts: Counter[K], tie_break: Callable[[K], Any]) -> Counter[K]:
    """Cut a counter back to its `MOST_KEYS` commonest keys, once it has twice as many."""
    if len(counts) <= 2 * MOST_KEYS:
        return counts
    ordered = sorted(counts.items(), key=lambda pair: (-pair[1], tie_break(pair[0])))
    return Counter(dict(ordered[:MOST_KEYS]))
