"""Runs one suite, from its plan to its saved record."""

from __future__ import annotations

import secrets
import time
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tracegold.cases import Case
from tracegold.config import MAJORITY
from tracegold.dataset_file import DatasetFile, read_dataset
from tracegold.decisions import for_suite, upkeep_of
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Unasked
from tracegold.services import git
from tracegold.usercode import calling
from tracegold.util import files, yaml_io
from tracegold.util.text import counted
from tracegold.util.values import digest
from tracegold_eval import execution, scoring, tracing
from tracegold_eval.attempt import Harness, describe_error
from tracegold_eval.gate import spec, weakening
from tracegold_eval.gate.capped import apply_cap
from tracegold_eval.gate.rules import apply_gate, read_rules
from tracegold_eval.history import store
from tracegold_eval.history.compare import compare_runs
from tracegold_eval.models.requests import Models
from tracegold_eval.plan import LacksKeys, Plan, RunOptions, awaiting_judge, make_plan
from tracegold_eval.record import FORMAT, Attempt, CaseResult, Gate, RuleResult, RunRecord

# Imported on first use, so that a routing gate does not wait for the code that runs agents.
_HARNESSES = {
    "routing": "tracegold_eval.routing.harness:routing_harness",
    "classification": "tracegold_eval.classification.harness:classification_harness",
    "agent": "tracegold_eval.agent.harness:agent_harness",
}
_REASON = "`routing.max_calls` was reached"
_LIMIT_REACHED = f"{_REASON}, so the router was not asked about some cases. Raise it."


def build_harness(plan: Plan, models: Models) -> Harness:
    """Load the system that a plan scores. Raises LacksKeys where it is live and cannot run here."""
    harness: Harness = resolve_name(_HARNESSES[plan.suite.kind])(plan, models)
    router = plan.project.config.routing.router
    if router is None or harness.versions.get("task") != router:
        return harness
    budget = plan.project.router_budget

    async def within_max_calls(inputs: dict[str, Any]) -> Any:
        if not budget.take(1):
            if _LIMIT_REACHED not in plan.warnings:
                plan.warnings.append(_LIMIT_REACHED)
            raise Unasked(_REASON)
        return await harness.task(inputs)

    return replace(harness, task=within_max_calls)


FREE_PASSES, PAID_PASSES = 20, 5
"""Passes in a row that show a fix. A case that passes 4 times in 5 gets through 20 attempts 1 time in 87."""
MAJORITY_OF_TRIES = 2
"""Under a cap, a locked case that fails live is tried until it has passed or failed this often."""


async def run(plan: Plan) -> RunRecord:
    """Score a suite, apply its gate and save the record. One that proves to be `left_out` is only skipped."""
    options = plan.options
    rules = read_rules(plan)
    weakenings = options.weakenings
    if options.base and weakenings is None:
        weakenings = weakening.find_weakenings(plan.project, options.base, [plan.name], options.dataset)
    refused = [each for each in weakenings or () if each.suite == plan.name and not each.allowed_by]
    if any(each.subject == spec.LIVE_TOOLS for each in refused):
        plan.suite = plan.suite.model_copy(update={"live_tools": []})  # the gate will fail, so nothing real need run
    earlier_charges = len(options.cap.charges) if options.cap else 0
    record = await _score(plan)
    if plan.left_out:
        return record
    if not (plan.is_paid or options.provider or options.recording):
        # The gate must not ask for a lock that `lock` would refuse.
        opened = [result for result in record.results if result.status == "open" and result.pass_share == 1]
        if lucky := [each.name for each in await _confirmed(plan, opened, FREE_PASSES) if each.flaky]:
            record.details["flaky_open"] = lucky
            record.warnings.append(f"Open cases that pass only sometimes stay open: {', '.join(lucky)}.")
    if changes := _case_changes(plan):
        record.details["upkeep"] = changes
    others = {}
    for provider in sorted({rule.provider for rule in rules if rule.provider}):
        theirs = replace(options, provider=provider, on_case=None, judge=False)
        same = provider == options.provider
        others[provider] = record if same else await _score(make_plan(plan.project, plan.name, theirs, plan.dataset))
    if options.baseline is not None:
        gated = replace(record, results=[result for result in record.results if result.status != "open"])
        change = compare_runs(options.baseline, gated, intervals=False)
        if change.shared:
            record.metrics |= {"significant_drop": int(change.significant_drop), "broken_cases": len(change.broken)}
    more = weakening.apply_base(plan, record, others, weakenings or ())
    more += [
        RuleResult("the suite is set up soundly", 0, False, why) for why in record.details.get("set_up_faults", ())
    ]
    if options.cap:
        more.append(apply_cap(plan, record, options.cap.charges[earlier_charges:]))
    apply_gate(plan, record, rules, others, more)
    if commit := git.commit(plan.project.root):
        record.versions["git"] = commit
        record.code = digest(git.python_blobs(plan.project.root))
    return store.scrub_and_save(record, plan.project, keep=options.save)


async def _confirmed(plan: Plan, results: Sequence[CaseResult], passes: int) -> list[CaseResult]:
    """Return the results with further attempts: each case runs until it fails or has passed `passes` times."""
    results = [replace(result, attempts=list(result.attempts)) for result in results]
    options = replace(plan.options, repeat=1, on_case=None, traced=False)
    while due := {each.name: each for each in results if each.pass_share == 1 and len(each.attempts) < passes}:
        cases = [case for case in plan.cases if case.name in due]
        for again in (await _score(replace(plan, options=options, cases=cases, warnings=[]))).results:
            due[again.name].attempts += again.attempts or [Attempt(error=again.skipped_because or "not run")]
    return results


def _score_until_sure(plan: Plan, passes: int | None = None) -> list[CaseResult]:
    """Score a plan's cases, and repeat those that pass, so that luck is not taken for a fix. Nothing is saved."""

    async def score() -> list[CaseResult]:
        results = (await _score(plan)).results
        return await _confirmed(plan, results, passes or (PAID_PASSES if plan.is_paid else FREE_PASSES))

    return calling.run_to_end(score())


class Fixes(NamedTuple):
    """What became of a suite's cases that were to be locked."""

    fixed: list[str]
    not_fixed: int
    awaits_judge: bool
    warnings: list[str]


def find_fixed(plan: Plan, passes: int | None) -> Fixes:
    """Score the open cases, or those that `--test` names, and name the ones that pass every time."""
    statuses = ("open", "active") if plan.options.tests else ("open",)
    plan.cases = [case for case in plan.cases if case.status in statuses]
    results = _score_until_sure(plan, passes) if plan.cases else []
    warnings = []
    if unasked := [each.name for each in results if _was_unasked(each)]:
        warnings.append(f"{_REASON} before {counted(len(unasked), 'case')} could be confirmed. Raise it.")
    if flaky := [each.name for each in results if each.flaky and not _was_unasked(each)]:
        warnings.append(f"Not locked, since they pass only sometimes: {', '.join(flaky)}.")
    unjudged = awaiting_judge(plan)
    fixed = [each.name for each in results if each.pass_share == 1 and each.name not in unjudged]
    return Fixes(fixed, len(results) - len(fixed), bool(unjudged), warnings)


def _was_unasked(result: CaseResult) -> bool:
    """Return whether `routing.max_calls` stopped an attempt before it reached the router."""
    return any(attempt.error == describe_error(Unasked(_REASON)) for attempt in result.attempts)


def _case_changes(plan: Plan) -> list[dict[str, Any]]:
    """Return the decisions on the suite's cases, so that a later comparison can follow them. `check` reports damage."""
    try:
        entries = for_suite(plan.project, plan.name, upkeep_of(plan.project).all())
    except InputError:
        return []
    return [
        each.model_dump(exclude={"reason", "reviewer"}, exclude_none=True) for each in entries if each.action != "allow"
    ]


def prepare(plan: Plan) -> tuple[Models, Harness | None]:
    """Load the system, and return its models and harness. Where keys are missing there is none, and cases skip."""
    tracing.take_over()
    models = Models(plan)
    try:
        return models, build_harness(plan, models) if plan.runnable or not plan.cases else None
    except LacksKeys as lacking:
        plan.skip_for_keys(str(lacking), plan.runnable)
        return models, None


async def _try_locked_cases_again(plan: Plan, attempts: dict[str, list[Attempt]], listed: execution.Dataset) -> None:
    """Give each locked case that failed live the attempt that most of its tries agree with."""
    options = replace(plan.options, on_case=None)
    for case in plan.runnable:
        tries = list(attempts[case.name])
        if case.status != "locked" or case.name not in plan.asked or len(tries) > 1 or tries[0].passed:
            continue
        again = replace(plan, options=options, cases=[case], unasked={}, warnings=[])
        while sum(each.passed == tries[-1].passed for each in tries) < MAJORITY_OF_TRIES:
            models = Models(again)
            executed = await execution.execute(again, build_harness(again, models), models, listed)
            if again.unasked:
                break
            tries += executed.attempts[case.name]
        else:
            attempts[case.name] = tries[-1:]
        passes = sum(each.passed for each in tries)
        stopped = f" The next could not be run. {again.unasked[case.name]}." if again.unasked else ""
        plan.warnings.append(f"The locked case {case.name} passed {passes} of {len(tries)} live tries.{stopped}")


