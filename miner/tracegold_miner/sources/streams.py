"""Opens a file or standard input as lines of text, gzipped or not. An encoding that would be a guess is refused."""

from __future__ import annotations

import codecs
import gzip
import io
import logging
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import IO, Any, AnyStr

import chardet

from tracegold.errors import InputError
from tracegold.util import files, limits
from tracegold_miner.sources.cells import BadRow

REMEDY = "name the file's encoding, such as utf-8 or cp1252, with `encoding:` on the source or with --encoding"
# Unicode, and the code pages in which Windows and Excel save text. With every encoding that it knows as a
# candidate, chardet takes short Western files for rare ones, such as ISO 8859-4.
_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_DOUBLE_BYTE = ("cp932", "gb18030", "cp949")
CODE_PAGES = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp1255", "cp1256", *_DOUBLE_BYTE)
# These read the same in every candidate, and would outvote the rest: 60 English lines hide a Polish one.
_ASCII = rb"[\x01-\x09\x0b-\x7f]"
_ASCII_STRETCHES = re.compile(rb"^%s*+(?:\n|\Z)|(?<=%s{60})%s{60,}(?=%s{60})" % ((_ASCII,) * 4), re.MULTILINE)
_BYTES_SHOWN = 4000
"""Enough to tell. Past them, a damaged byte in a UTF-8 log costs only its row."""
_LEAD = 1.1
"""How many times the score of any other reading the best one needs. Wrong readings were seen to lead by 1.07."""
_CUT_CHARACTER = re.compile(rb"[\xc2-\xc5\xe2\xf0][\x80-\xbf]{0,2}")
"""What a cut leaves of an accented Latin letter, a quotation mark or an emoji in UTF-8."""
_ASCII_BYTES = bytes(range(128))
_UNDECODED = re.compile("[\udc80-\udcff]")
_SAMPLED_BLOCKS = 64


def detect(data: bytes, where: str, first_line: int = 1) -> str:
    """Return the encoding of some lines of a file. Raises if they are too few or too damaged to tell."""
    sample = _ASCII_STRETCHES.sub(b"", data)
    best, *others = chardet.detect_all(
        sample,
        ignore_threshold=True,
        max_bytes=_BYTES_SHOWN,
        include_encodings=_UNICODE + CODE_PAGES,
        no_match_encoding="utf-8",
        compat_names=False,
    )
    encoding = best["encoding"] or "utf-8"  # None means binary, which the caller's parser refuses
    if encoding not in CODE_PAGES:
        return encoding
    MixtureCheck(encoding, where, first_line)(data)
    close = [each["encoding"] or encoding for each in others if each["confidence"] * _LEAD >= best["confidence"]]
    readings = {sample.decode(name, "replace") for name in (encoding, *close)}
    if len(readings) > 1 or _CUT_CHARACTER.fullmatch(data.translate(None, _ASCII_BYTES)):
        problem = f"this is not UTF-8, and there is too little to tell what it is. Save it as UTF-8, or {REMEDY}."
        raise InputError(problem, where, first_line + _lines_before_damage(data))
    _warn_once(f"{where}: not UTF-8, so it is read as {encoding}. If its letters look wrong, {REMEDY}.")
    return encoding


class MixtureCheck:
    """Is shown a file piece by piece, and raises once too much of it is UTF-8 for it to be in a code page.

    One damaged byte makes chardet rule UTF-8 out, and its score for what it names instead can be as high as a true one.
    """

    def __init__(self, code_page: str, where: str, first_line: int = 1) -> None:
        self._where, self._line = where, first_line
        self._chance = 0.6 if code_page in _DOUBLE_BYTE else 0.15
        """The most of its non-ASCII bytes that text in the code page has in UTF-8's patterns."""
        self._in_utf_8 = self._in_all = self._damaged_line = 0

    def __call__(self, data: bytes) -> None:
        in_all = len(data.translate(None, _ASCII_BYTES))
        in_utf_8 = len(data.decode(errors="ignore").encode().translate(None, _ASCII_BYTES))
        if in_utf_8 < in_all and not self._damaged_line:
            self._damaged_line = self._line + _lines_before_damage(data)
        self._line += data.count(b"\n")
        self._in_all, self._in_utf_8 = self._in_all + in_all, self._in_utf_8 + in_utf_8
        if self._in_utf_8 > self._in_all * self._chance:
            raise InputError(
                "some bytes here are not UTF-8, though other text in the file is. To pass over such rows, set "
                "`encoding: utf-8` on the source, or pass --encoding utf-8. If it is in another encoding, name that.",
                self._where,
                self._damaged_line,
            )


def _lines_before_damage(data: bytes) -> int:
    return _UNDECODED.split(data.decode(errors="surrogateescape"), maxsplit=1)[0].count("\n")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("tracegold").warning(message)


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
        encoding = detect(sample, self.where, line)
        if encoding in CODE_PAGES:  # a stray byte may come long before the first UTF-8
            self.data.raw.check = MixtureCheck(encoding, self.where)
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
    data = file.read(limits.MB)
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
            f"{where}: the text is cut short, or is not in one encoding. If it is whole, {REMEDY}."
        ) from None
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"{where}: cannot read it ({error.strerror}).") from None


def read_text(path: Path, encoding: str | None = None, limit: int = limits.DOCUMENT_BYTES) -> str:
    """Return the whole text of a file from elsewhere, in the given encoding or else the detected one."""
    where, data = files.shown(path), files.read_bytes(path, limit)
    codec = _codec(encoding, where) if encoding else detect(data, where)
    return files.decode(data, where, codec, REMEDY)


def decoded_or_bad(line: str | bytes | BadRow) -> str | BadRow:
    """Return the line as text, or a BadRow if some of its bytes did not decode. Bytes are UTF-8."""
    line = line.decode(errors="surrogateescape") if isinstance(line, bytes) else line
    if isinstance(line, BadRow) or line.isascii() or not _UNDECODED.search(line):
        return line
    return BadRow("some bytes are not in the file's encoding; set `encoding:` or --encoding")


def sized_lines(file: IO[AnyStr], limit: int) -> Iterator[tuple[AnyStr | BadRow, int]]:
    """Yield each line, with its end, and its length. One that reaches `limit` is passed over without being held."""
    while line := file.readline(limit):
        size = len(line)
        if size < limit:
            yield line, size
            continue
        while line and line[-1:] not in ("\r", "\n", b"\n"):
            size += len(line := file.readline(limits.MB))
        yield BadRow(f"the row is over {limit // limits.MB} MB"), size
