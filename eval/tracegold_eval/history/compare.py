"""What changed between two runs, case by case, and over a suite's saved runs."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from tracegold.cases import Case
from tracegold.decisions import CaseChange, CaseHistory, added_since
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util import stats
from tracegold.util.stats import ALPHA, mcnemar
from tracegold.util.text import counted
from tracegold_eval import scoring
from tracegold_eval.agent.metrics import MISTAKES as AGENT_MISTAKES
from tracegold_eval.history import store
from tracegold_eval.metrics import Measure, MetricSet
from tracegold_eval.record import CaseResult, RunRecord
from tracegold_eval.scoring import metric_set_of


@dataclass
class Paired:
    pairs: list[tuple[CaseResult, CaseResult]] = field(default_factory=list)
    only_before: int = 0
    only_after: int = 0
    edited: int = 0
    decided: Counter[str] = field(default_factory=Counter)
    """How many cases were retired, relabelled or renamed. A recorded decision leaves the runs comparable."""


def pair_cases(before: RunRecord, after: RunRecord) -> Paired:
    """Pair the cases that both runs scored, following the renames that were recorded between them."""
    earlier, later = ([CaseChange(**each) for each in run.details.get("upkeep", ())] for run in (before, after))
    history = CaseHistory(added_since(earlier, later), after.kind)
    found = Paired()
    left = {result.name: result for result in after.results if result.attempts}
    for old in (result for result in before.results if result.attempts):
        versions = history.versions(Case(old.name, old.inputs, old.expected_output))
        new = next((left.pop(each.case.name) for each in versions if each.case.name in left), None)
        content = new and (new.inputs, new.expected_output)
        version = next((each for each in versions if (each.case.inputs, each.case.expected_output) == content), None)
        if new is None and versions[0].last("retire"):
            found.decided["retired"] += 1
        elif new is None:
            found.only_before += 1
        elif version is None:
            found.edited += 1
        elif version.last("relabel"):
            found.decided["relabelled"] += 1
        else:
            found.pairs.append((old, new))
            if new.name != old.name:
                found.decided["renamed"] += 1
    found.only_after = len(left)
    return found


_MISTAKES = [
    "false_positives",
    "false_negatives",
    "abstentions",
    "invalid_answers",
    "extra_categories",
    "missed_categories",
    "errors",
    *AGENT_MISTAKES,
]


@dataclass
class MetricChange:
    before: float | None
    after: float | None
    interval: tuple[float, float] | None = None
    """A 95% paired bootstrap interval for after minus before."""


@dataclass
class Comparison:
    """Everything here is over the cases that both runs scored. Open cases count, so that fixing one shows."""

    before: str
    after: str
    comparable: bool
    differences: list[str]
    """Why the runs are not comparable."""
    changed: list[str]
    """The versions that differ: model, prompt, policy, agent and so on."""
    shared: int
    fixed: list[str]
    broken: list[str]
    p_value: float
    detectable_drop: float | None
    direction: str
    metrics: dict[str, MetricChange]

    @property
    def move(self) -> str | None:
        """Return `gain` or `drop`, if the cases moved by more than noise."""
        return None if self.p_value >= ALPHA else "drop" if len(self.broken) > len(self.fixed) else "gain"

    @property
    def significant_drop(self) -> bool:
        return self.move == "drop"

    def summary(self) -> dict[str, Any]:
        """Return the object that `tracegold compare --json` prints."""
        return {**asdict(self), "significant_drop": self.significant_drop}


def compare_to_first(records: Sequence[RunRecord]) -> tuple[list[RunRecord], list[Comparison]]:
    """Compare each later run with the first, with all metrics taken over the cases that every run scored."""
    names = [{old.name: new.name for old, new in pair_cases(records[0], each).pairs} for each in records]
    shared = {name for name in names[0] if all(name in each for each in names)}
    changes = [compare_runs(records[0], other, intervals=False, only=shared) for other in records[1:]]
    repeat = min(record.repeat for record in records)
    own = zip(records, names, strict=True)
    return [_rescored(_first_attempts(record, repeat), {now[name] for name in shared}) for record, now in own], changes


def with_open_cases(record: RunRecord) -> RunRecord:
    """Return the record with open cases counted in every rate. The gate's rates leave them out, and so flatter."""
    results = record.results
    if not results and (record.cases["open"] or record.cases["errored"]):  # it was listed without its cases
        try:
            results = store.read(Path(record.path or "")).results
        except InputError:
            return replace(record, metrics={}, sizes={})
    if not any(result.status == "open" and result.attempts for result in results):
        return record
    kind = metric_set_of(record)
    results = _all_rated(results, kind)
    scores = scoring.score(results, kind)
    return replace(
        record,
        results=results if record.results else [],
        metrics=record.metrics | scores.metrics,
        sizes=scores.sizes,
        details=record.details | scores.details,
        slices=scoring.score_slices(results, kind),
    )


