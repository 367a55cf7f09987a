"""`peek`, `mine`, `impact` and `sanitise`."""

from __future__ import annotations

import itertools
import json
import signal
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

from tracegold.errors import InputError
from tracegold.util import files
from tracegold.util.text import printable, well_formed
from tracegold_cli import arguments


def peek(
    source: Annotated[
        str | None, typer.Argument(metavar="[SOURCE|FILE]", help="A source, a file, a glob, a folder or -.")
    ] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to print; 0 for all.")] = 10,
    since: arguments.Since = None,
    until: arguments.Until = None,
    mapping: arguments.Map = None,
    dates: arguments.Dates = None,
    encoding: arguments.Encoding = None,
    delimiter: arguments.Delimiter = None,
    sheet: arguments.Sheet = None,
    table: arguments.Table = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Print interactions as tracegold reads them. They are raw, and not sanitised."""
    from tracegold_cli import output
    from tracegold_miner.sources import open_log

    project = arguments.open_project(config, optional=True)
    settings = arguments.file_settings(mapping, delimiter, dates=dates, encoding=encoding, sheet=sheet, table=table)
    log = open_log.find_log(project, source, **settings)
    rows = open_log.Rows(project, log, arguments.window(since, until), limit or None)
    shown = None
    for row in rows:
        if as_json:
            output.json_line(open_log.as_json(row))
        else:
            output.show([open_log.as_section(row, shown)])
            shown = row.setup or shown
    warnings = rows.verdict()
    for line in rows.how():
        output.note(line)
    output.warn(warnings)


def mine(
    source: arguments.Source = None,
    since: arguments.Since = None,
    until: arguments.Until = None,
    limit: arguments.Limit = None,
    min_rows: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="If --since leaves fewer rows, read the newest N.")
    ] = None,
    max_drafts: arguments.MaxDrafts = 50,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    outcomes: Annotated[Path | None, typer.Option(metavar="FILE", help="Write each row's id and outcome here.")] = None,
    findings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each finding here: its row's id and its group.")
    ] = None,
    html: arguments.Html = None,
    counts_only: arguments.CountsOnly = False,
    dates: arguments.Dates = None,
    encoding: arguments.Encoding = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Read a log, name the causes of its faults, and draft sanitised cases."""
    from tracegold_cli import output, output_files
    from tracegold_eval.reports import ci
    from tracegold_miner.drafts import packs
    from tracegold_miner.mine import MineOptions, mine_log
    from tracegold_miner.report import nightly, terminal
    from tracegold_miner.report.page import mining_page
    from tracegold_miner.scan.workers import Workers
    from tracegold_miner.sources.open_log import find_log, widened

    project = arguments.open_project(config)
    log = find_log(project, source, dates=dates, encoding=encoding)
    window = widened(project, log, arguments.window(since, until, limit), min_rows)
    unreviewed = [outcomes, findings, None if counts_only else html]
    output_files.prepare(project, outcomes, findings, html, unreviewed=unreviewed, log=log)
    with output.progress("Mining") as bar:
        options = MineOptions(
            window,
            max_drafts,
            Workers(workers, scheduler),
            outcomes,
            findings,
            on_progress=bar.advance,
            on_stage=bar.rename,
            on_notice=output.note,
            illustrated=bool(project.config.drafts.recipients or (html and not counts_only)),
            counts_only=counts_only,
        )
        mined = mine_log(project, log, options)
    in_counts = [terminal.counts(mined), nightly.news(project, mined)]
    ci.append_summary(in_counts)
    packs.keep_for_pack(project, nightly.report(project, mined))
    if html:
        files.write(html, mining_page(project.config.project, mined, counts_only))
    if as_json:
        output.json_line(mined.summary(counts_only))
    else:
        output.show(in_counts if counts_only else terminal.mining(mined), rows=15)
        output.say(terminal.next_step(mined))
    output.warn(mined.warnings)


def _with_keys_whole(lines: Iterator[bytes]) -> Iterator[bytes]:
    """Yield the lines, with those of a private key joined, since its body is known only by the line above it."""
    for line in lines:
        parts = [line]
        if b"-----BEGIN" in line and b"PRIVATE KEY" in line:
            while b"-----END" not in parts[-1] and (following := next(lines, None)):
                parts.append(following)
        yield b"".join(parts)


def sanitise(as_json: arguments.Json = False, config: arguments.Config = None) -> None:
    """Sanitise standard input, line by line. With --json, each line is {"text": …}."""
    from tracegold_miner.sanitise.sanitiser import Sanitiser

    def text_of(line: bytes, number: int) -> str:
        try:
            return well_formed(json.loads(line)["text"] if as_json else line.decode("utf-8-sig").rstrip("\r\n"))
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            wanted = 'one {"text": …} object' if as_json else "UTF-8 text"
            raise InputError(f"standard input:{number}: each line should be {wanted}.") from None

    sanitiser = Sanitiser(arguments.open_project(config, optional=True))
    given = sys.stdin.buffer if as_json else _with_keys_whole(sys.stdin.buffer)
    lines = ((line, number) for number, line in enumerate(given, 1) if line.strip() or not as_json)
    while batch := [text_of(*each) for each in itertools.islice(lines, 1 if sys.stdin.isatty() else 256)]:
        for text, spans in sanitiser.lines(batch):
            if as_json:
                print(json.dumps({"text": text, "spans": [span._asdict() for span in spans]}), flush=True)
            else:
                print(printable(text) if sys.stdout.isatty() else text, flush=True)


def impact(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to compare the working tree with.")],
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare this suite's classifier. By default, the router.")
    ] = None,
    source: arguments.Source = None,
    since: arguments.Since = None,
    until: arguments.Until = None,
    limit: arguments.Limit = None,
    workers: arguments.Workers = None,
    scheduler: arguments.Scheduler = None,
    max_broken: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Exit with 1 if more rows and cases are broken.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most calls to the two versions together.")
    ] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Draft guard cases from the broken rows.")] = False,
    max_drafts: arguments.MaxDrafts = 50,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the summary as a pull-request comment too.")
    ] = None,
    html: arguments.Html = None,
    counts_only: arguments.CountsOnly = False,
    dates: arguments.Dates = None,
    encoding: arguments.Encoding = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Replay a log through the router at REF and today's, and count the rows fixed and broken."""
    from tracegold.render.sections import to_markdown
    from tracegold_cli import output, output_files
    from tracegold_eval.reports import ci
    from tracegold_miner.report.impact import sections
    from tracegold_miner.routing.impact import ImpactOptions, compare
    from tracegold_miner.scan.workers import Workers
    from tracegold_miner.sources.open_log import find_log

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job removes the copy of REF too
    project = arguments.open_project(config)
    log = find_log(project, source, dates=dates, encoding=encoding)
    window = arguments.window(since, until, limit)
    output_files.prepare(project, markdown, html, unreviewed=[] if counts_only else [markdown, html], log=log)
    with output.progress("Replaying") as bar:
        options = ImpactOptions(
            base,
            window,
            Workers(workers, scheduler),
            suite,
            max_calls,
            max_drafts if draft else None,
            counts_only,
            [path for path in (markdown, html) if path],
            bar.advance,
            output.note,
        )
        found = compare(project, log, options)
    ci.append_summary(sections(replace(found, causes=[]), max_broken))
    written = sections(found, max_broken, with_warnings=True)
    if markdown:
        files.write(markdown, to_markdown(written))
    if html:
        from tracegold.render.html import sections_page

        files.write(html, sections_page(written))
    output.result(as_json, found.summary(counts_only), sections(found, max_broken), rows=15)
    output.warn(found.warnings)
    if found.exceeds(max_broken):
        raise typer.Exit(1)
