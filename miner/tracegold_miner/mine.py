"""Mining, from a window of a log to causes and drafts."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tracegold.dataset_file import existing_cases
from tracegold.paid_calls import MeteredRouter
from tracegold.project import Project
from tracegold.usercode.calling import silenced
from tracegold.util import files
from tracegold.util.text import counted
from tracegold_miner.causes import Cause, FixStatus, Grouping
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.outdated import outdated
from tracegold_miner.drafts.queue import DraftQueue, Queued
from tracegold_miner.drafts.store import Drafts, decisions_of
from tracegold_miner.grouping.causes import find_causes
from tracegold_miner.grouping.fix_status import fix_statuses
from tracegold_miner.grouping.topics import Topics
from tracegold_miner.grouping.trust import Trust, acceptance_rates, trust_in
from tracegold_miner.report.findings import (
    Illustrations,
    days_read,
    disagreement_rates,
    example_drafts,
    find_blind_spots,
    illustrate,
)
from tracegold_miner.routing import notices
from tracegold_miner.routing.guards import FaultGuards, with_examples
from tracegold_miner.routing.triggers import Prober
from tracegold_miner.rows import Window
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan import findings_file, problems
from tracegold_miner.scan.fitting import fit_signals
from tracegold_miner.scan.scanner import Outputs, Write
from tracegold_miner.scan.summary import Outcome, Summary
from tracegold_miner.scan.workers import Workers, scan_log
from tracegold_miner.signals.base import BaseSignal, SignalContext, load_signals, signals_of
from tracegold_miner.sources.base import Log, ReadPlan
from tracegold_miner.sources.open_log import open_log
from tracegold_miner.text.embeddings import SENTENCE_MODEL

Progress = Callable[[int, int | None], None]
"""Told of rows just read, and of about how many there are."""


@dataclass(frozen=True)
class MineOptions:
    window: Window
    max_drafts: int = 50
    workers: Workers = field(default_factory=Workers)
    outcomes: Path | None = None
    findings: Path | None = None
    on_progress: Progress = lambda _rows, _total: None
    on_stage: Callable[[str], None] = lambda _name: None
    on_notice: Callable[[str], None] = lambda _line: None
    """Told at once of what the router or a model will cost."""
    illustrated: bool = False
    """Also gather what only the page shows."""
    counts_only: bool = False
    """Warnings quote nothing from the log."""


@dataclass
class Mined:
    """The result of mining. All of it may be shown."""

    read: int
    outcomes: dict[str, int]
    drafted: int
    withheld: int
    pending: int
    causes: list[Cause]
    locked: list[FixStatus]
    disagreement: dict[str, Any] | None
    acceptance: dict[str, dict[str, Any]]
    blind_spots: dict[str, list[dict[str, Any]]]
    warnings: list[str]
    notes: list[str]
    """What the signals say of how they worked."""
    worth_reading: list[dict[str, str]] = field(default_factory=list)
    """`{conversation, why}` for those that stand out with no known fault, the likeliest to have failed first."""
    readers: list[Trust] = field(default_factory=list)
    """For each `audit` and `question`."""
    has_cases: bool = False
    days: tuple[str, str] | None = None
    """The first and the last on which a row was judged."""
    illustrations: Illustrations = field(default_factory=Illustrations)

    def summary(self, counts_only: bool = False) -> dict[str, Any]:
        """What `tracegold mine --json` prints."""
        if counts_only:
            return {key: getattr(self, key) for key in ("read", "outcomes", "drafted", "withheld", "pending")}
        causes = [cause.summary() for cause in self.causes]
        shown = {key: value for key, value in vars(self).items() if key not in ("causes", "illustrations", "has_cases")}
        records = {"locked": list(map(asdict, self.locked)), "readers": list(map(asdict, self.readers))}
        return {**shown, "groups": causes, **records}


def mine_log(project: Project, log: Log, options: MineOptions) -> Mined:
    """Read a window of a log, name the causes of its faults, and draft cases for them."""
    _check_project(project)
    context = SignalContext(project, options.on_notice, options.counts_only)
    signals = load_signals(context)
    with _router_closed_afterwards(context), findings_file.opened(options.findings) as findings:
        plan = open_log(project, log, options.window)
        plan = _prepare(plan, context, signals, options)

        options.on_stage("Mining")
        summary = _scan(plan, signals, options, findings.note if findings else None)
        in_warnings = SafeToShow(context.sanitiser, options.counts_only)
        lost = problems.lost_rows(log, summary, in_warnings, summary.judged, _if_none_judged(context, summary))
        mismatch = notices.mismatched_categories(project.config.routing, summary.routes, in_warnings)

        options.on_stage("Drafting")
        with silenced():
            safe = SafeToShow(context.sanitiser, log=summary.traffic.evidence)
            topics = Topics(context.embed, [profile.opening for profile in summary.traffic.profiles.items()])
            grouping = find_causes(summary, signals, topics, safe)
            queued = _draft(grouping, log, summary, context, signals, options.max_drafts)
            shown = Illustrations(example_drafts(queued.causes, queued.waiting))
            if options.illustrated:
                shown = illustrate(project, queued.causes, shown.drafts, summary, topics, safe)
        if findings:
            findings.write(grouping)

    decisions = decisions_of(project).all()
    return Mined(
        read=summary.read,
        outcomes={outcome.label: summary.outcomes[outcome] for outcome in Outcome},
        drafted=len(queued.new),
        withheld=queued.withheld,
        pending=len(queued.waiting),
        causes=queued.causes,
        locked=[] if mismatch else fix_statuses(project, decisions, signals, summary, queued.causes),
        disagreement=None if mismatch else disagreement_rates(summary.routes),
        acceptance=acceptance_rates(decisions),
        blind_spots=find_blind_spots(project, summary, safe),
        warnings=[*filter(None, [mismatch]), *lost, *grouping.warnings, *_queue_warnings(queued)],
        notes=[note for number, signal in enumerate(signals) for note in signal.notes(summary.counts_of(number))],
        worth_reading=_worth_reading(summary, safe),
        readers=[trust_in(signal, decisions) for signal in signals if signal.read],
        has_cases=any(existing_cases(project, signal.suite) for signal in project.config.signals),
        days=days_read(summary),
        illustrations=shown,
    )


def _worth_reading(summary: Summary, safe: SafeToShow) -> list[dict[str, str]]:
    reasons = {conversation: why for _, conversation, why in summary.worth_reading.items()}
    return [{"conversation": safe.conversation(conversation), "why": why} for conversation, why in reasons.items()]


def _check_project(project: Project) -> None:
    """Read the files that drafting needs, so that a damaged one stops the job before the long read and not after."""
    if not project.config.signals:
        problem = "there is nothing to look for. Add one, such as {kind: tool_choice, suite: NAME}."
        raise project.error(("signals",), problem)
    for signal in project.config.signals:
        existing_cases(project, signal.suite)
    decisions_of(project).all()


@contextmanager
def _router_closed_afterwards(context: SignalContext) -> Iterator[None]:
    router = context.routes.router
    try:
        yield
    finally:
        if isinstance(router, MeteredRouter) and context.project.config.routing.version and not router.cache.is_kept:
            context.notify(
                "The router's answers cannot be kept in .tracegold/, so the next run will ask for them again."
            )
        if router:
            router.close()


def _prepare(plan: ReadPlan, context: SignalContext, signals: Sequence[BaseSignal], options: MineOptions) -> ReadPlan:
    """Say what the router will cost and let the signals learn. Returns the plan to scan with."""
    config, router = context.project.config, context.routes.router
    if isinstance(router, MeteredRouter):
        options.on_stage("Counting")
        if line := notices.coming_calls(config.routing, router, context.routes, plan):
            options.on_notice(line)
    if any(signal.sample_size for signal in signals):
        if config.chosen_meaning == "model":
            SENTENCE_MODEL.fetch()
        options.on_stage("Learning")
    return fit_signals(signals, plan)


def _if_none_judged(context: SignalContext, summary: Summary) -> str:
    if context.routes.router is None and summary.traffic.categories:
        advice = "Set `routing.router`, or map a `route` field."
    else:
        advice = "See what is read with `tracegold peek`, and check `fields` and `routing.categories`."
    return f"No signal could judge any row. {advice}"


def _scan(plan: ReadPlan, signals: Sequence[BaseSignal], options: MineOptions, note_findings: Write | None) -> Summary:
    with files.replacing(options.outcomes) if options.outcomes else nullcontext() as outcomes:
        outputs = Outputs(outcomes.write if outcomes else None, note_findings)
        in_worker = partial(signals_of, signals[0].context.project)
        return scan_log(
            plan, signals, in_worker, options.workers, lambda rows: options.on_progress(rows, plan.size), outputs
        )


def _draft(
    grouping: Grouping,
    log: Log,
    summary: Summary,
    context: SignalContext,
    signals: Sequence[BaseSignal],
    most_pending: int,
) -> Queued:
    """Fill the queue, and add the guards and the examples that a router's causes have."""
    project, causes, router = context.project, grouping.causes, context.routes.router
    drafter = Drafter(project, log.name, summary, context.sanitiser, context.routes, signals)
    store = Drafts(project)
    with store.locked():
        # No decision is recorded, so a row that still shows a fault is drafted again below.
        gone = outdated(project, router, store.pending()[0])
        for draft in gone:
            store.path(draft.id).unlink()
        if gone:
            context.notify(f"Removed {counted(len(gone), 'pending draft')} made under another config or router.")
        decisions = decisions_of(project).all()
        queue = DraftQueue(project, drafter, causes, decisions)
        queued = queue.fill(most_pending)
        if router and grouping.probes_left:
            search = FaultGuards(drafter, context, summary.routes, Prober(router, grouping.probes_left))
            drafted = {draft.group.key for draft in queued.new}
            queue.attach(queued.new, search.prepare(causes, drafted, queue.answered_keys(), queue.is_new))
    return replace(queued, causes=with_examples(queued.causes, queued.waiting, drafter, decisions))


def _queue_warnings(queued: Queued) -> Iterator[str]:
    if queued.undated:
        yield (
            f"{counted(queued.undated, 'row')} with no time got no draft, since a decision or draft from before "
            "version 0.2 may be about them. Give the log a `time` field, and newer rows are drafted again."
        )
    if queued.unsafe:
        yield f"{counted(queued.unsafe, 'row')} got no draft, since not all personal data could be replaced."
    if queued.unverified:
        yield f"{counted(queued.unverified, 'row')} got no draft, since the case would not have caught the fault."
    yield from queued.damaged
