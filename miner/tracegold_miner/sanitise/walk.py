"""Walk a value of any ordinary shape, and give each piece of it the cue of its key, column or label.

Finding, replacing and `check` all use this one walk, so they cannot disagree about what a piece is.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.util.values import KeyPath, leaves
from tracegold_miner.sanitise import by_key, embedded_formats, tables
from tracegold_miner.sanitise.spans import Field, Pairs, as_number
from tracegold_miner.sanitise.tables import Columns
from tracegold_miner.text.words import is_in_dictionary

Piece = tuple[str, str | None]
"""One string or number of a nested value, decoded, with its cue (see `by_key.cue_of_key`)."""

KEY, SYNTAX, _AROUND, _TURNS = "(key)", "(syntax)", "(around)", "(turns)"
"""The cues of a key or label, of the text between fields, of the text around a structure, and of a conversation."""
BULK = 3000
"""The number of characters above which a value is too large for the name model to read whole."""

_MOST_ENCODINGS = 6
_NAMING_KEYS = re.compile(
    r"(?:\w+_)?(?:field|key|name|attribute|label|type|property|column|header|question)|k|id|class|itemprop|system|path"
)
_NAMED_KEYS = re.compile(r"(?:\w+_)?values?|value_\w+|val|v|text|content|answer|data|old|new|from|to|before|after")
_NOT_ROWS = re.compile(r"index|\w*types|meta\w*|errors|warnings|links")
_ABOUT_A_PERSON = ("birth_date", "national_id", "email")


class Cue(NamedTuple):
    kind: str | None = None
    columns: Columns = ()
    """The labels of the rows that lie below."""


class Part(NamedTuple):
    """A field of a text, or what lies between two."""

    field: Field
    kind: str | None


class Visit(NamedTuple):
    path: KeyPath
    piece: Piece
    is_bulk: bool
    within: tuple[tuple[str, Field], ...] = ()
    """The texts that the piece was read from, the outermost first, each with the field that leads to it."""


def _pair_cues(pairs: Sequence[tuple[str, Any]], outer: Cue) -> Iterator[Cue]:
    """Yield the cue of each value in a mapping. It comes from its key, the key above, or a name beside it."""
    if outer.kind == KEY:
        yield from (Cue(KEY if by_key.is_wrapper(key) or tables.cells_of(item) else None) for key, item in pairs)
        return
    spelled = [by_key.snake_case(key) for key, _ in pairs]
    namers = {n: tables.label_of(pairs[n][1]) for n, word in enumerate(spelled) if _NAMING_KEYS.fullmatch(word)}
    has_value = bool(namers) and any(_NAMED_KEYS.fullmatch(word) for word in spelled)
    names = (by_key.cue_under(outer.kind, name) for name in namers.values() if name and has_value)
    named = max(filter(None, names), key=lambda cue: (by_key.is_personal(cue), by_key.is_telling(cue)), default=None)
    declared = [tables.declared_columns(*pair) for pair in pairs]
    columns = next((each for each in declared if any(map(by_key.cue_of_key, each))), outer.columns)
    is_person = any(by_key.cue_of_key(key) in _ABOUT_A_PERSON for key, _ in pairs)
    is_product = not {"product_id", "sku"}.isdisjoint(spelled)
    for index, ((key, item), word) in enumerate(zip(pairs, spelled, strict=True)):
        kind = by_key.cue_under(outer.kind, key)
        is_turns = key == "history" or (key == "conversation" and isinstance(item, list))
        if is_turns or (outer.kind == _TURNS and key == "user"):  # there, `user` holds what was said
            kind = _TURNS if is_turns else None
        elif named and namers.get(index) and by_key.cue_of_key(namers[index] or ""):
            kind = None
        elif named and _NAMED_KEYS.fullmatch(word) and (by_key.is_telling(named) or not by_key.is_telling(kind)):
            kind = named
        elif is_person and word == "name":
            kind = "person"
        elif word == "name" and is_product and is_in_dictionary(str(item).lower()):  # an order may name its buyer
            kind = by_key.THING
        elif isinstance(item, str | int) and by_key.is_count(key, str(item)):
            kind = by_key.AMOUNT
        is_rows = isinstance(item, dict | list) and declared[index] != columns and not _NOT_ROWS.fullmatch(word)
        yield Cue(kind, columns if is_rows else ())


def _item_cues(items: list[Any], outer: Cue) -> Iterator[Cue]:
    """Yield the cue of each item in a list, which may be the rows of a table or the cells of a row."""
    kind = outer.kind
    if kind == KEY:
        yield from (outer for _ in items)
    elif items and tables.cells_of(items[0]) is not None:
        header = tables.header_row(items)
        is_repeated = header and outer.columns in ((), header)
        for index, row in enumerate(items):
            cells = tables.cells_of(row) or ()
            if index == 0 and is_repeated and (len(header) != 2 or _is_label(header[1], header[0])):
                yield Cue(KEY)
            elif outer.columns or (header and index):
                yield Cue(kind, outer.columns or header)
            else:
                yield Cue(kind, ("key", "value") if len(cells) == 2 and tables.label_of(cells[0]) else ())
    elif outer.columns:
        labels = [*outer.columns, *("more" for _ in items[len(outer.columns) :])]
        yield from _pair_cues(list(zip(labels, items, strict=False)), Cue(kind))
    else:
        label = ""
        for index, item in enumerate(items):
            said = tables.label_of(item) or ""
            if kind == "birth_date" and len(items) > 2 and str(item).isdigit() and len(str(item)) < 5:
                yield Cue(by_key.BIRTH_DAY if index < 3 and len(str(item)) < 3 else by_key.AMOUNT)
            elif index % 2 and len(items) % 2 == 0 and by_key.kind_of_key(label) and not _is_label(said, label):
                yield Cue(by_key.kind_of_key(label))  # names and values in turn
            else:
                yield Cue(kind)
            label = said if kind is None else ""


def _is_label(text: str, other: str) -> bool:
    """Return whether a text is a label like the one before it, and so is not that one's value."""
    is_alike = text.islower() == other.islower()
    return bool(text) and is_alike and (text.islower() or bool(by_key.cue_of_key(text)) or tables.is_plain(text))


