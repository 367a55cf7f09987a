"""Files as a log: one, a glob, a folder or standard input."""

from __future__ import annotations

import glob
import itertools
import os
from array import array
from collections import OrderedDict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import partial
from pathlib import Path
from typing import NamedTuple

from tracegold.config import SourceConfig
from tracegold.errors import InputError
from tracegold.util import limits
from tracegold_miner.rows import Interaction, Row, Window
from tracegold_miner.sources import base, file_formats, streams, times, turns
from tracegold_miner.sources.by_conversation import ConversationKeys, Share
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.columns import Column, Layout, NoSuchColumn
from tracegold_miner.sources.records import Record, RowAssembler
from tracegold_miner.sources.settings import FileSource, SqlSource

_SAMPLE, _SAMPLE_BYTES = 2000, 4 * limits.MB
_OPEN_CONVERSATIONS = 200_000
"""How many other conversations may have a line between two lines of one."""
_BLOCKS_IN_A_PARTITION, _GROUP_BYTES = 5, 4 * limits.MB
_NOT_LOGS = (".md", ".rst", ".log.lock", ".crc", "-wal", "-shm", "-journal", "_SUCCESS")


class File(NamedTuple):
    path: Path | None
    where: str


def find_files(pattern: str, folder: Path, where: str) -> list[File]:
    if pattern == "-":
        return [File(None, "standard input")]
    expanded = os.path.expanduser(pattern)
    names = [expanded] if (folder / expanded).exists() else glob.glob(expanded, root_dir=folder, recursive=True)
    paths = {path for name in names for path in _logs_at(folder / name)}
    if not paths:
        raise InputError(f"{where}: no file matches {pattern}. Paths in the config are relative to it.")
    return [
        File(path, str(path.relative_to(folder) if path.is_relative_to(folder) else path)) for path in sorted(paths)
    ]


def _logs_at(path: Path) -> list[Path]:
    """Return a file, or the files in a folder that may be logs and are not hidden."""
    if not path.is_dir():
        return [path]
    inside = (each for each in path.rglob("*") if each.is_file() and not each.name.endswith(_NOT_LOGS))
    return [each for each in inside if "/." not in f"/{each.relative_to(path).as_posix()}"]


def read_records(files: Sequence[File], config: FileSource) -> Generator[Record, None, None]:
    for file in files:
        with streams.open_stream(file.path, file.where) as stream:
            yield from file_formats.records(stream, config, file_formats.headings_of(config))


@dataclass(frozen=True)
class LogProfile:
    """What the first rows of a log say about all of it."""

    config: FileSource
    """With the order of its dates and its speakers' column, where the rows showed them."""
    has_conversations: bool
    joins_records: bool
    rows_per_record: float
    conversations: int

    def rows(self, records: Iterable[Record], window: Window, where: str, start: int = 0) -> Iterator[Row]:
        rows = RowAssembler(self.config).rows(records, start)
        rows = turns.with_previous(rows, self.config) if self.has_conversations else rows
        return base.finished(rows, self.config, window, where)


def _sample(records: Iterator[Record]) -> tuple[list[Record], bool]:
    """Return the first records, and whether they are all that there are."""
    sample, size = [], 0
    for record in records:
        sample.append(record)
        size += len(str(record.value))
        if len(sample) == _SAMPLE or (size > _SAMPLE_BYTES and len(sample) > 1):
            return sample, False
    return sample, True


def _date_order(files: Sequence[File], config: FileSource, time: Column) -> str | None:
    """Read on until a date has a day over 12. A month's log may have none in its first twelve files."""
    with closing(read_records(files, config)) as records:
        cells = (record.value.get(time.name) for record in records if isinstance(record.value, dict))
        orders = (times.date_order([replace(time, index=0, day=None).read([cell])]) for cell in cells)
        return next(filter(None, orders), None)


