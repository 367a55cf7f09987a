"""Puts together a reply that was logged as it streamed, by OpenAI, Anthropic or Gemini."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from tracegold.util.values import first, value_at

_GROWING = ("text", "content", "refusal", "arguments")


def joined(events: list[Any]) -> list[Any]:
    """Return the messages that some events spell out. Empty if they are no stream."""
    if not (events and isinstance(events[0], dict)) or "role" in events[0]:
        return []
    events = [event for event in events if isinstance(event, dict)]
    parts: list[dict[str, Any]] = []
    latest: dict[str, dict[str, Any]] = {}
    for place, piece in (found for event in events for found in _pieces(event)):
        if place not in latest or (piece.get("id") and piece["id"] != latest[place].get("id")):
            parts.append({})
            latest[place] = parts[-1]
        for key, value in piece.items():
            held = latest[place].get(key)
            latest[place][key] = f"{held}{value}" if held and value and key in _GROWING else held or value or None
    items = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    return [{"role": "assistant", "content": parts}] if parts else items


def _pieces(event: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield what an event adds, each piece with the name of the part that it adds to."""
    if event.get("type") in ("content_block_start", "content_block_delta"):
        for block in _mappings([first(event, "content_block", "delta")]):
            yield str(event.get("index")), block | {"arguments": block.get("partial_json")}
    for choice in (each for each in _mappings(first(event, "choices", "candidates")) if not each.get("index")):
        for delta in _mappings([choice.get("delta")]):
            yield "words", {"text": first(delta, "content", "refusal")}
            for call in _mappings(delta.get("tool_calls") or [delta.get("function_call")]):
                function = next(iter(_mappings([call.get("function")])), call)
                yield str(call.get("index")), function | {"type": "tool_call", "id": call.get("id")}
        for part in _mappings(value_at(choice, ("content", "parts"))):
            yield "words" if part.get("text") and not part.get("thought") else str(id(part)), part


def _mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []
