"""Personal data in the less obvious places: unedited drafts, metadata and recordings."""

import pytest

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from support.workspace import add_agent_suite, routing_case

EMAIL = "m.okafor@mailhost.net"
OWN = {
    "tier": "T2",
    "slices": ["wrong_tool"],
    "requires": ["ACME_API_KEY"],
    "origin": {"signal": "guard", "draft": "482913570264", "seen": 104729, "locked": "2031-03-04"},
}


def test_an_unedited_draft_is_checked_when_it_is_accepted(ws):
    ws.routed([("Book the train for the board meeting", "transport_x")]).run("mine")
    (draft,) = ws.json("drafts")
    ws.configure(sanitise={"names": "list", "deny": ["board meeting", draft["group"]["trigger"]]})
    assert "holds personal data" in ws.error("promote", draft["id"], code=1)
    drive(reviewer(ws), "a", lambda text: "holds personal data" in text, "A", lambda text: "0 decided" in text)
    assert ws.cases() == []
    ws.run("promote", draft["id"], "--message", "Book the train for Monday")
    assert ws.cases()[0]["name"] == f"case-{draft['id'][:6]}"
    assert '"rain"' not in ws.read("datasets/decisions.jsonl")
    ws.run("check")


def test_all_metadata_but_tracegolds_own_is_checked_and_sanitised(ws):
    hiding = [
        {"origin": {**OWN["origin"], "user": EMAIL}},
        *({"origin": {key: EMAIL}} for key in ("draft", "signal", "seen", "locked", "guards")),
        {"origin": {"guards": f'against deleting "{EMAIL}" from weather'}},
        *({key: [EMAIL]} for key in ("requires", "common", "slices")),
        {"tier": EMAIL},
        {"slices": ["asked by Mrs Okafor"]},
    ]
    cases = [routing_case(f"c{n}", f"rain at {n}", ["weather"], **each) for n, each in enumerate([OWN, *hiding])]
    cases.append({**routing_case("e", "rain", ["weather"]), "evaluators": [{"Contains": EMAIL}]})
    ws.routed(cases=cases)
    assert len({each["line"] for each in ws.json("check", code=1)["problems"]}) == len(cases) - 1
    ws.routed().jsonl("rows.jsonl", cases)
    ws.run("import", "rows.jsonl", "--suite", "s")
    assert "okafor" not in ws.read("datasets/s.yaml").lower()
    assert ws.cases()[0]["metadata"] == OWN
    assert ws.cases()[1]["metadata"]["origin"].items() > OWN["origin"].items()
    ws.run("check")


@pytest.mark.parametrize("flags", [(), ("--staged",)])
def test_recordings_are_checked_for_what_the_model_said(ws, flags):
    case = {"name": "c", "inputs": {"message": "Is QZ7KLM42 in stock?"}, "expected_output": {"tools": ["look"]}}
    add_agent_suite(ws.routed()).dataset([{**case, "metadata": {"common": ["QZ7KLM42"]}}], "tools")
    ids = {"id": "msg_01XFDUDYJgAACzvnptvVoYEL", "signature": "EqQBCkgIARABGAIiQL7x9Zk2mW4", "created": 1930392817}
    answers = [
        {"parts": [{"content": "QZ7KLM42 is in stock.", "args": '{"code": "QZ7KLM42"}', **ids}]},
        {"parts": [{"part_kind": "text", "content": f"I have you as {EMAIL}"}]},
        [{"type": "ai", "data": {"content": "", "tool_calls": [{"args": {"id": "7305918264"}, **ids}]}}],
        [{"type": "function_call", "arguments": '{"last_name": "Okafor"}', **ids}],
    ]
    lines = [{"case": "c", "repeat": 1, "request": "dab64d31fa6c54c717c95812-1", "answer": each} for each in answers]
    path = ws.jsonl("datasets/recordings/tools.jsonl", [{"format": 2, "models": {"model": "openai:gpt-4o"}}, *lines])
    path.write_text(f'{path.read_text()}{{"answer": "Write to {EMAIL} and')
    ws.git("add", "-A")
    problems = ws.json("check", *flags, code=1)["problems"]
    assert {(each["file"], each["line"]) for each in problems} == {
        ("datasets/recordings/tools.jsonl", n) for n in (3, 4, 5, 6)
    }
