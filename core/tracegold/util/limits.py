"""Limits on the size of an input, on work done side by side, and on paid calls."""

from __future__ import annotations

import os
from dataclasses import dataclass

MB = 1024 * 1024

TEXT_BYTES = 16 * MB
"""One message or CSV record."""

DOCUMENT_BYTES = 128 * MB
"""Anything that must be held whole, after decompression: a YAML file, one JSON value, a workbook, a pack."""

ROW_BYTES = DOCUMENT_BYTES
"""One row of JSON, whether it is a line, an item of a list or the whole file."""

NESTING = 100
"""Levels of lists and mappings in one value."""

ALIAS_NODES = 1_000_000
"""Values that the aliases of one YAML file may expand to."""

GZIP_RATIO = 500
"""Decompressed bytes for each compressed byte, once more than DOCUMENT_BYTES have come out."""


def usable_cores() -> int:
    """Return how many cores this process may run on, which in a container can be fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@dataclass
class Budget:
    """Counts paid calls against a limit. With `max_calls` None, there is no limit."""

    max_calls: int | None
    spent: int = 0

    @property
    def left(self) -> int | None:
        return None if self.max_calls is None else self.max_calls - self.spent

    def allows(self, calls: int) -> bool:
        return self.left is None or calls <= self.left

    def take(self, wanted: int) -> int:
        """Return how many of these calls may be made, and count them as made."""
        taken = wanted if self.left is None else min(wanted, self.left)
        self.spent += taken
        return taken
