"""Makes turns of requests and of rows that hold a message each, and finds the turn before each."""

from __future__ import annotations

import itertools
from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from tracegold.agent.messages import OUTPUT_TOOL, Message, pair_outputs, read_messages, role_named
from tracegold.agent.speakers import is_bookkeeping
from tracegold.agent.trajectory import from_messages
from tracegold.config import SourceConfig
from tracegold.util.values import as_text, digest
from tracegold_miner.rows import AgentSetup, Interaction, Row, Unreadable
from tracegold_miner.sources import cells
from tracegold_miner.sources.base import batches, size_of
from tracegold_miner.sources.columns import Cells, Layout, find_column
from tracegold_miner.sources.setups import merged, setup_in
from tracegold_miner.sources.times import EPOCH, time_or_none

BLOCK_ROWS = 20_000
BLOCK_BYTES = 32_000_000
REQUESTS_HELD = 1000
_RIVALS = 50
"""How many turns with the same message and first call a request is compared with."""


def look_back(config: SourceConfig) -> timedelta:
    """Return how far before a window its first rows' previous turns are looked for."""
    return timedelta(seconds=config.conversation.gap) if config.conversation else timedelta(days=1)


def split_turns(messages: Iterable[Message]) -> list[list[Message]]:
    """Return each user message with what follows it. Tool results that it carries close the turn before."""
    turns: list[list[Message]] = []
    for message in messages:
        if message.role == "user":
            if message.results and turns:
                turns[-1].append(Message("tool", results=message.results))
            turns.append([Message("user", message.text, time=message.time)])
        elif turns and message.role != "system":
            turns[-1].append(message)
    return turns


def latest_turn(messages: Sequence[Message]) -> list[Message]:
    turns = split_turns(messages)
    return turns[-1][1:] if turns else list(messages)


def read_turn(turn: Sequence[Message]) -> Interaction:
    """Return one user turn as an interaction. Raise BadRow if its message cannot be mined."""
    run = from_messages(turn)
    row = Interaction(cells.usable_message(turn[0].text), response=run.answer, lost_call=run.unknown)
    row.tools = tuple([step for step in run.steps if not step.tool.startswith(OUTPUT_TOOL)])
    if run.steps and run.steps[-1].tool.startswith(OUTPUT_TOOL):
        row.response = as_text(run.steps[-1].arguments)
    return row


def previous_turn(turn: Sequence[Message]) -> Interaction | None:
    try:
        return read_turn(turn).as_previous()
    except cells.BadRow:
        return None


def last_turn(history: Sequence[Message], reply: Sequence[Message]) -> Interaction:
    """Return the turn that one request is about. The reply may repeat the history. Raise BadRow."""
    turns = split_turns(history)
    if not turns:
        raise cells.BadRow("the messages have no user turn")
    repeated = split_turns(reply)
    row = read_turn([turns[-1][0], *repeated[-1][1:]] if repeated else [*turns[-1], *reply])
    row.previous = previous_turn(turns[-2]) if len(turns) > 1 else None
    return row


def turn_within(
    shell: Interaction, turn: Sequence[Message], identity: str, place: str, before: Sequence[Message] | None = None
) -> Row:
    try:
        read = read_turn(turn)
    except cells.BadRow as bad:
        return Unreadable(identity, str(bad), place, shell.time)
    row = copy(shell)
    row.id, row.conversation = identity, shell.conversation or shell.id
    row.message, row.response, row.lost_call = read.message, read.response, read.lost_call
    row.time, row.tools = time_or_none(turn[0].time) or shell.time, read.tools or shell.tools
    row.previous, row.opens_conversation = previous_turn(before) if before else None, before is None
    return row


@dataclass(eq=False)
class _Round:
    """A turn, as far as one request shows it."""

    row: Row
    key: object
    calls: list[str]
    progress: tuple[int, int, bool]
    """How many calls and results it has, and whether it is answered."""
    absorbed: set[tuple[int, int, bool]] = field(default_factory=set)

    def continues(self, other: _Round) -> bool:
        """Two people may make the same calls, so a turn takes in only one request from each stage of its progress."""
        is_unfinished = not other.progress[2] and other.progress < self.progress and other.progress not in self.absorbed
        is_in_order = not (self.row.time and other.row.time) or other.row.time <= self.row.time
        return is_unfinished and is_in_order and self.calls[: len(other.calls)] == other.calls

    def absorb(self, other: _Round) -> None:
        self.absorbed |= {other.progress, *other.absorbed}
        row, earlier = self.row, other.row
        if isinstance(row, Interaction) and isinstance(earlier, Interaction):
            row.feedback = earlier.feedback if row.feedback is None else row.feedback
            for step, first_seen in zip(row.tools, earlier.tools, strict=False):  # only a span may say that it failed
                step.error |= first_seen.error and first_seen.tool == step.tool


