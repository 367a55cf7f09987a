"""Runs classification cases through whichever provider was asked for."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput

from tracegold.usercode import callables
from tracegold.util.values import digest
from tracegold_eval.harnesses.classification import baselines, llm
from tracegold_eval.metrics import answers
from tracegold_eval.plan.planning import MAJORITY, Plan
from tracegold_eval.runtime.attempt import running
from tracegold_eval.runtime.harness import Harness
from tracegold_eval.runtime.models import Models


@dataclass(repr=False)
class LabelsMatch(Evaluator[Any, Any, Any]):
    """Every dimension that applies has the expected label."""

    dimensions: answers.Dimensions = field(default_factory=dict, init=False)

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        expected = ctx.expected_output or {}
        wrong = answers.mistakes(ctx.output, expected, self.dimensions)
        if wrong and answers.gave_up(ctx.output):
            return EvaluationReason(False, "no valid answer")
        reasons = (f"{name} is {ctx.output[name] or 'missing'}; expected {expected[name]}" for name in wrong)
        return not wrong or EvaluationReason(False, "; ".join(reasons))


def _classifier(plan: Plan, models: Models) -> tuple[Callable[..., Any], dict[str, str]]:
    suite, system = plan.suite, plan.system
    if plan.options.provider == MAJORITY:
        answer = baselines.majority_answer(plan.dataset.cases, suite.dimensions)
        return lambda _text: answer, {"task": MAJORITY}
    if system.keywords:
        versions = {"task": "keywords", "prompt": digest(system.keywords, length=8)}
        return baselines.KeywordClassifier(system.keywords, suite.dimensions), versions
    if system.model:
        model = models.named("model", system.model, (*plan.place, "model"))
        return llm.ModelClassifier(suite, model, system.output), {"prompt": llm.prompt_version(suite, system.output)}
    if system.task:
        return plan.project.function(system.task, *plan.place, "task"), {"task": system.task}
    raise plan.project.error(
        plan.place,
        "there is nothing to score, since this suite names no classifier.\nAdd `task: module:function` for an f(text) "
        "that returns a label, or `model: provider:name`, or `keywords`; or use --provider.",
    )


def build(plan: Plan, models: Models) -> Harness:
    suite = plan.suite
    classifier, versions = _classifier(plan, models)
    wants_extra = callables.takes_second_argument(classifier)
    match = LabelsMatch()
    match.dimensions = suite.dimensions

    async def classify(inputs: dict[str, Any]) -> dict[str, Any]:
        if plan.system.task:
            await models.pace.wait()
        arguments = (inputs["text"], inputs.get("extra") or {}) if wants_extra else (inputs["text"],)
        async with running.get().time_limit(suite.timeout):
            answer = answers.read_answer(await callables.call(classifier, *arguments), suite.dimensions)
        running.get().note_usage(answer)
        return answer

    return Harness(classify, lambda case: [match] if case.expected_output else [], versions)
