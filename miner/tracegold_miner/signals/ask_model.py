"""Has a model read many conversations, in order, and within the caps on calls and cost."""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Sequence
from typing import Any

import pydantic_ai
from pydantic import BaseModel, Field
from pydantic_ai import Agent, NativeOutput, PromptedOutput, ToolOutput
from pydantic_ai.exceptions import ModelHTTPError, UnexpectedModelBehavior, UsageLimitExceeded
from pydantic_ai.messages import CachePoint
from pydantic_ai.usage import RequestUsage, RunUsage, UsageLimits

from tracegold.errors import ServiceError
from tracegold.project import Project
from tracegold.router import Unasked
from tracegold.usercode.calling import call_many
from tracegold.util.text import counted
from tracegold.util.values import as_text
from tracegold_eval.models.keys import bad_key
from tracegold_eval.models.requests import is_unbilled, load_model, wait_before_retry
from tracegold_eval.models.spending import Target
from tracegold_eval.plan import LacksKeys
from tracegold_miner.drafts.readings import Reading
from tracegold_miner.signals.audit import AuditSettings
from tracegold_miner.signals.audit_prompt import SENT_BACK, prompt_for
from tracegold_miner.signals.base import CannotJudge
from tracegold_miner.signals.readers import ReadRequest

_BYTES_A_TOKEN, _USUAL_FRAMING_TOKENS, _USUAL_ANSWER_TOKENS = 3.5, 250, 400
"""Guesses, for the estimate only."""
_MOST_FAILURES_IN_A_ROW = 20


class Answer(BaseModel):
    """Your reading of the conversation."""

    analysis: str = ""
    step: int | None
    confidence: float = Field(ge=0, le=1)
    cause: str | None = None
    rule: str | None = None
    expected_output: dict[str, Any] | None = None

    def reading(self) -> Reading | None:
        # The analysis only helps the model to think. It retells the conversation, so it is not kept.
        return Reading(**self.model_dump(exclude={"analysis"}, exclude_none=True)) if self.step else None


def _message(request: ReadRequest) -> list[str]:
    """Return the message's parts. The first is the same for all of an agent's conversations."""
    transcript = request.transcript
    setup = as_text({"instructions": transcript.instructions, "tools": transcript.tools})
    items = ",\n".join(map(as_text, transcript.conversation))
    return [setup, f'{{"conversation": [\n{items}\n]}}', *filter(None, [request.sent_back])]


