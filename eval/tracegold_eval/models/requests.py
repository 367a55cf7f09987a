"""Paces every request to a model, retries it after a rate limit, and records or replays it."""

from __future__ import annotations

import os
import random
import re
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import cache, partial
from itertools import count
from typing import Any, NoReturn, TypeVar

from pydantic import ValidationError
from pydantic_ai import models
from pydantic_ai.exceptions import ModelConnectionError, ModelQuotaExceededError, ModelRequestRejectedError, UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider
from pydantic_ai.settings import ModelSettings
from pydantic_ai.usage import RequestUsage

from tracegold.errors import InputError, missing_extra
from tracegold.project import Project
from tracegold.services import http
from tracegold.usercode.provider_guard import REFUSED, ProviderGuard, RequestRefused, before_each_request
from tracegold.util import files
from tracegold.util.values import KeyPath, as_text, decoded, digest, plain
from tracegold_eval.attempt import running
from tracegold_eval.models.keys import bad_key
from tracegold_eval.models.recording import RecordedAnswer, Recording, ReplayMiss, Request
from tracegold_eval.models.spending import WITHHELD, Cap, Charge, Target, total_cost
from tracegold_eval.plan import LacksKeys, Plan, can_be_recorded, unset

_BUSY = (429, 503, 529)
_TRIES_AFTER_A_FAILURE = 3  # as OpenAI's and Anthropic's SDKs make
_LONGEST_WAIT = 300


def is_quota_spent(error: BaseException) -> bool:
    """Return whether waiting will not help: a daily quota, a spend limit or the account's credit has run out."""
    return isinstance(error, ModelQuotaExceededError) or getattr(error, "code", None) == "insufficient_quota"


def is_unbilled(error: BaseException) -> bool:
    """Return whether a request was refused, by its provider or before it left. Any other failure may be billed."""
    is_rejected = isinstance(error, ModelRequestRejectedError | UserError) or bad_key(error) is not None
    return is_rejected or getattr(error, "status_code", None) in range(400, 500)


def wait_before_retry(error: BaseException, tries: int) -> float | None:
    """Return the seconds to wait after this many tries, or None to give up.

    It reads pydantic-ai's errors, whose `retry_after` covers Gemini's `RetryInfo`, and an SDK's own status errors.
    """
    status = getattr(error, "status_code", None)
    headers: Mapping[str, str] = getattr(getattr(error, "response", error), "headers", None) or {}
    failed = isinstance(error, ModelConnectionError) or status in (408, 409) or status in range(500, 600)
    allowed = http.attempts() if status in _BUSY else min(http.attempts(), _TRIES_AFTER_A_FAILURE) if failed else 1
    if tries >= allowed or is_quota_spent(error) or headers.get("x-should-retry") == "false":
        return None
    asked = getattr(error, "retry_after", None)
    if isinstance(asked, int | float):
        return asked if asked <= _LONGEST_WAIT else None
    # The jitter keeps cases that were refused together from coming back together.
    return http.retry_after(headers.get("retry-after"), tries) * random.uniform(1, 1.25)


T = TypeVar("T")
_PART_KEYS = ("part_kind", "content", "tool_name", "args")
_NOT_OF_THE_PROMPT = {"extra_headers", "timeout"}


class Pace:
    """Keeps the starts of requests at least `interval` seconds apart."""

    def __init__(self, interval: float) -> None:
        self._interval, self._next = interval, 0.0

    async def wait(self) -> None:
        if self._interval:
            now = time.monotonic()
            turn = max(now, self._next)
            self._next = turn + self._interval
            await running.get().queue(turn - now)


def _attempt() -> tuple[str, int] | None:
    """Return the case and repeat that is running. None on a thread of the app's own, whose case is unknown."""
    now = running.get(None)
    return (now.case, now.repeat) if now else None


_capped: list[Models] = []


@cache
def _watch_sends() -> None:
    def note(_body: bytes, headers: str) -> None:
        for each in _capped:
            each.note_send(by_httpx=bool(headers))

    before_each_request(note)


