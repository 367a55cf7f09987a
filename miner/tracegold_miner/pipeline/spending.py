"""Tells the user what the router is about to cost. It depends on the cache and the clock, so it is in no result."""

from __future__ import annotations

from collections.abc import Callable, Iterator

from tracegold.config.schema import RoutingConfig
from tracegold.routing.metered import MeteredRouter
from tracegold.routing.router import Question
from tracegold.usercode.silence import silenced
from tracegold.util.text import counted
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.routes import BatchRoutes
from tracegold_miner.sources.base import ReadPlan

_MANY_CALLS, _MANY_REPEATS = 100, 20


class SpendingNotices:
    def __init__(self, config: RoutingConfig, routes: BatchRoutes, say: Callable[[str], None]) -> None:
        self._config, self._routes, self._say = config, routes, say
        self._has_suggested = config.live

    def announce(self, router: MeteredRouter, plan: ReadPlan) -> None:
        """Say how many calls are coming, if they may be many. A source that can be read twice is counted first."""
        most, coming = self._config.max_calls, plan.size
        if plan.portable:
            with silenced():
                different, coming = router.count_new(self._questions(plan))
            line = f"About {counted(coming, 'call')} to the router: the log has {different:,} different messages"
            line += f", and {different - coming:,} are cached." if self._config.version else "."
        elif coming is None:
            line = "The router will be called once for each new message. This source cannot be counted beforehand."
        else:
            line = f"Up to {counted(coming, 'call')} to the router, one for each new message."
        if most is not None and (coming is None or coming > most):
            line += f" `routing.max_calls` stops them at {most:,}."
        else:
            line += " Drafts take a few more." if self._config.live else " Drafts and probes take more."
            line += " `routing.max_calls` sets a limit." if most is None else ""
        if coming is None or coming >= _MANY_CALLS:
            self._say(line)

    def _questions(self, plan: ReadPlan) -> Iterator[Question]:
        for partition in plan.partitions:
            for row in partition.rows():
                if isinstance(row, Interaction) and self._routes.implied_by(row):
                    yield row.message, self._routes.context(row)

    def suggest_live(self, slow_repeats: int) -> None:
        """Suggest `routing.live`, once, when a slow router has been asked many questions that it had answered."""
        if slow_repeats >= _MANY_REPEATS and not self._has_suggested:
            self._has_suggested = True
            self._say(
                "The router is slow, and is being asked the same messages again. "
                "With `routing.live: true`, it is asked each one once, and several at a time."
            )

    def check_cache(self, router: MeteredRouter) -> None:
        if self._config.version and not router.cache.is_kept:
            self._say("The router's answers cannot be kept in .tracegold/, so the next run will ask for them again.")
