"""Gives each pydantic-ai agent in a case capabilities that lead its tools and output functions to the stubs."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import Executor, Future
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import cache, partial
from typing import Any

from pydantic_ai import (
    Agent,
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    ModelRetry,
    RunContext,
    ToolDenied,
    UsageLimits,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ReinjectSystemPrompt
from pydantic_ai.exceptions import CallDeferred, UsageLimitExceeded
from pydantic_ai.messages import ModelRequest, ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.output import OutputContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ApprovalRequiredToolset, DynamicToolset, PrefixedToolset, RenamedToolset

from tracegold.agent.messages import Call
from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step, read_memory
from tracegold.usercode import calling
from tracegold.usercode.wrapping import wrap_method
from tracegold.util.values import decoded, first, plain
from tracegold_eval import tracing
from tracegold_eval.agent.history import as_model_messages
from tracegold_eval.agent.interception import StubbedCase, current_case, without_provider_tools
from tracegold_eval.agent.stubs import Stop, Stubs, ToolError
from tracegold_eval.attempt import running
from tracegold_eval.models.requests import Models
from tracegold_eval.record import Span

_FRAMEWORK_TOOLS = ("tool-search", "capability-load")  # they only reveal other tools


@cache
def intercept() -> None:
    wrap_method(Agent, "iter", _iter)


def _iter(iterate: Any, agent: Agent[Any, Any], *arguments: Any, **options: Any) -> Any:
    if (case := current_case()) is None:
        return iterate(agent, *arguments, **options)
    own = [_BeforeTheApp(case.stubs, case.models), _InPlaceOfTools(case.stubs)]
    options["capabilities"] = [*own, *(options.get("capabilities") or ())]

    @asynccontextmanager
    async def stubbed() -> AsyncIterator[Any]:
        with agent.override(native_tools=[]), agent.using_thread_executor(_DaemonThreads()):
            async with iterate(agent, *arguments, **options) as run:
                yield run

    return stubbed()


class _DaemonThreads(Executor):
    """Runs sync validators and tools so that one which never returns holds up neither the timeout nor the exit."""

    def submit(self, function: Any, /, *arguments: Any, **options: Any) -> Future[Any]:
        return calling.in_thread(partial(function, *arguments, **options))


async def converse(agent: AbstractAgent[Any, Any], deps: Any, case: StubbedCase, model: Model | None = None) -> Any:
    """Return the last output."""
    stubs = case.stubs
    history, output = as_model_messages(stubs.inputs.history), None
    prompts = [ReinjectSystemPrompt()] if history else []  # given a history, an agent adds no system prompt by itself
    limits = UsageLimits(request_limit=stubs.budget + 10)
    try:
        for said in stubs.turns():
            result = await agent.run(
                said, message_history=history, deps=deps, model=model, usage_limits=limits, capabilities=prompts
            )
            history, output = result.all_messages(), result.output
            stubs.end_turn(output)
    except UsageLimitExceeded:
        raise Stop("step_limit") from None
    return output


class _BeforeTheApp(AbstractCapability[Any]):
    """Sees the model's calls, and answers approvals, before the app's own capabilities."""

    def __init__(self, stubs: Stubs, models: Models) -> None:
        self._stubs, self._models = stubs, models
        self._calls: list[Step] = []

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        return self._models.manage("model", model)

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        self._stubs.tool_names.update(tool.name for tool in tool_defs)
        return [tool for tool in tool_defs if self._stubs.offers(tool.name) or _is_internal(tool)]

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self._stubs.close_unanswered(self._calls)
        return request_context

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        requests = [each for each in request_context.messages if isinstance(each, ModelRequest)]
        prompts = [part.content for each in requests for part in each.parts if part.part_kind == "system-prompt"]
        self._stubs.note_instructions([*prompts, *(each.instructions for each in requests)])
        offered = request_context.model_request_parameters
        not_steps = {tool.name for tool in [*offered.output_tools, *filter(_is_internal, offered.function_tools)]}
        if response.finish_reason == "tool_call" and not response.tool_calls:
            self._stubs.trajectory.unknown = True
        calls = (_call(part) for part in response.tool_calls if part.tool_name not in not_steps)
        self._calls = self._stubs.note_calls(calls)
        return response

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        stubs, results = self._stubs, DeferredToolResults()
        approvals = stubs.ask_approval([stubs.step_for(_call(part)) for part in requests.approvals])
        for part, approved in zip(requests.approvals, approvals, strict=True):
            results.approvals[part.tool_call_id] = approved or ToolDenied()
        for part in requests.calls:  # tools that the app would run outside the agent
            try:
                with stubs.executing(step := stubs.step_for(_call(part))):
                    results.calls[part.tool_call_id] = stubs.answer(step)
            except ToolError as failure:
                results.calls[part.tool_call_id] = failure
        return results


class _InPlaceOfTools(AbstractCapability[Any]):
    """Answers calls, after the guards of the app's own capabilities."""

    def __init__(self, stubs: Stubs) -> None:
        self._stubs = stubs

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        given = request_context.model_settings or {}
        settings: Any = without_provider_tools(given)
        for own in _own_settings(request_context.model):  # a model falls back on these for what a request leaves out
            kept = without_provider_tools(own)
            settings = {name: kept.get(name, ()) for name in own if kept.get(name) != own[name]} | settings
        parameters = replace(request_context.model_request_parameters, native_tools=[])
        return replace(request_context, model_settings=settings or None, model_request_parameters=parameters)

    async def wrap_output_process(
        self, ctx: RunContext[Any], *, output_context: OutputContext, output: Any, handler: Any
    ) -> Any:
        """Treat an output function as a tool. Unless the case scripts a result, the output is what it was given."""
        stubs, call = self._stubs, _output_call(ctx, output_context, output)
        if call is None:
            return await handler(output)
        if ctx.partial_output:
            return output
        stubs.tool_names.add(call.name)
        try:
            with stubs.executing(step := stubs.note_calls([call])[0]):
                if stubs.is_live(step):
                    return await self._run_live(step, handler, output)
                answer = stubs.answer(step)
        except ToolError as error:
            raise ModelRetry(error.message) from None
        return answer if call.name in stubs.inputs.tool_results else output

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any], handler: Any
    ) -> Any:
        if _is_internal(tool_def):
            return await handler(args)
        step, manager = self._stubs.step_for(_call(call)), ctx.tool_manager
        hooks: Any = manager and manager.root_capability
        is_live = self._stubs.is_live(step)
        if not is_live:
            args = await hooks.before_tool_execute(ctx, call=call, tool_def=tool_def, args=args)
        if not ctx.tool_call_approved and await _wrapper_wants_approval(ctx, tool_def, args):
            raise ApprovalRequired
        with self._stubs.executing(step, pauses=(ApprovalRequired, CallDeferred)):
            if is_live:
                return await self._run_live(step, handler, args)
            result = self._stubs.answer(step)
        return await hooks.after_tool_execute(ctx, call=call, tool_def=tool_def, args=args, result=result)

    async def _run_live(self, step: Step, handler: Any, args: Any) -> Any:
        """Run the tool. Calls that an agent of an unknown framework traces inside it become steps for guards to see."""
        inside: list[Span] = []
        trajectory, has_gaps = self._stubs.trajectory, tracing.watch_for_gaps()
        try:
            with tracing.collecting(inside):
                result = await handler(args)
        finally:
            trajectory.unknown |= has_gaps()
            running.get().attempt.spans += inside
            unseen = [each for each in traced_steps(inside) if each.tool not in self._stubs.tool_names]
            trajectory.steps += [replace(each, turn=step.turn) for each in unseen if not _is_unnamed(each.tool)]
        if isinstance(result, ToolReturn) and isinstance(result.metadata, dict):
            step.memory = read_memory(result.metadata.get("memory"))
        step.result = plain(result.return_value if isinstance(result, ToolReturn) else result)
        return result


