"""The harness for each kind of suite."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from tracegold.routing.metered import take_calls
from tracegold.routing.router import Unasked
from tracegold_eval.harnesses import routing
from tracegold_eval.harnesses.agent import harness as agent
from tracegold_eval.harnesses.classification import harness as classification
from tracegold_eval.plan.planning import Plan
from tracegold_eval.runtime.attempt import describe_error
from tracegold_eval.runtime.harness import Harness
from tracegold_eval.runtime.models import Models

_BUILDERS = {"routing": routing.build, "classification": classification.build, "agent": agent.build}
_REASON = "`routing.max_calls` was reached"
UNASKED = describe_error(Unasked(_REASON))
"""The error of an attempt that the router was not asked about."""
_LIMIT_REACHED = f"{_REASON}, so the router was not asked about some cases. Raise it."


def build_harness(plan: Plan, models: Models) -> Harness:
    """Load the system that a plan scores. Raises LacksKeys where it is live and cannot run here."""
    harness, router = _BUILDERS[plan.suite.kind](plan, models), plan.project.config.routing.router
    if router is None or harness.versions.get("task") != router:
        return harness
    plan.project.use("routing", "max_calls")

    async def within_max_calls(inputs: dict[str, Any]) -> Any:
        if not take_calls(plan.project, 1):
            if _LIMIT_REACHED not in plan.warnings:
                plan.warnings.append(_LIMIT_REACHED)
            raise Unasked(_REASON)
        return await harness.task(inputs)

    return replace(harness, task=within_max_calls)
