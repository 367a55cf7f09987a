"""`run`, `lock` and `allow`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegold.errors import InputError
from tracegold_cli import arguments as a

if TYPE_CHECKING:
    from tracegold_eval.plan import Plan
    from tracegold_eval.record import RunRecord

Suites = Annotated[
    list[str] | None, typer.Argument(metavar="[SUITE]...", help="By default, every suite that is not live.")
]
_ROWS = 40


def _run(plan: Plan) -> RunRecord:
    from contextlib import redirect_stdout
    from dataclasses import replace

    from tracegold.usercode.calling import run_to_end
    from tracegold_cli import bridge, output
    from tracegold_eval import runner

    with output.progress("Scoring") as bar, redirect_stdout(sys.stderr):
        ceiling = bridge.human_ceiling(plan.project, plan.name)
        plan.options = replace(plan.options, on_case=lambda total: bar.advance(1, total), ceiling=ceiling)
        return run_to_end(runner.run(plan))


def run(
    suites: Suites = None,
    dataset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score this file instead of the suite's own.")
    ] = None,
    phase: Annotated[
        Literal["routing", "tools"] | None, typer.Option(help="Only routing suites, or only agent suites.")
    ] = None,
    tier: a.Tiers = None,
    slices: a.Slices = None,
    test: a.Tests = None,
    provider: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Score this provider; `all` runs the ladder.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Score the live suites and providers, and only those.")] = False,
    repeat: a.Repeat = 1,
    max_concurrency: a.Concurrency = None,
    judge: a.Judge = False,
    semantic: a.Semantic = False,
    min_intent: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="X", help="The floor for intent_accuracy.")
    ] = None,
    min_agent: Annotated[
        float | None, typer.Option(min=0, max=1, metavar="X", help="The floor for agent_accuracy.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="REF", help="Fail if the gate got weaker since this git ref.")
    ] = None,
    baseline: Annotated[
        str | None, typer.Option(metavar="RUN", help="Compare with this saved run, or `latest`.")
    ] = None,
    no_skip: Annotated[bool, typer.Option("--no-skip", help="Fail where keys are missing.")] = False,
    record: Annotated[bool, typer.Option("--record", help="Record the models' answers.")] = False,
    replay: Annotated[bool, typer.Option("--replay", help="Answer from the recording, offline and free.")] = False,
    trace: a.Trace = False,
    langfuse: a.Langfuse = False,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Score suites, and apply their gates."""
    from dataclasses import replace

    from tracegold_cli import output, runs
    from tracegold_eval import selection
    from tracegold_eval.gate import weakening
    from tracegold_eval.plan import RunOptions
    from tracegold_eval.reports import scorecard

    if record and replay:
        raise InputError("Give --record or --replay, and not both.")
    project = a.open_project(config)
    floors = {"intent_accuracy": min_intent, "agent_accuracy": min_agent}
    options = RunOptions(
        dataset=dataset,
        tiers=a.split(tier),
        slices=slices or (),
        tests=test or (),
        repeat=repeat,
        max_concurrency=max_concurrency,
        judge=judge,
        semantic=semantic,
        minimums={metric: floor for metric, floor in floors.items() if floor is not None},
        base=base,
        no_skip=no_skip,
        recording="record" if record else "replay" if replay else None,
        traced=trace or langfuse,
    )
    plans = selection.select(project, suites or (), provider or (), phase, live, options)
    output.warn([] if plans else ["No suite or provider is live, so nothing was run."])
    output.warn([] if suites or live or provider or phase else selection.left_out(project, plans))
    selection.set_baselines(plans, baseline)
    mirrors = runs.open_mirrors(project, trace, langfuse)
    names, other_file = [plan.name for plan in plans], plans[0].options.dataset if plans else None
    only = names if suites or dataset or phase or live else ()
    weaker = weakening.find_weakenings(project, base, only, other_file) if base else []
    for plan in plans:  # each fails on its own weakenings, and on those of the suites that are not run
        own = [each for each in weaker if each.suite == plan.name or each.suite not in names]
        plan.options = replace(plan.options, weakenings=own)
    is_ladder = len({plan.name for plan in plans}) < len(plans)
    records, all_arrived = [], True
    for plan in plans:
        scored = _run(plan)
        if plan.left_out:
            output.warn([selection.leave_out(plan)])
            continue
        records.append(scored)
        _publish(records[-1], plan.options.baseline, as_json, is_ladder)
        all_arrived &= runs.send(records[-1], mirrors)
    if len(records) < len(plans):  # a suite that proved to be live has left the gate
        names = [each.suite for each in records]
        weaker = weakening.find_weakenings(project, base, only, other_file) if base else []
        if not records and all(each.allowed_by for each in weaker):
            raise InputError("There is no suite to run. A live suite runs only when it is named, or with --live.")
    if is_ladder and not as_json:
        by_suite = (
            [each for each in records if each.suite == name] for name in dict.fromkeys(each.suite for each in records)
        )
        output.show(scorecard.side_by_side(rungs, [each.provider or "default" for each in rungs]) for rungs in by_suite)
    refused = [each for each in weaker if each.allowed_by is None]
    for each in (each for each in refused if each.suite not in names):
        output.note(f"FAILED: `{each.suite}` got weaker since {base}: {each}.", "bold red")
    raise typer.Exit(1 if refused or not all(each.gate.passed for each in records) else 0 if all_arrived else 3)


