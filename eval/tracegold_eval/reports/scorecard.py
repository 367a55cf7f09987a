"""The sections of a report on one run, on several side by side, or on a comparison."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracegold.cases import main_text
from tracegold.render.charts import band
from tracegold.render.sections import Section, Tone
from tracegold.util.text import counted, one_line
from tracegold_eval.gate.rules import UNMEASURED, parse_rule, value_of
from tracegold_eval.history.compare import Comparison, MetricChange, compare_to_first, pair_cases, with_open_cases
from tracegold_eval.record import LOCKED_CASES_PASS, OUTCOMES, CaseResult, RuleResult, RunRecord
from tracegold_eval.scoring import metric_set_of

UNDEFINED = "–"


def figure(name: str, value: float | None, signed: bool = False) -> str:
    if value is None:
        return UNDEFINED
    sign = "+" if signed else ""
    if name.endswith("_usd"):
        return f"{value:{sign}.4f}" if abs(value) >= 0.01 or not value else f"{value:{sign}.6f}"
    if name == "latency_ms":
        return f"{value:{sign},.1f}"
    return f"{value:{sign},}" if isinstance(value, int) else f"{value:{sign}.3f}"


def interval(value: float | None, n: float | None) -> str:
    ends = band(value, n)
    return "{:.2f}–{:.2f}".format(*ends) if ends else ""


def with_size(name: str, metrics: Mapping[str, float | None], sizes: Mapping[str, float]) -> str:
    """Format a metric for one cell. A rate also gets its n and its Wilson interval."""
    value, n = metrics.get(name), sizes.get(name)
    if value is None or not n:
        return figure(name, value)
    return f"{figure(name, value)} ({', '.join(filter(None, [f'n={n:g}', interval(value, n)]))})"


_PER_CLASS = ("precision", "recall", "f1")
_WEAKER = "What got weaker"
_SHOWN_IF_NOT_ZERO = {
    "errors",
    "not_judged",
    "unknown_trajectories",
    "invalid_answers",
    "labels_without_cases",
    "flaky",
}


def _outcomes(record: RunRecord) -> str:
    counts = ", ".join(f"{record.cases[outcome]:,} {outcome}" for outcome in OUTCOMES if record.cases[outcome])
    return f"{counted(record.cases['total'], 'case')}{': ' if counts else ''}{counts}"


def _headline(record: RunRecord) -> list[str]:
    """Give the main metric over every case that ran. Where some are open, give it without them too."""
    name, everything = metric_set_of(record).headline[0], with_open_cases(record)
    if everything.metrics.get(name) is None:
        return []

    def over(run: RunRecord) -> str:
        cases = round(run.sizes.get(name) or run.sizes["pass_rate"])
        return f"{figure(name, run.metrics[name])} over {counted(cases, 'case')}"

    has_both = everything is not record and record.metrics.get(name) is not None
    return [f"{name} {over(everything)}" + (f", and {over(record)} without the open ones" if has_both else "")]


def verdict(record: RunRecord) -> Section:
    lines = [_outcomes(record), *_headline(record)]
    if record.filters:
        lines.append("Filtered by " + ", ".join(record.filters))
    if ceiling := record.details.get("human_ceiling"):
        agreement = with_size("agreement", ceiling, {"agreement": ceiling["cases"]})
        lines.append(f"Human ceiling: two reviewers agree on {agreement}, κ {figure('kappa', ceiling['kappa'])}")
    lines += _capped_lines(record)
    passed = record.gate.passed
    if passed and not record.sizes:
        return Section(f"{record.title}: gate passed, with no case scored", lines, tone="warning")
    return Section(f"{record.title}: gate {'passed' if passed else 'FAILED'}", lines, tone="good" if passed else "bad")


def _capped_lines(record: RunRecord) -> Iterator[str]:
    """Say what a run under a cap replayed, cost, fixed and broke."""
    if spent := record.details.get("spending"):
        yield f"{spent['replayed']:,} replayed, {spent['asked']:,} asked live, {spent['not_run']:,} could not be run"
        cost = "unknown" if spent["cost_usd"] is None else f"${figure('cost_usd', spent['cost_usd'])}"
        bound = "" if spent["is_exact"] or spent["cost_usd"] is None else "at most "
        yield f"Cost: {bound}{cost}, for {counted(spent['calls'], 'call')} in all. The cap is {spent['cap']}"
    if (since := record.details.get("since_base")) and any(result.attempts for result in record.results):
        words = {"fixed": "Fixed since", "broken": "Broken since", "unknown": "With no result at"}
        for key, said in words.items():
            if (names := since[key]) or key != "unknown":
                listed = f"{len(names):,} ({one_line(', '.join(names), 300)})" if names else "none"
                yield f"{said} {since['ref']}: {listed}"


def weakenings(found: Sequence[Mapping[str, Any]]) -> Section:
    ordered = sorted(found, key=lambda each: each["allowed_by"] is not None)
    rows = [
        [
            "FAIL" if each["allowed_by"] is None else "allowed",
            each["suite"],
            f"{each['subject']}: {each['how']}",
            "" if each["allowed_by"] is None else f"{each['allowed_by']}: {each['reason']}",
        ]
        for each in ordered
    ]
    return Section(_WEAKER, columns=["", "Suite", "Change", "Decided by"], rows=rows)


def _with_open_value(record: RunRecord, everything: RunRecord, rule: RuleResult) -> str:
    """Format the value that a rule saw, which leaves out the open cases, beside the one that has them."""
    seen = figure("", rule.value)
    if everything is record or not isinstance(rule.value, float) or not re.search("[<>=]", rule.rule):
        return seen
    parsed = parse_rule(rule.rule)
    whole = value_of(everything, parsed.metric, parsed.slice)
    return seen if whole in (None, rule.value) else f"{seen} ({figure('', whole)} with the open cases)"


def _rule_row(record: RunRecord, everything: RunRecord, rule: RuleResult) -> list[str]:
    mark = "n/a" if not rule.applies else "ok" if rule.passed else "FAIL"
    text, value = rule.rule, _with_open_value(record, everything, rule)
    if text == LOCKED_CASES_PASS:
        locked = [result for result in record.results if result.status == "locked"]
        passing = sum(result.outcome == "passed" for result in locked)
        skipped = sum(result.outcome == "skipped" for result in locked)
        text, value = f"{passing:,} of {len(locked):,} {text}" + (f" ({skipped:,} skipped)" if skipped else ""), ""
    elif rule.passed and not re.search("[<>=]", text):
        value = ""  # a rule in words counts its offenders, and a bare 0 would read as a score
    return [mark, text, value, rule.note or ""]


def gate(record: RunRecord) -> Section:
    everything = with_open_cases(record)
    rows = [_rule_row(record, everything, rule) for rule in record.gate.rules]
    return Section("Gate", columns=["", "Rule", "Value", "Note"], rows=rows, keep_whole=True)


def is_worth_showing(record: RunRecord, name: str) -> bool:
    """Return whether a metric goes in the main table. Per-class and uninformative ones do not."""
    value = record.metrics.get(name)
    if value is None or name == "pass_rate" or (name == "pass^1" and record.repeat == 1):
        return False
    if name in _SHOWN_IF_NOT_ZERO:
        return bool(value)
    return metric_set_of(record).is_informative(name, record.metrics)


def _metrics(record: RunRecord) -> Section:
    def row(name: str, value: float | None) -> list[str]:
        n = record.sizes.get(name)
        shown = f"{name} ({record.settings['coverage']:.0%})" if name == "accuracy_at_coverage" else name
        return [shown, figure(name, value), f"{n:g}" if n else "", interval(value, n)]

    rows = [row(name, value) for name, value in record.metrics.items() if is_worth_showing(record, name)]
    if record.metrics.get("tokens") and record.metrics.get("cost_usd") is None:
        rows.append(["cost_usd", "unknown", "", ""])
    return Section("Metrics", columns=["Metric", "Value", "n", "95% interval"], rows=rows)


def _classes(record: RunRecord) -> Iterator[Section]:
    for name, dimension in record.settings.get("dimensions", {}).items():
        rows = [
            [label, *(with_size(f"{name}.{label}.{key}", record.metrics, record.sizes) for key in _PER_CLASS)]
            for label in dimension["labels"]
        ]
        yield Section(f"Classes of {name}", columns=["Label", "Precision", "Recall", "F1"], rows=rows, folded=True)


def confusion(record: RunRecord) -> Iterator[tuple[str, list[str], dict[str, dict[str, int]]]]:
    """Yield (dimension, predicted labels, counts by expected label) for each confusion matrix."""
    for name, matrix in record.details.get("confusion", {}).items():
        yield name, list(dict.fromkeys([*matrix, *(label for row in matrix.values() for label in row)])), matrix


def _confusion_tables(record: RunRecord) -> Iterator[Section]:
    for name, labels, matrix in confusion(record) if record.kind == "classification" else ():
        numbers = {label: str(index + 1) if label in matrix else label for index, label in enumerate(labels)}
        rows = [
            [f"{numbers[label]} {label}", *(str(row.get(other, "·")) for other in labels)]
            for label, row in matrix.items()
        ]
        if len(labels) <= 14:
            yield Section(
                f"Confusion in {name}", columns=["Expected ↓ answered →", *numbers.values()], rows=rows, folded=True
            )


def _calibration(record: RunRecord) -> Section:
    rows = [
        [
            f"{row['from']:.1f}–{row['to']:.1f}",
            str(row["n"]),
            f"{row['confidence']:.3f}",
            f"{row['accuracy']:.3f}",
            interval(row["accuracy"], row["n"]),
        ]
        for row in record.details.get("calibration", ())
    ]
    return Section(
        "Calibration", columns=["Confidence", "n", "Mean", "Accuracy", "95% interval"], rows=rows, folded=True
    )


def _slices(record: RunRecord) -> Section:
    headline = [name for name in metric_set_of(record).headline if record.metrics.get(name) is not None][:2]
    rows = [
        [name, str(scores.cases["total"]), *(with_size(metric, scores.metrics, scores.sizes) for metric in headline)]
        for name, scores in record.slices.items()
        if scores.cases["total"] < record.cases["total"] and scores.sizes
    ]
    return Section("Slices", columns=["Slice", "Cases", *headline], rows=rows, folded=True)


def _cases(title: str, results: Sequence[CaseResult], folded: bool = False) -> Section:
    rows = [
        [result.name, one_line(main_text(result.inputs), 120), one_line(result.why(), 300) or "passes now"]
        for result in results
    ]
    return Section(title, columns=["Case", "Input", "Why"], rows=rows, folded=folded, lists_cases=True)


def _failures(record: RunRecord) -> Iterator[Section]:
    by_name = {result.name: result for result in record.results}
    listed: set[str] = set()
    for key in ("false_positives", "false_negatives"):
        reasons = {entry["name"]: entry["reason"] for entry in record.details.get(key, ())}
        listed |= reasons.keys()
        rows = [
            [name, one_line(main_text(by_name[name].inputs), 120), one_line(str(why or ""), 300)]
            for name, why in reasons.items()
        ]
        yield Section(key.replace("_", " ").capitalize(), columns=["Case", "Input", "The task's reason"], rows=rows)
    for outcome in ("errored", "failed"):
        results = [
            result
            for result in record.results
            if result.outcome == outcome and (result.name not in listed or result.flaky)
        ]
        yield _cases(outcome.capitalize(), sorted(results, key=lambda result: result.status != "locked"))


def _other_cases(record: RunRecord) -> Iterator[Section]:
    by_name = {result.name: result for result in record.results}
    rows = [
        [f"{entry['confidence']:.2f}", entry["name"], one_line(by_name[entry["name"]].why(), 200)]
        for entry in record.details.get("confident_failures", ())
    ]
    yield Section("Most confident failures", columns=["Confidence", "Case", "Why"], rows=rows, folded=True)
    opened = [result for result in record.results if result.outcome == "open"]
    yield _cases(
        "Open (known failures, which do not fail the gate)",
        sorted(opened, key=lambda result: -result.pass_share),
        folded=True,
    )
    skipped: dict[str, list[str]] = {}
    for result in record.results:
        if result.skipped_because:
            skipped.setdefault(result.skipped_because, []).append(result.name)
    rows = [[str(len(names)), one_line(why, 200), one_line(", ".join(names), 60)] for why, names in skipped.items()]
    yield Section("Skipped", columns=["Cases", "Why", "Which"], rows=rows, folded=True, lists_cases=True)


def _with_warnings(record: RunRecord, sections: Sequence[Section]) -> list[Section]:
    warnings = Section("Warnings", record.warnings, tone="warning")
    return [section for section in (*sections, warnings) if section.rows or section.lines]


def full(record: RunRecord, drawn: bool = False) -> list[Section]:
    """Return every section, with the verdict first. `drawn` leaves out what a page draws as pictures."""
    everything = with_open_cases(record)
    matrices = [] if drawn else list(_confusion_tables(everything))
    body = [_metrics(everything), *_classes(everything), *matrices, _calibration(everything), _slices(everything)]
    if not everything.sizes:
        body = []
    weaker = weakenings(record.details.get("weakenings", ()))
    return _with_warnings(
        record, [verdict(record), gate(record), weaker, *_failures(record), *body, *_other_cases(record)]
    )


def counts(record: RunRecord) -> list[Section]:
    """Return the verdict, the gate and the metrics, with no case's name or text."""
    rules = gate(record)
    without_notes = replace(rules, columns=rules.columns[:3], rows=[row[:3] for row in rules.rows])
    return [verdict(record), without_notes, _metrics(with_open_cases(record))]