def _call(part: ToolCallPart) -> Call:
    return Call(part.tool_name, part.args, part.tool_call_id)


def _is_unnamed(output_tool: str) -> bool:
    return output_tool.startswith("final_result")


def _output_call(ctx: RunContext[Any], about: OutputContext, output: Any) -> Call | None:
    """Return the call of the output function that is about to run, if one is."""
    if not about.has_function:
        return None
    name = about.function_name or "output"
    if part := about.tool_call:
        return Call(name if _is_unnamed(part.tool_name) else part.tool_name, part.args)
    if about.object_def is None:
        return Call(name, {"text": output})
    if about.function_name is None:  # one of several types and functions, which only the model's text names
        text = next((each.text for each in reversed(ctx.messages) if isinstance(each, ModelResponse)), None) or ""
        chosen = decoded(text[text.find("{") : text.rfind("}") + 1])
        name = chosen.get("result", {}).get("kind", name) if isinstance(chosen, dict) else name
        if name == type(output).__name__:
            return None
    return Call(name, fields if isinstance(fields := plain(output), dict) else {"value": fields})


def _own_settings(model: Any) -> Iterator[Any]:
    yield model.settings or {}
    for inner in filter(None, [getattr(model, "wrapped", None), *getattr(model, "models", ())]):
        yield from _own_settings(inner)


def traced_steps(spans: Iterable[Span]) -> list[Step]:
    """Return the tool calls that a framework traced, in order."""
    steps = []
    for span in sorted(spans, key=lambda span: span.start):
        if name := span.attributes.get("gen_ai.tool.name"):
            arguments = decoded(first(span.attributes, "gen_ai.tool.call.arguments", "tool_arguments")) or {}
            result, failed = read_result(first(span.attributes, "gen_ai.tool.call.result", "tool_response"), span.error)
            steps.append(Step(name, arguments).keep(result, failed))
    return steps


def _is_internal(tool: ToolDefinition) -> bool:
    return tool.tool_kind in _FRAMEWORK_TOOLS


async def _wrapper_wants_approval(ctx: RunContext[Any], tool_def: ToolDefinition, args: dict[str, Any]) -> bool:
    """Ask each `approval_required()` wrapper between the agent and the tool, since a stubbed call reaches none."""
    manager: Any = ctx.tool_manager
    toolset, tool, name = manager.toolset, manager.tools.get(tool_def.name), tool_def.name
    while toolset is not None:
        if isinstance(toolset, PrefixedToolset):
            name = name.removeprefix(f"{toolset.prefix}_")
        elif isinstance(toolset, RenamedToolset):
            name = toolset.name_map.get(name, name)
        elif isinstance(toolset, ApprovalRequiredToolset) and toolset.approval_required_func(
            replace(ctx, tool_name=name), replace(tool.tool_def, name=name), args
        ):
            return True
        inner = getattr(toolset, "wrapped", None)
        if isinstance(toolset, DynamicToolset):  # it does not show what its function made, so that is called again
            inner = toolset.toolset_func(ctx)
            inner = await inner if inspect.isawaitable(inner) else inner
        if inner is None and hasattr(tool, "source_toolset"):
            inner, tool = tool.source_toolset, tool.source_tool
        toolset = inner
    return False
