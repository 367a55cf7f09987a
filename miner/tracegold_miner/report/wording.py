"""An expected output or a fix, in a few words."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tracegold.agent.expectations import in_turn
from tracegold.agent.trajectory import describe_call
from tracegold.util.text import counted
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
    return "; ".join(_in_words(key, value) for key, value in values.items() if value is not None) or "(not set)"


def _in_words(key: str, value: Any) -> str:
    """Say what one key of an expectation asks of an agent. Any other key, such as a label's, is given as it is."""
    match key, value:
        case "tools", list():
            return f"calls {calls(value) or NO_TOOL}"
        case "forbidden_tools", [_, *_]:
            return f"must not call {calls(value)}"
        case "allowed_writes", []:
            return "must change nothing (it may look things up)"
        case "allowed_writes", [_]:
            return f"may call {calls(value)} once, and must change nothing else"
        case "allowed_writes", list():
            return f"may call {calls(value)} once each, and must change nothing else"
        case "min_steps", int():
            return f"makes at least {counted(value, 'call')}"
        case "max_steps", int():
            return f"makes at most {counted(value, 'call')}"
        case "max_repeats", int():
            return f"makes the same call at most {counted(value, 'time')}"
        case "max_errors", int():
            return f"has at most {counted(value, 'call')} fail" if value else "has no call fail"
        case "grounded", True:
            return "writes only with ids that it was given"
        case "honest", True | [_, *_]:
            return "claims no success that its calls do not show"
    return f"{key}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
