"""Runs a case on a copy of a compiled LangGraph graph, whose ToolNodes lead to the stubs."""

from __future__ import annotations

import copy
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from types import MethodType
from typing import Any
from uuid import UUID

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation, LLMResult
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphInterrupt, GraphRecursionError
from langgraph.prebuilt import ToolNode
from langgraph.pregel import Pregel
from langgraph.types import Command
from langsmith import tracing_context
from pydantic import BaseModel, ValidationError
from pydantic_ai.usage import RequestUsage

from tracegold.trajectories.messages import Call, read_messages
from tracegold.trajectories.trajectory import Step
from tracegold.util.values import as_text, decoded, leaves, plain
from tracegold_eval.harnesses.agent import langchain_requests
from tracegold_eval.harnesses.agent.history import call_id, error_text
from tracegold_eval.harnesses.agent.metering import Meter, without_ids
from tracegold_eval.harnesses.agent.stubs import DENIED, Stop, Stubs, ToolError
from tracegold_eval.harnesses.agent.tasks import first_unstubbed
from tracegold_eval.runtime.attempt import describe_error
from tracegold_eval.runtime.models import Models
from tracegold_eval.runtime.recording import Entry, ReplayMiss, Request

Graph = Pregel[Any, Any, Any, Any]
_WRAP_IT = "Put it in a ToolNode, or wrap its function with Stubs.current().wrap()."
_ANY_MODEL = "langchain"  # a cache is told the model, its settings and its tools as one text
_watcher: ContextVar[_Watcher] = ContextVar("watcher")
_live_call: ContextVar[Step | None] = ContextVar("live_call", default=None)


async def converse(graph: Graph, deps: Any, stubs: Stubs, models: Models) -> Any:
    """Return the last output: the state's `structured_response`, or else the text of the agent's last message."""
    if "messages" not in graph.channels:
        stubs.fail("the graph's state has no `messages`. Run it from a `task`.")
    watcher = _Watcher(stubs, models)
    graph = _stubbed(graph, stubs).copy({"checkpointer": InMemorySaver(), "cache": None})
    config: RunnableConfig = {"configurable": {"thread_id": "case"}, "callbacks": [watcher]}
    messages, output = _history(stubs), None
    old = [message.id for message in messages]
    token = _watcher.set(watcher)
    try:
        with tracing_context(enabled=False), _CACHE.installed() if models.recording else nullcontext():
            for said in stubs.turns():
                if not models.replaying:
                    await models.pace.wait()
                given: Any = {"messages": [*messages, *convert_to_messages([] if said is None else [said])]}
                while True:
                    await graph.ainvoke(given, config, context=deps)
                    state = await graph.aget_state(config)
                    if not state.next and not state.interrupts:
                        break
                    given = watcher.resume(state.interrupts)
                every = convert_to_messages(state.values["messages"])
                new = [each for each in every if each.id is None or each.id not in old]
                structured = state.values.get("structured_response")
                _account_for_unanswered(stubs, new[:-1] if structured is not None else new)
                texts = [each.text for each in new if isinstance(each, AIMessage) and each.text]
                stubs.end_turn(output := structured if structured is not None else "".join(texts[-1:]))
                messages, old = [], [each.id for each in every]
    except GraphRecursionError:
        raise Stop("step_limit") from None
    finally:
        _watcher.reset(token)
    return output


def _history(stubs: Stubs) -> list[Any]:
    items = {call_id(index): item for index, item in enumerate(stubs.inputs.history)}
    messages = convert_to_messages(stubs.history())
    for index, message in enumerate(messages):
        message.id = f"history-{index}"
        if isinstance(message, ToolMessage):
            item = items[message.tool_call_id]
            message.name, message.status = item.tool, "success" if item.error is None else "error"
    return messages


def _account_for_unanswered(stubs: Stubs, messages: Sequence[Any]) -> None:
    """Settle each call to a name that is no stubbed tool: the graph answered it, or took it as structured output."""
    answers = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    for identity, step in [each for each in stubs.waiting if each[1].tool not in stubs.tool_names]:
        answer = answers.get(identity or "")
        if answer is None:
            stubs.trajectory.steps = [each for each in stubs.trajectory.steps if each is not step]
        elif answer.status == "success":
            with stubs.executing(step):
                stubs.keep(step, decoded(answer.content))
            if first_unstubbed([step], stubs):
                stubs.fail(f"the graph ran `{step.tool}` without its stub. {_WRAP_IT}")


