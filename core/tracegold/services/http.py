"""Talking to Langfuse and Logfire: where they are, and waiting out their rate limits."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any

import httpx
import tenacity

from tracegold.errors import InputError, ServiceError

_LONGEST_WAIT = 65


def setting(name: str, default: float) -> float:
    try:
        return float(os.environ.get(name) or default)
    except ValueError:
        raise InputError(f"{name} should be a number.") from None


def retry_after(header: str | None, attempt: int) -> float:
    """Return the seconds to wait: what a Retry-After header asks for, or else a delay that doubles."""
    try:
        wait = float(header) if header else 0.5 * 2 ** (attempt - 1)
    except ValueError:
        try:
            wait = parsedate_to_datetime(header or "").timestamp() - time.time()
        except ValueError:
            wait = 1
    return float(min(max(wait, 0), _LONGEST_WAIT))


def attempts() -> int:
    return max(1, int(setting("TRACEGOLD_HTTP_ATTEMPTS", 6)))


def _wait(state: tenacity.RetryCallState) -> float:
    response = state.outcome.result() if state.outcome and not state.outcome.failed else None
    return retry_after(response.headers.get("retry-after") if response else None, state.attempt_number)


class RetryingClient(httpx.Client):
    """Retries 429, 5xx and broken connections, then raises ServiceError. So does a refusal of the keys."""

    def __init__(self, service: str, **options: Any) -> None:
        super().__init__(timeout=setting("TRACEGOLD_HTTP_TIMEOUT", 30), **options)
        self.service = service

    def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
        response: httpx.Response = with_retries(self.service, lambda: httpx.Client.send(self, request, **options))
        return response


def with_retries(service: str, send: Any, broken: type[Exception] = httpx.TransportError) -> Any:
    """Call `send()` until it gives neither a rate limit nor a server's failure, and return the response."""
    retrying = tenacity.Retrying(
        stop=tenacity.stop_after_attempt(attempts()),
        wait=_wait,
        retry=tenacity.retry_if_exception_type(broken)
        | tenacity.retry_if_result(lambda response: response.status_code in (408, 429) or response.status_code >= 500),
    )
    try:
        response = retrying(send)
    except tenacity.RetryError as error:
        last = error.last_attempt
        what = f"gave no answer ({type(last.exception()).__name__})" if last.failed else None
        what = what or f"kept answering {last.result().status_code}"
        raise ServiceError(f"{service} {what} by try {last.attempt_number}.") from None
    if response.status_code in (401, 403):
        raise ServiceError(f"{service} refused the credentials ({response.status_code}). Check the keys and the URL.")
    return response


def checked_url(url: str, name: str) -> str:
    if not url.startswith(("http://", "https://")):
        raise InputError(f"{name} should start with https:// or http://.")
    try:
        parts = httpx.URL(url)
    except httpx.InvalidURL:
        parts = httpx.URL()
    if not parts.host or (parts.port or 0) > 65535:
        raise InputError(f"{name} is not a valid URL. Check its host and port.")
    return url.rstrip("/")


def logfire_url(token: str, url: str | None = None) -> str:
    """Return the URL that was given, or else that of the token's region."""
    from logfire.query_client import LogfireQueryClient

    if not (token.isascii() and token.isprintable()):
        raise InputError("The Logfire token has a character that no token has. Copy it again.")
    url = url or os.environ.get("LOGFIRE_BASE_URL") or LogfireQueryClient(token).base_url
    return checked_url(url, "Logfire's URL")


class Langfuse:
    """The SDK's plain API client. `langfuse.Langfuse()` is avoided, since it takes over the process's tracer."""

    def __init__(self, url: str | None = None, public_key: str | None = None, secret_key: str | None = None) -> None:
        public_key = public_key or os.environ.get("LANGFUSE_PUBLIC_KEY")
        secret_key = secret_key or os.environ.get("LANGFUSE_SECRET_KEY")
        if not public_key or not secret_key:
            raise InputError("Langfuse needs its keys. Set LANGFUSE_PUBLIC_KEY and LANGFUSE_SECRET_KEY.")
        from langfuse.api import LangfuseAPI

        url = url or os.environ.get("LANGFUSE_BASE_URL") or os.environ.get("LANGFUSE_HOST")
        self.url = checked_url(url or "https://cloud.langfuse.com", "Langfuse's URL")
        self.http = RetryingClient("Langfuse", auth=(public_key.strip(), secret_key.strip()))
        self.api = LangfuseAPI(base_url=self.url, httpx_client=self.http)

    def check_version(self) -> None:
        """Refuse an old server before anything is sent. One that does not say its version is tried."""
        try:
            version = httpx.get(f"{self.url}/api/public/health", timeout=self.http.timeout).json()["version"]
            major = int(version.removeprefix("v").partition(".")[0])
        except (ValueError, LookupError, TypeError, AttributeError, httpx.HTTPError):
            return
        if major < 4:
            raise InputError(
                f"The Langfuse server at {self.url} is version {major}, and only 4 or newer is served. "
                "Upgrade it. To mine it as it is, export its traces and read them as a file."
            )

    @contextmanager
    def errors(self) -> Iterator[None]:
        """Turn the SDK's exceptions, which quote whole responses, into one line."""
        from langfuse.api.core import ApiError
        from pydantic import ValidationError

        try:
            yield
        except ApiError as error:
            advice = " Check the URL; the server must be Langfuse 4 or newer." if error.status_code == 404 else ""
            raise ServiceError(f"Langfuse answered {error.status_code}.{advice}") from None
        except (ValidationError, httpx.HTTPError):
            raise ServiceError("Langfuse's answer could not be read. Check the URL and the server's version.") from None
