"""Telling a message that stands alone from one that only makes sense after the turn before it."""

from __future__ import annotations

import re
from collections.abc import Callable

from tracegold.project import Project
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.follow_ups import is_bare_assent, is_follow_up

_QUESTION_WITH_NO_TOPIC = re.compile(
    r"\b(?:else|further|(?:any|some)thing more|more help|that (?:be )?all|can i (?:help|do))\b"
)
_NEW_REQUEST = re.compile(
    r"(?:\w+, )?(?:please )?"
    r"(?:what|when|where|who|how|(?:can|could) you|(?:tell|show|help|book) me|find|set|play|turn|remind|wake|send|add)"
)


def is_fragment(row: Interaction) -> bool:
    """The first turn of a conversation stands alone, and the answer to the agent's question does not."""
    if row.opens_conversation:
        return is_bare_assent(row.message)
    if is_follow_up(row.message):
        return True
    asked = (row.previous.response or "")[-300:].strip().lower() if row.previous else ""
    was_asked = "?" in asked or asked.startswith(("please confirm", "please tell", "confirm"))
    return was_asked and not _QUESTION_WITH_NO_TOPIC.search(asked) and not _NEW_REQUEST.match(row.message[:80].lower())


def fragment_filter(project: Project) -> Callable[[Interaction], bool]:
    """The filter that the config asks for: `keep` outranks `drop`, and both outrank `filter`."""
    config = project.config.fragments
    builtin = {"builtin": is_fragment, "off": lambda _row: False}
    decide = builtin.get(config.filter) or project.function(config.filter, "fragments", "filter")
    keep, drop = ([re.compile(pattern, re.IGNORECASE) for pattern in each] for each in (config.keep, config.drop))

    def tuned(row: Interaction) -> bool:
        if any(pattern.search(row.message) for pattern in keep):
            return False
        return any(pattern.search(row.message) for pattern in drop) or bool(decide(row))

    return tuned if keep or drop else decide