def _profile(sample: Sequence[Record], is_whole: bool, config: FileSource, files: Sequence[File]) -> LogProfile:
    mappings = [record for record in sample if isinstance(record.value, dict)]
    names = list(dict.fromkeys(str(key) for record in mappings for key in record.value))[:1000]
    is_strict = (bool(mappings) and is_whole) or len({len(record.value) for record in mappings}) == 1
    try:
        time = Layout(names, config, is_strict).columns.get("time")
    except NoSuchColumn as error:
        raise InputError(f"{sample[0].where}: {error}") from None
    table = [[record.value.get(name) for name in names] for record in mappings]
    written = list(map(time.read, table)) if time else []
    dates = config.dates or times.date_order(written)
    if time and not dates and times.leave_order_open(written) and all(it.path and it.path.is_file() for it in files):
        dates = _date_order(files, config, time.day or time)
    config = turns.with_speaker(config, names, table).model_copy(update={"dates": dates})
    assembler = RowAssembler(config)
    every = list(assembler.rows(sample, start=_SAMPLE))
    rows = [row for row in every if type(row) is Interaction]
    threaded = any(
        (row.conversation or row.thread) and row.previous is None and not row.opens_conversation for row in rows
    )
    conversations = len({row.conversation or row.id for row in rows}) + len(every) - len(rows)
    return LogProfile(
        config,
        threaded or bool(config.conversation),
        assembler.joins_records or len(every) < len(sample),  # as the requests of a tool loop are
        len(every) / (len(sample) or 1),
        conversations,
    )


@dataclass(frozen=True)
class WholeFiles:
    files: Sequence[File]
    config: FileSource
    window: Window
    share: Share | None = None

    def rows(self) -> Iterator[Row]:
        records = read_records(self.files, self.config)
        sample, is_whole = _sample(records)
        profile = _profile(sample, is_whole, self.config, self.files)
        every = itertools.chain(sample, records)
        return profile.rows(self.share.of(every) if self.share else every, self.window, self.files[0].where)


class _Segment(NamedTuple):
    file: File
    offset: int
    first_line: int
    lines: int

    def records(self) -> Iterator[Record]:
        lines = itertools.islice(_sized_lines(self.file, self.offset), self.lines)
        return file_formats.line_records((line for line, _ in lines), self.file.where, self.first_line)


@dataclass(frozen=True)
class JsonLinesPartition:
    """Some blocks of JSON Lines. The blocks on either side are read too, for the sake of previous turns."""

    blocks: Sequence[Sequence[_Segment]]
    own: slice
    window: Window
    profile: LogProfile

    def _block(self, segments: Iterable[_Segment]) -> Iterator[Row]:
        return RowAssembler(self.profile.config).rows(record for each in segments for record in each.records())

    def rows(self) -> Iterator[Row]:
        blocks: Iterable[Iterable[Row]] = map(self._block, self.blocks[self.own])
        if self.profile.has_conversations:
            every = turns.linked((list(self._block(block)) for block in self.blocks), self.profile.config)
            blocks = itertools.islice(every, self.own.start, self.own.stop)
        where = self.blocks[0][0].file.where
        return base.finished(itertools.chain.from_iterable(blocks), self.profile.config, self.window, where)


@dataclass(frozen=True)
class ConversationLines:
    """The lines of some whole conversations, wherever they stand in some JSON Lines files."""

    files: Sequence[File]
    window: Window
    profile: LogProfile
    number: int
    runs: array[int]
    """Five numbers for each run of lines: its conversation, file, offset, first line and count of lines."""

    def _records(self) -> Iterator[Record]:
        runs = sorted(tuple(self.runs[at : at + 5]) for at in range(0, len(self.runs), 5))
        for _, file, offset, first_line, count in runs:
            yield from _Segment(self.files[file], offset, first_line, count).records()

    def rows(self) -> Iterator[Row]:
        return self.profile.rows(self._records(), self.window, self.files[0].where, self.number * _SAMPLE)


