"""`impact`: replays a log through two versions of a router, and says what the change fixes and breaks."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tracegold.dataset_file import existing_cases
from tracegold.errors import InputError
from tracegold.project import Project, parse_project
from tracegold.router import Categories
from tracegold.services import git
from tracegold.usercode.calling import silenced
from tracegold.util import files
from tracegold.util.text import counted
from tracegold.util.values import digest
from tracegold_miner.causes import Cause
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.drafts.drafter import Candidate, Drafter
from tracegold_miner.drafts.queue import DraftQueue
from tracegold_miner.drafts.store import Drafts, decisions_of
from tracegold_miner.routing import impact_causes, under_test
from tracegold_miner.routing.guards import guard_entry, guard_group, is_only_in_stand_ins
from tracegold_miner.routing.impact_causes import Impact, Rows, SlipFinder
from tracegold_miner.routing.impact_scan import NEW, OLD, AnswerChange, Effect, MeteredPair, Pair, Replayed, Replayer
from tracegold_miner.routing.old_version import Checkout
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.routing.under_test import RouterUnderTest
from tracegold_miner.routing.versions import Version
from tracegold_miner.rows import FlaggedRow, Interaction, Window
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.scan.fitting import Joined
from tracegold_miner.scan.summary import Summary
from tracegold_miner.scan.workers import Workers, scan_partitions
from tracegold_miner.sources.base import Log, ReadPlan
from tracegold_miner.sources.open_log import open_log


@dataclass
class Base:
    commit: str
    versions: list[Version]
    """The old one, and the new."""
    changed: Sequence[str]


@contextmanager
def opened(subject: RouterUnderTest, ref: str, is_shared: bool, reports: Sequence[Path]) -> Iterator[Base]:
    """Yield the versions while the copy lasts. If it `is_shared` with other machines, it is made in `.tracegold/`."""
    today = subject.today
    tree = git.top_level(today.root)
    if tree is None:
        raise InputError("`impact` compares two commits' code, and this project is not in a git repository.")
    tree, commit = tree.resolve(), git.resolve(today.root, ref)
    results = [today.drafts_folder, today.state_folder, today.decisions_file, *reports]
    before, now = (_without(git.contents(tree, each), tree, results) for each in (commit, None))
    changed = tuple(sorted({name for name, _ in before.items() ^ now.items()}))
    with git.copy_of(tree, commit, files.ignored_folder(today.state_folder) if is_shared else None) as copy:
        old = subject.at_base(_project_in(copy / today.root.resolve().relative_to(tree), today, ref))
        yield Base(
            commit,
            [
                _version(subject, f"at {ref}", old, before, Checkout(tree, copy, changed)),
                _version(subject, "in the working tree", today, now, None),
            ],
            changed,
        )


def _without(contents: Mapping[str, str], tree: Path, results: Sequence[Path]) -> dict[str, str]:
    """Leave out what tracegold writes, so that a report does not empty the cache."""
    paths = (path.resolve() for path in results)
    names = tuple(f"{path.relative_to(tree).as_posix()}/" for path in paths if path.is_relative_to(tree))
    return {name: each for name, each in contents.items() if not f"{name}/".startswith(names)}


def _project_in(root: Path, today: Project, ref: str) -> Project:
    """Return the project as the copy has it. One from before there was a config gets today's."""
    name = Path(today.document.where).name
    if not (root / name).is_file():
        return replace(today, root=root)
    try:
        return replace(parse_project(files.read_text(root / name), today.root / name), root=root)
    except InputError as error:
        raise InputError(f"The config at {ref} cannot be read: {error}") from None


def _version(
    subject: RouterUnderTest, where: str, project: Project, contents: Mapping[str, str], checkout: Checkout | None
) -> Version:
    reference, timeout, settings = subject.describe(project)
    # The copy lacks the files that git ignores, so it shares no answer even with an unchanged working tree.
    scope = ("copy" if checkout else "tree", reference or "", settings, digest(sorted(contents.items()), length=32))
    return Version(f"the {subject.noun} {where}", project, subject.load, reference, timeout, scope, checkout)


