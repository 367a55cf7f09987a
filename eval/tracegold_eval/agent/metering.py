"""What the adapters share to record and price a framework's model requests."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_ai.usage import RequestUsage

from tracegold.agent.messages import Message
from tracegold_eval.attempt import running
from tracegold_eval.models.requests import Models
from tracegold_eval.models.spending import Target, total_cost


def without_ids(messages: Sequence[Message]) -> list[Any]:
    """Return what messages show a model. Their ids and usage differ from run to run."""
    return [
        [each.role, each.text, [(call.name, call.arguments) for call in each.calls], [r.content for r in each.results]]
        for each in messages
    ]


class Meter:
    """Adds up one attempt's tokens and cost. The cost is unknown if any request's price is."""

    def __init__(self, models: Models) -> None:
        self._models, self._attempt = models, running.get().attempt
        self._costs: list[float | None] = []

    def note(self, model: str, usage: RequestUsage) -> None:
        self._models.used.setdefault("model", set()).add(model)
        if self._models.replaying or not usage.total_tokens:
            return
        self._costs.append(Target(model).price(usage))
        self._attempt.tokens = (self._attempt.tokens or 0) + usage.total_tokens
        self._attempt.cost_usd = total_cost(self._costs)
