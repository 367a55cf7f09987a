"""Making other people's text safe to show."""

from __future__ import annotations

import os
import re

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_SURROGATE = re.compile("[\ud800-\udfff]")
_SECRET_NAME = re.compile(r"KEY|TOKEN|SECRET|PASSWORD|PASSWD|CREDENTIAL", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]{0,200}:)[^\s/\"]{1,500}@")
_BEARER = re.compile(r"\b(Bearer|Basic) (?=[A-Za-z._~+/=-]{0,200}\d)[\w.~+/=-]{16,}")


def printable(text: str) -> str:
    """Spell out control characters, so that they cannot drive a terminal or break XML. Keeps tabs and newlines."""
    return _CONTROL.sub(lambda found: found.group().encode("unicode_escape").decode(), text)


def one_line(text: str, width: int = 100) -> str:
    """Return `text` on one printable line of at most `width` characters."""
    flat = printable(" ".join(text.split()))
    return flat if len(flat) <= width else flat[: width - 1] + "…"


def well_formed(text: str) -> str:
    """Replace half characters, which JSON can hold and UTF-8 cannot."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def counted(number: int, noun: str) -> str:
    """Return a number with its noun, such as `1 case` or `2,000 cases`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def secret_values() -> list[str]:
    """Return the values of environment variables that are named like credentials, longest first."""
    values = {value for name, value in os.environ.items() if _SECRET_NAME.search(name) and len(value) >= 6}
    # A short word or number, such as `false` or `100000`, is a setting and turns up in ordinary text.
    real = (value for value in values if len(value) >= 16 or not (value.isalpha() or value.isdigit()))
    return sorted(real, key=len, reverse=True)


def without_secrets(text: str, secrets: list[str] | None = None) -> str:
    """Blank the environment's credentials, passwords in URLs and authorization headers."""
    for value in secret_values() if secrets is None else secrets:
        text = text.replace(value, "[secret]")
    if "://" in text:
        text = _URL_PASSWORD.sub(r"\1[secret]@", text)
    return _BEARER.sub(r"\1 [secret]", text) if "Bearer " in text or "Basic " in text else text
