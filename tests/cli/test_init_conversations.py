"""`init`, on the log of an agent that holds conversations."""

import yaml

from support.shop import STOPPED, faulty, stop, talk


def signals(ws, rows):
    ws.jsonl("log.jsonl", rows)
    ws.run("init", "--log", "log.jsonl")
    return yaml.safe_load(ws.read("tracegold.yaml"))["signals"]


def test_conversations_and_their_feedback_are_mined_for_the_agent_suite(ws):
    found = signals(ws, faulty(1, "lies") + talk(2, [stop(2)], STOPPED, feedback="down"))
    assert {"kind": "conversation", "suite": "tools-real"} in found
    assert {"kind": "feedback", "suite": "tools-real", "negative": ["down"]} in found
    ws.configure(sanitise={"names": "list"})
    assert {"false_success", "disliked"} <= {group["kind"] for group in ws.json("mine")["groups"]}


def test_tool_results_are_enough_for_the_conversation_signal(ws):
    found = signals(ws, [{"message": "Stop it", "tools": [stop(1)]}])
    assert [each["kind"] for each in found] == ["tool_choice", "conversation"]


def test_trajectory_stays_for_a_log_that_records_approvals(ws):
    signals(ws, [{"message": "Stop it", "tools": [stop(1) | {"approved_arguments": {"parcel": "other"}}]}])
    ws.configure(sanitise={"names": "list"})
    assert "unapproved" in {group["kind"] for group in ws.json("mine")["groups"]}


def test_an_agent_that_holds_conversations_gets_no_tool_choice_and_is_told_its_writes(ws):
    assert "tool_choice" not in {each["kind"] for each in signals(ws, faulty(1, "lies"))}
    assert "# write_tools: [stop_parcel]" in ws.read("tracegold.yaml")
