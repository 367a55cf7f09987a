"""`review`, `promote`, `reject`, `check`, and `drafts` with its commands."""

from __future__ import annotations

import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from tracegold.errors import InputError
from tracegold.util.text import counted
from tracegold_cli import arguments

if TYPE_CHECKING:
    from tracegold.project import Project
    from tracegold_miner.review.session import ReviewSession

Ids = Annotated[list[str], typer.Argument(metavar="ID...", help="Drafts' ids, or their first characters.")]


def _session(project: Project, reviewer: str | None) -> ReviewSession:
    from tracegold_miner.review.session import ReviewSession

    return ReviewSession(project, reviewer)


def _report(session: ReviewSession, as_json: bool = False) -> None:
    from tracegold_cli import output
    from tracegold_miner.report import terminal

    output.result(as_json, terminal.decided(session), terminal.session(session))


def review(
    second: Annotated[
        bool, typer.Option("--second", help="Label a sample of cases blind, to measure agreement.")
    ] = False,
    suite: arguments.Suite = None,
    group: Annotated[str | None, typer.Option(metavar="KEY", help="Only the drafts of this cause.")] = None,
    sample: Annotated[int, typer.Option(min=0, metavar="N", help="Cases for --second; 0 only reports.")] = 30,
    reviewer: arguments.Reviewer = None,
    config: arguments.Config = None,
) -> None:
    """Decide on the pending drafts, one key for each. Press ? inside for the keys."""
    from tracegold_cli import output

    project = arguments.open_project(config)
    if not (sys.stdin.isatty() and sys.stdout.isatty()) and not (second and sample == 0):
        raise InputError(
            "review needs a terminal. In a script, use `tracegold drafts`, `tracegold promote` and `tracegold reject`."
        )
    session = _session(project, reviewer)
    if second:
        _second_opinion(project, suite, session.reviewer, sample)
        return
    from tracegold.usercode.calling import screen_kept_visible
    from tracegold_miner.review.screen import Reviewer

    drafts, problems = session.queue(suite)
    if group and not (drafts := [each for each in drafts if each.group.key.startswith(group)]):
        raise InputError(f"No pending draft is of the group `{group}`. `tracegold drafts --json` gives each one's key.")
    app = Reviewer(session, drafts, problems)
    with screen_kept_visible():  # a draft may still be being scored when the summary is printed
        if drafts:
            app.run()
        _report(session)
    output.warn(problems)
    raise typer.Exit(2 if app.return_code else 0)


def _second_opinion(project: Project, suite: str | None, reviewer: str, sample: int) -> None:
    from tracegold_cli import output
    from tracegold_miner.report import terminal
    from tracegold_miner.review.second_opinions import SecondReview
    from tracegold_miner.review.second_screen import SecondReviewer

    suites = list(dict.fromkeys(signal.suite for signal in project.config.signals)) or list(project.config.suites)
    if suite is None and len(suites) != 1:
        raise InputError(
            f"Say which suite to label, with --suite: {', '.join(project.config.suites) or 'there are none'}."
        )
    second = SecondReview(project, suite or suites[0], reviewer, sample)
    if second.cases:
        SecondReviewer(second).run()
    elif sample:
        output.warn([f"{reviewer} has accepted or labelled all of these cases. Another person can, with --reviewer."])
    output.show(terminal.second_opinions(second))


