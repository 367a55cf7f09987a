"""The sections of a report, and how they are drawn on a terminal and in Markdown. Their text is never markup."""

from __future__ import annotations

import io
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from tracegold.util.text import one_line, printable

Tone = Literal["plain", "good", "bad", "warning"]


@dataclass
class Section:
    """A heading over some lines, a table, or both. Every string is plain text, never markup."""

    title: str = ""
    lines: list[str] = field(default_factory=list)
    columns: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    tone: Tone = "plain"
    omitted: int = 0
    """Rows that were left out to keep the table short."""
    folded: bool = False
    """A detail, which starts closed where the format can fold it."""
    lists_cases: bool = False
    """Cases of one outcome, which a page with its own list of cases leaves out."""
    keep_whole: bool = False
    """Its rows are never left out to save room."""

    def shortened(self, limit: int) -> Section:
        """Return a copy with at most `limit` rows, which counts the rest as omitted."""
        rows = self.rows if self.keep_whole else self.rows[:limit]
        return replace(self, rows=rows, omitted=self.omitted + len(self.rows) - len(rows))

    def numeric_columns(self) -> list[bool]:
        """Return, for each column, whether it holds only figures and should be aligned right."""
        width = max(map(len, self.rows), default=0)
        figures = set("0123456789.,%+-−–·~$ ")
        return [all(set(row[column]) <= figures for row in self.rows) for column in range(width)]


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
                console.print(Padding(_rich_table(section), (0, 0, 0, 2), expand=False))
            console.file.write(re.sub(r" +$", "", table.get(), flags=re.MULTILINE))
        if section.omitted:
            console.print(safe(f"  … and {section.omitted:,} more", "dim"))
        console.print()


def _rich_table(section: Section) -> Table:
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


_MARKDOWN_CHARACTERS = 60_000
"""GitHub takes 65,536 in a comment."""

_MARKS = {"good": "✅ ", "bad": "❌ ", "warning": "⚠️ ", "plain": ""}


def escape_markdown(text: str) -> str:
    """Escape text so that no tag, link, table cell, emphasis, mention or reference can come of it."""
    text = one_line(text, 500).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", text)
    return re.sub(r"@|#|:(?=[/\w+-]*[a-z/])|www(?=\.)", r"\g<0>&#8203;", text)


def _section_markdown(section: Section, first: bool) -> str:
    body = [f"- {escape_markdown(line)}" for line in section.lines]
    if section.rows:
        alignment = ["--:" if is_numeric else "---" for is_numeric in section.numeric_columns()]
        header, *rows = (map(escape_markdown, row) for row in (section.columns, *section.rows))
        body += ["", *(f"| {' | '.join(cells)} |" for cells in (header, alignment, *rows))]
    if section.omitted:
        body += ["", f"… and {section.omitted:,} more."]
    content = "\n".join(body).strip()
    if section.folded and not first:
        title = one_line(section.title).replace("&", "&amp;").replace("<", "&lt;")
        return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"
    return f"{'##' if first else '####'} {_MARKS[section.tone]}{escape_markdown(section.title)}\n\n{content}"


def to_markdown(sections: Sequence[Section]) -> str:
    """Render Markdown. Long tables are cut, and say by how much, until the whole fits in a comment."""
    for rows in (40, 20, 10, 3, 1):
        parts = (_section_markdown(each.shortened(rows), first=n == 0) for n, each in enumerate(sections))
        text = "\n\n".join(parts) + "\n"
        if len(text) <= _MARKDOWN_CHARACTERS:
            return text
    return text[:_MARKDOWN_CHARACTERS].rsplit("\n", 1)[0] + "\n\n… cut to fit.\n"
