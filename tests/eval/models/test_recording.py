import json
import shutil
import signal
import threading

import pytest

from support.live_agent import LIVE, live
from support.workspace import REPOSITORY

RECORDING = "datasets/recordings/s.jsonl"
SCRIPTED = """
import time
from pydantic_ai import Agent
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

def script(messages, info):
    part = ToolCallPart("look", {}, "call_1") if len(messages) == 1 else TextPart("Shelf 4")
    return ModelResponse(parts=[part], finish_reason=None)

agent = Agent(FunctionModel(script), instructions="Help kindly.", model_settings={"temperature": 0})

@agent.tool_plain
def look():
    "Looks."
    return "seen"
"""


def scripted(ws, app=SCRIPTED, names="a", **settings):
    ws.write("app.py", app)
    cases = [{"name": n, "inputs": {"message": n}, "expected_output": {"terminal": "completed"}} for n in names]
    return ws.suite("agent", cases, agent="app:agent", live_tools=["look"], **settings)


def errors(result):
    return [attempt["error"] for each in result["saved"]["results"] for attempt in each["attempts"]]


def test_record_then_replay_offline_and_a_changed_prompt_is_a_miss(ws, llm):
    answers = iter(["Shelf 4", "No idea", "Shelf 4"])
    flags = ("--repeat", 3, "--judge", "--max-concurrency", 1)
    first = live(ws, llm, {"a": {}}, answer=lambda: next(answers)).score("--record", *flags)
    assert "sk-test" not in ws.read("datasets/recordings/s.jsonl")
    requests, keys = len(llm.requests), dict(ws.env)
    ws.env.clear()
    again = ws.score("--replay", *flags)
    for result in (first, again):
        assert (result["metrics"]["task_success"], result["metrics"]["judge_pass_rate"], result["flaky"]) == (
            pytest.approx(2 / 3),
            1,
            ["a"],
        )
    assert again["metrics"]["cost_usd"] == 0
    assert again["saved"]["versions"]["model"] == "openai-chat:gpt-4o-mini"
    ws.env |= keys
    ws.write("app.py", LIVE.replace("Help.", "Help more."))
    assert "Record it again" in ws.score("--replay", code=1)["saved"]["results"][0]["attempts"][0]["error"]
    assert len(llm.requests) == requests


def test_an_answer_that_held_a_credential_is_not_replayed_as_a_clean_one(ws, llm):
    live(ws, llm, {"a": {}}, answer=lambda: "Shelf postgres://app:hunter2@db/x").score("--record")
    assert "hunter2" not in ws.read("datasets/recordings/s.jsonl")
    assert "held a credential" in ws.score("--replay", code=1)["saved"]["results"][0]["attempts"][0]["error"]


def test_a_call_that_was_lost_live_is_lost_in_the_replay(ws):
    scripted(ws, SCRIPTED.replace("finish_reason=None", "finish_reason='tool_call'"))
    assert [ws.score(flag)["metrics"]["unknown_trajectories"] for flag in ("--record", "--replay")] == [1, 1]


def test_a_miss_names_the_part_that_changed_and_no_prompt_is_stored(ws):
    scripted(ws).score("--record", code=0)
    assert "kindly" not in ws.read(RECORDING)
    for old, new, part in [
        ("kindly", "at once", "the instructions"),
        ("Looks.", "Sees.", "the tools"),
        (": 0}", ": 1}", "the settings"),
        ("seen", "not seen", "message 3"),
    ]:
        (error,) = errors(scripted(ws, SCRIPTED.replace(old, new)).score("--replay", code=1))
        assert f"request: {part} changed." in error
    played, repeated, new, _ = errors(scripted(ws, names="ab").score("--replay", "--repeat", 2, code=1))
    assert played is None
    assert "repeat 2 was not recorded" in repeated
    assert "this case was not recorded" in new


def test_masked_text_may_vary_and_the_text_around_it_may_not(ws):
    timed = SCRIPTED.replace('"Help kindly."', 'lambda: f"Help at {time.time()}."').replace('"seen"', "[time.ctime()]")
    masks = [r"\d{10}\.\d+", r"\w{3} \w{3} .{11} \d{4}"]
    scripted(ws, timed, replay_masks=masks).score("--record", code=0)
    scripted(ws, timed.replace("ctime()", "ctime(0)"), replay_masks=masks).score("--replay", code=0)
    (error,) = errors(scripted(ws, timed.replace("Help at", "Go at"), replay_masks=masks).score("--replay", code=1))
    assert "the instructions changed" in error
    assert "not a regular expression" in scripted(ws, replay_masks="(").error("run")


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGKILL])
def test_a_killed_run_keeps_its_answers_and_those_of_earlier_runs(ws, llm, stop):
    live(ws, llm, {"old": {}}).score("--record", code=0)
    waiting, ended, answers = threading.Event(), threading.Event(), ["Shelf 4"]
    live(ws, llm, {"paid": {}, "cut": {}}, lambda: answers.pop() if answers else waiting.set() or str(ended.wait(60)))
    with ws.start("run", "s", "--record", "--max-concurrency", 1) as process:
        waiting.wait(60)
        process.send_signal(stop)
        process.communicate()
    ended.set()
    ws.write(RECORDING, ws.read(RECORDING) + '{"case": "cut", "rep')
    result = live(ws, llm, {"old": {}, "paid": {}, "cut": {}}).score("--replay")
    assert [each["outcome"] for each in result["results"]] == ["passed", "passed", "errored"]


