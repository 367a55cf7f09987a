"""`run --base`: a change must not pass by asking less than the base commit did, unless someone has allowed it."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from tracegold.cases import Case
from tracegold.config import SuiteConfig
from tracegold.dataset_file import DatasetFile, parse_dataset, read_dataset
from tracegold.decisions import CaseChange, CaseHistory, added_since, for_suite, upkeep_of
from tracegold.errors import InputError
from tracegold.project import CONFIG_NAME, Project, parse_project
from tracegold.services import git
from tracegold.util import files
from tracegold.util.files import decode
from tracegold.util.values import digest, leaves
from tracegold_eval import scoring
from tracegold_eval.gate import spec
from tracegold_eval.gate.rules import WHOLE_DATASET_METRICS, Rule, rule_against, value_of
from tracegold_eval.gate.spec import GateSpec, gate_spec
from tracegold_eval.plan import Plan
from tracegold_eval.record import RuleResult, RunRecord, Weakening
from tracegold_eval.scoring import metric_set_of

T = TypeVar("T")


class BaseCommit:
    """The project at the merge base. A file that was broken there is read as it last was when it was valid."""

    def __init__(self, today: Project, ref: str) -> None:
        top = git.top_level(today.root)
        if top is None:
            raise InputError("--base compares with an earlier commit, and this project is not in a git repository.")
        self._today = replace(today, root=today.root.resolve())
        self._snapshot = git.Snapshot(top.resolve(), git.merge_base(today.root, ref))
        self._earlier: list[git.Snapshot] = []

    def _last_valid(self, path: Path, parse: Callable[[str], T]) -> T | None:
        for number, (snapshot, data) in enumerate(self._snapshot.versions(path)):
            with suppress(InputError):
                found = parse(decode(data, path.name))
                self._earlier += [snapshot] if number and snapshot.top == self._snapshot.top else []
                return found
        return None

    def _project_at(self, path: Path) -> Project | None:
        # Today's environment is part of the change, so the base is read by its own defaults.
        return self._last_valid(path, lambda text: parse_project(text, path, defaults_first=True))

    @cached_property
    def project(self) -> Project:
        """Return the old config, wherever it was. If there was none, today's stands for it."""
        path = self._today.root / Path(self._today.document.where).name
        if self._snapshot.locate(path):
            return self._project_at(path) or self._today
        found = {each: self._project_at(each) for each in self._snapshot.named({path.name, CONFIG_NAME})}
        moved = {each: project for each, project in found.items() if not each.exists() or each.resolve() == path}
        name = self._today.config.project
        alike = [project for project in (moved or found).values() if project and project.config.project == name]
        candidates = list(moved.values()) if len(moved) == 1 else alike
        if len(candidates) > 1 or (moved and not candidates):
            raise InputError(
                f"{self._today.document.where} is new since {self._snapshot.commit[:8]}, and several configs could be "
                "its former self. Move the project in a change of its own, and keep its `project` name."
            )
        return next(filter(None, candidates), self._today)

    def dataset(self, suite: SuiteConfig, today: DatasetFile | None) -> DatasetFile | None:
        """Return a suite's old dataset, without the cases that were invalid. None if it had none."""
        path = self.project.path(suite.dataset)

        def parse(text: str) -> DatasetFile:
            is_same = today and text == today.document.text and not (today.form.is_own or suite.map is not None)
            return today if today and is_same else parse_dataset(text, path, suite, lenient=True)

        found = self._last_valid(path, parse)
        if found is None and path.exists() and git.is_ignored(self._snapshot.top, path):
            raise InputError(f"git ignores {files.shown(path)}, so it has no past to compare with. Commit it.")
        return found

    def case_changes(self) -> list[CaseChange]:
        """Return the decisions that had been recorded by the oldest commit from which a file was read."""
        path, ledger = self.project.decisions_file, upkeep_of(self.project)
        found = []
        for snapshot in (self._snapshot, *self._earlier):
            data = next(snapshot.versions(path), (None, b""))[1]
            entries: list[CaseChange] = []
            for line in decode(data, path.name).split("\n"):
                with suppress(InputError):
                    entries += [entry for _, entry in ledger.numbered(line)]
            found.append(entries)
        return min(found, key=len)


