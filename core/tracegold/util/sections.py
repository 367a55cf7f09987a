"""What a report says, apart from how it looks. The terminal, Markdown and HTML all draw the same sections."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Literal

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
