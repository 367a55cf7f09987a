"""Collect the values that a row shows to be personal: its user's fields, and the user's answers to the agent."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import date

from tracegold.util.values import leaves
from tracegold_miner.language.vocabulary import folded, is_ordinary, words
from tracegold_miner.model.finding import Entry
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.sanitise.detectors import keys
from tracegold_miner.sanitise.detectors.cues import DATE, is_status_word

KnownValue = tuple[str, str]
"""A column's name, which says what kind of value it is, and the value."""

_QUESTION_CUES = {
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
_OPAQUE = re.compile(r"(?=(?:\D*\d){3})[\w#/-]{5,}")
_SHORT_ANSWER = 12


def known_in_conversation(entry: Entry) -> list[KnownValue]:
    """Return the known values of a row and of the turns before it."""
    return known_in_turns([*entry.earlier, entry.row])


def known_in_turns(turns: Sequence[Interaction]) -> list[KnownValue]:
    """Return the known values of a conversation's turns, and the ids that their calls carried.

    A draft leaves most of a conversation out, and with it the key or the question that showed a value to be personal.
    """
    known = [pair for turn in turns for pair in known_values(turn)]
    for step in (step for turn in turns for step in turn.tools):
        for path, value in leaves({"arguments": step.arguments, "result": step.result}):
            key = next((part for part in reversed(path) if isinstance(part, str)), "")
            if type(value) in (str, int) and 2 < len(text := str(value)) < 200:
                if kind := keys.kind_of_key(key):
                    known += [(key, text)] if keys.value_spans(text, kind) else []
                elif path[0] == "arguments" and _OPAQUE.fullmatch(text) and not _DATE.search(text):
                    known += [("account_id", text)] if any(text in turn.message for turn in turns) else []
    return list(dict.fromkeys(known))


def known_values(row: Interaction) -> list[KnownValue]:
    """Return (column, value) pairs for `Sanitiser.mark`, from the row's personal fields and its previous turn."""
    given = [*row.personal, *([("user", row.user)] if row.user else [])]
    known = [
        (column, form) for column, value in given if not is_status_word(value) for form in _written_forms(column, value)
    ]
    known += [("username", part) for _, value in given if "@" in value and _is_distinctive(part := value.split("@")[0])]
    if row.previous:
        known += [
            *_requested_values(row.previous.response or "", row.message),
            *_unlabelled_values(row.previous.message),
        ]
    return known


def _written_forms(column: str, value: str) -> Iterator[str]:
    """Yield the value, and for an ISO date of birth the other common ways to write it."""
    yield value
    if keys.kind_of_key(column) == "birth_date":
        with suppress(ValueError):
            born = date.fromisoformat(value[:10])
            for day, month in ((born.day, born.month), (f"{born:%d}", f"{born:%m}")):
                for mark in "/.-":
                    for year in (born.year, f"{born:%y}"):
                        yield from (f"{day}{mark}{month}{mark}{year}", f"{month}{mark}{day}{mark}{year}")
            yield from (f"{born.day} {born:%B %Y}", f"{born:%B} {born.day}, {born.year}", born.isoformat())


def _is_distinctive(word: str) -> bool:
    return len(word) > 3 and not is_ordinary(folded(word)) and not is_status_word(word)


def _tokens(text: str) -> list[str]:
    return [token for part in text.split() if (token := part.strip(".,;:?\"'()").rstrip("."))]


def _is_filler(token: str) -> bool:
    return all(part in words("function") for part in re.split(r"['’]", token.lower().rstrip("!"))) or is_status_word(
        token
    )


def _is_code(token: str, digits: int) -> bool:
    return sum(map(str.isdigit, token)) >= digits and not re.fullmatch(
        r"[$£€].*|\d\d?(?::\d\d|st|nd|rd|th|[ap]m)+", token
    )


def _requested_values(question: str, answer: str) -> Iterator[KnownValue]:
    """Yield the values that the agent asked for. For example, "4471" is a PIN after "What is your PIN?"."""
    question, answer = question[-400:], answer[:1000]
    asked = (
        [column for column, cue in _QUESTION_CUES.items() if cue.search(question)] if _REQUEST.search(question) else []
    )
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


def _unlabelled_values(turn: str) -> Iterator[KnownValue]:
    """Yield the codes and old dates of a turn that holds nothing else, since it answered an earlier question."""
    tokens = _tokens(_DATE.sub(" ", turn[:200]))
    if len(tokens) <= _SHORT_ANSWER and all(_is_filler(token) or _is_code(token, 1) for token in tokens):
        yield from (("password", token) for token in tokens if _is_code(token, 1) and len(token) > 3)
        yield from (
            ("dob", found.group()) for found in _DATE.finditer(turn[:200]) if re.search(r"19\d\d|200\d", found[0])
        )
