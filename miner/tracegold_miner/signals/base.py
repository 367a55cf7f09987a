"""What a signal says about a row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from tracegold_miner.interaction import Interaction


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong with a row. Findings of one `kind` and `category` form a group."""

    kind: str
    category: str
    expected_output: Mapping[str, Any] = field(default_factory=dict)
    """What the case should expect, in the form of its suite. The reviewer can change it."""
    observed: Mapping[str, Any] = field(default_factory=dict)
    """What was answered instead."""
    why: str = ""
    inputs: Mapping[str, Any] | None = None
    """The case's inputs, where they are not simply the row's message."""
    priority: float = 0
    """From 0 to 1. In a group, higher ones are drafted first."""
    is_fault: bool = True
    """False for a row that went right, and is drafted so that it goes on doing so."""
    by_person: bool = False
    """A person gave the label, so the group has no quota."""


class Signal(Protocol):
    def judge(self, interaction: Interaction) -> Iterable[Finding] | Finding | None:
        """None if it cannot judge this row, an empty list if the row is fine, and else what is wrong with it."""


Verdict = Sequence[Finding] | BaseException | None
Scan = Callable[[Sequence[Interaction]], list[Verdict]]
"""A signal as the pipeline calls it: on a batch, with a row's exception as its verdict."""


def row_by_row(judge: Callable[[Interaction], Iterable[Finding] | Finding | None]) -> Scan:
    def one(row: Interaction) -> Verdict:
        try:
            verdict = judge(row)
            findings = None if verdict is None else [verdict] if isinstance(verdict, Finding) else list(verdict)
            if not all(isinstance(finding, Finding) for finding in findings or ()):
                raise TypeError("a signal must return Findings")
        except (Exception, SystemExit) as error:
            return error.with_traceback(None)
        return findings

    return lambda rows: [one(row) for row in rows]
