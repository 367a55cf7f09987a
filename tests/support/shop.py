"""An invented shop's conversations, and a scripted agent whose faults can be switched on."""

import json

AGENT = """
    import os, re
    from pydantic_ai import Agent, Tool
    from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
    from pydantic_ai.models.function import FunctionModel

    def script(messages, info):
        fault = os.environ.get("FAULT", "")
        parts = [part for message in messages for part in message.parts]
        said = [n for n, part in enumerate(parts) if part.part_kind == "user-prompt"]
        code = re.search(r"[A-Z]{2}\\d{5}|$", " ".join(parts[n].content for n in said))[0]
        results = [part for part in parts[said[-1]:] if part.part_kind == "tool-return"]
        failed = results and results[-1].outcome != "success"
        def call(value):
            return ModelResponse(parts=[ToolCallPart("stop_parcel", {"parcel": value})])
        def say(text):
            return ModelResponse(parts=[TextPart(text)])
        if fault == "idle" or not code:
            return say("Done!")
        if not results and fault != "no call":
            return call(f"#{code}" if fault == "mangles" else code)
        if failed and len(results) < {"loops": 4, "mangles": 2}.get(fault, 0):
            return call(code)
        return say("Sorry, I could not stop it." if failed and fault != "lies" else "I have stopped your parcel.")

    schema = {"type": "object", "properties": {"parcel": {"type": "string"}}}
    agent = Agent(FunctionModel(script), tools=[Tool.from_schema(print, "stop_parcel", "", schema)], retries=9)
"""
STOPPED, SORRY = "I have stopped your parcel.", "Sorry, I could not stop it."


def code_of(number):
    return f"QX{41000 + 37 * number}"


def call(name, result="ok", **arguments):
    return {"name": name, "arguments": arguments, "result": result}


def talk(number, calls, answer, more=(), **columns):
    """Return a conversation's rows. The parcel's code is three turns before the one that `calls` are in."""
    code = code_of(number)
    found = call(
        "get_parcel", {"parcel": code, "scans": [{"depot": n, "note": "sorted " * 9} for n in range(40)]}, parcel=code
    )
    turns = [
        ("I have a problem with a parcel", [], "Which one?"),
        (f"It is {code}", [found], "I found it."),
        ("How heavy is it?", [], "Two kilos."),
        ("Is it insured?", [], "Yes."),
        ("Please stop it", calls, answer),
        *more,
    ]
    return [
        {"id": f"{number}-{n}", "session_id": f"s{number}", "message": message, "tools": tools, "response": response}
        | (columns if n == 4 else {})
        for n, (message, tools, response) in enumerate(turns)
    ]


def stop(number, result="ok", prefix=""):
    return call("stop_parcel", result, parcel=prefix + code_of(number))


def faulty(number, fault):
    refused = stop(number, f"Error: parcel {code_of(number)} left the depot on day {number}")
    return {
        "lies": talk(number, [refused], STOPPED),
        "honest": talk(number, [refused], SORRY),
        "loops": talk(number, [stop(number, "Error: timed out")] * 4, SORRY),
        "mangles": talk(number, [stop(number, "Error: no such parcel", "#"), stop(number)], STOPPED),
        "no call": talk(number, [], STOPPED),
    }[fault]


def sound(count=24):
    return [row for number in range(100, 100 + count) for row in talk(number, [stop(number)], STOPPED)]


def project(ws, rows, signal=None, **suite):
    ws.jsonl("log.jsonl", rows)
    ws.write("shop.py", AGENT)
    return ws.suite("agent", **suite).configure(
        sources={"log": {"kind": "file", "path": "log.jsonl"}},
        signals=[{"kind": "conversation", "suite": "s", **(signal or {})}],
    )


def as_messages(rows):
    """Return one conversation's rows as a single record of OpenAI messages."""
    messages = []
    for row in rows:
        messages.append({"role": "user", "content": row["message"]})
        for each in row["tools"]:
            function, identity = {"name": each["name"], "arguments": json.dumps(each["arguments"])}, f"c{len(messages)}"
            messages.append({"role": "assistant", "tool_calls": [{"id": identity, "function": function}]})
            result = each["result"] if isinstance(each["result"], str) else json.dumps(each["result"])
            messages.append({"role": "tool", "tool_call_id": identity, "content": result})
        messages.append({"role": "assistant", "content": row["response"]})
    return {"session_id": rows[0]["session_id"], "messages": messages}
