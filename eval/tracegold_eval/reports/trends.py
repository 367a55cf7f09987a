"""A suite's runs over time, as a table and as a page."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import takewhile

from tracegold.render import html
from tracegold.render.charts import Plot, Point, Tile, band
from tracegold.render.sections import Section, Tone
from tracegold.util.text import counted
from tracegold_eval.history.compare import TrendRun
from tracegold_eval.reports import scorecard
from tracegold_eval.reports.scorecard import figure
from tracegold_eval.scoring import metric_set_of

_TONES: dict[str | None, Tone] = {"gain": "good", "drop": "bad", None: "plain"}


def _metrics(runs: Sequence[TrendRun]) -> list[str]:
    names = metric_set_of(runs[-1].record).headline
    return [name for name in names if any(run.record.metrics.get(name) is not None for run in runs)][:3]


def _has_cost(runs: Sequence[TrendRun]) -> bool:
    return any(run.record.metrics.get("cost_usd") for run in runs)


def _moved(run: TrendRun) -> str:
    if run.change is None or not (run.change.fixed or run.change.broken):
        return ""
    verdict = f"a significant {run.move}" if run.move else "may be noise"
    return f"{len(run.change.fixed)} fixed, {len(run.change.broken)} broken: {verdict}"


def _still_failing(runs: Sequence[TrendRun]) -> str | None:
    """Say since when a gate has been failing, and on which rules. A rule's text names no case."""
    failing = list(takewhile(lambda run: not run.record.gate.passed, reversed(runs)))
    if not failing:
        return None
    rules = "; ".join(rule.rule for rule in failing[0].record.gate.rules if not rule.passed)
    since = f"since {failing[-1].record.started[:10]} ({counted(len(failing), 'run')})"
    return f"{runs[-1].record.title}: the gate has been FAILING {since}, on {rules}"


def table(runs: Sequence[TrendRun]) -> Section:
    names = [*_metrics(runs)[:2], *["cost_usd"] * _has_cost(runs)]
    rows = [
        [
            run.record.started[:16].replace("T", " "),
            "ok" if run.record.gate.passed else "FAIL",
            *(figure(name, run.record.metrics.get(name)) for name in names),
            *(f"{count:,}" for count in (run.record.cases["total"], run.statuses["open"], run.statuses["locked"])),
            ", ".join(run.changed),
            _moved(run),
        ]
        for run in reversed(runs)
    ]
    columns = ["Run (UTC)", "Gate", *names, "Cases", "Open", "Locked", "Changed", "Against the run before"]
    failing = _still_failing(runs)
    title = failing or f"{runs[-1].record.title}: {counted(len(runs), 'run')}"
    return Section(title, columns=columns, rows=rows, tone="bad" if failing else "plain")


def last_change(runs: Sequence[TrendRun]) -> list[Section]:
    last = runs[-1]
    return scorecard.two_runs(last.change, runs[-2].record, last.record) if last.change else []


def _plots(runs: Sequence[TrendRun]) -> Iterator[Plot]:
    labels = [run.record.started[5:10] for run in runs]
    if len(set(labels)) == 1:
        labels = [run.record.started[11:16] for run in runs]
    marks = [(index, "".join(word[0].upper() for word in run.changed)) for index, run in enumerate(runs) if run.changed]
    changed = dict.fromkeys(word for run in runs for word in run.changed)
    legend = "; ".join(f"{word[0].upper()} for {word}" for word in changed)

    def series(name: str, value_of: Callable[[TrendRun], float | None]) -> list[Point]:
        values = ((index, run, value_of(run)) for index, run in enumerate(runs))
        return [Point(n, it, f"{run.record.started[:16]}: {name} {it:g}") for n, run, it in values if it is not None]

    def metric(name: str) -> list[Point]:
        return series(name, lambda run: run.record.metrics.get(name))

    def marked(point: Point, name: str) -> Point:
        run = runs[int(point.x)]
        size = run.record.sizes.get(name)
        return point._replace(interval=band(point.y, size), tone=_TONES[run.move])

    if names := _metrics(runs):
        scores = {name: metric(name) for name in names} | {names[0]: [marked(it, names[0]) for it in metric(names[0])]}
        caption = "Open cases count. A large dot is a move beyond noise. Bands are 95% intervals."
        caption += f" Dashed lines are changes: {legend}." if legend else ""
        yield Plot("Scores", caption, scores, y_top=1, x_labels=labels, marks=marks)
    counts = {
        "all": series("cases", lambda run: run.record.cases["total"]),
        "open": series("open", lambda run: run.statuses["open"]),
        "locked": series("locked", lambda run: run.statuses["locked"]),
    }
    yield Plot("Cases", "Open cases are known faults. Locked ones have been fixed.", counts, "{:,.0f}", x_labels=labels)
    if _has_cost(runs):
        caption = "US dollars for one run, without the judge."
        yield Plot("Cost", caption, {"cost": metric("cost_usd")}, "${:.3g}", x_labels=labels, marks=marks)


def _tiles(runs: Sequence[TrendRun]) -> Iterator[Tile]:
    first, last = runs[0], runs[-1]

    def was(value: str) -> str:
        return f"was {value} on {first.record.started[:10]}" if len(runs) > 1 else ""

    for name in (*_metrics(runs)[:1], *["cost_usd"] * _has_cost(runs)):
        yield Tile(figure(name, last.record.metrics.get(name)), name, was(figure(name, first.record.metrics.get(name))))
    for status in ("open", "locked"):
        yield Tile(f"{last.statuses[status]:,}", f"{status} cases", was(f"{first.statuses[status]:,}"))
    if last.change:
        value = last.move or ("noise" if last.change.fixed or last.change.broken else "none")
        yield Tile(value, "the last move", _moved(last).partition(":")[0], _TONES[last.move])


def trend_page(project: str, found: Sequence[Sequence[TrendRun]]) -> str:
    """Render the trends as a page, which holds no case's name or text."""
    dropped = [runs[-1].record.title for runs in found if runs[-1].move == "drop"]
    failing = [runs[-1].record.title for runs in found if not runs[-1].record.gate.passed]
    if failing:
        head = Section(f"The gate is failing in {', '.join(failing)}", tone="bad")
    elif dropped:
        head = Section(f"A significant drop in {', '.join(dropped)}", tone="bad")
    else:
        head = Section("Trends" if found else "No saved runs yet")
    suites = [
        (
            runs[-1].record.title,
            list(_tiles(runs)),
            list(_plots(runs)) if len(runs) > 1 else [],
            table(runs),
        )
        for runs in found
    ]
    return html.render("tracegold_eval.reports", "trend.html", head=head, project=project, suites=suites)