class Asker:
    """Counts calls and cost for as long as it lives. Every request that is sent counts, also a retry."""

    def __init__(self, project: Project, settings: AuditSettings, question: str | None) -> None:
        """Set up the signal's model. A missing key, or a cap that cannot be kept, is an error in the config."""
        place = ("signals", settings._index)
        try:
            model = load_model(project, settings.model or "", (*place, "model"))
        except LacksKeys as lack:
            raise project.error((*place, "model"), f"the model {lack}.") from None
        pydantic_ai.BANNER_ENABLED = False  # the banner comes with a request for pydantic-ai's latest version
        self.model, self._settings = model, settings
        self.instructions = prompt_for(question)
        self.scope = [settings.model or "", model.base_url or "", self.instructions]
        wrapper: Any = {"tool": ToolOutput, "native": NativeOutput, "prompted": PromptedOutput}[settings.output]
        self._agent: Agent[None, Answer] = Agent(
            self.model,
            name=settings.kind,
            instructions=self.instructions,
            output_type=wrapper(Answer),
            retries=0,
            model_settings={"max_tokens": settings.max_tokens, "max_retries": 0},
        )
        self._agent.instrument = False  # the user's code may have called `Agent.instrument_all`
        self.calls, self.cost = 0, 0.0
        self._failures_in_a_row = 0
        self._target = Target(model.model_id, settings.max_tokens, model.base_url)
        self.is_priced = self._target.worst_price(0) is not None
        if settings.max_cost_usd is not None and not self.is_priced:
            problem = f"the price of {settings.model} is unknown, so this cap cannot be kept. Use `max_calls` alone."
            raise project.error((*place, "max_cost_usd"), problem)

    def _bytes(self, request: ReadRequest) -> int:
        return len("".join([self.instructions, *_message(request)]).encode())

    def _most_cost(self, request: ReadRequest) -> float:
        return self._target.worst_price(self._bytes(request)) or 0

    def estimate(self, requests: Sequence[ReadRequest]) -> str:
        """Return a sentence on what the requests should cost."""
        read = [self._bytes(each) / _BYTES_A_TOKEN + _USUAL_FRAMING_TOKENS for each in requests]
        said = f"{counted(len(requests), 'call')} to {self._settings.model}, with about {sum(read):,.0f} input tokens"
        if not self.is_priced:
            return f"{said}. Its price is unknown."
        written = min(_USUAL_ANSWER_TOKENS, self._settings.max_tokens)
        usages = (RequestUsage(input_tokens=round(each), output_tokens=written) for each in read)
        cost = sum(self._target.price(usage) or 0 for usage in usages)
        cap = self._settings.max_cost_usd
        limit = "`max_cost_usd` sets a limit." if cap is None else f"`max_cost_usd` stops them at ${cap:g}."
        return f"{said}: about ${cost:.4f}, and more if the model reasons at length. {limit}"

    def read_all(self, requests: Sequence[ReadRequest]) -> str:
        """Give each request its answer or its `failure`. Raises ServiceError where no call could work."""
        asyncio.run(self._ask_all(deque(requests)))
        cost = f"about ${self.cost:.4f}" if self.is_priced else "an unknown cost"
        return f"Made {counted(self.calls, 'call')}, for {cost}."

    async def _ask_all(self, waiting: deque[ReadRequest]) -> None:
        """Ask in rounds, so that which requests fit under a cap does not depend on which answer comes first."""
        async with self.model:
            while waiting:
                chosen: list[ReadRequest] = []
                while waiting and len(chosen) < self._settings.concurrency and not self._limit([*chosen, waiting[0]]):
                    chosen.append(waiting.popleft())
                if not chosen:
                    unasked = Unasked(self._limit([waiting[0]]))
                    for request in waiting:
                        request.failure = request.failure or unasked
                    return
                self.calls += len(chosen)
                waits = await call_many(self._ask, chosen, self._settings.concurrency)
                has_answer = any(request.failure is None for request in chosen)
                self._failures_in_a_row = 0 if has_answer else self._failures_in_a_row + len(chosen)
                again = {request: wait for request, wait in zip(chosen, waits, strict=True) if wait is not None}
                waiting.extendleft(reversed(again))
                if again and not self._limit([waiting[0]]):
                    await asyncio.sleep(max(again.values()))

    def _limit(self, requests: Sequence[ReadRequest]) -> str | None:
        """Return why these requests may not all be sent, or None if they may."""
        cap = self._settings.max_cost_usd
        if self._failures_in_a_row >= _MOST_FAILURES_IN_A_ROW:
            return f"the model was given up after {_MOST_FAILURES_IN_A_ROW} calls in a row had failed. Mine again."
        if self.calls + len(requests) > self._settings.max_calls:
            return "retries and readings that were sent back used up `max_calls`. Mine again: cached answers are free."
        if cap is not None and self.cost + sum(map(self._most_cost, requests)) > cap:
            return "one more call could pass `max_cost_usd`. Raise it: cached answers are free."
        return None

    async def _ask(self, request: ReadRequest) -> float | None:
        """Make one call. Return the seconds to wait before trying again, or None if that would not help."""
        usage, cost, wait = RunUsage(), self._most_cost(request), None
        request.tries += 1
        setup, *rest = _message(request)
        message: list[str | CachePoint] = [setup, CachePoint(), *rest]
        try:
            async with asyncio.timeout(self._settings.timeout):
                result = await self._agent.run(message, usage=usage, usage_limits=UsageLimits(request_limit=1))
        except Exception as error:
            if refused := bad_key(error):
                raise ServiceError(f"{self._settings.model}: {refused}") from None
            if getattr(error, "status_code", None) == 404:
                raise ServiceError(f"{self._settings.model} answered HTTP 404. Check its name and address.") from None
            problem, wait = _describe(error), wait_before_retry(error, request.tries)
            cost = 0 if is_unbilled(error) else cost
        else:
            problem, wait = "", None if _is_final(request, result.output) else 0
        self.cost += float(usage.cost or cost)
        request.failure = CannotJudge(problem) if problem else None
        return wait


def _is_final(request: ReadRequest, answer: Answer) -> bool:
    """Keep an answer, unless it is the first and does not hold. Then prepare to send it back."""
    reading = answer.reading()
    reason = request.objection(reading) if reading and not request.sent_back else None
    if reason:
        # The reason may name the tools of other conversations, which were not sanitised with this one.
        reason = request.transcript.sanitiser.replace_until_clean(reason)
        request.sent_back = SENT_BACK.format(answer=answer.model_dump_json(), reason=reason or "it is not valid")
        return False
    request.keep(reading)
    return True


def _describe(error: Exception) -> str:
    """Say why a call failed. The error's own words are left out, since they may quote the request."""
    if isinstance(error, ModelHTTPError):
        return f"the model answered HTTP {error.status_code}"
    if is_unbilled(error):
        return "this model cannot take such a request; another `output`, or its provider's other API, may help"
    if isinstance(error, TimeoutError):
        return "the model did not answer within `timeout`"
    if isinstance(error, UnexpectedModelBehavior | UsageLimitExceeded):
        return "the model gave no valid answer; another `output` or more `max_tokens` may help"
    return f"the call to the model raised {type(error).__name__}"
