"""Finds the smallest piece of a message that still makes a router fire."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator

from tracegold_miner.causes.probing import Experiment

_MOST_WORDS, _LONG_WORD = 4, 20
_TOKEN = re.compile(r"\S+")


def shrink(message: str, fires: Callable[[str], Experiment[bool]]) -> Experiment[str | None]:
    """Cut by whole words first, so that a cut invents no word. Return None if no short run of words fires."""
    words = [found.span() for found in _TOKEN.finditer(message)]
    if not words:
        return None
    last = yield from _first_true(len(words), lambda n: fires(message[: words[n][1]]))
    first = last - (yield from _first_true(last + 1, lambda n: fires(message[words[last - n][0] : words[last][1]])))
    piece = message[words[first][0] : words[last][1]]
    if last - first >= _MOST_WORDS or not (yield from fires(piece)):
        return None
    head, tail = words[first][1] - words[first][0], words[last][1] - words[last][0]
    if max(head, tail) > _LONG_WORD:
        piece = piece[: (yield from _first_true(len(piece), lambda n: fires(piece[: n + 1]))) + 1]
        piece = piece[-1 - (yield from _first_true(len(piece), lambda n: fires(piece[-1 - n :]))) :]
    else:
        for cut in _cuts(piece, head, tail):
            if (yield from fires(cut)):
                piece = cut
                break
    return piece if any(map(str.isalnum, piece)) and (yield from fires(piece)) else None


def _first_true(count: int, holds: Callable[[int], Experiment[bool]]) -> Experiment[int]:
    """Return the first of `count` positions at which `holds` is true, given that it is at the last."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if (yield from holds(middle)) else (middle + 1, high)
    return low


def _cuts(piece: str, head: int, tail: int) -> Iterator[str]:
    """Yield every way to trim the first and last words, shortest first."""
    ends = range(len(piece) - tail + 1, len(piece) + 1)
    cuts = sorted((end - start, start, end) for start in range(head) for end in ends if end > start)
    return (piece[start:end] for _, start, end in cuts)
