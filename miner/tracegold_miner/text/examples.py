"""Picks short, varied messages to show as examples."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable
from typing import Any, Protocol, TypeVar

from tracegold_miner.text.clauses import clauses
from tracegold_miner.text.words import WORD, content_words, is_rare, language_of, similarity

_BEST_LENGTH = 5  # words: short, but not so short that it says nothing
_TOO_SIMILAR = 0.6
_CHARACTERS_READ = 300


class _HasMessage(Protocol):
    @property
    def message(self) -> str: ...


Row = TypeVar("Row", bound=_HasMessage)


def length_rank(message: str) -> int:
    """Return 0 for a message of about the best length, and more for one that is longer or shorter."""
    return abs(len(message.split()) - _BEST_LENGTH) // 2


def has_rare(message: str) -> bool:
    """Return whether a message has a rare word, a name, a long number or what may be an aside."""
    start = message[:_CHARACTERS_READ]
    rare = list(filter(is_rare, WORD.findall(start)))
    if len(rare) > 1 and (language := language_of(start)):  # slow to tell, and one word is no sign of another language
        rare = [word for word in rare if is_rare(word, language)]
    if rare or re.search(r"\d{4}", start):
        return True
    parts = clauses(start)
    return len(parts) > 1 and any(part.tells for part in parts)


def is_new_wording(words: frozenset[str], earlier: Iterable[frozenset[str]]) -> bool:
    """Return whether a message's content words differ enough from those of every earlier message."""
    return all(similarity(words, other) < _TOO_SIMILAR for other in earlier)


def pick_examples(
    rows: Iterable[Row], count: int, unlike: Iterable[str] = (), prefer: Callable[[Row], Any] = lambda _row: 0
) -> list[Row]:
    """Return up to `count` rows whose messages differ from each other and from those in `unlike`.

    Rows are tried in the order of the sort key `prefer`, then those with nothing rare, and then by their length.
    """
    wordings = [content_words(message) for message in unlike]
    picked: list[Row] = []
    for row in sorted(rows, key=lambda row: (prefer(row), has_rare(row.message), length_rank(row.message))):
        if len(picked) >= count:
            break
        words = content_words(row.message)
        if is_new_wording(words, wordings):
            wordings.append(words)
            picked.append(row)
    return picked
