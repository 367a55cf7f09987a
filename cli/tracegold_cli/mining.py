"""`peek`, `mine` and `sanitise`."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from tracegold.errors import InputError
from tracegold_cli import arguments as a


def peek(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE|FILE]", help="A source, a file, a glob, a folder or -.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to print; 0 for all.")] = 10,
    since: a.Since = None,
    until: a.Until = None,
    mapping: a.Map = None,
    dates: a.Dates = None,
    encoding: a.Encoding = None,
    delimiter: a.Delimiter = None,
    sheet: a.Sheet = None,
    table: a.Table = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Print interactions as tracegold reads them. They are raw, and not sanitised."""
    from tracegold_cli import output
    from tracegold_miner.sources import peeking
    from tracegold_miner.sources.opening import find_log

    project = a.open_project(config, optional=True)
    log = find_log(
        project, source, **a.file_settings(mapping, delimiter, dates=dates, encoding=encoding, sheet=sheet, table=table)
    )
    rows = peeking.Rows(project, log, a.window(since, until), limit or None)
    for row in rows:
        output.json_line(peeking.as_json(row)) if as_json else output.show([peeking.as_section(row)])
    warnings = rows.verdict()
    for line in rows.how():
        output.note(line)
    output.warn(warnings)


def mine(
    source: a.Source = None,
    since: a.Since = None,
    until: a.Until = None,
    limit: a.Limit = None,
    max_drafts: a.MaxDrafts = 50,
    workers: a.Workers = None,
    scheduler: a.Scheduler = None,
    outcomes: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each row's id and outcome here.")] = None,
    findings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each finding here: its row's id and its group.")
    ] = None,
    html: a.Html = None,
    counts_only: a.CountsOnly = False,
    dates: a.Dates = None,
    encoding: a.Encoding = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Read a log, name the causes of its faults, and draft sanitised cases."""
    from tracegold.util import files
    from tracegold_cli import bridge, output, output_files
    from tracegold_eval.reports import github
    from tracegold_miner.pipeline import mining
    from tracegold_miner.report import overview
    from tracegold_miner.sources.opening import find_log

    project = a.open_project(config)
    log, window = find_log(project, source, dates=dates, encoding=encoding), a.window(since, until, limit)
    unreviewed = [outcomes, findings, None if counts_only else html]
    output_files.prepare(project, outcomes, findings, html, unreviewed=unreviewed, log=log)
    with output.progress("Mining") as bar:
        options = mining.MineOptions(
            window,
            max_drafts,
            workers,
            scheduler,
            outcomes,
            bridge.scorer(project, confirm=False),
            bar.advance,
            findings,
            bar.rename,
            output.note,
            bridge.model_loader(project),
            illustrated=bool(html) and not counts_only,
            counts_only=counts_only,
        )
        mined = mining.mine(project, log, options)
    github.append_summary([overview.counts(mined)])
    if html:
        from tracegold_miner.report.page import mining_page

        files.write(html, mining_page(project.config.project, mined, counts_only))
    if as_json:
        output.json_line(mined.summary(counts_only))
    else:
        output.show([overview.counts(mined)] if counts_only else overview.mining(mined), rows=15)
        output.say(overview.next_step(mined))
    output.warn(mined.warnings)


def _with_keys_whole(lines: Iterator[bytes]) -> Iterator[bytes]:
    """A private key's lines as one, since its body is known only by the line above it."""
    for line in lines:
        parts = [line]
        if b"-----BEGIN" in line and b"PRIVATE KEY" in line:
            while b"-----END" not in parts[-1] and (following := next(lines, None)):
                parts.append(following)
        yield b"".join(parts)


def sanitise(as_json: a.Json = False, config: a.Config = None) -> None:
    """Sanitise standard input, line by line. With --json, each line is {"text": …}."""
    import itertools
    import json

    from tracegold.util.text import printable, well_formed
    from tracegold_miner.sanitise.sanitiser import Sanitiser

    def text_of(line: bytes, number: int) -> str:
        try:
            return well_formed(json.loads(line)["text"] if as_json else line.decode("utf-8-sig").rstrip("\r\n"))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            wanted = 'one {"text": …} object' if as_json else "UTF-8 text"
            raise InputError(f"standard input:{number}: each line should be {wanted}.") from None

    sanitiser = Sanitiser(a.open_project(config, optional=True))
    given = sys.stdin.buffer if as_json else _with_keys_whole(sys.stdin.buffer)
    lines = ((line, number) for number, line in enumerate(given, 1) if line.strip() or not as_json)
    while batch := [text_of(*each) for each in itertools.islice(lines, 1 if sys.stdin.isatty() else 256)]:
        for text, spans in sanitiser.lines(batch):
            plain = printable(text) if sys.stdout.isatty() else text
            print(
                json.dumps({"text": text, "spans": [span._asdict() for span in spans]}) if as_json else plain,
                flush=True,
            )
