"""The routes of a batch of rows, worked out once for all the signals that compare them."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from tracegold.project import Project
from tracegold.routing.router import Answer, Router
from tracegold.routing.routes import Categories, Route, ToolMap
from tracegold_miner.model.interaction import Interaction


class BatchRoutes:
    def __init__(self, project: Project) -> None:
        suites = project.config.suites
        is_needed = any(suites[signal.suite].kind == "routing" for signal in project.config.signals)
        self.router = Router.of(project) if is_needed else None
        self._neutral = frozenset(project.config.routing.neutral_categories)
        self.implied_by_tools = lru_cache(10_000)(ToolMap(project.config.routing).implied)
        self.tool_names: list[tuple[str, ...]] = []
        self.implied: list[Categories] = []
        self._rows: Sequence[Interaction] = ()
        self._answers: list[Answer | None] | None = None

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
        return list(self.router.many([(row.message, context and context(row)) for row in rows]))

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
