"""Runs a case on a pydantic-ai agent, through a capability that leads its tools and approvals to the stubs."""

from __future__ import annotations

import inspect
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from pydantic_ai import (
    ApprovalRequired,
    DeferredToolRequests,
    DeferredToolResults,
    RunContext,
    ToolDenied,
    UsageLimits,
)
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering, ReinjectSystemPrompt
from pydantic_ai.exceptions import CallDeferred, UsageLimitExceeded
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ApprovalRequiredToolset, DynamicToolset, PrefixedToolset, RenamedToolset

from tracegold.trajectories.messages import Call
from tracegold.trajectories.trajectory import Step, read_memory
from tracegold.util.values import decoded, first, plain
from tracegold_eval.harnesses.agent.history import as_model_messages
from tracegold_eval.harnesses.agent.stubs import Stop, Stubs, ToolError
from tracegold_eval.record import Span
from tracegold_eval.runtime import tracing
from tracegold_eval.runtime.attempt import running
from tracegold_eval.runtime.models import Models

_FRAMEWORK_TOOLS = ("tool-search", "capability-load")  # they only reveal other tools


async def converse(
    agent: AbstractAgent[Any, Any], deps: Any, stubs: Stubs, models: Models, model: Model | None = None
) -> Any:
    """Return the last output."""
    history, output = as_model_messages(stubs.inputs.history), None
    capabilities: list[AbstractCapability[Any]] = [_BeforeTheApp(stubs, models), _InPlaceOfTools(stubs)]
    if history:  # given a history, an agent adds no system prompt by itself
        capabilities.append(ReinjectSystemPrompt())
    limits = UsageLimits(request_limit=stubs.budget + 10)
    try:
        for said in stubs.turns():
            with agent.override(native_tools=[]):
                result = await agent.run(
                    said,
                    message_history=history,
                    deps=deps,
                    model=model,
                    usage_limits=limits,
                    capabilities=capabilities,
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
        self._stubs.close_unanswered()
        parameters = replace(request_context.model_request_parameters, native_tools=[])
        return replace(request_context, model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        offered = request_context.model_request_parameters
        not_steps = {tool.name for tool in [*offered.output_tools, *filter(_is_internal, offered.function_tools)]}
        if response.finish_reason == "tool_call" and not response.tool_calls:
            self._stubs.trajectory.unknown = True
        self._stubs.note_calls(_call(part) for part in response.tool_calls if part.tool_name not in not_steps)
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

    async def _run_live(self, step: Step, handler: Any, args: dict[str, Any]) -> Any:
        """Run the tool. Calls that an agent makes inside it are not stubbed, but become steps for guards to see."""
        inside: list[Span] = []
        trajectory, has_gaps = self._stubs.trajectory, tracing.watch_for_gaps()
        try:
            with tracing.collecting(inside):
                result = await handler(args)
        finally:
            trajectory.unknown |= has_gaps()
            running.get().attempt.spans += inside
            trajectory.steps += [replace(each, turn=step.turn) for each in traced_steps(inside)]
        if isinstance(result, ToolReturn) and isinstance(result.metadata, dict):
            step.memory = read_memory(result.metadata.get("memory"))
        step.result = plain(result.return_value if isinstance(result, ToolReturn) else result)
        return result


def _call(part: ToolCallPart) -> Call:
    return Call(part.tool_name, part.args, part.tool_call_id)


def traced_steps(spans: Iterable[Span]) -> list[Step]:
    """Return the tool calls that a framework traced, in order."""
    return [
        Step(
            name,
            decoded(first(span.attributes, "gen_ai.tool.call.arguments", "tool_arguments")) or {},
            decoded(first(span.attributes, "gen_ai.tool.call.result", "tool_response")),
            error=bool(span.error),
        )
        for span in sorted(spans, key=lambda span: span.start)
        if (name := span.attributes.get("gen_ai.tool.name"))
    ]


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
