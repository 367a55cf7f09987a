"""The signals that a person gives: a `label` that differs from the prediction, and `feedback` on a bad answer."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

from pydantic import model_validator

from tracegold.agent.writes import is_known_write
from tracegold.errors import suggest
from tracegold.project import Project
from tracegold.util.validation import Labels, Text, label_text
from tracegold_miner.rows import Conversation, Finding, Interaction
from tracegold_miner.signals.base import BaseSignal, CannotJudge, SignalContext, SignalSettings
from tracegold_miner.text.clauses import clauses


def normalised(value: Any) -> str:
    """Return a label or a feedback value as text that compares equal however the log spelled it."""
    return str(label_text(int(value) if isinstance(value, float) and value.is_integer() else value)).strip().casefold()


def tools_of(row: Interaction) -> list[str]:
    return list(dict.fromkeys(step.tool for step in row.tools))


def named_tools(label: Any) -> list[str] | None:
    """Return the tools that a person's label names, for an agent suite. `none` names no call, and prose gives None."""
    names = [str(name).strip() for name in (label if isinstance(label, list) else str(label or "").split(","))]
    if not all(re.fullmatch(r"[A-Za-z][\w.:/-]{0,79}", name) for name in names):
        return None
    return [name for name in names if name.lower() != "none"]


_LEAVE_TAKING = re.compile(r"\b(?:thank|appreciate|(?:all|what|everything) I (?:need|want))", re.IGNORECASE)
"""Thanks and goodbyes that have the grammar of a request, as "That's all I need" has."""


def _asks(message: str) -> bool:
    return any(each.asks and not _LEAVE_TAKING.search(each.text) for each in clauses(message))


class DimensionSettings(SignalSettings):
    dimension: Text | None = None

    def problem(self, project: Project) -> str | None:
        known = project.config.suites[self.suite].dimensions
        if self.dimension and self.dimension not in known:
            return f"`{self.suite}` has no dimension `{self.dimension}`. {suggest(self.dimension, known)}"
        return None

    def scope(self) -> object:
        return self.dimension


class LabelSettings(DimensionSettings):
    agreed: bool = False


class LabelReader(BaseSignal):
    """The base of the signals that read a row's labels and predictions in a suite's own terms."""

    settings: DimensionSettings
    suites = ("classification", "agent")

    def __init__(self, settings: SignalSettings, context: SignalContext) -> None:
        super().__init__(settings, context)
        self.is_for_agent = self.suite.kind == "agent"
        self.names_come_from_config = not self.is_for_agent

    @property
    def main_dimension(self) -> str:
        return self.settings.dimension or next(iter(self.suite.dimensions))

    @cached_property
    def _spellings(self) -> dict[str, dict[str, str]]:
        return {
            name: {label.casefold(): label for label in each.labels} for name, each in self.suite.dimensions.items()
        }

    def labels(self, value: Any) -> dict[str, str | None]:
        """Return labels by dimension, in the suite's spelling. A word that is not a label gives None."""
        given = value if isinstance(value, dict) else {self.main_dimension: value}
        return {
            name: self._spellings[name].get(normalised(label))
            for name, label in given.items()
            if name in self._spellings and label not in (None, "")
        }

    def given_by_person(self, row: Interaction) -> dict[str, str | None]:
        labels = self.labels(row.label)
        if None in labels.values():
            raise CannotJudge("a person's label is not one of the suite's; add it to the dimension's `labels`")
        return labels

    def finding(
        self, kind: str, category: str, row: Interaction, expected: dict[str, Any], why: str, is_fault: bool = True
    ) -> Finding:
        observed = {name: label or "(another label)" for name, label in self.labels(row.prediction).items()}
        confidence = max(row.confidence or 0, 0) if is_fault else 0
        sureness = confidence if confidence <= 1 else min(confidence / 100, 1)  # some logs keep a percentage
        why += "" if row.confidence is None else f"; the confidence was {row.confidence:.2f}"
        return Finding(
            kind, category, expected, observed, why, priority=sureness, is_fault=is_fault, by_person=bool(expected)
        )

    @staticmethod
    def agent_finding(kind: str, row: Interaction, tools: list[str] | None, why: str, is_fault: bool = True) -> Finding:
        """Return a finding about a whole turn. With no `tools` to expect, the reviewer must say what was right."""
        expected = {} if tools is None else {"tools": tools}
        category = "+".join(tools_of(row)) or "no tool"
        return Finding(kind, category, expected, why=why, is_fault=is_fault, by_person=bool(expected) and is_fault)


