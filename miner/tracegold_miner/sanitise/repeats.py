"""Find further occurrences of known personal values, in places where no detector recognised them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from typing import Any

from tracegold_miner.language.lexicon import PARTICLES
from tracegold_miner.language.vocabulary import WORD, folded, is_ordinary, words
from tracegold_miner.sanitise.detectors import keys
from tracegold_miner.sanitise.spans import Span

_TOKEN = re.compile(r"[^\W_]+|(?P<gap>[\s_]{1,4})|.")
_PART_OF_A_WORD = re.compile(r"(?<=\d)|(?<=\w\w['’])|(?<=\b[Ii]['’])|\w+n['’]t\b|\w\w\d")
"""Matches where a few letters are only part of a word: "23rd", "we'll", "don't" or "ed25519"."""
_LONGEST = 300


def _spelling(token: re.Match[str]) -> str:
    return " " if token["gap"] else token[0].lower()


class RepeatFinder:
    """Looks for any number of values in one pass, in any case and spacing. An underscore counts as a space."""

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        values = list(dict.fromkeys(values))
        names = {word for text, kind in values if kind == "person" for word in WORD.findall(text) if len(word) > 1}
        self._exact = {word for word in names if not word.islower() and folded(word) not in words("function")}
        self._any_case = (
            {key for word in names if not is_ordinary(key := folded(word))} - words("ambiguous") - PARTICLES
        )
        self._trie: dict[str, Any] = {}
        """Each level is one token. The empty key holds the kind of the value that ends there."""
        for text, kind in values:
            if len(text) < _LONGEST and _is_distinctive(text, kind):
                node = self._trie
                for token in _TOKEN.finditer(" ".join(text.split())):
                    node = node.setdefault(_spelling(token), {})
                node[""] = kind

    def find(self, text: str) -> Iterator[Span]:
        yield from self._names(text) if self._any_case or self._exact else ()
        tokens = list(_TOKEN.finditer(text)) if self._trie else []
        spelled = list(map(_spelling, tokens))
        for first, token in enumerate(tokens):
            node, index, start = self._trie, first, token.start()
            while index < len(tokens) and spelled[index] in node:
                node, end, index = node[spelled[index]], tokens[index].end(), index + 1
                if "" in node and not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                    yield Span(start, end, node[""])

    def _names(self, text: str) -> Iterator[Span]:
        last_end = -9
        for found in WORD.finditer(text):
            is_an_ending = len(found[0]) < 4 and _PART_OF_A_WORD.match(text, found.start())
            if (folded(found[0]) in self._any_case or found[0] in self._exact) and not is_an_ending:
                joins = found.start() - last_end == 1 and text[last_end] == " "
                yield Span(last_end - 1 if joins else found.start(), found.end(), "person")
                last_end = found.end()


def _is_distinctive(text: str, kind: str) -> bool:
    if kind == "person":
        return " " in text.strip()
    if kind == "secret":
        return len(text) > 2
    return kind != keys.BIRTH_DAY and len(text) > 3 and not is_ordinary(text.lower())