class RequestMerger:
    """Joins the requests of a tool loop, be they rows or traces. The last holds the whole turn, and stands for it."""

    def __init__(self) -> None:
        self._held: OrderedDict[_Round, None] = OrderedDict()
        self._by_key: dict[object, list[_Round]] = {}

    def add(self, row: Row, turn: Sequence[Message]) -> Iterator[Row]:
        calls = [digest(call.id, call.name, call.arguments) for message in turn for call in message.calls]
        is_answered = bool(calls) and turn[-1].role == "assistant" and bool(turn[-1].text) and not turn[-1].calls
        progress = (len(calls), sum(len(message.results) for message in turn), is_answered)
        new = _Round(row, (turn[0].text, calls[0]) if calls else object(), calls, progress)
        alike = self._by_key.setdefault(new.key, [])
        others = [each for each in alike[-_RIVALS:] if _may_be_one_person(each.row, row, turn)]
        if later := next((each for each in others if each.continues(new)), None):
            later.absorb(new)
            return
        for earlier in others:
            if new.continues(earlier):
                new.absorb(earlier)
                alike.remove(earlier)
                del self._held[earlier]
        alike.append(new)
        self._held[new] = None
        yield from self.release(REQUESTS_HELD)

    def release(self, keeping: int = 0) -> Iterator[Row]:
        while len(self._held) > keeping:
            oldest, _ = self._held.popitem(last=False)
            self._by_key[oldest.key].remove(oldest)
            if not self._by_key[oldest.key]:
                del self._by_key[oldest.key]
            yield oldest.row


def _may_be_one_person(one: Row, other: Row, turn: Sequence[Message]) -> bool:
    """A provider's long call id settles it. An id such as `call_0` does not, so the rows must not name two people."""
    if not (isinstance(one, Interaction) and isinstance(other, Interaction)):
        return True
    if any(len(call.id or "") > 15 for message in turn for call in message.calls):
        return True
    sessions = {row.conversation for row in (one, other) if row.conversation not in (None, row.id)}
    return len(sessions) < 2 and len({one.user, other.user} - {None}) < 2


class ConversationNamer:
    """Tells apart the conversations that a log gives one id, such as `default`, by whether their histories connect."""

    def __init__(self) -> None:
        self._by_ending: dict[tuple[str, int], str] = {}
        self._latest: dict[str, tuple[str, str | None, bool]] = {}

    def name(self, identity: str, user: str | None, turns: Sequence[Sequence[Message]], is_session: bool = True) -> str:
        """Return the name of the conversation in a record. Unless `is_session`, the id is only the record's own."""
        said = [turn[0].text for turn in turns]
        pairs = [hash(pair) for pair in zip(["", *said], said, strict=False)]
        if len(self._by_ending) > 10 * BLOCK_ROWS:
            self._by_ending, self._latest = {}, {}
        name, last_user, has_history = self._latest.get(identity, (identity, user, False))
        if known := next(filter(None, (self._by_ending.get((identity, pair)) for pair in reversed(pairs))), None):
            name = known
        elif identity in self._latest and said:
            # Where requests carry no history, a lone message is no sign of a new conversation.
            starts_afresh = len(said) == 1 and has_history
            if not is_session or starts_afresh or (user and last_user and user != last_user):
                name = f"{identity}/{digest(user, said[0])[:8]}"
        self._latest[identity] = (name, user or last_user, has_history or len(said) > 1)
        # A history may be trimmed, so that the last message opens the next one.
        for ending in (pairs[-1], hash(("", said[-1]))) if said else ():
            self._by_ending[identity, ending] = name
        return name


