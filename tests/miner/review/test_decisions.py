import json
import re
import resource
import signal

import pytest

from support.killing import KILLER
from support.workspace import FIXED_ROUTER, Workspace

ROWS = [
    (text, "transport_x") for text in ("When is the next train?", "Are trains running late", "Cancel the night train")
] + [("Remind me in April", "calendar_x")]


@pytest.fixture
def ids(ws):
    ws.routed(ROWS).write("datasets/s.yaml", "# Keep me.\nname: s\ncases: []\n")
    ws.run("mine")
    return [draft["id"] for draft in ws.json("drafts")]


def decisions(ws):
    return [json.loads(line) for line in ws.read("datasets/decisions.jsonl").splitlines()]


def test_a_case_from_draft_to_open_to_locked_to_a_caught_regression(ws, ids):
    assert ws.git("status", "--porcelain", "-uall", "drafts").split() == ["??", "drafts/.gitignore"]
    ws.run("promote", ids[0][:6], ids[1])
    ws.run("reject", ids[2], "--reason", "already covered", "--reviewer", "Second")
    assert [(each["verdict"], each["reviewer"]) for each in decisions(ws)] == [("accepted", "First Reviewer")] * 2 + [
        ("rejected", "Second")
    ]
    assert "train" not in ws.read("datasets/decisions.jsonl")
    assert ws.json("mine")["drafted"] == 0
    assert ws.score(code=0)["cases"]["open"] == 2
    faulty, before = ws.read("router.py"), ws.read("datasets/s.yaml")
    ws.write("router.py", FIXED_ROUTER.replace('"train"', '"train", "trains"'))
    assert "tracegold lock s" in ws.run("run", code=1).out
    ws.run("lock")
    assert re.sub(r" +locked: .*\n", "", ws.read("datasets/s.yaml")) == before.replace("status: open", "status: locked")
    assert before.startswith("# Keep me.")
    ws.score(code=0)
    ws.write("router.py", faulty)
    assert "locked cases pass" in ws.score(code=1)["failed_rules"]


def test_edits_are_checked_and_scored_again(ws, ids):
    before = ws.files()
    for flags in (
        ("promote", ids[0], "--message", "train for j.doe@fastpost.test"),
        ("reject", ids[0], "--reason", "ask Olga Petrov"),
    ):
        assert "personal data" in ws.error(*flags, code=1)
    ws.write(path := f"drafts/{ids[1]}.yaml", ws.read(path).replace('message: "', 'message: "ring 415-867-5309 '))
    assert "(phone)" in ws.error("promote", ids[1], code=1)
    assert ws.files("datasets") == {name: content for name, content in before.items() if name.startswith("datasets")}
    assert "Did you mean `weather`?" in ws.error("promote", ids[0], "--expected", "wether")
    ws.run("promote", ids[0], "--message", "Will it rain", "--expected", "weather")
    assert [(case["inputs"]["message"], case["metadata"]["status"]) for case in ws.cases()] == [
        ("Will it rain", "locked")
    ]


def test_a_bad_id_changes_nothing_and_a_second_promote_is_no_error(ws, ids):
    assert "no draft's id" in ws.error("promote", ids[0], "zzz")
    assert ws.cases() == []
    ws.run("promote", ids[0])
    ws.run("promote", ids[0])
    assert "already accepted" in ws.error("reject", ids[0], "--reason", "already covered")
    assert len(ws.cases()) == len(decisions(ws)) == 1


def test_promote_never_runs_a_live_suite(ws, ids):
    ws.write("live.py", "def route(message):\n    open('spent', 'w')\n")
    ws.suite("routing", task="live:route", live=True)
    assert ws.json("promote", ids[0])["accepted"][0]["status"] == "open"
    assert "spent" not in ws.files()


def test_promotes_at_once_lose_no_case_and_duplicate_none(ws, ids):
    running = [ws.start("promote", *some) for some in (ids[:3], ids[1:], ids[::-1])]
    assert [(process.communicate()[1], process.returncode) for process in running] == [("", 0)] * 3
    assert (
        sorted(case["metadata"]["origin"]["draft"] for case in ws.cases())
        == sorted(each["draft"] for each in decisions(ws))
        == sorted(ids)
    )


@pytest.mark.parametrize("moment", range(1, 6))
@pytest.mark.forked
def test_after_kill_9_at_any_write_promoting_again_finishes_the_job(ws, ids, moment):
    ws.write("router.py", ws.read("router.py") + KILLER)
    ws.env["DIE_AT"] = str(moment)
    ws.run("promote", *ids[:2], code=-signal.SIGKILL)
    del ws.env["DIE_AT"]
    assert len(ws.cases()) in (0, 2)
    ws.run("promote", *ids[:2])
    assert len(ws.cases()) == len(decisions(ws)) == len(ws.json("drafts")) == 2
    assert not [name for name in ws.files() if name.endswith(".tmp")]


def test_a_full_disk_leaves_everything_as_it_was(ws, ids):
    before = ws.files()
    done = ws.spawn("promote", *ids, code=2, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (200, 200)))
    assert "datasets/s.yaml: cannot write" in done.err
    assert ws.files() == before


def test_two_branches_decisions_merge_and_hold_on_another_machine(ws, ids, tmp_path):
    ws.run("reject", ids[0], "--reason", "already covered")
    ws.commit()
    for branch, draft in (("one", ids[1]), ("two", ids[2])):
        ws.git("checkout", "-qb", branch, "main")
        ws.run("reject", draft, "--reason", "already covered")
        ws.commit()
    ws.git("merge", "-q", "one")
    other = Workspace(tmp_path / "other").routed(ROWS)
    other.write("datasets/decisions.jsonl", ws.read("datasets/decisions.jsonl"))
    other.run("mine")
    assert [draft["id"] for draft in other.json("drafts")] == [ids[3]]


def test_a_damaged_draft_is_named_and_is_never_overwritten(ws, ids):
    ws.write(f"drafts/{ids[0]}.yaml", "id: [")
    listed = ws.run("drafts", "--json")
    assert len(listed.lines[0]) == 3
    assert ids[0] in listed.err
    ws.run("mine")
    assert ws.read(f"drafts/{ids[0]}.yaml") == "id: ["


def test_flags_are_never_ignored_in_silence(ws, ids):
    assert "routing.categories" in ws.error("promote", ids[0], "--expected", "nonsense")
    ws.run("reject", ids[0], "--reason", "already covered")
    ws.run("reject", ids[0], "--reason", "not a real fault", "--group")
    assert [draft["id"] for draft in ws.json("drafts")] == ids[3:]
    ws.run("promote", ids[3])
    assert "already accepted" in ws.error("promote", ids[3], "--expected", "weather")