def is_urgent(section: Section) -> bool:
    """Return whether a section qualifies the verdict, and so belongs next to it."""
    return section.tone == "warning" or section.title == _WEAKER


def in_short(record: RunRecord) -> list[str]:
    """Return the few lines that `run` prints for any suite."""
    filtered = f" (filtered by {', '.join(record.filters)})" if record.filters else ""
    details = [*_headline(record), *_capped_lines(record)]
    return [f"{record.title}{filtered}, {_outcomes(record)}", *(f"  {line}" for line in details)]


def to_act_on(record: RunRecord, with_cases: bool = True) -> list[Section]:
    """Return the warnings and what got weaker, and for a gate that failed, the rules and the cases at fault."""
    sections = [weakenings(record.details.get("weakenings", ()))]
    if not record.gate.passed:
        rules = gate(record)
        rows = [row for row in rules.rows if row[0] == "FAIL"]
        # Where no case was scored, another rule says why.
        rows = [row for row in rows if record.sizes or row[-1] != UNMEASURED] or rows
        failed = replace(rules, title=f"{record.title}: gate FAILED", tone="bad", rows=rows)
        sections = [failed, *sections, *(_failures(record) if with_cases else ())]
    return _with_warnings(record, sections)


def last_line(records: Sequence[RunRecord], weakened: Sequence[str]) -> str:
    """Return the verdict of a whole `run`. `weakened` are the suites that got weaker, and were not run."""
    failed = [*(record.title for record in records if not record.gate.passed), *dict.fromkeys(weakened)]
    if failed:
        return f"gate FAILED: {', '.join(failed)}"
    unscored = [record.title for record in records if not any(result.attempts for result in record.results)]
    return f"gate passed, with no case scored in {', '.join(unscored)}" if unscored else "gate passed"


