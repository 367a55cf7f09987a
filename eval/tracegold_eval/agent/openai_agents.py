"""Runs each OpenAI Agents SDK agent in a case as a copy, whose tools and handoffs lead to the stubs."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import agents
from agents.function_schema import function_schema
from agents.models import get_default_model
from agents.run import AgentRunner
from agents.tool_context import ToolContext
from agents.tracing.provider import DefaultTraceProvider
from openai.types.responses import ResponseFunctionToolCall, ResponseOutputItem
from pydantic import TypeAdapter, ValidationError
from pydantic_ai.usage import RequestUsage

from tracegold.agent.messages import Call, Message, read_messages
from tracegold.agent.trajectory import Step
from tracegold.cases import HistoryItem
from tracegold.usercode.wrapping import wrap_method
from tracegold.util.values import as_text, decoded, plain
from tracegold_eval.agent.history import as_chat_messages, call_id, error_text, result_text, without_ids
from tracegold_eval.agent.interception import StubbedCase, current_case, in_a_run, without_provider_tools
from tracegold_eval.agent.stubs import DENIED, Stop, Stubs, ToolError
from tracegold_eval.models.recording import Request
from tracegold_eval.models.requests import Models
from tracegold_eval.models.spending import Target

_EXTRAS = ("extra_body", "extra_args")
_TRIPWIRES = (
    agents.InputGuardrailTripwireTriggered,
    agents.OutputGuardrailTripwireTriggered,
    agents.ToolInputGuardrailTripwireTriggered,
    agents.ToolOutputGuardrailTripwireTriggered,
)


@cache
def intercept() -> None:
    for method in ("run", "run_streamed"):  # `run_sync` calls `run`
        wrap_method(AgentRunner, method, _run)
    wrap_method(DefaultTraceProvider, "create_trace", _create_trace)


def _create_trace(create: Any, *arguments: Any, **options: Any) -> Any:
    """Keep a run's traces from being exported, whatever the app has turned on."""
    return create(arguments[0], "", disabled=True) if in_a_run() else create(*arguments, **options)


def _run(run: Any, runner: AgentRunner, starting_agent: agents.Agent[Any], input: Any, **options: Any) -> Any:
    if case := current_case():
        given = options.get("run_config") or {}
        config = replace(agents.RunConfig(**given) if isinstance(given, dict) else given, tracing_disabled=True)
        config.model_settings = config.model_settings and _without_provider_tools(config.model_settings)
        if case.models.recording:
            config.model_provider = _RecordedProvider(config.model_provider, case.models)
            config.model = _recorded(config.model, case.models)
        options |= {"run_config": config, "hooks": _Hooks(case, options.get("hooks"))}
        starting_agent = _stubbed(starting_agent, case)
    return run(runner, starting_agent, input, **options)


async def converse(agent: agents.Agent[Any], deps: Any, case: StubbedCase) -> Any:
    """Return the last output. Each turn goes to the agent that ended the one before."""
    stubs = case.stubs
    items, output, max_turns = _as_items(stubs.inputs.history), None, stubs.budget + 10
    try:
        for said in stubs.turns():
            items += [] if said is None else [{"role": "user", "content": said}]
            result = await agents.Runner.run(agent, items, context=deps, max_turns=max_turns)
            while asked := result.interruptions:
                state = result.to_state()
                steps = [stubs.step_for(Call(each.name or "", each.arguments, each.call_id)) for each in asked]
                for each, approved in zip(asked, stubs.ask_approval(steps), strict=True):
                    if approved:
                        state.approve(each)
                    else:
                        state.reject(each, rejection_message=DENIED)
                result = await agents.Runner.run(agent, state, max_turns=max_turns)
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
            items += as_chat_messages([item])
    return items


def _stubbed(agent: agents.Agent[Any], case: StubbedCase) -> agents.Agent[Any]:
    """Return the case's copy of an agent."""

    async def mcp_tools(run_context: agents.RunContextWrapper[Any]) -> list[agents.Tool]:
        return _stand_ins(await agent.get_mcp_tools(run_context), case.stubs)

    def make() -> agents.Agent[Any]:
        twin = agent.clone(
            tools=_stand_ins(agent.tools, case.stubs),
            mcp_servers=[],
            handoffs=[_handoff(each, case) for each in agent.handoffs],
            model=_recorded(agent.model, case.models),
        )
        twin.model_settings = _without_provider_tools(agent.model_settings)
        if str(agent.model_settings.tool_choice) in {it.name for it in agent.tools} - {it.name for it in twin.tools}:
            twin.model_settings.tool_choice = None
        vars(twin)["get_mcp_tools"] = mcp_tools
        return twin

    return case.own(agent, make)


