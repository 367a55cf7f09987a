"""A cause, and what is known of it: its trend, a tested fix, and whether that fix held."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from tracegold.config import SignalConfig
from tracegold.util.values import digest
from tracegold_miner.rows import Blame, FlaggedRow, Misroute


class Movement(StrEnum):
    NEW = "new"
    GROWING = "growing"
    FALLING = "falling"
    STOPPED = "stopped"
    BACK = "back"
    STEADY = "steady"
    """It moved by no more than chance would explain."""
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Period:
    """A day, or several in a long window."""

    start: str
    count: int
    judged: int

    @property
    def rate(self) -> float:
        return min(1, self.count / self.judged) if self.judged else 0


@dataclass(frozen=True)
class Trend:
    state: Movement
    periods: list[Period]
    since: str | None = None
    """When the change came."""
    before: float | None = None
    after: float | None = None


class Action(StrEnum):
    """What to do with a word in one category's keywords. The first three are for a false trigger, mildest first."""

    WORD_START = "word_start"
    WHOLE_WORD = "whole_word"
    DROP = "drop"
    ADD = "add"


class SourceLine(NamedTuple):
    """A line of the router's source. `file` is relative to the project."""

    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class RouteExample(NamedTuple):
    """A sanitised message with its right route, to teach a learned or prompted router. Its effect is not tested."""

    message: str
    categories: tuple[str, ...]


class Fix(BaseModel):
    """All of it may be shown."""

    model_config = ConfigDict(use_enum_values=True)

    action: Action
    word: str
    fixes: int
    """Rows whose whole route turns right, among all rows whose tools imply a category."""
    breaks: int
    """Rows whose route is right today, and turns wrong."""
    estimated: bool = False
    fixed_example: str | None = None
    broken_example: str | None = None

    def without_examples(self) -> Fix:
        return self.model_copy(update={"fixed_example": None, "broken_example": None})


class Baseline(BaseModel):
    """A fault as it was when it was drafted: enough to find its rows in another window, and to compare their rate."""

    kind: str
    category: str
    word: str | None = None
    """Its trigger, or the word that names its topic."""
    count: int
    judged: int
    """The rows that its signal judged in that window."""


class State(StrEnum):
    STOPPED = "stopped"
    FEWER = "fewer"
    CONTINUES = "continues"
    UNKNOWN = "unknown"


class Doubt(StrEnum):
    """Why it cannot be said whether a fault has stopped."""

    TOO_FEW_ROWS = "too_few_rows"
    ROWS_LOST = "rows_lost"
    NO_TIMES = "no_times"
    NO_BASELINE = "no_baseline"


@dataclass(frozen=True)
class FixStatus:
    """`rows` of `judged` had the fault, where its earlier rate would give `expected`."""

    key: str
    cases: list[str]
    state: State
    kind: str | None = None
    category: str | None = None
    word: str | None = None
    rows: int = 0
    judged: int = 0
    expected: int | None = None
    estimated: bool = False
    after: str | None = None
    """Only rows after this date count. None where all do, since today's router was asked about them."""
    doubt: Doubt | None = None


SEVERAL, HIDDEN = "(several)", "(not shown)"
"""In place of a category: for small causes that share one, and for a name that is personal data."""


NO_RULE, RULE_PREFIX = "no_rule", "rule_"
"""The kind of an audit's finding. After the prefix comes a digest of the sentence that was broken."""


class GroupedBy(StrEnum):
    """How a cause's findings are known to belong together. docs/routers.md describes each."""

    SUBSTRING = "substring"
    AMBIGUOUS = "ambiguous"
    PERSONAL = "personal"
    CONTEXT = "context"
    KEYWORD = "keyword"
    OUTRANKED = "outranked"
    SIMILAR = "similar"
    OTHER = "other"


class Concentration(NamedTuple):
    """A value that `share` of a cause's rows have, and only `usual` of comparable rows."""

    column: str
    value: str
    share: float
    usual: float


class BrokenRule(NamedTuple):
    sentence: str
    """From the agent's instructions, sanitised."""
    conversations: int
    """Those that broke it, in this cause and in any other."""


class Variant(NamedTuple):
    """Readings that mean the same, in the words of the most typical one."""

    cause: str
    conversations: int


def group_key(signal: SignalConfig, kind: str, category: str, name: str) -> str:
    """Return the key under which decisions about a cause are stored. It must never change."""
    return digest(signal.kind, signal.suite, kind, category, name)


