"""Routes, and calls to the user's router: sync or async, with or without context, and with a time limit."""

from __future__ import annotations

import asyncio
import fnmatch
import inspect
import re
import signal
import threading
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from enum import Enum
from functools import lru_cache
from types import FrameType
from typing import Any, NamedTuple

from tracegold.config import RoutingConfig
from tracegold.project import Project
from tracegold.usercode import calling
from tracegold.usercode.provider_guard import UndeclaredGuard
from tracegold.util.text import matches_any
from tracegold.util.values import KeyPath

Categories = frozenset[str]


class Route(NamedTuple):
    categories: Categories
    agent: str | None = None


def name_of(value: Any) -> str:
    """Return the name of a category or an agent, which may be a string, an enum member, or an object with `.name`."""
    if isinstance(value, Enum):
        return value.value if isinstance(value.value, str) else value.name
    name = value if isinstance(value, str) else getattr(value, "name", None)
    if not isinstance(name, str):
        raise TypeError(f"a {type(value).__name__} cannot name a category or an agent")
    return name


def as_route(answer: Any) -> Route:
    """Read any of the forms that a router may answer in. Raises TypeError for anything else."""
    agent = None
    if isinstance(answer, Mapping):
        if "categories" not in answer:
            raise TypeError("the router's answer has no `categories`")
        answer, agent = answer["categories"], answer.get("agent")
    elif hasattr(answer, "categories"):
        answer, agent = answer.categories, getattr(answer, "agent", None)
    if agent is not None:
        agent = name_of(agent)
    if isinstance(answer, str | Enum) or not isinstance(answer, Iterable):
        answer = () if answer is None or answer == "" else (answer,)
    return _shared_route(agent, *map(name_of, answer))


@lru_cache(10_000)
def _shared_route(agent: str | None, *categories: str) -> Route:
    """Return one object for equal routes. A log has few, and shared ones are quicker to compare and pickle."""
    return Route(frozenset(categories), agent)


class ToolMap:
    """Which tools imply which categories."""

    def __init__(self, config: RoutingConfig) -> None:
        self._neutral_tools = config.neutral_tools
        self._neutral = frozenset(config.neutral_categories)
        self._patterns = {
            category: re.compile("|".join(map(fnmatch.translate, globs)))
            for category, globs in config.categories.items()
            if globs
        }

    def _claims(self, tool: str) -> set[str]:
        return {category for category, pattern in self._patterns.items() if pattern.match(tool)}

    def implied(self, tools: Iterable[str]) -> Categories:
        claims = (self._claims(tool) for tool in tools if not matches_any(tool, self._neutral_tools))
        return frozenset().union(*claims) - self._neutral

    def is_unclaimed(self, tool: str) -> bool:
        return not self._claims(tool) and not matches_any(tool, self._neutral_tools)


Question = tuple[str, Categories | None]
Answer = Route | BaseException
_GIVE_UP_AFTER = 5


class Unasked(Exception):
    """Stands for the answer to a question that was not put, because the calls allowed had all been made.

    A signal may give it a message, which names the limit and is shown. With none, the limit is the router's.
    """


class _Overdue(BaseException):
    """Not an Exception, so that a router's own `except Exception` cannot swallow it."""


