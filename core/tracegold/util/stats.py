"""Statistics for rates, repeated runs and paired runs. All are pure, and the random ones are seeded."""

from __future__ import annotations

import bisect
import math
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

ALPHA = 0.05
_RESAMPLES = 1000
_Z = 1.959963984540054


def wilson(rate: float, n: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval (Wilson, 1927), with no continuity correction. `n` must be positive."""
    spread = _Z * math.sqrt(max(0.0, rate * (1 - rate)) / n + _Z**2 / (4 * n**2))
    centre, scale = rate + _Z**2 / (2 * n), 1 + _Z**2 / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def mcnemar(fixed: int, broken: int) -> float:
    """Return the two-sided exact McNemar p-value: a sign test on the cases that changed."""
    n = fixed + broken
    term = tail = 1
    for k in range(min(fixed, broken)):
        term = term * (n - k) // (k + 1)
        tail += term
    return min(1.0, 2 * tail / (1 << n))


def cohen_kappa(pairs: Mapping[tuple[Hashable, Hashable], float]) -> float | None:
    """Return Cohen's κ (1960) from the count of each pair of labels; None if chance alone gives full agreement."""
    total = sum(pairs.values())
    if not total:
        return None
    left: dict[Hashable, float] = defaultdict(float)
    right: dict[Hashable, float] = defaultdict(float)
    for (one, other), count in pairs.items():
        left[one] += count
        right[other] += count
    observed = sum(count for (one, other), count in pairs.items() if one == other) / total
    chance = sum(left[label] * right[label] for label in left) / total**2
    return None if math.isclose(chance, 1) else (observed - chance) / (1 - chance)


def pass_power(successes: int, attempts: int, k: int) -> float:
    """Estimate the chance that k fresh attempts all succeed, as C(c, k) / C(n, k) (Yao et al., 2024)."""
    return math.comb(successes, k) / math.comb(attempts, k)


def detectable_drop(cases: int, fixed: int) -> float | None:
    """Return the smallest net fall in the pass rate that is significant, if `fixed` cases move the other way."""
    broken = range(fixed + 1, cases - fixed + 1)
    first = bisect.bisect_left(broken, True, key=lambda count: mcnemar(fixed, count) < ALPHA)
    return (broken[first] - fixed) / cases if first < len(broken) else None


def resamples(cases: int) -> Iterator[Any]:
    """Draw bootstrap resamples, each as the number of times that every case was drawn."""
    import numpy as np

    generator = np.random.default_rng(0)
    for _ in range(_RESAMPLES):
        yield np.bincount(generator.integers(cases, size=cases), minlength=cases).astype(float)


def percentile_interval(values: Sequence[float]) -> tuple[float, float]:
    ordered = sorted(values)
    cut = int(len(ordered) * ALPHA / 2)
    return ordered[cut], ordered[-1 - cut]
