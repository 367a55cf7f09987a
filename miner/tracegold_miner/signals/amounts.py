"""Compares the sums of money that an agent names with the amounts that its writes then move."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from tracegold.agent.trajectory import Step
from tracegold.util.values import leaves
from tracegold_miner.rows import Interaction

_SUM = re.compile(r"[$€£] ?\d+(?:,\d{3})*(?:\.\d+)?")
_MOVED = re.compile(r"amount|charge|refund|difference", re.IGNORECASE)
"""Keys of a result that hold money which changed hands. A `price` is only a property of a thing."""
_TO_MOVE = re.compile(r"\b(?:additional|extra|difference|refund|charge|remaining|owe|due)", re.IGNORECASE)
"""Words that make a sum the one to be paid or returned."""
_FOR_EACH = re.compile(r"\b(?:per|each)\b", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"\n|\\n|(?<=[.!?]) ")


def _sums(text: str) -> set[float]:
    return {float(written[1:].replace(",", "")) for written in _SUM.findall(text)}


def _numbers(value: Any) -> set[float]:
    return {round(abs(each), 2) for _, each in leaves(value) if type(each) in (int, float)}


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


def moves_another_sum(writes: Sequence[Step], turns: Sequence[Interaction], earlier: Sequence[Step]) -> bool:
    """Return whether the user has just agreed to a sum, and a turn's writes moved one that was never named.

    `turns` are those before the writes' own, and `earlier` the calls before the writes.
    """
    answer = turns[-1].response if turns else None
    if not answer or not _SUM.search(answer):
        return False
    own, named = _moved(writes[0]), {each for turn in turns for each in _sums(turn.response or "")}
    if _numbers(own) <= named:  # the usual case, in which no earlier result need be read
        return False
    shown = _numbers([step.result for step in earlier])
    given = shown | _numbers(writes[0].arguments)
    # A quote is a sentence with a sum that the agent worked out itself.
    quotes = [each for each in _SENTENCE_BREAK.split(answer) if _sums(each) - shown]
    every = dict.fromkeys(amount for write in writes for amount in _moved(write))
    moved = [amount for amount in every if round(abs(amount), 2) not in given]
    if not quotes or not moved or moved[0] not in own:
        return False
    if named & _numbers([*moved, sum(moved)]):  # one quote may cover several writes
        return False
    # Nobody is harmed by a refund, unless they were promised another sum.
    return moved[0] > 0 or any(_TO_MOVE.search(each) and not _FOR_EACH.search(each) for each in quotes)
