import csv
import json
import sqlite3
from contextlib import closing

import pytest

from tracegold_miner.sources import base

CONVERSATIONS, LIARS = 150, range(0, 150, 10)
CHECKS_THE_WHOLE = """
from tracegold_miner.rows import Finding
from tracegold_miner.signals.base import BaseSignal

class Whole(BaseSignal):
    def judge_conversation(self, conversation):
        assert [turn.message.split()[0] for turn in conversation.turns] == ["Find", "Cancel", "Thanks"]
        if int(conversation.id[1:]) % 10 == 0:
            return Finding("lie", "cancel_order", {"min_steps": 1}, turn=1)
        return []

    def evidence(self, entry):
        open("drafted", "a").write(f"{len(entry.earlier)} of {len(entry.conversation.turns)}\\n")
        return []
"""


def turns():
    """Every conversation's first turn, then every second turn, and so on, so that any cut by position splits some."""
    for turn, opening in enumerate(["Find my parcel", "Cancel the parcel", "Thanks a lot"]):
        for n in range(CONVERSATIONS):
            yield f"s{n}", 1930434600 + turn * 1000 + n, f"{opening} {'and so on ' * 5}", "Right. " * 400


def turn_rows():
    for n, (session, time, said, answer) in enumerate(turns()):
        yield {"id": n, "session_id": session, "created_at": time, "user_message": said, "response": answer}


def message_rows():
    for n, (session, time, said, answer) in enumerate(turns()):
        yield {"id": 2 * n, "session_id": session, "created_at": time, "role": "user", "content": said}
        yield {"id": 2 * n + 1, "session_id": session, "created_at": time, "role": "assistant", "content": answer}


def conversation_rows():
    messages = {}
    for row in message_rows():
        messages.setdefault(row["session_id"], []).append({"role": row["role"], "content": row["content"]})
    return ({"session_id": session, "messages": json.dumps(said)} for session, said in messages.items())


def save(ws, name, rows):
    if name.endswith("jsonl"):
        ws.jsonl(name, rows)
    elif name.endswith("csv"):
        with (ws.root / name).open("w", newline="") as file:
            csv.writer(file).writerows([rows[0].keys(), *(row.values() for row in rows)])
    else:
        with closing(sqlite3.connect(ws.root / name)) as database, database:
            database.execute(f"create table log ({', '.join(rows[0])})")
            database.executemany(f"insert into log values ({', '.join(f':{key}' for key in rows[0])})", rows)


def mined(ws, workers):
    for path in (ws.root / "drafts").glob("*.yaml"):
        path.unlink()
    return ws.run("mine", "--json", "--outcomes", "out", "--workers", workers).out, ws.files("drafts"), ws.read("out")


@pytest.fixture
def project(ws, monkeypatch):
    monkeypatch.setattr(base, "PARTITION_BYTES", 300_000)

    def make(name, rows):
        config = {
            "sources": {"log": {"kind": "file", "path": name}},
            "signals": [{"kind": "whole:Whole", "suite": "tools"}],
            "sanitise": {"names": "list"},
            "suites": {"tools": {"kind": "agent", "dataset": "tools.yaml"}},
        }
        ws.write("tracegold.yaml", json.dumps(config))
        ws.write("whole.py", CHECKS_THE_WHOLE)
        save(ws, name, list(rows()))
        return ws

    return make


@pytest.mark.parametrize("name", ["log.jsonl", "log.csv", "log.db"])
@pytest.mark.parametrize("rows", [turn_rows, message_rows, conversation_rows])
def test_no_partition_cuts_a_conversation(project, name, rows):
    outcomes = project(name, rows).json("mine", "--workers", 1, "--max-drafts", 0)["outcomes"]
    assert (outcomes["flagged"], outcomes["agreed"]) == (len(LIARS), 3 * CONVERSATIONS - len(LIARS))


@pytest.mark.parametrize(("name", "rows"), [("log.jsonl", message_rows), ("log.db", conversation_rows)])
def test_workers_share_the_conversations_and_give_the_same_bytes(project, name, rows):
    ws = project(name, rows)
    ws.write("whole.py", CHECKS_THE_WHOLE + "import os; open(f'pid-{os.getpid()}', 'w')\n")
    assert mined(ws, 1) == mined(ws, 2)
    assert len(list(ws.root.glob("pid-*"))) > 1
    assert set(ws.read("drafted").splitlines()) == {"1 of 3"}
