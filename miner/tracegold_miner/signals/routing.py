"""The `routing` signal: the route differs from the categories that the tools imply."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import lru_cache

from tracegold.routing.routes import Categories, Route
from tracegold_miner.model.finding import Finding, Misroute
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import BaseSignal, SignalContext, SignalSettings, Verdict


def listed(categories: Categories) -> str:
    return " and ".join(sorted(categories))


class RouteSignal(BaseSignal):
    """The base of the signals that compare a route with the tools that ran."""

    suites = ("routing",)

    def __init__(self, settings: SignalSettings, context: SignalContext) -> None:
        super().__init__(settings, context)
        if not context.project.config.routing.categories:
            problem = f"the `{settings.kind}` signal needs `routing.categories`, such as {{email: [email_*]}}."
            raise context.project.error(("signals",), problem)

    def compare_routes(self, compare: Callable[[Categories, Categories], Verdict]) -> list[Verdict]:
        """Call `compare(routed, implied)` for each row of the batch that has both."""
        pairs = zip(self.context.routes.answers, self.context.routes.implied, strict=True)
        return [compare(answer[0], implied) if isinstance(answer, Route) else answer for answer, implied in pairs]


class RoutingSignal(RouteSignal):
    finds_misroutes = True
    descriptions = {
        Misroute.EXTRA: "routed here wrongly; no trigger found",
        Misroute.MISSED: "missed; these have nothing in common",
    }

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        return self.compare_routes(_misroutes)


@lru_cache(10_000)
def _misroutes(routed: Categories, implied: Categories) -> tuple[Finding, ...]:
    expected, observed = {"categories": sorted(implied)}, {"categories": sorted(routed)}
    why = f"the tools that ran belong to {listed(implied)}"
    wrong = {Misroute.EXTRA: routed - implied, Misroute.MISSED: implied - routed}
    return tuple(
        Finding(kind, name, expected, observed, why) for kind, names in wrong.items() for name in sorted(names)
    )
