"""An expected output, a fix or a broken rule, in a few words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold.agent.phrases import in_words
from tracegold.util.text import counted
from tracegold_miner.causes import Action, Cause, Fix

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


def how_often(cause: Cause) -> str:
    """Say in how many conversations a model found a cause. The rule's sentence, if there is one, is to follow."""
    if cause.read is None:
        return ""
    share = f"in {cause.count:,} of {counted(cause.read, 'conversation')} read"
    if cause.rule is None:
        return f"Found {share}."
    others = cause.rule.conversations - cause.count
    return f"Broke this sentence of your prompt, {share}" + (
        f", and in {others:,} more in other ways:" if others else ":"
    )


def variants(cause: Cause) -> list[str]:
    """List the different mistakes that a model saw in one cause. A single one is already its description."""
    return [f"{each.conversations:,} × {each.cause}" for each in cause.variants] if cause.variants[1:] else []


def expectation(values: Mapping[str, Any]) -> str:
    """Describe an expected or observed output in a few words."""
    if "categories" in values:
        categories = ", ".join(map(str, values["categories"] or ())) or "nothing"
        return f"{categories} → {values['agent']}" if values.get("agent") else categories
    if values.get("tools") and values["tools"] == values.get("allowed_writes"):
        rest = {key: value for key, value in values.items() if key != "allowed_writes"}
        return f"{expectation(rest)}; must change nothing more"
    return (
        "; ".join(in_words(key, value) or _as_given(key, value) for key, value in values.items() if value is not None)
        or "(not set)"
    )


def _as_given(key: str, value: Any) -> str:
    return f"{key}: {', '.join(map(str, value)) if isinstance(value, list) else value}"
