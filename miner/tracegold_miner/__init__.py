"""The types for writing a source, a signal or a detector of your own. Name it in the config as `module:object`.

- A `Source` reads a `Window` of a log, and yields `Interaction`s or plain rows.
- A `Signal` judges an `Interaction`, and returns its `Finding`s.
- A `Detector` finds `Span`s of personal data in a text.

Every other name in this package is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracegold.util.lazy import exports

if TYPE_CHECKING:
    from tracegold_miner.model.finding import Finding
    from tracegold_miner.model.interaction import Interaction, Source, Window
    from tracegold_miner.sanitise.spans import Detector, Span
    from tracegold_miner.signals.base import Signal

__all__ = ["Detector", "Finding", "Interaction", "Signal", "Source", "Span", "Window"]
__getattr__ = exports(
    __name__,
    {
        "model.interaction": ["Interaction", "Source", "Window"],
        "sanitise.spans": ["Detector", "Span"],
        "signals.base": ["Finding", "Signal"],
    },
)
