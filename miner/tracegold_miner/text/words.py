"""Words: the lists that ship in `word_lists/`, a text's language, and how common a word is in it.

How common a word is comes from `wordfreq`, which counts names and typos as well. Whether it is a word comes from the
dictionaries of `pyspellchecker`. Both work offline, and each list is read when it is first needed.
"""

from __future__ import annotations

import re
import sys
import unicodedata
from bisect import bisect_left
from collections import Counter
from contextlib import suppress
from functools import cache, lru_cache
from hashlib import blake2b
from importlib import metadata, resources
from pathlib import Path
from typing import TYPE_CHECKING

from platformdirs import user_cache_path

from tracegold.errors import InputError
from tracegold.util import files

if TYPE_CHECKING:
    from spellchecker import SpellChecker

_MARKS = "\u0300-\u036f\u0591-\u05bd\u064b-\u065f\u0900-\u0963\u0981-\u09e3\u0bbe-\u0bcd\u0e31-\u0e3a\u0e47-\u0e4e"
"""Accents and vowel signs, which Python does not count as letters."""
WORD = re.compile(rf"[^\W\d_]+(?:[{_MARKS}]+[^\W\d_]*)*")
_ENDING = re.compile(r"\w{3}(?:s|ed|ing|ly|ier|est|al|ic|ble|ful|ive|ment|ity|tion|ware)$")


@cache
def listed(name: str) -> tuple[str, ...]:
    return tuple(resources.files(__package__).joinpath(f"word_lists/{name}.txt").read_text(encoding="utf-8").split())


@cache
def words(*names: str) -> frozenset[str]:
    return frozenset(word.lower() for name in names for word in listed(name))


def folded(word: str) -> str:
    """Return a word without its case and accents."""
    if word.isascii():
        return word.lower()
    return "".join(char for char in unicodedata.normalize("NFKD", word.lower()) if not unicodedata.combining(char))


def is_ordinary(word: str) -> bool:
    """Return whether a folded word is everyday English, and nobody's usual name."""
    return word in words("function", "common") and word not in words("given", "family", "ambiguous")


def is_listed_name(word: str) -> bool:
    return word in words("given", "family", "stand_in_given", "stand_in_family")


@lru_cache(50_000)
def is_plain(word: str) -> bool:
    """Return whether a folded word is an English word and no name.

    The dictionary holds names too. Unlike a word, a name takes no affixes, and is as common in other languages.
    """
    if is_ordinary(word):
        return True
    is_name = is_listed_name(word) or is_listed_name(word.removesuffix("s")) or word in words("ambiguous")
    if is_name or len(word) < 4 or not is_in_dictionary(word):
        return False
    stems = {word, word.removesuffix("e"), word.removesuffix("y") + "i", word + word[-1]}
    is_verb = any(is_in_dictionary(f"{stem}ing") for stem in stems)
    has_ending = _ENDING.search(word) or any(
        is_in_dictionary(stem + end) for stem in stems for end in ("s", "es", "ly")
    )
    is_negation = word.startswith(("un", "non")) and is_ordinary(re.sub("^(?:un|non)", "", word))
    return bool(is_verb or has_ending or is_negation) and not is_proper_noun(word)


def content_words(text: str) -> frozenset[str]:
    return frozenset(WORD.findall(text.lower())) - words("function")


def similarity(one: frozenset[str], other: frozenset[str]) -> float:
    return len(one & other) / len(one | other) if one or other else 1.0


_BAND_BITS, _HASH_BYTES = 10, 8


def zipf(word: str, language: str, size: str) -> float:
    """Return a word's Zipf frequency in the "small" or "large" list of a language, or 0 if it is not there."""
    table = _table(language, size)
    wanted = int.from_bytes(_hash(word.encode(errors="surrogatepass")), sys.byteorder) >> _BAND_BITS
    at = min(bisect_left(table, wanted << _BAND_BITS), len(table) - 1)
    found, band = divmod(table[at], 1 << _BAND_BITS)
    return 9 - band / 100 if found == wanted else 0


def _hash(data: bytes) -> bytes:
    return blake2b(data, digest_size=_HASH_BYTES).digest()


@cache
def _folder() -> Path:
    return user_cache_path("tracegold") / f"wordfreq-{metadata.version('wordfreq')}-{sys.byteorder}"


@cache
def _table(language: str, size: str) -> memoryview[int]:
    """Return a sorted number for each word: its hash, with its band of frequency in the lowest bits.

    Tables are saved, since wordfreq takes up to a second of CPU and 150 MB to load its lists in each process.
    A saved table that is missing or damaged is built again, and one that cannot be saved is used all the same.
    """
    with suppress(OSError):
        saved = (_folder() / f"{size}-{language}").read_bytes()
        if _hash(table := saved[_HASH_BYTES:]) == saved[:_HASH_BYTES]:
            return memoryview(table).cast("Q")
    from filelock import FileLock

    table = _build(language, size)
    with suppress(OSError, InputError), FileLock(_folder() / "lock", timeout=1):
        files.write(_folder() / f"{size}-{language}", _hash(table) + table)
    return memoryview(table).cast("Q")


