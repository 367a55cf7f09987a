"""Keeps the user's own Langfuse, Logfire and OpenTelemetry set-up from sending while tracegold runs their code.

An app usually configures tracing as it is imported. Under tracegold, that would send every logged message
that the miner replays, and every test case, to the production project.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib import abc, machinery
from types import ModuleType
from typing import Any

_OFF = {
    "OTEL_SDK_DISABLED": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LOGFIRE_IGNORE_NO_CONFIG": "1",
    **{f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")},
}
_replaced: dict[str, str | None] = {}
"""What those variables held before. Empty while nothing is silenced."""
_open_blocks = 0
_lock = threading.Lock()


def silence_sdks() -> None:
    """From now on in this process, a new Langfuse client or tracer provider is off, and `logfire.configure` is idle."""
    for name, value in _OFF.items():
        _replaced.setdefault(name, os.environ.get(name))
        os.environ[name] = value
    if "logfire" in sys.modules:
        _disarm(sys.modules["logfire"])
    elif not any(isinstance(finder, _OnLogfireImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OnLogfireImport())


@contextmanager
def undone_afterwards() -> Iterator[None]:
    """For a process that is not tracegold's own: the silence ends with the last of these blocks."""
    global _open_blocks
    with _lock:
        _open_blocks += 1
    try:
        yield
    finally:
        with _lock:
            _open_blocks -= 1
            if not _open_blocks:
                _end_silence()


def _end_silence() -> None:
    while _replaced:
        name, value = _replaced.popitem()
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    sys.meta_path[:] = [finder for finder in sys.meta_path if not isinstance(finder, _OnLogfireImport)]
    if logfire := sys.modules.get("logfire"):
        vars(logfire.DEFAULT_LOGFIRE_INSTANCE.config.get_tracer_provider()).pop("add_span_processor", None)


def _disarm(logfire: Any) -> None:
    original = logfire.configure

    def configure(**settings: Any) -> Any:
        return logfire.DEFAULT_LOGFIRE_INSTANCE if _replaced else original(**settings)

    if original.__module__ != __name__:
        vars(configure)["original"] = original
        logfire.configure = configure


def logfire_is_ours() -> bool:
    """Whether `configure_logfire` has run since the silence began."""
    logfire = sys.modules.get("logfire")
    return logfire is not None and "add_span_processor" in vars(
        logfire.DEFAULT_LOGFIRE_INSTANCE.config.get_tracer_provider()
    )


def configure_logfire(**settings: Any) -> None:
    """The real `logfire.configure`, for tracegold's own use."""
    import logfire

    silence_sdks()
    del os.environ["OTEL_SDK_DISABLED"]
    try:
        configured = vars(logfire.configure)["original"](**settings)
    finally:
        silence_sdks()
    # It is the global provider now, and an app may hang its own exporter on whichever one that is.
    configured.config.get_tracer_provider().add_span_processor = lambda _processor: None


class _OnLogfireImport(abc.MetaPathFinder):
    """Logfire is slow to import, so it is disarmed only if something imports it."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> machinery.ModuleSpec | None:
        spec = machinery.PathFinder.find_spec(name, path) if name == "logfire" else None
        if spec is not None and spec.loader is not None:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_disarm(module: ModuleType) -> None:
                execute(module)
                _disarm(module)

            loader.exec_module = execute_and_disarm
        return spec
