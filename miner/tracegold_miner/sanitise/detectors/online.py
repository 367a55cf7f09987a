"""Find emails, handles, URLs and IP addresses."""

from __future__ import annotations

import ipaddress
import re
from collections.abc import Iterator

from tracegold_miner.language.vocabulary import is_ordinary
from tracegold_miner.sanitise.spans import Span, has_cue_before, pattern_spans

_EMAIL = re.compile(
    r"(?<![\w.%+-])[\w%+-][\w.%+'-]{0,127}(?:@|%40| @ )[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}"
    r"|(?<![\w.%+-])[\w.%+-]{1,64}@(?:gmail|yahoo|hotmail|outlook|icloud)\b",
    re.IGNORECASE,
)
_SPELLED_EMAIL = re.compile(
    r"(?<![\w.])[\w.]{1,64}(?: dot \w{1,30}){0,3}(?: at | ?[\[(]at[\])] ?)"
    r"(?:[\w-]{1,63}(?: dot | ?[\[(]dot[\])] ?)(?:com|org|net|edu|io|co(?: dot uk)?)|(?:gmail"
    r"|yahoo|hotmail|outlook|icloud)\.com)\b",
    re.IGNORECASE,
)
_HANDLE = re.compile(r"(?<![\w@./])(?:@|u/)([^\W\d](?:[\w.]{0,38}\w))")
_CUED_HANDLE = re.compile(
    r"\b(?:user ?name|handle|screen ?name|gamertag|login|(?:instagram|insta|twitter|skype|discord"
    r"|snapchat|telegram|venmo)(?: name| id)?)"
    r"(?: is |: ?)(?P<value>[\w][\w.#-]{1,38}\w)",
    re.IGNORECASE,
)
_URL = re.compile(
    r"(?:\b[a-z][a-z0-9+]{1,20}://|\bwww\.|(?<![\w.@-])(?:[\w-]{1,63}\.){1,3}(?:com|org|net"
    r"|me|io|us|app)(?=/))[^\s<>\"']++",
    re.IGNORECASE,
)
_REVEALING = re.compile(
    r"://[^/@]{1,300}@"
    r"|[?&#;][\w-]{0,30}(?:token|key|secret|pass|pwd|auth|sig|session|code|mail|user|uid"
    r"|id|name|phone|account)\w{0,20}="
    r"|/(?:in|u|users?|profiles?|people|members?|accounts?|customers?|orders?|reset|invite|j)/\w|/[@~]\w"
    r"|(?:facebook|instagram|twitter|\bx|tiktok|linkedin|calendly|venmo|paypal|\bt|\bwa)\.(?:com"
    r"|me)/\w|github\.com/[\w-]{1,40}/?$"
    r"|[/=](?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Za-z])\w{20}",
    re.IGNORECASE,
)
_IPV4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d|\w)")
_IPV6 = re.compile(r"(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?![\w:])", re.IGNORECASE)
_MAC = re.compile(r"(?<![\w:])(?:[0-9a-f]{2}:){5}[0-9a-f]{2}(?![\w:])", re.IGNORECASE)
_VERSION = re.compile(r"\b(?:version|release|build|firmware|ver)\W{0,3}$", re.IGNORECASE)


def find(text: str) -> Iterator[Span]:
    yield from pattern_spans(_EMAIL, text, "email")
    yield from pattern_spans(_SPELLED_EMAIL, text, "email")
    yield from (Span(*found.span(), "handle") for found in _HANDLE.finditer(text) if not is_ordinary(found[1].lower()))
    yield from (
        span
        for span in pattern_spans(_CUED_HANDLE, text, "handle")
        if not is_ordinary(text[span.start : span.end].lower())
    )
    for found in _URL.finditer(text):
        url = found.group().rstrip(".,;:!?)]}")
        if _REVEALING.search(url):
            yield Span(found.start(), found.start() + len(url), "url")
    yield from pattern_spans(_MAC, text, "ip")
    for found in (*_IPV4.finditer(text), *_IPV6.finditer(text)):
        try:
            address = ipaddress.ip_address(found.group())
        except ValueError:
            continue
        is_nobodys = address.is_loopback or address.is_unspecified or len(found.group()) < 7
        if not is_nobodys and not has_cue_before(_VERSION, text, found.start(), 15):
            yield Span(*found.span(), "ip")
