"""Sections on a terminal. Nothing in them is read as markup or passed on as an escape code."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tracegold.util.sections import Section
from tracegold.util.text import printable

_STYLES = {"plain": "bold", "good": "bold green", "bad": "bold red", "warning": "bold yellow"}
_CELL_STYLES = {"FAIL": "bold red", "FAILED": "bold red", "ok": "green", "n/a": "dim"}


def safe(text: str, style: str = "") -> Text:
    text = printable(text)
    if os.environ.get("GITHUB_ACTIONS"):  # where a log line can be a command to the runner
        text = text.replace("::", ":\u200b:").replace("##[", "#\u200b#[")
    return Text(text, style)


def draw(console: Console, sections: Iterable[Section]) -> None:
    for section in sections:
        if section.title:
            console.print(safe(section.title, _STYLES[section.tone]), soft_wrap=True)
        for line in section.lines:
            console.print(safe(f"  {line}" if section.title else line), soft_wrap=True)
        if section.rows:
            with console.capture() as table:
                console.print(Padding(_table(section), (0, 0, 0, 2), expand=False))
            console.file.write(re.sub(r" +$", "", table.get(), flags=re.MULTILINE))
        if section.omitted:
            console.print(safe(f"  … and {section.omitted:,} more", "dim"))
        console.print()


def _table(section: Section) -> Table:
    table = Table(box=None, pad_edge=False, header_style="dim", show_header=any(section.columns))
    used = [index for index in range(len(section.rows[0])) if any(row[index] for row in section.rows)]
    numeric = section.numeric_columns()
    for index in used:
        heading = safe(section.columns[index] if section.columns else "")
        narrow = max(len(row[index]) for row in section.rows) <= 14
        table.add_column(heading, justify="right" if numeric[index] else "left", overflow="fold", no_wrap=narrow)
    for row in section.rows:
        table.add_row(*(safe(row[index], _CELL_STYLES.get(row[index], "")) for index in used))
    return table


def plain_text(sections: Iterable[Section]) -> str:
    buffer = io.StringIO()
    draw(Console(file=buffer, width=140, color_system=None), sections)
    return buffer.getvalue().strip()
