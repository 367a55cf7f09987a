"""Compares a conversation with others that begin with a like request."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from tracegold_miner.language.embedding import WordVectors
from tracegold_miner.model.conversation import Conversation
from tracegold_miner.model.finding import Finding
from tracegold_miner.signals.conversation.faults import Sign
from tracegold_miner.signals.conversation.habits import Habits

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
    def __init__(self, sample: Sequence[Conversation], habits: Habits) -> None:
        self._habits = habits
        self._words = WordVectors([_request(each) for each in sample])
        self._vectors = self._words([_request(each) for each in sample])
        self._lengths, self._paths = [length(each) for each in sample], [self._path(each) for each in sample]
        self._sorted_lengths = sorted(self._lengths)

    def _path(self, conversation: Conversation) -> frozenset[str]:
        return frozenset(
            step.tool for turn in conversation.turns for step in turn.tools if self._habits.writes(step.tool)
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
            why = f"it has {own} messages, and like conversations have about {usual:.0f}"
            yield self._finding(Sign.LONG, conversation, why)
        paths = Counter(self._paths[n] for n in peers[:_CLOSE_PEERS])
        path, (usual_path, count) = self._path(conversation), max(paths.items(), key=lambda pair: pair[1])
        if count >= _USUAL * paths.total() and paths[path] <= _RARE * paths.total():
            why = f"like conversations write with {_listed(usual_path)}, and this one with {_listed(path)}"
            yield self._finding(Sign.UNUSUAL, conversation, why)

    def _finding(self, sign: Sign, conversation: Conversation, why: str) -> Finding:
        return about_whole(sign, conversation, self._habits, why)


def _listed(tools: frozenset[str]) -> str:
    return " and ".join(sorted(tools)) or "nothing"


def about_whole(sign: Sign, conversation: Conversation, habits: Habits, why: str) -> Finding:
    """Return a finding that knows no step at fault. It cites the last write, or else the last call or answer."""
    steps = [
        (n, index, step.tool) for n, turn in enumerate(conversation.turns) for index, step in enumerate(turn.tools)
    ]
    writes = [each for each in steps if habits.writes(each[2])]
    turn, step, tool = (writes or steps or [(len(conversation.turns) - 1, 0, "")])[-1]
    return Finding(sign, tool if writes else "no write", why=why, turn=turn, step=step, resume_at=step)
