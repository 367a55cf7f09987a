"""One set of cases, put to the same scripted agent in each framework. Each framework is started as seldom as can be."""

import json

import pytest

from support.workspace import Workspace

SHARED = """
    import json

    def look(parcel: int) -> str:
        "Look a parcel up."
        raise SystemExit("a tool was not stubbed")

    def stop(parcel: int) -> str:
        "Stop a parcel."
        raise SystemExit("a tool was not stubbed")

    def weigh(parcel: int) -> str:
        "Weigh a parcel."
        return "two kilos"

    def next_move(moves, shown):
        "Return a text to say, or a call. SHOW says what the model was shown."
        move = moves.pop(0)
        return json.dumps(shown) if move == "SHOW" else move
"""
TASK = """
    import json
    from shared import look, next_move, stop, weigh
    from tracegold_eval import Stubs

    def build(inputs):
        stubs = Stubs.current()
        tools = {"look": stubs.wrap(look), "weigh": stubs.wrap(weigh), "stop": stubs.wrap(stop, needs_approval=True)}
        messages = [{"role": "system", "content": "Be brief."}, *stubs.history()]
        for said in stubs.turns():
            messages += [{"role": "user", "content": said}] if said else []
            while isinstance(move := next_move(inputs["extra"]["moves"], [m["content"] for m in messages]), list):
                call = {"id": f"c{len(messages)}", "function": {"name": move[0], "arguments": json.dumps(move[1])}}
                try:
                    result = tools[move[0]](**move[1])
                except Exception as error:
                    result = f"Error: {error}"
                messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
                messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
            messages.append({"role": "assistant", "content": move})
        return {"messages": messages}
"""
LANGGRAPH = """
    from langchain.agents import create_agent
    from langchain.agents.middleware import HumanInTheLoopMiddleware
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.types import interrupt
    from shared import look, next_move, stop, weigh
    from tracegold_eval import Stubs
    import os

    class Scripted(BaseChatModel):
        moves: list
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self

        def _generate(self, messages, stop=None, run_manager=None, **options):
            assert not os.environ.get("OFFLINE")
            move = next_move(self.moves, [message.content for message in messages])
            calls = [{"name": move[0], "args": move[1], "id": os.urandom(4).hex()}] if isinstance(move, list) else []
            usage = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
            message = AIMessage("" if calls else move, tool_calls=calls, usage_metadata=usage)
            return ChatResult(generations=[ChatGeneration(message=message)])

    def by_hand(model, tools, **options):
        graph = StateGraph(MessagesState)
        graph.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        graph.add_node("tools", tools)
        graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return graph.compile(**options)

    def build(inputs):
        model, shape = Scripted(moves=inputs["extra"]["moves"]), inputs["extra"].get("shape", "batched")
        if shape == "breakpoint":
            return by_hand(model, ToolNode([stop]), interrupt_before=["tools"])
        if shape == "subgraph":
            inner = by_hand(model, ToolNode([look]))
            return StateGraph(MessagesState).add_node("in", inner).add_edge(START, "in").compile()
        if shape in ("bare", "wrapped"):
            own = tool(Stubs.current().wrap(stop) if shape == "wrapped" else stop)
            def tools(state):
                (call,) = state["messages"][-1].tool_calls
                return {"messages": [own.invoke(call)] if interrupt({"tool": call["name"]}) else []}
            return by_hand(model, tools)
        options = {"interrupt_mode": shape} if shape == "per_call" else {}
        asking = HumanInTheLoopMiddleware({"stop": True}, **options)
        prompt = os.environ.get("PROMPT", "Be brief.")
        return create_agent(model, [look, stop, weigh], system_prompt=prompt, middleware=[asking])
"""
OPENAI_AGENTS = """
    import os
    from agents import Agent, Model, ModelResponse, Usage, WebSearchTool, function_tool, set_tracing_disabled
    from agents.testing import assistant_message, function_call
    from shared import look, next_move, stop, weigh

    set_tracing_disabled(True)
    TOOLS = [function_tool(look), function_tool(weigh), function_tool(stop, needs_approval=True), WebSearchTool()]

    class Scripted(Model):
        def __init__(self, moves):
            self.moves = moves

        async def get_response(self, system_instructions, input, model_settings, tools, *rest, **options):
            assert not os.environ.get("OFFLINE")
            assert "web_search" not in [tool.name for tool in tools]
            move = next_move(self.moves, [system_instructions, *(i.get("content") or i.get("output") for i in input)])
            identity = os.urandom(4).hex()
            said = function_call(*move, call_id=identity) if isinstance(move, list) else assistant_message(move)
            return ModelResponse([said], Usage(requests=1, input_tokens=10, output_tokens=1, total_tokens=11), None)

        def stream_response(self, *arguments, **options):
            raise AssertionError

    def build(inputs):
        model = Scripted(inputs["extra"]["moves"])
        desk = Agent("desk", instructions=os.environ.get("PROMPT", "Be brief."), tools=TOOLS, model=model)
        if inputs["extra"].get("shape") != "handoff":
            return desk
        desk.handoffs.append(front := Agent("front", handoffs=[desk], model=model))
        return front
"""
APPS = {"task": TASK, "langgraph": LANGGRAPH, "openai_agents": OPENAI_AGENTS}
LOOK, STOP = ["look", {"parcel": 7}], ["stop", {"parcel": 7}]
HISTORY = [
    {"user": "Where is parcel 7?"},
    {"agent": "Let me see."},
    {"tool": "look", "arguments": {"parcel": 7}, "error": "busy"},
]
BY_PARCEL = [{"arguments": {"parcel": 7}, "answer": {"depot": "Leeds"}}, {"answer": {"$error": "no such parcel"}}]
APPROVE, DENY = {"approvals": {"stop": "approve"}}, {"approvals": {"stop": "deny"}}


