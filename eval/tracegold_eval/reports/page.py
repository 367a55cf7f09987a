"""A run's page: the verdict and what changed, then charts, then each failure beside what was expected."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import Any

from tracegold.agent.expectations import fits, in_turn
from tracegold.agent.phrases import in_words
from tracegold.agent.trajectory import Step
from tracegold.cases import CallPattern, main_text
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.render import html
from tracegold.render.charts import Bar, Bars, Chart, HeatMap, Plot, Point, Tile, band
from tracegold.render.html import Line, line_of
from tracegold.render.sections import Section
from tracegold.util.text import matches_any, one_line
from tracegold.util.values import as_text
from tracegold_eval.history import store
from tracegold_eval.history.compare import Comparison, compare_runs, with_open_cases
from tracegold_eval.history.store import redacted
from tracegold_eval.metrics import slices_of
from tracegold_eval.record import CaseResult, RunRecord
from tracegold_eval.reports import scorecard
from tracegold_eval.reports.scorecard import figure, interval, two_runs
from tracegold_eval.scoring import metric_set_of

_MOST_SLICES = 8


def _charts(record: RunRecord, saved: Sequence[RunRecord], with_slices: bool) -> Iterator[Chart]:
    """Yield a run's charts. `saved` are the suite's runs up to this one, newest first."""
    metric = metric_set_of(record).headline[0]
    if with_slices:
        yield from _slices(record, metric)
    for name, _, matrix in scorecard.confusion(record):
        cells = {(row, column): n for row, counts in matrix.items() for column, n in counts.items() if n}
        if cells:
            yield HeatMap(f"Confusion in {name}", "Down: what was expected. Across: what was answered.", cells)
    if bins := record.details.get("calibration"):
        yield _calibration(bins)
    if len(curve := record.details.get("risk_coverage", ())) > 1:
        yield _risk_and_coverage(curve)
    yield from _cost_against_quality(record, saved, metric)
    alike = [run for run in saved if run.provider == record.provider and run.metrics.get(metric) is not None]
    if len(alike) > 2:
        yield _recent_runs(alike[:30][::-1], metric)


def _calibration(bins: Sequence[Mapping[str, float]]) -> Plot:
    points = []
    for each in bins:
        n, accuracy = each["n"], each["accuracy"]
        points.append(Point(each["confidence"], accuracy, f"{n} answers, {accuracy:.0%} right", band(accuracy, n)))
    caption = "How often answers were right (up), by the confidence that they claimed (across). The diagonal is ideal."
    return Plot("Calibration", caption, {"accuracy": points}, y_top=1, diagonal=True)


def _risk_and_coverage(curve: Sequence[Mapping[str, float]]) -> Plot:
    stride = max(1, len(curve) // 200)  # more points would not show
    points = [
        Point(it["coverage"], it["risk"], f"confidence ≥ {it['threshold']:.2f}: {it['risk']:.0%} wrong")
        for it in (*curve[:-1:stride], curve[-1])
    ]
    caption = "The share wrong (up), if only the surest answers are kept (across)."
    return Plot("Risk and coverage", caption, {"risk": points})


def _recent_runs(runs: Sequence[RunRecord], metric: str) -> Plot:
    points = [_point(index, run, metric, run.started[:16]) for index, run in enumerate(runs)]
    labels = [run.started[5:10] for run in runs]
    caption = f"{metric}, with 95% intervals."
    return Plot(f"The last {len(runs)} runs", caption, {metric: points}, y_top=1, x_labels=labels)


def _point(x: float, run: RunRecord, metric: str, name: str) -> Point:
    value, size = run.metrics[metric] or 0, run.sizes.get(metric)
    return Point(x, value, f"{name}: {value:.3f}", band(value, size))


def _slices(record: RunRecord, metric: str) -> Iterator[Bars]:
    def bar(name: str, value: float, size: float) -> Bar:
        return Bar(name, value, f"{value:.0%} of {size:g}", band(value, size))

    bars = [
        bar(name, scores.metrics[metric] or 0, size)
        for name, scores in record.slices.items()
        if (size := scores.sizes.get(metric)) and scores.cases["total"] < record.cases["total"]
    ]
    if bars and (size := record.sizes.get(metric)):
        # Rank by the top of the interval, so that a tiny slice is not called weak by chance.
        ranked = sorted(bars, key=lambda each: (each.share == 1, each.interval and each.interval[1]))
        weakest = sorted(ranked[:_MOST_SLICES], key=lambda each: each.share)
        which = f"The {_MOST_SLICES} weakest of {len(bars)}" if len(bars) > _MOST_SLICES else "The weakest first"
        shown = [bar("all cases", record.metrics[metric] or 0, size), *weakest]
        yield Bars("Slices", f"{metric}, with 95% intervals. {which}.", shown)


def _cost_against_quality(record: RunRecord, saved: Sequence[RunRecord], metric: str) -> Iterator[Plot]:
    """Each system's latest run on this very dataset. One that used tokens at no known price is left out."""
    systems: dict[str, list[Point]] = {}
    for run in saved:
        cost, model = run.metrics.get("cost_per_case_usd"), run.versions.get("model")
        is_priced = cost is not None or not run.metrics.get("tokens")
        has_same_cases = run.dataset.get("digest") == record.dataset.get("digest")
        if has_same_cases and is_priced and run.metrics.get(metric) is not None:
            name = " ".join(filter(None, [model or run.provider or "default", run.versions.get("prompt")]))
            systems.setdefault(name, [_point(1000 * (cost or 0), run, metric, name)])
    if len(systems) > 1 and any(point.x for (point,) in systems.values()):
        caption = f"{metric} (up), by the cost of 1,000 cases (across), for each system's latest run on these cases."
        shown = dict(list(systems.items())[:5])
        yield Plot("Cost against quality", caption, shown, y_top=1, x_format="${:.3g}", joined=False)


