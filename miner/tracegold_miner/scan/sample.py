"""A bottom-k sample: it is bounded in size, and the same however a log was cut into pieces."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from operator import itemgetter
from typing import Any, Generic, TypeVar

NO_CEILING = 1 << 62
MOST_KEYS = 2000
_FEWEST = 3
"""How many items are kept however large they are."""
K = TypeVar("K")
T = TypeVar("T", bound=tuple[Any, ...])


class Sample(Generic[T]):
    """Keeps the `size` items with the lowest keys. An item's key is its first three fields: rank, id and message.

    With `most_bytes`, items have a `size()`, and the sample ends with the one that reaches that many bytes.
    """

    def __init__(self, size: int, ceiling: int = NO_CEILING, most_bytes: int | None = None) -> None:
        self.size, self.most_bytes = size, most_bytes
        self.ceiling = ceiling
        """No item of a higher rank can enter the sample any more."""
        self.seen = self.seen_bytes = self._bytes = 0
        self._items: list[T] = []
        self._sorted = 0
        """How many items there were when they were last sorted."""

    def add(self, item: T) -> None:
        """Offer an item whose rank is at most `ceiling`. The caller counts it in `seen` either way."""
        self._items.append(item)
        if self.most_bytes:
            self._bytes += item.size()  # type: ignore[attr-defined]
        self._cut_if_over(2)

    def _cut_if_over(self, times: float) -> None:
        if len(self._items) >= times * self.size or self._bytes > times * (self.most_bytes or 0):
            self.items()

    def items(self) -> list[T]:
        if len(self._items) != self._sorted:
            self._items.sort(key=itemgetter(0, 1, 2))
            if last := self._count_when_full():
                del self._items[last:]
                self.ceiling = min(self.ceiling, self._items[-1][0])
            self._sorted = len(self._items)
        return self._items

    def _count_when_full(self) -> int | None:
        """Return how many of the sorted items fill the sample, or None if there is room for more."""
        if self.most_bytes:
            self._bytes = 0
            for count, item in enumerate(self._items[: self.size], 1):
                self._bytes += item.size()  # type: ignore[attr-defined]
                if self._bytes >= self.most_bytes and count >= _FEWEST:
                    return count
        return self.size if len(self._items) >= self.size else None

    def merge(self, other: Sample[T]) -> None:
        self.seen += other.seen
        self.seen_bytes += other.seen_bytes
        self._items += other._items
        self._bytes += other._bytes
        self._cut_if_over(1.2)  # a few more would hardly lower the ceiling, and sorting costs the same

    @property
    def may_be_full(self) -> bool:
        """Goes by all that was seen, so it does not depend on the ceilings that workers were given."""
        return self.seen >= self.size or self.seen_bytes >= (self.most_bytes or NO_CEILING)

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
