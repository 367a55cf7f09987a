"""Puts one partition's rows through every signal, in batches, into a summary."""

from __future__ import annotations

import json
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple
from zlib import crc32

from tracegold.router import Unasked
from tracegold.usercode.calling import silenced
from tracegold_miner.rows import Blame, Conversation, Finding, FlaggedRow, Interaction, Row, Unreadable
from tracegold_miner.scan import findings_file
from tracegold_miner.scan.sample import NO_CEILING, Sample
from tracegold_miner.scan.summary import BucketKey, Ceilings, Outcome, Summary, day_of
from tracegold_miner.signals.base import BaseSignal, CannotJudge, Verdict, verdict_of
from tracegold_miner.sources.base import Partition, batches

_BATCH_ROWS, _BATCH_CONVERSATIONS, _BATCH_BYTES = 1000, 200, 4_000_000
HELD_ROWS, HELD_BYTES = 20_000, 64_000_000
"""How much waits for the rest of its conversations. Turns further apart in a partition are judged apart."""
_NO_TIME = datetime.min.replace(tzinfo=UTC)


@dataclass
class Batch:
    rows: list[Row]
    conversations: Sequence[Conversation] = ()
    """If they were asked for: the readable rows again, in the same order."""

    def __post_init__(self) -> None:
        self.readable = [row for row in self.rows if isinstance(row, Interaction)]
        self.places = [(each, turn) for each in self.conversations for turn in range(len(each.turns))]
        """For each readable row, its conversation and its index there."""


def of_rows(rows: Iterable[Row]) -> Iterator[Batch]:
    return map(Batch, batches(rows, _rough_size, _BATCH_BYTES, _BATCH_ROWS))


def _rough_size(row: Row) -> int:
    return 0 if isinstance(row, Unreadable) else len(row.message) if row.response is None else row.size()


def of_conversations(rows: Iterable[Row], signals: Sequence[BaseSignal] = ()) -> Iterator[Batch]:
    """Yield batches of whole conversations. Those that a signal holds back come last."""
    gathered = conversations_in(rows)
    for signal in signals:
        gathered = signal.reorder(gathered)
    for batch in batches(gathered, lambda each: getattr(each, "size", 0), _BATCH_BYTES, _BATCH_CONVERSATIONS):
        turns: list[Row] = [row for it in batch for row in (it.turns if isinstance(it, Conversation) else [it])]
        yield Batch(turns, [each for each in batch if isinstance(each, Conversation)])


def _in_order(conversation: Conversation) -> Conversation:
    conversation.turns.sort(key=lambda turn: turn.time or _NO_TIME)
    return conversation


def conversations_in(rows: Iterable[Row]) -> Iterator[Conversation | Unreadable]:
    """Gather rows by conversation, and release the one that has been quiet longest. Unreadable rows pass through."""
    waiting: OrderedDict[str, Conversation] = OrderedDict()
    held_rows = held_bytes = 0
    for row in rows:
        if not isinstance(row, Interaction):
            yield row
        elif row.conversation is None:
            yield Conversation(row.id, [row], row.size())
        else:
            conversation, size = waiting.setdefault(row.conversation, Conversation(row.conversation, [])), row.size()
            conversation.turns.append(row)
            conversation.size += size
            waiting.move_to_end(row.conversation)
            held_rows, held_bytes = held_rows + 1, held_bytes + size
            while len(waiting) > 1 and (held_rows > HELD_ROWS or held_bytes > HELD_BYTES):
                quietest = waiting.popitem(last=False)[1]
                held_rows, held_bytes = held_rows - len(quietest.turns), held_bytes - quietest.size
                yield _in_order(quietest)
    yield from map(_in_order, waiting.values())


LONGEST_DRAFT = 20_000
"""Characters. A longer message is counted in its cause, and is not drafted."""
_SAMPLE_ROWS, _SMALL_SAMPLE_ROWS = 2000, 200
_SAMPLE_BYTES = 4_000_000
"""Of the conversations in one bucket's sample."""
Write = Callable[[bytes], object]
_Found = tuple[int, int, Sequence[Finding]]
"""The index of a signal, that of a row, and what the signal found in it."""


class Outputs(NamedTuple):
    """Where a scan's lines go, if they are wanted."""

    outcomes: Write | None = None
    findings: Write | None = None


