"""`import`, `export` and `classify`."""

from __future__ import annotations

from pathlib import Path
from typing import Annotated

import typer

from tracegold.errors import InputError, ServiceError
from tracegold_cli import arguments as a


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A table, JSON or YAML, or another tool's tests.")],
    suite: Annotated[str, typer.Option(metavar="NAME", help="The suite that gets the cases.")],
    mapping: a.Map = None,
    skip_invalid: Annotated[
        bool, typer.Option("--skip-invalid", help="Import the valid rows even if others are not.")
    ] = False,
    encoding: a.Encoding = None,
    delimiter: a.Delimiter = None,
    sheet: a.Sheet = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Bring in a labelled set as cases, sanitised, and without its duplicates."""
    from tracegold.util import files
    from tracegold.util.text import counted
    from tracegold_cli import output
    from tracegold_miner.curation.exchange.importing import import_cases
    from tracegold_miner.sources.opening import file_source

    project = a.open_project(config)
    settings = file_source(str(file), **a.file_settings(None, delimiter, encoding=encoding, sheet=sheet))
    result = import_cases(project, suite, file, a.pairs(mapping), settings, skip_invalid)
    if as_json:
        output.json_line(vars(result))
        return
    left_out = {
        "duplicate": result.duplicates,
        "duplicate with other labels": result.conflicts,
        "invalid": result.invalid,
    }
    output.warn(f"{kind}: {line}" for kind, lines in left_out.items() for line in lines[:20])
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
    config: a.Config = None,
) -> None:
    """Write a suite's cases as JSON Lines, or as CSV that is safe to open in a spreadsheet."""
    import sys

    from tracegold.datasets.reader import read_dataset
    from tracegold.util import files
    from tracegold.util.text import counted
    from tracegold_cli import output, output_files
    from tracegold_miner.curation.exchange import exporting

    project, suffix = a.open_project(config), file.suffix.lower()
    if str(file) != "-" and suffix not in (".csv", ".jsonl", ".ndjson"):
        raise InputError(f"{files.shown(file)}: the name must end in .jsonl or .csv, which says how to write it.")
    output_files.prepare(project, None if str(file) == "-" else file)
    cases = read_dataset(project, suite).cases
    data = exporting.as_csv(cases, project.suite(suite)) if suffix == ".csv" else exporting.as_json_lines(cases)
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
    since: a.Since = None,
    until: a.Until = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only the newest N rows.")] = None,
    max_concurrency: a.Concurrency = None,
    mapping: a.Map = None,
    dates: a.Dates = None,
    encoding: a.Encoding = None,
    delimiter: a.Delimiter = None,
    sheet: a.Sheet = None,
    table: a.Table = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Label rows with a suite's classifier. It stores ids and answers, not the text, and resumes where it stopped."""
    from tracegold.usercode.callables import run_to_end
    from tracegold.usercode.silence import silenced
    from tracegold_cli import output, output_files
    from tracegold_eval.classify.labeller import Labeller
    from tracegold_eval.classify.stores import open_store
    from tracegold_eval.plan.options import RunOptions
    from tracegold_miner.sanitise.sanitiser import Sanitiser
    from tracegold_miner.sources import peeking
    from tracegold_miner.sources.opening import find_log

    project = a.open_project(config)
    log = find_log(
        project, source, **a.file_settings(mapping, delimiter, dates=dates, encoding=encoding, sheet=sheet, table=table)
    )
    file = output_files.sqlite_file(out, Path(), "--out") if "://" in out else Path(out)
    output_files.prepare(project, file, unreviewed=[file], log=log)
    labeller = Labeller(
        project, suite, RunOptions(provider=provider, max_concurrency=max_concurrency), Sanitiser(project).clean
    )
    rows = peeking.Rows(project, log, a.window(since, until, limit))
    with open_store(out, labeller.key, output.note) as store, output.progress("Classifying") as bar, silenced():
        totals = run_to_end(labeller.label(map(peeking.to_classify, rows), store, lambda: bar.advance(1, None)))
    counts = {key: totals.outcomes[key] for key in ("classified", "already_done", "repeated_id", "errored")} | {
        "unreadable": rows.unreadable
    }
    spent = "" if totals.cost_usd is None else f" It cost ${totals.cost_usd:.4f}."
    said = (
        f"Read {sum(counts.values()):,}: "
        + ", ".join(f"{n:,} {key.replace('_', ' ')}" for key, n in counts.items())
        + f".{spent}"
    )
    output.json_line({"read": sum(counts.values()), **counts, "cost_usd": totals.cost_usd}) if as_json else output.say(
        said
    )
    output.warn(rows.verdict())
    if totals.errors:
        problem = (
            "The classifier "
            f"raised {', '.join(f'{name} ({n:,})' for name, n in totals.errors.most_common())}. "
            "Run it again to retry those rows."
        )
        if labeller.live or counts["errored"] > counts["classified"] + counts["already_done"]:
            raise (ServiceError if labeller.live else InputError)(problem)
        output.warn([problem])
