"""What a window says beyond its faults: blind spots, disagreement rates, and how reviewers have rated each signal."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from tracegold.datasets.reader import existing_cases
from tracegold.project import Project
from tracegold.routing.routes import ToolMap
from tracegold.util.rates import wilson
from tracegold_miner.causes.disclosure import DisclosureCheck
from tracegold_miner.scan.summary import Summary
from tracegold_miner.store.decisions import Decision

_BUSY = 0.01
_MOST_SHOWN = 20


def _rate(hits: int, total: int) -> dict[str, Any]:
    return {
        "count": hits,
        "of": total,
        "rate": round(hits / total, 4),
        "interval": [round(end, 4) for end in wilson(hits / total, total)],
    }


def disagreement(summary: Summary) -> dict[str, Any] | None:
    """Among rows that could be judged and stand alone: in all, and by the category that their tools imply."""
    routed = summary.traffic.routed
    rates = {
        name: _rate(routed[name, True], routed[name, True] + routed[name, False])
        for name in sorted({key[0] for key in routed})
    }
    return {**rates.pop(""), "categories": rates} if rates else None


def acceptance(decisions: Sequence[Decision]) -> dict[str, dict[str, Any]]:
    latest = {decision.draft: decision for decision in decisions}.values()
    decided = Counter(decision.signal for decision in latest if decision.signal)
    accepted = Counter(decision.signal for decision in latest if decision.verdict == "accepted")
    return {signal: _rate(accepted[signal], total) for signal, total in sorted(decided.items())}


def blind_spots(project: Project, summary: Summary, disclosure: DisclosureCheck) -> dict[str, list[dict[str, Any]]]:
    """A tool is covered by an agent case that expects it. Where there is no agent suite, its category speaks for it."""
    suites = {name: suite.kind for name, suite in project.config.suites.items() if suite.kind != "classification"}
    cases = [
        (kind, case)
        for name, kind in suites.items()
        for case in existing_cases(project, name)
        if not case.metadata.get("skip")
    ]
    expected = [(kind, case.expected_output or {}) for kind, case in cases]
    categories = {name for kind, each in expected if kind == "routing" for name in each.get("categories", ())}
    tools = {call["name"] for kind, each in expected if kind == "agent" for call in each.get("tools") or ()}
    tool_map, has_agents = ToolMap(project.config.routing), "agent" in suites.values()

    def listed(counts: Counter[str], wanted: Any, floor: float) -> list[dict[str, Any]]:
        ordered = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        found = [(name, rows) for name, rows in ordered if rows >= floor * summary.read and wanted(name)]
        return [
            {"name": disclosure.name(name), "count": rows, "share": round(rows / summary.read, 4)}
            for name, rows in found[:_MOST_SHOWN]
        ]

    def untested(tool: str) -> bool:
        return tool not in tools if has_agents else bool(tool_map.implied([tool]) - categories)

    return {
        "unclaimed_tools": listed(summary.traffic.tools, tool_map.is_unclaimed, 0)
        if project.config.routing.categories
        else [],
        "untested_categories": listed(summary.traffic.categories, lambda name: name not in categories, _BUSY),
        "untested_tools": listed(summary.traffic.tools, untested, _BUSY),
    }
