"""Runs agent cases, on an agent with its tools stubbed or on the user's own task, and evaluates them."""

from __future__ import annotations

import importlib
import inspect
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, cast

from pydantic_ai.agent import AbstractAgent
from pydantic_ai.models import Model
from pydantic_evals.evaluators import EvaluationReason, Evaluator, EvaluatorContext, EvaluatorOutput
from pydantic_evals.evaluators.llm_as_a_judge import judge_input_output

from tracegold.agent.expectations import Assessment
from tracegold.agent.trajectory import TERMINALS, Trajectory, read_terminal
from tracegold.cases import AgentExpectation, AgentInputs, Case
from tracegold.errors import InputError, missing_extra, typo_of
from tracegold.usercode import calling, loading
from tracegold.util.text import matches_any
from tracegold.util.values import plain
from tracegold_eval import tracing
from tracegold_eval.agent import interception, pydantic_ai, tasks
from tracegold_eval.agent.stubs import Stop, Stubs, current_stubs
from tracegold_eval.attempt import Harness, describe_error, first_error, running
from tracegold_eval.models.requests import Models
from tracegold_eval.plan import LacksKeys, Plan, is_judged, unset


@dataclass(repr=False)
class TrajectoryChecks(Evaluator[Any, Any, Any]):
    """The path meets the case's expectations."""

    write_tools: Sequence[str] = ()

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        expected = AgentExpectation.model_validate(ctx.expected_output or {})
        run = replace(ctx.output, instructions=sorted(running.get().instructions))
        assessment = Assessment(run, expected, AgentInputs.model_validate(ctx.inputs), self.write_tools)
        return {name: EvaluationReason(value, reason) for name, (value, reason) in assessment.checks.items()}


@dataclass(repr=False)
class RubricJudge(Evaluator[Any, Any, Any]):
    """A model finds that the run meets the rubric. It is shown the conversation as data, and no expectation."""

    model: Model | None = field(default=None, init=False)

    async def evaluate(self, ctx: EvaluatorContext[Any, Any, Any]) -> EvaluatorOutput:
        run: Trajectory = ctx.output
        if run.error:
            return {}
        said = {"history": ctx.inputs["history"]} if ctx.inputs.get("history") else {}
        if turns := [turn for turn in AgentInputs.model_validate(ctx.inputs).user_turns if turn is not None]:
            said["user_turns"] = turns
        # This is not `Step.to_dict`: these keys are part of the judge's prompt, so recordings depend on them.
        steps = [
            {
                "turn": step.turn,
                "tool": step.tool,
                "arguments": step.arguments,
                "ran": step.executed,
                "result": step.result,
                **({"failed": True} if step.error else {}),
                **({"approved": True} if step.approved_arguments is not None else {}),
            }
            for step in run.steps
        ]
        earlier = [{"turn": turn, "answer": text} for turn, text in enumerate(run.answers[:-1]) if text]
        did: dict[str, Any] = {"steps": steps, "answer": run.answer, "terminal": run.terminal}
        did |= {"earlier_answers": earlier} if earlier else {}
        with tracing.collecting(running.get().attempt.judge_spans):
            verdict = await judge_input_output(said, did, (ctx.expected_output or {})["rubric"], self.model)
        return {"rubric": EvaluationReason(verdict.pass_, f"judge: {verdict.reason}")}


_ABOUT_TOOLS = (
    *("tools", "allowed_tools", "allowed_writes", "forbidden_tools", "needs_approval", "grounded"),
    *("min_steps", "max_steps", "max_errors", "max_repeats", "observations", "next_actions", "memory"),
)
_NO_TOOLS = (
    "this case is about tools, and the graph has none that the run can see. "
    "Make them LangChain tools, or wrap their functions with Stubs.current().wrap()."
)
_SCRIPTS = ("tool_results", "approvals")
_ADAPTERS = {  # module: (the framework's module, its class of agents, the extra)
    "langgraph": ("langgraph.pregel", "Pregel", "langgraph"),
    "openai_agents": ("agents", "Agent", "openai-agents"),
}
_AN_AGENT = "a pydantic-ai Agent, an OpenAI Agents SDK Agent or a compiled LangGraph graph"