def _rules_on_base_cases(
    then: GateSpec, now: GateSpec, history: CaseHistory, ref: str, record: RunRecord, others: Mapping[str, RunRecord]
) -> Iterator[RuleResult]:
    """Apply the rules to just the cases that counted at the base, so that added easy cases cannot hide a drop."""
    rules = _base_rules(then, now, history, record.provider)
    counted = [
        (versions[-1].case, case.name)
        for versions, case in spec.matched_cases(then, now, history)
        if case and versions[-1].case.status != "open" and not versions[-1].case.metadata.get("skip")
    ]
    scored = {result.name for result in record.results if result.tally.get("scored")}
    every = scored.intersection(name for _, name in counted)
    usual = every.difference(name for old, name in counted if old.metadata.get("semantic"))
    # `--semantic` adds cases too, so the rules must also hold without those.
    for names, words in {frozenset(usual): "usual cases", frozenset(every): "cases"}.items():
        if not names or names == scored:
            continue
        own, theirs = _rescored(record, names), {provider: _rescored(each, names) for provider, each in others.items()}
        for rule in rules:
            value, bound = value_of(own, rule.metric, rule.slice), rule.number
            if rule.provider in theirs:
                bound = value_of(theirs[rule.provider], rule.other_metric, rule.other_slice)
            if value is not None and bound is not None:
                passed = rule.holds(value, bound)
                note = None if passed else "other cases cannot make up for these. Fix them, or open them and `allow` it"
                yield RuleResult(f"{rule.text} on the {words} of {ref}", value, passed, note)


def _base_rules(then: GateSpec, now: GateSpec, history: CaseHistory, provider: str | None) -> list[Rule]:
    """Return the base's rules. One that got weaker is a weakening already, so today's form of it is used."""
    today, found = now.rules.get(provider, []), list[Rule]()
    for rule in (spec.with_labels_renamed(each, history) for each in then.rules.get(provider, ())):
        found += [rule] if spec.is_implied(rule, today) else spec.rules_on_same_metric(rule, today)
    # No added case can lower a count, so a rule that one is 0 needs no second look.
    return [
        rule
        for rule in dict.fromkeys(found)
        if not rule.metric.endswith(WHOLE_DATASET_METRICS) and (rule.operator, rule.number) != ("==", 0)
    ]


def _rescored(record: RunRecord, names: frozenset[str]) -> RunRecord:
    results = [result for result in record.results if result.name in names]
    return replace(record, results=results, slices={}, metrics=scoring.score(results, metric_set_of(record)).metrics)


def find_weakenings(
    project: Project, ref: str, only: Collection[str] = (), dataset: Path | None = None
) -> list[Weakening]:
    """Return what got weaker since the merge base with `ref`, allowed or not.

    With `only`, other suites count just if they have left the gate whole. `dataset` takes the place of their files
    today, so it must hold what they held.
    """
    return [
        each
        for name, then, now, changes in _suites_since(project, ref, only, dataset)
        for each in _weakenings_of(name, then, now, changes, not only or name in only)
    ]


def _suites_since(
    project: Project, ref: str, only: Collection[str], dataset: Path | None
) -> list[tuple[str, GateSpec, GateSpec | None, list[CaseChange]]]:
    """Return, for each suite of the base, its name today, its gate then and now, and the decisions since."""
    _require_defaults(project)
    base = BaseCommit(project, ref)
    old = base.project
    if dataset:
        project = _with_dataset(project, only, dataset)
    pairs: list[tuple[str, str, GateSpec, GateSpec | None]] = []
    for former, suite in old.config.suites.items():
        name = _name_today(former, old, project, base)
        if only and name and name not in only and _still_runs(suite, project.config.suites[name]):
            continue
        today = _dataset(project, name) if name else None
        then = gate_spec(old, former, base.dataset(suite, today))
        pairs.append((former, name or former, then, gate_spec(project, name, today) if name else None))
    changes = added_since(base.case_changes(), upkeep_of(project).all())
    return [(name, then, now, for_suite(project, name, changes, former)) for former, name, then, now in pairs]


