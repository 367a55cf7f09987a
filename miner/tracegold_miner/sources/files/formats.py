"""Telling a file's format from its first bytes, and reading it as records."""

from __future__ import annotations

import re
import warnings
import zipfile
from collections.abc import Collection, Iterator
from typing import Literal

from tracegold.errors import InputError, TracegoldError, missing_extra
from tracegold.util import limits
from tracegold_miner.sources.files import json_files, streams, tables
from tracegold_miner.sources.files.config import FileSource
from tracegold_miner.sources.files.streams import Stream
from tracegold_miner.sources.parsing.layout import KNOWN_HEADINGS, key_of
from tracegold_miner.sources.records import Record

Format = Literal["sqlite", "parquet", "xlsx", "lines", "json", "csv"]
_MAGIC: dict[bytes, Format] = {b"SQLite format 3\0": "sqlite", b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
_FORMATS = "Use JSON Lines, JSON, CSV, TSV, SQLite, Parquet or xlsx, gzipped or not."


def recognise(stream: Stream, config: FileSource) -> Format:
    for magic, name in _MAGIC.items():
        if stream.head.startswith(magic):
            return name
    if stream.head.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"\x89PNG", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise InputError(f"{stream.where}: this kind of file is not read. {_FORMATS}")
    head = stream.head.decode(stream.encoding(config.encoding), "replace").lstrip("\ufeff \t\r\n")
    if head[:2000].count("\0") > 10 or head.startswith("<"):
        raise InputError(f"{stream.where}: this kind of file is not read. {_FORMATS}")
    if re.match(r"(?:```|//|#).*\n\s*[\[{]\s*[\[{\"]", head[:2000]):
        raise InputError(f"{stream.where}:1: a comment or a code fence stands above the JSON. Remove it.")
    if head and json_files.is_json_lines(head.replace("\r", "\n")):
        return "lines"
    return "json" if head.startswith(("{", "[")) else "csv"


def headings_of(config: FileSource) -> frozenset[str]:
    """Return the headings by which a header row is known."""
    named = [
        name
        for value in config.fields.model_dump().values()
        if value
        for name in ([value] if isinstance(value, str) else value.values() if isinstance(value, dict) else value)
    ]
    return KNOWN_HEADINGS | {key_of(part) for name in named for part in (name, name.split(".")[0])}


def records(stream: Stream, config: FileSource, headings: Collection[str]) -> Iterator[Record]:
    kind = recognise(stream, config)
    if kind == "sqlite":
        raise InputError(
            f"{stream.where}: SQLite is read only from a plain file, as a log. Unpack it, and name that file."
        )
    if kind in ("parquet", "xlsx"):
        try:
            yield from _parquet(stream) if kind == "parquet" else _workbook(stream, config.sheet, headings)
        except TracegoldError:
            raise
        except Exception as error:  # each library has its own many ways to say this
            raise InputError(
                f"{stream.where}: not a whole {kind} file ({type(error).__name__}). Export it again."
            ) from None
        return
    text = stream.text(stream.encoding(config.encoding))
    if kind == "json":
        yield from json_files.document_records(text, stream.where)
    elif kind == "lines":
        yield from json_files.line_records(streams.lines(text), stream.where)
    else:
        yield from tables.csv_records(streams.lines(text), stream.where, config.delimiter, headings)


def _parquet(stream: Stream) -> Iterator[Record]:
    try:
        import pyarrow
        import pyarrow.parquet
    except ImportError:
        raise missing_extra("parquet", f"{stream.where}: Parquet") from None
    with stream.whole() as file:
        table = pyarrow.parquet.ParquetFile(file)
        number = 0
        for batch in table.iter_batches(batch_size=500):
            # Python's times have no nanoseconds.
            fields = [
                each.with_type(pyarrow.timestamp("us", each.type.tz)) if pyarrow.types.is_timestamp(each.type) else each
                for each in batch.schema
            ]
            for row in batch.cast(pyarrow.schema(fields), safe=False).to_pylist(maps_as_pydicts="lossy"):
                number += 1
                yield Record(stream.where, number, row)


def _workbook(stream: Stream, sheet: str | None, headings: Collection[str]) -> Iterator[Record]:
    import openpyxl

    with stream.whole() as file:
        members = zipfile.ZipFile(file).infolist()
        if not any(member.filename.startswith("xl/") for member in members):
            raise InputError(f"{stream.where}: a zip archive is not read. Unzip it, and name the folder.")
        if sum(member.file_size for member in members) > limits.DOCUMENT_BYTES:
            raise InputError(
                f"{stream.where}: the workbook unpacks to over {limits.DOCUMENT_BYTES // limits.MB} MB. Save it as CSV."
            )
        with warnings.catch_warnings(action="ignore"):
            book = openpyxl.load_workbook(file, read_only=True, data_only=True)

        def read(name: str) -> Iterator[Record]:
            book[name].reset_dimensions()
            return tables.table_records(enumerate(book[name].iter_rows(values_only=True), 1), stream.where, headings)

        names = [each.title for each in book.worksheets]
        if sheet is None:
            firsts = {name: next(read(name), None) for name in names}
            fitting = [
                name
                for name, first in firsts.items()
                if first and isinstance(first.value, dict) and any(key_of(key) in headings for key in first.value)
            ]
            sheet = None if len(fitting) > 1 else (fitting or names)[0]
        if sheet is None or sheet not in names:
            raise InputError(f"{stream.where}: say which sheet to read, with `sheet:` or --sheet: {', '.join(names)}.")
        yield from read(sheet)
