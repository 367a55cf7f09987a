"""A pull request edits a paid agent's prompt, and `run --base --max-cost` gates it."""

import json

import pytest

from support.live_agent import live
from support.workspace import routing_case

ONE_CALL = 0.00021  # 1,000 tokens in and 100 out, at gpt-4o-mini's list price
APPS = {
    "pydantic-ai": """
        from pydantic_ai import Agent

        def build(inputs):
            return Agent("openai-chat:MODEL", instructions=prompt(inputs), model_settings={"max_tokens": 100})
    """,
    "agents-sdk": """
        import agents, openai

        def build(inputs):
            model = agents.OpenAIChatCompletionsModel("MODEL", openai.AsyncOpenAI())
            settings = agents.ModelSettings(max_tokens=100)
            return agents.Agent("shop", instructions=prompt(inputs), model=model, model_settings=settings)
    """,
    "langgraph": """
        import openai
        from langchain.agents import create_agent
        from langchain_core.language_models import BaseChatModel
        from langchain_core.messages import AIMessage, convert_to_openai_messages
        from langchain_core.outputs import ChatGeneration, ChatResult

        class Chat(BaseChatModel):
            model: str = "MODEL"
            max_tokens: int = 100
            _llm_type = property(lambda self: "chat")

            def _generate(self, messages, stop=None, run_manager=None, **options):
                with openai.OpenAI() as client:
                    said = convert_to_openai_messages(messages)
                    got = client.chat.completions.create(model=self.model, messages=said)
                read, written = got.usage.prompt_tokens, got.usage.completion_tokens
                usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
                message = AIMessage(got.choices[0].message.content, usage_metadata=usage)
                return ChatResult(generations=[ChatGeneration(message=message)])

        def build(inputs):
            return create_agent(Chat(), system_prompt=prompt(inputs))
    """,
}
PROMPT = """
        def prompt(inputs):
            return "Greet." if inputs["message"] == "hello" else open("prompt.txt").read()
"""
STATUSES = {"hello": "locked", "refund": "locked", "swap": "active", "track": "open"}
each_framework = pytest.mark.parametrize("framework", APPS)


def pull_request(ws, llm, framework="pydantic-ai", model="gpt-4o-mini", prompt="Do track.", **settings):
    """Record at the base, then edit the prompt on a branch. The model does what its prompt names."""

    def reply(request):
        told, asked = (each["content"] for each in request["messages"])
        return "Done" if asked in told or asked == "hello" else "Sorry"

    llm.reply = reply
    ws.write("app.py", APPS[framework].replace("MODEL", model) + PROMPT)
    ws.write("prompt.txt", "Do refund and swap.")
    done = {"answer": {"contains": ["done"]}}
    cases = [
        {"name": name, "inputs": {"message": name}, "expected_output": done, "metadata": {"status": status}}
        for name, status in STATUSES.items()
    ]
    ws.suite("agent", cases, agent="app:build", **settings).run("run", "s", "--record")
    ws.commit()
    ws.git("checkout", "-qb", "change")
    ws.write("prompt.txt", prompt)
    llm.asked.clear()


def gate(ws, *cap, code):
    return ws.json("run", "--base", "main", *cap, code=code)


@each_framework
def test_only_what_changed_is_asked_and_the_summary_says_what_it_did(ws, llm, framework):
    pull_request(ws, llm, framework, live=True)
    recording = ws.files("datasets")
    ws.env["GITHUB_STEP_SUMMARY"] = str(ws.root / "summary.md")
    done = ws.run("run", "--base", "main", "--max-cost", 1, code=1)
    assert [each["messages"][1]["content"] for each in llm.asked] == ["refund", "swap", "track", "refund"]
    assert "the rest is $1." in done.err
    for text in (done.out, ws.read("summary.md").replace("\\", "")):
        assert "Fixed since main: 1 (track)" in text
        assert "Broken since main: 2 (refund, swap)" in text
        assert f"Cost: ${4 * ONE_CALL:.6f}, for 4 calls" in text
    assert ws.files("datasets") == recording


@each_framework
def test_a_fork_replays_what_it_can_and_fails_for_the_rest(ws, llm, framework):
    pull_request(ws, llm, framework, prompt="Do refund and swap.")
    ws.env["OPENAI_API_KEY"] = ""
    assert gate(ws, "--max-cost", 1, code=0)["spending"]["replayed"] == 4
    ws.write("prompt.txt", "Do refund and swap, kindly.")
    result = gate(ws, "--max-cost", 1, code=1)
    assert (result["cases"]["passed"], result["cases"]["skipped"], result["spending"]["calls"]) == (1, 3, 0)
    assert "needs OPENAI_API_KEY" in result["gate"]["rules"][-1]["note"]
    assert not llm.asked


@each_framework
def test_the_cap_is_kept(ws, llm, framework):
    pull_request(ws, llm, framework, prompt="Do refund, swap and track.", live=True)
    assert gate(ws, "--max-cost", 0, code=1)["spending"]["not_run"] == 3
    spent = gate(ws, "--max-cost", 0.0006, code=1)["spending"]
    assert (len(llm.asked), spent["cost_usd"], spent["not_run"]) == (2, pytest.approx(2 * ONE_CALL), 1)
    assert gate(ws, "--max-cost", 0.01, code=0)["since_base"]["fixed"] == ["track"]


