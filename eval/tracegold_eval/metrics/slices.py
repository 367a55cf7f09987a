"""The slices that a case belongs to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from tracegold.util.validation import label_text

_NOT_SLICES = {"slices", "origin", "requires", "skip", "waive", "semantic", "verdict", "note"}


def slices_of(inputs: Mapping[str, Any], metadata: Mapping[str, Any]) -> list[str]:
    """Return each `key=value` that a case belongs to: its slices, and short scalars in its metadata and `extra`."""
    if not metadata and "extra" not in inputs:
        return []
    scalars = {**(inputs.get("extra") or {}), **metadata}
    return [f"slice={name}" for name in metadata.get("slices", ())] + [
        f"{key}={label_text(value)}"
        for key, value in scalars.items()
        if key not in _NOT_SLICES and isinstance(value, str | int | float) and len(str(value)) <= 60
    ]
