"""Times, as logs and spreadsheets spell them. One with no zone is UTC."""

from __future__ import annotations

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from typing import Any

from tracegold.errors import InputError
from tracegold.util.validation import seconds

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_UNITS = ((0, 10**11, 1), (10**11, 10**14, 10**3), (10**14, 10**17, 10**6), (10**17, 10**20, 10**9))
"""(from, below, units in a second): a number's size tells seconds from milli-, micro- and nanoseconds."""

_MONTHS = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
]
_ZONES = {"z": 0, "utc": 0, "gmt": 0, "cet": 1, "cest": 2, "eet": 2, "eest": 3, "jst": 9}
_ZONES |= {"est": -5, "edt": -4, "cdt": -5, "mst": -7, "mdt": -6, "pst": -8, "pdt": -7}
_CLOCK = re.compile(
    r"(?:t|\b)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)?\s?([ap]\.?m\.?)?\s?"
    rf"(?:({'|'.join(_ZONES)})\b\s?)?(?:([+-])(\d\d?):?(\d\d)?)?(?: \([a-z ]+\)| utc)?"
)
_FILLER = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|at|of)\b|(?<=\d)(?:st|nd|rd|th)\b"
)
_SHORT_DATE = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](?:\d{4}|\d\d)(?!\d)")


class AmbiguousDate(Exception):
    """A date such as 03/04/2026, where nothing says which is the month."""


def date_order(values: Iterable[Any]) -> str | None:
    """Day-first or month-first, if some of these dates can be read only one way and none only the other."""
    found = (match for value in values if isinstance(value, str) and (match := _SHORT_DATE.match(value)))
    orders = {
        "day-first" if int(match[1]) > 12 else "month-first" for match in found if max(map(int, match.groups())) > 12
    }
    return orders.pop() if len(orders) == 1 else None


def read_time(value: Any, order: str | None = None) -> datetime | None:
    """Raises ValueError for what is not a time, and AmbiguousDate."""
    try:
        if type(value) is str:
            try:
                if value[4:5] != "-":
                    raise ValueError
                value = datetime.fromisoformat(value)
            except ValueError:
                value = _spelled(value.strip().lower(), order)
        if isinstance(value, datetime):
            return (
                value if value.tzinfo is UTC else value.astimezone(UTC) if value.tzinfo else value.replace(tzinfo=UTC)
            )
        if value is None or value != value:
            return None
        if isinstance(value, date):
            return datetime(value.year, value.month, value.day, tzinfo=UTC)
        if isinstance(value, int | float | Decimal) and not isinstance(value, bool):
            return _from_number(value)
        if isinstance(value, dict) and "$date" in value:  # MongoDB's export
            return read_time(value["$date"], order)
    except ArithmeticError:
        pass
    raise ValueError("not a time")


def _from_number(number: int | float | Decimal) -> datetime:
    if 20_000 < number < 80_000:  # a spreadsheet's days since 1900
        return datetime(1899, 12, 30, tzinfo=UTC) + timedelta(seconds=round(float(number) * 86_400))
    if 19_700_101 <= number <= 21_001_231:
        return datetime.strptime(str(int(number)), "%Y%m%d").replace(tzinfo=UTC)
    for low, high, per_second in EPOCH_UNITS:
        if max(low, 10**8) <= number < high:
            return EPOCH + timedelta(microseconds=round(Decimal(str(number)) * 10**6 / per_second))
    raise ValueError("not a time")


def _spelled(text: str, order: str | None) -> datetime | Decimal | None:
    if text in ("", "null", "none", "nan", "nat", "n/a", "\\n"):
        return None
    if len(text) > 80:
        raise ValueError("not a time")
    if re.fullmatch(r"20\d{12}|\d{8}t\d{6}z?", text):
        return datetime.strptime(re.sub(r"\D", "", text), "%Y%m%d%H%M%S")
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return Decimal(text)
    clock = _CLOCK.search(text)
    day = _day(_FILLER.sub(" ", f"{text[: clock.start()]} {text[clock.end() :]}" if clock else text), order)
    if clock is None:
        return day
    hour, minute, second, fraction, half, zone, sign, zone_hours, zone_minutes = clock.groups()
    hours = int(hour) % 12 + (12 if half[0] == "p" else 0) if half else int(hour)
    offset = (
        timedelta(hours=int(zone_hours), minutes=int(zone_minutes or 0))
        if sign
        else timedelta(hours=_ZONES.get(zone, 0))
    )
    micro = int((fraction or "").ljust(6, "0")[:6])
    return day.replace(
        hour=hours,
        minute=int(minute),
        second=int(second or 0),
        microsecond=micro,
        tzinfo=timezone(-offset if sign == "-" else offset),
    )


def _day(text: str, order: str | None) -> datetime:
    parts = re.findall(r"[a-z]+|\d+", text)
    named = [n + 1 for part in parts for n, month in enumerate(_MONTHS) if len(part) >= 3 and month.startswith(part)]
    numbers = [part for part in parts if part.isdigit()]
    if len(parts) != 3 or len(numbers) + len(named) != 3 or len(named) > 1:
        raise ValueError("not a time")
    year = numbers.pop(0 if len(numbers[0]) == 4 else -1)
    if named:
        month, day = named[0], int(numbers[0])
    else:
        month, day = map(int, numbers)
        if not text.strip().startswith(year) or len(year) != 4:
            order = order or ("day-first" if "." in text else date_order([f"{month}/{day}/00"]))
            if order is None and month != day:
                raise AmbiguousDate
            month, day = (day, month) if order == "day-first" else (month, day)
    if len(year) not in (2, 4):
        raise ValueError("not a time")
    return datetime(int(year) + (2000 if len(year) == 2 else 0), month, day)


def read_moment(text: str, flag: str, now: datetime) -> datetime:
    """The value of `--since` or `--until`: a time, or a length of time before now."""
    try:
        if re.fullmatch(r"[\d.]+ ?[smhdw]", text):
            return now - timedelta(seconds=seconds(text))
        if (moment := read_time(text)) is not None:
            return moment
    except (ValueError, AmbiguousDate, OverflowError):
        pass
    raise InputError(f"{flag}: write a length of time such as 14d or 6h, or a time such as 2031-03-04T09:00:00Z.")


def time_or_none(value: Any) -> datetime | None:
    """For a time that a row can do without."""
    try:
        return read_time(value)
    except (ValueError, AmbiguousDate):
        return None