_ASKED_AGAIN = 200


def coming_calls(subject: under_test.RouterUnderTest, pair: MeteredPair, replayer: Replayer, plan: ReadPlan) -> str:
    """Say what the replay will cost. A source that can be read twice is counted first."""
    to = f"to the two versions of the {subject.noun}"
    if plan.portable and not replayer.follows_conversations:
        with silenced():
            rows = (row for row in Joined(plan.partitions).rows() if isinstance(row, Interaction))
            line = f"About {counted(pair.count_new(map(replayer.questions, rows)), 'call')} {to}."
    elif plan.size is None:
        line = f"Two calls for each new message, {to}. This source cannot be counted beforehand."
    else:
        line = f"Up to about {counted(2 * plan.size, 'call')} {to}."
    return f"{line} {'--max-calls sets a limit' if pair.calls_left is None else f'The limit is {pair.calls_left:,}'}."


def problems(
    impact: Impact, summary: Summary, subject: under_test.RouterUnderTest, disclosure: SafeToShow
) -> list[str]:
    """Return a line for each way in which rows were lost. Raises where so many were that a result would mislead."""
    ordered = sorted(summary.problems.items(), key=lambda pair: (-pair[1][0], pair[0]))
    lines = [
        f"{counted(count, 'row')} {outcome.label}: {why}. First at {disclosure.place(place)}."
        for (outcome, why), (count, place) in ordered
    ]
    lost, unasked = (
        impact.outcomes[Effect.ERRORED] + impact.outcomes[Effect.UNREADABLE],
        impact.outcomes[Effect.UNASKED],
    )
    if lost * 2 > impact.read - unasked or (impact.outcomes[Effect.ERRORED] and not impact.judged):
        raise InputError(f"Too few of the {counted(impact.read, 'row')} could be replayed to say anything.\n{lines[0]}")
    if raised := sum(
        summary.buckets[key].seen for key in impact_causes.moved_entries(summary) if AnswerChange.of(key).error
    ):
        lines.append(f"Of the broken rows, {raised:,} now make the {subject.noun} raise an error or time out.")
    if not impact.read:
        lines.append("No row was read. Check the window and the source.")
    elif unasked:
        lines.append(
            f"{counted(unasked, 'row')} unasked, since the limit on calls was reached. Raise it with --max-calls."
        )
    elif not impact.judged:
        lines.append(f"There is no row {subject.truth}, so none could be judged. {subject.advice}")
    if summary.ungrouped:
        lines.append(
            f"There were too many different changes to keep, so {counted(summary.ungrouped, 'row')} are in no group."
        )
    return lines


