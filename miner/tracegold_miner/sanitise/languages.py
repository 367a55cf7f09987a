"""Finds what must go from text that is not English: a word stays only if it is common there, and is not a name."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator
from functools import lru_cache
from itertools import zip_longest

from tracegold_miner.sanitise.spans import Guess, Span, has_cue_before
from tracegold_miner.text.words import (
    ENGLISH,
    PARTICLES,
    WORD,
    folded,
    frequency,
    is_in_dictionary,
    is_listed_name,
    is_ordinary,
    is_plain,
    language_of,
    script_of,
    wide_frequency,
    words,
)

_TITLE = re.compile(
    r"\b(?:(?:dr|prof|sra?|mme|sig|dott)\.?|herrn?|frau|señora?|senhora?|monsieur|madame|signor[ae]?|meneer|mevrouw) $",
    re.IGNORECASE,
)
_OPENS_SENTENCE = re.compile(r"(?:^|[.!?:\n])[\s\"'«„¿¡]*$")
_ROMAN: dict[int, str | int] = {
    **str.maketrans("абвгдезиклмнопрстуфыэі", "abvgdeziklmnoprstufyei"),
    **str.maketrans({"ж": "zh", "х": "kh", "ц": "ts", "ч": "ch", "ш": "sh", "ю": "yu", "я": "ya", "ь": ""}),
    **str.maketrans("αβγδεζηικλμνξοπρσςτυφωıłø", "avgdeziiklmnxoprsstyfoilo"),
    **str.maketrans({"θ": "th", "χ": "ch"}),
}
"""Spells Cyrillic and Greek names roughly as English does."""
_CASE_ENDING = re.compile(r"(?:[oe][mij]|owi|ego|y?[aeiouy])$")
_DECLINES_NAMES = frozenset("bg cs el fi lt lv mk pl ru sh sk sl uk".split())
_GENITIVE_IN_S = frozenset("da de is nb nl sv".split())
_OPENS_A_NAME = PARTICLES - {"der", "den", "el", "la", "le"}  # those are articles
_IMPERATIVE_ENDINGS = ("и", "й", "ь", "те")
_UNSPACED = ("zh", "ja", "ko")
"""Their word lists hold the pieces that a run of letters is made of."""
# Frequencies are on the Zipf scale: 3 is once in a million words, and 6 is once in a thousand.
_COMMON, _EVERYDAY, _TOO_COMMON_FOR_A_NAME = 2.5, 4.5, 5.6
_KNOWN_ABROAD, _WORLD_FAMOUS, _NATIVE_GAP = 2.3, 5.2, 2.7
_LONGEST_NAME = 10
_SHORTEST_STEM, _LONGEST_ENDING, _LONGEST_PIECE, _LONGEST_COMPOUND = 4, 3, 6, 40


def find(text: str, language: str, is_covered: bool = False) -> Iterator[Span]:
    """Yield the names in a text, and guess at its uncommon words unless a configured detector covers the language."""
    name_end = None
    found = list(WORD.finditer(text))
    for word, following in zip_longest(found, found[1:]):
        if language in _UNSPACED and not word[0].isascii():
            yield from () if is_covered else _find_unspaced(word, language)
            continue
        gap = text[name_end : word.start()] if name_end else ""
        continues_name = word[0].istitle() and (gap in (" ", "-") or gap.strip() in PARTICLES)
        # In lower case, a name that follows says as much as a capital would.
        precedes_name = following and word[0].isascii() and word[0].islower() and _is_name(following[0], language)
        is_given_name = precedes_name and following[0].islower() and _is_name(word[0], language, True)
        is_part = continues_name or is_given_name or _opens_name(text, word, following, language)
        if is_part or _is_name_here(text, word, language):
            yield Span(name_end if name_end and continues_name else word.start(), word.end(), "person")
            name_end = word.end()
        elif not (is_covered or _is_common(word[0].lower(), language)):
            yield Guess(word.start(), word.end(), "person")
            name_end = word.end() if word[0].istitle() else None


def _opens_name(text: str, word: re.Match[str], following: re.Match[str] | None, language: str) -> bool:
    """Return whether a capitalised word is a particle, as in "Van Dijk", or an uncommon word, just before a name."""
    if not following or not (word[0].istitle() and following[0].istitle()) or following.start() > word.end() + 1:
        return False
    is_uncommon = wide_frequency(word[0], language) < _EVERYDAY - 1 and not _TITLE.fullmatch(f"{word[0]} ")
    is_inside = not has_cue_before(_OPENS_SENTENCE, text, word.start(), 5)  # a command opens with its verb
    precedes_name = _is_name_here(text, following, language) or not _is_common(following[0].lower(), language)
    return precedes_name and (word[0].lower() in _OPENS_A_NAME or (is_uncommon and is_inside))


def _is_name_here(text: str, word: re.Match[str], language: str) -> bool:
    """Return whether a word is a name, by its capital, by a title before it, or wherever it stands."""
    is_too_short = len(word[0]) == 1 or (len(word[0]) == 2 and word[0].isascii() and not word[0].istitle())
    if is_too_short or (word.start() == 0 and word[0].lower() in words("greetings")) or _TITLE.fullmatch(f"{word[0]} "):
        return False
    if word[0].istitle() and not has_cue_before(_OPENS_SENTENCE, text, word.start(), 5):
        is_noun = language == "de" and _may_be_german_noun(word[0].lower())  # these all have a capital
        has_telling_capital = not is_noun and not is_plain(word[0].lower())
        if has_telling_capital or is_listed_name(folded(word[0])) or has_cue_before(_TITLE, text, word.start(), 10):
            return True
    elif language == "de" and _is_german_imperative(word[0].lower()):
        return False
    is_abbreviation = word[0].isupper() and len(word[0]) <= 3
    return not is_abbreviation and _is_name(word[0].lower(), language, word[0].istitle())


def _may_be_german_noun(word: str) -> bool:
    is_compound = len(word) > _LONGEST_NAME or _is_made_of_known(word, "de")
    return is_compound or is_in_dictionary(word, "de") or word in words("products")


def _is_german_imperative(word: str) -> bool:
    """Return whether a word is a verb's stem, as "schick" is. Many are family names too."""
    return not is_listed_name(folded(word)) and all(is_in_dictionary(word + end, "de") for end in ("en", "st"))


