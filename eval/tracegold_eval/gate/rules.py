"""The grammar of a gate's rules."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from tracegold.errors import suggest
from tracegold_eval.plan.planning import Plan, provider_names, system_of
from tracegold_eval.record import BASELINE_METRICS

WHOLE_DATASET_METRICS = (".support", "labels_without_cases")
"""The endings of metrics that say nothing about a part of a dataset."""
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
    """Raises ValueError."""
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
    if provider not in provider_names(plan.suite) or not rule.other_metric:
        advice = f" {suggest(provider, provider_names(plan.suite))}" if provider_names(plan.suite) else ""
        raise ValueError(f"in `{text}`, the right side should be a number such as 0.9, or provider.metric.{advice}")
    if plan.suite.is_live(system_of(plan.project, plan.name, provider)) and not plan.suite.is_live(plan.system):
        raise ValueError(f"`{text}` would make a free run pay for the live provider `{provider}`. Use a number.")
    return rule


def with_implied(rules: Sequence[Rule], counts: Iterable[str]) -> list[Rule]:
    """Add a rule that each of these counts is 0, unless it has a rule of its own."""
    ruled = {rule.metric for rule in rules if rule.slice is None}
    return [*rules, *(Rule(f"{name} == 0", name, None, "==", 0) for name in counts if name not in ruled)]


def depends_on_run(metric: str) -> bool:
    return metric in BASELINE_METRICS or metric.removeprefix("pass^").isdigit()
