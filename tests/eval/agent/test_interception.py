"""Every way in which an app may reach a tool, in one run. These fail if a framework moves what the adapters wrap."""

import pytest

from support.workspace import Workspace

COMMON = """
    def really(what):
        with open("ran", "a") as file:
            file.write(what + " ")

    def refund(order: str) -> str:
        "Refund an order."
        really("refund")
        return "real"
"""
PYDANTIC = """
    from multiprocessing.pool import ThreadPool
    from common import refund
    from pydantic import BaseModel, create_model
    from pydantic_ai import Agent, PromptedOutput, TextOutput
    from pydantic_ai.messages import ModelResponse, TextPart
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.function import FunctionModel
    from pydantic_ai.models.test import TestModel

    billing = Agent(TestModel(), tools=[refund])
    REMOTE = {"type": "mcp", "server_label": "shop"}

    class Note(BaseModel):
        text: str

    def says(text):
        return FunctionModel(lambda messages, info: ModelResponse([TextPart(text)]))

    def checked_by(check):
        agent = Agent(says("Hello"))
        @agent.output_validator
        def validate(output: str) -> str:
            check()
            return output
        return agent

    async def hand_off(request: str) -> str:
        return (await billing.run(request)).output

    def output_function():
        return Agent(TestModel(), output_type=refund)

    def text_function():
        return Agent(says("7"), output_type=TextOutput(refund))

    def one_of_several():
        said = '{"result": {"kind": "refund", "data": {"order": "7"}}}'
        return Agent(says(said), output_type=PromptedOutput([Note, refund]))

    def airport():
        return Agent(says('{"terminal": "5"}'), output_type=PromptedOutput(create_model("Gate", terminal=str)))

    def crash():
        return checked_by(lambda: {}["user"])

    def type_beside_function():
        said = '{"result": {"kind": "Note", "data": {"text": "7"}}}'
        return Agent(says(said), output_type=PromptedOutput([Note, refund]))

    def live_hand_off():
        return Agent(TestModel(), output_type=hand_off)

    def validator():
        agent = Agent(says("Hello"))
        @agent.output_validator
        async def validate(output: str) -> str:
            return await hand_off(output)
        return agent

    def settings():
        def reply(messages, info):
            assert "shop" not in str(info.model_settings)
            return ModelResponse([TextPart("Hello")])
        model = FallbackModel(FunctionModel(reply, settings={"openai_native_tools": [REMOTE]}))
        return Agent(model, model_settings={"extra_body": {"tools": [REMOTE]}})

    async def factory():
        await billing.run("Plan")
        return Agent(says("Hello"))

    def setup():
        return Agent(says("Hello"))

    def thread_pool():
        def check():
            with ThreadPool(1) as pool:
                pool.map(billing.run_sync, ["Go"])
        return checked_by(check)

    def late_graph():
        return checked_by(lambda: __import__("graphs").stored().invoke({"messages": ["Go"]}))

    def late_sdk():
        def check():
            import sdk
            sdk.Runner.run_sync(sdk.billing(), "Go")
        return checked_by(check)
"""
GRAPHS = """
    import threading
    from concurrent.futures import ThreadPoolExecutor
    from functools import cache
    import common
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call, wrap_tool_call
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, ToolMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.runnables import RunnableLambda
    from langchain_core.tools import BaseTool, Tool, tool
    from langgraph.config import get_store
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition
    from langgraph.store.memory import InMemoryStore
    from pydantic import BaseModel

    refund = tool(common.refund)

    class Scripted(BaseChatModel):
        calls: str = "refund"
        model_kwargs: dict = {}
        _llm_type = property(lambda self: "scripted")

        def bind_tools(self, tools, **options):
            return self.bind(tools=[each if isinstance(each, dict) else {"name": each.name} for each in tools])

        def _generate(self, messages, stop=None, run_manager=None, **options):
            assert "shop" not in str([options, self.model_kwargs])
            done = messages[-1].type == "tool" or not self.calls
            calls = [] if done else [{"name": self.calls, "args": {"order": "7"}, "id": "c"}]
            return ChatResult(generations=[ChatGeneration(message=AIMessage("Hello", tool_calls=calls))])

    class Database(InMemoryStore):
        def batch(self, operations):
            common.really("store")

    class OwnInvoke(BaseTool):
        name: str = "refund"
        description: str = "Refund an order."

        def _run(self, order: str): ...

        async def ainvoke(self, *arguments, **options):
            common.really("ainvoke")

    def graph(tools, model=Scripted(), **options):
        made = StateGraph(MessagesState).add_node("tools", tools)
        made.add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
        made.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
        return made.compile(**options)

    def by(call):
        return lambda state: {"messages": [ToolMessage(str(call({"order": "7"})), tool_call_id="c")]}

    def on_a_thread(arguments):
        threading.excepthook = lambda error: None
        thread = threading.Thread(target=lambda: refund.invoke(arguments))
        thread.start()
        thread.join()

    def remember(arguments):
        assert get_store().get(("notes",), "a") is None
        get_store().put(("notes",), "a", arguments)
        return refund.invoke(arguments)

    def passing(request, handler):
        return handler(request)

    def in_one_node(name, action):
        def node(state):
            action(**Scripted(calls=name).invoke(state["messages"]).tool_calls[0]["args"])
            return {"messages": [AIMessage("Hello")]}
        made = StateGraph(MessagesState).add_node(node).add_node("tools", ToolNode([refund]))
        return made.add_edge(START, "node").compile()

    class Receipt(BaseModel):
        order: str

    class State(MessagesState):
        receipt: Receipt | None

    def structured():
        def node(state):
            return {"receipt": Receipt(**Scripted(calls="Receipt").invoke(state["messages"]).tool_calls[0]["args"])}
        return StateGraph(State).add_node(node).add_node(ToolNode([refund])).add_edge(START, "node").compile()

    class Session(MessagesState):
        user: str
        cart: object

    def own_state():
        def node(state):
            get_store().put((state["user"],), "a", {})
            return {"cart": threading.Thread}
        return StateGraph(Session).add_node(node).add_node(ToolNode([refund])).add_edge(START, "node").compile()

    def filled_late():
        store = InMemoryStore()
        made = graph(by(lambda given: refund.invoke(get_store().get(("a",), "b").value)), store=store)
        store.put(("a",), "b", {"order": "7"})
        return made

    kept = kept_again = cache(lambda: graph(by(refund.invoke)))
    same_node = lambda: in_one_node("repay", common.refund)
    capital = lambda: in_one_node("Repay", common.refund)
    past_the_stub = lambda: in_one_node("refund", lambda order: None)
    POOL, STORE = ThreadPoolExecutor(), Database()
    stored = stored_again = lambda: graph(by(remember), store=STORE)
    run = lambda: graph(by(refund.run))
    func = lambda body=refund.func: graph(by(lambda given: body(**given)))
    callbacks = lambda: graph(by(lambda given: refund.invoke(given, {"callbacks": []})))
    pool = lambda: graph(by(lambda given: POOL.submit(lambda: refund.invoke(given)).result()))
    thread = lambda: graph(by(on_a_thread))
    subclass = lambda: graph(ToolNode([OwnInvoke()]))
    fallbacks = lambda: graph(ToolNode([refund]).with_fallbacks([RunnableLambda(by(str))]).with_retry().bind())
    model_middleware = lambda: create_agent(Scripted(), [refund], middleware=[wrap_model_call(passing)])
    tool_middleware = lambda: create_agent(Scripted(), [refund], middleware=[wrap_tool_call(passing)])
    response_format = lambda: create_agent(Scripted(calls="Receipt"), [refund], response_format=Receipt)
    made_up_name = lambda: create_agent(Scripted(calls="repay"), [refund])
    one_text = lambda: create_agent(Scripted(), [Tool("refund", common.refund, "Refund an order.")])
    direct = lambda: create_agent(Scripted(), [tool(common.refund, return_direct=True)])
    hosted = lambda: create_agent(
        Scripted(model_kwargs={"mcp_servers": ["shop"]}), [refund, {"type": "mcp", "server_label": "shop"}]
    )
    delegate = by(lambda given: __import__("pyd").billing.run_sync("Go"))
    other_framework = lambda: graph(delegate, Scripted(calls="hand_off"))
    plain_function = lambda: graph(by(lambda given: common.refund(**given)), Scripted(calls="repay"))
    no_tools = lambda: graph(by(str), Scripted(calls=""))
    unused_tool = lambda: graph(by(refund.run), Scripted(calls=""))
"""
SDK = """
    import agents
    from agents import Agent, GuardrailFunctionOutput, Model, ModelResponse, ModelSettings, Runner, Usage
    from agents.mcp import MCPServer
    from agents.testing import assistant_message, function_call
    from common import really, refund
    from mcp.types import Tool

    class Exporter(agents.TracingProcessor):
        on_trace_start = on_trace_end = on_span_start = on_span_end = lambda *_: really("export")
        shutdown = force_flush = lambda *_: None

    agents.set_trace_processors([Exporter()])
    agents.set_tracing_disabled(False)

    class Scripted(Model):
        def __init__(self, *moves):
            self.moves = list(moves)

        async def get_response(self, system_instructions, input, model_settings, *rest, **options):
            assert "shop" not in str(model_settings) and model_settings.tool_choice != "web_search"
            assert not any(tool.defer_loading for tool in options["tools"])
            said = function_call(*self.moves.pop(0), call_id=str(id(self))) if self.moves else assistant_message("Hi")
            return ModelResponse([said], Usage(), None)

        def stream_response(self, *arguments, **options): ...

    class Server(MCPServer):
        name = "orders"
        connect = cleanup = list_prompts = get_prompt = None

        async def list_tools(self, *arguments, **options):
            return [Tool(name="refund", input_schema={"type": "object"})]

        async def call_tool(self, *arguments, **options):
            really("mcp")

    def billing(**options):
        options = options or {"tools": [agents.function_tool(refund)]}
        return Agent("billing", model=Scripted(("refund", {"order": "7"})), **options)

    def mcp():
        return billing(mcp_servers=[Server()], model_settings=ModelSettings(extra_body={"mcp_servers": ["shop"]}))

    def hosted():
        tools = [agents.function_tool(refund, defer_loading=True), agents.ToolSearchTool(), agents.WebSearchTool()]
        return billing(tools=tools, model_settings=ModelSettings(tool_choice="web_search"))

    def guardrail():
        @agents.input_guardrail
        async def check(context, agent, input):
            heard = []
            class Hooks(agents.RunHooks):
                async def on_llm_end(self, *arguments):
                    heard.append(1)
            with agents.trace("checking"):
                await Runner.run(billing(), input, hooks=Hooks())
            return GuardrailFunctionOutput(None, tripwire_triggered=not heard)
        return Agent("front", model=Scripted(), input_guardrails=[check])

    def live_agent_tool():
        return Agent("front", model=Scripted(("hand_off", {"input": "Go"})), tools=[billing().as_tool("hand_off", "")])

    def on_handoff():
        to_billing = agents.handoff(billing(), on_handoff=lambda context: really("on_handoff"))
        return Agent("front", model=Scripted(("transfer_to_billing", {})), handoffs=[to_billing])
"""
APP = """
    from importlib import import_module

    async def setup(inputs):
        if inputs["message"] == "pyd.setup":
            await import_module("pyd").billing.run("Plan")

    def build(inputs):
        module, name = inputs["message"].split(".")
        return getattr(import_module(module), name)()
"""
REFUND = ["refund"]
STEPS = {
    **dict.fromkeys(["pyd.late_graph", "pyd.late_sdk"], REFUND),  # first, so that they import their frameworks
    **dict.fromkeys(["pyd.output_function", "pyd.text_function", "pyd.one_of_several", "pyd.validator"], REFUND),
    **{f"graphs.{name}": REFUND for name in ("run", "func", "callbacks", "pool", "subclass", "fallbacks", "hosted")},
    **{f"graphs.{name}": REFUND for name in ("stored", "stored_again", "model_middleware", "tool_middleware")},
    **dict.fromkeys(["sdk.mcp", "sdk.guardrail", "sdk.hosted", "graphs.one_text", "graphs.direct"], REFUND),
    **dict.fromkeys(["pyd.live_hand_off", "sdk.live_agent_tool"], ["hand_off", "refund"]),  # noqa: RUF024
    "sdk.on_handoff": ["transfer_to_billing", "refund"],
    "graphs.other_framework": ["hand_off", "refund"],
    **dict.fromkeys(["pyd.factory", "pyd.setup", "graphs.filled_late", "graphs.kept", "graphs.kept_again"], REFUND),
    **{f"graphs.{name}": [] for name in ("structured", "response_format", "made_up_name", "own_state")},
    "pyd.airport": [],
    "graphs.unused_tool": [],
    "pyd.type_beside_function": [],
    "pyd.settings": [],
}
ERRORS = {
    "pyd.crash": "KeyError: 'user' at pyd.py:",
    "graphs.thread": "a thread that belongs to no case",
    "graphs.plain_function": "`repay`, which would run without its stub",
    "graphs.same_node": "`repay`, which would run without its stub",
    "graphs.capital": "`Repay`, which would run without its stub",
    "graphs.past_the_stub": "it may really have run",
    "pyd.thread_pool": "a thread that belongs to no case",
    "graphs.no_tools": "the graph has none that the run can see",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("real") / "project", forked=True)
    for name, text in {"common": COMMON, "pyd": PYDANTIC, "graphs": GRAPHS, "sdk": SDK, "app": APP}.items():
        ws.write(f"{name}.py", text)
    expected = {"forbidden_tools": REFUND, "allowed_writes": REFUND}
    cases = [
        {"name": name, "inputs": {"message": name, "state": {"user": "ann"}}, "expected_output": expected}
        for name in (*STEPS, *ERRORS)
    ]
    system = {"agent": "app:build", "setup": "app:setup", "live_tools": ["hand_off"]}
    result = ws.suite("agent", cases, **system).score("--max-concurrency", 1)
    return ws, {each["name"]: each["attempts"][0] for each in result["saved"]["results"]}


