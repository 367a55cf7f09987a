"""Find keys, tokens, passwords and PINs."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracegold_miner.language.vocabulary import is_ordinary, words
from tracegold_miner.sanitise.detectors.cues import GAP, VERB, is_status_word
from tracegold_miner.sanitise.spans import Span, has_cue_before, pattern_spans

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
    r"(?<![a-z])(?P<cue>pass(?:word|wd|code|phrase)|pass(?= ?[:=])|pwd|pw"
    r"|(?:api|access|secret|private|licen[cs]e)[ _-]?key|secret|token)"
    rf"(?P<link>[\"']?(?:(?: (?:for|on|of) [\w .]{{1,30}}?)?(?:{VERB}{GAP}| ?[:=] ?)|{GAP}))"
    r"(?:[\"'“](?P<quoted>[^\"'”\n]{3,200})[\"'”]|(?P<bare>[^\s\"'’]{3,}+))",
    re.IGNORECASE,
)
_PIN = re.compile(
    r"\b(?:(?:pin|otp|cvv|cvc|passcode|(?:security|verification|access|door|gate|alarm|login|2fa|one-time) code)"
    r"(?: (?:code|number))?(?: (?:for|on|of) [a-z ]{1,30}?)?|code (?:that )?(?:you|they|i) [a-z ]{1,25}?)"
    rf"{VERB}?{GAP}(?P<value>\d(?:[ -]?\d){{2,9}})\b",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\b(?:(?:re)?set|changed?|updated?)\b", re.IGNORECASE)


def find(text: str) -> Iterator[Span]:
    for pattern in (_BY_SHAPE, _BEARER, _PIN):
        yield from pattern_spans(pattern, text, "secret")
    for found in _RANDOM_LOOKING.finditer(text):
        if all(re.search(kind, found.group()) for kind in ("[a-z]", "[A-Z]", r"\d\D{0,40}\d")):
            yield Span(*found.span(), "secret")
    for found in _CUED.finditer(text):
        if found["quoted"]:
            yield Span(*found.span("quoted"), "secret")
            continue
        value = found["bare"].rstrip(".,;:?)}")
        if len(value) > 2 and _is_the_value(value, found):
            yield Span(found.start("bare"), found.start("bare") + len(value), "secret")


def _is_the_value(value: str, found: re.Match[str]) -> bool:
    """Return whether what follows a cue is the secret: yes for "is chocolate", no for "is wrong" or "reset"."""
    word, link, text = value.rstrip("!").lower(), found["link"].strip(" \t\"'").lower(), found.string
    if not word.replace("-", "").isalpha():
        return True
    is_given = link.endswith(("is", "was", "be", "now", "s", ":", "=")) and (found["cue"].lower(), link) != (
        "secret",
        "is",
    )
    is_given |= link.endswith("to") and has_cue_before(_SETTING, text, found.start(), 25)
    ends_it = not text[found.end() : found.end() + 1].strip(".,!") and found["cue"].lower().startswith("pass")
    is_contraction = text[found.end() : found.end() + 1] in ("'", "’")
    return (
        is_given
        and not (is_status_word(word) or is_contraction or word in words("function"))
        and (ends_it or not is_ordinary(word))
    )
