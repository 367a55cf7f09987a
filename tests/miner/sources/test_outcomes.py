"""A call's arguments, result and failure are read wherever the log keeps them."""

import json

import pytest
from pydantic_ai import Agent, ToolReturn
from pydantic_ai import messages as pai
from pydantic_ai.models.test import TestModel

from tracegold.project import Project
from tracegold_miner.rows import Window
from tracegold_miner.sources.open_log import Rows, file_log

ASKED, ANSWER, WHY = "Move my booking to Friday", "Friday is full.", "no tables left"
USER, ANSWERING = {"role": "user", "content": ASKED}, {"role": "assistant", "content": ANSWER}
ARGUMENTS = {"day": "Friday"}
CALL = {"id": "c1", "name": "move_booking", "arguments": ARGUMENTS}
CALLING = {"role": "assistant", "tool_calls": [CALL]}
FAILURE = {"success": False, "message": WHY}


def read(tmp_path, content):
    path = tmp_path / "log"
    path.write_text(content if isinstance(content, str) else "".join(json.dumps(row) + "\n" for row in content))
    rows = Rows(Project.bare(), file_log(str(path)), Window())
    found = list(rows)
    assert rows.verdict() == []
    return found


def chat(*messages):
    return [{"messages": [USER, *messages, ANSWERING]}]


def result(content, **more):
    return {"role": "tool", "tool_call_id": "c1", "content": content, **more}


def trace(attributes=None, **more):
    said = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": [USER], "gen_ai.output.messages": [ANSWERING]}
    ran = {"gen_ai.tool.name": "move_booking", "gen_ai.tool.call.arguments": ARGUMENTS, **(attributes or {})}
    return [
        {"trace_id": "t", "span_id": "a", "attributes": said},
        {"trace_id": "t", "span_id": "b", "attributes": ran, **more},
    ]


HOSTED = {**CALL, "type": "mcp_call", "output": None, "error": WHY}
VERCEL = {"type": "tool-result", "toolCallId": "c1", "output": {"type": "error-text", "value": WHY}}
FAILED = {
    "on a provider's own call": chat(HOSTED),
    "the same, an item to a line": [USER, HOSTED, ANSWERING],
    "on the call": chat({"role": "assistant", "tool_calls": [{**CALL, "result": FAILURE}]}),
    "on the call and after it": chat(
        {"role": "assistant", "tool_calls": [{**CALL, "result": FAILURE}]}, result(FAILURE)
    ),
    "in a row's list of calls": [{"message": ASKED, "response": ANSWER, "tools": [{**CALL, "tool_output": FAILURE}]}],
    "in columns": "user_message\ttool_name\ttool_args\ttool_result\tresponse\n"
    f"{ASKED}\tmove_booking\t{json.dumps(ARGUMENTS)}\tError: {WHY}\t{ANSWER}\n",
    "in the columns of a tool's row, with PostgreSQL's flag": "role\tcontent\ttool_name\ttool_args\tis_error\n"
    f"user\t{ASKED}\t\t\tf\ntool\t{WHY}\tmove_booking\t{json.dumps(ARGUMENTS)}\tt\nassistant\t{ANSWER}\t\t\tf\n",
    "in Vercel's wrapping": chat(CALLING, {"role": "tool", "content": [VERCEL]}),
    "beside a picture": chat(CALLING, result([{"type": "text", "text": f"Error: {WHY}"}, {"type": "image"}])),
    "as a type of error": chat(CALLING, result({"type": "web_search_tool_result_error", "error_code": WHY})),
    "as a shell's exit code": chat(CALLING, result([{"stdout": "", "stderr": WHY, "outcome": {"exit_code": 1}}])),
    "as a span's status in lower case": trace(status={"code": "error", "message": WHY}),
    "as a span's status in a table": trace(status_code="2", status_message=WHY),
    "as a span's error": trace(error=WHY),
    "as OpenTelemetry's attribute": trace({"error.type": WHY}),
    "as Langfuse's attributes": trace(
        {"langfuse.observation.level": "ERROR", "langfuse.observation.status_message": WHY}
    ),
}


@pytest.mark.parametrize("where", FAILED)
def test_a_failure_is_read(tmp_path, where):
    [row] = read(tmp_path, FAILED[where])
    [step] = row.tools
    assert (row.message, row.response, row.lost_call) == (ASKED, ANSWER, False)
    assert (step.tool, step.arguments, step.error) == ("move_booking", ARGUMENTS, True)
    assert WHY in str(step.result)


