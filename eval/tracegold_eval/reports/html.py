"""One self-contained page. It fetches nothing, and its content security policy holds it to that."""

from __future__ import annotations

import base64
import hashlib
import itertools
import json
from collections.abc import Sequence
from functools import cache
from importlib import resources
from typing import Any

import jinja2
from markupsafe import Markup

from tracegold.datasets.cases import main_text
from tracegold.project import Project
from tracegold.trajectories.trajectory import describe_call
from tracegold.util.sections import Section
from tracegold.util.text import one_line, printable
from tracegold_eval.history import store
from tracegold_eval.metrics.slices import slices_of
from tracegold_eval.record import RunRecord
from tracegold_eval.reports import plots, scorecard

_ORDER = ("errored", "failed", "open", "skipped", "passed")


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__ or ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    script = resources.files(__package__).joinpath("templates/filter.js").read_text(encoding="utf-8")
    environment.globals |= {
        "script": Markup(script),
        "script_hash": base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        "call": describe_call,
        "said": main_text,
        "slices_of": slices_of,
    }
    environment.filters |= {"data": _data, "line": one_line}
    return environment


def _data(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def earlier_runs(project: Project, record: RunRecord) -> list[RunRecord]:
    """Return up to 30 saved runs of the same suite, provider and filters, oldest first, ending with this one."""
    alike = (
        run
        for run in store.history(project, record.suite)
        if run.id < record.id and (run.provider, run.filters) == (record.provider, record.filters)
    )
    return [*reversed(list(itertools.islice(alike, 29))), record]


def run_page(record: RunRecord, history: Sequence[RunRecord], comparison: Sequence[Section] = ()) -> str:
    verdict, *rest = scorecard.full(record, drawn=True)
    return (
        _environment()
        .get_template("run.html")
        .render(
            record=record,
            verdict=verdict,
            sections=[*(each for each in rest if not each.lists_cases), *comparison],
            matrices=list(scorecard.confusion(record)),
            plots=plots.plots(record, history),
            results=sorted(record.results, key=lambda result: _ORDER.index(result.outcome)),
            outcomes=[outcome for outcome in _ORDER if record.cases.get(outcome)],
        )
    )


def sections_page(sections: Sequence[Section]) -> str:
    """Render a page of sections alone, headed by the first."""
    return _environment().get_template("page.html").render(verdict=sections[0], sections=sections[1:])
