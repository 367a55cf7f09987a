"""Shortens a conversation to what one step needs. What is left of a result still parses."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from tracegold.util.values import as_text, decoded, leaves
from tracegold_miner.sanitise import by_key, embedded_formats, tables
from tracegold_miner.sanitise.spans import Field, Pairs

_FIELDS_KEPT = 6


def plain_text(value: Any) -> str:
    return re.sub(r"[\W_]+", "", as_text(value).casefold())


def found_in(value: Any, needed: Collection[str]) -> set[str]:
    """Return which of the needed values occur in `value`, whatever their case and punctuation."""
    text = plain_text(value) if needed else ""
    return {each for each in needed if each in text}


def pruned(value: Any, needed: Collection[str], characters: int) -> Any:
    """Return a result with its needed values, and little besides. One within `characters` is kept whole."""
    if len(as_text(value)) <= characters:
        return value
    if isinstance(value, dict):
        return _pruned_mapping(value, needed, characters)
    if isinstance(value, list):
        kept = [value[index] for index in _kept_items(value, value, needed)]
        if all(tables.cells_of(row) is not None for row in kept):  # a cell is known by its place in the row
            return [[pruned(cell, needed, characters) for cell in row] if type(row) is list else row for row in kept]
        return [pruned(item, needed, characters) for item in kept]
    return _pruned_text(value, needed, characters) if isinstance(value, str) else value


def _pruned_mapping(value: dict[str, Any], needed: Collection[str], characters: int) -> dict[str, Any]:
    headers = {key: columns for key, item in value.items() if (columns := tables.declared_columns(key, item))}
    nested = [key for key, item in value.items() if isinstance(item, dict | list) and key not in headers]
    scalars = [key for key, item in value.items() if not isinstance(item, dict | list)][:_FIELDS_KEPT]
    kept = {*scalars, *(key for key, item in value.items() if found_in([key, item], needed))}
    if headers and nested:
        kept |= {*headers, *(() if kept & set(nested) else [max(nested, key=lambda key: len(as_text(value[key])))])}

    def is_lined_up(key: str, item: Any) -> bool:
        is_row = isinstance(item, list) and len(item) in map(len, headers.values()) and not tables.cells_of(item[0])
        return bool(nested) and (key in headers or is_row)

    return {
        key: item if is_lined_up(key, item) else pruned(item, needed, characters)
        for key, item in value.items()
        if key in (kept or list(value)[:1])
    }


def _kept_items(items: Sequence[Any], contents: Sequence[Any], needed: Collection[str]) -> list[int]:
    """Return the indexes of the header, and of the first item to hold each needed value, or else of the first item."""
    first = 1 if tables.header_row(items) else 0
    kept, missing = [], set(needed)
    for index in range(first, len(items)):
        if found := found_in(contents[index], missing):
            kept.append(index)
            missing -= found
    return [*range(first), *(kept or [first])]


def _pruned_text(text: str, needed: Collection[str], characters: int) -> str:
    if (value := decoded(text)) is not text:
        encoded = json.dumps(pruned(value, needed, characters), ensure_ascii=False)
        return json.dumps(encoded, ensure_ascii=False) if text.lstrip().startswith('"') else encoded
    found = [each for each in embedded_formats.structures(text) if _is_block(text[each.start : each.end], characters)]
    if not found:
        return _excerpt(text, needed, characters)
    edits = [edit for each in found for edit in _cuts(each.tree, text, needed, characters)]
    edges = [0, *(edge for each in found for edge in each[:2]), len(text)]
    for start, end in zip(edges[::2], edges[1::2], strict=True):
        if end - start > characters and (prose := re.compile(r"\S.*\S", re.DOTALL).search(text, start, end)):
            edits.append((*prose.span(), _excerpt(prose[0], needed, characters)))
    parts, at = [], 0
    for start, end, new in sorted(edits):
        parts += [text[at:start], new]
        at = end
    cut = "".join([*parts, text[at:]])
    return cut if found_in(cut, needed) >= found_in(text, needed) else text


def _is_block(structure: str, characters: int) -> bool:
    """Return whether a structure stands on its own. A short one within a line is a part of its sentence."""
    return len(structure) > characters or "\n" in structure


def _fields(tree: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Field]]:
    """Yield each field that is not empty, with the keys above it."""
    if isinstance(tree, Field) and tree:
        yield path, tree
    elif isinstance(tree, list):
        for key, item in tree if isinstance(tree, Pairs) else (("", item) for item in tree):
            yield from _fields(item, (*path, key))


def _cuts(tree: Any, text: str, needed: Collection[str], characters: int) -> Iterator[tuple[int, int, str]]:
    """Yield (start, end, new text) for long fields, and for records that repeat the form of the one before them.

    From the last field of one record to the last field of the next is one whole record, whatever the syntax.
    """
    if isinstance(tree, Field) and len(tree) > characters:
        yield tree.start, tree.end, tree.encode_as(_excerpt(tree, needed, characters))
    if not isinstance(tree, list):
        return
    pairs = list(tree) if isinstance(tree, Pairs) else [("", item) for item in tree]
    fields = [list(_fields(item, (key,))) for key, item in pairs]
    kept = _kept_items([item for _, item in pairs], [[field for _, field in each] for each in fields], needed)
    gone = set()
    for index, (before, own) in enumerate(pairwise(fields), 1):
        if before and own and index not in kept and not by_key.cue_of_key(tables.label_of(pairs[index][1]) or ""):
            (path, last), (own_path, own_last) = before[-1], own[-1]
            is_alike = path == own_path and _closing(text, last) == _closing(text, own_last)
            if is_alike and last.end < own_last.end:
                gone.add(index)
                yield last.end, own_last.end, ""
    for index, (key, item) in enumerate(pairs):
        is_row = type(tree) is list and type(item) is list
        if index not in gone and not is_row and not tables.declared_columns(key, item):
            yield from _cuts(item, text, needed, characters)


def _closing(text: str, field: Field) -> str:
    """Return the quote or tag that ends a field, if there is one."""
    found = re.compile(r"""["']|\]\]>|</[\w:.-]+>|""").match(text, field.end)
    return found[0] if found else ""