def _build(language: str, size: str) -> bytes:
    import numpy as np
    import wordfreq

    bands = wordfreq.read_cBpack(wordfreq.available_languages(size)[language])
    hashes = np.frombuffer(b"".join(_hash(word.encode()) for band in bands for word in band), np.uint64)
    numbers = np.repeat(np.arange(len(bands), dtype=np.uint64), [len(band) for band in bands])
    return np.sort(hashes >> _BAND_BITS << _BAND_BITS | numbers).tobytes()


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
_LISTED = {language for each in _LANGUAGES_OF_SCRIPT.values() if " " in each for language in each.split()}
_WITH_LARGE_LIST = frozenset("ar bn ca cs de en es fi fr he it ja mk nb nl pl pt ru sv uk zh".split())
PARTICLES = frozenset("van von de der den del della di da dos du la le bin al el ben ter".split())
"""The small words inside family names."""
_CHARACTERS_READ, LONG_WORD, _LONGEST_WORD = 1000, 7, 30
# Frequencies are on the Zipf scale: 3 is once in a million words, and 6 is once in a thousand.
_UNLISTED, EVERYDAY, WELL_KNOWN, _VERY_COMMON = 2.0, 4.0, 4.3, 5.0
_UNCOMMON = 3.3
_TELLING_GAP, _CLEAR_LEAD = 2.4, 1.5
NEIGHBOURS = ("de", "es", "fr", "it", "pt")


@lru_cache(50_000)
def frequency(word: str, language: str = ENGLISH) -> float:
    """Return a word's Zipf frequency. It is 0 below 3, or in English below 1, and in a language with no list."""
    if language not in _LISTED:
        return 0
    if language == ENGLISH:
        return zipf(folded(word), ENGLISH, "large")
    return zipf(unicodedata.normalize("NFC", word).casefold(), language, "small")


def is_rare(word: str, language: str = ENGLISH) -> bool:
    """Return whether a word is a listed name, or is too uncommon to be part of everyday speech."""
    is_name = folded(word) in words("given", "family")
    return is_name or (language in _LISTED and not is_ordinary(folded(word)) and frequency(word, language) < _UNCOMMON)


@lru_cache(50_000)
def wide_frequency(word: str, language: str) -> float:
    """Return a word's Zipf frequency by the largest list that a language has, which is slower to build."""
    if language in (UNDETERMINED, "th"):
        return 0
    size = "large" if language in _WITH_LARGE_LIST else "small"
    return zipf(unicodedata.normalize("NFKC", word).casefold(), language, size)


def script_of(letter: str) -> str:
    return "LATIN" if letter < "\u0370" else unicodedata.name(letter, "").partition(" ")[0]


def language_of(text: str) -> str | None:
    """Return the ISO 639 code of a text's language, or None if the text is too short or too mixed to tell.

    Names say nothing about the language, so a name alone in Latin letters gives None. A language that is not listed
    here gives `und`. Only the start of a long text is read.
    """
    return _language_of(text[:_CHARACTERS_READ])


@lru_cache(4096)
def _language_of(text: str) -> str | None:
    # Replacing a name must not change the language of its text.
    found = [word for word in WORD.findall(text) if word.lower() not in words("stand_in_given", "stand_in_family")]
    latin = [word for word in found if script_of(word[0]) == "LATIN"]
    is_latin_sentence = any(word.lower() in words("function") and len(word) > 1 for word in latin)
    counted = [word for word in found if not word.isascii() and not (is_latin_sentence and word.istitle())]
    scripts = Counter(script_of(letter) for word in counted for letter in word)
    del scripts["LATIN"]
    if scripts.total() <= len(latin) * (1 if scripts["CJK"] or scripts["HANGUL"] else 4):  # letters to a word
        return _latin_language(latin, has_digits=any(map(str.isdigit, text)))
    script = "HIRAGANA" if scripts["HIRAGANA"] else scripts.most_common(1)[0][0]
    candidates = _LANGUAGES_OF_SCRIPT.get(script, UNDETERMINED).split()
    return max(candidates, key=lambda language: _score(found, language))


def _score(found: list[str], language: str) -> float:
    """Return the log-likelihood of the words in a language, up to a constant."""
    return sum(max(frequency(word, language), _UNLISTED) for word in found)


