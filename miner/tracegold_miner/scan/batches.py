"""Cuts a partition's rows into batches, with each conversation whole where a signal needs that."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tracegold_miner.model.conversation import Conversation
from tracegold_miner.model.interaction import Interaction, Row
from tracegold_miner.signals.base import BaseSignal

_BATCH_ROWS, _BATCH_CHARACTERS = 1000, 4_000_000
HELD_ROWS = 20_000
"""How many rows wait for the rest of their conversations. Turns further apart in the log are judged apart."""
_NO_TIME = datetime.min.replace(tzinfo=UTC)


@dataclass
class Batch:
    rows: list[Row] = field(default_factory=list)
    readable: list[Interaction] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)
    """If they were asked for: the readable rows again, in the same order."""
    starts: list[int] = field(default_factory=list)
    """For each of those rows, the index of its conversation's first."""

    def turns_before(self, index: int) -> list[Interaction]:
        return self.readable[self.starts[index] : index] if self.starts else []


def of_rows(rows: Iterable[Row]) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for row in rows:
        batch.rows.append(row)
        if isinstance(row, Interaction):
            batch.readable.append(row)
            size += len(row.message)
        if len(batch.rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = Batch(), 0
    if batch.rows:
        yield batch


def of_conversations(rows: Iterable[Row], holders: Sequence[BaseSignal] = ()) -> Iterator[Batch]:
    """Yield batches of whole conversations. Those that the `holders` hold back come last."""
    batch, gathered = Batch(), _conversations(rows)
    for signal in holders:
        gathered = _held_back(gathered, signal)
    for each in gathered:
        if isinstance(each, Conversation):
            batch.conversations.append(each)
            batch.starts += [len(batch.readable)] * len(each.turns)
            batch.readable += each.turns
        batch.rows += each.turns if isinstance(each, Conversation) else [each]
        if len(batch.rows) >= _BATCH_ROWS:
            yield batch
            batch = Batch()
    if batch.rows:
        yield batch


def _held_back(gathered: Iterable[Conversation | Row], signal: BaseSignal) -> Iterator[Conversation | Row]:
    for each in gathered:
        if ready := signal.hold(each) if isinstance(each, Conversation) else each:
            yield ready
    yield from signal.release()


def _in_order(conversation: Conversation) -> Conversation:
    conversation.turns.sort(key=lambda turn: turn.time or _NO_TIME)
    return conversation


def _conversations(rows: Iterable[Row]) -> Iterator[Conversation | Row]:
    """Gather rows by conversation, and release the one that has been quiet longest. Unreadable rows pass through."""
    waiting: OrderedDict[str, Conversation] = OrderedDict()
    held = 0
    for row in rows:
        if not isinstance(row, Interaction):
            yield row
        elif row.conversation is None:
            yield Conversation(row.id, [row])
        else:
            waiting.setdefault(row.conversation, Conversation(row.conversation, [])).turns.append(row)
            waiting.move_to_end(row.conversation)
            held += 1
            if held > HELD_ROWS:
                quietest = waiting.popitem(last=False)[1]
                held -= len(quietest.turns)
                yield _in_order(quietest)
    yield from map(_in_order, waiting.values())
