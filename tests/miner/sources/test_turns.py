"""One exchange, in the many shapes in which logs keep it."""

import json

import pytest

from tracegold.project import Project
from tracegold_miner.rows import Window
from tracegold_miner.sources import open_log, turns
from tracegold_miner.sources.open_log import file_log

ASKED, ANSWER = "Is it raining in Oslo?", "No"
CALL = {"id": "c1", "type": "function", "function": {"name": "forecast", "arguments": "{}"}}
USER, CALLING = {"role": "user", "content": ASKED}, {"role": "assistant", "tool_calls": [CALL]}
RESULT, ANSWERING = {"role": "tool", "tool_call_id": "c1", "content": "dry"}, {"role": "assistant", "content": ANSWER}
EARLIER = [{"role": "user", "content": "Hello there"}, {"role": "assistant", "content": "Hi"}]
TURN = (ASKED, ["forecast"], ANSWER)


def read(tmp_path, content, **settings):
    path = tmp_path / "log"
    path.write_text(content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content))
    rows = open_log.Rows(Project.bare(), file_log(str(path), **settings), Window())
    found = [(row.message, [step.tool for step in row.tools], row.response) for row in rows]
    assert rows.unreadable == 0
    return found


def observation(kind, said, name="n", trace="t", **more):
    return {"id": name, "traceId": trace, "type": kind, "name": name, "startTime": "2031-03-04", "input": said, **more}


def span(name, attributes, trace="t"):
    listed = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{"traceId": trace, "spanId": name, "attributes": listed}]}]}]}


