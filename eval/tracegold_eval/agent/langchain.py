"""Leads LangChain's tools to the stubs however they are invoked, and its models' requests to the recording."""

from __future__ import annotations

import ast
import gc
import inspect
import json
import re
import sys
from collections.abc import AsyncIterator, Iterator
from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cache, wraps
from typing import Any
from uuid import UUID

import langsmith.utils
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from langchain_core.outputs import LLMResult
from langchain_core.runnables import ensure_config
from langchain_core.tools import BaseTool, Tool
from langchain_core.tracers.context import register_configure_hook
from pydantic import BaseModel, ValidationError
from pydantic_ai.usage import RequestUsage

from tracegold.agent.messages import Call
from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step
from tracegold.usercode.wrapping import call_before, wrap_method
from tracegold.util.text import matches_any
from tracegold.util.values import as_text, leaves, plain
from tracegold_eval.agent.history import error_text
from tracegold_eval.agent.interception import (
    NESTED,
    PROVIDER_TOOL,
    SWITCHES,
    StubbedCase,
    current_case,
    in_a_run,
    without_provider_tools,
    wrap_attributes,
)
from tracegold_eval.agent.stubs import DENIED, Stubs, ToolError, is_wrapped
from tracegold_eval.models.spending import Charge, Target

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

    def is_recording() -> bool:
        return isinstance(get_llm_cache(), recording_cache)

    def whole(stream: Any, model: BaseChatModel, *arguments: Any, **options: Any) -> Iterator[Any]:
        if is_recording():
            yield _as_chunk(model.invoke(*arguments, **options))
        else:
            yield from stream(model, *arguments, **options)

    async def whole_async(astream: Any, model: BaseChatModel, *arguments: Any, **options: Any) -> AsyncIterator[Any]:
        if is_recording():
            yield _as_chunk(await model.ainvoke(*arguments, **options))
        else:
            async for chunk in astream(model, *arguments, **options):
                yield chunk

    def check_cache(model: BaseChatModel, *_arguments: Any, **_options: Any) -> None:
        if is_recording() and model.cache not in (None, True):
            Stubs.current().fail("a model that has its own `cache` cannot be recorded or replayed.")

    wrap_method(BaseChatModel, "stream", whole)
    wrap_method(BaseChatModel, "astream", whole_async)
    for name in ("generate", "agenerate"):
        call_before(BaseChatModel, name, check_cache)


WRAP_IT = "Make it a LangChain tool, or wrap its function with Stubs.current().wrap()."
OR_LIST_IT = "If nothing real runs for it, list it in `live_tools`."
_ENTRIES = ("invoke", "ainvoke", "run", "arun")
_BODIES = ("_run", "_arun", "func", "coroutine")  # reached by a method that the app took before the case began
_known_tools: set[str] = set()
_known_forms: set[str] = set()
"""The names of `create_agent`'s response formats, which it offers to a model as tools with no body."""


@cache
def intercept() -> None:
    wrap_attributes(BaseTool, {*_ENTRIES, *_BODIES}, _stand_in, kept={"func", "coroutine"})
    wrap_attributes(BaseChatModel, {"generate", "agenerate", "stream", "astream"}, _without_provider_tools)
    wrap_method(langsmith.utils, "tracing_is_enabled", lambda is_on, *a, **k: not in_a_run() and is_on(*a, **k))
    register_configure_hook(ContextVar("model_calls", default=_ModelCalls()), inheritable=True)  # noqa: B039


def _stand_in(case: StubbedCase, tool: BaseTool, method: str, real: Any) -> Any:
    if case.stubs.is_inside_live(tool.name) or any(is_wrapped(vars(tool).get(body)) for body in _BODIES):
        return real

    graphs = sys.modules.get("langgraph.errors")  # LangChain may be installed without it
    pauses = (graphs.GraphInterrupt,) if graphs else ()

    def call(*arguments: Any, **options: Any) -> Any:
        stubs = (current_case() or case).stubs  # a factory may keep this method for later cases
        step, answer = _answer(stubs, tool, method, _as_call(tool, method, arguments, options))
        if step is None:
            return answer
        with stubs.executing(step, pauses):
            return _keep(stubs, step, real(*arguments, **options))

    async def call_async(*arguments: Any, **options: Any) -> Any:
        stubs = (current_case() or case).stubs
        step, answer = _answer(stubs, tool, method, _as_call(tool, method, arguments, options))
        if step is None:
            return answer
        with stubs.executing(step, pauses):
            return _keep(stubs, step, await real(*arguments, **options))

    return wraps(real)(call_async if inspect.iscoroutinefunction(real) else call)


def _as_call(tool: BaseTool, method: str, arguments: tuple[Any, ...], options: dict[str, Any]) -> Call:
    identity = None
    if method in _ENTRIES:
        given = arguments[0] if arguments else options.get("input", options.get("tool_input"))
        identity = options.get("tool_call_id")
        if isinstance(given, dict) and given.get("type") == "tool_call":
            given, identity = given["args"], given["id"]
        arguments, options = ((), given) if isinstance(given, dict) else ((given,), {})
    named = dict(zip(tool.args, arguments, strict=False)) | options
    return Call(tool.name, {key: value for key, value in named.items() if key in tool.args}, identity)


