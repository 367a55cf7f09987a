"""Telling what a record is by its shape, and gathering the records that make one interaction between them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tracegold.config.sources import SourceConfig
from tracegold.trajectories.messages import Message, read_messages
from tracegold_miner.model.interaction import Interaction, Row, Unreadable
from tracegold_miner.sources.parsing import conversations, field_values, message_rows
from tracegold_miner.sources.parsing.interaction_rows import RowReader
from tracegold_miner.sources.parsing.layout import Cells, Column, Layout, find_column, key_of
from tracegold_miner.sources.traces import registry, spans
from tracegold_miner.sources.traces.assembly import read_trace

HELD_SPANS = 20_000
"""Spans of unfinished traces that are kept while a log streams by. Past it, the stalest trace is taken as whole."""

_HISTORIES = (
    "messages",
    "contents",
    "history",
    "chat_history",
    "conversation",
    "conversations",
    "all_messages",
    "turns",
    "events",
    "items",
)


def histories_in(names: Sequence[str]) -> list[Column]:
    """Return the columns that may hold a conversation."""
    return [column for name in _HISTORIES if (column := find_column(names, name))]


class Record(NamedTuple):
    where: str
    line: int | str | None
    value: Any
    """A mapping or a list; or a BadRow, for a line that could not be parsed."""

    @property
    def place(self) -> str:
        return self.where if self.line is None else f"{self.where}:{self.line}"


class _RecordShape:
    """What is worked out once for each set of keys."""

    def __init__(self, names: Sequence[str], where: str, config: SourceConfig) -> None:
        layout = Layout(names, config, strict=False)
        self.reader = RowReader(layout, where, config.dates)
        keys, mapped = set(map(key_of, names)), bool(config.fields.message)
        self.dialects = [] if mapped else registry.dialects_for(names)
        self.histories, self.said = histories_in(names), layout.columns.get("message")
        is_a_message = "message" not in layout.columns or layout.may_hold_any_speaker
        self.is_message = bool(layout.role) or (
            is_a_message
            and not mapped
            and bool(keys & {"parts", "lc", "callid"} or keys >= {"type", "content"} or keys >= {"type", "data"})
        )
        is_flat = self.said and not (self.dialects or self.histories or self.is_message)
        self._text = self.said.getter() if self.said and is_flat else None

    def is_simple(self, values: Cells) -> bool:
        """Return whether the row is one interaction, with its message in plain words."""
        return self._text is not None and type(text := self._text(values)) is str and text[:1] not in "[{"


@dataclass
class RowAssembler:
    config: SourceConfig
    score: str | None = None
    """The name of the score that is a trace's feedback. By default, its latest."""
    joins_records: bool = False
    """Set once a record has turned out to be only part of an interaction."""
    _shapes: dict[tuple[Any, ...], _RecordShape] = field(default_factory=dict)
    _traces: OrderedDict[str, tuple[str, dict[str, spans.TraceSpan]]] = field(default_factory=OrderedDict)
    _held: int = 0
    _closed: OrderedDict[str, bool] = field(default_factory=OrderedDict)
    _turns: message_rows.TurnBuilder = field(default_factory=message_rows.TurnBuilder)
    _requests: conversations.RequestMerger = field(default_factory=conversations.RequestMerger)

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        for record in records:
            value = record.value
            if type(value) is dict and (shape := self._shape(record)).is_simple(values := list(value.values())):
                yield shape.reader.read(values, record.line)
                continue
            try:
                yield from self._read(record)
            except field_values.BadRow as bad:
                yield Unreadable(record.place, str(bad), record.place)
            except (ValueError, RecursionError):
                yield Unreadable(record.place, "a value is nested too deeply, or is malformed", record.place)
        while self._traces:
            yield from self._close_trace()
        yield from self._requests.release()
        yield from self._turns.finish()

    def _shape(self, record: Record) -> _RecordShape:
        key = (record.where, *record.value)
        if key not in self._shapes:
            if len(self._shapes) > 1000:
                self._shapes.clear()
            self._shapes[key] = _RecordShape([str(name) for name in record.value], record.where, self.config)
        return self._shapes[key]

    def _read(self, record: Record) -> Iterator[Row]:
        value = field_values.structured(record.value)
        if isinstance(value, field_values.BadRow):
            raise value
        if isinstance(value, Interaction):
            yield value
        elif isinstance(value, list) and (messages := read_messages(value)):
            yield from conversations.each_turn(Interaction("", record.place), messages, record.place)
        elif isinstance(value, Mapping):
            yield from self._read_mapping(record._replace(value=dict(value)))
        else:
            raise field_values.BadRow("the row is not an object")

    def _read_mapping(self, record: Record) -> Iterator[Row]:
        shape, values = self._shape(record), list(record.value.values())
        if shape.dialects and (found := registry.read_spans(record.value, shape.dialects)) is not None:
            yield from self.add_spans(found, record.place)
            return
        reader, layout = shape.reader, shape.reader.layout
        history = next(filter(None, (field_values.messages_in(values[column.index]) for column in shape.histories)), [])
        is_declared = bool(self.config.fields.role)
        if history and not shape.said:
            yield from self._conversation(record, reader, history)
        elif shape.is_message and (messages := message_rows.messages_of(record.value, layout, is_declared)):
            self.joins_records = True
            shell = replace(reader.shell(values, record.line), tools=())
            shell.conversation = shell.conversation or shell.thread or record.where
            yield from self._turns.add(shell, record.place, messages)
        elif shape.said or self.config.fields.message:
            yield from self._interaction(record, shape, history)
        elif any(field_values.is_cut_short(values[column.index]) for column in shape.histories):
            raise field_values.BadRow("the messages are cut short")
        elif len(named := _named_conversations(record.value)) > 1:
            for name, messages in named.items():
                yield from conversations.each_turn(Interaction("", name), messages, record.place)
        elif history := field_values.messages_in(record.value):
            yield from self._conversation(record, reader, history)
        elif record.value.get("type") != "reasoning":
            raise field_values.BadRow(
                "no field looks like a message; name it with `fields: {message: …}` or --map message=NAME"
            )

    def _interaction(self, record: Record, shape: _RecordShape, history: list[Message]) -> Iterator[Row]:
        """Read a row with a message cell, which may hold a request or a whole conversation."""
        values, reader = list(record.value.values()), shape.reader
        cell = field_values.structured(shape.said.getter()(values)) if shape.said else None
        inside = field_values.messages_in(cell) if isinstance(cell, dict | list) else []
        if is_whole_conversation(inside, reader.layout):
            yield from self._conversation(record, reader, inside)
            return
        row = reader.read(values, record.line)
        turns = conversations.split_turns([*(inside or history), *_reply(reader.layout, values)])
        if type(row) is Interaction and history and turns and turns[-1][0].text == row.message:
            told = conversations.read_turn(turns[-1])
            row.tools, row.response = row.tools or told.tools, row.response or told.response
        yield from self._requests.add(row, turns[-1]) if inside and turns else [row]

    def _conversation(self, record: Record, reader: RowReader, history: list[Message]) -> Iterator[Row]:
        values = list(record.value.values())
        shell = reader.shell(values, record.line)
        if any(message.calls for message in history) and "response" not in reader.layout.columns:
            shell.tools = ()
        if "response" not in reader.layout.columns and not shell.tools:
            yield from conversations.each_turn(shell, history, record.place)
            return
        # A log of requests repeats the history in every row, so a row stands for its last turn alone.
        reply = _reply(reader.layout, values) or [Message("assistant", shell.response or "")]
        *before, last = conversations.split_turns([*history, *reply]) or [[Message("user")]]
        row = conversations.turn_within(shell, last, shell.id, record.place, before[-1] if before else None)
        yield from self._requests.add(row, last)

    def add_spans(self, found: Iterable[spans.TraceSpan], place: str) -> Iterator[Row]:
        self.joins_records = True
        for span in found:
            if span.trace in self._closed:
                if span.kind != "score" and self._closed[span.trace]:
                    self._closed[span.trace] = False
                    yield Unreadable(
                        span.trace, f"a trace's spans are over {HELD_SPANS:,} rows apart; sort them by trace", place
                    )
                continue
            members = self._traces.setdefault(span.trace, (place, {}))[1]
            self._traces.move_to_end(span.trace)
            self._held += span.id not in members
            members[span.id] = span
        while self._held > HELD_SPANS:
            yield from self._close_trace()

    def _close_trace(self) -> Iterator[Row]:
        trace, (place, members) = self._traces.popitem(last=False)
        self._held -= len(members)
        row = read_trace(list(members.values()), place, self.score)
        if any(span.kind != "score" for span in members.values()):
            self._closed[trace] = row is not None
        if len(self._closed) > 10 * HELD_SPANS:
            self._closed.popitem(last=False)
        yield from filter(None, [row])


def is_whole_conversation(messages: Sequence[Message], layout: Layout) -> bool:
    """Return whether the messages end with the answer, in a row that has no other place for one."""
    ends_answered = len(messages) > 1 and messages[-1].role == "assistant"
    return ends_answered and not layout.columns.keys() & {"response", "tools"}


def _reply(layout: Layout, values: Cells) -> list[Message]:
    answer = layout.columns.get("response")
    return field_values.messages_in(answer.getter()(values)) if answer else []


def _named_conversations(value: Mapping[str, Any], depth: int = 0) -> dict[str, list[Message]]:
    """Return the conversations of a store that keeps each under its user's or session's name."""
    found = {}
    for name, inner in value.items():
        if isinstance(inner, list) and conversations.split_turns(messages := read_messages(inner)):
            found[str(name)] = messages
        elif isinstance(inner, dict) and not depth:
            within = _named_conversations(inner, 1)
            found |= {str(name): within.popitem()[1]} if len(within) == 1 else within
    return found
