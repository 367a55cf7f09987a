"""Small helpers for text: making it safe to show, and matching names against globs."""

from __future__ import annotations

import fnmatch
import re
from collections.abc import Collection, Iterable

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive a terminal or break XML. Keeps tabs and newlines."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 100) -> str:
    """Return `text` on one printable line of at most `width` characters."""
    flat = printable(" ".join(text.split()))
    return flat if len(flat) <= width else flat[: width - 1] + "…"


def well_formed(text: str) -> str:
    """Replace half characters, which JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def slug(text: str, most: int = 60) -> str:
    return re.sub(r"[\W_]+", "-", text.lower())[:most].strip("-")


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 case` or `2,000 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def matches_any(name: str, patterns: Collection[str]) -> bool:
    """Return whether a tool's name fits any of these globs. Case matters."""
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)


def word_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for the whole words in any case. One may follow an escape such as `\\n`, as it does in JSON."""
    spelled = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{spelled})(?![^\W_])", re.IGNORECASE)
