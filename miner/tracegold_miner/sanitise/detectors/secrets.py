"""Keys, tokens, passwords and PINs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracegold_miner.sanitise.spans import Span, found_by
from tracegold_miner.vocabulary import is_ordinary

_BY_SHAPE = re.compile(
    r"(?<![\w-])(?:"
    r"(?:sk|pk|rk)[-_](?=[\w-]{0,60}[\dA-Z])[\w-]{12,}+"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|pypi-|pylf_|whsec_|shpat_|AIza|ya29\."
    r"|SG\.|AGE-SECRET-KEY-)[\w.-]{16,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+"
    r")"
    # Not possessive: before Python 3.11.5, a possessive group with a lookahead in it ends in the wrong place.
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[^-]*(?:-(?!----)[^-]*)*(?:-----END [A-Z ]{1,50}-----)?"
)
_RANDOM_LOOKING = re.compile(r"(?<![\w+])[A-Za-z0-9+_]{32,}+={0,2}")
_BEARER = re.compile(r"\b(?:Bearer|Basic) (?P<value>(?=[\w.~+/=-]{0,40}[\d=])[\w.~+/=-]{12,}+)")
_CUED = re.compile(
    r"(?<![a-z])(?:pass(?:word|wd|code|phrase)|pwd|pw|(?:api|access|secret|private|license"
    r"|licence)[ _-]?key|secret|token)"
    r"(?P<link>[\"']?(?: (?:for|on|of) [\w .]{1,30}?)?(?: (?:is|was|to)(?: now)?:? | ?[:=] ?)| )"
    r"(?:[\"'“](?P<quoted>[^\"'”\n]{3,200})[\"'”]|(?P<bare>[^\s\"']{3,}+))",
    re.IGNORECASE,
)
_PIN = re.compile(
    r"\b(?:pin|otp|cvv|cvc|passcode|(?:security|verification|access|door|gate|alarm|login|2fa|one-time) code)"
    r"(?: (?:code|number))?(?: (?:for|on|of) [a-z ]{1,30}?)?(?: (?:is|was|to):? | ?[:=#] ?"
    r"| )(?P<value>\d(?:[ -]?\d){2,9})\b",
    re.IGNORECASE,
)
_STATES = re.compile(r"(?i)(?:in)?valid|incorrect|expir\w+|\w{3,}(?:ed|ing)|true|false|null|none")


def find(text: str) -> Iterator[Span]:
    for pattern in (_BY_SHAPE, _BEARER, _PIN):
        yield from found_by(pattern, text, "secret")
    for found in _RANDOM_LOOKING.finditer(text):
        if all(re.search(kind, found.group()) for kind in ("[a-z]", "[A-Z]", r"\d\D{0,40}\d")):
            yield Span(*found.span(), "secret")
    for found in _CUED.finditer(text):
        if found["quoted"]:
            yield Span(*found.span("quoted"), "secret")
            continue
        value = found["bare"].rstrip(".,;?)}")
        is_word = value.replace("'", "").replace("-", "").isalpha()
        stated = (
            found["link"] != " "
            and not found["link"].endswith(" to ")
            and not found.group().lower().startswith("secret is")
        )
        if len(value) > 2 and (
            not is_word or (stated and not is_ordinary(value.lower()) and not _STATES.fullmatch(value[:40]))
        ):
            yield Span(found.start("bare"), found.start("bare") + len(value), "secret")
