"""Leads every agent and tool that a case reaches to that case's stubs, and takes out the tools a provider runs.

No framework has a hook that all of its agents pass through, so each adapter wraps a few of its methods. A wrapper
stays for the life of the process, and does nothing outside a case.
"""

from __future__ import annotations

import importlib
import inspect
import threading
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from functools import cache, partial
from types import ModuleType
from typing import Any, TypeVar, cast
from weakref import WeakSet

from pydantic_ai.usage import RequestUsage

from tracegold.agent.trajectory import Step
from tracegold.usercode.calling import holding
from tracegold.usercode.provider_guard import before_each_request
from tracegold.usercode.wrapping import shaped_like, when_imported, wrap_method
from tracegold.util.text import matches_any
from tracegold.util.values import decoded
from tracegold_eval.agent.stubs import Stubs, current_stubs
from tracegold_eval.attempt import running
from tracegold_eval.models.requests import Models
from tracegold_eval.models.spending import Target, total_cost

NESTED = ("extra_body", "extra_args", "model_kwargs", "bedrock_additional_model_requests_fields")
"""Settings that hold more of the request's body."""
SWITCHES = ("openai_native_tools", "mcp_servers", "web_search_options", "search_parameters", "plugins", "connectors")
"""Settings that turn a provider's tools on, at OpenAI, Anthropic, xAI, OpenRouter and Cohere."""
PROVIDER_TOOL = "the model has a tool that its provider would run, and no stub can answer. Leave it out."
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


T = TypeVar("T")
_ADAPTERS = {  # a framework's module: (a name that an app's own module of that name would lack, the adapter)
    "pydantic_ai": ("Agent", "pydantic_ai"),
    "langchain_core": ("__version__", "langchain"),
    "langgraph.pregel": ("Pregel", "langgraph"),
    "agents": ("RunContextWrapper", "openai_agents"),
}
_UNKNOWN_THREAD = (
    "an agent or a tool was stopped on a thread that belongs to no case. "
    "Start it with a ThreadPoolExecutor, asyncio.to_thread or contextvars.copy_context().run."
)


@dataclass(eq=False)
class StubbedCase:
    """What the adapters share while a case's agent runs."""

    stubs: Stubs
    models: Models
    left_to_nodes: list[Step] = field(default_factory=list)
    """Calls of a LangChain model that the app's own code, and not `create_agent`, is to pass to a tool."""
    output_types: set[str] = field(default_factory=set)
    """The names of the types that the graph's state holds. A model that calls one fills in a form."""
    may_hide_tools: bool = False
    """The agent is a graph, whose nodes can act without any tool."""
    _costs: list[float | None] = field(default_factory=list)
    _copies: dict[int, tuple[Any, Any]] = field(default_factory=dict)

    def note_usage(self, model: str, usage: RequestUsage) -> None:
        """Add a request to the attempt's tokens and cost. The cost is unknown if any request's price is."""
        self.models.used.setdefault("model", set()).add(model)
        if usage.total_tokens and not self.models.replaying:
            self._costs.append(Target(model).price(usage))
            attempt = running.get().attempt
            attempt.tokens, attempt.cost_usd = (attempt.tokens or 0) + usage.total_tokens, total_cost(self._costs)

    def own(self, original: Any, make: Callable[[], T]) -> T:
        """Return what stands in for an object of the app's in this case. A stand-in stands for itself."""
        if id(original) not in self._copies:
            made = make()
            self._copies.setdefault(id(original), (original, made))  # it is held, so that its id is not used again
            self._copies[id(made)] = made, made
        return cast(T, self._copies[id(original)][1])


_case: ContextVar[StubbedCase] = ContextVar("stubbed_case")
_under_way: dict[Stubs, StubbedCase] = {}
_left_running: WeakSet[threading.Thread] = WeakSet()


@contextmanager
def stubbing(stubs: Stubs, models: Models) -> Iterator[None]:
    threads = set(threading.enumerate())
    _under_way[stubs] = StubbedCase(stubs, models)
    try:
        with holding(_case, _under_way[stubs]):
            yield
    finally:
        _left_running.update(set(threading.enumerate()) - threads)
        del _under_way[stubs]


def current_case() -> StubbedCase | None:
    """Return the case whose agent led here. None for other code, such as a `task` or the judge.

    A thread that the app started by hand could be any case's, so it is stopped, and the running cases are errored.
    """
    if case := _case.get(None) or _under_way.get(cast(Stubs, current_stubs.get(None))):
        return case
    if running.get(None) is None and in_a_run():
        for stubs in list(_under_way):
            stubs.trajectory.error = _UNKNOWN_THREAD
        raise RuntimeError(_UNKNOWN_THREAD)  # a Stop would kill a pool's worker, and the pool would wait for ever
    return None


def in_a_run() -> bool:
    return bool(running.get(None) or _under_way or threading.current_thread() in _left_running)


def wrap_attributes(
    owner: Any,
    names: Collection[str],
    stand_in: Callable[[StubbedCase, Any, str, Any], Any],
    kept: Collection[str] = (),
) -> None:
    """In a case, have these attributes read as `stand_in(case, self, name, value)`, in every subclass too.

    The app may read the functions among them that are `kept` before any case begins, and call them in one.
    """
    read = owner.__getattribute__

    def now(self: Any, name: str, value: Any) -> Any:
        return stand_in(case, self, name, value) if (case := current_case()) else value

    def read_in_case(self: Any, name: str) -> Any:
        value = read(self, name)
        if name not in names or value is None:
            return value
        if name not in kept or not inspect.isfunction(value):
            return now(self, name, value)

        return shaped_like(value, lambda *arguments, **options: now(self, name, value)(*arguments, **options))

    owner.__getattribute__ = read_in_case


@cache
def install() -> None:
    """Intercept each framework that the app has imported, and any other as soon as it does."""
    wrap_method(ThreadPoolExecutor, "submit", _submit_in_context)
    before_each_request(_refuse_provider_tools)
    for name, (sign, adapter) in _ADAPTERS.items():
        when_imported(name, partial(_intercept, sign, adapter))


def _submit_in_context(submit: Any, pool: Any, function: Any, /, *arguments: Any, **options: Any) -> Any:
    in_context = [copy_context().run] if current_stubs.get(None) else []
    return submit(pool, *in_context, function, *arguments, **options)


def _intercept(sign: str, adapter: str, module: ModuleType) -> None:
    if hasattr(module, sign):
        with suppress(ImportError):  # a version too old for the adapter, which a suite that names its agent is told
            importlib.import_module(f"{__package__}.{adapter}").intercept()


def _refuse_provider_tools(body: bytes, _headers: str) -> None:
    """Stop a request that no adapter took the provider's tools out of, such as a bare SDK client's or a task's."""
    asked = decoded(body.decode(errors="replace"))
    if not isinstance(asked, dict) or (kept := without_provider_tools(asked)) == asked:
        return
    case = current_case()
    stubs = case.stubs if case else current_stubs.get(None)  # a task has stubs too
    if stubs is None:
        return
    switches = [name for name in asked if name != "tools" and kept.get(name) != asked[name]]
    # Google's tools have no type, and are named by their one key.
    tools = [tool.get("type") or next(iter(tool)) for tool in asked.get("tools") or () if not _is_a_function(tool)]
    for name in (*switches, *tools):
        if not matches_any(name, stubs.live_tools):
            stubs.fail(f"{PROVIDER_TOOL} To let `{name}` run, list it in `live_tools`.")
