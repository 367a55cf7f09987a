"""What a chart shows, and its geometry. `templates/charts.html` draws it. Every string is plain text."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import ClassVar, NamedTuple

from tracegold.render.sections import Tone
from tracegold.util.stats import wilson

_MOST_LABELS = 12


def band(rate: float | None, n: float | None) -> tuple[float, float] | None:
    """Return the 95% interval to show beside a rate. A single case gets none, since it would say nothing."""
    return wilson(rate, n) if rate is not None and n and n > 1 else None


class Tile(NamedTuple):
    """One figure, large enough to be read at a glance."""

    value: str
    label: str
    note: str = ""
    tone: Tone = "plain"


class Point(NamedTuple):
    x: float
    y: float
    label: str
    interval: tuple[float, float] | None = None
    tone: Tone = "plain"


def _steps(top: float, whole: bool) -> list[float]:
    """Return round values from 0 to at least `top`."""
    if top <= 0:
        return [0, 1]
    unit = 10.0 ** math.floor(math.log10(top / 4))
    step = next(unit * each for each in (1, 2, 5, 10) if unit * each * 5 >= top)
    step = max(1, step) if whole else step
    return [step * number for number in range(math.ceil(top / step - 1e-9) + 1)]


@dataclass
class Plot:
    kind: ClassVar[str] = "plot"
    title: str
    caption: str
    series: Mapping[str, Sequence[Point]]
    y_format: str = "{:.0%}"
    y_top: float | None = None
    x_format: str = "{:.0%}"
    x_labels: Sequence[str] = ()
    """If there are any, x counts them from 0."""
    marks: Sequence[tuple[float, str]] = ()
    """Upright lines, each with a word."""
    diagonal: bool = False
    joined: bool = True

    @cached_property
    def y_ticks(self) -> list[float]:
        points = [point for each in self.series.values() for point in each]
        top = self.y_top or max((point.interval[1] if point.interval else point.y for point in points), default=1)
        return _steps(top, whole=self.y_format == "{:,.0f}")

    @cached_property
    def x_ticks(self) -> list[tuple[float, str]]:
        if self.x_labels:
            last = len(self.x_labels) - 1
            return [(index, self.x_labels[index]) for index in sorted({round(last * step / 3) for step in range(4)})]
        top = 1 if self.diagonal else max(point.x for each in self.series.values() for point in each)
        return [(value, self.x_format.format(value)) for value in _steps(top, whole=False)]

    def x(self, value: float) -> float:
        return round(58 + 278 * value / (self.x_ticks[-1][0] or 1), 1)

    def y(self, value: float) -> float:
        return round(190 - 170 * min(1, max(0, value) / self.y_ticks[-1]), 1)


class Bar(NamedTuple):
    label: str
    share: float
    """Of the whole width."""
    text: str
    interval: tuple[float, float] | None = None
    note: str = ""


@dataclass
class Bars:
    kind: ClassVar[str] = "bars"
    title: str
    caption: str
    bars: Sequence[Bar]


@dataclass
class HeatMap:
    kind: ClassVar[str] = "heat"
    title: str
    caption: str
    cells: Mapping[tuple[str, str], int]
    """Counts by (row, column). Where the two have one name, the count is of what went right."""
    rows: list[str] = field(init=False)
    columns: list[str] = field(init=False)

    def __post_init__(self) -> None:
        """Keep the labels with the most mistakes, since a wider map cannot be read."""
        mistakes = [Counter[str](), Counter[str]()]
        for pair, count in sorted(self.cells.items()):
            for side, name in zip(mistakes, pair, strict=True):
                side[name] += count * (pair[0] != pair[1])
        self.rows, self.columns = ([name for name, _ in side.most_common(_MOST_LABELS)] for side in mistakes)
        if any(row == column for row, column in self.cells):
            # Rows and columns share their labels, so keep the same ones of each. Adding 1 keeps a faultless label.
            totals = Counter(dict.fromkeys(mistakes[0], 1)) + mistakes[0] + mistakes[1]
            both = [name for name, _ in totals.most_common(_MOST_LABELS)]
            self.rows, self.columns = ([name for name in sorted(both) if name in side] for side in mistakes)
        if len(self.rows) < len(mistakes[0]) or len(self.columns) < len(mistakes[1]):
            self.caption += " Only those with the most mistakes are shown."

    def shade(self, row: str, column: str) -> int:
        """Return a percentage. Mistakes are shaded against the commonest mistake, so that few still show."""
        alike = [count for pair, count in self.cells.items() if (pair[0] == pair[1]) == (row == column)]
        count = self.cells.get((row, column), 0)
        return round(8 + 50 * count / max(alike)) if count else 0


Chart = Plot | Bars | HeatMap
