"""The `feedback` signal: a person said that the answer was bad."""

from __future__ import annotations

from typing import Any, Self

from pydantic import model_validator

from tracegold.util.validation import Labels
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import SignalSettings
from tracegold_miner.signals.label import LabelReader, LabelSettings, named_tools, normalised, tools_of


class FeedbackValues(SignalSettings):
    """Which values of a row's feedback are bad."""

    negative: Labels = []
    positive: Labels = []
    below: float | None = None
    above: float | None = None

    @property
    def says_what_is_bad(self) -> bool:
        return bool(self.negative) or self.below is not None or self.above is not None

    @staticmethod
    def number(feedback: Any) -> float | None:
        try:
            return float(feedback)
        except (TypeError, ValueError):
            return None

    def is_bad(self, feedback: Any) -> bool | None:
        """Return None for feedback that is neither good nor bad by these settings."""
        if normalised(feedback) in map(normalised, self.negative):
            return True
        if normalised(feedback) in map(normalised, self.positive):
            return False
        if (score := self.number(feedback)) is None:
            return None
        if (self.below is not None and score < self.below) or (self.above is not None and score > self.above):
            return True
        return None if self.positive or self.negative else False


class FeedbackSettings(FeedbackValues, LabelSettings):
    @model_validator(mode="after")
    def _has_a_rule(self) -> Self:
        if not self.says_what_is_bad:
            raise ValueError("say which feedback is bad, with `negative: [down]`, `below: 3` or `above: 0.5`")
        return self


class FeedbackSignal(LabelReader):
    """Of two labels, the other one is proposed. Of more, a reviewer picks."""

    Settings = FeedbackSettings
    settings: FeedbackSettings
    descriptions = {"disliked": "the feedback was bad", "confirmed": "a person agreed"}

    def judge(self, row: Interaction) -> list[Finding] | None:
        is_bad = None if row.feedback is None else self.settings.is_bad(row.feedback)
        if is_bad is None:
            return None
        if self.is_for_agent:
            if is_bad:
                return [self.agent_finding("disliked", row, named_tools(row.label), "its feedback was bad")]
            wanted = self.settings.agreed and row.tools
            return (
                [self.agent_finding("confirmed", row, tools_of(row), "its feedback was good", False)] if wanted else []
            )
        predicted, main = self.labels(row.prediction), self.main_dimension
        answer = predicted.get(main)
        if not is_bad:
            if self.settings.agreed and answer and None not in predicted.values():
                return [self.finding("confirmed", answer, row, predicted, "its feedback was good", is_fault=False)]
            return []
        others = [label for label in self.suite.dimensions[main].labels if label != answer]
        expected = self.given_by_person(row) or ({main: others[0]} if answer and len(others) == 1 else {})
        return [self.finding("disliked", answer or main, row, expected, "its feedback was bad")]
