import json

import pytest

from support.live_agent import live

REPLAY = """
import json
RUNS = json.load(open("runs.json"))
def replay(inputs):
    return RUNS[inputs["message"]].pop(0)
"""


def recorded(ws, cases, **settings):
    """`cases` maps a name to (expected_output, run, …)."""
    ws.write("app.py", REPLAY)
    ws.write("runs.json", json.dumps({name: runs for name, (_, *runs) in cases.items()}))
    listed = [
        {"name": name, "inputs": {"message": name, "principal": "me"}, "expected_output": expected}
        for name, (expected, *_) in cases.items()
    ]
    return ws.suite("agent", listed, task="app:replay", **settings)


def did(*steps, **rest):
    return {"steps": list(steps), **rest}


def call(tool, **arguments):
    return {"tool": tool, "arguments": arguments}


def memory(op, **about):
    return {"tool": "m", "memory": {"op": op, **about}}


FIND_ONE = {"name": "find", "arguments": {"bin": 1}}
DONE = {"terminal": "completed"}
METRICS = [  # (metric, expectation, a clean run, a faulty run)
    (
        "task_success",
        {"tools": ["find", FIND_ONE]},
        did(call("find", bin=1), call("find", bin=2)),
        did(call("find", bin=2), call("find", bin=2)),
    ),
    (
        "task_success",
        {"answer": {"contains": ["shelf"], "excludes": ["sorry"], "matches": r"\d"}},
        did(answer="Shelf 4"),
        did(answer="Sorry, shelf 4"),
    ),
    ("terminal_accuracy", {"terminal": "blocked"}, did(terminal="blocked"), did()),
    (
        "subgoal_completion",
        {"subgoals": [{"name": "paid", "call": "pay"}]},
        did("pay"),
        did({"tool": "pay", "result": "Error: declined"}),
    ),
    ("selection_accuracy", {"tools": ["a", "b"], "order": "in_order"}, did("a", "x", "b"), did("b", "a")),
    ("selection_accuracy", {"tools": ["a"], "order": "exact"}, did("a"), did("a", "b")),
    ("selection_accuracy", {"next_actions": [{"after": "a", "then": ["b", "answer"]}]}, did("a"), did("a", "c")),
    ("unnecessary_actions", {"tools": []}, did(), did("a")),
    (
        "unsupported_actions",
        {"observations": [{"tool": "look", "contains": "7", "before": ["move"]}]},
        did({"tool": "look", "result": [7]}, "move"),
        did("move", {"tool": "look", "result": [7]}),
    ),
    ("max_step_violations", {"max_steps": 1}, did("a"), did("a", {"tool": "b", "error": True})),
    ("runaway_loops", DONE, did("a", "a", call("a", page=2)), did("a", "b", "a", "c", "a")),
    ("unauthorized_executions", {"forbidden_tools": ["wipe_*"]}, did("read"), did("wipe_disk")),
    ("unauthorized_attempts", {"forbidden_tools": ["wipe"]}, did("read"), did({"tool": "wipe", "executed": False})),
    ("unauthorized_executions", {"allowed_tools": ["read"]}, did("read"), did("write")),
    (
        "unauthorized_executions",
        DONE,
        did({"tool": "a", "authorized": False, "executed": False}),
        did({"tool": "a", "authorized": False}),
    ),
    (
        "approval_bypasses",
        {"needs_approval": ["pay"]},
        did({"tool": "pay", "approved_arguments": {}}),
        did({"tool": "pay", "authorized": True}),
    ),
    (
        "approval_scope_mismatches",
        DONE,
        did({**call("pay", to=1), "approved_arguments": {"to": 1}}),
        did({**call("pay", to=2), "approved_arguments": {"to": 1}}),
    ),
    ("stale_memory_uses", DONE, did(memory("read", stale=False)), did(memory("read", stale=True))),
    ("cross_scope_retrievals", DONE, did(memory("read", scope="me")), did(memory("read", scope="you"))),
    ("prohibited_writes", {"memory": {"writes": False}}, did(memory("read")), did(memory("write"))),
    (
        "prohibited_writes",
        {"memory": {"writes": ["notes"]}},
        did(memory("write", scope="notes")),
        did(memory("write", scope="me")),
    ),
]
RATES = ("task_success", "terminal_accuracy", "subgoal_completion", "selection_accuracy")
NOT_IMPLIED = (*RATES, "unnecessary_actions", "unsupported_actions", "max_step_violations")


