"""Results go to standard output. Progress, warnings and whatever the user's code prints go to standard error."""

from __future__ import annotations

import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text

from tracegold.render.sections import Section, draw, safe
from tracegold.usercode.calling import visible_stream

_PIPED_WIDTH = 160


def _console(file: Any) -> Console:
    """Return a console on a stream. Never pass `sys.stdout`, which is redirected while the user's code runs."""
    return Console(file=file, highlight=False, width=None if file.isatty() else _PIPED_WIDTH)


def show(sections: Iterable[Section], rows: int | None = None) -> None:
    """Print sections, each cut to at most `rows` rows."""
    draw(_console(sys.__stdout__), (each.shortened(rows) if rows else each for each in sections))


def table(drawn: Table) -> None:
    """Print a table that is already laid out, without the spaces that pad its lines."""
    console = _console(sys.__stdout__)
    for line in console.render_lines(drawn, pad=False):
        text = Text.assemble(*((part.text, part.style or "") for part in line))
        text.rstrip()
        console.print(safe(text.plain) if not console.is_terminal else text, soft_wrap=True)


def say(line: str, style: str = "") -> None:
    _console(sys.__stdout__).print(safe(line, style), soft_wrap=True)


def note(line: str, style: str = "") -> None:
    with visible_stream(2) as stream:
        _console(stream).print(safe(line, style), soft_wrap=True)


def warn(lines: Iterable[str]) -> None:
    for line in lines:
        note(f"warning: {line}", "yellow")


def json_line(value: Any) -> None:
    print(json.dumps(value), flush=True)


def result(as_json: bool, value: Any, shown: Iterable[Section] | str, rows: int | None = None) -> None:
    """Print a command's result: `value` with --json, and otherwise a line or some sections."""
    if as_json:
        json_line(value)
    elif isinstance(shown, str):
        say(shown)
    else:
        show(shown, rows)


class ProgressBar(NamedTuple):
    advance: Callable[[int, int | None], None]
    """Takes how much was just done, and the total if it is known."""
    rename: Callable[[str], None]


@contextmanager
def progress(label: str) -> Iterator[ProgressBar]:
    """Draw a bar, on a terminal only."""
    if not sys.stderr.isatty():
        yield ProgressBar(lambda _done, _total: None, lambda _label: None)
        return
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = ("{task.description}", BarColumn(), MofNCompleteColumn(), TimeElapsedColumn())
    with (
        visible_stream(2) as stream,
        Progress(
            *columns, console=_console(stream), transient=True, redirect_stdout=False, redirect_stderr=False
        ) as bar,
    ):
        task = bar.add_task(label, total=None)
        yield ProgressBar(
            lambda done, total: bar.update(task, advance=done, total=total),
            lambda name: bar.update(task, description=name),
        )


def heading(line: str) -> None:
    _console(sys.__stdout__).print(safe(f"\n{line}\n", "bold cyan"), soft_wrap=True)