class _CaseRunner:
    """Runs one case inside its `setup`. A crash becomes a trajectory that keeps the steps made so far."""

    def __init__(self, plan: Plan, models: Models) -> None:
        project, suite, system, here = plan.project, plan.suite, plan.system, ("suites", plan.name)
        self._suite, self._models, self._warnings = suite, models, plan.warnings
        self.tools: set[str] = set()
        self._about_tools = {case.name for case in plan.runnable if (case.expected_output or {}).keys() & _ABOUT_TOOLS}
        interception.install()
        self._setup = project.function(suite.setup, *here, "setup") if suite.setup else None
        self._terminal = project.function(suite.terminal, *here, "terminal") if suite.terminal else None
        self._model = models.named("model", system.model, (*plan.place, "model")) if system.model else None
        self._task = project.function(system.task, *plan.place, "task") if system.task else None
        self.reference = system.task or system.agent or suite.agent or ""
        if not self.reference:
            raise project.error(
                plan.place,
                "there is nothing to score, since this suite names no agent.\nAdd `agent: module:object` for a "
                "pydantic-ai, LangGraph or OpenAI Agents SDK agent, or `task: module:function` for an f(inputs) that "
                "runs any other and returns its messages. Add `live: true` if it spends money.",
            )
        if self._task is None:
            place = (*(plan.place if system.agent else here), "agent")
            self._agent = project.load(self.reference, *place)
            if not self._adapter(self._agent) and not callable(self._agent):
                raise project.error(place, f"this should be {_AN_AGENT}, or a function that returns one.")

    def _adapter(self, agent: Any) -> Callable[[Any, Any, interception.StubbedCase], Awaitable[Any]] | None:
        """Return what runs a case on this kind of agent. No framework is imported that the app has not imported."""
        if isinstance(agent, AbstractAgent):
            return partial(pydantic_ai.converse, model=self._model)
        for adapter, (module, name, extra) in _ADAPTERS.items():
            kind = getattr(sys.modules.get(module), name, None)
            # An app may well have an `agents` module of its own.
            if isinstance(kind, type) and isinstance(agent, kind) and kind.__module__.startswith(f"{module}."):
                if self._model is not None:
                    raise InputError(
                        "`model` replaces only a pydantic-ai agent's model. Choose this one's in its code."
                    )
                try:
                    return cast(Callable[..., Any], importlib.import_module(f"{__package__}.{adapter}").converse)
                except ImportError:
                    raise missing_extra(extra, f"The agent {self.reference}") from None
        return None

    async def run(self, inputs: dict[str, Any]) -> Trajectory:
        stubs = Stubs(AgentInputs.model_validate(inputs), self._suite.live_tools, self._suite.step_budget)
        trajectory = stubs.trajectory
        if self._task and tasks.depends_on_stubs(stubs.inputs):
            inputs = tasks.WatchedInputs(inputs)

        @contextmanager
        def endings_noted() -> Iterator[None]:
            try:
                yield
            except* Stop as stops:
                trajectory.terminal = cast(Stop, first_error(stops)).terminal
            except* Exception as error:
                if self._task and not trajectory.steps:
                    trajectory.steps = pydantic_ai.traced_steps(running.get().attempt.spans)
                crash = describe_error(error) + loading.where_raised(first_error(error))
                trajectory.terminal, trajectory.error = "failed", trajectory.error or crash

        # `setup` and the factory are inside the stubbing, since either may start an agent of its own.
        stubbing = nullcontext() if self._task else interception.stubbing(stubs, self._models)
        with endings_noted(), calling.holding(current_stubs, stubs), stubbing:
            async with self._state(inputs) as state:
                # `setup` is not shown a crash, so it can neither swallow one nor skip its teardown for one.
                with endings_noted():
                    async with running.get().time_limit(self._suite.timeout):
                        if self._task:
                            trajectory = await self._run_task(self._task, stubs, inputs, state)
                        else:
                            await self._run_agent(stubs, inputs, state)
        if trajectory.unknown and not trajectory.error:
            trajectory.error = "the trajectory is unknown: a tool call is missing from the record"
        if self._task:  # a task's tools are known only from its calls
            self.tools |= {step.tool for step in trajectory.steps}
        self.tools |= stubs.tool_names
        running.get().attempt.error = trajectory.error
        running.get().instructions.update(trajectory.instructions)
        return replace(trajectory, instructions=[])

    def misspelt_tools(self, cases: Sequence[Case]) -> list[str]:
        """Return a message for each tool name that looks like a typo. Other unknown names may be another agent's."""
        named = []
        for case in cases:
            expected = AgentExpectation.model_validate(case.expected_output or {})
            guarded = [*(call.name for call in expected.forbidden_tools), *expected.needs_approval]
            named += [(case, "guards", name) for name in guarded]
            named += [(case, "allows", call.name) for call in expected.allowed_writes or ()]
            named += [(case, "scripts", name) for key in _SCRIPTS for name in case.inputs.get(key, ())]
        return [
            f"{case.name} {verb} `{name}`, which is no tool. Did you mean `{match}`?"
            for case, verb, name in named
            if not any(matches_any(tool, [name]) for tool in self.tools) and (match := typo_of(name, self.tools))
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

    async def _run_task(self, task: Callable[..., Any], stubs: Stubs, inputs: dict[str, Any], state: Any) -> Trajectory:
        await self._models.pace.wait()
        tracing.resume()
        output = await calling.call(task, *_arguments(task, inputs, state))
        if isinstance(output, dict):
            running.get().note_usage(output)
        return tasks.read_run(output, stubs, inputs, self._warnings)

    async def _run_agent(self, stubs: Stubs, inputs: dict[str, Any], state: Any) -> None:
        agent, deps = self._agent, state
        if not self._adapter(agent):
            agent = agent(*_arguments(agent, inputs, state))
            agent = await agent if inspect.isawaitable(agent) else agent
            agent, deps = agent if isinstance(agent, tuple) else (agent, state)
        if not (converse := self._adapter(agent)):
            raise TypeError(f"{self.reference} must return an Agent or (agent, deps). An agent is {_AN_AGENT}")
        tracing.resume()
        case = cast(interception.StubbedCase, interception.current_case())
        output = await converse(agent, deps, case)
        if case.may_hide_tools and not stubs.tool_names and running.get().case in self._about_tools:
            stubs.fail(_NO_TOOLS)
        if self._terminal:
            stated = self._terminal(output)
        else:
            stated = fields.get("terminal") if isinstance(fields := plain(output), dict) else None
            if stated not in TERMINALS and not typo_of(str(stated), TERMINALS):  # such as an airport's
                stated = None
        stubs.trajectory.terminal = read_terminal(stated or ("blocked" if stubs.denied else "completed"))


def _arguments(function: Callable[..., Any], inputs: dict[str, Any], state: Any) -> tuple[Any, ...]:
    return (inputs, state) if state is not None and calling.takes_second_argument(function) else (inputs,)


def _judge(plan: Plan, models: Models) -> RubricJudge:
    config, place = plan.suite.judge, ("suites", plan.name, "judge", "model")
    if not config.model:
        raise plan.project.error(place[:2], "--judge needs a model. Set `judge: {model: provider:name}`.")
    if not models.replaying and (missing := unset(config.requires)):
        raise LacksKeys(f"needs {', '.join(missing)}")
    judge = RubricJudge()
    judge.model = models.named("judge", config.model, place)
    return judge


def agent_harness(plan: Plan, models: Models) -> Harness:
    runner, checks = _CaseRunner(plan, models), TrajectoryChecks(plan.suite.write_tools)
    judged = [case.name for case in plan.runnable if is_judged(plan, case)]
    unjudged = []
    try:
        judge = _judge(plan, models) if judged else None
    except LacksKeys as lacking:
        if not plan.live or plan.options.no_skip:
            raise plan.project.error(("suites", plan.name, "judge"), f"--judge {lacking}. Set it.") from None
        # The other checks and suites are still scored, and the gate fails.
        plan.go_without_judge(f"the judge {lacking}")
        unjudged.append(f"no rubric was judged: the judge {lacking}. Set it, or leave out --judge")
        judge, judged = None, []

    def evaluators(case: Case) -> list[Evaluator[Any, Any, Any]]:
        return [checks, judge] if judge and is_judged(plan, case) else [checks]

    def faults() -> list[str]:
        return [*unjudged, *runner.misspelt_tools(plan.runnable)]

    tools = set() if plan.system.task else runner.tools
    return Harness(runner.run, evaluators, {"task": runner.reference}, {"judged": judged}, faults, tools)
