"""An expected output or a fix, in a few words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tracegold.agent.expectations import in_turn
from tracegold.agent.trajectory import describe_call
from tracegold_miner.causes import Action, Fix
from tracegold_miner.drafts.draft import NO_TOOL

_ACTIONS = {
    Action.WORD_START: 'match "{}" only at the start of a word',
    Action.WHOLE_WORD: 'match "{}" only as a whole word',
    Action.DROP: 'drop "{}"',
    Action.ADD: 'add "{}", as a whole word',
}


def fix_action(fix: Fix, place: object = None) -> str:
    return _ACTIONS[fix.action].format(fix.word) + (f", at {place}" if place else "")


def fix_rows(fix: Fix, rows: int) -> str:
    return f"{'~' * fix.estimated}{rows:,}"


def calls(expected: Sequence[Any]) -> str:
    """Write expected calls as a reviewer would type them: `look, move(to='York')`."""
    named = (each if isinstance(each, dict) else {"name": each} for each in expected)
    return ", ".join(
        (describe_call(str(each.get("name")), each["arguments"]) if each.get("arguments") else str(each.get("name")))
        + in_turn(each.get("turn"))
        for each in named
    )


def expectation(values: Mapping[str, Any]) -> str:
    """Describe an expected or observed output in a few words."""
    if "categories" in values:
        categories = ", ".join(map(str, values["categories"] or ())) or "nothing"
        return f"{categories} → {values['agent']}" if values.get("agent") else categories
    if isinstance(values.get("tools"), list):
        values = {**values, "tools": calls(values["tools"]) or NO_TOOL}
    spelled = {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in values.items()
        if value is not None
    }
    return "; ".join(f"{key}: {value}" for key, value in spelled.items()) or "(not set)"
