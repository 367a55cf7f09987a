"""Paces every request to a model, retries it after a rate limit, and records or replays it."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import tenacity
from pydantic_ai import models
from pydantic_ai.exceptions import ModelHTTPError, UserError
from pydantic_ai.messages import ModelMessage, ModelResponse
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.models.wrapper import WrapperModel
from pydantic_ai.providers import Provider, infer_provider
from pydantic_ai.settings import ModelSettings

from tracegold.errors import InputError, missing_extra
from tracegold.services import web
from tracegold.util.values import KeyPath
from tracegold_eval.history.store import slug
from tracegold_eval.plan.planning import LacksKeys, Plan
from tracegold_eval.runtime.attempt import running
from tracegold_eval.runtime.recording import Recording, ReplayMiss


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


class Models:
    """The models of one run."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self.pace = Pace(plan.system.pace)
        self.recording: Recording | None = None
        self.used: dict[str, set[str]] = {}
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
            self.recording = Recording(path, replaying=mode == "replay")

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
        if name.startswith("openai") and not os.environ.get("OPENAI_API_KEY") and not os.environ.get("OPENAI_BASE_URL"):
            raise LacksKeys("needs OPENAI_API_KEY")
        try:
            model = models.infer_model(name, provider_factory=_provider)
        except ImportError:
            vendor = next((word for word in ("anthropic", "google") if name.startswith(word)), "openai")
            raise missing_extra(vendor, f"The model {name}") from None
        except (UserError, ValueError):
            problem = f"pydantic-ai does not know the model `{name}`. Write provider:name, such as openai:gpt-5-mini."
            raise self._plan.project.error(place, problem) from None
        return _ManagedModel(model, self, role, name)

    def manage(self, role: str, model: models.Model) -> models.Model | None:
        """Wrap a model that the user's agent chose for itself. None if it is managed already."""
        return None if isinstance(model, _ManagedModel) else _ManagedModel(model, self, role, model.model_id)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Keep every pydantic-ai model offline during a replay, and save a recording however the run ends."""
        allowed = models.ALLOW_MODEL_REQUESTS and not self.replaying
        try:
            with models.override_allow_model_requests(allowed):
                yield
        finally:
            if self.recording:
                self.recording.save()


def _provider(name: str) -> Provider[Any]:
    """Return a provider, set up from the environment. One that exists and cannot be set up raises LacksKeys."""
    try:
        return infer_provider(name)
    except UserError as error:  # an unknown provider is a ValueError
        raise LacksKeys(f"needs the settings of `{name}`: {str(error).split('. ')[0].rstrip('.')}") from None


def _never_called(*_arguments: Any) -> ModelResponse:
    raise ReplayMiss("a replay makes no live call")


def _is_rate_limit(error: BaseException) -> bool:
    return isinstance(error, ModelHTTPError) and error.status_code == 429


def _wait(state: tenacity.RetryCallState) -> float:
    headers = getattr(state.outcome and state.outcome.exception(), "headers", None) or {}
    return web.retry_after(headers.get("retry-after"), state.attempt_number)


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
        self._owner.used.setdefault(self._role, set()).add(self._name)
        recording = self._owner.recording
        if recording is None:
            return await self._live(messages, model_settings, model_request_parameters)
        key = recording.key(self._name, messages, model_settings, model_request_parameters)
        if recording.replaying:
            return recording.answer(key, self._name)
        response = await self._live(messages, model_settings, model_request_parameters)
        recording.models[self._role] = self._name
        recording.keep(key, response)
        return response

    def request_stream(self, *arguments: Any, **options: Any) -> Any:
        if self._owner.recording is not None:
            raise ReplayMiss("a streamed request cannot be recorded. Leave out the agent's event stream handler.")
        return super().request_stream(*arguments, **options)

    async def _live(self, *request: Any) -> ModelResponse:
        async def send() -> ModelResponse:
            await self._owner.pace.wait()
            return await self.wrapped.request(*request)

        stop = tenacity.stop_after_attempt(web.attempts())
        retrying = tenacity.AsyncRetrying(
            sleep=running.get().queue,
            stop=stop,
            wait=_wait,
            retry=tenacity.retry_if_exception(_is_rate_limit),
            reraise=True,
        )
        response: ModelResponse = await retrying(send)
        return response
