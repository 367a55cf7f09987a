"""A gate's rules, and whether a run passes them. Whatever cannot be shown to hold, fails."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from tracegold.errors import suggest
from tracegold.util.text import counted
from tracegold_eval import scoring
from tracegold_eval.metrics import slices_of
from tracegold_eval.plan import Plan, awaiting_judge, system_of
from tracegold_eval.record import BASELINE_METRICS, LOCKED_CASES_PASS, CaseResult, Gate, RuleResult, RunRecord
from tracegold_eval.scoring import metric_set_of

WHOLE_DATASET_METRICS = (".support", "labels_without_cases")
"""The endings of metrics that say nothing about a part of a dataset."""
UNMEASURED = "undefined: nothing in this run measures it"
_USAGE_METRICS = ("latency_ms", "tokens", "cost_usd", "cost_per_case_usd", "judge_tokens", "judge_cost_usd")
"""A record has these for every case that ran. A rule takes them without the open cases, as it does all others."""
_OPERATORS: dict[str, Callable[[float, float], bool]] = {
    ">=": operator.ge,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">": operator.gt,
    "<": operator.lt,
}
_METRIC = r"([^\s\[\]<>=!][^\[\]<>=!]*?)(?:\[([^\]=]+)=([^\]]+)\])?"
_RULE = re.compile(rf"\s*{_METRIC}\s*({'|'.join(_OPERATORS)})\s*{_METRIC}\s*")
_NUMBER = re.compile(r"-?(\d+\.?\d*|\.\d+)(e-?\d+)?")


@dataclass(frozen=True)
class Rule:
    text: str
    metric: str
    slice: str | None
    operator: str
    number: float | None = None
    provider: str | None = None
    other_metric: str = ""
    other_slice: str | None = None

    def holds(self, value: float, bound: float) -> bool:
        return _OPERATORS[self.operator](value, bound)


def read_rules(plan: Plan) -> list[Rule]:
    """Return the rules for this run. A provider with no `gate` of its own is held to the suite's."""
    own = plan.system.gate is not None
    place = (*(plan.place if own else plan.place[:2]), "gate")
    plan.project.use(*place)
    rules = []
    for index, text in enumerate((plan.system.gate if own else plan.suite.gate) or []):
        try:
            rules.append(_parse(text, plan))
        except ValueError as error:
            raise plan.project.error((*place, index), str(error)) from None
    for metric, floor in (plan.options.minimums or {}).items():
        if not plan.options.base:  # against a base, a flag can only add a floor
            rules = [rule for rule in rules if rule.metric != metric or rule.slice or rule.provider]
        rules.append(Rule(f"{metric} >= {floor:g}", metric, None, ">=", floor))
    return rules


def parse_rule(text: str) -> Rule:
    """Parse a rule such as `accuracy[tier=T1] >= 0.9`. Raises ValueError."""
    found = _RULE.fullmatch(text)
    if not found:
        raise ValueError(f"`{text}` is not a rule. Write one like `accuracy >= 0.9` or `accuracy[tier=T1] >= 1`.")
    metric, key, value, comparison, right, other_key, other_value = found.groups()
    slice_name = f"{key.strip()}={value.strip()}" if key else None
    if _NUMBER.fullmatch(right) and not other_key:
        return Rule(text, metric, slice_name, comparison, float(right))
    provider, _, other_metric = right.partition(".")
    other_slice = f"{other_key.strip()}={other_value.strip()}" if other_key else slice_name
    return Rule(text, metric, slice_name, comparison, None, provider, other_metric, other_slice)


def _parse(text: str, plan: Plan) -> Rule:
    rule = parse_rule(text)
    if (provider := rule.provider) is None:
        return rule
    if provider not in plan.suite.provider_names or not rule.other_metric:
        advice = f" {suggest(provider, plan.suite.provider_names)}" if plan.suite.provider_names else ""
        raise ValueError(f"in `{text}`, the right side should be a number such as 0.9, or provider.metric.{advice}")
    if plan.suite.is_live(system_of(plan.project, plan.name, provider)) and not plan.suite.is_live(plan.system):
        raise ValueError(f"`{text}` would make a free run pay for the live provider `{provider}`. Use a number.")
    return rule


