"""Telling a message that stands alone from one that only makes sense after the turn before it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING

from tracegold.project import Project
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals import follow_ups

if TYPE_CHECKING:
    from tracegold_miner.language.witness import Witness

_OPEN_QUESTION = re.compile(r"\b(?:else|further|(?:any|some)thing more|that (?:be )?all|i (?:help|assist|do))\b")
_CAN_TELL, _CANNOT_TELL = 0.6, 0.15
"""A witness's scores: about the share of like messages that got a label."""


def is_fragment(row: Interaction, witness: Witness | None = None, got: Collection[str] = ()) -> bool:
    """Decide by the conversation, then by a witness that may know the labels that the row `got`, then by grammar.

    The witness must not have learnt from fragments, or it would tell a booking from "that one will do".
    """
    if row.opens_conversation:
        return follow_ups.is_bare_assent(row.message)
    if row.previous and _asks_for_something(row.previous) and not follow_ups.is_request(row.message):
        return True
    is_follow_up = follow_ups.is_follow_up(row.message)
    if witness is None or not (is_follow_up or row.previous) or not got or not witness.reliable.issuperset(got):
        return is_follow_up
    if is_follow_up and not follow_ups.may_have_a_topic(row.message):
        return True
    if not is_follow_up and follow_ups.is_request(row.message):
        return False
    (scores,) = witness.scores([row.message])
    if is_follow_up:
        return any(scores[witness.columns[label]] < _CAN_TELL for label in got)
    return bool(scores.max() < _CANNOT_TELL)


def _asks_for_something(turn: Interaction) -> bool:
    """Say whether the agent's reply wants an answer, as "Anything else?" does not."""
    reply = (turn.response or "")[-300:].strip().lower()
    return ("?" in reply or reply.startswith(("please ", "confirm"))) and not _OPEN_QUESTION.search(reply)


class FragmentFilter:
    """The filter that the config asks for: `keep` outranks `drop`, and both outrank `filter`."""

    def __init__(self, project: Project) -> None:
        config = project.config.fragments
        self._keep = [re.compile(pattern, re.IGNORECASE) for pattern in config.keep]
        self._drop = [re.compile(pattern, re.IGNORECASE) for pattern in config.drop]
        self._own: Callable[[Interaction], object] | None = None
        if config.filter == "off":
            self._own = lambda _row: False
        elif config.filter != "builtin":
            self._own = project.function(config.filter, "fragments", "filter")

    def __call__(self, row: Interaction, witness: Witness | None = None, got: Collection[str] = ()) -> bool:
        if self._keep and any(pattern.search(row.message) for pattern in self._keep):
            return False
        if self._drop and any(pattern.search(row.message) for pattern in self._drop):
            return True
        return bool(self._own(row)) if self._own else is_fragment(row, witness, got)
