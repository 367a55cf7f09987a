"""An expected or observed output, in a few words."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold_miner.model.draft import NO_TOOL


def expectation(values: Mapping[str, Any]) -> str:
    """Describe an expected or observed output in a few words."""
    if "categories" in values:
        return (", ".join(map(str, values["categories"] or ())) or "nothing") + (
            f" → {values['agent']}" if values.get("agent") else ""
        )
    if values.get("tools") == []:
        values = {**values, "tools": NO_TOOL}
    spelled = {
        key: ", ".join(map(str, value)) if isinstance(value, list) else value
        for key, value in values.items()
        if value is not None
    }
    return "; ".join(f"{key}: {value}" for key, value in spelled.items()) or "(not set)"
