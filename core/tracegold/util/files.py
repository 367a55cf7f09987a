"""Reading files whole, and replacing them so that a crash leaves the old file or the new one."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tracegold.errors import InputError
from tracegold.util import encodings, limits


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
    return encodings.decode(read_bytes(path), shown(path))


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """Yield a file that replaces `path` if the block succeeds, and is deleted if it raises.

    The temporary name is fixed, so what a killed process left behind is reused and does not pile up.
    Writers that may race hold a lock.
    """
    if path.is_char_device() or path.is_fifo():
        with path.open("wb") as stream:
            yield stream
        return
    target = path.resolve()
    temporary = target.with_name(f".{target.name}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with temporary.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        with suppress(FileNotFoundError):
            temporary.chmod(target.stat().st_mode)
        temporary.replace(target)
        _sync_folder(target.parent)
    except OSError as error:
        raise InputError(f"cannot write it ({error.strerror}). The file is as it was.", shown(path)) from None
    finally:
        with suppress(OSError):
            temporary.unlink()


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def ignored_folder(path: Path) -> Path:
    """Make a folder whose contents git ignores."""
    if not (path / ".gitignore").exists():
        try:
            path.mkdir(parents=True, exist_ok=True)
            (path / ".gitignore").write_text("*\n!.gitignore\n" if path.name == "drafts" else "*\n")
        except OSError as error:
            raise InputError(f"cannot create it ({error.strerror}).", shown(path)) from None
    return path


def _sync_folder(folder: Path) -> None:
    with suppress(OSError):  # Windows cannot open a folder
        handle = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(handle)
        finally:
            os.close(handle)
