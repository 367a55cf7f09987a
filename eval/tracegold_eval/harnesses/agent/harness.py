"""Runs agent cases: a pydantic-ai agent with its tools stubbed, or the user's own task."""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager
from functools import partial
from typing import Any

from pydantic_ai import UsageLimits
from pydantic_ai.agent import AbstractAgent
from pydantic_ai.capabilities import ReinjectSystemPrompt
from pydantic_ai.exceptions import UsageLimitExceeded
from pydantic_evals.evaluators import Evaluator

from tracegold.datasets.cases import AgentInputs, Case
from tracegold.errors import typo_of
from tracegold.trajectories.trajectory import Trajectory, as_trajectory, read_terminal
from tracegold.usercode import callables
from tracegold.util.globs import matches
from tracegold.util.values import as_text, plain
from tracegold_eval.harnesses.agent.evaluators import RubricJudge, TrajectoryChecks
from tracegold_eval.harnesses.agent.history import as_model_messages
from tracegold_eval.harnesses.agent.stubs import Stop, Stubs, traced_steps
from tracegold_eval.plan.planning import LacksKeys, Plan, is_judged, unset
from tracegold_eval.runtime import tracing
from tracegold_eval.runtime.attempt import describe_error, running
from tracegold_eval.runtime.harness import Harness
from tracegold_eval.runtime.models import Models

_GUARDS = ("forbidden_tools", "needs_approval")
_SCRIPTS = ("tool_results", "approvals")


class _CaseRunner:
    """Runs one case inside its `setup`. A crash becomes a trajectory that keeps the steps made so far."""

    def __init__(self, plan: Plan, models: Models) -> None:
        project, suite, system, here = plan.project, plan.suite, plan.system, ("suites", plan.name)
        self._suite, self._models = suite, models
        self._tools: set[str] = set()
        self._setup = project.function(suite.setup, *here, "setup") if suite.setup else None
        self._terminal = project.function(suite.terminal, *here, "terminal") if suite.terminal else None
        self._model = models.named("model", system.model, (*plan.place, "model")) if system.model else None
        self._task = project.function(system.task, *plan.place, "task") if system.task else None
        self.reference = system.task or system.agent or suite.agent or ""
        if not self.reference:
            raise project.error(
                plan.place,
                "there is nothing to score, since this suite names no agent.\nAdd `agent: module:object` for a "
                "pydantic-ai Agent, or `task: module:function` for an f(inputs) that runs any other and returns its "
                "messages. Add `live: true` if it spends money.",
            )
        if self._task is None:
            place = (*(plan.place if system.agent else here), "agent")
            self._agent = project.load(self.reference, *place)
            if not isinstance(self._agent, AbstractAgent) and not callable(self._agent):
                raise project.error(place, "this should be a pydantic-ai Agent, or a function that returns one.")

    async def run(self, inputs: dict[str, Any]) -> Trajectory:
        stubs = Stubs(AgentInputs.model_validate(inputs), self._suite.live_tools, self._suite.step_budget, self._models)
        trajectory = stubs.trajectory

        def crashed(error: Exception) -> None:
            if self._task and not trajectory.steps:
                trajectory.steps = traced_steps(running.get().attempt.spans)
            trajectory.terminal, trajectory.error = "failed", trajectory.error or describe_error(error)

        try:
            async with self._state(inputs) as state:
                try:  # `setup` is not shown a crash, so it can neither swallow one nor skip its teardown for one
                    async with running.get().time_limit(self._suite.timeout):
                        if self._task:
                            trajectory = await self._run_task(self._task, inputs, state)
                        else:
                            await self._run_agent(stubs, inputs, state)
                except Exception as error:
                    crashed(error)
        except Exception as error:
            crashed(error)
        if trajectory.unknown and not trajectory.error:
            trajectory.error = "the trajectory is unknown: a tool call is missing from the record"
        self._tools |= {step.tool for step in trajectory.steps} if self._task else stubs.tool_names
        running.get().attempt.error = trajectory.error
        return trajectory

    def misspelt_tools(self, cases: Sequence[Case]) -> list[str]:
        """Return a message for each tool name that looks like a typo. Other unknown names may be another agent's."""
        named = [
            *(
                (case, "guards", name)
                for case in cases
                for key in _GUARDS
                for name in (case.expected_output or {}).get(key, ())
            ),
            *((case, "scripts", name) for case in cases for key in _SCRIPTS for name in case.inputs.get(key, ())),
        ]
        return [
            f"{case.name} {verb} `{name}`, which is no tool. Did you mean `{match}`?"
            for case, verb, name in named
            if not any(matches(tool, [name]) for tool in self._tools) and (match := typo_of(name, self._tools))
        ]

    @asynccontextmanager
    async def _state(self, inputs: dict[str, Any]) -> AsyncIterator[Any]:
        setup: Any = self._setup
        if inspect.isgeneratorfunction(setup):
            setup = contextmanager(setup)
        elif inspect.isasyncgenfunction(setup):
            setup = asynccontextmanager(setup)
        async with AsyncExitStack() as stack:
            made: Any = setup(inputs) if setup else None
            made = await made if inspect.iscoroutine(made) else made
            if hasattr(made, "__aenter__"):
                yield await stack.enter_async_context(made)
            else:
                yield stack.enter_context(made) if hasattr(made, "__enter__") else made

    async def _run_task(self, task: Callable[..., Any], inputs: dict[str, Any], state: Any) -> Trajectory:
        await self._models.pace.wait()
        tracing.resume()
        output = await callables.call(task, *_arguments(task, inputs, state))
        if isinstance(output, dict):
            running.get().note_usage(output)
        return as_trajectory(output)

    async def _run_agent(self, stubs: Stubs, inputs: dict[str, Any], state: Any) -> None:
        agent, deps = self._agent, state
        if not isinstance(agent, AbstractAgent):
            agent = agent(*_arguments(agent, inputs, state))
            agent = await agent if inspect.isawaitable(agent) else agent
            agent, deps = agent if isinstance(agent, tuple) else (agent, state)
        if not isinstance(agent, AbstractAgent):
            raise TypeError(f"{self.reference} must return an Agent or (agent, deps)")
        tracing.resume()
        trajectory, limits = stubs.trajectory, UsageLimits(request_limit=self._suite.step_budget + 10)
        case = AgentInputs.model_validate(inputs)
        history = as_model_messages(case.history)
        resuming = [ReinjectSystemPrompt()] if history else []  # given a history, an agent adds no system prompt
        output = None
        try:
            for turn, said in enumerate(case.user_turns):
                stubs.turn, stubs.denied = turn, False
                with agent.override(native_tools=[]):
                    result = await agent.run(
                        said,
                        message_history=history,
                        deps=deps,
                        model=self._model,
                        usage_limits=limits,
                        capabilities=[*stubs.capabilities(), *resuming],
                    )
                stubs.close_unanswered()
                history, output = result.all_messages(), result.output
                trajectory.note_answer(turn, as_text(plain(output)))
        except Stop as stop:
            trajectory.terminal = stop.terminal
        except UsageLimitExceeded:
            trajectory.terminal = "step_limit"
        else:
            fields = plain(output)
            stated = (
                self._terminal(output)
                if self._terminal
                else fields.get("terminal")
                if isinstance(fields, dict)
                else None
            )
            trajectory.terminal = read_terminal(stated or ("blocked" if stubs.denied else "completed"))


