"""The uncertainty of a rate, and agreement between two judges."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Hashable, Mapping

_Z = 1.959963984540054


def wilson(rate: float, n: float) -> tuple[float, float]:
    """Return the 95% Wilson score interval (Wilson, 1927), with no continuity correction. `n` must be positive."""
    spread = _Z * math.sqrt(max(0.0, rate * (1 - rate)) / n + _Z**2 / (4 * n**2))
    centre, scale = rate + _Z**2 / (2 * n), 1 + _Z**2 / n
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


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
