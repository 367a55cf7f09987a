"""A row as the inputs of a case that does not resume a conversation."""

from __future__ import annotations

from typing import Any

from tracegold.config.suites import Kind
from tracegold_miner.model.finding import Entry


def case_inputs(kind: Kind, entry: Entry) -> dict[str, Any]:
    """Return the raw inputs of an entry's case: those that its finding gives, or else the row's."""
    if entry.finding.inputs is not None:
        return dict(entry.finding.inputs)
    if kind == "routing":
        return {"message": entry.message, **({"context": sorted(entry.context)} if entry.context else {})}
    return {"text": entry.message, **({"extra": entry.row.extra} if entry.row.extra else {})}
