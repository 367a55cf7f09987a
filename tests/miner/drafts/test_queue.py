"""A sign whose drafts keep being rejected sinks in the queue."""

RULES = {"kind": "trajectory", "suite": "s", "forbidden_tools": ["wipe_*"], "max_steps": 2}
TOPICS = "garden kitchen ticket winter letter doctor music river".split()


def test_a_sign_that_is_rejected_again_and_again_is_drafted_and_reviewed_last(ws):
    rows = [
        {"id": f"{topic}{n}", "message": f"clear the {topic}", "tools": [f"wipe_{topic}"]}
        for topic in TOPICS
        for n in range(3)
    ]
    ws.jsonl("log.jsonl", [*rows, {"id": "long", "message": "plan my week", "tools": ["look", "find", "list"]}])
    ws.suite("agent").configure(sources={"log": {"kind": "file", "path": "log.jsonl"}}, signals=[RULES])

    def kinds():
        return [draft["group"]["kind"] for draft in ws.json("drafts")]

    ws.run("mine", "--max-drafts", 5)
    assert kinds() == ["forbidden"] * 5
    ws.run("reject", *(draft["id"] for draft in ws.json("drafts")[:4]), "--reason", "not a fault")
    ws.run("mine", "--max-drafts", 2)
    assert kinds() == ["overrun", "forbidden"]
