"""Where the draft of a disliked conversation starts."""

import pytest

from support.shop import SORRY, STOPPED, call, project, stop, talk

GOODBYE = [("Thanks, bye!", [], "Goodbye."), ("That is all I needed. I appreciate it.", [], "Any time.")]


def draft_of(ws, rows):
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}).run("mine")
    (draft,) = ws.json("drafts")
    return draft


@pytest.mark.parametrize("rated", [slice(-1, None), slice(None)], ids=["the last row", "every row"])
def test_it_starts_at_the_last_write_and_demands_nothing(ws, rated):
    rows = talk(1, [call("get_depot"), stop(1)], STOPPED, GOODBYE)
    for row in rows[rated]:
        row["feedback"] = "down"
    draft = draft_of(ws, rows)
    assert draft["observed"]["steps"][0]["tool"] == "stop_parcel"
    assert (draft["case"]["expected_output"], draft["faulty_step"]) == ({}, None)


def test_with_no_write_it_starts_at_the_last_request(ws):
    rows = talk(1, [], SORRY, GOODBYE)
    rows[-1]["feedback"] = "down"
    assert draft_of(ws, rows)["case"]["inputs"]["message"] == "Please stop it"


def test_the_suites_write_tools_say_which_call_is_the_write(ws):
    rows = talk(1, [call("get_depot"), call("tms_0417"), call("update_view")], STOPPED, feedback="down")
    project(ws, rows, {"kind": "feedback", "negative": ["down"]}, write_tools=["tms_*"]).run("mine")
    (draft,) = ws.json("drafts")
    assert draft["observed"]["steps"][0]["tool"] == "tms_0417"
