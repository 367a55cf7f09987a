"""Rows that hold one interaction each."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from datetime import datetime
from decimal import Decimal
from typing import Any

from tracegold.agent.messages import spoken_in
from tracegold.agent.trajectory import from_messages
from tracegold.errors import InputError
from tracegold.router import as_route
from tracegold.util.text import well_formed
from tracegold.util.values import as_text, digest, plain
from tracegold_miner.rows import Interaction, PositionId, Row, RowFormat, Unreadable
from tracegold_miner.sources import cells, turns
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.columns import Cells, Getter, Layout, key_of
from tracegold_miner.sources.setups import merged, setup_in, shared_setup
from tracegold_miner.sources.times import AmbiguousDate, AmbiguousZone, read_time

Setter = Callable[[Interaction, Cells], None]
_MAY_BE_NO_ID = ("[", "<", "*", "__", "#", "redacted", "REDACTED", "undefined", "unknown")
_NOBODY = re.compile(r"undefined|unknown|anonymous|none|redacted.*|(0x)?[0-]{16,}", re.IGNORECASE)


def present(value: Any) -> Any:
    """Return the value, or None if it is one of the ways in which a table writes nothing."""
    return None if value != value or (isinstance(value, str) and value.strip() in cells.NOTHING) else value


def _optional(value: Any) -> Any:
    """Return the cell of a column that a row can do without. A formula that failed there leaves it empty."""
    return None if type(value) is str and value in cells.SPREADSHEET_ERRORS else cells.from_binary(value)


def identifier(value: Any) -> str | None:
    """Return an id as text. A placeholder is no id: it would join the rows of different people."""
    value = present(_optional(value))
    if value is None or (type(value) is str and (_NOBODY.fullmatch(value) or cells.is_placeholder(value))):
        return None
    if isinstance(value, Decimal):  # as a float, long ids would run together
        return f"{value:.0f}" if value == value.to_integral_value() else str(value)
    return str(int(value)) if isinstance(value, float) and value.is_integer() else well_formed(as_text(plain(value)))


def _confidence(value: Any) -> float | None:
    """Return the number in a cell. A word such as `high` is no confidence, and the rest of its row still counts."""
    text = unicodedata.normalize("NFKC", str(value)).strip().replace(",", ".")
    try:
        number = float(text[:-1]) / 100 if text.endswith("%") else float(text)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _route(value: Any) -> frozenset[str] | None:
    value = cells.structured(present(value))
    try:
        return (
            None
            if value is None
            else as_route(value if isinstance(value, dict) and value else cells.read_list(value or [])).categories
        )
    except TypeError:
        raise BadRow("the route is not a list of categories") from None


def _value(value: Any) -> Any:
    """Return a label or a score. `None` and `NA` may be labels, so only an empty cell is no label."""
    value = plain(cells.structured(value))
    return (None if value.strip() in ("", "\\N", "NULL", "NaN") else value.strip()) if isinstance(value, str) else value


_READERS: dict[str, Callable[[Any], Any]] = {
    "response": cells.read_response,
    "conversation": identifier,
    "user": identifier,
    "route": _route,
    "feedback": _value,
    "label": _value,
    "prediction": _value,
    "confidence": _confidence,
}


def _nothing(_cells: Cells) -> None:
    return None


class RowReader:
    """Made once for a layout, so that a row costs only the fields that the log has."""

    def __init__(self, layout: Layout, where: str, dates: str | None) -> None:
        self.layout, self.where, self._dates = layout, where, dates
        self.reading = RowFormat("one interaction in each row", layout.sources())
        getters = {field: column.getter() for field, column in layout.columns.items()}
        self._id, self._time = getters.get("id", _nothing), getters.get("time", _nothing)
        self._message, self._tools = getters.get("message", _nothing), getters.get("tools", _nothing)
        self._response = getters.get("response", _nothing)
        self._setters = [_setter(field, getter) for field, getter in getters.items() if field.split(".")[0] in _READERS]
        self._instructions = getters.get("instructions", _nothing)
        self._offered = getters.get("tool_schemas", self._tools)
        # A column called `tools` holds the calls in some logs, and the schemas in others.
        may_offer = "tools" in getters and key_of(layout.columns["tools"].name) == "tools"
        if may_offer or getters.keys() & {"instructions", "tool_schemas"}:
            self._setters.append(self._set_setup)
        if layout.extra or layout.personal or layout.thread:
            self._setters.append(self._set_the_rest)

    def _set_setup(self, row: Interaction, values: Cells) -> None:
        offered = None if row.tools and self._offered is self._tools else cells.from_binary(self._offered(values))
        row.setup = merged(shared_setup(cells.from_binary(self._instructions(values)), offered), row.setup)

    def _set_the_rest(self, row: Interaction, values: Cells) -> None:
        layout = self.layout
        extra = {
            key.removeprefix("extra."): plain(cells.structured(_optional(each.getter()(values))))
            for key, each in layout.extra.items()
        }
        row.extra = {key: value for key, value in extra.items() if value not in (None, "")} or None
        about = (
            (key.removeprefix("personal."), identifier(each.getter()(values))) for key, each in layout.personal.items()
        )
        row.personal = tuple((key, value) for key, value in about if value)
        thread = [identifier(each.getter()(values)) for each in layout.thread.values()]
        row.thread = "/".join(part or "" for part in thread) if thread and thread[0] is not None else None

    def read(self, values: Cells, line: int | str | None) -> Row:
        """Return the row as an Interaction or an Unreadable. `line` is None for a database row."""
        identity, time = self._id(values), None
        if not (type(identity) is str and identity.isascii() and identity and not identity.startswith(_MAY_BE_NO_ID)):
            identity = self._identity(values, line)
        try:
            time = self.time_of(values)
            message = self._message(values)
            if (
                type(message) is str
                and message.isascii()
                and message[:1].isalnum()
                and len(message) < 100_000
                and message[:8] not in ("redacted", "REDACTED")
            ):
                row = Interaction(message, identity, time, cells.read_tools(self._tools(values)))
            else:
                row = self._unwrapped(message, values)
                row.id, row.time = identity, time
            row.reading = self.reading
            for setter in self._setters:
                setter(row, values)
            if not row.tools and (answer := self._response(values)) and (type(answer) is not str or answer[0] in "[{"):
                row.tools = tuple(from_messages(turns.latest_turn(cells.messages_in(answer))).steps)
            return row
        except BadRow as bad:
            return self.unreadable(identity, str(bad), line, time)
        except (ValueError, RecursionError):
            return self.unreadable(identity, "a value is nested too deeply, or is malformed", line, time)

    def shell(self, values: Cells, line: int | str | None) -> Interaction:
        """Return everything but the message, for a record that holds chat messages. Raise BadRow."""
        row = Interaction("", self._identity(values, line), self.time_of(values), cells.read_tools(self._tools(values)))
        for setter in self._setters:
            setter(row, values)
        return row

    def _identity(self, values: Cells, line: int | str | None) -> str:
        identity = self._id(values)
        if type(identity) is int:
            return str(identity)
        known = None if isinstance(identity, dict | list) else identifier(identity)
        return known or (digest(repr(tuple(values))) if line is None else PositionId(f"{self.where}:{line}"))

    def unreadable(self, identity: str, why: str, line: int | str | None, time: datetime | None = None) -> Unreadable:
        return Unreadable(identity, why, self.where if line is None else f"{self.where}:{line}", time)

    def time_of(self, values: Cells) -> datetime | None:
        value = self._time(values)
        if type(value) is str and len(value) == 19 and value[4] == "-":  # the commonest spelling, a million times over
            try:
                return datetime.fromisoformat(value + "Z")
            except ValueError:
                pass
        try:
            return read_time(_optional(value), self._dates)
        except AmbiguousZone as error:
            raise BadRow(error.advice) from None
        except ValueError:
            raise BadRow("the time cannot be read; `fields: {time: …}` names its column") from None
        except AmbiguousDate:
            raise InputError(
                f"{self.where}: its dates, like 03/04, could have the day or the month first. "
                "Set `dates: day-first` or `dates: month-first` on the source, or pass --dates."
            ) from None

    def _unwrapped(self, message: Any, values: Cells) -> Interaction:
        """Return the interaction in a message cell that may hold a request's JSON, and not the words alone."""
        if isinstance(message, bytes):
            message = message.decode(errors="replace")
        inner = cells.structured(message)
        tools = cells.read_tools(self._tools(values))
        if isinstance(inner, dict | list):
            if history := cells.messages_in(inner):
                row = turns.last_turn(history, cells.messages_in(self._response(values)))
                row.tools, row.setup = tools or row.tools, setup_in(inner, history)
                return row
            if isinstance(message, list) and all(isinstance(part, str) for part in message):
                inner = message = "\n".join(message)
            if (spoken := spoken_in(plain(inner))) is not None:
                inner = message = spoken
            wrapped = cells.wrapped_text(inner) if isinstance(inner, dict) or not isinstance(message, str) else None
            message = wrapped or (message if isinstance(message, str) and inner else None)
        return Interaction(
            cells.usable_message(None if message is None or message != message else str(message)), tools=tools
        )


def _setter(field: str, getter: Getter) -> Setter:
    name, _, dimension = field.partition(".")
    read = _READERS[name]

    def set_whole(row: Interaction, values: Cells) -> None:
        if (value := read(_optional(getter(values)))) is not None:
            setattr(row, name, value)

    def set_dimension(row: Interaction, values: Cells) -> None:
        if (value := read(_optional(getter(values)))) is not None:
            setattr(row, name, {**(getattr(row, name) or {}), dimension: value})

    return set_dimension if dimension else set_whole
