"""Working out how a file's text was saved."""

from __future__ import annotations

import codecs
import re

from tracegold.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
# What other single-byte encodings turn into when they are read as Windows-1252: long runs of accents,
# symbols that prose does not use, a capital or a symbol in the middle of a word.
_NOT_WESTERN = re.compile(
    "[^\x00-\x7f]{4}|[\ufffdƒ†‡ˆ‰‹›˜ŽŠ¤¦¨¬¯³¹¸¼¾þÞðÐ]|[a-z][À-Þ‚„]|[A-Za-z][¡-³µ¶¹-¿“][a-z]|(?<![A-Za-z])[À-ÿ]{3}"
)


def detect(sample: bytes, where: str, remedy: str = "Save it as UTF-8.") -> str:
    """The encoding of a file that begins with `sample`: Unicode, or Windows-1252 where that reads as Western text."""
    for mark, name in _MARKS:
        if sample.startswith(mark):
            return name
    head = sample[:400]
    if head.count(0) > len(head) // 4:
        return "utf-16-le" if head[1::2].count(0) > head[0::2].count(0) else "utf-16-be"
    as_utf8 = codecs.getincrementaldecoder("utf-8")("replace").decode(sample)
    damaged = as_utf8.count("\ufffd") - sample.count("\ufffd".encode())
    whole = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - damaged
    if whole >= damaged:
        return "utf-8"
    if _NOT_WESTERN.search(sample.decode("cp1252", "replace")):
        raise InputError(f"the text is not UTF-8, and its encoding cannot be told. {remedy}", where)
    return "cp1252"


def decode(data: bytes, where: str) -> str:
    """A whole file's text, without its byte-order mark."""
    try:
        return data.decode(detect(data + b"\n" if len(data) % 2 else data + b"\n\n", where))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("some bytes are not text. Save the file as UTF-8.", where, line) from None