async def _score(plan: Plan) -> RunRecord:
    started, began = datetime.now(UTC), time.perf_counter()
    models, harness = prepare(plan)
    listed = execution.listed_evaluators(plan)
    executed = await execution.execute(plan, harness, models, listed) if harness else execution.Executed({}, [], [])
    if plan.options.cap and not plan.left_out:
        plan.skipped |= plan.unasked
        executed.attempts = {name: each for name, each in executed.attempts.items() if name not in plan.unasked}
        await _try_locked_cases_again(plan, executed.attempts, listed)
    if plan.left_out:
        plan.skip_for_keys("its model is a provider's, so it is live", plan.runnable)
        executed = execution.Executed({}, [], [])
    kind = scoring.metric_set(
        plan.project.config, plan.suite, plan.options.repeat, **(harness.settings if harness else {})
    )
    results = [
        scoring.case_result(case, executed.attempts.get(case.name, []), plan.skipped.get(case.name), kind)
        for case in plan.cases
    ]
    scores = scoring.score(results, kind)
    extras = {
        "analyses": executed.analyses,
        "set_up_faults": [*executed.failures, *(harness.set_up_faults() if harness else ())],
        "tools": harness and sorted(harness.tools),
        "human_ceiling": plan.options.ceiling,
    }
    own = [*listed.evaluators, *(each for case in listed.cases for each in case.evaluators)]
    own_versions = [each.get_evaluator_version() for each in own]
    return RunRecord(
        format=FORMAT,
        id=f"{started:%Y%m%dT%H%M%S}{started.microsecond // 1000:03}-{store.slug(plan.name)}-{secrets.token_hex(2)}",
        project=plan.project.config.project,
        suite=plan.name,
        kind=plan.suite.kind,
        provider=plan.options.provider,
        started=started.isoformat(timespec="milliseconds"),
        duration_s=time.perf_counter() - began,
        dataset={
            "name": plan.dataset.name,
            "path": files.shown(plan.dataset_path),
            "digest": digest(plan.dataset.document.text.replace("\r\n", "\n")),
        },
        filters=plan.options.filters(),
        versions=_versions(plan, models, harness, f"{plan.suite.kind}-{kind.version}", own_versions),
        settings=dict(kind.settings),
        repeat=plan.options.repeat,
        cases=scores.cases,
        metrics=scores.metrics,
        sizes=scores.sizes,
        details=scores.details | {key: value for key, value in extras.items() if value},
        slices=scoring.score_slices(results, kind),
        gate=Gate(False, []),
        warnings=[*plan.warnings, *([] if plan.options.provider == MAJORITY else kind.warnings(scores.metrics))],
        results=results,
    )


def system_versions(plan: Plan, harness: Harness | None) -> dict[str, str]:
    """Return the versions that are known before the system runs, but for those whose variable is unset."""
    missing = plan.project.missing_variables(*plan.place)
    declared = {
        key: value for key, value in plan.system.versions.items() if (*plan.place, "versions", key) not in missing
    }
    named = {"model": plan.system.model} if plan.system.model and (*plan.place, "model") not in missing else {}
    return {**(harness.versions if harness else {}), **named, **declared}


def _versions(
    plan: Plan, models: Models, harness: Harness | None, built_in: str, own: list[str | None]
) -> dict[str, str]:
    settings = scoring.metric_set(plan.project.config, plan.suite, repeat=1).settings
    listed = (plan.dataset.evaluators, sorted(set(filter(None, own))), settings)
    used = {role: ", ".join(sorted(names)) for role, names in models.used.items()}
    replayed = {"replayed": "partly" if plan.asked else "yes"} if models.recording and models.replaying else {}
    evaluators = f"{built_in}-{digest(listed, length=6)}"
    return {"evaluators": evaluators, **used, **system_versions(plan, harness), **replayed}


def score_cases(
    project: Project, suite: str, cases: Sequence[Case], confirm: bool = False, paid: RunOptions | None = None
) -> list[CaseResult]:
    """Score cases that are not in the dataset yet, with the dataset's own evaluators. Nothing is saved.

    No provider's model is asked, unless the options of a `paid` run are given.
    """
    path = project.dataset_path(suite)
    lists_any = path.exists() and "evaluators" in files.read_text(path)
    evaluators = read_dataset(project, suite).evaluators if lists_any else []
    dataset = DatasetFile(suite, list(cases), evaluators, [], yaml_io.load("", files.shown(path)))
    plan = make_plan(project, suite, paid or RunOptions(free="everything"), dataset)
    results = _score_until_sure(plan, None if confirm else 1)
    return [replace(each, outcome="skipped", attempts=[]) if _was_unasked(each) else each for each in results]


def proves_live(plan: Plan) -> bool:
    """Return whether a suite calls a provider's model, by running its cases until one tries. Nothing is sent."""
    options = replace(plan.options, free="undeclared", repeat=1, judge=False, recording=None, traced=False)
    trial = replace(plan, options=options, cases=plan.runnable, skipped={}, warnings=[])
    calling.run_to_end(_score(trial))
    return trial.calls_provider
