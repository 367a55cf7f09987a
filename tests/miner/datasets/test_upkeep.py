"""`cases` and `drafts prune`."""

import json
import os
import signal
import subprocess
import sys

import pytest

from support.killing import KILLER
from support.workspace import FIXED_ROUTER, ROUTER, classifier, routing_case

WRITTEN = """\
# Kept by the assistant team
name: s
cases:
# from the launch
- name: cab
  inputs: {message: "taxi please"}   # as typed
  expected_output: {categories: [transport]}
  metadata: {tier: T1}

- name: drizzle
  inputs:
    message: is it raining
  expected_output:
    categories: [calendar]   # doubtful
- name: rail
  inputs: {message: the next train}
  expected_output: {categories: [transport]}
  metadata: {status: open}
"""
COMMANDS = {
    "relabel": ["relabel", "drizzle", "--expected", "weather", "--reason", "it was wrong"],
    "rename": ["rename", "cab", "taxi"],
    "retire": ["retire", "rail", "--reason", "trains are gone"],
    "rename-category": ["rename-category", "calendar", "diary"],
}
TRAINS = [(f"when is the train to {place}", "transport_query") for place in ("town", "work", "school", "the coast")]


@pytest.fixture
def kept(ws):
    ws.routed().write("datasets/s.yaml", WRITTEN)
    ws.commit()
    return ws


def names(ws, *filters):
    return [case["name"] for case in ws.json("cases", *filters)]


def test_list_and_filter(kept):
    assert names(kept) == names(kept, "list") == ["cab", "drizzle", "rail"]
    assert names(kept, "--status", "open") == ["rail"]
    assert names(kept, "--tier", "T1") == ["cab"]
    assert names(kept, "--expects", "transport", "--contains", "TRAIN") == ["rail"]
    assert "is it raining" in kept.run("cases").out


@pytest.mark.parametrize(
    ("command", "old", "new"),
    [
        ("relabel", "[calendar]", "[weather]"),
        ("rename", "name: cab", "name: taxi"),
        ("retire", WRITTEN[WRITTEN.index("- name: rail") :], ""),
        ("rename-category", "[calendar]", "[diary]"),
    ],
)
def test_each_changes_only_its_own_text_and_is_honoured(kept, command, old, new):
    kept.score()
    kept.run("cases", *COMMANDS[command])
    assert kept.read("datasets/s.yaml") == WRITTEN.replace(old, new)
    assert json.loads(kept.read("datasets/decisions.jsonl"))["reviewer"] == "First Reviewer"
    kept.score("--base", "main", code=0)
    change = kept.json("compare", "previous", "latest")
    assert (change["comparable"], change["fixed"], change["broken"]) == (True, [], [])


@pytest.mark.parametrize("moment", [1, 2, 3])
@pytest.mark.parametrize("command", ["relabel", "retire", "rename"])
def test_after_kill_9_the_same_command_finishes_the_job(kept, tmp_path, command, moment):
    kept.env["DIE_AT"] = str(moment)
    script = (
        f"{KILLER}\nsys.argv = ['tracegold', 'cases', *{COMMANDS[command]}]\nimport tracegold_cli; tracegold_cli.main()"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=kept.root, env=os.environ | kept.env, check=False)
    assert done.returncode in (0, -signal.SIGKILL)
    kept.score("--base", "main", code=0)
    kept.run("cases", *COMMANDS[command])
    assert kept.read("datasets/s.yaml") != WRITTEN
    assert len(kept.read("datasets/decisions.jsonl").splitlines()) == 1
    kept.score("--base", "main", code=0)


def test_a_relabel_allows_that_label_and_no_other(kept):
    kept.run("cases", *COMMANDS["relabel"])
    kept.write("datasets/s.yaml", WRITTEN.replace("[calendar]", "[code]"))
    assert "drizzle (relabelled)" in kept.run("run", "--base", "main", code=1).out


def test_relabelling_keeps_the_status_true(kept):
    kept.run("cases", "relabel", "rail", "--expected", '{"categories": ["transport", "weather"]}', "--reason", "both")
    assert names(kept, "--status", "locked") == ["rail"]
    kept.commit()
    kept.run("cases", "relabel", "rail", "--expected", "transport", "--reason", "only one")
    assert names(kept, "--status", "open") == ["rail"]
    kept.score("--base", "main", code=0)


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["retire", "cab", "rial", "--reason", "gone"], "Did you mean `rail`"),
        (["rename", "cab", "rail"], "already"),
        (["relabel", "cab", "--expected", "wether", "--reason", "typo"], "no category `wether`"),
        (["retire", "cab", "--reason", "asked by j.doe@fastpost.test"], "personal data"),
        (["rename-category", "music", "songs"], "No case has"),
    ],
)
def test_a_mistake_changes_nothing(kept, arguments, said):
    assert said in kept.run("cases", *arguments, code=None).err
    assert kept.read("datasets/s.yaml") == WRITTEN
    assert not (kept.root / "datasets/decisions.jsonl").exists()