@pytest.mark.parametrize("record", [{"role": "user", "name": "Ann"}, {"type": "customer", "name": "Ann"}])
def test_a_record_that_a_tool_returned_is_no_speaker(tmp_path, record):
    [row] = read(tmp_path, chat(CALLING, result(record)))
    assert (row.tools[0].result, row.tools[0].error, row.response) == (record, False, ANSWER)


def test_a_call_that_was_denied_did_not_run(tmp_path):
    part = {"type": "tool-move_booking", "toolCallId": "c1", "state": "output-denied", "input": ARGUMENTS}
    [row] = read(tmp_path, chat({"role": "assistant", "parts": [part]}))
    assert [(step.executed, step.error) for step in row.tools] == [(False, False)]


@pytest.mark.parametrize(
    ("message", "answer"),
    [
        ({"content": None, "refusal": ANSWER}, ANSWER),
        ({"content": f"<think>I could say that it is moved.</think>\n{ANSWER}"}, ANSWER),
        ({"content": {"moved": False}}, '{"moved": false}'),
    ],
)
def test_the_answer_is_what_the_user_was_told(tmp_path, message, answer):
    [row] = read(tmp_path, [{"messages": [USER, {"role": "assistant", **message}]}])
    assert row.response == answer


def test_pydantic_ai_gives_its_prompt_and_its_structured_answer_and_a_retry_is_no_turn(tmp_path):
    history = [
        pai.ModelRequest([pai.SystemPromptPart("Be brief."), pai.UserPromptPart(ASKED)], instructions="Book tables."),
        pai.ModelResponse([pai.TextPart("Hm.")]),
        pai.ModelRequest(
            [pai.RetryFeedbackPart("Use the tool.", retry=pai.RetryInfo(cause="model_retry"))],
            instructions="Book tables.",
        ),
        pai.ModelResponse([pai.ToolCallPart("final_result", {"moved": False}, "c1")]),
        pai.ModelRequest([pai.ToolReturnPart("final_result", "Final result processed.", "c1")]),
    ]
    [row] = read(tmp_path, [{"messages": pai.ModelMessagesTypeAdapter.dump_python(history, mode="json")}])
    assert (row.message, row.tools, row.response) == (ASKED, (), '{"moved": false}')
    assert row.setup.instructions == "Be brief.\n\nBook tables."


def test_a_validators_feedback_in_the_users_role_is_no_turn(tmp_path):
    feedback = "Your previous response failed validation:\n<pyai:retry_feedback>\nSay more\n</pyai:retry_feedback>"
    [row] = read(tmp_path, chat({"role": "assistant", "content": "No."}, {"role": "user", "content": feedback}))
    assert (row.message, row.response) == (ASKED, ANSWER)


@pytest.mark.parametrize("order", [1, -1])
def test_a_conversation_that_is_saved_after_each_turn_gives_each_turn_once(tmp_path, order):
    history = [USER, ANSWERING, {"role": "user", "content": "Saturday?"}, ANSWERING, USER, ANSWERING]
    rows = read(tmp_path, [{"session_id": "s", "messages": history[:end]} for end in (2, 4, 6)][::order])
    assert [(row.conversation, row.message) for row in rows] == [("s", ASKED), ("s", "Saturday?"), ("s", ASKED)]
    assert rows[1].previous.message == ASKED


def outline(rows):
    return [(row.message, [(step.tool, step.result, step.error) for step in row.tools], row.response) for row in rows]


MOVED = {"role": "tool", "tool_call_id": "c1", "content": "moved"}
GROWING = [USER, CALLING, MOVED, ANSWERING, {"role": "user", "content": "Saturday?"}]
GROWING += [{"role": "assistant", "content": "Let me see."}, CALLING, MOVED, ANSWERING]
RECORDS = {
    "a session id": lambda messages: {"session_id": "s", "messages": messages},
    "a row id": lambda messages: {"id": len(messages), "messages": messages},
    "no id": lambda messages: {"messages": messages},
    "a bare list": lambda messages: messages,
}


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("kind", RECORDS)
def test_a_conversation_that_is_saved_after_each_message_reads_as_its_last_record(tmp_path, kind, order):
    rows = read(tmp_path, [RECORDS[kind](GROWING[:end]) for end in range(1, len(GROWING) + 1)][::order])
    assert outline(rows) == [(said, [("move_booking", "moved", False)], ANSWER) for said in (ASKED, "Saturday?")]
    assert rows[0].conversation == rows[1].conversation


def test_conversations_that_only_open_alike_are_all_read(tmp_path):
    short, long = [USER, ANSWERING], [USER, ANSWERING, {"role": "user", "content": "Saturday?"}, ANSWERING]
    assert len(read(tmp_path, [{"messages": each} for each in (short, short, long, short)])) == 5
    assert len(read(tmp_path, [{"user_id": "a", "messages": short}, {"user_id": "b", "messages": long}])) == 3


