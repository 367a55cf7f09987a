"""Runs routing cases, with the evaluators that judge a route."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput

from tracegold.cases import Case
from tracegold.router import Router, as_route
from tracegold_eval.attempt import Harness
from tracegold_eval.models.requests import Models
from tracegold_eval.plan import Plan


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


def routing_harness(plan: Plan, models: Models) -> Harness:
    routing = plan.project.config.routing
    if plan.options.semantic and plan.suite.semantic_task and not plan.options.provider:
        reference, place = plan.suite.semantic_task, (*plan.place, "semantic_task")
    elif plan.system.task:
        reference, place = plan.system.task, (*plan.place, "task")
    elif routing.router:
        reference, place = routing.router, ("routing", "router")
    else:
        raise plan.project.error(
            plan.place,
            "there is nothing to score, since no router is named.\nSet `routing.router`, or this suite's `task`, "
            "to the `module:function` of an f(message) that returns categories.",
        )
    router = Router(plan.project, reference, place)
    intent, agent = IntentMatch(tuple(routing.neutral_categories)), AgentMatch()

    async def route(inputs: dict[str, Any]) -> dict[str, Any]:
        await models.pace.wait()
        answer = await router.ask(
            (inputs["message"], frozenset(inputs.get("context") or ())), with_agent=True, alone=plan.concurrency == 1
        )
        return {"categories": sorted(answer.categories), "agent": answer.agent}

    def evaluators(case: Case) -> list[Evaluator[Any, Any, Any]]:
        expected = case.expected_output
        return [] if not expected else [intent, agent] if expected.get("agent") else [intent]

    return Harness(route, evaluators, {"task": reference})
