"""Chooses the suites and providers that one `run` command scores, and says whether they pass together."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext, redirect_stdout, suppress
from dataclasses import replace
from typing import Literal

from tracegold.config import SuiteConfig
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold_eval import runner
from tracegold_eval.gate.rules import read_rules
from tracegold_eval.gate.weakening import find_weakenings
from tracegold_eval.history import store
from tracegold_eval.models.spending import empty_keys_filled
from tracegold_eval.plan import Plan, RunOptions, can_be_recorded, is_unstarted, make_plan, may_be_live, system_of
from tracegold_eval.record import RunRecord, Weakening

Phase = Literal["routing", "tools"]
_ONLY_LIVE = "There is no suite to run. A live suite runs only when it is named, or with --live."


def _providers(suite: SuiteConfig, asked: Sequence[str]) -> list[str | None]:
    """Return the providers asked for, with None for the suite's own system. `all` starts with the baseline."""
    own = [None] if suite.runs_without_provider else []
    ladder: list[str | None] = [*suite.traits.baselines, *own, *suite.providers]
    chosen = (each for name in asked for each in (ladder if name == "all" else [None if name == "default" else name]))
    return list(dict.fromkeys(chosen)) or [None]


def select_plans(
    project: Project,
    names: Sequence[str],
    providers: Sequence[str],
    phase: Phase | None,
    live: bool,
    options: RunOptions,
) -> list[Plan]:
    """Return a plan for each suite and provider. All are checked now, before anything is spent."""
    kind = {"routing": "routing", "tools": "agent", None: None}[phase]
    wanted: list[tuple[str, str | None]] = []

    def is_asked_for(provider: str | None) -> bool:
        # --base widens a filter to the whole suite, which is more than was named.
        is_named = bool(names or phase or (options.tests and not options.base))
        return live or is_named or provider in providers or options.recording == "replay"

    for name in dict.fromkeys(names or project.config.suites):
        suite = project.suite(name)
        if kind not in (None, suite.kind):
            continue
        has = {"all", "default", *suite.provider_names}
        for provider in _providers(suite, ["all"] if live and not providers else providers):
            if not names and provider is not None and provider not in has:
                continue
            if suite.is_live(system := system_of(project, name, provider)):
                is_wanted = is_asked_for(provider) or bool(options.cap and can_be_recorded(suite, system))
            else:
                is_wanted = not live or _proves_live(project, name, provider, options)
            if is_wanted:
                wanted.append((name, provider))
    if not names and not options.dataset:  # if every suite is unstarted, the first says what it lacks
        wanted = [(name, each) for name, each in wanted if each or not is_unstarted(project, name)] or wanted
    if options.dataset and len({name for name, _ in wanted}) > 1:
        same = [pair for pair in wanted if project.dataset_path(pair[0]).resolve() == options.dataset.resolve()]
        if not same:
            raise InputError("--dataset takes the place of one suite's dataset. Name the suite.")
        wanted = same
    if not wanted and live and options.base:
        raise InputError("No suite is live, so --live leaves nothing to hold to --base. Leave out --live.")
    if not wanted and live and not (names or providers or phase or options.no_skip):
        return []
    if not wanted:
        raise InputError(_ONLY_LIVE if project.config.suites else "There is no suite to run. Add one under `suites:`.")
    for name, _ in wanted if options.base and providers and not live else ():
        suite = project.suite(name)
        if (name, None) not in wanted and suite.runs_without_provider and not suite.is_live():
            raise InputError(f"With --base, `{name}` must score its own system too. Add `--provider default`.")
    if options.minimums and all(project.suite(name).kind != "routing" for name, _ in wanted):
        raise InputError("--min-intent and --min-agent apply to routing suites, and none is being run.")
    plans = [make_plan(project, name, _options_for(project, name, provider, options)) for name, provider in wanted]
    for plan in plans:
        read_rules(plan)
        if options.cap or not is_asked_for(plan.options.provider):
            plan.options = replace(plan.options, free="undeclared")
    # A filter is meant for the suites that it fits. If it fits none, they all run, and fail for want of a case.
    return [plan for plan in plans if plan.cases or names or not options.filters()] or plans


def _proves_live(project: Project, name: str, provider: str | None, options: RunOptions) -> bool:
    if may_be_live(system_of(project, name, provider)):
        with suppress(InputError), redirect_stdout(sys.stderr):  # a plain run reports a suite that cannot be loaded
            return runner.proves_live(make_plan(project, name, _options_for(project, name, provider, options)))
    return False


