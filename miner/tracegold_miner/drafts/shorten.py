"""Shortens a conversation to what one step needs. Whole turns, calls and records go; no record loses a field."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Sequence
from itertools import accumulate
from typing import Any

from tracegold.agent import writes
from tracegold.util.values import as_text, decoded, leaves, squashed
from tracegold_miner.drafts.transcript import Item
from tracegold_miner.sanitise import tables

_LONGEST_RESULT, _LONGEST_HISTORY = 20_000, 24_000
"""Characters. What the step acts on is kept even beyond them."""
_MOST_FIELDS = 20
_RECENT_TURNS, _MOST_TURNS = 3, 10


def found_in(value: Any, needed: Collection[str]) -> set[str]:
    """Return which of the needed values occur in `value`, whatever their case and punctuation."""
    text = squashed(value) if needed else ""
    return {each for each in needed if each in text}


def needed_values(arguments: Any) -> set[str]:
    """Return the values that an agent must find somewhere to make a call. A flag or a digit needs no source."""
    values = (squashed(value) for _, value in leaves(arguments) if value is not None and not isinstance(value, bool))
    return {value for value in values if len(value) > 2}


def ids_in(arguments: Any) -> set[str]:
    """Return those of a call's needed values that say which record it is about."""
    return needed_values(writes.ids_in(arguments))


def short_history(history: Sequence[Item], arguments: Any) -> list[Item]:
    """Return the items that bear on a step, given the arguments of its call and of those that are expected."""
    starts = [index for index, item in enumerate(history) if "user" in item]
    turns = [range(start, end) for start, end in zip(starts, [*starts[1:], len(history)], strict=True)]
    looked_up = ids_in([item.get("arguments") for item in history])
    # An answer has no arguments, so it is about the records that were last spoken of.
    latest = history[max(starts[-1] - 1, 0) :]
    subject = ids_in(arguments) or found_in([_words_and_arguments(item) for item in latest], looked_up)

    calls = _related_calls(history, turns, subject)
    other_records = looked_up - subject - ids_in([history[index].get("arguments") for index in calls])
    kept = calls | _related_speech(history, turns, subject, other_records)
    missing = needed_values(arguments) - found_in([_source(history[n]) for n in kept], needed_values(arguments))
    for index in reversed(range(len(history))):
        if found := found_in(_source(history[index]), missing):
            kept.add(index)
            missing -= found
    return [with_fewer_records(history[index], subject | needed_values(arguments)) for index in sorted(kept)]


def _words_and_arguments(item: Item) -> Any:
    return item.get("user") or item.get("agent") or item.get("arguments")


def _source(item: Item) -> Any:
    return item.get("user") or item.get("agent") or item.get("result") or item.get("error")


def _related_calls(history: Sequence[Item], turns: Sequence[range], subject: set[str]) -> set[int]:
    """Keep the calls about the subject and those that led to it. Others that may bear on it fill the room left."""
    calls = [index for index, item in enumerate(history) if "tool" in item]
    turn_of = {index: turn for turn in turns for index in turn}
    ids_of = {index: ids_in(history[index].get("arguments")) for index in calls}

    def first_source(value: str) -> int | None:
        return next((index for index, item in enumerate(history) if found_in(_source(item), [value])), None)

    about = {index for index in calls if ids_of[index] & subject}
    # Where the user did not name the record, the agent chose it among those that it looked up together.
    # Once they have talked about it for a few turns, that choice is settled.
    named = found_in([item.get("user") for item in history], subject)
    chosen = [index for index in about if turn_of[index] in turns[-_RECENT_TURNS:] and not ids_of[index] & named]
    choices = {(history[index]["tool"], turn_of[index]) for index in chosen}
    # Follow each id back to the user: from an order to its account, and from there to the search for the account.
    traced: set[str] = set()
    while untraced := subject.union(*(ids_of[index] for index in about)) - traced:
        traced |= untraced
        about |= {index for index in map(first_source, untraced) if index is not None and index in ids_of}

    def may_bear(index: int) -> bool:
        is_search = not ids_of[index] and history[index] not in history[index + 1 :]  # of equal ones, the last
        return not subject or is_search or index in turns[-1] or (history[index]["tool"], turn_of[index]) in choices

    others = [index for index in reversed(calls) if index not in about and may_bear(index)]

    def size(index: int) -> int:
        return min(len(as_text(history[index])), _LONGEST_RESULT)

    room = _LONGEST_HISTORY - sum(map(size, about))
    return about | {n for n, used in zip(others, accumulate(map(size, others)), strict=True) if used <= room}


def _related_speech(history: Sequence[Item], turns: Sequence[range], subject: set[str], others: set[str]) -> set[int]:
    """Keep the first request, and the latest turns that are not about other records, each with what it replies to."""

    def is_related(turn: range) -> bool:
        said = [_words_and_arguments(history[index]) for index in turn]
        return not subject or bool(found_in(said, subject)) or not found_in(said, others)

    kept = [turn in turns[-_RECENT_TURNS:] or is_related(turn) for turn in turns]
    # A lone turn stays if it ends in a question, which the next one answers.
    asks = ["?" in history[turn[-1]].get("agent", "") for turn in turns]
    related = [turn for n, turn in enumerate(turns) if kept[n] or (asks[n] and kept[n - 1] and kept[n + 1])]
    users = {turns[0].start, *(turn.start for turn in related[-_MOST_TURNS:])}
    return users | {index - 1 for index in users if index and "agent" in history[index - 1]}


def with_fewer_records(item: Item, needed: Collection[str], characters: int = _LONGEST_RESULT) -> Item:
    """Return an item whose result, if it is very long, has only its first records and those with a needed value."""
    return {key: _fewer(value, needed, characters) if key == "result" else value for key, value in item.items()}


def _fewer(value: Any, needed: Collection[str], characters: int) -> Any:
    if len(as_text(value)) <= characters:
        return value
    if isinstance(value, list):
        return _first_and_needed(value, needed, characters, header=bool(tables.header_row(value)))
    if isinstance(value, dict):
        is_records_by_id = len(value) > _MOST_FIELDS and all(isinstance(item, dict) for item in value.values())
        if is_records_by_id:
            return dict(_first_and_needed(list(value.items()), needed, characters))
        return {key: _fewer(item, needed, characters) for key, item in value.items()}
    if (inner := decoded(value)) is not value:
        return json.dumps(_fewer(inner, needed, characters), ensure_ascii=False)
    if not isinstance(value, str) or value.lstrip().startswith("<"):  # markup would no longer parse
        return value
    # A table's records are its lines. A text that has only one is cut between sentences.
    parts = value.splitlines(keepends=True) if "\n" in value.strip() else re.split(r"(?<=[.!?] )", value)
    return "".join(_first_and_needed(parts, needed, characters, header=bool(parts[1:])))


def _first_and_needed(records: list[Any], needed: Collection[str], characters: int, header: bool = False) -> list[Any]:
    kept, missing, used = [], set(needed), 0
    for index, record in enumerate(records):
        found = found_in(record, missing)
        missing -= found
        used += len(as_text(record))
        if found or used <= characters or index <= header:
            kept.append(record)
    return kept
