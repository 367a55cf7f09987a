"""The terminal output of the `cases` commands."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tracegold.cases import Case, main_text
from tracegold.decisions import CaseChange
from tracegold.project import Project
from tracegold.render.sections import Section
from tracegold.util.text import counted, one_line
from tracegold_miner.report.terminal import to_commit
from tracegold_miner.report.wording import expectation

if TYPE_CHECKING:
    from tracegold_miner.datasets.health import Health
    from tracegold_miner.datasets.upkeep import CaseEditor
    from tracegold_miner.grouping.topics import Gap

_CONCERNS = {
    "unknown_name": (
        "Cases that expect what no longer exists",
        "`cases rename-category`, `cases relabel` or `cases retire`",
    ),
    "contradicted": ("Labels that similar cases contradict", "`cases relabel`, if the label is wrong"),
    "near_duplicate": ("Near-duplicates", "`cases retire`, unless the difference is the point"),
    "long_open": ("Open for a long time", "a fix and `lock`, or `cases retire`"),
}


def listing(cases: Sequence[tuple[str, Case]]) -> Section:
    rows = [
        [
            suite,
            case.name,
            "skipped" if case.metadata.get("skip") else case.status,
            one_line(main_text(case.inputs), 70),
            one_line(expectation(case.expected_output or {}), 50),
        ]
        for suite, case in cases
    ]
    return Section(counted(len(cases), "case"), columns=["Suite", "Case", "Status", "Input", "Expects"], rows=rows)


def _change(entry: CaseChange) -> str:
    if entry.action == "relabel":
        status = f"; it is now {entry.status}" if entry.status else ""
        return f"expects {expectation(entry.expected_output or {})}{status}"
    return "is retired" if entry.action == "retire" else f"is now called {entry.to}"


def kept(editor: CaseEditor) -> list[Section]:
    if not editor.done:
        return [Section("Nothing was changed, since it is so already")]
    rows = [[each.suite, f"{each.subject} {_change(each)}"] for each in editor.done]
    return [Section("Recorded", columns=["Suite", "Change"], rows=rows), to_commit(editor.changed_files())]


def left_in_config(project: Project, category: str) -> list[str]:
    routing, suites = project.config.routing, project.config.suites.values()
    labels = (label for suite in suites for each in suite.dimensions.values() for label in each.labels)
    is_left = category in (*routing.categories, *routing.neutral_categories, *labels)
    return [f"{project.document.where} still has `{category}`. Rename it there, and in your code."] if is_left else []


def gaps(found: Sequence[Gap]) -> Section:
    rows = [[f"{each.share:.1%}", ", ".join(each.about), one_line(each.example or "", 90)] for each in found]
    return Section("Traffic that no case resembles", columns=["Share", "About", "Example"], rows=rows)


def health(found: Health) -> list[Section]:
    hint = "No log was read. With --traffic, it also finds requests that no case resembles."
    sections = [
        Section(title, [f"What helps: {advice}."], ["Suite", "Case", "Why"], rows)
        for kind, (title, advice) in _CONCERNS.items()
        if (rows := [[each.suite, each.case, each.why] for each in found.concerns if each.kind == kind])
    ]
    title = f"{counted(found.cases, 'case')}: {counted(len(found.concerns), 'concern')}"
    return [
        Section(title, [hint] if found.gaps is None else []),
        *sections,
        *([gaps(found.gaps)] if found.gaps else []),
    ]
