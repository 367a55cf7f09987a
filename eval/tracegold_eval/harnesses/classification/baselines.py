"""Two baseline classifiers: the majority label, and keywords."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from tracegold.datasets.cases import Case
from tracegold_eval.metrics.answers import Dimensions


def majority_answer(cases: Sequence[Case], dimensions: Dimensions) -> dict[str, Any]:
    """Return the commonest label of each dimension, among the cases where it applies. The first wins a tie."""
    expectations = [case.expected_output for case in cases if case.expected_output and not case.metadata.get("skip")]
    answer = {}
    for name, dimension in dimensions.items():
        counts = Counter(expected.get(name) for expected in expectations if dimension.applies(expected))
        answer[name] = max(dimension.labels, key=counts.__getitem__)
    return answer


class KeywordClassifier:
    """Gives each dimension the label with the most different whole words in the text. A final * matches any ending.

    With no match, it gives the label that is listed with no keywords, else the abstain label, else none.
    """

    def __init__(self, keywords: Mapping[str, Mapping[str, list[str]]], dimensions: Dimensions) -> None:
        self._dimensions = dimensions
        self._patterns = {
            name: {label: _pattern(words) for label, words in keywords.get(name, {}).items() if words}
            for name in dimensions
        }
        self._fallbacks = {
            name: next((label for label, words in keywords.get(name, {}).items() if not words), dimension.abstain)
            for name, dimension in dimensions.items()
        }

    def __call__(self, text: str) -> dict[str, Any]:
        found = {
            name: {label: {word.lower() for word in pattern.findall(text)} for label, pattern in patterns.items()}
            for name, patterns in self._patterns.items()
        }
        labels = dict(self._fallbacks)
        for name, matches in found.items():
            if any(matches.values()):
                labels[name] = max((len(words), -n, label) for n, (label, words) in enumerate(matches.items()))[2]
        labels = {name: label if self._dimensions[name].applies(labels) else None for name, label in labels.items()}
        agreeing = [word for name, label in labels.items() for word in sorted(found[name].get(label or "", ()))]
        matched = sum(len(words) for name in labels if labels[name] for words in found[name].values())
        reason = f"matched {', '.join(dict.fromkeys(agreeing))}" if agreeing else "no keyword matched"
        return {**labels, "confidence": len(agreeing) / (matched + 1), "reason": reason}


def _pattern(words: Sequence[str]) -> re.Pattern[str]:
    def one(phrase: str) -> str:
        return r"\s+".join(map(re.escape, phrase.rstrip("*").split())) + (r"\w*" if phrase.endswith("*") else "")

    return re.compile(rf"(?<!\w)(?:{'|'.join(map(one, sorted(words, key=len, reverse=True)))})(?!\w)", re.IGNORECASE)
