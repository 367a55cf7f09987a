"""The attempt that is running now, for code that pydantic-evals calls without saying which case it is."""

from __future__ import annotations

from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from tracegold_eval.record import Attempt


@dataclass(slots=True)
class Running:
    case: str
    repeat: int
    attempt: Attempt

    def note_usage(self, output: Mapping[str, Any]) -> None:
        """A task whose model calls are not traced may return `cost_usd` and `tokens` itself."""
        if isinstance(output.get("cost_usd"), int | float):
            self.attempt.cost_usd = float(output["cost_usd"])
        if isinstance(output.get("tokens"), int):
            self.attempt.tokens = output["tokens"]


running: ContextVar[Running] = ContextVar("running")


def describe_error(error: BaseException) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    said = str(error) or ("it took longer than the timeout" if isinstance(error, TimeoutError) else "")
    return f"{type(error).__name__}: {said[:1000]}".rstrip(": ")
