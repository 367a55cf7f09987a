"""The parts of a structure that was read from a text."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any


class Field(str):
    """A value, decoded, that stands at `text[start:end]`. `encode_as` writes another value for that place."""

    start: int
    end: int
    encode_as: Callable[[str], str]

    def __new__(cls, value: str, start: int, end: int, encode_as: Callable[[str], str] = str) -> Field:
        field = super().__new__(cls, value)
        field.start, field.end, field.encode_as = start, end, encode_as
        return field


class Pairs(list[tuple[str, Any]]):
    """A mapping in which a key may occur again, as a tag does in markup."""


def stripped(text: str, start: int, end: int) -> Field:
    """Return `text[start:end]` without the spaces around it."""
    value = text[start:end].lstrip()
    return Field(value.rstrip(), end - len(value), end - len(value) + len(value.rstrip()))


def as_number(stand_in: str) -> str:
    """Return a stand-in as JSON can hold it. Both `9042` for `042` and `0.0042` for `00.0042` are stand-ins still."""
    return re.sub(r"^(-?)(?=0\d+$)", r"\g<1>9", re.sub(r"^(-?)0+(?=\d\.)", r"\1", stand_in))
