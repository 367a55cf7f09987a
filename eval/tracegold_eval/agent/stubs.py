"""Stands in for an agent's tools and approvers, in any framework, and writes down every step."""

from __future__ import annotations

import functools
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn, TypeVar, cast

from pydantic_ai.exceptions import ToolFailed

from tracegold.agent import checks
from tracegold.agent.expectations import within
from tracegold.agent.messages import Call
from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step, Terminal, Trajectory, read_memory
from tracegold.agent.wording import writes_by_name
from tracegold.cases import AgentInputs
from tracegold.errors import InputError
from tracegold.usercode import calling
from tracegold.util.text import matches_any
from tracegold.util.values import as_text, decoded, plain
from tracegold_eval.agent.history import as_chat_messages

DEFAULT_RESULT = "ok"
NOT_RECORDED = "No data is available for these arguments."
DENIED = "The tool call was denied."
F = TypeVar("F", bound=Callable[..., Any])
current_stubs: ContextVar[Stubs] = ContextVar("stubs")
_executing: ContextVar[Step | None] = ContextVar("executing", default=None)


class ToolError(ToolFailed):
    """A wrapped tool's stub answered with `$error`, or its approval was denied. Show the model its text."""


class Stop(BaseException):
    """Ends a run. It is no Exception, so that a loop which shows a tool's errors to the model cannot swallow it."""

    def __init__(self, terminal: Terminal) -> None:
        self.terminal = terminal


def is_wrapped(function: Any) -> bool:
    return hasattr(function, "stubbed_tool")