def _latin_language(every: list[str], has_digits: bool) -> str | None:
    longer = [word.lower() for word in every if len(word) > 2]
    everyday = sum(word in words("function", "common") for word in longer)
    if everyday * 2 > len(longer):
        return ENGLISH if len(every) > 1 else None
    uncapitalised = [word for word in every if not word.istitle() and word not in PARTICLES]
    if len(uncapitalised) * 4 <= len(every) * has_digits:  # a name, a title or an address
        return None
    english = ENGLISH if everyday and sum(word.lower() in words("function") for word in every) > 1 else None
    found = [word for word in every if word.lower() not in words("given", "family")]
    telling = [word for word in found if word.lower() not in PARTICLES]
    if len(telling) < 2 or all(frequency(word) >= _VERY_COMMON for word in telling):
        return english
    best = max(_LANGUAGES_OF_SCRIPT["LATIN"].split(), key=lambda language: _score(found, language))
    lead = _score(telling, best) - _score(telling, ENGLISH)
    own = [word for word in telling if is_own_word(word, best) and (len(word) > 2 or not word.isascii())]
    mostly_listed = sum(frequency(word, best) > 0 and len(word) > 1 for word in found) * 2 > len(found)
    is_told = (own and mostly_listed) or any(map(is_borrowed, own))
    if is_told and lead >= _CLEAR_LEAD:
        return best
    is_sentence = len(uncapitalised) > 3 and len(every) > 4 and not has_digits
    is_strange = sum(frequency(word) < _UNLISTED for word in telling) * 2 >= len(telling)
    return UNDETERMINED if is_sentence and is_strange and not everyday else english


def is_own_word(word: str, language: str) -> bool:
    """Return whether a word is far commoner in a language than in English. A name of that country is less so."""
    return frequency(word, language) >= max(frequency(word) + _TELLING_GAP, _UNLISTED)


def is_borrowed(word: str) -> bool:
    """Return whether a word is a very common one of a neighbouring language, as "merci" is."""
    return any(frequency(word, each) >= _VERY_COMMON and is_own_word(word, each) for each in NEIGHBOURS)


def is_proper_noun(word: str) -> bool:
    """Return whether a word is about as common in other languages as in English, as names, places and brands are."""
    return sum(frequency(word, each) >= max(frequency(word) - 0.7, _UNLISTED) for each in NEIGHBOURS) > 2


@cache
def _dictionary(language: str) -> SpellChecker | None:
    from spellchecker import SpellChecker

    return SpellChecker(language=language, distance=1) if language in SpellChecker.languages() else None


def is_in_dictionary(word: str, language: str = ENGLISH) -> bool:
    dictionary = _dictionary(language)
    return dictionary is not None and word in dictionary


def is_word(word: str, language: str = ENGLISH) -> bool:
    """Return whether a word is in the language's dictionary, or in everyday use. With no dictionary, every word is."""
    word = word.lower()
    if word in words("function", "common"):
        return True
    dictionary = _dictionary(language)
    return dictionary is None or word in dictionary or frequency(word, language) >= EVERYDAY


@lru_cache(50_000)
def meant_by(word: str, language: str = ENGLISH) -> frozenset[str]:
    """Return the far commoner words that this one may be a typo of: one keystroke off, or with letters repeated.

    Most short names are one letter from some word, so in a short word a wrong letter does not count as a typo.
    """
    word, dictionary = word.lower(), _dictionary(language)
    if dictionary is None or len(word) > _LONGEST_WORD or is_word(word, language):
        return frozenset()
    is_long = len(word) >= LONG_WORD
    single = re.sub(r"(.)\1+", r"\1", word)
    near = {single, *(single[: at + 1] + single[at:] for at in range(len(single)))}
    near.update(
        each
        for each in dictionary.edit_distance_1(word)
        if is_long or (each[0] == word[0] and (len(each) != len(word) or sorted(each) == sorted(word)))
    )
    least = max(frequency(word, language) + 1, EVERYDAY - is_long)
    return frozenset(
        each
        for each in near
        if each in dictionary and frequency(each, language) >= least and each not in words("given", "family")
    )


def is_unknown(word: str, language: str = ENGLISH) -> bool:
    """Return whether a word is not in the language's dictionary, is no typo, and is not two words run together."""
    key = word.lower()
    if not 2 < len(key) <= _LONGEST_WORD or is_word(key, language):
        return False
    is_compound = any(is_ordinary(key[:at]) and is_ordinary(key[at:]) for at in range(2, len(key) - 1))
    return not (len(key) >= LONG_WORD and is_compound) and not meant_by(key, language)


def unknown_words(text: str) -> list[str]:
    """Return the words for which `is_unknown` holds, once each. A text of no clear language is read as English."""
    language = language_of(text) or ENGLISH
    return [word for word in dict.fromkeys(WORD.findall(text)) if is_unknown(word, language)]
