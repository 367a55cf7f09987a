"""The `conversation` signal: it looks for the signs of a fault, and ranks conversations against similar ones."""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from statistics import median

import numpy as np
from pydantic import Field

from tracegold.util.text import counted
from tracegold.util.validation import Texts
from tracegold_miner.drafts.borrowing import Lookups
from tracegold_miner.rows import Conversation, Finding, FlaggedRow, Interaction
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.signals.labels import FeedbackValues, known_outcomes
from tracegold_miner.signals.signs import DESCRIPTIONS, FaultFinder, Sign, finding
from tracegold_miner.signals.tool_stats import ToolStats
from tracegold_miner.text.embeddings import WordVectors
from tracegold_miner.text.tool_predictor import ridge

FEWEST_CONVERSATIONS = 20
_SHORTEST = 12
"""Messages. In a shorter conversation, one more turn or another call is nothing strange."""
_PEERS, _CLOSE_PEERS = 30, 10
_LONGER_THAN, _MORE = 0.7, 4
_USUAL, _LIKELY, _RARE = 0.7, 0.5, 0.1
_FEWEST_WITH_CALL, _NEARLY_ALWAYS = 3, 0.9
_SIMILAR = 0.2
"""The least cosine between the words of two requests for the same kind of thing."""


def length(conversation: Conversation) -> int:
    """Count the messages: each turn has two, and so has each call."""
    return 2 * sum(1 + len(turn.tools) for turn in conversation.turns)


def _request(conversation: Conversation) -> str:
    return " ".join(turn.message[:300] for turn in conversation.turns[:2])


class Peers:
    def __init__(self, sample: Sequence[Conversation], tool_stats: ToolStats) -> None:
        self._tool_stats = tool_stats
        self._words = WordVectors([_request(each) for each in sample])
        self._by_word = self._words([_request(each) for each in sample]).T.copy()
        self._lengths, self._paths = [length(each) for each in sample], [self._path(each) for each in sample]
        self._sorted_lengths = sorted(self._lengths)
        self._tools = {tool for each in sample for tool in _calls(each)}
        self._ids = [each.id for each in sample]
        self._opens_with_call = np.array([bool(each.turns[0].tools) for each in sample])

    def _closeness(self, conversation: Conversation) -> np.ndarray:
        (own,) = self._words([_request(conversation)])
        # Only its few words count. `@` would start BLAS's threads, which cost far more than so small a product.
        closeness: np.ndarray = np.einsum("w,wn->n", own[own != 0], self._by_word[own != 0])
        return closeness.round(4)

    def missing_call(self, conversation: Conversation) -> Sign | None:
        """Return the sign for a lone request that got no call and no question back, if it needed a call."""
        turn, *later = conversation.turns
        if later or turn.previous or turn.tools or turn.lost_call or not turn.response or "?" in turn.response:
            return None
        if not self._tools.isdisjoint(re.findall(r"\w+(?:[._]\w+)+", turn.response)):
            return Sign.CALL_AS_TEXT
        if len(self._lengths) < FEWEST_CONVERSATIONS or self._opens_with_call.mean() < _USUAL:
            return None
        closeness = self._closeness(conversation)
        nearest = np.argsort(-closeness, kind="stable")[:_PEERS]
        similar = [n for n in nearest if closeness[n] >= _SIMILAR and self._ids[n] != conversation.id]
        with_call = self._opens_with_call[similar].sum()
        return Sign.NO_CALL if with_call >= max(_FEWEST_WITH_CALL, _NEARLY_ALWAYS * len(similar)) else None

    def _path(self, conversation: Conversation) -> frozenset[str]:
        return frozenset(
            step.tool for turn in conversation.turns for step in turn.tools if self._tool_stats.writes(step.tool)
        )

    def length_rank(self, conversation: Conversation) -> float:
        """Return the share of all conversations that are shorter, with half of those that are as long."""
        own, every = length(conversation), self._sorted_lengths
        return (bisect_left(every, own) + bisect_right(every, own)) / (2 * len(every)) if every else 0.5

    def oddities(self, conversation: Conversation) -> dict[str, str]:
        """Say in words if it is much `longer` than its peers, or makes `other_writes` than nearly all of them."""
        found: dict[str, str] = {}
        if len(self._lengths) < FEWEST_CONVERSATIONS or length(conversation) < _SHORTEST:
            return found
        peers = np.argsort(-self._closeness(conversation), kind="stable")[:_PEERS].tolist()
        own, lengths = length(conversation), [self._lengths[n] for n in peers]
        usual = median(lengths)
        if sum(each < own for each in lengths) >= _LONGER_THAN * len(lengths) and own >= usual + _MORE:
            found["longer"] = f"{own} messages, where similar requests take about {usual:.0f}"
        paths = Counter(self._paths[n] for n in peers[:_CLOSE_PEERS])
        path = self._path(conversation)
        if max(paths.values()) >= _USUAL * paths.total() and paths[path] <= _RARE * paths.total():
            found["other_writes"] = (
                "other writes than similar requests get" if path else "no write, where similar requests get one"
            )
        return found


