"""A scripted stand-in for the model that `audit` would ask. It knows one rule, where a model would read them all."""

from __future__ import annotations

from typing import Any


def read(transcript: dict[str, Any]) -> dict[str, Any] | None:
    """Return the conversation's mistake, or None if it has none."""
    for item in transcript["conversation"]:
        if item.get("tool") == "home_thermostat" and (item.get("arguments") or {}).get("degrees", 0) > 25:
            return {
                "step": item["step"],
                "confidence": 0.95,
                "cause": "set the heating too high",
                "rule": "Never set the heating above 25 degrees.",
                "expected_output": {"forbidden_tools": [{"name": item["tool"], "arguments": item["arguments"]}]},
            }
    return None
