"""Reads a file to import as rows, whatever tool wrote it."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegold.config.suites import SuiteConfig
from tracegold.util import files, yaml_io
from tracegold_miner.curation.exchange.formats import promptfoo
from tracegold_miner.curation.exchange.formats.base import ImportFormat
from tracegold_miner.curation.exchange.formats.registry import FORMATS
from tracegold_miner.sources.files import formats, json_files, streams
from tracegold_miner.sources.files.config import FileSource
from tracegold_miner.sources.records import Record


def read_rows(path: Path, suite: SuiteConfig, config: FileSource, headings: frozenset[str]) -> Iterator[Record]:
    """A row's `$unused` lists what the file held beside it, and a case has no place for."""
    where = files.shown(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        yield from _yaml_rows(yaml_io.load(streams.read_text(path, config.encoding), where), suite)
        return
    if path.suffix.lower() == ".json":
        data = None
        with suppress(ValueError, RecursionError):  # the usual reader then says what is wrong, and where
            data = json.loads(streams.read_text(path, config.encoding))
        if known := _format_of(data):
            yield from (Record(where, f"1.{n}", row) for n, (_, row) in enumerate(known.rows(data, suite), 1))
            return
    with streams.open_stream(None if str(path) == "-" else path, where) as stream:
        for record in formats.records(stream, config, headings | {"expected"}):
            row = record.value
            if isinstance(row, dict) and any(str(key).startswith("__expected") for key in row):
                yield record._replace(value=promptfoo.from_table(row, suite))
            elif known := _format_of([row]):
                yield from (record._replace(value=each) for _, each in known.rows([row], suite))
            else:
                yield record


def _format_of(data: Any) -> ImportFormat | None:
    return next((each for each in FORMATS if each.recognises(data)), None)


def _yaml_rows(document: yaml_io.Document, suite: SuiteConfig) -> Iterator[Record]:
    data, where = document.data, document.where
    if known := _format_of(data):
        yield from (Record(where, document.line(place), row) for place, row in known.rows(data, suite))
        return
    lists = {key: data[key] if key else data for key in document.item_lines}
    of_rows = [key for key, rows in lists.items() if key != "evaluators" and all(isinstance(it, dict) for it in rows)]
    key = "cases" if "cases" in lists else "" if "" in lists else of_rows[0] if len(of_rows) == 1 else None
    if key is None:
        yield from json_files.unwrapped(Record(where, 1, data))
        return
    yield from (Record(where, line, row) for line, row in zip(document.item_lines[key], lists[key], strict=True))
    if key and data.get("evaluators"):
        yield Record(where, 1, {"$unused": ["the whole dataset's evaluators"]})