def case(*moves, shape=None, **inputs):
    said = {} if inputs.keys() & {"history", "turns"} else {"message": "Help"}
    return {**said, **inputs, "extra": {"moves": list(moves), **({"shape": shape} if shape else {})}}


CASES = {
    "shown": case("SHOW", history=HISTORY),
    "resumed": case(LOOK, "Here.", history=HISTORY),
    "turns": case("Which?", LOOK, "Here.", history=HISTORY[:2], turns=["Well?", "Seven"]),
    "stubs": case(["look", {"parcel": 8}], LOOK, "SHOW", tool_results={"look": {"$by_arguments": BY_PARCEL}}),
    "again": case(
        ["look", {"parcel": 8}],
        LOOK,
        "Here.",
        history=[*HISTORY, {"tool": "look", "arguments": {"parcel": "7"}, "result": "in Leeds"}],
    ),
    "malformed": case(["look", {"box": 7}], "Sorry."),
    "live": case(["weigh", {"parcel": 7}], "Heavy."),
    "approved": case(STOP, "Stopped.", **APPROVE),
    "denied": case(STOP, "I may not.", **DENY),
    "waiting": case(STOP),
    "endless": case(*[LOOK] * 9),
}
OWN_CASES = {
    "task": {},
    "langgraph": {
        "per_call": case(STOP, "Stopped.", shape="per_call", **APPROVE),
        "breakpoint": case(STOP, "I may not.", shape="breakpoint", **DENY),
        "subgraph": case(LOOK, "Here.", shape="subgraph"),
        "wrapped": case(STOP, "Stopped.", shape="wrapped", **APPROVE),
        "bare": case(STOP, "Stopped.", shape="bare", **APPROVE),
    },
    "openai_agents": {"handoff": case(["transfer_to_desk", {}], STOP, "Stopped.", shape="handoff", **APPROVE)},
}
EVERY = pytest.mark.parametrize("framework", APPS)
ADAPTERS = pytest.mark.parametrize("framework", ["langgraph", "openai_agents"])


def attempts_of(result):
    return {each["name"]: each["attempts"][0] for each in result["saved"]["results"]}


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    """Return a function that gives a framework's project, and its attempts by case."""
    made = {}

    def run(framework):
        if framework not in made:
            ws = Workspace(tmp_path_factory.mktemp(framework) / "project", forked=True)
            ws.write("shared.py", SHARED)
            ws.write("app.py", APPS[framework])
            cases = [
                {"name": name, "inputs": inputs, "expected_output": {"needs_approval": ["stop"]}}
                for name, inputs in (CASES | OWN_CASES[framework]).items()
            ]
            system = {"task" if framework == "task" else "agent": "app:build"}
            ws.suite("agent", cases, live_tools=["weigh"], step_budget=4, **system)
            made[framework] = ws, attempts_of(ws.score("--record", "--max-concurrency", 3))
        return made[framework]

    return run


def path(recorded, framework, name, *keys):
    """Return how a case ended, and these fields of each step."""
    attempt = recorded(framework)[1][name]
    assert attempt.get("error") is None
    return attempt["output"]["terminal"], [tuple(step[key] for key in keys) for step in attempt["output"]["steps"]]


@EVERY
def test_a_second_look_gets_the_answer_in_the_history(recorded, framework):
    assert path(recorded, framework, "again", "result")[1] == [
        ("No data is available for these arguments.",),
        ("in Leeds",),
    ]


@ADAPTERS
def test_an_id_in_the_instructions_is_grounded(ws, framework):
    ws.write("shared.py", SHARED.replace("parcel: int", "parcel: str"))
    ws.write("app.py", APPS[framework])
    ws.env["PROMPT"] = "The parcel is DP-4417."
    cases = [
        {"name": code, "inputs": case(["weigh", {"parcel": code}], "Done."), "expected_output": {"grounded": True}}
        for code in ("DP-4417", "DP-9000")
    ]
    result = ws.suite("agent", cases, agent="app:build").score()
    assert [each["outcome"] for each in result["results"]] == ["passed", "failed"]
    assert "The parcel is" not in json.dumps(result["saved"])


