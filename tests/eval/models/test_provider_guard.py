"""Nothing is spent unless it was asked for, and never more than `max_calls`."""

import pytest

from support import shop
from support.workspace import ROUTER, routing_case

APP = """
    import asyncio, concurrent.futures, os, urllib.parse, urllib.request
    from contextlib import suppress
    import httpx, openai
    from pydantic_ai import Agent
    from pydantic_ai.models.fallback import FallbackModel
    from pydantic_ai.models.test import TestModel

    URL, HELLO = os.environ["OPENAI_BASE_URL"] + "/chat/completions", [{"role": "user", "content": "Hello"}]
    BODY = b'{"model": "m"}'
    free, plain = Agent(TestModel()), Agent("openai-chat:gpt-4o")

    def wrapped(inputs):
        return Agent(FallbackModel("openai-chat:gpt-4o", TestModel()))

    def after(action):
        agent = Agent(TestModel())
        @agent.instructions
        async def instructions():
            with suppress(Exception):
                await action()
            return "Help."
        return agent

    def own_model(send):
        class Own(TestModel):
            async def request(self, *arguments):
                await send()
                return await super().request(*arguments)
        return Agent(Own())

    async def on_own_thread():
        with concurrent.futures.ThreadPoolExecutor() as pool:
            pool.submit(openai.OpenAI(max_retries=0).chat.completions.create, model="m", messages=HELLO).result()

    async def by_urllib():
        urllib.request.urlopen(URL, BODY)

    async def by_socket():
        reader, writer = await asyncio.open_connection("127.0.0.1", urllib.parse.urlsplit(URL).port)
        writer.write(b"POST /v1/chat/completions HTTP/1.0\\r\\nContent-Length: 14\\r\\n\\r\\n" + BODY)
        await reader.read()

    def by_httpx():
        return httpx.AsyncClient().post(URL, content=BODY)

    sub_agent, bare_client, no_model = after(lambda: plain.run("Hello")), after(on_own_thread), after(by_httpx)
    over_urllib, over_socket, over_httpx = map(own_model, [by_urllib, by_socket, by_httpx])

    def graph(inputs):
        from langgraph.graph import START, MessagesState, StateGraph
        async def speak(state):
            with await asyncio.to_thread(openai.OpenAI(max_retries=0).chat.completions.create,
                                         model="m", messages=HELLO, stream=True):
                return {"messages": [("ai", "Done.")]}
        return StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()

    def searching_task(inputs):
        with suppress(Exception):
            openai.OpenAI().chat.completions.create(model="m", messages=HELLO, tools=[{"type": "web_search"}])
        return "Hello"

    async def stream():
        async with plain.run_stream("Hello") as result:
            open("streamed", "w").write("".join([text async for text in result.stream_text(delta=True)]))

    streaming = after(stream)
    searching = after(lambda: openai.AsyncOpenAI().responses.create(model="m", tools=[{"type": "web_search"}]))

    def route(message):
        with suppress(Exception):
            openai.OpenAI(max_retries=0).chat.completions.create(model="m", messages=HELLO)
        return ["weather"]

    def in_a_pool(message):
        from multiprocessing.pool import ThreadPool
        with ThreadPool(1) as pool:
            return pool.apply(route, [message])

    def select(categories):
        return route("Hello")[0]

    def sdk(inputs):
        import agents
        agents.set_default_openai_api("chat_completions")
        return agents.Agent("desk", model="gpt-4o")
"""
PAID = [
    "plain",
    "wrapped",
    "sub_agent",
    "bare_client",
    "over_urllib",
    "over_socket",
    "over_httpx",
    "graph",
    "sdk",
]
CASE = {"name": "a", "inputs": {"message": "Hello"}, "expected_output": {"terminal": "completed"}}


def with_agents(ws, agents, **settings):
    ws.write("app.py", APP)
    ws.dataset([CASE])
    suite = {"kind": "agent", "dataset": "datasets/s.yaml", "recording": "recording.jsonl", **settings}
    return ws.configure(suites={name: suite | {"agent": f"app:{agent}"} for name, agent in agents.items()})


def suites_of(done):
    return [line["suite"] for line in done.lines]


def test_an_agent_with_a_providers_model_runs_only_when_it_is_asked_for(ws, llm):
    with_agents(ws, {name: name for name in ["free", *PAID]})
    plain = ws.run("run", "--json")
    assert suites_of(plain) == ["free"]
    assert all(f"`{name}` was not run" in plain.err for name in PAID)
    ws.write("recording.jsonl", '{"format": 2, "models": {}}\n')
    assert [line["cases"]["errored"] for line in ws.run("run", *PAID, "--replay", "--json", code=1).lines] == [1] * 9
    assert not llm.asked
    assert suites_of(ws.run("run", "--live", "--json")) == PAID
    assert len(llm.asked) == len(PAID)


def test_lock_spends_only_on_a_suite_that_it_is_given(ws, llm):
    with_agents(ws, {"s": "plain"}).dataset([CASE | {"metadata": {"status": "open"}}])
    assert "`s` was not run" in ws.run("lock").err
    assert not llm.asked
    assert ws.json("lock", "s")["locked"] == ["a"]


