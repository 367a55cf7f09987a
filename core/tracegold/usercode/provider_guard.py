"""Notices each request to a model's provider as it is about to leave, and refuses it where nothing may be spent.

No framework has a hook that sub-agents, fallbacks, streams and bare SDK clients all pass through, so this wraps the
HTTP libraries' methods. They are public ones, and while no guard is on they do what they did before.
"""

from __future__ import annotations

import sys
from collections.abc import Callable, Hashable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import cache, partial
from types import FrameType, ModuleType
from typing import Any

from tracegold.project import Project
from tracegold.usercode.calling import holding
from tracegold.usercode.wrapping import call_before, when_imported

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
    """Watches the requests of one run. If it `refuses`, it raises RequestRefused in place of each."""

    def __init__(
        self, refuses: bool, whose: Callable[[], Hashable] = lambda: None, exempts: Callable[[str], bool] | None = None
    ) -> None:
        self.refuses, self.whose = refuses, whose
        self.exempts = exempts
        """Given the values of a request's headers, it says whether that request may pass unseen."""
        self.seen: set[Hashable] = set()
        """What `whose` returned at each request."""

    @contextmanager
    def session(self) -> Iterator[None]:
        """Watch the threads that the app starts by itself, which inherit no current guard."""
        before_each_request(_check)
        models = sys.modules.get("pydantic_ai.models")
        switch = models and models.override_allow_model_requests(_Switch(models.ALLOW_MODEL_REQUESTS))
        _in_session.append(self)
        try:
            with switch or nullcontext():
                yield
        finally:
            _in_session.remove(self)

    def current(self) -> AbstractContextManager[None]:
        return holding(_current, self)


class UndeclaredGuard:
    """Guards the calls to the code at `place` in the config, unless its `live` key is there.

    A request to a provider is not sent, and ends the command with an error that names the key.
    """

    def __init__(self, project: Project, place: tuple[str, ...], is_declared: bool) -> None:
        self._project, self._place, self._is_declared = project, place, is_declared
        self._guard = ProviderGuard(refuses=True)

    @contextmanager
    def watching(self) -> Iterator[None]:
        if self._is_declared:
            yield
            return
        try:
            with self._guard.session(), self._guard.current():
                yield
        finally:
            self.raise_if_refused()

    def raise_if_refused(self) -> None:
        """Raise the error once a request has been refused, since the app may have hidden that and answered anyway."""
        if self._guard.seen:
            key = ".".join((*self._place, "live"))
            problem = (
                f"this calls a model's provider, so it was stopped. Set `{key}: true` to pay for that, "
                f"or `{key}: false` if the model is free."
            )
            raise self._project.error(self._place, problem) from None


def _guards() -> list[ProviderGuard]:
    return [guard] if (guard := _current.get(None)) else list(_in_session)


def _check(_body: bytes = b"", headers: str = "") -> None:
    guards = [guard for guard in _guards() if not (guard.exempts and guard.exempts(headers))]
    for guard in guards:
        guard.seen.add(guard.whose())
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


@cache
def before_each_request(check: Callable[[bytes, str], None]) -> None:
    """While a guard is on, have `check(body, headers)` see each request to a model. Only httpx shows those."""

    def before(_client: Any, request: Any = None, *_arguments: Any, **_options: Any) -> None:
        if _guards() and _is_in_a_model(sys._getframe()):
            body = b""
            with suppress(AttributeError, RuntimeError):  # the second is for a body that is streamed
                body = request.content
            check(body, " ".join(getattr(request, "headers", {}).values()))

    def wrap(owner: str, method: str, module: ModuleType) -> None:
        call_before(getattr(module, owner), method, before)

    for module, owner, method in _SENDERS:
        when_imported(module, partial(wrap, owner, method))
