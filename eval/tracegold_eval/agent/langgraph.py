"""Runs a case on a compiled LangGraph graph, and keeps what any graph in a case would store in memory."""

from __future__ import annotations

import gc
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from contextvars import ContextVar
from copy import deepcopy
from functools import cache, partial
from types import FunctionType, MethodType
from typing import Any, get_args

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import get_llm_cache, set_llm_cache
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages, message_to_dict, messages_from_dict
from langchain_core.outputs import ChatGeneration, Generation
from langchain_core.runnables import Runnable, RunnableConfig
from langchain_core.tools import BaseTool
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.errors import GraphRecursionError
from langgraph.pregel import Pregel
from langgraph.pregel.protocol import PregelProtocol
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command

from tracegold.agent.messages import Call, read_messages
from tracegold.usercode import calling
from tracegold.util.contexts import shared_context
from tracegold.util.values import decoded, leaves, plain
from tracegold_eval.agent import langchain
from tracegold_eval.agent.history import call_id, without_ids
from tracegold_eval.agent.interception import StubbedCase, wrap_attributes
from tracegold_eval.agent.langchain import OR_LIST_IT
from tracegold_eval.agent.stubs import DENIED, Stop, Stubs
from tracegold_eval.attempt import describe_error
from tracegold_eval.models.recording import RecordedAnswer, ReplayMiss, Request
from tracegold_eval.models.requests import Models

Graph = Pregel[Any, Any, Any, Any]
_ANY_MODEL = "langchain"  # a cache is told the model, its settings and its tools as one text
_new_saver = partial(InMemorySaver, serde=JsonPlusSerializer(pickle_fallback=True))  # a state may hold any object
_watcher: ContextVar[_Watcher] = ContextVar("watcher")


@cache
def intercept() -> None:
    wrap_attributes(Pregel, {"store", "checkpointer", "cache"}, _in_memory)


def _in_memory(case: StubbedCase, _graph: Graph, name: str, kept: Any) -> Any:
    if name == "checkpointer":
        return case.own(kept, _new_saver) if isinstance(kept, BaseCheckpointSaver) else kept
    return case.own(kept, partial(_new_store, kept)) if name == "store" else None


def _new_store(original: Any) -> InMemoryStore:
    """Return an empty store, or a copy of one that is in memory already, as a factory may have filled it."""
    store = InMemoryStore()
    for item in original.search((), limit=sys.maxsize) if type(original) is InMemoryStore else ():
        store.put(item.namespace, item.key, deepcopy(item.value))
    return store


async def converse(graph: Graph, deps: Any, case: StubbedCase) -> Any:
    """Return the last output: the state's `structured_response`, or else the text of the agent's last message."""
    stubs, models = case.stubs, case.models
    if "messages" not in graph.channels:
        stubs.fail("the graph's state has no `messages`. Run it from a `task`.")
    watcher = _Watcher(stubs, models)
    parts = list(_parts(graph, {}))
    if any(PregelProtocol in type(each).__mro__ and not isinstance(each, Pregel) for each in parts):
        stubs.fail("the graph calls a remote graph, whose tools cannot be stubbed. Use the graph itself.")
    stubs.tool_names.update(each.name for each in parts if isinstance(each, BaseTool))
    direct = {each.name for each in parts if isinstance(each, BaseTool) and each.return_direct}
    channels = (channel for each in parts if isinstance(each, Pregel) for channel in each.channels.values())
    case.output_types = {name for channel in channels for name in _type_names(getattr(channel, "typ", None))}
    case.may_hide_tools = True
    graph = graph.copy({"checkpointer": _new_saver(), "store": graph.store or InMemoryStore()})
    is_sync = any(map(_is_sync_middleware, parts)) and not any(map(_is_async_node, parts))
    invoke: Any = partial(graph.invoke if is_sync else graph.ainvoke, context=deps)
    config: RunnableConfig = {"configurable": {"thread_id": "case"}, "callbacks": [watcher]}
    messages, output = _history(stubs), None
    held = plain(stubs.inputs.state) if isinstance(stubs.inputs.state, dict) else {}
    start = {key: value for key, value in held.items() if key in graph.channels}
    old = [message.id for message in messages]
    try:
        with calling.holding(_watcher, watcher), _recording_cache_installed() if models.recording else nullcontext():
            for said in stubs.turns():
                if not models.replaying:
                    await models.pace.wait()
                given: Any = {**start, "messages": [*messages, *convert_to_messages([] if said is None else [said])]}
                while True:
                    await (calling.call(invoke, given, config) if is_sync else invoke(given, config))
                    state = await graph.aget_state(config)
                    if not state.next and not state.interrupts:
                        break
                    given = watcher.resume(state.interrupts)
                every = convert_to_messages(state.values["messages"])
                new = [each for each in every if each.id is None or each.id not in old]
                structured = state.values.get("structured_response")
                _settle_calls(case, new)
                texts = [each.text for each in new if isinstance(each, AIMessage) and each.text]
                texts += [each.text for each in new[-1:] if isinstance(each, ToolMessage) and each.name in direct]
                stubs.end_turn(output := structured if structured is not None else "".join(texts[-1:]))
                messages, start, old = [], {}, [each.id for each in every]
    except GraphRecursionError:
        raise Stop("step_limit") from None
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


def _type_names(annotation: Any) -> set[str]:
    own = {annotation.__name__} if isinstance(annotation, type) else set()
    return own.union(*map(_type_names, get_args(annotation)))


