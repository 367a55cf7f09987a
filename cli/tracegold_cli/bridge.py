"""Where the miner and eval meet. Neither imports the other."""

from __future__ import annotations

from typing import Any

from tracegold.project import Project


def human_ceiling(project: Project, suite: str) -> dict[str, Any] | None:
    from tracegold_miner.review.second_opinions import agreement

    found = agreement(project, suite)
    return None if found is None else {"cases": found.cases, "agreement": found.agreement, "kappa": found.kappa}
