"""A mined agent case is a real test: it fails today, fails an idle agent, and passes once the agent is mended."""

import json

import pytest

from support.shop import STOPPED, call, faulty, project, sound, stop, talk


def outcome(ws, fault):
    ws.env["FAULT"] = fault
    return ws.score()["results"][0]["outcome"]


@pytest.mark.parametrize("fault", ["lies", "loops", "mangles", "no call"])
def test_a_drafted_case_tells_the_faulty_agent_from_the_mended_one(ws, fault):
    ws.env["FAULT"] = fault
    project(ws, sound() + faulty(1, fault), agent="shop:agent").run("mine")
    (draft,) = ws.json("drafts")
    assert draft["reproduces"] is True
    assert len(ws.files()[f"drafts/{draft['id']}.yaml"].partition(b"\ncase:")[2].splitlines()) < 80
    assert ws.json("promote", draft["id"])["accepted"][0]["status"] == "open"
    ws.dataset([{**case, "metadata": {}} for case in ws.cases()])
    assert [outcome(ws, mode) for mode in (fault, "idle", "")] == ["failed", "failed", "passed"]


def test_a_write_whose_failure_was_hidden_fails_again_if_it_is_retried(ws):
    project(ws, sound() + faulty(1, "lies")).run("mine")
    (draft,) = ws.json("drafts")
    assert "$error" in json.dumps(draft["case"]["inputs"]["tool_results"]["stop_parcel"])


def test_only_a_corrected_write_is_allowed_and_the_right_value_can_still_be_found(ws):
    slots = [{"slot": f"SL{7000 + n}", "day": "Friday", "notes": "a long note " * 20} for n in range(50)]
    wrong, right = (
        call("move_parcel", "Error: bad slot", slot="#SL7031"),
        call("move_parcel", slot="SL7031", memo="as asked"),
    )
    rows = talk(1, [call("list_slots", {"slots": slots}), wrong, right], "I have moved it.")
    project(ws, rows).run("mine")
    (draft,) = ws.json("drafts")
    inputs, (allowed,) = draft["case"]["inputs"], draft["case"]["expected_output"]["allowed_writes"]
    assert allowed["arguments"]["slot"] in [slot["slot"] for slot in inputs["history"][-1]["result"]["slots"]]
    assert "message" not in inputs
    assert draft["faulty_step"] == 0


def test_more_history_is_kept_where_shrinking_would_take_the_fault_away(ws):
    ws.write(
        "app.py",
        "import json\ndef run(inputs):\n"
        "    return {'steps': [] if 'fragile' in json.dumps(inputs) else ['stop_parcel']}\n",
    )
    rows = talk(1, [], "Noted.", [*[("And?", [], "Yes.")] * 12, ("Stop it", [], STOPPED)], feedback="up")
    rows[2]["message"], rows[-1]["label"] = "It is fragile", "stop_parcel"
    project(ws, rows, {"kind": "label"}, task="app:run").run("mine")
    (draft,) = ws.json("drafts")
    assert draft["reproduces"] is True
    assert {"user": "It is fragile"} in draft["case"]["inputs"]["history"]


def test_a_thumbs_down_becomes_a_resumed_case_that_waits_for_an_expectation(ws):
    project(ws, talk(1, [stop(1)], STOPPED, feedback="down"), {"kind": "feedback", "negative": ["down"]}).run("mine")
    (draft,) = ws.json("drafts")
    assert draft["case"]["inputs"]["message"] == "Please stop it"
    assert len(draft["case"]["inputs"]["history"]) > 4
    assert draft["needs_expectation"] is True
    ws.run("promote", draft["id"], code=2)
    ws.run("promote", draft["id"], "--expected", "return_parcel")


def test_a_forbidden_calls_case_demands_none_of_the_logged_calls(ws):
    rows = talk(1, [call("get_tariff"), call("wipe")], "Tidied.")
    project(ws, rows, {"kind": "trajectory", "forbidden_tools": ["wipe"]}).run("mine")
    (draft,) = ws.json("drafts")
    assert draft["case"]["expected_output"] == {"max_repeats": 2, "forbidden_tools": ["wipe"]}


def test_max_steps_in_a_draft_counts_the_one_turn_that_was_flagged(ws):
    rows = talk(1, [call("look", n=n) for n in range(3)], "Here.")
    project(ws, rows, {"kind": "trajectory", "max_steps": 2}, task="app:run")
    ws.write(
        "app.py",
        "import os\ndef run(inputs):\n    assert inputs['history'] and inputs['tool_results']\n"
        "    return {'steps': ['look'] * int(os.environ['N'])}\n",
    )
    ws.env["N"] = "3"
    ws.run("mine")
    ws.run("promote", ws.json("drafts")[0]["id"])
    ws.env["N"] = "2"
    assert len(ws.json("lock")["locked"]) == 1


def test_a_draft_that_was_decided_before_cases_had_a_history_does_not_return(ws):
    decision = {
        "draft": "35156542d09c",
        "group": "ff07484d84cc",
        "verdict": "rejected",
        "reviewer": "A",
        "date": "2031-01-01",
    }
    project(ws, talk(1, [call("wipe")], "Tidied."), {"kind": "trajectory", "forbidden_tools": ["wipe"]})
    ws.write("datasets/decisions.jsonl", json.dumps(decision) + "\n")
    assert ws.json("mine")["drafted"] == 0


def test_stubs_answer_only_what_the_log_answered_and_hold_no_clutter(ws):
    calls = [
        call("count_scans", {"scans": 4}, day="Monday", limit=5),
        call("search_help", ["Parcels can be stopped."], query="stop a parcel"),
        call("python", "python is not a valid tool, try one of [count_scans]."),
        *(call("add_note", f"note {word}", text="late") for word in ("one", "two", "three")),
    ]
    project(ws, talk(1, calls, "Noted.", feedback="up", label="stop_parcel"), {"kind": "label"}).run("mine")
    (draft,) = ws.json("drafts")
    assert draft["case"]["inputs"]["tool_results"] == {
        "count_scans": {"$by_arguments": [{"arguments": {"day": "Monday"}, "answer": {"scans": 4}}]},
        "search_help": ["Parcels can be stopped."],
        "add_note": "note one",
    }


def test_requests_that_differ_only_in_names_and_numbers_get_one_draft(ws):
    said = ["Clear Monday in Leeds, bay 4", "Clear Friday in York, bay 19", "Tidy the returns shelf"]
    rows = [{"id": text, "message": text, "tools": [call("wipe")], "response": "Tidied."} for text in said]
    project(ws, rows, {"kind": "trajectory", "forbidden_tools": ["wipe"]}).run("mine")
    assert sorted(draft["case"]["inputs"]["message"].split()[0] for draft in ws.json("drafts")) == ["Clear", "Tidy"]
    assert ws.json("mine")["drafted"] == 0
