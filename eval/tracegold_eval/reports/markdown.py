"""Sections as Markdown that fits a pull-request comment."""

from __future__ import annotations

import re
from collections.abc import Sequence

from tracegold.util.sections import Section
from tracegold.util.text import one_line

LIMIT = 60_000
"""Characters. GitHub takes 65,536 in a comment."""

_MARKS = {"good": "✅ ", "bad": "❌ ", "warning": "⚠️ ", "plain": ""}


def escape(text: str) -> str:
    """Escape text so that no tag, link, table cell, emphasis, mention or reference can come of it."""
    text = one_line(text, 500).replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    text = re.sub(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])", r"\\\g<0>", text)
    return re.sub(r"@|#|:(?=[/\w+-]*[a-z/])|www(?=\.)", r"\g<0>&#8203;", text)


def _section(section: Section, first: bool) -> str:
    body = [f"- {escape(line)}" for line in section.lines]
    if section.rows:
        numeric = section.numeric_columns()
        rows = [map(escape, section.columns), ["--:" if flush else "---" for flush in numeric]]
        body += ["", *(f"| {' | '.join(cells)} |" for cells in [*rows, *(map(escape, row) for row in section.rows)])]
    if section.omitted:
        body += ["", f"… and {section.omitted:,} more."]
    content = "\n".join(body).strip()
    if section.folded and not first:
        title = one_line(section.title).replace("&", "&amp;").replace("<", "&lt;")
        return f"<details><summary>{title}</summary>\n\n{content}\n\n</details>"
    return f"{'##' if first else '####'} {_MARKS[section.tone]}{escape(section.title)}\n\n{content}"


def render(sections: Sequence[Section]) -> str:
    """Render Markdown. Long tables are cut, and say by how much, until the whole fits in a comment."""
    for rows in (40, 20, 10, 3, 1):
        parts = (_section(each.shortened(rows), not n) for n, each in enumerate(sections))
        text = "\n\n".join(parts) + "\n"
        if len(text) <= LIMIT:
            break
    return text if len(text) <= LIMIT else text[:LIMIT].rsplit("\n", 1)[0] + "\n\n… cut to fit.\n"
