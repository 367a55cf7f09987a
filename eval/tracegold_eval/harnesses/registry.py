"""The harness for each kind of suite."""

from __future__ import annotations

from tracegold_eval.harnesses import routing
from tracegold_eval.harnesses.agent import harness as agent
from tracegold_eval.harnesses.classification import harness as classification
from tracegold_eval.plan.planning import Plan
from tracegold_eval.runtime.harness import Harness
from tracegold_eval.runtime.models import Models

_BUILDERS = {"routing": routing.build, "classification": classification.build, "agent": agent.build}


def build_harness(plan: Plan, models: Models) -> Harness:
    """Load the system that a plan scores. Raises LacksKeys where it is live and cannot run here."""
    return _BUILDERS[plan.suite.kind](plan, models)