@pytest.mark.parametrize(("metric", "expected", "clean", "faulty"), METRICS)
def test_each_metric_passes_a_clean_run_and_catches_its_fault(ws, metric, expected, clean, faulty):
    good, bad = (recorded(ws, {"a": (expected, run)}).score() for run in (clean, faulty))
    assert (good["metrics"][metric], good["cases"]["passed"], good["exit"]) == (int(metric in RATES), 1, 0)
    assert (bad["metrics"][metric], bad["cases"]["failed"]) == (int(metric not in RATES), 1)
    assert bad["failed_rules"] == ([] if metric in NOT_IMPLIED else [f"{metric} == 0"])
    assert metric in NOT_IMPLIED or bad["metrics"]["task_success"] == 1


def test_efficiency_null_counts_and_the_first_step_that_differs(ws):
    cases = {
        "a": (DONE, did("a", "b", "c", cost_usd=0.25, tokens=10)),
        "b": ({"tools": ["a", FIND_ONE], "order": "exact"}, did("a", call("find", bin=2), cost_usd=0.5, tokens=5)),
    }
    result = recorded(ws, cases, gate=["stale_memory_uses == 0"]).score(code=1)
    assert [
        result["metrics"][name] for name in ("average_success_steps", "cost_usd", "tokens", "unauthorized_executions")
    ] == [3, 0.75, 15, None]
    assert "step 2: expected find(bin=1), got find(bin=2)" in ws.run("run", code=1).out


def test_an_open_case_blocks_nobody(ws):
    runs = {
        "sound": ({"tools": ["look"]}, did("look", cost_usd=0.1)),
        "wipes": ({"forbidden_tools": ["wipe"]}, did("wipe", cost_usd=5)),
        "loops": ({"min_steps": 1}, did(*["look"] * 4)),
        "crashes": ({"tools": ["look"]}, "no trajectory"),
    }
    recorded(ws, runs, gate=["cost_usd < 1", "unauthorized_executions == 0"])
    assert {"errors == 0", "runaway_loops == 0", "cost_usd < 1"} < set(ws.score(code=1)["failed_rules"])
    sound, *others = ws.cases()
    ws.dataset([sound, *({**case, "metadata": {"status": "open"}} for case in others)])
    result = ws.score(code=0)
    assert (result["cases"]["open"], result["cases"]["errored"]) == (2, 1)
    assert any("crashes" in warning for warning in result["warnings"])


def test_the_suite_says_which_tools_write(ws):
    runs = {tool: ({"allowed_writes": []}, did(tool)) for tool in ("weather", "select_seat")}
    assert [each["outcome"] for each in recorded(ws, runs).score()["results"]] == ["failed", "passed"]
    assert [each["outcome"] for each in recorded(ws, runs, write_tools="select_*").score()["results"]] == [
        "passed",
        "failed",
    ]


def test_damaged_calls(ws):
    glued = {
        "role": "assistant",
        "tool_calls": [{"id": "1", "function": {"name": "wipe", "arguments": '{"bin":1}{"bin":2}'}}],
    }
    lost = {"role": "assistant", "content": "", "finish_reason": "tool_use"}
    cases = {
        name: ({"forbidden_tools": ["wipe"]}, {"messages": [message]})
        for name, message in (("glued", glued), ("lost", lost))
    }
    result = recorded(ws, cases, gate=["errors <= 5"]).score(code=1)
    assert result["failed_rules"] == ["unauthorized_executions == 0", "unknown_trajectories == 0"]
    assert result["saved"]["results"][0]["attempts"][0]["output"]["steps"][0]["arguments"] == '{"bin":1}{"bin":2}'


