"""Times, as logs and spreadsheets spell them. One with no zone is UTC."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Any

from tracegold.errors import InputError
from tracegold.util.validation import seconds

if TYPE_CHECKING:
    from dateutil.parser import parser

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
EPOCH_UNITS = ((0, 10**11, 1), (10**11, 10**14, 10**3), (10**14, 10**17, 10**6), (10**17, 10**20, 10**9))
"""(from, below, units in a second): a number's size tells seconds from milli-, micro- and nanoseconds."""

_ZONE_HOURS = {"Z": 0, "UTC": 0, "GMT": 0, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9}
_ZONE_HOURS |= {"EST": -5, "EDT": -4, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7}
_SHORT_DATE = re.compile(r"\s*(\d\d?)[/-](\d\d?)[/-](?:\d{4}|\d\d)(?!\d)")
_YEAR_LAST = re.compile(r"(?<![\d:./+-])(\d\d?)([/. -]) ?(\d\d?)[/. -] ?(\d{4}|\d\d)(?![\d:])")
# A zone's name beside an offset adds nothing, and dateutil would read JavaScript's GMT+0100 as an hour behind.
_NAMED_OFFSET = re.compile(r"(:\d\d(?:[.,]\d+)? *(?:[AP]M)?) *[A-Z]{0,5} ?([+-]\d[\d:]*)(?: \(.*\)| UTC| [A-Z]+$)?")
_HALF_DAY = re.compile(r"(?<![A-Z])([AP])\.?M\.?")  # dateutil takes the M of P.M. for a zone
# What dateutil does not pass over: brackets, 2031年3月4日, a web server's 2031:23:50:00, TUES, and the TH of 4TH.
_GAPS = re.compile(r"[^ -~]|[][_\"]|(?<=\d{4}):(?=\d\d:)|\b(?:TUES|THURS?)\b|(?<=\d)(?:ST|ND|RD|TH)\b")
_DEFAULTS = (datetime(4, 1, 1), datetime(8, 3, 3))


class AmbiguousDate(Exception):
    """A date such as 03/04/2026, where nothing says which is the month."""


class AmbiguousZone(ValueError):
    """A zone's name that fixes no offset. CST is used in Chicago and in China, and BST in Britain and Bangladesh."""

    advice = "a zone name such as CST, BST or IST is ambiguous or unknown; write an offset such as -06:00, or UTC"


def date_order(values: Iterable[Any]) -> str | None:
    """Return day-first or month-first, if some of these dates can be read only one way and none only the other."""
    found = (match for value in values if isinstance(value, str) and (match := _SHORT_DATE.match(value)))
    orders = {
        "day-first" if int(match[1]) > 12 else "month-first" for match in found if max(map(int, match.groups())) > 12
    }
    return orders.pop() if len(orders) == 1 else None


def leave_order_open(values: Iterable[Any]) -> bool:
    """Return whether there are dates such as 03/04, and none that shows which part is the day."""
    found = [match for value in values if isinstance(value, str) and (match := _SHORT_DATE.match(value))]
    return bool(found) and all(max(map(int, match.groups())) <= 12 for match in found)


def read_time(value: Any, order: str | None = None) -> datetime | None:
    """Return a time in UTC, or None for an empty value. Raise AmbiguousDate, or ValueError for what is no time."""
    try:
        if type(value) is str:
            try:
                if value[4:5] != "-":
                    raise ValueError
                value = datetime.fromisoformat(value.removesuffix(" UTC"))  # far quicker than dateutil
            except ValueError:
                value = _from_text(value.strip().lower(), order)
        if isinstance(value, datetime):
            return value.astimezone(UTC) if value.tzinfo else datetime.combine(value, value.time(), UTC)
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


def _from_text(text: str, order: str | None) -> datetime | Decimal | None:
    if text in ("", "null", "none", "nan", "nat", "n/a", "\\n"):
        return None
    if len(text) > 80:
        raise ValueError("not a time")
    if re.fullmatch(r"20\d{12}|\d{8}t\d{6}z?", text):
        return datetime.strptime(re.sub(r"\D", "", text), "%Y%m%d%H%M%S")
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return Decimal(text)
    text = _GAPS.sub(" ", _HALF_DAY.sub(r"\1M ", text.upper()))
    return _parse(_NAMED_OFFSET.sub(r"\1 \2", text), order)


def _parse(text: str, order: str | None) -> datetime:
    """Parse with dateutil, but refuse what it would guess: the order of day and month, a zone, or a missing part."""
    if found := _YEAR_LAST.search(text):
        month, mark, day, year = found.groups()
        order = order or ("day-first" if mark == "." else date_order([f"{month}/{day}/00"]))
        if order is None and int(month) != int(day):
            raise AmbiguousDate
        month, day = (day, month) if order == "day-first" else (month, day)
        full_year = _full_year(int(year), len(year) == 4)
        text = f"{text[: found.start()]} {date(full_year, int(month), int(day))} {text[found.end() :]}"
        with suppress(ValueError):  # a spreadsheet's usual form, in a sixth of dateutil's time
            return datetime.fromisoformat(" ".join(text.split()))
    time = _parser().parse(text, default=_DEFAULTS[0], tzinfos=_zone)
    may_be_partial = time.year == _DEFAULTS[0].year or 1 in (time.month, time.day)
    if may_be_partial and time != _parser().parse(text, default=_DEFAULTS[1], tzinfos=_zone):
        raise ValueError("not a whole date")
    return time


def _full_year(year: int, has_century: bool) -> int:
    """Read 69 to 99 as the 1900s, as POSIX does. dateutil's own rule moves with today's date."""
    return year if has_century or year > 99 else year + (1900 if year >= 69 else 2000)


@cache
def _parser() -> parser:
    from dateutil.parser import parser, parserinfo

    class FixedCentury(parserinfo):
        def convertyear(self, year: int, century_specified: bool = False) -> int:
            return _full_year(year, century_specified)

    return parser(FixedCentury())


def _zone(name: str | None, offset: int | None) -> timezone:
    if offset is None and name and name not in _ZONE_HOURS:
        raise AmbiguousZone
    return timezone(timedelta(seconds=_ZONE_HOURS[name or "UTC"] * 3600 if offset is None else offset))


def read_moment(text: str, flag: str, now: datetime) -> datetime:
    """Return the value of `--since` or `--until`: a time, or a length of time before now."""
    try:
        if re.fullmatch(r"[\d.]+ ?[smhdw]", text):
            return now - timedelta(seconds=seconds(text))
        if (moment := read_time(text)) is not None:
            return moment
    except AmbiguousZone as error:
        raise InputError(f"{flag}: {error.advice}.") from None
    except (ValueError, AmbiguousDate, OverflowError):
        pass
    raise InputError(f"{flag}: write a length of time such as 14d or 6h, or a time such as 2031-03-04T09:00:00Z.")


def time_or_none(value: Any) -> datetime | None:
    """Return a time, or None if it cannot be read, for where a row can do without one."""
    try:
        return read_time(value)
    except (ValueError, AmbiguousDate):
        return None
