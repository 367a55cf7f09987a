"""What a run is asked to do, and what it will score. All of it is decided before anything is spent."""

from __future__ import annotations

import fnmatch
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from tracegold.cases import Case
from tracegold.config import MAJORITY, SuiteConfig, System
from tracegold.dataset_file import DatasetFile, parse_dataset, read_dataset
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.util import files
from tracegold.util.values import KeyPath
from tracegold_eval.history.store import slug
from tracegold_eval.metrics import slices_of
from tracegold_eval.record import RunRecord, Weakening

if TYPE_CHECKING:
    from tracegold_eval.models.spending import Cap


@dataclass(frozen=True)
class RunOptions:
    dataset: Path | None = None
    tiers: Sequence[str] = ()
    slices: Sequence[str] = ()
    tests: Sequence[str] = ()
    provider: str | None = None
    repeat: int = 1
    max_concurrency: int | None = None
    judge: bool = False
    semantic: bool = False
    minimums: Mapping[str, float] | None = None
    """Floors that take the place of the config's own for these metrics."""
    base: str | None = None
    weakenings: Sequence[Weakening] | None = None
    """What got weaker since `base`, where that has been worked out already."""
    baseline: RunRecord | None = None
    no_skip: bool = False
    recording: Literal["record", "replay"] | None = None
    cap: Cap | None = None
    """What a replay may spend on asking the models for what was not recorded."""
    free: Literal["undeclared", "everything"] | None = None
    """What may not call a model's provider, since nobody asked for a live run. `undeclared` has no `live` key."""
    traced: bool = False
    save: bool = True
    ceiling: Mapping[str, Any] | None = None
    """How far two reviewers agreed on this suite's labels, to be shown beside its scores."""
    on_case: Callable[[int], None] | None = None
    """Called after each attempt, with the number of attempts in the run."""

    def filters(self) -> dict[str, Any]:
        chosen = {"tier": sorted(self.tiers), "slice": sorted(self.slices), "test": sorted(self.tests)}
        return {key: value for key, value in {**chosen, "dataset": str(self.dataset or "")}.items() if value}

    def selects(self, case: Case) -> bool:
        if self.tiers and str(case.metadata.get("tier")).lower() not in map(str.lower, self.tiers):
            return False
        if self.tests and not any(test == case.name or fnmatch.fnmatchcase(case.name, test) for test in self.tests):
            return False
        wanted = {name if "=" in name else f"slice={name}" for name in self.slices}
        return not wanted or not wanted.isdisjoint(slices_of(case.inputs, case.metadata))


class LacksKeys(Exception):
    """A live system cannot run here. The argument says what is missing."""


@dataclass
class Plan:
    project: Project
    name: str
    suite: SuiteConfig
    system: System
    options: RunOptions
    dataset: DatasetFile
    cases: list[Case]
    """The cases that the filters leave."""
    skipped: dict[str, str] = field(default_factory=dict)
    """The reason for each case that will not run, by the case's name."""
    skipped_for_keys: set[str] = field(default_factory=set)
    """The names of the skipped cases that would run if their keys were set."""
    lacks_keys: bool = False
    """Whether the system, the judge or any case lacks a key, even if no case was skipped for it."""
    calls_provider: bool = False
    """Whether the run has shown that the system's model is a provider's."""
    asked: set[str] = field(default_factory=set)
    """Under a cap, the names of the cases for which a model was asked."""
    unasked: dict[str, str] = field(default_factory=dict)
    """Under a cap, why a case that needed a model could not be run, by its name."""
    warnings: list[str] = field(default_factory=list)

    @property
    def place(self) -> KeyPath:
        """Return where the config describes the system being scored."""
        provider = self.options.provider
        return ("suites", self.name, "providers", provider) if provider else ("suites", self.name)

    @property
    def dataset_path(self) -> Path:
        return self.options.dataset or self.project.dataset_path(self.name)

    @property
    def recording_path(self) -> Path:
        name = slug("-".join(filter(None, [self.name, self.options.provider])))
        return self.project.path(self.system.recording or f"datasets/recordings/{name}.jsonl")

    @property
    def has_live_system(self) -> bool:
        return self.suite.is_live(self.system) or (self.calls_provider and may_be_live(self.system))

    @property
    def live(self) -> bool:
        return self.has_live_system and self.options.recording != "replay"

    @property
    def is_paid(self) -> bool:
        """Whether an attempt is known to cost money, for a live system, a judge or a metered router."""
        routing = self.project.config.routing
        is_metered = (routing.live or routing.max_calls is not None) and routing.is_scored_by(self.suite, self.system)
        return self.live or self.options.judge or is_metered

    @property
    def must_be_free(self) -> bool:
        if self.options.free == "everything":  # `live: false` speaks for the cost, and not for who may see a draft
            return True
        is_asked_for = self.options.semantic and self.suite.semantic_task
        return bool(self.options.free) and not is_asked_for and may_be_live(self.system)

    @property
    def left_out(self) -> bool:
        """Whether the run was stopped because the system proved to be live, and that was not asked for."""
        return self.must_be_free and self.calls_provider

    @property
    def concurrency(self) -> int:
        return self.options.max_concurrency or (3 if self.live else 1)

    @property
    def runnable(self) -> list[Case]:
        return [case for case in self.cases if case.name not in self.skipped]

    def go_without_judge(self, why: str) -> None:
        """Turn the judge off, and skip only the cases that have nothing but a rubric."""
        self.options = replace(self.options, judge=False)
        self.skip_for_keys(why, [case for case in self.runnable if _why_skipped(self, case)])

    def skip_for_keys(self, why: str, cases: Sequence[Case]) -> None:
        self.skipped |= {case.name: why for case in cases}
        self.lacks_keys = True
        self.skipped_for_keys |= {case.name for case in cases}


