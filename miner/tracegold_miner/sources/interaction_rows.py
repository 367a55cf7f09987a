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
from tracegold_miner.sources.columns import Cells, Layout, key_of
from tracegold_miner.sources.setups import merged, setup_in, shared_setup
from tracegold_miner.sources.times import AmbiguousDate, AmbiguousZone, read_time

_MAY_BE_NO_ID = ("[", "<", "*", "__", "#", "redacted", "REDACTED", "undefined", "unknown")
_NOBODY = re.compile(r"undefined|unknown|anonymous|none|redacted.*|(0x)?[0-]{16,}", re.IGNORECASE)


def present(value: Any) -> Any:
    """Return the value, or None if it is one of the ways in which a table writes nothing."""
    return None if value != value or (isinstance(value, str) and value.strip() in cells.NOTHING) else value


def _optional(value: Any) -> Any:
    """Return the cell of a column that a row can do without. A formula that failed there leaves it empty."""
    return cells.from_binary(value) if type(value) is not str else None if value in cells.SPREADSHEET_ERRORS else value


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


def _is_plain_words(message: Any) -> bool:
    """Return whether a message surely needs no unwrapping or checking, which would cost more than reading its row."""
    is_short_text = type(message) is str and message.isascii() and len(message) < 100_000
    return is_short_text and message[:1].isalnum() and message[:8] not in ("redacted", "REDACTED")


class RowReader:
    """Made once for a layout, so that a row costs only the fields that the log has."""

    def __init__(self, layout: Layout, where: str, dates: str | None) -> None:
        self.layout, self.where, self._dates = layout, where, dates
        self.reading = RowFormat("one interaction in each row", layout.sources())
        columns = layout.columns
        self._optional = [(field, column) for field, column in columns.items() if field.split(".")[0] in _READERS]
        # A column called `tools` holds the calls in some logs, and the schemas in others.
        may_offer = "tools" in columns and key_of(columns["tools"].name) == "tools"
        self._has_setup = may_offer or "instructions" in columns or "tool_schemas" in columns

    def read(self, values: Cells, line: int | str | None) -> Row:
        """Return the row as an Interaction or an Unreadable. `line` is None for a database row."""
        identity, time = self.layout.read("id", values), None
        if not (type(identity) is str and identity.isascii() and identity and not identity.startswith(_MAY_BE_NO_ID)):
            identity = self._identity(values, line)
        try:
            time = self._time(values)
            row = self._interaction(values)
            row.id, row.time, row.reading = identity, time, self.reading
            self._set_optional_fields(row, values)
            answer = None if row.tools else self.layout.read("response", values)
            if answer and (type(answer) is not str or answer.startswith(("[", "{", "data:", "event:"))):
                row.tools = tuple(from_messages(turns.latest_turn(cells.messages_in(answer))).steps)
            return row
        except BadRow as bad:
            why = str(bad)
        except (ValueError, RecursionError):
            why = cells.MALFORMED
        return Unreadable(identity, why, self.where if line is None else f"{self.where}:{line}", time)

    def shell(self, values: Cells, line: int | str | None) -> Interaction:
        """Return everything but the message, for a record that holds chat messages. Raise BadRow."""
        time = self._time(values)
        row = Interaction("", self._identity(values, line), time, cells.read_tools(self.layout.read_tools(values)))
        self._set_optional_fields(row, values)
        return row

    def _set_optional_fields(self, row: Interaction, values: Cells) -> None:
        for field, column in self._optional:
            name, _, dimension = field.partition(".")
            if (value := _READERS[name](_optional(column.read(values)))) is not None:
                setattr(row, name, {**(getattr(row, name) or {}), dimension: value} if dimension else value)
        if self._has_setup:
            self._set_setup(row, values)
        if self.layout.extra or self.layout.personal or self.layout.thread:
            self._set_the_rest(row, values)

    def _set_setup(self, row: Interaction, values: Cells) -> None:
        layout = self.layout
        holder = layout.columns.get("tool_schemas") or (None if row.tools else layout.columns.get("tools"))
        offered = cells.from_binary(holder.read(values)) if holder else None
        row.setup = merged(shared_setup(cells.from_binary(layout.read("instructions", values)), offered), row.setup)

    def _set_the_rest(self, row: Interaction, values: Cells) -> None:
        layout = self.layout
        extra = {
            key.removeprefix("extra."): plain(cells.structured(_optional(each.read(values))))
            for key, each in layout.extra.items()
        }
        row.extra = {key: value for key, value in extra.items() if value not in (None, "")} or None
        about = (
            (key.removeprefix("personal."), identifier(each.read(values))) for key, each in layout.personal.items()
        )
        row.personal = tuple((key, value) for key, value in about if value)
        thread = [identifier(each.read(values)) for each in layout.thread.values()]
        row.thread = "/".join(part or "" for part in thread) if thread and thread[0] is not None else None

    def _identity(self, values: Cells, line: int | str | None) -> str:
        identity = self.layout.read("id", values)
        if type(identity) is int:
            return str(identity)
        known = None if isinstance(identity, dict | list) else identifier(identity)
        return known or (digest(repr(tuple(values))) if line is None else PositionId(f"{self.where}:{line}"))

    def _time(self, values: Cells) -> datetime | None:
        try:
            return read_time(_optional(self.layout.read("time", values)), self._dates)
        except AmbiguousZone as error:
            raise BadRow(error.advice) from None
        except ValueError:
            raise BadRow("the time cannot be read; `fields: {time: …}` names its column") from None
        except AmbiguousDate:
            raise InputError(
                f"{self.where}: its dates, like 03/04, could have the day or the month first. "
                "Set `dates: day-first` or `dates: month-first` on the source, or pass --dates."
            ) from None

    def _interaction(self, values: Cells) -> Interaction:
        """Return a row's message and tools. The message's cell may hold a request's JSON, and not the words alone."""
        message, tools = self.layout.read("message", values), cells.read_tools(self.layout.read_tools(values))
        if _is_plain_words(message):
            return Interaction(message, tools=tools)
        if isinstance(message, bytes):
            message = message.decode(errors="replace")
        inner = cells.structured(message)
        if isinstance(inner, dict | list):
            if history := cells.messages_in(inner):
                row = turns.last_turn(history, cells.messages_in(self.layout.read("response", values)))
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