@lru_cache(50_000)
def _is_name(word: str, language: str, has_capital: bool = False) -> bool:
    """Return whether a word is a name. Names travel, so English knows them too, though not as words of its own."""
    here, roman = wide_frequency(word, language), folded(word).replace("ου", "ou").translate(_ROMAN)
    may_have_prefix = language in ("ar", "he") and here < _EVERYDAY  # "to" and "and" are joined to the next word
    if word in words("native") or (may_have_prefix and word[1:] in words("native")):
        return True
    if here >= _TOO_COMMON_FOR_A_NAME or roman in words("products") or is_ordinary(roman):
        return False
    if is_listed_name(roman):
        return has_capital or here - frequency(roman) < _NATIVE_GAP or roman != folded(word)
    if frequency(roman) >= _WORLD_FAMOUS:
        return False
    if language == "de" and here >= _EVERYDAY and all(is_in_dictionary(word + end, "de") for end in ("e", "es")):
        return False  # "Licht" is someone's name in English, but a name would take no such endings
    if is_plain(roman):
        return has_capital and here < _EVERYDAY - 1 and word.isascii()
    if here < _EVERYDAY and _is_inflected_name(word, roman, language):
        return True
    if has_capital and script_of(word[0]) == "CYRILLIC" and not word.endswith(_IMPERATIVE_ENDINGS):
        # A foreign name is spelt by its sound, which English would not know, but a neighbouring language does.
        neighbour = wide_frequency(word, "ru" if language == "bg" else "bg")
        if (here < _EVERYDAY + 0.7 and neighbour > here - 1) or here < _EVERYDAY - 0.5:
            return True
    # Short words are spelt alike in many languages, so without a capital they need a stronger likeness.
    gap = _NATIVE_GAP if has_capital or len(word) > 5 else _NATIVE_GAP - 1.2
    abroad = max(frequency(roman), frequency(re.sub("ii?$", "y", roman)))
    return abroad >= (_KNOWN_ABROAD if here > _EVERYDAY - 1 else _KNOWN_ABROAD - 1) and here - abroad < gap


def _is_inflected_name(word: str, roman: str, language: str) -> bool:
    """Return whether a word is a name with a case ending."""
    if language in _GENITIVE_IN_S and word.endswith("s") and _SHORTEST_STEM < len(word) < _LONGEST_COMPOUND:
        return not is_plain(roman[:-1]) and frequency(roman[:-1]) > _COMMON and _is_name(word[:-1], language)
    if language not in _DECLINES_NAMES:
        return False
    stem = _CASE_ENDING.sub("", roman)
    if len(stem) > 2 and any(is_listed_name(stem + ending) for ending in ("", "a", "ia", "ei", "os")):
        return True
    plain_form = stem + "os" if language == "el" else stem
    return len(stem) > 4 and plain_form != roman and frequency(plain_form) >= _KNOWN_ABROAD and not is_plain(stem)


