"""What a release stored must open whole in every later one. The files under fixtures/ never change."""

import json
import shutil
import sqlite3
from contextlib import closing

import pytest

from support.workspace import REPOSITORY
from tracegold_miner.drafts.draft import FORMAT


@pytest.fixture
def stored(ws):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-1", ws.root, dirs_exist_ok=True)
    return ws


def test_config_datasets_decisions_and_second_opinions(stored):
    assert stored.json("check")["passed"]
    assert "Human ceiling" in stored.run("run", "routes", "-v").out
    assert stored.json("mine")["drafted"] == 1


def test_a_draft_and_a_pack(stored):
    (draft,) = (stored.root / "pending").iterdir()
    assert stored.json("drafts", "unpack", "drafts.age", "--identity", "test-identity.txt")["added"] == 1
    assert stored.read(f"drafts/{draft.name}") == draft.read_text()
    assert stored.json("promote", draft.stem)["accepted"][0]["status"] == "open"


def test_a_pack_with_a_report(stored):
    pack = REPOSITORY / "tests/fixtures/pack-format-2.age"
    said = stored.run("drafts", "unpack", pack, "--identity", "test-identity.txt").out
    assert "Causes" in said
    assert "1 draft added" in said
    assert "<html" in stored.read("drafts/report.html")


@pytest.mark.parametrize(("suite", "flags"), [("routes", ()), ("labels", ()), ("tools", ("--replay",))])
def test_run_records_and_a_recording(stored, langfuse, logfire, suite, flags):
    old = f"runs/{suite}.json"
    change = stored.json("run", suite, *flags, "--baseline", old)["comparison"]
    assert change["shared"] > 0
    assert change["fixed"] == change["broken"] == []
    # Agents are scored by later checks than they were then, and the comparison says so.
    assert change["differences"] == (["evaluators: agent-1-e2f0e8 → agent-2-e2f0e8"] if suite == "tools" else [])
    for form in ("html", "markdown", "junit"):
        assert suite in stored.run("report", old, "--format", form).out
    stored.run("mirror", old, "--langfuse", "--trace")
    assert langfuse.spans
    assert logfire.spans


def test_classification_rows(stored):
    with closing(sqlite3.connect(stored.root / "labels.db")) as database:
        database.executescript(stored.read("labels.sql"))
    for out in ("labels.db", "labels.jsonl"):
        assert stored.json("classify", "labels", "log.jsonl", "--out", out)["already_done"] == 3


def test_a_draft_with_evidence(ws):
    shutil.copytree(REPOSITORY / "tests/fixtures/format-2", ws.root, dirs_exist_ok=True)
    (ws.root / "pending").rename(ws.root / "drafts")
    (draft,) = ws.json("drafts")
    assert {each["got"] for each in draft["evidence"]} == {"no tool"}
    assert ws.json("promote", draft["id"])["accepted"][0]["status"] == "open"
    assert ws.cases("tools")[0]["expected_output"] == {"tools": []}


def test_upkeep_and_an_allowed_weakening_still_satisfy_the_gate(ws):
    fixture = REPOSITORY / "tests/fixtures/upkeep"
    shutil.copytree(fixture / "before", ws.root, dirs_exist_ok=True)
    ws.commit()
    shutil.copytree(fixture / "after", ws.root, dirs_exist_ok=True)
    assert ws.json("run", "--base", "main")["gate"]["passed"]
    shutil.copy(fixture / "before/datasets/decisions.jsonl", ws.root / "datasets")
    assert not ws.json("run", "--base", "main", code=1)["gate"]["passed"]


def test_a_newer_format_is_refused(stored):
    (draft,) = (stored.root / "pending").iterdir()
    stored.write(f"drafts/{draft.name}", draft.read_text().replace("format: 1", f"format: {FORMAT + 1}"))
    assert "newer format" in stored.error("promote", draft.stem)
    stored.write("datasets/decisions.jsonl", json.dumps({"format": 3}))
    assert "newer format" in stored.error("mine")
