"""Cuts a conversation and its tool results down to what one step needs."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tracegold.util.values import as_text, leaves

Item = dict[str, Any]
"""One item of a case's `history`."""


class Room(NamedTuple):
    """How much a draft may keep, besides what its expected call needs."""

    user_messages: int
    calls: int
    characters: int
    """Of one answer or result."""


TIGHT, AMPLE = Room(4, 2, 240), Room(50, 50, 4000)
_FIELDS_KEPT = 6


def _plain(value: Any) -> str:
    return re.sub(r"[\W_]+", "", as_text(value).casefold())


def needed_values(arguments: Any) -> set[str]:
    """Return the values that an agent must find somewhere to make a call. A flag or a digit needs no source."""
    values = (_plain(value) for _, value in leaves(arguments) if value is not None and not isinstance(value, bool))
    return {value for value in values if len(value) > 2}


def found_in(value: Any, needed: Collection[str]) -> set[str]:
    """Return which of the needed values occur in `value`, whatever their case and punctuation."""
    text = _plain(value) if needed else ""
    return {each for each in needed if each in text}


def pruned(value: Any, needed: Collection[str], room: Room) -> Any:
    """Return a result with its needed values, and little besides. A small one is kept whole."""
    if len(as_text(value)) <= room.characters:
        return value
    if isinstance(value, dict):
        scalars = [key for key, item in value.items() if not isinstance(item, dict | list)][:_FIELDS_KEPT]
        keys = [key for key, item in value.items() if key in scalars or found_in([key, item], needed)]
        return {key: pruned(value[key], needed, room) for key in keys or list(value)[:1]}
    if isinstance(value, list):
        kept, missing = [], set(needed)
        for item in value:
            if found := found_in(item, missing):
                kept.append(item)
                missing -= found
        return [pruned(item, needed, room) for item in kept or value[:1]]
    return _excerpt(value, needed, room) if isinstance(value, str) else value


def _excerpt(text: str, needed: Collection[str], room: Room) -> str:
    """Keep a text's first and last sentences, and the first to hold each needed value."""
    sentences = [each for each in re.split(r"(?<=[.!?])\s+|\n+", text) if each.strip()]
    kept, missing = [], set(needed)
    for index, sentence in enumerate(sentences):
        found = found_in(sentence, missing)
        missing -= found
        if found:
            kept.append(sentence)
        elif index in (0, len(sentences) - 1):
            is_long = len(sentence) > room.characters
            kept.append(f"{sentence[: room.characters].rsplit(' ', 1)[0]} …" if is_long else sentence)
    return " ".join(kept) if found_in(kept, needed) == found_in(text, needed) else text


def shrunk_history(history: Sequence[Item], needed: Collection[str], room: Room) -> list[Item]:
    """Keep the first request, the latest exchanges, the latest related calls, and a source of each value."""
    users = [index for index, item in enumerate(history) if "user" in item]
    kept = {*users[:1], *users[-(room.user_messages - 1) :]}
    calls = [index for index, item in enumerate(history) if "tool" in item]
    related = [
        n for n in calls if room is AMPLE or n > max(users, default=0) or found_in(history[n].get("arguments"), needed)
    ]
    kept.update(related[-room.calls :])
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
    return [_shrunk(history[index], needed, room) for index in sorted(kept)]


def _source(item: Item) -> Any:
    return item.get("user") or item.get("agent") or item.get("result") or item.get("error")


def _shrunk(item: Item, needed: Collection[str], room: Room) -> Item:
    return {
        key: pruned(value, needed, room) if key in ("agent", "result", "error") else value
        for key, value in item.items()
    }
