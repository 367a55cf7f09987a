"""What sanitising left in a case, which its reviewer and `check` are told of."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tracegold_miner.sanitise import stand_ins, walk
from tracegold_miner.sanitise.sanitiser import Sanitiser, can_be_vouched_for
from tracegold_miner.sanitise.vouching import LogEvidence
from tracegold_miner.text.words import ENGLISH, folded, is_ordinary, is_rare, language_of

_MOST_RARE_WORDS = 20


def common_values(sanitiser: Sanitiser, value: Any) -> dict[str, list[str]]:
    """Return a case's `common` metadata: the names and codes that only the log or the conversation vouches for."""
    kept = sanitiser.find_unreplaced(value)
    common = sorted({text[span.start : span.end] for _, (text, _), span in kept if can_be_vouched_for(span)})
    return {"common": common} if common else {}


def rare_words(inputs: Mapping[str, Any], log: LogEvidence | None) -> list[str]:
    """Return what is left that is no stand-in or everyday word, and that at most one person in the log has.

    Where the log was not read, a word counts if it is rare in its language, or could be a name or a code.
    """
    found: dict[str, str] = {}
    for text in (visit.piece[0] for visit in walk.visits(inputs) if visit.piece[1] not in (walk.KEY, walk.SYNTAX)):
        covered, language = stand_ins.places(text), language_of(text) or ENGLISH
        for word in re.finditer(r"[^\W_]{3,}", text):
            is_short_code = not word[0].isalpha() and stand_ins.is_code(word[0])
            is_stand_in = is_short_code or any(start <= word.start() < end for start, end in covered)
            is_everyday = is_ordinary(folded(word[0])) or (language != ENGLISH and not is_rare(word[0], language))
            is_plain = word[0].isalpha() and word[0].islower() and not is_rare(word[0], language)
            if not is_stand_in and not is_everyday and (log.is_rare(word[0]) if log else not is_plain):
                found.setdefault(folded(word[0]), word[0])
    return list(found.values())[:_MOST_RARE_WORDS]
