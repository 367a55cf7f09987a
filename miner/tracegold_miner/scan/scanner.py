"""Puts one partition's rows through every signal, in batches, into a summary."""

from __future__ import annotations

import json
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple
from zlib import crc32

from tracegold.project import Project
from tracegold.router import Unasked
from tracegold.usercode.calling import silenced
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import Blame, Conversation, Finding, FlaggedRow, Interaction, Row, Unreadable
from tracegold_miner.scan import findings_file
from tracegold_miner.scan.sample import NO_CEILING, Sample
from tracegold_miner.scan.summary import BucketKey, Ceilings, Outcome, Summary, day_of
from tracegold_miner.signals.base import BaseSignal, CannotJudge, SignalContext, Verdict, load_signals, verdict_of
from tracegold_miner.signals.fragments import FragmentFilter
from tracegold_miner.sources.base import Partition

_BATCH_ROWS, _BATCH_CHARACTERS = 1000, 4_000_000
HELD_ROWS = 20_000
"""How many rows wait for the rest of their conversations. Turns further apart in the log are judged apart."""
_NO_TIME = datetime.min.replace(tzinfo=UTC)


@dataclass
class Batch:
    rows: list[Row] = field(default_factory=list)
    readable: list[Interaction] = field(default_factory=list)
    conversations: list[Conversation] = field(default_factory=list)
    """If they were asked for: the readable rows again, in the same order."""
    starts: list[int] = field(default_factory=list)
    """For each of those rows, the index of its conversation's first."""

    def turns_before(self, index: int) -> list[Interaction]:
        return self.readable[self.starts[index] : index] if self.starts else []


def of_rows(rows: Iterable[Row]) -> Iterator[Batch]:
    batch, size = Batch(), 0
    for row in rows:
        batch.rows.append(row)
        if isinstance(row, Interaction):
            batch.readable.append(row)
            size += len(row.message)
        if len(batch.rows) == _BATCH_ROWS or size > _BATCH_CHARACTERS:
            yield batch
            batch, size = Batch(), 0
    if batch.rows:
        yield batch


def of_conversations(rows: Iterable[Row], holders: Sequence[BaseSignal] = ()) -> Iterator[Batch]:
    """Yield batches of whole conversations. Those that the `holders` hold back come last."""
    batch, gathered = Batch(), _conversations(rows)
    for signal in holders:
        gathered = _held_back(gathered, signal)
    for each in gathered:
        if isinstance(each, Conversation):
            batch.conversations.append(each)
            batch.starts += [len(batch.readable)] * len(each.turns)
            batch.readable += each.turns
        batch.rows += each.turns if isinstance(each, Conversation) else [each]
        if len(batch.rows) >= _BATCH_ROWS:
            yield batch
            batch = Batch()
    if batch.rows:
        yield batch


def _held_back(gathered: Iterable[Conversation | Row], signal: BaseSignal) -> Iterator[Conversation | Row]:
    for each in gathered:
        if ready := signal.hold(each) if isinstance(each, Conversation) else each:
            yield ready
    yield from signal.release()


def _in_order(conversation: Conversation) -> Conversation:
    conversation.turns.sort(key=lambda turn: turn.time or _NO_TIME)
    return conversation


def _conversations(rows: Iterable[Row]) -> Iterator[Conversation | Row]:
    """Gather rows by conversation, and release the one that has been quiet longest. Unreadable rows pass through."""
    waiting: OrderedDict[str, Conversation] = OrderedDict()
    held = 0
    for row in rows:
        if not isinstance(row, Interaction):
            yield row
        elif row.conversation is None:
            yield Conversation(row.id, [row])
        else:
            waiting.setdefault(row.conversation, Conversation(row.conversation, [])).turns.append(row)
            waiting.move_to_end(row.conversation)
            held += 1
            if held > HELD_ROWS:
                quietest = waiting.popitem(last=False)[1]
                held -= len(quietest.turns)
                yield _in_order(quietest)
    yield from map(_in_order, waiting.values())


