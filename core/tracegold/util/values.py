"""JSON-shaped values: reading them out of text, walking them, and digesting them."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any

from tracegold.util import limits
from tracegold.util.text import well_formed

KeyPath = tuple[str | int, ...]
_DECODER = json.JSONDecoder(strict=False)


def digest(*parts: Any, length: int = 12) -> str:
    """Return a hex digest of JSON-shaped values, which does not depend on the order of keys."""
    text = json.dumps(parts, sort_keys=True, default=str)
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def decoded(value: Any) -> Any:
    """Return the list or mapping that `value` holds as JSON text, even if encoded twice; else `value` itself.

    Text that decodes to a number or a word stays text, so the message `42` is not the integer 42.
    """
    inner = value
    for _ in range(4):
        if not isinstance(inner, str) or inner.lstrip()[:1] not in ("{", "[", '"'):
            break
        try:
            inner = _DECODER.decode(inner)
        except (ValueError, RecursionError):
            break
    return inner if isinstance(inner, dict | list) else value


def plain(value: Any, depth: int = 0) -> Any:
    """Copy any Python value into types that JSON and YAML can hold. Raises ValueError past the nesting limit."""
    if depth > limits.NESTING:
        raise ValueError(f"nested more than {limits.NESTING} levels deep")
    # Most values are of these types, so they are tried first.
    if value is None or type(value) in (int, bool) or (type(value) is str and value.isascii()):
        return value
    if type(value) is dict or isinstance(value, Mapping):
        return {str(plain(key, depth + 1)): plain(item, depth + 1) for key, item in value.items()}
    if isinstance(value, Enum):
        return plain(value.value, depth)
    if isinstance(value, str):
        return well_formed(str(value))
    if isinstance(value, int):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [plain(item, depth + 1) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((plain(item, depth + 1) for item in value), key=str)
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, bytes | bytearray | memoryview):
        return f"<{len(value)} bytes>"
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return {field.name: plain(getattr(value, field.name), depth + 1) for field in dataclasses.fields(value)}
    for method in ("model_dump", "tolist"):
        if callable(convert := getattr(value, method, None)) and not isinstance(value, type):
            return plain(convert(), depth + 1)
    return well_formed(str(value))


def leaves(value: Any, path: KeyPath = ()) -> Iterator[tuple[KeyPath, Any]]:
    """Yield every scalar in `value`, with the keys and indexes that lead to it."""
    if type(value) is not str and isinstance(value, Mapping):  # most values are text, and the second test is slow
        for key, item in value.items():
            yield from leaves(item, (*path, key))
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            yield from leaves(item, (*path, index))
    else:
        yield path, value


def value_at(value: Any, path: KeyPath, default: Any = None) -> Any:
    """Return what nested mappings hold at `path`."""
    for key in path:
        if not isinstance(value, Mapping) or key not in value:
            return default
        value = value[key]
    return value


def set_at(mapping: dict[Any, Any], path: KeyPath, value: Any) -> None:
    """Put a value at `path`, making the mappings on the way."""
    for key in path[:-1]:
        if not isinstance(mapping.get(key), dict):
            mapping[key] = {}
        mapping = mapping[key]
    mapping[path[-1]] = value


def map_text(value: Any, change: Callable[[str], str], change_key: Callable[[str], str] | None = None) -> Any:
    """Copy a JSON-shaped value with each text changed. Keys go through `change_key`, or else `change` too."""
    if isinstance(value, dict):
        return {(change_key or change)(key): map_text(item, change, change_key) for key, item in value.items()}
    if isinstance(value, list):
        return [map_text(item, change, change_key) for item in value]
    return change(value) if isinstance(value, str) else value


def first(mapping: Mapping[str, Any], *keys: str) -> Any:
    """Return the value of the first of `keys` that is present and not null."""
    for key in keys:
        if (value := mapping.get(key)) is not None:
            return value
    return None


def as_text(value: Any) -> str:
    """Return text as it is, and anything else as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def squashed(value: Any) -> str:
    """Return only a value's letters and digits, in lower case, since people write "AB 12-34" for AB1234."""
    return re.sub(r"[\W_]+", "", as_text(value).casefold())


def key_of(path: KeyPath) -> str:
    """Return the nearest key above a value."""
    return next((part for part in reversed(path) if isinstance(part, str)), "")
