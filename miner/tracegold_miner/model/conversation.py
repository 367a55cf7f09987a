"""The turns of a log that belong together."""

from __future__ import annotations

from dataclasses import dataclass

from tracegold_miner.model.interaction import Interaction


@dataclass(slots=True)
class Conversation:
    """Interactions that share a conversation id, oldest first. A row with no such id is a conversation of one turn."""

    id: str
    turns: list[Interaction]
