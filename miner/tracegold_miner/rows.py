"""The rows of a log, the conversations that they form, and what a signal finds in them."""

from __future__ import annotations

import copyreg
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from datetime import datetime
from enum import StrEnum
from operator import attrgetter
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from tracegold.agent.trajectory import Step
from tracegold.router import Categories
from tracegold.util.values import digest

if TYPE_CHECKING:
    from tracegold_miner.drafts.transcript import Transcript

MOST_UNUSED = 5
"""How many unused keys a command warns of."""


class PositionId(str):
    """The id of a row that has none: where it is in its file."""

    __slots__ = ()


class Unused(NamedTuple):
    """Something in a record that the reader passed over. It holds no log text."""

    what: str
    """`calls`, `speaker`, or the key of a source's `attributes` that would read it."""
    path: str
    place: str

    def warning(self, place: str) -> str:
        if self.what not in ("calls", "speaker"):
            part = "the agent's answer" if self.what == "response" else f"a tool's {self.what}"
            return (
                f"`{self.path}` may hold {part}, and was not read. First at {place}. "
                f"To read it, add `attributes: {{{self.what}: {self.path}}}` to the source."
            )
        found = {
            "calls": "what look like tool calls, which were not read, so faults in them go unseen",
            "speaker": "what looks like a second speaker, whose words were not read as the agent's",
        }[self.what]
        field = "tools" if self.what == "calls" else "role"
        return (
            f"`{self.path}` holds {found}. First at {place}. If that is a column, name it in `fields: {{{field}: …}}`."
        )


class RowFormat(NamedTuple):
    """How a row was read."""

    format: str
    fields: tuple[tuple[str, str], ...] = ()
    """Each field of the row, and the key that it came from."""
    unused: tuple[Unused, ...] = ()


class AgentSetup(NamedTuple):
    """What the agent was given before anyone spoke. Rows with the same setup share one object. Its text is raw."""

    instructions: str | None = None
    """The system prompt."""
    tools: tuple[dict[str, Any], ...] = ()
    """The tools on offer, each as `{name, description, parameters}` with the parts that the log has."""

    @classmethod
    def joined(cls, setups: Iterable[AgentSetup | None]) -> AgentSetup:
        """Return the first system prompt, with every tool that was on offer. A hand-off changes both."""
        given = list(filter(None, setups))
        tools = {tool["name"]: tool for each in given for tool in each.tools}
        return cls(next((each.instructions for each in given if each.instructions), None), tuple(tools.values()))


@dataclass(slots=True)
class Interaction:
    """What a person said and what the agent did about it. Its text is raw: it must never be written anywhere."""

    message: str
    id: str = ""
    time: datetime | None = None
    tools: tuple[Step, ...] = ()
    response: str | None = None
    conversation: str | None = None
    user: str | None = None
    route: frozenset[str] | None = None
    """The categories that production chose."""
    feedback: Any = None
    label: Any = None
    prediction: Any = None
    confidence: float | None = None
    extra: dict[str, Any] | None = None
    previous: Interaction | None = None
    """The turn before, without its own `previous` or its tools' arguments."""
    opens_conversation: bool = False
    """The log has conversations, and this turn is the first of one."""
    personal: tuple[tuple[str, str], ...] = ()
    """(column, value) for what the row says about its user."""
    lost_call: bool = False
    thread: str | None = None
    """The values of `conversation.by`."""
    reading: RowFormat | None = field(default=None, compare=False, repr=False)
    setup: AgentSetup | None = field(default=None, repr=False)

    def size(self) -> int:
        """Count the characters that it holds. They stand for its bytes wherever memory is bounded."""
        size = len(self.message) + len(self.response or "")
        for step in self.tools:
            size += len(str(step.arguments)) + len(str(step.result))
        return size

    def without_answer(self) -> Interaction:
        """Only what a routing or classification draft needs, to keep a sample small."""
        return Interaction(
            self.message,
            self.id,
            self.time,
            user=self.user,
            extra=self.extra,
            previous=self.previous,
            personal=self.personal,
        )

    def as_previous(self) -> Interaction:
        names = tuple(Step(step.tool) for step in self.tools)
        return Interaction(
            self.message, self.id, self.time, names, self.response, route=self.route, personal=self.personal
        )


# Workers send back many rows, and a tuple pickles several times as fast as slots do.
_values = attrgetter(*(each.name for each in fields(Interaction)))
copyreg.pickle(Interaction, lambda row: (Interaction, _values(row)))


