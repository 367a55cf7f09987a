"""`run`, `lock` and `allow`."""

from __future__ import annotations

import sys
from contextlib import redirect_stdout
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegold.errors import InputError
from tracegold.util import files
from tracegold.util.text import counted
from tracegold_cli import arguments

if TYPE_CHECKING:
    from tracegold.project import Project
    from tracegold_eval.plan import Plan
    from tracegold_eval.record import RunRecord

Suites = Annotated[
    list[str] | None, typer.Argument(metavar="[SUITE]...", help="By default, every suite that is not live.")
]
_ROWS = 40


def _score(plan: Plan) -> RunRecord:
    from tracegold.usercode.calling import run_to_end
    from tracegold_cli import output
    from tracegold_eval import runner
    from tracegold_miner.review.second_opinions import agreement

    with output.progress("Scoring") as bar, redirect_stdout(sys.stderr):
        found = agreement(plan.project, plan.name)
        ceiling = {"cases": found.cases, "agreement": found.agreement, "kappa": found.kappa} if found else None
        plan.options = replace(plan.options, on_case=lambda total: bar.advance(1, total), ceiling=ceiling)
        return run_to_end(runner.run(plan))


def run(
    context: typer.Context,
    suites: Suites = None,
    draft: Annotated[
        str | None, typer.Option(metavar="ID", help="Try only this pending draft. A paid model needs --live.")
    ] = None,
    dataset: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Score this file instead of the suite's own.")
    ] = None,
    phase: Annotated[
        Literal["routing", "tools"] | None, typer.Option(help="Only routing suites, or only agent suites.")
    ] = None,
    tier: arguments.Tiers = None,
    slices: arguments.Slices = None,
    test: arguments.Tests = None,
    provider: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Score this provider; `all` runs the ladder.")
    ] = None,
    live: Annotated[bool, typer.Option("--live", help="Score the live suites and providers, and only those.")] = False,
    repeat: arguments.Repeat = 1,
    max_concurrency: arguments.Concurrency = None,
    judge: arguments.Judge = False,
    semantic: arguments.Semantic = False,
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
    max_cost: Annotated[
        float | None, typer.Option(metavar="USD", help="Replay what is recorded, and spend up to this on the rest.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The same, with a cap on calls, for a model with no price.")
    ] = None,
    trace: arguments.Trace = False,
    langfuse: arguments.Langfuse = False,
    verbose: Annotated[
        bool, typer.Option("--verbose", "-v", help="Show every rule, metric, slice and case that did not pass.")
    ] = False,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Score suites, and apply their gates."""
    from tracegold_cli import output, runs
    from tracegold_eval import selection
    from tracegold_eval.gate import capped
    from tracegold_eval.history.compare import with_open_cases
    from tracegold_eval.models.spending import Cap
    from tracegold_eval.plan import RunOptions, can_be_recorded
    from tracegold_eval.reports import scorecard

    cap = None if max_cost is None and max_calls is None else Cap(max_cost, max_calls)
    if record + replay + bool(cap) > 1:
        raise InputError("Give only one of --record, --replay and a cap (--max-cost or --max-calls).")
    project = arguments.open_project(config)
    if draft is not None:
        _refuse_other_flags(context)
        raise typer.Exit(0 if _try_draft(project, draft, live, judge, as_json) else 1)
    floors = {"intent_accuracy": min_intent, "agent_accuracy": min_agent}
    options = RunOptions(
        dataset=dataset,
        tiers=arguments.split(tier),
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
        cap=cap,
        traced=trace or langfuse,
    )
    is_whole_gate = not (suites or live or provider or phase)
    # A cap of 0 only replays, so like a plain run it passes over what must be paid for.
    must_bound_all = cap and is_whole_gate and 0 not in (max_cost, max_calls) and not (test or dataset)
    capped.require_bounded(capped.passed_over(project) if must_bound_all else ())
    plans = selection.select_plans(project, suites or (), provider or (), phase, live, options)
    capped.require_bounded(plans if cap else ())
    if not plans:
        output.warn(["No suite or provider is live, so nothing was run."])
    if is_whole_gate and verbose:
        output.warn(selection.unstarted_warnings(project, plans))
    selection.set_baselines(plans, baseline)
    mirrors = runs.open_mirrors(trace, langfuse)
    if cap and any(plan.options.cap or can_be_recorded(plan.suite, plan.system) for plan in plans):
        output.note(f"Recorded answers are replayed. The cap on asking a model for the rest is {cap}.", "dim")
    batch = selection.Batch(project, plans, options, only_these=bool(suites or dataset or phase or live))
    all_arrived = True
    for plan, scored in batch.run(_score, lambda line: output.warn([line])):
        _publish(scored, plan.options.baseline, as_json, verbose, batch.has_ladder)
        all_arrived &= runs.send(scored, mirrors)
    left_out = capped.passed_over(project) if cap and is_whole_gate else []  # one may have proved to be live
    capped.require_bounded(left_out if must_bound_all else ())
    if batch.has_ladder and not as_json:
        for records in batch.by_suite().values():
            names = [each.provider or "default" for each in records]
            output.show([scorecard.side_by_side(list(map(with_open_cases, records)), names)])
    for each in batch.weakened_elsewhere():
        output.note(f"FAILED: `{each.suite}` got weaker since {base}: {each}.", "bold red")
    if batch.records and not as_json:
        verdict = scorecard.last_line(batch.records, [each.suite for each in batch.weakened_elsewhere()])
        verdict += f", without the live {', '.join(plan.name for plan in left_out)}" if left_out else ""
        verdict += "" if all_arrived else ", and the run was not mirrored in full"
        output.say(verdict, "bold green" if batch.passed else "bold red")
    if not batch.passed:
        raise typer.Exit(1)
    raise typer.Exit(0 if all_arrived else 3)


def _refuse_other_flags(context: typer.Context) -> None:
    given = {
        each.name for each in context.command.params if context.params[str(each.name)] not in (each.default, [], ())
    }
    if given - {"draft", "live", "judge", "as_json", "config"}:
        raise InputError("--draft runs in the draft's own suite, and goes only with --live, --judge and --json.")


def _try_draft(project: Project, name: str, live: bool, judge: bool, as_json: bool) -> bool:
    """Print how a draft fares today, and return whether it passes."""
    from tracegold_cli import output
    from tracegold_miner.drafts.scoring import try_draft

    result = try_draft(project, name, live, judge)
    did = result.attempts[-1].output if result.attempts else None
    summary = {"draft": result.name, "outcome": result.outcome, "why": result.why(), "output": did}
    output.result(as_json, summary, f"{result.name} {result.outcome}: {result.why()}".removesuffix(": "))
    return result.outcome == "passed"


def _publish(record: RunRecord, baseline: RunRecord | None, as_json: bool, verbose: bool, is_ladder: bool) -> None:
    from tracegold.render.sections import Section
    from tracegold_cli import output
    from tracegold_eval.history.compare import compare_runs
    from tracegold_eval.reports import ci, scorecard

    change = compare_runs(baseline, record) if baseline else None
    compared = scorecard.two_runs(change, baseline, record) if change and baseline else []
    ci.append_summary([*scorecard.full(record), *compared])
    for annotation in ci.annotations_for(record):
        print(annotation, file=sys.stderr)
    if as_json:
        output.json_line(record.summary() | ({"comparison": change.summary()} if change else {}))
        output.warn(record.warnings)
        return
    if verbose:
        saved = [Section(lines=[f"Saved as {record.path}"])] if record.path else []
        output.show([*scorecard.full(record), *compared, *saved], rows=_ROWS)
        return
    for line in scorecard.in_short(record):
        output.say(line)
    output.show([*scorecard.to_act_on(record, with_cases=not is_ladder), *compared], rows=_ROWS)


def lock(
    suites: Suites = None,
    test: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this case, which need not be open. A glob works.")
    ] = None,
    repeat: Annotated[
        int | None,
        typer.Option(min=1, metavar="K", help="A case must pass K times in a row: 20, or 5 where calls are paid for."),
    ] = None,
    judge: arguments.Judge = False,
    semantic: arguments.Semantic = False,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Lock the open or named cases that pass every time, so that they must go on passing."""
    from tracegold_cli import output
    from tracegold_eval import runner, selection
    from tracegold_eval.plan import RunOptions
    from tracegold_miner.datasets.writer import lock_cases

    project = arguments.open_project(config)
    options = RunOptions(tests=test or (), judge=judge, semantic=semantic, save=False)
    plans = selection.select_plans(project, suites or (), (), None, False, options)
    if test:
        plans = [plan for plan in plans if plan.cases]
        if not plans:
            raise InputError("--test names no case. `tracegold cases` lists them.")
    for plan in plans:
        with output.progress("Scoring"), redirect_stdout(sys.stderr):
            found = runner.find_fixed(plan, repeat)
        if plan.left_out:
            output.warn([selection.mark_live(plan)])
            continue
        output.warn(found.warnings)
        lock_cases(project, plan.name, found.fixed)
        if as_json:
            output.json_line({"suite": plan.name, "locked": found.fixed, "open": found.not_fixed})
        elif plan.cases or suites or test:
            left = "not locked" if test else "still open"
            line = f"{plan.name}: locked {counted(len(found.fixed), 'case')}; {found.not_fixed} {left}."
            line += f" Commit {files.shown(plan.dataset_path)}." if found.fixed else ""
            line += " A case with a rubric is locked only with --judge." if found.awaits_judge else ""
            output.say(line)
        else:
            output.say(f"{plan.name}: no case is open.")


def allow(
    base: Annotated[str, typer.Option(metavar="REF", help="The git ref that `run --base` compares with.")],
    reason: arguments.Reason,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Record that exactly the present weakenings of the gate are meant, so that `run --base` passes."""
    from tracegold.decisions import CaseChange
    from tracegold_cli import output
    from tracegold_eval.gate import weakening
    from tracegold_eval.reports import scorecard
    from tracegold_miner.datasets.upkeep import CaseEditor
    from tracegold_miner.report.terminal import to_commit

    project = arguments.open_project(config)
    editor = CaseEditor(project, reviewer, reason)
    new = [each for each in weakening.find_weakenings(project, base) if each.allowed_by is None]
    editor.record([CaseChange(action="allow", suite=each.suite, subject=str(each), was=each.key) for each in new])
    allowed = [asdict(each) | {"allowed_by": editor.reviewer, "reason": reason} for each in new]
    if as_json:
        output.json_line({"allowed": allowed})
    elif allowed:
        output.show([scorecard.weakenings(allowed), to_commit(editor.changed_files())])
    else:
        output.say(f"Nothing that got weaker since {base} is left to allow.")
