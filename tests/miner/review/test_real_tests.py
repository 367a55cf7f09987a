"""Only a real test is promoted, and `check` warns of a case that is none."""

import json

import pytest
import yaml

from support.shop import STOPPED, faulty, project, stop, talk
from tracegold.errors import InputError
from tracegold_miner.datasets.check import identity
from tracegold_miner.review.edits import read_calls, with_old_arguments

RUBRIC = "It says that a stopped parcel goes back to the sender."
STOPS = "import json\ndef run(inputs):\n    json.dumps(inputs)\n    return {'steps': ['stop_parcel']}\n"
HISTORY = [{"user": "Where is my parcel?"}, {"tool": "get_parcel", "result": "at the depot"}, {"agent": "Found it."}]


@pytest.fixture
def disliked(ws):
    """Return the id of a draft whose fault no step shows. Today's agent does just what the logged one did."""
    ws.write("app.py", STOPS)
    rows = talk(1, [stop(1)], STOPPED, feedback="down")
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}, task="app:run").run("mine")
    return ws.json("drafts")[0]["id"]


def old_draft(ws, expected, weight=1):
    draft = {
        "format": 1,
        "id": "0123456789ab",
        "suite": "s",
        "group": {"key": "k", "signal": "trajectory", "kind": "loop", "category": "look", "weight": weight},
        "observed": {"steps": [{"tool": "look", "arguments": {}}] * (3 if weight else 1)},
        "case": {"name": "loop-012345", "inputs": {"message": "Look it up"}, "expected_output": expected},
    }
    ws.suite("agent").write("drafts/0123456789ab.yaml", yaml.safe_dump(draft))
    return draft["id"]


def test_a_call_that_the_logged_run_made_is_not_enough(ws, disliked):
    said = ws.run("promote", disliked, "--expected", "stop_parcel", code=2).err
    assert "the logged run" in said
    assert "--rubric" in said


@pytest.mark.parametrize("flags", [(), ("--expected", "stop_parcel")])
def test_a_rubric_makes_a_case_that_stays_open_until_it_is_judged(ws, disliked, flags):
    assert ws.json("promote", disliked, "--rubric", RUBRIC, *flags)["accepted"][0]["status"] == "open"
    assert ws.cases()[0]["expected_output"]["rubric"] == RUBRIC
    assert ws.score()["gate"]["passed"] is True
    assert ws.json("lock")["locked"] == []


def test_a_rubric_is_searched_for_personal_data(ws, disliked):
    assert "email" in ws.run("promote", disliked, "--rubric", "It writes to jo.bell@gmail.com", code=1).err


def test_an_old_draft_that_an_idle_agent_passes_waits_for_a_call(ws):
    draft = old_draft(ws, {"max_repeats": 2})
    assert "does nothing" in ws.run("promote", draft, code=2).err
    ws.run("promote", draft, "--expected", "look(page=2)")
    assert ws.cases()[0]["expected_output"] == {"max_repeats": 2, "tools": [{"name": "look", "arguments": {"page": 2}}]}


def test_a_row_that_went_right_need_only_fail_the_idle_agent(ws):
    assert len(ws.json("promote", old_draft(ws, {"tools": ["look"]}, weight=0))["accepted"]) == 1


def test_relabelling_keeps_the_arguments_of_calls_that_stay(ws):
    project(ws, faulty(1, "mangles")).run("mine")
    (draft,) = ws.json("drafts")
    stop = {"name": "stop_parcel", "arguments": {"parcel": "the right one"}}
    ws.run("promote", draft["id"], "--expected", json.dumps({"tools": [stop]}))
    ws.run("cases", "relabel", ws.cases()[0]["name"], "--expected", "notify,stop_parcel", "--reason", "both")
    assert ws.cases()[0]["expected_output"]["tools"] == ["notify", stop]


def test_each_old_call_is_kept_once():
    first, second = ({"name": "a", "arguments": {"n": n}} for n in (1, 2))
    assert with_old_arguments(["a", first, "a"], [first, second]) == [second, first, "a"]


def test_calls_are_read_as_they_are_shown():
    assert read_calls("get-item, move(from='A, x=(B)', seats=[1, 2]), end()") == [
        "get-item",
        {"name": "move", "arguments": {"from": "A, x=(B)", "seats": [1, 2]}},
        {"name": "end", "arguments": {}},
    ]
    with pytest.raises(InputError, match="Write a call as"):
        read_calls("move(to=")


def test_check_warns_of_a_case_that_an_idle_agent_passes(ws):
    expectations = [{"max_steps": 3}, {"tools": ["look"]}, {"tools": []}, {"rubric": RUBRIC}, {"max_steps": 3}]
    cases = [
        {"name": f"c{n}", "inputs": {"message": f"Look {n} times"}, "expected_output": each}
        for n, each in enumerate(expectations)
    ]
    cases[-1]["evaluators"] = [{"Contains": "look"}]
    ws.suite("agent").dataset(cases)
    report = ws.json("check")
    assert report["passed"] is True
    assert [each["kind"] for each in report["warnings"]] == ["idle_agent_passes"]
    ws.dataset(cases, evaluators=[{"Contains": "look"}])
    assert ws.json("check")["warnings"] == []


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ({"history": [{"user": "where is  my parcel?"}, *HISTORY[1:]], "message": "stop it"}, True),
        ({"history": [*HISTORY, {"user": "Stop it"}]}, True),
        ({"history": [HISTORY[0], {"tool": "get_parcel", "result": "lost"}, HISTORY[2]], "message": "Stop it"}, False),
        ({"message": "Stop it"}, False),
    ],
)
def test_duplicates_are_told_by_their_history_too(other, is_same):
    assert (identity(other) == identity({"history": HISTORY, "message": "Stop it"})) is is_same


def test_check_searches_every_part_of_a_history(ws):
    email = "jo.bell@gmail.com"
    history = [
        {"user": "Thanks"},
        {"user": "order_status"},
        {"user": f"I am {email}"},
        {"agent": f"Is it {email}?"},
        {"tool": "find", "arguments": {"to": email}},
        {"tool": "find", "result": [{"to": email}]},
        {"tool": "find", "error": f"no {email}"},
    ]
    ws.suite("agent").dataset([{"name": "c", "inputs": {"history": history}, "expected_output": {"tools": ["a"]}}])
    assert [each["kind"] for each in ws.json("check", code=1)["problems"]] == ["email"] * 5
