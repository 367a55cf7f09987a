"""Find values that are personal because of their key, such as `first_name`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from functools import lru_cache
from typing import Any

from tracegold_miner.language.vocabulary import is_ordinary, words
from tracegold_miner.sanitise.detectors.cues import is_status_word
from tracegold_miner.sanitise.spans import Span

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
    "address": r"(?:address|addr|street)(?:_?line)?_?\d?|zip(?:_?code)?|post(?:al)?_?code|postal"
    r"|house_(?:number|no|name)",
    "birth_date": r"dob|date_of_birth|birth_?(?:date|day)|born",
    "national_id": r"ssn|nino|(?:passport|national|tax|social_security|licen[cs]e)_(?:id|number|no)|passport",
    "card": r"(?:card|cc)_?(?:number|no)",
    "iban": r"iban",
    "secret": r"pass(?:word|wd|code|phrase)|secret|(?:api|secret|private|access)_?key|token|pin"
    r"|cvv|cvc|otp|authorization|cookie",
    "handle": r"user_?name|handle|screen_?name|login",
    "account": rf"last_?(?:four|4)|pnr|sort_?code|acct|account"
    rf"|(?:{_PEOPLE}|user|account|booking|reservation|confirmation|order|payment|policy"
    r"|tracking|routing)_?(?:id|number|no|code|ref|reference)s?",
}
_PATTERNS = {kind: re.compile(rf"(?:^|_)(?:{pattern})$") for kind, pattern in _KINDS.items()}
_PAIR = re.compile(
    r"""(?<![\w-])([A-Za-z][\w-]{1,40})\\?["']?\s{0,2}[:=]\s{0,2}\\?(["'])((?:(?!\2)[^\\\n]){1,200})\\?\2"""
)
_NUMBER_PAIR = re.compile(r"""["']([A-Za-z][\w-]{1,40})\\?["']\s{0,2}:\s{0,2}(\d{3,20})\b""")
_NEEDS = {
    "email": "@",
    "phone": r"(?:\d\D{0,3}){5}",
    **dict.fromkeys(("ip", "birth_date", "national_id", "card", "iban"), r"\d"),
}
_AN_AMOUNT = re.compile(r"(?:amount|price|total|cost|balance|fee|quantity|count)s?$", re.IGNORECASE)
_PARTS = {
    "address": r"line_?\d|number|house|flat|unit|apartment|building|name|value|text|formatted|full",
    "person": r"first|last|middle|given|family|full|value|text",
    "birth_date": r"value|date",
}
AMOUNT, BIRTH_DAY = "(amount)", "birth_day"
"""An AMOUNT is kept even if an id has the same digits. BIRTH_DAY is a birth date's separate day or month field."""


@lru_cache(maxsize=4096)
def kind_of_key(key: str) -> str | None:
    """Return the kind of personal data that a key such as `first_name` or `billingAddress1` holds, or None."""
    snake = re.sub(r"[^a-z0-9]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", key[-80:]).lower()).strip("_")
    return next((kind for kind, pattern in _PATTERNS.items() if pattern.search(snake)), None)


def items_with_kinds(mapping: Mapping[str, Any], outer: str | None) -> Iterator[tuple[str, Any, str | None]]:
    """Yield (key, item, kind) for a mapping that is itself under a key of kind `outer`.

    A part inherits its kind, as `line1` does under `address`. In {"field": "email", "value": ...}, the value is
    an email.
    """
    names = (mapping.get(key) for key in ("field", "key", "name", "attribute", "label", "type"))
    named = next(filter(None, (kind_of_key(name) for name in names if isinstance(name, str))), None)
    for key, item in mapping.items():
        kind, word = kind_of_key(key), key.lower()
        if outer == "birth_date" and word in ("day", "month"):
            kind = BIRTH_DAY
        elif outer and outer != AMOUNT and re.fullmatch(_PARTS.get(outer, "value|number"), word):
            kind = outer
        elif word in ("value", "new_value", "old_value"):
            kind = named
        yield key, item, kind or (AMOUNT if _AN_AMOUNT.search(word[-20:]) else None)


def value_spans(value: str, kind: str, offset: int = 0) -> list[Span]:
    """Return the spans of a value that is known to be of this kind. In `gift_card_8887175`, that is the number."""
    if not any(map(str.isalnum, value)) or not re.search(_NEEDS.get(kind, ""), value[:200]):
        return []
    if is_status_word(value) and (
        kind != "person" or value.lower() in ("none", "null", "unknown", "n/a", "guest", "anonymous")
    ):
        return []
    if kind == BIRTH_DAY and value.lower() in ("1", "01", "january"):
        return []
    if kind == "account":
        if len(value) < 3 or all(is_ordinary(word) or is_status_word(word) for word in value[:200].lower().split()):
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
    """Yield the personal values of key-value pairs, in JSON or code that is quoted inside a text."""
    for found in _PAIR.finditer(text):
        if kind := kind_of_key(found[1]):
            yield from value_spans(found[3], kind, found.start(3))
    for found in _NUMBER_PAIR.finditer(text):
        if kind := kind_of_key(found[1]):
            yield from value_spans(found[2], kind, found.start(2))
