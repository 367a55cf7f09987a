"""The table of commands. Each imports what it needs only when it runs, so `--help` is quick."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import typer

from tracegold_cli import cases, init, mine, review, run, runs, show
from tracegold_cli.arguments import Config, chosen
from tracegold_cli.cases import classify, export, import_

app = typer.Typer(
    help="Turn an LLM agent's production traffic into regression tests that are safe to commit.\n\n"
    "Exit codes: 0 fine; 1 a gate or check failed; 2 bad usage, config or input; 3 an outside service failed.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"tracegold {version('tracegold')}")
        raise typer.Exit


@app.callback()
def _options(
    config: Config = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.", callback=_print_version)] = False,
) -> None:
    chosen.config = config


_COMMANDS: list[Callable[..., None]] = [
    *(init.demo, init.init, mine.peek, mine.mine, mine.impact, mine.sanitise),
    *(show.show, show.draft, review.review, review.promote, review.reject, review.check, import_, export),
    *(run.run, run.lock, run.allow, classify),
    *(runs.runs, runs.compare, runs.trend, runs.report, runs.mirror),
]
for command in _COMMANDS:
    app.command(command.__name__.rstrip("_"))(command)
app.add_typer(review.drafts_app, name="drafts")
app.add_typer(cases.cases_app, name="cases")
