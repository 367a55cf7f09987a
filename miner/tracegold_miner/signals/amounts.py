"""Compares the sums of money that an agent names with the amounts that its writes then move."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from tracegold.agent.trajectory import Step
from tracegold.util.values import leaves
from tracegold_miner.rows import Interaction

_AMOUNT = r"\d+(?:,\d{3})*(?:\.\d+)?"
_SUM = re.compile(f"[$€£] ?{_AMOUNT}")
_MOVED = re.compile(r"amount|charge|refund|difference", re.IGNORECASE)
"""Keys of a result that hold money which changed hands. A `price` is only a property of a thing."""
_TO_MOVE = re.compile(r"\b(?:additional|extra|difference|refund|charge|remaining|owe|due)", re.IGNORECASE)
"""Words that make a sum the one to be paid or returned."""
_FOR_EACH = re.compile(r"\b(?:per|each)\b", re.IGNORECASE)
_SENTENCE_BREAK = re.compile(r"\n|\\n|(?<=[.!?]) ")


class Misquote(NamedTuple):
    quoted: float
    moved: float


def sums_in(text: str | None) -> list[float]:
    return [float(written[1:].replace(",", "")) for written in _SUM.findall(text or "")]


def _named_in(turns: Sequence[Interaction]) -> set[float]:
    return {each for turn in turns for each in sums_in(turn.response)}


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


def wrong_quote(writes: Sequence[Step], turns: Sequence[Interaction], earlier: Sequence[Step]) -> Misquote | None:
    """Compare the sum that the user has just agreed to with a turn's writes, if they moved one that was never named.

    `turns` are those before the writes' own, and `earlier` the calls before the writes.
    """
    # A quote is a sentence with a sum to be paid or returned, which the agent worked out itself.
    sentences = filter(_SUM.search, _SENTENCE_BREAK.split(turns[-1].response or "") if turns else ())
    quotes = [each for each in sentences if _TO_MOVE.search(each) and not _FOR_EACH.search(each)]
    if not quotes:
        return None
    own, named = _moved(writes[0]), _named_in(turns)
    if _numbers(own) <= named:  # the usual case, in which no earlier result need be read
        return None
    shown = _numbers([step.result for step in earlier])
    given = shown | _numbers(writes[0].arguments)
    every = dict.fromkeys(amount for write in writes for amount in _moved(write))
    moved = [amount for amount in every if round(abs(amount), 2) not in given]
    if not moved or moved[0] not in own or named & _numbers([*moved, sum(moved)]):  # one quote may cover several writes
        return None
    worked_out = [[amount for amount in sums_in(each) if amount not in shown] for each in quotes]
    return next((Misquote(amounts[-1], abs(moved[0])) for amounts in worked_out if amounts), None)


def spellings(amount: float, answer: str) -> list[str]:
    """Return a sum in an answer's currency, with and without commas."""
    sign = _SUM.findall(answer)[0][0]
    return sorted({sign + written.removesuffix(".00") for written in (f"{amount:.2f}", f"{amount:,.2f}")})


def was_misquoted(error: str, turns: Sequence[Interaction]) -> bool:
    """Whether an error has both a sum that the agent named and one that it never did, as in "costs 80, but paid 40"."""
    stated = {float(each.replace(",", "")) for each in re.findall(rf"(?<![\w.]){_AMOUNT}\b", error)}
    named = _named_in(turns)
    return bool(stated & named and stated - named)
