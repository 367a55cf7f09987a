"""How numbers are written."""

from __future__ import annotations

from collections.abc import Mapping

from tracegold.util.rates import wilson

UNDEFINED = "–"


def figure(name: str, value: float | None, signed: bool = False) -> str:
    if value is None:
        return UNDEFINED
    sign = "+" if signed else ""
    if name.endswith("_usd"):
        return f"{value:{sign}.4f}" if abs(value) >= 0.01 or not value else f"{value:{sign}.6f}"
    if name == "latency_ms":
        return f"{value:{sign},.1f}"
    return f"{value:{sign},}" if isinstance(value, int) else f"{value:{sign}.3f}"


def interval(value: float | None, n: float | None) -> str:
    return "{:.2f}–{:.2f}".format(*wilson(value, n)) if value is not None and n else ""


def with_size(name: str, metrics: Mapping[str, float | None], sizes: Mapping[str, float]) -> str:
    """Format a metric for one cell. A rate also gets its n and its Wilson interval."""
    value, n = metrics.get(name), sizes.get(name)
    return f"{figure(name, value)} (n={n:g}, {interval(value, n)})" if value is not None and n else figure(name, value)
