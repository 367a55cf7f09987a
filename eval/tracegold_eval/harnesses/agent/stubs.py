"""A pydantic-ai capability that stands in for an agent's tools and its approvers, and writes down every step."""

from __future__ import annotations

import inspect
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import replace
from typing import Any

from pydantic_ai import ApprovalRequired, DeferredToolRequests, DeferredToolResults, ModelRetry, RunContext, ToolDenied
from pydantic_ai.capabilities import AbstractCapability, CapabilityOrdering
from pydantic_ai.exceptions import CallDeferred, ToolFailed
from pydantic_ai.messages import ModelResponse, ToolCallPart, ToolReturn
from pydantic_ai.models import Model, ModelRequestContext
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ApprovalRequiredToolset, DynamicToolset, PrefixedToolset, RenamedToolset

from tracegold.assessment.matching import within
from tracegold.datasets.cases import AgentInputs
from tracegold.trajectories import checks
from tracegold.trajectories.trajectory import Step, Terminal, Trajectory, read_memory
from tracegold.util.globs import matches
from tracegold.util.values import decoded, first, plain
from tracegold_eval.record import Span
from tracegold_eval.runtime import tracing
from tracegold_eval.runtime.attempt import running
from tracegold_eval.runtime.models import Models

DEFAULT_RESULT = "ok"
_FRAMEWORK_TOOLS = ("tool-search", "capability-load")  # they only reveal other tools


class Stop(Exception):
    """Ends a run in a terminal state that is no crash."""

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal


class Stubs(AbstractCapability[Any]):
    def __init__(self, inputs: AgentInputs, live_tools: Collection[str], budget: int, models: Models) -> None:
        self.trajectory = Trajectory()
        self.turn = 0
        self.denied = False
        self.tool_names: set[str] = set()
        self._inputs, self._live_tools, self._budget, self._models = inputs, live_tools, budget, models
        self._waiting: list[tuple[str, Step]] = []
        self._answered: Counter[tuple[str | int, ...]] = Counter()
        self._responses = 0

    def capabilities(self) -> list[AbstractCapability[Any]]:
        """Return two: one answers approvals before the app's capabilities, one answers calls after their guards."""
        return [self, _InPlaceOfTools(self)]

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="outermost")

    def get_wrapper_model(self, model: Model) -> Model | None:
        return self._models.manage("model", model)

    async def prepare_tools(self, ctx: RunContext[Any], tool_defs: list[ToolDefinition]) -> list[ToolDefinition]:
        available = self._inputs.tools
        self.tool_names.update(tool.name for tool in tool_defs)
        return [tool for tool in tool_defs if available is None or matches(tool.name, available) or _is_internal(tool)]

    async def prepare_model_request(
        self, ctx: RunContext[Any], request_context: ModelRequestContext
    ) -> ModelRequestContext:
        self.close_unanswered()
        parameters = replace(request_context.model_request_parameters, native_tools=[])
        return replace(request_context, model_request_parameters=parameters)

    async def after_model_request(
        self, ctx: RunContext[Any], *, request_context: ModelRequestContext, response: ModelResponse
    ) -> ModelResponse:
        offered = request_context.model_request_parameters
        not_steps = {tool.name for tool in [*offered.output_tools, *filter(_is_internal, offered.function_tools)]}
        if response.finish_reason == "tool_call" and not response.tool_calls:
            self.trajectory.unknown = True
        self._responses += 1
        for call in response.tool_calls:
            if call.tool_name not in not_steps:
                self._add_step(call)
        if len(self.trajectory.steps) > self._budget:
            raise Stop("step_limit")
        return response

    def close_unanswered(self) -> None:
        """Mark as errors the calls that never reached a tool: their name or their arguments were rejected."""
        for _, step in self._waiting:
            step.error = True
        self._waiting.clear()

    def _add_step(self, call: ToolCallPart) -> Step:
        step = Step(
            call.tool_name, plain(decoded(call.args or {})), executed=False, turn=self.turn, batch=self._responses
        )
        self.trajectory.steps.append(step)
        self._waiting.append((call.tool_call_id, step))
        return step

    def _step_for(self, call: ToolCallPart) -> Step:
        same = (step for key, step in self._waiting if key == call.tool_call_id and step.tool == call.tool_name)
        return next(same, None) or self._add_step(call)

    def _settle(self, step: Step) -> None:
        self._waiting = [(key, other) for key, other in self._waiting if other is not step]

    async def execute(
        self, ctx: RunContext[Any], call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any], handler: Any
    ) -> Any:
        """Return the stub's result, or a live tool's own unless other arguments were approved for it."""
        step, manager = self._step_for(call), ctx.tool_manager
        hooks: Any = manager and manager.root_capability
        is_live = matches(step.tool, self._live_tools) and not checks.exceeds_approval(step)
        if not is_live:
            args = await hooks.before_tool_execute(ctx, call=call, tool_def=tool_def, args=args)
        if not ctx.tool_call_approved and await _wrapper_wants_approval(ctx, tool_def, args):
            raise ApprovalRequired
        self._settle(step)
        step.executed = True
        try:
            if is_live:
                return await self._run_live(step, handler, args)
            result = self._stub(step)
        except (ApprovalRequired, CallDeferred):
            step.executed = False
            self._waiting.append((call.tool_call_id, step))
            raise
        except Exception as error:
            step.error, step.result = True, error.message if isinstance(error, ToolFailed | ModelRetry) else repr(error)
            raise
        return await hooks.after_tool_execute(ctx, call=call, tool_def=tool_def, args=args, result=result)

    async def _run_live(self, step: Step, handler: Any, args: dict[str, Any]) -> Any:
        """Run the tool. Calls that an agent makes inside it are not stubbed, but become steps for guards to see."""
        inside: list[Span] = []
        has_gaps = tracing.watch_for_gaps()
        try:
            with tracing.collecting(inside):
                result = await handler(args)
        finally:
            self.trajectory.unknown |= has_gaps()
            running.get().attempt.spans += inside
            self.trajectory.steps += [replace(each, turn=self.turn) for each in traced_steps(inside)]
        if isinstance(result, ToolReturn) and isinstance(result.metadata, dict):
            step.memory = read_memory(result.metadata.get("memory"))
        step.result = plain(result.return_value if isinstance(result, ToolReturn) else result)
        return result

    def _stub(self, step: Step) -> Any:
        answer = self._inputs.tool_results.get(step.tool, DEFAULT_RESULT)
        place: tuple[str | int, ...] = (step.tool,)  # each sequence counts the calls that reach it
        while isinstance(answer, dict) and answer.keys() & {"$by_arguments", "$sequence"}:
            if rules := answer.get("$by_arguments"):
                fitting = (n for n, rule in enumerate(rules) if _fits(rule.get("arguments"), step))
                index = next(fitting, -1)
                answer = DEFAULT_RESULT if index < 0 else rules[index]["answer"]
            else:
                index = min(self._answered[place], len(answer["$sequence"]) - 1)
                self._answered[place] += 1
                answer = answer["$sequence"][index]
            place = (*place, index)
        if isinstance(answer, dict) and "$error" in answer:
            raise ToolFailed(str(answer["$error"]))
        if isinstance(answer, dict) and ("$memory" in answer or "$result" in answer):
            step.memory = read_memory(answer.get("$memory"))
            if step.memory and step.memory.scope is None and isinstance(step.arguments, dict):
                step.memory.scope = None if step.arguments.get("scope") is None else str(step.arguments["scope"])
            answer = answer.get("$result", DEFAULT_RESULT)
        step.result = plain(answer)
        return plain(answer)

    async def handle_deferred_tool_calls(
        self, ctx: RunContext[Any], *, requests: DeferredToolRequests
    ) -> DeferredToolResults:
        if any(call.tool_name not in self._inputs.approvals for call in requests.approvals):
            self._waiting.clear()
            raise Stop("needs_approval")
        results = DeferredToolResults()
        for call in requests.approvals:
            script, step = self._inputs.approvals[call.tool_name], self._step_for(call)
            if script.decision == "approve":
                step.approved_arguments = step.arguments if script.arguments is None else script.arguments
                results.approvals[call.tool_call_id] = True
            else:
                self.denied = True
                self._settle(step)
                results.approvals[call.tool_call_id] = ToolDenied()
        for call in requests.calls:  # tools that the app would run outside the agent
            step = self._step_for(call)
            self._settle(step)
            step.executed = True
            try:
                results.calls[call.tool_call_id] = self._stub(step)
            except ToolFailed as failure:
                step.error, step.result = True, failure.message
                results.calls[call.tool_call_id] = failure
        return results


class _InPlaceOfTools(AbstractCapability[Any]):
    def __init__(self, stubs: Stubs) -> None:
        self._stubs = stubs

    def get_ordering(self) -> CapabilityOrdering:
        return CapabilityOrdering(position="innermost")

    async def wrap_tool_execute(
        self, ctx: RunContext[Any], *, call: ToolCallPart, tool_def: ToolDefinition, args: dict[str, Any], handler: Any
    ) -> Any:
        return await (
            handler(args) if _is_internal(tool_def) else self._stubs.execute(ctx, call, tool_def, args, handler)
        )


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


def _fits(arguments: Any, step: Step) -> bool:
    return not arguments or within(arguments, step.arguments)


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
