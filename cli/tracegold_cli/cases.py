"""`cases` with its commands, and `import`, `export` and `classify`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegold.errors import InputError, ServiceError
from tracegold.util import files
from tracegold.util.text import counted
from tracegold_cli import arguments

if TYPE_CHECKING:
    from tracegold_miner.datasets.upkeep import CaseEditor

cases_app = typer.Typer(rich_markup_mode=None, help="List the cases, and keep them up to date.")
Name = Annotated[str, typer.Argument(metavar="NAME")]
Old = Annotated[str, typer.Argument(metavar="OLD")]
New = Annotated[str, typer.Argument(metavar="NEW")]


@cases_app.callback(invoke_without_command=True)
@cases_app.command("list")
def list_(
    context: typer.Context,
    suite: arguments.Suite = None,
    status: Annotated[Literal["active", "open", "locked", "skipped"] | None, typer.Option(help="Only these.")] = None,
    tier: arguments.Tiers = None,
    slices: arguments.Slices = None,
    test: arguments.Tests = None,
    expects: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only cases that expect this category, label or tool.")
    ] = None,
    contains: Annotated[str | None, typer.Option(metavar="TEXT", help="Only cases whose input has this text.")] = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """List the cases. `tracegold cases` alone does the same."""
    arguments.chosen.config = config or arguments.chosen.config
    if context.invoked_subcommand:
        return
    from tracegold.cases import labels_in, main_text
    from tracegold.dataset_file import existing_cases
    from tracegold_cli import output
    from tracegold_eval.plan import RunOptions
    from tracegold_miner.datasets.upkeep import own_suites
    from tracegold_miner.report import datasets

    project = arguments.open_project(config)
    chosen = RunOptions(tiers=arguments.split(tier), slices=slices or (), tests=test or ())
    found = [
        (name, case)
        for name in own_suites(project, suite)
        for case in filter(chosen.selects, existing_cases(project, name))
        if status in (None, case.status, "skipped" if case.metadata.get("skip") else None)
        and expects in (None, *(labels_in(case.expected_output) or ()))
        and (contains or "").casefold() in main_text(case.inputs).casefold()
    ]
    if as_json:
        output.json_line([{"suite": name, "line": it.line, "status": it.status, **it.written()} for name, it in found])
    else:
        output.show([datasets.listing(found)])


def _editor(config: Path | None, reviewer: str | None, reason: str | None, suite: str | None) -> CaseEditor:
    from tracegold_miner.datasets.upkeep import CaseEditor

    return CaseEditor(arguments.open_project(config), reviewer, reason, suite)


def _report(editor: CaseEditor, as_json: bool) -> None:
    from tracegold_cli import output
    from tracegold_miner.report import datasets

    done = [each.model_dump(exclude_none=True) for each in editor.done]
    summary = {"decisions": done, "files": list(map(files.shown, editor.changed_files()))}
    output.result(as_json, summary, datasets.kept(editor), rows=40)


@cases_app.command()
def relabel(
    name: Name,
    expected: Annotated[
        str, typer.Option(metavar="LABELS", help="JSON, or a,b or tool(key='value') or dimension=label.")
    ],
    reason: arguments.Reason,
    suite: arguments.Suite = None,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Change what a case expects."""
    editor = _editor(config, reviewer, reason, suite)
    editor.relabel(name, expected)
    _report(editor, as_json)


