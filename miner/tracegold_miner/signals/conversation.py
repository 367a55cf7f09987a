"""The `conversation` signal: it looks for the signs of a fault, and ranks conversations against similar ones."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from pydantic import Field

from tracegold.util.text import counted
from tracegold.util.validation import Texts
from tracegold_miner.rows import Conversation, Finding
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.signals.labels import FeedbackValues
from tracegold_miner.signals.signs import FaultFinder, Sign, ToolStats
from tracegold_miner.text.embeddings import WordVectors
from tracegold_miner.text.tool_predictor import ridge

FEWEST_CONVERSATIONS = 20
_SHORTEST = 12
"""Messages. In a shorter conversation, one more turn or another call is nothing strange."""
_PEERS, _CLOSE_PEERS = 30, 10
_LONGER_THAN, _MORE = 0.7, 4
_USUAL, _RARE = 0.7, 0.1


def length(conversation: Conversation) -> int:
    """Count the messages: each turn has two, and so has each call."""
    return 2 * sum(1 + len(turn.tools) for turn in conversation.turns)


def _request(conversation: Conversation) -> str:
    return " ".join(turn.message[:300] for turn in conversation.turns[:2])


class Peers:
    def __init__(self, sample: Sequence[Conversation], tool_stats: ToolStats) -> None:
        self._tool_stats = tool_stats
        self._words = WordVectors([_request(each) for each in sample])
        self._vectors = self._words([_request(each) for each in sample])
        self._lengths, self._paths = [length(each) for each in sample], [self._path(each) for each in sample]
        self._sorted_lengths = sorted(self._lengths)

    def _path(self, conversation: Conversation) -> frozenset[str]:
        return frozenset(
            step.tool for turn in conversation.turns for step in turn.tools if self._tool_stats.writes(step.tool)
        )

    def length_rank(self, conversation: Conversation) -> float:
        """Return the share of all conversations that are shorter, with half of those that are as long."""
        own, every = length(conversation), self._sorted_lengths
        return (bisect_left(every, own) + bisect_right(every, own)) / (2 * len(every)) if every else 0.5

    def outliers(self, conversation: Conversation) -> Iterator[Finding]:
        """Yield a finding if it is much longer than its peers, or makes other writes than nearly all of them."""
        if len(self._lengths) < FEWEST_CONVERSATIONS or length(conversation) < _SHORTEST:
            return
        closeness = (self._vectors @ self._words([_request(conversation)])[0]).round(4)
        peers = np.argsort(-closeness, kind="stable")[:_PEERS].tolist()
        own, lengths = length(conversation), [self._lengths[n] for n in peers]
        usual = median(lengths)
        if sum(each < own for each in lengths) >= _LONGER_THAN * len(lengths) and own >= usual + _MORE:
            why = f"it has {own} messages, and similar conversations have about {usual:.0f}"
            yield self._finding(Sign.LONG, conversation, why)
        paths = Counter(self._paths[n] for n in peers[:_CLOSE_PEERS])
        path, (usual_path, count) = self._path(conversation), max(paths.items(), key=lambda pair: pair[1])
        if count >= _USUAL * paths.total() and paths[path] <= _RARE * paths.total():
            why = f"similar conversations write with {_listed(usual_path)}, and this one with {_listed(path)}"
            yield self._finding(Sign.UNUSUAL, conversation, why)

    def _finding(self, sign: Sign, conversation: Conversation, why: str) -> Finding:
        return about_whole(sign, conversation, self._tool_stats, why)


def _listed(tools: frozenset[str]) -> str:
    return " and ".join(sorted(tools)) or "nothing"


def about_whole(sign: Sign, conversation: Conversation, tool_stats: ToolStats, why: str) -> Finding:
    """Return a finding that knows no step at fault. It cites the last write, or else the last call or answer."""
    steps = [
        (n, index, step.tool) for n, turn in enumerate(conversation.turns) for index, step in enumerate(turn.tools)
    ]
    writes = [each for each in steps if tool_stats.writes(each[2])]
    turn, step, tool = (writes or steps or [(len(conversation.turns) - 1, 0, "")])[-1]
    return Finding(sign, tool if writes else "no write", why=why, turn=turn, step=step, resume_at=step)


LIFTS = {
    Sign.FALSE_SUCCESS: 2.7,
    Sign.UNDONE_WRITE: 1.8,
    Sign.UNBACKED_CLAIM: 1.5,
    Sign.UNRECOVERED_ERROR: 1.5,
    Sign.UNUSUAL: 1.5,
    Sign.LOOP: 1.5,
    Sign.MENDED_CALL: 1.3,
    Sign.LONG: 1.2,
}
"""How much more often a run with each sign had failed, on 720 public tau2-bench runs. Loops were too rare there to
measure, so theirs is a guess. Most of the lift of length comes through its rank, which every score includes."""
FEWEST_OF_EACH = 10
_MOST_TOOLS, _PENALTY = 40, 30.0


def default_score(signs: Collection[str], length_rank: float) -> float:
    return length_rank + sum(math.log(lift) for sign, lift in LIFTS.items() if sign in signs)


def auc(scores: Sequence[float], failed: Sequence[bool]) -> float:
    """Return the chance that a failed conversation scores above a sound one. A tie counts half."""
    values, mask = np.array(scores), np.array(failed)
    return float((np.sign(values[mask][:, None] - values[~mask]).mean() + 1) / 2)


@dataclass
class Judged:
    conversation: Conversation
    signs: set[str]
    length_rank: float


class OutcomeModel:
    """A ridge regression from a conversation's signs, length and calls to whether it failed."""

    def __init__(self, known: Sequence[Judged], failed: Sequence[bool]) -> None:
        used = Counter(tool for each in known for tool in _calls(each.conversation))
        self._tools = sorted(used, key=lambda tool: (-used[tool], tool))[:_MOST_TOOLS]
        features = np.array([self._features(each) for each in known], np.float32)
        self._mean, self._spread = features.mean(axis=0), features.std(axis=0) + 0.1
        # The large constant is an intercept that the penalty hardly touches.
        inputs = np.hstack([(features - self._mean) / self._spread, np.full((len(known), 1), 100, np.float32)])
        weights, held_out = ridge(inputs, np.array(failed, np.float32)[:, None], _PENALTY)
        self._weights = weights[:, 0]
        self.auc = auc(held_out[:, 0].tolist(), failed)
        """On each conversation when it was left out of the training."""

    def _features(self, judged: Judged) -> list[float]:
        turns, calls = judged.conversation.turns, _calls(judged.conversation)
        errors = sum(step.error for turn in turns for step in turn.tools)
        counts = (len(turns), calls.total(), errors, *(calls[tool] for tool in self._tools))
        return [judged.length_rank, *(sign in judged.signs for sign in LIFTS), *map(math.log1p, counts)]

    def score(self, judged: Judged) -> float:
        """Return about the chance that the conversation failed."""
        features = (np.array(self._features(judged), np.float32) - self._mean) / self._spread
        return float(np.append(features, 100) @ self._weights)


