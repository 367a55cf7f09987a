"""Finds the pending drafts that today's config or router would not yield."""

from __future__ import annotations

from collections.abc import Sequence

from tracegold.config import SignalConfig
from tracegold.paid_calls import MeteredRouter
from tracegold.project import Project
from tracegold.router import Route, Router
from tracegold.util.values import digest
from tracegold_miner.drafts.draft import Draft


def settings_digest(project: Project, signal: SignalConfig, draft: Draft) -> str:
    """Digest the config that a draft rests on. Categories count by their tools, so a rename changes nothing."""
    routing, suite = project.config.routing, project.suite(signal.suite)
    own = signal.model_dump(exclude={"per_group", "max_calls", "max_cost_usd"})
    if not suite.traits.uses_router:
        return digest(own)
    names = draft.case.expected_output.get("categories") or routing.categories
    tools = sorted(sorted(routing.categories.get(name, ())) for name in names)
    return digest(own, tools, routing.neutral_tools, suite.semantic_task)


def outdated(project: Project, router: Router | None, pending: Sequence[Draft]) -> list[Draft]:
    """Return the drafts to remove. A person's work is always kept.

    The log is not needed, so a draft from outside tonight's window is judged too.
    """
    mined = [draft for draft in pending if draft.settings and not draft.is_edited]
    return [draft for draft in mined if _config_changed(project, draft) or _route_changed(router, draft)]


def _config_changed(project: Project, draft: Draft) -> bool:
    return all(settings_digest(project, signal, draft) != draft.settings for signal in project.config.signals)


def _route_changed(router: Router | None, draft: Draft) -> bool:
    """A router whose calls are counted is not asked, and one that raises has not changed its answer."""
    inputs, was = draft.case.inputs, draft.observed.get("categories")
    if router is None or isinstance(router, MeteredRouter) or was is None or not draft.reproduces:
        return False
    (answer,) = router.many([(inputs["message"], frozenset(inputs.get("context") or ()))])
    return isinstance(answer, Route) and answer.categories != frozenset(was)
