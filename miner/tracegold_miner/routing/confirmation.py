"""Tells a word that marks a category from one that was in its misses by chance."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from hashlib import blake2b
from math import exp, lgamma, log

from tracegold_miner.scan.summary import JudgedRow

_CHANCE, _FEWEST = 0.01, 2
_NOT_A_LETTER = re.compile(r"[\W\d_]+")


def _wording(row: JudgedRow) -> str:
    """Return what repeats of a message share, whatever their case, numbers and punctuation."""
    return _NOT_A_LETTER.sub(" ", row.message.lower()).strip()


def half_of(row: JudgedRow) -> int:
    return blake2b(_wording(row).encode(errors="replace"), digest_size=1).digest()[0] % 2


class Halves:
    """A log cut in two by wording, so that all the repeats of a message fall in one half, and count once."""

    def __init__(self, rows: Sequence[JudgedRow]) -> None:
        self._rows = rows

    @cached_property
    def _outcomes(self) -> Counter[tuple[frozenset[str], frozenset[str]]]:
        return Counter((row.implied, row.routed) for row in {row.message: row for row in self._rows}.values())

    def confirm(self, holders: Sequence[JudgedRow], category: str) -> bool:
        """Whether the word that `holders` have would be chosen on the first half alone, and holds on the second.

        In each, most of the messages that it would newly send to the category must belong there, and more of them
        than chance would give.
        """
        moved = {_wording(row): row for row in holders if category not in row.routed}.values()
        others = Counter[bool]()
        for (implied, routed), count in self._outcomes.items():
            others[category in implied] += count * (category not in routed)
        others -= Counter(
            category in row.implied
            for row in {row.message: row for row in holders}.values()
            if category not in row.routed
        )
        usual = (others[True] + 1) / (others.total() + 2)
        halves: tuple[list[bool], list[bool]] = [], []
        for row in moved:
            halves[half_of(row)].append(category in row.implied)
        return all(
            sum(half) >= _FEWEST and sum(half) > len(half) / 2 and _at_least(sum(half), len(half), usual) < _CHANCE
            for half in halves
        )


def _at_least(hits: int, tries: int, chance: float) -> float:
    """Return the binomial distribution's upper tail."""
    return sum(
        exp(lgamma(tries + 1) - lgamma(n + 1) - lgamma(tries - n + 1) + n * log(chance) + (tries - n) * log(1 - chance))
        for n in range(hits, tries + 1)
    )
