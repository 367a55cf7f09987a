"""What a run may be asked to do."""

from __future__ import annotations

import fnmatch
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tracegold.datasets.cases import Case
from tracegold_eval.metrics.slices import slices_of
from tracegold_eval.record import RunRecord, Weakening


@dataclass(frozen=True)
class RunOptions:
    dataset: Path | None = None
    tiers: Sequence[str] = ()
    slices: Sequence[str] = ()
    tests: Sequence[str] = ()
    provider: str | None = None
    repeat: int = 1
    max_concurrency: int | None = None
    judge: bool = False
    semantic: bool = False
    minimums: Mapping[str, float] | None = None
    """Floors that take the place of the config's own for these metrics."""
    base: str | None = None
    weakenings: Sequence[Weakening] | None = None
    """What got weaker since `base`, where that has been worked out already."""
    baseline: RunRecord | None = None
    no_skip: bool = False
    recording: Literal["record", "replay"] | None = None
    free: Literal["system", "everything"] | None = None
    """What may not call a model's provider, since nobody asked for a live run. `everything` adds the evaluators."""
    traced: bool = False
    save: bool = True
    ceiling: Mapping[str, Any] | None = None
    """How far two reviewers agreed on this suite's labels, to be shown beside its scores."""
    on_case: Callable[[int], None] | None = None
    """Called after each attempt, with the number of attempts in the run."""

    def filters(self) -> dict[str, Any]:
        chosen = {"tier": sorted(self.tiers), "slice": sorted(self.slices), "test": sorted(self.tests)}
        return {key: value for key, value in {**chosen, "dataset": str(self.dataset or "")}.items() if value}

    def selects(self, case: Case) -> bool:
        if self.tiers and str(case.metadata.get("tier")).lower() not in map(str.lower, self.tiers):
            return False
        if self.tests and not any(test == case.name or fnmatch.fnmatchcase(case.name, test) for test in self.tests):
            return False
        wanted = {name if "=" in name else f"slice={name}" for name in self.slices}
        return not wanted or not wanted.isdisjoint(slices_of(case.inputs, case.metadata))