LIFTS = {"fault": 2.7, "other_writes": 1.5, "longer": 1.2}
"""About how much more often a run with each had failed, on 720 public tau2-bench runs. Most of the lift of length
comes through its rank, which every score includes."""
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
    faults: list[Finding]
    oddities: dict[str, str]
    length_rank: float

    @property
    def signs(self) -> set[str]:
        return {*self.oddities, *(["fault"] if self.faults else [])}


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


class ConversationSettings(FeedbackValues):
    write_tools: Texts = []
    read_tools: Texts = []
    max_repeats: int = Field(default=2, ge=1)


@dataclass
class Learnt:
    tool_stats: ToolStats
    peers: Peers
    lookups: Lookups
    model: OutcomeModel | None = None


class ConversationSignal(BaseSignal):
    Settings = ConversationSettings
    settings: ConversationSettings
    learnt: Learnt
    suites = ("agent",)
    sample_size = 1000
    descriptions = DESCRIPTIONS
    _too_few_outcomes: str | None = None

    def fit(self, sample: Sequence[Conversation]) -> Learnt:
        # The suite's list is complete, as it is when the case is scored.
        read_tools = ["*"] if self.suite.write_tools else self.settings.read_tools
        tool_stats = ToolStats(sample, self.suite.write_tools or self.settings.write_tools, read_tools)
        self.learnt = Learnt(tool_stats, Peers(sample, tool_stats), Lookups(sample, tool_stats.writes))
        known = known_outcomes(sample, self.settings)
        failed = [outcome for _, outcome in known]
        if min(failed.count(True), failed.count(False)) >= FEWEST_OF_EACH:
            self._learn_from([self._judge(each) for each, _ in known], failed)
        elif known:
            self._too_few_outcomes = (
                f"conversation found {counted(len(known), 'outcome')}. To learn from them, it needs {FEWEST_OF_EACH} "
                f"good and {FEWEST_OF_EACH} bad ones."
            )
        return self.learnt

    def _learn_from(self, known: Sequence[Judged], failed: Sequence[bool]) -> None:
        model = OutcomeModel(known, failed)
        by_signs = auc([default_score(each.signs, each.length_rank) for each in known], failed)
        self.learnt.model = model if model.auc > by_signs else None

    def _judge(self, conversation: Conversation) -> Judged:
        faults = list(FaultFinder(conversation, self.learnt.tool_stats, self.settings.max_repeats).find())
        peers = self.learnt.peers
        if not faults and (sign := peers.missing_call(conversation)):
            # Not any call will do: a write with a made-up id is no better than none.
            grounded = {} if self.learnt.tool_stats.gets_hidden_ids else {"grounded": True}
            faults = [replace(finding(sign, "any tool", 0, {"min_steps": 1, **grounded}), turn=0)]
        return Judged(conversation, faults, peers.oddities(conversation), peers.length_rank(conversation))

    def _score(self, judged: Judged) -> float:
        model = self.learnt.model
        return model.score(judged) if model else default_score(judged.signs, judged.length_rank)

    def suspicion(self, conversation: Conversation) -> float:
        """Return a score that is higher for a conversation that is likelier to have failed."""
        return self._score(self._judge(conversation))

    def judge_conversation(self, conversation: Conversation) -> list[Finding] | None:
        if not any(turn.tools or turn.response for turn in conversation.turns):
            return None
        judged = self._judge(conversation)
        findings, score = judged.faults, self._score(judged)
        reasons = list(judged.oddities.values())
        if self.learnt.model and score >= _LIKELY:
            reasons.append("like those that are known to have failed")
        if reasons and not findings:
            self.worth_reading.append((score, conversation.id, "; ".join(reasons)))
        once = {(each.kind, each.category): each for each in reversed(findings)}
        return [replace(each, score=round(score, 3), priority=min(1, max(0, score / 4))) for each in once.values()]

    def skipped_lookups(self, entry: FlaggedRow) -> list[Interaction]:
        if entry.finding.kind not in (Sign.MADE_UP_ID, Sign.NO_CALL, Sign.CALL_AS_TEXT):
            return []
        return self.learnt.lookups.like(entry.message, entry.finding.category if entry.tools else None)

    def notes(self, counts: Counter[str]) -> list[str]:
        return [self._too_few_outcomes] if self._too_few_outcomes else []
