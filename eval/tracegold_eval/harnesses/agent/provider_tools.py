"""Takes the tools that a provider would run by itself out of a request's settings, since no stub can answer them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

NESTED = ("extra_body", "extra_args", "model_kwargs", "bedrock_additional_model_requests_fields")
"""Settings that hold more of the request's body."""
SWITCHES = ("openai_native_tools", "mcp_servers", "web_search_options", "search_parameters", "plugins", "connectors")
"""Settings that turn a provider's tools on, at OpenAI, Anthropic, xAI, OpenRouter and Cohere."""
_RUN_BY_THE_APP = ("function", "custom", "namespace", "object", "tool_search")  # a tool search only reveals others


def without_provider_tools(settings: Mapping[str, Any]) -> dict[str, Any]:
    kept: dict[str, Any] = {}
    for name, value in settings.items():
        if name in NESTED and isinstance(value, Mapping):
            kept[name] = without_provider_tools(value)
        elif name == "tools" and value and isinstance(value, list | tuple):
            if functions := [tool for tool in value if _is_a_function(tool)]:
                kept[name] = functions
        elif name not in SWITCHES or value is None:
            kept[name] = value
    return kept


def _is_a_function(tool: Any) -> bool:
    if not isinstance(tool, Mapping):
        if callable(tool) or hasattr(tool, "invoke") or not hasattr(tool, "model_dump"):
            return True
        tool = tool.model_dump()  # as Google's SDK has them
    given = {key for key, value in tool.items() if value is not None}
    if "type" in given:
        return str(tool["type"]).startswith(_RUN_BY_THE_APP)
    return "name" in given or given <= {"function", "function_declarations", "functionDeclarations", "toolSpec"}
