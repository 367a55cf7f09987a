"""Requests that hold only what is new, and tools' spans that are alone in their traces."""

import json
import sqlite3

import pytest

from tracegold.project import Project
from tracegold_miner.rows import Window
from tracegold_miner.sources import open_log, turns

TOOLS = [{"type": "function", "name": "refund", "parameters": {"type": "object"}}]


def chain(order):
    """One turn in the Responses API: a call that fails, a second try, and the answer."""
    calls = [
        {"type": "function_call", "call_id": f"{order}-{n}", "name": "refund", "arguments": {"order": order, "try": n}}
        for n in (1, 2)
    ]
    results = [
        [{"type": "function_call_output", "call_id": call["call_id"], "output": output}]
        for call, output in zip(calls, ("ERROR: busy", "ok"), strict=True)
    ]
    inputs = [[{"role": "user", "content": f"Refund order {order}"}], *results]
    outputs = [*calls, {"role": "assistant", "content": "Done"}]
    return [{"input": {"input": a, "tools": TOOLS}, "output": [b]} for a, b in zip(inputs, outputs, strict=True)]


def turn(order):
    return f"Refund order {order}", [("ERROR: busy", True), ("ok", False)], "Done"


def traced(requests, trace=None):
    return [
        {"id": str(n), "traceId": trace or f"t{n}", "type": "GENERATION", "startTime": 1930392000 + n, **request}
        for n, request in enumerate(requests)
    ]


def read(path, records=None, **settings):
    if records:
        path.write_text("".join(json.dumps(record) + "\n" for record in records))
    rows = open_log.Rows(Project.bare(), open_log.file_log(str(path), **settings), Window())
    found = [(row.message, [(step.result, step.error) for step in row.tools], row.response) for row in rows]
    return sorted(found), rows.unreadable


INTERLEAVED = [request for pair in zip(chain(1), chain(2), strict=True) for request in pair]
LOGS = {
    "rows": INTERLEAVED,
    "bare words as the input": [{**chain(1)[0], "input": {"input": "Refund order 1"}}, *INTERLEAVED[1:]],
    "a trace for each request": traced(INTERLEAVED),
    "newest first": traced(INTERLEAVED)[::-1],
    "one trace": traced(chain(1) + chain(2), "t"),
}


@pytest.mark.parametrize("name", LOGS)
def test_chained_requests_make_whole_turns(tmp_path, name):
    assert read(tmp_path / "log", LOGS[name]) == ([turn(1), turn(2)], 0)


def test_a_request_whose_turn_is_not_in_the_log_is_counted(tmp_path):
    assert read(tmp_path / "log", [*chain(1), chain(2)[2]]) == ([turn(1)], 1)


@pytest.mark.parametrize("direction", [1, -1])
def test_a_lone_tool_span_says_that_its_call_failed(tmp_path, direction):
    first, second, third = chain(1)
    run = {"type": "TOOL", "name": "refund", "input": {"order": 1, "try": 2}, "level": "ERROR"}
    [(_, results, _)], unreadable = read(tmp_path / "log", traced([first, second, run, third])[::direction])
    assert (results, unreadable) == ([("ERROR: busy", True), ("ok", True)], 0)


def test_a_turn_is_whole_where_a_long_file_would_be_cut(tmp_path, monkeypatch):
    monkeypatch.setattr(turns, "BLOCK_ROWS", 10)
    padded = [{**request, "padding": "x" * 20_000} for order in range(20) for request in chain(order)]
    assert read(tmp_path / "log", padded) == (sorted(map(turn, range(20))), 0)


def test_a_log_record_with_no_trace_is_counted(tmp_path):
    record = {"eventName": "gen_ai.user.message", "body": {"stringValue": "Hello"}}
    assert read(tmp_path / "log", [{"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}]) == ([], 1)


def test_a_sqlite_file_keeps_the_attributes_of_its_source(tmp_path):
    connection = sqlite3.connect(tmp_path / "log.db")
    connection.execute("CREATE TABLE spans (trace_id, span_id, attributes)")
    connection.execute("INSERT INTO spans VALUES ('t', 's', ?)", [json.dumps({"acme.q": "Where is it?"})])
    connection.commit()
    connection.close()
    assert read(tmp_path / "log.db", attributes={"message": "acme.q"}) == ([("Where is it?", [], None)], 0)


def test_the_requests_of_a_tool_loop_are_one_turn_in_a_table_too(tmp_path):
    connection = sqlite3.connect(tmp_path / "log.db")
    connection.execute("CREATE TABLE requests (input, output)")
    rows = [list(map(json.dumps, request.values())) for request in chain(1)]
    connection.executemany("INSERT INTO requests VALUES (?, ?)", rows)
    connection.commit()
    connection.close()
    assert read(tmp_path / "log.db") == ([turn(1)], 0)
    [(_, results, _)], _ = read(tmp_path / "log.db", failed_when="^ok")
    assert results[1] == ("ok", True)
