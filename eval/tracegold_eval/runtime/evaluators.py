"""The evaluators that any dataset may list by name."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput

from tracegold.routing.routes import as_route


def _listed(categories: frozenset[str]) -> str:
    return ", ".join(sorted(categories)) or "nothing"


@dataclass(repr=False)
class IntentMatch(Evaluator[Any, Any, Any]):
    """The categories are exactly the expected ones, in any order, leaving `neutral` ones aside.

    The output and the expectation may each be a category, a collection, None, or a mapping or object with
    `categories`. A case with no expectation is an evaluator failure, not a silent pass.
    """

    neutral: tuple[str, ...] = ()

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        if ctx.expected_output is None:
            raise ValueError("IntentMatch needs an expected_output")
        got = as_route(ctx.output).categories.difference(self.neutral)
        wanted = as_route(ctx.expected_output).categories.difference(self.neutral)
        return got == wanted or EvaluationReason(False, f"routed to {_listed(got)}; expected {_listed(wanted)}")


@dataclass(repr=False)
class AgentMatch(Evaluator[Any, Any, Any]):
    """The agent is the expected one. Says nothing about a case that expects no agent."""

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        got, wanted = as_route(ctx.output).agent, as_route(ctx.expected_output).agent
        if wanted is None:
            return {}
        return got == wanted or EvaluationReason(False, f"chose {got or 'no agent'}; expected {wanted}")