def _index_conversations(files: Sequence[File], keys: ConversationKeys) -> list[array[int]]:
    """Return the `runs` of each partition. A conversation goes to the one that is being filled at its first line."""
    key_of, partitions, filled = keys.reader(), [array("q")], 0
    homes: OrderedDict[object, tuple[array[int], int]] = OrderedDict()
    numbers = itertools.count()
    for index, file in enumerate(files):
        offset, last_home = 0, None
        for number, (line, length) in enumerate(_sized_lines(file), 1):
            record = next(file_formats.line_records([line], file.where), None)
            # Lines with no key can go anywhere, so those of one partition are taken together.
            key = (record and key_of(record)) or (len(partitions) if filled < base.PARTITION_BYTES else object())
            if key not in homes:
                if filled >= base.PARTITION_BYTES:
                    partitions.append(array("q"))
                    filled = 0
                homes[key] = partitions[-1], next(numbers)
            homes.move_to_end(key)
            runs, conversation = home = homes[key]
            if home is last_home:
                runs[-1] += 1
            else:
                runs.extend((conversation, index, offset, number, 1))
            filled += length if runs is partitions[-1] else 0
            offset, last_home = offset + length, home
            if len(homes) > _OPEN_CONVERSATIONS:
                homes.popitem(last=False)
    return partitions


def _sized_lines(source: File, offset: int = 0) -> Iterator[tuple[bytes | BadRow, int]]:
    assert source.path is not None
    with source.path.open("rb") as file:
        file.seek(offset)
        yield from streams.sized_lines(file, limits.ROW_BYTES)


def _blocks(files: Sequence[File]) -> list[list[_Segment]]:
    blocks: list[list[_Segment]] = [[]]
    rows = size = 0
    for file in files:
        start, first, offset, number = 0, 1, 0, 0
        for number, (_, length) in enumerate(_sized_lines(file), 1):
            rows, size, offset = rows + 1, size + length, offset + length
            if rows == turns.BLOCK_ROWS or size > turns.BLOCK_BYTES:
                blocks[-1].append(_Segment(file, start, first, number - first + 1))
                blocks.append([])
                start, first, rows, size = offset, number + 1, 0, 0
        if number >= first:
            blocks[-1].append(_Segment(file, start, first, number - first + 1))
    return [block for block in blocks if block]


class _Access(Enum):
    """How a file can be read."""

    ONCE = auto()  # a pipe
    FROM_START = auto()
    FROM_ANY_LINE = auto()
    BY_SQL = auto()


def _access(file: File, config: FileSource) -> _Access:
    if file.path is None or not file.path.is_file():
        return _Access.ONCE
    with streams.open_stream(file.path, file.where) as stream:
        kind = file_formats.recognise(stream, config)
        if stream.path is None:
            return _Access.FROM_START
        if kind == "sqlite":
            return _Access.BY_SQL
        splits = kind == "lines" and stream.encoding(config.encoding).startswith("utf-8") and b"\n" in stream.head
        return _Access.FROM_ANY_LINE if splits else _Access.FROM_START


def open_files(config: FileSource, folder: Path, where: str, window: Window) -> base.ReadPlan:
    files = find_files(config.path, folder, where)
    kinds = {file: _access(file, config) for file in files}
    if _Access.ONCE in kinds.values():
        return base.ReadPlan([WholeFiles(files, config, window)], portable=False)
    plans = [_open_sqlite(file, config, window) for file in files if kinds[file] is _Access.BY_SQL]
    if texts := [file for file in files if kinds[file] is not _Access.BY_SQL]:
        are_lines = all(kinds[file] is _Access.FROM_ANY_LINE for file in texts)
        plans.append(_open_texts(texts, are_lines, config, window))
    sizes = [plan.size for plan in plans]
    return base.ReadPlan(
        [part for each in plans for part in each.partitions],
        None if None in sizes else sum(filter(None, sizes)),
        cut_by_conversation=lambda: [part for each in plans for part in each.by_conversation().partitions],
        is_by_id=any(plan.is_by_id for plan in plans),
    )


