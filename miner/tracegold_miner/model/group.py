"""Findings that have one cause."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from typing import Any

from tracegold.config.schema import SignalConfig
from tracegold.util.values import digest
from tracegold_miner.model.finding import Entry


class Cause(StrEnum):
    """How a group's findings are known to belong together. docs/mining.md describes each."""

    SUBSTRING = "substring"
    AMBIGUOUS = "ambiguous"
    PERSONAL = "personal"
    CONTEXT = "context"
    KEYWORD = "keyword"
    OUTRANKED = "outranked"
    SIMILAR = "similar"
    OTHER = "other"


@dataclass
class Group:
    """Its entries are raw. Every other text in it has passed the disclosure check, and may be shown."""

    signal: SignalConfig
    kind: str
    category: str
    entries: list[Entry]
    count: int
    estimated: bool
    """The count is scaled up from a sample."""
    description: str
    cause: Cause = Cause.OTHER
    trigger: str | None = None
    inside: list[tuple[str, int]] = field(default_factory=list)
    """The words that the trigger sits in, with their counts."""
    about: tuple[str, ...] = ()
    """Words that a cluster's messages share."""
    rightly_routed: int | None = None
    """Rightly routed messages that depend on the trigger, or that a new keyword would pull in."""
    drafts: list[str] = field(default_factory=list)

    @cached_property
    def key(self) -> str:
        name = self.trigger or (self.about[0] if self.about else self.cause)
        return digest(self.signal.kind, self.signal.suite, self.kind, self.category, name)

    @property
    def is_fault(self) -> bool:
        return not self.entries or self.entries[0].finding.is_fault

    @cached_property
    def _by_user(self) -> Counter[str | None]:
        return Counter(entry.row.user for entry in self.entries)

    @property
    def users(self) -> int | None:
        """Distinct users, where the log names them. At least this many, if the count is estimated."""
        return len(self._by_user.keys() - {None}) or None

    @cached_property
    def weight(self) -> int:
        """Return its rows, with one user's repeats capped: of 5 users, none counts for more than 5 rows."""
        anonymous = self._by_user[None]
        users = (self.users or 0) + anonymous
        fair = anonymous + sum(min(rows, users) for user, rows in self._by_user.items() if user is not None)
        return round(self.count * fair / len(self.entries)) if self.entries else self.count

    def summary(self) -> dict[str, Any]:
        return {
            "signal": self.signal.kind,
            "kind": self.kind,
            "category": self.category,
            "trigger": self.trigger,
            "count": self.count,
            "drafts": self.drafts,
            "key": self.key,
            "suite": self.signal.suite,
            "cause": self.cause,
            "description": self.description,
            "inside": dict(self.inside),
            "rightly_routed": self.rightly_routed,
            "users": self.users,
            "estimated": self.estimated,
        }