def _field_lines(values: Any, leaving_out: tuple[str, ...] = ()) -> list[Line]:
    def written(value: Any) -> str:
        is_names = isinstance(value, list) and all(isinstance(each, str) for each in value)
        value = float(f"{value:.4g}") if isinstance(value, float) else value
        return (", ".join(value) or "none") if is_names else one_line(as_text(value), 600)

    given = values if isinstance(values, Mapping) else {"output": values}
    return [Line(written(value), key) for key, value in given.items() if value is not None and key not in leaving_out]


def _input_lines(inputs: Mapping[str, Any]) -> list[Line]:
    history = inputs.get("history")
    return [*map(line_of, history or ()), *_field_lines(inputs, ("history",) if history else ())]


def _case_diff(kind: str, expected: Mapping[str, Any], output: Any, passed: bool) -> tuple[list[Line], list[Line]]:
    """Return the lines of what was expected and of what happened. Calls are compared by name and turn only."""
    if kind != "agent" or not isinstance(output, Mapping):
        return _field_lines(expected), [] if output is None else _field_lines(output)
    calls, steps = expected.get("tools"), output.get("steps") or []
    has_turns = any(call.get("turn") is not None for call in calls or ())
    unmade, spare = list(steps), [call["name"] for call in calls or ()]

    forbidden = [CallPattern.model_validate(each) for each in expected.get("forbidden_tools") or ()]

    def flag(step: Mapping[str, Any]) -> str:
        tool = step["tool"]
        if any(fits(call, Step(tool, step.get("arguments"), turn=step.get("turn", 0))) for call in forbidden):
            return "forbidden"
        if tool in spare:
            spare.remove(tool)
            return ""
        is_fine = calls is None or matches_any(tool, expected.get("allowed_tools") or ())
        return "" if is_fine else "not expected"

    def with_turn(line: Line, turn: int | None) -> Line:
        return line._replace(text=line.text + in_turn(turn)) if has_turns else line

    wanted = []
    for call in calls or ():
        turn = call.get("turn")
        same = [step for step in unmade if step["tool"] == call["name"] and turn in (None, step.get("turn", 0))]
        if same:
            unmade.remove(same[0])
        line = with_turn(line_of({**call, "tool": call["name"]}), turn)
        wanted.append(line._replace(flag="" if passed or same else "not called"))
    if calls == []:
        wanted.append(Line("no call"))
    made = [with_turn(line_of(step), step.get("turn", 0))._replace(flag="" if passed else flag(step)) for step in steps]
    ending = _field_lines({"agent": output.get("answer"), "ended": output.get("terminal")})
    for key, value in expected.items():
        if key != "tools":
            wanted += [Line(words)] if (words := in_words(key, value)) else _field_lines({key: value})
    return wanted, [*made, *ending]


_ORDER = ("errored", "failed", "open", "skipped", "passed")
_IN_FULL = 1000
"""How many cases open to their details. The rest get a line each, so that a large page opens quickly."""


