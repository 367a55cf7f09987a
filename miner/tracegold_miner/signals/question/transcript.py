"""A conversation as the model is shown it: shrunk, sanitised, and with a number on each of the agent's steps."""

from __future__ import annotations

import json
from collections.abc import Collection, Iterator
from typing import NamedTuple

from tracegold.trajectories.trajectory import Step
from tracegold.util.values import as_text, plain
from tracegold_miner.language.vocabulary import content_words
from tracegold_miner.model.conversation import Conversation
from tracegold_miner.sanitise.known import known_in_turns
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.shrinking.history import AMPLE, TIGHT, Item, Room, needed_values
from tracegold_miner.shrinking.pruning import pruned
from tracegold_miner.signals.base import CannotJudge

_LONGEST = 60_000
"""Characters."""
_ROOMS = (AMPLE._replace(characters=2000), TIGHT)


class Place(NamedTuple):
    """Where a step is. Past a turn's last call, it is the answer."""

    turn: int
    step: int


class Transcript:
    """Its `items` are raw. Every message and call is in them; only results are shrunk."""

    def __init__(self, conversation: Conversation, question: str) -> None:
        """Keep, of a long result, the values that some call used and the parts with the question's words."""
        self._turns = conversation.turns
        arguments = [step.arguments for turn in self._turns for step in turn.tools]
        needed = needed_values([arguments, list(content_words(question))])
        for room in _ROOMS:
            placed = list(self._placed_items(needed, room))
            self.items: list[Item] = plain([item for _, item in placed])
            if len(as_text(self.items)) <= _LONGEST:
                break
        else:
            raise CannotJudge(f"the conversation is too long to ask about, at over {_LONGEST:,} characters")
        self.steps = dict(enumerate((place for place, _ in placed if place), 1))
        """The places that the model may cite, by their numbers."""
        number_of = {place: number for number, place in self.steps.items()}
        self._labels = [{"step": number_of[place]} if place else {} for place, _ in placed]

    def _placed_items(self, needed: Collection[str], room: Room) -> Iterator[tuple[Place | None, Item]]:
        if before := self._turns[0].previous:  # from before the window, so no case can resume there
            yield None, {"user": before.message}
            if before.response:
                yield None, {"agent": before.response}
        for number, turn in enumerate(self._turns):
            yield None, {"user": turn.message}
            for index, step in enumerate(turn.tools):
                yield Place(number, index), _call(step, needed, room)
            if turn.response:
                yield Place(number, len(turn.tools)), {"agent": turn.response}

    def sanitised(self, sanitiser: Sanitiser) -> str:
        """Return the JSON to send. The numbers go in last, so that none is taken for personal data."""
        text = as_text(self.items).casefold()
        known = [
            pair for pair in known_in_turns(self._turns) if any(part in text for part in pair[1].casefold().split())
        ]
        safe = sanitiser.settled(sanitiser.mark(self.items, known).with_stand_ins())
        if safe is None:
            raise CannotJudge("the conversation could not be sanitised, so it was not sent")
        numbered = [label | item for label, item in zip(self._labels, safe, strict=True)]
        return json.dumps({"conversation": numbered}, ensure_ascii=False)


def _call(step: Step, needed: Collection[str], room: Room) -> Item:
    result = pruned(step.result, needed, room.characters)
    facts = {
        "error" if step.error else "result": (result or "failed") if step.error else result,
        "shortened": result != step.result or None,
        "executed": step.executed and None,
        "approved": step.approved_arguments is not None or None,
    }
    return {"tool": step.tool, "arguments": step.arguments, **{k: v for k, v in facts.items() if v is not None}}