class Models:
    """The models of one run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.pace = Pace(plan.system.pace)
        self.recording: Recording | None = None
        self.used: dict[str, set[str]] = {}
        self._out_of_quota: set[str] = set()
        self._restore = ExitStack()
        self.guard = ProviderGuard(self.replaying or plan.must_be_free, _attempt, self._is_paid_for)
        self._charges: defaultdict[tuple[str, int] | None, list[Charge]] = defaultdict(list)
        self._in_flight: defaultdict[tuple[str, int] | None, list[Charge]] = defaultdict(list)
        self._lacking: dict[str, str] = {}
        """What each role's model needs before it can be asked."""
        mode, system = plan.options.recording, plan.system
        if self.replaying and plan.suite.is_live(system) and (system.task or plan.suite.kind == "routing"):
            raise InputError(f"`{plan.name}` runs a live `task` or router, which cannot be replayed. Leave it out.")
        if mode and (can_be_recorded(plan.suite, system) or (plan.suite.kind == "agent" and plan.options.judge)):
            path = plan.recording_path
            if self.replaying and not plan.options.cap and not path.exists():
                raise InputError(f"{files.shown(path)}: there is no recording to replay. Make one with --record.")
            folder = plan.project.state_folder if self.replaying else files.ignored_folder(plan.project.state_folder)
            self.recording = Recording(path, self.replaying, folder / "recordings.lock", plan.suite.replay_masks)

    @property
    def replaying(self) -> bool:
        return self._plan.options.recording == "replay"

    def named(self, role: str, name: str, place: KeyPath) -> models.Model:
        """Return the model that the config names. Raises LacksKeys. A replay needs neither its key nor its SDK."""
        missing = self._plan.project.missing_variables(*place)
        try:
            if missing:
                raise LacksKeys(f"needs {', '.join(missing.values())}")
            if not self.replaying or self._plan.options.cap:
                return _ManagedModel(load_model(self._plan.project, name, place), self, role, name)
        except LacksKeys as lacking:
            if not (self.recording and self.replaying):
                raise
            self._lacking[role] = str(lacking)
            name = self.recording.models.get(role, name) if missing else name
        return _ManagedModel(FunctionModel(_never_called, model_name=name), self, role, name)

    def manage(self, role: str, model: models.Model) -> models.Model | None:
        """Wrap a model that the user's agent chose for itself. None if it is managed already."""
        return None if isinstance(model, _ManagedModel) else _ManagedModel(model, self, role, model.model_id)

    async def ask(
        self,
        role: str,
        name: str,
        request: Request,
        call: Callable[[], Awaitable[T]],
        dump: Callable[[T], Any],
        load: Callable[[Any], T],
        target: Target,
        usage: Callable[[T], RequestUsage],
        format_1_digest: str = "",
    ) -> T:
        """Return a model's answer, in any framework: `send` it and record it, or else replay it.

        `dump` turns the answer into plain values for the recording, and `load` turns those back.
        """
        if self.recording is None:
            return await self.send(role, name, call)
        entry = self.recording.entry_for(role, name, request, format_1_digest)
        if self.replays(entry):
            self.used.setdefault(role, set()).add(name)
            return load(self.recording.answer(entry))

        async def within_cap() -> T:
            charge = self.charge(role, target, request)
            try:
                answer = await call()
            except BaseException as error:
                self.settle(charge, error)
                raise
            self.settle(charge, usage(answer))
            return answer

        answer = await self.send(role, name, within_cap)
        if not self.replaying:
            self.recording.keep(entry, name, dump(answer))
        return answer

    def replays(self, entry: RecordedAnswer) -> bool:
        """Return whether a request goes to the recording. Under a cap, one that was not recorded goes to the model."""
        can_answer = self.recording is not None and self.recording.can_answer(entry)
        return self.replaying and (can_answer or not self._plan.options.cap)

    def charge(self, role: str, target: Target, request: Request) -> Charge | None:
        """Charge a request to the cap, if there is one, and so let it past the guard. Raises RequestRefused."""
        plan = self._plan
        if plan.options.cap is None:
            return None
        if role == "judge" or plan.has_live_system:
            missing = unset(plan.suite.judge.requires if role == "judge" else plan.system.requires)
            if lacking := self._lacking.get(role) or (missing and f"needs {', '.join(missing)}"):
                self._refuse(f"the {role} {lacking}")
            charge = self._take(plan.options.cap, role, target, len(as_text(plain(list(request))).encode()))
        elif plan.system.live is False:
            charge = Charge(role, target, 0, 0)
        else:
            return None  # the guard will show whether this model is a provider's
        self._in_flight[_attempt()].append(charge)
        return charge

    def _take(self, cap: Cap, role: str, target: Target, request_bytes: int) -> Charge:
        try:
            self._charges[_attempt()].append(charge := cap.charge(role, target, request_bytes))
        except RequestRefused as refusal:
            self._refuse(str(refusal))
        return charge

    def settle(self, charge: Charge | None, outcome: RequestUsage | BaseException) -> None:
        """End a charged request, with its real cost where that is known."""
        if charge is None or charge not in self._in_flight[_attempt()]:
            return
        self._in_flight[_attempt()].remove(charge)
        if isinstance(outcome, RequestUsage):
            if outcome.total_tokens:  # where the provider reported no usage, the worst case stands
                charge.cost_usd, charge.is_exact = charge.target.price(outcome), True
        elif is_unbilled(outcome):
            charge.cost_usd, charge.is_exact = 0, True
            if bad_key(outcome):
                self._lacking[charge.role] = "needs a key that its provider accepts"
                self._note_not_run(f"the {charge.role} {self._lacking[charge.role]}")

    def _is_paid_for(self, headers: str) -> bool:
        """Return whether a request that is about to leave was charged to the cap. One with no real key is refused."""
        cap, in_flight = self._plan.options.cap, self._in_flight.get(_attempt())
        if cap and in_flight and (withheld := re.search(rf"{WITHHELD}(\w+)", headers)):
            if in_flight[-1] in cap.charges:
                cap.cancel(in_flight[-1])
            self._lacking[in_flight[-1].role] = f"needs {withheld[1]}"
            self._refuse(f"the {in_flight[-1].role} needs {withheld[1]}")
        return bool(in_flight)

    def note_send(self, by_httpx: bool) -> None:
        """Let a charge pay for one send. A further one, such as an SDK's own retry, is charged at its worst price."""
        cap = self._plan.options.cap
        charged = [each for each in self._in_flight.get(_attempt(), ()) if cap and each in cap.charges]
        if not (cap and charged) or (not by_httpx and any(each.sent_by_httpx for each in charged)):
            return  # the second is httpx opening a connection
        if unsent := next((each for each in charged if each.sent_by_httpx is None), None):
            unsent.sent_by_httpx = by_httpx
        else:
            dearest = max(charged, key=lambda each: each.cost_usd or 0)
            self._take(cap, dearest.role, dearest.target, dearest.request_bytes)

    def _refuse(self, why: str) -> NoReturn:
        self._note_not_run(why)
        raise RequestRefused(why)

    def _note_not_run(self, why: str) -> None:
        """Keep the reason apart from the error, which the app may hide."""
        self._plan.unasked.setdefault(running.get().case, f"It is not recorded, and {why}")

    async def send(self, role: str, name: str, call: Callable[[], Awaitable[T]]) -> T:
        """Return what a live `call` gives, paced and retried. Only the last try counts as latency."""
        self.used.setdefault(role, set()).add(name)
        tries = count(1)
        while True:
            if name not in self._out_of_quota:
                await self.pace.wait()
            if name in self._out_of_quota:
                raise ModelQuotaExceededError(name, f"{name} was not asked, since its quota is spent.")
            began = time.perf_counter()
            try:
                return await call()
            except Exception as error:
                if is_quota_spent(error) and name not in self._out_of_quota:
                    self._out_of_quota.add(name)
                    self._plan.warnings.append(f"The quota or credit for {name} is spent, so it was asked no more.")
                if (refused := bad_key(error)) and f"{name}: {refused}" not in self._plan.warnings:
                    self._plan.warnings.append(f"{name}: {refused}")
                wait = wait_before_retry(error, next(tries))
                if wait is None or running.get().case in self._plan.unasked:
                    raise
            running.get().discount(time.perf_counter() - began)
            await running.get().queue(wait)

    def take_over_retries(self, client: Any) -> None:
        """Turn an SDK client's own retries off until the run ends, since their waits would count as latency."""
        if isinstance(tries := getattr(client, "max_retries", None), int) and tries:
            self._restore.callback(setattr, client, "max_retries", tries)
            client.max_retries = 0

    @contextmanager
    def session(self) -> Iterator[None]:
        """Guard the requests to providers, and save a recording however the run ends."""
        guards_evaluators = self.replaying or not self._plan.options.judge  # --judge asks for a model to evaluate
        evaluators_guard = self.guard if guards_evaluators else ProviderGuard(refuses=False)
        if self._plan.options.cap:
            _watch_sends()
            _capped.append(self)
            self._restore.callback(_capped.remove, self)
        try:
            with self._restore, self.guard.session(), evaluators_guard.current():
                yield
        finally:
            if self.recording:
                self.recording.save()

    def end_attempt(self) -> None:
        """Error an attempt whose request was refused, even if the app hid that. Or else keep its answers."""
        now = running.get()
        if charges := self._charges.get(_attempt()):
            self._plan.asked.add(now.case)
            now.attempt.cost_usd = total_cost([each.cost_usd for each in charges if each.role != "judge"])
        if self.guard.refuses and self.guard.seen & {_attempt(), None}:
            now.attempt.error = REFUSED
        elif self.recording and not now.attempt.error:
            self.recording.finish(now.case, now.repeat, now.attempt.passed)


