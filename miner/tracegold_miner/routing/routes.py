"""The routes of a batch of rows, worked out once for all the signals that compare them."""

from __future__ import annotations

import time
from collections.abc import Sequence
from functools import lru_cache

from tracegold.paid_calls import MeteredRouter, router_for_logs
from tracegold.project import Project
from tracegold.router import Answer, Categories, Question, Route, ToolMap
from tracegold_miner.rows import Interaction

_SLOW_CALL, _MOST_WATCHED = 0.01, 50_000


class BatchRoutes:
    def __init__(self, project: Project) -> None:
        suites = project.config.suites
        is_needed = any(suites[signal.suite].kind == "routing" for signal in project.config.signals)
        self.router = router_for_logs(project) if is_needed else None
        self._neutral = frozenset(project.config.routing.neutral_categories)
        self.implied_by_tools = lru_cache(10_000)(ToolMap(project.config.routing).implied)
        self.tool_names: list[tuple[str, ...]] = []
        self.implied: list[Categories] = []
        self._rows: Sequence[Interaction] = ()
        self._answers: list[Answer | None] | None = None
        self.slow_repeats = 0
        """How many slow calls put a question that this process had put before."""
        self._asked_slowly: set[int] = set()

    def begin(self, rows: Sequence[Interaction]) -> None:
        self._rows, self._answers = rows, None
        self.tool_names = [tuple([step.tool for step in row.tools]) for row in rows]
        self.implied = list(map(self.implied_by_tools, self.tool_names))

    def context(self, row: Interaction) -> Categories | None:
        """Return what the previous turn's tools implied, for a router that takes it."""
        if row.previous is None or self.router is None or not self.router.takes_context:
            return None
        return self.implied_by(row.previous) or None

    def implied_by(self, row: Interaction) -> Categories:
        return self.implied_by_tools(tuple([step.tool for step in row.tools]))

    def route(self, rows: Sequence[Interaction]) -> list[Answer | None]:
        """Return today's router's answers; with no router, what production recorded."""
        if self.router is None:
            return [None if row.route is None else Route(row.route - self._neutral) for row in rows]
        context = self.context if self.router.takes_context else None
        questions = [(row.message, context and context(row)) for row in rows]
        began = time.monotonic()
        answers = self.router.many(questions)
        is_slow = time.monotonic() - began > _SLOW_CALL * max(1, len(rows) / self.router.calls_at_once)
        if is_slow and not isinstance(self.router, MeteredRouter):
            self._count_repeats(questions)
        return list(answers)

    def _count_repeats(self, questions: Sequence[Question]) -> None:
        new = set(map(hash, questions)) - self._asked_slowly
        self.slow_repeats += len(questions) - len(new)
        if len(self._asked_slowly) < _MOST_WATCHED:
            self._asked_slowly |= new

    @property
    def answers(self) -> list[Answer | None]:
        """For each row of the batch. A row whose tools imply nothing cannot be judged, so it is not routed."""
        if self._answers is None:
            given = iter(self.route([row for row, implied in zip(self._rows, self.implied, strict=True) if implied]))
            self._answers = [next(given) if implied else None for implied in self.implied]
        return self._answers

    @property
    def was_routed(self) -> bool:
        return self._answers is not None
