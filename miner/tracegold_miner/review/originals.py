"""Fetching the row that a draft came from. It is shown, and stored only for a word that the reviewer puts back."""

from __future__ import annotations

import re
from collections import defaultdict
from difflib import SequenceMatcher
from typing import Any

from rich.table import Table

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.values import decoded, digest, leaves
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.review import cards
from tracegold_miner.rows import Conversation, Interaction
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sources.base import Log
from tracegold_miner.sources.lookup import find_by_digest
from tracegold_miner.sources.open_log import find_log


def original_table(project: Project, draft: Draft) -> Table:
    """Draw the draft's raw row."""
    row = _fetch(project, draft)
    parts = {
        "Earlier turn": row.previous and row.previous.message,
        "Message": row.message,
        "Tools": ", ".join(map(str, row.tools)),
        "Response": row.response,
    }
    return cards.grid([(name, cards.plain(text)) for name, text in parts.items() if text])


def replaced_words(project: Project, draft: Draft) -> dict[str, str]:
    """Return the word behind each one-word stand-in, found by lining the draft's texts up with the raw row's."""
    row = _fetch(project, draft)
    turns = [turn for turn in (row.previous, row) if turn]
    calls = [[decoded(step.arguments), decoded(step.result)] for turn in turns for step in turn.tools]
    raw = _word_lists([[[turn.message, turn.response] for turn in turns], calls])
    found = defaultdict(set)
    for words in _word_lists([draft.case.inputs, draft.observed]):
        if not any(map(_is_stand_in, words)):
            continue
        matchers = [SequenceMatcher(None, words, other, autojunk=False) for other in raw]
        best = max((each.quick_ratio() for each in matchers), default=0)
        for other, matcher in zip(raw, matchers, strict=True):
            changes = matcher.get_opcodes() if matcher.quick_ratio() == best else []
            for change, start, end, other_start, other_end in changes:
                if change == "replace" and end - start == other_end - other_start:
                    for stand_in, word in zip(words[start:end], other[other_start:other_end], strict=True):
                        found[stand_in].add(word)
    certain = {stand_in: words.pop() for stand_in, words in found.items() if len(words) == 1}
    return {stand_in: word for stand_in, word in certain.items() if _is_stand_in(stand_in) and word.isalnum()}


def _is_stand_in(word: str) -> bool:
    is_short_code = word.isdigit() and stand_ins.is_code(word)
    return is_short_code or (word.isalnum() and stand_ins.places(word) == [(0, len(word))])


def _word_lists(value: Any) -> list[list[str]]:
    """Return the words of each text in a value. A field's key comes first, since its value may be one word."""
    return [
        [f"{key}:" for key in path[-1:] if isinstance(key, str) and key not in ("message", "text", "user")]
        + re.findall(r"\w(?:[\w.@/-]*\w)?", str(leaf))
        for path, leaf in leaves(value)
        if leaf
    ]


def conversation_of(project: Project, draft: Draft) -> tuple[Log, Conversation]:
    """Return the draft's source and its raw conversation. Raises TracegoldError, whose message holds none of it."""
    reference = draft.reference
    if reference is None or reference.source == "-":
        raise InputError("This draft was not mined from a source that can be read again.")
    log = find_log(project, reference.source)
    conversation = find_by_digest(project, log, reference.row, reference.time)
    if conversation is None:
        raise InputError(f"The row is no longer in {reference.source}.")
    return log, conversation


def _fetch(project: Project, draft: Draft) -> Interaction:
    _, conversation = conversation_of(project, draft)
    return next(row for row in conversation.turns if draft.reference and digest(row.id) == draft.reference.row)
