"""A replay from end to end: two versions, a pass over the log, and then causes and guards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from tracegold.datasets.reader import existing_cases
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.usercode.silence import silenced
from tracegold_miner.causes.disclosure import DisclosureCheck
from tracegold_miner.impact import base, caveats, grouping, subjects
from tracegold_miner.impact.blame import SlipFinder
from tracegold_miner.impact.guarding import GuardDrafter
from tracegold_miner.impact.pair import MeteredPair, Pair
from tracegold_miner.impact.replay import Effect, Replayer
from tracegold_miner.impact.result import Impact
from tracegold_miner.model.interaction import Window
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.scan import reading
from tracegold_miner.scan.fitting import Joined
from tracegold_miner.scan.summary import Summary
from tracegold_miner.sources.opening import Log, open_log


@dataclass(frozen=True)
class ImpactOptions:
    base: str
    window: Window
    workers: reading.Workers
    load_classifier: subjects.ClassifierLoader
    suite: str | None = None
    max_calls: int | None = None
    max_drafts: int | None = None
    """None where no drafts are wanted."""
    counts_only: bool = False
    reports: Sequence[Path] = ()
    on_progress: Callable[[int, int | None], None] = lambda _rows, _total: None
    on_notice: Callable[[str], None] = lambda _line: None


def compare(project: Project, log: Log, options: ImpactOptions) -> Impact:
    subject, sanitiser = subjects.choose(project, options.suite, options.load_classifier), Sanitiser(project)
    is_router, disclosure = not isinstance(subject, subjects.Classifier), DisclosureCheck(sanitiser)
    if options.max_drafts is not None:
        if subject.suite is None:
            raise InputError("--draft needs a routing suite for the guards. Add one, or name it with --suite.")
        existing_cases(project, subject.suite)  # a damaged file should stop the job before the long read
    with ExitStack() as stack:
        old = stack.enter_context(base.opened(subject, options.base, bool(options.workers.scheduler), options.reports))
        is_live = any(subject.is_live(version.project) for version in old.versions)
        metering = subject.metering(is_live, options.max_calls)
        pair = stack.enter_context(closing(MeteredPair(old.versions, metering) if metering else Pair(old.versions)))
        replayer = Replayer(subject, pair, skips_unjudged=is_live and not is_router)
        plan, workers = open_log(project, log, options.window), options.workers
        if isinstance(pair, MeteredPair):
            if workers.scheduler or (workers.processes or 1) > 1:
                options.on_notice("The log is read in this one process, so that paid calls can be counted.")
            workers = reading.Workers(1)
            options.on_notice(caveats.coming_calls(subject, pair, replayer, plan))
        slips = SlipFinder(subject, plan) if is_router else None
        plan = slips.plan if slips else plan
        if replayer.follows_conversations:
            plan = replace(plan, partitions=[Joined(plan.partitions)])
        summary, anew = Summary(), partial(Replayer.in_worker, subject, old.versions)
        reading.read(plan, replayer, anew, workers, summary, lambda rows: options.on_progress(rows, plan.size))

        outcomes = {effect: summary.counts[0, effect] for effect in Effect}
        impact = Impact(options.base, old.commit, subject.noun, subject.truth, outcomes)
        impact.drafted = None if options.max_drafts is None else 0
        impact.warnings += caveats.problems(impact, summary, subject, DisclosureCheck(sanitiser, options.counts_only))
        if not old.changed:
            impact.warnings.append(f"No file differs from {options.base}, other than those that git ignores.")
        if not is_live:
            caveats.ask_again(impact, pair, summary)
        moved = grouping.moved_entries(summary)
        slipped = slips.among([entry for entries in moved.values() for entry in entries]) if slips else set()
        impact.blamed_on_agent = {each: _rows_of(slipped, each, summary) for each in (Effect.FIXED, Effect.BROKEN)}
        if not moved or (options.counts_only and options.max_drafts is None):
            return impact
        _ = sanitiser.detection.names  # now, while a download can still be announced
        triggers = {}
        if is_router and not is_live and not impact.varied:
            finder = grouping.TriggerFinder(pair, summary, project.config.routing.probes)
            triggers = finder.find()
            impact.warnings += finder.warnings
        with silenced():
            groups = grouping.share_out(summary, triggers, slipped, disclosure, disclosure.name if is_router else str)
            if not options.counts_only:
                grouping.illustrate(groups, disclosure)
                impact.groups = [rows.group for rows in groups]
            if options.max_drafts is not None and not impact.varied:
                drafter = GuardDrafter(subject, pair, log.name, summary, sanitiser)
                impact.drafted, warnings = drafter.fill(groups, options.max_drafts)
                impact.warnings += warnings
    return impact


def _rows_of(chosen: set[grouping.RowKey], effect: Effect, summary: Summary) -> int:
    """Return how many rows with this effect the chosen ones of the samples stand for."""
    samples = [sample for key, sample in summary.buckets.items() if key.kind == effect]
    return round(sum(sample.scale * sum(entry[:3] in chosen for entry in sample.items()) for sample in samples))
