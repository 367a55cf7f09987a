"""How large an input may be, and how much work can run side by side. Input past a limit is refused unread."""

from __future__ import annotations

import os

MB = 1024 * 1024

ROW_BYTES = 16 * MB
"""One line, CSV record or database cell."""

DOCUMENT_BYTES = 128 * MB
"""Anything that must be held whole, after decompression: a YAML file, one JSON value, a workbook, a pack."""

NESTING = 100
"""Levels of lists and mappings in one value."""

ALIAS_NODES = 1_000_000
"""Values that the aliases of one YAML file may expand to."""

GZIP_RATIO = 500
"""Decompressed bytes for each compressed byte, once more than DOCUMENT_BYTES have come out."""


def usable_cores() -> int:
    """Return how many cores this process may run on, which in a container can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
