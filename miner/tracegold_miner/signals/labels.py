"""The signals that come from people: `label` and `feedback`."""

from __future__ import annotations

from typing import Any

from tracegold.config.schema import SignalConfig
from tracegold.config.suites import SuiteConfig
from tracegold.util.validation import label_text
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction


class LabelNotInTheSuite(Exception):
    """A person's label is not one of its dimension's."""


class _FromPeople:
    def __init__(self, config: SignalConfig, suite: SuiteConfig) -> None:
        self._config, self._dimensions = config, suite.dimensions
        self._main = config.dimension or next(iter(suite.dimensions))
        self._spellings = {
            name: {label.casefold(): label for label in each.labels} for name, each in suite.dimensions.items()
        }

    def _labels(self, value: Any) -> dict[str, str | None]:
        """By dimension, in the suite's spelling. None for a word that is not a label."""
        given = value if isinstance(value, dict) else {self._main: value}
        return {
            name: self._spellings[name].get(_word(label))
            for name, label in given.items()
            if name in self._dimensions and label not in (None, "")
        }

    def _given_by_person(self, row: Interaction) -> dict[str, str | None]:
        labels = self._labels(row.label)
        if None in labels.values():
            raise LabelNotInTheSuite
        return labels

    def _finding(self, kind: str, category: str, row: Interaction, expected: dict[str, Any], why: str) -> Finding:
        observed = {name: label or "(another label)" for name, label in self._labels(row.prediction).items()}
        is_fault = kind != "confirmed"
        confidence = max(row.confidence or 0, 0) if is_fault else 0
        sureness = confidence if confidence <= 1 else min(confidence / 100, 1)  # some logs keep a percentage
        why += "" if row.confidence is None else f"; the confidence was {row.confidence:.2f}"
        return Finding(
            kind, category, expected, observed, why, priority=sureness, is_fault=is_fault, by_person=bool(expected)
        )


def _word(value: Any) -> str:
    return str(label_text(int(value) if isinstance(value, float) and value.is_integer() else value)).strip().casefold()


class LabelSignal(_FromPeople):
    """A person's label differs from the recorded prediction, in any dimension that applies."""

    def judge(self, row: Interaction) -> list[Finding] | None:
        labels, predicted = self._given_by_person(row), self._labels(row.prediction)
        names = [
            name for name in labels if self._dimensions[name].applies(labels) and self._config.dimension in (None, name)
        ]
        if not names or not (predicted or self._config.agreed):
            return None
        wrong = next((name for name in names if name in predicted and predicted[name] != labels[name]), None)
        if wrong:
            category = f"{labels[wrong]}, taken for {predicted[wrong] or 'another label'}"
            return [self._finding("mislabelled", category, row, labels, "a person labelled it")]
        return (
            [self._finding("confirmed", str(labels[names[0]]), row, labels, "a person labelled it")]
            if self._config.agreed
            else []
        )


class FeedbackSignal(_FromPeople):
    """A person said that the answer was bad. Of two labels the other is right; of more, a reviewer picks."""

    def _is_bad(self, feedback: Any) -> bool | None:
        config, word = self._config, _word(feedback)
        if word in map(_word, config.negative):
            return True
        if word in map(_word, config.positive):
            return False
        try:
            score = float(feedback)
        except (TypeError, ValueError):
            return None
        if (config.below is not None and score < config.below) or (config.above is not None and score > config.above):
            return True
        return None if config.positive or config.negative else False

    def judge(self, row: Interaction) -> list[Finding] | None:
        is_bad = None if row.feedback is None else self._is_bad(row.feedback)
        if is_bad is None:
            return None
        predicted = self._labels(row.prediction)
        answer = predicted.get(self._main)
        if not is_bad:
            wanted = self._config.agreed and answer and None not in predicted.values()
            return [self._finding("confirmed", str(answer), row, predicted, "its feedback was good")] if wanted else []
        others = [label for label in self._dimensions[self._main].labels if label != answer]
        expected = self._given_by_person(row) or ({self._main: others[0]} if answer and len(others) == 1 else {})
        return [self._finding("disliked", answer or self._main, row, expected, "its feedback was bad")]
