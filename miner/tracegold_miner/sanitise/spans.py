"""Spans, which say where personal data is in a text, and the helpers that detectors share."""

from __future__ import annotations

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, Protocol

from tracegold_miner.text.words import is_listed_name

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")  # the soft hyphen and zero-width characters
_MOST_SPECIFIC_FIRST = (
    "secret",
    "email",
    "url",
    "iban",
    "card",
    "national_id",
    "ip",
    "birth_date",
    "account",
    "phone",
    "address",
    "handle",
)


class Span(NamedTuple):
    """`text[start:end]` is personal data of this kind, such as `person`, `email` or a kind of your own."""

    start: int
    end: int
    kind: str


class Guess(Span):
    """A value that no rule knows, and that goes only because nothing explains it. The log's evidence may yet do so."""

    __slots__ = ()


class Detector(Protocol):
    def find(self, text: str) -> Iterable[Span]:
        """Return the spans of personal data in one text."""


def pattern_spans(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Span]:
    """Return a span for each match. If the pattern has a group called `value`, the span covers only that group."""
    group = "value" if "value" in pattern.groupindex else 0
    return (Span(*match.span(group), kind) for match in pattern.finditer(text) if match.group(group))


def _priority(span: Span) -> tuple[int, int]:
    """Return a sort key by which longer spans win, and then more specific kinds."""
    rank = _MOST_SPECIFIC_FIRST.index(span.kind) if span.kind in _MOST_SPECIFIC_FIRST else len(_MOST_SPECIFIC_FIRST)
    return span.end - span.start, -rank


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, without overlaps. A name that overlaps an email, URL or handle is cut short."""
    spans = list(spans)
    addresses = _join_overlapping(span for span in spans if span.kind in ("email", "url", "handle"))
    ends = [span.end for span in addresses]

    def clipped(span: Span) -> Iterator[Span]:
        start, index = span.start, bisect_right(ends, span.start)
        while span.kind == "person" and index < len(ends) and addresses[index].start < span.end:
            yield type(span)(start, addresses[index].start - 1, span.kind)
            start, index = ends[index] + 1, index + 1
        yield type(span)(start, span.end, span.kind)

    return _join_overlapping(part for span in spans for part in clipped(span) if part.start < part.end)


def _join_overlapping(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Overlapping spans become one, which takes the kind of the longest."""
    result: list[Span] = []
    strongest = (0, 0)
    for span in sorted(spans):
        if result and span.start < result[-1].end:
            kind = span.kind if _priority(span) > strongest else result[-1].kind
            made = Guess if type(span) is type(result[-1]) is Guess else Span
            result[-1] = made(result[-1].start, max(result[-1].end, span.end), kind)
            strongest = max(strongest, _priority(span))
        else:
            result.append(span)
            strongest = _priority(span)
    return result


_TYPOGRAPHY = re.compile(
    r"(?P<space>[\u00a0\u2000-\u200a\u202f\u205f\u3000])"
    r"|(?P<hyphen>[\u2010\u2011\u2212]|(?<=\d)[\u2012-\u2015\u30fc](?=\d))"  # between words, a dash joins nothing
    r"|(?P<separator>[\u066b\u066c])|(?P<digit>(?![0-9])\d)|[\uff01-\uff5e]"
)


def in_plain_typography(text: str) -> str:
    """Return the text with ASCII spaces, hyphens and digits, and no full-width forms. Offsets stay as they are."""

    def plain(found: re.Match[str]) -> str:
        if found["digit"]:
            return str(int(found["digit"]))
        marks = {"space": " ", "hyphen": "-", "separator": ","}
        return marks.get(found.lastgroup or "") or unicodedata.normalize("NFKC", found.group())

    return text if text.isascii() else _TYPOGRAPHY.sub(plain, text)


_ESCAPE = re.compile(
    r"(?P<path>(?:\b[A-Za-z]:|\\[A-Z]\w+)(?:\\{1,4}(?![nrt][^a-z])[\w.-]+)+)"  # in a Windows path, nothing is one
    r"|\\{1,8}(?=(?P<word>[nrt][a-z]*))."
)


def unescaped(text: str) -> str:
    """Return the text with white space for each literal `\\n`, `\\r` and `\\t`. Offsets stay as they are."""

    def blank(found: re.Match[str]) -> str:
        is_separator = found["path"] or (len(found["word"]) > 2 and is_listed_name(found["word"]))  # `CORP\nadia`
        return found[0] if is_separator else ("\n" if found[0][-1] == "n" else " ").rjust(len(found[0]))

    return _ESCAPE.sub(blank, text) if "\\" in text else text


