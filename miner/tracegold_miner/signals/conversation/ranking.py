"""Scores how likely a conversation is to have failed: from its signs, or from the log's own outcomes."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from tracegold_miner.language.witness import ridge
from tracegold_miner.model.conversation import Conversation
from tracegold_miner.signals.conversation.faults import Sign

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
