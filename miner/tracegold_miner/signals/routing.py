"""The signals that are about routes: `routing`, `sample` and `rephrase`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from tracegold.project import Project
from tracegold.routing.router import Answer, Router
from tracegold.routing.routes import Categories, Route, ToolMap
from tracegold_miner.language.vocabulary import content_words, similarity
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import Scan, Verdict

_CORRECTION = re.compile(
    r"\W*(?:(?:no+|nope|sorry|wait)\W+(?:i (?:meant|mean|said|asked|want)|not )|i (?:meant|said|asked)\b"
    r"|that'?s (?:wrong|not what)|not what i|wrong\b)",
    re.IGNORECASE,
)
_MOVES_ON = re.compile(
    r"\W*(?:(?:ok|okay|great|good|perfect|and)\W+)?(?:now|also|then|next,|thanks|thank you)(?!\w)", re.IGNORECASE
)


class Routes:
    """What a batch's tools imply and how its rows are routed, worked out once for all the signals."""

    def __init__(self, project: Project, router: Router | None) -> None:
        self.router = router
        self._neutral = frozenset(project.config.routing.neutral_categories)
        self._implied = lru_cache(10_000)(ToolMap(project.config.routing).implied)
        self.tool_names: list[tuple[str, ...]] = []
        self.implied: list[Categories] = []
        self._rows: Sequence[Interaction] = ()
        self._answers: list[Answer | None] | None = None

    def begin(self, rows: Sequence[Interaction]) -> None:
        self._rows, self._answers = rows, None
        self.tool_names = [tuple([step.tool for step in row.tools]) for row in rows]
        self.implied = list(map(self._implied, self.tool_names))

    def context(self, row: Interaction) -> Categories | None:
        """What the previous turn's tools implied, for a router that takes it."""
        if row.previous is None or self.router is None or not self.router.takes_context:
            return None
        return self.implied_by(row.previous) or None

    def implied_by(self, row: Interaction) -> Categories:
        return self._implied(tuple([step.tool for step in row.tools]))

    def route(self, rows: Sequence[Interaction]) -> list[Answer | None]:
        """Today's router's answers; with no router, what production recorded."""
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


def _listed(categories: Categories) -> str:
    return " and ".join(sorted(categories))


@lru_cache(10_000)
def _disagreements(routed: Categories, implied: Categories) -> tuple[Finding, ...]:
    expected, observed = {"categories": sorted(implied)}, {"categories": sorted(routed)}
    why = f"the tools that ran belong to {_listed(implied)}"
    wrong = [
        *(("extra", name) for name in sorted(routed - implied)),
        *(("missed", name) for name in sorted(implied - routed)),
    ]
    return tuple(Finding(kind, name, expected, observed, why) for kind, name in wrong)


@lru_cache(10_000)
def _agreement(routed: Categories, implied: Categories) -> tuple[Finding, ...]:
    route = {"categories": sorted(implied)}
    finding = Finding("sample", _listed(implied), route, route, "the route and the tools agree", is_fault=False)
    return (finding,) if routed == implied else ()


def _scan(routes: Routes, compare: Callable[[Categories, Categories], Verdict]) -> Scan:
    def scan(_rows: Sequence[Interaction]) -> list[Verdict]:
        pairs = zip(routes.answers, routes.implied, strict=True)
        return [compare(answer[0], implied) if isinstance(answer, Route) else answer for answer, implied in pairs]

    return scan


def routing(routes: Routes) -> Scan:
    """The route differs from the categories that the tools imply."""
    return _scan(routes, _disagreements)


def sample(routes: Routes) -> Scan:
    """The route is right. A row where it is wrong is not this signal's to judge."""
    return _scan(routes, lambda routed, implied: _agreement(routed, implied) or None)


def rephrase(routes: Routes, within: float, is_fragment: Callable[[Interaction], bool]) -> Scan:
    """The user asks again or corrects the agent, and the first try was not routed where the second one's tools point.

    The case is the first try, since that is the one which went wrong.
    """

    def retried(row: Interaction, implied: Categories) -> Interaction | None:
        first = row.previous
        if first is None or not implied or routes.implied_by(first) == implied:
            return None
        if row.time and first.time and (row.time - first.time).total_seconds() > within:
            return None
        repeats = similarity(content_words(row.message[:500]), content_words(first.message[:500])) >= 0.5
        repeats = repeats and not (first.tools and _MOVES_ON.match(row.message))  # the next step in the same matter
        answered = (first.response or "").rstrip().endswith("?") and not repeats  # the agent asked, and was told
        return (
            first if (repeats or _CORRECTION.match(row.message)) and not answered and not is_fragment(first) else None
        )

    def scan(rows: Sequence[Interaction]) -> list[Verdict]:
        verdicts: list[Verdict] = [
            () if row.previous and implied else None for row, implied in zip(rows, routes.implied, strict=True)
        ]
        firsts = {n: first for n, row in enumerate(rows) if (first := retried(row, routes.implied[n]))}
        for (index, first), answer in zip(firsts.items(), routes.route(list(firsts.values())), strict=True):
            wanted = routes.implied[index]
            routed = answer.categories if isinstance(answer, Route) else routes.implied_by(first)
            if isinstance(answer, BaseException):
                verdicts[index] = answer
            elif routed != wanted:
                why = f"the user tried again, and then the tools of {_listed(wanted)} ran"
                expected, observed = {"categories": sorted(wanted)}, {"categories": sorted(routed)}
                verdicts[index] = [
                    Finding("rephrased", _listed(wanted), expected, observed, why, {"message": first.message})
                ]
        return verdicts

    return scan