def load_model(project: Project, name: str, place: KeyPath) -> models.Model:
    """Return a bare model, set up from the environment. Raises LacksKeys."""
    if name.startswith("openai") and not os.environ.get("OPENAI_API_KEY") and not os.environ.get("OPENAI_BASE_URL"):
        raise LacksKeys("needs OPENAI_API_KEY")
    try:
        return models.infer_model(name, provider_factory=_provider)
    except ImportError:
        vendor = next((word for word in ("anthropic", "google") if name.startswith(word)), "openai")
        raise missing_extra(vendor, f"The model {name}") from None
    except (UserError, ValueError):
        problem = f"pydantic-ai does not know the model `{name}`. Write provider:name, such as openai:gpt-6-luna."
        raise project.error(place, problem) from None


def _provider(name: str) -> Provider[Any]:
    """Return a provider, set up from the environment. One that exists and cannot be set up raises LacksKeys."""
    try:
        return infer_provider(name)
    except UserError as error:  # an unknown provider is a ValueError
        raise LacksKeys(f"needs the settings of `{name}`: {str(error).split('. ')[0].rstrip('.')}") from None


def _never_called(*_arguments: Any) -> ModelResponse:
    raise ReplayMiss("a replay makes no live call")


class _ManagedModel(WrapperModel):
    def __init__(self, wrapped: models.Model, owner: Models, role: str, name: str) -> None:
        super().__init__(wrapped)
        self._owner, self._role, self._name = owner, role, name

    async def request(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: models.ModelRequestParameters,
    ) -> ModelResponse:
        def call() -> Awaitable[ModelResponse]:
            self._owner.take_over_retries(getattr(self.wrapped, "client", None))
            return self.wrapped.request(messages, model_settings, model_request_parameters)

        if self._owner.recording is None:
            return await self._owner.send(self._role, self._name, call)
        request, format_1_digest = _describe(self._name, messages, model_settings, model_request_parameters)
        target = Target(self.wrapped.model_id, (model_settings or {}).get("max_tokens"))
        return await self._owner.ask(
            self._role, self._name, request, call, _dump, self._load, target, lambda it: it.usage, format_1_digest
        )

    @asynccontextmanager
    async def request_stream(
        self,
        messages: list[ModelMessage],
        model_settings: ModelSettings | None,
        model_request_parameters: models.ModelRequestParameters,
        run_context: Any = None,
    ) -> AsyncIterator[models.StreamedResponse]:
        if self._owner.recording is not None:
            # A recording holds whole answers, so the stream has each part in one piece.
            response = await self.request(messages, model_settings, model_request_parameters)
            yield models.CompletedStreamedResponse(
                response, model_request_parameters=model_request_parameters, replay_events=True
            )
            return
        self._owner.take_over_retries(getattr(self.wrapped, "client", None))
        open_stream = partial(super().request_stream, messages, model_settings, model_request_parameters, run_context)
        async with AsyncExitStack() as stack:
            yield await self._owner.send(self._role, self._name, lambda: stack.enter_async_context(open_stream()))

    def _load(self, answer: Any) -> ModelResponse:
        try:
            said = {**answer, "kind": "response", "model_name": self._name}
            (response,) = ModelMessagesTypeAdapter.validate_python([said])
        except (ValidationError, TypeError):
            raise ReplayMiss("the recorded answer is damaged. Record it again with --record.") from None
        assert isinstance(response, ModelResponse)
        return response


