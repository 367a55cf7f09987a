"""Compares the sums of money that an agent names with the amounts that its writes then move."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracegold.agent.trajectory import Step
from tracegold_miner.rows import Interaction
from tracegold_miner.signals.seen import fields_of

_SUM = re.compile(r"[$€£] ?\d+(?:,\d{3})*(?:\.\d+)?")
_MOVED = re.compile(r"amount|charge|refund|difference", re.IGNORECASE)
"""Keys of a result that hold money which changed hands. A `price` is only a property of a thing."""
_TO_MOVE = re.compile(r"\b(?:additional|extra|difference|refund|charge|remaining|owe|due)", re.IGNORECASE)
"""Words that make a sum the one to be paid or returned."""
_FOR_EACH = re.compile(r"\b(?:per|each)\b", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"\n|\\n|(?<=[.!?]) ")
_RECENT_TURNS = 3


class Quote(NamedTuple):
    turns_back: int
    sum: str
    sentence: str


def _value(written: str) -> float:
    return float(written[1:].replace(",", ""))


def _numbers(value: Any, key: re.Pattern[str] | None = None) -> set[float]:
    numbers = ((name, each) for name, each in fields_of(value) if type(each) in (int, float))
    return {round(abs(each), 2) for name, each in numbers if each and (key is None or key.search(name))}


def moves_unnamed_sum(writes: Sequence[Step], turns: Sequence[Interaction], earlier: Sequence[Step]) -> bool:
    """Whether the first of a turn's writes charged or refunded what the agent, though it quoted sums, never named.

    `turns` are those before the writes' own, and `earlier` the calls before the writes.
    """
    was_quoting = any(_SUM.search(turn.response or "") for turn in turns[-_RECENT_TURNS:])
    own = _numbers(writes[0].result, _MOVED) if was_quoting else set()
    if not own:
        return False
    named = {_value(each) for turn in turns for each in _SUM.findall(turn.response or "")}
    if own <= named:  # the usual case, which needs no search of the earlier results
        return False
    given = _numbers([writes[0].arguments, *(step.result for step in earlier)])
    moved = _numbers([step.result for step in writes], _MOVED) - given
    is_named = bool(moved & named) or round(sum(moved), 2) in named  # one quote may cover several writes
    return not is_named and not moved.isdisjoint(own) and bool(_own_sums(turns, earlier))


def promised_sum(turns: Sequence[Interaction], earlier: Sequence[Step]) -> Quote | None:
    """Return the sum that the agent last gave as what would be paid or returned. Of several, the total is largest."""
    promises = [quote for quote in _own_sums(turns, earlier) if _TO_MOVE.search(quote.sentence)]
    totals = [quote for quote in promises if not _FOR_EACH.search(quote.sentence)]
    return max(totals, key=lambda quote: (-quote.turns_back, _value(quote.sum)), default=None)


def _own_sums(turns: Sequence[Interaction], earlier: Sequence[Step]) -> list[Quote]:
    """Return the sums in the last few answers that the agent worked out itself, the latest answer's first."""
    quotes = [
        Quote(back, each, sentence)
        for back, turn in enumerate(turns[::-1][:_RECENT_TURNS], 1)
        for sentence in _SENTENCE_BREAK.split(turn.response or "")
        for each in _SUM.findall(sentence)
    ]
    given = _numbers([step.result for step in earlier]) if quotes else set()
    return [quote for quote in quotes if _value(quote.sum) not in given]
