"""Values that are personal because of the key that they stand under."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache

from tracegold_miner.sanitise.spans import Span
from tracegold_miner.vocabulary import is_ordinary, words

_PEOPLE = (
    "customer|contact|passenger|recipient|receiver|sender|patient|guest|owner|holder|author"
    "|employee|member|client|person|attendee"
)
_KINDS = {
    "person": r"(?:(?:first|last|middle|given|family|full|maiden|display|nick|legal"
    rf"|{_PEOPLE})_?name|surname|forename)s?",
    "email": r"e_?mail(?:_address)?",
    "phone": r"(?:(?:tele|cell)?phone|mobile|tel|fax|msisdn)(?:_?(?:number|no))?",
    "ip": r"ip(?:_addr(?:ess)?)?",
    "address": r"(?:address|addr|street)(?:_?line)?_?\d?|zip(?:_?code)?|post(?:al)?_?code",
    "birth_date": r"dob|date_of_birth|birth_?(?:date|day)",
    "national_id": r"ssn|(?:passport|national|tax|social_security|licen[cs]e)_(?:id|number|no)|passport",
    "card": r"(?:card|cc)_?(?:number|no)",
    "iban": r"iban",
    "secret": r"pass(?:word|wd|code|phrase)|secret|(?:api|secret|private|access)_?key|token|pin"
    r"|cvv|cvc|otp|authorization|cookie",
    "handle": r"user_?name|handle|screen_?name|login",
    "account": rf"last_?(?:four|4)|pnr|(?:{_PEOPLE}|user|account|booking|reservation|confirmation|order|payment|policy"
    r"|tracking|routing)_?(?:id|number|no|code|ref|reference)s?",
}
_PATTERNS = {kind: re.compile(rf"(?:^|_)(?:{pattern})$") for kind, pattern in _KINDS.items()}
_PAIR = re.compile(
    r"""(?<![\w-])([A-Za-z][\w-]{1,40})\\?["']?\s{0,2}[:=]\s{0,2}\\?(["'])((?:(?!\2)[^\\\n]){1,200})\\?\2"""
)


@lru_cache(maxsize=4096)
def kind_under(key: str) -> str | None:
    """The kind of personal data that a key such as `first_name` or `billingAddress1` stands for."""
    snake = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[-80:]).lower()).strip("_")
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(snake)), None)


def spans_of(value: str, kind: str, offset: int = 0) -> list[Span]:
    """The spans of a value that is known to be of this kind. In `gift_card_8887175`, only the number is."""
    if not any(map(str.isalnum, value)) or value.lower() in ("none", "null", "unknown", "n/a", "true", "false"):
        return []
    if kind == "account":
        if len(value) < 3:
            return []
        parts = list(re.finditer(r"[^\s_]+", value)) if len(value) < 200 else []
        if len(parts) > 1 and any(map(str.isdigit, value)):
            spelled = [part for part in parts if part.group().isalpha()]
            names = [part for part in spelled if not is_ordinary(part.group().lower())]
            if len(spelled) == 1 and spelled[0].group().lower() not in words("given", "family"):
                names = []  # a lone word says what kind of id it is
            telling = (part for part in parts if part in names or part not in spelled)
            return [Span(offset + p.start(), offset + p.end(), "person" if p in names else kind) for p in telling]
    return [Span(offset, offset + len(value), kind)]


def find(text: str) -> Iterator[Span]:
    """The same, for JSON or code that is quoted inside a text."""
    for found in _PAIR.finditer(text):
        if kind := kind_under(found[1]):
            yield from spans_of(found[3], kind, found.start(3))
