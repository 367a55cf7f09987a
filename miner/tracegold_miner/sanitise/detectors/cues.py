"""Patterns for what follows a cue word such as "password": the link to its value, and words that are not values."""

from __future__ import annotations

import re

VERB = r"(?:['’]s|\s{1,3}(?:is|was|are|to|as|(?:should|will|must) be)\b(?: now| still)?)"
GAP = r"[ \t,:=#*\u2013\u2014-]{1,5}"
_STATUS_WORDS = re.compile(
    r"(?:in)?(?:valid|correct|active|secure)|\w{3,}(?:ed|ing|ble|less)|true|false|null|none|unknown|n/a|wrong|right|weak"
    r"|strong|old|new|different|same|blank|empty|lost|forgotten|stolen|broken|gone|safe|bad|good|fine|long|short|set"
    r"|reset|sent|hidden|(?:mis)?spelt|help|change|issue|problem|error|success|fail|yes|no|ok|public|private|out"
    r"|anonymous|guest|user|customer|default|checking|savings?|current|primary|mobile|home|work",
    re.IGNORECASE,
)


def is_status_word(word: str) -> bool:
    """Return whether a word describes a value, as "wrong" or "verified" does, and so is not the value itself."""
    return word.replace("/", "").isalpha() and bool(_STATUS_WORDS.fullmatch(word[:40]))
