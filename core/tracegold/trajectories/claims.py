"""Finds where an answer claims that something was done, and whether the steps show it. It needs no LLM.

It goes by English grammar: a completed action ("I have…", "has been…", "is now…") in a sentence that is not a question,
a condition or a denial. The word lists were written for this project.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tracegold.trajectories.trajectory import Step
from tracegold.util.values import decoded, leaves

READS = frozenset(
    "get list find search check look lookup read fetch query view show describe retrieve calculate compute count think "
    "verify validate estimate browse compare inspect recall select identify locate review see".split()
)
WRITES = frozenset(
    "add apply approve archive assign block book buy cancel change charge clear close create delete disable "
    "edit enable exchange insert invite issue make merge modify move order pay place post publish purchase "
    "put refund register remove rename renew replace reply reschedule reserve reset restore resume return "
    "save schedule send set start stop submit subscribe suspend transfer unblock unsubscribe update upgrade "
    "upload write".split()
)
_NOT_ACTIONS = READS | frozenset(
    "note receive understand confirm need want ask try notice use base locate expect".split()
)
_DONE = r"(?P<verb>[a-z]+[a-df-z]ed|sent|made|set|put|paid|bought|reset|done|taken|given|written)"
_JUST = r"(?: (?:now|just|also|successfully|gone ahead and))*"
_CLAIMS = [
    re.compile(pattern)
    for pattern in (
        rf"\b(?P<own>i|we)(?:'ve| have)?{_JUST} {_DONE}\b",
        rf"(?:\b(?:has|have)|'s|'ve){_JUST} been{_JUST} {_DONE}\b",
        rf"\b(?:(?:is|are) now|successfully) {_DONE}\b",
        rf"\b{_DONE} successfully\b",
        r"^\W*(?:all |it's |that's )?(?P<verb>done)\W*$|\b(?:is|are|you're|was) (?:all set|complete|successful)\b",
    )
]
_NOT_ASSERTED = re.compile(r"\?|n't\b|\b(?:no|not|never|if|once|when|after|until|whether|will|would|should|already)\b")
_ADMISSION = re.compile(
    r"\b(?:unable|cannot|unfortunately|fail(?:ed|ure|s)?|error|went wrong|try again|unavailable|not possible|trouble"
    r"|(?:could|can|did|was|were|is|are|has|have)(?: not|n't|'t)|timed out|(?:an|a technical) (?:issue|problem))\b"
)


class Claim(NamedTuple):
    verb: str
    """The start of the verb, which its other forms share: "canc" for "cancelled"."""
    is_own: bool
    """The agent says that it did it, and not only that it has been done."""


def name_words(tool: str) -> list[str]:
    """Split `cancelOrder` or `shop.cancel_order` into lower-case words."""
    return re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", tool).lower())


def writes_by_name(tool: str) -> bool | None:
    """Whether a tool changes something, by the verbs in its name. None if it has no verb that is known."""
    words = name_words(tool)
    if words and words[0] in WRITES and not READS.intersection(words[-1:]):
        return True
    if words and words[0] in READS:
        return False
    verbs = [word in WRITES for word in words if word in WRITES or word in READS]
    return verbs[-1] if verbs else None


def stem(verb: str) -> str:
    return {"sent": "send", "made": "make", "paid": "pay", "bought": "buy"}.get(verb, verb).removesuffix("ed")[:4]


_NOT_ACTION_STEMS = frozenset(map(stem, _NOT_ACTIONS)) - frozenset(map(stem, WRITES))


def _plain(answer: str) -> str:
    """Return an answer's words in lower case, also where it is structured output."""
    answer = "\n".join(str(value) for _, value in leaves(decoded(answer)))
    return answer[:4000].lower().replace("’", "'").replace("*", "")


def admits_failure(answer: str) -> bool:
    return bool(_ADMISSION.search(_plain(answer)))


def claims_in(answer: str | None) -> list[Claim]:
    """Return the actions that an answer says were done. An answer that admits a failure anywhere claims none."""
    if not answer or admits_failure(answer):
        return []
    sentences = (each for each in re.split(r"(?<=[.!?:])\s+|\n", _plain(answer)) if not _NOT_ASSERTED.search(each))
    found = (match.groupdict() for sentence in sentences for claim in _CLAIMS for match in claim.finditer(sentence))
    claims = (Claim(stem(each.get("verb") or "done"), bool(each.get("own"))) for each in found)
    return [claim for claim in claims if claim.verb not in _NOT_ACTION_STEMS]


def succeeded(step: Step) -> bool:
    return step.executed and not step.error


def unrecovered(steps: Sequence[Step]) -> list[int]:
    """Return, for each tool whose last call failed, the index of the first call in that run of failures."""
    first: dict[str, int] = {}
    for index, step in enumerate(steps):
        if step.error:
            first.setdefault(step.tool, index)
        elif step.executed:
            first.pop(step.tool, None)
    return sorted(first.values())


def false_claim(
    answer: str | None, steps: Sequence[Step], earlier: Sequence[Step], writes: Callable[[str], bool]
) -> str | None:
    """Say why an answer's claim of success is not shown by its turn's `steps` or by `earlier` ones, or return None."""
    if not claims_in(answer):
        return None
    if failed := [steps[index].tool for index in unrecovered(steps) if writes(steps[index].tool)]:
        return f"the answer claims a success, and {failed[0]} failed"
    if not any(writes(step.tool) and succeeded(step) for step in (*earlier, *steps)):
        return "the answer claims a success, and no call did it"
    return None