def _size(file: File) -> int:
    return file.path.stat().st_size if file.path else 0


def _by_file(whole: WholeFiles) -> list[WholeFiles]:
    """Put small files together, since each partition costs as much to start as thousands of rows do to read."""
    return [replace(whole, files=group) for group in base.batches(whole.files, _size, _GROUP_BYTES)]


def _open_texts(files: Sequence[File], are_lines: bool, config: FileSource, window: Window) -> base.ReadPlan:
    if sum(map(_size, files)) < limits.MB:
        return base.ReadPlan([WholeFiles(files, config, window)])
    with closing(read_records(files, config)) as records:
        sample, is_whole = _sample(records)
    profile = _profile(sample, is_whole, config, files)
    whole = WholeFiles(files, config.model_copy(update={"dates": profile.config.dates}), window)
    plan = _cut_by_position(whole, profile, are_lines)

    # Requests that name no conversation are joined too, by the history that they repeat.
    joins_records = profile.joins_records or profile.conversations < len(sample)
    keys = ConversationKeys.of(sample, profile.config, joins_records)
    if keys is None:
        return plan
    if profile.rows_per_record == 1 and not joins_records and not any(map(keys.reader(), sample)):
        # Each row is a conversation.
        return replace(plan, cut_by_conversation=lambda: plan.partitions)
    # The rows of an API's page share a line, and may be of different conversations.
    by_line = are_lines and all(isinstance(record.line, int) for record in sample)
    return replace(plan, cut_by_conversation=partial(_cut_by_conversation, whole, profile, keys, by_line))


def _cut_by_conversation(
    whole: WholeFiles, profile: LogProfile, keys: ConversationKeys, by_line: bool
) -> Sequence[base.Partition]:
    if keys.by_file:
        return _by_file(whole)
    if by_line:
        index = _index_conversations(whole.files, keys)
        return [ConversationLines(whole.files, whole.window, profile, *each) for each in enumerate(index)]
    count = min(sum(map(_size, whole.files)) // base.PARTITION_BYTES + 1, base.MOST_SCANS)
    return [replace(whole, share=Share(keys, number, count)) for number in range(count)]


def _cut_by_position(whole: WholeFiles, profile: LogProfile, are_lines: bool) -> base.ReadPlan:
    if profile.joins_records or (profile.has_conversations and not are_lines):
        return base.ReadPlan([whole])
    if not are_lines:
        return base.ReadPlan(_by_file(whole))
    blocks, pieces = _blocks(whole.files), []
    for start in range(0, len(blocks), _BLOCKS_IN_A_PARTITION):
        before = min(start, 1)
        with_neighbours = blocks[start - before : start + _BLOCKS_IN_A_PARTITION + 1]
        own = slice(before, before + _BLOCKS_IN_A_PARTITION)
        pieces.append(JsonLinesPartition(with_neighbours, own, whole.window, profile))
    lines = sum(segment.lines for block in blocks for segment in block)
    return base.ReadPlan(pieces, round(lines * profile.rows_per_record))


def _open_sqlite(file: File, config: FileSource, window: Window) -> base.ReadPlan:
    import sqlalchemy as sa

    from tracegold_miner.sources.sql import connect, log_tables, open_database, table_names

    url = sa.URL.create("sqlite", database=str((file.path or Path()).resolve()))
    with connect(url, file.where) as connection:
        every = table_names(connection)
        tables = [config.table] if config.table else log_tables(connection) if len(every) > 1 else every
    if len(tables) != 1:
        choices = ", ".join(tables or every) or "it has none"
        raise InputError(f"{file.where}: say which table to read, with `table:` or --table: {choices}.")
    shared = {key: getattr(config, key) for key in ("score", *SourceConfig.model_fields) if key != "kind"}
    as_sql = SqlSource(url=url.render_as_string(), table=tables[0], **shared)
    return open_database(as_sql, base.Log(file.where, as_sql, Path(), file.where), window)
