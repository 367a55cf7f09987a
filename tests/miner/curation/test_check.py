import json
import os
import subprocess
import sys

import pyrage
import pytest

from support.workspace import Workspace, routing_case

ROWS = [("When is the next train?", "transport_x"), ("Remind me in April", "calendar_x")]
LEAKY = routing_case("a", "write to j.doe@fastpost.test", [])


def problems(ws, *flags):
    found = ws.run("check", "--json", *flags, code=None)
    assert "j.doe" not in found.out + found.err
    assert found.code == bool(found.lines[0]["problems"])
    return [(each["file"], each["line"], each["kind"]) for each in found.lines[0]["problems"]]


def test_personal_data_is_reported_by_file_line_and_kind(ws):
    ws.routed(cases=[LEAKY])
    ws.write("datasets/s.yaml", ws.read("datasets/s.yaml") + "# from j.doe@fastpost.test\n")
    ws.jsonl(
        "datasets/decisions.jsonl",
        [
            {
                "draft": "a",
                "group": "g",
                "verdict": "rejected",
                "reviewer": "Olga Petrov",
                "date": "d",
                "reason": "ask Maria",
            }
        ],
    )
    assert problems(ws) == [
        ("datasets/s.yaml", 5, "email"),
        ("datasets/s.yaml", 9, "email"),
        ("datasets/decisions.jsonl", 1, "person"),
    ]


def test_synthetic_frees_names_only_and_a_waiver_frees_its_own_kind(ws):
    named = routing_case("b", "call Maria Kowalski", [])
    assert [kind for *_, kind in problems(ws.suite("routing", [LEAKY, named], synthetic=True))] == ["email"]
    waived = routing_case("c", "ask Taylor for j.doe@fastpost.test", [], waive={"person": "a singer"})
    assert [kind for *_, kind in problems(ws.suite("routing", [waived]))] == ["email"]


def test_structure_verdicts_and_tracked_drafts(ws):
    cases = [
        routing_case("a", "Taxi", ["x"]),
        routing_case("b", "taxi ", ["x"]),
        routing_case("c", "taxi", ["y"]),
        {"name": "d", "inputs": {"message": "hi"}},
    ]
    ws.routed(ROWS, cases=cases).run("mine", "--max-drafts", 1)
    ws.git("add", "-f", "drafts/*.yaml")
    ws.jsonl(
        "datasets/decisions.jsonl",
        [
            {"draft": "a", "group": "g", "verdict": verdict, "reviewer": "r", "date": "d"}
            for verdict in ("accepted", "rejected")
        ],
    )
    assert [kind for *_, kind in problems(ws)] == [
        "duplicate",
        "contradiction",
        "no_expectation",
        "contradiction",
        "tracked_draft",
    ]
    ws.write("datasets/s.yaml", "cases:\n- name: a\n  inputz: {}\n")
    assert problems(ws)[0] == ("datasets/s.yaml", 3, "invalid")


def test_the_hook_checks_only_what_is_staged_and_changed(ws):
    ws.routed(cases=[LEAKY]).commit()
    ws.run("init", "--hook")
    ws.dataset([LEAKY, routing_case("b", "hello", [])])
    ws.git("add", "datasets")
    assert ws.json("check", "--staged") == {"passed": True, "cases": 1, "problems": []}
    ws.dataset([LEAKY, routing_case("b", "ring 415-867-5309", [])])
    ws.git("add", "datasets")
    ws.dataset([LEAKY])
    path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    commit = subprocess.run(
        ["git", "commit", "-m", "x"],
        cwd=ws.root,
        env=os.environ | {"PATH": path},
        capture_output=True,
        text=True,
        check=False,
    )
    assert commit.returncode == 1
    assert "personal data (phone)" in commit.stderr


@pytest.fixture
def packed(ws, tmp_path):
    """A reviewer's clone, and a pack from a nightly job that holds no key."""
    ws.routed().env["TRACEGOLD_IDENTITY"] = str(tmp_path / "identity")
    recipient = ws.json("drafts", "keygen")["recipient"]
    assert ws.json("drafts", "keygen")["recipient"] == recipient
    assert (tmp_path / "identity").stat().st_mode & 0o077 == 0
    job = (
        Workspace(tmp_path / "job")
        .routed([*ROWS, ("Is it sunny?", "weather_x")])
        .configure(drafts={"recipients": [recipient]})
    )
    job.run("mine")
    job.run("drafts", "pack", ws.root / "pack")
    return job, recipient


def test_unpacking_merges_skips_decided_and_keeps_local_edits(ws, packed):
    assert b"train" not in ws.files()["pack"]
    assert ws.json("drafts", "unpack", "pack") == {"added": 3, "decided": 0, "kept": 0}
    assert ws.json("drafts") == packed[0].json("drafts")
    first, second, third = (draft["id"] for draft in ws.json("drafts"))
    ws.run("reject", first, "--reason", "not a real fault")
    ws.write(f"drafts/{second}.yaml", edited := ws.read(f"drafts/{second}.yaml") + "# mine\n")
    (ws.root / f"drafts/{third}.yaml").unlink()
    assert ws.json("drafts", "unpack", "pack", "pack") == {"added": 1, "decided": 1, "kept": 1}
    assert ws.read(f"drafts/{second}.yaml") == edited


def test_a_damaged_foreign_or_escaping_pack_unpacks_nothing(ws, packed):
    def sealed(files, recipient):
        return pyrage.encrypt(json.dumps({"format": 1, "files": files}).encode(), [recipient])

    ours = pyrage.x25519.Recipient.from_str(packed[1])
    bad = {
        "damaged": ws.files()["pack"][:-5],
        "not packed for your key": sealed({}, pyrage.x25519.Identity.generate().to_public()),
        "not a draft in drafts/": sealed({"../escaped.yaml": "x"}, ours),
    }
    for said, content in bad.items():
        ws.write("bad", content)
        assert said in ws.error("drafts", "unpack", "pack", "bad")
    assert ws.json("drafts") == []
    assert "escaped.yaml" not in ws.files()
    assert "drafts keygen" in ws.error("drafts", "pack", "out")


def test_a_pack_replaces_only_a_pack(packed):
    nightly = packed[0]
    before = nightly.read("tracegold.yaml")
    assert "not a pack" in nightly.error("drafts", "pack", "tracegold.yaml")
    assert nightly.read("tracegold.yaml") == before


@pytest.mark.parametrize(("line", "code"), [("'hi'  # j@fastpost.test's, don't \"cut\"", 1), ('"it\'s #1" # fine', 0)])
def test_a_comment_is_searched_whatever_quotes_its_line_has(ws, line, code):
    case = f"cases:\n- name: a\n  expected_output: {{categories: []}}\n  inputs:\n    message: {line}\n"
    ws.routed().write("datasets/s.yaml", case)
    ws.run("check", code=code)


@pytest.mark.parametrize("flags", [(), ("--staged",)])
def test_a_dataset_that_no_suite_names_is_searched_and_other_yaml_is_not(ws, flags):
    ws.routed().dataset([LEAKY], "more/other")
    ws.write("datasets/notes.yaml", "owner: j.doe@fastpost.test\n")
    ws.git("add", "-A")
    assert problems(ws, *flags) == [("datasets/more/other.yaml", 5, "email")]
