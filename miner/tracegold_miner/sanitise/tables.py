"""Tell a table's header, in a nested value or in a text: CSV, TSV, Markdown, or columns aligned with spaces."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import Any

from tracegold_miner.sanitise.by_key import cue_of_key, is_wrapper, kind_of_key, snake_case
from tracegold_miner.sanitise.spans import Field, Pairs, stripped
from tracegold_miner.text.words import is_ordinary, words

Columns = tuple[str, ...]

_HEADER_KEY = re.compile(
    r"(?:\w+_)?(?:col(?:umn)?s|(?:col(?:umn)?|field)_?(?:names|headers|info|metadata)|head(?:ers?|ings)?|fields|keys"
    r"|schema|manifest|description|meta_?(?:data)?|row_?type|labels)"
)
_NAMING_KEYS = ("name", "label", "title", "field", "key", "column_name", "id")
_LABEL = re.compile(r"(?:[^\W\d]|[#$@])[\w.#/()%$:-]{0,60}(?: [\w.#/()%$:-]{1,20}){0,3}")
_RULE = re.compile(r"[ \t|+:,─-╿]*+[-=─━═]?[ \t|+:=─-╿-]*+\r?\n")
_DELIMITED = {
    mark: re.compile(rf'[ ]*+(?:"((?:[^"]|"")*+)"[ ]*+(?=[{mark}\r\n]|\Z)|([^{mark}\n]*+))')
    for mark in ("\t", "|", "│", ";", ",")
}
_CODE = re.compile(
    r"^\s*(?:def|class|import|from \S+ import|return|for|if|assert|raise|await) \S.*[a-z_][(._]|[({]\s*$"
)
"""A line of a program, which has labels and commas too."""
_SPACED, _WORD = re.compile(r"\S++(?: \S++)*+"), re.compile(r"\S+")


def pairs_of(value: Any) -> Sequence[tuple[str, Any]] | None:
    """Return the items of a mapping, or None for any other value."""
    return list(value.items()) if isinstance(value, dict) else value if isinstance(value, Pairs) else None


def label_of(cell: Any) -> str | None:
    """Return a cell's text without its wrappers, if that is short enough to be a label."""
    while pairs := pairs_of(cell):
        cell = next((item for key, item in pairs if is_wrapper(key)), None)
    return cell if isinstance(cell, str) and len(cell) < 80 and _LABEL.fullmatch(cell) else None


def is_plain(label: str) -> bool:
    """Return whether a label is made of everyday words, and so is nobody's name."""
    return all(map(is_ordinary, snake_case(label).split("_")))


def cells_of(row: Any) -> list[Any] | None:
    """Return the cells of a row, which may be wrapped as in {"f": [...]}, or None if it is no row."""
    if type(row) is list:
        return row
    inner = (item for key, item in pairs_of(row) or () if key.lower() in ("f", "c", "data", "values", "cells", "row"))
    return next((item for item in inner if type(item) is list), None) if isinstance(row, dict) else None


def declared_columns(key: str, value: Any) -> Columns:
    """Return the column names that a key such as `columns` or `schema` lists for the rows beside it."""
    if not isinstance(value, dict | list) or not _HEADER_KEY.fullmatch(snake_case(key)):
        return ()
    if (pairs := pairs_of(value)) is not None:
        return next(filter(None, (declared_columns(*pair) for pair in pairs)), ())
    names = [_column_name(column) for column in value]
    return tuple(names) if all(isinstance(name, str) for name in names) else ()


def _column_name(column: Any) -> Any:
    if pairs := pairs_of(column):
        by_key = {snake_case(key): item for key, item in pairs}
        return next((by_key[key] for key in _NAMING_KEYS if by_key.get(key)), None)
    return column[0] if isinstance(column, list) and column else column


def header_row(rows: Sequence[Any]) -> Columns:
    """Return the first row's labels, if it is a header that says something about the rows below it."""
    first, second = (cells_of(row) for row in rows[:2]) if len(rows) > 1 else (None, None)
    if not first or not second:
        return ()
    labels = tuple(label_of(cell) or "" for cell in first)
    is_labelled = sum(map(bool, labels)) * 3 >= len(labels) * 2
    if not is_labelled or not any(map(cue_of_key, labels)) or (len(labels) == 2 and _is_upright(rows, labels)):
        return ()
    return labels


def _is_upright(rows: Sequence[Any], labels: Columns) -> bool:
    """Return whether two columns are names and values, with no header."""
    if cue_of_key(labels[1]) or is_plain(labels[1]):
        return False
    below = (label_of(cells[0]) or "" for row in rows[1:20] if (cells := cells_of(row)))
    return (labels[0].islower() and labels[1][0].isupper()) or any(map(cue_of_key, below))


