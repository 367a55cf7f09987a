"""Tells a file's format from its first bytes, and reads it as records."""

from __future__ import annotations

import json
import re
import warnings
import zipfile
from collections.abc import Collection, Iterable, Iterator
from typing import IO, Any, Literal

from tracegold.agent.messages import read_messages
from tracegold.errors import InputError, TracegoldError, missing_extra
from tracegold.util import limits
from tracegold_miner.sources import streams, tables
from tracegold_miner.sources.cells import MALFORMED, BadRow
from tracegold_miner.sources.columns import KNOWN_FIELDS, KNOWN_HEADINGS, key_of
from tracegold_miner.sources.records import Record
from tracegold_miner.sources.settings import FileSource
from tracegold_miner.sources.streams import Stream
from tracegold_miner.sources.trace_formats import dialects_for

_DECODER = json.JSONDecoder(strict=False)
_LISTS_OF_ROWS = """data rows items records results interactions traces examples cases logs events conversations
    sessions threads chats""".split()
_BETWEEN = re.compile(r"[\s,]*")


def _value_end(text: str) -> int | None:
    """Return where the JSON value that opens a text ends, or None if there is no whole one."""
    try:
        return _DECODER.raw_decode(text)[1]
    except (ValueError, RecursionError):
        return None


def _is_whole(line: str) -> bool:
    return line[:1] in ("{", "[", '"') and _value_end(line) == len(line)


def is_json_lines(head: str) -> bool:
    """Return whether a file that begins so has one value on each line, though some may be damaged."""
    first, *others = (line.rstrip() for line in head.strip().split("\n", 20)[:20])
    others = [line for line in others if line]
    if first.startswith("["):
        return _is_whole(first) and bool(others)
    if first.startswith('{"') and not others and len(first) > limits.MB // 4 and not _value_end(first):
        return True  # the first row is longer than the head, in which a character may take four bytes
    if first.startswith('"'):
        return first.startswith(('"{', '"[')) and _is_whole(first)
    return _is_whole(first) or (
        first != "{" and sum(line[0] == "{" and _is_whole(line) for line in others) > len(others) / 2
    )


def line_records(lines: Iterable[str | bytes | BadRow], where: str, first_number: int = 1) -> Iterator[Record]:
    for number, line in enumerate(map(streams.decoded_or_bad, lines), first_number):
        value: Any = line
        if isinstance(line, str):
            if not (line := line.strip().lstrip("\ufeff")):
                continue
            try:
                value = _DECODER.decode(line)
            except ValueError:
                value = BadRow("the line is not valid JSON")
            except RecursionError:
                value = BadRow(MALFORMED)
        yield from unwrapped(Record(where, number, value))


def _has_message(row: Any) -> bool:
    return isinstance(row, dict) and any(
        isinstance(row.get(key), str) for key in ("message", "user_message", "text", "input")
    )


def _fields_in(row: Any) -> set[str]:
    """Return the fields of an interaction for which a row has a column with a usual name."""
    return set(filter(None, map(KNOWN_FIELDS.get, map(key_of, row)))) if isinstance(row, dict) else set()


def _is_a_page(value: dict[str, Any], listed: list[Any]) -> bool:
    """Return whether `value` is an API's page of rows, and not a row with a list of its own, such as `results`."""
    first = listed[0] if listed else None
    if _has_message(value):  # a page's may be "success"
        return listed is value.get("data") and _has_message(first)
    fields = _fields_in(value)
    parts_of_a_turn = fields & {"message", "response", "tools"}
    if len(parts_of_a_turn) == 1:  # a page may repeat its `query`
        return len(fields) <= len(_fields_in(first))
    return not parts_of_a_turn


def _is_one_record(value: dict[str, Any], listed: list[Any]) -> bool:
    """Return whether the list belongs to one record, as a span's `events` and a session's `items` do."""
    is_a_call = str(value.get("type")).endswith("_call")
    if is_a_call or "attributes" in value or (listed is not value.get("data") and dialects_for(value)):
        return True
    are_messages = any(isinstance(item, dict) and "messages" not in item and read_messages(item) for item in listed[:2])
    is_named = any(key_of(key).endswith("id") for key in value)
    return are_messages and listed is not value.get("data") and (is_named or listed is value.get("conversations"))