def _rescored(record: RunRecord, names: Collection[str]) -> RunRecord:
    kind = metric_set_of(record)
    scores = scoring.score(_all_rated([result for result in record.results if result.name in names], kind), kind)
    return replace(record, metrics=scores.metrics, sizes=scores.sizes)


def _all_rated(results: Sequence[CaseResult], kind: MetricSet) -> list[CaseResult]:
    return [replace(result, tally=scoring.tally(result, kind, in_rates=True)) for result in results]


def _first_attempts(record: RunRecord, repeat: int) -> RunRecord:
    """Keep only each case's first attempts. Unequal repeats would show a change where there is none."""

    def cut(result: CaseResult) -> CaseResult:
        attempts = result.attempts[:repeat]
        recovered = result.outcome == "errored" and not any(attempt.error for attempt in attempts)
        return replace(result, attempts=attempts, outcome="failed" if recovered else result.outcome)

    return record if record.repeat == repeat else replace(record, repeat=repeat, results=list(map(cut, record.results)))


def compare_runs(
    before: RunRecord, after: RunRecord, *, intervals: bool = True, only: Collection[str] | None = None
) -> Comparison:
    """Pair two runs by case. With repeats, a case is fixed or broken when its share of passes rose or fell."""
    if before.kind != after.kind:
        raise InputError(f"A {before.kind} run cannot be compared with a {after.kind} run. Name two runs of one suite.")
    changed, repeats = _version_changes(before, after), (before.repeat, after.repeat)
    before, after = _first_attempts(before, min(repeats)), _first_attempts(after, min(repeats))
    matched = pair_cases(before, after)
    pairs = [pair for pair in matched.pairs if only is None or pair[0].name in only]
    fixed = [later.name for earlier, later in pairs if later.pass_share > earlier.pass_share]
    broken = [later.name for earlier, later in pairs if later.pass_share < earlier.pass_share]
    differences = _differences(before, after, matched)
    if repeats[0] != repeats[1]:
        differences.append(
            f"repeats: {repeats[0]} → {repeats[1]}, so each case counts for {counted(min(repeats), 'attempt')}"
        )
    changes = _metric_changes(before, after, pairs, intervals) if pairs else {}
    return Comparison(
        before=before.id,
        after=after.id,
        comparable=not differences and bool(pairs),
        differences=differences or ([] if pairs else ["neither run scored a case"]),
        changed=[*changed, *(f"cases: {count:,} {what}" for what, count in sorted(matched.decided.items()))],
        shared=len(pairs),
        fixed=fixed,
        broken=broken,
        p_value=mcnemar(len(fixed), len(broken)),
        detectable_drop=stats.detectable_drop(len(pairs), min(len(fixed), len(broken))),
        direction=_direction(changes, len(fixed), len(broken)),
        metrics=changes,
    )


def _differences(before: RunRecord, after: RunRecord, paired: Paired) -> list[str]:
    """Return the reasons why two runs are not comparable."""

    def filters(record: RunRecord) -> str:
        each = (f"{key} {it if isinstance(it, str) else ' '.join(it)}" for key, it in record.filters.items())
        return ", ".join(each) or "none"

    found = [
        (before.filters != after.filters, f"filters: {filters(before)} → {filters(after)}"),
        (paired.only_before, f"{counted(paired.only_before, 'case')} scored only before"),
        (paired.only_after, f"{counted(paired.only_after, 'case')} scored only after"),
        (paired.edited, f"{counted(paired.edited, 'case')} with other inputs or expectations"),
    ]
    for key in ("evaluators", "judge"):
        old, new = before.versions.get(key, "none"), after.versions.get(key, "none")
        found.append((old != new, f"{key}: {old} → {new}"))
    return [text for differs, text in found if differs]


def _version_changes(before: RunRecord, after: RunRecord) -> list[str]:
    def facts(record: RunRecord) -> dict[str, str]:
        versions = {key: value[:8] if key == "git" else value for key, value in record.versions.items()}
        return {"provider": record.provider or "default", **versions}

    old, new = facts(before), facts(after)
    keys = (key for key in old | new if key not in ("evaluators", "judge") and old.get(key) != new.get(key))
    return [f"{key}: {old.get(key, 'none')} → {new.get(key, 'none')}" for key in keys]


def _weighted_metrics(record: RunRecord, results: Sequence[CaseResult]) -> Callable[[Any], dict[str, Measure]]:
    """Return a function from case weights to the run's metrics over these cases."""
    import numpy as np

    kind = metric_set_of(record)
    results = _all_rated(results, kind)
    keys = sorted({key for result in results for key in result.tally})
    matrix = np.array([[result.tally.get(key, 0) for key in keys] for result in results])
    ranked = kind.ranked(results)

    def measure(weights: Any) -> dict[str, Measure]:
        totals = dict(zip(keys, (weights @ matrix).tolist(), strict=True))
        return scoring.measure(totals, kind) | ranked(weights)

    return measure


