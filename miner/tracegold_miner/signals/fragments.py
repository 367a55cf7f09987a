"""Tells a message that stands alone from one that only makes sense after the turn before it.

A lost request is worse than a fragment in review, so the text alone condemns only an assent or words that point back.
The patterns hold English words of grammar, and none that says what a message is about.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from tracegold.project import Project
from tracegold_miner.rows import Interaction

_CHARACTERS_READ = 160
_APPROVES = r"(?:ok|okay|alright|sure|right|correct|good|great|fine|perfect|nice|cool|excellent|awesome|wonderful)"
_FILLER = rf"(?:{_APPROVES}|thanks|thank you|please|sorry|actually|oh|ah|hmm+|um|well|so|and|but|now|just)"
_OPENING = rf"\W*+(?:{_FILLER}\b\W*)*+"
_END = r"(?:,? please)?\s*(?:[.,?!]|$)"

_ASSENT = rf"""
    (?:yes|yeah|yea|yep|yup|nope|nah|exactly|absolutely|definitely|agreed|approved|confirmed)\b
  | no(?:[,.!]|\ (?:i|thanks?|that|it|please)\b|$)                    # but not "no one has replied"
  | (?:th(?:at|is)|it)(?:'?s|'ll)?\ (?:\w+\ ){{0,3}}{_APPROVES}\b     # that would be great
  | (?:\S+\ ){{0,3}}(?:sounds?\ {_APPROVES}|(?:works?|suits)\ (?:for\ )?me)\b
  | th(?:at|is)(?:'ll|\ will|\ would|\ should)?\ (?:works?|do)\b
  | (?:go\ (?:ahead|on|for\ it)|do\ so|proceed){_END}
  | $                                                                 # nothing but thanks, or an emoji
"""
_POINTS_BACK = rf"""
    (?:what|how)\ about\ (?:(?:the|on|in|at|for|next|tomorrow|\w+day)\b|\d)
  | that(?:'?s|'ll|\ is|\ was|\ will|\ would)\b                       # that is all
  | (?:\w+\ ){{1,3}}(?:them|those|that|it(?<!is\ it)){_END}           # who wrote it? But not "what day is it?"
  | (?:make|book|change|(?:i|we)\S*(?:\ \w+){{1,3}})                  # make it 4 | I need it on Friday
    \ (?:it|that|them)\ (?:(?:for|from|to|at|on|in|until)\b|\d)
  | (?:(?:what|where|when|how\ \w+)\ )?(?:is|was|does|will)\ that\b   # how much is that?
  | (?:what|where|how|do|does|are|can|could)(?:\S*\ ){{1,6}}(?:their|they|its)\b
  | (?:(?!my\b)\S+\ ){{0,12}}?                                        # "my other card" says which it means
    (?: (?:else|instead|others)\b
      | (?:that|this|other|another|different|first|second|third|last)\ ones?\b
      | (?:find|want|need|like|for)\ (?:me\ )?one\ (?:in|near|that|with)\b
      | the\ (?:same|usual|former|latter)\b
      | (?:any|some|what|there)\ (?:an)?other\b )
"""
_IS_BARE_ASSENT = re.compile(rf"{_OPENING}(?x:{_ASSENT}){_OPENING}$")
_ADDS_A_DETAIL = r"\W*and (?:on|in|at|for|to|from|next|tomorrow)\b(?: [^\s,]+){0,3}$"  # and on Friday?
_IS_FOLLOW_UP = re.compile(rf"{_ADDS_A_DETAIL}|{_OPENING}(?x:{_ASSENT}|{_POINTS_BACK})")
_IS_REQUEST = re.compile(
    rf"{_OPENING}(?:(?:what|how|who|where|when|which|why)\b|(?:can|could|do) you\b"
    r"|(?!(?:in|on|at|to|for|from|by|with|near|is)\b)\w+ (?:me|us|my|our|an?|some|the)\b)"  # a verb and its object
)
_OPEN_QUESTION = re.compile(r"\b(?:else|further|(?:any|some)thing more|that (?:be )?all|i (?:help|assist|do))\b")


def _start_of(text: str) -> str:
    return text[:_CHARACTERS_READ].lower().replace("’", "'")


def reads_as_follow_up(text: str) -> bool:
    """Say whether a message opens with an assent, or points back to an earlier turn."""
    return bool(_IS_FOLLOW_UP.match(_start_of(text)))


def is_request(text: str) -> bool:
    """Say whether a message opens as a question or a command does."""
    return bool(_IS_REQUEST.match(_start_of(text)))


def is_fragment(row: Interaction) -> bool:
    """Return whether the message makes sense only after the turn before it. The conversation outranks the words."""
    if row.opens_conversation:
        return bool(_IS_BARE_ASSENT.match(_start_of(row.message)))
    if row.previous and _asks_for_something(row.previous) and not is_request(row.message):
        return True
    return reads_as_follow_up(row.message)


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
        self._filter: Callable[[Interaction], object] = is_fragment
        if config.filter == "off":
            self._filter = lambda _row: False
        elif config.filter != "builtin":
            self._filter = project.function(config.filter, "fragments", "filter")

    def __call__(self, row: Interaction) -> bool:
        if self._keep and any(pattern.search(row.message) for pattern in self._keep):
            return False
        if self._drop and any(pattern.search(row.message) for pattern in self._drop):
            return True
        return bool(self._filter(row))
