"""What an agent's case expects, in plain words."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from tracegold.agent.expectations import in_turn
from tracegold.agent.trajectory import describe_call
from tracegold.util.text import counted


def calls(expected: Sequence[Any]) -> str:
    """Write expected calls as a reviewer would type them: `look, move(to='York')`."""
    named = (each if isinstance(each, dict) else {"name": each} for each in expected)
    return ", ".join(
        (describe_call(str(each.get("name")), each["arguments"]) if each.get("arguments") else str(each.get("name")))
        + in_turn(each.get("turn"))
        for each in named
    )


def in_words(key: str, value: Any) -> str | None:
    """Say what one key of an expectation asks of an agent. None for a key that is clear as it is written."""
    match key, value:
        case "tools", list():
            return f"calls {calls(value) or 'no tool'}"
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
        case "answer", {"excludes": [_, *_] as texts} if len(value) == 1:
            return f"does not say {' or '.join(map(repr, texts))}"
        case "answer", {"contains": [_, *_] as texts} if len(value) == 1:
            return f"says {' and '.join(map(repr, texts))}"
        case "rubric", str():
            return f"meets this rubric: {value.rstrip('.')}"
    return None
