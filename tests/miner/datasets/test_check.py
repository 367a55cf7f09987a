import os
import subprocess
import sys

import pytest

from support.workspace import routing_case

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
    assert ws.json("check", "--staged") == {"passed": True, "cases": 1, "problems": [], "warnings": []}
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


@pytest.mark.parametrize(
    ("name", "content", "line"),
    [
        ("datasets/s.yaml", b"cases: []\ncases: []\n", 2),
        ("datasets/s.yaml", "cases: []\n# cut short".encode("utf-16")[:-1], 2),
        ("datasets/decisions.jsonl", b"\n\n{", 3),
    ],
)
def test_a_file_that_cannot_be_read_is_a_problem_and_not_an_error(ws, name, content, line):
    ws.routed().write(name, content)
    assert problems(ws) == [(name, line, "invalid")]
