"""Tells when a provider has refused a key. It imports no SDK."""

from __future__ import annotations

_SDKS = ("pydantic_ai", "openai", "anthropic", "google")


def bad_key(error: BaseException) -> str | None:
    """Return a sentence that says that the key was refused, or None if that is not what went wrong.

    A framework may wrap its SDK's error, so the causes are read too. The sentence quotes nothing of the error.
    """
    if any(kind.__module__.partition(".")[0] in _SDKS for kind in type(error).__mro__):
        status = getattr(error, "status_code", None) or getattr(error, "code", None)  # Google's SDK has `code`
        # Gemini answers a bad key with 400, as it does a bad request, and gives this reason in the body.
        if status in (401, 403) or (status == 400 and "API_KEY_INVALID" in str(error)):
            return f"The provider refused the key (HTTP {status}). Check the key, and that it may use this model."
    return bad_key(error.__cause__) if error.__cause__ and error.__cause__ is not error else None
