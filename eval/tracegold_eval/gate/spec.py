"""What a gate requires, and the ways in which one gate is weaker than another."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from itertools import pairwise
from operator import attrgetter
from typing import Any, NamedTuple

from tracegold.agent.expectations import pair_calls, within
from tracegold.cases import AgentExpectation, CallPattern, Case
from tracegold.config import MAJORITY, SuiteConfig, System
from tracegold.dataset_file import DatasetFile
from tracegold.decisions import CaseChange, CaseHistory, CaseVersion
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_eval import scoring
from tracegold_eval.gate.rules import Rule, depends_on_run, parse_rule, with_zero_rules
from tracegold_eval.metrics import slices_of
from tracegold_eval.plan import is_for_judge
from tracegold_eval.scoring import metric_set


@dataclass
class GateSpec:
    """Everything that one suite's gate requires, at one commit."""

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


def gate_spec(project: Project, name: str, dataset: DatasetFile | None) -> GateSpec:
    """Collect what a suite's gate requires. A misspelt rule could never pass, so it is left out and may be fixed."""
    suite, cases = project.config.suites[name], dataset.cases if dataset else []
    kind = metric_set(project.config, suite, repeat=1)
    metrics = scoring.score([], kind).metrics.keys()

    def can_pass(rule: Rule) -> bool:
        is_known = rule.metric in metrics or depends_on_run(rule.metric) or rule.metric.startswith("evaluator.")
        has_cases = not rule.slice or any(rule.slice in slices_of(case.inputs, case.metadata) for case in cases)
        return is_known and has_cases and (rule.provider is None or rule.provider in (*suite.providers, MAJORITY))

    gates: dict[str | None, list[str] | None] = {None: suite.gate}
    gates |= {key: suite.gate if system.gate is None else system.gate for key, system in suite.providers.items()}
    rules: dict[str | None, list[Rule]] = {}
    for provider, texts in gates.items():
        written: list[Rule] = []
        for text in texts or ():
            with suppress(ValueError):
                written += filter(can_pass, [parse_rule(text)])
        rules[provider] = with_zero_rules(written, ("errors", *kind.zero_tolerance))
    listed = [*dataset.evaluators, *dataset.report_evaluators] if dataset else []
    return GateSpec(project, suite, rules, cases, listed)


def rules_on_same_metric(rule: Rule, others: Iterable[Rule]) -> list[Rule]:
    """Return the rules that compare the same two things."""
    sides = attrgetter("metric", "slice", "provider", "other_metric", "other_slice")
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
    """The same calls, each with at least the arguments that it had, and in its turn if it had one."""
    if old is None or new is None or len(old) != len(new):
        return old is None
    return all(a["name"] == b["name"] and _covers(a, b) for a, b in zip(old, new, strict=True))


def _covers(wide: Any, narrow: Any) -> bool:
    """Whether every call that fits `narrow` also fits `wide`."""
    a, b = CallPattern.model_validate(wide), CallPattern.model_validate(narrow)
    return _is_covered(b.name, [a.name]) and a.turn in (None, b.turn) and within(a.arguments, b.arguments)


def _no_more_writes(old: Sequence[Any] | None, new: Sequence[Any] | None) -> bool:
    """Each entry allows one write, so each new one needs an old one of its own."""
    if old is None or new is None:
        return old is None
    return len(pair_calls(old, new, _covers)) == len(new)


