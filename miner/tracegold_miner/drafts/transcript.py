"""A whole conversation, sanitised, with a number on each of the agent's steps."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache
from typing import Any, NamedTuple, cast

from tracegold.agent.trajectory import Step
from tracegold.errors import InputError
from tracegold.util.values import plain
from tracegold_miner.rows import Conversation
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.vouching import LogEvidence

Item = dict[str, Any]
"""What the user said, what the agent said, or a call with its result or its error."""


class CannotSanitise(InputError):
    """Personal data is left in a conversation, however often it is replaced."""


class StepPosition(NamedTuple):
    """Where a step is in the log. Past a turn's last call, it is the answer."""

    turn: int
    step: int


@dataclass(frozen=True)
class Transcript:
    conversation: list[Item]
    """Each call and each answer has a `step`, counted from 1."""
    positions: dict[int, StepPosition]
    """By step."""
    extras: list[dict[str, Any] | None]
    """The `extra` of each turn."""
    attached: dict[str, Any]
    """What was sanitised together with the conversation."""
    original: Conversation = field(repr=False)
    """Its text is raw."""
    sanitiser: Sanitiser = field(repr=False)
    """It knows this conversation."""
    _setup: Callable[[], dict[str, Any]] = field(repr=False)
    """A prompt is long and a sign needs none, so it is sanitised when it is first asked for."""

    @property
    def instructions(self) -> str | None:
        return cast("str | None", self._setup()["instructions"])

    @property
    def tools(self) -> list[dict[str, Any]] | None:
        return cast("list[dict[str, Any]] | None", self._setup()["tools"])

    def to_dict(self) -> dict[str, Any]:
        """Return what a person or a model is shown."""
        return {"instructions": self.instructions, "tools": self.tools, "conversation": self.conversation}

    def index_of(self, step: int) -> int:
        """Return where a step is in `conversation`."""
        return [item.get("step") for item in self.conversation].index(step)

    def step_at(self, turn: int, index: int) -> int:
        """Return the number of one of a turn's steps, or of its last if it has fewer."""
        return max(step for step, position in self.positions.items() if position <= (turn, index))

    def turns_from(self, step: int) -> list[list[Item]]:
        """Return the items from a step on, turn by turn. Each turn but the first begins with the user's words."""
        turns: list[list[Item]] = [[]]
        for item in self.conversation[self.index_of(step) :]:
            if "user" in item:
                turns.append([])
            turns[-1].append(item)
        return turns


def raw_items(conversation: Conversation) -> Iterator[tuple[StepPosition | None, Item]]:
    """Yield the conversation's items unsanitised, each with its position if it is a step."""
    if before := conversation.turns[0].previous:  # from before the window, so no case can resume there
        yield None, {"user": before.message}
        if before.response:
            yield None, {"agent": before.response}
    for number, turn in enumerate(conversation.turns):
        yield None, {"user": turn.message}
        for index, step in enumerate(turn.tools):
            yield StepPosition(number, index), _call(step)
        if turn.response or not turn.tools:  # doing nothing is a step too, and may be the mistake
            yield StepPosition(number, len(turn.tools)), {"agent": turn.response or ""}


def _call(step: Step) -> Item:
    call = step.to_dict()
    if step.error:
        call["error"] = call.pop("result", None) or "failed"
    return call


def as_step(call: Item, turn: int = 0) -> Step:
    """Return a transcript's call as the checks know it."""
    facts = {key: value for key, value in call.items() if key not in ("step", "result", "error")}
    return Step(**facts, result=call.get("error", call.get("result")), error="error" in call, turn=turn)


def transcript_of(
    conversation: Conversation,
    sanitiser: Sanitiser,
    *,
    policy: str | None = None,
    log: LogEvidence | None = None,
    attached: Mapping[str, Any] | None = None,
    is_shown: bool = True,
) -> Transcript:
    """Sanitise a conversation. Raises CannotSanitise.

    `policy` stands for the system prompt. `attached` is raw text about the conversation, such as a sign's expectation.
    The stand-ins depend on the conversation alone, so each command that reads it shows the same ones.
    Unless it `is_shown`, the slow search for what is left after replacing is skipped: `draft_of` does that for a case.
    """
    placed, setup = list(raw_items(conversation)), conversation.setup
    own = plain({"conversation": [item for _, item in placed], "extras": [turn.extra for turn in conversation.turns]})
    marked = sanitiser.for_conversation(conversation.turns).mark(own)
    stand_ins = marked.stand_ins()
    marked.replaced_by(stand_ins)  # they are chosen now, before the log or anything attached can affect the choice
    sanitiser = sanitiser.for_conversation(conversation.turns, log)

    def cleaned(other: Mapping[str, Any]) -> Any:
        replaced = sanitiser.mark(own | plain(other)).replaced_by(stand_ins)
        clean = sanitiser.replace_until_clean(replaced) if is_shown else replaced
        if clean is None:
            raise CannotSanitise("Not all of the conversation's personal data could be replaced, so it is withheld.")
        return clean

    clean = cleaned({"attached": attached or {}})
    # A word of the prompt that is taken for a name must not change the conversation, so the prompt is cleaned apart.
    given = {"instructions": policy or setup.instructions, "tools": setup.tools or None}
    clean_setup = cache(lambda: cleaned(given) if any(given.values()) else given)

    # The numbers go in last, so that none is taken for personal data.
    positions: dict[int, StepPosition] = {}
    items = []
    for (position, _), item in zip(placed, clean["conversation"], strict=True):
        if position:
            positions[len(positions) + 1] = position
        items.append({"step": len(positions), **item} if position else item)
    return Transcript(items, positions, clean["extras"], clean["attached"], conversation, sanitiser, clean_setup)
