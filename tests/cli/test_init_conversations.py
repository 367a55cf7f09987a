"""`init`, on the log of an agent that holds conversations."""

import json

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


def test_audit_sends_nothing_until_its_line_is_uncommented(ws, llm):
    reading = {"step": 1, "confidence": 0.9, "cause": "stopped it unasked", "expected_output": {"allowed_writes": []}}
    call = {"type": "function_call", "call_id": "c", "name": "final_result", "arguments": json.dumps(reading)}
    response = {"id": "r", "object": "response", "created_at": 1, "model": "m", "output": [call]}
    llm.fault = lambda *_: (200, response)
    signals(ws, [{"message": "Where is QX41037?", "tools": [stop(1)], "response": STOPPED}])
    config = ws.read("tracegold.yaml").replace("names: model", "names: list")
    ws.write("tracegold.yaml", config)
    ws.run("mine")
    assert not llm.requests
    ws.write("tracegold.yaml", config.replace("# - {kind: audit", "- {kind: audit"))
    assert [(each["signal"], len(each["drafts"])) for each in ws.json("mine")["groups"]] == [("audit", 1)]