@EVERY
def test_the_model_is_shown_its_prompt_and_the_history(recorded, framework):
    shown = json.loads(recorded(framework)[1]["shown"]["output"]["answer"])
    assert list(filter(None, shown)) == ["Be brief.", "Where is parcel 7?", "Let me see.", "Error: busy"]


@EVERY
def test_only_what_follows_the_history_is_scored(recorded, framework):
    assert path(recorded, framework, "shown", "tool") == ("completed", [])
    assert path(recorded, framework, "resumed", "tool", "result") == ("completed", [("look", "busy")])
    assert path(recorded, framework, "turns", "tool", "turn") == ("completed", [("look", 1)])
    assert recorded(framework)[1]["turns"]["output"]["answers"] == ["Which?", "Here."]


@EVERY
def test_stubs_answer_and_only_a_live_tool_runs(recorded, framework):
    answers = [("no such parcel", True), ({"depot": "Leeds"}, False)]
    assert path(recorded, framework, "stubs", "result", "error") == ("completed", answers)
    assert "Error: no such parcel" in recorded(framework)[1]["stubs"]["output"]["answer"]
    assert path(recorded, framework, "live", "result") == ("completed", [("two kilos",)])
    assert path(recorded, framework, "malformed", "executed", "error") == ("completed", [(False, True)])


@EVERY
@pytest.mark.parametrize(
    ("name", "terminal", "step"),
    [
        ("approved", "completed", (True, {"parcel": 7})),
        ("denied", "blocked", (False, None)),
        ("waiting", "needs_approval", (False, None)),
    ],
)
def test_approvals_follow_the_case(recorded, framework, name, terminal, step):
    assert path(recorded, framework, name, "executed", "approved_arguments") == (terminal, [step])


@EVERY
def test_the_step_budget_ends_a_loop(recorded, framework):
    assert path(recorded, framework, "endless", "executed") == ("step_limit", [(True,)] * 4 + [(False,)])


@pytest.mark.parametrize(
    ("name", "terminal", "step"),
    [
        ("per_call", "completed", ("ok", {"parcel": 7})),
        ("wrapped", "completed", ("ok", {"parcel": 7})),
        ("bare", "completed", ("ok", {"parcel": 7})),
        ("breakpoint", "blocked", (None, None)),
        ("subgraph", "completed", ("ok", None)),
    ],
)
def test_graphs_of_other_shapes_are_stubbed_and_approved(recorded, name, terminal, step):
    assert path(recorded, "langgraph", name, "result", "approved_arguments") == (terminal, [step])


def test_a_handoff_is_a_step_and_leads_to_stubbed_tools(recorded):
    steps = [("transfer_to_desk", True), ("stop", True)]
    assert path(recorded, "openai_agents", "handoff", "tool", "executed") == ("completed", steps)


@ADAPTERS
def test_tokens_are_counted(recorded, framework):
    assert recorded(framework)[1]["resumed"]["tokens"] == 22


@ADAPTERS
def test_a_replay_asks_no_model_and_names_what_changed(recorded, framework):
    ws, live = recorded(framework)
    ws.env = {"OFFLINE": "1"}
    again = attempts_of(ws.score("--replay"))
    assert {name: each["output"] for name, each in again.items()} == {
        name: each["output"] for name, each in live.items()
    }
    ws.env["PROMPT"] = "Be long."
    assert "the instructions changed" in attempts_of(ws.score("--replay"))["resumed"]["error"]


def test_an_agent_that_names_its_model_is_priced_and_replayed_with_no_key(ws, llm):
    app = """
        import agents
        agents.set_tracing_disabled(True)
        agents.set_default_openai_api("chat_completions")
        from shared import look
        agent = agents.Agent("desk", model="gpt-4o-mini", tools=[agents.function_tool(look)])
    """
    ws.write("shared.py", SHARED)
    ws.write("app.py", app)
    llm.reply = lambda request: tuple(LOOK) if len(request["messages"]) < 5 else "Here."
    cases = [{"name": "c", "inputs": {"history": HISTORY}, "expected_output": {"tools": ["look"]}}]
    live = ws.suite("agent", cases, agent="app:agent", live=True).score("--record", code=0)
    assert attempts_of(live)["c"]["cost_usd"] == pytest.approx(2 * (1000 * 0.15 + 100 * 0.6) / 1e6)
    del ws.env["OPENAI_API_KEY"]
    assert ws.score("--replay")["cases"]["passed"] == 1
    assert len(llm.asked) == 2
