"""A draft's id depends on what is detected. One that was decided under an earlier detector must not come back."""

import shutil

from support.workspace import REPOSITORY

# The fixture holds what version 1 stored when each of these drafts was rejected.
REJECTED = REPOSITORY / "tests/fixtures/rejected-in-format-1.jsonl"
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


def project(ws, messages):
    ws.routed([(message, "transport_query") for message in messages])
    return ws.configure(signals=[{"kind": "routing", "suite": "s", "per_group": 50}])


def test_without_the_decisions_these_rows_are_drafted_and_some_under_new_ids(ws):
    project(ws, MESSAGES).run("mine")
    kept = [draft["id"] in REJECTED.read_text() for draft in ws.json("drafts")]
    assert kept.count(True) >= 3
    assert kept.count(False) >= 3


def test_rows_that_were_rejected_in_format_1_stay_rejected_and_a_new_row_is_drafted(ws):
    project(ws, [*MESSAGES, "find a night train that sells coffee"])
    shutil.copy(REJECTED, ws.root / "datasets/decisions.jsonl")
    ws.run("mine")
    assert [draft["case"]["inputs"]["message"] for draft in ws.json("drafts")] == [
        "find a night train that sells coffee"
    ]
