"""Checks that sanitising has left a case that the right agent can still pass."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold.util.values import leaves
from tracegold_miner.drafts.readings import calls_in


def still_agrees(raw: Mapping[str, Any], clean: Mapping[str, Any]) -> bool:
    """Return whether the expected tools and keys are as they were, and the inputs still give each expected value."""
    before, after = raw["expected"], clean["expected"]
    if _names(before) != _names(after) or _stubbed(raw) != _stubbed(clean):
        return False
    given_before, given_after = _text(raw["inputs"]), _text(clean["inputs"])
    return all(
        str(new).casefold() in given_after
        for (path, old), (_, new) in zip(leaves(before), leaves(after), strict=False)
        if "arguments" in path and str(old).casefold() in given_before
    )


def _names(expected: Mapping[str, Any]) -> list[Any]:
    """Return the tools that a case expects or forbids, each with the names of its arguments."""
    return [[call.get("name"), *(call.get("arguments") or ())] for call in calls_in(expected)]


def _stubbed(parts: Mapping[str, Any]) -> list[str]:
    return list(parts["inputs"].get("tool_results") or ())


def _text(value: Any) -> str:
    return "\n".join(str(each) for path, leaf in leaves(value) for each in (*path[-1:], leaf)).casefold()