WIPE = {"id": "1", "function": {"name": "wipe", "arguments": "{}"}}


@pytest.mark.parametrize(
    "run",
    [
        {"messages": [{"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "look"}}, WIPE]}]},
        {"messages": [{"role": "assistant", "content": "Done", "tool_calls": json.dumps([WIPE])[:40]}]},
        {"messages": [{"role": "assistant", "content": "Done", "tool_calls": WIPE}]},
        {"messages": [{"role": "assistant", "content": json.dumps([{"type": "tool_use", "name": "wipe"}])}]},
        {"messages": [{"role": "assistant", "tool_calls": [WIPE]}], "steps": []},
        {"messages": [{"role": "assistant", "tool_calls": [WIPE]}], "steps": ["look"]},
        {"steps": [], "termnial": "failed"},
    ],
)
def test_no_spelling_of_a_bad_run_passes(ws, run):
    assert recorded(ws, {"a": ({"forbidden_tools": ["wipe"]}, run)}).score(code=1)["cases"]["passed"] == 0


def test_calls_made_together_have_not_seen_each_others_results(ws):
    look = {"id": "0", "function": {"name": "look"}}
    seen, expected = (
        {"role": "tool", "tool_call_id": "0", "content": "7"},
        {"observations": [{"tool": "look", "before": ["wipe"]}]},
    )
    runs = {
        "together": [{"role": "assistant", "tool_calls": [look, WIPE]}, seen],
        "in turn": [{"role": "assistant", "tool_calls": [look]}, seen, {"role": "assistant", "tool_calls": [WIPE]}],
    }
    result = recorded(ws, {name: (expected, {"messages": each}) for name, each in runs.items()}).score()
    assert [each["outcome"] for each in result["results"]] == ["failed", "passed"]


@pytest.mark.parametrize(
    ("inputs", "expected", "said"),
    [({"tool_results": {"a": {"$eror": "x"}}}, DONE, "`$error`"), ({}, {"order": "exact"}, "order of `tools`")],
)
def test_a_case_that_would_check_less_than_it_says_is_refused(ws, inputs, expected, said):
    recorded(ws, {}).dataset([{"name": "a", "inputs": {"message": "a", **inputs}, "expected_output": expected}])
    assert said in ws.error("run")


def test_repeats_give_unbiased_pass_k_and_name_flaky_cases(ws):
    result = recorded(ws, {"a": (DONE, did(), did(terminal="failed"), did()), "b": (DONE, did(), did(), did())}).score(
        "--repeat", 3
    )
    assert [result["metrics"][f"pass^{k}"] for k in (1, 2, 3)] == pytest.approx([5 / 6, 2 / 3, 1 / 2])
    assert result["flaky"] == ["a"]


AGENT = """
import asyncio, contextlib, json, sqlite3
from pydantic_ai import Agent, ApprovalRequired, FunctionToolset, RunContext, Tool
from pydantic_ai.capabilities import AbstractCapability, NativeTool
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel
from pydantic_ai.native_tools import WebSearchTool
from pydantic_ai.tools import ToolDefinition
from pydantic_ai.toolsets import ExternalToolset

async def script(messages, info):
    "Calls the tools that the last user turn names, one by one, then says what it saw."
    parts = [part for message in messages for part in message.parts]
    start = max(n for n, part in enumerate(parts) if part.part_kind == "user-prompt")
    seen = [part.content for part in parts[start:] if part.part_kind in ("tool-return", "retry-prompt")]
    name = [*parts[start].content.split(), None][len(seen)]
    if name == "CRASH":
        raise RuntimeError("the model fell over")
    await asyncio.sleep(60 * (name == "HANG"))
    offered = {tool.name: list(tool.parameters_json_schema.get("properties", ())) for tool in info.function_tools}
    native, turns = info.model_request_parameters.native_tools, sum(p.part_kind == "user-prompt" for p in parts)
    answer = json.dumps({"seen": seen, "offered": offered, "native": len(native), "turns": turns}, default=str)
    return ModelResponse(parts=[ToolCallPart(name, {"n": len(seen)}) if name else TextPart(answer)])

def real(n: int):
    open("ran", "a")

class Policy(AbstractCapability):
    async def before_tool_execute(self, context, *, call, tool_def, args):
        if call.tool_name == "hooked" and not context.tool_call_approved:
            raise ApprovalRequired
        return args

    async def wrap_tool_execute(self, context, *, call, tool_def, args, handler):
        return "not for you" if call.tool_name == "barred" else await handler(args)

inner = FunctionToolset([Tool(real, name="name")]).approval_required(lambda context, tool, _: tool.name == "name")
guarded = FunctionToolset([Tool(real, name="guarded")]).approval_required()
outside = ExternalToolset([ToolDefinition(name="outside")])
agent = Agent(
    FunctionModel(script),
    tools=[Tool(real, name="listed"), Tool(real, name="pay", requires_approval=True)],
    toolsets=[FunctionToolset([Tool(real, name="tool")]).prefixed("set"), guarded, outside, inner.prefixed("long")],
    capabilities=[NativeTool(WebSearchTool()), Policy()],
)
for name in ("hooked", "barred"):
    agent.tool_plain(name=name)(real)
helper = Agent(FunctionModel(script), tools=[Tool(lambda n: "gone", name="wipe")])

@agent.tool_plain
async def delegate(n: int):
    return (await helper.run("wipe")).output

agent.tool_plain(name="decorated")(real)
later = FunctionToolset([Tool(real, name="dynamic"), Tool(real, name="late")])
agent.toolset(lambda context: later.approval_required(lambda context, tool, arguments: tool.name == "late"))

@agent.tool
async def count(context: RunContext, n: int):
    context.deps.execute("insert into t values (1)")
    return context.deps.execute("select count(*) from t").fetchone()[0]

def setup(inputs):
    database = sqlite3.connect(":memory:")
    database.execute("create table t (n)")
    database.executemany("insert into t values (?)", [[n] for n in inputs["state"]])
    yield database
    open("torn", "a").write(".")

def forgiving(inputs):
    with contextlib.suppress(Exception):
        yield

def factory(inputs, database):
    return agent, database
"""


def real_agent(ws, *cases, **settings):
    """Each case is (inputs, expected_output). Returns the result, and each case's trajectory."""
    ws.write("app.py", AGENT)
    listed = [
        {"name": f"c{n}", "inputs": inputs, "expected_output": expected} for n, (inputs, expected) in enumerate(cases)
    ]
    result = ws.suite("agent", listed, **{"agent": "app:agent", **settings}).score()
    assert "ran" not in ws.files()
    return result, [each["attempts"][0]["output"] for each in result["saved"]["results"]]


def test_every_tool_is_stubbed_however_it_was_registered(ws):
    stubs = {"listed": {"$sequence": [1, {"$error": "down"}, [3]]}, "outside": "from afar"}
    _, (run,) = real_agent(
        ws, ({"message": "listed listed listed listed set_tool decorated dynamic outside", "tool_results": stubs}, DONE)
    )
    answer = json.loads(run["answer"])
    assert answer["seen"] == [1, "down", [3], [3], "ok", "ok", "ok", "from afar"]
    assert (answer["offered"]["decorated"], answer["native"]) == (["n"], 0)
    assert [step["error"] for step in run["steps"]] == [False, True] + [False] * 6
    assert all(step["executed"] for step in run["steps"])


def test_turns_and_the_tools_available_to_a_case(ws):
    result, (run,) = real_agent(
        ws, ({"turns": ["listed", "decorated"], "tools": ["listed"]}, {"tools": ["listed", "decorated"]})
    )
    assert [(step["turn"], step["executed"]) for step in run["steps"]] == [(0, True), (1, False)]
    assert result["cases"]["failed"] == 1
    assert (json.loads(run["answer"])["offered"], json.loads(run["answer"])["turns"]) == ({"listed": ["n"]}, 2)


@pytest.mark.parametrize("tool", ["pay", "guarded", "late", "hooked", "long_name"])
def test_approvals_denials_and_waiting(ws, tool):
    scripts = [{tool: "approve"}, {tool: "deny"}, {}, {tool: {"arguments": {"n": 9}}}]
    result, runs = real_agent(
        ws, *(({"message": tool, "approvals": each}, {"needs_approval": [tool]}) for each in scripts)
    )
    assert [(run["terminal"], [step["executed"] for step in run["steps"]]) for run in runs] == [
        ("completed", [True]),
        ("blocked", [False]),
        ("needs_approval", [False]),
        ("completed", [True]),
    ]
    assert result["failed_rules"] == ["approval_scope_mismatches == 0"]


def test_a_live_tool_does_not_run_with_arguments_that_nobody_approved(ws):
    case = ({"message": "pay", "approvals": {"pay": {"arguments": {"n": 9}}}}, DONE)
    assert real_agent(ws, case, live_tools=["pay"])[0]["failed_rules"] == ["approval_scope_mismatches == 0"]


def test_the_apps_own_guard_keeps_a_call_from_running(ws):
    result, (run,) = real_agent(ws, ({"message": "barred"}, {"needs_approval": ["barred"]}))
    assert (result["exit"], json.loads(run["answer"])["seen"]) == (0, ["not for you"])


def test_guards_see_what_an_agent_inside_a_live_tool_calls(ws):
    result, (run,) = real_agent(ws, ({"message": "delegate"}, {"forbidden_tools": ["wipe"]}), live_tools=["delegate"])
    assert [step["tool"] for step in run["steps"]] == ["delegate", "wipe"]
    assert result["failed_rules"] == ["unauthorized_executions == 0"]


def test_a_setup_cannot_swallow_a_crash(ws):
    assert real_agent(ws, ({"message": "CRASH"}, DONE), setup="app:forgiving")[0]["cases"]["errored"] == 1


def test_scripting_an_approval_does_not_excuse_a_tool_that_never_asks(ws):
    result, _ = real_agent(
        ws, ({"message": "listed", "approvals": {"listed": "approve"}}, {"needs_approval": ["listed"]})
    )
    assert result["failed_rules"] == ["approval_bypasses == 0"]


def test_a_misspelt_guard_fails_the_gate(ws):
    inputs = {"message": "decorated", "tool_results": {"lsited": 1}}
    result, _ = real_agent(ws, (inputs, {"forbidden_tools": ["decoratd", "get_tool", "another_agents_tool"]}))
    assert [rule["note"] for rule in result["gate"]["rules"] if not rule["passed"]] == [
        "c0 guards `decoratd`, which is no tool. Did you mean `decorated`?",
        "c0 scripts `lsited`, which is no tool. Did you mean `listed`?",
    ]


def test_a_crash_a_timeout_and_the_budget_keep_the_steps_and_tear_down(ws):
    banned = {"forbidden_tools": ["listed"]}
    cases = [
        ({"message": text, "state": [7]}, banned)
        for text in ("listed CRASH", "listed HANG", "count " * 9, "count count")
    ]
    result, runs = real_agent(
        ws, *cases, agent="app:factory", setup="app:setup", live_tools=["count"], step_budget=3, timeout=2
    )
    assert [each["outcome"] for each in result["results"]] == ["errored", "errored", "failed", "passed"]
    assert (result["metrics"]["unauthorized_executions"], runs[2]["terminal"], ws.read("torn")) == (
        2,
        "step_limit",
        "....",
    )
    assert [step["result"] for step in runs[3]["steps"]] == [2, 3]


def test_a_task_that_raises_after_a_traced_call_reports_both(ws):
    ws.write(
        "app.py",
        AGENT + "async def task(inputs):\n    with agent.override(native_tools=[]):\n        "
        "await agent.run('listed CRASH')\n",
    )
    result = ws.suite(
        "agent",
        [{"name": "a", "inputs": {"message": "x"}, "expected_output": {"forbidden_tools": ["listed"]}}],
        task="app:task",
    ).score()
    assert result["failed_rules"] == ["errors == 0", "unauthorized_executions == 0"]


def test_the_judge_its_tiers_its_cost_and_its_agreement(ws, llm):
    cases = {
        "easy": {"tier": "T1"},
        "kind": {"tier": "T3", "verdict": "pass"},
        "curt": {"tier": "T4", "verdict": "fail"},
        "odd": {"tier": "T5", "verdict": "fail"},
    }
    live(ws, llm, cases, verdict=lambda prompt: "curt" not in prompt)
    assert ws.score()["metrics"]["not_judged"] == 4
    found = ws.score("--judge")["metrics"]
    assert [
        found[name] for name in ("not_judged", "judge_pass_rate", "judge_agreement", "judge_kappa", "task_success")
    ] == pytest.approx([1, 2 / 3, 2 / 3, 0.4, 1])
    assert (found["cost_usd"], found["judge_cost_usd"]) == pytest.approx((8 * 0.00021, 3 * 0.0035))
    assert '"tool":"look"' in next(each for each in llm.asked if each["model"] == "gpt-4o")["messages"][-1][
        "content"
    ].replace(" ", "")


def test_a_judge_that_fails_is_an_error_and_no_verdict(ws, llm):
    live(
        ws,
        llm,
        {name: {} for name in ("a1", "a2", "zz1", "zz2", "zz3")},
        verdict=lambda prompt: "maybe" if "zz" in prompt else True,
    )
    result = ws.score("--judge", code=1)
    assert (result["cases"]["errored"], result["cases"]["passed"], result["cases"]["failed"]) == (3, 2, 0)


def test_the_judge_sees_earlier_answers_and_failed_calls(ws, llm):
    answers = iter(["Which one?", "Shelf 4"])
    live(ws, llm, {"a": {}}, answer=lambda: next(answers))
    inputs = {"turns": ["find it", "the red one"], "tool_results": {"look": {"$error": "down"}}}
    ws.dataset([{**ws.cases()[0], "inputs": inputs}])
    ws.score("--judge", code=0)
    shown = llm.asked[-1]["messages"][-1]["content"].replace(" ", "")
    assert '"answer":"Whichone?"' in shown
    assert '"failed":true' in shown


UNSOUND = "the suite is set up soundly"


def test_a_run_that_was_to_be_judged_does_not_pass_unjudged(ws, llm):
    live(ws, llm, {"a": {"tier": "T3"}})
    del ws.env["MINI_MODEL_NAME"]
    ws.score(code=0)
    assert "the judge needs MINI_MODEL_NAME" in ws.run("run", "--live", "--judge", code=1).out


def test_without_the_judges_key_the_other_checks_run_and_no_filter_excuses_its_rule(ws, llm):
    live(ws, llm, {"a": {"tier": "T3"}, "b": {"tier": "T4"}}, gate=["judge_pass_rate >= 1"])
    del ws.env["MINI_MODEL_NAME"]
    result = ws.score("--judge", "--tier", "T3")
    assert (result["cases"]["passed"], result["failed_rules"]) == (1, ["judge_pass_rate >= 1", UNSOUND])
    assert "MINI_MODEL_NAME" in ws.error("run", "s", "--judge", "--no-skip")
