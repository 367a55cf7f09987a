"""Reads a table or a query in ranges of a key, over a connection that cannot write.

The database narrows the rows to the window or a little more, and each row's parsed time has the last word.
"""

from __future__ import annotations

import itertools
import math
import re
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta
from decimal import Decimal
from operator import methodcaller
from pathlib import Path
from typing import Any, Literal

import sqlalchemy as sa

from tracegold.errors import InputError, suggest
from tracegold.services import databases
from tracegold.util import files
from tracegold_miner.rows import Row, Unused, Window
from tracegold_miner.sources import base, cells, times, turns, unread
from tracegold_miner.sources.columns import Column, Layout, NoSuchColumn, find_column, first_column, shown_names
from tracegold_miner.sources.interaction_rows import RowReader
from tracegold_miner.sources.records import Record, RowAssembler, histories_in
from tracegold_miner.sources.settings import SqlSource
from tracegold_miner.sources.sql_ids import rows_with_ids
from tracegold_miner.sources.times import EPOCH_UNITS, AmbiguousDate, read_time
from tracegold_miner.sources.trace_formats import dialects_for

_SESSION = {
    "postgresql": [
        "SET TRANSACTION READ ONLY",
        "SET LOCAL TIME ZONE 'UTC'",
        # The transaction is idle while a batch of rows is judged, which a slow router can make long.
        "SELECT set_config(name, '0', true) FROM pg_settings WHERE name = 'idle_in_transaction_session_timeout'",
    ],
    "mysql": ["SET time_zone = '+00:00'", "SET net_write_timeout = 3600", "START TRANSACTION READ ONLY"],
}
_SESSION["mariadb"] = _SESSION["mysql"]


def locate(text: str, folder: Path, where: str) -> sa.URL:
    """Return the URL, with a SQLite path made absolute. A missing file is an error, and is not created."""
    url = databases.read_url(text, f"{where}.url")
    if url.get_backend_name() != "sqlite":
        return url
    path = folder / Path((url.database or "").removeprefix("file:")).expanduser()
    if not path.is_file():
        raise InputError(f"{where}: there is no SQLite file {files.shown(path)}. Paths are relative to the config.")
    return sa.URL.create("sqlite", database=str(path.resolve()))


def _sqlite(path: str, dates: str | None) -> sqlite3.Connection:
    def epoch_seconds(value: Any) -> float | None:
        try:
            time = read_time(value, dates)
        except (ValueError, AmbiguousDate):
            return None
        return time.timestamp() if time else None

    connection = sqlite3.connect(f"{Path(path).as_uri()}?mode=ro", uri=True, check_same_thread=False)
    connection.text_factory = methodcaller("decode", "utf-8", "replace")
    connection.create_function("tracegold_time", 1, epoch_seconds, deterministic=True)
    return connection


def _keep_impossible_times(connection: Any) -> None:
    """Read times that Python lacks, such as PostgreSQL's `infinity`, as text, or one would end the read."""
    import psycopg

    for name in ("date", "timestamp", "timestamptz"):
        oid = connection.adapters.types[name].oid
        usual = connection.adapters.get_loader(oid, psycopg.pq.Format.TEXT)(oid, connection)

        def load(_self: Any, data: Any, usual: Any = usual) -> Any:
            try:
                return usual.load(data)
            except psycopg.DataError:
                return bytes(data).decode()

        connection.adapters.register_loader(oid, type("Lenient", (psycopg.adapt.Loader,), {"load": load}))


@contextmanager
def connect(url: sa.URL, where: str, dates: str | None = None) -> Iterator[sa.Connection]:
    """Open a read-only transaction in UTC. On a database with no such mode, it is still never committed."""
    backend = url.get_backend_name()
    options = {"creator": lambda: _sqlite(url.database or "", dates)} if backend == "sqlite" else {}
    with databases.errors(where, url), databases.engine(url, **options).connect() as connection:
        for statement in _SESSION.get(backend, ()):
            connection.exec_driver_sql(statement)
        if connection.dialect.driver == "psycopg":
            _keep_impossible_times(connection.connection.driver_connection)
        yield connection


Condition = sa.ColumnElement[bool]
_ZONES = timedelta(days=1)  # text sorts by local time, which is within a day of UTC


