"""The interface that each kind of suite's metrics implement, helpers for them, and a case's slices."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from tracegold.config import Config, SuiteConfig
from tracegold.util.validation import label_text
from tracegold_eval.record import Attempt, CaseResult

Totals = Mapping[str, float]


class Measure(NamedTuple):
    value: float | None
    n: float | None = None
    """For a rate, how many attempts it is a share of."""


class MetricSet:
    """Metrics as functions of sums. A slice is then a sum over fewer cases, and a bootstrap a weighted one."""

    version = "1"
    """Changes whenever the same outputs would score differently."""
    zero_tolerance: tuple[str, ...] = ()
    """Counts that must be 0 unless a rule says otherwise."""

    def __init__(self, settings: Mapping[str, Any], repeat: int) -> None:
        self.settings, self.repeat = settings, repeat

    @staticmethod
    def settings_for(config: Config, suite: SuiteConfig) -> dict[str, Any]:
        """Return what the metrics need to know of the config. A run's record keeps it."""
        return {}

    @property
    def headline(self) -> list[str]:
        """Return the few metrics that a table of slices or of runs has room for."""
        raise NotImplementedError

    def tally(self, result: CaseResult, attempt: Attempt) -> dict[str, float]:
        """Return what one attempt adds to each total."""
        raise NotImplementedError

    def measure(self, totals: Totals) -> dict[str, Measure]:
        """Return each metric by name, from the totals of a run, a slice or a resample."""
        raise NotImplementedError

    def succeeded(self, attempt: Attempt) -> bool:
        """Return whether an attempt counts as a success for pass^k."""
        return attempt.passed

    def ranked(self, results: Sequence[CaseResult]) -> Callable[[Any], dict[str, Measure]]:
        """Return a function from case weights to the metrics that depend on an ordering, and so are not sums."""
        return lambda _weights: {}

    def details(self, results: Sequence[CaseResult]) -> dict[str, Any]:
        """Return the tables and lists that go with the metrics."""
        return {}

    def is_informative(self, name: str, metrics: Mapping[str, float | None]) -> bool:
        """Return whether a metric earns a row in a report's main table."""
        return True

    def redact(self, output: Any, categories: Collection[str]) -> dict[str, Any] | None:
        """Return the part of an output that scoring needs, with no word that the config or a case does not have."""
        return None

    def warnings(self, metrics: Mapping[str, float | None]) -> list[str]:
        return []


def rate(totals: Totals, hits: str, out_of: str) -> Measure:
    """Return one total as a share of another. It is undefined, not 0, when there was nothing to count."""
    n = totals.get(out_of, 0)
    return Measure(totals.get(hits, 0) / n, n) if n else Measure(None)


def count(value: float | None, measured: object = True) -> Measure:
    """Return a count, as an integer if it is whole. It is undefined, not 0, when `measured` is false."""
    if value is None or not measured:
        return Measure(None)
    return Measure(int(value) if value == int(value) else value)


def mean(totals: Totals, total: str, out_of: str) -> Measure:
    return Measure(rate(totals, total, out_of).value)


def held(attempt: Attempt, check: str) -> bool:
    """Return whether an assertion was made and was true, in an attempt that did not error."""
    return attempt.error is None and check in attempt.checks and attempt.checks[check].value is True


_NOT_SLICES = {"slices", "origin", "requires", "skip", "waive", "semantic", "verdict", "note"}


def slices_of(inputs: Mapping[str, Any], metadata: Mapping[str, Any]) -> list[str]:
    """Return each `key=value` that a case belongs to: its slices, and short scalars in its metadata and `extra`."""
    if not metadata and "extra" not in inputs:
        return []
    scalars = {**(inputs.get("extra") or {}), **metadata}
    return [f"slice={name}" for name in metadata.get("slices", ())] + [
        f"{key}={label_text(value)}"
        for key, value in scalars.items()
        if key not in _NOT_SLICES and isinstance(value, str | int | float) and len(str(value)) <= 60
    ]
