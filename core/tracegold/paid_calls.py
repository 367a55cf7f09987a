"""Calls that cost money or time: each question is asked once, its answer is cached, and `max_calls` bounds them."""

from __future__ import annotations

import hmac
import inspect
import json
import re
import secrets
import sqlite3
import threading
import unicodedata
from collections.abc import Awaitable, Iterable, Iterator, Sequence
from contextlib import closing, nullcontext, suppress
from pathlib import Path
from typing import Any

from tracegold.config import Config
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Answer, Categories, Question, Route, Router, Unasked, as_route
from tracegold.util import files

_KEY_BYTES = 32
_IDENTIFIER = re.compile(r"[A-Za-z][A-Za-z0-9_.-]{0,39}")
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
_TEMPORARY = ""
"""SQLite's name for a private database, which spills to disk as it grows and is gone when it is closed."""


class AnswerCache:
    """Finds an answer by a keyed digest of its question. With no `folder`, it lasts only until it is closed.

    An answer is stored as it is given, so it must hold no log text.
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

    def digest(self, question: Question) -> bytes:
        message, context = question
        text = json.dumps([self._scope, message, sorted(context or ())])
        return hmac.digest(self._key, text.encode(), "sha256")

    def read(self, question: Question) -> Any:
        """Return the JSON value that was written for a question, or None."""
        row = self._execute("select cast(answer as blob) from answers where question = ?", self.digest(question))
        try:
            return json.loads(row[0])
        except (TypeError, ValueError):  # there is none, or it is damaged
            return None

    def write(self, question: Question, answer: Any) -> None:
        """Store an answer at once, so that an interruption does not lose it. Any thread may call this."""
        self._execute("replace into answers values (?, ?)", self.digest(question), json.dumps(answer).encode())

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


class RouteCache(AnswerCache):
    """Stores each name in a route as a keyed digest too, since a router may echo the message in its answer.

    The name itself is stored only once the router has given it for a message that it cannot have been copied from.
    Any other is known only if the config lists it, or the router has given it in this command.
    """

    def __init__(self, folder: Path | None, config: Config, *scope: str) -> None:
        super().__init__(folder, *scope)
        dimensions = [each for suite in config.suites.values() for each in suite.dimensions.items()]
        # `impact` treats a classifier as a router, whose categories are written `dimension=label`.
        labels = [f"{name}={label}" for name, dimension in dimensions for label in dimension.labels]
        listed = [*config.routing.categories, *config.routing.neutral_categories, *labels]
        self._names = {self._name_digest(name): name for name in listed}
        self._listed_words = set(_words(" ".join(listed)))

    def put(self, question: Question, route: Route) -> None:
        message = question[0]
        categories = sorted(self._put_name(name, message) for name in route.categories)
        agent = None if route.agent is None else self._put_name(route.agent, message)
        self.write(question, {"categories": categories, "agent": agent})

    def get(self, question: Question) -> Route | None:
        stored = self.read(question)
        try:
            agent = None if stored["agent"] is None else self._get_name(stored["agent"])
            return Route(frozenset(map(self._get_name, stored["categories"])), agent)
        except (TypeError, KeyError):  # there is none, it is damaged, or a name in it is not known yet
            return None

    def with_unknown_names(self, questions: Iterable[Question]) -> Iterator[Question]:
        """Yield the questions whose stored answers cannot be read yet. Ask each at once, and few will follow it."""
        return (each for each in questions if self.get(each) is None and self.read(each) is not None)

    def _name_digest(self, name: str) -> str:
        return hmac.digest(self._key, json.dumps(name).encode(), "sha256")[:12].hex()

    def _put_name(self, name: str, message: str) -> str:
        digest = self._name_digest(name)
        self._names[digest] = name
        letters = "".join(_words(message))
        is_echo = any(word in letters for word in _words(name) if word not in self._listed_words)
        if _IDENTIFIER.fullmatch(name) and not is_echo:
            self.write((digest, None), {"name": name})
        return digest

    def _get_name(self, digest: str) -> str:
        if digest not in self._names:
            self._names[digest] = self.read((digest, None))["name"]
        return self._names[digest]


def _words(text: str) -> list[str]:
    """Split a name or a message into words and numbers, without case or accents. `taxiAgent` is two words."""
    unaccented = unicodedata.normalize("NFKD", text).encode("ascii", "ignore").decode()
    return [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", unaccented)]


_MOST_FAILURES = 10_000


class MeteredRouter(Router):
    """A router with a cache and a budget. The budget is not shared between processes, so use it in only one."""

    def __init__(self, project: Project, reference: str) -> None:
        super().__init__(project, reference)
        config = project.config.routing
        project.use("routing", "version")
        self._budget = project.router_budget
        self._is_concurrent |= config.live and config.concurrency > 1
        folder = project.state_folder if config.version else None
        self.cache = RouteCache(folder, project.config, reference, config.version or "")
        self._failures: dict[bytes, BaseException] = {}
        """Failures are remembered only for this command, so that the next one asks again."""
        self._is_remembering = True

    @property
    def calls_left(self) -> int | None:
        return self._budget.left

    def many(self, questions: Sequence[Question], with_agent: bool = False, side_by_side: bool = False) -> list[Answer]:
        """Return an answer for each question, asking only the new ones. Past `max_calls`, the answer is `Unasked`."""
        questions = list(map(self._as_seen, questions))
        for question in self.cache.with_unknown_names(dict.fromkeys(questions)):
            self._answer_all([question], with_agent, side_by_side)
        return self._answer_all(questions, with_agent, side_by_side)

    def _answer_all(self, questions: Sequence[Question], with_agent: bool, side_by_side: bool) -> list[Answer]:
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
                    new += self.cache.read(question) is None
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
            with self._guard.watching() if route and with_agent else nullcontext():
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
        self._guard.raise_if_refused()  # what a router answers without its model must not be kept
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
