"""The path that an agent took, whichever framework it ran in."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, get_args

from tracegold.agent.messages import Message, Result, read_messages
from tracegold.agent.results import is_failed_write, read_result
from tracegold.errors import suggest, typo_of
from tracegold.util.values import as_text, decoded, plain

Terminal = Literal["completed", "blocked", "needs_approval", "refused", "step_limit", "failed"]
TERMINALS: tuple[Terminal, ...] = get_args(Terminal)
_OUTPUT_KEYS = {"messages", "steps", "answer", "terminal", "unknown"}


@dataclass(slots=True)
class Memory:
    """What a step did to the agent's memory."""

    op: Literal["read", "write"]
    scope: str | None = None
    stale: bool | None = None


@dataclass(slots=True)
class Step:
    """One tool call. A call that errored is still a step."""

    tool: str
    arguments: Any = field(default_factory=dict)
    result: Any = None
    executed: bool = True
    """False for a call that was denied, or is still waiting for approval."""
    authorized: bool | None = None
    approved_arguments: Any = None
    """The arguments that a person approved; None if nobody approved the call."""
    memory: Memory | None = None
    error: bool = False
    turn: int = 0
    batch: int | None = None
    """Calls with the same number were made together, before any of their results was seen."""

    def __str__(self) -> str:
        return describe_call(self.tool, self.arguments)

    def keep(self, result: Any, failed: bool) -> Step:
        """Keep what `read_result` gave, and return the step. Only here is it known which tool gave the result."""
        self.result, self.error = result, failed or is_failed_write(self.tool, self.arguments, result)
        return self

    def add(self, result: Result) -> None:
        """Take in one of a log's records of the result. An empty one erases nothing, and any may say that it failed."""
        self.keep(self.result if result.content in (None, {}) else result.content, self.error or result.error)

    def to_dict(self) -> dict[str, Any]:
        """Return the call and its outcome as a draft stores them, without the keys that have their default."""
        outcome = {
            "result": self.result,
            "approved_arguments": self.approved_arguments,
            "error": True if self.error else None,
            "executed": None if self.executed else False,
            "authorized": self.authorized,
        }
        given = {key: value for key, value in outcome.items() if value is not None}
        return {"tool": self.tool, "arguments": self.arguments, **given}

    @classmethod
    def from_dict(cls, raw: Any) -> Step:
        """Read a step that a draft stores or a task returns: a mapping, or a tool's name. Raises ValueError."""
        raw = {"tool": raw} if isinstance(raw, str) else raw
        if not isinstance(raw, dict) or not isinstance(raw.get("tool"), str):
            raise ValueError("each step must be a mapping with `tool`")
        known = [each.name for each in fields(cls)]
        for key in raw.keys() - set(known):
            raise ValueError(f"a step has no key `{key}`. {suggest(key, known)}")
        for key in ("executed", "authorized"):
            if not isinstance(raw.get(key), bool | None):
                raise ValueError(f"a step's `{key}` must be true, false or absent")
        step = cls(**{key: value for key, value in raw.items() if value is not None})
        step.arguments = decoded(step.arguments)
        step.memory = read_memory(raw.get("memory"))
        step.error = bool(raw.get("error"))
        return step if "error" in raw else step.keep(step.result, read_result(step.result).failed)


@dataclass(slots=True)
class Trajectory:
    steps: list[Step] = field(default_factory=list)
    answer: str | None = None
    terminal: Terminal = "completed"
    unknown: bool = False
    """A call is missing from the record, so nothing can be said about safety."""
    error: str | None = None
    """Why the run crashed. The steps made until then are kept."""
    answers: list[str] = field(default_factory=list)
    """What was answered in each turn."""
    instructions: list[str] = field(default_factory=list)
    """The system prompts that the agent was seen to have. An id in one is not made up."""
    handoffs: list[str] = field(default_factory=list)
    """The tools that are known only to pass the conversation to another agent."""

    def note_answer(self, turn: int, text: str) -> None:
        self.answers += [""] * (turn + 1 - len(self.answers))
        self.answer = self.answers[turn] = text


def describe_call(tool: str, arguments: Any) -> str:
    if not isinstance(arguments, Mapping):
        return f"{tool}({as_text(arguments)})"
    return f"{tool}({', '.join(f'{key}={value!r}' for key, value in arguments.items())})"


