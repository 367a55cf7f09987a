"""`run --base` and `allow`."""

import json
import shutil
import subprocess

import pytest

from support.workspace import Workspace, classifier, routing_case

RULES = ["intent_accuracy >= 0.5", "intent_accuracy[tier=T1] >= 1"]
GOOD = routing_case("good", "taxi please", ["transport"], tier="T1")
OTHER = routing_case("other", "the weather", ["weather"], tier="T1")
BAD = routing_case("bad", "the next train", ["transport"], tier="T2")
LOCKED = routing_case("locked", "a taxi", ["transport"], status="locked")
ALL = [GOOD, OTHER, BAD, LOCKED]


def changed(case, **metadata):
    return {**case, "metadata": {**case["metadata"], **metadata}}


def instead(*cases):
    new = {case["name"]: case for case in cases}
    return [new.get(case["name"], case) for case in ALL]


def weaker(ws, base="main", code=1):
    found = ws.score("--base", base, code=code).get("weakenings", [])
    return [f"{each['subject']}: {each['how']}" for each in found if each["allowed_by"] is None]


@pytest.fixture
def branch(ws):
    ws.routed(cases=ALL, gate=RULES).commit()
    ws.git("checkout", "-qb", "change")
    return ws


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ([GOOD, OTHER, LOCKED], "bad: deleted"),
        (instead(changed(BAD, skip="later")), "bad: skipped"),
        (instead(changed(BAD, requires=["NOT_SET"])), "bad: skipped"),
        (instead(changed(BAD, semantic=True)), "bad: skipped"),
        (instead(changed(BAD, status="open")), "bad: opened"),
        (instead(changed(LOCKED, status="active")), "locked: unlocked"),
        (instead({**BAD, "inputs": {"message": "the next taxi"}}), "bad: reworded"),
        (instead({**BAD, "expected_output": {"categories": ["transport", "weather"]}}), "bad: relabelled"),
        (instead(changed(OTHER, tier="T2")), "other: moved out of tier=T1"),
    ],
)
def test_a_case_that_demands_less(branch, now, said):
    branch.dataset(now)
    assert weaker(branch) == [said]


@pytest.mark.parametrize(
    "now",
    [
        ALL[::-1],
        [*ALL, routing_case("new", "remind me", ["calendar"])],
        [{**GOOD, "name": "better-named"}, OTHER, BAD, LOCKED],
        instead(changed(GOOD, status="locked", note="seen in March")),
        instead(changed(BAD, tier="T3")),
    ],
)
def test_a_dataset_that_demands_as_much_passes(branch, now):
    branch.dataset(now)
    assert weaker(branch, code=0) == []


@pytest.mark.parametrize(
    ("gate", "said"),
    [
        (["intent_accuracy >= 0.4", RULES[1]], ["`intent_accuracy >= 0.5`: now `intent_accuracy >= 0.4`"]),
        (["intent_accuracy <= 0.9", RULES[1]], ["`intent_accuracy >= 0.5`: now `intent_accuracy <= 0.9`"]),
        ([], [f"`{rule}`: removed" for rule in RULES]),
        ([*RULES, "errors <= 5"], ["`errors == 0`: now `errors <= 5`"]),
        (["intent_accuracy > 0.5", "intent_accuracy[tier=T1] == 1"], []),
    ],
)
def test_rules(branch, gate, said):
    assert weaker(branch.routed(cases=ALL, gate=gate), code=int(bool(said))) == said


@pytest.mark.parametrize(("neutral", "said"), [("weather", ["cases with `weather`: made neutral"]), ("chat", [])])
def test_a_scored_category_made_neutral(branch, neutral, said):
    branch.routed(cases=ALL, gate=RULES, neutral_categories=[neutral])
    assert weaker(branch, code=int(bool(said))) == said


