"""Runs classification cases through a provider: a baseline, a language model, or the user's own task."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput

from tracegold.cases import Case
from tracegold.config import MAJORITY
from tracegold.usercode import calling
from tracegold.util.values import digest
from tracegold_eval.attempt import Harness, running
from tracegold_eval.classification import llm, metrics
from tracegold_eval.classification.metrics import Dimensions
from tracegold_eval.models.requests import Models
from tracegold_eval.plan import Plan


def majority_answer(cases: Sequence[Case], dimensions: Dimensions) -> dict[str, Any]:
    """Return the commonest label of each dimension, among the cases where it applies. The first wins a tie."""
    expectations = [case.expected_output for case in cases if case.expected_output and not case.metadata.get("skip")]
    answer = {}
    for name, dimension in dimensions.items():
        counts = Counter(expected.get(name) for expected in expectations if dimension.applies(expected))
        answer[name] = max(dimension.labels, key=counts.__getitem__)
    return answer


class KeywordClassifier:
    """Gives each dimension the label with the most different whole words in the text. A final * matches any ending.

    With no match, it gives the label that is listed with no keywords, else the abstain label, else none.
    """

    def __init__(self, keywords: Mapping[str, Mapping[str, list[str]]], dimensions: Dimensions) -> None:
        self._dimensions = dimensions
        self._patterns = {
            name: {label: _pattern(words) for label, words in keywords.get(name, {}).items() if words}
            for name in dimensions
        }
        self._fallbacks = {
            name: next((label for label, words in keywords.get(name, {}).items() if not words), dimension.abstain)
            for name, dimension in dimensions.items()
        }

    def __call__(self, text: str) -> dict[str, Any]:
        found = {
            name: {label: {word.lower() for word in pattern.findall(text)} for label, pattern in patterns.items()}
            for name, patterns in self._patterns.items()
        }
        labels = dict(self._fallbacks)
        for name, matches in found.items():
            if any(matches.values()):
                labels[name] = max((len(words), -n, label) for n, (label, words) in enumerate(matches.items()))[2]
        labels = {name: label if self._dimensions[name].applies(labels) else None for name, label in labels.items()}
        agreeing = [word for name, label in labels.items() for word in sorted(found[name].get(label or "", ()))]
        matched = sum(len(words) for name in labels if labels[name] for words in found[name].values())
        reason = f"matched {', '.join(dict.fromkeys(agreeing))}" if agreeing else "no keyword matched"
        return {**labels, "confidence": len(agreeing) / (matched + 1), "reason": reason}


def _pattern(words: Sequence[str]) -> re.Pattern[str]:
    def one(phrase: str) -> str:
        return r"\s+".join(map(re.escape, phrase.rstrip("*").split())) + (r"\w*" if phrase.endswith("*") else "")

    return re.compile(rf"(?<!\w)(?:{'|'.join(map(one, sorted(words, key=len, reverse=True)))})(?!\w)", re.IGNORECASE)


@dataclass(repr=False)
class LabelsMatch(Evaluator[Any, Any, Any]):
    """Every dimension that applies has the expected label."""

    dimensions: metrics.Dimensions = field(default_factory=dict, init=False)

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        expected = ctx.expected_output or {}
        wrong = metrics.mistakes(ctx.output, expected, self.dimensions)
        if wrong and metrics.gave_up(ctx.output):
            return EvaluationReason(False, "no valid answer")
        reasons = (f"{name} is {ctx.output[name] or 'missing'}; expected {expected[name]}" for name in wrong)
        return not wrong or EvaluationReason(False, "; ".join(reasons))


def _classifier(plan: Plan, models: Models) -> tuple[Callable[..., Any], dict[str, str]]:
    suite, system = plan.suite, plan.system
    if plan.options.provider == MAJORITY:
        answer = majority_answer(plan.dataset.cases, suite.dimensions)
        return lambda _text: answer, {"task": MAJORITY}
    if system.keywords:
        versions = {"task": "keywords", "prompt": digest(system.keywords, length=8)}
        return KeywordClassifier(system.keywords, suite.dimensions), versions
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


def classification_harness(plan: Plan, models: Models) -> Harness:
    suite = plan.suite
    classifier, versions = _classifier(plan, models)
    wants_extra = calling.takes_second_argument(classifier)
    match = LabelsMatch()
    match.dimensions = suite.dimensions

    async def classify(inputs: dict[str, Any]) -> dict[str, Any]:
        if plan.system.task:
            await models.pace.wait()
        arguments = (inputs["text"], inputs.get("extra") or {}) if wants_extra else (inputs["text"],)
        async with running.get().time_limit(suite.timeout):
            answer = metrics.read_answer(await calling.call(classifier, *arguments), suite.dimensions)
        running.get().note_usage(answer)
        return answer

    return Harness(classify, lambda case: [match] if case.expected_output else [], versions)