def listing(records: Sequence[RunRecord]) -> Section:
    def row(record: RunRecord) -> list[str]:
        name = metric_set_of(record).headline[0]
        notes = [record.provider, record.versions.get("git", "")[:7], "filtered" if record.filters else None]
        score = f"{name} {figure(name, with_open_cases(record).metrics.get(name))}"
        return [record.id, "ok" if record.gate.passed else "FAIL", score, " ".join(filter(None, notes))]

    return Section(counted(len(records), "run"), columns=["Id", "Gate", "Score", ""], rows=list(map(row, records)))


def _gate_word(record: RunRecord) -> str:
    if not record.gate.passed:
        return "FAILED"
    return "passed" if any(result.attempts for result in record.results) else "skipped"


def side_by_side(records: Sequence[RunRecord], names: Sequence[str]) -> Section:
    """Build one table of several runs, with cost and latency beside quality."""
    headline = metric_set_of(records[0]).headline
    wanted = [*headline, "abstention_recall", "invalid_answers", "ece", "errors", "cost_usd", "latency_ms"]
    shown = [name for name in wanted if any(record.metrics.get(name) is not None for record in records)]
    rows = [[name, *(with_size(name, record.metrics, record.sizes) for record in records)] for name in shown]
    rows.append(["gate", *map(_gate_word, records)])
    return Section(f"{records[0].suite}, side by side", columns=["", *names], rows=rows)