def with_zero_rules(rules: Sequence[Rule], counts: Iterable[str]) -> list[Rule]:
    """Add a rule that each of these counts is 0, unless it has a rule of its own."""
    ruled = {rule.metric for rule in rules if rule.slice is None}
    return [*rules, *(Rule(f"{name} == 0", name, None, "==", 0) for name in counts if name not in ruled)]


def depends_on_run(metric: str) -> bool:
    """Return whether a metric exists only with a flag: --baseline, or --repeat."""
    return metric in BASELINE_METRICS or metric.removeprefix("pass^").isdigit()


def apply_gate(
    plan: Plan, record: RunRecord, rules: Sequence[Rule], others: Mapping[str, RunRecord], more: Sequence[RuleResult]
) -> None:
    """Fill in the record's gate and warnings. `others` are the providers that rules compare with."""
    exemption = _why_nothing_ran(plan, record)
    counts = ("errors", *metric_set_of(record).zero_tolerance)
    every = with_zero_rules(rules, (name for name in counts if record.metrics.get(name) is not None))
    results = [_check_rule(rule, plan, record, others, exemption) for rule in every]
    results += [*_anything_scored(plan, record, exemption), *_status_rules(plan, record), *more]
    record.gate = Gate(all(result.passed for result in results), results)
    if crashed := [each.name for each in record.results if each.status == "open" and each.outcome == "errored"]:
        record.warnings.append(f"Open cases that errored do not fail the gate, and test nothing: {', '.join(crashed)}.")
    if exemption:
        record.warnings.append(f"No case counts towards the gate's rates: {exemption}.")
    elif not rules and plan.options.provider is None and record.cases["failed"]:
        record.warnings.append("This suite has no `gate` rules, so a failing case stops nothing unless it is locked.")


def _why_nothing_ran(plan: Plan, record: RunRecord) -> str | None:
    """Return why this run may pass with no case scored: all are open, or it lacks its keys. Else None."""
    results = record.results
    unjudged = awaiting_judge(plan)
    if results and all(result.status == "open" and (result.attempts or result.name in unjudged) for result in results):
        return "every case is open"
    if results and plan.live and plan.lacks_keys and not any(result.attempts for result in results):
        reasons = (why for name, why in plan.skipped.items() if name in plan.skipped_for_keys)
        return None if plan.options.no_skip else f"the suite is live, and {next(reasons, 'lacks its keys')}"
    return None


def _anything_scored(plan: Plan, record: RunRecord, exemption: str | None) -> list[RuleResult]:
    found = []
    if not (exemption or plan.unasked) and not any(result.tally.get("scored") for result in record.results):
        why = "the filters match no case" if record.filters and not record.results else None
        why = why or (next(iter(plan.skipped.values()), None) if record.results else "the dataset is empty")
        found.append(RuleResult("a case was scored", 0, False, why))
    if plan.options.no_skip:
        lacking = [result.name for result in record.results if result.name in plan.skipped_for_keys]
        found.append(rule_against("no case lacks its keys", lacking))
    return found


def _status_rules(plan: Plan, record: RunRecord) -> list[RuleResult]:
    """Check locked and open cases. A status is about the suite's own system, not a provider with its own gate."""
    if plan.options.provider and plan.system.gate is not None:
        return []
    found = []
    if locked := [result for result in record.results if result.status == "locked"]:
        not_run = {each.name for each in locked if each.metadata.get("skip") or each.name in plan.unasked}
        broken = [each.name for each in locked if each.outcome in ("failed", "errored") or each.name in not_run]
        found.append(rule_against(LOCKED_CASES_PASS, broken))
    unsure = {*awaiting_judge(plan), *record.details.get("flaky_open", ())}
    opened = [result for result in record.results if result.status == "open" and result.name not in unsure]
    if opened and not (plan.live or plan.options.cap or plan.options.provider):
        fixed = [
            result.name
            for result in opened
            if result.pass_share == 1 and (result.metadata.get("semantic") or not plan.options.semantic)
        ]
        advice = f". Run `tracegold lock {plan.name}{' --judge' if plan.options.judge else ''}`"
        found.append(rule_against("open cases that pass are locked", fixed, advice))
    return found