@dataclass(frozen=True)
class TimeColumn:
    name: str
    storage: Literal["sqlite", "aware", "naive", "date", "epoch", "iso"]

    @classmethod
    def of(cls, column: str, dialect: str, samples: Sequence[Any]) -> TimeColumn | None:
        """Return how a column stores its times, or None if the database cannot compare them as times."""
        if dialect == "sqlite":
            return cls(column, "sqlite")
        if samples and all(isinstance(each, datetime) for each in samples):
            return cls(column, "aware" if samples[0].tzinfo else "naive")
        if samples and all(isinstance(each, date) for each in samples):
            return cls(column, "date")
        if samples and all(isinstance(each, int | float | Decimal) and each >= 10**8 for each in samples):
            return cls(column, "epoch")
        iso = sum(isinstance(each, str) and bool(re.match(r"\d{4}-\d\d-\d\d", each)) for each in samples)
        return cls(column, "iso") if iso > len(samples) / 2 else None

    @property
    def column(self) -> sa.ColumnClause[Any]:
        return sa.column(self.name)

    @property
    def order(self) -> sa.ColumnElement[Any]:
        column = self.column
        if self.storage == "sqlite":  # its own parser is quick, and ours reads whatever that one does not
            native = sa.func.round((sa.func.julianday(column) - 2440587.5) * 86400, 3)
            return sa.func.coalesce(
                sa.case((column.op("GLOB")("[12][0-9][0-9][0-9]-*"), native)), sa.func.tracegold_time(column)
            )
        if self.storage == "epoch":
            return sa.case(
                *((column < high, column / float(unit)) for _, high, unit in EPOCH_UNITS[:-1]), else_=column / 1e9
            )
        return column

    def around(self, since: datetime | None, until: datetime | None) -> Condition:
        """Return a condition for at least the window's rows, and those with no readable time, to be counted."""
        slack = _ZONES if self.storage in ("iso", "date") else timedelta(seconds=1)
        inside = self._between(since and since - slack, until and until + slack * (2 if self.storage == "iso" else 1))
        if self.storage == "sqlite":
            return sa.func.coalesce(inside, sa.true(), type_=sa.Boolean)
        malformed = [self.column.not_like("____-__-__%")] if self.storage == "iso" else []
        return sa.or_(inside, self.column.is_(None), *malformed)

    def surely_before(self, until: datetime | None) -> Condition:
        known = self.column.like("____-__-__%") if self.storage == "iso" else self.order.is_not(None)
        return sa.and_(
            known, self._between(None, until and until - (_ZONES if self.storage == "iso" else timedelta(seconds=1)))
        )

    def floor(self, time: datetime) -> datetime:
        """Return a time that no row which sorts after one at `time` is earlier than."""
        return time - 2 * _ZONES if self.storage == "iso" else time

    def _between(self, since: datetime | None, until: datetime | None) -> Condition:
        if self.storage == "epoch":  # a range for each unit, which an index can serve
            ranges = (
                sa.and_(
                    self.column >= _number(max(low, int(since.timestamp()) * unit if since else low)),
                    self.column < _number(min(high, int(until.timestamp() + 1) * unit if until else high)),
                )
                for low, high, unit in EPOCH_UNITS
            )
            return sa.or_(*ranges)
        left = self.order
        limits = [left >= self._value(since)] if since else []
        return sa.and_(sa.true(), *limits, *([left < self._value(until)] if until else []))

    def _value(self, time: datetime) -> Any:
        if self.storage == "sqlite":
            return time.timestamp()
        if self.storage == "iso":
            return time.date().isoformat()
        return time if self.storage == "aware" else time.replace(tzinfo=None)


def _number(value: int) -> sa.ColumnElement[Any]:
    return sa.literal_column(str(min(value, 2**63 - 1)))


PARTITION_ROWS = 50_000
_MOST_PARTITIONS, _FETCHED_ROWS = 4096, 1000


def _select(config: SqlSource, *columns: Any) -> Any:
    """Return a query for these columns of the log, or for all of them."""
    return sa.select(*columns or [sa.literal_column("*")]).select_from(_relation(config))