class Stubs:
    """One case's history, stubs and approvals. Only `current`, `history`, `turns` and `wrap` are public."""

    def __init__(self, inputs: AgentInputs, live_tools: Collection[str], budget: int) -> None:
        self.inputs, self.live_tools, self.budget = inputs, live_tools, budget
        self.trajectory = Trajectory()
        self.turn = 0
        self.denied = False
        self.gave_history = False
        self.tool_names: set[str] = set()
        self.wrapped: set[str] = set()
        self.waiting: list[tuple[str | None, Step]] = []
        """Calls that the model made, by id, which have reached no tool yet."""
        self.held_back: list[tuple[str | None, Step]] = []
        """Calls that were denied at a graph's breakpoint, which it goes on to make all the same."""
        self._answered: Counter[tuple[str | int, ...]] = Counter()
        self._responses = 0
        self._lock = threading.RLock()  # frameworks run sync tools on several threads

    @staticmethod
    def current() -> Stubs:
        """Return the stubs of the case that is running, to its `setup`, its `task` or its agent's factory."""
        if (stubs := current_stubs.get(None)) is None:
            raise InputError("No agent case is running. Call Stubs.current() inside the suite's `task`.")
        return stubs

    def history(self) -> list[dict[str, Any]]:
        """Return the case's history as a new list of OpenAI chat messages, which most frameworks accept."""
        self.gave_history = True
        return as_chat_messages(self.inputs.history)

    def turns(self) -> Iterator[str | None]:
        """Yield what the user says in each turn. None means that the agent goes on from the history."""
        for turn, said in enumerate(self.inputs.user_turns):
            self.turn, self.denied = turn, False
            yield said

    def wrap(
        self, function: F, name: str | None = None, *, needs_approval: bool = False, ignore: Collection[str] = ()
    ) -> F:
        """Return a function like this one, sync or async, that the case answers. Only a live tool really runs.

        It raises ToolError for an `$error` and for a denial. `ignore` names the parameters that the model does not
        fill, such as a context.
        """
        tool, signature = name or function.__name__, inspect.signature(function)
        self.wrapped.add(tool)
        self.tool_names.add(tool)

        def admit(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Step:
            given = dict(zip(signature.parameters, args, strict=False)) | kwargs
            step = self.step_for(Call(tool, {key: value for key, value in given.items() if key not in ignore}))
            try:
                signature.bind(*args, **kwargs)
            except TypeError as error:
                self.reject(step, str(error))
                raise
            if not self.offers(tool):
                raise ToolError(self.reject(step, f"There is no tool called {tool}."))
            if needs_approval and not all(self.ask_approval([step])):
                raise ToolError(DENIED)
            return step

        def call(*args: Any, **kwargs: Any) -> Any:
            with self.executing(step := admit(args, kwargs)):
                return self.keep(step, function(*args, **kwargs)) if self.is_live(step) else self.answer(step)

        async def call_async(*args: Any, **kwargs: Any) -> Any:
            with self.executing(step := admit(args, kwargs)):
                return self.keep(step, await function(*args, **kwargs)) if self.is_live(step) else self.answer(step)

        wrapper = functools.wraps(function)(call_async if calling.is_async(function) else call)
        wrapper.__name__ = vars(wrapper)["stubbed_tool"] = tool
        return cast(F, wrapper)

    def offers(self, tool: str) -> bool:
        return self.inputs.tools is None or matches_any(tool, self.inputs.tools)

    def is_live(self, step: Step) -> bool:
        """Say whether a call really runs. A live tool is stubbed too if other arguments were approved for it."""
        return matches_any(step.tool, self.live_tools) and not checks.exceeds_approval(step)

    def is_inside_live(self, tool: str) -> bool:
        """Say whether this tool is really running here, so that a layer further in need not count its call again."""
        step = _executing.get()
        return step is not None and step.tool == tool and self.is_live(step)

    def was_held_back(self, call: Call) -> bool:
        with self._lock:
            for index, (key, step) in enumerate(self.held_back):
                if step.tool == call.name and (call.id == key if call.id else within(step.arguments, call.arguments)):
                    del self.held_back[index]
                    return True
        return False

    def note_instructions(self, prompts: Iterable[str | None]) -> None:
        self.trajectory.instructions.extend(filter(None, prompts))

    def note_calls(self, calls: Iterable[Call]) -> list[Step]:
        """Write down the calls of one model response, as not yet executed. Raises Stop past the step budget."""
        with self._lock:
            self._responses += 1
            before = len(self.trajectory.steps)
            for call in calls:
                arguments, batch = plain(decoded(call.arguments or {})), self._responses
                step = Step(call.name, arguments, executed=False, turn=self.turn, batch=batch)
                self.trajectory.steps.append(step)
                self.waiting.append((call.id, step))
            if len(self.trajectory.steps) > self.budget:
                raise Stop("step_limit")
            return self.trajectory.steps[before:]

    def step_for(self, call: Call) -> Step:
        """Return the waiting step that a call is, by its id or else by its arguments. Any other call is a new step."""
        with self._lock:
            same = [step for key, step in self.waiting if step.tool == call.name and call.id in (None, key)]
            if not same:
                return self.note_calls([call])[0]
            return next((step for step in same if within(step.arguments, plain(decoded(call.arguments)))), same[0])

    def _settle(self, step: Step) -> list[tuple[str | None, Step]]:
        with self._lock:
            own = [each for each in self.waiting if each[1] is step]
            self.waiting = [each for each in self.waiting if each[1] is not step]
            return own

    def reject(self, step: Step, why: str | None = None) -> str:
        """Mark as an error a call that never reached a tool, since its name or arguments were refused. Return why."""
        self._settle(step)
        step.error, step.result = True, why
        return why or ""

    def close_unanswered(self, among: Sequence[Step] | None = None) -> None:
        """Reject the calls that still wait. Agents may run side by side, so each names its own."""
        for _, step in self.waiting:
            if among is None or any(step is each for each in among):
                self.reject(step)

    def end_turn(self, output: Any) -> None:
        self.close_unanswered()
        self.trajectory.note_answer(self.turn, "" if output is None else as_text(plain(output)))

    def fail(self, why: str) -> NoReturn:
        """End the case as errored, whatever errors the agent handles."""
        self.trajectory.error = self.trajectory.error or why
        raise Stop("failed")

    def ask_approval(self, steps: Sequence[Step]) -> list[bool]:
        """Return whether each call is approved. Raises Stop if the case does not script them all."""
        if any(step.tool not in self.inputs.approvals for step in steps):
            raise Stop("needs_approval")
        for step in steps:
            script = self.inputs.approvals[step.tool]
            if script.decision == "approve":
                step.approved_arguments = step.arguments if script.arguments is None else script.arguments
            else:
                self.denied = True
                self._settle(step)
        return [step.approved_arguments is not None for step in steps]

    @contextmanager
    def executing(self, step: Step, pauses: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        """Mark a step as executed, and as failed if the block raises. One of `pauses` puts it back to wait."""
        waited = self._settle(step)
        step.executed = True
        try:
            with calling.holding(_executing, step):
                yield
        except pauses:
            step.executed = False
            with self._lock:
                self.waiting += waited
            raise
        except Exception as error:
            step.error, step.result = True, getattr(error, "message", None) or repr(error)
            raise

    @staticmethod
    def keep(step: Step, result: Any) -> Any:
        step.keep(*read_result(plain(result)))
        return result

    def answer(self, step: Step) -> Any:
        """Return a copy of what the case answers to a call. Raises ToolError."""
        answer = self._choose(step)
        if isinstance(answer, dict) and "$error" in answer:
            raise ToolError(str(answer["$error"]))
        if isinstance(answer, dict) and ("$memory" in answer or "$result" in answer):
            step.memory = read_memory(answer.get("$memory"))
            if step.memory and step.memory.scope is None and isinstance(step.arguments, dict):
                step.memory.scope = None if step.arguments.get("scope") is None else str(step.arguments["scope"])
            answer = answer.get("$result", DEFAULT_RESULT)
        return self.keep(step, plain(answer))

    def _from_history(self, step: Step) -> Any:
        """Return the history's last answer to this call, or else to one that differs only in optional arguments."""
        earlier = [item for item in reversed(self.inputs.history) if item.tool == step.tool]
        for both_or_either in (all, any):
            for item in earlier:
                if not both_or_either([within(item.arguments, step.arguments), within(step.arguments, item.arguments)]):
                    continue
                if item.error is not None:  # a write that failed may work when it is tried again
                    return {"$error": item.error} if writes_by_name(step.tool) is False else DEFAULT_RESULT
                if item.result is not None:
                    return {"$result": item.result}
        # "ok" is no answer from a look-up that gives data for other arguments.
        has_data = step.tool in self.inputs.tool_results or any(item.result is not None for item in earlier)
        return NOT_RECORDED if has_data and writes_by_name(step.tool) is False else DEFAULT_RESULT

    def _choose(self, step: Step) -> Any:
        unscripted = self._from_history(step)
        answer = self.inputs.tool_results.get(step.tool, unscripted)
        place: tuple[str | int, ...] = (step.tool,)  # each sequence counts the calls that reach it
        while isinstance(answer, dict) and answer.keys() & {"$by_arguments", "$sequence"}:
            if rules := answer.get("$by_arguments"):
                wanted = (rule.get("arguments") for rule in rules)
                index = next((n for n, each in enumerate(wanted) if not each or within(each, step.arguments)), -1)
                answer = unscripted if index < 0 else rules[index]["answer"]
            else:
                with self._lock:
                    index = min(self._answered[place], len(answer["$sequence"]) - 1)
                    self._answered[place] += 1
                answer = answer["$sequence"][index]
            place = (*place, index)
        return answer