def ask_again(impact: Impact, pair: Pair, summary: Summary) -> None:
    """Put some rows to both versions once more, in another order, and count those that get another answer."""
    samples = [summary.buckets[key].items() for key in sorted(summary.buckets)]
    share = max(1, _ASKED_AGAIN // max(1, len(samples)))
    most = _ASKED_AGAIN if pair.calls_left is None else min(_ASKED_AGAIN, pair.calls_left // 2)
    rows = [(entry.message, Replayed.of(entry)) for entries in samples for entry in entries[:share]][:most]
    if not rows:
        return
    again = pair.ask_afresh([[(message, first.contexts[side]) for message, first in rows] for side in (OLD, NEW)])
    varied = [
        {index for index, (_, first) in enumerate(rows) if again[side][index] != first.replies[side]}
        for side in (OLD, NEW)
    ]
    impact.varied = len(varied[OLD] | varied[NEW])
    impact.warnings += [
        f"The answers of {process.version.title} vary: {len(own)} of {len(rows)} rows got another when asked again. "
        "It is random or keeps state, so the counts are not all due to the change."
        for process, own in zip(pair.processes, varied, strict=True)
        if own
    ]


_ROWS_TRIED, _BEST_LENGTH = 20, 5
_WHY = "it was right before the change, and is wrong now"


class GuardDrafter(Drafter):
    def __init__(
        self, subject: RouterUnderTest, pair: Pair, source: str, summary: Summary, sanitiser: Sanitiser
    ) -> None:
        routes = BatchRoutes(subject.with_signals([]))
        super().__init__(subject.project, source, summary, sanitiser, routes)
        self._subject, self._pair = subject, pair
        self._expected: dict[tuple[int, str, str], Categories] = {}

    def fill(self, groups: Sequence[Rows], most_pending: int) -> tuple[int, list[str]]:
        """Store guards within the queue's usual limits. Returns how many, and warnings."""
        broken = [rows for rows in groups if rows.group.effect is Effect.BROKEN and rows.group.blame is None]
        guards = list(map(self._guard_group, broken))
        project = self._subject.with_signals([group.signal for group in guards[:1]])
        with Drafts(project).locked():
            queue = DraftQueue(project, self, decisions_of(project).all())
            withheld = queue.fill(guards, most_pending)
        for rows, group in zip(broken, guards, strict=True):
            rows.group.drafts = group.drafts
        warnings = list(queue.damaged)
        if withheld:
            warnings.append("Some guards were not drafted, since the queue is full. Review it, or raise --max-drafts.")
        if queue.unsafe:
            warnings.append(
                f"Of the rows tried, {queue.unsafe:,} got no guard: once sanitised and alone, "
                "they could not be shown to be right before and wrong now."
            )
        if unread := sorted({name for draft in queue.new for name in draft.uncovered}):
            warnings.append(f"No detector of names covers some guards ({', '.join(unread)}). Read each closely.")
        return len(queue.new), warnings

    def draft(self, group: Cause, candidate: Candidate, round_number: int) -> Draft | None:
        is_broken = partial(self._is_broken, group.trigger, self._expected[candidate.entry[:3]])
        return self.draft_where(group, candidate.entry, is_broken)

    def _is_broken(self, trigger: str | None, expected: Categories, inputs: Mapping[str, Any]) -> bool:
        message, second = self._subject.question_of(inputs)
        if trigger and is_only_in_stand_ins(trigger, message):
            return False
        replies = self._pair.ask([[(message, second if each.takes_context else None)] for each in self._pair.processes])
        old, new = (isinstance(it, frozenset) and self._subject.is_right(it, expected) for (it,) in replies)
        return old and not new and replies[NEW][0] is not None

    def _guard_group(self, rows: Rows) -> Cause:
        shown, usable = rows.group, (each for each in rows.entries if self._subject.stands_alone(each.row))
        ordered = sorted(usable, key=lambda each: (abs(len(each.message.split()) - _BEST_LENGTH) // 2, *each[:3]))
        different = {each.message.lower(): each for each in ordered}.values()
        entries = [self._guard(rank, each) for rank, each in enumerate(list(different)[:_ROWS_TRIED])]
        category = [*shown.gained, *shown.lost][0] if shown.trigger else shown.description
        group = guard_group(self._subject.suite or "", category, shown.description, entries, shown.trigger)
        group.count = shown.count
        return group

    def _guard(self, rank: int, entry: FlaggedRow) -> FlaggedRow:
        expected, contexts, replies = Replayed.of(entry)
        now = self._subject.as_output(reply) if isinstance(reply := replies[NEW], frozenset) else {}
        guard = guard_entry(entry.row, expected, _WHY, contexts[OLD] or contexts[NEW])
        finding = replace(guard.finding, expected_output=self._subject.as_output(expected), observed=now)
        guard = guard._replace(rank=rank, finding=finding)
        self._expected[guard[:3]] = expected
        return guard


@dataclass(frozen=True)
class ImpactOptions:
    base: str
    window: Window
    workers: Workers
    load_classifier: under_test.ClassifierLoader
    suite: str | None = None
    max_calls: int | None = None
    max_drafts: int | None = None
    """None where no drafts are wanted."""
    counts_only: bool = False
    reports: Sequence[Path] = ()
    on_progress: Callable[[int, int | None], None] = lambda _rows, _total: None
    on_notice: Callable[[str], None] = lambda _line: None


def compare(project: Project, log: Log, options: ImpactOptions) -> Impact:
    subject, sanitiser = under_test.choose(project, options.suite, options.load_classifier), Sanitiser(project)
    is_router, disclosure = not isinstance(subject, under_test.Classifier), SafeToShow(sanitiser)
    if options.max_drafts is not None:
        if subject.suite is None:
            raise InputError("--draft needs a routing suite for the guards. Add one, or name it with --suite.")
        existing_cases(project, subject.suite)  # a damaged file should stop the job before the long read
    with ExitStack() as stack:
        old = stack.enter_context(opened(subject, options.base, bool(options.workers.scheduler), options.reports))
        is_live = any(subject.is_live(version.project) for version in old.versions)
        metering = subject.metering(is_live, options.max_calls)
        pair = stack.enter_context(closing(MeteredPair(old.versions, metering) if metering else Pair(old.versions)))
        replayer = Replayer(subject, pair, skips_unjudged=is_live and not is_router)
        plan, workers = open_log(project, log, options.window), options.workers
        if isinstance(pair, MeteredPair):
            if workers.scheduler or (workers.processes or 1) > 1:
                options.on_notice("The log is read in this one process, so that paid calls can be counted.")
            workers = Workers(1)
            options.on_notice(coming_calls(subject, pair, replayer, plan))
        slips = SlipFinder(subject, plan) if is_router else None
        plan = slips.plan if slips else plan
        if replayer.follows_conversations:
            plan = replace(plan, partitions=[Joined(plan.partitions)])
        summary, anew = Summary(), partial(Replayer.in_worker, subject, old.versions)
        scan_partitions(plan, replayer, anew, workers, summary, lambda rows: options.on_progress(rows, plan.size))

        outcomes = {effect: summary.counts[0, effect] for effect in Effect}
        impact = Impact(options.base, old.commit, subject.noun, subject.truth, outcomes)
        impact.drafted = None if options.max_drafts is None else 0
        impact.warnings += problems(impact, summary, subject, SafeToShow(sanitiser, options.counts_only))
        if not old.changed:
            impact.warnings.append(f"No file differs from {options.base}, other than those that git ignores.")
        if not is_live:
            ask_again(impact, pair, summary)
        moved = impact_causes.moved_entries(summary)
        slipped = slips.among([entry for entries in moved.values() for entry in entries]) if slips else set()
        impact.blamed_on_agent = {each: _rows_of(slipped, each, summary) for each in (Effect.FIXED, Effect.BROKEN)}
        if not moved or (options.counts_only and options.max_drafts is None):
            return impact
        _ = sanitiser.detection.names  # now, while a download can still be announced
        triggers = {}
        if is_router and not is_live and not impact.varied:
            finder = impact_causes.TriggerFinder(pair, summary, project.config.routing.probes)
            triggers = finder.find()
            impact.warnings += finder.warnings
        with silenced():
            groups = impact_causes.share_out(
                summary, triggers, slipped, disclosure, disclosure.name if is_router else str
            )
            if not options.counts_only:
                impact_causes.illustrate(groups, disclosure)
                impact.groups = [rows.group for rows in groups]
            if options.max_drafts is not None and not impact.varied:
                drafter = GuardDrafter(subject, pair, log.name, summary, sanitiser)
                impact.drafted, warnings = drafter.fill(groups, options.max_drafts)
                impact.warnings += warnings
    return impact


def _rows_of(chosen: set[impact_causes.RowKey], effect: Effect, summary: Summary) -> int:
    """Return how many rows with this effect the chosen ones of the samples stand for."""
    samples = [sample for key, sample in summary.buckets.items() if key.kind == effect]
    return round(sum(sample.scale * sum(entry[:3] in chosen for entry in sample.items()) for sample in samples))