@lru_cache(50_000)
def _is_common(word: str, language: str) -> bool:
    """Return whether a word is a common one, or is made of one with an ending or with another such word."""
    if len(word) == 1 or _is_known(word, language) or is_plain(word) or word in words("products", "greetings"):
        return True
    return _is_made_of_known(word, language)


def _is_made_of_known(word: str, language: str) -> bool:
    for cut in range(_SHORTEST_STEM, min(len(word), _LONGEST_COMPOUND)):
        stem, rest = word[:cut], word[cut:]
        if _is_known(stem, language) and not _is_name(stem, language, True):
            is_ending = len(rest) <= min(_LONGEST_ENDING, cut - _SHORTEST_STEM)
            parts = (part for part in (rest, rest.removeprefix("s")) if len(part) >= _LONGEST_ENDING)
            if is_ending or any(_is_known(part, language) and not _is_name(part, language, True) for part in parts):
                return True
    return False


def _is_known(word: str, language: str) -> bool:
    # A few words of Russian are easily taken for a neighbouring language.
    candidates = (language, "ru") if script_of(word[0]) == "CYRILLIC" else (language,)
    return any(wide_frequency(word, each) >= _COMMON or is_in_dictionary(word, each) for each in candidates)


def _find_unspaced(run: re.Match[str], language: str) -> Iterator[Span]:
    """Cut a run of letters into the longest known words. Yield the names, and the letters that are left over."""
    given_name_ends = 0
    pieces = list(_pieces(run[0], language))
    letters = {
        start for start, piece in pieces if len(piece) == 1 and wide_frequency(piece, language) < _TOO_COMMON_FOR_A_NAME
    }
    for start, piece in pieces:
        # A letter between longer words is a word too. Two such letters together may be a name.
        least = _EVERYDAY if len(piece) == 1 and letters & {start - 1, start + 1} else _COMMON
        start, end = run.start() + start, run.start() + start + len(piece)
        here = wide_frequency(piece, language)
        is_grammar = here >= _TOO_COMMON_FOR_A_NAME + 0.5 or script_of(piece[0]) == "HIRAGANA"
        if piece in words("native") or (piece[0] in words("native") and here < _COMMON + 1):
            yield Span(start, end, "person")
            given_name_ends = start + 3 if len(piece) == 1 else end + 2 * (language == "ja")
        elif end <= given_name_ends and not is_grammar and (len(piece) == 1 or here < _EVERYDAY):
            yield Span(start - 1, end, "person")  # the overlap joins it to the family name
        elif piece.isascii():
            yield from () if is_plain(piece.lower()) or piece.isupper() else [Guess(start, end, "person")]
        elif here < least and not is_grammar:
            yield Guess(start, end, "person")
        else:
            given_name_ends = 0


def _pieces(letters: str, language: str) -> Iterator[tuple[int, str]]:
    start = 0
    while start < len(letters):
        latin = re.match("[A-Za-z]+", letters[start : start + _LONGEST_COMPOUND])
        longer = (letters[start : start + size] for size in range(_LONGEST_PIECE, 1, -1))
        known = (each for each in longer if each in words("native") or wide_frequency(each, language) >= _COMMON)
        piece = latin[0] if latin else next(known, letters[start])
        yield start, piece
        start += len(piece)


def is_unreadable(text: str, covered: Collection[str]) -> bool:
    """Return whether most of a text would go for being uncommon, as it does in a language that has no word list."""
    language = language_of(text)
    if language in (None, ENGLISH) or is_covered(text, language, covered):
        return False
    guessed = (text[span.start : span.end] for span in find(text, language) if type(span) is Guess)
    lost = sum(len(word) for word in guessed if not word.istitle())  # a name alone is a readable answer
    return lost * 2 > sum(map(len, WORD.findall(text)))


def is_covered(text: str, language: str, covered: Collection[str]) -> bool:
    """Return whether a language is among those covered. With no word list for it, its script stands for it."""
    first = next((unicodedata.name(letter, "") for letter in text if letter.isalpha()), "")
    return language in covered or (language == "und" and first.partition(" ")[0].title() in set(covered) - {"Latin"})
