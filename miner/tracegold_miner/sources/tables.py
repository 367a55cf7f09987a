"""Reads tables as people save them: CSV and its relatives, and what psql and PostgreSQL's COPY write."""

from __future__ import annotations

import csv
import itertools
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

from rich.cells import cell_len

from tracegold.errors import InputError
from tracegold.util import limits
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.records import Record

Line = str | BadRow

_RULE = re.compile(r"-{3,}(?:\+-{3,})*\s*")
_FOOTER = re.compile(r"\(\d+ rows?\)\s*")
_ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "\\": "\\"}


def _postgres_rows(head: Sequence[Line], lines: Iterable[Line]) -> Iterator[Cells] | None:
    """Return the rows, or None unless `head`, the first of `lines`, is psql's table or COPY's text."""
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


Cells = tuple[int, Sequence[Any] | BadRow]
"""A row of a table, and the line that it starts on."""

_SEPARATORS = ",;\t|"
_RULE_OR_FOOTER = re.compile(r"\s*([-+|= :]*---[-+|= :]*|\(\d+ rows?\))\s*")  # as psql and Markdown draw them
_LOOK_AHEAD = 30


def _filled(cells: Sequence[Any]) -> int:
    return sum(cell is not None and bool(str(cell).strip()) for cell in cells)


def _known(cells: Sequence[Any], headings: Collection[str]) -> int:
    return sum(isinstance(cell, str) and len(cell) < 100 and key_of(cell) in headings for cell in cells)


def _header_index(rows: Sequence[Cells], headings: Collection[str]) -> tuple[int, int, int]:
    """Return the header's (known headings, cells, index): the first row with most known, else the widest."""
    ranked = [
        (_known(cells, headings), _filled(cells), index)
        for index, (_, cells) in enumerate(rows)
        if not isinstance(cells, BadRow)
    ]
    widest = max((width for _, width, _ in ranked), default=0)
    return max(
        ranked,
        key=lambda row: (row[0] * (row[1] > 1 or widest < 3 or row[2] == 0), row[1] * (not row[0]), -row[2]),
        default=(0, 0, 0),
    )


def csv_records(
    lines: Iterator[Line], where: str, separator: str | None, headings: Collection[str]
) -> Iterator[Record]:
    csv.field_size_limit(limits.TEXT_BYTES)
    head = list(itertools.islice(lines, _LOOK_AHEAD))
    if (unquoted := _postgres_rows(head, itertools.chain(head, lines))) is not None:
        return table_records(unquoted, where, headings)
    if head and isinstance(head[0], str) and (declared := re.fullmatch(r'"?sep=(.)"?\s*', head[0])):
        separator, head[0] = separator or declared[1], "\n"
    # Neither csv.Sniffer nor clevercsv finds the `;` of a short file with a title such as "Log, March" above it.
    opens_with_header = any(_known(str(line).split(each), headings) > 1 for line in head[:1] for each in _SEPARATORS)
    top = head[:1] if opens_with_header and '"' not in str(head[0]) else head
    separator = separator or max(_SEPARATORS, key=lambda each: _header_index(list(_split(top, each)), headings)[:2])
    known, _, index = _header_index(found := list(_split(top, separator)), headings)
    header = found[index][1] if known else []
    spaced = not isinstance(header, BadRow) and len(header) > 1 and all(cell.startswith(" ") for cell in header[1:])
    rows = _split(itertools.chain(head, lines), separator, spaced)
    if any(isinstance(line, str) and _RULE_OR_FOOTER.fullmatch(line) for line in head[:4]):  # its cells are padded
        rows = (
            (number, cells if isinstance(cells, BadRow) else [cell.strip() for cell in cells]) for number, cells in rows
        )
    return table_records(rows, where, headings, separator)


def _split(lines: Iterable[Line], separator: str, spaced: bool = False) -> Iterator[Cells]:
    """Yield rows of cells. After a quote that is never closed, reading starts again at the next line."""
    source, again = iter(lines), deque[Line]()
    taken: list[Line] = []

    def feed() -> Iterator[str]:
        size = 0
        while (line := again.popleft() if again else next(source, None)) is not None:
            size = (size if taken else 0) + len(str(line))
            taken.append(line)
            if isinstance(line, BadRow) or size > limits.TEXT_BYTES:
                raise csv.Error
            yield line

    def reader() -> Iterator[list[str]]:
        return csv.reader(feed(), delimiter=separator, strict=True, skipinitialspace=spaced)

    number, rows = 1, reader()
    while True:
        cells: Sequence[str] | BadRow
        try:
            cells = next(rows)
        except StopIteration:
            return
        except csv.Error:
            again.extendleft(reversed(taken[1:]))
            del taken[1:]
            rows, line = reader(), taken[0]
            if isinstance(line, BadRow):
                cells = line
            elif separator in "\t|":  # such files often quote nothing
                cells = line.rstrip("\r\n").split(separator)
            else:
                cells = BadRow("a quote is not closed")
        if not (isinstance(taken[0], str) and _RULE_OR_FOOTER.fullmatch(taken[0][:2000])):
            yield number, cells
        number += len(taken)
        taken.clear()


def table_records(
    rows: Iterator[Cells], where: str, headings: Collection[str], separator: str | None = None
) -> Iterator[Record]:
    """Find the header, and give each row below it as a mapping. Only CSV has a `separator`."""
    head = list(itertools.islice(rows, _LOOK_AHEAD))
    known, width, index = _header_index(head, headings)
    if not known and index == len(head) - 1:  # it has no header, and every row would be passed over as a title
        index = next((n for n, (_, cells) in enumerate(head) if not isinstance(cells, BadRow) and _filled(cells)), 0)
    if not width:
        return
    header: Any = head[index][1]
    names = ["" if cell is None else str(cell).strip().lstrip("\ufeff") for cell in header]
    keys = [key_of(name) for name in names]
    for key in keys:
        if key in headings and keys.count(key) > 1:
            raise InputError(f"{where}:{head[index][0]}: two columns are both called `{key}`. Rename one.")
    needed = max(position for position, name in enumerate(names) if name) + 1
    for number, cells in itertools.chain(head[index + 1 :], rows):
        if isinstance(cells, BadRow):
            yield Record(where, number, cells)
        elif not _filled(cells) or (cells == header and width > 1):
            continue
        elif len(names) == 1 and separator:
            yield Record(where, number, {names[0]: separator.join(cells)})
        elif _filled(cells[len(names) :]) or (separator and len(cells) < needed):
            yield Record(where, number, BadRow("the row does not have the header's number of cells"))
        else:
            yield Record(
                where, number, {name: cell for name, cell in itertools.zip_longest(names, cells[: len(names)]) if name}
            )
