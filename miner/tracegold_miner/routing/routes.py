"""The routes of a log's rows: worked out once for each batch, and then counted and sampled."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from tracegold.paid_calls import MeteredRouter, router_for_logs
from tracegold.project import Project
from tracegold.router import Answer, Categories, Route, Router, ToolMap
from tracegold_miner.rows import Interaction
from tracegold_miner.scan.sample import MOST_KEYS, Sample, commonest

_LONGEST_EXAMPLE, _LONGEST_OPENING, _LONGEST_TRIED = 300, 500, 4000
_FEWEST_ANSWERS, _LEAST_KNOWN = 20, 0.3
_RIGHT_ROWS = 10_000


class BatchRoutes:
    """Asks the router about a batch of rows at most once, however many signals compare its answers."""

    def __init__(self, project: Project) -> None:
        suites = project.config.suites
        is_needed = any(suites[signal.suite].traits.uses_router for signal in project.config.signals)
        self.router = router_for_logs(project) if is_needed else None
        self._project = project
        self._fallbacks: dict[str, Router] = {}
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
        return list(self.router.many([(row.message, self.context(row)) for row in rows]))

    @property
    def answers(self) -> list[Answer | None]:
        """For each row of the batch. A row whose tools imply nothing cannot be judged, so it is not routed."""
        if self._answers is None:
            given = iter(self.route([row for row, implied in zip(self._rows, self.implied, strict=True) if implied]))
            self._answers = [next(given) if implied else None for implied in self.implied]
        return self._answers

    def caught_by_fallback(self, name: str) -> list[int]:
        """Return the batch's rows that the router has no answer for, and the suite's `semantic_task` routes rightly."""
        suite = self._project.suite(name)
        # The fallback's calls are not counted, so it is not asked where calls may cost money.
        if not suite.semantic_task or suite.is_live() or isinstance(self.router, MeteredRouter):
            return []
        if name not in self._fallbacks:
            self._fallbacks[name] = Router(self._project, suite.semantic_task, ("suites", name, "semantic_task"))
        missed = [n for n, answer in enumerate(self.answers) if type(answer) is Route and not answer.categories]
        questions = [(self._rows[n].message, self.context(self._rows[n])) for n in missed]
        answers = zip(missed, self._fallbacks[name].many(questions), strict=True)
        return [n for n, answer in answers if type(answer) is Route and answer.categories == self.implied[n]]

    @property
    def was_routed(self) -> bool:
        return self._answers is not None


class JudgedRow(NamedTuple):
    """A sampled row that has a route, and whose tools imply a category."""

    rank: int
    id: str
    message: str
    """Empty if it is too long to try a fix on."""
    implied: Categories
    routed: Categories
    context: Categories | None
    row: Interaction | None
    """Kept if the message is short enough to be an example."""
    opening: str
    is_usable: bool
    """False for a fragment, and for a row on which a signal raised."""

    @property
    def is_right(self) -> bool:
        return self.routed == self.implied

    @property
    def case(self) -> tuple[object, ...]:
        """What its repeats share."""
        return self.message, self.implied, self.routed, self.context


@dataclass
class RouteStats:
    """What a scan keeps of the router's answers."""

    routed: Counter[tuple[str, bool]] = field(default_factory=Counter)
    """(category, disagreed): usable rows whose tools imply the category. The category "" is all of them."""
    answered: Counter[Categories] = field(default_factory=Counter)
    """How often the router gave each route."""
    agents: set[Route] = field(default_factory=set)
    judged: Sample[JudgedRow] = field(default_factory=lambda: Sample(20_000))

    def count(self, rows: Sequence[Interaction], routes: BatchRoutes, usable: Sequence[bool]) -> None:
        """Add a batch, if a signal asked for its routes."""
        if not routes.was_routed:
            return
        for (answer, implied, is_usable), count in Counter(
            zip(routes.answers, routes.implied, usable, strict=True)
        ).items():
            if type(answer) is not Route:
                continue
            self.judged.seen += count
            self.answered[answer.categories] += count
            if answer.agent:
                self.agents.add(answer)
            if is_usable:
                for category in {"", *implied}:
                    self.routed[category, answer.categories != implied] += count
        for row, answer, implied, is_usable in zip(rows, routes.answers, routes.implied, usable, strict=True):
            rank = crc32((row.id + row.message).encode())
            if rank > self.judged.ceiling or type(answer) is not Route:
                continue
            message = row.message if len(row.message) <= _LONGEST_TRIED else ""
            example = row.without_answer() if len(row.message) <= _LONGEST_EXAMPLE else None
            opening, context = row.message[:_LONGEST_OPENING], routes.context(row)
            self.judged.add(
                JudgedRow(rank, row.id, message, implied, answer.categories, context, example, opening, is_usable)
            )

    def merge(self, later: RouteStats) -> None:
        self.routed.update(later.routed)
        self.answered.update(later.answered)
        self.agents |= later.agents
        self.judged.merge(later.judged)

    def trim(self) -> None:
        """Keep only the commonest routes, since a router may give endless ones."""
        self.answered = commonest(self.answered, sorted)
        if len(self.agents) > MOST_KEYS:
            ordered = sorted(self.agents, key=lambda route: (sorted(route.categories), route.agent))
            self.agents = set(ordered[:MOST_KEYS])

    def rightly_routed(self) -> list[JudgedRow]:
        """Return a fair sample of the usable rows whose route is right. `routed["", False]` counts them all."""
        return [row for row in self.judged.items() if row.is_usable and row.is_right][:_RIGHT_ROWS]

    def share_in(self, categories: Collection[str]) -> float:
        """Return the share of the router's answers that name one of these categories, or 1 if it gave too few."""
        answered = {route: count for route, count in self.answered.items() if route}
        total = sum(answered.values())
        known = sum(count for route, count in answered.items() if not route.isdisjoint(categories))
        return known / total if total >= _FEWEST_ANSWERS else 1

    def matches(self, categories: Collection[str]) -> bool:
        """Whether the router uses these names. If it does not, its "misroutes" are nonsense."""
        return self.share_in(categories) >= _LEAST_KNOWN
