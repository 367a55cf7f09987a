"""A ridge classifier that predicts a message's tools from what similar messages got.

It maps a message's vector to its labels, such as the tools that ran. A message in the training set gets its
leave-one-out score, which has a closed form, so its own label does not count towards its prediction.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Sequence
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tracegold_miner.text.embeddings import Embed, Vectors, WordVectors, tokens_of

FEWEST_MESSAGES, FEWEST_FOR_A_LABEL = 50, 5
_RIDGE, _WORDS_RIDGE = 0.5, 1.0
_WORDS_WEIGHT = 0.5
_SURE, _RELIABLE = 0.6, 0.7
Scores = NDArray[np.float32]
"""A row for each message and a column for each label: about the share of like messages that got the label."""


class Example(NamedTuple):
    message: str
    labels: tuple[str, ...]
    row: Any = None
    """Where it came from, for showing it as evidence."""


class Dispute(NamedTuple):
    """Like messages got `label`, and not what this one did."""

    label: str
    margin: float
    """That label's score, less the best score of those that the message got."""


@lru_cache(4096)
def _key(message: str) -> bytes:
    """Messages that differ only in case, digits or punctuation count as one."""
    return blake2b(" ".join(tokens_of(message)).encode(), digest_size=8).digest()


def ridge(vectors: Vectors, targets: Scores, penalty: float) -> tuple[Scores, Scores]:
    """Return the weights, and each row's leave-one-out prediction."""
    used = np.flatnonzero(vectors.any(axis=0))
    inputs = vectors[:, used] if len(used) < vectors.shape[1] else vectors
    inverse = np.linalg.inv(inputs.T @ inputs + penalty * np.eye(len(used), dtype=np.float32))
    weights = np.zeros((vectors.shape[1], targets.shape[1]), np.float32)
    weights[used] = inverse @ (inputs.T @ targets)
    leverage = np.einsum("ij,ij->i", inputs @ inverse, inputs)[:, None]
    return weights, (inputs @ weights[used] - leverage * targets) / (1 - leverage)