def _settle_calls(case: StubbedCase, messages: Sequence[Any]) -> None:
    """Account for the calls that reached no stub, and that the graph did not refuse.

    If it went on from a tool's call, a node may have called the tool's own function, which nothing can intercept.
    """
    stubs = case.stubs
    answers = {each.tool_call_id: each for each in messages if isinstance(each, ToolMessage)}
    last = {call["id"] for each in messages[-1:] if isinstance(each, AIMessage) for call in each.tool_calls}
    for identity, step in stubs.waiting:
        if (answer := answers.get(identity or "")) and answer.status == "error":
            continue
        if any(step is each for each in case.left_to_nodes) and identity not in last and not stubs.is_live(step):
            with stubs.executing(step):
                stubs.fail(
                    f"the graph went on from `{step.tool}` without its stub, so it may really have run. "
                    f'Invoke the tool, and not its function, or refuse the call with status="error". {OR_LIST_IT}'
                )
        elif step.tool not in stubs.tool_names and answer:
            with stubs.executing(step):
                stubs.keep(step, decoded(answer.content))
        elif step.tool not in stubs.tool_names:  # the graph took it as structured output
            stubs.trajectory.steps = [each for each in stubs.trajectory.steps if each is not step]


def _parts(value: Any, seen: dict[int, Any]) -> Iterator[Any]:
    """Yield what a graph is made of: its nodes, and the tools, graphs and middleware that they hold or name."""
    if id(value) in seen or isinstance(value, type | str | int | float):
        return
    seen[id(value)] = value
    yield value
    inner: Any = ()
    if isinstance(value, Pregel):
        inner = [node.bound for node in value.nodes.values()]
    elif isinstance(value, dict | list | tuple):
        inner = value.values() if isinstance(value, dict) else value
    elif isinstance(value, MethodType):
        inner = [value.__self__, value.__func__]
    elif isinstance(value, partial):
        inner = [value.func, value.args, value.keywords]
    elif isinstance(value, FunctionType):
        named = [value.__globals__.get(name) for name in value.__code__.co_names]
        inner = [*gc.get_referents(*value.__closure__ or ()), *(each for each in named if not callable(each))]
    elif (isinstance(value, Runnable) or callable(value)) and not isinstance(value, BaseTool):
        inner = getattr(value, "__dict__", {}).values()
    for each in list(inner):
        yield from _parts(each, seen)


def _is_sync_middleware(part: Any) -> bool:
    """Say whether this is LangChain middleware that works only under `invoke`."""
    lineage = [each for each in type(part).__mro__ if each.__name__ != "AgentMiddleware"]
    own = {name for each in lineage for name in vars(each)} if len(lineage) < len(type(part).__mro__) else set()
    return any(hook in own and f"a{hook}" not in own for hook in ("wrap_model_call", "wrap_tool_call"))


def _is_async_node(part: Any) -> bool:
    fields = vars(part) if isinstance(part, Runnable) else {}
    return bool(fields.get("afunc") and not fields.get("func"))


class _Watcher(BaseCallbackHandler):
    """Answers a graph's interrupts, and keeps count of its recorded requests."""

    raise_error = run_inline = True

    def __init__(self, stubs: Stubs, models: Models) -> None:
        self.models, self._stubs = models, stubs
        self.requests: dict[tuple[str, str], list[RecordedAnswer]] = {}
        """Live requests whose answers are to be recorded."""
        self.recorded = 0
        """Requests that have passed the recording, and have not ended."""

    def resume(self, interrupts: Sequence[Any]) -> Command[Any] | None:
        """Return what resumes a paused graph. A pause that is about no call ends the run as `needs_approval`."""
        if interrupts:
            return Command(resume={each.id: self._decide(each.value) for each in interrupts})
        waiting = [each for each in self._stubs.waiting if each[1].tool in self._stubs.tool_names]
        approvals = self._stubs.ask_approval([step for _, step in waiting])
        self._stubs.held_back += [each for each, approved in zip(waiting, approvals, strict=True) if not approved]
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

    def on_llm_end(self, *_arguments: Any, **_about: Any) -> None:
        self.recorded -= 1
        if self.models.recording and self.recorded < 0:
            self._stubs.fail("a model went past LangChain's cache, so it cannot be recorded or replayed.")


class _RecordingCache(BaseCache):
    """LangChain's one public place between every chat model and its provider. It is global, so cases share it."""

    _lock = threading.Lock()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        watcher = _watcher.get(None)
        if watcher is None or (recording := watcher.models.recording) is None:
            return None
        watcher.recorded += 1
        messages = read_messages(prompt)
        told = [each.text for each in messages if each.role == "system"]
        request = Request(told, without_ids([each for each in messages if each.role != "system"]), settings=llm_string)
        former = recording.digest_of(_ANY_MODEL, request)  # earlier releases took the base URL for a setting
        request = request._replace(settings=langchain.settings_of(llm_string))
        entry = recording.entry_for("model", _ANY_MODEL, request, former)
        if not recording.replaying:
            watcher.requests.setdefault((prompt, llm_string), []).append(entry)
            return None
        if not watcher.models.replays(entry):
            live = langchain.starting.get()
            live.charge = watcher.models.charge("model", live.target, request)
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


@shared_context
def _recording_cache_installed() -> Iterator[None]:
    before = get_llm_cache()
    langchain.lead_to(_RecordingCache)
    set_llm_cache(_RecordingCache())
    yield
    set_llm_cache(before)
