"""What the log itself shows of a value: one that many users have is not personal, and one that a single user has is."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable

from tracegold_miner.language.vocabulary import folded

MANY_USERS, ENOUGH_PEOPLE = 5, 100
_TOKEN = re.compile(r"[^\W_]+")


def tokens_in(text: str) -> frozenset[str]:
    return frozenset(_TOKEN.findall(folded(text)))


class LogEvidence:
    """Counts people for each word and code, in a fair sample of the log's rows."""

    def __init__(self, rows: Iterable[tuple[str | None, str, str]] = ()) -> None:
        """Each row is its user if the log names one, its conversation or id, and its text."""
        self._users: dict[str, set[str]] = defaultdict(set)
        self._people: dict[str, set[str]] = defaultdict(set)
        everyone = set()
        for user, other, text in rows:
            everyone.add(user or other)
            for token in tokens_in(text):
                self._people[token].add(user or other)
                self._users[token].update([user] if user else ())
        self.is_enough = len(everyone) >= ENOUGH_PEOPLE
        """With fewer people, most ordinary words have only one."""

    def is_common(self, value: str) -> bool:
        """Whether the same several users have every part of a value. Without user ids, one person could be them all."""
        parts = [self._users.get(token, set()) for token in tokens_in(value)]
        return bool(parts) and len(set.intersection(*parts)) >= MANY_USERS

    def is_rare(self, token: str) -> bool:
        """Whether at most one person in the sample has this word or code."""
        return len(self._people.get(folded(token), ())) <= 1