def with_previous(rows: Iterable[Row], config: SourceConfig) -> Iterator[Row]:
    return itertools.chain.from_iterable(linked(batches(rows, size_of, BLOCK_BYTES, BLOCK_ROWS), config))


def linked(blocks: Iterable[list[Row]], config: SourceConfig) -> Iterator[list[Row]]:
    """Yield the blocks, with each row's previous turn found in its own block or a neighbour, in any order."""
    waiting = iter(blocks)
    before, current = list[Row](), next(waiting, None)
    while current is not None:
        after = next(waiting, None)
        _link(before, current, after or [], look_back(config) if config.conversation else None)
        yield current
        before, current = current, after


def _link(before: list[Row], current: list[Row], after: list[Row], gap: timedelta | None) -> None:
    threads: dict[str, list[tuple[Interaction, bool]]] = defaultdict(list)
    for block in (before, current, after):
        for row in block:
            if type(row) is Interaction and (key := row.thread if gap else row.conversation) is not None:
                threads[key].append((row, block is current))
    for key, turns in threads.items():
        turns.sort(key=lambda turn: turn[0].time or EPOCH)
        last = opening = None
        for row, is_current in turns:
            if last is None or opening is None or (gap and row.time and last.time and row.time - last.time > gap):
                last, opening = None, row
            if is_current and row.previous is None and not row.opens_conversation:
                row.previous, row.opens_conversation = last.as_previous() if last else None, last is None
            if is_current and gap:
                row.conversation = f"{key}@{(opening.time or EPOCH):%Y-%m-%dT%H:%M:%S}"
            last = row


Config = TypeVar("Config", bound=SourceConfig)
_SPEAKERS = ("sender", "speaker", "author", "from", "sender_type", "author_type", "message_type", "type", "source")


def with_speaker(config: Config, names: Sequence[str], sample: Sequence[Cells]) -> Config:
    """Return the config, with `role` set if the sample shows a column that tells the agent's rows from the user's."""
    layout = Layout(names, config, strict=False)
    said = layout.columns.get("message")
    if layout.role or said is None or not layout.may_hold_any_speaker:
        return config
    whole = (read_messages(cell) for row in sample if isinstance(cell := cells.structured(said.read(row)), dict))
    found = [said] if any(len(each) == 1 and each[0].role == "assistant" for each in whole) else []
    for column in filter(None, (find_column(names, name) for name in _SPEAKERS)):
        roles = [role_named(column.read(row)) for row in sample]
        # `agent` or `model` could be one of many kinds of row, so beside them there must be little else.
        if "assistant" in roles and roles.count("assistant") >= roles.count(None) / 2:
            found += [column] if "user" in roles or column.name.lower() in _SPEAKERS[:3] else []
    role = ".".join((found[0].name, *found[0].path)) if found else None
    return config.model_copy(update={"fields": config.fields.model_copy(update={"role": role})}) if role else config


def messages_of(row: Mapping[str, Any], layout: Layout, is_declared: bool) -> list[Message]:
    """Return a row as a chat message. In a column that is known to hold speakers, an unknown one is a person."""
    values = list(row.values())
    raw = {**{key.strip().lower().replace(" ", "_"): value for key, value in row.items()}, **row}
    if layout.role and (said := layout.columns.get("message")):
        cell, role = said.read(values), role_named(layout.role.read(values))
        if isinstance(inner := cells.structured(cell), dict) and (whole := read_messages(inner)):
            return [Message("system")] if is_bookkeeping(row) else whole
        if role is None and not is_declared:
            return []
        calls = cells.read_list(layout.read_tools(values))
        if role == "tool":
            call = calls[0] if calls and isinstance(calls[0], dict) else {}
            cell = cell or call.get("result") or ""
            if call.get("arguments") and not raw.get("tool_call_id"):  # no other row has this call
                role, cell, calls = "assistant", None, [raw | call | {"result": cell}]
        named = [{"name": call} if isinstance(call, str) else call for call in calls if not cells.definition_in(call)]
        raw |= {"role": role or "user", "content": cell, "tool_calls": named, "toolCalls": None}
    return read_messages(raw)


class _LoggedMessage(NamedTuple):
    shell: Interaction
    place: str
    message: Message
    is_carried: bool = False


