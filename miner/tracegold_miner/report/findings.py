"""Works out what a report shows beside its causes: blind spots, rates, examples and traffic."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from typing import Any

from tracegold.cases import labels_in, main_text
from tracegold.dataset_file import existing_cases
from tracegold.project import Project
from tracegold.router import ToolMap
from tracegold_miner.causes import Cause
from tracegold_miner.drafts.draft import NO_TOOL, Draft
from tracegold_miner.grouping.topics import Gap, Topics, find_gaps
from tracegold_miner.grouping.trust import rate_of
from tracegold_miner.routing.routes import RouteStats
from tracegold_miner.rows import FlaggedRow, Interaction, Misroute
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.summary import LONGEST_OPENING, UNDATED, Summary
from tracegold_miner.text.examples import pick_examples

_BUSY = 0.01
_MOST_SHOWN = 20
_NAMING_CALLS = ("tools", "allowed_writes", "forbidden_tools")


def disagreement_rates(stats: RouteStats) -> dict[str, Any] | None:
    """Among rows that could be judged and stand alone: in all, and by the category that their tools imply."""
    routed = stats.routed
    rates = {
        name: rate_of(routed[name, True], routed[name, True] + routed[name, False])
        for name in sorted({key[0] for key in routed})
    }
    return {**rates.pop(""), "categories": rates} if rates else None


def find_blind_spots(project: Project, summary: Summary, safe: SafeToShow) -> dict[str, list[dict[str, Any]]]:
    """A tool is covered by an agent case that names it. Where there is no agent suite, its category speaks for it."""
    suites = {name: suite.kind for name, suite in project.config.suites.items() if suite.kind != "classification"}
    cases = [
        (kind, case)
        for name, kind in suites.items()
        for case in existing_cases(project, name)
        if not case.metadata.get("skip")
    ]
    expected = [(kind, case.expected_output or {}) for kind, case in cases]
    categories = {name for kind, each in expected if kind == "routing" for name in each.get("categories", ())}
    calls = (
        call for kind, each in expected if kind == "agent" for key in _NAMING_CALLS for call in each.get(key) or ()
    )
    tools = {call["name"] if isinstance(call, dict) else call for call in calls}
    tool_map, has_agents = ToolMap(project.config.routing), "agent" in suites.values()

    def listed(counts: Counter[str], wanted: Callable[[str], bool], floor: float) -> list[dict[str, Any]]:
        ordered = sorted(counts.items(), key=lambda pair: (-pair[1], pair[0]))
        found = [(name, rows) for name, rows in ordered if rows >= floor * summary.read and wanted(name)]
        return [
            {"name": safe.name(name), "count": rows, "share": round(rows / summary.read, 4)}
            for name, rows in found[:_MOST_SHOWN]
        ]

    def untested(tool: str) -> bool:
        return tool not in tools if has_agents else bool(tool_map.implied([tool]) - categories)

    has_categories = bool(project.config.routing.categories)
    return {
        "unclaimed_tools": listed(summary.traffic.tools, tool_map.is_unclaimed, 0) if has_categories else [],
        "untested_categories": listed(summary.traffic.categories, lambda name: name not in categories, _BUSY),
        "untested_tools": listed(summary.traffic.tools, untested, _BUSY),
    }


MOST_CAUSES = 40
_EXAMPLES, _GAP_SAMPLE = 3, 1500


@dataclass
class Illustrations:
    """All of it may be shown."""

    drafts: dict[str, list[Draft]] = field(default_factory=dict)
    messages: dict[str, list[str]] = field(default_factory=dict)
    """Sanitised examples, for each cause that has no draft waiting."""
    confusions: dict[str, Counter[tuple[str, str]]] = field(default_factory=dict)
    """For `routes`, `tools` and `labels`: rows by what was called for, and what they got."""
    gaps: list[Gap] = field(default_factory=list)


def days_read(summary: Summary) -> tuple[str, str] | None:
    days = sorted({day for _, day in summary.timeline.judged} - {UNDATED})
    return (date.fromordinal(days[0]).isoformat(), date.fromordinal(days[-1]).isoformat()) if days else None


def example_drafts(causes: Sequence[Cause], waiting: Mapping[str, Draft]) -> dict[str, list[Draft]]:
    """Return the shortest few drafts of each of the largest faults, by its key."""
    # What someone has typed into a draft's file has not been checked.
    checked = [each for each in waiting.values() if not each.is_edited]
    checked.sort(key=lambda each: (len(main_text(each.case.inputs)), each.id))
    keys = [cause.key for cause in causes if cause.is_fault][:MOST_CAUSES]
    return {key: [each for each in checked if each.group.key == key][:_EXAMPLES] for key in keys}


def illustrate(
    project: Project,
    causes: Sequence[Cause],
    drafts: dict[str, list[Draft]],
    summary: Summary,
    topics: Topics,
    safe: SafeToShow,
) -> Illustrations:
    found = Illustrations(drafts, {}, _confusions(project, summary, safe), _gaps(project, summary, topics, safe))
    for cause in (each for each in causes if drafts.get(each.key) == []):
        found.messages[cause.key] = list(filter(None, safe.examples(pick_examples(cause.openings[:200], _EXAMPLES))))
    return found


def _pairs(entry: FlaggedRow, what: str) -> list[tuple[str, str]]:
    wanted = labels_in(entry.finding.expected_output)
    got = entry.tools if what == "tools" else labels_in(entry.finding.observed)
    if wanted is None or got is None or set(wanted) == set(got):
        return []
    nothing = [NO_TOOL if what == "tools" else "nothing"]
    missed, extra = sorted(set(wanted) - set(got)), sorted(set(got) - set(wanted))
    return [(one, other) for one in missed or wanted or nothing for other in extra or nothing]


def _confusions(project: Project, summary: Summary, safe: SafeToShow) -> dict[str, Counter[tuple[str, str]]]:
    """Two signals may flag one row, so each map is of the one signal that found the most."""
    counts: dict[tuple[str, int], dict[tuple[str, str], float]] = defaultdict(lambda: defaultdict(float))
    for key, sample in sorted(summary.buckets.items()):
        signal = project.config.signals[key.signal]
        kind = project.suite(signal.suite).kind
        if kind == "agent" and signal.kind in (
            "conversation",
            "trajectory",
            "audit",
            "question",
        ):  # their faults are not mix-ups
            continue
        what = "routes" if key.kind in tuple(Misroute) else "labels" if kind == "classification" else "tools"
        for entry in (each for each in sample.items() if each.finding.is_fault):
            for pair in _pairs(entry, what):
                counts[what, key.signal][pair] += sample.scale / (entry.faults if what == "routes" else 1)
    found: dict[str, Counter[tuple[str, str]]] = {}
    for (what, _), cells in sorted(counts.items(), key=lambda each: sum(each[1].values())):
        found[what] = Counter()
        for (one, other), count in sorted(cells.items(), key=lambda each: (-each[1], each[0]))[:200]:
            found[what][safe.name(one), safe.name(other)] += max(1, round(count))
    return dict(sorted(found.items()))


def _gaps(project: Project, summary: Summary, topics: Topics, safe: SafeToShow) -> list[Gap]:
    """An agent's conversations have none: most of their messages are replies, and no kind of request."""
    if (
        any(signal.kind in ("conversation", "audit", "question") for signal in project.config.signals)
        and not project.config.routing.categories
    ):
        return []
    profiles = summary.traffic.profiles.items()
    cases = (case for suite in project.config.suites for case in existing_cases(project, suite))
    texts = list(dict.fromkeys(main_text(case.inputs) for case in cases if not case.metadata.get("skip")))
    rows = [
        Interaction(each.opening, each.id, user=each.user, extra=each.extra, personal=each.personal)
        for each in profiles[:_GAP_SAMPLE]
        if len(each.opening) < LONGEST_OPENING and len(each.opening.split()) > 2
    ]
    return find_gaps(rows, texts, topics, safe)
