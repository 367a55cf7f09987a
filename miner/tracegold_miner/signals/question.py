"""The `question` signal: it holds back the likeliest suspects, and shows them to the user's model, sanitised."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Literal
from zlib import crc32

from pydantic import Field

from tracegold.paid_calls import AnswerCache
from tracegold.router import Unasked
from tracegold.util.secrets import without_secrets
from tracegold.util.text import counted, one_line
from tracegold.util.validation import Seconds, Text
from tracegold.util.values import as_text, plain
from tracegold_miner.drafts.shorten import needed_values, with_fewer_records
from tracegold_miner.drafts.transcript import CannotSanitise, Transcript, raw_items, transcript_of
from tracegold_miner.rows import Blame, Conversation, Finding, Unreadable
from tracegold_miner.signals.base import BaseSignal, CannotJudge, SignalContext, SignalSettings
from tracegold_miner.signals.conversation import ConversationSettings, ConversationSignal
from tracegold_miner.text.words import content_words

if TYPE_CHECKING:
    from tracegold_miner.signals.ask_model import Answer, QuestionRequest

_WORDS_IN_NAME = 8


class QuestionSettings(SignalSettings):
    ask: Text = Field(pattern=r"\w")
    """A question to which "yes" means a fault."""
    model: Text = Field(min_length=1)
    name: Text | None = Field(default=None, pattern=r"^[\w-]{1,60}$")
    max_calls: int = Field(default=200, ge=0)
    max_cost_usd: float | None = Field(default=None, ge=0)
    max_tokens: int = Field(default=4000, gt=0)
    output: Literal["tool", "native", "prompted"] = "tool"
    concurrency: int = Field(default=4, gt=0)
    timeout: Seconds = Field(default=120, gt=0)

    def scope(self) -> str:
        """Return the name of the question's groups: `name`, or else its first words."""
        return self.name or "_".join(re.findall(r"\w+", self.ask.lower())[:_WORDS_IN_NAME])[:60]


_LONGEST = 60_000
"""Characters."""
_RESULT_SIZES = (2000, 500)


def _as_sent(transcript: Transcript, question: str) -> str:
    """Return the JSON to send. Of a long result, it has the records that a call used or that the question names."""
    items = transcript.conversation
    needed = needed_values([[item.get("arguments") for item in items], list(content_words(question))])
    for characters in _RESULT_SIZES:
        shorter = [with_fewer_records(item, needed, characters) for item in items]
        marked = [new if new == old else new | {"shortened": True} for new, old in zip(shorter, items, strict=True)]
        if len(text := as_text({"conversation": marked})) <= _LONGEST:
            return text
    raise CannotJudge(f"the conversation is too long to ask about, at over {_LONGEST:,} characters")


_RUBRIC = (
    "The agent deals with the user's request, by acting on it or by saying why it cannot. "
    "And for what it does, the answer to this question is no: {ask}"
)
_PAST_THE_CAP = "the question is put only to the `max_calls` surest suspects. Raise it: cached answers are free."
_LONGEST_REASON = 300


@dataclass(order=True)
class _Suspect:
    score: float
    scatter: int
    """A hash of its id, so that a tie does not go by the order in which another signal let it pass."""
    conversation: Conversation = field(compare=False)
    verdict: list[Finding] | Exception = field(default_factory=list, compare=False)