def _excerpt(text: str, needed: Collection[str], characters: int) -> str:
    """Keep a text's first and last sentences, and the first to hold each needed value."""
    sentences = [each for each in re.split(r"(?<=[.!?])\s+|\n+", text) if each.strip()]
    kept, missing = [], set(needed)
    for index, sentence in enumerate(sentences):
        found = found_in(sentence, missing)
        missing -= found
        if found:
            kept.append(sentence)
        elif index in (0, len(sentences) - 1):
            is_long = len(sentence) > characters
            kept.append(f"{sentence[:characters].rsplit(' ', 1)[0]} …" if is_long else sentence)
    return " ".join(kept) if found_in(kept, needed) == found_in(text, needed) else text


Item = dict[str, Any]
"""One item of a case's `history`."""


class HistoryLimits(NamedTuple):
    """How much a draft may keep, besides what its expected call needs."""

    user_messages: int
    calls: int
    characters: int
    """Of one answer or result."""


SMALL, LARGE = HistoryLimits(4, 2, 240), HistoryLimits(50, 50, 4000)


def needed_values(arguments: Any) -> set[str]:
    """Return the values that an agent must find somewhere to make a call. A flag or a digit needs no source."""
    values = (plain_text(value) for _, value in leaves(arguments) if value is not None and not isinstance(value, bool))
    return {value for value in values if len(value) > 2}


def shrunk_history(history: Sequence[Item], needed: Collection[str], limits: HistoryLimits) -> list[Item]:
    """Keep the first request, the latest exchanges, the latest related calls, and a source of each value."""
    users = [index for index, item in enumerate(history) if "user" in item]
    kept = {*users[:1], *users[-(limits.user_messages - 1) :]}
    calls = [index for index, item in enumerate(history) if "tool" in item]
    related = [
        n
        for n in calls
        if limits is LARGE or n > max(users, default=0) or found_in(history[n].get("arguments"), needed)
    ]
    kept.update(related[-limits.calls :])
    missing = set(needed)
    # A value's best source is the user, and then a result. The agent's own words and arguments only repeat it.
    for index in sorted(
        range(len(history)), key=lambda n: ("user" not in history[n], "agent" in history[n], n not in kept, -n)
    ):
        if found := found_in(_source(history[index]), missing):
            kept.add(index)
            missing -= found
    kept |= {n for n in calls if found_in(history[n].get("arguments"), missing)}
    kept |= {index - 1 for index in kept if index in users[1:] and "agent" in history[index - 1]}
    return [_shrunk(history[index], needed, limits) for index in sorted(kept)]


def _source(item: Item) -> Any:
    return item.get("user") or item.get("agent") or item.get("result") or item.get("error")


def _shrunk(item: Item, needed: Collection[str], limits: HistoryLimits) -> Item:
    return {
        key: pruned(value, needed, limits.characters) if key in ("agent", "result", "error") else value
        for key, value in item.items()
    }