@cases_app.command()
def rename(
    old: Old,
    new: New,
    reason: arguments.Note = None,
    suite: arguments.Suite = None,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Give a case another name."""
    editor = _editor(config, reviewer, reason, suite)
    editor.rename(old, new)
    _report(editor, as_json)


@cases_app.command()
def retire(
    names: Annotated[list[str], typer.Argument(metavar="NAME...")],
    reason: arguments.Reason,
    suite: arguments.Suite = None,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Take cases out for good. They are not mined again."""
    editor = _editor(config, reviewer, reason, suite)
    editor.retire(names)
    _report(editor, as_json)


@cases_app.command("rename-category")
def rename_category(
    old: Old,
    new: New,
    reason: arguments.Note = None,
    suite: arguments.Suite = None,
    reviewer: arguments.Reviewer = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Rename a routing category or a classification label, in every dataset and pending draft."""
    from tracegold_cli import output
    from tracegold_miner.report import datasets

    editor = _editor(config, reviewer, reason, suite)
    editor.rename_category(old, new)
    _report(editor, as_json)
    output.warn(datasets.left_in_config(editor.project, old))


@cases_app.command()
def resolve(
    prefer: Annotated[
        Literal["ours", "theirs"] | None, typer.Option(help="Which side wins where both changed one part of a case.")
    ] = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Resolve git's merge conflicts in datasets, decisions and recordings, keeping the cases of both sides."""
    from tracegold_cli import output
    from tracegold_miner.datasets import merge
    from tracegold_miner.report.terminal import to_commit

    paths = merge.resolve(arguments.open_project(config), prefer)
    shown = [to_commit(paths)] if paths else "git has no conflict in a dataset, a recording or the decisions."
    output.result(as_json, {"files": list(map(files.shown, paths))}, shown)


@cases_app.command()
def health(
    suite: arguments.Suite = None,
    open_days: Annotated[int, typer.Option(min=0, metavar="N", help="Report cases open for this long.")] = 30,
    traffic: Annotated[
        bool, typer.Option("--traffic", help="Also read the log, for requests that no case resembles.")
    ] = False,
    source: arguments.Source = None,
    since: arguments.Since = None,
    until: arguments.Until = None,
    dates: arguments.Dates = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Find near-duplicates, doubtful labels, stale cases and gaps. It changes nothing, and fails nothing."""
    from tracegold_cli import output
    from tracegold_miner.datasets.health import examine
    from tracegold_miner.report import datasets
    from tracegold_miner.sources.open_log import find_log

    project = arguments.open_project(config)
    log = find_log(project, source, dates=dates) if traffic or source or since or until else None
    found = examine(project, suite, open_days, log, arguments.window(since, until))
    output.result(as_json, found.summary(), datasets.health(found), rows=40)
    output.warn(found.warnings)


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, JSON or YAML, or another tool's tests.")],
    suite: Annotated[str, typer.Option(metavar="NAME", help="The suite that gets the cases.")],
    mapping: arguments.Map = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Import the valid rows even if others are not.")
    ] = False,
    encoding: arguments.Encoding = None,
    delimiter: arguments.Delimiter = None,
    sheet: arguments.Sheet = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Bring in a labelled set as cases, sanitised, and without its duplicates."""
    from tracegold_cli import output
    from tracegold_miner.datasets.import_export import import_cases
    from tracegold_miner.sources.open_log import file_source

    project = arguments.open_project(config)
    settings = file_source(str(file), **arguments.file_settings(None, delimiter, encoding=encoding, sheet=sheet))
    result = import_cases(project, suite, file, arguments.pairs(mapping), settings, skip_invalid)
    if as_json:
        output.json_line(vars(result))
        return
    output.warn(f"duplicate: {line}" for line in result.duplicates[:20])
    output.warn(f"duplicate with other labels: {line}" for line in result.conflicts[:20])
    output.warn(f"invalid: {line}" for line in result.invalid[:20])
    if result.changed_expectations:
        places = ", ".join(result.changed_expectations)
        output.warn([f"Personal data was replaced in the expectation, so check what it now asks for: {places}."])
    if result.unused:
        named = ", ".join(f"{name} ({count:,})" for name, count in result.unused.items())
        output.warn([f"A case has no place for: {named}. To keep a column, add --map metadata.NAME=COLUMN."])
    output.say(
        f"Added {counted(result.added, 'case')} to {files.shown(project.dataset_path(suite))}. Left out "
        f"{counted(len(result.duplicates) + len(result.conflicts), 'duplicate')} "
        f"and {counted(len(result.invalid), 'invalid row')}."
    )
    if result.added:
        output.say(
            f"Personal data was replaced in {counted(result.sanitised, 'row')}. "
            "Detection misses some: read the cases before you commit them."
        )


def export(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A .jsonl or .csv file, or - for JSON Lines on screen.")],
    suite: Annotated[str, typer.Option(metavar="NAME", help="The suite whose cases to write.")],
    config: arguments.Config = None,
) -> None:
    """Write a suite's cases as JSON Lines, or as CSV that is safe to open in a spreadsheet."""
    from tracegold.dataset_file import read_dataset
    from tracegold_cli import output, output_files
    from tracegold_miner.datasets import import_export

    project, suffix = arguments.open_project(config), file.suffix.lower()
    if str(file) != "-" and suffix not in (".csv", ".jsonl", ".ndjson"):
        raise InputError(f"{files.shown(file)}: the name must end in .jsonl or .csv, which says how to write it.")
    output_files.prepare(project, None if str(file) == "-" else file)
    cases = read_dataset(project, suite).cases
    data = import_export.as_csv(cases, project.suite(suite)) if suffix == ".csv" else import_export.as_json_lines(cases)
    if str(file) == "-":
        sys.stdout.buffer.write(data)
    else:
        files.write(file, data)
        output.say(f"Wrote {counted(len(cases), 'case')} to {files.shown(file)}.")


def classify(
    suite: Annotated[str, typer.Argument(metavar="SUITE")],
    source: Annotated[str, typer.Argument(metavar="SOURCE|FILE")],
    out: Annotated[
        str, typer.Option(metavar="FILE|URL", help="A SQLite file, a .jsonl file or a database URL.")
    ] = "classifications.db",
    provider: Annotated[str | None, typer.Option(metavar="NAME", help="One of the suite's providers.")] = None,
    since: arguments.Since = None,
    until: arguments.Until = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N rows.")] = None,
    max_concurrency: arguments.Concurrency = None,
    mapping: arguments.Map = None,
    dates: arguments.Dates = None,
    encoding: arguments.Encoding = None,
    delimiter: arguments.Delimiter = None,
    sheet: arguments.Sheet = None,
    table: arguments.Table = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Label rows with a suite's classifier. It stores ids and answers, not the text, and resumes where it stopped."""
    from tracegold.usercode.calling import run_to_end, silenced
    from tracegold_cli import output, output_files
    from tracegold_eval.classification.classify import Labeller, open_store
    from tracegold_eval.plan import RunOptions
    from tracegold_miner.sanitise.sanitiser import Sanitiser
    from tracegold_miner.sources import open_log

    project = arguments.open_project(config)
    settings = arguments.file_settings(mapping, delimiter, dates=dates, encoding=encoding, sheet=sheet, table=table)
    log = open_log.find_log(project, source, **settings)
    file = output_files.sqlite_file(out, Path(), "--out") if "://" in out else Path(out)
    output_files.prepare(project, file, unreviewed=[file], log=log)
    labeller = Labeller(
        project, suite, RunOptions(provider=provider, max_concurrency=max_concurrency), Sanitiser(project).clean
    )
    rows = open_log.Rows(project, log, arguments.window(since, until, limit))
    with open_store(out, labeller.key, output.note) as store, output.progress("Classifying") as bar, silenced():
        totals = run_to_end(labeller.label(map(open_log.to_classify, rows), store, lambda: bar.advance(1, None)))
    counts = {key: totals.outcomes[key] for key in ("classified", "already_done", "repeated_id", "errored")}
    counts["unreadable"] = rows.unreadable
    read = sum(counts.values())
    listed = ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in counts.items())
    spent = "" if totals.cost_usd is None else f" It cost ${totals.cost_usd:.4f}."
    output.result(as_json, {"read": read, **counts, "cost_usd": totals.cost_usd}, f"Read {read:,}: {listed}.{spent}")
    output.warn(rows.verdict())
    if totals.errors:
        raised = ", ".join(f"{name} ({n:,})" for name, n in totals.errors.most_common())
        problem = f"The classifier raised {raised}. Run it again to retry those rows."
        if labeller.live or counts["errored"] > counts["classified"] + counts["already_done"]:
            raise (ServiceError if labeller.live else InputError)(problem)
        output.warn([problem])
