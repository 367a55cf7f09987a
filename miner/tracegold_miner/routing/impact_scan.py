"""Puts a log's rows to both versions, within one budget."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

from tracegold.paid_calls import RouteCache
from tracegold.router import Answer, Categories, Question, Route, Unasked
from tracegold.usercode.calling import silenced
from tracegold_miner.routing.under_test import Classifier, Metering, RouterUnderTest
from tracegold_miner.routing.versions import Failure, Reply, Version, VersionProcess
from tracegold_miner.rows import Finding, FlaggedRow, Interaction, Unreadable
from tracegold_miner.scan import scanner
from tracegold_miner.scan.sample import NO_CEILING, Sample
from tracegold_miner.scan.scanner import LONGEST_DRAFT, Outputs
from tracegold_miner.scan.summary import BucketKey, Ceilings, Outcome, Summary
from tracegold_miner.signals.base import CannotJudge
from tracegold_miner.sources.base import Partition

OLD, NEW = 0, 1
Replies = Sequence[Reply | None]
"""None for a question that was not put, because the calls allowed had all been made."""
_PAID_AT_ONCE = 64
"""Answers are stored after this many, so that an interruption loses few."""


class Pair:
    def __init__(self, versions: Sequence[Version]) -> None:
        self.calls_left: int | None = None
        self.processes = [VersionProcess(version) for version in versions]
        try:
            for process in reversed(self.processes):  # a fault in both is today's to mend
                process.wait_until_loaded()
        except BaseException:
            Pair.close(self)
            raise

    def close(self) -> None:
        for process in self.processes:
            process.close()

    def ask(self, questions: Sequence[Sequence[Question]]) -> Sequence[Replies]:
        """Return each version's replies to its own list of questions."""
        return self.ask_afresh(questions)

    def ask_afresh(self, questions: Sequence[Sequence[Question]]) -> Sequence[Replies]:
        """Ask as `ask` does, with a real call for every question. Past the limit, none of them is put."""
        if self.calls_left is not None:
            if sum(map(len, questions)) > self.calls_left:
                return [[None] * len(each) for each in questions]
            self.calls_left -= sum(map(len, questions))
        for process, own in zip(self.processes, questions, strict=True):
            process.send(own)
        return [process.receive() for process in self.processes]


class MeteredPair(Pair):
    """Each version has a cache of its own, whose scope changes with its files."""

    def __init__(self, versions: Sequence[Version], metering: Metering) -> None:
        super().__init__(versions)
        self.calls_left = metering.max_calls
        self.caches = [RouteCache(metering.folder, each.project.config, *each.cache_scope) for each in versions]
        self._failures: dict[tuple[int, bytes], Failure] = {}

    def close(self) -> None:
        super().close()
        for cache in self.caches:
            cache.close()

    def count_new(self, questions: Iterable[Sequence[Question]]) -> int:
        """Return how many calls it would take to answer each row's two questions."""
        pairs = (pair for row in questions for pair in enumerate(row))
        return len({hash(pair) for pair in pairs if self._recall(*pair) is None})

    def ask(self, questions: Sequence[Sequence[Question]]) -> Sequence[Replies]:
        for side, cache in enumerate(self.caches):
            for question in cache.with_unknown_names(questions[side]):
                self._ask_by_row([[question] if each == side else [] for each in (OLD, NEW)])
        return self._ask_by_row(questions)

    def _ask_by_row(self, questions: Sequence[Sequence[Question]]) -> Sequence[Replies]:
        """Spend row by row, so that the limit leaves no row with only one version's answer."""
        known: dict[tuple[int, Question], Reply | None] = {}
        wanted: list[tuple[int, Question]] = []
        for index in range(max(map(len, questions))):
            row = [(side, own[index]) for side, own in enumerate(questions) if index < len(own)]
            found = {pair: self._recall(*pair) for pair in row if pair not in known}
            missing = [pair for pair, reply in found.items() if reply is None]
            if self.calls_left is None or len(wanted) + len(missing) <= self.calls_left:
                known |= found
                wanted += missing
        for start in range(0, len(wanted), _PAID_AT_ONCE):
            part = wanted[start : start + _PAID_AT_ONCE]
            asked = [[question for own, question in part if own == side] for side in (OLD, NEW)]
            for side, replies in enumerate(self.ask_afresh(asked)):
                for question, reply in zip(asked[side], replies, strict=True):
                    known[side, question] = reply
                    if isinstance(reply, Failure):
                        self._failures[side, self.caches[side].digest(question)] = reply
                    elif reply is not None:
                        self.caches[side].put(question, Route(reply))
        return [[known.get((side, question)) for question in own] for side, own in enumerate(questions)]

    def _recall(self, side: int, question: Question) -> Reply | None:
        route = self.caches[side].get(question)
        return route.categories if route else self._failures.get((side, self.caches[side].digest(question)))


