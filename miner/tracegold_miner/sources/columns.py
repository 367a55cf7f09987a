"""Which column holds which part of an interaction."""

from __future__ import annotations

import re
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from tracegold.agent.messages import TOOL_ARGUMENTS, TOOL_RESULTS
from tracegold.config import SourceConfig
from tracegold.errors import suggest
from tracegold_miner.sources.cells import NOTHING, structured

USUAL_NAMES = {
    "id": "id interaction_id request_id uuid message_id event_id trace_id",
    "time": "created_at timestamp time created ts datetime date start_time inserted_at logged_at sent_at create_time",
    "message": "user_message message user_input user_query user_text input prompt query question utterance text "
    "input_text message_text message_data content request body inputs",
    "response": "response agent_response assistant_response assistant_message bot_response "
    "answer output reply completion outputs",
    "tools": "tools_used tool_calls tools_called tool_names called_tools function_calls intermediate_steps "
    "tools tool tool_name",
    "instructions": "system_prompt system_message system_instruction system_instructions",
    "tool_schemas": "tool_schemas tool_definitions available_tools",
    "conversation": "conversation_id session_id thread_id chat_id session conversation",
    "user": "user_id customer_id account_id user",
    "route": "route routed_to",
    "feedback": "feedback user_feedback rating thumbs",
    "label": "label true_label human_label gold_label gold expected",
    "prediction": "prediction predicted predicted_label",
    "confidence": "confidence probability",
}
_PERSONAL = (
    "user_name username full_name first_name last_name display_name customer_name email user_email phone user_phone "
    "dob date_of_birth birth_date"
)
_THE_USERS_WORDS = re.compile("user|query|question|prompt|request|input")
Cells = Sequence[Any]


class NoSuchColumn(Exception):
    """The config maps a field to a column that the log does not have."""

    def __init__(self, field: str, column: str, names: Iterable[str]) -> None:
        super().__init__(f"for `{field}`, there is no column `{column}`. {suggest(column, shown_names(names))}")


@lru_cache(maxsize=4096, typed=True)
def key_of(name: Hashable) -> str:
    """Return a heading without its case, spaces and punctuation: `User Message` and `userMessage` are one."""
    return re.sub(r"[\W_]+", "", str(name).casefold())


KNOWN_FIELDS = {key_of(name): field for field, names in USUAL_NAMES.items() for name in names.split()}
KNOWN_HEADINGS = frozenset((*KNOWN_FIELDS, "role", "messages"))


@dataclass(frozen=True)
class Column:
    """A column, and a path into the JSON that it holds."""

    index: int
    name: str
    path: tuple[str, ...] = ()
    day: Column | None = None
    """For a time of day, the column that has its date."""

    def __str__(self) -> str:
        return ".".join((self.name, *self.path))

    @property
    def is_plain(self) -> bool:
        return not self.path and self.day is None

    def read(self, cells: Cells) -> Any:
        """Return this column's value in a row."""
        value = cells[self.index]
        if self.day and not self.path and re.match(r"\s*\d\d?:\d\d", str(value)):
            return f"{str(cells[self.day.index]).removesuffix(' 00:00:00')} {value}"
        for step in self.path:
            value = structured(value)
            if isinstance(value, list) and re.fullmatch(r"-?\d+", step) and -len(value) <= int(step) < len(value):
                value = value[int(step)]
            else:
                value = value.get(step) if isinstance(value, dict) else None
        return value


def find_column(names: Sequence[str], wanted: str) -> Column | None:
    keys = list(map(key_of, names))
    head, *path = wanted.split(".")
    for name, rest in ((wanted, []), (head, path)):
        if name in names or key_of(name) in keys:
            index = names.index(name) if name in names else keys.index(key_of(name))
            return Column(index, names[index], tuple(rest))
    return None


def first_column(names: Sequence[str], wanted: Iterable[str]) -> Column | None:
    """Return the first of the wanted columns that there is."""
    return next(filter(None, (find_column(names, name) for name in wanted)), None)


def shown_names(names: Iterable[str]) -> list[str]:
    """Return the names that are safe to print. In a file with no header, a row stands where they should be."""
    return [name for name in names if re.fullmatch(r"[a-z_][A-Za-z0-9_]{0,39}", name) or key_of(name) in KNOWN_HEADINGS]


class Layout:
    """The columns of one set of headings. `strict` is for tables, where a column that is not there is a mistake."""

    def __init__(self, names: Sequence[str], config: SourceConfig, strict: bool) -> None:
        self._names, self._strict = names, strict
        fields = config.fields
        self.names_tools = bool(fields.tools)
        self.columns: dict[str, Column] = {}
        for field, usual in USUAL_NAMES.items():
            named = getattr(fields, field)
            if isinstance(named, dict):
                self.columns |= self._all({f"{field}.{key}": name for key, name in named.items()})
            elif named:
                self.columns |= self._all({field: named})
            elif column := first_column(names, usual.split()):
                self.columns[field] = column
        parts = {"arguments": first_column(names, TOOL_ARGUMENTS), "result": first_column(names, TOOL_RESULTS)}
        self.call = {part: column for part, column in parts.items() if column}
        """The columns for the rest of a call, where that of the tools has only its name."""
        self.extra = self._all({f"extra.{name}": name for name in fields.extra})
        self.personal = self._all({f"personal.{name}": name for name in fields.personal})
        self.personal |= {
            f"personal.{name}": found for name in _PERSONAL.split() if (found := find_column(names, name))
        }
        self.thread = self._all(
            {f"by.{name}": name for name in (config.conversation.by if config.conversation else ())}
        )
        time, day = self.columns.get("time"), find_column(names, "date")
        if time and day and key_of(time.name) == "time":
            self.columns["time"] = replace(time, day=day)
        usual_role = find_column(names, "role") if self.may_hold_any_speaker else None
        self.role = self._all({"role": fields.role}).get("role") if fields.role else usual_role

    @property
    def may_hold_any_speaker(self) -> bool:
        """Return whether a `role` could be the speaker's. Beside `user_message` or a response it is the account's."""
        said = self.columns.get("message")
        return "response" not in self.columns and not (said and _THE_USERS_WORDS.search(said.name.lower()))

    def read(self, field: str, cells: Cells) -> Any:
        """Return a field's value in a row, or None if the log has no column for it."""
        column = self.columns.get(field)
        return column and (column.read(cells) if column.path or column.day else cells[column.index])

    def read_tools(self, cells: Cells) -> Any:
        """Return the tools' cell, or the one call that it names and other columns describe."""
        cell = self.read("tools", cells)
        if self.call and isinstance(cell, str) and cell not in NOTHING and re.fullmatch(r"[\w.:/-]+", cell):
            return [{"name": cell} | {part: each.read(cells) or None for part, each in self.call.items()}]
        return cell

    def _all(self, wanted: dict[str, str]) -> dict[str, Column]:
        found = {}
        for field, name in wanted.items():
            if column := find_column(self._names, name):
                found[field] = column
            elif self._strict:
                raise NoSuchColumn(field, name, self._names)
        return found

    def sources(self) -> tuple[tuple[str, str], ...]:
        """Return each field with its column."""
        every = {**self.columns, **({"role": self.role} if self.role else {})}
        return tuple((field, str(column)) for field, column in every.items())

    def used(self) -> list[str]:
        every = (*self.columns.values(), *self.extra.values(), *self.personal.values(), *self.thread.values())
        every += (*self.call.values(), *(column.day for column in every if column.day))
        return list(dict.fromkeys(column.name for column in sorted(every, key=lambda column: column.index)))
