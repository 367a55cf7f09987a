"""Keeps a router's or a model's answers on disk, where no message can be read from them."""

from __future__ import annotations

import hashlib
import hmac
import json
import secrets
import sqlite3
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegold.errors import InputError
from tracegold.routing.router import Question
from tracegold.routing.routes import Route
from tracegold.util import files

_KEY_BYTES, _TAG_BYTES = 32, 16
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_TEMPORARY = ""
"""SQLite's name for a private database, which spills to disk as it grows and is gone when it is closed."""


class AnswerCache:
    """Finds an answer by a keyed digest of its question. With no `folder`, it lasts only until it is closed.

    A router may echo the message in its answer, so each answer is encrypted with a key that takes the message to make.
    Nothing that is wrong with the folder is an error: a damaged file is started again, and `is_kept` turns false if
    none can be written.
    """

    def __init__(self, folder: Path | None, *scope: str, name: str = "router") -> None:
        self._scope, self._lock = scope, threading.Lock()
        self._key = secrets.token_bytes(_KEY_BYTES)
        self._database: sqlite3.Connection | None = None
        self._paths: list[Path] = []
        """The files to try, in turn: the same one twice, since a damaged file is deleted."""
        if folder is not None:
            with suppress(InputError, OSError):
                self._key = _stored_key(files.ignored_folder(folder) / f"{name}.key", self._key)
                self._paths = [folder / f"{name}-answers.db"] * 2

    @property
    def is_kept(self) -> bool:
        return bool(self._paths)

    def digest(self, question: Question, purpose: str = "find") -> bytes:
        message, context = question
        text = json.dumps([purpose, self._scope, message, sorted(context or ())])
        return hmac.digest(self._key, text.encode(), "sha256")

    def get(self, question: Question) -> Route | None:
        answer = self.read(question)
        return None if answer is None else Route(frozenset(answer[0]), answer[1])

    def put(self, question: Question, route: Route) -> None:
        self.write(question, [sorted(route.categories), route.agent])

    def read(self, question: Question) -> Any:
        """Return the JSON value that was written for a question, or None."""
        row = self._execute("select cast(answer as blob) from answers where question = ?", self.digest(question))
        if row is None or row[0] is None:
            return None
        key, tag = self.digest(question, "encrypt"), row[0][:_TAG_BYTES]
        text = _masked(row[0][_TAG_BYTES:], key + tag)
        return json.loads(text) if tag == _tag(key, text) else None

    def write(self, question: Question, answer: Any) -> None:
        """Store an answer at once, so that an interruption does not lose it. Any thread may call this."""
        key, text = self.digest(question, "encrypt"), json.dumps(answer).encode()
        tag = _tag(key, text)
        self._execute("replace into answers values (?, ?)", self.digest(question), tag + _masked(text, key + tag))

    def close(self) -> None:
        with self._lock:
            self._disconnect()

    def _disconnect(self) -> None:
        if self._database:
            self._database.close()
            self._database = None

    def _execute(self, statement: str, *values: bytes) -> Any:
        with self._lock:
            while True:
                try:
                    return self._connected().execute(statement, values).fetchone()
                except sqlite3.Error as error:
                    self._disconnect()
                    if not self._paths:
                        return None
                    path = self._paths.pop()
                    if getattr(error, "sqlite_errorcode", 0) & 0xFF in _DAMAGE:
                        for suffix in ("", "-wal", "-shm"):
                            with suppress(OSError):
                                Path(f"{path}{suffix}").unlink()

    def _connected(self) -> sqlite3.Connection:
        if self._database is None:
            name = self._paths[-1] if self._paths else _TEMPORARY
            self._database = sqlite3.connect(name, isolation_level=None, check_same_thread=False)
            self._database.executescript(
                "pragma journal_mode = wal; pragma synchronous = normal;"
                "create table if not exists answers (question blob primary key, answer blob) without rowid"
            )
        return self._database


def _stored_key(path: Path, new: bytes) -> bytes:
    """Return the key in a file, after writing `new` there if it holds none."""
    if path.exists() and path.stat().st_size not in (0, _KEY_BYTES):
        path.unlink()
    files.create(path, new, 0o600)
    return files.read_bytes(path)


def _tag(key: bytes, text: bytes) -> bytes:
    """Return a digest that shows damage to an answer, and makes each answer's mask a different one."""
    return hmac.digest(key, text, "sha256")[:_TAG_BYTES]


def _masked(data: bytes, key: bytes) -> bytes:
    """Encrypt or decrypt, with SHAKE-256 as the key stream. The standard library has no cipher."""
    return bytes(a ^ b for a, b in zip(data, hashlib.shake_256(key).digest(len(data)), strict=True))
