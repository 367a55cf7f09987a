"""`runs`, `compare`, `trend`, `report` and `mirror`: the commands that work on saved run records."""

from __future__ import annotations

import itertools
import shlex
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from tracegold.errors import InputError, ServiceError
from tracegold.util import files
from tracegold_cli import arguments

if TYPE_CHECKING:
    from tracegold_eval.mirrors.langfuse import LangfuseMirror
    from tracegold_eval.mirrors.logfire import LogfireMirror
    from tracegold_eval.record import RunRecord

Run = Annotated[str, typer.Argument(metavar="RUN", help="A record's path or id, `latest` or `previous`.")]
Suite = Annotated[str | None, typer.Option(metavar="NAME", help="The suite that `latest` and `previous` refer to.")]
Form = Literal["html", "markdown", "junit"]
_FORMS: dict[str, Form] = {".html": "html", ".htm": "html", ".xml": "junit"}


def runs(
    suite: Annotated[str | None, typer.Argument(metavar="[SUITE]")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many to list; 0 for all.")] = 20,
    export: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Copy them here, without prompts, answers and tool calls.")
    ] = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """List the saved runs, newest first."""
    from tracegold_cli import output
    from tracegold_eval.history import store
    from tracegold_eval.reports import scorecard

    project = arguments.open_project(config)
    found = list(itertools.islice(store.history(project, suite), limit or None))
    if export:
        store.export(project, found, export)
    if as_json:
        output.json_line([record.listed() for record in found])
    else:
        output.show([scorecard.listing(found)])


def compare(
    names: Annotated[list[str], typer.Argument(metavar="RUN RUN...", help="Paths or ids, `latest` or `previous`.")],
    suite: Suite = None,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Say what changed between runs, and whether it is more than chance."""
    from tracegold_cli import output
    from tracegold_eval.history import store
    from tracegold_eval.history.compare import compare_runs
    from tracegold_eval.reports.scorecard import many_runs, two_runs

    if len(names) < 2:
        raise InputError("compare takes two runs or more, such as `previous latest`. `tracegold runs` lists them.")
    project = arguments.open_project(config, optional=True)
    first, *others = records = [store.find(project, name, suite) for name in names]
    if as_json:
        for other in others:
            output.json_line(compare_runs(first, other).summary())
    elif len(others) == 1:
        output.show(two_runs(compare_runs(*records), *records), rows=40)
    else:
        output.show(many_runs(records), rows=40)


def trend(
    suite: Annotated[
        str | None, typer.Argument(metavar="[SUITE]", help="By default, every suite with a saved run.")
    ] = None,
    provider: Annotated[str | None, typer.Option(metavar="NAME", help="Only this provider's runs.")] = None,
    limit: Annotated[int, typer.Option(min=0, metavar="N", help="How many of each suite's runs; 0 for all.")] = 30,
    html: arguments.Html = None,
    counts_only: Annotated[bool, typer.Option("--counts-only", help="Name no case in the job's summary.")] = False,
    as_json: arguments.Json = False,
    config: arguments.Config = None,
) -> None:
    """Show metrics, cost and cases across runs, with what changed and which moves are more than noise."""
    from tracegold_cli import output, output_files
    from tracegold_eval.history.compare import load_trends
    from tracegold_eval.reports import ci, trends

    project = arguments.open_project(config)
    output_files.prepare(project, html)
    found = load_trends(project, suite, provider, limit)
    if suite and not found:
        project.suite(suite)  # raises if the name is misspelt
    if html:
        files.write(html, trends.trend_page(project.config.project, found))
    for each in found:
        ci.append_summary([trends.table(each), *trends.last_change(each)[: 1 if counts_only else None]])
        last = each[-1].record
        if as_json:
            output.json_line({"suite": last.suite, "provider": last.provider, "runs": [run.summary() for run in each]})
        else:
            output.show([trends.table(each)])
    if not found:
        output.note("There is no saved run that scored a whole suite. Make one with `tracegold run`.")


def report(
    name: Run,
    form: Annotated[Form | None, typer.Option("--format", help="By default, as --out's name suggests.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="By default, standard output.")] = None,
    baseline: Annotated[str | None, typer.Option(metavar="RUN", help="Add a comparison with this run.")] = None,
    counts_only: Annotated[bool, typer.Option("--counts-only", help="Show no case's name or text.")] = False,
    suite: Suite = None,
    config: arguments.Config = None,
) -> None:
    """Write a saved run as a web page, as Markdown or as JUnit XML."""
    from tracegold.render import sections
    from tracegold_cli import output_files
    from tracegold_eval.history import store
    from tracegold_eval.history.compare import compare_runs
    from tracegold_eval.reports import ci, page, scorecard

    project = arguments.open_project(config, optional=True)
    out = None if str(out) == "-" else out
    output_files.prepare(project, out, unreviewed=[] if counts_only else [out])
    record = store.find(project, name, suite)
    before = store.find(project, baseline, record.suite, [record.provider]) if baseline else None
    form = form or _FORMS.get(out.suffix.lower() if out else "", "markdown")
    if form == "html":
        text = page.run_page(project, record, before, counts_only)
    elif form == "markdown":
        compared = scorecard.two_runs(compare_runs(before, record), before, record) if before else []
        shown = [*scorecard.counts(record), *compared[:1]] if counts_only else [*scorecard.full(record), *compared]
        text = sections.to_markdown(shown)
    elif counts_only:
        raise InputError("JUnit lists each case, so --counts-only needs the format html or markdown.")
    else:
        text = ci.junit_xml(record)
    if out:
        files.write(out, text)
    else:
        sys.stdout.write(text)


def open_mirrors(trace: bool, langfuse: bool) -> list[LangfuseMirror | LogfireMirror]:
    """Return the platforms to send to. Missing keys are an error here, before anything is spent."""
    mirrors: list[LangfuseMirror | LogfireMirror] = []
    if langfuse:
        from tracegold_eval.mirrors.langfuse import LangfuseMirror

        mirrors.append(LangfuseMirror())
    if trace:
        from tracegold_eval.mirrors.logfire import LogfireMirror

        mirrors.append(LogfireMirror())
    return mirrors


def send(record: RunRecord, mirrors: Sequence[LangfuseMirror | LogfireMirror]) -> bool:
    """Send a run, and return whether all of it arrived. One platform's failure does not keep the run from the other."""
    from tracegold_cli import output

    arrived = True
    for each in mirrors:
        try:
            ran = any(result.attempts for result in record.results)
            output.note(f"{each.name}: {each.send(record) if ran else 'no case ran, so nothing was sent.'}")
        except ServiceError as error:
            output.note(
                f"error: {error}\nThe run is saved. "
                f"Send it with: tracegold mirror {shlex.quote(record.path or record.id)} {each.flag}",
                "red",
            )
            arrived = False
    return arrived


def mirror(
    name: Run,
    trace: arguments.Trace = False,
    langfuse: arguments.Langfuse = False,
    suite: Suite = None,
    config: arguments.Config = None,
) -> None:
    """Send a saved run, later or again. With neither flag, it goes to Langfuse."""
    from tracegold_eval.history import store

    project = arguments.open_project(config, optional=True)
    record = store.find(project, name, suite)
    raise typer.Exit(0 if send(record, open_mirrors(trace, langfuse or not trace)) else 3)
