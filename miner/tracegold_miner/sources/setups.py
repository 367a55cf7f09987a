"""Finds the system prompt and the tool schemas that a log keeps beside a conversation."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

from tracegold.agent.messages import Message, text_of
from tracegold.util.text import well_formed
from tracegold.util.values import decoded, first, plain
from tracegold_miner.rows import AgentSetup
from tracegold_miner.sources import cells
from tracegold_miner.sources.columns import key_of

_SCHEMA_KEYS = """parameters input_schema inputSchema parameters_json_schema params_json_schema parametersJsonSchema
    json_schema""".split()
_GROUP_KEYS = ("function_declarations", "functionDeclarations", "function_tools", "tools")
_PROMPT_KEYS = frozenset(
    {"system", "systemprompt", "systemmessage", "instructions", "systeminstruction", "systeminstructions"}
)
_TOOLS_KEYS = frozenset({"tools", "functions", "toolconfig", "tooldefinitions", "toolschemas", "availabletools"})
_REQUEST_KEYS = frozenset(
    {"request", "requestbody", "body", "input", "inputs", "inputbodyjson", "kwargs", "config", "params", "agent"}
)


def tool_schemas(offered: Any) -> list[dict[str, Any]]:
    """Return the tools on offer, in any vendor's words, as `{name, description, parameters}`. Calls are left out."""
    offered = cells.structured(offered)
    if isinstance(offered, list | tuple):
        return [schema for each in offered for schema in tool_schemas(each)]
    if not isinstance(offered, dict):
        return []
    if (group := first(offered, *_GROUP_KEYS)) is not None:
        return tool_schemas(group)
    tool = cells.definition_in(offered)
    if tool is None or not isinstance(tool.get("name"), str):
        return []
    parameters = decoded(first(tool, *_SCHEMA_KEYS))
    if isinstance(parameters, dict) and parameters.keys() == {"json"}:  # Converse
        parameters = decoded(parameters["json"])
    schema = {"name": tool["name"], "description": tool.get("description"), "parameters": parameters}
    return [{key: value for key, value in schema.items() if value}]


def shared_setup(instructions: Any = None, offered: Any = None) -> AgentSetup | None:
    """Return the one object that stands for this system prompt and these tools, or None if there is neither.

    `instructions` is text or a list of text parts. `offered` is whatever `tool_schemas` reads.
    """
    if not instructions and not offered:
        return None
    parts = decoded(instructions)
    parts = parts["parts"] if isinstance(parts, dict) and "parts" in parts else parts
    text = (text_of(parts) if isinstance(parts, dict | list) else "") or instructions
    tools = offered if isinstance(offered, str) else json.dumps(offered, default=plain)
    return _shared(text if isinstance(text, str) else "", tools)


@lru_cache(maxsize=128)
def _shared(instructions: str, offered: str) -> AgentSetup | None:
    prompt = None if instructions.strip() in cells.NOTHING or cells.is_placeholder(instructions) else instructions
    tools = _shared_tools(offered)
    return AgentSetup(prompt and well_formed(prompt), tools) if prompt or tools else None


@lru_cache(maxsize=128)
def _shared_tools(offered: str) -> tuple[dict[str, Any], ...]:
    """Cached apart, since a prompt that holds the date or the user's name differs where the tools do not."""
    return tuple({tool["name"]: plain(tool) for tool in tool_schemas(offered)}.values())


def merged(setup: AgentSetup | None, other: AgentSetup | None) -> AgentSetup | None:
    """Return the first setup, with the part that it lacks taken from the other."""
    if setup is None or other is None:
        return setup or other
    both = AgentSetup(setup.instructions or other.instructions, setup.tools or other.tools)
    return setup if both == setup else other if both == other else both


def setup_in(record: Any, messages: Iterable[Message] = ()) -> AgentSetup | None:
    """Return the setup in a record or the request inside it, and in the system messages among its `messages`."""
    instructions, offered = _given_in(record)
    told = dict.fromkeys(message.text for message in messages if message.role == "system" and message.text)
    return shared_setup(instructions or "\n\n".join(told), offered)


def _given_in(record: Any, depth: int = 0) -> tuple[Any, Any]:
    instructions = offered = None
    for name, value in record.items() if isinstance(record, Mapping) else ():
        key = key_of(name)
        if key in _PROMPT_KEYS:
            instructions = instructions or value
        elif key in _TOOLS_KEYS:
            offered = offered or value
        elif key in _REQUEST_KEYS and depth < 3:
            inner = _given_in(cells.structured(value), depth + 1)
            instructions, offered = instructions or inner[0], offered or inner[1]
    return instructions, offered