def _whether_chance(change: Comparison) -> Iterator[str]:
    """Say whether chance explains the cases that moved, and for a drop that it may, how large one must be."""
    fixed, broken = len(change.fixed), len(change.broken)
    if fixed or broken:
        test = f"a significant {change.move}" if change.move else "not significant"
        yield f"{fixed} fixed and {broken} broken of {change.shared}: {test} (exact McNemar p = {change.p_value:.3g})."
    if broken <= fixed or change.significant_drop:
        return
    if change.detectable_drop is None:
        yield f"With {counted(change.shared, 'case')}, no drop could be significant."
    else:
        cases = counted(round(change.detectable_drop * change.shared), "case")
        yield f"The smallest drop that these cases could show is {change.detectable_drop:.1%} ({cases})."


def _change_row(name: str, change: MetricChange) -> list[str]:
    before, after = change.before, change.after
    delta = None if before is None or after is None else after - before
    interval = " to ".join(figure(name, end, signed=True) for end in change.interval or ())
    return [name, figure(name, before), figure(name, after), figure(name, delta, signed=True), interval]


def _has_moved(name: str, change: MetricChange) -> bool:
    """Latency differs between any two runs, so it counts only beyond its noise."""
    low, high = change.interval or (0, 0)
    return low * high > 0 if name == "latency_ms" else change.before != change.after


