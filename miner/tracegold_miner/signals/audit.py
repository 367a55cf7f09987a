"""The `audit` and `question` signals: a model, or the user's function, reads sanitised conversations for mistakes."""

from __future__ import annotations

import heapq
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import takewhile
from typing import TYPE_CHECKING, ClassVar, Literal

from pydantic import Field

from tracegold.paid_calls import AnswerCache
from tracegold.project import Project
from tracegold.router import Unasked
from tracegold.util import files
from tracegold.util.secrets import without_secrets
from tracegold.util.text import counted, one_line
from tracegold.util.validation import Seconds, Text
from tracegold.util.values import as_text, digest, plain
from tracegold_miner.drafts.readings import Reading, quotes_instructions, verify
from tracegold_miner.drafts.transcript import CannotSanitise, Transcript, raw_items, transcript_of
from tracegold_miner.grouping.readings import category_of, kind_of, quoted_sentence
from tracegold_miner.grouping.trust import feedback_values
from tracegold_miner.rows import Blame, Conversation, Finding, Unreadable
from tracegold_miner.signals.base import BaseSignal, CannotJudge, Read, SignalContext, SignalSettings
from tracegold_miner.signals.conversation import ConversationSettings, ConversationSignal
from tracegold_miner.signals.labels import known_outcomes, outcome_values
from tracegold_miner.signals.readers import UNUSABLE, FunctionReader, ReadRequest

if TYPE_CHECKING:
    from tracegold_miner.signals.ask_model import Asker

_WORDS_IN_NAME, _LONGEST_CAUSE = 8, 200
_PAST_THE_CAP = "only `max_calls` conversations are read. Raise it: cached answers are free."
_TOO_LONG = "a conversation of over `max_characters` is not read. Raise it, if the model can take more."
_COUNTED_AS = ("with a mistake", "sound", "unsure", "dropped", "failed", "too long", "unasked")


class AuditSettings(SignalSettings):
    model: Text | None = Field(default=None, min_length=1)
    reader: Text | None = Field(default=None, min_length=1)
    policy: Text | None = Field(default=None, min_length=1)
    """A file that stands for the agent's system prompt."""
    min_confidence: float = Field(default=0.7, ge=0, le=1)
    random_share: float = Field(default=0.25, ge=0, le=1)
    """The part of `max_calls` that goes to conversations drawn at random."""
    max_calls: int = Field(default=200, ge=0)
    max_cost_usd: float | None = Field(default=None, ge=0)
    max_characters: int = Field(default=200_000, gt=0)
    max_tokens: int = Field(default=8000, gt=0)
    output: Literal["tool", "native", "prompted"] = "tool"
    concurrency: int = Field(default=4, gt=0)
    timeout: Seconds = Field(default=120, gt=0)

    def problem(self, project: Project) -> str | None:
        if bool(self.model) == bool(self.reader):
            return "say who reads the conversations: either `model: provider:name` or `reader: module:function`."
        if self.reader and self.max_cost_usd is not None:
            return "what a `reader` spends is unknown, so `max_cost_usd` cannot be kept. Use `max_calls` alone."
        return None


class QuestionSettings(AuditSettings):
    ask: Text = Field(pattern=r"\w")
    """A question to which "yes" means a fault."""
    name: Text | None = Field(default=None, pattern=r"^[\w-]{1,60}$")

    def scope(self) -> str:
        """Return the name of the question's groups: `name`, or else its first words."""
        return self.name or "_".join(re.findall(r"\w+", self.ask.lower())[:_WORDS_IN_NAME])[:60]


def policy_of(project: Project) -> str | None:
    """Return the text of the first `policy` among the signals, for a command that shows a transcript."""
    paths = (getattr(entry, "policy", None) for entry in project.config.signals)
    return next((files.read_text(project.path(path)) for path in paths if path), None)


@dataclass(order=True)
class _Chosen:
    suspicion: tuple[bool, float]
    """Whether it was disliked, and its score by the signs and by its length."""
    lot: int
    """A hash of its id. The highest are the random share, whatever the order of the log."""
    conversation: Conversation = field(compare=False)
    counted_as: str = field(default="unasked", compare=False)
    verdict: list[Finding] | Exception = field(default_factory=list, compare=False)


