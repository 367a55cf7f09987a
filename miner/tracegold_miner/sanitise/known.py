"""What a row shows to be personal, besides its own wording: its user's fields, and its answers to the agent."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date

from tracegold_miner.language.vocabulary import folded, is_ordinary, words
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.sanitise.detectors import keys
from tracegold_miner.sanitise.detectors.cues import is_remark
from tracegold_miner.sanitise.detectors.numbers import DATE

Known = tuple[str, str]
"""A column's name, which says what kind of value it is, and the value."""

_ASKED_FOR = {
    column: re.compile(rf"\b(?:{wording})\b", re.IGNORECASE)
    for column, wording in {
        "password": r"pass(?:word|code|phrase)|pin|cvv|cvc|otp|(?:security|verification|one-time|digit) code"
        r"|memorable|security (?:question|answer)|maiden name",
        "dob": r"date of birth|birth ?date|dob|born",
        "account_id": r"(?:account|card|order|booking|reservation|confirmation|policy|member(?:ship)?|customer|user"
        r"|passport|insurance|security|phone|mobile|reference|tracking) ?(?:number|no|id|code|ref|reference|name)"
        r"|sort code|post ?code|zip|ssn|last (?:four|4)",
        "full_name": r"your (?:(?:first|last|full|family) )?name|surname"
        r"|name (?:of|on|for) the (?:card|account|booking)",
    }.items()
}
_REQUEST = re.compile(r"\?|\b(?:please|provide|enter|confirm|tell me|give me|need)\b", re.IGNORECASE)
_DATE = re.compile(DATE, re.IGNORECASE)
_SHORT_ANSWER = 12


def known_values(row: Interaction) -> list[Known]:
    given = [*row.personal, *([("user", row.user)] if row.user else [])]
    known = [(column, form) for column, value in given if not is_remark(value) for form in _forms(column, value)]
    known += [("username", part) for _, value in given if "@" in value and _is_telling(part := value.split("@")[0])]
    if row.previous:
        known += [*_answers(row.previous.response or "", row.message), *_bare_values(row.previous.message)]
    return known


def _forms(column: str, value: str) -> Iterator[str]:
    yield value
    if keys.kind_under(column) == "birth_date":
        with suppress(ValueError):
            born = date.fromisoformat(value[:10])
            for day, month in ((born.day, born.month), (f"{born:%d}", f"{born:%m}")):
                for mark in "/.-":
                    for year in (born.year, f"{born:%y}"):
                        yield from (f"{day}{mark}{month}{mark}{year}", f"{month}{mark}{day}{mark}{year}")
            yield from (f"{born.day} {born:%B %Y}", f"{born:%B} {born.day}, {born.year}", born.isoformat())


def _is_telling(word: str) -> bool:
    return len(word) > 3 and not is_ordinary(folded(word)) and not is_remark(word)


def _tokens(text: str) -> list[str]:
    return [token for part in text.split() if (token := part.strip(".,;:?\"'()").rstrip("."))]


def _is_filler(token: str) -> bool:
    return all(part in words("function") for part in re.split(r"['’]", token.lower().rstrip("!"))) or is_remark(token)


def _is_code(token: str, digits: int) -> bool:
    return sum(map(str.isdigit, token)) >= digits and not re.fullmatch(
        r"[$£€].*|\d\d?(?::\d\d|st|nd|rd|th|[ap]m)+", token
    )


def _answers(question: str, answer: str) -> Iterator[Known]:
    """The agent's question is the cue, so "4471" is a PIN after "What is your PIN?"."""
    question, answer = question[-400:], answer[:1000]
    asked = [column for column, cue in _ASKED_FOR.items() if cue.search(question)] if _REQUEST.search(question) else []
    if "dob" in asked:
        yield from (("dob", found.group()) for found in _DATE.finditer(answer))
        answer = _DATE.sub(" ", answer)
    tokens = [token for token in _tokens(answer) if not _is_filler(token)]
    if "password" in asked:
        yield from (("password", token) for token in tokens if len(tokens) == 1 or _is_code(token, 1))
    elif "account_id" in asked:
        yield from (("account_id", token) for token in tokens if _is_code(token, 1) and len(token) > 3)
    if "full_name" in asked and len(tokens) <= 3:
        yield from (("full_name", token) for token in tokens if token.isalpha() and not is_ordinary(folded(token)))


def _bare_values(turn: str) -> Iterator[Known]:
    """A turn that is nothing but codes and dates of long ago answered something, though the question is not at hand."""
    tokens = _tokens(_DATE.sub(" ", turn[:200]))
    if len(tokens) <= _SHORT_ANSWER and all(_is_filler(token) or _is_code(token, 1) for token in tokens):
        yield from (("password", token) for token in tokens if _is_code(token, 1) and len(token) > 3)
        yield from (
            ("dob", found.group()) for found in _DATE.finditer(turn[:200]) if re.search(r"19\d\d|200\d", found[0])
        )
