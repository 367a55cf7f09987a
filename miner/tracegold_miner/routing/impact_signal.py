"""The signal that `impact` scans with. It puts each row to both versions, and finds what the change did to it."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from enum import StrEnum
from functools import lru_cache
from typing import NamedTuple

from tracegold.config import SuiteConfig
from tracegold.router import Categories, Unasked
from tracegold_miner.routing.signals import RoutingSignal
from tracegold_miner.routing.under_test import RouterUnderTest
from tracegold_miner.routing.versions import NEW, OLD, Failure, MeteredPair, Pair, Questions, Replay, Reply, Version
from tracegold_miner.rows import Finding, FlaggedRow, Interaction
from tracegold_miner.signals.base import BaseSignal, CannotJudge, SignalContext, SignalSettings, Verdict

UNCHANGED = "unchanged"
"""The kind of finding for every other row that was answered. Experiments use a sample of them."""
_LIMIT_REACHED = "the limit on calls was reached. Raise it with --max-calls."
_NO_TURN = Replay((), (frozenset(), frozenset()))
"""Stands for the turn before a conversation's first."""


class Effect(StrEnum):
    """What the change did to a row that both versions were asked about."""

    FIXED = "fixed"
    BROKEN = "broken"
    STILL_RIGHT = "still_right"
    STILL_WRONG = "still_wrong"
    CHANGED = "changed"
    """The answer changed, and the row does not tell which is right."""
    UNJUDGED = "unjudged"


MOVED = (Effect.BROKEN, Effect.FIXED, Effect.CHANGED)


class AnswerChange(NamedTuple):
    """How an answer changed. As JSON, it is a finding's category. Its names could echo a message."""

    gained: list[str]
    lost: list[str]
    error: str | None = None

    @classmethod
    def of(cls, category: str) -> AnswerChange:
        return cls(*json.loads(category))


@lru_cache(10_000)
def _category(old: Categories, new: Reply) -> str:
    if isinstance(new, Failure):
        return json.dumps(AnswerChange([], [], new.error))
    return json.dumps(AnswerChange(sorted(new - old), sorted(old - new)))


def replay_of(entry: FlaggedRow) -> Replay:
    replay: Replay = entry.finding.observed["replay"]
    return replay


class ImpactSignal(BaseSignal):
    """Gives each row one finding, and counts each `Effect`. No config can name it."""

    suite = SuiteConfig(kind="routing", dataset="unused.yaml")  # a project may have a router and no suite

    def __init__(self, system: RouterUnderTest, pair: Pair, notify: Callable[[str], None] = lambda _line: None) -> None:
        # With no signals in its config, the context does not import the router into this process.
        config = system.project.config.model_copy(update={"signals": []})
        context = SignalContext(replace(system.project, config=config), notify)
        super().__init__(SignalSettings(kind="impact", suite=system.suite or ""), context)
        self.system, self.pair = system, pair
        self.makes_paid_calls = isinstance(pair, MeteredPair)
        self._skips_unjudged = pair.is_live and not system.is_router
        self._answer_key = system.answer_key(context)
        self.sample_size = RoutingSignal.sample_size if system.is_router else 0
        self.sample: Sequence[Interaction] = ()

    @classmethod
    def in_worker(cls, versions: Sequence[Version]) -> list[BaseSignal]:
        """Start a worker's own two processes, which end when it does."""
        return [cls(versions[NEW].system, Pair(versions))]

    @property
    def needs_whole_conversations(self) -> bool:
        return self.system.is_router and any(process.takes_context for process in self.pair.processes)

    def fit(self, sample: Sequence[Interaction]) -> None:
        """Only keep the sample. Learning from it is slow, so it waits until a row's blame is in doubt."""
        self.sample = sample

    def is_fragment(self, row: Interaction) -> bool:
        return False  # a fragment is traffic too, and counts like any other row

    def questions(self, row: Interaction) -> Questions:
        """Return each version's question, without its answer to the turn before. Empty if the row is not asked."""
        expected = self._expected(row)
        if isinstance(expected, CannotJudge) or (self._skips_unjudged and not expected):
            return ()
        extra = self.system.second_argument(row.extra)
        return self.pair.questions(row.message, (extra, extra))

    def judge_batch(self, rows: Sequence[Interaction]) -> list[Verdict]:
        if self.needs_whole_conversations:
            replays = self._replay_turn_by_turn(rows)
        else:
            asked = {index: questions for index, row in enumerate(rows) if (questions := self.questions(row))}
            replays = self._ask(asked)
        return [self._verdict(row, replays.get(index)) for index, row in enumerate(rows)]

    def _ask(self, asked: dict[int, Questions]) -> dict[int, Replay | None]:
        return dict(zip(asked, self.pair.ask(list(asked.values())), strict=True))

    def _replay_turn_by_turn(self, rows: Sequence[Interaction]) -> dict[int, Replay | None]:
        """Ask all first turns, then all second ones, and so on. A version gets its own answer to the turn before."""
        by_depth: dict[int, list[int]] = defaultdict(list)
        depth = 0
        for index, row in enumerate(rows):
            depth = depth + 1 if index and _follows(row, rows[index - 1]) else 0
            by_depth[depth].append(index)
        # A previous turn that is outside the window is asked first, with no context.
        outside = {index: turn.message for index in by_depth[0] if (turn := rows[index].previous)}
        seeds = self._ask({index: self.pair.questions(message, (None, None)) for index, message in outside.items()})
        replays: dict[int, Replay | None] = {}
        for depth, indexes in sorted(by_depth.items()):
            asked = {}
            for index in indexes:
                before = replays.get(index - 1) if depth else seeds.get(index, _NO_TURN)
                if before:  # after an unasked turn, none is asked
                    asked[index] = self.pair.questions(rows[index].message, before.replies)
            replays |= self._ask(asked)
        return replays

    def _expected(self, row: Interaction) -> Categories | CannotJudge:
        try:
            return self._answer_key(row)
        except CannotJudge as error:
            return error

    def _verdict(self, row: Interaction, replay: Replay | None) -> Verdict:
        expected = self._expected(row)
        if isinstance(expected, CannotJudge):
            return expected
        if self._skips_unjudged and not expected:
            self.counts[Effect.UNJUDGED] += 1
            return None
        if replay is None:
            return Unasked(_LIMIT_REACHED)
        old, new = replay.replies
        if isinstance(old, Failure):
            return self._raised(OLD, old)
        was_right = bool(expected) and self.system.is_right(old, expected)
        # A row that was right and now raises is broken. Any other error says nothing about the change.
        if isinstance(new, Failure) and not was_right:
            return self._raised(NEW, new)
        if not expected:
            effect = Effect.UNJUDGED if old == new else Effect.CHANGED
        elif self.system.is_right(new, expected):
            effect = Effect.STILL_RIGHT if was_right else Effect.FIXED
        else:
            effect = Effect.BROKEN if was_right else Effect.STILL_WRONG
        self.counts[effect] += 1
        kind, category = (effect.value, _category(old, new)) if effect in MOVED else (UNCHANGED, "")
        return [Finding(kind, category, self.system.as_output(expected), {"replay": replay})]

    def _raised(self, side: int, failure: Failure) -> CannotJudge:
        return CannotJudge(f"{self.pair.processes[side].version.title} raised {failure.error}")


def _follows(row: Interaction, before: Interaction) -> bool:
    is_same_conversation = row.conversation is not None and row.conversation == before.conversation
    return is_same_conversation and row.previous is not None and row.previous.message == before.message