class AuditSignal(BaseSignal):
    Settings: ClassVar[type[AuditSettings]] = AuditSettings
    settings: AuditSettings
    suites = ("agent",)
    sample_size = ConversationSignal.sample_size
    makes_paid_calls = True

    def __init__(self, settings: AuditSettings, context: SignalContext) -> None:
        super().__init__(settings, context)
        project = context.project
        question = settings.ask if isinstance(settings, QuestionSettings) else None
        self._title = f"question {settings.scope()}" if question else settings.kind
        if question:
            self.descriptions = {str(settings.scope()): f"the model answered yes to: {one_line(question)}"}
        self._policy = files.read_text(project.path(settings.policy)) if settings.policy else None
        self._reader: FunctionReader | Asker
        if settings.reader:
            self._reader = FunctionReader(project, settings, question)
        else:
            from tracegold_miner.signals import ask_model  # pydantic-ai is slow to import

            self._reader = ask_model.Asker(project, settings, question)
        entries = (each for each in project.config.signals if each.suite == settings.suite)
        ranking = next((each.model_dump(exclude_unset=True) for each in entries if each.kind == "conversation"), None)
        self._ranker = ConversationSignal(
            ConversationSettings.model_validate(ranking or {"kind": "conversation", "suite": settings.suite}), context
        )
        self._outcome_values = feedback_values(self)
        self._log_tools: dict[str, set[str]] = {}
        """The arguments of each tool in the log. The call that was due may be one that its conversation never made."""
        self._chosen: dict[int, _Chosen] = {}
        """By the identity of the conversation, since a log's ids may repeat."""

    def fit(self, sample: Sequence[Conversation]) -> None:
        self._ranker.fit(sample)
        self._outcome_values = outcome_values(sample, self._outcome_values)
        for step in (step for each in sample for turn in each.turns for step in turn.tools if not step.error):
            names = step.arguments if isinstance(step.arguments, dict) else ()
            self._log_tools.setdefault(step.tool, set()).update(names)

    def reorder(self, gathered: Iterator[Conversation | Unreadable]) -> Iterator[Conversation | Unreadable]:
        """Hold back a random share and the likeliest suspects, and read them once the whole window has been seen."""
        most_drawn = int(self.settings.max_calls * self.settings.random_share)
        drawn: list[tuple[int, _Chosen]] = []  # both are heaps, with the first to be let go on top
        suspects: list[_Chosen] = []
        holds_all = True
        for each in gathered:
            if not isinstance(each, Conversation) or not _has_steps(each) or self._is_too_long(each):
                yield each
                continue
            is_disliked = any(failed for _, failed in known_outcomes([each], self._outcome_values))
            chosen = _Chosen((is_disliked, self._ranker.suspicion(each)), int(digest(each.id), 16), each)
            heapq.heappush(drawn, (chosen.lot, chosen))
            if len(drawn) > most_drawn:
                heapq.heappush(suspects, heapq.heappop(drawn)[1])
            if len(drawn) + len(suspects) > self.settings.max_calls:
                holds_all = False
                yield heapq.heappop(suspects).conversation

        at_random = [chosen for _, chosen in sorted(drawn, reverse=True)]
        in_order = _interleaved(sorted(suspects + at_random, reverse=True), at_random)
        self._read_all(in_order)
        if holds_all:
            at_random = sorted(in_order, key=lambda each: -each.lot)
        # Where a cap stopped the reading, only the lots before the first unread one are a fair sample.
        fair = {id(each) for each in takewhile(lambda each: each.counted_as != "unasked", at_random)}
        for chosen in in_order:
            # A dropped reading does not show that its conversation is sound.
            is_fair = id(chosen) in fair and chosen.counted_as != "dropped"
            self._chosen[id(chosen.conversation)] = chosen
            if not isinstance(chosen.verdict, Exception):
                chosen.verdict = [replace(each, in_random_share=is_fair) for each in chosen.verdict]
                self.read.append(Read(chosen.conversation, is_fair, chosen.verdict))
            yield chosen.conversation

    def _is_too_long(self, conversation: Conversation) -> bool:
        return conversation.size > self.settings.max_characters

    def _read_all(self, in_order: Sequence[_Chosen]) -> None:
        """Give each its verdict. A transcript that has been read before, tonight or earlier, is not read again."""
        shown: list[tuple[_Chosen, Transcript, str]] = []
        requests: dict[str, ReadRequest] = {}
        with closing(AnswerCache(self.context.project.state_folder, *self._reader.scope, name="audit")) as cache:
            for chosen in in_order:
                # Sanitising is slow, so a sound conversation is also known by its raw text. A reading cannot be, since
                # it is written in stand-ins.
                if cache.read((self._raw_key(chosen.conversation), None)) == {}:
                    chosen.counted_as = "sound"
                    continue
                try:
                    transcript = transcript_of(chosen.conversation, self.context.sanitiser, policy=self._policy)
                    key = as_text(transcript.to_dict())
                except CannotSanitise:
                    chosen.counted_as = "failed"
                    chosen.verdict = CannotJudge("the conversation could not be sanitised, so it was not sent")
                    continue
                shown.append((chosen, transcript, key))
                if cache.read((key, None)) is None:
                    keep = partial(_keep, cache, key, transcript)
                    requests[key] = ReadRequest(transcript, partial(self._objection, transcript), keep)
            known_sound = sum(chosen.counted_as == "sound" for chosen in in_order)
            self._send(list(requests.values()), cached=known_sound + sum(key not in requests for _, _, key in shown))
            for chosen, transcript, key in shown:
                if failure := requests[key].failure if key in requests else None:
                    chosen.counted_as, chosen.verdict = "unasked" if isinstance(failure, Unasked) else "failed", failure
                else:
                    chosen.counted_as, chosen.verdict = self._verdict(transcript, cache.read((key, None)))
                if chosen.counted_as == "sound":
                    cache.write((self._raw_key(chosen.conversation), None), {})
            if not cache.is_kept:
                self._say("The answers cannot be kept in .tracegold/, so the next run will ask for them again.")

    def _raw_key(self, conversation: Conversation) -> str:
        sanitising = self.context.project.config.sanitise.model_dump_json()
        return as_text(plain([list(raw_items(conversation)), list(conversation.setup), self._policy, sanitising]))

    def _send(self, requests: Sequence[ReadRequest], cached: int) -> None:
        coming = self._reader.estimate(requests) if requests else "No call is needed."
        self._say(f"{coming} Cached answers: {cached:,}.")
        if requests and (spent := self._reader.read_all(requests)):
            self._say(spent)
        failures = [each.failure for each in requests if isinstance(each.failure, CannotJudge)]
        read = cached + sum(each.failure is None for each in requests)
        if len(failures) > read:
            place = ("signals", self.settings._index, "reader" if self.settings.reader else "model")
            problem = (
                f"{failures[0]}. It failed on {len(failures):,} of {counted(len(failures) + read, 'conversation')}."
            )
            raise self.context.project.error(place, problem)
        reasons = [each.dropped_because for each in requests if each.dropped_because]
        if reasons and not self.context.counts_only:
            self._say(f"Why the first dropped answer did not hold: {one_line(reasons[0], _LONGEST_CAUSE)}")

    def _say(self, line: str) -> None:
        self.context.notify(f"{self._title}: {line}")

    def _objection(self, transcript: Transcript, reading: Reading) -> str | None:
        """Return why a reading does not hold. One that is too unsure to be drafted is not worth a second call."""
        if reading.confidence < self.settings.min_confidence:
            return None
        if problem := verify(transcript, reading, self.suite.write_tools, self._log_tools):
            return problem
        if "rubric" in reading.expected_output and "tool" in transcript.conversation[transcript.index_of(reading.step)]:
            return "a rubric is for a fault in words alone, and this step is a call. Allow or forbid calls instead"
        return None

    def _verdict(self, transcript: Transcript, stored: object) -> tuple[str, list[Finding]]:
        """Return how a cached answer is counted, and its finding if it has one."""
        if not stored:
            return "sound", []
        reading = Reading.model_validate(stored)
        if reading.confidence < self.settings.min_confidence:
            return "unsure", []
        if self._objection(transcript, reading):
            return "dropped", []
        # A rubric needs a judge, so it goes wherever the other checks catch the mistake.
        checks = {key: value for key, value in reading.expected_output.items() if key != "rubric"}
        needs_rubric = self._objection(transcript, reading.model_copy(update={"expected_output": checks}))
        reading = reading if needs_rubric else reading.model_copy(update={"expected_output": checks})
        return "with a mistake", [self._finding(transcript, reading)]

    def _finding(self, transcript: Transcript, reading: Reading) -> Finding:
        turn, step = transcript.positions[reading.step]
        if question := self.settings.scope():  # the question is its own rule
            called = transcript.conversation[transcript.index_of(reading.step)].get("tool")
            rule, kind, category = None, str(question), called or "answer"
        else:
            rule = quoted_sentence(reading.rule, transcript.instructions)
            kind, category = kind_of(rule), category_of(reading, transcript)
        return Finding(
            kind,
            category,
            reading.expected_output,
            why=reading.cause,
            priority=reading.confidence,
            score=reading.confidence,
            blame=Blame.AGENT,
            turn=turn,
            step=step,
            resume_at=step,
            cause=reading.cause,
            rule=rule,
            transcript=transcript,
        )

    def judge_conversation(self, conversation: Conversation) -> list[Finding] | None:
        if not _has_steps(conversation):
            return None
        chosen = self._chosen.get(id(conversation))
        if chosen is None:
            is_too_long = self._is_too_long(conversation)
            self.counts["too long" if is_too_long else "unasked"] += 1
            raise Unasked(_TOO_LONG if is_too_long else _PAST_THE_CAP)
        self.counts[chosen.counted_as] += 1
        if isinstance(chosen.verdict, Exception):
            raise chosen.verdict
        return chosen.verdict

    def notes(self, counts: Counter[str]) -> list[str]:
        words = {"dropped": "dropped because the reading did not hold"}
        parts = ", ".join(f"{counts[name]:,} {words.get(name, name)}" for name in _COUNTED_AS if counts[name])
        return [f"{self._title}, of {counted(counts.total(), 'conversation')}: {parts}."] if parts else []


