"""What the router adds to a draft: whether its fault is still there, the agent to expect, and the route's tools."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from tracegold.config import Kind
from tracegold.router import Route, Unasked
from tracegold_miner.causes import Cause, GroupedBy, group_key
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import FlaggedRow, Misroute
from tracegold_miner.scan.summary import Summary

_MOST_TOOLS = 9


class RouterFacts:
    def __init__(self, routes: BatchRoutes, summary: Summary) -> None:
        self._routes, self._router = routes, routes.router
        self._agents, self._tools = summary.routes.agents, summary.traffic.tools

    def can_replay(self, kind: Kind, inputs: Mapping[str, Any], observed: Mapping[str, Any]) -> bool:
        """Whether the fault is a route, about which today's router can be asked."""
        is_route = kind == "routing" and "categories" in observed and isinstance(inputs.get("message"), str)
        return is_route and self._router is not None

    def reproduces(self, inputs: Mapping[str, Any], observed: Mapping[str, Any]) -> bool | None:
        """Whether the router gives these inputs the observed route. None if its calls have run out."""
        assert self._router
        (answer,) = self._router.many([(inputs["message"], frozenset(inputs.get("context") or ()))])
        if isinstance(answer, Unasked):
            return None
        return isinstance(answer, Route) and answer.categories == frozenset(observed["categories"])

    def agent_for(self, expected: Mapping[str, Any]) -> str | None:
        """Return the agent for an expected route: what `select` says, or else the one that always came with it."""
        if not isinstance(expected.get("categories"), list) or "agent" in expected:
            return None
        categories = frozenset(expected["categories"])
        try:
            selected = self._router.agent_for(categories) if self._router else None
        except Exception:  # the agent is a convenience, and the reviewer can add it
            selected = None
        seen = {route.agent for route in self._agents if route.categories == categories}
        return selected or (seen.pop() if len(seen) == 1 else None)

    def tools_of(self, observed: Mapping[str, Any]) -> list[str]:
        """Return the log's commonest tools of the observed route."""
        categories: Sequence[str] = observed.get("categories") or ()
        if not categories:
            return []
        names = sorted(self._tools, key=lambda name: (-self._tools[name], name))
        return [name for name in names if not self._routes.implied_by_tools((name,)).isdisjoint(categories)][
            :_MOST_TOOLS
        ]


def other_keys(cause: Cause, entry: FlaggedRow) -> Iterator[str]:
    """Yield the keys of the other causes that a misroute with no trigger could have been in.

    Clusters by meaning shift as the log does, and a cause that was closed for good must stay so under its new name.
    """
    routed, implied = (
        set(each.get("categories", ())) for each in (entry.finding.observed, entry.finding.expected_output)
    )
    buckets = {
        (cause.kind, cause.category),
        *((Misroute.EXTRA, name) for name in routed - implied),
        *((Misroute.MISSED, name) for name in implied - routed),
    }
    words = re.findall(r"[^\W_]+", entry.message[:200].lower())
    pieces = {word[start:end] for word in words for end in range(len(word) + 1) for start in range(end)}
    pieces |= {" ".join(words[start : start + length]) for start in range(len(words)) for length in (2, 3, 4)}
    pieces -= set(GroupedBy)
    pieces |= {GroupedBy.CONTEXT, *([GroupedBy.OTHER] if cause.grouped_by is GroupedBy.OTHER else [])}
    return (group_key(cause.signal, kind, category, piece) for kind, category in buckets for piece in pieces)
