"""What psql prints, and what PostgreSQL's COPY writes. Neither quotes a cell."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence

from rich.cells import cell_len

from tracegold_miner.sources.parsing.field_values import BadRow

Line = str | BadRow
Cells = tuple[int, Sequence[str | None] | BadRow]

_RULE = re.compile(r"-{3,}(?:\+-{3,})*\s*")
_FOOTER = re.compile(r"\(\d+ rows?\)\s*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}


def rows_of(head: Sequence[Line], lines: Iterable[Line]) -> Iterator[Cells] | None:
    """Return the rows, or None unless `head`, the first of `lines`, is in one of the two forms."""
    texts = [line if isinstance(line, str) else "" for line in head]
    for above, rule in itertools.pairwise(texts[:4]):
        if _RULE.fullmatch(rule) and above.startswith(" ") and above.count("|") == rule.count("+"):
            return _aligned(lines, [len(part) for part in rule.strip().split("+")])
    is_copy = texts and "\t" in texts[0] and any("\\N" in text.rstrip("\r\n").split("\t") for text in texts)
    return _copied(lines) if is_copy else None


def _copied(lines: Iterable[Line]) -> Iterator[Cells]:
    def value(cell: str) -> str | None:
        return None if cell == "\\N" else re.sub(r"\\([nrt\\])", lambda found: _ESCAPES[found[1]], cell)

    for number, line in enumerate(lines, 1):
        yield number, line if isinstance(line, BadRow) else list(map(value, line.rstrip("\r\n").split("\t")))


def _aligned(lines: Iterable[Line], widths: Sequence[int]) -> Iterator[Cells]:
    """Yield the rows of psql's table. A `+` in a cell's last place means that it goes on in the next line."""
    start, parts = 0, list[list[str]]()
    for number, line in enumerate(lines, 1):
        if isinstance(line, BadRow):
            yield number, line
        elif not (_RULE.fullmatch(line) or _FOOTER.fullmatch(line)):
            cells = _cut(line.rstrip("\r\n"), widths)
            goes_on = [cell.endswith("+") and cell_len(cell) == size for cell, size in zip(cells, widths, strict=False)]
            start = start if parts else number
            parts.append([cell[:-1] if more else cell for cell, more in zip(cells, goes_on, strict=True)])
            if not any(goes_on):
                yield start, ["\n".join(map(str.strip, each)).strip() for each in zip(*parts, strict=False)]
                parts = []


def _cut(line: str, widths: Sequence[int]) -> list[str]:
    """Split a line into cells. A bar that stands before a column's edge is part of the text."""
    cells, spare = list[str](), line.count("|") + 1 - len(widths)
    for piece in line.split("|"):
        if cells and spare > 0 and (len(cells) == len(widths) or cell_len(cells[-1]) < widths[len(cells) - 1]):
            cells[-1], spare = f"{cells[-1]}|{piece}", spare - 1
        else:
            cells.append(piece)
    return cells
