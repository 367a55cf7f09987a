"""`--base`: a change must not pass the gate by taking cases out of it."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from tracegold.datasets.cases import Case
from tracegold.datasets.reader import check_outline
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import encodings, yaml_io
from tracegold.util.validation import as_list
from tracegold_eval.gate.verdict import rule_against
from tracegold_eval.plan.planning import Plan, is_unstarted
from tracegold_eval.record import RuleResult


def _document_at(project: Project, commit: str, path: Path) -> yaml_io.Document | None:
    data = git.file_at(project.root, commit, path)
    where = f"{path.name} at {commit[:8]}"
    return None if data is None else yaml_io.load(encodings.decode(data, where), where)


def _section_at(project: Project, ref: str, name: str) -> dict[str, Any]:
    document = _document_at(project, git.resolve(project.root, ref), project.root / Path(project.document.where).name)
    section = document.data.get(name) if document and isinstance(document.data, dict) else None
    return section if isinstance(section, dict) else {}


def _suites_at(project: Project, ref: str) -> dict[str, dict[str, Any]]:
    listed = _section_at(project, ref, "suites").items()
    return {name: suite for name, suite in listed if isinstance(suite, dict) and isinstance(suite.get("dataset"), str)}


def _cases_at(project: Project, ref: str, path: Path) -> list[dict[str, Any]] | None:
    document = _document_at(project, git.resolve(project.root, ref), path)
    try:
        return (
            None if document is None else [case for case in check_outline(document)["cases"] if isinstance(case, dict)]
        )
    except InputError:
        return None  # it gated nothing then, and this change may be what mends it


def vanished_suites(project: Project, ref: str) -> list[str]:
    """Return the free suites that had cases at `ref`, and have since been removed, emptied or made live."""
    free = {
        name: project.path(suite.dataset)
        for name, suite in project.config.suites.items()
        if not suite.is_live() and not (project.path(suite.dataset).exists() and is_unstarted(project, name))
    }
    return [
        name
        for name, suite in _suites_at(project, ref).items()
        if not suite.get("live", "model" in suite)
        and name not in free
        and (path := project.path(suite["dataset"])) not in free.values()
        and _cases_at(project, ref, path)
    ]


def check(plan: Plan, ref: str) -> RuleResult:
    project = plan.project
    then = None if plan.options.dataset else _suites_at(project, ref).get(plan.name)
    before = _cases_at(project, ref, project.path(then["dataset"])) if then else None
    before = before or _cases_at(project, ref, plan.dataset_path) or []
    now = {case.name: case for case in plan.dataset.cases}
    written = dict(zip(now, plan.dataset.document.data["cases"], strict=True))
    changes = (
        (name, _weakened(old, now.get(name), written.get(name))) for old in before if (name := str(old.get("name")))
    )
    weakened = [f"{name} ({how})" for name, how in changes if how]
    if plan.suite.kind == "routing" and before:
        weakened += [f"those with `{name}` (made neutral)" for name in _made_neutral(project, ref, before)]
    return rule_against(f"no case was deleted, skipped, opened or unlocked since {ref}", weakened)


def _names(value: Any) -> set[str]:
    return set(map(str, as_list(value)))


def _made_neutral(project: Project, ref: str, cases: list[dict[str, Any]]) -> list[str]:
    """Return the categories that were scored at `ref`, and that no case can now fail on."""
    then = _section_at(project, ref, "routing")
    expected = (case.get("expected_output") for case in cases)
    scored = {name for each in expected if isinstance(each, dict) for name in _names(each.get("categories"))}
    scored = (scored | _names(then.get("categories"))) - _names(then.get("neutral_categories"))
    return sorted(scored.intersection(project.config.routing.neutral_categories))


def _weakened(was: dict[str, Any], case: Case | None, written: Any) -> str | None:
    old = was.get("metadata") or {}
    if case is None:
        return "deleted"
    new = case.metadata
    newly_required = set(new.get("requires", ())) - _names(old.get("requires"))
    was_skipped = old.get("skip") or old.get("eval_skip")
    if not was_skipped and (new.get("skip") or newly_required or (new.get("semantic") and not old.get("semantic"))):
        return "skipped"
    if case.status == "open" and old.get("status") != "open":
        return "opened"
    if old.get("status") != "locked":
        return None
    is_same = all(was.get(key) == written.get(key) for key in ("inputs", "expected_output"))
    return "unlocked" if case.status != "locked" else None if is_same else "locked, and rewritten"
