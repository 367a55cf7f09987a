"""The SQL condition that picks out the rows of one conversation, trace or id."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any
from uuid import UUID

import sqlalchemy as sa

from tracegold_miner.sources.columns import Column, Layout, find_column, first_column

_TRACE_COLUMNS = ("trace_id", "context_trace_id")
_ATTRIBUTE_COLUMNS = ("attributes", "span_attributes", "metadata", "extra", "tags")
"""Where a table of spans with no column for the session has its id."""
_DIGEST = re.compile(r"[0-9a-f]{12}")


def rows_with_ids(
    ids: Sequence[str], relation: Any, layout: Layout, names: Sequence[str], sample: Sequence[Any], is_traced: bool
) -> sa.ColumnElement[bool] | None:
    """Return a condition for at least the rows that have these ids. None if the table has no column to ask by."""
    session, row_id = layout.columns.get("conversation"), layout.columns.get("id")
    columns = list(filter(None, [row_id, session, *list(layout.thread.values())[:1]]))
    if not is_traced:
        is_made_up = row_id is None and any(map(_DIGEST.fullmatch, ids))  # such a row is known by its cells' digest
        return sa.or_(*(_holds(each, ids, sample) for each in columns)) if columns and not is_made_up else None
    trace = first_column(names, _TRACE_COLUMNS)
    if trace is None:
        return None
    attributes = filter(None, (find_column(names, name) for name in _ATTRIBUTE_COLUMNS if session is None))
    named = [*(_holds(each, ids, sample) for each in (trace, *columns)), *(_mentions(it, ids) for it in attributes)]
    # A session's id may be on the root span alone, so whole traces are read.
    traces: Any = sa.select(sa.column(trace.name)).select_from(relation).where(sa.or_(*named)).correlate(None)
    return sa.column(trace.name).in_(traces)


def _holds(column: Column, ids: Sequence[str], sample: Sequence[Any]) -> sa.ColumnElement[bool]:
    """Compare in the column's own type, since a cast would keep the database from using its index."""
    if column.path:
        return _mentions(column, ids)
    kind = next((type(row[column.index]) for row in sample if row[column.index] is not None), None)
    if kind not in (str, int, Decimal, UUID):
        return _as_text(column).in_(ids)
    # With no type stated, the database reads a text as the column's type, which may be a UUID's or an enum's.
    stated = sa.types.NullType() if kind is str else sa.BigInteger() if kind is int else None
    return sa.column(column.name).in_([sa.literal(value, stated) for value in _converted(ids, kind)])


def _converted(ids: Sequence[str], kind: Any) -> Iterator[Any]:
    for text in ids:
        with suppress(ValueError, ArithmeticError):
            value = kind(text)
            if kind is not int or value.bit_length() < 64:
                yield value


def _mentions(column: Column, ids: Sequence[str]) -> sa.ColumnElement[bool]:
    return sa.or_(*(_as_text(column).contains(text, autoescape=True) for text in ids))


def _as_text(column: Column) -> sa.ColumnElement[str]:
    return sa.cast(sa.column(column.name), sa.Text)