def _relation(config: SqlSource) -> Any:
    if config.query:
        query = config.query.strip().rstrip(";").replace(":", r"\:")
        return sa.text(f"({query}\n) AS log")
    schema, _, table = (config.table or "").rpartition(".")
    return sa.table(table, schema=schema or None)


@dataclass(frozen=True)
class KeyRange:
    """The rows whose key is above `low` and at most `high`; or, with `nulls`, has no value."""

    url: sa.URL
    config: SqlSource
    where: str
    label: str
    window: Window
    columns: tuple[str, ...]
    is_flat: bool
    time_column: TimeColumn | None
    threads: tuple[str, ...] | None
    """The columns that bring a conversation's rows together. None where the log has no conversations."""
    tiebreak: str | None
    has_time: bool
    speaker: Column | None
    """In a table with a row for each message, the column that says whose it is."""
    can_be_cut: bool
    """False where rows that belong together have no column that says so, as the spans of a trace."""
    rows_that_fit: int
    """About how many rows hold `PARTITION_BYTES`."""
    passed_over: tuple[Unused, ...] = ()
    """What the table's first rows hold in columns that are not read."""
    by_id: Condition | None = None
    """Picks out the rows of the window's `ids`."""
    key: str | None = None
    low: Any = None
    high: Any = None
    nulls: bool = False
    rows_before: int = 0
    """About how many rows the ranges before this one hold."""
    floor: datetime | None = None
    """With a limit, a time before which none of the newest rows can be."""

    def select(self, *columns: Any) -> Any:
        query = _select(self.config, *columns)
        query = query if self.by_id is None else query.where(self.by_id)
        since = max(filter(None, (self.window.since, self.floor)), default=None)
        if since and self.threads is not None:
            since -= turns.look_back(self.config)
        until = self.window.until
        if until and self.speaker:  # a turn's answer may come after the window's end
            until += turns.look_back(self.config)
        if self.time_column and (since or until):
            query = query.where(self.time_column.around(since, until))
        if self.key:
            key: Any = sa.column(self.key)
            query = query.where(key.is_(None) if self.nulls else key.is_not(None))
            query = query if self.low is None else query.where(key > self.low)
            query = query if self.high is None else query.where(key <= self.high)
        return query

    def _statement(self) -> Any:
        query = self.select(*map(sa.column, self.columns))
        last: list[Any] = [sa.column(self.tiebreak)] if self.tiebreak else []
        if self.threads is not None or not self.is_flat:
            return query.order_by(
                *map(sa.column, self.threads or ()), *([self.time_column.order] if self.time_column else []), *last
            )
        if self.window.limit and last and not self.has_time:
            return query.order_by(last[0].desc()).limit(self.window.limit)
        return query.order_by(*last) if self.window.limit else query

    def rows(self) -> Iterator[Row]:
        with connect(self.url, self.where, self.config.dates) as connection:
            on_a_server = connection.dialect.name != "sqlite"
            result = connection.execution_options(stream_results=on_a_server).execute(self._statement())
            values = itertools.chain.from_iterable(result.partitions(min(self.rows_that_fit, _FETCHED_ROWS)))
            rows: Iterator[Row]
            if self.is_flat:
                reader = RowReader(Layout(self.columns, self.config, strict=True), self.label, self.config.dates)
                reader.reading = reader.reading._replace(unused=self.passed_over)
                rows = map(reader.read, values, itertools.repeat(None))
            else:
                records = (Record(self.label, None, dict(zip(self.columns, each, strict=True))) for each in values)
                rows = RowAssembler(self.config).rows(records, self.rows_before)
            if self.threads is not None:
                rows = turns.with_previous(rows, self.config)
            yield from base.finished(rows, self.config, self.window, self.where)


def table_names(connection: sa.Connection, schema: str | None = None) -> list[str]:
    inspector = sa.inspect(connection)
    return sorted([*inspector.get_table_names(schema), *inspector.get_view_names(schema)])


def column_names(connection: sa.Connection, config: SqlSource) -> list[str]:
    return list(connection.execute(_select(config).limit(0)).keys())