def _require_defaults(project: Project) -> None:
    """Refuse a rule or a live tool that only the environment gives, since no commit shows what it was."""
    for path, text in leaves(project.document.data.get("suites")):
        if {"gate", "live_tools"}.intersection(path[1:]):
            for name in re.findall(r"(?<!\$)\$\{(\w+)\}", str(text)):
                problem = f"--base cannot tell what {name} was at the base. Write its value, or ${{{name}:-value}}."
                raise project.error(("suites", *path), problem)


def _still_runs(old: SuiteConfig, new: SuiteConfig) -> bool:
    return new.kind == old.kind and new.is_live() <= old.is_live() and new.runs_without_provider


def _with_dataset(project: Project, names: Collection[str], path: Path) -> Project:
    suites = {
        name: suite.model_copy(update={"dataset": str(path.parent.resolve() / path.name)}) if name in names else suite
        for name, suite in project.config.suites.items()
    }
    return replace(project, config=project.config.model_copy(update={"suites": suites}))


def _dataset(project: Project, name: str) -> DatasetFile | None:
    return read_dataset(project, name) if project.dataset_path(name).exists() else None


def _name_today(name: str, old: Project, project: Project, base: BaseCommit) -> str | None:
    """Return a suite's name today. A renamed one is known by its file, or else by the names of most of its cases."""
    if name in project.config.suites:
        return name
    suite = old.config.suites[name]
    new = [key for key in project.config.suites if key not in old.config.suites]
    if same := [key for key in new if project.config.suites[key].dataset == suite.dataset]:
        return same[0]
    before = base.dataset(suite, None) if new else None
    names = {case.name for case in before.cases} if before else set()
    shared = {key: sum(case.name in names for case in each.cases) for key in new if (each := _dataset(project, key))}
    return max((key for key in shared if 2 * shared[key] > len(names)), key=shared.__getitem__, default=None)


def _weakenings_of(
    name: str, then: GateSpec, now: GateSpec | None, changes: Sequence[CaseChange], whole: bool
) -> Iterator[Weakening]:
    found = list(spec.diff_presence(then, now))
    if whole and now and now.suite.kind == then.suite.kind:
        found += spec.diff_gates(then, now, CaseHistory(changes, then.suite.kind))
    allowed = {each.was: each for each in changes if each.action == "allow"}
    for loss in found:
        key = digest(loss.subject, loss.how, loss.change, length=20)
        decision = loss.decided or allowed.get(key)
        who, why = (decision.reviewer, decision.reason) if decision else (None, None)
        yield Weakening(name, loss.subject, loss.how, key, who, why)


def kept_cases(plan: Plan, ref: str) -> dict[str, Case]:
    """Return each case of the base that has the same inputs and expectation today, by its name today."""
    return {
        case.name: old
        for name, then, now, changes in _suites_since(plan.project, ref, [plan.name], plan.options.dataset)
        if name == plan.name and now
        for versions, case in spec.matched_cases(then, now, CaseHistory(changes, then.suite.kind))
        if case and ((old := versions[-1].case).inputs, old.expected_output) == (case.inputs, case.expected_output)
    }


def apply_base(
    plan: Plan, record: RunRecord, others: Mapping[str, RunRecord], found: Sequence[Weakening]
) -> list[RuleResult]:
    """Put the weakenings in a record, and return the results of the rules that `--base` adds."""
    if not (ref := plan.options.base):
        return []
    results: list[RuleResult] = []
    for name, then, now, changes in _suites_since(plan.project, ref, [plan.name], plan.options.dataset):
        if name == plan.name and now and now.suite.kind == then.suite.kind:
            results += _rules_on_base_cases(then, now, CaseHistory(changes, then.suite.kind), ref, record, others)
    if found:
        record.details["weakenings"] = list(map(asdict, found))
    names = [
        str(each) if each.suite == record.suite else f"`{each.suite}`: {each}"
        for each in found
        if each.allowed_by is None
    ]
    advice = f". If that is meant, run `tracegold allow --base {ref} --reason …`"
    return [*results, rule_against(f"nothing got weaker since {ref}", names, advice, "change")]