@pytest.mark.parametrize(("agent", "settings"), [("plain", {"live": False}), ("no_model", {})])
def test_a_model_that_is_declared_free_and_a_request_to_no_model_are_let_through(ws, llm, agent, settings):
    assert with_agents(ws, {"s": agent}, **settings).json("run")["cases"]["passed"] == len(llm.asked) == 1


def test_a_suite_that_gains_a_providers_model_has_got_weaker(ws, llm):
    with_agents(ws, {"s": "free", "t": "free"}).commit()
    ws.write("app.py", ws.read("app.py") + "free = plain\n")
    assert "made live" in ws.run("run", "--base", "main", code=1).err
    assert "no suite to run" in ws.run("run", code=2).err
    assert not llm.asked


@pytest.mark.parametrize("settings", [{}, {"live": False}])
def test_mine_sends_no_draft_to_a_providers_model(ws, llm, settings):
    shop.project(ws, [*shop.sound(), *shop.faulty(1, "lies")], agent="app:wrapped", **settings).write("app.py", APP)
    assert ws.json("mine")["drafted"]
    ws.run("drafts", "prune")
    assert not llm.asked


def test_a_bare_request_with_a_providers_tool_is_not_sent(ws, llm):
    result = with_agents(ws, {"s": "searching"}, live=True).score(code=1)
    assert "its provider would run" in result["saved"]["results"][0]["attempts"][0]["error"]
    assert not llm.asked


@pytest.mark.parametrize(("live_tools", "sent"), [([], 0), (["web_search"], 1)])
def test_a_tasks_request_with_a_providers_tool_is_sent_only_if_that_tool_is_live(ws, llm, live_tools, sent):
    ws.suite("agent", [CASE], task="app:searching_task", live=True, live_tools=live_tools).write("app.py", APP)
    error = ws.score()["saved"]["results"][0]["attempts"][0].get("error") or ""
    assert ("To let `web_search` run" in error, len(llm.asked)) == (not sent, sent)


def test_a_stream_is_recorded_and_replayed(ws, llm):
    with_agents(ws, {"s": "streaming"}).score("--record", code=0)
    recorded = ws.read("streamed")
    ws.write("streamed", "")
    ws.score("--replay", code=0)
    assert recorded
    assert (ws.read("streamed"), len(llm.asked)) == (recorded, 1)


@pytest.mark.parametrize("router", ["app:route", "router:route"])
def test_a_router_or_an_evaluator_that_calls_a_provider_is_left_out_of_a_plain_run(ws, llm, router):
    judges = [{"LLMJudge": {"rubric": "polite", "model": "openai-chat:gpt-4o"}}] if router == "router:route" else []
    ws.routed(cases=[routing_case("a", "rain", ["weather"]) | {"evaluators": judges}]).write("app.py", APP)
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace("router:route", router))
    assert "`live: true`" in ws.run("run", code=2).err
    assert not llm.asked
    ws.run("run", "--live", code=None)
    assert llm.asked


@pytest.mark.parametrize("name", ["route", "in_a_pool"])
def test_mine_and_impact_stop_at_a_router_that_calls_a_provider_until_it_is_declared(ws, llm, name):
    rows, router = [("Will it rain in Leeds?", "weather_get")], f"from app import {name} as route"
    ws.routed(rows, router, version="1").write("app.py", APP)
    ws.commit()
    assert "`routing.live: true`" in ws.error("mine")
    assert not llm.asked
    assert "`routing.live: true`" in ws.error("impact", "--base", "main")
    assert not llm.asked
    ws.routed(rows, router, version="1", live=True).run("mine")
    assert len(llm.asked) == 1


def test_mine_sends_nothing_for_a_select_that_calls_a_provider(ws, llm):
    ws.routed([("Will it rain in Leeds?", "transport_get")], select="app:select").write("app.py", APP)
    ws.run("mine", code=None)
    assert not llm.asked


def test_max_calls_bounds_a_whole_command_and_an_unasked_case_does_not_pass(ws):
    router = ROUTER.replace("    return", "    open('calls', 'a').write('.')\n    return")
    cases = [routing_case(f"c{n}", f"rain on day {n}", ["weather"]) for n in range(3)]
    suite = {"kind": "routing", "dataset": "datasets/s.yaml"}
    ws.routed(router=router, cases=cases, max_calls=7).configure(suites={"s": suite, "t": suite})
    first, second = ws.run("run", "--repeat", 2, "--json", code=1).lines
    assert (first["cases"]["passed"], second["cases"]["errored"], ws.read("calls")) == (3, 3, "." * 7)
    ws.dataset([case | {"metadata": {"status": "open"}} for case in cases])
    locking = ws.run("lock", "s", "--json")
    assert (locking.lines[0]["locked"], ws.read("calls")) == ([], "." * 14)
    assert "before 3 cases could be confirmed" in locking.err
