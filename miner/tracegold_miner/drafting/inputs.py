"""A row as the inputs of a case, for each kind of suite."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from tracegold.config.suites import Kind
from tracegold.util.values import as_text
from tracegold_miner.model.finding import Entry


def _routing(entry: Entry) -> dict[str, Any]:
    return {"message": entry.message, **({"context": sorted(entry.context)} if entry.context else {})}


def _classification(entry: Entry) -> dict[str, Any]:
    return {"text": entry.message, **({"extra": entry.row.extra} if entry.row.extra else {})}


def _agent_without_history(entry: Entry) -> dict[str, Any]:
    """Return what an agent draft of format 1 held. Decisions on those drafts are stored under a digest of it."""
    row = entry.row
    answers: dict[str, list[Any]] = {}
    for step in row.tools:
        if step.error or step.result is not None:
            answers.setdefault(step.tool, []).append(
                {"$error": as_text(step.result or "failed")} if step.error else step.result
            )
    results = {
        tool: given[0] if all(each == given[0] for each in given) else {"$sequence": given}
        for tool, given in answers.items()
    }
    said: dict[str, Any] = {"turns": [row.previous.message, row.message]} if row.previous else {"message": row.message}
    return {**said, **({"tool_results": results} if results else {}), **({"extra": row.extra} if row.extra else {})}


_BUILDERS: dict[Kind, Callable[[Entry], dict[str, Any]]] = {
    "routing": _routing,
    "classification": _classification,
    "agent": _agent_without_history,
}


def case_inputs(kind: Kind, entry: Entry) -> dict[str, Any]:
    """Return the raw inputs of an entry's case: those that its finding gives, or else the row's."""
    return _BUILDERS[kind](entry) if entry.finding.inputs is None else dict(entry.finding.inputs)
