"""Shares out a log's records among partitions, so that each conversation is whole in one of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from zlib import crc32

from tracegold.config import SourceConfig
from tracegold_miner.sources import trace_formats
from tracegold_miner.sources.columns import Column, Layout
from tracegold_miner.sources.dialect import Session
from tracegold_miner.sources.interaction_rows import identifier
from tracegold_miner.sources.records import Record


@dataclass(frozen=True)
class ConversationKeys:
    """Tells which records belong together, without reading their messages."""

    config: SourceConfig
    joins_records: bool
    """A row can be made of several records, so those that name no conversation stay with their file."""
    by_file: bool = False

    @classmethod
    def of(cls, sample: Sequence[Record], config: SourceConfig, joins_records: bool) -> ConversationKeys | None:
        """Return None for spans and events, whose conversation is known only once they are put together."""
        mappings = (record.value for record in sample if isinstance(record.value, dict))
        read = (trace_formats.read(each, trace_formats.dialects_for(each)) for each in mappings)
        in_dialect = next(filter(None, read), None) if joins_records and not config.fields.message else None
        if in_dialect is None:
            return cls(config, joins_records)
        is_a_session_file = isinstance(in_dialect[1], Session) and in_dialect[1].is_header
        return cls(config, joins_records, by_file=True) if is_a_session_file else None

    def reader(self) -> Callable[[Record], str | None]:
        """Return a function that gives a record's key, or None for a record that stands alone."""

        @lru_cache(1000)
        def column_of(names: tuple[object, ...]) -> Column | None:
            layout = Layout(list(map(str, names)), self.config, strict=False)
            return next(iter(layout.thread.values()), None) or layout.columns.get("conversation")

        def key_of(record: Record) -> str | None:
            column = column_of(tuple(record.value)) if isinstance(record.value, dict) and not self.by_file else None
            named = identifier(column.read(list(record.value.values()))) if column else None
            return named or (record.where if self.joins_records else None)

        return key_of


@dataclass(frozen=True)
class Share:
    """One of `count` shares of the conversations, for a file that can only be read from its start."""

    keys: ConversationKeys
    number: int
    count: int

    def of(self, records: Iterable[Record]) -> Iterator[Record]:
        key_of = self.keys.reader()
        for record in records:
            key = key_of(record) or record.place
            if crc32(key.encode(errors="replace")) % self.count == self.number:
                yield record
