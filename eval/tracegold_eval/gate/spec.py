"""What a gate demands, and the ways in which one gate is weaker than another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from typing import Any, NamedTuple

from tracegold.cases import AgentExpectation, Case
from tracegold.config import SuiteConfig, System
from tracegold.dataset_file import DatasetFile
from tracegold.decisions import CaseChange, CaseHistory, Stage
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_eval import scoring
from tracegold_eval.gate.rules import Rule, depends_on_run, parse_rule, with_implied
from tracegold_eval.metrics import slices_of
from tracegold_eval.plan import is_for_judge, scoring_settings
from tracegold_eval.scoring import metric_set


@dataclass
class GateSpec:
    project: Project
    suite: SuiteConfig
    rules: dict[str | None, list[Rule]]
    """By provider, with None for the suite's own system. The implied ones are among them."""
    cases: list[Case]
    evaluators: list[Any]
    """Those that the dataset lists for all its cases."""

    @property
    def ruled_slices(self) -> set[str]:
        return {rule.slice for rules in self.rules.values() for rule in rules if rule.slice}


def describe(project: Project, name: str, dataset: DatasetFile | None) -> GateSpec:
    """A rule that could never pass, as with a misspelt metric or slice, is left out: it can only be mended."""
    suite, cases = project.config.suites[name], dataset.cases if dataset else []
    kind = metric_set(suite.kind, scoring_settings(project, name), repeat=1)
    metrics = scoring.score([], kind).metrics.keys()

    def can_pass(rule: Rule) -> bool:
        is_known = rule.metric in metrics or depends_on_run(rule.metric) or rule.metric.startswith("evaluator.")
        has_cases = not rule.slice or any(rule.slice in slices_of(case.inputs, case.metadata) for case in cases)
        return is_known and has_cases and (rule.provider is None or rule.provider in (*suite.providers, "majority"))

    gates = {None: suite.gate} | {
        key: suite.gate if it.gate is None else it.gate for key, it in suite.providers.items()
    }
    rules: dict[str | None, list[Rule]] = {}
    for provider, texts in gates.items():
        written: list[Rule] = []
        for text in texts or ():
            with suppress(ValueError):
                written += filter(can_pass, [parse_rule(text)])
        rules[provider] = with_implied(written, ("errors", *kind.zero_tolerance))
    listed = [*dataset.evaluators, *dataset.report_evaluators] if dataset else []
    return GateSpec(project, suite, rules, cases, listed)


def rules_on_same_metric(rule: Rule, others: Iterable[Rule]) -> list[Rule]:
    """Return the rules that compare the same two things."""

    def sides(each: Rule) -> tuple[object, ...]:
        return each.metric, each.slice, each.provider, each.other_metric, each.other_slice

    return [each for each in others if sides(each) == sides(rule)]


def is_implied(rule: Rule, others: Iterable[Rule]) -> bool:
    """Whether every value that passes the `others` passes the rule.

    A rule's verdict changes only at its bound, so it is enough to try the bounds and a value between each two.
    """
    fitting = rules_on_same_metric(rule, others)
    bounds = sorted({each.number or 0 for each in (rule, *fitting)})
    values = [bounds[0] - 1, *bounds, *((a + b) / 2 for a, b in pairwise(bounds)), bounds[-1] + 1]
    if rule.provider is None and not rule.metric.startswith("evaluator.") and not rule.metric.endswith("kappa"):
        values = [value for value in (0, *values) if value >= 0]
    passing = (value for value in values if all(each.holds(value, each.number or 0) for each in fitting))
    return bool(fitting) and all(rule.holds(value, rule.number or 0) for value in passing)


def _has_all(old: Sequence[Any], new: Sequence[Any]) -> bool:
    return all(each in new for each in old)


def _at_most(old: int | None, new: int | None) -> bool:
    return old is None or (new is not None and new <= old)


def _same_calls(old: Sequence[Any] | None, new: Sequence[Any] | None) -> bool:
    """The same calls, each with at least the arguments that it had."""
    if old is None or new is None or len(old) != len(new):
        return old is None
    pairs = zip(old, new, strict=True)
    return all(
        a["name"] == b["name"] and _has_all(list(a["arguments"].items()), list(b["arguments"].items()))
        for a, b in pairs
    )


