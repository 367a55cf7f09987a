"""Runs suites from Python and from pytest."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import TypedDict, Unpack

from tracegold.project import Project, find_config, load_project
from tracegold.render import sections
from tracegold.usercode import calling, exits, loading
from tracegold_eval import runner
from tracegold_eval.history import store
from tracegold_eval.plan import RunOptions, make_plan
from tracegold_eval.record import RunRecord
from tracegold_eval.reports import scorecard


class Options(TypedDict, total=False):
    """The keyword arguments of `run_suite`. Each does what the flag of that name does."""

    config: str | Path | None
    provider: str | None
    tiers: Sequence[str]
    slices: Sequence[str]
    tests: Sequence[str]
    repeat: int
    max_concurrency: int | None
    judge: bool
    semantic: bool
    replay: bool
    no_skip: bool
    base: str | None
    baseline: RunRecord | str | Path | None
    save: bool


async def run_suite_async(suite: str, **options: Unpack[Options]) -> RunRecord:
    """Score a suite on the caller's event loop, and return its record as `run_suite` does."""
    given = {
        key: [value] if key in ("tiers", "slices", "tests") and isinstance(value, str) else value
        for key, value in options.items()
    }
    for key in given.keys() - Options.__annotations__.keys():
        raise TypeError(f"run_suite() got an unexpected keyword argument {key!r}")
    project = load_project(options.get("config"))
    given.pop("config", None)
    if isinstance(baseline := options.get("baseline"), str | Path):
        given["baseline"] = store.find(project, str(baseline), suite, [options.get("provider")])
    given["recording"] = "replay" if given.pop("replay", False) else None
    async with loading.project_imports(project.root):
        with loading.restored_afterwards(), exits.exit_reported():
            return await runner.run(make_plan(project, suite, RunOptions(**given)))  # type: ignore[arg-type]


def run_suite(suite: str, **options: Unpack[Options]) -> RunRecord:
    """Score a suite and return its record. A failed gate is `record.gate.passed`; a bad set-up raises InputError.

    It may be called where an event loop is already running, as in a notebook.
    """
    return calling.run_to_end(run_suite_async(suite, **options))


def load_run(run: str | Path, config: str | Path | None = None) -> RunRecord:
    """Return a saved record, by its path or id, or `latest` or `previous`."""
    return store.find(load_project(config) if config or find_config() else Project.bare(), str(run))


def assert_gate(suite: str, **options: Unpack[Options]) -> RunRecord:
    """Run a suite, and raise AssertionError with its scorecard if the gate fails."""
    __tracebackhide__ = True
    record = run_suite(suite, **options)
    if not record.gate.passed:
        found = [sections.Section(lines=scorecard.in_short(record)), *scorecard.to_act_on(record)]
        raise AssertionError(sections.plain_text(each.shortened(20) for each in found))
    return record
