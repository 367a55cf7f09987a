"""Find what a computer or a vehicle gives away: home folders, file names, cookies, coordinates and plates."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracegold_miner.language.lexicon import is_unknown
from tracegold_miner.language.vocabulary import folded, is_ordinary, words
from tracegold_miner.sanitise.detectors.cues import LINK, is_status_word
from tracegold_miner.sanitise.spans import Guess, Span, pattern_spans

_HOME = re.compile(
    r"(?:(?<![\w.-])(?:/mnt/[a-z]|/var|/usr|/export)?/(?:Users|home)/|(?i:\b[a-z]:[\\/]{1,4}users[\\/]{1,4}))"
    r"(?P<value>\w[\w.-]{0,40}(?: \w[\w.-]{0,40}(?=[\\/]))?)(?<!\.)"
)
_NOBODYS = re.compile(r"shared|public|admin|root|ubuntu|runner|node|app|\w*user(?:name)?|index\.\w+", re.IGNORECASE)
_DOCUMENT = re.compile(
    r"(?<![\w.-])(?P<stem>[\w.-]{1,100})\.(?:pdf|docx?|xlsx?|pptx?|od[ts]|rtf|jpe?g|png|heic|tiff?|vcf|eml)\b",
    re.IGNORECASE,
)
_PART = re.compile(r"[^\W\d_][^\W\d_A-Z]+|[A-Z]+(?![a-z])")
_COOKIES = re.compile(r"\bcookies?:[ \t]{0,3}((?:[\w.-]{1,80}=[^\s;\"']*+(?:; ?)?)+)", re.IGNORECASE)
_COOKIE = re.compile(r"([\w.-]+)=([^\s;]*)")
_SESSION = re.compile(r"\b\w{0,10}(?:sess(?:ion)?_?id|sid)=(?P<value>[\w%.-]{6,}+)", re.IGNORECASE)
_DEGREES = r"(?:1[0-7]\d|\d\d?)\.\d{4,15}"
_POSITION = re.compile(rf"(?<![\w.])(?<!\d, )(?<!\d,)({_DEGREES})°? ?[NS]?(?:, ?| )-?({_DEGREES})(?!\d|, ?-?\d+\.)")
_COORDINATE = re.compile(
    r"\b(?:lat(?:itude)?|l(?:on|ng|ongitude))[\"']?(?: is)?[ :=]{1,3}-?(?P<value>\d{1,3}\.\d{3,15})", re.IGNORECASE
)
_MINUTES = re.compile(r"\b\d{1,3}° ?\d\d?(?:\.\d{1,6})?['′](?: ?\d\d?(?:\.\d{1,6})?(?:[\"″]|''))?(?= ?[NSEW]\b)")
_PLATE = re.compile(
    rf"(?i:\b(?:plates?|reg|registration){LINK})"
    rf"(?P<value>(?=[A-Z -]{{0,8}}\d)[A-Z\d]{{1,8}}(?:[ -][A-Z\d]{{1,4}}){{0,3}}"
    r"|(?i:[a-z]{2}\d\d ?[a-z]{3}))\b"
)
_BRITISH_PLATE = re.compile(r"\b[A-Z]{2}\d\d [A-Z]{3}\b")


def find(text: str) -> Iterator[Span]:
    for found in _HOME.finditer(text):
        if not (_NOBODYS.fullmatch(name := found["value"]) or is_ordinary(name.lower()) or is_status_word(name)):
            yield Span(*found.span("value"), "handle")
    yield from _names_in_files(text)
    for header in _COOKIES.finditer(text):
        for found in _COOKIE.finditer(text, *header.span(1)):
            if len(found[2]) > 5 and found[1].lower() not in ("path", "domain", "max-age", "samesite"):
                yield Span(*found.span(2), "secret")
    yield from pattern_spans(_SESSION, text, "secret")
    for found in _POSITION.finditer(text):
        if float(found[1]) <= 90 and int(float(found[1])) != int(float(found[2])):  # like numbers are scores or rates
            yield from (Span(*found.span(part), "coordinate") for part in (1, 2))
    yield from pattern_spans(_COORDINATE, text, "coordinate")
    yield from pattern_spans(_MINUTES, text, "coordinate")
    for span in pattern_spans(_PLATE, text, "plate"):
        if span.end - span.start > 4 and re.search("[A-Za-z]", text[span.start : span.end]):
            yield span
    yield from (Guess(*found.span(), "plate") for found in _BRITISH_PLATE.finditer(text))


def _names_in_files(text: str) -> Iterator[Span]:
    """Yield the words in a document's or photo's name that are people's names, or are in no dictionary."""
    for document in _DOCUMENT.finditer(text):
        for part in _PART.finditer(text, *document.span("stem")):
            word = folded(part.group())
            if (word in words("given", "family") and word not in words("ambiguous")) or (
                len(word) > 4 and is_unknown(word)
            ):
                yield Guess(*part.span(), "person")
