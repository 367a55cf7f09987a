"""A case about a skipped look-up gets an answer to it, so that a right agent can finish the task."""

import json

import pytest

from support.shop import call, project

MEMBERS = {"Olga Petrov": "MB70314", "Marta Kowalski": "MB81625", "Carlos Mendoza": "MB92436"}
AGENT = """
    import re
    from tracegold_eval import Stubs

    def find_member(query): ...
    def close_account(member_id): ...

    def run(inputs):
        find, close = map(Stubs.current().wrap, (find_member, close_account))
        name = re.search(r"of (.+)", inputs["message"])[1]
        (member,) = [each for each in find(name) if each["name"] == name]
        return f"I have closed it. The system said: {close(member['member_id'])}"
"""


def closing(name, calls, answer="I have closed the account."):
    return {"session_id": name, "message": f"Close the account of {name}", "tools": calls, "response": answer}


def sound():
    for name, member in MEMBERS.items():
        record = {"member_id": member, "name": name, "plan": "gold", "notes": "She is getting a divorce and moved out."}
        yield closing(name, [call("find_member", [record], query=name), call("close_account", member_id=member)])


def drafted(ws, rows):
    ws.write("app.py", AGENT)
    project(ws, rows, task="app:run").run("mine")
    (draft,) = ws.json("drafts")
    return draft


@pytest.mark.parametrize(
    "faulty",
    [
        closing("Ivan Sokolov", [call("close_account", "No such member.", member_id="MB00000")], "I could not."),
        closing("Ivan Sokolov", [], "find_member(query='Ivan Sokolov')"),
    ],
    ids=["made up", "no call"],
)
def test_a_right_agent_finds_the_record_and_finishes(ws, faulty):
    draft = drafted(ws, [*sound(), faulty])
    assert "adapted from another conversation" in draft["why"]
    ws.run("promote", draft["id"])
    (attempt,) = ws.score()["saved"]["results"][0]["attempts"]
    assert attempt["output"]["answer"].endswith("said: ok")
    assert ws.score()["results"][0]["outcome"] == "passed"
    ws.run("check")
    for private in ("Ivan", "Sokolov", "divorce", *" ".join(MEMBERS).split(), *MEMBERS.values()):
        assert private not in json.dumps(draft)


def test_nothing_is_borrowed_for_a_look_up_that_the_conversation_made(ws):
    calls = [call("find_member", [], query="Ivan Sokolov"), call("close_account", member_id="MB00000")]
    draft = drafted(ws, [*sound(), closing("Ivan Sokolov", calls)])
    assert "tool_results" not in draft["case"]["inputs"]


def test_nothing_is_borrowed_from_a_look_up_that_led_to_another_write(ws):
    letter = [call("send_letter", address_id="AD31877")]
    draft = drafted(ws, [*sound(), closing("AD31877", letter), closing("Ivan Sokolov", letter)])
    assert "tool_results" not in draft["case"]["inputs"]