class Router:
    def __init__(self, project: Project, reference: str, place: KeyPath = ("routing", "router")) -> None:
        config = project.config.routing
        self._project, self._place = project, place
        self._function = project.function(reference, *place)
        self._select = project.function(config.select, "routing", "select") if config.select else None
        self._neutral = frozenset(config.neutral_categories)
        self._timeout, self._concurrency = config.timeout, config.concurrency
        self._runner: asyncio.Runner | None = None
        self._thread = calling.CallThread()
        self._timeouts_in_a_row = 0
        self.takes_context = calling.takes_second_argument(self._function)
        self.is_async = calling.is_async(self._function)
        self._is_concurrent = self.is_async
        self._guard = UndeclaredGuard(project, ("routing",), is_declared="live" in config.model_fields_set)

    @classmethod
    def of(cls, project: Project) -> Router | None:
        reference = project.config.routing.router
        return cls(project, reference) if reference else None

    @property
    def calls_left(self) -> int | None:
        """None where there is no limit."""
        return None

    @property
    def calls_at_once(self) -> int:
        return self._concurrency if self._is_concurrent else 1

    def agent_for(self, categories: Categories) -> str | None:
        """Return the agent that `select` picks for these categories."""
        with self._guard.watching():
            return self._selected(categories)

    def _selected(self, categories: Categories) -> str | None:
        self._guard.raise_if_refused()
        chosen = self._select(set(categories)) if self._select else None
        if inspect.iscoroutine(chosen):
            chosen = calling.run_to_end(chosen)
        return None if chosen is None else name_of(chosen)

    def _call(self, message: str, context: Categories | None) -> Any:
        self._guard.raise_if_refused()
        if self.takes_context:
            return self._function(message, set(context) if context else None)
        return self._function(message)

    def _read(self, answer: Any, with_agent: bool) -> Route:
        route = as_route(answer)
        if with_agent and route.agent is None and self._select:
            route = Route(route.categories, self._selected(route.categories))
        return Route(route.categories - self._neutral, route.agent) if self._neutral else route

    async def ask(self, question: Question, with_agent: bool = False, alone: bool = False) -> Route:
        """Return one answer, from inside an event loop.

        If no other call runs beside it (`alone`), a sync router stays on one thread, so it may keep a connection.
        """
        if alone and not self.is_async:
            answer = self._thread.call(self._timeout, self._call, *question)
            return self._read(await answer if inspect.iscoroutine(answer) else answer, with_agent)
        async with asyncio.timeout(self._timeout):
            answer = self._call(*question) if self.is_async else await calling.call(self._call, *question)
            return self._read(await answer if inspect.isawaitable(answer) else answer, with_agent)

    def many(self, questions: Sequence[Question], with_agent: bool = False, side_by_side: bool = False) -> list[Answer]:
        """Return each question's answer, or the exception that was raised in its place."""
        with self._guard.watching():
            return self._many(questions, with_agent, side_by_side)

    def _many(self, questions: Sequence[Question], with_agent: bool, side_by_side: bool) -> list[Answer]:
        if self._is_concurrent or side_by_side:
            if calling.loop_is_running():
                return calling.run_to_end(self._gather(questions, with_agent))
            self._runner = self._runner or asyncio.Runner()  # one loop, since a router may hold connections
            return self._runner.run(self._gather(questions, with_agent))
        answers: list[Answer] = []
        on_main = hasattr(signal, "setitimer") and threading.current_thread() is threading.main_thread()
        while len(answers) < len(questions):
            before = len(answers)
            (self._under_alarm if on_main else self._on_thread)(questions, answers, with_agent)
            if len(answers) > before:
                self._timeouts_in_a_row = 0
            if len(answers) < len(questions):
                answers.append(self._timed_out())
        return answers

    def probe(self, questions: Sequence[Question], side_by_side: bool) -> list[Answer]:
        """Return the answers to an experiment's questions. Each is a real call, even where answers are cached."""
        return self.many(questions, side_by_side=side_by_side)

    def close(self) -> None:
        if self._runner:
            self._runner.close()
            self._runner = None

    def _timed_out(self) -> TimeoutError:
        self._timeouts_in_a_row += 1
        if self._timeouts_in_a_row >= _GIVE_UP_AFTER * self.calls_at_once:
            problem = (
                f"{self._timeouts_in_a_row} calls in a row took over {self._timeout:g} s. Raise `routing.timeout`."
            )
            raise self._project.error(self._place, problem)
        return TimeoutError()

    def _answer(self, question: Question, with_agent: bool) -> Answer:
        try:
            answer = self._call(*question)
            return self._read(calling.run_to_end(answer) if inspect.iscoroutine(answer) else answer, with_agent)
        except (Exception, SystemExit) as error:
            return error.with_traceback(None)

    def _under_alarm(self, questions: Sequence[Question], answers: list[Answer], with_agent: bool) -> None:
        """Append answers until a call is overdue. A repeating timer adds no cost to a call, and can stop a regex.

        A pool with a timeout for each task (pebble) took about 700 µs a call, where a keyword router takes 10 µs.
        """
        seen, stalled = -1, 0

        def tick(_number: int, _frame: FrameType | None) -> None:
            nonlocal seen, stalled
            seen, stalled = len(answers), stalled + 1 if len(answers) == seen else 0
            if stalled >= 4:
                raise _Overdue

        handler = signal.signal(signal.SIGALRM, tick)
        timer = signal.setitimer(signal.ITIMER_REAL, self._timeout / 4, self._timeout / 4)
        try:
            for question in questions[len(answers) :]:
                answers.append(self._answer(question, with_agent))
        except _Overdue:
            pass
        finally:
            signal.setitimer(signal.ITIMER_REAL, *timer)
            signal.signal(signal.SIGALRM, handler)

    def _on_thread(self, questions: Sequence[Question], answers: list[Answer], with_agent: bool) -> None:
        """Do the same where there are no signals, on the thread that `ask` uses."""
        with suppress(TimeoutError):
            for question in questions[len(answers) :]:
                answers.append(self._thread.call(self._timeout, self._answer, question, with_agent))

    async def _gather(self, questions: Sequence[Question], with_agent: bool) -> list[Answer]:
        async def answer(question: Question) -> Answer:
            try:
                route = await self.ask(question, with_agent)
            except TimeoutError:
                return self._timed_out()
            except (Exception, SystemExit) as error:
                return error.with_traceback(None)
            self._timeouts_in_a_row = 0
            return route

        return await calling.call_many(answer, questions, self._concurrency)