@dataclass
class OneSide:
    """One version of a pair, as a `Prober` needs it."""

    pair: Pair
    side: int

    @property
    def calls_left(self) -> int | None:
        return self.pair.calls_left

    def probe(self, questions: Sequence[Question], side_by_side: bool) -> list[Answer]:
        replies = self.pair.ask_afresh([questions if side == self.side else () for side in (OLD, NEW)])[self.side]
        return [
            Route(reply) if isinstance(reply, frozenset) else Unasked() if reply is None else RuntimeError(reply.error)
            for reply in replies
        ]


_SAMPLE_ROWS, _UNCHANGED_ROWS = 2000, 100
_NO_ROUTE: Categories = frozenset()
UNCHANGED = BucketKey(0, "", "")
"""A few rows that both versions answered alike, with which to see whether answers vary."""


class Effect(StrEnum):
    """What the change did to a row."""

    FIXED = "fixed"
    BROKEN = "broken"
    STILL_RIGHT = "still_right"
    STILL_WRONG = "still_wrong"
    CHANGED = "changed"
    """The answer changed, and the row does not tell which is right."""
    UNJUDGED = "unjudged"
    ERRORED = "errored"
    UNASKED = "unasked"
    UNREADABLE = "unreadable"


MOVED = (Effect.BROKEN, Effect.FIXED, Effect.CHANGED)
_OUTCOMES = {Effect.ERRORED: Outcome.ERRORED, Effect.UNASKED: Outcome.UNASKED, Effect.UNREADABLE: Outcome.UNREADABLE}


class Replayed(NamedTuple):
    """A row's right answer, and each version's second argument and reply."""

    expected: Categories
    contexts: tuple[Categories | None, ...]
    replies: tuple[Reply, ...]

    @classmethod
    def of(cls, entry: FlaggedRow) -> Replayed:
        found: Replayed = entry.finding.observed["replayed"]
        return found