def unwrapped(record: Record) -> Iterator[Record]:
    """Yield the rows inside a wrapper: an API's page, or a table as pandas writes one."""
    value, rows = record.value, None
    if isinstance(value, dict) and value:
        columns = value.get("columns")
        listed = next((value[key] for key in _LISTS_OF_ROWS if key in value and isinstance(value[key], list)), None)
        listed = None if listed is None or _is_one_record(value, listed) else listed
        if listed is not None and isinstance(columns, list) and all(isinstance(row, list) for row in listed):
            rows = [dict(zip(map(str, columns), row, strict=False)) for row in listed]
        elif listed is not None and _is_a_page(value, listed):
            rows = listed
        elif all(isinstance(column, dict) and column and all(map(str.isdigit, column)) for column in value.values()):
            rows = [{name: column.get(index) for name, column in value.items()} for index in next(iter(value.values()))]
    if rows is None:
        yield record
    else:
        yield from (Record(record.where, f"{record.line}.{number}", row) for number, row in enumerate(rows, 1))


def document_records(text: IO[str], where: str) -> Iterator[Record]:
    """Yield each item of a top-level list, or each of one or more top-level values, with the line that it starts on."""
    # Not ijson: 3.6 ends the whole read at a NaN (which Python's `json` writes), a raw line break in a string, a
    # trailing comma or a 20-digit number, and it gives no line numbers, which are the ids of rows that have none.
    buffer, at, line, ended = text.read(limits.MB), 0, 1, False
    in_list, on_this_line = False, 0
    while True:
        start = _BETWEEN.match(buffer, at).end()  # type: ignore[union-attr]
        if breaks := buffer.count("\n", at, start):
            line, on_this_line = line + breaks, 0
        at = start
        if buffer[at : at + 1] == ("]" if in_list else "["):
            in_list, at = not in_list, at + 1
            continue
        try:
            value, end = _DECODER.raw_decode(buffer, at)
        except RecursionError:
            raise InputError(f"{where}:{line}: nested more than {limits.NESTING} levels deep. Flatten it.") from None
        except ValueError as error:
            if ended and at == len(buffer) and not in_list:
                return
            if ended:
                line += buffer.count("\n", at, getattr(error, "pos", at))
                raise InputError(f"{where}:{line}: the JSON is cut short or damaged. Export it again.") from None
            if len(buffer) - at > limits.DOCUMENT_BYTES:
                size = limits.DOCUMENT_BYTES // limits.MB
                raise InputError(
                    f"{where}:{line}: one JSON value is damaged, or is over {size} MB. Export JSON Lines."
                ) from None
            more = text.read(min(max(limits.MB, len(buffer) - at), 32 * limits.MB))
            buffer, at, ended = buffer[at:] + more, 0, not more
            continue
        source = buffer[at:end]
        if isinstance(checked := streams.decoded_or_bad(source), BadRow):
            value = checked
        on_this_line += 1
        yield from unwrapped(Record(where, line if on_this_line == 1 else f"{line}.{on_this_line}", value))
        if breaks := source.count("\n"):
            line, on_this_line = line + breaks, 0
        at = end


Format = Literal["sqlite", "parquet", "xlsx", "lines", "json", "csv"]
_MAGIC: dict[bytes, Format] = {b"SQLite format 3\0": "sqlite", b"PAR1": "parquet", b"PK\x03\x04": "xlsx"}
_FORMATS = "Use JSON Lines, JSON, CSV, TSV, SQLite, Parquet or xlsx, gzipped or not."


def recognise(stream: Stream, config: FileSource) -> Format:
    for magic, name in _MAGIC.items():
        if stream.head.startswith(magic):
            return name
    unknown = InputError(f"{stream.where}: this kind of file is not read. {_FORMATS}")
    if stream.head.startswith((b"\xd0\xcf\x11\xe0", b"%PDF", b"\x89PNG", b"BZh9", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")):
        raise unknown
    head = stream.head.decode(stream.encoding(config.encoding), "replace").lstrip("\ufeff \t\r\n")
    if head[:2000].count("\0") > 10 or head.startswith("<"):
        raise unknown
    if re.match(r"(?:```|//|#).*\n\s*[\[{]\s*[\[{\"]", head[:2000]):
        raise InputError(f"{stream.where}:1: a comment or a code fence stands above the JSON. Remove it.")
    if head and is_json_lines(head.replace("\r", "\n")):
        return "lines"
    return "json" if head.startswith(("{", "[")) else "csv"


def headings_of(config: FileSource) -> frozenset[str]:
    """Return the headings by which a header row is known."""
    named: list[str] = []
    for value in filter(None, config.fields.model_dump().values()):
        named += [value] if isinstance(value, str) else value.values() if isinstance(value, dict) else value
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
    lines = (line for line, _ in streams.sized_lines(text, limits.ROW_BYTES if kind == "lines" else limits.TEXT_BYTES))
    if kind == "json":
        yield from document_records(text, stream.where)
    elif kind == "lines":
        yield from line_records(lines, stream.where)
    else:
        yield from tables.csv_records(map(streams.decoded_or_bad, lines), stream.where, config.delimiter, headings)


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
