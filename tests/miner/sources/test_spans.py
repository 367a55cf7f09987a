"""Where a span's content is found, and what is said of content that was not read."""

import json

import pytest

ASK, ANSWER, TOOL, ARGUMENTS, RESULT = "Is locker 9 free?", "It is free.", "find_locker", {"number": 9}, "vacant"
GIVEN = json.dumps(ARGUMENTS)
ASKED = [{"role": "user", "content": ASK}]
AGENT = {"openinference.span.kind": "AGENT", "input.value": ASK, "output.value": ANSWER}
RAN = {"gen_ai.tool.name": TOOL}


def pairs(attributes):
    return [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]


def span(number, attributes, **more):
    place = {"trace_id": "t", "span_id": f"s{number}", "parent_span_id": "s1" if number > 1 else None}
    return {**place, "start_time": f"2031-03-04T12:00:0{number}Z", "attributes": attributes, **more}


def event(name, **fields):
    return {"name": f"gen_ai.{name}", "attributes": fields}


def log(name, **body):
    record = {"traceId": "t", "spanId": "s1", "eventName": name, "body": {"kvlistValue": {"values": pairs(body)}}}
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": [record]}]}]}


def mlflow(number, kind, given, returned):
    parts = {"spanType": kind, "spanInputs": given, "spanOutputs": returned}
    return span(number, {f"mlflow.{key}": json.dumps(value) for key, value in parts.items()}, name=TOOL)


def run(identity, **parts):
    return {"id": identity, "trace_id": "1", "dotted_order": identity, **parts}


TOOL_SPAN = span(2, RAN | {"gen_ai.tool.call.arguments": GIVEN, "gen_ai.tool.call.result": RESULT})
EMPTY_CHAT = span(1, {"gen_ai.operation.name": "chat"})
LOG_EVENTS = [
    log("gen_ai.system.message", content="Be brief."),
    log("gen_ai.user.message", content=ASK),
    log("cache.miss", content="Nothing to do with a model"),
    log("gen_ai.choice", message=json.dumps({"content": ANSWER})),
]
POSTS = [
    run("1", run_type="chain", inputs={"messages": ASKED}),
    run("2", run_type="tool", name=TOOL, parent_run_id="1", inputs=ARGUMENTS),
]
PATCHES = [run("2", outputs={"output": RESULT}), run("1", outputs={"output": ANSWER})]
LOGS = {
    "span events": [
        span(1, {}, events=[event("user.message", content=ASK), event("choice", message=ANSWER)]),
        span(2, RAN, events=[event("tool.message", content=GIVEN), event("choice", message=RESULT)]),
    ],
    "log events after their span": [EMPTY_CHAT, TOOL_SPAN, *LOG_EVENTS],
    "log events before their span": [*LOG_EVENTS, EMPTY_CHAT, TOOL_SPAN],
    "attributes that name their content": [
        span(1, AGENT),
        span(2, RAN | {"acme.usage.input": "12", "acme.args": GIVEN, "acme.output": RESULT}),
    ],
    "requests with no span around them": [
        span(1, {"gen_ai.operation.name": "call_llm", "gen_ai.input.messages": ASKED, "gen_ai.output": "Let me see."}),
        TOOL_SPAN | {"parent_span_id": None},
        span(3, {"gen_ai.operation.name": "call_llm", "gen_ai.output": ANSWER}, parent_span_id=None),
    ],
    "args and kwargs": [
        span(1, AGENT),
        span(2, RAN | {"input.value": json.dumps({"args": [], "kwargs": ARGUMENTS}), "output.value": RESULT}),
    ],
    "MLflow": [
        {
            "info": {"trace_id": "tr-1"},
            "data": {"spans": [mlflow(1, "AGENT", {"question": ASK}, ANSWER), mlflow(2, "TOOL", ARGUMENTS, RESULT)]},
        }
    ],
    "posts and patches": [*POSTS, *PATCHES],
    "patches first": [*PATCHES, *POSTS],
    "a batch of posts and patches": [{"post": POSTS, "patch": PATCHES}],
    "the Agents SDK in Logfire": [
        span(
            1,
            {
                "gen_ai.request.model": "m",
                "raw_input": ASKED,
                "events": [*ASKED, {"role": "unknown", "content": "reasoning"}],
                "response": {"output": [{"role": "assistant", "content": ANSWER}]},
            },
        ),
        span(2, {"logfire.msg_template": "Function: {name}", "name": TOOL, "input": GIVEN, "output": RESULT}),
    ],
}


def exchange(done):
    (row,) = done.lines
    calls = [(call["name"], call.get("arguments"), call.get("result")) for call in row["tools"]]
    return row["message"], calls, row.get("response")


@pytest.mark.parametrize("name", LOGS)
def test_content_is_read_wherever_it_is_kept(ws, name):
    done = ws.run("peek", ws.jsonl("log", LOGS[name]), "--json")
    assert exchange(done) == (ASK, [(TOOL, ARGUMENTS, RESULT)], ANSWER)
    assert "warning" not in done.err


def test_unread_content_is_named_with_the_line_that_reads_it(ws):
    asked = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": ASKED, "acme.answer_text": ANSWER}
    ws.jsonl("log.jsonl", [span(1, asked), span(2, RAN | {"acme.sent": GIVEN, "acme.returned": RESULT})])
    lines = ["arguments: acme.sent", "result: acme.returned", "response: acme.answer_text"]
    said = " ".join(ws.run("peek", "log.jsonl").err.split())
    assert [line for line in lines if f"attributes: {{{line}}}" in said] == lines

    ws.write(
        "tracegold.yaml", f"sources:\n  log: {{kind: file, path: log.jsonl, attributes: {{{', '.join(lines)}}}}}\n"
    )
    done = ws.run("peek", "log", "--json")
    assert exchange(done) == (ASK, [(TOOL, ARGUMENTS, RESULT)], ANSWER)
    assert "warning" not in done.err


@pytest.mark.parametrize(
    "offer",
    [
        {"gen_ai.tool.definitions": [{"type": "tool", "name": "open_locker"}]},
        {"request": {"tool_choice": {"type": "tool", "name": "open_locker"}}},
        {"request": {"tools": [{"name": "open_locker", "parameters": {"type": "object"}}]}},
    ],
)
def test_a_tool_that_was_only_offered_is_no_unread_call(ws, offer):
    done = ws.run("peek", ws.jsonl("log", [span(1, AGENT | offer), TOOL_SPAN]), "--json")
    assert exchange(done) == (ASK, [(TOOL, ARGUMENTS, RESULT)], ANSWER)
    assert "warning" not in done.err
