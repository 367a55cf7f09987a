"""A case's history, as the messages that an agent is given."""

from __future__ import annotations

from collections.abc import Sequence

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from tracegold.datasets.cases import HistoryItem


def call_id(index: int) -> str:
    """Return the id of a call in the history. Nine letters and digits is the form that every vendor accepts."""
    return f"past{index:05}"


def as_model_messages(history: Sequence[HistoryItem]) -> list[ModelMessage]:
    """Return pydantic-ai's messages. What the agent said just before a call is in the same response as the call."""
    messages: list[ModelMessage] = []
    for index, item in enumerate(history):
        if item.user is not None:
            messages.append(ModelRequest([UserPromptPart(item.user)]))
            continue
        step = item.as_step()
        part = ToolCallPart(step.tool, step.arguments, call_id(index)) if item.tool else TextPart(item.agent or "")
        if messages and isinstance(last := messages[-1], ModelResponse):
            last.parts = [*last.parts, part]
        else:
            messages.append(ModelResponse([part]))
        if item.tool:
            result = ToolReturnPart(
                step.tool, step.result, call_id(index), outcome="failed" if step.error else "success"
            )
            messages.append(ModelRequest([result]))
    return messages
