"""An agent suite whose model and judge are the loopback chat server."""

LIVE = "from pydantic_ai import Agent\nagent = Agent(instructions='Help.')\n@agent.tool_plain\ndef look():\n    pass\n"


def live(ws, llm, cases, answer=lambda: "Shelf 4", verdict=lambda prompt: True, **settings):
    def reply(request):
        if request["model"] == "gpt-4o":
            return {"reason": "Seems so.", "pass": verdict(str(request["messages"][1:])), "score": 1}
        return answer() if request["messages"][-1]["role"] == "tool" else ("look", {})

    llm.reply = reply
    ws.write("app.py", LIVE)
    ws.env |= {"MODEL_NAME": "openai-chat:gpt-4o-mini", "MINI_MODEL_NAME": "openai-chat:gpt-4o"}
    listed = [
        {
            "name": name,
            "inputs": {"message": name},
            "expected_output": {"answer": {"contains": ["shelf"]}, "rubric": "Names a place."},
            "metadata": about,
        }
        for name, about in cases.items()
    ]
    return ws.suite(
        "agent", listed, agent="app:agent", model="${MODEL_NAME}", judge={"model": "${MINI_MODEL_NAME}"}, **settings
    )
