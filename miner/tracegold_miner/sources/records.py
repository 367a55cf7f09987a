"""Telling what a record is by its shape, and gathering the records that make one interaction between them."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from tracegold.agent.messages import Message, read_messages, role_named
from tracegold.config import SourceConfig
from tracegold.util.values import first
from tracegold_miner.rows import Interaction, Row, RowFormat, Unreadable, Unused
from tracegold_miner.sources import cells, spans, trace_formats, unread
from tracegold_miner.sources.columns import Cells, Column, Layout, find_column, key_of
from tracegold_miner.sources.dialect import Dialect, Session, fields_of
from tracegold_miner.sources.interaction_rows import RowReader, identifier
from tracegold_miner.sources.sequels import SequelJoiner
from tracegold_miner.sources.setups import merged, setup_in
from tracegold_miner.sources.snapshots import SnapshotMerger
from tracegold_miner.sources.times import time_or_none
from tracegold_miner.sources.traces import read_trace
from tracegold_miner.sources.turns import TurnBuilder, messages_of, read_turn, split_turns, turn_within

HELD_SPANS = 20_000
"""Spans of unfinished traces that are kept while a log streams by. Past it, the stalest trace is taken as whole."""

_OPENING_EVENTS = ("reasoning", "summary", "system", "session", "file-history-snapshot", "permission-mode")
_HISTORIES = "messages contents history chat_history conversation conversations all_messages turns events items".split()
_MESSAGE_KEYS = ({"parts"}, {"lc"}, {"callid"}, {"type", "content"}, {"type", "data"})
"""A record with one of these sets of keys may be one message, call or result."""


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


class _Header(NamedTuple):
    """The first record of a file that holds one session."""

    where: str
    dialect: Dialect
    session: str | None


class _RecordShape:
    """What is worked out once for each set of keys."""

    def __init__(self, names: Sequence[str], config: SourceConfig) -> None:
        layout = Layout(names, config, strict=False)
        self.reader = RowReader(layout, "", config.dates)
        keys, mapped = set(map(key_of, names)), bool(config.fields.message)
        self.dialects = [] if mapped else trace_formats.dialects_for(names)
        self.histories, self.said = histories_in(names), layout.columns.get("message")
        is_a_message = (not self.said or layout.may_hold_any_speaker) and any(each <= keys for each in _MESSAGE_KEYS)
        is_a_call = not self.said and "type" in keys and not keys.isdisjoint(("status", "arguments"))
        self.is_message = bool(layout.role) or (not mapped and (is_a_message or is_a_call))
        self._is_flat = not (self.dialects or self.histories or self.is_message)

    def is_simple(self, values: Cells) -> bool:
        """Return whether the row is one interaction, with its message in plain words."""
        text = self.said.read(values) if self.said and self._is_flat else None
        return type(text) is str and text[:1] not in "[{"


@dataclass
class RowAssembler:
    config: SourceConfig
    joins_records: bool = False
    """Set once a record has turned out to be only part of an interaction."""
    _shapes: dict[tuple[Any, ...], _RecordShape] = field(default_factory=dict)
    _traces: OrderedDict[str, tuple[str, dict[str, spans.TraceSpan]]] = field(default_factory=OrderedDict)
    _held: int = 0
    _is_looking: bool = False
    _header: _Header | None = None
    _closed: OrderedDict[str, bool] = field(default_factory=OrderedDict)
    _turns: TurnBuilder = field(default_factory=TurnBuilder)
    _requests: SequelJoiner = field(default_factory=SequelJoiner)
    _snapshots: SnapshotMerger = field(default_factory=SnapshotMerger)

    def rows(self, records: Iterable[Record], start: int = 0) -> Iterator[Row]:
        """`start` is about how far into the log they are. Further in, fewer are searched for unread content."""
        for number, record in enumerate(records, start):
            value, self._is_looking = record.value, unread.is_looked_at(number)
            is_plain = type(value) is dict and not self._is_looking and not self._header
            if is_plain and (shape := self._shape(record)).is_simple(values := list(value.values())):
                yield shape.reader.read(values, record.line)
                continue
            try:
                yield from self._read(record)
            except cells.BadRow as bad:
                yield Unreadable(record.place, str(bad), record.place)
            except (ValueError, RecursionError):
                yield Unreadable(record.place, cells.MALFORMED, record.place)
        while self._traces:
            yield from self._close_trace()
        self.joins_records |= self._snapshots.has_merged
        yield from self._snapshots.release()
        yield from self._requests.finish()
        yield from self._turns.finish()

    def _shape(self, record: Record) -> _RecordShape:
        key = tuple(record.value)
        if key not in self._shapes:
            if len(self._shapes) > 1000:
                self._shapes.clear()
            self._shapes[key] = _RecordShape([str(name) for name in record.value], self.config)
        shape = self._shapes[key]
        shape.reader.where = record.where
        return shape

    def _passed_over(self, record: Record, messages: Iterable[Message], is_one_row: bool = False) -> tuple[Unused, ...]:
        """Return what a record holds besides the `messages` that were read from it, if it is one of those looked at."""
        if not self._is_looking:
            return ()
        layout = self._shape(record).reader.layout
        return unread.in_record(record.value, layout, unread.tools_in(messages), record.place, is_one_row)

    def _read(self, record: Record) -> Iterator[Row]:
        value = cells.structured(record.value)
        if isinstance(value, cells.BadRow):
            raise value
        if isinstance(value, Interaction):
            yield value
        elif isinstance(value, list) and value and all(_is_in_a_dialect(each) for each in value):
            for each in value:
                yield from self._read_mapping(record._replace(value=each))
        elif isinstance(value, list) and (messages := read_messages(value)):
            yield from self._bare(record.place, value, messages, record.place, None)
        elif isinstance(value, Mapping):
            yield from self._read_mapping(record._replace(value=dict(value)))
        else:
            raise cells.BadRow("the row is not an object")

    def _unread(self, value: Any, messages: Iterable[Message], place: str) -> tuple[Unused, ...]:
        return unread.unread(unread.signs_in(value), unread.tools_in(messages), place) if self._is_looking else ()

    def _bare(self, name: str, listed: Any, messages: list[Message], place: str, session: str | None) -> Iterator[Row]:
        """Read a list of messages that has no record around it."""
        reading = RowFormat("chat messages", (), self._unread(listed, messages, place))
        shell = Interaction("", name, conversation=session, reading=reading, setup=setup_in(None, messages))
        return self._snapshots.add(shell, split_turns(messages), place)

    def _read_mapping(self, record: Record) -> Iterator[Row]:
        shape, values = self._shape(record), list(record.value.values())
        if found := self._in_a_dialect(record, shape):
            dialect, read = found
            if isinstance(read, Session):
                yield from self._session(record, dialect, read)
            else:
                yield from self._spans(record, dialect, read)
            return
        reader, layout = shape.reader, shape.reader.layout
        histories = ((column.name, cells.messages_in(values[column.index])) for column in shape.histories)
        key, history = next((pair for pair in histories if pair[1]), ("", []))
        is_declared = bool(self.config.fields.role)
        if shape.is_simple(values):
            yield unread.noted(reader.read(values, record.line), self._passed_over(record, (), True), record.place)
        elif history and (not shape.said or cells.is_reply(record.value)):
            yield from self._conversation(record, reader, history, key)
        elif shape.is_message and (messages := messages_of(record.value, layout, is_declared)):
            self.joins_records = True
            reading = RowFormat("one message in each row", layout.sources(), self._passed_over(record, messages))
            shell = replace(reader.shell(values, record.line), tools=(), reading=reading)
            shell.conversation = shell.conversation or shell.thread or record.where
            shell.setup = merged(shell.setup, setup_in(record.value))
            yield from self._turns.add(shell, record.place, messages)
        elif shape.said or self.config.fields.message:
            yield from self._interaction(record, shape, history)
        elif any(cells.is_cut_short(values[column.index]) for column in shape.histories):
            raise cells.BadRow("the messages are cut short")
        elif len(named := _named_conversations(record.value)) > 1:
            for name, messages in named.items():
                yield from self._bare(name, record.value.get(name), messages, record.place, name)
        elif history := cells.messages_in(record.value):
            yield from self._conversation(record, reader, history, "the record's messages")
        elif not self._is_bookkeeping(record.value):
            raise cells.BadRow(
                "no field looks like a message; name it with `fields: {message: …}` or --map message=NAME"
            )

    def _is_bookkeeping(self, line: Mapping[str, Any]) -> bool:
        """Return whether a line with no message is one of the other events that a session keeps among its messages."""
        kind = first(line, "type", "record_type", "event")
        is_event = isinstance(kind, str) and role_named(kind) not in ("user", "assistant")
        return is_event and (self.joins_records or kind in _OPENING_EVENTS)

    def _in_a_dialect(self, record: Record, shape: _RecordShape) -> trace_formats.Found | None:
        self._header = header = self._header if self._header and self._header.where == record.where else None
        found = trace_formats.read(record.value, shape.dialects) if shape.dialects else None
        if found is None and header:
            return header.dialect, header.dialect.read(fields_of(record.value)) or Session()
        return found

    def _session(self, record: Record, dialect: Dialect, session: Session) -> Iterator[Row]:
        self.joins_records |= not session.is_whole
        if session.is_header:
            self._header = _Header(record.where, dialect, identifier(session.id))
        if not session.entries:
            return
        whole = self._shape(record).reader.shell(list(record.value.values()), record.line)
        named = identifier(session.id) or (self._header and self._header.session)
        turns, entries = (TurnBuilder() if session.is_whole else self._turns), session.entries
        read = [read_messages(entry.messages) for entry in entries]
        passed_over = self._unread([each.messages for each in entries], chain(*read), record.place)
        whole = replace(whole, tools=(), conversation=named or (record.place if session.is_whole else record.where))
        whole.reading = RowFormat(dialect.name, tuple(dialect.sources.items()), passed_over)
        asked = 0
        for entry, messages in zip(entries, read, strict=True):
            asked += any(message.role == "user" for message in messages)
            identity = entry.id or (f"{whole.conversation}#{asked}" if session.is_whole else whole.id)
            shell = replace(whole, id=str(identity), time=time_or_none(entry.time) or whole.time, **entry.about)
            yield from turns.add(shell, record.place, messages, revises=entry.id is not None and not session.is_whole)
        yield from turns.finish() if session.is_whole else ()

    def _interaction(self, record: Record, shape: _RecordShape, history: list[Message]) -> Iterator[Row]:
        """Read a row with a message cell, which may hold a request or a whole conversation."""
        values, reader = list(record.value.values()), shape.reader
        cell = cells.structured(reader.layout.read("message", values))
        inside = cells.messages_in(cell) if isinstance(cell, dict | list) else []
        ends_answered = len(inside) > 1 and inside[-1].role == "assistant"
        if ends_answered and not reader.layout.columns.keys() & {"response", "tools"}:
            yield from self._conversation(record, reader, inside, str(shape.said))
            return
        row = reader.read(values, record.line)
        reply = cells.messages_in(reader.layout.read("response", values))
        said = [*(inside or history), *reply]
        turns = split_turns(said)
        if type(row) is Interaction:
            row.setup = merged(row.setup, setup_in(record.value, inside or history))
            if history and turns and turns[-1][0].text == row.message:
                told = read_turn(turns[-1])
                row.tools, row.response = row.tools or told.tools, row.response or told.response
            if not inside and isinstance(cell, dict):  # a request with bare words as its input
                turns = [[Message("user", row.message), *reply]]
        row = unread.noted(row, self._passed_over(record, history, True), record.place)
        yield from self._request(row, turns or [said]) if inside or isinstance(cell, dict) else [row]

    def _conversation(self, record: Record, reader: RowReader, history: list[Message], key: str) -> Iterator[Row]:
        """`key` is where the record holds the `history`."""
        values = list(record.value.values())
        shell = reader.shell(values, record.line)
        shell.setup = merged(shell.setup, setup_in(record.value, history))
        sources = dict.fromkeys(("message", "tools", "response"), key) | {
            field: name for field, name in reader.layout.sources() if name != key and (field != "tools" or shell.tools)
        }
        shell.reading = RowFormat("chat messages", tuple(sources.items()), self._passed_over(record, history))
        if "response" not in reader.layout.columns and (not shell.tools or any(each.calls for each in history)):
            shell.tools = ()
            yield from self._snapshots.add(shell, split_turns(history), record.place)
            return
        # A log of requests repeats the history in every row, so a row stands for its last turn alone.
        reply = cells.messages_in(reader.layout.read("response", values))
        reply = reply or [Message("assistant", shell.response or "")]
        *before, last = split_turns([*history, *reply]) or [[Message("user")]]
        row = turn_within(shell, last, shell.id, record.place, before[-1] if before else None)
        yield from self._request(row, [*before, last])

    def _spans(self, record: Record, dialect: Dialect, found: Iterable[spans.TraceSpan]) -> Iterator[Row]:
        self.joins_records, place = True, record.place
        mapping = {part: key for part, key in self.config.attributes if key}
        for number, span in enumerate(found):
            if not span.trace:
                yield Unreadable(place, "a log record names no trace, so its turn is unknown", place, span.time)
                continue
            spans.apply_mapping(span, mapping)
            is_looked_at = self._is_looking and unread.is_looked_at(number) and span.kind != "aside"
            span.signs = list(unread.signs_in_span(span)) if is_looked_at else ()
            span.record, span.format = None, dialect.name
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
            members[span.id] = spans.joined(members.get(span.id), span)
        while self._held > HELD_SPANS:
            yield from self._close_trace()

    def _close_trace(self) -> Iterator[Row]:
        trace, (place, members) = self._traces.popitem(last=False)
        self._held -= len(members)
        # A source's `score` names the score that is a trace's feedback. By default it is the latest.
        turns = read_trace(list(members.values()), place, getattr(self.config, "score", None))
        if any(span.kind != "score" for span in members.values()):
            self._closed[trace] = bool(turns)
        if len(self._closed) > 10 * HELD_SPANS:
            self._closed.popitem(last=False)
        for row, history in turns:
            yield from self._request(row, history)

    def _request(self, row: Row, turns: Sequence[Sequence[Message]]) -> Iterator[Row]:
        """Take a row that stands for the last of these turns, which another request may continue."""
        if isinstance(row, Interaction) and row.conversation and turns:
            row.conversation = self._snapshots.namer.name(row.conversation, row.user, turns, row.conversation != row.id)
        yield from self._requests.add(row, turns[-1] if turns else ())


def _is_in_a_dialect(value: Any) -> bool:
    return isinstance(value, dict) and bool(trace_formats.dialects_for(value))


def _named_conversations(value: Mapping[str, Any], depth: int = 0) -> dict[str, list[Message]]:
    """Return the conversations of a store that keeps each under its user's or session's name."""
    found = {}
    for name, inner in value.items():
        if isinstance(inner, list) and split_turns(messages := read_messages(inner)):
            found[str(name)] = messages
        elif isinstance(inner, dict) and not depth:
            within = _named_conversations(inner, 1)
            found |= {str(name): within.popitem()[1]} if len(within) == 1 else within
    return found