TOOL = observation("TOOL", {}, "forecast", parentObservationId="n")
VERCEL = {"toolCallId": "c1", "state": "output-available", "input": {}, "output": "dry"}
SHAPES = {
    "a question beside its history": [
        {"input": {"input": ASKED, "chat_history": EARLIER}, "output": ANSWER, "tools": ["forecast"]}
    ],
    "a column of calls beside the messages": [{"messages": [*EARLIER, USER, ANSWERING], "tool_calls": [CALL]}],
    "the message beside the whole conversation": [
        {"user_message": ASKED, "messages": [USER, CALLING, RESULT, ANSWERING]}
    ],
    "a prompt, the tools on offer, and a whole response": [
        {
            "prompt": ASKED,
            "tools": [{"type": "function", "function": {"name": "wipe", "description": "Wipes."}}],
            "response": {"choices": [{"message": {**ANSWERING, "tool_calls": [CALL]}}]},
        }
    ],
    "a request for each round of a tool loop": [
        {"messages": [USER], "response": CALLING},
        {"messages": [USER, CALLING, RESULT], "response": ANSWERING},
    ],
    "the same, newest first": [
        {"request": {"messages": [USER, CALLING, RESULT]}, "response": ANSWERING},
        {"request": {"messages": [USER]}, "response": CALLING},
    ],
    "a provider's own tool": [{"input": [USER], "output": [{"type": "forecast_call", "id": "1"}, ANSWERING]}],
    "pairs of an action and its result": [
        {"input": ASKED, "output": ANSWER, "intermediate_steps": [[{"tool": "forecast", "tool_input": {}}, "dry"]]}
    ],
    "a part that is named for its tool": [
        {"messages": [USER, {"role": "assistant", "parts": [{"type": "tool-forecast", **VERCEL}, {"text": ANSWER}]}]}
    ],
    "a request with no role": [
        {"request": {"contents": [{"parts": [{"text": ASKED}]}]}, "response": [CALLING, RESULT, ANSWERING]}
    ],
    "a session's events": [{"id": "s", "events": [{"content": each} for each in (USER, CALLING, RESULT, ANSWERING)]}],
    "a list of conversations": [{"conversations": [{"id": "a", "messages": [USER, CALLING, RESULT, ANSWERING]}]}],
    "a whole message in each row": [
        {"session_id": "s", "message": each} for each in (USER, CALLING, RESULT, ANSWERING)
    ],
    "a sender": f"sender,text,tools_used\nKit,{ASKED},\nbot,{ANSWER},forecast\n",
    "a role, newest first": f"role,content,tools,ts\nassistant,No,forecast,2031-03-05\nuser,{ASKED},,2031-03-04\n",
    "one time for a whole turn": [{**each, "ts": "2031-03-04"} for each in (ANSWERING, RESULT, USER, CALLING)],
    "an account's role": f"role,user_message,tools,answer\nagent,{ASKED},forecast,{ANSWER}\n",
    "objects as pandas prints them": f"input,output,tools\n\"[SystemMessage(content='Help'), HumanMessage(content="
    f"'{ASKED}')]\",{ANSWER},\"[{{'name': 'forecast'}}\n {{}}]\"\n",
    "a function's arguments": [
        observation("SPAN", {"args": ["s-1", ASKED], "kwargs": {"history": EARLIER}}, output=ANSWER),
        TOOL,
        observation("EMBEDDING", "Chapter three", trace="other"),
    ],
    "a question inside a prompt's template": [
        observation("SPAN", {"args": [ASKED], "kwargs": {}}, output=ANSWER),
        observation("GENERATION", [{**USER, "content": f"Context: none\nQ: {ASKED}"}], "g", parentObservationId="n"),
        TOOL,
    ],
    "a chain's span, among other traffic": [
        span(
            "a",
            {
                "openinference.span.kind": "CHAIN",
                "input.value": json.dumps({"messages": [*EARLIER, USER]}),
                "output.value": ANSWER,
                "llm.input_messages.0.message.role": "user",
                "llm.input_messages.0.message.content": "Hello there",
            },
        ),
        span("b", {"ai.toolCall.name": "forecast"}),
        *(span("c", {"http.route": "/health"}, trace) for trace in "uvw"),
    ],
    "a console exporter's spans": [
        {"context": {"trace_id": "t", "span_id": name}, "start_time": "2031-03-04", "events": [], "attributes": each}
        for name, each in (("a", {"input.value": ASKED, "output.value": ANSWER}), ("b", {"tool.name": "forecast"}))
    ],
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_shape_gives_the_same_turn(tmp_path, shape):
    assert read(tmp_path, SHAPES[shape]) == [TURN]


def test_two_users_who_ask_the_same_are_two_rows_even_if_call_ids_repeat(tmp_path):
    assert read(tmp_path, [{"messages": [USER, CALLING, RESULT], "response": ANSWERING}] * 2) == [TURN] * 2


def test_conversations_under_their_names(tmp_path):
    assert read(tmp_path, [{"store": {name: [USER, CALLING, RESULT, ANSWERING] for name in "ab"}}]) == [TURN] * 2


@pytest.mark.parametrize("step", [1, -1])
def test_turns_that_straddle_blocks_stay_whole_in_either_order(tmp_path, monkeypatch, step):
    monkeypatch.setattr(turns, "BLOCK_ROWS", 7)
    rows = [{**each, "ts": 1_900_000_000 + n} for n, each in enumerate([USER, CALLING, RESULT, ANSWERING] * 9)]
    assert read(tmp_path, rows[::step]) == [TURN] * 9


def test_a_mapped_message_column_keeps_its_roles_and_its_turns(tmp_path):
    said = f"who,words\nuser,{ASKED}\nassistant,{ANSWER}\n"
    assert read(tmp_path, said, fields={"message": "words", "role": "who"}) == [(ASKED, [], ANSWER)]
    stored = [{"transcript": [*EARLIER, USER, CALLING, RESULT, ANSWERING]}]
    assert read(tmp_path, stored, fields={"message": "transcript"}) == [("Hello there", [], "Hi"), TURN]


@pytest.mark.parametrize(
    "text",
    [
        " message  | tools \n----------+-------\n one     +| {a}\n two      | \n a | b, c | \n(2 rows)\n",
        "message\ttools\none\\ntwo\t{a}\na | b, c\t\\N\n",
    ],
)
def test_what_psql_prints_and_copies(tmp_path, text):
    assert read(tmp_path, text) == [("one\ntwo", ["a"], None), ("a | b, c", [], None)]


def test_times_in_two_columns_and_on_each_message(ws):
    ws.write("a.csv", "Date,Time,Message\n2031-03-04,10:30,hello\n")
    assert ws.peek("a.csv")[0]["time"] == "2031-03-04T10:30:00+00:00"
    ws.jsonl("b", [{"created_at": "2031-01-01", "messages": [*EARLIER, {**USER, "timestamp": "2031-03-04"}]}])
    assert [row["message"] for row in ws.peek("b", "--since", "2031-03-01")] == [ASKED]


def test_a_table_of_messages_is_windowed_and_limited_by_turns_and_init_keeps_its_roles(ws):
    sides = (("user", "23:59:58", 0), ("assistant", "00:00:03", 1))
    ws.log(
        {
            "created_at": f"2031-03-{day + late} {clock}",
            "role": role,
            "content": f"{role} {day}",
            "tools": "forecast" * late,
        }
        for day in range(10, 20, 2)
        for role, clock, late in sides
    )
    ws.run("init", "--database", "sqlite:///log.db")
    (row,) = ws.peek("--until", "2031-03-11")
    assert (row["message"], row["response"], len(row["tools"])) == ("user 10", "assistant 10", 1)
    ws.write("router.py", "def route(message):\n    return 'forecast'\n")
    ws.configure(
        routing={"router": "router:route", "categories": {"forecast": ["forecast"]}}, sanitise={"names": "list"}
    )
    assert ws.json("mine", "--limit", 4)["outcomes"]["agreed"] == 4
