"""Use spaCy's multilingual tagger as an optional detector of names."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from importlib.util import find_spec
from typing import Any

from tracegold.errors import InputError, missing_extra
from tracegold_miner.language.lexicon import ENGLISH, frequency, language_of
from tracegold_miner.language.vocabulary import folded
from tracegold_miner.sanitise.spans import Span

_MODEL = "xx_ent_wiki_sm"
_WINDOW, _OVERLAP = 20_000, 200
_NATIVE_GAP = 3
"""On the Zipf scale: a thousand times as common in its own language as in English."""


class Multilingual:
    """Finds names in text that is not English. It leans on capitals, since it learnt from Wikipedia."""

    languages = frozenset({"de", "es", "fr", "it", "nl", "pl", "pt", "ru"})
    """Those of WikiNER, its training data. It reads other languages too, but is not relied on for them."""
    scripts = frozenset({"Latin", "Cyrillic"})
    prose_only = True

    def __init__(self) -> None:
        if not find_spec("spacy"):
            raise missing_extra("multilingual", "The `multilingual` detector")
        if not find_spec(_MODEL):
            raise InputError(
                f"The `multilingual` detector needs a spaCy model. Install it: python -m spacy download {_MODEL}"
            )

    @cached_property
    def _tagger(self) -> Any:
        import spacy

        try:
            return spacy.load(_MODEL)
        except Exception as error:
            raise InputError(
                f"spaCy cannot read its model ({type(error).__name__}). "
                f"Install the one for this version of spaCy: python -m spacy download {_MODEL}"
            ) from None

    def find(self, text: str) -> Iterator[Span]:
        language = language_of(text)
        for start in range(0, max(1, len(text) - _OVERLAP), _WINDOW) if language != ENGLISH else ():
            for found in self._tagger(text[start : start + _WINDOW + _OVERLAP]).ents:
                if found.label_ != "PER":
                    continue
                name = [token for token in found if token.text[0].isalpha() and not _is_plain_word(token, language)]
                if name:
                    yield Span(start + name[0].idx, start + name[-1].idx + len(name[-1].text), "person")


def _is_plain_word(token: Any, language: str | None) -> bool:
    """Return whether a token is one of the language's words, with no capital but one that starts the sentence.

    The tagger takes the verb that opens a command for a name. A name is known in English too, and a verb is not. That
    tells nothing in other scripts, whose words are all kept.
    """
    word = token.text
    starts_sentence = token.i == 0 or token.nbor(-1).text in tuple(".!?")
    if not folded(word).isascii() or not (word.islower() or starts_sentence):
        return False
    return frequency(word, language or ENGLISH) - frequency(word) >= _NATIVE_GAP
