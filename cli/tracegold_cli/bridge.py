"""Where the miner and eval meet. Neither imports the other."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracegold.project import Project
from tracegold.usercode.calling import silenced
from tracegold_miner.drafts.scoring import scorer as scorer

if TYPE_CHECKING:
    from tracegold.router import Categories, Question
    from tracegold_miner.routing.versions import LoadedSystem


def human_ceiling(project: Project, suite: str) -> dict[str, Any] | None:
    from tracegold_miner.review.second_opinions import agreement

    found = agreement(project, suite)
    return None if found is None else {"cases": found.cases, "agreement": found.agreement, "kappa": found.kappa}


def offered_tools(project: Project, suite: str) -> set[str]:
    """Return the tools that a suite's agent has: from a run now if that is free, or else from its last whole run."""
    from tracegold.usercode.calling import run_to_end
    from tracegold_eval import runner
    from tracegold_eval.history import store
    from tracegold_eval.plan import RunOptions, make_plan

    config = project.suite(suite)
    if config.agent and not config.is_live():
        plan = make_plan(project, suite, RunOptions(save=False, free="everything"))
        with silenced():
            record = run_to_end(runner.run(plan))
        if not plan.left_out:
            return set(record.details.get("tools", ()))
    whole = (run for run in store.history(project, suite) if not run.filters and not run.provider)
    return next((set(run.details.get("tools", ())) for run in whole), set())


def classifier(suite: str, project: Project) -> LoadedSystem:
    """Load a classification suite's own system, in the process of one version."""
    from tracegold_eval.classification.classify import Answerer
    from tracegold_miner.routing.versions import LoadedSystem

    answerer = Answerer(project, suite)

    def ask(questions: Sequence[Question]) -> list[Categories | BaseException]:
        inputs = [{"text": text, "extra": json.loads(min(extra)) if extra else {}} for text, extra in questions]
        return [
            frozenset(f"{name}={label}" for name, label in answer.items()) if isinstance(answer, dict) else answer
            for answer in answerer.labels(inputs)
        ]

    return LoadedSystem(ask, takes_context=True)
