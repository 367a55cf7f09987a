"""Matching tools' names against patterns."""

from __future__ import annotations

import fnmatch
from collections.abc import Collection


def matches(name: str, patterns: Collection[str]) -> bool:
    """Return whether a tool's name fits any of these globs. Case matters."""
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns)