def read(text: str, start: int) -> tuple[list[list[Field]], int] | None:
    """Return the rows of a table whose first line begins at `start`, and its end. None if there is no table."""
    end = text.find("\n", start, start + 5000)
    if end < 0 or not (line := text[start:end]).strip() or line.lstrip()[0] in "{[<" or _CODE.search(line):
        return None
    for mark in (mark for mark in _DELIMITED if mark in line):
        header, at = _delimited_row(text, start, mark)
        is_drawn = mark in "\t|│" and len(header) == 2
        if is_drawn or _is_header(header):
            rows = [header]
            for row, row_end in _delimited_rows(text, at, mark, len(header)):
                rows.append(row)
                at = row_end
            return (rows, at) if len(rows) > 1 else None
    return _aligned(text, start, end)


def _is_header(cells: Sequence[str]) -> bool:
    said = [cell for cell in cells if cell]
    small = {word for cell in said if " " in cell for word in cell.lower().split()} & words("function")
    return (
        sum(bool(label_of(cell)) for cell in said) * 3 >= len(said) * 2
        and any(cue_of_key(cell) for cell in said if label_of(cell))
        and small <= {"of", "no", "on", "at", "by", "to", "first", "last"}
    )


def _delimited_row(text: str, at: int, mark: str) -> tuple[list[Field], int]:
    cells = []
    while found := _DELIMITED[mark].match(text, at):
        if found[1] is None:
            cells.append(stripped(text, *found.span(2)))
        else:
            cells.append(Field(found[1].replace('""', '"'), *found.span(1), lambda new: new.replace('"', '""')))
        at = found.end() + 1 + text.startswith("\r\n", found.end())
        if not text.startswith(mark, found.end()):
            break
    if mark in "|│":  # a drawn table has a border
        cells = cells[not cells[0] : len(cells) - (not cells[-1])]
    return cells, min(at, len(text))


def _delimited_rows(text: str, at: int, mark: str, width: int) -> Iterator[tuple[list[Field], int]]:
    while at < len(text):
        rule = _RULE.match(text, at)
        row, at = ([], rule.end()) if rule else _delimited_row(text, at, mark)
        if rule and not rule[0].strip():  # a blank line ends the table, unless a full row follows it
            if len(_delimited_row(text, at, mark)[0]) != width:
                return
        elif len(row) > 1:
            yield row, at
        elif not rule:
            return


def _aligned(text: str, start: int, end: int) -> tuple[list[list[Field]], int] | None:
    """Read columns that spaces keep apart. A single column counts if its label tells what is in it."""
    header = [Field(found[0], *found.span()) for found in _SPACED.finditer(text, start, end)]
    labels = text[start:end].split()
    is_close = len(header) == 1 and sum(bool(kind_of_key(label)) for label in labels) > 1
    is_close = is_close and not words("function") & {label.lower() for label in labels}
    if is_close or any("_" in cell and " " in cell for cell in header):
        header = [Field(found[0], *found.span()) for found in _WORD.finditer(text, start, end)]
    is_alone = len(header) == 1
    if not _is_header(header) or (is_alone and (start or " " in header[0] or not kind_of_key(header[0]))):
        return None
    rows, at = [header], end + 1
    while at < len(text):
        end = text.find("\n", at) % (len(text) + 1)
        line = text[at:end]
        if not line.strip() or (is_alone and len(line.split()) > 4):
            break
        if not _RULE.match(f"{line}\n"):
            rows.append(_aligned_row(text, at, end, [(cell.start - start, cell.end - start) for cell in header]))
        at = min(end + 1, len(text))
    return (rows, at) if len(rows) > 1 else None


def _aligned_row(text: str, start: int, end: int, columns: Sequence[tuple[int, int]]) -> list[Field]:
    """Return a cell for each column. Where cells are missing or extra, a word belongs to the nearest label."""
    places = [found.span() for found in _SPACED.finditer(text, start, end)]
    extra: list[tuple[int, int]] = []
    if columns[0][0] > 1 and places[0][1] - start <= columns[0][0] and text[slice(*places[0])].isdigit():
        extra, places = places[:1], places[1:]  # a data frame's index has no label
    if places and len(places) < len(columns):
        split = [found.span() for found in _WORD.finditer(text, places[0][0], end)]
        is_lined_up = all(any(a - start == c or b - start == d for c, d in columns) for a, b in places)
        places = places if is_lined_up and len(split) != len(columns) else split
    if len(places) != len(columns):
        joined: dict[int, tuple[int, int]] = {}
        for a, b in places:
            overlaps = [min(b - start, d) - max(a - start, c) for c, d in columns]
            nearest = max(overlaps.index(max(overlaps)), *joined, 0)
            joined[nearest] = (joined.get(nearest, (a, b))[0], b)
        places = [joined.get(column, (start, start)) for column in range(len(columns))]
    return [_padded(text, *place, place[1] < end - 1) for place in (*places, *extra)]


def _padded(text: str, start: int, end: int, is_followed: bool) -> Field:
    """Return a cell that takes the spare spaces after it, so that a stand-in leaves the next column in its place."""
    spare = max(0, len(gap := text[end : end + 60]) - len(gap.lstrip(" ")) - 2) if is_followed and end > start else 0
    return Field(text[start:end], start, end + spare, lambda new: new.ljust((end + spare - start) * is_followed))
