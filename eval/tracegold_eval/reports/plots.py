"""The geometry of the HTML report's plots. The template draws it as SVG."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from tracegold_eval.metrics.registry import metric_set_of
from tracegold_eval.record import RunRecord

Point = tuple[float, float, str]
"""x and y from 0 to 1, and what the point is."""

_QUARTERS = [(step / 4, f"{step / 4:g}") for step in range(5)]


@dataclass
class Plot:
    title: str
    x_label: str
    y_label: str
    series: dict[str, list[Point]]
    diagonal: bool = False
    x_ticks: list[tuple[float, str]] = field(default_factory=lambda: _QUARTERS)


def plots(record: RunRecord, history: Sequence[RunRecord]) -> list[Plot]:
    found = []
    if bins := record.details.get("calibration"):
        points = [
            (row["confidence"], row["accuracy"], f"{row['n']} answers, {row['accuracy']:.0%} right") for row in bins
        ]
        found.append(Plot("Calibration", "confidence", "accuracy", {"calibration": points}, diagonal=True))
    if curve := record.details.get("risk_coverage"):
        kept = [*curve[: -1 : max(1, len(curve) // 200)], curve[-1]]
        points = [
            (row["coverage"], row["risk"], f"confidence ≥ {row['threshold']:.2f}: {row['risk']:.0%} wrong")
            for row in kept
        ]
        found.append(Plot("Risk and coverage", "coverage", "risk", {"risk": points}))
    if len(history) > 1:
        found.append(_trend(record, history))
    return found


def _trend(record: RunRecord, history: Sequence[RunRecord]) -> Plot:
    last = len(history) - 1
    series = {
        name: [
            (index / last, value, f"{run.started[:16]}: {name} {value:.3f}")
            for index, run in enumerate(history)
            if (value := run.metrics.get(name)) is not None
        ]
        for name in metric_set_of(record).headline[:3]
    }
    ticks = [(0.0, history[0].started[5:10]), (1.0, history[-1].started[5:10])]
    drawn = {name: points for name, points in series.items() if points}
    return Plot(f"Trend over {len(history)} runs", "run", "score", drawn, x_ticks=ticks)
