"""The types for writing a source, a signal or a detector of your own. Name it in the config as `module:object`.

- A `Source` reads a `Window` of a log, and yields `Interaction`s or plain rows.
- A `Signal` judges an `Interaction`, and returns its `Finding`s. A subclass of `BaseSignal` can also have
  `SignalSettings`, learn from a sample, and judge a whole `Conversation`.
- A `Detector` finds `Span`s of personal data in a text.

Every other name in this package is private.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tracegold.util.lazy import exports

if TYPE_CHECKING:
    from tracegold_miner.model.conversation import Conversation
    from tracegold_miner.model.finding import Finding
    from tracegold_miner.model.interaction import Interaction, Source, Window
    from tracegold_miner.sanitise.spans import Detector, Span
    from tracegold_miner.signals.base import BaseSignal, Signal, SignalSettings

__all__ = [
    "BaseSignal",
    "Conversation",
    "Detector",
    "Finding",
    "Interaction",
    "Signal",
    "SignalSettings",
    "Source",
    "Span",
    "Window",
]
__getattr__ = exports(
    __name__,
    {
        "model.interaction": ["Interaction", "Source", "Window"],
        "sanitise.spans": ["Detector", "Span"],
        "model.conversation": ["Conversation"],
        "signals.base": ["BaseSignal", "Finding", "Signal", "SignalSettings"],
    },
)