class QuestionSignal(AuditSignal):
    """An audit for the one mistake that `ask` names."""

    Settings = QuestionSettings


def _has_steps(conversation: Conversation) -> bool:
    return any(turn.tools or turn.response for turn in conversation.turns)


def _interleaved(*lists: Sequence[_Chosen]) -> list[_Chosen]:
    """Merge lists evenly and without repeats, so that each has had its share when a cap stops the reading."""
    placed = [((index + 1) / len(each), chosen) for each in lists for index, chosen in enumerate(each)]
    return list({id(chosen): chosen for _, chosen in sorted(placed, key=lambda pair: pair[0])}.values())


def _keep(cache: AnswerCache, key: str, transcript: Transcript, reading: Reading | None) -> None:
    """Cache a reading once its words are sanitised, or `{}` for a sound conversation."""
    if reading is None:
        cache.write((key, None), {})
        return
    said = plain({"cause": without_secrets(reading.cause), "expected_output": reading.expected_output})
    # Beside their conversation, its stand-ins are seen for what they are.
    clean = transcript.sanitiser.replace_until_clean({"conversation": transcript.conversation, "said": said})
    if clean is None or not quotes_instructions(transcript, reading):
        kept = UNUSABLE.model_copy(update={"confidence": reading.confidence})
    else:
        kept = reading.model_copy(update=clean["said"] | {"cause": one_line(clean["said"]["cause"], _LONGEST_CAUSE)})
    cache.write((key, None), kept.model_dump())