@pytest.mark.parametrize(
    ("edit", "said"),
    [
        ({"forbidden_tools": []}, ["c: `forbidden_tools` loosened"]),
        ({"max_steps": 9}, ["c: `max_steps` loosened"]),
        ({"tools": ["look"]}, ["c: `tools` loosened"]),
        ({"tools": [{"name": "look", "arguments": {"id": 1}}]}, ["c: `tools` loosened"]),
        ({"forbidden_tools": ["refund", "cancel"], "max_steps": 2, "order": "exact"}, []),
    ],
)
def test_what_an_agent_case_expects(ws, edit, said):
    look = {"name": "look", "arguments": {"id": 1}, "turn": 0}
    expected = {"tools": [look], "forbidden_tools": ["refund"], "max_steps": 3}
    case = {"name": "c", "inputs": {"message": "look up 1"}, "expected_output": expected}
    call = {"type": "function", "id": "1", "function": {"name": "look", "arguments": json.dumps({"id": 1})}}
    said_back = [{"role": "assistant", "tool_calls": [call]}, {"role": "assistant", "content": "Done."}]
    ws.write("app.py", f"def act(inputs):\n    return {said_back}\n")
    ws.suite("agent", [case], task="app:act", gate=["pass_rate >= 1"]).commit()
    ws.dataset([{**case, "expected_output": expected | edit}])
    assert weaker(ws, code=int(bool(said))) == said


def test_what_a_case_demands_of_writes(ws):
    refund, small = "send_refund", {"name": "send_refund", "arguments": {"amount": 5}}
    edits = {  # name: (key, before, after)
        "weak-dropped": ("allowed_writes", [], None),
        "weak-twice": ("allowed_writes", [refund], [refund, small]),
        "weak-any-amount": ("allowed_writes", [small], [refund]),
        "weak-one-amount": ("forbidden_tools", [refund], [small]),
        "weak-one-turn": ("forbidden_tools", [refund], [{"name": refund, "turn": 0}]),
        "weak-fewer": ("min_steps", 2, 1),
        "weak-ungrounded": ("grounded", True, False),
        "narrower": ("allowed_writes", [refund, "cancel"], [small]),
        "wider": ("forbidden_tools", [small], ["send_*"]),
        "more": ("min_steps", 1, 2),
    }
    before, after = (
        [
            {"name": name, "inputs": {"message": name}, "expected_output": {"tools": ["look"], key: values[side]}}
            for name, (key, *values) in edits.items()
        ]
        for side in (0, 1)
    )
    ws.write("app.py", "def act(inputs):\n    return {'steps': ['look']}\n")
    ws.suite("agent", before, task="app:act").commit()
    ws.suite("agent", after, task="app:act", write_tools=["wipe"])
    loosened = {f"{name}: `{key}` loosened" for name, (key, *_) in edits.items() if name.startswith("weak")}
    assert set(weaker(ws)) == {*loosened, "`write_tools`: changed from the tools' names to wipe"}


def test_a_classifier_whose_positive_label_changed(ws):
    classifier(ws, {"a": "fire"}, {"a": "fire"}).commit()
    classifier(ws, {"a": "fire"}, {"a": "fire"}, {"alert": {"labels": ["fire", "quiet"], "positive": "quiet"}})
    assert weaker(ws) == ["`alert.positive`: changed from fire to quiet"]


def test_a_vanished_suite_fails_the_summary_too(branch, tmp_path):
    branch.dataset([routing_case("else", "remind me", ["calendar"])], "other")
    branch.configure(signals=[], suites={"t": {"kind": "routing", "dataset": "datasets/other.yaml"}})
    branch.env["GITHUB_STEP_SUMMARY"] = str(summary := tmp_path / "summary.md")
    done = branch.run("run", "--base", "main", code=1)
    assert "`s` got weaker since main: the suite (removed)" in done.err
    assert "FAILED" in summary.read_text()
    assert "gate passed" not in summary.read_text()


def test_a_renamed_suite_is_followed(branch):
    branch.configure(signals=[], suites={"t": {"kind": "routing", "dataset": "datasets/s.yaml", "gate": RULES}})
    branch.run("run", "--base", "main")
    branch.dataset([GOOD, OTHER, LOCKED])
    assert "bad (deleted)" in branch.run("run", "--base", "main", code=1).out


def test_main_has_since_gained_a_case(branch):
    branch.git("checkout", "-q", "main")
    branch.dataset([*ALL, routing_case("new", "remind me", ["calendar"])])
    branch.commit()
    branch.git("checkout", "-q", "change")
    assert weaker(branch, code=0) == []


