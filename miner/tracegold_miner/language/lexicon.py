"""Tell a text's language, and whether a word is one of its words.

How common a word is comes from `wordfreq`, which counts names and slips as well. Whether it is a word comes from the
dictionaries of `pyspellchecker`. Both work offline, and each list is read when it is first needed.
"""

from __future__ import annotations

import unicodedata
from collections import Counter
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from tracegold_miner.language.vocabulary import WORD, folded, words

if TYPE_CHECKING:
    from spellchecker import SpellChecker

ENGLISH, UNDETERMINED = "en", "und"
_LANGUAGES_OF_SCRIPT = {  # by the first word of a letter's Unicode name
    "LATIN": "en ca cs da de es fi fil fr hu id is it lt lv nb nl pl pt ro sh sk sl sv tr vi",
    "CYRILLIC": "ru bg mk uk",
    "ARABIC": "ar fa ur",
    "BENGALI": "bn",
    "CJK": "zh",
    "DEVANAGARI": "hi",
    "GREEK": "el",
    "HANGUL": "ko",
    "HEBREW": "he",
    "HIRAGANA": "ja",
    "KATAKANA": "ja",
    "TAMIL": "ta",
    "THAI": "th",
}
PARTICLES = frozenset("van von de der den del della di da dos du la le bin al el ben ter".split())
"""The small words inside family names."""
_CHARACTERS_READ, _LONGEST_WORD = 1000, 30
# Frequencies are on the Zipf scale: 3 is once in a million words, and 6 is once in a thousand.
_UNLISTED, _EVERYDAY, _TELLING_GAP, _CLEAR_LEAD = 2.0, 4.0, 2.7, 1.5


class _Frequencies:
    """One list of word frequencies. It keeps hashes in place of words, which takes a tenth of the memory."""

    def __init__(self, language: str, size: str) -> None:
        import numpy as np
        import wordfreq

        bands = wordfreq.read_cBpack(wordfreq.available_languages(size)[language])
        hashes = np.fromiter((hash(word) for band in bands for word in band), np.int64)
        order = hashes.argsort()
        self._hashes: Any = hashes[order]
        self._bands: Any = np.repeat(np.arange(len(bands), dtype=np.int16), [len(band) for band in bands])[order]

    def of(self, word: str) -> float:
        at = min(self._hashes.searchsorted(hash(word)), len(self._hashes) - 1)
        return 9 - int(self._bands[at]) / 100 if self._hashes[at] == hash(word) else 0


_frequencies = cache(_Frequencies)


@lru_cache(50_000)
def frequency(word: str, language: str = ENGLISH) -> float:
    """Return a word's Zipf frequency. It is 0 below 3, or in English below 1, and in a language with no list."""
    if not any(language in each.split() and " " in each for each in _LANGUAGES_OF_SCRIPT.values()):
        return 0
    if language == ENGLISH:
        return _frequencies(ENGLISH, "large").of(folded(word))
    return _frequencies(language, "small").of(unicodedata.normalize("NFC", word).casefold())


def _script_of(letter: str) -> str:
    return "LATIN" if letter < "\u0370" else unicodedata.name(letter, "").partition(" ")[0]


def language_of(text: str) -> str | None:
    """Return the ISO 639 code of a text's language, or None if the text is too short or too mixed to tell.

    Names say nothing about the language, so a name alone in Latin letters gives None. A script that is not listed
    here gives `und`. Only the start of a long text is read.
    """
    return _language_of(text[:_CHARACTERS_READ])


@lru_cache(4096)
def _language_of(text: str) -> str | None:
    found = WORD.findall(text)
    latin = [word for word in found if _script_of(word[0]) == "LATIN"]
    scripts = Counter(_script_of(letter) for word in found if not word.isascii() for letter in word)
    del scripts["LATIN"]
    if scripts.total() <= len(latin) * (1 if scripts["CJK"] or scripts["HANGUL"] else 4):  # letters to a word
        return _latin_language(latin)
    script = "HIRAGANA" if scripts["HIRAGANA"] else scripts.most_common(1)[0][0]
    candidates = _LANGUAGES_OF_SCRIPT.get(script, UNDETERMINED).split()
    return max(candidates, key=lambda language: _score(found, language))


def _score(found: list[str], language: str) -> float:
    """Return the log-likelihood of the words in a language, up to a constant."""
    return sum(max(frequency(word, language), _UNLISTED) for word in found)


def _latin_language(found: list[str]) -> str | None:
    everyday = sum(word.lower() in words("function", "common") for word in found if len(word) > 1)
    if everyday * 2 > len(found):
        return ENGLISH if len(found) > 1 else None
    if all(word.istitle() for word in found if word not in PARTICLES) and len(found) < 6:
        return None
    found = [word for word in found if folded(word) not in words("given", "family")]
    telling = [word for word in found if word.lower() not in PARTICLES and frequency(word) < _EVERYDAY + 1]
    if not telling:
        return ENGLISH if everyday > 1 else None
    scores = {language: _score(found, language) for language in _LANGUAGES_OF_SCRIPT["LATIN"].split()}
    best = max(scores, key=scores.__getitem__)
    if best == ENGLISH:
        return ENGLISH if everyday > 1 else None
    # A name is commoner in its own country too, but a word of that language is far commoner.
    gaps = [frequency(word, best) - frequency(word) for word in telling if len(word) > 2 or not word.isascii()]
    in_best = sum(frequency(word, best) > 0 for word in found)
    is_told = max(gaps, default=0) >= _TELLING_GAP and in_best > max(1, len(found) / 2)
    return best if is_told and scores[best] - scores[ENGLISH] >= _CLEAR_LEAD else None


@cache
def _dictionary(language: str) -> SpellChecker | None:
    from spellchecker import SpellChecker

    return SpellChecker(language=language, distance=1) if language in SpellChecker.languages() else None


@lru_cache(50_000)
def is_unknown(word: str, language: str = ENGLISH) -> bool:
    """Return whether a word is not in the language's dictionary, and is no slip. With no dictionary, it is not."""
    word = word.lower()
    if len(word) < 3 or len(word) > _LONGEST_WORD or word in words("function", "common"):
        return False
    dictionary = _dictionary(language)
    if dictionary is None or word in dictionary or frequency(word, language) >= _EVERYDAY:
        return False
    return not _is_slip(word, language, dictionary)


def _is_slip(word: str, language: str, dictionary: SpellChecker) -> bool:
    """Return whether the word is one keystroke from a far commoner one."""
    least = max(frequency(word, language) + 2, _EVERYDAY)
    meant = dictionary.known(dictionary.edit_distance_1(word))
    return any(frequency(each, language) >= least for each in meant)


def unknown_words(text: str) -> list[str]:
    """Return the words for which `is_unknown` holds, once each. A text of no clear language is read as English."""
    language = language_of(text) or ENGLISH
    return [word for word in dict.fromkeys(WORD.findall(text)) if is_unknown(word, language)]
