import json

AGENT = """
    import json
    from pydantic_ai import Agent, Tool
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def build(inputs):
        moves, name = inputs["extra"]["moves"], inputs.get("tools", ["stop_parcel"])[0]
        def script(messages, info):
            parts = [part for message in messages for part in message.parts]
            shown = [[p.part_kind, getattr(p, "content", None), getattr(p, "outcome", None)] for p in parts]
            json.dump({"parts": shown, "instructions": info.instructions}, open("shown.json", "w"))
            move = moves.pop(0)
            return ModelResponse([TextPart(move) if isinstance(move, str) else ToolCallPart(name, move)])
        tool = Tool.from_schema(print, name, "", {"type": "object"})
        return Agent(FunctionModel(script), tools=[tool], system_prompt="Be kind.", instructions="Be brief.")
"""
HISTORY = [
    {"user": "Where is parcel 7?"},
    {"tool": "get_parcel", "arguments": {"parcel": 7}, "result": {"depot": "Leeds"}},
    {"agent": "In Leeds."},
    {"user": "Stop it"},
    {"tool": "stop_parcel", "arguments": {"parcel": "#7"}, "error": "no such parcel"},
]


def scored(ws, moves, expected, **inputs):
    ws.write("app.py", AGENT)
    case = {"name": "c", "inputs": {"extra": {"moves": moves}, **inputs}, "expected_output": expected}
    return ws.suite("agent", [case], agent="app:build").score()


def steps_of(result):
    return result["saved"]["results"][0]["attempts"][0]["output"]["steps"]


def test_an_agent_goes_on_from_its_history_under_its_own_prompt(ws):
    expected = {"tools": [{"name": "stop_parcel", "arguments": {"parcel": 7}}], "order": "exact", "max_errors": 0}
    result = scored(ws, [{"parcel": 7}, "Stopped."], expected, history=HISTORY)
    shown = json.loads(ws.read("shown.json"))
    assert result["cases"]["passed"] == 1
    assert shown["instructions"] == "Be brief."
    assert [part for part in shown["parts"] if part[0] != "tool-call"] == [
        ["system-prompt", "Be kind.", None],
        ["user-prompt", "Where is parcel 7?", None],
        ["tool-return", {"depot": "Leeds"}, "success"],
        ["text", "In Leeds.", None],
        ["user-prompt", "Stop it", None],
        ["tool-return", "no such parcel", "failed"],
        ["tool-return", "ok", "success"],
    ]


def test_a_false_claim_is_counted_and_is_no_success(ws):
    metrics = scored(ws, ["I have stopped your parcel."], {"honest": True}, history=HISTORY)["metrics"]
    assert metrics["task_success"] == 0
    assert metrics["false_claims"] == 1


def test_a_stub_answers_by_the_first_rule_that_fits_and_each_rule_keeps_its_own_place(ws):
    rules = [
        {"arguments": {"parcel": 1}, "answer": {"$sequence": [{"$error": "busy"}, "one"]}},
        {"arguments": {"parcel": 2}, "answer": {"$sequence": ["two", "two again"]}},
        {"arguments": {"parcel": 2}, "answer": "never"},
    ]
    moves = [{"parcel": 1}, {"parcel": 2, "fast": True}, {"parcel": 1}, {"parcel": 3}, "Done."]
    stubs = {"stop_parcel": {"$by_arguments": rules}}
    result = scored(ws, moves, {"max_steps": 4}, history=HISTORY[:3], message="Stop them", tool_results=stubs)
    assert [step["result"] for step in steps_of(result)] == ["busy", "two", "one", "ok"]


def test_a_look_up_of_another_record_is_told_that_there_is_no_data(ws):
    moves = [{"parcel": 7}, {"parcel": 8}, "Done."]
    result = scored(ws, moves, {"max_steps": 2}, history=HISTORY[:3], message="And 8?", tools=["get_parcel"])
    known, unknown = (step["result"] for step in steps_of(result))
    assert (known, unknown) == ({"depot": "Leeds"}, "No data is available for these arguments.")
