"""Keeps the user's own Langfuse, Logfire and OpenTelemetry set-up from sending while tracegold runs their code.

An app usually configures tracing as it is imported. Under tracegold, that would send every logged message
that the miner replays, and every test case, to the production project.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence
from importlib import abc, machinery
from types import ModuleType
from typing import Any


def silence_sdks() -> None:
    """From now on in this process, a new Langfuse client or tracer provider is off, and `logfire.configure` is idle."""
    os.environ["OTEL_SDK_DISABLED"] = "true"
    os.environ["LANGFUSE_TRACING_ENABLED"] = "false"
    os.environ["LOGFIRE_SEND_TO_LOGFIRE"] = "false"
    os.environ["LOGFIRE_IGNORE_NO_CONFIG"] = "1"
    for signal in ("TRACES", "METRICS", "LOGS"):
        os.environ[f"OTEL_{signal}_EXPORTER"] = "none"
    if "logfire" in sys.modules:
        _disarm(sys.modules["logfire"])
    elif not any(isinstance(finder, _OnLogfireImport) for finder in sys.meta_path):
        sys.meta_path.insert(0, _OnLogfireImport())


def _disarm(logfire: Any) -> None:
    def configure(**_settings: Any) -> Any:
        return logfire.DEFAULT_LOGFIRE_INSTANCE

    if logfire.configure.__module__ != __name__:
        vars(configure)["original"] = logfire.configure
        logfire.configure = configure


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
