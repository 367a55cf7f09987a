"""Paces every request to a model, retries it after a rate limit, and records or replays it."""

from __future__ import annotations

import os
import random
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager
from functools import partial
from itertools import count
from typing import Any, TypeVar

from pydantic import ValidationError
from pydantic_ai import models
from pydantic_ai.exceptions import ModelConnectionError, ModelQuotaExceededError, UserError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider
from pydantic_ai.settings import ModelSettings

from tracegold.errors import InputError, missing_extra
from tracegold.project import Project
from tracegold.services import http
from tracegold.usercode.provider_guard import REFUSED, ProviderGuard
from tracegold.util import files
from tracegold.util.values import KeyPath, decoded, digest, plain
from tracegold_eval.attempt import running
from tracegold_eval.history.store import slug
from tracegold_eval.models.keys import bad_key
from tracegold_eval.models.recording import Recording, ReplayMiss, Request
from tracegold_eval.plan import LacksKeys, Plan

_BUSY = (429, 503, 529)
_TRIES_AFTER_A_FAILURE = 3  # as OpenAI's and Anthropic's SDKs make
_LONGEST_WAIT = 300


def is_quota_spent(error: BaseException) -> bool:
    """Return whether waiting will not help: a daily quota, a spend limit or the account's credit has run out."""
    return isinstance(error, ModelQuotaExceededError) or getattr(error, "code", None) == "insufficient_quota"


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


class Models:
    """The models of one run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.pace = Pace(plan.system.pace)
        self.recording: Recording | None = None
        self.used: dict[str, set[str]] = {}
        self._out_of_quota: set[str] = set()
        self._restore = ExitStack()
        self.guard = ProviderGuard(self.replaying or plan.must_be_free, _attempt)
        mode, system = plan.options.recording, plan.system
        if mode == "replay" and plan.suite.kind == "routing" and not system.task and plan.suite.is_live(system):
            raise InputError(f"`{plan.name}` runs a live router, whose calls cannot be replayed. Name other suites.")
        if mode == "replay" and system.task and plan.suite.is_live(system):
            raise InputError(
                f"`{plan.name}` runs a live `task`, whose calls cannot be replayed. Use `agent` or `model`."
            )
        if mode and (system.model or (plan.suite.kind == "agent" and (plan.options.judge or not system.task))):
            name = slug("-".join(filter(None, [plan.name, plan.options.provider])))
            path = plan.project.path(plan.system.recording or f"datasets/recordings/{name}.jsonl")
            folder = plan.project.state_folder if self.replaying else files.ignored_folder(plan.project.state_folder)
            self.recording = Recording(path, self.replaying, folder / "recordings.lock", plan.suite.replay_masks)

    @property
    def replaying(self) -> bool:
        return self._plan.options.recording == "replay"

    def named(self, role: str, name: str, place: KeyPath) -> models.Model:
        """Return the model that the config names. Raises LacksKeys. A replay needs neither its key nor its SDK."""
        missing = self._plan.project.missing_variables(*place)
        if self.recording is not None and self.replaying:
            name = self.recording.models.get(role, name) if missing else name
            return _ManagedModel(FunctionModel(_never_called, model_name=name), self, role, name)
        if missing:
            raise LacksKeys(f"needs {', '.join(missing.values())}")
        return _ManagedModel(load_model(self._plan.project, name, place), self, role, name)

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
        format_1_digest: str = "",
    ) -> T:
        """Return a model's answer, in any framework: `send` it and record it, or else replay it.

        `dump` turns the answer into plain values for the recording, and `load` turns those back.
        """
        if self.recording is None:
            return await self.send(role, name, call)
        entry = self.recording.entry_for(role, name, request, format_1_digest)
        if self.replaying:
            self.used.setdefault(role, set()).add(name)
            return load(self.recording.answer(entry))
        answer = await self.send(role, name, call)
        self.recording.keep(entry, name, dump(answer))
        return answer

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
                if (wait := wait_before_retry(error, next(tries))) is None:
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
        try:
            with self._restore, self.guard.session(), evaluators_guard.current():
                yield
        finally:
            if self.recording:
                self.recording.save()

    def end_attempt(self) -> None:
        """Error an attempt whose request was refused, even if the app hid that. Or else keep its answers."""
        now = running.get()
        if self.guard.refuses and self.guard.seen & {_attempt(), None}:
            now.attempt.error = REFUSED
        elif self.recording and not now.attempt.error:
            self.recording.finish(now.case, now.repeat)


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
        return await self._owner.ask(self._role, self._name, request, call, _dump, self._load, format_1_digest)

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
