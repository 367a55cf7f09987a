"""Telling what a record is by its shape, and gathering the records that make one interaction between them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tracegold.config import SourceConfig
from tracegold.messages import Message, read_messages
from tracegold_miner.interaction import Interaction, Row, Unreadable
from tracegold_miner.sources import cells, conversations, spans
from tracegold_miner.sources.flat import FlatReader
from tracegold_miner.sources.layout import Layout, find_column, key_of
from tracegold_miner.sources.traces import read_trace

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
)


class Record(NamedTuple):
    where: str
    line: int | str | None
    value: Any
    """A mapping or a list; or a BadRow, for a line that could not be parsed."""

    @property
    def place(self) -> str:
        return self.where if self.line is None else f"{self.where}:{self.line}"


class _Shape:
    """What is worked out once for each set of keys."""

    def __init__(self, names: Sequence[str], where: str, config: SourceConfig, dates: str | None) -> None:
        layout = Layout(names, config, strict=False)
        self.reader = FlatReader(layout, where, dates)
        keys, mapped = set(map(key_of, names)), bool(config.fields.message)
        self.traced = not mapped and spans.might_hold_spans(keys)
        found = () if mapped else (find_column(names, name) for name in _HISTORIES)
        self.histories = [column for column in found if column]
        self.is_message = not mapped and bool(
            keys & {"role", "parts", "lc"}
            or keys >= {"type", "content"}
            or keys >= {"type", "data"}
            or "callid" in keys
        )
        self.is_flat = "message" in layout.columns and not (self.traced or self.histories or self.is_message)


@dataclass
class _OpenTurn:
    shell: Interaction
    place: str
    messages: list[Message]
    before: list[Message] | None


@dataclass
class Assembler:
    config: SourceConfig
    dates: str | None = None
    gathers: bool = False
    """Set once a record has turned out to be only part of an interaction."""
    _shapes: dict[tuple[Any, ...], _Shape] = field(default_factory=dict)
    _traces: OrderedDict[str, tuple[str, dict[str, spans.TraceSpan]]] = field(default_factory=OrderedDict)
    _held: int = 0
    _closed: OrderedDict[str, bool] = field(default_factory=OrderedDict)
    _turns: OrderedDict[str, _OpenTurn] = field(default_factory=OrderedDict)

    def rows(self, records: Iterable[Record]) -> Iterator[Row]:
        for record in records:
            value = record.value
            if type(value) is dict and (shape := self._shape(record)).is_flat:
                yield shape.reader.read(list(value.values()), record.line)
                continue
            try:
                yield from self._read(record)
            except cells.BadRow as bad:
                yield Unreadable(record.place, str(bad), record.place)
            except (ValueError, RecursionError):
                yield Unreadable(record.place, "a value is nested too deeply, or is malformed", record.place)
        while self._traces:
            yield from self._close_trace()
        while self._turns:
            yield self._close_turn(self._turns.popitem(last=False)[1])

    def _shape(self, record: Record) -> _Shape:
        key = (record.where, *record.value)
        if key not in self._shapes:
            if len(self._shapes) > 1000:
                self._shapes.clear()
            self._shapes[key] = _Shape([str(name) for name in record.value], record.where, self.config, self.dates)
        return self._shapes[key]

    def _read(self, record: Record) -> Iterator[Row]:
        value = cells.structured(record.value)
        if isinstance(value, cells.BadRow):
            raise value
        if isinstance(value, Interaction):
            yield value
        elif isinstance(value, list) and (messages := read_messages(value)):
            yield from conversations.each_turn(Interaction("", record.place), messages, record.place)
        elif isinstance(value, Mapping):
            yield from self._read_mapping(record._replace(value=dict(value)))
        else:
            raise cells.BadRow("the row is not an object")

    def _read_mapping(self, record: Record) -> Iterator[Row]:
        shape, values = self._shape(record), list(record.value.values())
        if shape.traced and (found := spans.spans_in(record.value)) is not None:
            yield from self.add_spans(found, record.place)
            return
        reader, columns = shape.reader, shape.reader.layout.columns
        history = next(filter(None, (cells.messages_in(values[column.index]) for column in shape.histories)), None)
        if history and "message" not in columns:
            yield from self._conversation(record, reader, history)
        elif shape.is_message and "response" not in columns and (messages := read_messages(_as_message(record.value))):
            yield from self._add_messages(record, reader.shell(values, record.line), messages)
        elif "message" in columns or self.config.fields.message:
            yield reader.read(values, record.line)
        elif any(cells.is_cut_short(values[column.index]) for column in shape.histories):
            raise cells.BadRow("the messages are cut short")
        elif history := cells.messages_in(record.value):
            yield from self._conversation(record, reader, history)
        elif record.value.get("type") != "reasoning":
            raise cells.BadRow(
                "no field looks like a message; name it with `fields: {message: …}` or --map message=NAME"
            )

    def _conversation(self, record: Record, reader: FlatReader, history: list[Message]) -> Iterator[Row]:
        values = list(record.value.values())
        shell, answer = reader.shell(values, record.line), reader.layout.columns.get("response")
        if answer is None:
            yield from conversations.each_turn(shell, history, record.place)
            return
        # A log of requests repeats the history in every row, so a row stands for its last turn alone.
        reply = cells.messages_in(answer.getter()(values)) or [Message("assistant", shell.response or "")]
        *before, last = conversations.split_turns([*history, *reply]) or [[Message("user")]]
        yield conversations.turn_within(shell, last, shell.id, record.place, before[-1] if before else None)

    def add_spans(self, found: Iterable[spans.TraceSpan], place: str) -> Iterator[Row]:
        self.gathers = True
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
        row = read_trace(list(members.values()), place, self.config.score)
        if any(span.kind != "score" for span in members.values()):
            self._closed[trace] = row is not None
        if len(self._closed) > 10 * HELD_SPANS:
            self._closed.popitem(last=False)
        yield from filter(None, [row])

    def _add_messages(self, record: Record, shell: Interaction, messages: list[Message]) -> Iterator[Row]:
        """A log with a row for each message: a turn is whole when its conversation's next user message comes."""
        self.gathers = True
        key = shell.conversation = shell.conversation or shell.thread or record.where
        for message in messages:
            current = self._turns.get(key)
            if current and (message.role != "user" or message.results):
                current.messages.append(message if message.role != "user" else Message("tool", results=message.results))
                current.shell.feedback = current.shell.feedback if shell.feedback is None else shell.feedback
            if message.role == "user":
                if current:
                    yield self._close_turn(self._turns.pop(key))
                self._turns[key] = _OpenTurn(
                    shell, record.place, [Message("user", message.text)], current.messages if current else None
                )
        if len(self._turns) > HELD_SPANS:
            yield self._close_turn(self._turns.popitem(last=False)[1])

    @staticmethod
    def _close_turn(turn: _OpenTurn) -> Row:
        return conversations.turn_within(turn.shell, turn.messages, turn.shell.id, turn.place, turn.before)


def _as_message(row: Mapping[str, Any]) -> dict[str, Any]:
    """A table's row in the words of a chat message, whatever the case of its headings."""
    return {**{key.strip().lower().replace(" ", "_"): value for key, value in row.items()}, **row}
