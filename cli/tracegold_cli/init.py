"""`demo` and `init`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Annotated

import typer

from tracegold_cli import arguments


def demo(folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = None) -> None:
    """Write an example project to a folder, and walk the whole loop there."""
    from tracegold_cli.demo import walk

    walk(folder)


def init(
    database: Annotated[
        str | None, typer.Option(metavar="URL", help="Look in this database for the log. Its URL is not written down.")
    ] = None,
    table: Annotated[str | None, typer.Option(metavar="NAME", help="The log's table, if the guess is wrong.")] = None,
    log: Annotated[str | None, typer.Option(metavar="FILE", help="Or look in these files.")] = None,
    mapping: arguments.Map = None,
    dates: arguments.Dates = None,
    encoding: arguments.Encoding = None,
    router: Annotated[
        str | None, typer.Option(metavar="MODULE:OBJECT", help="Your router, if the guess is wrong.")
    ] = None,
    install_from: Annotated[
        str | None, typer.Option(metavar="URL", help="Where workflows get tracegold: git+https://….")
    ] = None,
    hook: Annotated[
        bool, typer.Option("--hook", help="Also install a pre-commit hook that runs `check --staged`.")
    ] = False,
    skill: Annotated[
        bool, typer.Option("--skill", help="Write only a skill file, which teaches a coding agent the loop.")
    ] = False,
    diff: Annotated[
        bool, typer.Option("--diff", help="Write nothing. Print a patch from your workflows to today's.")
    ] = False,
) -> None:
    """Set up this repository: a config, datasets/, an ignored drafts/ and workflows. Overwrites nothing."""
    from tracegold.project import CONFIG_NAME
    from tracegold.util import files
    from tracegold_cli import init_corpora, init_files, init_guesses, output

    root = Path.cwd()
    if skill:
        output.say(init_files.create(root / ".claude/skills/tracegold/SKILL.md", init_files.render("SKILL.md")))
        return
    found = init_guesses.guess_setup(
        root, database, log, router, table=table, dates=dates, encoding=encoding, fields=arguments.pairs(mapping)
    )
    source = init_files.as_pip_url(install_from) if install_from else init_files.installed_from()
    if diff:
        if patch := init_files.workflow_patch(init_files.workflow_files(root, found, source)):
            sys.stdout.write(patch)
        else:
            output.note("The workflows are as they would be written today.")
        return
    if source is None and sys.stdin.isatty() and sys.stdout.isatty():
        question = "Where can your workflows install tracegold from? (git+https://…, or nothing to say later)"
        answer = typer.prompt(question, default="", show_default=False).strip()
        source = init_files.as_pip_url(answer) if answer else None
    if not files.has_content(root / CONFIG_NAME):
        init_guesses.ask_router(found, root)
        found.corpora = init_corpora.find_corpora(root, found)
    output.show(init_files.set_up(root, found, source, hook))
