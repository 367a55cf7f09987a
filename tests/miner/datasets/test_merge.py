"""Conflicts that real merges make, and the cases that taking one side would lose."""

import subprocess

import pytest

from support.live_agent import live
from support.workspace import routing_case

ROWS = [("When is the next train?", "transport_x"), ("Remind me in April", "calendar_x")]


def in_conflict(ws, ours, theirs, how="merge"):
    ws.commit()
    for branch, change in (("theirs", theirs), ("ours", ours)):
        ws.git("checkout", "-qb", branch, "main")
        change()
        ws.commit()
    with pytest.raises(subprocess.CalledProcessError):
        ws.git(how, "theirs")


def both_promote(ws, how="merge"):
    ws.routed(ROWS).run("mine")
    ws.write(".git/info/attributes", "* merge=text\n")  # as on GitHub, which ignores merge=union
    first, second = (draft["id"] for draft in ws.json("drafts"))
    in_conflict(ws, lambda: ws.run("promote", first), lambda: ws.run("promote", second), how)
    return first, second


@pytest.mark.parametrize("how", ["merge", "rebase", "cherry-pick"])
def test_the_cases_and_decisions_of_both_branches_are_kept(ws, how):
    ids = both_promote(ws, how)
    assert ws.run("check", code=1).out.count("tracegold cases resolve") == 2
    assert ws.json("cases", "resolve")["files"] == ["datasets/s.yaml", "datasets/decisions.jsonl"]
    assert {case["metadata"]["origin"]["draft"] for case in ws.cases()} == set(ids)
    assert len(ws.read("datasets/decisions.jsonl").splitlines()) == 2
    ws.git("add", "-A")
    assert ws.json("check", "--staged")["passed"]
    assert ws.json("cases", "resolve")["files"] == []


@pytest.mark.parametrize("kept", ["ours", "theirs"])
def test_a_recording_that_both_branches_made_again_replays_the_cases_of_both(ws, llm, kept):
    def record(*names):
        live(ws, llm, {name: {} for name in names}, lambda: f"Shelf of {names[-1]}").run("run", "s", "--record")

    record("old")
    ws.write(".git/info/attributes", "* merge=text\n")
    in_conflict(ws, lambda: record("old", "ours"), lambda: record("old", "theirs"))
    ws.git("checkout", "--ours", "datasets/s.yaml")
    assert "cases resolve" in ws.error("run", "--replay")
    assert "datasets/recordings/s.jsonl" in ws.json("cases", "resolve", "--prefer", kept)["files"]
    llm.requests.clear()
    assert ws.score("--replay")["cases"]["passed"] == 3
    assert ws.read("datasets/recordings/s.jsonl").count(f"Shelf of {kept}") == 2
    assert not llm.requests


def test_check_fails_for_a_lost_case_until_a_decision_retires_it(ws):
    _, lost = both_promote(ws)
    ws.run("cases", "resolve")
    ws.git("checkout", "--ours", "datasets/s.yaml")
    ws.git("add", "-A")
    for flags in ((), ("--staged",)):
        (problem,) = ws.json("check", *flags, code=1)["problems"]
        assert (problem["kind"], lost in problem["message"]) == ("lost_case", True)
    ws.run("cases", "retire", lost, "--reason", "not wanted")
    ws.run("check")


def test_a_case_that_was_renamed_by_hand_and_then_retired_is_not_lost(ws):
    ws.routed(ROWS[:1]).run("mine")
    ws.run("promote", ws.json("drafts")[0]["id"])
    ws.dataset([{**ws.cases()[0], "name": "trains"}])
    ws.run("check")
    ws.run("cases", "retire", "trains", "--reason", "not wanted")
    ws.run("check")


def test_changes_to_different_parts_of_a_case_and_new_comments_are_all_kept(ws):
    def case(name, category, **metadata):
        return routing_case(name, "A taxi # please", [category], origin={"draft": "a" * 12}, **metadata)

    def theirs():
        ws.dataset([case("renamed", "code", status="open"), added], evaluators=["Custom"])
        ws.write("datasets/s.yaml", ws.read("datasets/s.yaml").replace("- name: z", "# why z\n- name: z"))

    def ours():
        ws.dataset([case("a", "transport", status="locked"), gone])
        ws.write("datasets/s.yaml", "# ours\n" + ws.read("datasets/s.yaml"))

    gone, added = routing_case("b", "Rain?", ["weather"]), routing_case("z", "Sun?", ["weather"])
    ws.routed(cases=[case("a", "transport", status="open"), gone])
    in_conflict(ws, ours, theirs)
    ws.run("cases", "resolve")
    assert ws.cases() == [case("renamed", "code", status="locked"), added]
    for kept in ("# ours\n", "# why z\n- name: z", "evaluators: [Custom]"):
        assert kept in ws.read("datasets/s.yaml")


@pytest.mark.parametrize(("side", "category"), [("ours", "code"), ("theirs", "weather")])
def test_a_real_disagreement_needs_a_choice_that_costs_no_other_case(ws, side, category):
    def change(label):
        return lambda: ws.dataset([routing_case("a", "A taxi", [label]), routing_case(label, label, [label])])

    ws.routed(cases=[routing_case("a", "A taxi", ["transport"])])
    in_conflict(ws, change("code"), change("weather"))
    before = ws.files("datasets")
    assert "a (expected_output)" in ws.error("cases", "resolve")
    assert ws.files("datasets") == before
    ws.run("cases", "resolve", "--prefer", side)
    assert [case["expected_output"]["categories"] for case in ws.cases()] == [[category], ["code"], ["weather"]]
