"""Calls that cost money or time: each question is asked once, its answer is cached, and `max_calls` bounds them."""

from __future__ import annotations

import hashlib
import hmac
import inspect
import json
import secrets
import sqlite3
import threading
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Answer, Categories, Question, Route, Router, Unasked, as_route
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


_MOST_FAILURES = 10_000


class MeteredRouter(Router):
    """The count of calls is the project's, so a command uses this in one process only."""

    def __init__(self, project: Project, reference: str) -> None:
        super().__init__(project, reference)
        config = project.config.routing
        project.use("routing", "version")
        self._budget = project.router_budget
        self._is_concurrent |= config.live and config.concurrency > 1
        self.cache = AnswerCache(project.state_folder if config.version else None, reference, config.version or "")
        self._failures: dict[bytes, BaseException] = {}
        """They hold for this command only, so that the next one asks again."""
        self._is_remembering = True

    @property
    def calls_left(self) -> int | None:
        return self._budget.left

    def many(self, questions: Sequence[Question], with_agent: bool = False, side_by_side: bool = False) -> list[Answer]:
        """Return an answer for each question, asking only the new ones. Past `max_calls`, the answer is `Unasked`."""
        questions = list(map(self._as_seen, questions))
        known = {question: self._recall(question, with_agent) for question in dict.fromkeys(questions)}
        answers = {question: answer for question, answer in known.items() if answer is not None}
        new = [question for question in known if question not in answers]
        for question, answer in zip(new, self._spend(new, with_agent, side_by_side), strict=True):
            answers[question] = answer
            if not isinstance(answer, Route | Unasked) and len(self._failures) < _MOST_FAILURES:
                self._failures[self.cache.digest(question)] = answer
        return [answers[question] for question in questions]

    def probe(self, questions: Sequence[Question], side_by_side: bool) -> list[Answer]:
        """Ask afresh and keep nothing, since a remembered answer would hide a router whose answers vary."""
        self._is_remembering = False
        try:
            return self._spend(questions, False, side_by_side)
        finally:
            self._is_remembering = True

    def count_new(self, questions: Iterable[Question]) -> tuple[int, int]:
        """Return how many different questions there are, and how many of them have no cached answer."""
        different = new = 0
        with closing(sqlite3.connect("")) as seen:  # a temporary database, which keeps memory flat
            seen.execute("create table seen (question blob primary key) without rowid")
            for question in map(self._as_seen, questions):
                if seen.execute("insert or ignore into seen values (?)", [self.cache.digest(question)]).rowcount:
                    different += 1
                    new += self.cache.get(question) is None
        return different, new

    def close(self) -> None:
        super().close()
        self.cache.close()

    def _as_seen(self, question: Question) -> Question:
        """Return only what the router is given of a question."""
        return question[0], (question[1] or None) if self.takes_context else None

    def _recall(self, question: Question, with_agent: bool) -> Answer | None:
        if self._failures and (failure := self._failures.get(self.cache.digest(question))) is not None:
            return failure
        route = self.cache.get(question)
        try:
            return None if route is None else self._read(route, with_agent)
        except Exception as error:  # from the user's `select`
            return error.with_traceback(None)

    def _spend(self, questions: Sequence[Question], with_agent: bool, side_by_side: bool) -> list[Answer]:
        asked = questions[: self._budget.take(len(questions))]
        answers = super().many(asked, with_agent, side_by_side) if asked else []
        return answers + [Unasked()] * (len(questions) - len(asked))

    def _call(self, message: str, context: Categories | None) -> Any:
        answer = super()._call(message, context)
        if not self._is_remembering:
            return answer
        remember = self._remember_later if inspect.isawaitable(answer) else self._remember
        return remember((message, context), answer)

    def _remember(self, question: Question, answer: Any) -> Route:
        route = as_route(answer)
        self.cache.put(question, route)
        return route

    async def _remember_later(self, question: Question, answer: Awaitable[Any]) -> Route:
        return self._remember(question, await answer)


def router_for_logs(project: Project) -> Router | None:
    """Return the project's router for a pass over a log: metered if `live`, `version` or `max_calls` is set."""
    config = project.config.routing
    is_unset = ("routing", "max_calls") in project.unset  # its variable is missing, which must not mean "no limit"
    if config.router and (config.live or config.version or config.max_calls is not None or is_unset):
        return MeteredRouter(project, config.router)
    return Router.of(project)