def chunk(**delta):
    return {"object": "chat.completion.chunk", "choices": [{"index": 0, "delta": delta}]}


def event(index, **delta):
    return {"type": "content_block_delta", "index": index, "delta": delta}


WORDS, PIECES = (ANSWER[:5], ANSWER[5:]), ('{"day": "Fr', 'iday"}')
CHUNKS = [
    *(chunk(content=each) for each in WORDS),
    chunk(tool_calls=[{"index": 0, "id": "c1", "function": {"name": "move_booking", "arguments": ""}}]),
    *(chunk(tool_calls=[{"index": 0, "id": None, "function": {"name": None, "arguments": each}}]) for each in PIECES),
    {"choices": [], "usage": {"total_tokens": 9}},
]
STREAMS = {
    "OpenAI": CHUNKS,
    "server-sent events": "".join(f"data: {json.dumps(each)}\n\n" for each in CHUNKS) + "data: [DONE]\n\n",
    "OpenAI's Responses": [
        {"type": "response.output_text.delta", "delta": ANSWER},
        {"type": "response.output_item.done", "item": ANSWERING},
        {"type": "response.output_item.done", "item": {"type": "function_call", **CALL}},
    ],
    "Anthropic": [
        {"type": "message_start", "message": {"role": "assistant", "content": []}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
        *(event(0, type="text_delta", text=each) for each in WORDS),
        {
            "type": "content_block_start",
            "index": 1,
            "content_block": {"type": "tool_use", "id": "c1", "name": "move_booking", "input": {}},
        },
        *(event(1, type="input_json_delta", partial_json=each) for each in PIECES),
    ],
    "Gemini": [
        {"candidates": [{"content": {"role": "model", "parts": [part]}}]}
        for part in (*({"text": each} for each in WORDS), {"functionCall": CALL})
    ],
}


@pytest.mark.parametrize("vendor", STREAMS)
@pytest.mark.parametrize("asked", [{"prompt": ASKED}, {"messages": [USER]}])
def test_a_streamed_response_is_put_together(tmp_path, vendor, asked):
    [row] = read(tmp_path, [asked | {"response": STREAMS[vendor]}])
    assert (row.response, [(step.tool, step.arguments) for step in row.tools]) == (ANSWER, [(CALL["name"], ARGUMENTS)])


@pytest.mark.parametrize("left_out", [set(), {"run_id"}])
def test_what_a_pydantic_ai_tool_adds_for_the_model_is_no_turn(tmp_path, left_out):
    def look():
        return ToolReturn("seen", content="Here is the plan of the room.")

    agent = Agent(TestModel(custom_output_text=ANSWER), tools=[look])
    run = agent.run_sync("Saturday?", message_history=agent.run_sync(ASKED).all_messages())
    messages = [{key: each[key] for key in each.keys() - left_out} for each in json.loads(run.all_messages_json())]
    rows = read(tmp_path, [{"messages": messages}])
    assert outline(rows) == [(ASKED, [("look", "seen", False)], ANSWER), ("Saturday?", [], ANSWER)]


@pytest.mark.parametrize("outcome", ["OUTCOME_OK", "OUTCOME_FAILED"])
def test_code_that_gemini_ran_is_a_call(tmp_path, outcome):
    ran = [{"executableCode": {"code": "print(4)"}}, {"codeExecutionResult": {"outcome": outcome, "output": "four"}}]
    rows = read(tmp_path, [{"contents": [USER, {"role": "model", "parts": [*ran, {"text": ANSWER}]}]}])
    assert outline(rows) == [(ASKED, [("code_execution", "four", outcome != "OUTCOME_OK")], ANSWER)]


def test_coheres_results_are_read_from_its_history_and_from_its_reply(tmp_path):
    call = {"name": "move_booking", "parameters": ARGUMENTS}
    history = [
        {"role": "USER", "message": ASKED},
        {"role": "CHATBOT", "message": "", "tool_calls": [call]},
        {"role": "TOOL", "tool_results": [{"call": call, "outputs": [FAILURE]}]},
        {"role": "CHATBOT", "message": ANSWER},
    ]
    reply = {"text": ANSWER, "generation_id": "g", "chat_history": history}
    request = {"message": "", "chat_history": history[:2], "tool_results": history[2]["tool_results"]}
    for record in ({"chat_history": history}, reply, {"request": request, "response": reply}):
        assert outline(read(tmp_path, [record])) == [(ASKED, [("move_booking", FAILURE, True)], ANSWER)]