def mark_live(plan: Plan) -> str:
    """Treat a system that proved to be live as if its config said so, and return a warning about it."""
    if plan.options.provider is None:
        plan.project.config.suites[plan.name] = plan.suite.model_copy(update={"live": True})
    return (
        f"`{'.'.join(map(str, plan.place[1::2]))}` was not run: it or an evaluator calls a provider's model. "
        "Name it or use --live, and give it `live: true`. If that model is free, give it `live: false`."
    )


def unstarted_warnings(project: Project, plans: Sequence[Plan]) -> list[str]:
    """Return a warning for each suite that a plain run leaves out because it is unstarted."""
    others = (name for name in project.config.suites if all(plan.name != name for plan in plans))
    return [
        f"`{name}` was not run: it has no cases and nothing to score yet. `tracegold run {name}` says what it needs."
        for name in others
        if is_unstarted(project, name)
    ]


def set_baselines(plans: Sequence[Plan], name: str | None) -> None:
    """Give each plan its baseline. `latest` and `previous` are each suite's own; another run fits only its suite."""
    if name is None:
        return
    for plan in plans:
        record = store.find(plan.project, name, plan.name, [plan.options.provider])
        if record.suite == plan.name or (len(plans) == 1 and record.kind == plan.suite.kind):
            plan.options = replace(plan.options, baseline=record)
    if not any(plan.options.baseline for plan in plans):
        raise InputError("--baseline names a run of a suite that is not being run. Name that suite, or another run.")


def _options_for(project: Project, name: str, provider: str | None, options: RunOptions) -> RunOptions:
    is_own_file = options.dataset and options.dataset.resolve() == project.dataset_path(name).resolve()
    dataset = None if is_own_file else options.dataset
    minimums = options.minimums if project.suite(name).kind == "routing" else None
    options = replace(options, provider=provider, dataset=dataset, minimums=minimums)
    suite = project.suite(name)
    is_paid = suite.is_live(system_of(project, name, provider)) or (options.judge and suite.kind == "agent")
    if options.cap:  # a free suite runs as it always does
        return replace(options, recording="replay") if is_paid else replace(options, cap=None)
    return options


class Batch:
    """The plans of one `run` command. With `--base`, it also fails for a weakened suite that it does not run."""

    def __init__(self, project: Project, plans: Sequence[Plan], options: RunOptions, only_these: bool) -> None:
        """With `only_these`, another suite counts as weaker only if it has left the gate whole."""
        self._project, self._plans, self._base = project, plans, options.base
        self._cap = options.cap
        self._names = [plan.name for plan in plans]
        self._only = self._names if only_these else []
        self.has_ladder = len(set(self._names)) < len(plans)
        self.records: list[RunRecord] = []
        self._weakenings: list[Weakening] = []

    def _find_weakenings(self) -> list[Weakening]:
        other_file = self._plans[0].options.dataset if self._plans else None
        return find_weakenings(self._project, self._base, self._only, other_file) if self._base else []

    def run(self, score: Callable[[Plan], RunRecord], warn: Callable[[str], None]) -> Iterator[tuple[Plan, RunRecord]]:
        """Score each plan, and yield its record as soon as it is done."""
        self._weakenings = self._find_weakenings()
        for plan in self._plans:
            # Each fails on its own weakenings, and on those of the suites that are not run.
            own = [each for each in self._weakenings if each.suite == plan.name or each.suite not in self._names]
            plan.options = replace(plan.options, weakenings=own)
            may_ask = self._cap and can_be_recorded(plan.suite, plan.system) and plan.system.live is not False
            with empty_keys_filled() if may_ask else nullcontext():
                record = score(plan)
                if plan.left_out and may_ask:  # it proved to be live, so it runs again, under the cap
                    capped = replace(plan.options, cap=self._cap, recording="replay", free=None)
                    plan = replace(make_plan(plan.project, plan.name, capped, plan.dataset), calls_provider=True)
                    record = score(plan)
            if plan.left_out:
                warn(mark_live(plan))
            else:
                self.records.append(record)
                yield plan, record
        if len(self.records) < len(self._plans):  # a suite that proved to be live has left the gate
            self._weakenings = self._find_weakenings()
            if not self.records and all(each.allowed_by for each in self._weakenings):
                raise InputError(_ONLY_LIVE)

    def by_suite(self) -> dict[str, list[RunRecord]]:
        names = dict.fromkeys(record.suite for record in self.records)
        return {name: [record for record in self.records if record.suite == name] for name in names}

    def weakened_elsewhere(self) -> list[Weakening]:
        """Return the weakenings, not allowed, of the suites that were not run."""
        ran = self.by_suite()
        return [each for each in self._weakenings if each.allowed_by is None and each.suite not in ran]

    @property
    def passed(self) -> bool:
        all_allowed = all(each.allowed_by is not None for each in self._weakenings)
        return all_allowed and all(record.gate.passed for record in self.records)
