"""The attempt that is running now, and what the runner needs in order to put cases to a system."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from contextlib import asynccontextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from tracegold.cases import Case
from tracegold.util.secrets import without_secrets
from tracegold_eval.models.keys import bad_key
from tracegold_eval.record import Attempt

if TYPE_CHECKING:
    from pydantic_evals.evaluators import Evaluator


@dataclass(slots=True)
class Running:
    case: str
    repeat: int
    attempt: Attempt
    deadline: asyncio.Timeout | None = None
    instructions: set[str] = field(default_factory=set)
    """The system prompts that the agent was seen to have. They are for `grounded`, and no record keeps them."""

    @asynccontextmanager
    async def time_limit(self, seconds: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(seconds) as self.deadline:
                yield
        finally:
            self.deadline = None

    def discount(self, seconds: float) -> None:
        """Count this time towards neither latency nor the time limit."""
        self.attempt.queued_ms += seconds * 1000
        if self.deadline and not self.deadline.expired() and (when := self.deadline.when()):
            self.deadline.reschedule(when + seconds)

    async def queue(self, seconds: float) -> None:
        """Wait for a turn or for a rate limit to lift, and discount that time."""
        self.discount(seconds)
        await asyncio.sleep(seconds)

    def note_usage(self, output: Mapping[str, Any]) -> None:
        """A task whose model calls are not traced may return `cost_usd` and `tokens` itself."""
        if isinstance(output.get("cost_usd"), int | float):
            self.attempt.cost_usd = float(output["cost_usd"])
        if isinstance(output.get("tokens"), int):
            self.attempt.tokens = output["tokens"]


running: ContextVar[Running] = ContextVar("running")


def first_error(error: BaseException) -> BaseException:
    return first_error(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def describe_error(error: BaseException) -> str:
    error = first_error(error)
    said = str(error) or ("it took longer than the timeout" if isinstance(error, TimeoutError) else "")
    if refused := bad_key(error):
        said = f"{refused} {said}"
    return f"{type(error).__name__}: {without_secrets(said)[:1000]}".rstrip(": ")  # a cut secret is not found


@dataclass
class Harness:
    """A system, ready to be run on cases."""

    task: Callable[[dict[str, Any]], Awaitable[Any]]
    evaluators: Callable[[Case], list[Evaluator[Any, Any, Any]]]
    versions: dict[str, str] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    """What the metrics need to know of the suite. It is kept in the record."""
    set_up_faults: Callable[[], list[str]] = list
    """Mistakes in the cases that show only once they have run. Each fails the gate."""
    tools: set[str] = field(default_factory=set)
    """The tools that the agent was offered, which are known once cases have run. Empty for a `task`."""
