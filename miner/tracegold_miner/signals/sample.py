"""The `sample` signal: rows that are routed rightly, drafted so that they go on being so."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache

from tracegold.routing.routes import Categories
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import Verdict
from tracegold_miner.signals.routing import RouteSignal, listed


class SampleSignal(RouteSignal):
    names_come_from_config = True
    descriptions = {"sample": "routed rightly; a sample"}

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        return self.compare_routes(_agreement)


@lru_cache(10_000)
def _agreement(routed: Categories, implied: Categories) -> Verdict:
    """Return None for a wrong route, which is not this signal's to judge."""
    route = {"categories": sorted(implied)}
    finding = Finding("sample", listed(implied), route, route, "the route and the tools agree", is_fault=False)
    return (finding,) if routed == implied else None