def log_tables(connection: sa.Connection) -> list[str]:
    """Return the tables that look like a log, likeliest first."""
    found = []
    for table in table_names(connection):
        names = [column["name"] for column in sa.inspect(connection).get_columns(table)]
        columns = Layout(names, SqlSource(url="", table=table), strict=False).columns
        if "message" in columns or find_column(names, "messages"):
            found.append((-len(columns), table))
    return [table for _, table in sorted(found)]


def open_database(config: SqlSource, log: base.Log, window: Window) -> base.ReadPlan:
    """Return a table's or a query's window as ranges of a key, each read on its own connection."""
    where = log.where
    url = locate(config.url or "", log.folder, where)
    with connect(url, where) as connection:
        whole = _describe(connection, url, config, log, window)
    if whole.by_id is not None:
        return base.ReadPlan([whole], is_by_id=True)
    with connect(url, where, whole.config.dates) as connection:
        if window.limit:
            return base.ReadPlan([replace(whole, floor=_floor(connection, whole, window.limit))], window.limit)
        size = connection.execute(whole.select(sa.func.count())).scalar_one()
        partitions = _partition(connection, whole, size, PARTITION_ROWS) if whole.is_flat else [whole]

    def cut_by_conversation() -> list[KeyRange]:
        with connect(url, where, whole.config.dates) as connection:
            return _partition(connection, whole, size, min(whole.rows_that_fit, PARTITION_ROWS))

    return base.ReadPlan(partitions, size, cut_by_conversation=cut_by_conversation)


