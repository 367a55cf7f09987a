"""Windows in SQL, however the time column is stored.

The database narrows the rows to the window or a little more, and each row's parsed time has the last word.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any, Literal

import sqlalchemy as sa

from tracegold_miner.sources.parsing.times import EPOCH_UNITS

Condition = sa.ColumnElement[bool]
_ZONES = timedelta(days=1)  # text sorts by local time, which is within a day of UTC


@dataclass(frozen=True)
class TimeColumn:
    column: str
    storage: Literal["sqlite", "aware", "naive", "date", "epoch", "iso"]

    @classmethod
    def of(cls, column: str, dialect: str, samples: Sequence[Any]) -> TimeColumn | None:
        """Return how a column stores its times, or None if the database cannot compare them as times."""
        if dialect == "sqlite":
            return cls(column, "sqlite")
        if samples and all(isinstance(each, datetime) for each in samples):
            return cls(column, "aware" if samples[0].tzinfo else "naive")
        if samples and all(isinstance(each, date) for each in samples):
            return cls(column, "date")
        if samples and all(isinstance(each, int | float | Decimal) and each >= 10**8 for each in samples):
            return cls(column, "epoch")
        iso = sum(isinstance(each, str) and bool(re.match(r"\d{4}-\d\d-\d\d", each)) for each in samples)
        return cls(column, "iso") if iso > len(samples) / 2 else None

    @property
    def order(self) -> sa.ColumnElement[Any]:
        column: Any = sa.column(self.column)
        if self.storage == "sqlite":  # its own parser is quick, and ours reads whatever that one does not
            native = sa.func.round((sa.func.julianday(column) - 2440587.5) * 86400, 3)
            return sa.func.coalesce(
                sa.case((column.op("GLOB")("[12][0-9][0-9][0-9]-*"), native)), sa.func.tracegold_time(column)
            )
        if self.storage == "epoch":
            return sa.case(
                *((column < high, column / float(unit)) for _, high, unit in EPOCH_UNITS[:-1]), else_=column / 1e9
            )
        return sa.column(self.column)

    def around(self, since: datetime | None, until: datetime | None) -> Condition:
        """Return a condition for at least the window's rows, and those with unreadable times, so they are counted."""
        column: Any = sa.column(self.column)
        slack = _ZONES if self.storage in ("iso", "date") else timedelta(seconds=1)
        inside = self._between(since and since - slack, until and until + slack * (2 if self.storage == "iso" else 1))
        if self.storage == "sqlite":
            return sa.func.coalesce(inside, column.is_not(None), type_=sa.Boolean)
        return sa.or_(inside, column.not_like("____-__-__%")) if self.storage == "iso" else inside

    def surely_before(self, until: datetime | None) -> Condition:
        column: Any = sa.column(self.column)
        known = column.like("____-__-__%") if self.storage == "iso" else self.order.is_not(None)
        return sa.and_(
            known, self._between(None, until and until - (_ZONES if self.storage == "iso" else timedelta(seconds=1)))
        )

    def floor(self, time: datetime) -> datetime:
        """Return a time that no row which sorts after one at `time` is earlier than."""
        return time - 2 * _ZONES if self.storage == "iso" else time

    def _between(self, since: datetime | None, until: datetime | None) -> Condition:
        column: Any = sa.column(self.column)
        if self.storage == "epoch":  # a range for each unit, which an index can serve
            ranges = (
                sa.and_(
                    column >= _number(max(low, int(since.timestamp()) * unit if since else low)),
                    column < _number(min(high, int(until.timestamp() + 1) * unit if until else high)),
                )
                for low, high, unit in EPOCH_UNITS
            )
            return sa.or_(*ranges)
        left = self.order
        limits = [left >= self._value(since)] if since else []
        return sa.and_(sa.true(), *limits, *([left < self._value(until)] if until else []))

    def _value(self, time: datetime) -> Any:
        if self.storage == "sqlite":
            return time.timestamp()
        if self.storage == "iso":
            return time.date().isoformat()
        return time if self.storage == "aware" else time.replace(tzinfo=None)


def _number(value: int) -> sa.ColumnElement[Any]:
    return sa.literal_column(str(min(value, 2**63 - 1)))