def may_be_live(system: System) -> bool:
    """Return whether only a run can tell if the system or its evaluators call a provider, since no key says so."""
    return system.live is None and not system.model


def can_be_recorded(suite: SuiteConfig, system: System) -> bool:
    """Return whether a system's own requests reach a recording, as those of a `task` or a router do not."""
    return bool(system.model) or (suite.kind == "agent" and not system.task)


def system_of(project: Project, name: str, provider: str | None) -> System:
    suite = project.suite(name)
    if provider is None:
        return suite
    if provider not in suite.provider_names:
        raise InputError(f"Suite `{name}` has no provider `{provider}`. {suggest(provider, suite.provider_names)}")
    return System(gate=[]) if provider == MAJORITY else suite.providers[provider]


def is_unstarted(project: Project, name: str) -> bool:
    """Return whether a suite has neither a system nor a case, as `init` leaves it."""
    suite = project.suite(name)
    return not (suite.has_system or project.config.routing.router_for(suite) or read_dataset(project, name).cases)


def unset(names: list[str]) -> list[str]:
    return [name for name in names if not os.environ.get(name)]


def make_plan(project: Project, name: str, options: RunOptions, dataset: DatasetFile | None = None) -> Plan:
    if options.repeat < 1 or (options.max_concurrency is not None and options.max_concurrency < 1):
        raise InputError("`repeat` and `max_concurrency` must be 1 or more.")
    suite = project.suite(name)
    system = system_of(project, name, options.provider)
    if dataset is None and options.dataset:
        dataset = parse_dataset(files.read_text(options.dataset), options.dataset, suite)
    dataset = dataset or read_dataset(project, name)
    cases = [case for case in dataset.cases if options.selects(case)]
    plan = Plan(project, name, suite, system, options, dataset, cases)
    if options.base:
        _require_whole_suite(plan)
    for case in plan.cases:
        if why := _why_skipped(plan, case):
            plan.skipped[case.name] = why
        elif not (case.expected_output or case.evaluators or dataset.evaluators):
            problem = "this case expects nothing, so it could never fail. Give it an `expected_output`."
            raise InputError(f"{dataset.document.where}:{case.line}: {problem}")
    if options.recording != "replay":
        missing = unset(system.requires) + list(project.missing_variables(*plan.place, "model").values())
        if missing:
            plan.skip_for_keys(f"needs {', '.join(missing)}", plan.runnable)
    return plan


def _require_whole_suite(plan: Plan) -> None:
    """`--base` is about the whole suite and its own system, so no flag may score something easier in their place."""
    options, advice = plan.options, "Run it in a step of its own, without --base."
    if options.semantic and plan.suite.semantic_task and not options.provider:
        raise InputError(f"--semantic scores the `semantic_task` of `{plan.name}` in place of its router. {advice}")
    if len(plan.cases) < len(plan.dataset.cases):
        may_cost = plan.suite.kind == "agent" or (plan.suite.kind == "classification" and plan.system.task)
        if plan.is_paid or (may_be_live(plan.system) and may_cost and options.recording != "replay"):
            raise InputError(f"--base needs every case of `{plan.name}`, and a filter leaves some out. {advice}")
        plan.options, plan.cases = replace(options, tiers=(), slices=(), tests=()), list(plan.dataset.cases)
        plan.warnings.append("--base needs every case, so the filters were not applied.")


def is_judged(plan: Plan, case: Case) -> bool:
    """Return whether the judge reads this case: it has a rubric, and has no tier or one of the judge's."""
    return plan.options.judge and is_for_judge(plan.suite, case)


def awaiting_judge(plan: Plan) -> set[str]:
    """Return the names of the cases whose rubric this run leaves unread, so that it cannot show them to be fixed."""
    return {case.name for case in plan.cases if is_for_judge(plan.suite, case) and not plan.options.judge}


def is_for_judge(suite: SuiteConfig, case: Case) -> bool:
    tier = case.metadata.get("tier")
    has_rubric = suite.kind == "agent" and bool((case.expected_output or {}).get("rubric"))
    return has_rubric and (tier is None or tier in suite.judge.tiers)


def _why_skipped(plan: Plan, case: Case) -> str | None:
    metadata = case.metadata
    if metadata.get("skip"):
        return str(metadata["skip"])
    if metadata.get("semantic") and not plan.options.semantic:
        return "scored only with --semantic"
    if missing := unset(metadata.get("requires", [])):
        plan.lacks_keys = True
        plan.skipped_for_keys.add(case.name)
        return f"needs {', '.join(missing)}"
    if plan.suite.kind == "agent" and list(case.expected_output or ()) == ["rubric"] and not is_judged(plan, case):
        return "not judged, and it has only a rubric"
    return None