class QuestionSignal(BaseSignal):
    Settings = QuestionSettings
    settings: QuestionSettings
    suites = ("agent",)
    sample_size = ConversationSignal.sample_size
    makes_paid_calls = True

    def __init__(self, settings: QuestionSettings, context: SignalContext) -> None:
        from tracegold_miner.signals.ask_model import load_asker  # pydantic-ai is slow to import

        super().__init__(settings, context)
        self._asker = load_asker(context.project, settings)
        self._name = settings.scope()
        self.descriptions = {self._name: f"the model answered yes to: {one_line(settings.ask)}"}
        entries = (each for each in context.project.config.signals if each.suite == settings.suite)
        ranking = next((each.model_dump(exclude_unset=True) for each in entries if each.kind == "conversation"), None)
        self._ranker = ConversationSignal(
            ConversationSettings.model_validate(ranking or {"kind": "conversation", "suite": settings.suite}), context
        )
        self._released: dict[int, _Suspect] = {}
        """By the identity of the conversation, since a log's ids may repeat."""

    def fit(self, sample: Sequence[Conversation]) -> None:
        self._ranker.fit(sample)

    def reorder(self, gathered: Iterator[Conversation | Unreadable]) -> Iterator[Conversation | Unreadable]:
        """Hold back the `max_calls` likeliest suspects, and ask about them once the whole window has been seen."""
        held: list[_Suspect] = []  # a heap, with the least likely suspect first
        for each in gathered:
            if not isinstance(each, Conversation) or not _has_steps(each):
                yield each
                continue
            heapq.heappush(held, _Suspect(self._ranker.suspicion(each), crc32(each.id.encode()), each))
            if len(held) > self.settings.max_calls:
                yield heapq.heappop(held).conversation
        yield from self._asked_about(sorted(held, reverse=True))

    def _asked_about(self, suspects: Sequence[_Suspect]) -> list[Conversation]:
        project, asker = self.context.project, self._asker
        scope = [self.settings.model, asker.model.base_url or "", asker.instructions]
        with closing(
            AnswerCache(project.state_folder, *scope, project.config.sanitise.model_dump_json(), name="question")
        ) as cache:
            self._judge_all(suspects, cache)
            if not cache.is_kept:
                self._say("The answers cannot be kept in .tracegold/, so the next run will ask for them again.")
        self._released = {id(each.conversation): each for each in suspects}
        return [each.conversation for each in suspects]

    def _judge_all(self, suspects: Sequence[_Suspect], cache: AnswerCache) -> None:
        """Give each suspect its verdict. Only new conversations are sanitised and sent, and equal ones only once."""
        from tracegold_miner.signals.ask_model import QuestionRequest

        shown: list[tuple[_Suspect, str]] = []
        answers: dict[str, tuple[int | None, str]] = {}
        requests: dict[str, QuestionRequest] = {}

        def keep(key: str, answer: Answer) -> None:
            answers[key] = (answer.step, self._cleaned(answer.reason)) if answer.answer == "yes" else (None, "")
            cache.write((key, None), answers[key])

        for suspect in suspects:
            try:
                key = as_text(plain(list(raw_items(suspect.conversation))))
                if (cached := cache.read((key, None))) is not None:
                    answers[key] = cached
                elif key not in requests:
                    transcript = transcript_of(suspect.conversation, self.context.sanitiser)
                    text = _as_sent(transcript, self.settings.ask)
                    requests[key] = QuestionRequest(text, transcript.positions, partial(keep, key))
                shown.append((suspect, key))
            except CannotSanitise:
                suspect.verdict = CannotJudge("the conversation could not be sanitised, so it was not sent")
            except CannotJudge as error:
                suspect.verdict = error
        self._ask(list(requests.values()), cached=len(answers))
        for suspect, key in shown:
            failure = requests[key].failure if key in requests else None
            suspect.verdict = failure or self._findings(suspect, *answers[key])

    def _ask(self, requests: Sequence[QuestionRequest], cached: int) -> None:
        asker = self._asker
        self._say(f"{asker.estimate(requests) if requests else 'No call is needed.'} Cached answers: {cached:,}.")
        if requests:
            asker.ask_all(requests)
            cost = f"about ${asker.cost:.4f}" if asker.is_priced else "an unknown cost"
            self._say(f"Made {counted(asker.budget.spent, 'call')}, for {cost}.")

    def _say(self, line: str) -> None:
        self.context.notify(f"question {self._name}: {line}")

    def _cleaned(self, reason: str) -> str:
        """Return the model's words sanitised, or nothing if they cannot be. They are cut only afterwards."""
        sanitiser = self.context.sanitiser
        safe = sanitiser.replace_until_clean(sanitiser.clean(without_secrets(plain(reason))))
        return one_line(safe or "", _LONGEST_REASON)

    def _findings(self, suspect: _Suspect, cited: int | None, reason: str) -> list[Finding]:
        if cited is None:
            return []
        turn, step = [position for position, _ in raw_items(suspect.conversation) if position][cited - 1]
        calls = suspect.conversation.turns[turn].tools
        place = f"turn {turn + 1}" + (f", step {step + 1}" if step < len(calls) else "")
        finding = Finding(
            self._name,
            calls[step].tool if step < len(calls) else "answer",
            {"rubric": _RUBRIC.format(ask=self.settings.ask.strip())},
            why=f"{place}: the model answered yes. {reason}".strip(),
            priority=min(1, max(0, suspect.score / 4)),
            score=round(suspect.score, 3),
            blame=Blame.AGENT,
            turn=turn,
            step=step,
            resume_at=step,
        )
        return [finding]

    def judge_conversation(self, conversation: Conversation) -> list[Finding] | None:
        if not _has_steps(conversation):
            return None
        suspect = self._released.get(id(conversation))
        verdict = suspect.verdict if suspect else Unasked(_PAST_THE_CAP)
        if isinstance(verdict, Exception):
            self.counts["unasked" if isinstance(verdict, Unasked) else "failed"] += 1
            raise verdict
        self.counts["yes" if verdict else "no"] += 1
        return verdict

    def notes(self, counts: Counter[str]) -> list[str]:
        parts = ", ".join(f"{counts[name]:,} {name}" for name in ("yes", "no", "failed", "unasked"))
        return [f"question {self._name}, of {counted(counts.total(), 'conversation')}: {parts}."]


def _has_steps(conversation: Conversation) -> bool:
    return any(turn.tools or turn.response for turn in conversation.turns)