def test_a_label_is_renamed_after_the_config_has_changed(ws):
    gate = ["alert.fire.recall >= 1"]
    classifier(ws, {"a": "fire", "b": "quiet"}, {"a": "fire", "b": "quiet"}, gate=gate).commit()
    old = ws.read("datasets/s.yaml")
    labels = {"alert": {"labels": ["blaze", "quiet"], "positive": "blaze"}}
    classifier(ws, {"a": "blaze", "b": "quiet"}, {}, labels, gate=["alert.blaze.recall >= 1"])
    ws.write("datasets/s.yaml", old)
    ws.run("cases", "rename-category", "fire", "blaze")
    assert ws.score("--base", "main", code=0)["cases"]["passed"] == 2


def test_a_retired_case_is_not_mined_again(ws):
    ws.routed(TRAINS[:1], cases=[routing_case("rail", TRAINS[0][0], ["transport"])])
    ws.run("cases", "retire", "rail", "--reason", "trains are gone")
    assert ws.json("mine")["drafted"] == 0
    (ws.root / "datasets/decisions.jsonl").unlink()
    assert ws.json("mine")["drafted"] == 1


def test_a_case_that_was_retired_from_another_suite_is_still_mined(ws):
    ws.routed(TRAINS[:1], cases=[routing_case("rail", TRAINS[0][0], ["transport"])])
    ws.run("cases", "retire", "rail", "--reason", "trains are gone")
    retired = json.loads(ws.read("datasets/decisions.jsonl"))
    ws.jsonl("datasets/decisions.jsonl", [retired | {"suite": "another"}])
    assert ws.json("mine")["drafted"] == 1


def test_compare_shows_the_fix_after_lock(ws):
    ws.routed(cases=[routing_case("rail", "the next train", ["transport"], status="open")]).score()
    ws.write("router.py", FIXED_ROUTER)
    ws.run("lock")
    ws.score(code=0)
    change = ws.json("compare", "previous", "latest")
    assert (change["comparable"], change["fixed"]) == (True, ["rail"])


def test_prune_removes_the_drafts_whose_fault_is_gone(ws):
    ws.routed([*TRAINS, ("how hot is it outside today", "weather_query")]).run("mine")
    pending = len(ws.json("drafts"))
    assert ws.json("drafts", "prune") == {"pruned": []}
    ws.write("router.py", FIXED_ROUTER)
    would = ws.json("drafts", "prune", "--dry-run")
    assert len(would["pruned"]) == pending - 1
    assert ws.json("drafts", "prune") == would
    assert len(ws.json("drafts")) == 1
    ws.write("router.py", ROUTER)
    assert ws.json("mine")["drafted"] == pending - 1


def test_a_relabelled_draft_is_named_for_its_new_label(ws):
    ws.routed([("how hot is it outside today", "calendar_set")]).run("mine")
    (draft,) = ws.json("drafts")
    ws.run("promote", draft["id"], "--expected", "weather")
    assert "calendar" in draft["case"]["name"]
    assert "calendar" not in ws.cases()[0]["name"]


def test_renaming_a_category_renames_its_agent_and_the_gate_accepts_that(ws):
    def routed_to(category):
        ws.write(
            "router.py", f"def route(m):\n    return {{'categories': ['{category}'], 'agent': '{category}_agent'}}\n"
        )

    case = routing_case("c", "remind me", ["calendar"])
    case["expected_output"]["agent"] = "calendar_agent"
    ws.routed(cases=[case])
    routed_to("calendar")
    ws.commit()
    ws.run("cases", "rename-category", "calendar", "diary")
    assert ws.cases()[0]["expected_output"] == {"categories": ["diary"], "agent": "diary_agent"}
    routed_to("diary")
    assert ws.score("--base", "HEAD")["failed_rules"] == []


def test_a_hand_written_case_that_passes_can_be_locked(ws):
    good = {"name": "good", "inputs": {"message": "taxi"}, "expected_output": {"categories": ["transport"]}}
    ws.routed(cases=[good, routing_case("bad", "bus", ["transport"])])
    assert "locked 1 case; 1 not locked" in ws.run("lock", "--test", "*").out
    assert [case["metadata"].get("status") for case in ws.cases()] == ["locked", None]
    ws.run("check")
    assert "no case" in ws.error("lock", "--test", "misspelt")