@each_framework
def test_every_retry_is_charged_whoever_makes_it(ws, llm, framework):
    pull_request(ws, llm, framework, prompt="Do refund, swap and track.", live=True)
    llm.requests.clear()
    llm.fault = lambda method, path, number: (500, {}, {"Retry-After": 0, "Retry-After-Ms": 1}) if number % 2 else None
    spent = gate(ws, "--max-calls", 3, code=1)["spending"]
    assert (len(llm.requests), spent["calls"], spent["is_exact"], spent["not_run"]) == (3, 3, False, 2)


def test_a_retry_that_does_not_go_through_httpx_is_charged_too(ws, llm):
    pull_request(ws, llm, "langgraph", prompt="Do refund, swap and track.", live=True)
    again = "for _ in range(5): urllib.request.urlopen(os.environ['OPENAI_BASE_URL'], b'{}')\n        with openai"
    ws.write("app.py", "import os, urllib.request\n" + ws.read("app.py").replace("with openai", again))
    llm.requests.clear()
    llm.fault = lambda method, path, number: (200, {})
    assert gate(ws, "--max-calls", 3, code=1)["spending"]["calls"] == len(llm.requests) == 3


def test_a_refused_key_is_tried_once_and_breaks_no_case(ws, llm):
    pull_request(ws, llm, live=True)
    llm.answer = lambda *request: (401, {"error": {"message": "No."}})
    result = gate(ws, "--max-cost", 1, code=1)
    assert (result["spending"]["calls"], result["spending"]["not_run"], result["since_base"]["broken"]) == (1, 3, [])


def test_a_model_with_no_price_is_capped_by_calls(ws, llm):
    pull_request(ws, llm, model="house-model", prompt="Do refund and swap, kindly.")
    assert "--max-calls" in gate(ws, "--max-cost", 5, code=1)["gate"]["rules"][-1]["note"]
    assert not llm.asked
    assert gate(ws, "--max-calls", 1, code=1)["spending"]["cost_usd"] is None
    assert len(llm.asked) == 1


@pytest.mark.parametrize(
    ("tries", "calls", "code"),
    [("Sorry Done Done", 9, 0), ("Sorry Done Sorry", 9, 1), ("Sorry Sorry", 9, 1), ("Sorry Done", 4, 1)],
)
def test_a_locked_case_goes_by_most_of_its_tries(ws, llm, tries, calls, code):
    pull_request(ws, llm, live=True)
    answers = tries.split()
    llm.reply = lambda request: answers.pop(0) if request["messages"][1]["content"] == "refund" else "Done"
    warnings = gate(ws, "--max-calls", calls, code=code)["warnings"]
    assert f"refund passed {tries.count('Done')} of {len(tries.split())} live tries" in warnings[0]
    assert not answers


def test_the_judge_spends_from_the_same_cap(ws, llm):
    live(ws, llm, {"a": {}})
    assert ws.score("--judge", "--max-calls", 2, code=1)["cases"]["skipped"] == 1
    assert len(llm.asked) == 2
    assert ws.score("--judge", "--max-cost", 2, code=0)["spending"]["cost_usd"] == pytest.approx(2 * ONE_CALL + 0.0035)


ASKING = "import openai\ndef ask(*given):\n    openai.OpenAI(max_retries=0).models.list()"


@pytest.mark.parametrize("declared", [{"live": True}, {}])
def test_a_live_task_is_refused_under_a_cap_and_named_in_the_verdict_of_a_replay(ws, llm, declared):
    case = {"name": "a", "inputs": {"message": "a"}, "expected_output": {"terminal": "completed"}}
    ws.write("app.py", ASKING)
    ws.write("paid.yaml", json.dumps({"cases": [case]}))
    paid = {"kind": "agent", "dataset": "paid.yaml", "task": "app:ask", **declared}
    ws.routed(cases=[routing_case("r", "Will it rain", ["weather"])])
    ws.configure(suites={"s": {"kind": "routing", "dataset": "datasets/s.yaml"}, "paid": paid})
    assert "cannot bound what `paid` spends" in ws.run("run", "--max-cost", 1, code=2).err
    assert ws.run("run", "--max-cost", 0).out.endswith("gate passed, without the live paid\n")
    ws.run("run", "paid", "--max-cost", 0, code=2)
    assert ws.run("run", "s", "--max-cost", 1).out.endswith("gate passed\n")
    assert not llm.requests


def test_no_flag_spends_past_a_cap(ws, llm):
    ws.write("app.py", ASKING)
    case = routing_case("r", "Will it rain", ["weather"]) | {"evaluators": [{"LLMJudge": "It is right."}]}
    ws.routed().suite("routing", [case], semantic_task="app:ask")
    for flag in ("--semantic", "--judge"):
        assert "cannot bound" in ws.error("run", flag, "--max-cost", 1)
    assert not llm.requests


@pytest.mark.parametrize("flags", [("--max-cost", "nan"), ("--max-cost", -1), ("--max-cost", 1, "--record")])
def test_a_cap_that_cannot_be_kept_is_refused(ws, llm, flags):
    assert "--max-cost" in live(ws, llm, {"a": {}}).error("run", *flags)
