"""One invented exchange, as each tool logs it."""

import json

import pytest

ASK, ANSWER, TOOL, ARGUMENTS = "Which platform for Hull?", "Platform two.", "find_platform", {"to": "Hull"}
RIGHT = [(ASK, [(TOOL, ARGUMENTS)], ANSWER)]
SECONDS, TIME = 1930392000, "2031-03-04T12:00:00Z"
ARGUMENTS_TEXT = json.dumps(ARGUMENTS)
CALL_PART = {"type": "tool_call", "id": "c1", "name": TOOL, "arguments": ARGUMENTS}
CHAT = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": json.dumps([{"role": "user", "parts": [{"type": "text", "content": ASK}]}]),
    "gen_ai.output.messages": json.dumps(
        [{"role": "assistant", "parts": [CALL_PART, {"type": "text", "content": ANSWER}]}]
    ),
}
RAN = {"gen_ai.tool.name": TOOL, "gen_ai.tool.call.id": "c1", "gen_ai.tool.call.arguments": ARGUMENTS_TEXT}
LISTED = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.content": ASK,
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": ANSWER,
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.name": TOOL,
    "llm.output_messages.0.message.tool_calls.0.tool_call.function.arguments": ARGUMENTS_TEXT,
}


def pairs(attributes, wrap=lambda value: {"stringValue": value}):
    return [{"key": key, "value": wrap(value)} for key, value in attributes.items()]


def span(number, attributes, parent=None, **more):
    place = {"traceId": "t1", "spanId": f"s{number}", "parentSpanId": f"s{parent}" if parent else ""}
    return {**place, "startTimeUnixNano": str((SECONDS + number) * 10**9), "attributes": pairs(attributes), **more}


def otlp(*spans):
    return [{"resourceSpans": [{"scopeSpans": [{"spans": list(spans)}]}]}]


def beeai_event(number, event, **more):
    kind = {"openinference.span.kind": "TOOL", "target": f"tool.custom.findplatform.{event}"}
    return span(number, {**kind, **more}, 1, name=f"tool.custom.findplatform.{event}-1")


def run(identity, kind, inputs, outputs, **more):
    times = {"start_time": f"2031-03-04T12:00:0{identity}", "session_id": "the-project"}
    return {"id": identity, "run_type": kind, "name": TOOL, "inputs": inputs, "outputs": outputs, **times, **more}


def lc(name, **kwargs):
    return {"lc": 1, "type": "constructor", "id": ["langchain", "schema", "messages", name], "kwargs": kwargs}