def _metric_changes(
    before: RunRecord, after: RunRecord, pairs: Sequence[tuple[CaseResult, CaseResult]], intervals: bool
) -> dict[str, MetricChange]:
    import numpy as np

    old = _weighted_metrics(before, [pair[0] for pair in pairs])
    new = _weighted_metrics(after, [pair[1] for pair in pairs])
    deltas: dict[str, list[float]] = defaultdict(list)
    for weights in stats.resamples(len(pairs)) if intervals and len(pairs) > 1 else ():
        earlier = old(weights)
        for name, later in new(weights).items():
            if later.value is not None and (value := earlier.get(name, Measure(None)).value) is not None:
                deltas[name].append(later.value - value)
    earlier, latest = old(np.ones(len(pairs))), new(np.ones(len(pairs)))
    return {
        name: MetricChange(
            scoring.rounded(earlier.get(name, Measure(None))),
            scoring.rounded(latest.get(name, Measure(None))),
            stats.percentile_interval(deltas[name]) if deltas[name] else None,
        )
        for name in earlier | latest
    }


def _direction(changes: dict[str, MetricChange], fixed: int, broken: int) -> str:
    moved = {
        name.replace("_", " "): change.after - change.before
        for name in _MISTAKES
        if (change := changes.get(name)) and change.before is not None and change.after is not None
    }
    fewer = " and ".join(f"fewer {name} (−{-delta:g})" for name, delta in moved.items() if delta < 0)
    more = " and ".join(f"more {name} (+{delta:g})" for name, delta in moved.items() if delta > 0)
    if fewer or more:
        return " for ".join(filter(None, [fewer, more]))
    if fixed != broken:
        return f"{'more' if fixed > broken else 'fewer'} cases pass ({fixed - broken:+d})".replace("-", "−")
    return "as many cases were fixed as broke" if fixed else "no case changed its outcome"


@dataclass
class TrendRun:
    """One run in a trend, and how it differs from the run before."""

    record: RunRecord
    """Its rates count the open cases. It has its cases only if it is one of the last two."""
    gated_metrics: dict[str, int | float | None]
    statuses: Counter[str]
    changed: list[str]
    """What differs from the run before: `dataset`, `code`, or a version such as `model` or `prompt`."""
    change: Comparison | None

    @property
    def move(self) -> str | None:
        return self.change.move if self.change else None

    def summary(self) -> dict[str, Any]:
        change = self.change
        return {
            **{key: getattr(self.record, key) for key in ("id", "started", "cases")},
            "metrics": self.gated_metrics,
            "metrics_with_open": self.record.metrics,
            "passed": self.record.gate.passed,
            "open": self.statuses["open"],
            "locked": self.statuses["locked"],
            "changed": self.changed,
            "fixed": change and len(change.fixed),
            "broken": change and len(change.broken),
            "p_value": change and change.p_value,
            "move": self.move,
        }


def _changed_keys(before: RunRecord, after: RunRecord) -> list[str]:
    old, new = ({"dataset": each.dataset.get("digest"), **each.versions} for each in (before, after))
    changed = [key for key in old | new if key != "git" and old.get(key) != new.get(key)]
    # A commit may change only a dataset, so it stands in for the code only where a record has no digest of that.
    code = (before.code, after.code) if before.code and after.code else (old.get("git"), new.get("git"))
    return changed if code[0] == code[1] else ["code", *changed]


def load_trends(project: Project, suite: str | None, provider: str | None, limit: int) -> list[list[TrendRun]]:
    """Return the last runs of each suite and provider, oldest first. A suite whose gate still fails leads."""
    found: dict[tuple[str, str], list[RunRecord]] = defaultdict(list)
    for record in store.history(project, suite):
        is_whole = not record.filters and record.cases["skipped"] < record.cases["total"]
        if is_whole and provider in (None, record.provider):
            found[record.suite, record.provider or ""].append(record)
    trends = filter(None, (_trend(found[key][: limit or None][::-1]) for key in sorted(found)))
    return sorted(trends, key=lambda runs: runs[-1].record.gate.passed)


def _trend(listed: Sequence[RunRecord]) -> list[TrendRun]:
    runs: list[TrendRun] = []
    for each in listed:
        with suppress(InputError):  # a damaged record is passed over, as `runs` does
            record = store.read(Path(each.path or ""))
            before = runs[-1].record if runs else None
            change = compare_runs(before, record, intervals=False) if before and before.kind == record.kind else None
            statuses = Counter(result.status for result in record.results)
            changed = _changed_keys(before, record) if before else []
            runs.append(TrendRun(with_open_cases(record), record.metrics, statuses, changed, change))
            for old in runs[-3:-2]:  # only the last two keep their cases, to bound the memory
                old.record = replace(old.record, results=[])
    return runs