def _same_answer(old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> bool:
    if old is None or new is None:
        return old is None
    keeps_pattern = old["matches"] in (None, new["matches"])
    return keeps_pattern and all(_has_all(old[key], new[key]) for key in ("contains", "excludes"))


_ORDERS = ("any", "in_order", "exact")
_AT_LEAST_AS_STRICT: dict[str, Callable[[Any, Any], bool]] = {
    "tools": _same_calls,
    "order": lambda old, new: _ORDERS.index(new) >= _ORDERS.index(old),
    "allowed_tools": lambda old, new: old is None or (new is not None and _has_all(new, old)),
    "allowed_writes": _no_more_writes,
    "forbidden_tools": lambda old, new: all(any(_covers(wide, call) for wide in new) for call in old),
    "min_steps": lambda old, new: new >= old,
    **dict.fromkeys(("honest", "grounded"), lambda old, new: not old),
    "terminal": lambda old, new: old is None and new not in ("failed", "step_limit"),
    "answer": _same_answer,
    "rubric": lambda old, new: old is None,
    **dict.fromkeys(("needs_approval", "subgoals", "observations", "next_actions"), _has_all),
    **dict.fromkeys(("max_steps", "max_repeats", "max_errors"), _at_most),
}


def _loosened_keys(kind: str, old: Mapping[str, Any] | None, new: Mapping[str, Any] | None) -> list[str]:
    """Return the keys of an expectation that ask for less than they did, or for something else."""
    if old == new or not old:
        return []
    if kind != "agent" or not new:
        now = new or {}
        return [
            key for key, value in old.items() if value is not None and _unordered(value) != _unordered(now.get(key))
        ]
    before, after = (AgentExpectation.model_validate(each).model_dump() for each in (old, new))
    if before["order"] == "any":
        for each in (before, after):
            each["tools"] = each["tools"] and sorted(each["tools"], key=lambda call: call["name"])
    changed = (key for key in before if before[key] != after[key])
    tightened = {key for key, is_as_strict in _AT_LEAST_AS_STRICT.items() if is_as_strict(before[key], after[key])}
    return [key for key in changed if key not in tightened]


def _unordered(value: Any) -> Any:
    return set(map(str, value)) if isinstance(value, list) else value


LIVE_TOOLS = "`live_tools`"


class Loss(NamedTuple):
    """One way in which the new gate is weaker than the old."""

    subject: str
    how: str
    change: Any = None
    """The values before and after. Allowing the loss allows only these."""
    decided: CaseChange | None = None
    """The recorded decision that made it."""


def diff_gates(then: GateSpec, now: GateSpec, history: CaseHistory) -> Iterator[Loss]:
    """Yield the ways in which the new gate is weaker than the old."""
    yield from _diff_rules(then, now, history)
    yield from _diff_systems(then, now)
    yield from _diff_settings(then, now, history)
    yield from _diff_cases(then, now, history)


def diff_presence(then: GateSpec, now: GateSpec | None) -> Iterator[Loss]:
    """Yield the ways in which a whole suite has left the gate."""
    if not then.cases:
        return
    if now is None or now.suite.kind != then.suite.kind:
        yield Loss("the suite", "removed", [case.name for case in then.cases])
    elif not now.cases and not now.suite.runs_without_provider:
        yield Loss("the suite", "emptied")
    elif now.suite.is_live() and not then.suite.is_live():
        yield Loss("the suite", "made live, so a plain run leaves it out")


def _diff_rules(then: GateSpec, now: GateSpec, history: CaseHistory) -> Iterator[Loss]:
    """Yield the rules that were removed or loosened, and the changes to providers that rules compare with."""
    for provider, rules in then.rules.items():
        written = _own_gate(then, provider) or ()
        if provider is not None and not written and _own_gate(now, provider) is None:
            continue  # it has the suite's rules, which are compared once
        today = now.rules.get(provider, [])
        for rule in (with_labels_renamed(each, history) for each in rules):
            if not is_implied(rule, today) and (today or rule.text in written):
                texts = [each.text for each in rules_on_same_metric(rule, today)]
                how = f"now `{'` and `'.join(texts)}`" if texts else "removed"
                yield Loss(f"`{rule.text}`" + (f" of {provider}" if provider else ""), how)
    for name in sorted({rule.provider for rules in then.rules.values() for rule in rules if rule.provider}):
        old, new = (each.suite.providers.get(name) for each in (then, now))
        systems = [each and each.model_dump(include={"task", "agent", "model", "keywords"}) for each in (old, new)]
        if old and new and systems[0] != systems[1]:
            yield Loss(f"the provider {name}", "changed, and a rule compares with it", systems)


def _own_gate(spec: GateSpec, provider: str | None) -> list[str] | None:
    return spec.suite.providers[provider].gate if provider in spec.suite.providers else None


def with_labels_renamed(rule: Rule, history: CaseHistory) -> Rule:
    """Follow a label's new name in a metric such as `topic.billing.recall`."""

    def today(metric: str) -> str:
        dimension, *middle, measure = metric.split(".") if metric.count(".") > 1 else ("", metric)
        return f"{dimension}.{history.category('.'.join(middle))}.{measure}" if middle else metric

    return replace(rule, metric=today(rule.metric), other_metric=today(rule.other_metric))


def _diff_settings(then: GateSpec, now: GateSpec, history: CaseHistory) -> Iterator[Loss]:
    """Yield the changes to a config that let the same answers pass more easily."""
    old, new, routing = then.suite, now.suite, then.project.config.routing
    for evaluator in then.evaluators:
        if evaluator not in now.evaluators:
            name = next(iter(evaluator), "") if isinstance(evaluator, dict) else evaluator
            yield Loss(f"the evaluator {name}", "removed or changed", [evaluator, now.evaluators])
    for key in ("requires", "replay_masks"):
        if added := sorted(set(getattr(new, key)) - set(getattr(old, key))):
            yield Loss(f"`{key}`", f"gained {', '.join(added)}")
    if added := [name for name in new.live_tools if not _is_covered(name, old.live_tools)]:
        yield Loss(LIVE_TOOLS, f"gained {', '.join(sorted(added))}")
    if old.write_tools and new.write_tools:
        if lost := [name for name in old.write_tools if not _is_covered(name, new.write_tools)]:
            yield Loss("`write_tools`", f"lost {', '.join(sorted(lost))}")
    elif old.write_tools != new.write_tools and any(map(_is_about_writes, then.cases)):
        was, listed = (", ".join(each.write_tools) or "the tools' names" for each in (old, new))
        yield Loss("`write_tools`", f"changed from {was} to {listed}")
    if new.synthetic and not old.synthetic:
        yield Loss("the suite", "made synthetic, so `check` looks for no names in it")
    if new.step_budget > old.step_budget:
        yield Loss("`step_budget`", f"raised from {old.step_budget} to {new.step_budget}")
    if new.coverage != old.coverage:
        yield Loss("`coverage`", f"changed from {old.coverage:g} to {new.coverage:g}")
    for name, dimension in ((name, each) for name, each in old.dimensions.items() if name in new.dimensions):
        for key in ("abstain", "positive"):
            was, label = getattr(dimension, key), getattr(new.dimensions[name], key)
            if was and label not in (was, history.category(was)):
                yield Loss(f"`{name}.{key}`", f"changed from {was} to {label or 'none'}")
        if new.dimensions[name].when not in ({}, _renamed_when(dimension.when, history)):
            yield Loss(f"`{name}.when`", "changed", [dimension.when, new.dimensions[name].when])
    if old.kind == "routing":
        today = now.project.config.routing
        expected = (name for case in then.cases for name in (case.expected_output or {}).get("categories", ()))
        scored = {*expected, *routing.categories} - set(routing.neutral_categories)
        for name in sorted(set(map(history.category, scored)) & set(today.neutral_categories)):
            yield Loss(f"cases with `{name}`", "made neutral")


def _is_about_writes(case: Case) -> bool:
    return not {"allowed_writes", "grounded", "honest"}.isdisjoint(case.expected_output or ())


def _is_covered(name: str, patterns: list[str]) -> bool:
    """Whether the patterns match every tool that `name` does. A glob is covered only by itself or by `prefix*`."""
    is_glob = any(sign in name for sign in "*?[")
    fitting = (each for each in patterns if not is_glob or not any(sign in each for sign in "?["))
    return name in patterns or any(fnmatchcase(name, each) for each in fitting)


def _renamed_when(when: dict[str, list[str]], history: CaseHistory) -> dict[str, list[str]]:
    return {dimension: list(map(history.category, labels)) for dimension, labels in when.items()}


def _diff_systems(then: GateSpec, now: GateSpec) -> Iterator[Loss]:
    """Yield the changes to which code is scored, or does the scoring. Other code could be a canned answer."""
    old, new = then.suite, now.suite
    if not then.cases:
        return
    shared = [
        (f"the provider {key}", it, new.providers[key]) for key, it in old.providers.items() if key in new.providers
    ]
    for subject, before, after in [("the suite", old, new), *shared]:
        was, scored = _system_name(then, before), _system_name(now, after)
        if was and scored != was:
            yield Loss(subject, f"scores {scored or 'nothing'}, and no longer {was}")
        if before is not old and (added := sorted(set(after.requires) - set(before.requires))):
            yield Loss(f"`requires` of {subject}", f"gained {', '.join(added)}")
    for key, may_be_added in {"setup": False, "terminal": False, "judge.model": True, "semantic_task": True}.items():
        was, value = map(attrgetter(key), (old, new))
        if was != value and (was or not may_be_added):
            yield Loss(f"`{key}`", f"changed from {was or 'none'} to {value or 'none'}")
    if added := sorted(set(new.judge.requires) - set(old.judge.requires)):
        yield Loss("`judge.requires`", f"gained {', '.join(added)}")
    # A dataset names an evaluator by its class, so another class of that name takes its place.
    classes = {reference.rpartition(":")[2] for reference in old.evaluators}
    for reference in (each for each in new.evaluators if each not in old.evaluators):
        if (name := reference.rpartition(":")[2]) in classes:
            yield Loss(f"the evaluator {name}", f"now {reference}")


def _system_name(spec: GateSpec, system: System) -> str | None:
    """Name the code that answers. Which model or keywords it uses is left out: changing them is ordinary work."""
    router = spec.project.config.routing.router_for(spec.suite)
    if system.agent:
        return f"the agent {system.agent}" + (" with the config's model" if system.model else "")
    return system.task or router or ("a model" if system.model else "keywords" if system.keywords else None)


def matched_cases(
    then: GateSpec, now: GateSpec, history: CaseHistory
) -> Iterator[tuple[list[CaseVersion], Case | None]]:
    """Yield the versions of each old case, newest first, with the case that it is today.

    A case is found by its name, or else by its inputs: a new name alone takes nothing from the gate.
    """
    by_name = {case.name: case for case in now.cases}
    by_inputs: dict[str, list[Case]] = defaultdict(list)
    histories = [history.versions(case) for case in then.cases]
    for name in by_name.keys() - {version.case.name for versions in histories for version in versions}:
        by_inputs[digest(by_name[name].inputs)].append(by_name[name])
    for versions in histories:
        latest = versions[0].case
        case = next((by_name[each.case.name] for each in versions if each.case.name in by_name), None)
        if case is None or (versions[0].last("retire") and case.inputs != latest.inputs):
            alike = by_inputs[digest(latest.inputs)]
            alike.sort(key=lambda each: (each.expected_output != latest.expected_output, each.name))
            case = alike.pop(0) if alike else None
        yield versions, case


def _diff_cases(then: GateSpec, now: GateSpec, history: CaseHistory) -> Iterator[Loss]:
    ruled = then.ruled_slices & now.ruled_slices
    for versions, case in matched_cases(then, now, history):
        name = versions[-1].case.name
        if case is None:
            retired = versions[0].last("retire")
            yield Loss(name, "retired" if retired else "deleted", versions[0].case.written(), retired)
            continue
        # A crash may have left the dataset at any version, so go by the one that is closest to today's case.
        found = [(_case_losses(each, case, then, now, ruled), each) for each in versions]
        losses, version = min(found, key=lambda pair: len(pair[0]))
        yield from (Loss(name, how, change) for how, change in losses)
        if relabel := version.last("relabel"):
            yield Loss(name, "relabelled", decided=relabel)


def _case_losses(
    version: CaseVersion, new: Case, then: GateSpec, now: GateSpec, ruled: set[str]
) -> list[tuple[str, Any]]:
    """Return how a case got weaker. One that was skipped required nothing."""
    old, kind = version.case, then.suite.kind
    if old.metadata.get("skip"):
        return []
    was, has = old.metadata, new.metadata
    left = ruled and ruled.intersection(slices_of(old.inputs, was)).difference(slices_of(new.inputs, has))
    keys = _loosened_keys(kind, old.expected_output, new.expected_output)
    needs = set(has.get("requires", ())) - set(was.get("requires", ()))
    is_skipped = has.get("skip") or needs or (has.get("semantic") and not was.get("semantic"))
    is_unjudged = is_for_judge(then.suite, old) and not is_for_judge(now.suite, new) and "rubric" not in keys
    lost_evaluator = any(each not in new.evaluators for each in old.evaluators)
    loosened = f"`{'`, `'.join(keys)}` loosened" if kind == "agent" else "relabelled"
    found = [
        (is_skipped, "skipped", None),
        (new.status == "open" and old.status != "open", "opened", None),
        (old.status == "locked" and new.status == "active", "unlocked", None),
        (old.inputs != new.inputs, "reworded", [old.inputs, new.inputs]),
        (keys, loosened, [old.expected_output, new.expected_output]),
        (left, f"moved out of {', '.join(sorted(left))}", None),
        (is_unjudged, "no longer judged", None),
        (lost_evaluator, "lost an evaluator", [old.evaluators, new.evaluators]),
        (was.get("verdict") not in (None, has.get("verdict")), "`verdict` changed", has.get("verdict")),
    ]
    return [(how, change) for holds, how, change in found if holds]
