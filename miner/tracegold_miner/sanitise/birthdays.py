"""Read, choose and write the dates that stand in for dates of birth."""

from __future__ import annotations

import re
from collections.abc import Container, Iterable
from contextlib import suppress
from datetime import date

_EVERY = 97
"""Every 97th day of the calendar is a stand-in, which is how `check` knows one."""
_MONTHS = "January February March April May June July August September October November December".split()
_AGE_GROUPS = {2: (0, 2), 12: (2, 12), 18: (12, 18), 65: (21, 60), 999: (66, 90)}
"""Whoever is younger than the key gets an age in this range. Fares and policies draw their lines at these ages."""
_DAY = re.compile(r"(?i:(today|current (?:date|time)|\bnow)\b\D{0,20})?(?<!\d)(20\d\d-\d\d-\d\d)")


def readings(text: str) -> list[date]:
    """Return the dates that a text may mean. `04/05/1990` has two."""
    text = re.sub(r"[T ]\d\d:\d\d.*", "", text)  # a time of day
    compact = re.fullmatch(r"((?:19|20)\d\d)([01]\d)(\d\d)", text) or re.fullmatch(r"(\d\d)(\d\d)(\d{4})", text)
    numbers = [int(each) for each in (compact.groups() if compact else re.findall(r"\d+", text)) if len(each) < 5]
    named = [number for number, month in enumerate(_MONTHS, 1) if month[:3].lower() in text.lower()]
    if len(numbers) + len(named) != 3 or len(named) > 1:
        return []
    is_year_first = numbers[0] > 31
    year = numbers.pop(0 if is_year_first else -1)
    if year < 100:
        year += 1900 if year >= 30 else 2000
    first, second = *named, *numbers
    found = []
    for month, day in [(first, second)] if named or is_year_first else [(first, second), (second, first)]:
        with suppress(ValueError):
            found += [date(year, month, day)] if 1900 <= year < 2100 else []
    return found


def is_stand_in(text: str) -> bool:
    return any(day.toordinal() % _EVERY == 0 for day in readings(text))


def day_of(texts: Iterable[str], personal: Container[str]) -> date | None:
    """Return a conversation's own date: the one that it calls today, or else the middle one of those that it has."""
    written = [each for text in texts for each in _DAY.findall(text) if each[1] not in personal]
    found = [(bool(cue), day) for cue, text in written for day in readings(text)]
    days = sorted(day for is_today, day in found if is_today) or sorted(day for _, day in found)
    return days[len(days) // 2] if days else None


def between(first_year: int, last_year: int) -> list[date]:
    """Return the stand-ins of these years."""
    first, last = date(first_year, 1, 1).toordinal(), date(last_year, 12, 31).toordinal()
    return [date.fromordinal(day) for day in range(first + -first % _EVERY, last + 1, _EVERY)]


def of_same_age_group(born: date, today: date | None) -> list[date]:
    """Return the stand-ins for a date of birth. With no `today`, one who may be a child keeps the year."""
    if today is None or today < born:
        return between(1965, 1999) if born.year < 2000 else between(born.year, born.year)

    def age(day: date) -> int:
        return today.year - day.year - ((today.month, today.day) < (day.month, day.day))

    youngest, limit = next(ages for under, ages in _AGE_GROUPS.items() if age(born) < under)
    return [day for day in between(1930, today.year) if youngest <= age(day) < limit]


def written_like(original: str, day: date) -> str:
    """Return a date in the order and with the separators of `original`."""
    if re.search(r"[^\W\d_]{3}", original):
        month = _MONTHS[day.month - 1]
        return f"{month} {day.day}, {day.year}" if original[0].isalpha() else f"{day.day} {month} {day.year}"
    gap = next((char for char in original if not char.isdigit()), "")
    if re.match(r"(?:19|20)\d\d(?:\D|[01]\d{3}$|$)", original):
        return gap.join(day.isoformat().split("-"))
    is_month_first = gap == "/" and original.split("/")[0].lstrip("0") in map(str, range(1, 13))
    return gap.join(day.strftime("%m %d %Y" if is_month_first else "%d %m %Y").split())
