"""How the miner asks whether a case passes today. The command line supplies eval's runner for it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from tracegold.datasets.cases import Case


class Score(NamedTuple):
    passed: bool
    errored: bool
    output: Any
    why: str


Scorer = Callable[[str, Sequence[Case]], list[Score | None]]
"""From a suite's name and some cases to their scores. None for a case that cannot be run for free, here and now."""
