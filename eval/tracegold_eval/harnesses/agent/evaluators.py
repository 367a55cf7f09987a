"""The pydantic-evals evaluators of an agent case."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from pydantic_ai.models import Model
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput
from pydantic_evals.evaluators.llm_as_a_judge import judge_input_output

from tracegold.assessment.trajectory import Assessment
from tracegold.datasets.cases import AgentExpectation, AgentInputs
from tracegold.trajectories.trajectory import Trajectory
from tracegold_eval.runtime import tracing
from tracegold_eval.runtime.attempt import running


@dataclass(repr=False)
class TrajectoryChecks(Evaluator[Any, Any, Any]):
    """The path meets the case's expectations."""

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        expected = AgentExpectation.model_validate(ctx.expected_output or {})
        assessment = Assessment(ctx.output, expected, AgentInputs.model_validate(ctx.inputs))
        return {name: EvaluationReason(value, reason) for name, (value, reason) in assessment.checks.items()}


@dataclass(repr=False)
class RubricJudge(Evaluator[Any, Any, Any]):
    """A model finds that the run meets the rubric. It is shown the conversation as data, and no expectation."""

    model: Model | None = field(default=None, init=False)

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        run: Trajectory = ctx.output
        if run.error:
            return {}
        said = {"history": ctx.inputs["history"]} if ctx.inputs.get("history") else {}
        if turns := [turn for turn in AgentInputs.model_validate(ctx.inputs).user_turns if turn is not None]:
            said["user_turns"] = turns
        steps = [
            {
                "turn": step.turn,
                "tool": step.tool,
                "arguments": step.arguments,
                "ran": step.executed,
                "result": step.result,
                **({"failed": True} if step.error else {}),
                **({"approved": True} if step.approved_arguments is not None else {}),
            }
            for step in run.steps
        ]
        earlier = [{"turn": turn, "answer": text} for turn, text in enumerate(run.answers[:-1]) if text]
        did: dict[str, Any] = {"steps": steps, "answer": run.answer, "terminal": run.terminal}
        did |= {"earlier_answers": earlier} if earlier else {}
        with tracing.collecting(running.get().attempt.judge_spans):
            verdict = await judge_input_output(said, did, (ctx.expected_output or {})["rubric"], self.model)
        return {"rubric": EvaluationReason(verdict.pass_, f"judge: {verdict.reason}")}
