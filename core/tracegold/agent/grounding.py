"""Finds the ids in a call that nothing had given the agent."""

from __future__ import annotations

import re
from typing import Any

from tracegold.agent.writes import ids_in
from tracegold.util.values import key_of, leaves, squashed

_COMPOSED = re.compile(
    r"(?:\d{4}-?\d\d-?\d\dt\d+z?|\d{4}-[wq]\d+|\d\d?-[a-z]{3}-\d+"  # dates
    r"|(?:pt?)?(?:\d+(?:[dhmswx]|[ap]m)[t-]?)+\d*|#[\da-f]{6}|utf-\d+)",  # lengths of time, sizes, colours
    re.IGNORECASE,
)
"""Values that look like codes, and that an agent rightly writes by itself unless they are under an id's key."""
_ALIASES = ("me", "primary")


def made_up_ids(arguments: Any, said: Any, shown: Any) -> list[str]:
    """Return the ids that are neither in what the user `said`, however it was spaced, nor in what was `shown`."""
    spoken, written = _as_lines(said), _as_lines([said, shown])

    def is_given(identity: str) -> bool:
        parts = re.split(r",\s*", identity)
        if len(parts) > 1 and all(map(is_given, parts)):
            return True
        exact = re.escape(identity.lstrip("#"))
        if "@" in identity:
            return bool(re.search(rf"(?<![a-z\d._+-]){exact}(?![.-]?[a-z\d])", written, re.IGNORECASE))
        # "My last order" does not give the id `last_order`.
        spaced = r"[ ,._-]?".join(squashed(identity)) if re.search(r"\d|^[^_-]+$", identity) else exact
        start = r"(?<!\d)(?<!\d[.:])0*" if identity.lstrip("#")[:1].isdigit() else r"(?<![a-z\d])"
        sought = ((exact, written), (spaced or exact, spoken))
        return any(re.search(rf"{start}{form}(?![a-z\d]|[.:]\d*[1-9])", text, re.IGNORECASE) for form, text in sought)

    free = [it for path, it in leaves(arguments) if _COMPOSED.fullmatch(str(it)) and not ids_in({key_of(path): 1})]
    return [each for each in ids_in(arguments) if each not in (*free, *_ALIASES) and not is_given(each)]


def _as_lines(value: Any) -> str:
    parts = (part for path, leaf in leaves(value) for part in (*(key for key in path if isinstance(key, str)), leaf))
    return "\n".join(str(part) for part in parts if part is not None)
