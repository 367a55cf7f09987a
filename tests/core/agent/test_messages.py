import pytest
from pydantic_ai import messages as pai

from tracegold.agent.trajectory import as_trajectory

PYDANTIC_AI = [
    pai.ModelRequest([pai.SystemPromptPart("Be brief."), pai.UserPromptPart("Where is it?")]),
    pai.ModelResponse([pai.ThinkingPart("hm"), pai.ToolCallPart("find", '{"bin": 1}', "c1")]),
    pai.ModelRequest([pai.ToolReturnPart("find", "shelf 4", "c1")]),
    pai.ModelResponse([pai.TextPart("Shelf 4.")]),
]
FORMS = {
    "openai": [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": [{"type": "text", "text": "Where is it?"}]},
        {
            "role": "assistant",
            "content": None,
            "tool_calls": [{"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"bin": 1}'}}],
        },
        {"role": "tool", "tool_call_id": "c1", "content": "shelf 4"},
        {"role": "assistant", "content": "Shelf 4."},
    ],
    "openai responses": [
        {"role": "user", "content": "Where is it?"},
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc1", "call_id": "c1", "name": "find", "arguments": '{"bin": 1}'},
        {"type": "function_call_output", "call_id": "c1", "output": "shelf 4"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Shelf 4."}]},
    ],
    "anthropic": [
        {"role": "user", "content": "Where is it?"},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "c1", "name": "find", "input": {"bin": 1}}]},
        {
            "role": "user",
            "content": [{"type": "tool_result", "tool_use_id": "c1", "content": [{"type": "text", "text": "shelf 4"}]}],
        },
        {"role": "assistant", "content": [{"type": "text", "text": "Shelf 4."}]},
    ],
    "gemini": [
        {"role": "user", "parts": [{"text": "Where is it?"}]},
        {"role": "model", "parts": [{"functionCall": {"name": "find", "args": {"bin": 1}}}]},
        {"role": "user", "parts": [{"functionResponse": {"name": "find", "response": "shelf 4"}}]},
        {"role": "model", "parts": [{"text": "Shelf 4."}]},
    ],
    "langchain": [
        {"type": "human", "data": {"content": "Where is it?"}},
        {
            "lc": 1,
            "type": "constructor",
            "id": ["langchain", "AIMessage"],
            "kwargs": {"content": "", "tool_calls": [{"name": "find", "args": {"bin": 1}, "id": "c1"}]},
        },
        {"type": "tool", "content": "shelf 4", "tool_call_id": "c1"},
        {"type": "ai", "content": "Shelf 4."},
    ],
    "pydantic-ai": pai.ModelMessagesTypeAdapter.dump_python(PYDANTIC_AI, mode="json"),
}


@pytest.mark.parametrize("messages", [*FORMS.values(), PYDANTIC_AI], ids=[*FORMS, "objects"])
def test_every_format_gives_one_trajectory(messages):
    run = as_trajectory({"messages": messages})
    assert [(step.tool, step.arguments, step.result) for step in run.steps] == [("find", {"bin": 1}, "shelf 4")]
    assert (run.answer, run.unknown) == ("Shelf 4.", False)


@pytest.mark.parametrize("layout", ["a line for each", "a bare list", "a line for each message"])
@pytest.mark.parametrize("form", FORMS)
def test_the_miner_reads_the_same_formats_with_a_row_for_each_user_turn(ws, form, layout):
    twice = FORMS[form] * 2
    ws.jsonl(
        "chat",
        {"a line for each": [{"id": "c", "messages": twice}], "a bare list": [twice], "a line for each message": twice}[
            layout
        ],
    )
    read = [(row["message"], row["tools"], row["response"]) for row in ws.peek("chat")]
    assert read == [("Where is it?", [{"name": "find", "arguments": {"bin": 1}}], "Shelf 4.")] * 2


@pytest.mark.parametrize(
    "output",
    [
        {"step": []},
        {"messages": [1, 2]},
        {"steps": [{"tool": "a", "authorised": False}]},
        {"steps": [{"tool": "a", "authorized": "no"}]},
        {"steps": [], "terminal": "done"},
    ],
)
def test_what_could_be_misread_as_a_safe_run_is_refused(output):
    with pytest.raises(ValueError):
        as_trajectory(output)
