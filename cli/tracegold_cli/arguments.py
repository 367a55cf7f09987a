"""Options that several commands share."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from tracegold.errors import InputError

if TYPE_CHECKING:
    from tracegold.project import Project
    from tracegold_miner.rows import Window

Config = Annotated[
    Path | None, typer.Option("--config", metavar="FILE", help="The config. By default, the nearest tracegold.yaml.")
]
Json = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
Since = Annotated[str | None, typer.Option(metavar="TIME", help="Start here: a length of time such as 14d, or a time.")]
Until = Annotated[str | None, typer.Option(metavar="TIME", help="Stop before this.")]
Source = Annotated[str | None, typer.Option(metavar="NAME", help="A source, or a file. Needed if there are several.")]
Limit = Annotated[int | None, typer.Option(min=1, metavar="N", help="Read only the newest N rows.")]
MaxDrafts = Annotated[int, typer.Option(min=0, metavar="N", help="The most drafts that may be pending.")]
Workers = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Processes. By default, the cores if the log is large.")
]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Read on this Dask cluster.")]
Html = Annotated[Path | None, typer.Option(metavar="FILE", help="Write the summary as a web page too.")]
CountsOnly = Annotated[bool, typer.Option("--counts-only", help="Print no word from the log, not even a trigger.")]
Reviewer = Annotated[str | None, typer.Option(metavar="NAME", help="Who decides. By default, git's user name.")]
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is committed.")]
Note = Annotated[str | None, typer.Option(metavar="TEXT", help="A note for the decisions file.")]
Suite = Annotated[str | None, typer.Option(metavar="NAME", help="Only this suite.")]
Tiers = Annotated[list[str] | None, typer.Option("--tier", metavar="T", help="Only cases of this tier.")]
Slices = Annotated[list[str] | None, typer.Option("--slice", metavar="NAME", help="Only this slice, or key=value.")]
Tests = Annotated[list[str] | None, typer.Option("--test", metavar="NAME", help="Only this case. A glob works.")]
Map = Annotated[list[str] | None, typer.Option("--map", metavar="FIELD=COLUMN", help="Say which column holds a field.")]
Dates = Annotated[Literal["day-first", "month-first"] | None, typer.Option(help="How to read a date such as 03/04.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="A file's encoding, where it cannot be told.")]
Delimiter = Annotated[str | None, typer.Option(metavar="CHAR", help="A CSV file's separator, where it cannot be told.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet of a workbook.")]
Table = Annotated[str | None, typer.Option(metavar="NAME", help="The table of a SQLite file.")]
Concurrency = Annotated[
    int | None, typer.Option(min=1, metavar="N", help="Cases at once. By default 3 if live, else 1.")
]
Judge = Annotated[bool, typer.Option("--judge", help="Have the suite's judge score rubrics.")]
Semantic = Annotated[bool, typer.Option("--semantic", help="Also score the cases marked semantic.")]
Repeat = Annotated[int, typer.Option(min=1, metavar="K", help="Run each case K times.")]
Trace = Annotated[bool, typer.Option("--trace", help="Send the run to Logfire.")]
Langfuse = Annotated[bool, typer.Option("--langfuse", help="Send the run to Langfuse.")]


@dataclass
class _Chosen:
    config: Path | None = None
    """`--config`, where it came before the command's name."""


chosen = _Chosen()


def open_project(config: Path | None, optional: bool = False) -> Project:
    from tracegold.project import Project, find_config, load_project
    from tracegold_miner.signals.base import validate_signals
    from tracegold_miner.sources.open_log import validate_sources

    config = config or chosen.config
    project = Project.bare() if optional and not config and not find_config() else load_project(config)
    validate_sources(project)
    validate_signals(project)
    return project


def window(since: str | None, until: str | None, limit: int | None = None) -> Window:
    from tracegold_miner.rows import Window
    from tracegold_miner.sources.times import read_moment

    now = datetime.now(UTC)
    start = read_moment(since, "--since", now) if since else None
    end = read_moment(until, "--until", now) if until else None
    if start and end and start >= end:
        raise InputError("--since is not before --until, so no row could be read. Swap them.")
    return Window(start, end, limit)


def split(given: list[str] | None) -> list[str]:
    return [each.strip() for text in given or () for each in text.split(",")]


def pairs(given: list[str] | None) -> dict[str, str]:
    """Read `--map a=b --map c=d`, or `--map a=b,c=d`."""
    found = {}
    for pair in (part for each in given or () for part in (each.split(",") if each.count("=") > 1 else [each])):
        key, _, column = pair.partition("=")
        if not key.strip() or not column.strip():
            raise InputError("--map takes FIELD=COLUMN, such as --map message=body.")
        found[key.strip()] = column.strip()
    return found


def file_settings(given: list[str] | None, delimiter: str | None, **others: str | None) -> dict[str, Any]:
    """Return the flags that describe a file, as the keys of a source in the config."""
    fields: dict[str, Any] = {"message" if key == "text" else key: column for key, column in pairs(given).items()}
    return {"fields": fields, "delimiter": "\t" if delimiter in ("\\t", "tab") else delimiter, **others}
