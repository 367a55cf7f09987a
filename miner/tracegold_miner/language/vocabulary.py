"""The word lists that ship with the miner. `words/README.md` says what each holds, and how it was made."""

from __future__ import annotations

import re
import unicodedata
from functools import cache
from importlib import resources

WORD = re.compile(r"[^\W\d_][^\W\d_\u0300-\u036f]*(?:[\u0300-\u036f]+[^\W\d_]*)*")


@cache
def listed(name: str) -> tuple[str, ...]:
    return tuple(resources.files(__package__).joinpath(f"words/{name}.txt").read_text(encoding="utf-8").split())


@cache
def words(*names: str) -> frozenset[str]:
    return frozenset(word.lower() for name in names for word in listed(name))


def folded(word: str) -> str:
    """A word without its case and accents."""
    if word.isascii():
        return word.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(char))


def is_ordinary(word: str) -> bool:
    """Whether a folded word is everyday English, and nobody's usual name."""
    return word in words("function", "common") and word not in words("given", "family", "ambiguous")


def content_words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text.lower())) - words("function")


def similarity(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1.0