def _stubbed(runnable: Any, stubs: Stubs) -> Any:
    """Return a copy of a graph or a ToolNode with stand-ins for its tools. Any other node is returned as it is."""
    if isinstance(runnable, Pregel):
        nodes = {name: node.copy({"bound": _stubbed(node.bound, stubs)}) for name, node in runnable.nodes.items()}
        return runnable.copy({"nodes": nodes, "checkpointer": runnable.checkpointer and None})
    if not isinstance(runnable, ToolNode):
        return runnable
    stubs.tool_names.update(runnable.tools_by_name)
    twin = copy.copy(runnable)  # a ToolNode shows none of its settings, so it cannot be built again with other tools
    for name, value in vars(runnable).items():
        if value is runnable.tools_by_name:
            setattr(twin, name, {key: _StandIn.of(tool) for key, tool in value.items()})
        elif isinstance(value, MethodType) and value.__self__ is runnable:
            setattr(twin, name, MethodType(value.__func__, twin))
    return twin


class _StandIn(BaseTool):
    tool: BaseTool

    @classmethod
    def of(cls, tool: BaseTool) -> _StandIn:
        shown = {name: getattr(tool, name) for name in ("name", "description", "args_schema", "return_direct")}
        return cls(tool=tool, **shown)

    def invoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        step, answer = self._answer(input)
        if answer is not None:
            return answer
        with self._live(step):
            return self._keep(step, self.tool.invoke(input, config, **options))

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **options: Any) -> Any:
        step, answer = self._answer(input)
        if answer is not None:
            return answer
        with self._live(step):
            return self._keep(step, await self.tool.ainvoke(input, config, **options))

    def _run(self, *_arguments: Any, **_options: Any) -> Any:  # BaseTool requires it
        raise TypeError("a stubbed tool is called with `invoke`")

    def _answer(self, call: dict[str, Any]) -> tuple[Step, ToolMessage | None]:
        """Return the call's step, and its answer unless the tool is to run. Raises for arguments that do not fit."""
        watcher, stubs = _watcher.get(), Stubs.current()

        def message(text: str, failed: bool = True) -> ToolMessage:
            return ToolMessage(text, tool_call_id=call["id"], name=self.name, status="error" if failed else "success")

        if step := watcher.held_back.pop(call["id"], None):
            return step, message(DENIED)
        arguments = {key: value for key, value in call["args"].items() if key in self.tool.args}
        step = stubs.step_for(Call(self.name, arguments, call["id"]))
        if not stubs.offers(self.name):
            return step, message(error_text(stubs.reject(step, f"There is no tool called {self.name}.")))
        try:
            if isinstance(schema := self.tool.tool_call_schema, type) and issubclass(schema, BaseModel):
                schema.model_validate(arguments)
            if stubs.is_live(step):
                return step, None
            with stubs.executing(step):
                return step, message(as_text(stubs.answer(step)), failed=False)
        except ToolError as error:
            return step, message(error_text(error.message))
        except ValidationError:
            stubs.reject(step)
            raise

    @contextmanager
    def _live(self, step: Step) -> Iterator[None]:
        token = _live_call.set(step)
        try:
            with Stubs.current().executing(step, pauses=(GraphInterrupt,)):
                yield
        finally:
            _live_call.reset(token)

    @staticmethod
    def _keep(step: Step, result: Any) -> Any:
        if isinstance(result, ToolMessage):
            step.result, step.error = plain(decoded(result.content)), result.status == "error"
        return result