@dataclass
class _OpenTurn:
    shell: Interaction
    place: str
    messages: list[Message]
    before: list[Message] | None

    def close(self) -> Row:
        return turn_within(self.shell, self.messages, self.shell.id, self.place, self.before)


class TurnBuilder:
    """Rows are put in order a block at a time. A turn is whole when its conversation's next user message comes."""

    def __init__(self) -> None:
        self._block: dict[str, list[_LoggedMessage]] = defaultdict(list)
        self._held = 0
        self._open: OrderedDict[str, _OpenTurn] = OrderedDict()
        self._setups: OrderedDict[str, AgentSetup] = OrderedDict()

    def add(self, shell: Interaction, place: str, messages: Sequence[Message], revises: bool = False) -> Iterator[Row]:
        """With `revises`, the messages take the place of any that were added with the same id."""
        key = shell.conversation or ""
        self._keep_setup(key, merged(shell.setup, setup_in(None, messages)))
        new = [_LoggedMessage(shell, place, each) for each in messages if each.role != "system"]
        held = self._block[key]
        old = [index for index, each in enumerate(held) if each.shell.id == shell.id] if revises else []
        held[slice(old[0], old[-1] + 1) if old else slice(len(held), None)] = new
        self._held += len(messages)
        if self._held >= BLOCK_ROWS:
            yield from self._read_block()

    def _keep_setup(self, key: str, given: AgentSetup | None) -> None:
        """A conversation's system prompt has a row of its own, so it is kept for the turns that follow."""
        if setup := merged(self._setups.pop(key, None), given):
            self._setups[key] = setup
        if len(self._setups) > 2 * BLOCK_ROWS:
            self._setups.popitem(last=False)

    def finish(self) -> Iterator[Row]:
        yield from self._read_block()
        while self._open:
            yield self._open.popitem(last=False)[1].close()

    def _read_block(self) -> Iterator[Row]:
        block, self._block, self._held = self._block, defaultdict(list), 0
        for key, rows in (pair for pair in block.items() if pair[1]):
            rows = _by_time(rows)
            pair_outputs(each.message for each in rows)
            for _, together in itertools.groupby(rows, lambda each: each.shell.time or object()):
                for said in self._order_ties(key, list(together)):
                    yield from self._take(key, said)
        while len(self._open) > BLOCK_ROWS:
            yield self._open.popitem(last=False)[1].close()

    def _order_ties(self, key: str, together: list[_LoggedMessage]) -> list[_LoggedMessage]:
        """Order messages that share a time. One transaction may stamp a whole turn, and random ids give no order."""
        turn = self._open.get(key)
        is_waiting = turn and not (turn.messages[-1].role == "assistant" and turn.messages[-1].text)
        if is_waiting or sum(each.message.role == "user" for each in together) > 1:
            return together
        return sorted(together, key=lambda each: _place_in_turn(each.message))

    def _take(self, key: str, said: _LoggedMessage) -> Iterator[Row]:
        turn, message, shell = self._open.get(key), said.message, said.shell
        is_later = bool(turn and shell.time and turn.shell.time and shell.time < turn.shell.time)
        if message.role != "user" and (turn is None or is_later):
            # In a log that runs newest first, its question is in the next block.
            self._block[key] += [] if said.is_carried else [said._replace(is_carried=True)]
        elif turn and not is_later and (message.role != "user" or message.results):
            turn.messages.append(message if message.role != "user" else Message("tool", results=message.results))
            turn.shell.feedback = turn.shell.feedback if shell.feedback is None else shell.feedback
            turn.shell.reading = shell.reading if shell.reading and shell.reading.unused else turn.shell.reading
        if message.role == "user":
            if turn:
                yield self._open.pop(key).close()
            before = turn.messages if turn and not is_later else None
            shell.setup = self._setups.get(key)
            self._open[key] = _OpenTurn(shell, said.place, [replace(message, results=[], time=None)], before)


def _by_time(rows: list[_LoggedMessage]) -> list[_LoggedMessage]:
    first, last = rows[0].shell.time, rows[-1].shell.time
    if not all(each.shell.time for each in rows):
        return rows
    return sorted(rows[::-1] if first and last and first > last else rows, key=lambda each: each.shell.time or EPOCH)


def _place_in_turn(message: Message) -> int:
    return 0 if message.role == "user" else 1 if message.calls else 2 if message.results else 3
