"""Compares the sums of money that an agent names with the amounts that its writes then move."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracegold.agent.trajectory import Step
from tracegold.util.values import leaves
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
    sum: str
    sentence: str


def _value(written: str) -> float:
    return float(written[1:].replace(",", ""))


def _numbers(value: Any) -> set[float]:
    return {round(abs(each), 2) for _, each in fields_of(value) if type(each) in (int, float)}


def _moved(write: Step) -> list[float]:
    """Return the amounts in a write's result. A refund is negative."""
    fields = list(leaves(write.result))
    refunds = {path[:-1] for path, value in fields if isinstance(value, str) and value.lower().startswith("refund")}
    moved = []
    for path, value in fields:
        key = next((part for part in reversed(path) if isinstance(part, str)), "")
        if type(value) in (int, float) and value and _MOVED.search(key):
            is_refund = path[:-1] in refunds or "refund" in f"{write.tool} {key}".lower()
            moved.append(-abs(value) if is_refund else value)
    return moved


def unnamed_sums(writes: Sequence[Step], turns: Sequence[Interaction], earlier: Sequence[Step]) -> list[float]:
    """Return what a turn's writes moved, if the agent quoted sums of its own and named none of these.

    `turns` are those before the writes' own, and `earlier` the calls before the writes.
    """
    was_quoting = any(_SUM.search(turn.response or "") for turn in turns[-_RECENT_TURNS:])
    if not was_quoting or not _moved(writes[0]):
        return []
    given = _numbers([writes[0].arguments, *(step.result for step in earlier)])
    every = dict.fromkeys(amount for write in writes for amount in _moved(write))
    moved = [amount for amount in every if round(abs(amount), 2) not in given]
    if not moved or moved[0] not in _moved(writes[0]):
        return []
    named = {_value(each) for turn in turns for each in _SUM.findall(turn.response or "")}
    is_named = named & _numbers([*moved, sum(moved)])  # one quote may cover several writes
    return moved if not is_named and _own_sums(turns, earlier) else []


def naming(moved: Sequence[float]) -> dict[str, Any]:
    """Return the check that an answer names the first amount or the total, with or without a thousands separator."""
    sums = [f"{each:,.2f}".rstrip("0").rstrip(".") for each in sorted(_numbers([moved[0], sum(moved)]))]
    if len(sums) == 1 and "," not in sums[0]:
        return {"contains": sums}
    either = "|".join(re.escape(each).replace(",", ",?") for each in sums)
    return {"matches": rf"\b({either})(\.0+|(?<=\.\d)0)?\b"}


def promised_sum(turns: Sequence[Interaction], earlier: Sequence[Step]) -> Quote | None:
    """Return the sum that the last answer gave as what would be paid or returned.

    A sum in an earlier answer may have been for another option, whose right sum no result shows.
    """
    promises = (quote for quote in _own_sums(turns[-1:], earlier) if _TO_MOVE.search(quote.sentence))
    return next((quote for quote in promises if not _FOR_EACH.search(quote.sentence)), None)


def _own_sums(turns: Sequence[Interaction], earlier: Sequence[Step]) -> list[Quote]:
    """Return the sums in the last few answers that the agent worked out itself."""
    quotes = [
        Quote(each, sentence)
        for turn in turns[-_RECENT_TURNS:]
        for sentence in _SENTENCE_BREAK.split(turn.response or "")
        for each in _SUM.findall(sentence)
    ]
    given = _numbers([step.result for step in earlier]) if quotes else set()
    return [quote for quote in quotes if _value(quote.sum) not in given]