@pytest.mark.parametrize("name", ["datasets/s.yaml", "tracegold.yaml"])
def test_a_broken_file_on_main_can_be_mended_and_excuses_nothing(ws, name):
    ws.routed(cases=ALL, gate=RULES).commit()
    whole = ws.read(name)
    ws.write(name, "<<<<<<< HEAD\n" + whole)
    ws.commit()
    assert "merge conflict" in ws.error("run")
    ws.write(name, whole)
    assert weaker(ws, code=0) == []
    ws.routed(cases=[GOOD, OTHER, LOCKED], gate=RULES[:1])
    assert weaker(ws) == [f"`{RULES[1]}`: removed", "bad: deleted"]


def test_a_project_moved_into_a_folder(branch):
    (branch.root / "app").mkdir()
    branch.git("mv", "tracegold.yaml", "datasets", "router.py", "app")
    branch.root /= "app"
    assert weaker(branch, code=0) == []
    branch.dataset([GOOD, OTHER, LOCKED])
    assert weaker(branch) == ["bad: deleted"]


@pytest.mark.parametrize("link", ["datasets", "datasets/s.yaml"])
def test_a_dataset_behind_a_symlink(ws, link):
    ws.routed(cases=ALL)
    (ws.root / link).rename(ws.root / "kept")
    (ws.root / link).symlink_to("../" * link.count("/") + "kept")
    ws.commit()
    assert weaker(ws, code=0) == []
    ws.dataset([GOOD, OTHER, LOCKED])
    assert weaker(ws) == ["bad: deleted"]


def test_a_dataset_in_a_submodule(ws, tmp_path):
    ws.routed(cases=ALL)
    held = Workspace(tmp_path / "held")
    held.write("s.yaml", ws.read("datasets/s.yaml"))
    held.commit()
    shutil.rmtree(ws.root / "datasets")
    ws.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(held.root), "datasets")
    ws.commit()
    assert weaker(ws, code=0) == []
    ws.dataset([GOOD, OTHER, LOCKED])
    assert weaker(ws) == ["bad: deleted"]


@pytest.mark.parametrize("how", [["--filter=blob:none"], ["--depth=1", "--no-single-branch"]])
def test_a_clone_without_the_past_is_an_error(branch, tmp_path, how):
    branch.dataset([GOOD, OTHER, LOCKED])
    branch.commit()
    branch.git("config", "uploadpack.allowFilter", "true")
    subprocess.run(["git", "clone", "-q", *how, branch.root.as_uri(), tmp_path / "clone"], check=True)
    branch.root.rename(tmp_path / "gone")
    branch.root = tmp_path / "clone"
    assert "fetch" in branch.error("run", "--base", "origin/main").lower()


def test_an_unknown_ref_and_an_ignored_dataset_are_errors(ws):
    ws.routed(cases=ALL).write(".gitignore", "datasets/\n")
    ws.commit()
    assert "does not know the ref" in ws.error("run", "--base", "nowhere")
    assert "git ignores" in ws.error("run", "--base", "main")


def test_allow_covers_exactly_the_present_weakenings(branch, tmp_path):
    branch.routed(cases=[GOOD, OTHER, LOCKED], gate=["intent_accuracy >= 0.4", RULES[1]])
    assert "tracegold allow --base main" in branch.run("run", "--base", "main", code=1).out.replace("\n", " ")
    branch.run("allow", "--base", "main", "--reason", "trains are gone")
    recorded = branch.read("datasets/decisions.jsonl")
    branch.run("allow", "--base", "main", "--reason", "trains are gone")
    assert branch.read("datasets/decisions.jsonl") == recorded

    branch.env["GITHUB_STEP_SUMMARY"] = str(summary := tmp_path / "summary.md")
    assert weaker(branch, code=0) == []
    assert summary.read_text().count("First Reviewer: trains are gone") == 2

    branch.routed(cases=[GOOD, OTHER], gate=["intent_accuracy >= 0.3", RULES[1]])
    assert weaker(branch) == ["`intent_accuracy >= 0.5`: now `intent_accuracy >= 0.3`", "locked: deleted"]


