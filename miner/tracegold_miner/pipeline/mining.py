"""Mining, from end to end: a map over partitions, a merge, then causes and drafts."""

from __future__ import annotations

import os
import uuid
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegold.datasets.cases import main_text
from tracegold.datasets.reader import existing_cases
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.usercode.silence import silenced
from tracegold.util import files
from tracegold.util.text import counted
from tracegold_miner.causes.disclosure import DisclosureCheck
from tracegold_miner.causes.explain import Explainer
from tracegold_miner.drafting.drafter import Drafter
from tracegold_miner.drafting.queue import DraftQueue
from tracegold_miner.language.vocabulary import seems_foreign
from tracegold_miner.model.group import Group
from tracegold_miner.model.interaction import Window
from tracegold_miner.model.scoring import Scorer
from tracegold_miner.pipeline import coverage
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.scan import dask_pool, workers
from tracegold_miner.scan.fitting import fit_signals
from tracegold_miner.scan.scanner import Scanner
from tracegold_miner.scan.summary import Outcome, Summary
from tracegold_miner.sources.base import ReadPlan
from tracegold_miner.sources.opening import Log, open_log
from tracegold_miner.store.decisions import decisions_of
from tracegold_miner.store.drafts import Drafts

LARGE_LOG = 150_000
Progress = Callable[[int, int | None], None]
"""Told of rows just read, and of about how many there are."""


@dataclass(frozen=True)
class MineOptions:
    window: Window
    max_drafts: int = 50
    workers: int | None = None
    scheduler: str | None = None
    outcomes: Path | None = None
    scorer: Scorer | None = None
    on_progress: Progress = lambda _rows, _total: None


@dataclass
class Mined:
    """The result of mining. All of it may be shown."""

    read: int
    outcomes: dict[str, int]
    drafted: int
    withheld: int
    pending: int
    groups: list[Group]
    disagreement: dict[str, Any] | None
    acceptance: dict[str, dict[str, Any]]
    blind_spots: dict[str, list[dict[str, Any]]]
    warnings: list[str]

    def summary(self, counts_only: bool = False) -> dict[str, Any]:
        """What `tracegold mine --json` prints."""
        if counts_only:
            return {key: getattr(self, key) for key in ("read", "outcomes", "drafted", "withheld", "pending")}
        return {**vars(self), "groups": [group.summary() for group in self.groups]}


def mine(project: Project, log: Log, options: MineOptions) -> Mined:
    if not project.config.signals:
        raise project.error(
            ("signals",), "there is nothing to look for. Add one, such as {kind: routing, suite: NAME}."
        )
    scanner, sanitiser = Scanner(project), Sanitiser(project)
    for signal in project.config.signals:  # a damaged file should stop the job before the long read, and not after
        existing_cases(project, signal.suite)
    decisions_of(project).all()
    router = scanner.routes.router
    try:
        plan = fit_signals(scanner.signals, open_log(project, log, options.window))
        summary = _read(project, plan, scanner, options, meanwhile=lambda: sanitiser.detection.names)
        disclosure = DisclosureCheck(sanitiser)
        warnings = _problems(project, log, summary, disclosure, has_router=router is not None)
        with silenced():
            explainer = Explainer(project, summary, scanner, disclosure)
            groups = explainer.groups()
            with Drafts(project).locked():
                decisions = decisions_of(project).all()
                queue = DraftQueue(
                    project, Drafter(project, log.name, summary.traffic, sanitiser, router, options.scorer), decisions
                )
                withheld = queue.fill(groups, options.max_drafts)
    finally:
        if router:
            router.close()
    if foreign := sum(seems_foreign(main_text(draft.case.inputs)) for draft in queue.new):
        warnings.append(
            f"{counted(foreign, 'draft')} may not be in English, where the sanitiser misses more. Read them closely."
        )
    return Mined(
        read=summary.read,
        outcomes={outcome.label: summary.outcomes[outcome] for outcome in Outcome},
        drafted=len(queue.new),
        withheld=withheld,
        pending=queue.size,
        groups=groups,
        disagreement=coverage.disagreement(summary),
        acceptance=coverage.acceptance(decisions),
        blind_spots=coverage.blind_spots(project, summary, disclosure),
        warnings=[*warnings, *explainer.warnings, *queue.damaged],
    )


def _worker_count(plan: ReadPlan, asked: int | None) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    is_large = plan.size is None or plan.size >= LARGE_LOG
    return min(asked or (cores if is_large else 1), len(plan.partitions)) if plan.portable else 1


def _read(
    project: Project, plan: ReadPlan, scanner: Scanner, options: MineOptions, meanwhile: Callable[[], object]
) -> Summary:
    """`meanwhile` is slow set-up that can be done while the workers start."""
    if options.scheduler and not plan.portable:
        raise InputError(
            "--scheduler needs a database or files that the workers can read, and no --limit. Leave it out."
        )
    summary, count = Summary(), _worker_count(plan, options.workers)
    with ExitStack() as stack:
        write = stack.enter_context(files.replacing(options.outcomes)).write if options.outcomes else None
        if count <= 1 and not options.scheduler:
            meanwhile()
            for partition in plan.partitions:
                summary.merge(
                    scanner.scan(
                        partition, summary.ceilings(), write, lambda rows: options.on_progress(rows, plan.size)
                    )
                )
            return summary
        job = workers.Job(uuid.uuid4().hex, project, [each.learnt for each in scanner.signals], write is not None)
        pool = stack.enter_context(
            dask_pool.pool(job, options.scheduler) if options.scheduler else workers.processes(job, count)
        )
        for part, lines in pool.scan_all(plan.partitions, summary, meanwhile):
            summary.merge(part)
            options.on_progress(part.read, plan.size)
            if write:
                write(lines)
    return summary


def _problems(project: Project, log: Log, summary: Summary, disclosure: DisclosureCheck, has_router: bool) -> list[str]:
    """A line for each way in which rows were lost. Raises where so many were that a result would mislead."""
    ordered = sorted(summary.problems.items(), key=lambda pair: (-pair[1][0], pair[0]))
    lines = [
        f"{counted(count, 'row')} {outcome.label}: {why}. First at {disclosure.place(place)}."
        for (outcome, why), (count, place) in ordered
    ]
    outcomes = summary.outcomes
    judged = summary.read - outcomes[Outcome.NO_SIGNAL] - outcomes[Outcome.UNREADABLE]
    if (outcomes[Outcome.UNREADABLE] + outcomes[Outcome.ERRORED]) * 2 > summary.read or 0 < judged == outcomes[
        Outcome.ERRORED
    ]:
        raise InputError(
            f"{log.where}: most of its {counted(summary.read, 'row')} could not be used, so "
            f"nothing was drafted.\n{lines[0]}"
        )
    if not summary.read:
        lines.append("No row was read. Check the window and the source.")
    elif not judged:
        lacks_route = not has_router and summary.traffic.categories
        advice = (
            "Set `routing.router`, or map a `route` field."
            if lacks_route
            else "See what is read with `tracegold peek`, and check `fields` and `routing.categories`."
        )
        lines.append(f"No signal could judge any row. {advice}")
    return lines