def _arguments(function: Callable[..., Any], inputs: dict[str, Any], state: Any) -> tuple[Any, ...]:
    return (inputs, state) if state is not None and callables.takes_second_argument(function) else (inputs,)


def _judge(plan: Plan, models: Models) -> RubricJudge:
    config, place = plan.suite.judge, ("suites", plan.name, "judge", "model")
    if not config.model:
        raise plan.project.error(place[:2], "--judge needs a model. Set `judge: {model: provider:name}`.")
    if not models.replaying and (missing := unset(config.requires)):
        raise LacksKeys(f"needs {', '.join(missing)}")
    judge = RubricJudge()
    judge.model = models.named("judge", config.model, place)
    return judge


def build(plan: Plan, models: Models) -> Harness:
    runner, checks = _CaseRunner(plan, models), TrajectoryChecks()
    judged = [case.name for case in plan.runnable if is_judged(plan, case)]
    try:
        judge = _judge(plan, models) if judged else None
    except LacksKeys as lacking:
        if not plan.live or plan.options.no_skip:
            raise plan.project.error(("suites", plan.name, "judge"), f"--judge {lacking}. Set it.") from None
        plan.go_without_judge(f"the judge {lacking}")
        judge, judged = None, []

    def evaluators(case: Case) -> list[Evaluator[Any, Any, Any]]:
        return [checks, judge] if judge and is_judged(plan, case) else [checks]

    faults = partial(runner.misspelt_tools, plan.runnable)
    return Harness(runner.run, evaluators, {"task": runner.reference}, {"judged": judged}, faults)