def rule_against(rule: str, names: Sequence[str], advice: str = "", noun: str = "case") -> RuleResult:
    """Return a rule that fails if `names` has any case, with the first few in its note."""
    more = f" and {len(names) - 3} more" if len(names) > 3 else ""
    note = f"{counted(len(names), noun)}: {', '.join(names[:3])}{more}{advice}" if names else None
    return RuleResult(rule, len(names), not names, note)


def value_of(record: RunRecord, metric: str, slice_name: str | None) -> float | None:
    if metric in _USAGE_METRICS:
        gated = [result for result in _members(record, slice_name) if result.status != "open"]
        return scoring.score(gated, metric_set_of(record)).metrics[metric]
    if slice_name is None:
        return record.metrics.get(metric)
    if slice_name in record.slices:
        return record.slices[slice_name].metrics.get(metric)
    members = _members(record, slice_name)
    return scoring.score(members, metric_set_of(record)).metrics.get(metric) if members else None


def _members(record: RunRecord, slice_name: str | None) -> list[CaseResult]:
    return record.results if slice_name is None else scoring.by_slice(record.results).get(slice_name, [])


def _only_open_cases_measure(rule: Rule, record: RunRecord) -> bool:
    kind = metric_set_of(record)
    opened = [result for result in _members(record, rule.slice) if result.status == "open" and result.attempts]
    rated = [replace(result, tally=scoring.tally(result, kind, in_rates=True)) for result in opened]
    return bool(rated) and scoring.score(rated, kind).metrics.get(rule.metric) is not None


def _check_rule(
    rule: Rule, plan: Plan, record: RunRecord, others: Mapping[str, RunRecord], exemption: str | None
) -> RuleResult:
    if problem := _unknown_name(rule, plan, record):
        return RuleResult(rule.text, None, False, problem)
    value, bound, note = value_of(record, rule.metric, rule.slice), rule.number, None
    if rule.provider:
        bound = value_of(others[rule.provider], rule.other_metric, rule.other_slice)
        note = None if bound is None else f"{rule.provider} has {bound:.3f}"
    elif rule.metric in _USAGE_METRICS and any(result.status == "open" for result in record.results):
        note = "without the open cases"
    filtered = len(plan.cases) < len(plan.dataset.cases)
    if filtered and rule.metric.endswith(WHOLE_DATASET_METRICS):
        return RuleResult(rule.text, value, True, "does not apply: it is about the whole dataset", applies=False)
    if value is not None and bound is not None and not (exemption and rule.metric.endswith(".support")):
        return RuleResult(rule.text, value, rule.holds(value, bound), note)
    if exemption:
        return RuleResult(rule.text, None, True, f"does not apply: {exemption}", applies=False)
    if value is None and _only_open_cases_measure(rule, record):
        return RuleResult(rule.text, None, True, "does not apply: only open cases measure it", applies=False)
    if rule.metric in BASELINE_METRICS:
        return RuleResult(rule.text, None, False, "it needs --baseline RUN, with cases in common")
    if rule.metric.startswith("pass^") and rule.metric not in record.metrics:
        return RuleResult(rule.text, None, False, f"it needs --repeat {rule.metric[5:]}")
    if rule.metric.startswith("judge_") and not plan.options.judge and value_of(record, "not_judged", rule.slice):
        return RuleResult(rule.text, None, False, "it needs --judge, and the judge's key")
    if filtered:
        return RuleResult(rule.text, None, True, "does not apply: its cases were filtered out", applies=False)
    return RuleResult(rule.text, value, False, UNMEASURED)


def _unknown_name(rule: Rule, plan: Plan, record: RunRecord) -> str | None:
    """Describe a misspelt metric or slice. It fails on every run, so that no filter or skip can hide it."""
    for metric in filter(None, (rule.metric, rule.other_metric)):
        listed = metric.startswith("evaluator.") and len(plan.runnable) < len(plan.dataset.cases)
        if metric not in record.metrics and not depends_on_run(metric) and not listed:
            return f"there is no metric `{metric}`. {suggest(metric, record.metrics)}"
    if rule.slice:
        known = {name for case in plan.dataset.cases for name in slices_of(case.inputs, case.metadata)}
        if rule.slice not in known:
            return f"no case has {rule.slice}. {suggest(rule.slice, sorted(known))}"
    return None
