"""Makes turns of stored conversations. One that is saved again as it grows gives each turn once, at its fullest."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate

from tracegold.agent.messages import Message
from tracegold_miner.rows import Interaction, Row, Unreadable
from tracegold_miner.sources import unread
from tracegold_miner.sources.turns import BLOCK_ROWS, REQUESTS_HELD, ConversationNamer, previous_turn, turn_within


@dataclass(slots=True)
class _Saved:
    """A conversation's name, and the count of messages and the last row's number in its fullest record."""

    name: str
    length: int = 0
    last_row: int = 0


class SnapshotMerger:
    def __init__(self) -> None:
        self.namer, self.has_merged = ConversationNamer(), False
        self._count = self._keeping = 0
        self._held: OrderedDict[int, Row] = OrderedDict()
        self._by_opening: dict[int, _Saved | None] = {}
        """None where several conversations open alike."""

    def add(self, shell: Interaction, turns: Sequence[Sequence[Message]], place: str) -> Iterator[Row]:
        """Take a record's new turns. What was said of the whole conversation goes to the last."""
        if not turns:
            yield Unreadable(shell.id, "the messages have no user turn", place, shell.time)
            return
        saved, shared = self._find(shell, turns)
        ends = list(accumulate(map(len, turns)))
        if shared == saved.length and shared not in ends:  # the last record broke off within a turn
            self._held.pop(saved.last_row, None)
        shell.conversation, start = saved.name, sum(end <= shared for end in ends)
        previous = previous_turn(turns[start - 1]) if start else None
        for number, turn in enumerate(turns[start:], start + 1):
            row = turn_within(shell, turn, f"{shell.id}#{number}", place)
            if isinstance(row, Interaction):
                row.previous, row.opens_conversation = previous, number == 1
                if number < len(turns):
                    row.feedback = row.label = row.prediction = None
            previous = row.as_previous() if isinstance(row, Interaction) else None
            self._count += 1
            self._held[self._count] = unread.noted(row, shell.reading.unused if shell.reading else (), place)
            saved.length, saved.last_row = ends[-1], self._count
        if self.has_merged or turns[-1][-1].role != "assistant" or turns[-1][-1].calls:
            self._keeping = REQUESTS_HELD  # in such a log, a later record may finish a turn
        yield from self.release(self._keeping)

    def release(self, keeping: int = 0) -> Iterator[Row]:
        while len(self._held) > keeping:
            yield self._held.popitem(last=False)[1]

    def _find(self, shell: Interaction, turns: Sequence[Sequence[Message]]) -> tuple[_Saved, int]:
        """Return a record's conversation, and how many of its first messages were read before."""
        session = shell.conversation
        name = self.namer.name(session or shell.id, shell.user, turns, is_session=bool(session))
        shell.id = shell.id if session else name
        known = self._by_opening = self._by_opening if len(self._by_opening) < 10 * BLOCK_ROWS else {}
        openings, opening = [], hash((session, shell.user))
        for each in (message for turn in turns for message in turn):
            calls = ((call.id, call.name) for call in each.calls)
            opening = hash((opening, each.text, str(each.time), len(each.results), *calls))
            openings.append(opening)
        shared = sum(map(known.__contains__, openings))
        saved = known[openings[shared - 1]] if shared else None
        # With no session id, one record must be the whole start of another. An equal one may be another person's.
        is_part = saved and saved.length != len(openings) and shared in (saved.length, len(openings))
        if not (saved and (is_part or (session and turns[1:] and shared >= len(turns[0])))):
            saved = _Saved(name)
            known |= dict.fromkeys(openings, saved) | dict.fromkeys(() if session else openings[:shared])
            return saved, 0
        self.has_merged = True
        known |= dict.fromkeys(openings[shared:], saved)
        if shared == len(openings) and len(turns) == 1:  # another such record is another person's first turn
            known[opening] = None
        return saved, shared