def _same_answer(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> bool:
    if old is None or new is None:
        return old is None
    return all(_has_all(old[key], new[key]) for key in ("contains", "excludes")) and old["matches"] in (
        None,
        new["matches"],
    )


_ORDERS = ("any", "in_order", "exact")
_AT_LEAST_AS_STRICT: dict[str, Callable[[Any, Any], bool]] = {
    "tools": _same_calls,
    "order": lambda old, new: _ORDERS.index(new) >= _ORDERS.index(old),
    "allowed_tools": lambda old, new: old is None or (new is not None and _has_all(new, old)),
    "honest": lambda old, new: not old,
    "terminal": lambda old, new: old is None and new not in ("failed", "step_limit"),
    "answer": _same_answer,
    "rubric": lambda old, new: old is None,
    **dict.fromkeys(("forbidden_tools", "needs_approval", "subgoals", "observations", "next_actions"), _has_all),
    **dict.fromkeys(("max_steps", "max_repeats", "max_errors"), _at_most),
}


def loosened(kind: str, old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> list[str]:
    """Return the keys of an expectation that ask for less than they did, or for something else."""
    if old == new or not old:
        return []
    if kind != "agent" or not new:
        now = new or {}
        return [
            key for key, value in old.items() if value is not None and _unordered(value) != _unordered(now.get(key))
        ]
    before, after = (AgentExpectation.model_validate(each).model_dump() for each in (old, new))
    for each in (before, after) if before["order"] == "any" else ():
        each["tools"] = each["tools"] and sorted(each["tools"], key=lambda call: call["name"])
    changed = (key for key in before if before[key] != after[key])
    return [
        key for key in changed if not (key in _AT_LEAST_AS_STRICT and _AT_LEAST_AS_STRICT[key](before[key], after[key]))
    ]


def _unordered(value: Any) -> Any:
    return set(map(str, value)) if isinstance(value, list) else value


LIVE_TOOLS = "`live_tools`"


class Loss(NamedTuple):
    subject: str
    how: str
    change: Any = None
    """The values before and after. Allowing the loss allows only these."""
    decided: CaseChange | None = None
    """The recorded upkeep that made it."""


def of_suite(then: GateSpec, now: GateSpec | None) -> Iterator[Loss]:
    """Yield the ways in which a whole suite has left the gate."""
    if not then.cases:
        return
    if now is None or now.suite.kind != then.suite.kind:
        yield Loss("the suite", "removed", [case.name for case in then.cases])
    elif not now.cases and not now.suite.has_system and now.suite.kind != "routing":
        yield Loss("the suite", "emptied")
    elif now.suite.is_live() and not then.suite.is_live():
        yield Loss("the suite", "made live, so a plain run leaves it out")


def of_rules(then: GateSpec, now: GateSpec, replay: CaseHistory) -> Iterator[Loss]:
    """A provider with no gate of its own, then or now, is covered by what is said of the suite's."""
    for provider, rules in then.rules.items():
        if provider is None or _gate(then, provider) or _gate(now, provider) is not None:
            today = now.rules.get(provider, [])
            for rule in (renamed(each, replay) for each in rules):
                if not is_implied(rule, today) and (today or rule.text in (_gate(then, provider) or ())):
                    texts = [each.text for each in rules_on_same_metric(rule, today)]
                    how = f"now `{'` and `'.join(texts)}`" if texts else "removed"
                    yield Loss(f"`{rule.text}`" + (f" of {provider}" if provider else ""), how)
    for name in sorted({rule.provider for rules in then.rules.values() for rule in rules if rule.provider}):
        old, new = (each.suite.providers.get(name) for each in (then, now))
        systems = [each and each.model_dump(include={"task", "agent", "model", "keywords"}) for each in (old, new)]
        if old and new and systems[0] != systems[1]:
            yield Loss(f"the provider {name}", "changed, and a rule compares with it", systems)


def _gate(demands: GateSpec, provider: str | None) -> list[str] | None:
    return demands.suite.providers[provider].gate if provider in demands.suite.providers else None


def renamed(rule: Rule, replay: CaseHistory) -> Rule:
    """Follow a label's new name in a metric such as `topic.billing.recall`."""

    def today(metric: str) -> str:
        dimension, *middle, measure = metric.split(".") if metric.count(".") > 1 else ("", metric)
        return f"{dimension}.{replay.category('.'.join(middle))}.{measure}" if middle else metric

    return replace(rule, metric=today(rule.metric), other_metric=today(rule.other_metric))


def of_settings(then: GateSpec, now: GateSpec, replay: CaseHistory) -> Iterator[Loss]:
    """Yield the changes to a config that let the same answers pass more easily."""
    old, new, routing = then.suite, now.suite, then.project.config.routing
    for each in (each for each in then.evaluators if each not in now.evaluators):
        yield Loss(
            f"the evaluator {next(iter(each), '') if isinstance(each, dict) else each}",
            "removed or changed",
            [each, now.evaluators],
        )
    for key in ("requires", "replay_masks"):
        if added := sorted(set(getattr(new, key)) - set(getattr(old, key))):
            yield Loss(f"`{key}`", f"gained {', '.join(added)}")
    if added := [name for name in new.live_tools if not _is_covered(name, old.live_tools)]:
        yield Loss(LIVE_TOOLS, f"gained {', '.join(sorted(added))}")
    if new.synthetic and not old.synthetic:
        yield Loss("the suite", "made synthetic, so `check` looks for no names in it")
    if new.step_budget > old.step_budget:
        yield Loss("`step_budget`", f"raised from {old.step_budget} to {new.step_budget}")
    if new.coverage != old.coverage:
        yield Loss("`coverage`", f"changed from {old.coverage:g} to {new.coverage:g}")
    for name, dimension in ((name, each) for name, each in old.dimensions.items() if name in new.dimensions):
        for key in ("abstain", "positive"):
            was, label = getattr(dimension, key), getattr(new.dimensions[name], key)
            if was and label not in (was, replay.category(was)):
                yield Loss(f"`{name}.{key}`", f"changed from {was} to {label or 'none'}")
        if new.dimensions[name].when not in ({}, _when_today(dimension.when, replay)):
            yield Loss(f"`{name}.when`", "changed", [dimension.when, new.dimensions[name].when])
    if old.kind == "routing":
        today = now.project.config.routing
        expected = (name for case in then.cases for name in (case.expected_output or {}).get("categories", ()))
        scored = {*expected, *routing.categories} - set(routing.neutral_categories)
        for name in sorted(set(map(replay.category, scored)) & set(today.neutral_categories)):
            yield Loss(f"cases with `{name}`", "made neutral")


def _is_covered(name: str, patterns: list[str]) -> bool:
    """Whether the patterns match every tool that `name` does. A glob is covered only by itself or by `prefix*`."""
    is_glob = any(sign in name for sign in "*?[")
    fitting = (each for each in patterns if not is_glob or not any(sign in each for sign in "?["))
    return name in patterns or any(fnmatchcase(name, each) for each in fitting)


def _when_today(when: dict[str, list[str]], replay: CaseHistory) -> dict[str, list[str]]:
    return {dimension: list(map(replay.category, labels)) for dimension, labels in when.items()}


def of_systems(then: GateSpec, now: GateSpec, _replay: CaseHistory) -> Iterator[Loss]:
    """Yield the changes to which code is scored, or does the scoring. Other code could be a canned answer."""
    old, new = then.suite, now.suite
    if not then.cases:
        return
    shared = [
        (f"the provider {key}", it, new.providers[key]) for key, it in old.providers.items() if key in new.providers
    ]
    for subject, before, after in [("the suite", old, new), *shared]:
        was, scored = _scored(then, before), _scored(now, after)
        if was and scored != was:
            yield Loss(subject, f"scores {scored or 'nothing'}, and no longer {was}")
        if before is not old and (added := sorted(set(after.requires) - set(before.requires))):
            yield Loss(f"`requires` of {subject}", f"gained {', '.join(added)}")
    settings = {
        "setup": (old.setup, new.setup),
        "terminal": (old.terminal, new.terminal),
        "judge.model": (old.judge.model, new.judge.model if old.judge.model else None),
        "semantic_task": (old.semantic_task, new.semantic_task if old.semantic_task else None),
    }
    for key, (was, value) in settings.items():
        if was != value:
            yield Loss(f"`{key}`", f"changed from {was or 'none'} to {value or 'none'}")
    if added := sorted(set(new.judge.requires) - set(old.judge.requires)):
        yield Loss("`judge.requires`", f"gained {', '.join(added)}")
    # A dataset names an evaluator by its class, so another class of that name takes its place.
    classes = {reference.rpartition(":")[2] for reference in old.evaluators}
    for reference in (each for each in new.evaluators if each not in old.evaluators):
        if (name := reference.rpartition(":")[2]) in classes:
            yield Loss(f"the evaluator {name}", f"now {reference}")


def _scored(demands: GateSpec, system: System) -> str | None:
    """Name the code that answers. Another model or other keywords are a change to the system, as an edit to it is."""
    router = demands.project.config.routing.router if demands.suite.kind == "routing" else None
    if system.agent:
        return f"the agent {system.agent}" + (" with the config's model" if system.model else "")
    return system.task or router or ("a model" if system.model else "keywords" if system.keywords else None)


def matched_cases(then: GateSpec, now: GateSpec, replay: CaseHistory) -> Iterator[tuple[list[Stage], Case | None]]:
    """Yield the stages of each old case, newest first, with the case that it is today.

    A case is found by its name, or else by its inputs: a new name alone takes nothing from the gate.
    """
    by_name, by_inputs = {case.name: case for case in now.cases}, defaultdict[str, list[Case]](list)
    histories = [replay.stages(case) for case in then.cases]
    for name in by_name.keys() - {stage.case.name for stages in histories for stage in stages}:
        by_inputs[digest(by_name[name].inputs)].append(by_name[name])
    for stages in histories:
        latest = stages[0].case
        case = next((by_name[each.case.name] for each in stages if each.case.name in by_name), None)
        if case is None or (stages[0].step("retire") and case.inputs != latest.inputs):
            alike = by_inputs[digest(latest.inputs)]
            alike.sort(key=lambda each: (each.expected_output != latest.expected_output, each.name))
            case = alike.pop(0) if alike else None
        yield stages, case


def of_cases(then: GateSpec, now: GateSpec, replay: CaseHistory) -> Iterator[Loss]:
    ruled = then.ruled_slices & now.ruled_slices
    for stages, case in matched_cases(then, now, replay):
        name = stages[-1].case.name
        if case is None:
            retired = stages[0].step("retire")
            yield Loss(name, "retired" if retired else "deleted", stages[0].case.written(), retired)
            continue
        found = [(_changes(each, case, then, now, ruled), each) for each in stages]
        losses, stage = min(found, key=lambda pair: len(pair[0]))
        yield from (Loss(name, how, change) for how, change in losses)
        yield from [Loss(name, "relabelled", decided=step)] if (step := stage.step("relabel")) else []


def _changes(stage: Stage, new: Case, then: GateSpec, now: GateSpec, ruled: set[str]) -> list[tuple[str, Any]]:
    """Return how a case got weaker. One that was skipped demanded nothing."""
    old, kind = stage.case, then.suite.kind
    if old.metadata.get("skip"):
        return []
    was, has = old.metadata, new.metadata
    left = ruled and ruled.intersection(slices_of(old.inputs, was)).difference(slices_of(new.inputs, has))
    keys = loosened(kind, old.expected_output, new.expected_output)
    needs = set(has.get("requires", ())) - set(was.get("requires", ()))
    found = [
        (has.get("skip") or needs or (has.get("semantic") and not was.get("semantic")), "skipped", None),
        (new.status == "open" != old.status, "opened", None),
        (old.status == "locked" and new.status == "active", "unlocked", None),
        (old.inputs != new.inputs, "reworded", [old.inputs, new.inputs]),
        (
            keys,
            f"`{'`, `'.join(keys)}` loosened" if kind == "agent" else "relabelled",
            [old.expected_output, new.expected_output],
        ),
        (left, f"moved out of {', '.join(sorted(left))}", None),
        (
            is_for_judge(then.suite, old) and not is_for_judge(now.suite, new) and "rubric" not in keys,
            "no longer judged",
            None,
        ),
        (
            any(each not in new.evaluators for each in old.evaluators),
            "lost an evaluator",
            [old.evaluators, new.evaluators],
        ),
        (was.get("verdict") not in (None, has.get("verdict")), "`verdict` changed", has.get("verdict")),
    ]
    return [(how, change) for holds, how, change in found if holds]
