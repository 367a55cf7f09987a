"""Keeps the user's own Langfuse, Logfire and OpenTelemetry set-up from sending while tracegold runs their code.

An app usually configures tracing as it is imported. Under tracegold, that would send every logged message that the
miner replays, and every test case, to the production project. The SDKs' own environment variables prevent it:
a provider that is made while OTEL_SDK_DISABLED is set records nothing, whatever arguments it is given.
"""

from __future__ import annotations

import os
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager

_SDKS_OFF = {
    "OTEL_SDK_DISABLED": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING_V2": "false",  # of LangSmith's four switches, this is read first
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LOGFIRE_IGNORE_NO_CONFIG": "1",
    "PYDANTIC_AI_NO_BANNER": "1",  # the banner comes with a request for the latest version
    **{f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")},
}
_NO_SERVER = "ftp://tracegold-offline.invalid"
"""HTTP clients refuse this scheme, so a request to it fails before a socket is opened."""


class _Variables:
    """Environment variables that are put back as they were when the last `scope` ends."""

    def __init__(self) -> None:
        self._before: dict[str, str | None] = {}
        self._scopes = 0
        self._lock = threading.RLock()

    def set(self, values: Mapping[str, str]) -> None:
        with self._lock:
            for name, value in values.items():
                self._before.setdefault(name, os.environ.get(name))
                os.environ[name] = value

    @contextmanager
    def scope(self) -> Iterator[None]:
        with self._lock:
            self._scopes += 1
        try:
            yield
        finally:
            with self._lock:
                self._scopes -= 1
                while self._before and not self._scopes:
                    name, value = self._before.popitem()
                    if value is None:
                        os.environ.pop(name, None)
                    else:
                        os.environ[name] = value


_switches, _logfire_server = _Variables(), _Variables()


def disable_sdks() -> None:
    """Turn off every Langfuse client and OpenTelemetry provider that this process makes from now on."""
    _switches.set(_SDKS_OFF)


def restored_afterwards() -> AbstractContextManager[None]:
    """Undo `disable_sdks` when the last of these blocks ends, for a process that is not tracegold's own."""
    return _switches.scope()


def with_sdk_enabled(configure: Callable[[], object]) -> None:
    """Call a function that makes tracegold's own tracer provider, which must record."""
    _switches.set({"OTEL_SDK_DISABLED": "false"})
    try:
        configure()
    finally:
        disable_sdks()


@contextmanager
def logfire_offline() -> Iterator[None]:
    """Let `logfire.configure(send_to_logfire=True)` succeed with no token, and leave it no server to check one with.

    Keep the block to the user's code: tracegold's own Logfire source and mirror read the same variables.
    """
    warnings.filterwarnings("ignore", message=f".*{_NO_SERVER}")
    with _logfire_server.scope():
        token = os.environ.get("LOGFIRE_TOKEN") or "tracegold-offline-token"
        _logfire_server.set({"LOGFIRE_BASE_URL": _NO_SERVER, "LOGFIRE_TOKEN": token})
        yield
