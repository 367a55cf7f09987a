"""A run's page: the verdict and what changed, then charts, then the failures."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import resources
from pathlib import Path

from tracegold.datasets.cases import main_text
from tracegold.errors import InputError
from tracegold.pages import rendering
from tracegold.pages.charts import Tile
from tracegold.project import Project
from tracegold.util.sections import Section
from tracegold_eval.history import store
from tracegold_eval.history.compare import Comparison, compare_runs
from tracegold_eval.history.redaction import redacted
from tracegold_eval.metrics.registry import metric_set_of
from tracegold_eval.metrics.slices import slices_of
from tracegold_eval.record import CaseResult, RunRecord
from tracegold_eval.reports import changes, plots, scorecard, sides
from tracegold_eval.reports.figures import figure, interval

_ORDER = ("errored", "failed", "open", "skipped", "passed")
_IN_FULL = 1000
"""How many cases open to their details. The rest get a line each, so that a large page opens quickly."""


def _saved_runs(project: Project, record: RunRecord) -> list[RunRecord]:
    """Return this run, and those of its suite and filters before it, newest first."""
    earlier = (run for run in store.history(project, record.suite) if run.id < record.id)
    return [
        record,
        *itertools.islice((run for run in earlier if (run.kind, run.filters) == (record.kind, record.filters)), 60),
    ]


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
    yield Tile(
        f"{failing:,}", "failing", f"and {cases['open']:,} open" if cases["open"] else "", "bad" if failing else "plain"
    )
    if change and change.shared:
        yield Tile(
            f"{len(change.broken):,}",
            "newly broken",
            f"of {change.shared:,} compared",
            "bad" if change.broken else "plain",
        )
        yield Tile(
            f"{len(change.fixed):,}",
            "newly fixed",
            f"of {change.shared:,} compared",
            "good" if change.fixed else "plain",
        )
    if cost := metrics.get("cost_usd"):
        yield Tile(f"${figure('cost_usd', cost)}", "cost", f"{metrics.get('tokens') or 0:,} tokens")
    elif (latency := metrics.get("latency_ms")) is not None:
        yield Tile(f"{figure('latency_ms', latency)} ms", "for a case", "on average")


def _why_it_failed(gate: Section) -> list[Section]:
    lines = [f"{rule}: {''.join(note) or f'it is {value}'}" for mark, rule, value, *note in gate.rows if mark == "FAIL"]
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
    compared = changes.two_runs(change, before, record) if change and before else []
    if counts_only:  # why two runs are not comparable may name cases
        compared = [replace(each, lines=[f"{each.title}."]) if each.tone == "warning" else each for each in compared]
    head, gate, *rest = scorecard.counts(record) if counts_only else scorecard.full(record, drawn=True)
    broken = set(change.broken if change else ())

    def place(result: CaseResult) -> tuple[int, bool, bool]:
        return _ORDER.index(result.outcome), result.name not in broken, result.status != "locked"

    return rendering.render(
        "tracegold_eval.reports",
        "run.html",
        resources.files(__package__).joinpath("templates/filter.js").read_text(encoding="utf-8") * (not counts_only),
        record=record,
        head=head,
        tiles=list(_tiles(record, change)),
        leading=[*_why_it_failed(gate), *_what_changed(compared, before), *filter(scorecard.is_urgent, rest)],
        charts=list(plots.plots(record, saved, with_slices=not counts_only)),
        sections=[
            each
            for each in (gate, *rest, *([] if counts_only else compared[1:]))
            if not each.lists_cases and not scorecard.is_urgent(each)
        ],
        results=[] if counts_only else sorted(record.results, key=place),
        outcomes=[outcome for outcome in _ORDER if record.cases.get(outcome)],
        broken=broken,
        in_full=_IN_FULL,
        said=main_text,
        slices_of=slices_of,
        given=sides.given,
        sides=sides.sides,
    )
