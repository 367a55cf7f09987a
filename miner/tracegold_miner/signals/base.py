"""What a signal says about a row."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Protocol

from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction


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
