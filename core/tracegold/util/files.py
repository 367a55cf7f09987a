"""Reads a project's files whole, and replaces them so that a crash leaves the old file or the new one."""

from __future__ import annotations

import codecs
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO

from tracegold.errors import InputError
from tracegold.util import limits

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


_WRITING = ContextVar("writing", default=frozenset[Path]())


def shown(path: Path) -> str:
    """Return a file's name for a message: relative to the working folder if it is inside it."""
    try:
        return str(path.absolute().relative_to(Path.cwd()))
    except (ValueError, OSError):
        return str(path)


def read_bytes(path: Path, limit: int = limits.DOCUMENT_BYTES) -> bytes:
    try:
        with path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            data = file.read(min(size or limit, limit) + 1)
    except OSError as error:
        raise InputError(f"cannot read it ({error.strerror}).", shown(path)) from None
    if len(data) > limit:
        raise InputError(f"larger than the limit of {limit // limits.MB} MB. Split it.", shown(path))
    return data


def read_text(path: Path) -> str:
    return decode(read_bytes(path), shown(path))


@contextmanager
def replacing(path: Path, mode: int | None = None) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` if the block succeeds, and is deleted if it raises.

    Writers of one path take turns, so the block may read the old file to make the new one. With no `mode`, the old
    file's permissions are kept.
    """
    target = path.resolve()
    # The name is fixed, so what a killed process left behind is reused and does not pile up.
    temporary = target.with_name(f".{target.name}.tmp")
    if temporary in (outer := _WRITING.get()) and not path.is_char_device():  # it would wait for itself
        raise InputError("two outputs would be written to this one file. Name a file for each.", shown(path))
    _WRITING.set(outer | {temporary})
    try:
        if path.is_char_device() or path.is_fifo():
            with path.open("wb") as stream:
                yield stream
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        with _locked(temporary, mode or 0o666):
            try:
                with temporary.open("wb") as file:
                    yield file
                    file.flush()
                    os.fsync(file.fileno())
                with suppress(FileNotFoundError):
                    temporary.chmod(mode or target.stat().st_mode)
                temporary.replace(target)
            except BaseException:
                temporary.unlink(missing_ok=True)
                raise
        _sync_folder(target.parent)
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write it ({error.strerror}). The file is as it was.", shown(path)) from None
    finally:
        _WRITING.set(outer)


@contextmanager
def _locked(path: Path, mode: int) -> Iterator[None]:
    """Make a file, and hold a lock on it. `filelock` would leave a second file beside every one that is written."""
    if sys.platform == "win32":  # it has no `flock`, and refuses to rename a file that another writer has open
        yield
        return
    import fcntl

    while True:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            with suppress(OSError):  # some network drives have no locks
                fcntl.flock(file, fcntl.LOCK_EX)
            try:  # the writer that was waited for has renamed or deleted the file
                is_current = os.path.samestat(os.fstat(file.fileno()), path.stat())
            except FileNotFoundError:
                continue
            if is_current:
                yield
                return


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def create(path: Path, content: str | bytes, mode: int | None = None) -> bool:
    """Write a file that is missing or empty, and return whether it was. Of two writers at once, the first wins."""
    if has_content(path):
        return False
    with replacing(path, mode) as file:
        is_new = not has_content(path)
        file.write((content.encode() if isinstance(content, str) else content) if is_new else read_bytes(path))
    return is_new


def has_content(path: Path) -> bool:
    return os.path.exists(path) and path.stat().st_size > 0


def ignored_folder(path: Path) -> Path:
    """Make a folder whose contents git ignores."""
    create(path / ".gitignore", "*\n!.gitignore\n" if path.name == "drafts" else "*\n")
    return path


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
