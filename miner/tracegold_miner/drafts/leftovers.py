"""What sanitising left in a case, which its reviewer and `check` are told of."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tracegold_miner.sanitise import stand_ins, walk
from tracegold_miner.sanitise.by_key import AMOUNT, cue_of_key
from tracegold_miner.sanitise.sanitiser import Sanitiser, can_be_vouched_for
from tracegold_miner.sanitise.spans import unescaped
from tracegold_miner.sanitise.vouching import LogEvidence
from tracegold_miner.text.words import ENGLISH, folded, is_ordinary, is_plain, is_rare, language_of

_MOST_RARE_WORDS = 20
_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT[\d:.]+Z?")
_PRICE_SO_FAR = re.compile(r"[$€£][\d,.]*\Z")


def common_values(sanitiser: Sanitiser, value: Any) -> dict[str, list[str]]:
    """Return a case's `common` metadata: the names and codes that only the log or the conversation vouches for."""
    kept = sanitiser.find_unreplaced(value)
    common = sorted({text[span.start : span.end] for _, (text, _), span in kept if can_be_vouched_for(span)})
    return {"common": common} if common else {}


def _is_usual(word: str, language: str) -> bool:
    """Return whether a word is no name or code, and is common in its language, perhaps without its ending."""
    if is_plain(folded(word)):
        return not (is_rare(word, language) and is_rare(re.sub("(?:ing|ed|ly|s)$", "", word), language))
    return word.isalpha() and word.islower() and not is_rare(word, language)


def rare_words(inputs: Mapping[str, Any], log: LogEvidence | None) -> list[str]:
    """Return what is left that is no stand-in, amount or everyday word, and that at most one person in the log has.

    Where the log is small or was not read, a word counts if it is rare in its language, or could be a name or a code.
    """
    found: dict[str, str] = {}
    for visit in (each for each in walk.visits(inputs) if each.piece[1] not in (walk.KEY, walk.SYNTAX)):
        text, cue = visit.piece
        # A value with no cue of its own may be one of several, as in `prices: {economy: 133}`.
        cues = [cue] if cue else [cue_of_key(str(key).removesuffix("s")) for key in visit.path[-2:]]
        covered, language = stand_ins.places(text), language_of(text) or ENGLISH
        for word in re.finditer(r"[^\W_]{3,}", _TIMESTAMP.sub(lambda time: " " * len(time[0]), unescaped(text))):
            is_short_code = not word[0].isalpha() and stand_ins.is_code(word[0])
            is_stand_in = is_short_code or any(start <= word.start() < end for start, end in covered)
            is_everyday = is_ordinary(folded(word[0])) or (language != ENGLISH and not is_rare(word[0], language))
            # In a small log, most ordinary words have only one person.
            is_vouched = _is_usual(word[0], language) and not (log and log.is_enough)
            is_amount = word[0].isdigit() and (AMOUNT in cues or _PRICE_SO_FAR.search(word.string, 0, word.start()))
            if not (is_stand_in or is_everyday or is_vouched or is_amount) and (not log or log.is_rare(word[0])):
                found.setdefault(folded(word[0]), word[0])
    return list(found.values())[:_MOST_RARE_WORDS]