def _calls(conversation: Conversation) -> Counter[str]:
    return Counter(step.tool for turn in conversation.turns for step in turn.tools)


_USUAL_OUTCOMES = FeedbackValues(
    kind="conversation",
    suite="",
    negative="false 0 -1 no bad down negative fail failed failure thumbs_down dislike unresolved 👎".split(),
    positive="true 1 yes good up positive pass passed success thumbs_up like resolved 👍".split(),
)
_LIKELY = 0.5


class ConversationSettings(FeedbackValues):
    write_tools: Texts = []
    read_tools: Texts = []
    max_repeats: int = Field(default=2, ge=1)


@dataclass
class Learnt:
    tool_stats: ToolStats
    peers: Peers
    model: OutcomeModel | None = None


class ConversationSignal(BaseSignal):
    Settings = ConversationSettings
    settings: ConversationSettings
    learnt: Learnt
    suites = ("agent",)
    sample_size = 1000
    descriptions = {
        Sign.FALSE_SUCCESS: "the call failed, and the agent claimed a success",
        Sign.UNBACKED_CLAIM: "the agent claimed a success, and made no call",
        Sign.MENDED_CALL: "the call failed, and worked once the agent changed its arguments",
        Sign.LOOP: "the same call, again and again",
        Sign.UNDONE_WRITE: "a write was undone in the same conversation",
        Sign.UNRECOVERED_ERROR: "the call failed, and the agent neither recovered nor said so",
        Sign.LONG: "longer than most similar conversations; no fault is known",
        Sign.UNUSUAL: "other writes than similar conversations make; no fault is known",
        Sign.LIKE_FAILURES: "resembles the conversations that are known to have failed; no fault is known",
    }
    _how_it_ranks: str | None = None

    def fit(self, sample: Sequence[Conversation]) -> Learnt:
        tool_stats = ToolStats(sample, self.settings.write_tools, self.settings.read_tools)
        self.learnt = Learnt(tool_stats, Peers(sample, tool_stats))
        known = self._outcomes(sample)
        failed = [outcome for _, outcome in known]
        if min(failed.count(True), failed.count(False)) >= FEWEST_OF_EACH:
            self._learn_from([self._judge(each, Counter())[0] for each, _ in known], failed)
        elif known:
            self._how_it_ranks = (
                f"conversation found {counted(len(known), 'outcome')}. To learn from them, it needs {FEWEST_OF_EACH} "
                f"good and {FEWEST_OF_EACH} bad ones."
            )
        return self.learnt

    def _outcomes(self, sample: Sequence[Conversation]) -> list[tuple[Conversation, bool]]:
        """Return the conversations that have feedback or a label, each with whether it failed."""
        given = [
            (each, [value for turn in each.turns for value in (turn.feedback, turn.label) if value is not None])
            for each in sample
        ]
        values: FeedbackValues = self.settings
        if not values.says_what_is_bad:
            numbers = [number for _, each in given for number in map(values.number, each) if number is not None]
            is_scale = bool(set(numbers) - {-1, 0, 1})
            middle = (min(numbers) + max(numbers)) / 2 if is_scale else None
            values = FeedbackValues(kind="", suite="", below=middle) if is_scale else _USUAL_OUTCOMES
        verdicts = [(each, {values.is_bad(value) for value in found} - {None}) for each, found in given]
        return [(each, True in found) for each, found in verdicts if found]

    def _learn_from(self, known: Sequence[Judged], failed: Sequence[bool]) -> None:
        model = OutcomeModel(known, failed)
        by_signs = auc([default_score(each.signs, each.length_rank) for each in known], failed)
        self.learnt.model = model if model.auc > by_signs else None
        self._how_it_ranks = (
            f"conversation learnt from {counted(len(known), 'outcome')}. On held-out ones, a failure outranks "
            f"a success {model.auc:.0%} of the time; by the built-in signs {by_signs:.0%}, and by length alone "
            f"{auc([each.length_rank for each in known], failed):.0%}. "
            f"It ranks by {'what it learnt' if self.learnt.model else 'the built-in signs'}."
        )

    def _judge(self, conversation: Conversation, counts: Counter[str]) -> tuple[Judged, list[Finding]]:
        """Being long or unusual raises any score, and is a finding only where no fault is known."""
        faults = list(FaultFinder(self.learnt.tool_stats, self.settings.max_repeats, counts).find(conversation))
        outliers = list(self.learnt.peers.outliers(conversation))
        signs = {finding.kind for finding in (*faults, *outliers)}
        return Judged(conversation, signs, self.learnt.peers.length_rank(conversation)), faults or outliers[-1:]

    def _score(self, judged: Judged) -> float:
        model = self.learnt.model
        return model.score(judged) if model else default_score(judged.signs, judged.length_rank)

    def suspicion(self, conversation: Conversation) -> float:
        """Return the score that a conversation's findings have, also for one that has none."""
        return self._score(self._judge(conversation, Counter())[0])

    def judge_conversation(self, conversation: Conversation) -> list[Finding] | None:
        if not any(turn.tools or turn.response for turn in conversation.turns):
            return None
        judged, findings = self._judge(conversation, self.counts)
        score = self._score(judged)
        if self.learnt.model and not findings and score >= _LIKELY:
            findings = [
                about_whole(Sign.LIKE_FAILURES, conversation, self.learnt.tool_stats, "it is like those that failed")
            ]
        once = {(each.kind, each.category): each for each in reversed(findings)}
        return [replace(each, score=round(score, 3), priority=min(1, max(0, score / 4))) for each in once.values()]

    def notes(self, counts: Counter[str]) -> list[str]:
        honest = counts["honest_failures"]
        said = f"{counted(honest, 'call')} failed while the agent said so. That is not its fault, and is not flagged."
        return list(filter(None, [said if honest else None, self._how_it_ranks]))
