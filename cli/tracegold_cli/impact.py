"""`impact`."""

from __future__ import annotations

import signal
from pathlib import Path
from typing import Annotated

import typer

from tracegold_cli import arguments as a


def impact(
    base: Annotated[str, typer.Option(metavar="REF", help="The commit to compare the working tree with.")],
    suite: Annotated[
        str | None, typer.Option(metavar="NAME", help="Compare this suite's classifier. By default, the router.")
    ] = None,
    source: a.Source = None,
    since: a.Since = None,
    until: a.Until = None,
    limit: a.Limit = None,
    workers: a.Workers = None,
    scheduler: a.Scheduler = None,
    max_broken: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Exit with 1 if more rows than this are broken.")
    ] = None,
    max_calls: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="The most calls to the two versions together.")
    ] = None,
    draft: Annotated[bool, typer.Option("--draft", help="Draft guard cases from the broken rows.")] = False,
    max_drafts: a.MaxDrafts = 50,
    markdown: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the summary as a pull-request comment too.")
    ] = None,
    html: a.Html = None,
    counts_only: a.CountsOnly = False,
    dates: a.Dates = None,
    encoding: a.Encoding = None,
    as_json: a.Json = False,
    config: a.Config = None,
) -> None:
    """Replay a log through the router at REF and today's, and count the rows fixed and broken."""
    from dataclasses import replace

    from tracegold.util import files
    from tracegold_cli import bridge, output, output_files
    from tracegold_eval.reports import github
    from tracegold_eval.reports.markdown import render
    from tracegold_miner.impact.comparing import ImpactOptions, compare
    from tracegold_miner.report.changes import sections
    from tracegold_miner.scan.reading import Workers
    from tracegold_miner.sources.opening import find_log

    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a cancelled job removes the copy of REF too
    project = a.open_project(config)
    log, window = find_log(project, source, dates=dates, encoding=encoding), a.window(since, until, limit)
    output_files.prepare(project, markdown, html, unreviewed=[] if counts_only else [markdown, html], log=log)
    with output.progress("Replaying") as bar:
        options = ImpactOptions(
            base,
            window,
            Workers(workers, scheduler),
            bridge.classifier,
            suite,
            max_calls,
            max_drafts if draft else None,
            counts_only,
            [path for path in (markdown, html) if path],
            bar.advance,
            output.note,
        )
        found = compare(project, log, options)
    github.append_summary(sections(replace(found, groups=[]), max_broken))
    written = sections(found, max_broken, with_warnings=True)
    if markdown:
        files.write(markdown, render(written))
    if html:
        from tracegold.pages.rendering import sections_page

        files.write(html, sections_page(written))
    output.json_line(found.summary(counts_only)) if as_json else output.show(sections(found, max_broken), rows=15)
    output.warn(found.warnings)
    if max_broken is not None and found.broken > max_broken:
        raise typer.Exit(1)