def _answer(stubs: Stubs, tool: BaseTool, method: str, call: Call) -> tuple[Step | None, Any]:
    """Return the step of a call that is to run, or else its answer. Raises for arguments that do not fit."""

    def reply(value: Any, failed: bool = True) -> tuple[None, Any]:
        if call.id is not None:
            status = "error" if failed else "success"
            return None, ToolMessage(as_text(value), tool_call_id=call.id, name=tool.name, status=status)
        return None, (value, None) if method in _BODIES and tool.response_format == "content_and_artifact" else value

    stubs.tool_names.add(tool.name)
    if stubs.was_held_back(call):
        return reply(DENIED)
    step = stubs.step_for(call)
    if not stubs.offers(tool.name):
        return reply(error_text(stubs.reject(step, f"There is no tool called {tool.name}.")))
    try:
        schema = None if isinstance(tool, Tool) else tool.tool_call_schema  # a Tool takes one text, under any name
        if isinstance(schema, type) and issubclass(schema, BaseModel):
            schema.model_validate(call.arguments)
        if stubs.is_live(step):
            return step, None
        with stubs.executing(step):
            return reply(stubs.answer(step), failed=False)
    except ToolError as error:
        return reply(error_text(error.message))
    except ValidationError:
        stubs.reject(step)
        raise


def _keep(stubs: Stubs, step: Step, result: Any) -> Any:
    if isinstance(result, ToolMessage):
        step.keep(*read_result(plain(result.content), result.status == "error"))
    elif isinstance(result, str | dict | list | int | float):
        stubs.keep(step, result)
    elif getattr(result, "goto", None) and getattr(result, "graph", None):  # a Command, to another of a graph's agents
        stubs.trajectory.handoffs.append(step.tool)
    return result


def _without_provider_tools(_case: StubbedCase, model: BaseChatModel, method: str, real: Any) -> Any:
    own = {name: value for name in (*NESTED, *SWITCHES) if (value := vars(model).get(name))}
    if (kept := without_provider_tools(own)) != own:
        return getattr(model.model_copy(update=dict.fromkeys(own) | kept), method)
    return wraps(real)(lambda *arguments, **options: real(*arguments, **without_provider_tools(options)))


def _is_a_tool(stubs: Stubs, name: str) -> bool:
    """Say whether a stub would answer for this name. A node may keep its tools anywhere, so all memory is searched."""
    if name not in stubs.tool_names and name not in _known_tools:
        for each in gc.get_objects():
            if BaseTool in type(each).__mro__:
                _known_tools.add(vars(each).get("name", ""))
            elif type(each).__name__ == "OutputToolBinding":
                _known_forms.add(each.tool.name)
    return name in stubs.tool_names or name in _known_tools - _known_forms


@dataclass
class ModelRequest:
    target: Target
    is_structured: bool
    only: set[str]
    """The names that were offered, where `create_agent` itself refuses a call to any other."""
    charge: Charge | None = None


starting: ContextVar[ModelRequest] = ContextVar("starting")
"""The request that is on its way to the cache, which LangChain does not tell whose it is."""


class _ModelCalls(BaseCallbackHandler):
    """Writes down each model's calls, and ends the case at one that no stub would answer."""

    raise_error = run_inline = True

    def __init__(self) -> None:
        self._requests: dict[UUID, ModelRequest] = {}

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, *, run_id: UUID, **about: Any) -> None:
        if (case := current_case()) is None:
            return
        case.stubs.note_instructions(each.text for batch in messages for each in batch if each.type == "system")
        settings, metadata = about.get("invocation_params") or {}, about.get("metadata") or {}
        if without_provider_tools(settings) != settings:
            case.stubs.fail(PROVIDER_TOOL)
        offered = {str(leaf) for path, leaf in leaves(plain(settings.get("tools"))) if path and path[-1] == "name"}
        is_structured = "ls_structured_output_format" in (about.get("options") or {})
        if not is_structured and not case.stubs.tool_names:
            case.stubs.tool_names.update([name for name in offered if _is_a_tool(case.stubs, name)])
        # The model's own metadata has replaced the graph's under this key.
        only = offered if ensure_config()["metadata"].get("ls_integration") == "langchain_create_agent" else set()
        model = metadata.get("ls_model_name") or serialized.get("name") or "unknown"
        self._requests[run_id] = ModelRequest(Target(model, metadata.get("ls_max_tokens")), is_structured, only)
        starting.set(self._requests[run_id])

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_about: Any) -> None:
        if (request := self._requests.pop(run_id, None)) and (case := current_case()):
            case.models.settle(request.charge, error)

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_about: Any) -> None:
        message = getattr(response.generations[0][0], "message", None) if run_id in self._requests else None
        if not isinstance(message, AIMessage) or (case := current_case()) is None:
            return
        stubs, request = case.stubs, self._requests.pop(run_id)
        used: Any = message.usage_metadata or {}
        tokens = {name: used.get(name, 0) for name in ("input_tokens", "output_tokens")}
        cached = used.get("input_token_details", {}).get("cache_read") or 0
        usage = RequestUsage(**tokens, cache_read_tokens=cached)
        case.note_usage(request.target.model, usage)
        case.models.settle(request.charge, usage)
        every: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
        calls = [Call(each["name"] or "", each["args"], each["id"]) for each in every]
        if request.is_structured:
            stubs.note_calls(call for call in calls if call.name in stubs.tool_names)
            return
        calls = [call for call in calls if _is_a_tool(stubs, call.name) or call.name not in _known_forms]
        # The node has not seen this reply yet, and could pass any of its calls to a plain function.
        for step in stubs.note_calls(calls)[: len(message.tool_calls)]:
            if _is_a_tool(stubs, step.tool):
                case.left_to_nodes.append(step)
            elif request.only and step.tool not in request.only:
                stubs.reject(step)
            elif step.tool not in case.output_types and not matches_any(step.tool, stubs.live_tools):
                stubs.fail(f"the model called `{step.tool}`, which would run without its stub. {WRAP_IT} {OR_LIST_IT}")