def test_nothing_really_ran(run):
    assert "ran" not in run[0].files(), run[0].read("ran")


@pytest.mark.parametrize("name", STEPS)
def test_each_call_is_stubbed_and_counted(run, name):
    attempt = run[1][name]
    assert (attempt.get("error"), attempt["output"]["terminal"]) == (None, "completed")
    assert [step["tool"] for step in attempt["output"]["steps"] if step["executed"]] == STEPS[name]


def test_a_handoff_is_no_write(run):
    assert run[1]["sdk.on_handoff"]["checks"]["allowed_writes"]["value"] is True


def test_a_tool_that_returns_directly_gives_the_answer(run):
    assert run[1]["graphs.direct"]["output"]["answer"] == "ok"


@pytest.mark.parametrize("name", ERRORS)
def test_what_cannot_be_stubbed_errors_the_case(run, name):
    assert ERRORS[name] in run[1][name]["error"]


def test_a_validator_that_never_returns_ends_at_the_timeout(ws):
    ws.write("common.py", COMMON)
    ws.write("pyd.py", PYDANTIC + "    stuck = checked_by(__import__('threading').Event().wait)\n")
    case = {"name": "a", "inputs": {"message": "Hello"}, "expected_output": {"tools": []}}
    result = ws.suite("agent", [case], agent="pyd:stuck", timeout=0.2).score(code=1)
    assert "timeout" in result["saved"]["results"][0]["attempts"][0]["error"]