def test_recording_a_case_again_drops_only_its_own_older_answers(ws):
    scripted(ws, names="ab").score("--record")
    scripted(ws, SCRIPTED.replace("kindly", "at once")).score("--record")
    assert [json.loads(line).get("case") for line in ws.read(RECORDING).splitlines()] == [None, *"aabb"]
    ws.write(RECORDING, ws.read(RECORDING).replace('"repeat"', "", 1))
    assert "s.jsonl:2: this recording is damaged" in ws.error("run", "s", "--replay")


def test_a_format_1_recording_still_replays_after_a_case_is_added_to_it(ws, llm):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", ws.root, dirs_exist_ok=True)
    released, (case, *_) = ws.cases("tools"), ws.cases("tools")
    ws.dataset([{**case, "name": "added"}], "tools")
    llm.reply = lambda request: "Shelf 4" if request["messages"][-1]["role"] == "tool" else ("look", {})
    ws.env["MODEL_NAME"] = "openai-chat:gpt-4o-mini"
    ws.run("run", "tools", "--record")
    ws.dataset([*released, {**case, "name": "added"}], "tools")
    assert ws.json("run", "tools", "--replay")["cases"]["passed"] == len(released) + 1


def test_a_stored_format_2_recording_replays(ws):
    scripted(ws).write(RECORDING, (REPOSITORY / "tests/fixtures/format-2" / RECORDING).read_bytes())
    assert ws.score("--replay")["cases"]["passed"] == 1


def test_two_runs_that_record_at_once_keep_the_answers_of_both(ws, llm):
    both = threading.Barrier(2)
    live(ws, llm, {"a": {}, "b": {}}, lambda: f"Shelf {both.wait(60)}")
    for process in [ws.start("run", "s", "--record", "--test", name) for name in "ab"]:
        process.communicate()
    assert ws.score("--replay")["cases"]["passed"] == 2


def test_a_case_that_fails_midway_keeps_its_older_answers(ws):
    scripted(ws).score("--record", code=0)
    failing = SCRIPTED.replace('"look", {}', '"look", {"at": 1}').replace('TextPart("Shelf 4")', "1 / 0")
    scripted(ws, failing).score("--record", code=1)
    assert scripted(ws).score("--replay")["cases"]["passed"] == 1


GRAPH = """
    import os
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
    from langgraph.graph import START, MessagesState, StateGraph

    class Model(GenericFakeChatModel):
        @classmethod
        def is_lc_serializable(cls):
            return "SERIALISED" in os.environ
        base_url: str
        temperature: int
        @property
        def _identifying_params(self):
            return {"base_url": self.base_url, "temperature": self.temperature}
        def _generate(self, *arguments, **options):
            open("asked", "a").write(".")
            return super()._generate(*arguments, **options)

    def speak(state):
        url, heat, cache = os.getenv("URL", "one"), os.getenv("HEAT", 0), os.getenv("CACHE")
        model = Model(messages=iter(["Shelf 4"]), base_url=url, temperature=heat, cache=cache and False)
        model = model.bind(extra_headers={"to": url})
        return {"messages": [*model.stream(state["messages"])] if os.getenv("STREAM") else [model.invoke("a")]}

    agent = StateGraph(MessagesState).add_node(speak).add_edge(START, "speak").compile()
"""


@pytest.mark.parametrize("env", [{}, {"SERIALISED": "1", "STREAM": "1"}])
def test_a_graph_replays_wherever_its_model_is_served_and_never_asks_it(ws, env):
    ws.env |= env
    scripted(ws, GRAPH).score("--record", code=0)
    ws.env["URL"] = "two"
    assert ws.score("--replay", code=0)["saved"]["results"][0]["attempts"][0]["output"]["answer"] == "Shelf 4"
    for name, problem in [("HEAT", "the settings changed"), ("CACHE", "its own `cache`")]:
        ws.env[name] = "1"
        assert problem in errors(ws.score("--replay", code=1))[0]
    assert ws.read("asked") == "."


def test_a_graph_recording_that_counts_the_base_url_as_a_setting_replays(ws):
    scripted(ws, GRAPH).write(RECORDING, (REPOSITORY / "tests/fixtures/graph-recording.jsonl").read_bytes())
    assert ws.score("--replay")["cases"]["passed"] == 1