def _fields(tree: Any, cue: Cue) -> Iterator[Part]:
    if isinstance(tree, Field):
        yield Part(tree, cue.kind)
    elif isinstance(tree, Pairs):
        for (key, item), inner in zip(tree, _pair_cues(tree, cue), strict=True):
            yield from _fields(key, Cue(KEY))
            yield from _fields(item, inner)
    elif isinstance(tree, list):
        for item, inner in zip(tree, _item_cues(tree, cue), strict=True):
            yield from _fields(item, inner)


def _parts(text: str, cue: Cue) -> tuple[Part, ...]:
    """Return a text's fields and what lies between them, in order. There are none if it has no structure."""
    is_whole = by_key.is_personal(cue.kind) or cue.kind == by_key.COOKIE
    if cue.kind in (KEY, SYNTAX, _AROUND, "secret") or (is_whole and not text.startswith(("{", "[", "<"))):
        return ()
    parts, at = [], 0

    def fill(end: int, kind: str) -> None:
        if end > at:
            parts.append(Part(Field(text[at:end], at, end), kind))

    for start, end, tree in embedded_formats.structures(text):
        fields = sorted((part for part in _fields(tree, cue) if part.field), key=lambda part: part.field.start)
        if is_whole and (start or text[end:].strip()):
            return ()
        if fields:
            fill(start, _AROUND)
            at = start
            for part in fields:
                fill(part.field.start, SYNTAX)
                parts.append(part)
                at = part.field.end
            fill(end, SYNTAX)
            at = max(at, end)
    if parts:
        fill(len(text), _AROUND)
    return tuple(parts)


_parts_of_long_text = lru_cache(maxsize=16)(_parts)
"""A value is walked several times, and reading its long texts is most of the work."""


def _is_frame(value: Any) -> bool:
    """Return whether the value is a case or holds its conversation. The size of each turn is judged on its own."""
    items = value[:2] if isinstance(value, list) else [value]
    return any(isinstance(item, dict) and item.keys() & {"inputs", "history", "conversation"} for item in items)


def _is_large(value: Any) -> bool:
    size = 0
    return any((size := size + len(str(leaf)) + 10) > BULK for _, leaf in leaves(value))


def _walk(value: Any, visit: Callable[[Visit], str], path: KeyPath, cue: Cue, is_bulk: bool | None) -> Any:
    if is_bulk is None and not (_is_frame(value) or (cue.kind == _TURNS and isinstance(value, list))):
        is_bulk = _is_large(value)
    if isinstance(value, dict):
        pairs = [(str(key), item) for key, item in value.items()]
        return {
            visit(Visit((*path, key), (key, KEY), bool(is_bulk))): _walk(item, visit, (*path, key), inner, is_bulk)
            for (key, item), inner in zip(pairs, _pair_cues(pairs, cue), strict=True)
        }
    if isinstance(value, list):
        cues = zip(value, _item_cues(value, cue), strict=True)
        return [_walk(item, visit, (*path, index), inner, is_bulk) for index, (item, inner) in enumerate(cues)]
    if isinstance(value, str):
        return _walk_text(Visit(path, (value, cue.kind), bool(is_bulk)), visit, cue.columns)
    is_whole = type(value) is int or (type(value) is float and value.is_integer())  # as a table stores some ids
    if cue.kind == by_key.AMOUNT:
        return value
    if is_whole or (type(value) is float and cue.kind == by_key.PLACE):
        text = str(int(value)) if is_whole else format(Decimal(repr(value)), "f")
        new = as_number(visit(Visit(path, (text, cue.kind), bool(is_bulk))))
        is_number = re.fullmatch(r"-?\d+" if type(value) is int else r"-?\d+(?:\.\d+)?", new)
        return value if new == text else type(value)(new) if is_number else new
    return value


def _walk_text(here: Visit, visit: Callable[[Visit], str], columns: Columns = ()) -> str:
    text, kind = here.piece
    read = _parts_of_long_text if len(text) > BULK else _parts
    parts = read(text, Cue(kind, columns)) if len(text) > 4 and len(here.within) < _MOST_ENCODINGS else ()
    if not parts:
        return visit(here._replace(piece=(text, None)) if kind in (_AROUND, _TURNS) else here)
    written = []
    for field, inner in parts:
        new: str = field
        if inner != SYNTAX or any(map(str.isalnum, field)):
            new = _walk_text(Visit(here.path, (str(field), inner), here.is_bulk, (*here.within, (text, field))), visit)
        written.append(text[field.start : field.end] if new == field else field.encode_as(new))
    return "".join(written)


def rewritten(value: Any, rewrite: Callable[[Piece], str]) -> Any:
    """Return a copy of the value with each piece rewritten, and encoded as it was. A number stays one if it can."""
    return _walk(value, lambda visit: rewrite(visit.piece), (), Cue(), None)


def visits(value: Any) -> list[Visit]:
    """Return every piece of a value, in order."""
    found: list[Visit] = []

    def note(visit: Visit) -> str:
        found.append(visit)
        return visit.piece[0]

    _walk(value, note, (), Cue(), None)
    return found