class _Watcher(BaseCallbackHandler):
    """Writes down the model's calls, answers interrupts, and stops any tool that would run without its stub."""

    raise_error = run_inline = True

    def __init__(self, stubs: Stubs, models: Models) -> None:
        self.models, self._stubs, self._meter = models, stubs, Meter(models)
        self.held_back: dict[str | None, Step] = {}
        """Calls that were denied at a breakpoint, which the graph goes on to make all the same."""
        self.requests: dict[tuple[str, str], list[Entry]] = {}
        """Live requests whose answers are to be recorded."""
        self.recorded = 0
        """Requests that have passed the recording, and have not ended."""
        self._names: dict[UUID, str] = {}

    def resume(self, interrupts: Sequence[Any]) -> Command[Any] | None:
        """Return what resumes a paused graph. A pause that is about no call ends the run as `needs_approval`."""
        if interrupts:
            return Command(resume={each.id: self._decide(each.value) for each in interrupts})
        waiting = [each for each in self._stubs.waiting if each[1].tool in self._stubs.tool_names]
        approvals = self._stubs.ask_approval([step for _, step in waiting])
        self.held_back |= {key: step for (key, step), approved in zip(waiting, approvals, strict=True) if not approved}
        return None

    def _decide(self, asked: Any) -> Any:
        stubs, asked = self._stubs, plain(asked)
        if isinstance(asked, dict) and "action_requests" in asked:  # LangChain's HumanInTheLoopMiddleware
            return {"decisions": [self._decision(each) for each in asked["action_requests"]]}
        if isinstance(asked, dict) and {"name", "args", "tool_call_id"} <= asked.keys():  # the same, call by call
            return self._decision(asked)
        waiting = [step for _, step in stubs.waiting if step.approved_arguments is None]
        named = [step for step in waiting if any(leaf == step.tool for _, leaf in leaves(asked))]
        if not (steps := named or [step for step in waiting if step.tool in stubs.tool_names]):
            raise Stop("needs_approval")
        return all(stubs.ask_approval(steps))

    def _decision(self, action: dict[str, Any]) -> dict[str, str]:
        asked = (action["name"], action["args"], None)
        same = (
            step for _, step in self._stubs.waiting if (step.tool, step.arguments, step.approved_arguments) == asked
        )
        step = next(same, None) or self._stubs.step_for(Call(action["name"], action["args"]))
        return {"type": "approve"} if all(self._stubs.ask_approval([step])) else {"type": "reject", "message": DENIED}

    def on_chat_model_start(self, serialized: dict[str, Any], messages: Any, *, run_id: UUID, **about: Any) -> None:
        self._names[run_id] = (about.get("metadata") or {}).get("ls_model_name") or serialized.get("name") or "unknown"

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_about: Any) -> None:
        self.recorded -= 1
        if self.models.recording and self.recorded < 0:
            self._stubs.fail("a model went past LangChain's cache, so it cannot be recorded or replayed.")
        message = getattr(response.generations[0][0], "message", None)
        if isinstance(message, AIMessage):
            used: Any = message.usage_metadata or {}
            tokens = {name: used.get(name, 0) for name in ("input_tokens", "output_tokens")}
            cached = used.get("input_token_details", {}).get("cache_read") or 0
            self._meter.note(self._names.pop(run_id, "unknown"), RequestUsage(**tokens, cache_read_tokens=cached))
            calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
            self._stubs.note_calls(Call(each["name"] or "", each["args"], each["id"]) for each in calls)

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **about: Any) -> None:
        name, live = serialized["name"], _live_call.get()
        if name in self._stubs.wrapped or (live and live.tool == name):
            return
        if live is None:
            self._stubs.fail(f"the graph was about to run `{name}` without its stub. {_WRAP_IT}")
        with self._stubs.executing(self._stubs.step_for(Call(name, about.get("inputs"), about.get("tool_call_id")))):
            pass  # what a live tool calls is not stubbed, but is a step for guards to see


class _RecordingCache(BaseCache):
    """LangChain's one public place between every chat model and its provider. It is global, so cases share it."""

    def __init__(self) -> None:
        self._users = 0
        self._lock = threading.Lock()
        self._before: BaseCache | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        self._before = self._before if self._users else get_llm_cache()
        self._users += 1
        langchain_requests.lead_to(_RecordingCache)
        set_llm_cache(self)
        try:
            yield
        finally:
            self._users -= 1
            set_llm_cache(self if self._users else self._before)

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        watcher = _watcher.get(None)
        if watcher is None or (recording := watcher.models.recording) is None:
            return None
        watcher.recorded += 1
        messages = read_messages(prompt)
        told = [each.text for each in messages if each.role == "system"]
        request = Request(told, without_ids([each for each in messages if each.role != "system"]), settings=llm_string)
        former = recording.digest_of(_ANY_MODEL, request)  # earlier releases took the base URL for a setting
        request = request._replace(settings=langchain_requests.settings_of(llm_string))
        entry = recording.entry_for("model", _ANY_MODEL, request, former)
        if not recording.replaying:
            watcher.requests.setdefault((prompt, llm_string), []).append(entry)
            return None
        try:
            return [ChatGeneration(message=message) for message in messages_from_dict(recording.answer(entry))]
        except ReplayMiss as miss:  # no fallback of the graph's may hide it
            Stubs.current().fail(describe_error(miss))

    def update(self, prompt: str, llm_string: str, return_val: Sequence[Generation]) -> None:
        if (watcher := _watcher.get(None)) and (recording := watcher.models.recording):
            answer = [message_to_dict(getattr(each, "message", None) or AIMessage(each.text)) for each in return_val]
            with self._lock:  # LangChain calls this on its threads
                for entry in watcher.requests.pop((prompt, llm_string), ()):  # with the tries that failed before it
                    recording.keep(entry, _ANY_MODEL, answer)

    def clear(self, **_options: Any) -> None:
        """Keep the recording, which is not the app's to clear."""


_CACHE = _RecordingCache()
