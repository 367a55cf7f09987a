"""Find cards, IBANs, national ids, dates of birth, and account and booking numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator

from stdnum import iban, luhn

from tracegold_miner.sanitise.detectors.cues import DATE, GAP, LINK, UNIT, VERB
from tracegold_miner.sanitise.spans import Span, has_cue_before, pattern_spans

_CARD = re.compile(r"(?<![\w+])(?<!\d\.)(?=(\d{12,19}|\d{4}(?:(?: - |  |[ .-])\d{3,6}){2,4})(?!\d))")
_CARD_CUE = re.compile(r"\b(?:card|visa|mastercard|amex|cc)\b", re.IGNORECASE)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]){11,30}", re.IGNORECASE)
_IBAN_SHAPE = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z]{4})?(?: ?\d){10,26}")
_WORD_END = re.compile(r"(?<=[^\W_])(?![^\W_])")
_NATIONAL_ID = re.compile(
    r"(?<![\w-])(?:\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}(?! \d)"  # United States
    r"|[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"  # United Kingdom
    r"|\d{3}\.\d{3}\.\d{3}-\d\d"  # Brazil
    r")(?![\w-])"
)
_CODE = (
    r"(?P<value>(?=[A-Z/-]{0,12}\d)[A-Z0-9][A-Z0-9-]{2,39}+(?:/[A-Z0-9]{2,12}+){0,4}(?<=[A-Z0-9/-]{4})"
    r"(?: \d{2,8}\b(?![:.]\d| ?[ap]m)){0,5}"
    r"|\d{2,3}(?: \d{2,6}\b){1,5})(?![\w:]|\.\d)"
)
_CUED_ID = re.compile(
    r"\b(?:ssn|social security|national insurance|national id|passport|driver'?s? licen[cs]e"
    r"|driving licen[cs]e|tax id|nhs|aadhaar|id card|nino|ni(?= n))" + LINK + _CODE,
    re.IGNORECASE,
)
_ACCOUNT_WORDS = (
    r"\b(?:account|acct|acc|a/c|booking|reservation|confirmation|order|reference|ref|policy"
    r"|member(?:ship)?|customer|patient|tracking"
    r"|invoice|claim|case|ticket|loyalty|frequent flyer|routing|pnr|employee|user|transaction"
    r"|vin|chassis|mrn|medical record)"
)
_CUED_ACCOUNT = re.compile(_ACCOUNT_WORDS + LINK + _CODE, re.IGNORECASE)
_SORT_CODE = re.compile(rf"\bsort ?code{LINK}(?P<value>\d\d[ -]?\d\d[ -]?\d\d)\b", re.IGNORECASE)
_UNIT = re.compile(f" ?{UNIT}", re.IGNORECASE)
_A_SUM = re.compile(r"(?:order|claim|transaction|invoice|ticket|booking) (?:is|was) \d{4}", re.IGNORECASE)
_LETTER_CODE = re.compile(
    r"(?i:\b(?:booking|reservation|confirmation|reference|ref|pnr)" + LINK + r")(?P<value>[A-Z]{6})\b(?! [A-Z]{2})"
)
_LAST_DIGITS = re.compile(
    r"\b(?:ending(?: in| with)?|ends (?:in|with)|last (?:four|4)(?: digits)?(?: are| is)?)"
    + GAP
    + r"[x*•]{0,12}(?P<value>\d{4})\b",
    re.IGNORECASE,
)
_NUMBERED_ID = re.compile(r"(?<=[^\W\d_]{2}_)\d{5,}+(?![^\W_])")  # voucher_8841220
_NO_CODE = re.compile(
    r"(?:19|20)\d\d(?:[-/]\d\d[-/]\d\d)?|\d{1,4}-?[a-z]{1,7}|\d\d?[-/]\d\d?(?:[-/]\d{2,4})?|\d\d? \d\d?"
)
_BIRTH_DATE = re.compile(
    r"\b(?:(?:date of birth|birth ?date|d\.?o\.?b\.?|born)|(?P<weak>birthday|bday))"
    rf"{VERB}?(?: (?:on|in|the)){{0,2}}[\"']?{GAP}[\"']?(?P<value>{DATE}|\d{{8}}\b)",
    re.IGNORECASE,
)


def _cards(text: str) -> Iterator[Span]:
    for found in _CARD.finditer(text):
        parts, start = list(re.finditer(r"\d+", found[1])), found.start()
        groups = [part.group() for part in parts]
        is_timestamp = len(groups) == 1 and found[1][0] == "1" and len(found[1]) in (13, 16, 19)
        cued = has_cue_before(_CARD_CUE, text, start, 30)
        for count in range(len(groups), 0, -1):  # an expiry date or a code may follow the number
            digits = "".join(groups[:count])
            in_fours = (
                count == 4
                and all(len(group) == 4 for group in groups[:4])
                and not re.fullmatch(r"((19|20)\d\d)+", digits)
            )
            if 12 <= len(digits) <= 19 and (
                in_fours or (luhn.is_valid(digits) and not is_timestamp) or (cued and count == 1)
            ):
                yield Span(start, start + parts[count - 1].end(), "card")
                break


def _ibans(text: str) -> Iterator[Span]:
    position = 0
    while found := _IBAN.search(text, position):  # a match may run into the next IBAN, so go on from the true end
        start = found.start()
        ends = (end for end in range(found.end(), start + 14, -1) if _WORD_END.match(text, end))
        end = next((end for end in ends if iban.is_valid(text[start:end], check_country=False)), None)
        if not end and (mistyped := _IBAN_SHAPE.match(found.group())):
            end = start + mistyped.end()
        if end:
            yield Span(start, end, "iban")
        position = end or start + 4


def find(text: str) -> Iterator[Span]:
    yield from pattern_spans(_LETTER_CODE, text, "account")
    if not any(map(str.isdigit, text)):
        return
    yield from _cards(text)
    yield from _ibans(text)
    yield from pattern_spans(_NATIONAL_ID, text, "national_id")
    yield from pattern_spans(_CUED_ID, text, "national_id")
    yield from pattern_spans(_NUMBERED_ID, text, "account")
    yield from pattern_spans(_LAST_DIGITS, text, "account")
    yield from pattern_spans(_SORT_CODE, text, "account")
    for found in _CUED_ACCOUNT.finditer(text):
        if not (
            _NO_CODE.fullmatch(found["value"]) or _A_SUM.fullmatch(found.group()) or _UNIT.match(text, found.end())
        ):
            yield Span(*found.span("value"), "account")
    for found in _BIRTH_DATE.finditer(text):
        if not found["weak"] or re.search(
            r"19\d\d|20[01]\d", found["value"]
        ):  # a birthday with no year is a diary entry
            yield Span(*found.span("value"), "birth_date")
