"""Puts the conversation signal's parts together."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pydantic import Field

from tracegold.util.text import counted
from tracegold.util.validation import Texts
from tracegold_miner.model.conversation import Conversation
from tracegold_miner.model.finding import Finding
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.signals.conversation.faults import FaultFinder, Sign
from tracegold_miner.signals.conversation.habits import Habits
from tracegold_miner.signals.conversation.peers import Peers, about_whole
from tracegold_miner.signals.conversation.ranking import FEWEST_OF_EACH, Judged, OutcomeModel, auc, default_score
from tracegold_miner.signals.feedback import FeedbackValues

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
    habits: Habits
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
        Sign.LONG: "longer than most like conversations; no fault is known",
        Sign.UNUSUAL: "other writes than like conversations make; no fault is known",
        Sign.LIKE_FAILURES: "resembles the conversations that are known to have failed; no fault is known",
    }
    _how_it_ranks: str | None = None

    def fit(self, sample: Sequence[Conversation]) -> Learnt:
        habits = Habits(sample, self.settings.write_tools, self.settings.read_tools)
        self.learnt = Learnt(habits, Peers(sample, habits))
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
        faults = list(FaultFinder(self.learnt.habits, self.settings.max_repeats, counts).find(conversation))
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
                about_whole(Sign.LIKE_FAILURES, conversation, self.learnt.habits, "it is like those that failed")
            ]
        once = {(each.kind, each.category): each for each in reversed(findings)}
        return [replace(each, score=round(score, 3), priority=min(1, max(0, score / 4))) for each in once.values()]

    def notes(self, counts: Counter[str]) -> list[str]:
        honest = counts["honest_failures"]
        said = f"{counted(honest, 'call')} failed while the agent said so. That is not its fault, and is not flagged."
        return list(filter(None, [said if honest else None, self._how_it_ranks]))
