"""The cap on what one command may spend on models. A call is charged its worst case first, and corrected after."""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import NamedTuple

from pydantic_ai.messages import ModelResponse
from pydantic_ai.usage import RequestUsage

from tracegold.errors import InputError
from tracegold.usercode.provider_guard import RequestRefused
from tracegold.util.text import counted

_FRAMING_TOKENS = 1000
"""Allowed for the answer's schema, and for what a provider puts around the messages."""
_LONGEST_ANSWER = 128_000
"""Tokens allowed for an answer to a request that sets no limit."""
WITHHELD = "withheld-"
"""With its variable's name after it, this stands for an empty key."""


class Target(NamedTuple):
    """What a request's price depends on, besides its length."""

    model: str
    """`name` or `provider:name`."""
    max_tokens: int | None = None
    base_url: str | None = None

    def price(self, usage: RequestUsage) -> float | None:
        """Return the list price of a call, or None if it is unknown."""
        provider, name = self.model.split(":", 1) if ":" in self.model else (None, self.model)
        response = ModelResponse([], usage=usage, model_name=name, provider_name=provider, provider_url=self.base_url)
        try:
            return float(response.cost().total_price)
        except (LookupError, ValueError):
            return None

    def worst_price(self, request_bytes: int) -> float | None:
        """Return the price if each byte is a token and the answer is the longest that is allowed."""
        longest = self.max_tokens or _LONGEST_ANSWER
        return self.price(RequestUsage(input_tokens=request_bytes + _FRAMING_TOKENS, output_tokens=longest))


def total_cost(costs: Sequence[float | None]) -> float | None:
    """Return the sum, or None if any cost is unknown."""
    return None if None in costs else sum(filter(None, costs))


@dataclass(eq=False)
class Charge:
    """One call. Its cost is None where the price is unknown."""

    role: str
    target: Target
    request_bytes: int
    cost_usd: float | None
    is_exact: bool = False
    sent_by_httpx: bool | None = None
    """None until it has left."""


class Cap:
    """Shared by every suite, judge and further try of a command."""

    def __init__(self, max_cost_usd: float | None, max_calls: int | None) -> None:
        if max_cost_usd is not None and not 0 <= max_cost_usd < float("inf"):
            raise InputError("--max-cost must be a number of dollars, 0 or more.")
        self._max_cost_usd, self._max_calls = max_cost_usd, max_calls
        self._lock = threading.Lock()  # LangChain asks on its threads
        self.charges: list[Charge] = []

    def __str__(self) -> str:
        cost = [] if self._max_cost_usd is None else [f"${self._max_cost_usd:g}"]
        calls = [] if self._max_calls is None else [counted(self._max_calls, "call")]
        return " and ".join(cost + calls)

    def charge(self, role: str, target: Target, request_bytes: int) -> Charge:
        """Charge a call at its worst price. Raises RequestRefused."""
        worst = target.worst_price(request_bytes)
        with self._lock:
            if why := self._why_not(target, worst):
                raise RequestRefused(why)
            self.charges.append(Charge(role, target, request_bytes, worst))
            return self.charges[-1]

    def _why_not(self, target: Target, worst: float | None) -> str | None:
        if self._max_calls is not None and len(self.charges) >= self._max_calls:
            return "--max-calls was reached. Raise it"
        if self._max_cost_usd is None:
            return None
        if self._max_cost_usd == 0:
            return "--max-cost is 0. Raise it, or run the suite with --record and commit the recording"
        if worst is None:
            return f"the price of {target.model} is unknown, so --max-cost cannot be kept. Use --max-calls alone"
        if sum(each.cost_usd or 0 for each in self.charges) + worst > self._max_cost_usd:
            advice = "" if target.max_tokens else ", or give the model a `max_tokens`"
            return f"one more call to {target.model} could cost ${worst:.2f} and pass --max-cost. Raise it{advice}"
        return None

    def cancel(self, charge: Charge) -> None:
        """Forget a call that never left."""
        with self._lock:
            self.charges.remove(charge)


@contextmanager
def empty_keys_filled() -> Iterator[None]:
    """Give each empty key a value. CI leaves a fork's secrets empty, and an SDK with no key stops the app's import."""
    empty = [name for name, value in os.environ.items() if name.endswith("_API_KEY") and not value]
    os.environ.update({name: WITHHELD + name for name in empty})
    try:
        yield
    finally:
        os.environ.update(dict.fromkeys(empty, ""))