def has_cue_before(cue: re.Pattern[str], text: str, position: int, reach: int = 50) -> bool:
    """Return whether `cue` occurs in the `reach` characters before `position`."""
    return bool(cue.search(text, max(0, position - reach), position))


class Field(str):
    """A value, decoded, that stands at `text[start:end]`. `encode_as` writes another value for that place."""

    start: int
    end: int
    encode_as: Callable[[str], str]

    def __new__(cls, value: str, start: int, end: int, encode_as: Callable[[str], str] = str) -> Field:
        field = super().__new__(cls, value)
        field.start, field.end, field.encode_as = start, end, encode_as
        return field


class Pairs(list[tuple[str, Any]]):
    """A mapping in which a key may occur again, as a tag does in markup."""


def stripped(text: str, start: int, end: int) -> Field:
    """Return `text[start:end]` without the spaces around it."""
    value = text[start:end].lstrip()
    return Field(value.rstrip(), end - len(value), end - len(value) + len(value.rstrip()))


def as_number(stand_in: str) -> str:
    """Return a stand-in as JSON can hold it. Both `9042` for `042` and `0.0042` for `00.0042` are stand-ins still."""
    return re.sub(r"^(-?)(?=0\d+$)", r"\g<1>9", re.sub(r"^(-?)0+(?=\d\.)", r"\1", stand_in))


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
    r"|mph|rpm|feet|foot|inch(?:es)?|(?:gram|litre|liter|watt|volt|ton|tonne|yard|acre)s?|kilo\w{1,8}|baud|psi|dpi|btu"
    r"|mah|[mg]wh?|[kmg]?bps|[kh]pa|sq ?(?:ft|m))\b(?! \d\d?\b))"
)
"""Currencies and units of measure. The number before one is an amount."""
_PLACEHOLDER = re.compile(
    r"(?:(?:\$\{|\$\(|\{\{|%\(|#\{).*|\{\w+\}|<[a-z_ -]+>?|%\w+%|%s|[*x.•?]+"  # a template or a blank
    r"|\$(?:(?-i:[A-Z_]+\d?)|\d|[a-z_:]*(?:pass|pw|secret|token|key)[a-z_]*)|your[a-z_ -]+"
    r"|[a-z_][a-z_.:]+[(\[](?:[\"'].*|[\w.]*[)\]][\w.()]*)?"  # a call or a look-up
    r"|(?:self|this|os|process|env|var|args|config|settings|request|req)\.[a-z_.]+"
    r"|none|null|nil|true|false|yes|str|string|await|new)[,;:)]*",
    re.IGNORECASE,
)
_VARIABLE = re.compile(r"[A-Za-z_.]*(?:[Pp]ass(?:word|wd)|PASSWORD|[Pp]wd?|[Tt]oken|TOKEN|_key|_KEY)[,;:)]*")
_STATUS_WORDS = re.compile(
    r"(?:in)?(?:valid|correct|active|secure)|\w{3,}(?:ed|ing|ble|less)|true|false|null|none|unknown|n/a|wrong|right|weak"
    r"|strong|old|new|different|same|blank|empty|lost|forgotten|stolen|broken|gone|safe|bad|good|fine|long|short|set"
    r"|reset|sent|hidden|(?:mis)?spelt|help|change|issue|problem|error|success|fail|yes|no|ok|public|private|out"
    r"|anonymous|guest|user|customer|default|checking|savings?|current|primary|mobile|home|work",
    re.IGNORECASE,
)


def is_placeholder(value: str) -> bool:
    """Return whether a value only says where a secret comes from or goes, as a variable, a call or a blank does."""
    return bool(_PLACEHOLDER.fullmatch(value[:200]))


def is_variable(value: str) -> bool:
    """Return whether a value without quotes is named as a variable that holds a secret is, such as `db_password`."""
    return bool(_VARIABLE.fullmatch(value[:200]))


def is_status_word(word: str) -> bool:
    """Return whether a word describes a value, as "wrong" or "verified" does, and so is not the value itself."""
    return word.replace("/", "").isalpha() and bool(_STATUS_WORDS.fullmatch(word[:40]))