CALLING = lc("AIMessage", content="", tool_calls=[{"name": TOOL, "args": ARGUMENTS, "id": "c1"}])
RUNS = [
    run(
        "2",
        "llm",
        {"messages": [[lc("HumanMessage", content=ASK)]]},
        {"generations": [[{"text": "", "message": CALLING}]]},
    ),
    run("3", "tool", {"input": str(ARGUMENTS)}, {"output": {"content": "2", "tool_call_id": "c1", "type": "tool"}}),
    run("4", "llm", {}, {"generations": [[{"text": ANSWER, "message": lc("AIMessage", content=ANSWER)}]]}),
]
ROOT_RUN = run("1", "chain", {"question": ASK}, {"output": ANSWER})
GEMINI_CALL = {"id": "c1", "name": TOOL, "args": ARGUMENTS, "status": "success", "description": "Finds it"}
GEMINI_RESULT = [{"functionResponse": {"id": "c1", "name": TOOL, "response": {"output": "2"}}}]
GEMINI = [
    {"id": "m0", "timestamp": TIME, "type": "info", "content": "Signed in."},
    {"id": "m1", "timestamp": TIME, "type": "user", "content": [{"text": ASK}]},
    {
        "id": "m2",
        "timestamp": TIME,
        "type": "gemini",
        "content": "",
        "toolCalls": [GEMINI_CALL | {"result": GEMINI_RESULT}],
    },
    {"id": "m3", "timestamp": TIME, "type": "gemini", "content": ANSWER},
]
CODEX = [
    {
        "type": "message",
        "role": "user",
        "content": [{"type": "input_text", "text": "<environment_context>/app</environment_context>"}],
    },
    {"type": "message", "role": "user", "content": [{"type": "input_text", "text": ASK}]},
    {"type": "reasoning", "summary": []},
    {"type": "function_call", "name": TOOL, "arguments": ARGUMENTS_TEXT, "call_id": "c1"},
    {"type": "function_call_output", "call_id": "c1", "output": "2"},
    {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": ANSWER}]},
]
FROM_A_CHAT = f'Sender (untrusted metadata):\n```json\n{{"id": "7"}}\n```\n\n[Tue 2031-03-04 12:00 UTC] {ASK}'
OPENCLAW = [
    {"role": "user", "content": [{"type": "text", "text": FROM_A_CHAT}]},
    {"role": "assistant", "content": [{"type": "toolCall", "id": "c1", "name": TOOL, "arguments": ARGUMENTS}]},
    {"role": "toolResult", "toolCallId": "c1", "toolName": TOOL, "content": [{"type": "text", "text": "2"}]},
    {"role": "assistant", "content": [{"type": "text", "text": ANSWER}]},
]
ZIPKIN = [
    {"traceId": "t1", "id": "a", "name": "post /chat", "timestamp": SECONDS * 10**6, "duration": 9},
    {"traceId": "t1", "id": "b", "parentId": "a", "name": "chat", "timestamp": SECONDS * 10**6, "tags": CHAT},
]
LOGS = {
    "OpenInference": ("OTLP", otlp(span(1, LISTED))),
    "a chain under an empty span": (
        "OTLP",
        otlp(
            span(1, {}),
            span(2, {"openinference.span.kind": "CHAIN", "input.value": ASK}, 1),
            span(3, {"openinference.span.kind": "RETRIEVER", "input.value": "Hull"}, 1),
            span(4, LISTED | {"llm.input_messages.0.message.content": f"Be brief. {ASK}"}, 2),
        ),
    ),
    "BeeAI": (
        "OTLP",
        otlp(
            span(1, {"openinference.span.kind": "AGENT", "input.value": ASK, "output.value": ANSWER}),
            span(2, {"openinference.span.kind": "AGENT", "tool.name": TOOL}, 1),
            span(3, {"openinference.span.kind": "AGENT", "tool.name": TOOL, "tool.parameters": ARGUMENTS_TEXT}, 1),
            beeai_event(4, "start", **{"tool.parameters": ARGUMENTS_TEXT}),
            beeai_event(5, "success", **{"tool.parameters": ARGUMENTS_TEXT, "output.value": "2"}),
            beeai_event(6, "finish"),
        ),
    ),
    "a list of spans": ("lists of spans", [{"spans": [span(1, CHAT), span(2, RAN)]}]),
    "a trace with its spans": ("lists of spans", [{"trace_id": "t1", "spans": [{"span_id": "a", "attributes": CHAT}]}]),
    "a table with a column for each attribute": (
        "OpenTelemetry",
        [{"context.trace_id": "t1", "context.span_id": "a", **{f"attributes.{key}": it for key, it in CHAT.items()}}],
    ),
    "Langfuse's flat metadata": (
        "Langfuse",
        [
            {
                "traceId": "t1",
                "id": name,
                "type": "SPAN",
                "startTime": TIME,
                "metadata": {f"attributes.{k}": v for k, v in each.items()},
            }
            for name, each in (("a", CHAT), ("b", RAN))
        ],
    ),
    "Jaeger": (
        "Jaeger",
        [
            {
                "data": [
                    {
                        "traceID": "t1",
                        "processes": {"p1": {"serviceName": "app"}},
                        "spans": [
                            {
                                "spanID": name,
                                "operationName": "x",
                                "startTime": SECONDS * 10**6,
                                "tags": pairs(each, str),
                            }
                            for name, each in (("a", CHAT), ("b", RAN))
                        ],
                    }
                ]
            }
        ],
    ),
    "Zipkin": ("Zipkin", [ZIPKIN]),
    "Zipkin's list of traces": ("Zipkin", [[ZIPKIN]]),
    "LangSmith": ("LangSmith", [*({**each, "trace_id": "1", "parent_run_id": "1"} for each in RUNS), ROOT_RUN]),
    "LangSmith, nested": ("LangSmith", [{**ROOT_RUN, "child_runs": RUNS}]),
    "ShareGPT": (
        "chat messages",
        [
            {
                "tools": json.dumps([{"name": "unused", "description": "On offer", "parameters": {"properties": {}}}]),
                "conversations": [
                    {"from": "human", "value": ASK},
                    {"from": "function_call", "value": json.dumps({"name": TOOL, "arguments": ARGUMENTS})},
                    {"from": "observation", "value": "2"},
                    {"from": "gpt", "value": ANSWER},
                ],
            }
        ],
    ),
    "ShareGPT with tags": (
        "chat messages",
        [
            {
                "conversations": [
                    {"from": "human", "value": ASK},
                    {
                        "from": "gpt",
                        "value": f"<tool_call>\n{json.dumps({'name': TOOL, 'arguments': ARGUMENTS})}\n</tool_call>",
                    },
                    {"from": "tool", "value": "2"},
                    {"from": "gpt", "value": ANSWER},
                ]
            }
        ],
    ),
    "ATIF": (
        "ATIF",
        [
            {
                "schema_version": "ATIF-v1.4",
                "session_id": "s1",
                "steps": [
                    {"step_id": 1, "source": "user", "message": ASK},
                    {
                        "step_id": 2,
                        "source": "agent",
                        "message": "",
                        "tool_calls": [{"tool_call_id": "c1", "function_name": TOOL, "arguments": ARGUMENTS}],
                        "observation": {"results": [{"source_call_id": "c1", "content": "2"}]},
                    },
                    {"step_id": 3, "source": "agent", "message": ANSWER},
                ],
            }
        ],
    ),
    "Gemini CLI": ("Gemini CLI", [{"sessionId": "s1", "projectHash": "h", "messages": GEMINI}]),
    "Gemini CLI, by lines": (
        "Gemini CLI",
        [
            {"sessionId": "s1", "projectHash": "h"},
            *GEMINI[:2],
            GEMINI[2] | {"toolCalls": [GEMINI_CALL]},
            {"$set": {"lastUpdated": TIME}},
            *GEMINI[2:],
        ],
    ),
    "Codex": (
        "Codex",
        [
            {"timestamp": TIME, "type": "session_meta", "payload": {"id": "s1"}},
            {"timestamp": TIME, "type": "event_msg", "payload": {"type": "user_message", "message": ASK}},
            *({"timestamp": TIME, "type": "response_item", "payload": each} for each in CODEX),
        ],
    ),
    "Codex, with bare items": (
        "Codex",
        [{"id": "s1", "timestamp": TIME, "instructions": None}, {"record_type": "state"}, *CODEX],
    ),
    "OpenClaw": (
        "OpenClaw",
        [
            {"type": "session", "version": 3, "id": "s1", "timestamp": TIME, "cwd": "/app"},
            {"type": "model_change", "id": "e", "parentId": None, "timestamp": TIME},
            *(
                {"type": "message", "id": f"e{n}", "parentId": "e", "timestamp": TIME, "message": it}
                for n, it in enumerate(OPENCLAW)
            ),
        ],
    ),
}


def brief(rows):
    return [(row["message"], [(it["name"], it["arguments"]) for it in row["tools"]], row["response"]) for row in rows]


@pytest.mark.parametrize("name", LOGS)
def test_each_gives_the_exchange_once_and_is_named(ws, name):
    called, records = LOGS[name]
    ws.jsonl("log", records)
    done = ws.run("peek", "log", "--json")
    assert brief(done.lines) == RIGHT
    assert f"Read as {called}" in done.err
    assert "warning" not in done.err
    assert not done.lines[0].get("lost_call")


@pytest.mark.parametrize("name", [name for name, (_, records) in LOGS.items() if len(records) == 1])
def test_saved_by_a_windows_editor(ws, name):
    ws.write("log", json.dumps(LOGS[name][1][0], indent=2).replace("\n", "\r\n").encode("utf-16"))
    assert brief(ws.peek("log")) == RIGHT


EVENTS = [
    {"event": "action", "name": "action_listen"},
    {"event": "user", "text": ASK, "parse_data": {"intent": {"name": "trains", "confidence": 0.8}}},
    {"event": "action", "name": "action_find_platform"},
    {"event": "slot", "name": "to", "value": "Hull"},
    {"event": "action", "name": "utter_platform"},
    {"event": "bot", "text": ANSWER},
]
EVENTS = [each | {"timestamp": SECONDS + n / 10} for n, each in enumerate(EVENTS)]


@pytest.mark.parametrize(
    "records",
    [
        [{"sender_id": "s1", "events": EVENTS}],
        [{"sender_id": "s1", **each} for each in EVENTS],
        [{"sender_id": "s1", "type_name": each["event"], "data": json.dumps(each)} for each in EVENTS],
    ],
)
def test_rasa(ws, records):
    (row,) = ws.peek(ws.jsonl("log", records))
    assert brief([row]) == [(ASK, [("action_find_platform", {})], ANSWER)]
    assert (row["conversation"], row["route"], row["confidence"]) == ("s1", ["trains"], 0.8)


@pytest.mark.parametrize(
    "media",
    [
        {"type": "blob", "modality": "audio", "content": "UklGRg=="},
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,iVBORw0K"}},
        {"type": "input_audio", "input_audio": {"data": "UklGRg=="}},
        {"inline_data": {"mime_type": "image/png", "data": "iVBORw0K"}},
    ],
)
def test_a_picture_or_a_sound_beside_the_words(ws, media):
    parts = [media, {"type": "text", "text": ASK}]
    ws.jsonl("log", [{"messages": [{"role": "user", "content": json.dumps(parts)}]}, {"message": json.dumps(parts)}])
    assert [row["message"] for row in ws.peek("log")] == [ASK, ASK]


def test_two_calls_that_share_an_id_keep_their_own_results(ws):
    other = CALL_PART | {"arguments": {"to": "York"}}
    asked = {"role": "user", "parts": [{"type": "text", "content": ASK}]}
    results = [
        {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c1", "result": it}]}
        for it in ("2", "Error: shut")
    ]
    calls = {"role": "assistant", "parts": [CALL_PART, other]}
    first = CHAT | {"gen_ai.output.messages": json.dumps([calls])}
    second = CHAT | {"gen_ai.input.messages": json.dumps([asked, calls, *results]), "gen_ai.output.messages": "Done."}
    assert steps(ws, otlp(span(1, first), span(2, second))) == [["Hull", True, False], ["York", True, True]]


def steps(ws, records):
    ws.jsonl("log", records)
    return json.loads(
        ws.python("""
        import json
        from tracegold.project import Project
        from tracegold_miner import Window
        from tracegold_miner.sources import open_log
        (row,) = open_log.Rows(Project.bare(), open_log.file_log("log"), Window())
        print(json.dumps([[step.arguments["to"], step.executed, step.error] for step in row.tools]))
    """)
    )


def test_a_graph_interrupt_is_a_wait_and_no_error(ws):
    event = {"name": "exception", "attributes": pairs({"exception.type": "langgraph.errors.GraphInterrupt"})}
    waiting = span(2, RAN, status={"code": 2}, events=[event])
    assert steps(ws, otlp(span(1, CHAT), waiting)) == [["Hull", False, False]]
    assert steps(ws, otlp(span(1, CHAT), waiting, span(3, RAN))) == [["Hull", True, False]]


def test_dropped_attributes_leave_the_trajectory_unknown(ws):
    cut = span(2, LISTED | {"llm.input_messages.0.message.content": "an earlier turn"}, 1, droppedAttributesCount=9)
    assert "dropped attributes" in ws.error("peek", ws.jsonl("log", otlp(cut)))
    (row,) = ws.peek(ws.jsonl("log", otlp(span(1, {"openinference.span.kind": "CHAIN", "input.value": ASK}), cut)))
    assert (row["message"], row["lost_call"]) == (ASK, True)


@pytest.mark.parametrize("marker", ["redacted-by-litellm", "[Scrubbed due to 'session']", "__REDACTED__", "<masked>"])
def test_a_placeholder_is_no_message_and_no_id(ws, marker):
    ws.jsonl("log", [{"id": marker, "session_id": marker, "message": text} for text in (ASK, ASK, marker)])
    assert [(row["id"], row["conversation"]) for row in ws.peek("log")] == [("log:1", None), ("log:2", None)]


ASKED = {"role": "user", "content": ASK}


@pytest.mark.parametrize(
    ("record", "path", "what"),
    [
        ({"message": ASK, "debug": {"steps": [{"tool": TOOL, "args": ARGUMENTS}]}}, "debug.steps[]", "tool calls"),
        ({"message": ASK, "meta": json.dumps({"invoked_tools": [TOOL]})}, "meta.invoked_tools", "tool calls"),
        ({"message": ASK, "reply": f"<functioncall> {TOOL}"}, "reply", "tool calls"),
        (
            {"messages": [ASKED, {"role": "assistant", "content": "", "did": [CALL_PART]}]},
            "messages[].did[]",
            "tool calls",
        ),
        ({"messages": [ASKED, {"role": "concierge", "content": ANSWER}]}, "messages[].role", "second speaker"),
        ({"text": ANSWER, "is_bot": True}, "is_bot", "second speaker"),
        (otlp(span(1, CHAT | {"app.tool_calls": '["book_seat"]'}))[0], "attributes.app.tool_calls", "tool calls"),
    ],
)
def test_what_was_passed_over_is_named(ws, record, path, what):
    ws.routed().jsonl("log", [record])
    for command in (["peek", "log"], ["mine", "--source", "log"]):
        done = ws.run(*command)
        (warning,) = (line for line in (done.out + done.err).split("\n") if f"`{path}` holds" in line)
        assert what in warning


def test_a_column_of_a_table_that_was_passed_over(ws):
    ws.routed([{"user_message": ASK, "agent_actions_used": TOOL}])
    assert "`agent_actions_used` holds" in ws.run("peek").err
    done = ws.run("peek", "--map", "tools=agent_actions_used")
    assert "warning" not in done.err
    assert "tools        from agent_actions_used" in done.err


def test_a_large_folder_of_day_first_files(ws):
    for day in (1, 2, 13):
        ws.write(f"logs/{day:02}.csv", "date;message\n" + f"{day:02}/03/2031 10:00;{'word ' * 40}\n" * 2100)
    assert {row["time"][:10] for row in ws.peek("logs")} == {"2031-03-01", "2031-03-02", "2031-03-13"}


def test_an_accent_far_into_one_long_line(ws):
    ws.write("log", json.dumps([{"message": "word " * 2000}, {"message": "a café for £5"}], ensure_ascii=False))
    assert ws.peek("log")[1]["message"] == "a café for £5"
