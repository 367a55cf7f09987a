"""Notices each request to a model's provider as it is about to leave, and refuses it where nothing may be spent.

No framework has a hook that sub-agents, fallbacks, streams and bare SDK clients all pass through, so this is the one
module that wraps other libraries' methods. They are public ones, and outside a run they do what they did before.
"""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import cache, wraps
from types import FrameType
from typing import Any, cast

from pydantic_ai import models

from tracegold_eval.attempt import running

REFUSED = "a request to a model's provider was stopped, since it is neither replayed nor asked for"
_SENDERS = (
    ("httpx", "Client", "send"),
    ("httpx", "AsyncClient", "send"),
    ("httpx2", "Client", "send"),
    ("httpx2", "AsyncClient", "send"),
    ("http.client", "HTTPConnection", "putrequest"),  # under urllib, requests and boto3
    ("asyncio", "BaseEventLoop", "create_connection"),  # under aiohttp and websockets
)
_MODEL_PACKAGES = (
    *("pydantic_ai.models.", "agents.models.", "langchain_core.language_models.", "langchain_core.embeddings."),
    *("openai.", "anthropic.", "google.genai.", "litellm.", "mistralai.", "groq.", "cohere."),
)
"""The frameworks' model classes, and providers' SDKs. Other requests, such as a live tool's, are not to a model."""
_current: ContextVar[ProviderGuard] = ContextVar("provider_guard")
_in_session: list[ProviderGuard] = []


class RequestRefused(Exception):
    """A request to a provider was not sent."""


class ProviderGuard:
    """Watches the requests of one run."""

    def __init__(self, refuses: bool = False) -> None:
        self.refuses = refuses
        self.seen: set[tuple[str, int] | None] = set()
        """The case and repeat of each request. None is for a thread of the app's own, whose case is unknown."""

    def refused(self, case: str, repeat: int) -> bool:
        return self.refuses and not self.seen.isdisjoint([(case, repeat), None])

    @contextmanager
    def session(self) -> Iterator[None]:
        """Watch the threads that the app starts by itself, which inherit no current guard."""
        _wrap_senders()
        _in_session.append(self)
        try:
            with models.override_allow_model_requests(cast(bool, _Switch(models.ALLOW_MODEL_REQUESTS))):
                yield
        finally:
            _in_session.remove(self)

    @contextmanager
    def current(self) -> Iterator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


def _guards() -> list[ProviderGuard]:
    return [guard] if (guard := _current.get(None)) else list(_in_session)


def _check() -> None:
    guards, now = _guards(), running.get(None)
    for guard in guards:
        guard.seen.add((now.case, now.repeat) if now else None)
    if any(guard.refuses for guard in guards):
        raise RequestRefused(REFUSED)


class _Switch:
    """Stands for pydantic-ai's ALLOW_MODEL_REQUESTS, which each provider's model reads, those over gRPC too."""

    def __init__(self, allowed: bool) -> None:
        self._allowed = allowed

    def __bool__(self) -> bool:
        _check()
        return bool(self._allowed)


def _is_in_a_model(frame: FrameType | None) -> bool:
    """Return whether a caller is in one of the model packages, or is a method of a class derived from one."""
    while frame:
        bases = type(frame.f_locals.get("self")).__mro__
        modules = [frame.f_globals.get("__name__"), *(base.__module__ for base in bases)]
        if any(f"{module}.".startswith(_MODEL_PACKAGES) for module in modules):
            return True
        frame = frame.f_back
    return False


def _check_sender(_client: Any) -> None:
    if _guards() and _is_in_a_model(sys._getframe()):
        _check()


@cache
def _wrap_senders() -> None:
    for module, owner, method in _SENDERS:
        with suppress(ImportError):
            call_before(getattr(importlib.import_module(module), owner), method, _check_sender)


def call_before(owner: type, name: str, check: Callable[[Any], None]) -> None:
    """Have a method call `check(self)` first, for the rest of the process."""
    method = getattr(owner, name)

    def checked(self: Any, *arguments: Any, **options: Any) -> Any:
        check(self)
        return method(self, *arguments, **options)

    async def checked_async(self: Any, *arguments: Any, **options: Any) -> Any:
        return await checked(self, *arguments, **options)

    setattr(owner, name, wraps(method)(checked_async if inspect.iscoroutinefunction(method) else checked))
