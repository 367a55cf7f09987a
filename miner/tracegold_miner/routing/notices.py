"""What `mine` says about a router: the calls that it will cost, and answers that the config does not know."""

from __future__ import annotations

from collections.abc import Iterator

from tracegold.config import RoutingConfig
from tracegold.paid_calls import MeteredRouter
from tracegold.router import Question
from tracegold.usercode.calling import silenced
from tracegold.util.text import counted
from tracegold_miner.routing.routes import BatchRoutes, RouteStats
from tracegold_miner.rows import Interaction
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.sources.base import ReadPlan

_MANY_CALLS, _NAMES_SHOWN = 100, 8


def coming_calls(config: RoutingConfig, router: MeteredRouter, routes: BatchRoutes, plan: ReadPlan) -> str | None:
    """Say how many calls are coming, if they may be many. A source that can be read twice is counted first."""
    most, coming = config.max_calls, plan.size
    if plan.portable:
        with silenced():
            different, coming = router.count_new(_questions(routes, plan))
        line = f"About {counted(coming, 'call')} to the router: the log has {different:,} different messages"
        line += f", and {different - coming:,} are cached." if config.version else "."
    elif coming is None:
        line = "The router will be called once for each new message. This source cannot be counted beforehand."
    else:
        line = f"Up to {counted(coming, 'call')} to the router, one for each new message."
    if most is not None and (coming is None or coming > most):
        line += f" `routing.max_calls` stops them at {most:,}."
    else:
        line += " Drafts take a few more." if config.live else " Drafts and probes take more."
        line += " `routing.max_calls` sets a limit." if most is None else ""
    return line if coming is None or coming >= _MANY_CALLS else None


def _questions(routes: BatchRoutes, plan: ReadPlan) -> Iterator[Question]:
    for partition in plan.partitions:
        for row in partition.rows():
            if isinstance(row, Interaction) and routes.implied_by(row):
                yield row.message, routes.context(row)


def mismatched_categories(config: RoutingConfig, stats: RouteStats, safe: SafeToShow) -> str | None:
    """Return a warning if the router seldom answers with a configured category."""
    if stats.matches(config.categories):
        return None
    commonest = sorted(stats.answered, key=lambda route: (-stats.answered[route], sorted(route)))
    names = list(dict.fromkeys(name for route in commonest for name in sorted(route)))[:_NAMES_SHOWN]
    return (
        f"No cause of a misroute is given, since only {stats.share_in(config.categories):.0%} of the router's answers "
        f"are in `routing.categories`. It answers {', '.join(map(safe.name, names))}; the config has "
        f"{', '.join(list(config.categories)[:_NAMES_SHOWN])}. Name the categories as the router does."
    )