class Replayer:
    def __init__(self, subject: RouterUnderTest, pair: Pair, skips_unjudged: bool = False) -> None:
        self._subject, self._pair, self._skips_unjudged = subject, pair, skips_unjudged
        self._takes = [process.takes_context for process in pair.processes]
        self.follows_conversations = any(self._takes) and not isinstance(subject, Classifier)

    @classmethod
    def in_worker(cls, subject: RouterUnderTest, versions: Sequence[Version]) -> Replayer:
        """Start a worker's own two processes, which end when it does."""
        return cls(subject, Pair(versions))

    def scan(
        self,
        partition: Partition,
        ceilings: Ceilings,
        outputs: Outputs,
        on_progress: Callable[[int], None] | None = None,
    ) -> Summary:
        summary, routes = Summary.below(ceilings), self._subject.context.routes
        with silenced():
            for batch in (scanner.of_conversations if self.follows_conversations else scanner.of_rows)(
                partition.rows()
            ):
                effects = Counter(self._replay(batch, summary, ceilings))
                for row in batch.rows if len(batch.readable) < len(batch.rows) else ():
                    if isinstance(row, Unreadable):
                        effects[Effect.UNREADABLE] += 1
                        summary.note_problem(Outcome.UNREADABLE, row.why, row.place)
                for effect, count in effects.items():
                    summary.counts[0, effect] += count
                    summary.outcomes[_OUTCOMES.get(effect, Outcome.AGREED)] += count
                routes.begin(batch.readable)
                summary.traffic.count(batch.readable, routes, ())
                if on_progress:
                    on_progress(len(batch.rows))
                summary.trim()
        summary.compact()
        return summary

    def questions(self, row: Interaction) -> list[Question]:
        """Return each version's question, but for the previous turn's answer. Empty for a row that is not asked."""
        if not self._is_asked(self._expected(row)):
            return []
        return [(row.message, self._subject.extra(row) if takes else None) for takes in self._takes]

    def _is_asked(self, expected: Categories | str) -> bool:
        return not isinstance(expected, str) and (bool(expected) or not self._skips_unjudged)

    def _expected(self, row: Interaction) -> Categories | str:
        try:
            return self._subject.expected(row)
        except CannotJudge as why:
            return str(why)

    def _replay(self, batch: scanner.Batch, summary: Summary, ceilings: Ceilings) -> list[Effect]:
        effects, asked = [], []
        for row in batch.readable:
            expected = self._expected(row)
            if isinstance(expected, str):
                summary.note_problem(Outcome.ERRORED, expected, f"id {row.id}")
                effects.append(Effect.ERRORED)
            elif self._is_asked(expected):
                asked.append((row, expected))
            else:
                effects.append(Effect.UNJUDGED)
        if self.follows_conversations:
            questions, replies = self._in_turn(batch)
        else:
            extra = self._subject.extra
            questions = [[(row.message, extra(row) if takes else None) for row, _ in asked] for takes in self._takes]
            replies = self._pair.ask(questions)
        for index, ((row, expected), old, new) in enumerate(zip(asked, *replies, strict=True)):
            if old is None or new is None:
                effects.append(Effect.UNASKED)
                continue
            effects.append(effect := self._effect(expected, old, new))
            if effect is Effect.ERRORED:
                side, failure = (OLD, old) if isinstance(old, Failure) else (NEW, new)
                why = f"{self._pair.processes[side].version.title} raised {failure.error}"
                summary.note_problem(Outcome.ERRORED, why, f"id {row.id}")
                continue
            key = UNCHANGED if effect not in MOVED else BucketKey(0, effect.value, _change(old, new))
            sample = summary.buckets.get(key)
            if sample is None:
                size = _UNCHANGED_ROWS if key is UNCHANGED else _SAMPLE_ROWS
                sample = summary.buckets[key] = Sample(size, ceilings.get(key, NO_CEILING))
            sample.seen += 1
            rank = crc32(f"{row.id}{row.message}".encode())
            if rank <= sample.ceiling and len(row.message) <= LONGEST_DRAFT:
                contexts = tuple(own[index][1] for own in questions)
                sample.add(_entry(rank, row, key, Replayed(expected, contexts, (old, new))))
        return effects

    def _effect(self, expected: Categories, old: Reply, new: Reply) -> Effect:
        """A row that was right and now raises is broken. Any other error tells nothing of the change."""
        if isinstance(old, Failure):
            return Effect.ERRORED
        was_right = bool(expected) and self._subject.is_right(old, expected)
        if isinstance(new, Failure):
            return Effect.BROKEN if was_right else Effect.ERRORED
        if not expected:
            return Effect.UNJUDGED if old == new else Effect.CHANGED
        if self._subject.is_right(new, expected):
            return Effect.STILL_RIGHT if was_right else Effect.FIXED
        return Effect.BROKEN if was_right else Effect.STILL_WRONG

    def _in_turn(self, batch: scanner.Batch) -> tuple[list[list[Question]], Sequence[Replies]]:
        """Ask turn by turn, and give each version its own answer to the turn before.

        A previous turn that is outside the window is asked first, with no context.
        After an unasked turn, none is asked.
        """
        rows, waves = batch.readable, defaultdict[int, list[int]](list)
        depth = 0
        for index, row in enumerate(rows):
            follows = row.previous and index > batch.starts[index] and rows[index - 1].message == row.previous.message
            depth = depth + 1 if follows else 0
            waves[depth].append(index)
        outside = {index: (before.message, None) for index in waves[0] if (before := rows[index].previous)}
        seeds = self._pair.ask([list(outside.values()) if takes else [] for takes in self._takes])
        previous: list[dict[int, Reply | None]] = [dict(zip(outside, own, strict=False)) for own in seeds]
        questions: list[list[Question]] = [[(row.message, None) for row in rows] for _ in self._takes]
        replies: list[list[Reply | None]] = [[None] * len(rows) for _ in self._takes]
        for depth, wave in sorted(waves.items()):
            earlier = {
                index: [
                    replies[side][index - 1] if depth else previous[side].get(index, _NO_ROUTE) for side in (OLD, NEW)
                ]
                for index in wave
            }
            asked = [index for index in wave if None not in earlier[index]]
            for side in (side for side in (OLD, NEW) if self._takes[side]):
                for index in asked:
                    if (answer := earlier[index][side]) and isinstance(answer, frozenset):
                        questions[side][index] = rows[index].message, answer
            for side, given in enumerate(self._pair.ask([[own[index] for index in asked] for own in questions])):
                for index, reply in zip(asked, given, strict=True):
                    replies[side][index] = reply
        return questions, replies


class AnswerChange(NamedTuple):
    """How an answer changed. Its names are the router's, which could echo a message."""

    gained: list[str]
    lost: list[str]
    error: str | None

    @classmethod
    def of(cls, key: BucketKey) -> AnswerChange:
        return cls(*json.loads(key.category))


@lru_cache(10_000)
def _change(old: Categories, new: Reply) -> str:
    return json.dumps(
        AnswerChange([], [], new.error)
        if isinstance(new, Failure)
        else AnswerChange(sorted(new - old), sorted(old - new), None)
    )


def _entry(rank: int, row: Interaction, key: BucketKey, replayed: Replayed) -> FlaggedRow:
    light = replace(row, response=None, tools=row.as_previous().tools)
    finding = Finding(key.kind, key.category, observed={"replayed": replayed})
    tools = tuple(step.tool for step in row.tools)
    return FlaggedRow(rank, row.id, row.message, light, finding, replayed.contexts[OLD], 1, tools)
