"""The reviewer, on drafts that resume a conversation."""

import re

import pytest

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from support.shop import STOPPED, call, faulty, project, stop, talk


@pytest.fixture
def disliked(ws):
    rows = talk(1, [call("look", "scanned " * 14 + "at zorblat"), stop(1)], STOPPED, feedback="down")
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}).run("mine")
    return ws


def test_the_faulty_step_is_marked_and_the_expected_call_shows_its_arguments(ws):
    project(ws, faulty(1, "mangles")).run("mine")
    screen = drive(reviewer(ws))
    assert "User  Please stop it" in screen
    assert "▶ Step 1  stop_parcel(parcel='#" in screen
    assert "Step 2  stop_parcel(" in screen
    assert re.search(r"Proposed .*stop_parcel\(parcel='\w", screen)


def test_a_long_result_is_folded_until_it_is_asked_for_and_its_words_can_be_hidden(disliked):
    drive(
        reviewer(disliked),
        lambda text: "more (f)" in " ".join(text.split()) and "at zorblat" not in text,
        "f",
        lambda text: "at zorblat" in text,
        "x z o r enter",
    )
    assert b"zorblat" not in b"".join(disliked.files("drafts").values())


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ("b O f f e r s enter", {"rubric": "Offers"}),
        (
            "c u n d o left_parenthesis n equals_sign 1 right_parenthesis enter",
            {"tools": [{"name": "undo", "arguments": {"n": 1}}]},
        ),
    ],
)
def test_a_draft_waits_for_a_call_or_a_rubric(disliked, keys, expected):
    assert "needs an expectation" in " ".join(disliked.run("drafts").out.split())
    drive(reviewer(disliked), lambda text: "is not known" in text, "a", lambda text: "is no test yet" in text, keys)
    assert disliked.json("drafts")[0]["needs_expectation"] is False
    drive(reviewer(disliked), "a")
    assert disliked.cases()[0]["expected_output"] == expected


def test_any_message_of_the_history_can_be_reworded_or_dropped(disliked):
    before = disliked.json("drafts")[0]["case"]["inputs"]
    drive(reviewer(disliked), "e 1 s enter", "e 2 ctrl+u enter", "e enter s enter")
    after = disliked.json("drafts")[0]["case"]["inputs"]
    opening, *_, request, lookup = before["history"]
    assert after["history"][0] == {"user": opening["user"] + "s"}
    assert after["history"][1:] == [*before["history"][2:-2], {"user": request["user"] + "s"}, lookup]


def test_the_reports_show_a_case_that_has_a_history_and_no_message(ws):
    history = [
        {"user": "Stop my parcel"},
        {"agent": "Which?"},
        {"user": "The red one"},
        {"tool": "look", "error": "no"},
    ]
    ws.write("app.py", "def run(inputs):\n    assert inputs['history']\n    return {'steps': []}\n")
    case = {"name": "c", "inputs": {"history": history}, "expected_output": {"tools": ["stop"]}}
    assert "The red one" in ws.suite("agent", [case], task="app:run").run("run", "-v").out
    assert "Input: The red one" in ws.run("report", "latest", "--format", "junit").out
    assert "agent:</span> Which?" in ws.run("report", "latest", "--format", "html").out