def _saved_runs(project: Project, record: RunRecord) -> list[RunRecord]:
    """Return this run, and those of its suite and filters before it, newest first. Their rates count open cases."""
    earlier = (run for run in store.history(project, record.suite) if run.id < record.id)
    alike = (run for run in earlier if (run.kind, run.filters) == (record.kind, record.filters))
    return list(map(with_open_cases, [record, *itertools.islice(alike, 60)]))


def _previous(saved: Sequence[RunRecord]) -> RunRecord | None:
    for run in (each for each in saved[1:] if each.provider == saved[0].provider):
        with suppress(InputError):
            return store.read(Path(run.path or ""))
    return None


def _tiles(record: RunRecord, change: Comparison | None) -> Iterator[Tile]:
    metrics, cases = record.metrics, record.cases
    name = metric_set_of(record).headline[0]
    spread = interval(metrics.get(name), record.sizes.get(name))
    yield Tile(figure(name, metrics.get(name)), name, spread and f"95% interval {spread}")
    failing = cases["failed"] + cases["errored"]
    still_open = f"and {cases['open']:,} open" if cases["open"] else ""
    yield Tile(f"{failing:,}", "failing", still_open, "bad" if failing else "plain")
    if change and change.shared:
        of_all = f"of {change.shared:,} compared"
        yield Tile(f"{len(change.broken):,}", "newly broken", of_all, "bad" if change.broken else "plain")
        yield Tile(f"{len(change.fixed):,}", "newly fixed", of_all, "good" if change.fixed else "plain")
    if cost := metrics.get("cost_usd"):
        yield Tile(f"${figure('cost_usd', cost)}", "cost", f"{metrics.get('tokens') or 0:,} tokens")
    elif (latency := metrics.get("latency_ms")) is not None:
        yield Tile(f"{figure('latency_ms', latency)} ms", "for a case", "on average")


def _why_it_failed(gate: Section) -> list[Section]:
    lines = []
    for mark, rule, value, *note in gate.rows:  # with --counts-only there is no note
        if mark == "FAIL":
            why = "".join(note) or (value and f"it is {value}")
            lines.append(f"{rule}: {why}" if why else rule)
    return [Section("Rules that failed", lines, tone="bad")] if lines else []


def _what_changed(compared: Sequence[Section], before: RunRecord | None) -> list[Section]:
    if before is None:
        return []
    caveats = [line for each in compared[1:] if each.tone == "warning" for line in each.lines]
    title = f"What changed since {before.started[:16].replace('T', ' ')}"
    return [Section(title, [*compared[0].lines[1:], *caveats], tone=compared[0].tone)]


def run_page(project: Project, record: RunRecord, baseline: RunRecord | None, counts_only: bool) -> str:
    """With no `baseline`, the run is compared with the one before it."""
    record = redacted(record, project.config.routing.categories) if counts_only else record
    saved = _saved_runs(project, record)
    before = baseline or _previous(saved)
    change = compare_runs(before, record, intervals=baseline is not None) if before else None
    compared = two_runs(change, before, record) if change and before else []
    if counts_only:  # why two runs are not comparable may name cases
        compared = [replace(each, lines=[f"{each.title}."]) if each.tone == "warning" else each for each in compared]
    head, gate, *rest = scorecard.counts(record) if counts_only else scorecard.full(record, drawn=True)
    broken = set(change.broken if change else ())

    def place(result: CaseResult) -> tuple[int, bool, bool]:
        return _ORDER.index(result.outcome), result.name not in broken, result.status != "locked"

    script = resources.files(__package__).joinpath("templates/filter.js").read_text(encoding="utf-8")
    return html.render(
        "tracegold_eval.reports",
        "run.html",
        "" if counts_only else script,
        record=record,
        head=head,
        tiles=list(_tiles(saved[0], change)),
        leading=[*_why_it_failed(gate), *_what_changed(compared, before), *filter(scorecard.is_urgent, rest)],
        charts=list(_charts(saved[0], saved, with_slices=not counts_only)),
        sections=[
            each
            for each in (gate, *rest, *([] if counts_only else compared[1:]))
            if not each.lists_cases and not scorecard.is_urgent(each)
        ],
        results=[] if counts_only else sorted(record.results, key=place),
        outcomes=[outcome for outcome in _ORDER if record.cases.get(outcome)],
        broken=broken,
        in_full=_IN_FULL,
        main_text=main_text,
        slices_of=slices_of,
        input_lines=_input_lines,
        case_diff=_case_diff,
    )