class LabelSignal(LabelReader):
    Settings = LabelSettings
    settings: LabelSettings
    descriptions = {"mislabelled": "a person's label differs from the prediction", "confirmed": "a person agreed"}

    def judge(self, row: Interaction) -> list[Finding] | None:
        if self.is_for_agent:
            if (tools := named_tools(row.label)) is None or row.lost_call:
                return None
            is_right = set(tools) <= set(tools_of(row)) if tools else not row.tools
            if is_right and not (self.settings.agreed and tools):
                return []
            kind = "confirmed" if is_right else "mislabelled"
            return [self.agent_finding(kind, row, tools, "a person named the right tools", is_fault=not is_right)]
        labels, predicted, why = self.given_by_person(row), self.labels(row.prediction), "a person labelled it"
        dimensions, agreed = self.suite.dimensions, self.settings.agreed
        names = [
            name for name in labels if dimensions[name].applies(labels) and self.settings.dimension in (None, name)
        ]
        if not names or not (predicted or agreed):
            return None
        wrong = next((name for name in names if name in predicted and predicted[name] != labels[name]), None)
        if wrong:
            category = f"{labels[wrong]}, taken for {predicted[wrong] or 'another label'}"
            return [self.finding("mislabelled", category, row, labels, why)]
        return [self.finding("confirmed", str(labels[names[0]]), row, labels, why, is_fault=False)] if agreed else []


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


_USUAL_OUTCOMES = FeedbackValues(
    kind="",
    suite="",
    negative="false 0 -1 no bad down negative fail failed failure thumbs_down dislike unresolved 👎".split(),
    positive="true 1 yes good up positive pass passed success thumbs_up like resolved 👍".split(),
)


def _ratings(conversation: Conversation) -> list[Any]:
    return [value for turn in conversation.turns for value in (turn.feedback, turn.label) if value is not None]


def outcome_values(conversations: Sequence[Conversation], values: FeedbackValues) -> FeedbackValues:
    """Return `values` if they say what is bad. Otherwise guess: the lower half of a scale, or the usual words."""
    if values.says_what_is_bad:
        return values
    numbers = {number for each in conversations for number in map(values.number, _ratings(each)) if number is not None}
    is_scale = bool(numbers - {-1, 0, 1})
    return FeedbackValues(kind="", suite="", below=(min(numbers) + max(numbers)) / 2) if is_scale else _USUAL_OUTCOMES


def known_outcomes(conversations: Sequence[Conversation], values: FeedbackValues) -> list[tuple[Conversation, bool]]:
    """Return the conversations that have feedback or a label, each with whether it failed."""
    values = outcome_values(conversations, values)
    verdicts = [(each, set(map(values.is_bad, _ratings(each))) - {None}) for each in conversations]
    return [(each, True in found) for each, found in verdicts if found]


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
    descriptions = {"disliked": "the user's feedback was bad", "confirmed": "a person agreed"}

    @property
    def reads_conversations(self) -> bool:
        return self.is_for_agent

    def judge_conversation(self, conversation: Conversation) -> list[Finding] | None:
        turns = conversation.turns
        given = {n: self.settings.is_bad(turn.feedback) for n, turn in enumerate(turns) if turn.feedback is not None}
        if set(given.values()) <= {None}:
            return None
        disliked = [n for n, is_bad in given.items() if is_bad]
        if len(disliked) == len(turns):  # one verdict on the conversation, copied to each of its rows
            disliked = disliked[-1:]
        starts = {self._start(turns[: n + 1]): named_tools(turns[n].label) for n in disliked}
        findings = [self._disliked(turns, start, tools) for start, tools in starts.items()]
        liked = [n for n, is_bad in given.items() if is_bad is False and turns[n].tools and self.settings.agreed]
        for n in (n for n in liked if n not in starts):
            confirmed = self.agent_finding("confirmed", turns[n], tools_of(turns[n]), "its feedback was good", False)
            findings.append(replace(confirmed, turn=n))
        return findings

    def _start(self, turns: Sequence[Interaction]) -> int:
        """Return the last turn with a call or a request. A verdict often comes only after "Thanks, bye"."""
        if named_tools(turns[-1].label) is not None:  # the label is about this very turn
            return len(turns) - 1
        asking = (n for n, turn in enumerate(turns) if turn.tools or _asks(turn.message))
        return max(asking, default=0)

    def _disliked(self, turns: Sequence[Interaction], start: int, tools: list[str] | None) -> Finding:
        """Resume before the turn's last write. No step is known to be wrong, so none is cited."""
        finding = self.agent_finding("disliked", turns[start], tools, "its feedback was bad")
        steps = turns[start].tools if tools is None else ()
        writes = [n for n, step in enumerate(steps) if is_known_write(step.tool, self.suite.write_tools)]
        return replace(finding, turn=start, resume_at=max(writes, default=0))

    def judge(self, row: Interaction) -> list[Finding] | None:
        is_bad = None if row.feedback is None else self.settings.is_bad(row.feedback)
        if is_bad is None:
            return None
        predicted, main = self.labels(row.prediction), self.main_dimension
        answer = predicted.get(main)
        if not is_bad:
            if self.settings.agreed and answer and None not in predicted.values():
                return [self.finding("confirmed", answer, row, predicted, "its feedback was good", is_fault=False)]
            return []
        others = [label for label in self.suite.dimensions[main].labels if label != answer]
        expected = self.given_by_person(row) or ({main: others[0]} if answer and len(others) == 1 else {})
        return [self.finding("disliked", answer or main, row, expected, "its feedback was bad")]