@dataclass(slots=True)
class Unreadable:
    """A row that gives no interaction. `why` is a fixed phrase, and never the row's text."""

    id: str
    why: str
    place: str
    time: datetime | None = None


Row = Interaction | Unreadable


@dataclass(frozen=True)
class Window:
    """From `since` up to, and not including, `until`. With `limit`, the newest rows in that time."""

    since: datetime | None = None
    until: datetime | None = None
    limit: int | None = None
    ids: tuple[str, ...] = ()
    """If there are any, only the conversations and rows with these ids are wanted. A source may give others too."""

    @property
    def is_timed(self) -> bool:
        return self.since is not None or self.until is not None

    def holds(self, time: datetime | None) -> bool:
        if time is None:
            return not self.is_timed
        return (self.since is None or self.since <= time) and (self.until is None or time < self.until)


class Source(Protocol):
    def read(self, window: Window) -> Iterable[Interaction | Mapping[str, Any]]:
        """Rows, of at least the window. A mapping is read like a line of a JSON Lines file."""


@dataclass(slots=True)
class Conversation:
    """Interactions that share a conversation id, oldest first. A row with no such id is a conversation of one turn."""

    id: str
    turns: list[Interaction]
    size: int = field(default=0, compare=False)
    """The sum of its turns' sizes, where the scan gathered them."""

    @property
    def setup(self) -> AgentSetup:
        return AgentSetup.joined(turn.setup for turn in self.turns)


ALIAS = "hidden-"


def alias_of(conversation_id: str) -> str:
    """Return the name by which a conversation is shown and found if its id may be personal data."""
    return ALIAS + digest(conversation_id)


class Misroute(StrEnum):
    """The two kinds of finding about a route."""

    EXTRA = "extra"
    MISSED = "missed"


class Blame(StrEnum):
    ROUTER = "router"
    AGENT = "agent"


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong with a row. Findings of one `kind` and `category` form a cause."""

    kind: str
    category: str
    expected_output: Mapping[str, Any] = field(default_factory=dict)
    """What the case should expect, in the form of its suite. The reviewer can change it."""
    observed: Mapping[str, Any] = field(default_factory=dict)
    """What was answered instead."""
    why: str = ""
    inputs: Mapping[str, Any] | None = None
    """The case's inputs, where they are not simply the row's message."""
    priority: float = 0
    """From 0 to 1. In a cause, higher ones are drafted first."""
    is_fault: bool = True
    """False for a row that went right, and is drafted so that it goes on doing so."""
    by_person: bool = False
    """A person gave the label, so its cause has no quota."""
    turn: int = -1
    """For a finding about a conversation, the index of the turn at fault."""
    score: float | None = None
    """Higher is surer. Scores are comparable within one signal."""
    blame: Blame | None = None
    step: int | None = None
    """For an agent suite, the index of the step at fault among its turn's. Past the last, it is the answer."""
    resume_at: int = 0
    """The turn's steps before this one are given to the agent as history."""
    cause: str = ""
    """From a reading: what the agent did, in a few general words. It is sanitised."""
    rule: str | None = None
    """From a reading: the words of the agent's instructions that it broke. They are sanitised."""
    in_random_share: bool = False
    """Its conversation was drawn at random for reading, so it counts towards an estimate of the rate."""
    transcript: Transcript | None = field(default=None, compare=False, repr=False)
    """From a reading: what was read. The finding has been verified, and is written in its stand-ins."""


RowKey = tuple[int, str, str]


class FlaggedRow(NamedTuple):
    """A sampled row with one of its findings. It may become a draft."""

    rank: int
    id: str
    message: str
    row: Interaction
    finding: Finding
    context: Categories | None
    faults: int
    """How many findings this signal had for the row."""
    tools: tuple[str, ...]
    """The names of the tools that ran."""
    conversation: Conversation | None = None
    """For an agent suite, the whole conversation, with the later turns too."""
    turn: int = 0
    """The index of `row` in it."""

    @property
    def earlier(self) -> Sequence[Interaction]:
        return self.conversation.turns[: self.turn] if self.conversation else ()

    def size(self) -> int:
        return self.conversation.size if self.conversation else 0

    @property
    def key(self) -> RowKey:
        """Tells it from the other rows of its sample, and orders them at random."""
        return self.rank, self.id, self.message
