"""A case's history, as the messages that an agent is given, and as a task may repeat them."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pydantic_ai.messages import (
    ModelMessage,
    ModelRequest,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from tracegold.agent.messages import Call, Message
from tracegold.agent.results import read_result
from tracegold.cases import AgentInputs, HistoryItem
from tracegold.util.values import as_text, plain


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


def error_text(error: str) -> str:
    """Return an error as a result that reads as one, for formats that cannot flag it."""
    return error if read_result(error).failed else f"Error: {error}"


def result_text(item: HistoryItem) -> str:
    return as_text(item.result) if item.error is None else error_text(item.error)


def as_chat_messages(history: Sequence[HistoryItem]) -> list[dict[str, Any]]:
    """Return OpenAI chat messages. What the agent said just before a call is in the same message as the call."""
    messages: list[dict[str, Any]] = []
    for index, item in enumerate(history):
        if item.tool is None:
            role, text = ("assistant", item.agent) if item.user is None else ("user", item.user)
            messages.append({"role": role, "content": text})
            continue
        if not messages or messages[-1]["role"] != "assistant":
            messages.append({"role": "assistant", "content": None})
        function = {"name": item.tool, "arguments": as_text(item.arguments)}
        messages[-1]["tool_calls"] = [{"id": call_id(index), "type": "function", "function": function}]
        messages.append({"role": "tool", "tool_call_id": call_id(index), "content": result_text(item)})
    return messages


def without_ids(messages: Sequence[Message]) -> list[Any]:
    """Return what messages show a model. Their ids and usage differ from run to run."""
    return [
        [each.role, each.text, [(call.name, call.arguments) for call in each.calls], [r.content for r in each.results]]
        for each in messages
    ]


def echo_length(messages: Sequence[Message], case: AgentInputs) -> int:
    """Return how many of the first messages only repeat the history: all of it, its last turns, or only its words.

    An echo starts where the history or a turn does, so a call that is merely made again is never taken for one.
    """
    events: list[tuple[int, str | Call]] = []
    for index, message in enumerate(messages):
        events += [(index, message.text)] if message.role == "user" else [(index, call) for call in message.calls]
    past = [item for item in case.history if item.agent is None]
    tails = [past[start:] for start, item in enumerate(past) if not start or item.user is not None]
    words = [item for item in past if item.user is not None]
    for tail in sorted(filter(None, [*tails, words]), key=len, reverse=True):
        if len(tail) > len(events) or not all(map(_repeats, (event for _, event in events), tail)):
            continue
        if case.user_turns != [None]:
            if len(events) > len(tail) and isinstance(events[len(tail)][1], str):
                return events[len(tail)][0]
            continue
        end = events[len(tail) - 1][0] + 1
        said = [item.agent.strip() for item in case.history if item.agent and tail is words]
        while end < len(messages) and not messages[end].calls:
            if not messages[end].results and messages[end].text.strip() not in said:
                break
            end += 1
        return end
    return 0


def _repeats(event: str | Call, item: HistoryItem) -> bool:
    if isinstance(event, str):
        return item.user is not None and item.user.strip() in event  # an app may add to what the user said
    return (event.name, event.arguments) == (item.tool, plain(item.arguments))
