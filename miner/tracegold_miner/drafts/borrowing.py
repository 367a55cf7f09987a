"""Gives a case the look-up that its logged agent skipped, by adapting one from a similar conversation.

An agent that made up an id never fetched the real one. Without an answer to that look-up, a right agent could only
give up.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from tracegold.agent.trajectory import Step
from tracegold.agent.writes import ids_in
from tracegold.util.values import as_text, leaves
from tracegold_miner.drafts.transcript import Item
from tracegold_miner.rows import Conversation, Interaction
from tracegold_miner.sanitise import stand_ins, walk
from tracegold_miner.text.words import content_words, similarity

_EXAMPLES = 20
_LONGEST_EXAMPLE = 4000  # characters
_SIMILAR = 0.2


class Lookups:
    """The turns of a sample in which a look-up of the user's words gave a write its id. They are raw log text."""

    def __init__(self, sample: Sequence[Conversation], writes: Callable[[str], bool]) -> None:
        self._by_write: dict[str, list[Interaction]] = defaultdict(list)
        for turn in (turn for conversation in sample for turn in conversation.turns):
            worked = [step for step in turn.tools if not step.error]
            write = next((step for step in worked if writes(step.tool)), None)
            if write and len(self._by_write[write.tool]) < _EXAMPLES:
                sources = (step for step in worked[: worked.index(write)] if _leads_to(write, step, turn.message))
                examples = (replace(turn, tools=(step,), response=None, previous=None) for step in sources)
                self._by_write[write.tool] += [each for each in examples if each.size() <= _LONGEST_EXAMPLE][:1]

    def like(self, request: str, write: str | None) -> list[Interaction]:
        """Return those that led to this write, or with none, those of similar requests. The closest come first."""
        words = content_words(request)
        turns = [turn for tool, own in self._by_write.items() if write in (tool, None) for turn in own]
        scored = sorted(((similarity(words, content_words(turn.message)), n) for n, turn in enumerate(turns)))
        return [turns[n] for closeness, n in reversed(scored) if write or closeness >= _SIMILAR]


def _leads_to(write: Step, lookup: Step, message: str) -> bool:
    said, found = message.casefold(), as_text(lookup.result)
    asks_what_was_said = any(isinstance(it, str) and it.casefold() in said for _, it in leaves(lookup.arguments))
    return asks_what_was_said and any(it in found and it.casefold() not in said for it in ids_in(write.arguments))


def adapted(example: Sequence[Item], history: Sequence[Item]) -> dict[str, Any]:
    """Return the example's answer, by its tool, as if it were about whom the history's user names. It may be empty.

    Both are sanitised, so whatever names a person or an account in them is a stand-in.
    """
    lookup = next(item for item in example if "tool" in item)
    for theirs in (name for name in _named(example) if name.casefold() in as_text(lookup["arguments"]).casefold()):
        for ours in (name for name in _named(history) if _shape(name) == _shape(theirs)):
            words = dict(zip(theirs.casefold().split(), ours.split(), strict=True))
            return {lookup["tool"]: _with_words(lookup["result"], words)}
    return {}


def _named(items: Sequence[Item]) -> Iterator[str]:
    """Yield the stand-ins that the user wrote, with a given name and a family name as one."""
    for text in (item["user"] for item in items if "user" in item):
        marks = [" " if character == " " else "." for character in text]
        for start, end in stand_ins.places(text):
            marks[start:end] = "x" * (end - start)
        yield from (text[found.start() : found.end()] for found in re.finditer("x+(?: x+)*", "".join(marks)))


def _shape(name: str) -> tuple[int, bool, bool]:
    return len(name.split()), "@" in name, any(map(str.isdigit, name))


def _with_words(value: Any, words: dict[str, str]) -> Any:
    pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(map(re.escape, words))})(?![^\W_])", re.IGNORECASE)

    def other(found: re.Match[str]) -> str:
        word = words[found[0].casefold()]
        return word.lower() if found[0].islower() else word[0].upper() + word[1:]

    return walk.rewritten(value, lambda piece: pattern.sub(other, piece[0]))
