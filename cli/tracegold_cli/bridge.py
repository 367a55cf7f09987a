"""Where the miner and eval meet. Neither imports the other."""

from __future__ import annotations

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from tracegold.project import Project

if TYPE_CHECKING:
    from tracegold.router import Categories, Question
    from tracegold_miner.routing.versions import LoadedSystem


def human_ceiling(project: Project, suite: str) -> dict[str, Any] | None:
    from tracegold_miner.review.second_opinions import agreement

    found = agreement(project, suite)
    return None if found is None else {"cases": found.cases, "agreement": found.agreement, "kappa": found.kappa}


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
