import json

import pytest

from support.workspace import add_agent_suite

ROWS = [("Will it rain on my way to work", "transport_x"), ("How is the weather", "weather_now")]


def decisions(ws):
    return [json.loads(line) for line in ws.read("datasets/decisions.jsonl").splitlines()]


def mined(ws, rows=ROWS):
    add_agent_suite(ws.routed(rows)).run("mine")
    return ws.json("drafts")[0]["id"]


def test_the_draft_moves_to_the_agent_suite_and_is_accepted_there(ws):
    old = mined(ws)
    (moved,) = ws.json("reject", old, "--router-was-right")["moved"]
    assert [(draft["id"], draft["suite"]) for draft in ws.json("drafts")] == [(moved["id"], "tools")]
    assert ws.json("promote", moved["id"])["accepted"][0]["status"] == "open"
    (case,) = ws.cases("tools")
    assert case["inputs"] == {"message": ROWS[0][0]}
    assert case["expected_output"] == {"tools": [{"name": "weather_now"}]}
    assert ws.cases() == []
    assert ws.json("check")["passed"]


def test_it_never_becomes_a_routing_case_or_draft(ws):
    old = mined(ws)
    (moved,) = ws.json("reject", old, "--router-was-right")["moved"]
    assert "already rejected" in ws.error("promote", old)
    assert "kind agent" in ws.error("promote", moved["id"], "--suite", "s", "--expected", "transport")
    (ws.root / f"drafts/{moved['id']}.yaml").unlink()
    assert ws.json("mine")["drafted"] == 0


def test_with_no_agent_suite_it_is_rejected_with_that_reason(ws):
    ws.routed(ROWS).run("mine")
    ws.run("reject", ws.json("drafts")[0]["id"], "--router-was-right")
    assert [(each["verdict"], each["reason"]) for each in decisions(ws)] == [("rejected", "the router was right")]
    assert ws.json("drafts") == []


@pytest.mark.parametrize("rows", [ROWS[:1], [*ROWS, ("And the weather next week", "weather_later")]])
def test_the_tool_must_be_named_unless_there_is_just_one(ws, rows):
    old = mined(ws, rows)
    assert "--tool" in ws.error("reject", old, "--router-was-right")
    assert "personal data" in ws.error("reject", old, "--router-was-right", "--tool", "olga@gmail.com", code=1)
    ws.run("reject", old, "--router-was-right", "--tool", "weather_later")
    assert ws.json("drafts")[0]["case"]["expected_output"] == {"tools": ["weather_later"]}


def test_a_router_that_rightly_chose_nothing_expects_no_tool(ws):
    ws.run("reject", mined(ws, [("Tell me a joke about buses", "transport_x")]), "--router-was-right")
    assert ws.json("drafts")[0]["case"]["expected_output"] == {"tools": []}


def test_only_a_misroute_can_be_moved(ws):
    (moved,) = ws.json("reject", mined(ws), "--router-was-right")["moved"]
    assert "not about a wrong route" in ws.error("reject", moved["id"], "--router-was-right")


def test_after_a_crash_doing_it_again_finishes_the_job(ws):
    old = mined(ws)
    draft = ws.read(f"drafts/{old}.yaml")
    ws.run("reject", old, "--router-was-right")
    after = ws.files()
    ws.write(f"drafts/{old}.yaml", draft)
    ws.run("reject", old, "--router-was-right")
    assert ws.files() == after


@pytest.mark.parametrize("flags", [(), ("--reason", "x", "--router-was-right"), ("--reason", "x", "--tool", "y")])
def test_flags_that_do_not_fit_are_refused(ws, flags):
    assert "--router-was-right" in ws.routed().error("reject", "abc", *flags)
