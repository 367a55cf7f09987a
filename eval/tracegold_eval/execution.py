"""Runs cases through pydantic-evals' `Dataset.evaluate`, and keeps what it leaves out of its averages."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pydantic_evals
from pydantic import ValidationError
from pydantic_evals.evaluators import ReportEvaluator
from pydantic_evals.lifecycle import CaseLifecycle
from pydantic_evals.reporting import ReportCase

from tracegold.cases import Case
from tracegold.errors import InputError
from tracegold.usercode.provider_guard import RequestRefused
from tracegold.util.text import one_line
from tracegold.util.values import plain
from tracegold_eval import tracing
from tracegold_eval.attempt import Harness, Running, describe_error, running
from tracegold_eval.models.requests import Models
from tracegold_eval.plan import Plan
from tracegold_eval.record import Attempt, Check
from tracegold_eval.routing.harness import AgentMatch, IntentMatch

Dataset = pydantic_evals.Dataset[Any, Any, Any]


@dataclass
class Executed:
    attempts: dict[str, list[Attempt]]
    analyses: list[Any]
    """What the dataset's report evaluators made."""
    failures: list[str]
    """Report evaluators that raised."""


def listed_evaluators(plan: Plan) -> Dataset:
    """Load the evaluators that the dataset file lists, as a dataset of only the cases that list any."""
    place = ("suites", plan.name, "evaluators")
    own = [plan.project.load(reference, *place) for reference in plan.suite.evaluators]
    for_reports = [each for each in own if isinstance(each, type) and issubclass(each, ReportEvaluator)]
    for_cases = [IntentMatch, AgentMatch, *(each for each in own if each not in for_reports)]
    file = plan.dataset
    cases = [{"name": case.name, "inputs": {}, "evaluators": case.evaluators} for case in plan.cases if case.evaluators]
    if not (cases or file.evaluators or file.report_evaluators):
        return pydantic_evals.Dataset(name=file.name, cases=[])
    listed = {"evaluators": file.evaluators, "report_evaluators": file.report_evaluators}
    try:
        return Dataset.from_dict({"name": file.name, "cases": cases, **listed}, for_cases, for_reports)
    except (ExceptionGroup, ValueError, TypeError) as error:
        cause = error.exceptions[0] if isinstance(error, ExceptionGroup) else error
        said = "it is written wrongly" if isinstance(cause, ValidationError) else str(cause).split(". ")[0]
        raise InputError(
            f"{file.document.where}: an evaluator cannot be loaded ({one_line(said, 160)}). "
            f"Your own must be dataclasses, listed in the config under {'.'.join(place)}."
        ) from None


async def execute(plan: Plan, harness: Harness, models: Models, listed: Dataset) -> Executed:
    cases: Sequence[Case] = plan.runnable
    attempts: dict[str, list[Attempt]] = {case.name: [] for case in cases}
    options, total = plan.options, len(cases) * plan.options.repeat

    class KeepAttempts(CaseLifecycle[Any, Any, Any]):
        async def setup(self) -> None:
            tracing.resume()
            name = self.case.name or ""
            attempts[name].append(Attempt())
            running.set(Running(name, len(attempts[name]), attempts[name][-1]))

        async def teardown(self, result: Any) -> None:
            if result is not None:
                _keep(running.get().attempt, result, free=options.recording == "replay")
                models.end_attempt()
                if options.on_case:
                    options.on_case(total)

    async def task(inputs: dict[str, Any]) -> Any:
        attempt = running.get().attempt
        attempt.start, began = time.time_ns(), time.perf_counter()
        try:
            if plan.must_be_free and models.guard.seen:  # the suite is live, so its other cases need not start
                raise RequestRefused
            with models.guard.current(), tracing.collecting(attempt.spans):
                return await harness.task(inputs if plan.suite.kind == "routing" else plain(inputs))  # a copy to change
        except Exception as error:
            attempt.error = describe_error(error)
            raise
        except SystemExit as error:
            raise RuntimeError("the task called exit()") from error
        finally:
            attempt.stop_clock(time.perf_counter() - began)

    own = {case.name: case.evaluators for case in listed.cases}
    dataset: Dataset = pydantic_evals.Dataset(
        name=plan.dataset.name,
        cases=[
            pydantic_evals.Case(
                name=case.name,
                inputs=case.inputs,
                expected_output=case.expected_output,
                metadata=case.metadata,
                evaluators=(*harness.evaluators(case), *own.get(case.name, ())),
            )
            for case in cases
        ],
        evaluators=listed.evaluators,
        report_evaluators=listed.report_evaluators,
    )
    from_file = [*listed.evaluators, *(each for case in listed.cases for each in case.evaluators)]
    may_read_spans = any(type(each) not in (IntentMatch, AgentMatch) for each in from_file)
    wants_spans = plan.suite.kind != "routing" or plan.live or options.traced or may_read_spans
    with models.session(), tracing.recording(wants_spans, span_trees=may_read_spans):
        has_gaps = tracing.watch_for_gaps()
        report = await dataset.evaluate(
            task,
            name=plan.name,
            max_concurrency=plan.concurrency,
            progress=False,
            repeat=options.repeat,
            lifecycle=KeepAttempts,
        )
        if has_gaps():
            plan.warnings.append(
                "Your code called logfire.configure() during a case, so some spans and their cost may be missing. "
                "Call it on import."
            )
    plan.calls_provider |= bool(models.guard.seen)
    failures = [f"{each.name}: {each.error_message}" for each in report.report_evaluator_failures]
    return Executed(attempts, plain(report.analyses), failures)


def _keep(attempt: Attempt, result: Any, free: bool) -> None:
    if attempt.spans:
        cost, tokens = tracing.usage(attempt.spans)
        attempt.cost_usd = cost if attempt.cost_usd is None else attempt.cost_usd
        attempt.tokens = tokens if attempt.tokens is None else attempt.tokens
    if attempt.judge_spans:
        attempt.judge_cost_usd, attempt.judge_tokens = tracing.usage(attempt.judge_spans)
    if free:
        attempt.cost_usd = 0.0
    if not isinstance(result, ReportCase):
        attempt.error = attempt.error or result.error_message
        return
    attempt.output = plain(result.output)
    for name, verdict in {**result.assertions, **result.scores, **result.labels}.items():
        attempt.checks[name] = Check(
            plain(verdict.value) if verdict.value == verdict.value else "NaN", verdict.reason, verdict.source.name
        )
    for failure in result.evaluator_failures:
        attempt.error = attempt.error or f"{failure.name} raised {failure.error_message[:1000]}"
    if not result.assertions:
        attempt.error = attempt.error or "no evaluator made an assertion, so nothing was checked"
