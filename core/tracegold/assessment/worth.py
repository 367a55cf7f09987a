"""Whether an agent case is a real test: the logged run fails it, and so does an agent that does nothing."""

from __future__ import annotations

from collections.abc import Mapping
from enum import Enum
from typing import Any

from tracegold.assessment.trajectory import Assessment
from tracegold.datasets.cases import AgentExpectation, AgentInputs
from tracegold.trajectories.trajectory import Trajectory, as_trajectory

_IDLE_ANSWERS = ("Done!", "")


class Weakness(Enum):
    """Why a case is no test. The value says so to a person."""

    LOGGED_RUN_PASSES = "the logged run, which was at fault, passes it"
    IDLE_AGENT_PASSES = "an agent that does nothing passes it"


def passes(run: Trajectory, inputs: Mapping[str, Any], expected: Mapping[str, Any]) -> bool:
    """Score a run by every check but the rubric. The inputs and the expectation must be valid."""
    return Assessment(run, AgentExpectation.model_validate(expected), AgentInputs.model_validate(inputs)).passed


def logged_run(observed: Mapping[str, Any]) -> Trajectory | None:
    """Return the run that a draft's `observed` records, or None if it has none."""
    try:
        return as_trajectory({key: observed[key] for key in ("steps", "answer") if key in observed})
    except ValueError:
        return None


def weakness(
    inputs: Mapping[str, Any], expected: Mapping[str, Any], logged: Trajectory | None = None
) -> Weakness | None:
    """Return why a case is no test, or None if it is one. Only a judge can say that of a case with a rubric.

    An idle agent may pass a case that says that doing nothing is right: one with `tools: []` or a guard on a tool.
    """
    if expected.get("rubric"):
        return None
    if logged is not None and passes(logged, inputs, expected):
        return Weakness.LOGGED_RUN_PASSES
    may_idle = (
        expected.get("tools") == []
        or expected.get("forbidden_tools")
        or expected.get("needs_approval")
        or expected.get("allowed_tools") is not None
    )
    if may_idle:
        return None
    is_weak = any(passes(Trajectory(answer=answer), inputs, expected) for answer in _IDLE_ANSWERS)
    return Weakness.IDLE_AGENT_PASSES if is_weak else None