def _first_rows(connection: sa.Connection, config: SqlSource) -> tuple[list[Any], int]:
    """Return some rows that show what the table holds, and how many such rows fit in a partition."""
    query = _select(config).limit(200)
    rows, size = [], 0
    with connection.execute(query.execution_options(stream_results=connection.dialect.name != "sqlite")) as result:
        for row in result:
            rows.append(row)
            size += sum(len(str(cell)) for cell in row)
            if size > base.PARTITION_BYTES:
                break
    return rows, max(1, base.PARTITION_BYTES * len(rows) // (size or 1))


def _describe(connection: sa.Connection, url: sa.URL, config: SqlSource, log: base.Log, window: Window) -> KeyRange:
    where = log.where
    if config.table:
        schema, _, table = config.table.rpartition(".")
        if not sa.inspect(connection).has_table(table, schema or None):
            advice = suggest(table, table_names(connection, schema or None))
            raise InputError(f"{where}: there is no table `{config.table}`. {advice}")
    names = column_names(connection, config)
    try:
        layout = Layout(names, config, strict=True)
    except NoSuchColumn as error:
        raise InputError(f"{where}: {error}") from None
    traced = not config.fields.message and bool(dialects_for(names))
    said, has_history = layout.columns.get("message"), first_column(names, ("messages", "history"))
    if not (said or traced or histories_in(names)):
        raise InputError(
            f"{where}: no column looks like the message. "
            f"Set `fields: {{message: …}}`, or --map message=…, to one of: {', '.join(shown_names(names))}."
        )
    first_rows, rows_that_fit = _first_rows(connection, config)
    config = turns.with_speaker(config, names, first_rows)
    layout = Layout(names, config, strict=True)
    holds_messages = any(cells.messages_in(said.read(row)) for row in first_rows if said)
    holds_turns = holds_messages or (has_history and "tools" not in layout.columns)
    is_flat = bool(said) and not (layout.role or traced or holds_turns)
    time = layout.columns.get("time")
    if time is None and window.is_timed:
        raise InputError(f"{where}: {base.NO_TIME}.")
    samples: list[Any] = []
    if time is not None:
        sampled = _select(config, sa.column(time.name), sa.column((time.day or time).name))
        sampled = sampled.where(sa.column(time.name).is_not(None))
        read = replace(time, index=0, day=time.day and replace(time.day, index=1)).read
        samples = list(map(read, connection.execute(sampled.limit(2000))))
    together = list(layout.thread.values()) or [column for column in [layout.columns.get("conversation")] if column]
    stands_alone = is_flat or not (layout.role or "response" in layout.columns)
    return KeyRange(
        url,
        config.model_copy(update={"dates": config.dates or times.date_order(samples)}),
        where,
        log.label,
        window,
        columns=tuple(layout.used() if is_flat else names),
        is_flat=is_flat,
        has_time=time is not None,
        speaker=layout.role,
        can_be_cut=not traced and (stands_alone or bool(together)),
        rows_that_fit=rows_that_fit,
        by_id=rows_with_ids(window.ids, _relation(config), layout, names, first_rows, traced) if window.ids else None,
        passed_over=_passed_over(names, first_rows, layout, log.label) if is_flat else (),
        time_column=TimeColumn.of(time.name, connection.dialect.name, samples)
        if time and time.is_plain and not traced
        else None,
        threads=tuple(filter(None, map(_plain, together))) if together else None,
        tiebreak=_plain(layout.columns.get("id")) or ("rowid" if _has_rowid(connection, config) else None),
    )


def _passed_over(names: Sequence[str], rows: Sequence[Any], layout: Layout, place: str) -> tuple[Unused, ...]:
    records = (dict(zip(names, row, strict=True)) for row in rows)
    return tuple(dict.fromkeys(each for it in records for each in unread.in_record(it, layout, set(), place, True)))[:2]


def _plain(column: Column | None) -> str | None:
    return column.name if column and not column.path else None


def _has_rowid(connection: sa.Connection, config: SqlSource) -> bool:
    if connection.dialect.name == "sqlite" and config.table:
        with suppress(sa.exc.OperationalError):
            return connection.execute(_select(config, sa.column("rowid")).limit(1)).scalar() is not None
    return False


def _floor(connection: sa.Connection, whole: KeyRange, limit: int) -> datetime | None:
    if whole.time_column is None:
        return None
    newest = whole.select(whole.time_column.column).where(whole.time_column.surely_before(whole.window.until))
    if whole.speaker:  # a turn for each row that is surely a user's
        spoken: Any = sa.cast(sa.column(whole.speaker.name), sa.String)
        newest = newest.where(sa.func.lower(spoken).in_(["user", "human", "customer"]))
    value = connection.execute(newest.order_by(whole.time_column.order.desc()).offset(limit - 1).limit(1)).scalar()
    with suppress(ValueError, times.AmbiguousDate):
        time = times.read_time(value, whole.config.dates)
        return time and whole.time_column.floor(time)
    return None


def _partition(connection: sa.Connection, whole: KeyRange, size: int, rows_in_each: int) -> list[KeyRange]:
    """Return ranges of about equal size. Where there are conversations their column is the key, so none is cut."""
    pieces = min(math.ceil(size / rows_in_each), _MOST_PARTITIONS)
    key = whole.tiebreak or (whole.time_column and whole.time_column.name)
    key = key if whole.threads is None else next(iter(whole.threads), None)
    if pieces < 2 or not whole.can_be_cut:
        return [whole]
    if whole.threads is None and _has_rowid(connection, whole.config):
        key = "rowid"
        rowid: Any = sa.column(key)
        first, last = (connection.execute(whole.select(end(rowid))).scalar_one() for end in (sa.func.min, sa.func.max))
        cuts = [first + (last - first) * step // pieces for step in range(1, pieces)]
    elif key:
        pieces = pieces if _is_indexed(connection, whole.config, key) else min(pieces, base.MOST_SCANS)
        column: Any = sa.column(key)
        numbered = whole.select(column.label("k"), sa.func.row_number().over(order_by=column).label("n"))
        numbered = numbered.where(column.is_not(None)).subquery()
        every = sa.select(numbered.c.k).where(numbered.c.n % (size // pieces + 1) == 0).order_by(numbered.c.n)
        cuts = list(dict.fromkeys(connection.execute(every).scalars()))
    else:
        return [whole]
    ranges = [
        replace(whole, key=key, low=low, high=high, rows_before=number * size // pieces)
        for number, (low, high) in enumerate(itertools.pairwise([None, *cuts, None]))
    ]
    return ranges if key == "rowid" else [*ranges, replace(whole, key=key, nulls=True)]


def _is_indexed(connection: sa.Connection, config: SqlSource, column: str) -> bool:
    if not config.table:
        return False
    schema, _, table = config.table.rpartition(".")
    inspector = sa.inspect(connection)
    leading = [index["column_names"][:1] for index in inspector.get_indexes(table, schema or None)]
    return [column] in [*leading, inspector.get_pk_constraint(table, schema or None)["constrained_columns"][:1]]
