"""A draft's id depends on what is detected. A row that was drafted must not come back when detection changes."""

import json
import shutil

import pytest

from support.workspace import REPOSITORY, ROUTER, add_agent_suite

FIXTURES = REPOSITORY / "tests/fixtures"
# The fixtures hold what was stored when the drafts of these messages were rejected.
MESSAGES = [
    "is the train to Leeds late",
    "my train ticket is QZ7KLM",
    "train delayed again 48810273 what now",
    "tommorrow I need a train with a dining car",
    "Ist der train nach Hause heute wieder voll",
    "text 07911/123456 when my train leaves",
    "refund my train fare to GB82 WEST 1234 5698 7654 32 or DE89 3704 0044 0532 0130 00",
    "tell Priyanka Chowdhury that the train was cancelled",
    "post my train pass to 14 Mill Lane",
]
NEW = "find a night train that sells coffee"
THEN, LATER = "2031-03-04T12:00:00", "2031-03-05T12:00:00"
SENT = "send the coast train times to j.doe@fastpost.test"


def project(ws, rows, deny=()):
    ws.routed().jsonl("log.jsonl", [{"tools": ["transport_query"], **row} for row in rows])
    return ws.configure(
        sources={"production": {"kind": "file", "path": "log.jsonl"}},
        signals=[{"kind": "routing", "suite": "s", "per_group": 50}],
        sanitise={"names": "list", "deny": list(deny)},
    )


def mined(ws):
    ws.run("mine")
    return sorted(draft["case"]["inputs"]["message"] for draft in ws.json("drafts"))


@pytest.mark.parametrize(
    ("verdict", "columns", "before", "after"),
    [
        (["reject", "--reason", "not a fault"], {"id": "7", "time": THEN}, [], ["coast"]),
        (["reject", "--reason", "not a fault"], {}, ["coast"], []),
        (["promote"], {}, [], ["coast"]),
        (None, {}, ["coast"], ["times"]),
    ],
)
def test_a_row_gets_no_second_draft_when_detection_changes(ws, verdict, columns, before, after):
    pending = mined(project(ws, [{"message": SENT, **columns}], before))
    if verdict:
        ws.run(*verdict, ws.json("drafts")[0]["id"])
    twin = {"message": SENT, "time": LATER}
    project(ws, [{"message": NEW}, twin, {"message": SENT, **columns}], after)
    assert mined(ws) == [NEW, *([] if verdict else pending)]


def test_a_conversation_gets_no_second_draft(ws):
    call = {"name": "book_seat", "arguments": {"line": "coast"}, "result": "full", "error": True}
    rows = [{"message": SENT, "tools": [call], "response": "I have booked your seat."}]
    signals = [{"kind": "conversation", "suite": "tools"}]
    add_agent_suite(project(ws, rows)).configure(signals=signals).run("mine")
    ws.run("reject", *(draft["id"] for draft in ws.json("drafts")), "--reason", "not a fault")
    assert ws.configure(sanitise={"names": "list", "deny": ["coast"]}).json("mine")["drafted"] == 0


def test_a_decision_is_the_same_whatever_the_personal_data_was(ws):
    names = set()
    for address in ("j.doe@fastpost.test", "k.roe@slowmail.test"):
        (ws.root / "datasets/decisions.jsonl").unlink(missing_ok=True)
        project(ws, [{"message": f"send the train times to {address}"}]).run("mine")
        ws.run("reject", ws.json("drafts")[0]["id"], "--reason", "not a fault")
        names.add(json.loads(ws.read("datasets/decisions.jsonl"))["row"])
    assert len(names - {None}) == 1


@pytest.mark.parametrize(
    ("fixture", "rejected", "time"),
    [("rejected-in-format-1.jsonl", MESSAGES, LATER), ("format-3/rejected.jsonl", MESSAGES[:1] + MESSAGES[2:], THEN)],
)
def test_stored_rejections_hold_and_a_new_row_is_drafted(ws, fixture, rejected, time):
    rows = [*({"message": message, "time": THEN} for message in rejected), {"message": NEW, "time": time}]
    project(ws, rows, deny=["late", "ticket", "dining", "fare", "cancelled"])
    shutil.copy(FIXTURES / fixture, ws.root / "datasets/decisions.jsonl")
    assert mined(ws) == [NEW]


def test_a_stored_draft_gets_no_twin(ws):
    project(ws, [{"message": SENT}], deny=["coast"])
    shutil.copytree(FIXTURES / "format-3/pending", ws.root / "drafts")
    assert len(mined(ws)) == 1


@pytest.mark.parametrize(("before", "after"), [([], ["zebrafin"]), (["zebrafin"], [])])
@pytest.mark.parametrize("is_named", [True, False])
def test_a_rejection_holds_when_detection_changes_its_groups_key(ws, before, after, is_named):
    def keys(deny):
        project(ws, [{"message": "a taxi from zebrafin for j.doe@fastpost.test"}], deny)
        ws.write("router.py", ROUTER.replace('"rain"', '"zebrafin"'))
        return {group["key"] for group in ws.json("mine")["groups"]}

    first = keys(before)
    ws.run("reject", ws.json("drafts")[0]["id"], "--reason", "not a fault")
    if not is_named:
        ws.jsonl("datasets/decisions.jsonl", [json.loads(ws.read("datasets/decisions.jsonl")) | {"row": None}])
    assert keys(after).isdisjoint(first)
    assert ws.json("drafts") == []
