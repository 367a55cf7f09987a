"""Runs a case on a copy of an OpenAI Agents SDK agent, whose tools and handoffs lead to the stubs."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from typing import Any

import agents
from agents.function_schema import function_schema
from agents.models import get_default_model
from agents.tool_context import ToolContext
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputItem
from pydantic import TypeAdapter, ValidationError
from pydantic_ai.usage import RequestUsage

from tracegold.datasets.cases import HistoryItem
from tracegold.trajectories.messages import Call, Message, looks_like_error, read_messages
from tracegold.util.values import as_text, decoded, plain
from tracegold_eval.harnesses.agent.history import call_id, error_text, result_text
from tracegold_eval.harnesses.agent.metering import Meter, without_ids
from tracegold_eval.harnesses.agent.stubs import DENIED, Stop, Stubs, ToolError
from tracegold_eval.runtime.models import Models
from tracegold_eval.runtime.recording import Request

_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


async def converse(agent: agents.Agent[Any], deps: Any, stubs: Stubs, models: Models) -> Any:
    """Return the last output. Each turn goes to the agent that ended the one before."""
    copies = _Copies(stubs, models, agents.RunContextWrapper(deps))
    config = agents.RunConfig(tracing_disabled=True)
    if models.recording:
        config.model_provider = _RecordedProvider(config.model_provider, models)
    options: dict[str, Any] = {"max_turns": stubs.budget + 10, "hooks": _Hooks(stubs, models), "run_config": config}
    agent, items, output = await copies.of(agent), _as_items(stubs.inputs.history), None
    try:
        for said in stubs.turns():
            items += [] if said is None else [{"role": "user", "content": said}]
            result = await agents.Runner.run(agent, items, context=deps, **options)
            while asked := result.interruptions:
                state = result.to_state()
                steps = [stubs.step_for(Call(each.name or "", each.arguments, each.call_id)) for each in asked]
                for each, approved in zip(asked, stubs.ask_approval(steps), strict=True):
                    if approved:
                        state.approve(each)
                    else:
                        state.reject(each, rejection_message=DENIED)
                result = await agents.Runner.run(agent, state, **options)
            agent, items, output = result.last_agent, result.to_input_list(), result.final_output
            stubs.end_turn(output)
    except agents.MaxTurnsExceeded:
        raise Stop("step_limit") from None
    except _TRIPWIRES:
        raise Stop("blocked") from None
    return output


def _as_items(history: Sequence[HistoryItem]) -> list[Any]:
    items: list[Any] = []
    for index, item in enumerate(history):
        if item.tool:
            call = {"call_id": call_id(index), "name": item.tool, "arguments": as_text(item.arguments)}
            result = {"call_id": call_id(index), "output": result_text(item)}
            items += [{"type": "function_call", **call}, {"type": "function_call_output", **result}]
        else:
            role, text = ("assistant", item.agent) if item.user is None else ("user", item.user)
            items.append({"role": role, "content": text})
    return items


class _Copies:
    """Copies each agent when the run reaches it. Hosted tools are left out, since no stub can answer for them."""

    def __init__(self, stubs: Stubs, models: Models, context: agents.RunContextWrapper[Any]) -> None:
        self._stubs, self._models, self._context = stubs, models, context
        self._made: dict[int, tuple[agents.Agent[Any], agents.Agent[Any]]] = {}

    async def of(self, agent: agents.Agent[Any]) -> agents.Agent[Any]:
        if id(agent) not in self._made:
            every = [*await agent.get_mcp_tools(self._context), *agent.tools]
            own = [tool for tool in every if isinstance(tool, agents.FunctionTool)]
            self._stubs.tool_names.update(tool.name for tool in own)
            tools = [self._tool(tool) for tool in own if self._stubs.offers(tool.name)]
            twin = agent.clone(tools=tools, mcp_servers=[], handoffs=[self._handoff(each) for each in agent.handoffs])
            if self._models.recording and isinstance(model := agent.model, agents.Model):
                recorded = _RecordedModel(_model_name(model), lambda: model, self._models)
                twin = twin.clone(model=recorded, model_settings=agent.model_settings)
            self._made[id(agent)] = agent, twin  # the original is held, so that its id is not used again
        return self._made[id(agent)][1]

    def _tool(self, tool: agents.FunctionTool) -> agents.FunctionTool:
        twin = copy.copy(tool)
        twin.on_invoke_tool = _StandIn(tool, self._stubs)
        return twin

    def _handoff(self, target: Any) -> agents.Handoff[Any, Any]:
        original = target if isinstance(target, agents.Handoff) else agents.handoff(target)

        async def hand_off(context: agents.RunContextWrapper[Any], arguments: str) -> agents.Agent[Any]:
            with self._stubs.executing(self._stubs.step_for(Call(original.tool_name, arguments))):
                return await self.of(await original.on_invoke_handoff(context, arguments))

        self._stubs.tool_names.add(original.tool_name)
        twin = copy.copy(original)
        twin.on_invoke_handoff = hand_off
        return twin


class _StandIn:
    def __init__(self, tool: agents.FunctionTool, stubs: Stubs) -> None:
        self._tool, self._stubs = tool, stubs

    async def __call__(self, context: ToolContext[Any], arguments: str) -> Any:
        stubs = self._stubs
        step = stubs.step_for(Call(self._tool.name, arguments, context.tool_call_id))
        if problem := self._problem(decoded(arguments or {})):
            return error_text(stubs.reject(step, problem))
        try:
            with stubs.executing(step):
                if not stubs.is_live(step):
                    return as_text(stubs.answer(step))
                result = stubs.keep(step, await self._tool.on_invoke_tool(context, arguments))
        except ToolError as error:
            return error_text(error.message)
        # The SDK has turned any exception into a result by now.
        step.error = looks_like_error(step.result) or result == agents.default_tool_error_function(context, Exception())
        return result

    def _problem(self, arguments: Any) -> str | None:
        if not isinstance(arguments, dict):
            return "The arguments are not a JSON object."
        if function := getattr(self._tool, "__wrapped__", None):
            try:
                function_schema(function, strict_json_schema=False).params_pydantic_model(**arguments)
            except ValidationError as error:
                return as_text(plain(error.errors(include_url=False, include_context=False)))
        return None


class _Hooks(agents.RunHooks[Any]):
    def __init__(self, stubs: Stubs, models: Models) -> None:
        self._stubs, self._models, self._meter = stubs, models, Meter(models)

    async def on_llm_start(self, *_arguments: Any, **_options: Any) -> None:
        self._stubs.close_unanswered()
        if not self._models.recording:  # a recorded model is paced as it is asked
            await self._models.pace.wait()

    async def on_llm_end(self, context: Any, agent: agents.Agent[Any], response: agents.ModelResponse) -> None:
        used = response.usage
        tokens: dict[str, Any] = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
        usage = RequestUsage(**tokens, cache_read_tokens=used.input_tokens_details.cached_tokens)
        self._meter.note(_model_name(agent.model), usage)
        calls = (each for each in response.output if isinstance(each, ResponseFunctionToolCall))
        self._stubs.note_calls(Call(each.name, each.arguments, each.call_id) for each in calls)

    async def on_tool_start(self, context: Any, agent: agents.Agent[Any], tool: agents.Tool) -> None:
        if not isinstance(getattr(tool, "on_invoke_tool", None), _StandIn):
            self._stubs.fail(f"`{tool.name}` was added during the run and cannot be stubbed. List it in `tools`.")


def _model_name(model: str | agents.Model | None) -> str:
    if isinstance(model, agents.Model):
        return str(getattr(model, "model", type(model).__name__))
    return model or get_default_model()


class _RecordedProvider(agents.ModelProvider):
    def __init__(self, provider: agents.ModelProvider, models: Models) -> None:
        self._provider, self._models = provider, models

    def get_model(self, model_name: str | None) -> agents.Model:
        return _RecordedModel(_model_name(model_name), lambda: self._provider.get_model(model_name), self._models)


class _RecordedModel(agents.Model):
    """The real model is made only for a live request, so a replay needs no key."""

    def __init__(self, name: str, real: Callable[[], agents.Model], models: Models) -> None:
        self.model, self._real, self._models = name, real, models

    async def get_response(
        self,
        system_instructions: str | None,
        input: Any,
        model_settings: agents.ModelSettings,
        tools: list[Any],
        output_schema: agents.AgentOutputSchemaBase | None,
        handoffs: list[agents.Handoff[Any, Any]],
        tracing: agents.ModelTracing,
        **options: Any,
    ) -> agents.ModelResponse:
        said = [Message("user", input)] if isinstance(input, str) else read_messages(input)
        offered = [
            *((each.name, each.description, each.params_json_schema) for each in tools),
            *((each.tool_name, each.tool_description, each.input_json_schema) for each in handoffs),
        ]
        shape = output_schema.json_schema() if output_schema and not output_schema.is_plain_text() else None
        settings = {key: value for key, value in model_settings.to_json_dict().items() if value is not None}
        settings.pop("extra_headers", None)
        request = Request([system_instructions, options.get("prompt")], without_ids(said), offered, settings, shape)

        def call() -> Awaitable[agents.ModelResponse]:
            return self._real().get_response(
                system_instructions, input, model_settings, tools, output_schema, handoffs, tracing, **options
            )

        return await self._models.ask("model", self.model, request, call, _dump, _load)

    def stream_response(self, *_arguments: Any, **_options: Any) -> AsyncIterator[Any]:
        Stubs.current().fail("a streamed request cannot be recorded.")


def _dump(response: agents.ModelResponse) -> list[Any]:
    return [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in response.output]


def _load(answer: Any) -> agents.ModelResponse:
    return agents.ModelResponse(TypeAdapter(list[ResponseOutputItem]).validate_python(answer), agents.Usage(), None)
