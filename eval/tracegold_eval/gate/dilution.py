"""Applies the base's rules to the base's cases alone, so that new easy cases cannot lift a rate over its floor."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import replace

from tracegold.datasets.upkeep import Replay
from tracegold_eval.gate import losses, strictness
from tracegold_eval.gate.demands import Demands
from tracegold_eval.gate.rules import WHOLE_DATASET_METRICS, Rule
from tracegold_eval.gate.verdict import value_of
from tracegold_eval.metrics import scoring
from tracegold_eval.metrics.registry import metric_set_of
from tracegold_eval.record import RuleResult, RunRecord


def check(
    then: Demands, now: Demands, replay: Replay, ref: str, record: RunRecord, others: Mapping[str, RunRecord]
) -> Iterator[RuleResult]:
    """Yield a result for each rule, unless the run scored only cases that counted at the base. Nothing is run again."""
    rules = _rules(then, now, replay, record.provider)
    counted = [
        (stages[-1].case, case.name)
        for stages, case in losses.matched_cases(then, now, replay)
        if case and stages[-1].case.status != "open" and not stages[-1].case.metadata.get("skip")
    ]
    scored = {result.name for result in record.results if result.tally.get("scored")}
    every = scored.intersection(name for _, name in counted)
    usual = every.difference(name for old, name in counted if old.metadata.get("semantic"))
    # `--semantic` adds cases too.
    for names, words in {frozenset(usual): "usual cases", frozenset(every): "cases"}.items():
        if not names or names == scored:
            continue
        own, theirs = _only(record, names), {provider: _only(each, names) for provider, each in others.items()}
        for rule in rules:
            value, bound = value_of(own, rule.metric, rule.slice), rule.number
            if rule.provider in theirs:
                bound = value_of(theirs[rule.provider], rule.other_metric, rule.other_slice)
            if value is not None and bound is not None:
                passed = rule.holds(value, bound)
                note = None if passed else "other cases cannot make up for these. Fix them, or open them and `allow` it"
                yield RuleResult(f"{rule.text} on the {words} of {ref}", value, passed, note)


def _rules(then: Demands, now: Demands, replay: Replay, provider: str | None) -> list[Rule]:
    """Return the base's rules. One that got weaker is a weakening already, so today's form of it is used."""
    today, found = now.rules.get(provider, []), list[Rule]()
    for rule in (losses.renamed(each, replay) for each in then.rules.get(provider, ())):
        found += [rule] if strictness.is_implied(rule, today) else strictness.alike(rule, today)
    # No added case can lower a count, so a rule that one is 0 needs no second look.
    return [
        rule
        for rule in dict.fromkeys(found)
        if not rule.metric.endswith(WHOLE_DATASET_METRICS) and (rule.operator, rule.number) != ("==", 0)
    ]


def _only(record: RunRecord, names: frozenset[str]) -> RunRecord:
    results = [result for result in record.results if result.name in names]
    return replace(record, results=results, slices={}, metrics=scoring.score(results, metric_set_of(record)).metrics)
