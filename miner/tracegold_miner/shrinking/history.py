"""Chooses the part of a conversation that one step needs."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from tracegold.util.values import leaves
from tracegold_miner.shrinking.pruning import found_in, plain_text, pruned

Item = dict[str, Any]
"""One item of a case's `history`."""


class Room(NamedTuple):
    """How much a draft may keep, besides what its expected call needs."""

    user_messages: int
    calls: int
    characters: int
    """Of one answer or result."""


TIGHT, AMPLE = Room(4, 2, 240), Room(50, 50, 4000)


def needed_values(arguments: Any) -> set[str]:
    """Return the values that an agent must find somewhere to make a call. A flag or a digit needs no source."""
    values = (plain_text(value) for _, value in leaves(arguments) if value is not None and not isinstance(value, bool))
    return {value for value in values if len(value) > 2}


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
        key: pruned(value, needed, room.characters) if key in ("agent", "result", "error") else value
        for key, value in item.items()
    }