@dataclass
class Cause:
    """Findings that belong together. Its entries hold raw text. Every other text in it is safe to show."""

    signal: SignalConfig
    signal_index: int
    kind: str
    category: str
    entries: list[FlaggedRow]
    count: int
    description: str
    estimated: bool = False
    """The count is scaled up from a sample."""
    whole_buckets: list[tuple[str, str]] = field(default_factory=list)
    """Each raw (kind, category) whose findings all belong to it, sampled or not."""
    grouped_by: GroupedBy = GroupedBy.OTHER
    trigger: str | None = None
    inside: list[tuple[str, int]] = field(default_factory=list)
    """The words that the trigger sits in, with their counts."""
    about: tuple[str, ...] = ()
    """Words that set its messages apart."""
    topic: str | None = None
    """For a cluster, the word that names it."""
    typical: FlaggedRow | None = None
    example: str | None = None
    gathers: list[Concentration] = field(default_factory=list)
    trend: Trend | None = None
    among: frozenset[str] | None = None
    """If set, only rows whose tools imply one of these categories could have had its fault."""
    rightly_routed: int | None = None
    """Rightly routed messages that depend on the trigger, or that a new keyword would pull in."""
    fix: Fix | None = None
    place: SourceLine | None = None
    """Where the trigger stands in the router's source, or the keywords that the fix adds to."""
    by_topic: bool = False
    """It is a misroute of a router that is no keyword table."""
    fix_examples: tuple[RouteExample, ...] = ()
    """In place of a `fix`, for a router that has no keywords."""
    read: int | None = None
    """For a cause that a model found, how many conversations it read."""
    rule: BrokenRule | None = None
    variants: list[Variant] = field(default_factory=list)
    """The commonest first."""
    drafts: list[str] = field(default_factory=list)

    @cached_property
    def key(self) -> str:
        return group_key(self.signal, self.kind, self.category, self.trigger or self.topic or self.grouped_by)

    def part(self, entries: Sequence[FlaggedRow], grouped_by: GroupedBy, trigger: str | None = None) -> Cause:
        """Return a cause of some of these entries, with its share of the count."""
        return replace(
            self,
            entries=list(entries),
            count=round(self.count * len(entries) / len(self.entries)),
            estimated=self.count > len(self.entries),
            grouped_by=grouped_by,
            trigger=trigger,
            whole_buckets=[],
            gathers=[],
            drafts=[],
        )

    def baseline(self, judged: int) -> Baseline | None:
        """Return what finds this fault in a later window. Good rows have none, nor does a mixture of small causes."""
        if not self.is_fault or SEVERAL in (self.kind, self.category) or HIDDEN in (self.kind, self.category):
            return None
        word = self.trigger or self.topic
        return Baseline(kind=self.kind, category=self.category, word=word, count=self.count, judged=judged)

    @property
    def blame(self) -> Blame | None:
        return self.entries[0].finding.blame if self.entries else None

    @property
    def openings(self) -> list[FlaggedRow]:
        """The entries whose message can stand for it. Later in a conversation, that is often just "Yes, go ahead"."""
        return [entry for entry in self.entries if entry.conversation is None or entry.turn == 0]

    @property
    def may_regroup(self) -> bool:
        """Whether its rows may be under another key in another window. That is so of misroutes with no trigger."""
        return self.kind in tuple(Misroute) and not self.trigger

    def where_and_when(self) -> list[str]:
        places = [
            f"{each.share:.0%} of it has {each.column} = {each.value} (other rows: {each.usual:.0%})"
            for each in self.gathers
        ]
        if self.since:
            return [*places, f"began on {self.since}"]
        if self.trend and self.trend.since:
            return [*places, f"{self.trend.state} since {self.trend.since}"]
        return places

    @property
    def since(self) -> str | None:
        """The date on which it began, if that is within the window."""
        return self.trend.since if self.trend and self.trend.state is Movement.NEW else None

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
        """Its count, with one user's repeats capped: of 5 users, none counts for more than 5 rows."""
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
            "cause": self.grouped_by,
            "description": self.description,
            "read": self.read,
            "rule": self.rule and self.rule.sentence,
            "variants": [each._asdict() for each in self.variants],
            "inside": dict(self.inside),
            "rightly_routed": self.rightly_routed,
            "users": self.users,
            "estimated": self.estimated,
            "blame": self.blame,
            "about": list(self.about),
            "example": self.example,
            "gathers": [each._asdict() for each in self.gathers],
            "since": self.since,
            "trend": self.trend and asdict(self.trend),
            "fix": self.fix and self.fix.model_dump(),
            "place": self.place and self.place._asdict(),
            "fix_examples": [each._asdict() for each in self.fix_examples],
        }


@dataclass
class Grouping:
    """The causes of some findings, and what else came of looking for them."""

    causes: list[Cause]
    warnings: list[str] = field(default_factory=list)
    absorbed: list[tuple[int, FlaggedRow]] = field(default_factory=list)
    """Findings that are only the other side of another, each with the index of its signal."""
    probes_left: int = 0
    """How many more experiments the router may be put to."""


def merged(causes: Sequence[Cause], description: str) -> list[Cause]:
    """Return one cause that holds all of these, or none if there are none."""
    if len(causes) < 2:
        return list(causes)
    whole = replace(
        causes[0],
        kind=max(cause.kind for cause in causes),
        category=SEVERAL,
        entries=[entry for cause in causes for entry in cause.entries],
        count=sum(cause.count for cause in causes),
        estimated=any(cause.estimated for cause in causes),
        whole_buckets=[bucket for cause in causes for bucket in cause.whole_buckets],
        description=description,
    )
    return [whole]


def with_small_ones_merged(causes: Sequence[Cause], smallest: int, describe: Callable[[str], str]) -> list[Cause]:
    """Merge the causes with fewer than `smallest` findings into one for each kind."""
    result: list[Cause] = []
    small: dict[str, list[Cause]] = defaultdict(list)
    for cause in causes:
        if cause.entries and cause.count < smallest:
            small[cause.kind].append(cause)
        else:
            result.append(cause)
    for kind, own in small.items():
        result += merged(own, describe(kind))
    return result
