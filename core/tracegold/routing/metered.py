"""Calls a router that costs money or time: once for each question, and no more often than `max_calls`."""

from __future__ import annotations

import inspect
import sqlite3
from collections.abc import Awaitable, Iterable, Sequence
from contextlib import closing
from typing import Any

from tracegold.project import Project
from tracegold.routing.cache import AnswerCache
from tracegold.routing.router import Answer, Question, Router, Unasked
from tracegold.routing.routes import Categories, Route, as_route

_MOST_FAILURES = 10_000


def take_calls(project: Project, wanted: int) -> int:
    """Return how many of these calls to the router `max_calls` still allows the command, and count them as made."""
    project.use("routing", "max_calls")
    most = project.config.routing.max_calls
    taken = wanted if most is None else min(wanted, most - project.router_calls)
    project.router_calls += taken
    return taken


class MeteredRouter(Router):
    """The count of calls is the project's, so a command uses this in one process only."""

    def __init__(self, project: Project, reference: str) -> None:
        super().__init__(project, reference)
        config = project.config.routing
        for key in ("version", "max_calls"):
            project.use("routing", key)
        self._is_concurrent |= config.live and config.concurrency > 1
        self.cache = AnswerCache(project.state_folder if config.version else None, reference, config.version or "")
        self._failures: dict[bytes, BaseException] = {}
        """They hold for this command only, so that the next one asks again."""
        self._is_remembering = True

    @property
    def calls_left(self) -> int | None:
        most = self._project.config.routing.max_calls
        return None if most is None else most - self._project.router_calls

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
        asked = questions[: take_calls(self._project, len(questions))]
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