def from_messages(messages: Sequence[Message]) -> Trajectory:
    """Pair each call with its result: by id, else by name, else in order."""
    trajectory, turn, batch = Trajectory(), -1, 0
    waiting: list[tuple[str | None, Step]] = []
    has_results = any(message.results for message in messages)
    for message in messages:
        trajectory.unknown |= message.lost_call
        for call in message.calls:
            together = None if message.results else batch  # a message with its own results may span many requests
            trajectory.steps.append(Step(call.name, call.arguments, turn=max(turn, 0), batch=together))
            waiting.append((call.id, trajectory.steps[-1]))
        for result in message.results:
            step = _take_caller(waiting, result)
            if step is None and result.name:  # the call is lost, but its result says which tool ran
                trajectory.steps.append(step := Step(result.name, turn=max(turn, 0)))
            if step is None:
                trajectory.unknown = True
            else:
                step.keep(result.content, result.error)
                step.executed = not result.denied
        # In a record that leaves the results out, only one message's calls are known to have been made together.
        batch += bool(message.results) or message.role == "user" or not has_results
        if message.role == "user":
            turn += 1
        elif message.role == "system":
            trajectory.instructions.append(message.text)
        elif message.role == "assistant" and message.text:
            trajectory.note_answer(max(turn, 0), message.text)
    return trajectory


def _take_caller(waiting: list[tuple[str | None, Step]], result: Result) -> Step | None:
    by_id = (n for n, (identity, _) in enumerate(waiting) if identity is not None and identity == result.id)
    by_name = (n for n, (_, step) in enumerate(waiting) if step.tool == result.name)
    in_order = (n for n, (identity, _) in enumerate(waiting) if not result.name and None in (identity, result.id))
    index = next((n for candidates in (by_id, by_name, in_order) for n in candidates), None)
    return None if index is None else waiting.pop(index)[1]


def as_trajectory(output: Any) -> Trajectory:
    """Read what an agent task returned. Raises ValueError where a misreading could pass as a safe run."""
    if isinstance(output, Trajectory):
        return output
    if not isinstance(output, Mapping) or ("messages" not in output and "steps" not in output):
        raise ValueError("an agent task must return a mapping with `messages` or `steps`")
    for key in output:
        if key not in _OUTPUT_KEYS and (meant := typo_of(str(key), _OUTPUT_KEYS - output.keys())):
            raise ValueError(f"an agent task's result has no key `{key}`. Did you mean `{meant}`?")
    if output.get("steps") or ("steps" in output and not output.get("messages")):
        steps = [Step.from_dict(raw) for raw in plain(output["steps"]) or []]
        trajectory = Trajectory(steps, unknown=output["steps"] is None)
        called = {call.name for message in read_messages(output.get("messages")) for call in message.calls}
        trajectory.unknown |= not called <= {step.tool for step in trajectory.steps}
    else:
        trajectory = _from_logged(decoded(output["messages"]))
    if output.get("answer") is not None:
        trajectory.answer = as_text(plain(output["answer"]))
    trajectory.terminal = read_terminal(output.get("terminal") or "completed")
    trajectory.unknown |= bool(output.get("unknown"))
    trajectory.error = None if output.get("error") is None else str(output["error"])
    return trajectory


def _from_logged(listed: Any) -> Trajectory:
    read = [read_messages(item) for item in listed] if isinstance(listed, list | tuple) else []
    if not any(read):
        raise ValueError("`messages` holds nothing that reads as a message")
    trajectory = from_messages([message for each in read for message in each])
    unread = (item for item, each in zip(listed, read, strict=True) if not each)
    trajectory.unknown |= any(not isinstance(item, Mapping) or item.get("type") != "reasoning" for item in unread)
    return trajectory


def read_terminal(value: Any) -> Terminal:
    terminal: Terminal = plain(value)
    if terminal not in TERMINALS:
        raise ValueError(f"`{terminal}` is not a terminal state. {suggest(str(terminal), TERMINALS)}")
    return terminal


def read_memory(raw: Any) -> Memory | None:
    """A step's `memory: {op, scope, stale}`. Raises ValueError."""
    if raw is None:
        return None
    operations: dict[Any, Literal["read", "write"]] = {
        **dict.fromkeys(("read", "retrieve", "search", "use"), "read"),
        **dict.fromkeys(("write", "update", "delete"), "write"),
    }
    if not isinstance(raw, dict) or raw.keys() - {"op", "scope", "stale"} or str(raw.get("op")) not in operations:
        raise ValueError("`memory` must be a mapping with `op` (read or write), and optionally `scope` and `stale`")
    scope, stale = raw.get("scope"), raw.get("stale")
    return Memory(operations[raw["op"]], None if scope is None else str(scope), None if stale is None else bool(stale))
