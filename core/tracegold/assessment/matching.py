"""Matches the texts and calls that a case expects with what a run said and did."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

from tracegold.datasets.cases import ExpectedCall
from tracegold.trajectories.trajectory import Step, describe_call

# A comma joins digits only as a thousands separator or in a price such as 7,50, so "6,7,8" is three numbers.
_NUMBER = re.compile(r"(?:(?<![\w.)%-])-[$€£]?)?(?:\d+(?:,\d{2,3}(?!\d))*|(?<![\w.])(?=\.\d))(?:\.\d+)*")


def has_text(text: str, part: str) -> bool:
    """Say whether `part` is in `text`, in any case, without cutting a number: "7" is not in 47, 7.5 or -7."""
    text, part = (each.casefold().replace("\N{MINUS SIGN}", "-") for each in (text, part))
    inside: set[int] = set()
    for number in _NUMBER.finditer(text):
        inside.update(range(number.start() + 1, number.end()))
        if zeros := re.fullmatch(r"[^.]*\d(\.0+)|[^.]*\.\d*?[1-9](0+)", number[0]):  # 7 is 7.00, and 7.5 is 7.50
            inside.difference_update(range(number.start() + zeros.start(zeros.lastindex or 0), number.end()))
    is_numeric = any(map(str.isdigit, part))
    starts = (match.start() for match in re.finditer(f"(?={re.escape(part)})", text))
    return any(not is_numeric or inside.isdisjoint((start, start + len(part))) for start in starts)


def within(wanted: Any, actual: Any) -> bool:
    """Say whether a value matches. Mappings may have more keys, at any depth. `true` is not 1, and "7" is not 7."""
    if isinstance(wanted, Mapping):
        return isinstance(actual, Mapping) and all(k in actual and within(v, actual[k]) for k, v in wanted.items())
    if isinstance(wanted, list):
        return isinstance(actual, list) and len(wanted) == len(actual) and all(map(within, wanted, actual))
    return bool(wanted == actual) and isinstance(wanted, bool) == isinstance(actual, bool)


def fits(call: ExpectedCall, step: Step) -> bool:
    """Say whether a step is the expected call. One that the framework rejected fits nothing."""
    rejected = step.error and not step.executed
    return step.tool == call.name and not rejected and (not call.arguments or within(call.arguments, step.arguments))


def pair(calls: Sequence[ExpectedCall], steps: Sequence[Step]) -> dict[int, int]:
    """Pair as many steps with calls as can be, by augmenting paths. Greedy pairing can waste a step."""
    paired: dict[int, int] = {}

    def place(call: int, tried: set[int]) -> bool:
        for index, step in enumerate(steps):
            if index not in tried and fits(calls[call], step):
                tried.add(index)
                if index not in paired or place(paired[index], tried):
                    paired[index] = call
                    return True
        return False

    for call in range(len(calls)):
        place(call, set())
    return paired


def first_difference(calls: Sequence[ExpectedCall], steps: Sequence[Step], order: str) -> str | None:
    """Say where the run first departs from the expected calls, or None. An empty list expects no call at all."""
    if order == "exact" or not calls:
        for index in range(max(len(calls), len(steps))):
            if index >= len(calls):
                return f"step {index + 1}: {steps[index]} was not expected"
            if index >= len(steps) or not fits(calls[index], steps[index]):
                return _differs(calls[index], steps, index)
        return None
    if order == "in_order":
        position = 0
        for call in calls:
            found = next((n for n in range(position, len(steps)) if fits(call, steps[n])), None)
            if found is None:
                return _differs(call, steps, _closest(call, steps, range(position, len(steps))))
            position = found + 1
        return None
    paired = pair(calls, steps)
    unmet = next((call for index, call in enumerate(calls) if index not in paired.values()), None)
    spare = [index for index in range(len(steps)) if index not in paired]
    return None if unmet is None else _differs(unmet, steps, _closest(unmet, steps, spare))


def _closest(call: ExpectedCall, steps: Sequence[Step], among: Sequence[int]) -> int:
    return next((index for index in among if steps[index].tool == call.name), among[0] if among else len(steps))


def _differs(call: ExpectedCall, steps: Sequence[Step], index: int) -> str:
    got = f"got {steps[index]}" if index < len(steps) else "but the run had ended"
    return f"step {index + 1}: expected {describe_call(call.name, call.arguments)}, {got}"
