"""Blanking credentials in text and in JSON-shaped values."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from tracegold.util.values import map_text

# KEY and TOKEN must end a word, since they also begin KEYBOARD and TOKENIZER.
_SECRET_NAME = re.compile(r"(KEY|TOKEN)S?(?![A-Z])|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
_SURELY_SECRET_NAME = re.compile(r"API|ACCESS|AUTH|PRIVATE|TOKEN|SECRET|PASS|CREDENTIAL", re.IGNORECASE)
_FIELD_NAME = re.compile(r"[a-z]{1,15}(_[a-z]{1,15})*")
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^\s/\"]{1,500}@")
_BEARER = re.compile(r"\b(Bearer|Basic) (?=[A-Za-z._~+/=-]{0,200}\d)[\w.~+/=-]{16,}")


def _is_credential(name: str, value: str) -> bool:
    if len(value) < 6 or not _SECRET_NAME.search(name):
        return False
    if _FIELD_NAME.fullmatch(value) and not _SURELY_SECRET_NAME.search(name):  # as in SORT_KEY=created_at
        return False
    # A short word or number, such as `false` or `100000`, is a setting and turns up in ordinary text.
    return len(value) >= 16 or not value.isascii() or not (value.isalpha() or value.isdigit())


def _spellings() -> list[str]:
    """Return the environment's credentials, longest first, each also as JSON and `repr` escape it.

    Text often holds JSON, and that more JSON: a span holds messages, which hold a call's arguments.
    """
    found = {each for name, value in os.environ.items() if _is_credential(name, each := value.strip())}
    for _ in range(3):
        for value in list(found):
            quoted = (json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value))
            found |= {text[1:-1] for text in quoted} | {repr('"' + value)[2:-1]}
    return sorted(found, key=lambda value: (-len(value), value))


def _blanked(text: str, spellings: list[str]) -> str:
    for value in spellings:
        text = text.replace(value, "[secret]")
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1[secret]@", text)
    return _BEARER.sub(r"\1 [secret]", text) if "Bearer " in text or "Basic " in text else text


def without_secrets(text: str) -> str:
    """Blank the environment's credentials, passwords in URLs and authorization headers."""
    return _blanked(text, _spellings())


def scrubbed(value: Any) -> Any:
    """Return a JSON-shaped value without its credentials. Keys that read as field names stay, so its shape does."""
    spellings = _spellings()
    return map_text(
        value,
        lambda text: _blanked(text, spellings),
        lambda key: key if _FIELD_NAME.fullmatch(key) else _blanked(key, spellings),
    )
