"""`impact`: replays a log through two versions of a router, and says what the change fixes and breaks."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property, partial
from itertools import chain
from pathlib import Path
from typing import Any

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.usercode.calling import silenced
from tracegold.util.stats import ALPHA, mcnemar
from tracegold.util.text import counted
from tracegold_miner.routing.impact_causes import (
    ChangeCause,
    Trigger,
    add_examples,
    agent_mistakes,
    find_triggers,
    group_changes,
)
from tracegold_miner.routing.impact_guards import draft_guards
from tracegold_miner.routing.impact_signal import MOVED, UNCHANGED, AnswerChange, Effect, ImpactSignal, replay_of
from tracegold_miner.routing.under_test import CommittedCase, choose_system
from tracegold_miner.routing.versions import NEW, MeteredPair, Pair, Questions, Version, checked_out
from tracegold_miner.rows import Interaction, RowKey, Window
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.fitting import fit_signals
from tracegold_miner.scan.problems import lost_rows
from tracegold_miner.scan.summary import Outcome, Summary
from tracegold_miner.scan.workers import Workers, scan_log
from tracegold_miner.sources.base import Joined, Log, ReadPlan
from tracegold_miner.sources.open_log import open_log

_ASKED_AGAIN = 200
_NOT_REPLAYED = (Outcome.ERRORED, Outcome.UNASKED, Outcome.UNREADABLE)


@dataclass(frozen=True)
class ImpactOptions:
    base: str
    window: Window
    workers: Workers
    suite: str | None = None
    max_calls: int | None = None
    max_drafts: int | None = None
    """None where no drafts are wanted."""
    counts_only: bool = False
    reports: Sequence[Path] = ()
    on_progress: Callable[[int, int | None], None] = lambda _rows, _total: None
    on_notice: Callable[[str], None] = lambda _line: None


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"
    """The difference between fixed and broken could be chance."""
    SAME = "same"
    UNKNOWN = "unknown"
    """No row could be judged, or answers vary."""


@dataclass
class Impact:
    base: str
    commit: str
    subject: str
    """`router` or `classifier`."""
    judged_rows: str
    """Which rows can be judged, in words."""
    outcomes: Mapping[str, int]
    """Rows by their `Effect`, or by why they could not be replayed."""
    broken_cases: list[str]
    """The names of the committed cases that passed, and now fail."""
    varied: int | None = None
    """Of the rows that were asked again, those that got another answer. None if none was asked."""
    blamed_on_agent: dict[Effect, int] = field(default_factory=dict)
    causes: list[ChangeCause] = field(default_factory=list)
    drafted: int | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def read(self) -> int:
        return sum(self.outcomes.values())

    @property
    def fixed(self) -> int:
        return self.outcomes[Effect.FIXED]

    @property
    def broken(self) -> int:
        return self.outcomes[Effect.BROKEN]

    def exceeds(self, max_broken: int | None) -> bool:
        return max_broken is not None and self.broken + len(self.broken_cases) > max_broken

    @property
    def judged(self) -> int:
        return self.fixed + self.broken + self.outcomes[Effect.STILL_RIGHT] + self.outcomes[Effect.STILL_WRONG]

    @cached_property
    def p_value(self) -> float:
        return mcnemar(self.fixed, self.broken)

    @property
    def verdict(self) -> Verdict:
        if self.varied or not self.judged:
            return Verdict.UNKNOWN
        if self.p_value < ALPHA:
            return Verdict.BETTER if self.fixed > self.broken else Verdict.WORSE
        return Verdict.UNCLEAR if self.fixed or self.broken else Verdict.SAME

    def summary(self, counts_only: bool = False) -> dict[str, Any]:
        """Return what `tracegold impact --json` prints."""
        keys = """base commit subject read judged fixed broken broken_cases outcomes blamed_on_agent p_value verdict
            varied drafted"""
        counts = {key: getattr(self, key) for key in keys.split()}
        if counts_only:
            return counts
        return counts | {"groups": [cause.summary() for cause in self.causes], "warnings": self.warnings}


def compare(project: Project, log: Log, options: ImpactOptions) -> Impact:
    """Scan a log with both versions, count what changed, and name the causes."""
    system = choose_system(project, options.suite)
    if options.max_drafts is not None and system.suite is None:
        raise InputError("--draft needs a routing suite for the guards. Add one, or name it with --suite.")
    cases = system.cases()
    with (
        checked_out(system, options.base, bool(options.workers.scheduler), options.reports) as (checkout, versions),
        closing(_start(versions, options.max_calls)) as pair,
    ):
        signal = ImpactSignal(system, pair, options.on_notice)
        plan = open_log(project, log, options.window)
        if isinstance(pair, MeteredPair):
            options.on_notice(_coming_calls(plan, signal, pair, _questions(cases, pair)))
        broken_cases = _broken_cases(cases, signal)  # before the log's rows use up a limit on calls
        summary = _scan(plan, signal, options)

        outcomes = {effect.value: summary.counts_of(0)[effect] for effect in Effect}
        outcomes |= {outcome.label: summary.outcomes[outcome] for outcome in _NOT_REPLAYED}
        impact = Impact(options.base, checkout.commit, system.noun, system.judged_rows, outcomes, broken_cases)
        impact.drafted = None if options.max_drafts is None else 0
        none_judged = f"There is no row {system.judged_rows}, so none could be judged. {system.advice}"
        in_warnings = SafeToShow(signal.context.sanitiser, options.counts_only)
        impact.warnings += lost_rows(log, summary, in_warnings, impact.judged, none_judged)
        if raised := _now_raising(summary):
            impact.warnings.append(
                f"Of the broken rows, {raised:,} now make the {system.noun} raise an error or time out."
            )
        if not checkout.changed:
            impact.warnings.append(f"No file differs from {options.base}, other than those that git ignores.")
        if not pair.is_live:
            _ask_again(impact, pair, summary)

        causes = _explain(impact, signal, summary, options)
        impact.causes = [] if options.counts_only else causes
        if causes and options.max_drafts is not None and not impact.varied:
            impact.drafted, warnings = draft_guards(causes, signal, log.name, summary, options.max_drafts)
            impact.warnings += warnings
    return impact


def _start(versions: Sequence[Version], max_calls: int | None) -> Pair:
    """Start both versions. Their calls are counted and cached if either is live, has a limit or keeps its answers."""
    old, new = (version.system.settings() for version in versions)
    limits = [limit for limit in (max_calls, new.max_calls, old.max_calls) if limit is not None]
    if not (limits or old.is_live or new.is_live or new.keeps_answers):
        return Pair(versions)
    folder = versions[NEW].system.project.state_folder if new.keeps_answers else None
    return MeteredPair(versions, limits[0] if limits else None, folder)


def _questions(cases: Sequence[CommittedCase], pair: Pair) -> list[Questions]:
    return [pair.questions(message, (context, context)) for message, context in (case.question for case in cases)]


def _broken_cases(cases: Sequence[CommittedCase], signal: ImpactSignal) -> list[str]:
    broken = []
    for case, replay in zip(cases, signal.pair.ask(_questions(cases, signal.pair)), strict=True):
        if replay is None:
            raise InputError("The limit on calls is too low to replay the committed cases. Raise it with --max-calls.")
        passed, passes = (signal.system.is_right(reply, case.expected) for reply in replay.replies)
        if passed and not passes:
            broken.append(case.name)
    return broken


def _scan(plan: ReadPlan, signal: ImpactSignal, options: ImpactOptions) -> Summary:
    plan = fit_signals([signal], plan)
    in_worker = partial(ImpactSignal.in_worker, [process.version for process in signal.pair.processes])
    return scan_log(plan, [signal], in_worker, options.workers, lambda rows: options.on_progress(rows, plan.size))


def _coming_calls(plan: ReadPlan, signal: ImpactSignal, pair: MeteredPair, of_cases: Sequence[Questions]) -> str:
    """Say what the replay will cost. A source that can be read twice is counted first."""
    to = f"to the two versions of the {signal.system.noun}"
    if plan.portable and not signal.needs_whole_conversations:
        with silenced():
            rows = (row for row in Joined(plan.partitions).rows() if isinstance(row, Interaction))
            calls = pair.count_new(chain(of_cases, map(signal.questions, rows)))
        line = f"About {counted(calls, 'call')} {to}."
    elif plan.size is None:
        line = f"Two calls for each new message, {to}. This source cannot be counted beforehand."
    else:
        line = f"Up to about {counted(2 * (plan.size + len(of_cases)), 'call')} {to}."
    limit = pair.budget.max_calls
    return f"{line} --max-calls sets a limit." if limit is None else f"{line} The limit is {limit:,}."


def _now_raising(summary: Summary) -> int:
    broken = (key for key in summary.buckets if key.kind == Effect.BROKEN)
    return sum(summary.buckets[key].seen for key in broken if AnswerChange.of(key.category).error)


def _ask_again(impact: Impact, pair: Pair, summary: Summary) -> None:
    """Put some rows to both versions once more, in another order, and count those that get another answer."""
    share = max(1, _ASKED_AGAIN // max(1, len(summary.buckets)))
    most = _ASKED_AGAIN if pair.budget.left is None else min(_ASKED_AGAIN, pair.budget.left // 2)
    entries = [entry for key in sorted(summary.buckets) for entry in summary.buckets[key].items()[:share]]
    first = [replay_of(entry) for entry in entries[:most]]
    if not first:
        return
    replays = list(zip(first, pair.ask_afresh([replay.questions for replay in first]), strict=True))
    impact.varied = sum(one.replies != other.replies for one, other in replays)
    for side, process in enumerate(pair.processes):
        if varied := sum(one.replies[side] != other.replies[side] for one, other in replays):
            impact.warnings.append(
                f"The answers of {process.version.title} vary: {varied} of {len(first)} rows got another when asked "
                "again. It is random or keeps state, so the counts are not all due to the change."
            )


def _explain(impact: Impact, signal: ImpactSignal, summary: Summary, options: ImpactOptions) -> list[ChangeCause]:
    """Count the rows that are blamed on the agent, and return the causes if they are to be shown or drafted."""
    system, sanitiser = signal.system, signal.context.sanitiser
    buckets = {key: summary.buckets[key] for key in sorted(summary.buckets) if key.kind in MOVED}
    moved = [entry for sample in buckets.values() for entry in sample.items()]
    mistakes = agent_mistakes(signal, moved) if system.is_router else set()
    for effect in (Effect.FIXED, Effect.BROKEN):
        samples = (sample for key, sample in buckets.items() if key.kind == effect)
        rows = sum(sample.scale for sample in samples for entry in sample.items() if entry.key in mistakes)
        impact.blamed_on_agent[effect] = round(rows)
    if not buckets or (options.counts_only and options.max_drafts is None):
        return []

    safe = SafeToShow(sanitiser)
    triggers: dict[RowKey, Trigger] = {}
    if system.is_router and not signal.pair.is_live and not impact.varied:
        unchanged = [entry for key, each in summary.buckets.items() if key.kind == UNCHANGED for entry in each.items()]
        triggers, warnings = find_triggers(signal.pair, system.project.config.routing.probes, moved, unchanged, safe)
        impact.warnings += warnings
    with silenced():
        causes = group_changes(signal, buckets, triggers, mistakes, safe)
        if not options.counts_only:
            add_examples(causes, safe)
    return causes
