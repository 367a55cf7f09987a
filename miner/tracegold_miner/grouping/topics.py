"""Groups messages by what they mean, and finds the kinds of request that no case resembles."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from tracegold_miner.rows import Finding, FlaggedRow, Interaction
from tracegold_miner.sanitise.asides import shown_message
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.text.embeddings import Embed, Vectors, WordVectors, tokens_of, unit_length
from tracegold_miner.text.words import words

_APART, _APART_BY_WORDS = 0.8, 0.9
"""The mean cosine distance at which two clusters stay apart."""
_CLOSE, _CLOSE_BY_WORDS = 0.5, 0.3
"""The cosine similarity from which two messages count as alike."""
_IN_ENOUGH = 0.2
_SEPARATE = 0.7
"""Two halves of a cluster are two topics if they are at most this close, relative to how close each is within."""


def _content(text: str) -> set[str]:
    return {word for word in tokens_of(text) if len(word) > 2 or not word.isascii()} - words("function")


class Topics:
    def __init__(self, embed: Embed | None, ordinary: Sequence[str]) -> None:
        """`ordinary` are messages from all over the log, against which a cause's words stand out."""
        self._embed, self._ordinary = embed, ordinary
        self.close = _CLOSE if embed else _CLOSE_BY_WORDS

    @cached_property
    def _spread(self) -> Counter[str]:
        return Counter(word for text in self._ordinary for word in _content(text))

    def vectors(self, texts: Sequence[str]) -> Vectors:
        """Embed texts. Only vectors from one call can be compared."""
        if self._embed:
            return self._embed(texts)
        bare = [" ".join(sorted(_content(text))) for text in texts]
        return WordVectors([*bare, *[""] * 4 * len(bare)])(bare)  # so that a word which most of them have still counts

    def clusters(self, vectors: Vectors) -> list[list[int]]:
        """Return the indexes of each average-linkage cluster, largest first."""
        if len(vectors) < 2:
            return [list(range(len(vectors)))]
        from scipy.cluster.hierarchy import fcluster, linkage

        distances = np.maximum(1 - (vectors @ vectors.T).round(4), 0)[np.triu_indices(len(vectors), 1)]
        numbers = fcluster(linkage(distances, "average"), _APART if self._embed else _APART_BY_WORDS, "distance")
        members = [each for number in np.unique(numbers) for each in _split(vectors, np.flatnonzero(numbers == number))]
        return sorted(members, key=lambda each: (-len(each), each[0]))

    def public_words(self, entries: Sequence[FlaggedRow], safe: SafeToShow) -> tuple[str, ...]:
        """Return up to three words that set these rows apart, and that may be shown."""
        public: list[str] = []
        for word in self._distinguishing_words(entry.message for entry in entries):
            if len(public) == 3:
                break
            rows = having(word, entries)
            is_in_a_request = any(word in _content(shown_message(entry)) for entry in rows[:5])
            if is_in_a_request and safe.is_public(word, rows):
                public.append(word)
        return tuple(public)

    def _distinguishing_words(self, texts: Iterable[str]) -> list[str]:
        """Return words that many of the texts have and few other messages do, the most telling first."""
        bags = [_content(text) for text in set(texts)]
        counts = Counter(word for bag in bags for word in bag)
        tf_idf = {
            word: count * math.log((len(self._ordinary) + 10) / (self._spread[word] + 1))
            for word, count in counts.items()
            if count >= max(2, _IN_ENOUGH * len(bags))
        }
        return sorted(tf_idf, key=lambda word: (-tf_idf[word], word))[:6]


def having(word: str, entries: Sequence[FlaggedRow]) -> list[FlaggedRow]:
    return [entry for entry in entries if word in tokens_of(entry.message)]


def _split(vectors: Vectors, members: NDArray[np.intp]) -> list[list[int]]:
    """Separate two tight topics that one distance for all clusters has joined, such as taxis and traffic."""
    from scipy.cluster.hierarchy import fcluster, linkage

    if len(members) >= 12:
        sides = fcluster(linkage(vectors[members], "ward"), 2, "maxclust")
        halves = [members[sides == 1], members[sides == 2]]
        if min(map(len, halves)) >= max(5, len(members) / 5):
            sums = [vectors[half].sum(axis=0) for half in halves]
            within = [
                (total @ total - len(half)) / (len(half) * (len(half) - 1))
                for total, half in zip(sums, halves, strict=True)
            ]
            if sums[0] @ sums[1] / (len(halves[0]) * len(halves[1])) < _SEPARATE * min(within):
                return [each for half in halves for each in _split(vectors, half)]
    return [members.tolist()]


def closeness_to(members: Vectors, others: Vectors) -> Vectors:
    """Return each of `others`' cosine similarity to the centre of `members`."""
    closeness: Vectors = others @ unit_length(members.mean(axis=0, keepdims=True))[0]
    return closeness


_MOST_GAPS, _SMALLEST_SHARE, _FEWEST, _BLOCK = 10, 0.005, 3, 2000
_MOSTLY = 0.8


@dataclass
class Gap:
    """All of it may be shown."""

    share: float
    """Of the rows that were compared."""
    about: tuple[str, ...]
    example: str | None = None


def find_gaps(rows: Sequence[Interaction], cases: Sequence[str], topics: Topics, safe: SafeToShow) -> list[Gap]:
    """Cluster a sample by meaning, and return the clusters in which hardly a row is close to any case's text."""
    if not rows:
        return []
    vectors = topics.vectors([*(row.message for row in rows), *cases])
    of_rows, closest = vectors[: len(rows)], np.zeros(len(rows), np.float32)
    for start in range(len(rows), len(vectors), _BLOCK):
        closest = np.maximum(closest, (of_rows @ vectors[start : start + _BLOCK].T).max(axis=1))
    found: list[tuple[Gap, FlaggedRow]] = []
    for members in topics.clusters(of_rows):
        is_large = len(members) >= max(_FEWEST, _SMALLEST_SHARE * len(rows))
        if is_large and len(found) < _MOST_GAPS and (closest[members] < topics.close).mean() >= _MOSTLY:
            entries = [
                FlaggedRow(n, rows[n].id, rows[n].message, rows[n], Finding("", ""), None, 0, ()) for n in members
            ]
            if about := topics.public_words(entries, safe):
                typical = entries[int(closeness_to(of_rows[members], of_rows[members]).round(4).argmax())]
                found.append((Gap(round(len(members) / len(rows), 4), about), typical))
    for (gap, _), example in zip(found, safe.examples([entry for _, entry in found]), strict=True):
        gap.example = example
    return [gap for gap, _ in found]
