"""Find names in text that is not English, where the name model and the English cues would mangle ordinary words."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracegold_miner.language import lexicon
from tracegold_miner.language.vocabulary import WORD, folded, words
from tracegold_miner.sanitise.spans import Guess, Span, has_cue_before

# Titles and "my name is" in German, Spanish, French, Italian, Portuguese and Dutch.
_CUE = re.compile(
    r"\b(?:(?:mrs?|dr|prof|sra?|mme|sig|dott)\.?|herrn?|frau|señora?|senhora?|monsieur|madame|signor[ae]?|meneer|mevrouw"
    r"|ich hei(?:ß|ss)e|name ist|me llamo|nombre es|m['’]appelle|nom est|mi chiamo|nome [èé]|me chamo|naam is) $",
    re.IGNORECASE,
)
_OPENS_SENTENCE = re.compile(r"(?:^|[.!?:\n])[\s\"'«„¿¡]*$")
_TOO_COMMON = 5.5


def find(text: str, language: str) -> Iterator[Span]:
    """Yield listed names and words after a title, with the capitalised words beside them.

    Two capitalised words together are a guess, unless both are well known in English too, as in "New York".
    """
    for run in _runs(text, language):
        known = [word for word in run if _is_name(text, word, language)]
        is_whole = len(run) > 1 and run[-1].end() - run[0].start() + 2 >= len(text)
        if run[0] not in known and not is_whole and has_cue_before(_OPENS_SENTENCE, text, run[0].start(), 5):
            run = run[1:]
        if known:
            yield Span(run[0].start(), run[-1].end(), "person")
        elif len(run) > 1 and any(lexicon.frequency(word[0]) < lexicon.EVERYDAY for word in run):
            yield Guess(run[0].start(), run[-1].end(), "person")


def _runs(text: str, language: str) -> list[list[re.Match[str]]]:
    """Return the groups of adjacent words that are names, or have a capital and are no German noun."""
    runs: list[list[re.Match[str]]] = []
    for word in WORD.finditer(text):
        is_noun = language == "de" and lexicon.is_own_word(word[0], language)
        has_capital = word[0].istitle() and not is_noun and not _CUE.fullmatch(f"{word[0]} ")
        if has_capital or _is_name(text, word, language):
            gap = text[runs[-1][-1].end() : word.start()] if runs else ""
            if gap not in (" ", "-") and not (gap.split() and set(gap.split(" ")[1:-1] or [gap]) <= lexicon.PARTICLES):
                runs.append([])
            runs[-1].append(word)
    return runs


def _is_name(text: str, word: re.Match[str], language: str) -> bool:
    """Return whether the word is listed or follows a cue, and is not a word of the language, as "mia" is of Italian."""
    is_listed = folded(word[0]) in words("given", "family", "stand_in_given", "stand_in_family")
    if not is_listed and not has_cue_before(_CUE, text, word.start(), 15):
        return False
    if word[0].istitle() and not has_cue_before(_OPENS_SENTENCE, text, word.start(), 5):
        return not is_listed or lexicon.frequency(word[0], language) < _TOO_COMMON + 1
    here = lexicon.frequency(word[0], language)
    return here < _TOO_COMMON and here - lexicon.frequency(word[0]) < 1.5