def _stand_ins(tools: Sequence[agents.Tool], stubs: Stubs) -> list[agents.Tool]:
    """Hosted tools are left out, since no stub can answer for them."""
    twins = [copy.copy(tool) for tool in tools if isinstance(tool, agents.FunctionTool)]
    for twin in twins:
        stubs.tool_names.add(twin.name)
        twin.defer_loading, twin.allowed_callers = False, None  # either needs a hosted tool
        if not isinstance(twin.on_invoke_tool, _StandIn):  # as in the app's own clone of a copy
            twin.on_invoke_tool = _StandIn(copy.copy(twin), stubs)
    return [twin for twin in twins if stubs.offers(twin.name)]


def _without_provider_tools(settings: agents.ModelSettings) -> agents.ModelSettings:
    return replace(settings, **without_provider_tools({name: vars(settings)[name] for name in _EXTRAS}))


def _recorded(model: str | agents.Model | None, models: Models) -> str | agents.Model | None:
    if models.recording and isinstance(model, agents.Model) and not isinstance(model, _RecordedModel):
        return _RecordedModel(_model_name(model), lambda: model, models)
    return model


def _handoff(target: Any, case: StubbedCase) -> agents.Handoff[Any, Any]:
    stubs, original = case.stubs, target if isinstance(target, agents.Handoff) else agents.handoff(target)

    async def hand_off(context: agents.RunContextWrapper[Any], arguments: str) -> agents.Agent[Any]:
        with stubs.executing(step := stubs.step_for(Call(original.tool_name, arguments))):
            # The only way to the next agent that does not run `on_handoff`. A Handoff made by hand has none.
            known: Any = original._agent_ref() if original._agent_ref and not stubs.is_live(step) else None
            return _stubbed(known or await original.on_invoke_handoff(context, arguments), case)

    stubs.tool_names.add(original.tool_name)
    stubs.trajectory.handoffs.append(original.tool_name)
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
    def __init__(self, case: StubbedCase, of_the_app: agents.RunHooks[Any] | None) -> None:
        self._case, self._stubs, self._models = case, case.stubs, case.models
        self._calls: list[Step] = []
        for name in dir(of_the_app):
            if name.startswith("on_") and hasattr(self, name):
                setattr(self, name, partial(_call_each, [getattr(self, name), getattr(of_the_app, name)]))

    async def on_llm_start(self, context: Any, agent: Any, system_prompt: str | None, input_items: Any) -> None:
        self._stubs.note_instructions([system_prompt])
        self._stubs.close_unanswered(self._calls)
        if not self._models.recording:  # a recorded model is paced as it is asked
            await self._models.pace.wait()

    async def on_llm_end(self, context: Any, agent: agents.Agent[Any], response: agents.ModelResponse) -> None:
        self._case.note_usage(_model_name(agent.model), _usage(response))
        calls = (each for each in response.output if isinstance(each, ResponseFunctionToolCall))
        self._calls = self._stubs.note_calls(Call(each.name, each.arguments, each.call_id) for each in calls)

    async def on_tool_start(self, context: Any, agent: agents.Agent[Any], tool: agents.Tool) -> None:
        if not isinstance(getattr(tool, "on_invoke_tool", None), _StandIn):
            self._stubs.fail(f"`{tool.name}` was added during the run and cannot be stubbed. List it in `tools`.")


async def _call_each(hooks: Sequence[Callable[..., Awaitable[None]]], *arguments: Any, **options: Any) -> None:
    for hook in hooks:
        await hook(*arguments, **options)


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

        target = Target(self.model, model_settings.max_tokens)
        return await self._models.ask("model", self.model, request, call, _dump, _load, target, _usage)

    def stream_response(self, *_arguments: Any, **_options: Any) -> AsyncIterator[Any]:
        Stubs.current().fail("a streamed request cannot be recorded.")


def _usage(response: agents.ModelResponse) -> RequestUsage:
    used = response.usage
    tokens: dict[str, Any] = {"input_tokens": used.input_tokens, "output_tokens": used.output_tokens}
    return RequestUsage(**tokens, cache_read_tokens=used.input_tokens_details.cached_tokens)


def _dump(response: agents.ModelResponse) -> list[Any]:
    return [each.model_dump(mode="json", by_alias=True, exclude_none=True) for each in response.output]


def _load(answer: Any) -> agents.ModelResponse:
    return agents.ModelResponse(TypeAdapter(list[ResponseOutputItem]).validate_python(answer), agents.Usage(), None)
