"""`--base`: a change must not pass the gate by asking less of it, unless someone has said that it may."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, replace
from pathlib import Path

from tracegold.config.suites import SuiteConfig
from tracegold.datasets.reader import DatasetFile, read_dataset
from tracegold.datasets.upkeep import Replay, Upkeep, added_since, for_suite, upkeep_of
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_eval.gate import dilution, losses
from tracegold_eval.gate.demands import Demands, describe
from tracegold_eval.gate.past import Past
from tracegold_eval.gate.verdict import rule_against
from tracegold_eval.plan.planning import Plan
from tracegold_eval.record import RuleResult, RunRecord, Weakening


def since(project: Project, ref: str, only: Collection[str] = (), dataset: Path | None = None) -> list[Weakening]:
    """Return what got weaker since the merge base with `ref`, allowed or not.

    With `only`, other suites count just if they have left the gate whole. `dataset` takes the place of their files
    today, so it must hold what they held.
    """
    return [
        each
        for name, then, now, upkeep in _pairs(project, ref, only, dataset)
        for each in _compare(name, then, now, upkeep, not only or name in only)
    ]


def _pairs(
    project: Project, ref: str, only: Collection[str], dataset: Path | None
) -> list[tuple[str, Demands, Demands | None, list[Upkeep]]]:
    """Return, for each suite of the base, its name today, its demands then and now, and its upkeep since."""
    past = Past(project, ref)
    old = past.project
    if dataset:
        project = _with_dataset(project, only, dataset)
    pairs: list[tuple[str, str, Demands, Demands | None]] = []
    for former, suite in old.config.suites.items():
        name = _successor(former, old, project, past)
        if only and name and name not in only and _still_runs(suite, project.config.suites[name]):
            continue
        today = _dataset(project, name) if name else None
        then = describe(old, former, past.dataset(suite, today))
        pairs.append((former, name or former, then, describe(project, name, today) if name else None))
    upkeep = added_since(past.upkeep(), upkeep_of(project).all())
    return [(name, then, now, for_suite(project, name, upkeep, former)) for former, name, then, now in pairs]


def _still_runs(old: SuiteConfig, new: SuiteConfig) -> bool:
    return new.kind == old.kind and new.is_live() <= old.is_live() and (new.has_system or new.kind == "routing")


def _with_dataset(project: Project, names: Collection[str], path: Path) -> Project:
    suites = {
        name: suite.model_copy(update={"dataset": str(path.parent.resolve() / path.name)}) if name in names else suite
        for name, suite in project.config.suites.items()
    }
    return replace(project, config=project.config.model_copy(update={"suites": suites}))


def _dataset(project: Project, name: str) -> DatasetFile | None:
    return read_dataset(project, name) if project.dataset_path(name).exists() else None


def _successor(name: str, old: Project, project: Project, past: Past) -> str | None:
    """Return a suite's name today. A renamed one is known by its file, or else by the names of most of its cases."""
    if name in project.config.suites:
        return name
    suite = old.config.suites[name]
    new = [key for key in project.config.suites if key not in old.config.suites]
    if same := [key for key in new if project.config.suites[key].dataset == suite.dataset]:
        return same[0]
    before = past.dataset(suite, None) if new else None
    names = {case.name for case in before.cases} if before else set()
    shared = {key: sum(case.name in names for case in each.cases) for key in new if (each := _dataset(project, key))}
    return max((key for key in shared if 2 * shared[key] > len(names)), key=shared.__getitem__, default=None)


def _compare(
    name: str, then: Demands, now: Demands | None, upkeep: Sequence[Upkeep], whole: bool
) -> Iterator[Weakening]:
    replay, allowed = Replay(upkeep, then.suite.kind), {each.was: each for each in upkeep if each.action == "allow"}
    found = list(losses.of_suite(then, now))
    if whole and now and now.suite.kind == then.suite.kind:
        for part in (losses.of_rules, losses.of_systems, losses.of_settings, losses.of_cases):
            found += part(then, now, replay)
    for loss in found:
        key = digest(loss.subject, loss.how, loss.change, length=20)
        decision = loss.decided or allowed.get(key)
        who, why = (decision.reviewer, decision.reason) if decision else (None, None)
        yield Weakening(name, loss.subject, loss.how, key, who, why)


def apply(
    plan: Plan, record: RunRecord, others: Mapping[str, RunRecord], found: Sequence[Weakening]
) -> list[RuleResult]:
    """Put the weakenings in a record, and return the results of the rules that `--base` adds."""
    ref, results = plan.options.base, list[RuleResult]()
    if not ref:
        return []
    for name, then, now, upkeep in _pairs(plan.project, ref, [plan.name], plan.options.dataset):
        if name == plan.name and now and now.suite.kind == then.suite.kind:
            results += dilution.check(then, now, Replay(upkeep, then.suite.kind), ref, record, others)
    record.details |= {"weakenings": list(map(asdict, found))} if found else {}
    names = [
        str(each) if each.suite == record.suite else f"`{each.suite}`: {each}"
        for each in found
        if each.allowed_by is None
    ]
    advice = f". If that is meant, run `tracegold allow --base {ref} --reason …`"
    return [*results, rule_against(f"nothing got weaker since {ref}", names, advice, "change")]
