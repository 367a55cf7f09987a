"""Stored conversations as turns, and finding the turn before each row of a log."""

from __future__ import annotations

from collections import OrderedDict, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import timedelta

from tracegold.config.sources import SourceConfig
from tracegold.trajectories.messages import Message
from tracegold.trajectories.trajectory import from_messages
from tracegold_miner.model.interaction import Interaction, Row, Unreadable
from tracegold_miner.sources.parsing import field_values
from tracegold_miner.sources.parsing.times import EPOCH, time_or_none

BLOCK_ROWS = 20_000
BLOCK_BYTES = 32_000_000
_REQUESTS_HELD = 1000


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
        elif turns:
            turns[-1].append(message)
    return turns


def read_turn(turn: Sequence[Message]) -> Interaction:
    """Return one user turn as an interaction. Raise BadRow if its message cannot be mined."""
    run = from_messages(turn)
    return Interaction(
        field_values.usable_message(turn[0].text), tools=tuple(run.steps), response=run.answer, lost_call=run.unknown
    )


def previous_turn(turn: Sequence[Message]) -> Interaction | None:
    try:
        return read_turn(turn).as_previous()
    except field_values.BadRow:
        return None


def last_turn(history: Sequence[Message], reply: Sequence[Message]) -> Interaction:
    """Return the turn that one request is about. The reply may repeat the history. Raise BadRow."""
    turns = split_turns(history)
    if not turns:
        raise field_values.BadRow("the messages have no user turn")
    repeated = split_turns(reply)
    row = read_turn([turns[-1][0], *repeated[-1][1:]] if repeated else [*turns[-1], *reply])
    row.previous = previous_turn(turns[-2]) if len(turns) > 1 else None
    return row


def each_turn(shell: Interaction, messages: Sequence[Message], place: str) -> Iterator[Row]:
    """Yield one interaction for each user turn of a conversation. What was said of the whole goes to its last turn."""
    turns = split_turns(messages)
    if not turns:
        yield Unreadable(shell.id, "the messages have no user turn", place, shell.time)
    for number, turn in enumerate(turns, 1):
        row = turn_within(shell, turn, f"{shell.id}#{number}", place, turns[number - 2] if number > 1 else None)
        if isinstance(row, Interaction) and number < len(turns):
            row.feedback = row.label = row.prediction = None
        yield row


def turn_within(
    shell: Interaction, turn: Sequence[Message], identity: str, place: str, before: Sequence[Message] | None
) -> Row:
    try:
        read = read_turn(turn)
    except field_values.BadRow as bad:
        return Unreadable(identity, str(bad), place, shell.time)
    return replace(
        shell,
        id=identity,
        message=read.message,
        time=time_or_none(turn[0].time) or shell.time,
        tools=read.tools or shell.tools,
        response=read.response,
        lost_call=read.lost_call,
        conversation=shell.conversation or shell.id,
        previous=previous_turn(before) if before else None,
        opens_conversation=before is None,
    )


class RequestMerger:
    """A tool loop logs a request for each of its rounds. The last holds the whole turn, so the others are left out."""

    def __init__(self) -> None:
        self._held: OrderedDict[object, tuple[Row, Sequence[Message]]] = OrderedDict()

    def add(self, row: Row, turn: Sequence[Message]) -> Iterator[Row]:
        call = next((call.id for message in turn for call in message.calls), None)
        key = (call, turn[0].text) if call else object()
        if other := self._held.get(key):
            shorter, longer = sorted([other, (row, turn)], key=lambda each: len(each[1]))
            if len(shorter[1]) < len(longer[1]) and shorter[1][-1].calls:
                row, turn = longer
            else:
                yield self._held.pop(key)[0]
        self._held[key] = (row, turn)
        yield from self.release(_REQUESTS_HELD)

    def release(self, keeping: int = 0) -> Iterator[Row]:
        while len(self._held) > keeping:
            yield self._held.popitem(last=False)[1][0]


def blocks_of(rows: Iterable[Row]) -> Iterator[list[Row]]:
    block: list[Row] = []
    size = 0
    for row in rows:
        block.append(row)
        if type(row) is Interaction:
            size += len(row.message) + len(row.response or "") + 500 * len(row.tools)
        if len(block) == BLOCK_ROWS or size > BLOCK_BYTES:
            yield block
            block, size = [], 0
    if block:
        yield block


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