def two_runs(change: Comparison, before: RunRecord, after: RunRecord) -> list[Section]:
    tone: Tone = "bad" if change.significant_drop else "plain"
    lines = [f"{change.before} → {change.after}", *(f"Changed {each}" for each in change.changed)]
    if change.shared:
        lines += [f"{change.direction[0].upper()}{change.direction[1:]}.", *_whether_chance(change)]
    moved = [name for name, each in change.metrics.items() if _has_moved(name, each)]
    runs = with_open_cases(before), with_open_cases(after)
    shown = [name for name in moved if any(is_worth_showing(run, name) for run in runs)]
    old = {later.name: earlier for earlier, later in pair_cases(before, after).pairs}
    new = {result.name: result for result in after.results}
    caveats = list(change.differences)
    if caveats:
        caveats.append(f"Only the {counted(change.shared, 'shared case')} are compared.")
    metrics = [_change_row(name, change.metrics[name]) for name in shown]
    broken = [[name, one_line(new[name].why(), 200)] for name in change.broken]
    fixed = [[name, one_line(old[name].why(), 200)] for name in change.fixed]
    sections = [
        Section(f"{after.title}: what changed", lines, tone=tone),
        Section("These runs are not comparable", caveats, tone="warning"),
        Section(
            "Metrics that moved, over the shared cases",
            [],
            ["Metric", "Before", "After", "Change", "95% interval"],
            metrics,
        ),
        Section("Broken", columns=["Case", "Now"], rows=broken),
        Section("Fixed", columns=["Case", "Before"], rows=fixed, folded=True),
    ]
    return [section for section in sections if section.rows or section.lines]


def many_runs(records: Sequence[RunRecord]) -> list[Section]:
    """Build one table that compares each run with the first."""
    records, changes = compare_to_first(records)
    table = side_by_side(records, [f"Run {number}" for number in range(1, len(records) + 1)])
    table.rows += [
        ["fixed", "", *(str(len(change.fixed)) for change in changes)],
        ["broken", "", *(str(len(change.broken)) for change in changes)],
        ["McNemar p", "", *(f"{change.p_value:.3g}" for change in changes)],
    ]
    table.lines = [f"Over the {counted(changes[0].shared, 'case')} that every run scored.", f"Run 1: {records[0].id}"]
    for number, change in enumerate(changes, 2):
        caveats = [f"not comparable ({'; '.join(change.differences)})"] if change.differences else []
        table.lines.append(f"Run {number}: " + "; ".join([change.after, change.direction, *change.changed, *caveats]))
    return [table]
