"""Finds each kind's two halves. Harnesses are imported only to run, since they bring in pydantic-evals."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tracegold.suites import Kind
from tracegold_eval.kinds.agent.metrics import AgentArithmetic
from tracegold_eval.kinds.base import Arithmetic, Harness
from tracegold_eval.kinds.classification.metrics import ClassificationArithmetic
from tracegold_eval.kinds.routing_metrics import RoutingArithmetic
from tracegold_eval.record import RunRecord

if TYPE_CHECKING:
    from tracegold_eval.models import Models
    from tracegold_eval.plan import Plan


def arithmetic(kind: Kind, settings: Mapping[str, Any], repeat: int) -> Arithmetic:
    kinds = {"routing": RoutingArithmetic, "classification": ClassificationArithmetic, "agent": AgentArithmetic}
    return kinds[kind](settings, repeat)


def arithmetic_of(record: RunRecord) -> Arithmetic:
    return arithmetic(record.kind, record.settings, record.repeat)


def harness(plan: Plan, models: Models) -> Harness:
    """Raises LacksKeys where the system is live and cannot run here."""
    from tracegold_eval.kinds import routing
    from tracegold_eval.kinds.agent import harness as agent
    from tracegold_eval.kinds.classification import harness as classification

    builders = {"routing": routing.build, "classification": classification.build, "agent": agent.build}
    return builders[plan.suite.kind](plan, models)