class Scanner:
    """Scans partitions with some signals, which share one context."""

    def __init__(self, signals: Sequence[BaseSignal]) -> None:
        self._signals = signals
        self._routes = signals[0].context.routes
        self._config = signals[0].context.project.config

    def scan(
        self,
        partition: Partition,
        ceilings: Ceilings,
        outputs: Outputs,
        on_progress: Callable[[int], None] | None = None,
    ) -> Summary:
        summary = Summary.below(ceilings)
        with silenced():
            rows, are_whole = partition.rows(), any(signal.needs_whole_conversations for signal in self._signals)
            for batch in of_conversations(rows, self._signals) if are_whole else of_rows(rows):
                outcomes = self._judge(batch, summary, ceilings, outputs.findings)
                self._count(batch, outcomes, summary)
                if outputs.outcomes:
                    outputs.outcomes("".join(_outcome_lines(batch, outcomes)).encode())
                if on_progress:
                    on_progress(len(batch.rows))
                summary.trim()
        summary.counts.update(take_counts(self._signals))
        summary.compact()
        return summary

    def _count(self, batch: Batch, outcomes: Sequence[Outcome], summary: Summary) -> None:
        summary.outcomes.update(outcomes)
        for row in batch.rows:
            if isinstance(row, Unreadable):
                summary.outcomes[Outcome.UNREADABLE] += 1
                place = row.place if row.id.startswith(row.place) else f"{row.place} (id {row.id})"
                summary.note_problem(Outcome.UNREADABLE, row.why, place)
        summary.note_unused([each for row in batch.readable if row.reading for each in row.reading.unused])
        summary.traffic.count(batch.readable, self._routes)
        unusable = (Outcome.FRAGMENT, Outcome.ERRORED)
        summary.routes.count(batch.readable, self._routes, [outcome not in unusable for outcome in outcomes])

    def _judge(self, batch: Batch, summary: Summary, ceilings: Ceilings, write: Write | None) -> list[Outcome]:
        """Return each row's gravest outcome, and keep its findings unless another signal raised on it."""
        rows = batch.readable
        self._routes.begin(rows)
        agreed, flagged, errored = Outcome.AGREED, Outcome.FLAGGED, Outcome.ERRORED  # locals are quicker in this loop
        outcomes = [Outcome.NO_SIGNAL] * len(rows)
        kept: list[_Found] = []
        days = list(map(day_of, rows))
        for number, signal in enumerate(self._signals):
            judged: list[int] = []
            for index, verdict in enumerate(_verdicts(signal, batch)):
                if verdict is None:
                    continue
                outcome = agreed
                if verdict != ():
                    outcome, verdict = _outcome(signal, rows[index], verdict)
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
            while signal.worth_reading:
                score, conversation, why = signal.worth_reading.pop()
                summary.worth_reading.add((round(-score * 10**6), conversation, why))
        for number, index, findings in self._once_each(kept):
            if outcomes[index] is not errored:
                place = batch.places[index] if batch.places else (None, 0)
                self._keep(number, rows[index], place, findings, summary, ceilings, outcomes[index])
                if write:
                    write(findings_file.notes(self._config, number, rows[index], findings))
        return outcomes

    def _once_each(self, kept: Sequence[_Found]) -> Iterator[_Found]:
        """Leave out the symptoms of a fault that another signal of the same suite has named in that turn."""
        suites = {signal.settings.suite for signal in self._signals if signal.symptoms}
        named = {
            (self._signals[number].settings.suite, index)
            for number, index, _ in kept
            if self._signals[number].settings.suite in suites and not self._signals[number].symptoms
        }
        for number, index, findings in kept:
            signal = self._signals[number]
            if (signal.settings.suite, index) in named:
                findings = [each for each in findings if each.kind not in signal.symptoms]
            if findings:
                yield number, index, findings

    def _keep(
        self,
        number: int,
        row: Interaction,
        place: tuple[Conversation | None, int],
        findings: Sequence[Finding],
        summary: Summary,
        ceilings: Ceilings,
        outcome: Outcome,
    ) -> None:
        """Count each of one signal's findings in its bucket, and offer the row to that bucket's sample."""
        signal = self._signals[number]
        # An agent's case needs the whole conversation, so fewer of its rows are kept.
        is_for_agent = findings[0].blame is Blame.AGENT or signal.suite.kind == "agent"
        conversation, turn = place if is_for_agent else (None, 0)
        # A sample of good rows goes by the words alone, so that it is the same from one window to the next.
        scatter = crc32(f"{row.id if findings[0].is_fault else ''}{row.message}".encode())
        for finding in findings:
            sample = summary.buckets.get((number, finding.kind, finding.category))  # type: ignore[call-overload]
            if sample is None:
                key = BucketKey(number, str(finding.kind), str(finding.category))
                size = _SMALL_SAMPLE_ROWS if is_for_agent or not finding.is_fault else _SAMPLE_ROWS
                most_bytes = _SAMPLE_BYTES if conversation else None
                sample = summary.buckets.setdefault(key, Sample(size, ceilings.get(key, NO_CEILING), most_bytes))
            sample.seen += 1
            if conversation:
                sample.seen_bytes += conversation.size
            summary.timeline.found[number, finding.kind, finding.category, day_of(row)] += 1
            rank = round((1 - finding.priority) * 10**6) << 32 | scatter  # by priority, and then at random
            if rank > sample.ceiling or len(row.message) > LONGEST_DRAFT:
                continue
            # A row that is to be a case by itself is no good example if it is a fragment, or has another fault.
            is_sample = not (finding.is_fault or finding.by_person or is_for_agent)
            if is_sample and (outcome is not Outcome.AGREED or signal.is_fragment(row)):
                continue
            kept = row if is_for_agent or not (row.response or row.tools) else row.without_answer()
            tools, context = tuple([step.tool for step in row.tools]), self._routes.context(row)
            sample.add(
                FlaggedRow(rank, row.id, row.message, kept, finding, context, len(findings), tools, conversation, turn)
            )