def promote(
    ids: Ids,
    message: Annotated[str | None, typer.Option(metavar="TEXT", help="Other words for the case.")] = None,
    expected: Annotated[
        str | None,
        typer.Option(metavar="LABELS", help="a,b or tool(key='value') or dimension=label or a {YAML: mapping}."),
    ] = None,
    rubric: Annotated[
        str | None, typer.Option(metavar="TEXT", help="For an agent: what a judge should find that it did.")
    ] = None,
    suite: Annotated[str | None, typer.Option(metavar="NAME", help="Another suite of the same kind.")] = None,
    reason: arguments.Note = None,
    guards: Annotated[
        bool, typer.Option("--guards", help="Add their guards too: right routes that a careless fix would break.")
    ] = False,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Make drafts into cases. A case is open if it fails today, and locked if it passes."""
    from tracegold_cli import output
    from tracegold_miner.review import edits

    session = _session(arguments.open_project(config), reviewer)
    drafts = session.find(ids, None if message or expected or rubric else "accepted")
    if message is not None and (len(ids) > 1 or not message.strip()):
        raise InputError("--message takes some words, for one draft.")
    if rubric is not None and not rubric.strip():
        raise InputError("--rubric takes some words.")
    changed = [edits.with_flags(session.project, draft, message, expected, suite, rubric) for draft in drafts]
    accepted = session.accept(changed, reason).drafts
    if guards:
        waiting = session.guards_of(ids)
        accepted = [*accepted, *session.accept(waiting).drafts]
        output.warn([] if waiting else ["No guard of these drafts waits for a decision."])
    _report(session, as_json)
    output.warn(session.broken_guards(accepted))


def reject(
    ids: Ids,
    reason: Annotated[str | None, typer.Option(metavar="TEXT", help="Why. It is committed.")] = None,
    router_was_right: Annotated[
        bool,
        typer.Option("--router-was-right", help="In place of --reason. It is drafted for the agent suite instead."),
    ] = False,
    tool: Annotated[
        str | None, typer.Option(metavar="NAME", help="With --router-was-right: the tool that should have run.")
    ] = None,
    group: Annotated[
        bool, typer.Option("--group", help="Their whole groups, which are then never drafted again.")
    ] = False,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Turn drafts down, so that they never return."""
    if router_was_right == (reason is not None):
        raise InputError("Give either --reason or --router-was-right.")
    if tool is not None and not router_was_right:
        raise InputError("--tool goes with --router-was-right.")
    session = _session(arguments.open_project(config), reviewer)
    drafts = session.groups_of(ids) if group else session.find(ids, "rejected")
    if reason is None:
        session.side_with_router(drafts, tool, group)
    else:
        session.reject(drafts, reason, group)
    _report(session, as_json)


def check(
    staged: Annotated[
        bool, typer.Option("--staged", help="Only what the next commit changes. For a pre-commit hook.")
    ] = False,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Check that datasets and decisions are valid, and hold no personal data."""
    from tracegold_cli import output
    from tracegold_miner.datasets.check import Checker
    from tracegold_miner.sanitise.sanitiser import Sanitiser

    project = arguments.open_project(config)
    checker = Checker(project, Sanitiser(project), staged)
    problems = checker.problems()
    if as_json:
        found, warnings = ([each._asdict() for each in listed] for listed in (problems, checker.warnings))
        output.json_line({"passed": not problems, "cases": checker.searched, "problems": found, "warnings": warnings})
    else:
        for problem in problems:
            output.say(str(problem))
        output.warn([str(each) for each in checker.warnings])
        warned = f", {counted(len(checker.warnings), 'warning')}" if checker.warnings else ""
        output.say(f"Checked {counted(checker.searched, 'case')}: {counted(len(problems), 'problem')}{warned}.")
    raise typer.Exit(1 if problems else 0)


drafts_app = typer.Typer(rich_markup_mode=None)
Identity = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your private key. By default, ~/.config/tracegold/identity.txt.")
]


@drafts_app.callback(invoke_without_command=True)
def drafts(context: typer.Context, as_json: arguments.Json = False, config: arguments.Config = None) -> None:
    """List the pending drafts, prune them, or move them between machines, encrypted."""
    arguments.chosen.config = config or arguments.chosen.config
    if context.invoked_subcommand:
        return
    from tracegold_cli import output
    from tracegold_miner.drafts.store import Drafts
    from tracegold_miner.report import terminal
    from tracegold_miner.review.edits import reassessed

    project = arguments.open_project(config)
    stored, damaged = Drafts(project).pending()
    pending = [reassessed(project, draft) for draft in stored]
    if as_json:
        output.json_line([draft.summary() for draft in pending])
    else:
        output.show([terminal.waiting(pending)])
        output.say("Next: `tracegold review`, or `tracegold promote ID`." if pending else "Next: `tracegold mine`.")
    output.warn(damaged)


@drafts_app.command()
def prune(
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list them.")] = False,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Remove the pending drafts whose fault is gone."""
    from tracegold_cli import output
    from tracegold_miner.drafts import scoring
    from tracegold_miner.report import terminal

    project = arguments.open_project(config)
    gone, damaged = scoring.prune(project, dry_run)
    title = f"{'Would remove' if dry_run else 'Removed'} {counted(len(gone), 'draft')} whose fault is gone"
    table = replace(terminal.waiting(gone), title=title)
    output.result(as_json, {"pruned": [draft.id for draft in gone]}, [table], rows=40)
    output.warn(damaged)


@drafts_app.command()
def keygen(identity: Identity = None, as_json: arguments.Json = False) -> None:
    """Make your key for opening packs, and print its public half."""
    from tracegold_cli import output
    from tracegold_miner.drafts import packs

    path = identity or packs.default_identity()
    public, is_new = packs.keygen(path)
    output.note(
        f"{'Wrote your private key to' if is_new else 'You already have a key, in'} {path}. "
        "Add this to `drafts.recipients`:"
    )
    output.result(as_json, {"recipient": public, "identity": str(path)}, public)


@drafts_app.command()
def pack(
    file: Annotated[Path, typer.Argument(metavar="FILE")],
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Encrypt the pending drafts and the report of `mine` to the config's recipients."""
    from tracegold.render.sections import Section
    from tracegold_cli import output, output_files
    from tracegold_eval.reports import ci
    from tracegold_miner.drafts import packs

    project = arguments.open_project(config)
    output_files.prepare(project, file)
    count, damaged = packs.pack(project, file)
    advice = "Download the artifact of this run, and open it with: tracegold drafts unpack"
    ci.append_summary([Section(f"A pack with {counted(count, 'draft')} is waiting", [f"{advice} {file.name}"])])
    output.result(as_json, {"packed": count}, f"Packed {counted(count, 'draft')} into {file}.")
    output.warn(damaged)


@drafts_app.command()
def unpack(
    packed: Annotated[list[Path], typer.Argument(metavar="FILE...")],
    identity: Identity = None,
    max_drafts: arguments.MaxDrafts = 50,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Merge packs into drafts/, and show what their job found. Decided drafts are skipped, and local ones are kept."""
    from tracegold.util import files
    from tracegold_cli import output
    from tracegold_miner.drafts import packs
    from tracegold_miner.drafts.store import Drafts

    project = arguments.open_project(config)
    counts, report = packs.unpack(project, packed, identity or packs.default_identity(), max_drafts)
    if as_json:
        output.json_line(counts)
        return
    if report:
        output.show(report.sections)
        output.say(f"The page: {files.shown(packs.page_file(project))}")
    fates = {"decided": "already decided", "kept": "already here", "withheld": "over a cause's quota or --max-drafts"}
    others = "".join(f", {counts[key]} {fate}" for key, fate in fates.items() if counts[key])
    next_step = " Next: `tracegold review`." if Drafts(project).ids() else ""
    output.say(f"{counted(counts['added'], 'draft')} added{others}.{next_step}")
