"""Opening a file or standard input as a stream of lines, gzipped or not, in whatever encoding."""

from __future__ import annotations

import codecs
import gzip
import io
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import IO, Any

from tracegold.errors import InputError
from tracegold.util import encodings, files, limits
from tracegold_miner.sources.files import code_pages
from tracegold_miner.sources.parsing.field_values import BadRow

HEAD_BYTES = limits.MB
TOO_LONG = f"the row is over {limits.ROW_BYTES // limits.MB} MB"
_SAMPLED_BLOCKS = 64
_UNDECODED = re.compile("[\udc80-\udcff]")


class _PeekedStream(io.RawIOBase):
    """A stream whose first bytes have been looked at, and that counts what it gives out."""

    def __init__(self, head: bytes, rest: Any, where: str, packed: _PeekedStream | None = None) -> None:
        self._head, self._rest, self._where, self._packed = io.BytesIO(head), rest, where, packed
        self.given = 0
        self.check: Callable[[bytes], None] | None = None

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._head.read(len(buffer)) or self._rest.read(len(buffer))
        self.given += len(data)
        if self._packed and self.given > max(limits.DOCUMENT_BYTES, self._packed.given * limits.GZIP_RATIO):
            raise InputError(
                f"{self._where}: it unpacks to over {limits.GZIP_RATIO} times its size. "
                "If it is a real log, gunzip it first."
            )
        if self.check:
            self.check(data)
        buffer[: len(data)] = data
        return len(data)


@dataclass
class Stream:
    where: str
    head: bytes
    data: io.BufferedReader[_PeekedStream]
    path: Path | None
    """Set where the bytes are a file's own, so that it can be read from anywhere."""

    def encoding(self, given: str | None) -> str:
        """Return the codec to read with: `given`, or else the detected one."""
        return self._detected if given is None else _codec(given, self.where)

    @cached_property
    def _detected(self) -> str:
        sample, line = self.head, 1
        if self.path and sample.isascii() and b"\0" not in sample:  # an English log's first accent may come late
            with self.path.open("rb") as file:
                for _ in range(_SAMPLED_BLOCKS):
                    if not (sample := _block(file)) or not sample.isascii():
                        break
                    line += sample.count(b"\n")
        encoding = code_pages.detect(sample, self.where, line)
        if encoding in code_pages.CODE_PAGES:  # a stray byte may come long before the first UTF-8
            self.data.raw.check = code_pages.MixtureCheck(encoding, self.where)
        return encoding

    def text(self, encoding: str) -> IO[str]:
        return io.TextIOWrapper(self.data, encoding, errors="surrogateescape", newline="")

    def whole(self) -> IO[bytes]:
        """Return a seekable copy, for formats that cannot stream."""
        if self.path:
            return self.path.open("rb")
        data = self.data.read(limits.DOCUMENT_BYTES + 1)
        if len(data) > limits.DOCUMENT_BYTES:
            raise InputError(
                f"{self.where}: over {limits.DOCUMENT_BYTES // limits.MB} MB cannot be read from a "
                "pipe or gzip. Unpack it to a file."
            )
        return io.BytesIO(data)


def _codec(given: str, where: str) -> str:
    try:
        name = codecs.lookup(given).name
        b"".decode(name) if name.startswith("utf") else b"a".decode(name)
    except LookupError:
        raise InputError(f"{where}: `{given}` is not an encoding. Use a name such as utf-8 or cp1252.") from None
    return "utf-8-sig" if name == "utf-8" else name


def _block(file: IO[bytes] | gzip.GzipFile) -> bytes:
    """Read a megabyte. If that may end inside a character, which would look like damage, read a little more."""
    data = file.read(HEAD_BYTES)
    return data if data[-1:].isascii() else data + file.read(1024)


@contextmanager
def open_stream(path: Path | None, where: str) -> Iterator[Stream]:
    """Open a file, or standard input for None. A failure while it is read becomes an InputError."""
    try:
        with path.open("rb") if path else open(sys.stdin.fileno(), "rb", closefd=False) as file:
            head = _block(file)
            raw = _PeekedStream(head, file, where)
            if head.startswith(b"\x1f\x8b"):
                unpacked = gzip.GzipFile(fileobj=io.BufferedReader(raw))
                head, path = _block(unpacked), None
                raw = _PeekedStream(head, unpacked, where, packed=raw)
            yield Stream(where, head, io.BufferedReader(raw, 1 << 16), path if path and path.is_file() else None)
    except (EOFError, zlib.error, gzip.BadGzipFile):
        raise InputError(f"{where}: the gzip file is cut short or damaged. Export it again.") from None
    except UnicodeError:
        raise InputError(
            f"{where}: the text is cut short, or is not in one encoding. If it is whole, {code_pages.REMEDY}."
        ) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{where}: cannot read it ({error.strerror}).") from None


def read_text(path: Path, encoding: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> str:
    """Return the whole text of a file from elsewhere, in the given encoding or else the detected one."""
    where, data = files.shown(path), files.read_bytes(path, limit)
    codec = _codec(encoding, where) if encoding else code_pages.detect(data, where)
    return encodings.decode(data, where, codec, code_pages.REMEDY)


def decoded_or_bad(line: str) -> str | BadRow:
    """Return the line, or a BadRow if some of its bytes did not decode."""
    if line.isascii() or not _UNDECODED.search(line):
        return line
    return BadRow("some bytes are not in the file's encoding; set `encoding:` or --encoding")


def lines(text: IO[str]) -> Iterator[str | BadRow]:
    """Yield each line, with its end. An overlong one is passed over without being held."""
    while line := text.readline(limits.ROW_BYTES):
        if len(line) < limits.ROW_BYTES:
            yield decoded_or_bad(line)
            continue
        while line and line[-1] not in "\r\n":
            line = text.readline(limits.MB)
        yield BadRow(TOO_LONG)
