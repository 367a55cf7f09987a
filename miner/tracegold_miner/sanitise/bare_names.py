"""Guess that a word is a name because it stands where an answer does, and nothing else explains it."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from itertools import takewhile

from tracegold_miner.sanitise.spans import Guess
from tracegold_miner.text.words import (
    LONG_WORD,
    WELL_KNOWN,
    folded,
    frequency,
    is_borrowed,
    is_ordinary,
    is_proper_noun,
    is_unknown,
    is_word,
    words,
)

_INTRODUCTION = re.compile(r"\b(?:(?P<name>(?:sur)?name(?: is|['’]?s)?)|this is|i am|i['’]?m|myself)[ :,-]{1,3}", re.I)
_FILLER = r"(?:yes|yeah|yep|ok|okay|sure|hi|hello|hey|it is|it['’]?s|and|here|speaking|please|thanks|thank you|sir)\b"
_FILLERS = rf"(?:[\s,.!;]{{0,3}}{_FILLER}){{0,4}}"
_ID = r"(?:\d[ -]?){3}|[a-z]{1,4}[ -]?\d{1,3} ?[a-z]{1,4} ?\d|[a-z]{1,4}\d{3}|\S{1,64}@"
_OPENING = re.compile(rf"{_FILLERS}[\s,.!]{{0,3}}", re.I)
_AFTER_AN_ID = re.compile(r"\d{4}[\s,.;]{1,3}(?:and )?(?=[^\W\d_]{4})", re.I)
_ENDS = re.compile(rf"{_FILLERS}[\s.!]{{0,5}}$", re.I)
_ID_FOLLOWS = re.compile(rf"[\s,.;:/-]{{1,3}}(?P<between>(?:[a-z]{{1,15}}[ :#]{{1,3}}){{0,5}}?)#?(?:{_ID})", re.I)
_LABEL = re.compile(
    r"(?:passw|pasw|acco)\w*|acct?|ph|mob|pwd|pin|ssn|otp|ref|id|no|num|number|phone|mobile|policy", re.I
)
_SAYS_WHAT_ID = re.compile(rf"(?:and|my|{_LABEL.pattern})\b|\w{{1,4}} $", re.I)
_PLAIN_WORD = re.compile(r"[^\W\d_]{1,30}(?![\w@'’(=]|[.:/-]\w)")
_MONTHS = frozenset(("april", "may", "june", "august"))
_SHORT_TURN, _MOST_WORDS = 200, 3


def find(text: str, places: Collection[int]) -> Iterator[Guess]:
    """Yield the unexplained words of a nearly bare turn, after an introduction, or beside an id.

    `places` are the starts of the words that the name model takes for places or organisations.
    """
    for cue in _INTRODUCTION.finditer(text):
        yield from _leading(_words_at(text, cue.end()), places, is_expected=bool(cue["name"]))
    if len(text) > _SHORT_TURN:
        return
    opening = _OPENING.match(text)
    found = _words_at(text, opening.end() if opening else 0)
    for count in range(1, len(found) + 1):
        end = found[count - 1].end()
        has_id = (after := _ID_FOLLOWS.match(text, end)) and (
            not after["between"] or _SAYS_WHAT_ID.match(after["between"])
        )
        guesses = list(_leading(found[:count], places, bool(has_id))) if has_id or _ENDS.match(text, end) else []
        if guesses and (has_id or count <= len(guesses) + 1):
            yield from guesses
    for number in _AFTER_AN_ID.finditer(text):
        found = _words_at(text, number.end())
        if found and _ENDS.match(text, found[-1].end()):
            yield from _leading(found, places, is_expected=False)


def _words_at(text: str, start: int) -> list[re.Match[str]]:
    """Return the next few words, up to the first that is everyday English or part of something else."""
    found: list[re.Match[str]] = []
    while len(found) < _MOST_WORDS and (word := _PLAIN_WORD.match(text, start)):
        if is_ordinary(folded(word[0])):
            break
        found.append(word)
        if text[word.end() : word.end() + 1] != " ":
            break
        start = word.end() + 1
    return found


def _leading(found: list[re.Match[str]], places: Collection[int], is_expected: bool) -> Iterator[Guess]:
    """Yield the words up to the first that something explains. An initial goes with the word beside it."""
    taken = list(takewhile(lambda word: len(word[0]) == 1 or _may_be_name(word, places, is_expected), found))
    if any(len(word[0]) > 1 for word in taken):
        yield from (Guess(*word.span(), "person") for word in taken)


def _may_be_name(word: re.Match[str], places: Collection[int], is_expected: bool) -> bool:
    """Return whether nothing explains a word. Where a name `is_expected`, being a place or a short typo does not."""
    text, key = word[0], folded(word[0])
    if key in words("given", "family", "stand_in_given", "stand_in_family"):
        return True
    if _LABEL.fullmatch(key):
        return False
    is_abbreviation = (text.isupper() and len(text) < 5) or not re.search("[aeiouy]", key)
    if len(key) < 3 or is_abbreviation or re.search("[a-z][A-Z]", text) or key in _MONTHS:
        return False
    if not is_expected and word.start() in places and frequency(key) >= (2 if text.istitle() else 3):
        return False
    if key in words("ambiguous"):
        return is_proper_noun(key)
    if is_word(key):
        is_name_like = len(key) > 3 and frequency(key) < WELL_KNOWN and is_proper_noun(key)
        return is_name_like and not is_borrowed(key)
    if is_expected and len(key) < LONG_WORD:
        return True
    return is_unknown(key) and not is_borrowed(key)
