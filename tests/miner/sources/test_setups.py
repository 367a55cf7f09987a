"""What is read beside the words: the system prompt, the tools on offer, failures, and who really spoke."""

import json

import pytest

from tracegold.project import Project
from tracegold_miner.rows import AgentSetup, Window
from tracegold_miner.sources.open_log import Rows, file_log

PROMPT = "You book seats on trains."
SHAPE = {"type": "object", "properties": {"seat": {"type": "string"}}}
NAMED = {"name": "book_seat", "description": "Book one seat"}
SCHEMA = {**NAMED, "parameters": SHAPE}
OPENAI = [{"type": "function", "function": SCHEMA}]
SYSTEM = {"role": "system", "content": PROMPT}
ASK, ANSWER = {"role": "user", "content": "Book seat 4A"}, {"role": "assistant", "content": "Which train?"}
CONVERSE = {"tools": [{"toolSpec": {**NAMED, "inputSchema": {"json": SHAPE}}}]}
LOGS = {
    "openai": [{"messages": [SYSTEM, ASK, ANSWER], "tools": OPENAI}],
    "anthropic": [{"system": PROMPT, "messages": [ASK, ANSWER], "tools": [{**NAMED, "input_schema": SHAPE}]}],
    "converse": [{"system": [{"text": PROMPT}], "messages": [ASK, ANSWER], "toolConfig": CONVERSE}],
    "gemini": [
        {
            "systemInstruction": {"parts": [{"text": PROMPT}]},
            "contents": [{"parts": [{"text": ASK["content"]}]}],
            "tools": [{"functionDeclarations": [SCHEMA]}],
        }
    ],
    "responses": [{"instructions": PROMPT, "input": [ASK], "tools": [SCHEMA], "output": [ANSWER]}],
    "a request as text": [{"request": json.dumps({"messages": [SYSTEM, ASK], "tools": OPENAI}), "response": "Which?"}],
    "columns": [{"user_message": ASK["content"], "system_prompt": PROMPT, "tools": json.dumps(OPENAI)}],
    "a row for each message": [{**each, "session_id": "s", "tools": OPENAI} for each in (SYSTEM, ASK, ANSWER)],
}


def read(ws, records, **settings):
    ws.jsonl("log", records)
    rows = Rows(Project.bare(), file_log(str(ws.root / "log"), **settings), Window())
    found = list(rows)
    assert rows.unreadable == 0
    return found


@pytest.mark.parametrize("name", LOGS)
def test_the_prompt_and_the_schemas_are_kept_and_are_no_calls(ws, name):
    (row,) = read(ws, LOGS[name])
    assert (row.message, row.tools, row.setup) == (ASK["content"], (), AgentSetup(PROMPT, (SCHEMA,)))


def test_rows_share_one_setup_and_peek_shows_it_once(ws):
    one, other = read(ws, LOGS["openai"] * 2)
    assert one.setup is other.setup
    shown = ws.run("peek", "log").out
    assert shown.count(PROMPT) == shown.count("book_seat(seat)") == 1


def test_a_source_adds_its_own_rule_for_failure(ws):
    calls = [{"name": "book_seat", "result": result} for result in ("Seat is taken", "Booked", "Error: no train")]
    (row,) = read(ws, [{"user_message": "Book 4A", "tool_calls": calls}], failed_when="is taken$")
    assert [step.error for step in row.tools] == [True, False, True]
    assert "failed     Error: no train" in ws.run("peek", "log").out


def test_a_harness_and_a_sub_agent_are_not_the_user_or_the_answer(ws):
    def line(role, words, **flags):
        return {"type": role, "parentUuid": None, "sessionId": "s", "message": {"role": role, "content": words}} | flags

    lines = [
        {"type": "summary", "summary": "Seats"},
        line("user", "<command-name>/clear</command-name>\n  <command-args></command-args>"),
        line("user", "<system-reminder>It is Monday.</system-reminder>\nBook seat 4A"),
        line("assistant", "Booked."),
        line("user", "Find the free seats", isSidechain=True),
        line("assistant", "4A is free.", isSidechain=True),
        {"type": "queue-operation", "content": "And one for my dog"},
        line("user", "[Request interrupted by user]"),
    ]
    assert [(row.message, row.response) for row in read(ws, lines)] == [("Book seat 4A", "Booked.")]


def test_an_observation_is_a_result_only_after_a_call_in_words(ws):
    acts = {"role": "assistant", "content": 'Action: book_seat\nAction Input: {"seat": "4A"}'}
    seen = {"role": "user", "content": "Observation: Error: taken"}
    (row,) = read(ws, [{"messages": [ASK, acts, seen, ANSWER]}])
    assert [step.to_dict() for step in row.tools] == [
        {"tool": "book_seat", "arguments": {"seat": "4A"}, "result": "Error: taken", "error": True}
    ]
    assert len(read(ws, [{"messages": [ASK, ANSWER, seen]}])) == 2