LONGEST_DRAFT = 20_000
"""Characters. A longer message is counted in its group, and is not drafted."""
_SAMPLE_ROWS, _SMALL_SAMPLE_ROWS = 2000, 200
Write = Callable[[bytes], object]


class Outputs(NamedTuple):
    """Where a scan's lines go, if they are wanted."""

    outcomes: Write | None = None
    findings: Write | None = None


class Scanner:
    """Holds the project's signals, which are loaded once in each process."""

    def __init__(self, project: Project, learnt: Sequence[Any] = ()) -> None:
        self.routes = BatchRoutes(project)
        self.context = SignalContext(project, self.routes, FragmentFilter(project))
        self.signals = load_signals(self.context)
        for signal, model in zip(self.signals, learnt, strict=False):
            signal.learnt = model
        self._suite_kinds = [signal.suite.kind for signal in self.signals]
        self._needs_conversations = "agent" in self._suite_kinds or any(
            each.reads_conversations for each in self.signals
        )

    def scan(
        self,
        partition: Partition,
        ceilings: Ceilings,
        outputs: Outputs,
        on_progress: Callable[[int], None] | None = None,
    ) -> Summary:
        summary, repeats_before = Summary.below(ceilings), self.routes.slow_repeats
        holders = [signal for signal in self.signals if signal.holds_conversations]
        cut = partial(of_conversations, holders=holders) if self._needs_conversations else of_rows
        with silenced():
            for batch in cut(partition.rows()):
                outcomes = self._judge(batch, summary, ceilings, outputs.findings)
                summary.outcomes.update(outcomes)
                for row in batch.rows if len(batch.readable) < len(batch.rows) else ():
                    if isinstance(row, Unreadable):
                        summary.outcomes[Outcome.UNREADABLE] += 1
                        place = row.place if row.id.startswith(row.place) else f"{row.place} (id {row.id})"
                        summary.note_problem(Outcome.UNREADABLE, row.why, place)
                summary.note_unused([each for row in batch.readable if row.reading for each in row.reading.unused])
                if outputs.outcomes:
                    outputs.outcomes("".join(_outcome_lines(batch, outcomes)).encode())
                if on_progress:
                    on_progress(len(batch.rows))
                summary.trim()
        self.collect_counts(summary)
        summary.slow_repeats = self.routes.slow_repeats - repeats_before
        summary.compact()
        return summary

    def collect_counts(self, summary: Summary) -> None:
        """Move what the signals have counted in this process to the summary."""
        for index, signal in enumerate(self.signals):
            summary.counts.update({(index, name): count for name, count in signal.counts.items()})
            signal.counts.clear()

    def _judge(self, batch: Batch, summary: Summary, ceilings: Ceilings, write: Write | None) -> list[Outcome]:
        """Return each row's gravest outcome, and keep its findings unless another signal raised on it."""
        rows = batch.readable
        self.routes.begin(rows)
        agreed, flagged, errored = Outcome.AGREED, Outcome.FLAGGED, Outcome.ERRORED
        outcomes = [Outcome.NO_SIGNAL] * len(rows)
        kept: list[tuple[int, int, Sequence[Finding]]] = []
        days = list(map(day_of, rows))
        for number, signal in enumerate(self.signals):
            judged: list[int] = []
            is_fragment = signal.is_fragment if self._suite_kinds[number] == "routing" else None
            for index, verdict in enumerate(_verdicts(signal, batch)):
                if verdict is None:
                    continue
                outcome = agreed
                if verdict != ():
                    outcome, verdict = self._outcome(rows[index], verdict, is_fragment)
                    if isinstance(verdict, BaseException):
                        if outcome is errored and outcomes[index] is not errored:
                            summary.note_problem(errored, _describe(verdict), f"id {rows[index].id}")
                        elif isinstance(verdict, Unasked):
                            summary.limits_reached.add(str(verdict))
                    elif verdict and (outcome is flagged or outcome is agreed):
                        kept.append((number, index, verdict))
                if outcome > outcomes[index]:
                    outcomes[index] = outcome
                if outcome is agreed or outcome is flagged:
                    judged.append(days[index])
            summary.timeline.judged.update({(number, day): count for day, count in Counter(judged).items()})
        for number, index, findings in kept:
            if outcomes[index] is not errored:
                self._keep(number, rows[index], batch.turns_before(index), findings, summary, ceilings, outcomes[index])
                if write:
                    write(findings_file.notes(self.context.project.config, number, rows[index], findings))
        unusable = (Outcome.FRAGMENT, errored)
        summary.traffic.count(rows, self.routes, [outcome not in unusable for outcome in outcomes])
        return outcomes

    @staticmethod
    def _outcome(
        row: Interaction, verdict: Verdict, is_fragment: Callable[[Interaction], bool] | None
    ) -> tuple[Outcome, Verdict]:
        if isinstance(verdict, BaseException):
            return Outcome.UNASKED if isinstance(verdict, Unasked) else Outcome.ERRORED, verdict
        if not verdict or not any(finding.is_fault for finding in verdict):
            return Outcome.AGREED, verdict
        try:
            cannot_stand = is_fragment and verdict[0].inputs is None and is_fragment(row)
        except Exception as error:
            return Outcome.ERRORED, error
        return Outcome.FRAGMENT if cannot_stand else Outcome.FLAGGED, verdict

    def _keep(
        self,
        signal: int,
        row: Interaction,
        earlier: Sequence[Interaction],
        findings: Sequence[Finding],
        summary: Summary,
        ceilings: Ceilings,
        outcome: Outcome,
    ) -> None:
        """Count each finding in its bucket, and offer the row to that bucket's sample."""
        kind = "agent" if findings[0].blame is Blame.AGENT else self._suite_kinds[signal]
        # A sample of good rows goes by the words alone, so that it is the same from one window to the next.
        scatter = crc32(f"{row.id if findings[0].is_fault else ''}{row.message}".encode())
        for finding in findings:
            sample = summary.buckets.get((signal, finding.kind, finding.category))  # type: ignore[call-overload]
            if sample is None:
                key = BucketKey(signal, str(finding.kind), str(finding.category))
                size = _SMALL_SAMPLE_ROWS if kind == "agent" or not finding.is_fault else _SAMPLE_ROWS
                sample = summary.buckets.setdefault(key, Sample(size, ceilings.get(key, NO_CEILING)))
            sample.seen += 1
            summary.timeline.found[signal, finding.kind, finding.category, day_of(row)] += 1
            rank = round((1 - finding.priority) * 10**6) << 32 | scatter
            if rank > sample.ceiling or len(row.message) > LONGEST_DRAFT:
                continue
            if (
                not finding.is_fault
                and kind == "routing"
                and (outcome != Outcome.AGREED or self.signals[signal].is_fragment(row))
            ):
                continue
            light = row if kind == "agent" or not (row.response or row.tools) else row.without_answer()
            tools = tuple([step.tool for step in row.tools])
            sample.add(
                FlaggedRow(
                    rank,
                    row.id,
                    row.message,
                    light,
                    finding,
                    self.routes.context(row),
                    len(findings),
                    tools,
                    earlier if kind == "agent" else (),
                )
            )


def _verdicts(signal: BaseSignal, batch: Batch) -> Sequence[Verdict]:
    """Return a verdict for each readable row. A conversation's findings go to the turns that they cite."""
    if not signal.reads_conversations:
        return signal.judge_batch(batch.readable)
    verdicts: list[Verdict] = []
    for conversation in batch.conversations:
        verdict, count = verdict_of(signal.judge_conversation, conversation), len(conversation.turns)
        if verdict is None or isinstance(verdict, BaseException):
            verdicts += [verdict] * count
        else:
            verdicts += [[each for each in verdict if each.turn % count == turn] for turn in range(count)]
    return verdicts


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CannotJudge) else f"your code raised {type(error).__name__}"


def _outcome_lines(batch: Batch, outcomes: Sequence[Outcome]) -> Iterator[str]:
    judged = iter(outcomes)
    for row in batch.rows:
        outcome = next(judged) if isinstance(row, Interaction) else Outcome.UNREADABLE
        yield json.dumps({"id": row.id, "outcome": outcome.label}) + "\n"
