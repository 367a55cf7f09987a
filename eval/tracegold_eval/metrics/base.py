"""What the runner asks of a kind of suite."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from tracegold_eval.record import Attempt, CaseResult

if TYPE_CHECKING:
    pass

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
    """Counts that must be 0 unless a rule says otherwise. They include open cases."""

    def __init__(self, settings: Mapping[str, Any], repeat: int) -> None:
        self.settings, self.repeat = settings, repeat

    @property
    def headline(self) -> list[str]:
        """The few metrics that a table of slices or of runs has room for."""
        raise NotImplementedError

    def tally(self, result: CaseResult, attempt: Attempt) -> dict[str, float]:
        """What one attempt adds to the sums."""
        raise NotImplementedError

    def measure(self, totals: Totals) -> dict[str, Measure]:
        raise NotImplementedError

    def succeeded(self, attempt: Attempt) -> bool:
        """What pass^k counts."""
        return attempt.passed

    def ranked(self, results: Sequence[CaseResult]) -> Callable[[Any], dict[str, Measure]]:
        """Metrics that depend on an ordering and so are not sums, as a function of a weight for each case."""
        return lambda _weights: {}

    def details(self, results: Sequence[CaseResult]) -> dict[str, Any]:
        """Tables and lists that are not one number."""
        return {}

    def warnings(self, metrics: Mapping[str, float | None]) -> list[str]:
        return []


def rate(totals: Totals, hits: str, out_of: str) -> Measure:
    """A share, which is undefined and not 0 when there was nothing to count."""
    n = totals.get(out_of, 0)
    return Measure(totals.get(hits, 0) / n, n) if n else Measure(None)


def count(value: float | None, measured: object = True) -> Measure:
    """A count, as an integer where it is whole. It is undefined, and not 0, where nothing `measured` it."""
    if value is None or not measured:
        return Measure(None)
    return Measure(int(value) if value == int(value) else value)


def mean(totals: Totals, total: str, out_of: str) -> Measure:
    return Measure(rate(totals, total, out_of).value)


def held(attempt: Attempt, check: str) -> bool:
    """Whether an assertion was made and held, in an attempt that did not error."""
    return attempt.error is None and check in attempt.checks and attempt.checks[check].value is True
