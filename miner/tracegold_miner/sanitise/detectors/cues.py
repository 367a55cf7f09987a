"""Patterns that detectors share: what links a cue such as "password" to its value, and what is not such a value."""

from __future__ import annotations

import re

START, END = r"(?<![A-Za-z\u00c0-\u024f\d])", r"(?![A-Za-z\u00c0-\u024f\d])"
"""The edges of a number or code. Some scripts put no space beside one, so their letters do not count."""
VERB = r"(?:['’]s|\s{1,3}(?:is|was|are|to|as|(?:should|will|must) be)\b(?: now| still)?)"
GAP = r"[ \t,:=#*\u2013\u2014-]{1,5}"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
DATE = (
    rf"(?<!\w)(?:\d{{1,4}}[-/.]\d\d?[-/.]\d{{1,4}}|\d\d? \d\d? (?:19|20)\d\d|(?:{_DAY}(?: of |[ /-]?){_MONTH}"
    rf"|{_MONTH} (?:the )?{_DAY})(?:(?:,? |[/-])(?:\d{{4}}|'?\d\d(?![:\w])))?)(?!\d)"
)
YEAR = r"(?:19|20)\d\d"
NUMBER_WORD = r"\b(?:n[uú]m(?:ber|mer|[eé]ro)?|no|nr|n[°º]|id|[ck]ode|c[oó]di(?:go|ce)|ref(?:erence)?)\b"
LINK = (
    r"(?:['’]s)?(?:[ _-]?(?:number|num|no|nr|id|code|ref|reference)\b\.?){0,2}(?:['’]s|\s{1,3}(?:is|was))?"
    rf"[\"']?{GAP}[\"']?"
)
"""What stands between a noun such as "booking" and its number."""
UNIT = (
    r"(?:[$€£¥₹₩₽₺%°円元원年]|(?:usd|eur|gbp|chf|inr|jpy|[sdn][eko]k|pln|kr|zł|euros?|(?:dollar|pound|rupee|buck|cent"
    r"|point|mile|meter|metre|step|unit|item|time|token|byte|row|word|calorie|sec|second|min|minute|hr|hour|day|week"
    r"|month|year)s?|quid|yen|people|[ap]\.?m|o'clock|uhr|[kmgt]i?b|[kmg]?hz|[kcm]m|[km]g|ml|ms|kwh?|kcal|lbs?|ft|px"
    r"|mph|rpm)\b(?! \d\d?\b))"
)
"""Currencies and units of measure. The number before one is an amount."""
_STATUS_WORDS = re.compile(
    r"(?:in)?(?:valid|correct|active|secure)|\w{3,}(?:ed|ing|ble|less)|true|false|null|none|unknown|n/a|wrong|right|weak"
    r"|strong|old|new|different|same|blank|empty|lost|forgotten|stolen|broken|gone|safe|bad|good|fine|long|short|set"
    r"|reset|sent|hidden|(?:mis)?spelt|help|change|issue|problem|error|success|fail|yes|no|ok|public|private|out"
    r"|anonymous|guest|user|customer|default|checking|savings?|current|primary|mobile|home|work",
    re.IGNORECASE,
)


def is_status_word(word: str) -> bool:
    """Return whether a word describes a value, as "wrong" or "verified" does, and so is not the value itself."""
    return word.replace("/", "").isalpha() and bool(_STATUS_WORDS.fullmatch(word[:40]))
