"""Asks eval whether cases pass today."""

from __future__ import annotations

from collections.abc import Sequence

from tracegold.cases import Case
from tracegold.project import Project
from tracegold.usercode.calling import silenced
from tracegold_miner.drafts.draft import Score, Scorer


def scorer(project: Project, confirm: bool = True) -> Scorer:
    """Return a function that runs cases. It never runs a live suite.

    Nor does it ask a judge, so a case with a rubric can fail here, and cannot pass. With `confirm`, a case passes
    only if it passes every time that it is repeated.
    """

    def score(suite: str, cases: Sequence[Case]) -> list[Score | None]:
        config = project.suite(suite)
        if config.is_live() or not (config.has_system or (config.kind == "routing" and project.config.routing.router)):
            return [None] * len(cases)
        from tracegold_eval.runner import score_cases  # slow to import

        with silenced():
            results = score_cases(project, suite, cases, confirm)
        return [
            Score(each.pass_share == 1, each.outcome == "errored", each.attempts[-1].output, each.why())
            if each.attempts and not (each.pass_share == 1 and (each.expected_output or {}).get("rubric"))
            else None
            for each in results
        ]

    return score
