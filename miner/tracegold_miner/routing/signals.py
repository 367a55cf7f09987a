"""The signals that need a router: `routing`, `rephrase` and `sample`."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from tracegold.config import SignalConfig
from tracegold.router import Categories, Route
from tracegold.util.validation import Seconds
from tracegold_miner.causes import Cause, Grouping, with_small_ones_merged
from tracegold_miner.rows import Blame, Finding, FlaggedRow, Interaction, Misroute
from tracegold_miner.signals.base import BaseSignal, SignalContext, SignalSettings, Verdict
from tracegold_miner.signals.fragments import is_fragment
from tracegold_miner.text.words import content_words, similarity

if TYPE_CHECKING:
    from tracegold_miner.grouping.topics import Topics
    from tracegold_miner.sanitise.safe_to_show import SafeToShow
    from tracegold_miner.scan.summary import Summary
    from tracegold_miner.text.tool_predictor import ToolPredictor

AGENT_SLIP = "agent_slip"
_NOTHING = "(no category)"
_SLIP_MARGIN = 0.15
_NEEDLESS_MARGIN = 0.75
"""A route to nothing is usually a miss, and an unfamiliar request looks like small talk. So it takes far more."""
_USUAL = 0.5
_SMALLEST_CAUSE = 3
_TOOL = "tool:"
"""Marks a tool's name among the predictor's labels, which are otherwise categories."""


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
        verdicts = [compare(answer[0], implied) if isinstance(answer, Route) else answer for answer, implied in pairs]
        for index in self.context.routes.caught_by_fallback(self.settings.suite):
            verdicts[index] = ()
        return verdicts


class RoutingSignal(RouteSignal):
    """Blames the router, or the agent if similar requests get the tools of the category that the router chose."""

    learnt: ToolPredictor | None
    sample_size = 8000
    descriptions = {
        Misroute.EXTRA: "routed here wrongly; no trigger found",
        Misroute.MISSED: "not routed here, though this category's tools ran",
        AGENT_SLIP: "the router was right, and the agent called another category's tool",
    }

    def fit(self, sample: Sequence[Interaction]) -> ToolPredictor | None:
        from tracegold_miner.text.tool_predictor import Example, ToolPredictor

        routes = self.context.routes
        examples = [
            Example(
                row.message,
                (*sorted(routes.implied_by(row) or [_NOTHING]), *(_TOOL + step.tool for step in row.tools)),
                row,
            )
            for row in sample
            if not row.lost_call and not is_fragment(row)
        ]
        if len({each.labels[0] for each in examples} - {_NOTHING}) < 2:
            return None
        # By words alone, at every size: embedding each misroute of a large log would take too long.
        return ToolPredictor.learn(examples, embed=None)

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        if self.learnt is None:
            return self.compare_routes(_misroutes_of_unknown_blame)
        routes = self.context.routes
        verdicts = self.compare_routes(_misroutes_of_the_router)
        # The agent may be at fault only where its tools have nothing to do with the route.
        apart = [
            (index, answer[0])
            for index, (verdict, answer) in enumerate(zip(verdicts, routes.answers, strict=True))
            if verdict and type(answer) is Route and answer[0].isdisjoint(routes.implied[index])
        ]
        scores = self.learnt.scores([rows[index].message for index, _ in apart])
        for (index, routed), each in zip(apart, scores, strict=True):
            try:
                verdicts[index] = self._agent_mistake(self.learnt, rows[index], routed, each) or verdicts[index]
            except Exception as error:  # from the user's own fragment filter
                verdicts[index] = error
        return verdicts

    def _agent_mistake(
        self, predictor: ToolPredictor, row: Interaction, routed: Categories, scores: Any
    ) -> list[Finding] | None:
        dispute = predictor.dispute(scores, self.context.routes.implied_by(row), among=routed or [_NOTHING])
        if dispute is None or dispute.margin < (_SLIP_MARGIN if routed else _NEEDLESS_MARGIN) or self.is_fragment(row):
            return None
        names = (label.removeprefix(_TOOL) for label in predictor.labels if label.startswith(_TOOL))
        tools = [
            name for name in names if dispute.label in (self.context.routes.implied_by_tools((name,)) or [_NOTHING])
        ]
        usual = max(tools, key=lambda name: scores[predictor.columns[_TOOL + name]], default=None)
        if not routed and (usual is None or scores[predictor.columns[_TOOL + usual]] < _USUAL):
            usual = None
        return [
            Finding(
                AGENT_SLIP,
                dispute.label,
                expected_output={"tools": [usual]} if usual else {} if routed else {"tools": []},
                why=f"the router chose {dispute.label}, as similar requests do (score {dispute.margin:.2f})",
                step=0,
                priority=min(1, dispute.margin / 2),
                score=dispute.margin,
                blame=Blame.AGENT,
            )
        ]

    def group(self, buckets: Sequence[Cause], summary: Summary, topics: Topics, safe: SafeToShow) -> Grouping:
        """Split the misroutes by their triggers or their topics, and merge the other small buckets."""
        from tracegold_miner.routing.misroutes import group_misroutes  # slow to import, and no worker needs it

        project = self.context.project
        if not summary.routes.matches(project.config.routing.categories):
            return Grouping([])
        misroutes = [bucket for bucket in buckets if bucket.kind in tuple(Misroute) and bucket.entries]
        others = [bucket for bucket in buckets if bucket.kind not in tuple(Misroute) or not bucket.entries]
        others = with_small_ones_merged(others, _SMALLEST_CAUSE, self.describe)
        if not misroutes:
            return Grouping(others)
        found = group_misroutes(misroutes, project, self.context.routes.router, summary.routes, topics, safe)
        return replace(found, causes=[*found.causes, *others])

    def evidence(self, entry: FlaggedRow) -> list[tuple[Interaction, str]]:
        if self.learnt is None or entry.finding.blame is not Blame.AGENT:
            return []
        like = self.learnt.nearest(entry.message, embed=None)
        return [(each.row, "+".join(step.tool for step in each.row.tools) or "no tool") for each in like]

    def drafting_settings(self, kind: str) -> SignalConfig:
        """Send the agent's mistakes to the first agent suite. With none, they are counted and not drafted."""
        if kind != AGENT_SLIP:
            return self.settings
        suite = self.context.project.config.agent_suite
        return self.settings.model_copy(update={"suite": suite} if suite else {"per_group": 0})


