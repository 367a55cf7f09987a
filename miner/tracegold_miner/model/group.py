"""Findings that have one cause."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from tracegold.config.schema import SignalConfig
from tracegold.util.text import counted
from tracegold.util.values import digest
from tracegold_miner.model.finding import Entry


@dataclass
class Group:
    """Its entries are raw. Every other text in it has been vetted, and may be shown."""

    signal: SignalConfig
    kind: str
    category: str
    entries: list[Entry]
    count: int
    estimated: bool
    """The count is scaled up from a sample."""
    cause: str = "other"
    """substring, ambiguous, personal, context, keyword, outranked, similar or other."""
    trigger: str | None = None
    inside: list[tuple[str, int]] = field(default_factory=list)
    """The words that the trigger sits in, with their counts."""
    hosts: int = 0
    """How many such words there are, shown or not."""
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
        """Its traffic, with no user counted for more rows than the group has users."""
        anonymous = self._by_user[None]
        users = (self.users or 0) + anonymous
        fair = anonymous + sum(min(rows, users) for user, rows in self._by_user.items() if user is not None)
        return round(self.count * fair / len(self.entries)) if self.entries else self.count

    def describe(self) -> str:
        words = ", ".join(f"{word} ({count})" for word, count in self.inside[:3])
        words += ", …" if words and self.hosts > len(self.inside[:3]) else ""
        if self.cause == "substring":
            return f'fires on "{self.trigger}", inside {words or "names and other words"}'
        if self.cause == "ambiguous":
            needed = f"; it is in {counted(self.rightly_routed, 'right route')} too" if self.rightly_routed else ""
            return f'fires on the word "{self.trigger}", meant another way{needed}'
        if self.cause == "keyword":
            noun = "phrase" if " " in (self.trigger or "") else "word"
            spoilt = counted(self.rightly_routed or 0, "right route")
            return f'missed; these messages have the {noun} "{self.trigger}", which would spoil {spoilt}'
        if self.cause == "outranked":
            return f'missed, though "{self.trigger}" alone routes here: something else in these messages wins'
        if self.cause == "similar":
            return f"{'missed' if self.kind == 'missed' else 'fires'} in similar messages, with {', '.join(self.about)}"
        return _PHRASES.get(self.cause) or _PHRASES.get(self.kind) or self.kind.replace("_", " ")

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
            "description": self.describe(),
            "inside": dict(self.inside),
            "rightly_routed": self.rightly_routed,
            "users": self.users,
            "estimated": self.estimated,
        }


_PHRASES = {
    "personal": "fires on a number or on personal data, which is not shown",
    "context": "fires whatever is said: a default, or carried over from the turn before",
    "extra": "routed here wrongly; no trigger found",
    "missed": "missed; these have nothing in common",
    "rephrased": "the user had to ask again",
    "sample": "routed rightly; a sample",
    "mislabelled": "a person's label differs from the prediction",
    "disliked": "the feedback was bad",
    "confirmed": "a person agreed",
    "forbidden": "a tool that is not allowed was called",
    "unapproved": "ran without approval",
    "loop": "the same call, again and again",
    "overrun": "too many steps in one turn",
    "tool_error": "the tool failed",
}
