"""Turning the bytes of a project's own file into text. Nothing is guessed, since the text may be written back."""

from __future__ import annotations

import codecs

from tracegold.errors import InputError

# UTF-32 comes first, since its little-endian mark begins with that of UTF-16.
_MARKS = {"utf-32": (codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-16": (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)}


def decode(data: bytes, where: str, encoding: str | None = None, remedy: str = "save the file as UTF-8") -> str:
    """Return a whole file's text. With no `encoding` it is UTF-8, or what its byte-order mark says."""
    encoding = encoding or next((name for name, marks in _MARKS.items() if data.startswith(marks)), "utf-8-sig")
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        line = error.object[: error.start].decode(encoding, "replace").count("\n") + 1
        name = encoding.removesuffix("-sig").upper()
        raise InputError(f"some bytes here are not {name}. Correct the line, or {remedy}.", where, line) from None
