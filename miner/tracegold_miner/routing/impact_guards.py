"""`impact --draft`: guards from the rows that a change broke, each checked to pass before it and to fail now."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracegold.usercode.calling import silenced
from tracegold_miner.causes import Cause
from tracegold_miner.drafts.draft import GUARD, Draft
from tracegold_miner.drafts.drafter import Candidate, Drafter
from tracegold_miner.drafts.queue import DraftQueue
from tracegold_miner.drafts.store import Drafts, decisions_of
from tracegold_miner.routing.guards import cause_for_guards, is_only_in_stand_ins
from tracegold_miner.routing.impact_signal import Effect, ImpactSignal, replay_of
from tracegold_miner.routing.versions import NEW, OLD, Failure
from tracegold_miner.rows import FlaggedRow
from tracegold_miner.scan.summary import Summary
from tracegold_miner.text.examples import length_rank

_ROWS_TRIED = 20
_WHY = "it was right before the change, and is wrong now"


def draft_guards(
    causes: Sequence[Cause], signal: ImpactSignal, source: str, summary: Summary, most_pending: int
) -> tuple[int, list[str]]:
    """Store guards within the queue's usual limits, and set each cause's `drafts`. Returns how many, and warnings."""
    broken = [cause for cause in causes if cause.kind == Effect.BROKEN and cause.blame is None]
    project = signal.context.project
    # The queue reads the cases of the suites that the config's signals name.
    project = replace(project, config=project.config.model_copy(update={"signals": [signal.settings]}))
    with silenced(), Drafts(project).locked():
        guards = [_as_guards(cause, signal) for cause in broken]
        drafter = _GuardDrafter(signal, source, summary)
        queued = DraftQueue(project, drafter, guards, decisions_of(project).all()).fill(most_pending)
    for cause, of_guards in zip(broken, queued.causes, strict=True):
        cause.drafts = of_guards.drafts
    warnings = list(queued.damaged)
    if queued.withheld:
        warnings.append("Some guards were not drafted, since the queue is full. Review it, or raise --max-drafts.")
    if queued.unsafe:
        warnings.append(
            f"Of the rows tried, {queued.unsafe:,} got no guard: once sanitised and alone, "
            "they could not be shown to be right before and wrong now."
        )
    return len(queued.new), warnings


def _as_guards(cause: Cause, signal: ImpactSignal) -> Cause:
    usable = [entry for entry in cause.entries if not signal.system.is_router or _stands_alone(entry, signal)]
    usable.sort(key=lambda entry: (length_rank(entry.message), entry.key))
    different = list({entry.message.lower(): entry for entry in usable}.values())
    entries = []
    for rank, entry in enumerate(different[:_ROWS_TRIED]):
        replay = replay_of(entry)
        reply = replay.replies[NEW]
        observed = {} if isinstance(reply, Failure) else signal.system.as_output(reply)
        finding = replace(entry.finding, kind=GUARD, category="", observed=observed, why=_WHY, is_fault=False)
        entries.append(entry._replace(rank=rank, finding=finding, context=replay.contexts[OLD] or replay.contexts[NEW]))
    of_guards = cause_for_guards(signal.settings.suite, cause.category, cause.description, entries, cause.trigger)
    return replace(of_guards, count=cause.count)


def _stands_alone(entry: FlaggedRow, signal: ImpactSignal) -> bool:
    try:
        return not signal.context.is_fragment(entry.row)
    except Exception:  # from the user's own fragment filter
        return False


class _GuardDrafter(Drafter):
    def __init__(self, signal: ImpactSignal, source: str, summary: Summary) -> None:
        context = signal.context
        super().__init__(context.project, source, summary, context.sanitiser, context.routes)
        self._system, self._pair = signal.system, signal.pair

    def draft(self, cause: Cause, candidate: Candidate, round_number: int) -> Draft | None:
        expected = self._system.as_names(candidate.entry.finding.expected_output)

        def is_broken(inputs: Mapping[str, Any]) -> bool:
            message, context = self._system.question_of(inputs)
            if cause.trigger and is_only_in_stand_ins(cause.trigger, message):
                return False
            (replay,) = self._pair.ask([self._pair.questions(message, (context, context))])
            if replay is None:
                return False
            old, new = (self._system.is_right(each, expected) for each in replay.replies)
            return old and not new

        return self.draft_where(cause, candidate.entry, is_broken)