def _publish(record: RunRecord, baseline: RunRecord | None, as_json: bool, is_ladder: bool) -> None:
    from tracegold_cli import output
    from tracegold_eval.history.compare import compare_runs
    from tracegold_eval.reports import ci, scorecard
    from tracegold_eval.reports.scorecard import two_runs

    change = compare_runs(baseline, record) if baseline else None
    compared = two_runs(change, baseline, record) if change and baseline else []
    ci.append_summary([*scorecard.full(record), *compared])
    for annotation in ci.failing_lines(record):
        print(annotation, file=sys.stderr)
    if as_json:
        output.json_line(record.summary() | ({"comparison": change.summary()} if change else {}))
        output.warn(record.warnings)
        return
    *body, verdict = scorecard.for_terminal(record, details=not is_ladder)
    output.show([*body, *compared, verdict], rows=_ROWS)


def lock(
    suites: Suites = None,
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="A case must pass K times in a row: 20, or 5 where calls are paid for."),
    ] = None,
    judge: a.Judge = False,
    semantic: a.Semantic = False,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Lock the open cases that now pass every time, so that they must go on passing."""
    from contextlib import redirect_stdout

    from tracegold.util import files
    from tracegold.util.text import counted
    from tracegold_cli import output
    from tracegold_eval import runner, selection
    from tracegold_eval.plan import RunOptions, awaiting_judge
    from tracegold_eval.runner import UNASKED
    from tracegold_miner.datasets.writer import lock_cases

    project = a.open_project(config)
    options = RunOptions(judge=judge, semantic=semantic, save=False)
    for plan in selection.select(project, suites or (), (), None, False, options):
        plan.cases = [case for case in plan.cases if case.status == "open"]
        with output.progress("Scoring"), redirect_stdout(sys.stderr):
            results = runner.score_until_sure(plan, repeat) if plan.cases else []
        if plan.left_out:
            output.warn([selection.leave_out(plan)])
            continue
        unasked = {each.name for each in results if any(attempt.error == UNASKED for attempt in each.attempts)}
        limit = f"`routing.max_calls` was reached before {counted(len(unasked), 'case')} could be confirmed. Raise it."
        output.warn([limit] if unasked else [])
        flaky = [result.name for result in results if result.flaky and result.name not in unasked]
        output.warn([f"Not locked, since they pass only sometimes: {', '.join(flaky)}."] if flaky else [])
        unjudged = awaiting_judge(plan)
        passing = [result.name for result in results if result.pass_share == 1 and result.name not in unjudged]
        lock_cases(project, plan.name, passing)
        if as_json:
            output.json_line({"suite": plan.name, "locked": passing, "open": len(results) - len(passing)})
        elif results or suites:
            commit = f" Commit {files.shown(plan.dataset_path)}." if passing else ""
            commit += " A case with a rubric is locked only with --judge." if unjudged else ""
            output.say(
                f"{plan.name}: "
                f"locked {counted(len(passing), 'case')}; {len(results) - len(passing)} still open.{commit}"
            )
        else:
            output.say(f"{plan.name}: no case is open.")


def allow(
    base: Annotated[str, typer.Option(metavar="REF", help="The git ref that `run --base` compares with.")],
    reason: a.Reason,
    reviewer: a.Reviewer = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Record that exactly the present weakenings of the gate are meant, so that `run --base` passes."""
    from dataclasses import asdict

    from tracegold.decisions import CaseChange
    from tracegold_cli import output
    from tracegold_eval.gate import weakening
    from tracegold_eval.reports import scorecard
    from tracegold_miner.datasets.upkeep import CaseEditor
    from tracegold_miner.report.terminal import to_commit

    project = a.open_project(config)
    keeper = CaseEditor(project, reviewer, reason)
    new = [each for each in weakening.find_weakenings(project, base) if each.allowed_by is None]
    keeper.record([CaseChange(action="allow", suite=each.suite, subject=str(each), was=each.key) for each in new])
    allowed = [asdict(each) | {"allowed_by": keeper.reviewer, "reason": reason} for each in new]
    if as_json:
        output.json_line({"allowed": allowed})
    elif allowed:
        output.show([scorecard.weakenings(allowed), to_commit(keeper.changed_files())])
    else:
        output.say(f"Nothing that got weaker since {base} is left to allow.")