class ToolPredictor:
    confirms = False
    """Whether workers will call `confirm`."""

    def __init__(
        self, labels: Sequence[str], examples: list[Example], counts: Scores, rows: Scores, embed: Embed | None
    ) -> None:
        """`examples` has one of each message. It was logged `rows` times, and got each label `counts` times."""
        messages = [example.message for example in examples]
        self.labels, self.size = list(labels), len(messages)
        self.columns = {label: column for column, label in enumerate(labels)}
        self._index = {_key(message): row for row, message in enumerate(messages)}
        self._counts, self._rows = counts.astype(np.float16), rows
        targets = counts / rows[:, None]
        self._words = WordVectors(messages)
        vectors = self._words(messages)
        self._word_weights, held_out = ridge(vectors, targets, _WORDS_RIDGE)
        self._weights: Scores | None = None
        if embed:
            vectors = np.hstack([embed(messages), _WORDS_WEIGHT * vectors])
            self._weights, held_out = ridge(vectors, targets, _RIDGE)
        self._examples, self._vectors = examples, vectors
        self._held_out = held_out.astype(np.float16)
        is_sure = held_out > _SURE
        right = (targets * is_sure).sum(axis=0)
        is_reliable = (right >= 3) & (right >= _RELIABLE * is_sure.sum(axis=0))
        self.reliable = frozenset(label for label, holds in zip(labels, is_reliable, strict=True) if holds)
        """The labels that it may propose: where it was sure of one, the message had usually got it."""

    def __getstate__(self) -> dict[str, Any]:
        """Leave the messages out of what is sent to workers, and their vectors too unless `confirm` needs them."""
        return {**vars(self), "_examples": [], "_vectors": self._vectors if self.confirms else None}

    @classmethod
    def learn(cls, examples: Iterable[Example], embed: Embed | None) -> ToolPredictor | None:
        """Return None where the examples are too few, or nearly all have one label."""
        messages: dict[bytes, Example] = {}
        got: dict[bytes, Counter[str]] = defaultdict(Counter)
        rows = Counter[bytes]()
        for example in examples:
            messages.setdefault(key := _key(example.message), example)
            got[key].update(set(example.labels))
            rows[key] += 1
        spread = Counter(label for each in got.values() for label in each)
        commonest = sorted(spread, key=lambda label: (-spread[label], label))
        known = [label for label in commonest if spread[label] >= FEWEST_FOR_A_LABEL]
        if len(messages) < FEWEST_MESSAGES or len(known) < 2:
            return None
        columns = {label: column for column, label in enumerate(known)}
        counts = np.zeros((len(messages), len(known)), np.float32)
        for row, each in enumerate(got.values()):
            for label in each.keys() & columns.keys():
                counts[row, columns[label]] = each[label]
        return cls(known, list(messages.values()), counts, np.array(list(rows.values()), np.float32), embed)

    def has_seen(self, message: str) -> bool:
        return _key(message) in self._index

    def scores(self, messages: Sequence[str]) -> Scores:
        """Score messages by what other messages got. Unseen ones are scored by their words alone."""
        rows = np.array([self._index.get(_key(message), -1) for message in messages], np.int64)
        scores = self._held_out[rows].astype(np.float32)
        if unseen := [message for message, row in zip(messages, rows, strict=True) if row < 0]:
            scores[rows < 0] = self._words(unseen) @ self._word_weights
        return scores

    def _embed(self, messages: Sequence[str], embed: Embed | None) -> Vectors:
        words = self._words(messages)
        return words if embed is None or self._weights is None else np.hstack([embed(messages), _WORDS_WEIGHT * words])

    def nearest(self, message: str, embed: Embed | None, count: int = 3) -> list[Example]:
        """Return the other short messages that are most like this one, whatever they got."""
        own = self._index.get(_key(message))
        vector = self._embed([message], embed)[0] if own is None else self._vectors[own]
        closest = np.argsort(-(self._vectors @ vector).round(4), kind="stable")[: 10 * count]
        return [self._examples[n] for n in closest if n != own and len(self._examples[n].message) <= 300][:count]

    def confirm(self, examples: Sequence[Example], embed: Embed | None, margin: float) -> list[Dispute | None]:
        """Return each example's dispute, if it reaches `margin` and most of the five nearest messages bear it out."""
        rows = [self._index.get(_key(each.message), -1) for each in examples]
        vectors, scores = self._vectors[rows], self._held_out[rows].astype(np.float32)
        if unseen := [n for n, row in enumerate(rows) if row < 0]:
            vectors[unseen] = self._embed([examples[n].message for n in unseen], embed)
            scores[unseen] = vectors[unseen] @ (self._word_weights if self._weights is None else self._weights)
        disputes = [
            self.dispute(self.with_repeats(own, each), each.labels) for own, each in zip(scores, examples, strict=True)
        ]
        strong = {n: each for n, each in enumerate(disputes) if each and each.margin >= margin}
        confirmed: list[Dispute | None] = [None] * len(examples)
        for (n, dispute), closeness in zip(
            strong.items(), (vectors[list(strong)] @ self._vectors.T).round(4), strict=True
        ):
            nearest = [row for row in np.argsort(-closeness, kind="stable")[:6] if row != rows[n]][:5]
            if np.count_nonzero(self._counts[nearest, self.columns[dispute.label]]) >= 3:
                confirmed[n] = dispute
        return confirmed

    def screen(self, examples: Sequence[Example]) -> list[float | None]:
        """Return how far each example's likeliest other label leads, without embedding. None for a label too rare."""
        scores = self.scores([each.message for each in examples])
        got = np.zeros(scores.shape, bool)
        pairs = [(n, self.columns.get(label, -1)) for n, each in enumerate(examples) for label in each.labels]
        got[[n for n, _ in pairs], [column for _, column in pairs]] = True
        rare = {n for n, column in pairs if column < 0}
        others = np.where(~got & np.isin(self.labels, list(self.reliable)), scores, -1)
        leads = (others.max(axis=1) - np.where(got, scores, -1).max(axis=1)).round(3).tolist()
        return [None if n in rare else lead for n, lead in enumerate(leads)]

    def with_repeats(self, scores: Any, example: Example) -> Any:
        """Mix in what the same message got at other times. Each of those counts as much as all like messages do."""
        row = self._index.get(_key(example.message))
        if row is None or self._rows[row] == 1:
            return scores
        others = self._counts[row].astype(np.float32)
        others[[self.columns[label] for label in example.labels if label in self.columns]] -= 1
        return (scores + np.maximum(others, 0)) / self._rows[row]

    def dispute(self, scores: Any, got: Collection[str], among: Iterable[str] | None = None) -> Dispute | None:
        """Return the likeliest reliable label that a message did not get. None if what it got is too rare to judge."""
        columns, score = self.columns, scores.item
        others = (self.reliable if among is None else self.reliable.intersection(among)).difference(got)
        if not others or not all(map(columns.__contains__, got)):
            return None
        best, label = max([(score(columns[label]), label) for label in others])
        return Dispute(label, round(best - max([score(columns[label]) for label in got]), 3))
