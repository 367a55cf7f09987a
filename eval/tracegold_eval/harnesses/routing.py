"""Runs routing cases, and chooses the evaluators that judge a route."""

from __future__ import annotations

from typing import Any

from pydantic_evals.evaluators import Evaluator

from tracegold.datasets.cases import Case
from tracegold.routing.router import Router
from tracegold_eval.plan.planning import Plan
from tracegold_eval.runtime.evaluators import AgentMatch, IntentMatch
from tracegold_eval.runtime.harness import Harness
from tracegold_eval.runtime.models import Models


def build(plan: Plan, models: Models) -> Harness:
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
