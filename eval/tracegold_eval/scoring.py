"""From attempts to outcomes, sums and metrics, for any kind of suite."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from typing import Any

from tracegold.cases import Case
from tracegold.config import Config, Kind, SuiteConfig
from tracegold.util import stats
from tracegold_eval.agent.metrics import AgentMetrics
from tracegold_eval.classification.metrics import ClassificationMetrics
from tracegold_eval.metrics import Measure, MetricSet, Totals, count, mean, rate, slices_of
from tracegold_eval.record import OUTCOMES, Attempt, CaseResult, Outcome, RunRecord, Scores
from tracegold_eval.routing.metrics import RoutingMetrics

_METRICS: dict[Kind, type[MetricSet]] = {
    "routing": RoutingMetrics,
    "classification": ClassificationMetrics,
    "agent": AgentMetrics,
}
BUILT_IN_EVALUATORS = ("IntentMatch", "AgentMatch", "LabelsMatch", "TrajectoryChecks", "RubricJudge")
_MOST_VALUES = 30


def metric_set(config: Config, suite: SuiteConfig, repeat: int, **more_settings: Any) -> MetricSet:
    metrics = _METRICS[suite.kind]
    return metrics(metrics.settings_for(config, suite) | more_settings, repeat)


def metric_set_of(record: RunRecord) -> MetricSet:
    return _METRICS[record.kind](record.settings, record.repeat)


def case_result(case: Case, attempts: list[Attempt], skipped: str | None, kind: MetricSet) -> CaseResult:
    outcome: Outcome
    if skipped is not None:
        outcome = "skipped"
    elif any(attempt.error for attempt in attempts):
        outcome = "errored"
    elif case.status == "open":
        outcome = "open"
    else:
        outcome = "passed" if all(attempt.passed for attempt in attempts) else "failed"
    result = CaseResult(case.name, outcome, case.line, case.inputs, case.expected_output, case.metadata, attempts)
    result.skipped_because = skipped
    if attempts:
        result.tally = tally(result, kind, in_rates=case.status != "open")
    return result


def tally(result: CaseResult, kind: MetricSet, in_rates: bool) -> dict[str, float]:
    """Return what a case adds to the totals. One left out of the rates adds only its time and its cost."""
    sums: dict[str, float] = defaultdict(float)
    for attempt in result.attempts:
        sums["attempts"] += 1
        sums["latency"] += attempt.latency_ms
        _add_usage(sums, "", attempt.cost_usd, attempt.tokens)
        _add_usage(sums, "judge ", attempt.judge_cost_usd, attempt.judge_tokens)
        if in_rates:
            for key, value in kind.tally(result, attempt).items():
                sums[key] += value
            sums["scored"] += 1
            sums["passed"] += attempt.passed
            for name, check in attempt.checks.items():
                if check.evaluator not in BUILT_IN_EVALUATORS and not isinstance(check.value, str):
                    sums[f"evaluator {name}"] += check.value
                    sums[f"evaluated {name}"] += 1
    if in_rates:
        sums["errors"] = float(result.outcome == "errored")
        sums["flaky"] = float(result.flaky and kind.repeat > 1)
        successes = sum(map(kind.succeeded, result.attempts))
        sums["pass^1"] = successes
        for k in range(2, kind.repeat + 1):
            sums[f"pass^{k}"] = stats.pass_power(successes, kind.repeat, k) * kind.repeat
    return {key: value for key, value in sums.items() if value}


def _add_usage(sums: dict[str, float], who: str, cost: float | None, tokens: int | None) -> None:
    if tokens is not None:
        sums[f"{who}tokens"] += tokens
        sums[f"{who}counted"] += 1
        sums[f"{who}unpriced"] += cost is None
    if cost is not None:
        sums[f"{who}cost"] += cost
        sums[f"{who}priced"] += 1


def measure(totals: Totals, kind: MetricSet) -> dict[str, Measure]:
    def cost(who: str) -> float | None:
        known = totals.get(f"{who}priced") and not totals.get(f"{who}unpriced")
        return totals.get(f"{who}cost", 0.0) if known else None

    spent = cost("")
    own = [key.removeprefix("evaluated ") for key in totals if key.startswith("evaluated ")]
    return {
        **kind.measure(totals),
        **{f"evaluator.{name}": mean(totals, f"evaluator {name}", f"evaluated {name}") for name in sorted(own)},
        "pass_rate": rate(totals, "passed", "scored"),
        **{f"pass^{k}": rate(totals, f"pass^{k}", "scored") for k in range(1, kind.repeat + 1)},
        "flaky": count(totals.get("flaky", 0), kind.repeat > 1),
        "errors": count(totals.get("errors", 0)),
        "latency_ms": mean(totals, "latency", "attempts"),
        "tokens": count(totals.get("tokens", 0), totals.get("counted")),
        "cost_usd": Measure(spent),
        "cost_per_case_usd": Measure(None if spent is None else spent / totals["attempts"]),
        "judge_tokens": count(totals.get("judge tokens", 0), totals.get("judge counted")),
        "judge_cost_usd": Measure(cost("judge ")),
    }


def score(results: Sequence[CaseResult], kind: MetricSet) -> Scores:
    counts = Counter(result.outcome for result in results)
    rated = [result for result in results if result.tally.get("scored")]
    totals: Counter[str] = Counter()
    for result in results:
        totals.update(result.tally)
    measures = measure(totals, kind) | kind.ranked(rated)(None)
    return Scores(
        cases={"total": len(results), **{outcome: counts[outcome] for outcome in OUTCOMES}},
        metrics={name: rounded(each) for name, each in measures.items()},
        sizes={name: each.n / kind.repeat for name, each in measures.items() if each.n},
        details=kind.details(rated),
    )


def rounded(measure: Measure) -> float | None:
    """Return the value, rounded so that floating-point noise cannot tip a rule."""
    return None if measure.value is None else round(measure.value, 12)


def by_slice(results: Iterable[CaseResult]) -> dict[str, list[CaseResult]]:
    members: dict[str, list[CaseResult]] = defaultdict(list)
    for result in results:
        for name in slices_of(result.inputs, result.metadata):
            members[name].append(result)
    return dict(members)


def score_slices(results: Sequence[CaseResult], kind: MetricSet) -> dict[str, Scores]:
    """Score each slice, skipping keys with too many values to read, such as an id. A rule can still name those."""
    members = by_slice(results)
    values = Counter(name.split("=")[0] for name in members)
    most = min(_MOST_VALUES, max(2, len(results) // 2))
    readable = {"slice", "tier", *(key for key, n in values.items() if n <= most)}
    tiers_first = sorted(members, key=lambda name: (not name.startswith("tier="), name))
    return {name: score(members[name], kind) for name in tiers_first if name.split("=")[0] in readable}
