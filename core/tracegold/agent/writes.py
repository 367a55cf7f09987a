"""Which calls are writes, and which of their arguments are ids."""

from __future__ import annotations

import re
from collections.abc import Collection
from typing import Any

from tracegold.agent.wording import name_words, writes_by_name
from tracegold.util.text import matches_any
from tracegold.util.values import key_of, leaves

_HAND_OVER = re.compile(r"(?:escalate|hand ?off|hand ?over)\b|transfer to\b.*\b(?:human|agents?)\b")
_ID_KEYS = {"id", "ids", "uuid", "sku"}
_NUMBER_KEY = re.compile(r"(?<!phone)(?<!mobile) (?:number|no|ref|reference)$")  # an agent may reformat a phone number
# One word that mixes letters and digits. A time or an amount with its unit (10am, 250mg) is none.
_CODE = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?!\d+[A-Za-z]+$)#?[A-Za-z\d][A-Za-z\d_-]{4,}")
_EMAIL = re.compile(r"(?:[^@<]{0,80}<)?([^\s@<]+@[^\s@]+\.\w+)>?")  # also as in `Ann <ann@example.com>`


def is_write(tool: str, write_tools: Collection[str] = ()) -> bool:
    """Go by the suite's `write_tools`. Without them, a tool writes unless its name says that it reads or hands over."""
    if write_tools:
        return matches_any(tool, write_tools)
    return writes_by_name(tool) is not False and not _HAND_OVER.match(" ".join(name_words(tool)))


def is_known_write(tool: str, write_tools: Collection[str] = ()) -> bool:
    """Like `is_write`, but a tool whose name has no known verb is not taken for one."""
    return matches_any(tool, write_tools) if write_tools else bool(writes_by_name(tool))


def ids_in(arguments: Any) -> list[str]:
    """Return the values that name something: those under a key such as `order_id`, codes and email addresses."""
    found = []
    for path, value in leaves(arguments):
        key = name_words(key_of(path))
        if isinstance(value, bool) or not isinstance(value, str | int) or value == "":
            continue
        if "idempotency" in key:  # the caller is meant to make this one up
            continue
        text = str(value)
        is_numbered = _NUMBER_KEY.search(" ".join(key)) and re.fullmatch(r"#?\d{4,}", text)
        if _ID_KEYS.intersection(key[-1:]) or is_numbered or _CODE.fullmatch(text):
            found.append(text)
        elif address := _EMAIL.fullmatch(text):
            found.append(address[1])
    return found
