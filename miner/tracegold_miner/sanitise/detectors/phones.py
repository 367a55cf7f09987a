"""Find phone numbers. They are written in too many ways to validate, so other kinds of number are ruled out."""

from __future__ import annotations

import re
from collections.abc import Iterator

import phonenumbers

from tracegold_miner.sanitise.detectors.cues import UNIT
from tracegold_miner.sanitise.spans import Span, has_cue_before

_CANDIDATE = re.compile(
    r"(?<![\w$€£¥₹])(?<!\d[.,:/])(?P<number>(?:\(?\+ ?)?(?:\(\d{1,5}\)|\d{1,15}+)(?:(?:\)? ?\(\d{1,5}\)"
    r"|(?<=\))\d{1,12}+|\)?[ \u00a0.\u2010-\u2013-]\d{1,12}+)){0,8})"
    r"(?P<extension>,? ?(?:x|ext\.?|extension) ?\d{1,6})?",
    re.IGNORECASE,
)
_CUE = re.compile(
    r"\b(?:\w{0,4}phone\w{0,2}|tel|mobile|mob|cell|fax|call\w{0,3}|ring|dial|text|sms|whatsapp|number"
    r"|contact\w{0,3}|reach\w{0,3})\b",
    re.IGNORECASE,
)
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d[-. ][01]?\d[-. ][0-3]?\d(?: \d\d?(?:\.\d\d){0,2})?"  # a date, year first
    r"|[0-3]?\d[-. ][0-3]?\d[-. ](?:19|20)\d\d(?: \d\d?(?:\.\d\d){0,2})?"
    r"|(?:1[5-9]|20)\d\d(?:[ \u2010-\u2013-](?:1[5-9]|20)\d\d)+"  # years
    r"|\d\d?\.\d\d[ \u2010-\u2013-]\d\d?\.\d\d"  # from one time to another
    r"|\d(?: \d){2}(?: \d\d?)+"  # counting
)
_NEEDS_A_CUE = re.compile(
    r"\d+|\d+\.\d+|[1-9]\d{0,2}(?:[ .]\d{3}){1,2}|\d*00[ \u2010-\u2013-]\d*00"
    r"|[0-2]\d[0-5][05]-[0-2]\d[0-5][05]|\d\d?(?:\.\d+){2,3}|[1-9]\d(?: \d\d){3}"
)
_QUANTITY = re.compile(rf"[:/,]\d|\w| ?{UNIT}", re.IGNORECASE)
_SLASHED = re.compile(
    r"(?<![\w/.-])(?!\d\d?/\d\d?/(?:\d\d|(?:19|20)\d\d)(?![\d/])|\d\d?/(?:19|20)\d\d\b)"  # not a date
    r"(?:\+\d{1,3}[ /]?(?:\(0\) ?)?\d{1,5}|\(?0\d{1,4}\)?|\d{3}(?=/\d{3}[/ -]\d{4}))(?: ?/ ?\d{2,8}){1,4}"
)
_LAST_GROUP = re.compile(r"[ .-]\d+$")
_REGIONS = ("US", "GB", "IN", "AU", "DE", "FR")


def _is_valid(number: str, region: str | None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _is_phone(number: str, text: str, start: int) -> bool:
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 17 or _NOT_A_PHONE.fullmatch(number):
        return False
    if not _NEEDS_A_CUE.fullmatch(number):
        return True
    if re.fullmatch(
        r"1\d{9}(?:\d{3})?(?:\.\d+)?|(?:19|20)\d\d[01]\d[0-3]\d|\d+0000", number
    ):  # a timestamp, a date, a round sum
        return has_cue_before(_CUE, text, start, 12)
    if has_cue_before(_CUE, text, start) or _CUE.match(text[start + len(number) :][:20].lstrip(" -(")):
        return True
    return number.isdigit() and 10 <= digits <= 12 and any(_is_valid(number, region) for region in _REGIONS)


def _as_hyphen(slash: re.Match[str]) -> str:
    """Return a hyphen, padded with zeros so that offsets into the text still hold."""
    return "-".ljust(len(slash.group()), "0")


def find(text: str) -> Iterator[Span]:
    text = _SLASHED.sub(lambda found: re.sub(" ?/ ?", _as_hyphen, found.group()), text)
    position = 0
    while found := _CANDIDATE.search(text, position):
        number, start, position = found["number"], found.start(), found.end()
        if not found["extension"] and _QUANTITY.match(text, position):  # its last group belongs to what follows
            number = _LAST_GROUP.sub("", number) if _LAST_GROUP.search(number) else ""
        if sum(map(str.isdigit, number)) > 13 and (first := _first_of_several(number)):
            number, position = first, start + len(first)
        if _is_phone(number, text, start):
            yield Span(start, found.end() if number == found["number"] else start + len(number), "phone")


def _first_of_several(number: str) -> str | None:
    """Return the first number or date, where several are separated only by spaces. Otherwise return None."""
    heads = [number[:at] for at, char in enumerate(number) if char == " "]
    whole = (
        head
        for head in reversed(heads)
        if _NOT_A_PHONE.fullmatch(head) or any(_is_valid(head, region) for region in _REGIONS[:2])
    )
    return None if _is_valid(number, "US") else next(whole, None)