def _misroutes(blame: Blame | None) -> Callable[[Categories, Categories], Verdict]:
    @lru_cache(10_000)
    def compare(routed: Categories, implied: Categories) -> Verdict:
        expected, observed = {"categories": sorted(implied)}, {"categories": sorted(routed)}
        why = f"the tools that ran belong to {listed(implied)}"
        wrong = {Misroute.EXTRA: routed - implied, Misroute.MISSED: implied - routed}
        return tuple(
            Finding(kind, name, expected, observed, why, blame=blame)
            for kind, names in wrong.items()
            for name in sorted(names)
        )

    return compare


_misroutes_of_unknown_blame, _misroutes_of_the_router = _misroutes(None), _misroutes(Blame.ROUTER)


_CORRECTION = re.compile(
    r"\W*(?:(?:no+|nope|sorry|wait)\W+(?:i (?:meant|mean|said|asked|want)|not )|i (?:meant|said|asked)\b"
    r"|that'?s (?:wrong|not what)|not what i|wrong\b)",
    re.IGNORECASE,
)
_MOVES_ON = re.compile(
    r"\W*(?:(?:ok|okay|great|good|perfect|and)\W+)?(?:now|also|then|next,|thanks|thank you)(?!\w)", re.IGNORECASE
)


class RephraseSignal(RouteSignal):
    """Flags the second try, and drafts the first, since that is the one which went wrong."""

    class Settings(SignalSettings):
        within: Seconds = 300

    settings: Settings
    names_come_from_config = True
    descriptions = {"rephrased": "the user had to ask again"}

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        routes = self.context.routes
        verdicts: list[Verdict] = [
            () if row.previous and implied else None for row, implied in zip(rows, routes.implied, strict=True)
        ]
        firsts = {n: first for n, row in enumerate(rows) if (first := self._first_try(row, routes.implied[n]))}
        for (index, first), answer in zip(firsts.items(), routes.route(list(firsts.values())), strict=True):
            wanted = routes.implied[index]
            routed = answer.categories if isinstance(answer, Route) else routes.implied_by(first)
            if isinstance(answer, BaseException):
                verdicts[index] = answer
            elif routed != wanted:
                why = f"the user tried again, and then the tools of {listed(wanted)} ran"
                expected, observed = {"categories": sorted(wanted)}, {"categories": sorted(routed)}
                inputs = {"message": first.message}
                verdicts[index] = [Finding("rephrased", listed(wanted), expected, observed, why, inputs)]
        return verdicts

    def _first_try(self, row: Interaction, implied: Categories) -> Interaction | None:
        """Return the turn before, if this row repeats or corrects it."""
        first = row.previous
        if first is None or not implied or self.context.routes.implied_by(first) == implied:
            return None
        if row.time and first.time and (row.time - first.time).total_seconds() > self.settings.within:
            return None
        repeats = similarity(content_words(row.message[:500]), content_words(first.message[:500])) >= 0.5
        repeats = repeats and not (first.tools and _MOVES_ON.match(row.message))  # the next step in the same matter
        was_asked = (first.response or "").rstrip().endswith("?")
        is_retry = repeats or (_CORRECTION.match(row.message) and not was_asked)
        return first if is_retry and not self.context.is_fragment(first) else None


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
