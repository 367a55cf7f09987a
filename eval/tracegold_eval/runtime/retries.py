"""Decides whether a failed request to a model is worth another try, and how long to wait first."""

from __future__ import annotations

import random
from collections.abc import Mapping

from pydantic_ai.exceptions import ModelConnectionError, ModelQuotaExceededError

from tracegold.services import web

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
    allowed = web.attempts() if status in _BUSY else min(web.attempts(), _TRIES_AFTER_A_FAILURE) if failed else 1
    if tries >= allowed or is_quota_spent(error) or headers.get("x-should-retry") == "false":
        return None
    asked = getattr(error, "retry_after", None)
    if isinstance(asked, int | float):
        return asked if asked <= _LONGEST_WAIT else None
    # The jitter keeps cases that were refused together from coming back together.
    return web.retry_after(headers.get("retry-after"), tries) * random.uniform(1, 1.25)
