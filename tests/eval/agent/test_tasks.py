"""What a `task` may do with a case's history and stubs, and what it may not ignore."""

import pytest

from support.workspace import Workspace
from tracegold import InputError
from tracegold_eval import Stubs

APP = """
    from tracegold_eval import Stubs, ToolError

    ASKED, SAID = {"role": "user", "content": "Stop parcel 7"}, {"role": "assistant", "content": "Done."}
    def did(tool, result):
        call = {"id": "c", "function": {"name": tool, "arguments": '{"parcel": 7}'}}
        return [{"role": "assistant", "tool_calls": [call]}, {"role": "tool", "tool_call_id": "c", "content": result}]

    async def stop(context, parcel):
        raise SystemExit("a tool was not stubbed")

    async def run(inputs, state):
        assert state == "state"
        how, stubs = inputs["extra"]["how"], Stubs.current()
        if how == "async":
            try:
                await stubs.wrap(stop, ignore=["context"])(object(), 7)
            except ToolError as error:
                return f"It was {error}."
        if how == "only echoes":
            return [ASKED, *did("stop", "Error: busy")]
        if how == "calls again":
            stubs.history()
            return [*did("stop", "ok"), SAID]
        if how == "steps and messages":
            return {"messages": stubs.history(), "steps": ["look"]}
        if how == "reads them itself":
            return {"steps": [{"tool": "stop"}], "answer": str([inputs["history"], inputs.get("tool_results")])}
        if how == "leaves a tool unwrapped":
            stubs.wrap(stop)
            return [ASKED, *did("wipe", "gone"), SAID]
        if how == "ignores stubs":
            stubs.history()
        return {"steps": [{"tool": "stop", "result": "really stopped"}]}

    def setup(inputs):
        return "state"
"""
HISTORY = [{"user": "Stop parcel 7"}, {"tool": "stop", "arguments": {"parcel": 7}, "error": "busy"}]
STUBBED = {"tool_results": {"stop": {"$error": "busy"}}}
CASES = {
    "async": {"message": "Stop it", **STUBBED},
    "only echoes": {"history": HISTORY},
    "calls again": {"history": HISTORY},
    "steps and messages": {"history": HISTORY},
    "reads them itself": {"history": HISTORY, **STUBBED},
    "leaves a tool unwrapped": {"message": "Stop parcel 7"},
    "ignores history": {"history": HISTORY},
    "ignores stubs": {"history": HISTORY, **STUBBED},
    "has real tools": {"message": "Stop it", **STUBBED},
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    ws = Workspace(tmp_path_factory.mktemp("tasks") / "project")
    ws.write("app.py", APP)
    cases = [
        {"name": how, "inputs": {**inputs, "extra": {"how": how}}, "expected_output": {"tools": ["stop"]}}
        for how, inputs in CASES.items()
    ]
    return ws.suite("agent", cases, task="app:run", setup="app:setup").score()["saved"]


def attempt(saved, name):
    return next(each["attempts"][0] for each in saved["results"] if each["name"] == name)


@pytest.mark.parametrize(
    ("name", "tools"),
    [
        ("only echoes", []),
        ("calls again", ["stop"]),
        ("steps and messages", ["look"]),
        ("reads them itself", ["stop"]),
        ("leaves a tool unwrapped", ["wipe"]),
        ("has real tools", ["stop"]),
    ],
)
def test_the_steps_are_those_made_after_the_history(saved, name, tools):
    assert attempt(saved, name).get("error") is None
    assert [step["tool"] for step in attempt(saved, name)["output"]["steps"]] == tools


def test_a_task_with_wrapped_tools_may_return_only_its_answer(saved):
    run = attempt(saved, "async")["output"]
    assert run["answer"] == "It was busy."
    assert [(step["arguments"], step["error"]) for step in run["steps"]] == [({"parcel": 7}, True)]


@pytest.mark.parametrize(
    ("name", "said"), [("ignores history", "ignored the case's history"), ("ignores stubs", "the stub of `stop`")]
)
def test_a_task_that_ignores_what_its_case_depends_on_is_errored(saved, name, said):
    assert said in attempt(saved, name)["error"]


def test_a_task_with_real_tools_is_warned_of_unused_stubs(saved):
    assert any("the stub of `stop`" in warning for warning in saved["warnings"])


def test_there_are_no_stubs_outside_a_case():
    with pytest.raises(InputError, match="No agent case is running"):
        Stubs.current()
