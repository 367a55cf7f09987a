"""The list of detectors. To add one, write a module in this folder and list it here."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Protocol

from tracegold_miner.sanitise.detectors import (
    addresses,
    devices,
    keys,
    names,
    numbers,
    online,
    phones,
    presidio,
    secrets,
)
from tracegold_miner.sanitise.detectors.multilingual import Multilingual
from tracegold_miner.sanitise.detectors.privacy_filter import PrivacyFilter
from tracegold_miner.sanitise.spans import Detector, Span

Find = Callable[[str], Iterable[Span]]

BUILT_IN: tuple[Find, ...] = (
    online.find,
    secrets.find,
    numbers.find,
    phones.find,
    addresses.find,
    devices.find,
    keys.find,
    names.find_in_handles,
)
"""These run on every text. A kind that `stand_ins` does not know is replaced by a code of the same shape."""


class OptionalDetector(Detector, Protocol):
    """A detector that says what it covers. `configured.Configured` explains the attributes."""

    languages: frozenset[str]
    scripts: frozenset[str]
    prose_only: bool


OPTIONAL: dict[str, Callable[[], OptionalDetector]] = {
    "multilingual": Multilingual,
    "privacy-filter": PrivacyFilter,
    "presidio": presidio.Presidio,
}
"""These run when `sanitise.detectors` names them."""