def _describe(
    model: str, messages: list[ModelMessage], settings: ModelSettings | None, tools: models.ModelRequestParameters
) -> tuple[Request, str]:
    """Return a request without its ids and timestamps, and the digest that a format 1 recording knows it by."""
    told = [getattr(message, "instructions", None) for message in messages]
    said = [[[decoded(getattr(part, key, None)) for key in _PART_KEYS] for part in each.parts] for each in messages]
    offered = [
        (tool.name, tool.description, tool.parameters_json_schema)
        for tool in (*tools.function_tools, *tools.output_tools)
    ]
    chosen = {key: value for key, value in (settings or {}).items() if key not in _NOT_OF_THE_PROMPT}
    shape = tools.output_object and (tools.output_object, tools.output_mode, tools.prompted_output_template)
    system = [part for parts in said for part in parts if part[0] == "system-prompt"]
    spoken = [[part for part in parts if part not in system] for parts in said]
    latest = next(filter(None, reversed(told)), None)  # the model is not shown earlier instructions
    format_1 = digest(model, plain([list(zip(told, said, strict=True)), offered, shape, chosen]), length=24)
    return Request([system, latest], spoken, offered, chosen, shape), format_1


def _dump(response: ModelResponse) -> dict[str, Any]:
    parts = ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]["parts"]
    kept = [{key: part[key] for key in (*_PART_KEYS, "tool_call_id") if key in part} for part in parts]
    return {"parts": kept, "finish_reason": response.finish_reason}
