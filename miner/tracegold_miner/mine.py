"""Mining, from a window of a log to causes and drafts."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from tracegold.config import RoutingConfig
from tracegold.dataset_file import existing_cases
from tracegold.paid_calls import MeteredRouter
from tracegold.project import Project
from tracegold.router import Question
from tracegold.usercode.calling import silenced
from tracegold.util import files
from tracegold.util.text import counted
from tracegold_miner.causes import Cause, FixStatus
from tracegold_miner.drafts.draft import Scorer
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.queue import DraftQueue, mended
from tracegold_miner.drafts.store import Drafts, decisions_of
from tracegold_miner.grouping import trends
from tracegold_miner.grouping.causes import Explainer
from tracegold_miner.report.findings import (
    Illustrations,
    acceptance_rates,
    days_read,
    disagreement_rates,
    find_blind_spots,
    illustrate,
)
from tracegold_miner.routing.guards import FaultGuards, add_examples
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.routing.triggers import Prober
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.scan import findings_file, problems
from tracegold_miner.scan.fitting import fit_signals
from tracegold_miner.scan.scanner import Outputs, Scanner, Write
from tracegold_miner.scan.summary import Outcome, Summary
from tracegold_miner.scan.workers import Workers, scan_partitions
from tracegold_miner.signals.base import Command, ModelLoader
from tracegold_miner.sources.base import Log, ReadPlan
from tracegold_miner.sources.open_log import open_log
from tracegold_miner.text.embeddings import SENTENCE_MODEL

_MANY_CALLS, _MANY_REPEATS = 100, 20


class SpendingNotices:
    def __init__(self, config: RoutingConfig, routes: BatchRoutes, say: Callable[[str], None]) -> None:
        self._config, self._routes, self._say = config, routes, say
        self._has_suggested = config.live

    def announce(self, router: MeteredRouter, plan: ReadPlan) -> None:
        """Say how many calls are coming, if they may be many. A source that can be read twice is counted first."""
        most, coming = self._config.max_calls, plan.size
        if plan.portable:
            with silenced():
                different, coming = router.count_new(self._questions(plan))
            line = f"About {counted(coming, 'call')} to the router: the log has {different:,} different messages"
            line += f", and {different - coming:,} are cached." if self._config.version else "."
        elif coming is None:
            line = "The router will be called once for each new message. This source cannot be counted beforehand."
        else:
            line = f"Up to {counted(coming, 'call')} to the router, one for each new message."
        if most is not None and (coming is None or coming > most):
            line += f" `routing.max_calls` stops them at {most:,}."
        else:
            line += " Drafts take a few more." if self._config.live else " Drafts and probes take more."
            line += " `routing.max_calls` sets a limit." if most is None else ""
        if coming is None or coming >= _MANY_CALLS:
            self._say(line)

    def _questions(self, plan: ReadPlan) -> Iterator[Question]:
        for partition in plan.partitions:
            for row in partition.rows():
                if isinstance(row, Interaction) and self._routes.implied_by(row):
                    yield row.message, self._routes.context(row)

    def suggest_live(self, slow_repeats: int) -> None:
        """Suggest `routing.live`, once, when a slow router has been asked many questions that it had answered."""
        if slow_repeats >= _MANY_REPEATS and not self._has_suggested:
            self._has_suggested = True
            self._say(
                "The router is slow, and is being asked the same messages again. "
                "With `routing.live: true`, it is asked each one once, and several at a time."
            )

    def check_cache(self, router: MeteredRouter) -> None:
        if self._config.version and not router.cache.is_kept:
            self._say("The router's answers cannot be kept in .tracegold/, so the next run will ask for them again.")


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
    findings: Path | None = None
    on_stage: Callable[[str], None] = lambda _name: None
    on_notice: Callable[[str], None] = lambda _line: None
    """Told at once of what the router or a model will cost."""
    load_model: ModelLoader | None = None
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
    groups: list[Cause]
    locked: list[FixStatus]
    disagreement: dict[str, Any] | None
    acceptance: dict[str, dict[str, Any]]
    blind_spots: dict[str, list[dict[str, Any]]]
    warnings: list[str]
    notes: list[str]
    """What the signals say of how they worked."""
    days: tuple[str, str] | None = None
    """The first and the last on which a row was judged."""
    illustrations: Illustrations = field(default_factory=Illustrations)

    def summary(self, counts_only: bool = False) -> dict[str, Any]:
        """What `tracegold mine --json` prints."""
        if counts_only:
            return {key: getattr(self, key) for key in ("read", "outcomes", "drafted", "withheld", "pending")}
        groups = [group.summary() for group in self.groups]
        shown = {key: value for key, value in vars(self).items() if key != "illustrations"}
        return {**shown, "groups": groups, "locked": list(map(asdict, self.locked))}


def mine_log(project: Project, log: Log, options: MineOptions) -> Mined:
    if not project.config.signals:
        problem = "there is nothing to look for. Add one, such as {kind: tool_choice, suite: NAME}."
        raise project.error(("signals",), problem)
    scanner, sanitiser = Scanner(project), Sanitiser(project)
    for signal in project.config.signals:  # a damaged file should stop the job before the long read, and not after
        existing_cases(project, signal.suite)
    decisions_of(project).all()
    for index, each in enumerate(scanner.signals):
        each.begin(Command(index, sanitiser, options.load_model, options.on_notice))
    router, disclosure = scanner.routes.router, SafeToShow(sanitiser)
    with ExitStack() as stack:
        stack.callback(router.close) if router else None
        plan = open_log(project, log, options.window)
        notices = SpendingNotices(project.config.routing, scanner.routes, options.on_notice)
        if isinstance(router, MeteredRouter) or any(signal.holds_conversations for signal in scanner.signals):
            if options.scheduler or (options.workers or 1) > 1:
                options.on_notice("The log is read in this one process, so that paid calls can be counted.")
            options = replace(options, workers=1, scheduler=None)
        if isinstance(router, MeteredRouter):
            options.on_stage("Counting")
            notices.announce(router, plan)
            stack.callback(notices.check_cache, router)
        if any(signal.sample_size for signal in scanner.signals):
            if project.config.chosen_meaning == "model":
                _ = sanitiser.detection.names  # with no network, its advice comes first, since it spares both downloads
                SENTENCE_MODEL.fetch()  # now, while a download can still be announced
            options.on_stage("Learning")
        plan = fit_signals(scanner.signals, plan)
        options.on_stage("Mining")
        findings = stack.enter_context(files.replacing(options.findings)) if options.findings else None
        noted = stack.enter_context(tempfile.TemporaryFile()) if findings else None
        summary = _scan(
            plan, scanner, options, notices, noted.write if noted else None, meanwhile=lambda: sanitiser.detection.names
        )
        notes = [
            note
            for index, signal in enumerate(scanner.signals)
            for note in signal.notes(Counter({name: n for (own, name), n in summary.counts.items() if own == index}))
        ]
        in_warnings = SafeToShow(sanitiser, options.counts_only)
        warnings = problems.lost_rows(log, summary, in_warnings, lacks_router=router is None)
        mismatch = problems.mismatched_categories(project, summary.traffic, in_warnings)
        options.on_stage("Drafting")
        with silenced():
            explainer = Explainer(project, summary, scanner, disclosure)
            groups = explainer.groups(with_misroutes=mismatch is None)
            with Drafts(project).locked():
                decisions = decisions_of(project).all()
                drafter = Drafter(project, log.name, summary, sanitiser, scanner, options.scorer)
                queue = DraftQueue(project, drafter, decisions)
                withheld = queue.fill(groups, options.max_drafts)
                add_examples(groups, queue.waiting, drafter, decisions)
                if router and explainer.probes_left:
                    prober = Prober(router, explainer.probes_left)
                    queue.add_guards(FaultGuards(drafter, scanner, summary.traffic, prober), groups)
            shown = (
                illustrate(groups, queue.waiting, summary, scanner, disclosure)
                if options.illustrated
                else Illustrations()
            )
        if findings and noted:
            noted.seek(0)
            findings.writelines(findings_file.with_groups(noted, groups, explainer.merged))
    earlier = [draft for draft in queue.waiting.values() if draft not in queue.new] if withheld else []
    scorer = None if isinstance(router, MeteredRouter) else options.scorer  # a hint is not worth paid calls
    if earlier and scorer and (stale := mended(project, earlier, scorer)):
        warnings.append(
            f"The queue is full, and the fault of {counted(len(stale), 'pending draft')} is gone. "
            "`tracegold drafts prune` makes room."
        )
    if queue.undated:
        warnings.append(
            f"{counted(queue.undated, 'row')} with no time got no draft, since a decision or draft from before "
            "version 0.2 may be about them. Give the log a `time` field, and newer rows are drafted again."
        )
    if queue.unsafe:
        warnings.append(f"{counted(queue.unsafe, 'row')} got no draft, since not all personal data could be replaced.")
    if unread := [draft.uncovered for draft in queue.new if draft.uncovered]:
        warnings.append(
            f"No detector of names covers the language or script of {counted(len(unread), 'draft')} "
            f"({', '.join(sorted(set().union(*unread)))}). Read each closely, or add one to `sanitise.detectors`."
        )
    return Mined(
        read=summary.read,
        outcomes={outcome.label: summary.outcomes[outcome] for outcome in Outcome},
        drafted=len(queue.new),
        withheld=withheld,
        pending=queue.size,
        groups=groups,
        locked=[] if mismatch else trends.aftermaths(project, decisions, scanner, summary, groups),
        disagreement=None if mismatch else disagreement_rates(summary),
        acceptance=acceptance_rates(decisions),
        blind_spots=find_blind_spots(project, summary, disclosure),
        warnings=[*filter(None, [mismatch]), *warnings, *explainer.warnings, *queue.damaged],
        notes=notes,
        days=days_read(summary),
        illustrations=shown,
    )


def _scan(
    plan: ReadPlan,
    scanner: Scanner,
    options: MineOptions,
    notices: SpendingNotices,
    note_findings: Write | None,
    meanwhile: Callable[[], object],
) -> Summary:
    """`meanwhile` is slow set-up that can be done while the workers start."""
    summary = Summary()
    scanner.collect_counts(summary)

    def advance(rows: int) -> None:
        options.on_progress(rows, plan.size)
        notices.suggest_live(max(scanner.routes.slow_repeats, summary.slow_repeats))

    with ExitStack() as stack:
        write = stack.enter_context(files.replacing(options.outcomes)).write if options.outcomes else None
        anew = partial(Scanner, scanner.context.project, [each.learnt for each in scanner.signals])
        where = Workers(options.workers, options.scheduler)
        scan_partitions(plan, scanner, anew, where, summary, advance, Outputs(write, note_findings), meanwhile)
    return summary
