"""Leads every request of a LangChain chat model to the cache that records it, and says what identifies a request."""

from __future__ import annotations

import ast
import json
import re
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk

from tracegold_eval.harnesses.agent.stubs import Stubs
from tracegold_eval.runtime.provider_guard import call_before

_OF_THE_CONNECTION = re.compile(
    r"(^|_)(base|url|endpoint|host|port|proxy|region|organization|headers|query|key|secret|token|credentials"
    r"|client|timeout|retries|stream|streaming)(_|$)"
)
"""Words in the names of chat models' fields that say where and how a request is sent, and not what it asks."""


def settings_of(llm_string: str) -> Any:
    """Return the model, its settings and its tools, from the text by which LangChain's cache knows them.

    That text is a Python list of (name, value), after the model's fields as JSON and `---` if it can be serialised.
    """
    model: dict[str, Any] = {}
    given = llm_string
    if llm_string.startswith("{"):
        model, end = json.JSONDecoder().raw_decode(llm_string)
        given = llm_string[end:].removeprefix("---")
    arguments: dict[str, str] = {"": given}
    with suppress(SyntaxError, ValueError, AttributeError):  # a value such as a class is not shown as Python
        pairs: Any = ast.parse(given, mode="eval").body
        arguments = {ast.literal_eval(pair.elts[0]): ast.unparse(pair.elts[1]) for pair in pairs.elts}
    settings = {**model.get("kwargs", {}), **arguments}
    return [model.get("id"), {name: settings[name] for name in sorted(settings) if not _OF_THE_CONNECTION.search(name)}]


def _as_chunk(message: AIMessage) -> AIMessageChunk:
    fields = dict(message)
    if "total_tokens" not in (message.usage_metadata or {}):  # LangChain gives a cached answer a cost and no more
        del fields["usage_metadata"]
    return AIMessageChunk(**fields | {"type": "AIMessageChunk", "chunk_position": "last"})


@cache
def lead_to(recording_cache: type) -> None:
    """While a cache of this class is set, answer a stream whole, and stop a model that would go past the cache.

    LangChain has no hook that can tell these requests from others before they are sent.
    """
    stream, astream = BaseChatModel.stream, BaseChatModel.astream

    def is_recording() -> bool:
        return isinstance(get_llm_cache(), recording_cache)

    def whole(model: BaseChatModel, *arguments: Any, **options: Any) -> Iterator[Any]:
        if is_recording():
            yield _as_chunk(model.invoke(*arguments, **options))
        else:
            yield from stream(model, *arguments, **options)

    async def whole_async(model: BaseChatModel, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        if is_recording():
            yield _as_chunk(await model.ainvoke(*arguments, **options))
        else:
            async for chunk in astream(model, *arguments, **options):
                yield chunk

    def check_cache(model: BaseChatModel) -> None:
        if is_recording() and model.cache not in (None, True):
            Stubs.current().fail("a model that has its own `cache` cannot be recorded or replayed.")

    for name, method in {"stream": whole, "astream": whole_async}.items():
        setattr(BaseChatModel, name, method)
    for name in ("generate", "agenerate"):
        call_before(BaseChatModel, name, check_cache)
