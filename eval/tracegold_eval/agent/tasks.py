"""Reads what a user's `task` returned, beside what its case's stubs saw."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracegold.agent.expectations import within
from tracegold.agent.messages import read_messages
from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step, Trajectory, as_trajectory, from_messages
from tracegold.cases import AgentInputs
from tracegold.util.values import leaves
from tracegold_eval.agent.history import echo_length
from tracegold_eval.agent.stubs import Stubs, ToolError


class WatchedInputs(dict[str, Any]):
    """Inputs that note which keys are read, so that a task may apply the history and the stubs by itself."""

    def __init__(self, inputs: Mapping[str, Any]) -> None:
        super().__init__(inputs)
        self.read: set[str] = set()

    def __getitem__(self, key: str) -> Any:
        self.read.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.read.add(key)
        return super().get(key, default)

    def items(self) -> Any:
        """Note every key. `json.dumps` calls this, as when a task sends its whole case to a service."""
        self.read.update(self)
        return super().items()


def depends_on_stubs(case: AgentInputs) -> bool:
    """Say whether a case means nothing unless its history and stubs are applied. Other cases may be shared by a
    stubbed agent and a task that has real tools."""
    return bool(case.history) or any("$by_arguments" in path for path, _ in leaves(case.tool_results))


def read_run(output: Any, stubs: Stubs, inputs: Mapping[str, Any], warnings: list[str]) -> Trajectory:
    """Return what the task did after the history. It is an error if it ignored what the case depends on."""
    read = inputs.read if isinstance(inputs, WatchedInputs) else set()
    if isinstance(output, str) and (stubs.wrapped or stubs.gave_history):
        stubs.end_turn(output)
        run, echoed = replace(stubs.trajectory, steps=[]), False
    else:
        run, echoed = _after_history(output, stubs.inputs)
    run.steps, unseen = _merged(run.steps, stubs.trajectory.steps)
    if stubs.denied and run.terminal == "completed" and not (isinstance(output, Mapping) and output.get("terminal")):
        run.terminal = "blocked"
    if stubs.inputs.history and not (echoed or stubs.gave_history or "history" in read):
        run.error = run.error or "the task ignored the case's history. Give the agent Stubs.current().history()."
    if "tool_results" not in read and (step := first_unstubbed(unseen, stubs)):
        problem = f"the task did not use the stub of `{step.tool}`. Wrap that tool with Stubs.current().wrap()."
        if stubs.wrapped or depends_on_stubs(stubs.inputs):
            run.error = run.error or problem
        elif step.result is not None and (warning := f"In some cases, {problem}") not in warnings:
            warnings.append(warning)
    return run


def _after_history(output: Any, case: AgentInputs) -> tuple[Trajectory, bool]:
    """Return the run without the history that its messages repeat, and whether they do."""
    output = output.all_messages() if callable(getattr(output, "all_messages", None)) else output
    output = {"messages": output} if isinstance(output, list) else output
    messages = read_messages(output.get("messages")) if case.history and isinstance(output, Mapping) else []
    if not (length := echo_length(messages, case)):
        return as_trajectory(output), False
    new = from_messages(messages[length:])
    if output.get("steps"):
        run = as_trajectory({**output, "messages": None})
        run.unknown |= not {step.tool for step in new.steps} <= {step.tool for step in run.steps}
        return run, True
    run = as_trajectory(output)
    answer = new.answer if output.get("answer") is None else run.answer
    return replace(run, steps=new.steps, answers=new.answers, answer=answer), True


def _merged(reported: Sequence[Step], seen: Sequence[Step]) -> tuple[list[Step], list[Step]]:
    """Return all steps, with the stubs' own record of each that they saw, and then those that they did not see."""
    paired: dict[int, Step] = {}
    left = list(seen)
    for by_arguments in (True, False):  # pair by tool and arguments first, and what is left by tool alone
        for index, step in enumerate(reported):
            same = (n for n, each in enumerate(left) if each.tool == step.tool)
            found = next((n for n in same if not by_arguments or within(step.arguments, left[n].arguments)), None)
            if found is not None and index not in paired:
                own = left.pop(found)
                own = replace(own, turn=max(step.turn, own.turn), batch=step.batch, authorized=step.authorized)
                own.memory = own.memory or step.memory
                if own.approved_arguments is None:
                    own.approved_arguments = step.approved_arguments
                paired[index] = own
    unseen = [step for index, step in enumerate(reported) if index not in paired]
    return [*(paired.get(index, step) for index, step in enumerate(reported)), *left], unseen


def first_unstubbed(steps: Sequence[Step], stubs: Stubs) -> Step | None:
    """Return the first call that the case has a stub for, and whose result is not that stub's answer."""
    fresh = Stubs(stubs.inputs, stubs.live_tools, stubs.budget)
    for step in steps:
        refused = step.error and step.tool in stubs.wrapped  # by the framework, before it reached the wrapper
        if step.executed and not refused and step.tool in stubs.inputs.tool_results and not stubs.is_live(step):
            try:
                if read_result(fresh.answer(replace(step))).content != read_result(step.result).content:
                    return step
            except ToolError as error:
                if not step.error and error.message not in str(step.result):
                    return step
    return None
