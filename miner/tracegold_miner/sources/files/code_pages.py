"""Asking chardet for the encoding of a file from elsewhere, and refusing an answer that would be a guess."""

from __future__ import annotations

import logging
import re
from functools import cache

import chardet

from tracegold.errors import InputError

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
    return re.split("[\udc80-\udcff]", data.decode(errors="surrogateescape"), maxsplit=1)[0].count("\n")


@cache
def _warn_once(message: str) -> None:
    logging.getLogger("tracegold").warning(message)