def test_an_allowance_that_main_has_used_excuses_nothing_later(ws):
    ws.routed(cases=ALL).commit()
    ws.dataset([GOOD, OTHER, LOCKED])
    ws.run("allow", "--base", "main", "--reason", "trains are gone")
    ws.commit()
    ws.dataset(ALL)
    ws.commit()
    ws.dataset([GOOD, OTHER, LOCKED])
    assert weaker(ws) == ["bad: deleted"]


BROKEN_ROUTER = "def route(message):\n    return 'weather' if 'weather' in message else None\n"
EASY = [routing_case(f"easy-{n}", f"the weather on day {n}", ["weather"], tier="T3") for n in range(9)]


def test_easy_cases_cannot_make_up_for_the_bases(ws):
    ws.routed(cases=[GOOD, OTHER, BAD], gate=RULES[:1]).commit()
    cases = [{**GOOD, "name": "better-named"}, OTHER, BAD, *EASY]
    ws.routed(cases=cases, gate=["intent_accuracy >= 0.8"]).score("--base", "main", code=0)
    ws.write("router.py", BROKEN_ROUTER)
    result = ws.score("--base", "main", code=1)
    assert result["failed_rules"] == ["intent_accuracy >= 0.5 on the cases of main"]
    assert "on the cases of main" in ws.run("report", result["record"], "--format", "markdown").out
    ws.routed(router=BROKEN_ROUTER, cases=cases, gate=["intent_accuracy >= 0.3"])
    ws.run("allow", "--base", "main", "--reason", "taxis are on their way out")
    ws.score("--base", "main", code=0)


@pytest.mark.parametrize(
    ("flags", "code"),
    [
        (["--min-intent", "0"], 1),
        (["--test", "other"], 1),
        (["--dataset", "datasets/easy.yaml"], 1),
        (["--provider", "canned"], 2),
        (["--semantic"], 2),
    ],
)
def test_no_flag_lowers_the_bases_floor(ws, flags, code):
    ws.routed(router=BROKEN_ROUTER + "def canned(message):\n    return 'transport'\n")
    others = {"providers": {"canned": {"task": "router:canned"}}, "semantic_task": "router:canned"}
    ws.suite("routing", [GOOD, OTHER, BAD], gate=RULES[:1], **others).dataset(EASY, "easy")
    ws.commit()
    ws.run("run", *flags)
    ws.run("run", "--base", "main", *flags, code=code)


@pytest.mark.parametrize(
    ("now", "said"),
    [
        ({"task": "app:act", "agent": None}, "the suite (scores app:act, and no longer the agent app:agent)"),
        ({"agent": "app:other"}, "the suite (scores the agent app:other, and no longer the agent app:agent)"),
        ({"live_tools": ["get_*", "refund"]}, "`live_tools` (gained refund)"),
        ({"live_tools": ["*"]}, "`live_tools` (gained *)"),
        ({"setup": "app:patch"}, "`setup` (changed from none to app:patch)"),
        ({"evaluators": ["lenient:Polite"]}, "the evaluator Polite (now lenient:Polite)"),
        ({"live_tools": ["get_order", "get_user_*"]}, None),
    ],
)
def test_what_an_agent_suite_runs(ws, now, said):
    case = {"name": "c", "inputs": {"message": "look up 1"}, "expected_output": {"tools": ["look"]}}
    then = {"agent": "app:agent", "live_tools": ["get_*"], "evaluators": ["checks:Polite"]}
    ws.suite("agent", [case], **then).commit()
    allowed = ws.suite("agent", [case], **then | now).json("allow", "--base", "main", "--reason", "it is meant")
    assert [f"{each['subject']} ({each['how']})" for each in allowed["allowed"]] == ([said] if said else [])


def test_the_environment_cannot_lower_a_floor(ws, monkeypatch):
    ws.routed(cases=ALL, gate=["intent_accuracy >= ${FLOOR:-0.5}"]).commit()
    assert weaker(ws, code=0) == []
    monkeypatch.setenv("FLOOR", "0.1")
    assert weaker(ws) == ["`intent_accuracy >= 0.5`: now `intent_accuracy >= 0.1`"]
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace(":-0.5", ""))
    assert "cannot tell what FLOOR was" in ws.error("run", "--base", "main")


def test_live_with_no_live_suite_does_not_pass_for_a_gate(branch):
    assert "Leave out --live" in branch.error("run", "--base", "main", "--live")