def take_counts(signals: Sequence[BaseSignal]) -> Counter[tuple[int, str]]:
    """Return what the signals have counted in this process, by their numbers, and start their counts again."""
    counts = Counter[tuple[int, str]]()
    for number, signal in enumerate(signals):
        counts.update({(number, name): count for name, count in signal.counts.items()})
        signal.counts.clear()
    return counts


def _outcome(signal: BaseSignal, row: Interaction, verdict: Verdict) -> tuple[Outcome, Verdict]:
    if isinstance(verdict, BaseException):
        return Outcome.UNASKED if isinstance(verdict, Unasked) else Outcome.ERRORED, verdict
    if not verdict or not any(finding.is_fault for finding in verdict):
        return Outcome.AGREED, verdict
    try:
        is_fragment = verdict[0].inputs is None and signal.is_fragment(row)
    except Exception as error:  # from the user's own fragment filter
        return Outcome.ERRORED, error
    return Outcome.FRAGMENT if is_fragment else Outcome.FLAGGED, verdict


def _verdicts(signal: BaseSignal, batch: Batch) -> Sequence[Verdict]:
    """Return a verdict for each readable row."""
    if not signal.reads_conversations:
        return signal.judge_batch(batch.readable)
    verdicts: list[Verdict] = []
    for conversation in batch.conversations:
        verdicts += _by_turn(verdict_of(signal.judge_conversation, conversation), len(conversation.turns))
    return verdicts


def _by_turn(verdict: Verdict, turns: int) -> Sequence[Verdict]:
    """Give each of a conversation's findings to the turn that it cites. A negative `turn` counts from the end."""
    if verdict is None or isinstance(verdict, BaseException):
        return [verdict] * turns
    if any(finding.turn not in range(-turns, turns) for finding in verdict):
        return [CannotJudge("your signal gave a finding whose `turn` is not in its conversation")] * turns
    by_turn: list[list[Finding]] = [[] for _ in range(turns)]
    for finding in verdict:
        by_turn[finding.turn].append(finding)
    return by_turn


def _describe(error: BaseException) -> str:
    return str(error) if isinstance(error, CannotJudge) else f"your code raised {type(error).__name__}"


def _outcome_lines(batch: Batch, outcomes: Sequence[Outcome]) -> Iterator[str]:
    judged = iter(outcomes)
    for row in batch.rows:
        outcome = next(judged) if isinstance(row, Interaction) else Outcome.UNREADABLE
        yield json.dumps({"id": row.id, "outcome": outcome.label}) + "\n"
