import asyncio
import json
import re
import shlex
import shutil
import subprocess
import time

import pytest

from support import databases
from support.reviewing import drive, own_modules, reviewer, text_of  # noqa: F401
from support.workspace import COMMAND, REPOSITORY, add_agent_suite, classifier, routing_case
from tracegold.errors import InputError
from tracegold.project import load_project
from tracegold_miner.drafts.store import Drafts
from tracegold_miner.review import edits
from tracegold_miner.review.second_opinions import SecondReview
from tracegold_miner.review.second_screen import SecondReviewer

ROWS = [
    (text, "transport_x")
    for text in ("Book a train for Olga Petrov", "Is zorblat on the [bold]night[/] train \x1b[31m")
] + [("Remind me in April", "calendar_x")]


@pytest.fixture
def mined(ws):
    ws.routed(ROWS, cases=[routing_case("held", "Book a taxi on the night shift", ["transport"])]).run("mine")
    return ws


def only(word):
    return f"slash {' '.join(word)} enter"


def test_it_opens_on_the_largest_group_with_all_that_a_decision_needs(mined):
    assert '2× weather  fires on "rain", inside train (2)' in drive(reviewer(mined))
    screen = drive(reviewer(mined), only("night"))
    for shown in (
        "[bold]night[/] train \\x1b[31m",
        "Answered  transport, weather",
        "Proposed  transport",
        "Reproduces  yes",
        "fails; it will be open",
        "Book a taxi",
        "q quit",
    ):
        assert shown in screen


def test_each_decision_is_on_disk_at_once_and_undo_restores_every_byte(mined):
    before = mined.files()
    steps = [
        "a",
        lambda _: len(mined.cases()) == 2,
        "r 1",
        lambda _: "not a real fault" in mined.read("datasets/decisions.jsonl"),
        "a",
        lambda text: "Nothing is left" in text,
    ]
    assert "nothing to undo" in drive(reviewer(mined), *steps, "a s u u u u")
    assert {name: content for name, content in mined.files().items() if ".gitattributes" not in name} == before


SLIP = [("Will it rain on my way to work", "transport_x"), ("How is the weather", "weather_now")]


@pytest.mark.parametrize(
    ("rows", "keys", "tool"),
    [
        (SLIP, "w", "weather_now"),
        ([*SLIP, ("Any weather news", "weather_z")], "w 2", "weather_z"),
        (SLIP[:1], "w f o g enter", "fog"),
    ],
)
def test_one_key_sends_an_agents_slip_to_the_agent_suite(ws, rows, keys, tool):
    add_agent_suite(ws.routed(rows)).run("mine")
    drive(reviewer(ws), lambda text: "press w" in text, keys, lambda text: "Moved to tools" in text, "a")
    assert [case["expected_output"] for case in ws.cases("tools")] == [{"tools": [{"name": tool}]}]
    assert ws.cases() == []


@pytest.mark.parametrize("keys", ["w u", "w a u u"])
def test_undo_brings_a_moved_draft_back(ws, keys):
    add_agent_suite(ws.routed(SLIP)).run("mine")
    before = ws.files()
    screen = drive(reviewer(ws), keys)
    assert "1 of 1 · 0 decided · s" in screen
    assert {name: content for name, content in ws.files().items() if ".gitattributes" not in name} == before


@pytest.fixture
def needless_call(ws):
    """A draft of the `tool_choice` signal, with evidence."""
    shutil.copytree(REPOSITORY / "tests/fixtures/format-2", ws.root, dirs_exist_ok=True)
    (ws.root / "pending").rename(ws.root / "drafts")
    return ws


def test_the_card_shows_like_requests_and_what_they_got(needless_call):
    screen = drive(reviewer(needless_call))
    assert "Step 1  weather_now" in screen
    assert "Proposed  calls no tool" in screen
    assert re.search(r"Similar  Tell me a joke about .*  ⇒ no tool", screen)


def test_a_word_in_the_evidence_can_be_hidden(needless_call):
    (path,) = (needless_call.root / "drafts").iterdir()
    path.write_text(path.read_text().replace("about dogs", "about zorblat"))
    screen = drive(reviewer(needless_call), lambda text: "zorblat" in text, "x z o r enter")
    assert "zorblat" not in screen
    assert "zorblat" not in path.read_text()


def test_a_tool_choice_draft_can_be_given_a_tool_from_its_evidence(needless_call):
    (path,) = (needless_call.root / "drafts").iterdir()
    path.write_text(path.read_text().replace('got: "no tool"', "got: jokes_find+jokes_rate", 1))
    drive(reviewer(needless_call), "l 1 enter a")
    assert needless_call.cases("tools")[0]["expected_output"] == {"tools": [{"name": "jokes_find"}]}


def test_undo_keeps_what_someone_else_has_added_since(mined):
    def another_reviewer(_):
        return mined.run("promote", mined.json("drafts")[-1]["id"])

    drive(reviewer(mined), "a", lambda text: len(mined.cases()) == 3 or another_reviewer(text), "u")
    assert [case["inputs"]["message"] for case in mined.cases()] == [
        "Book a taxi on the night shift",
        "Remind me in April",
    ]


def test_whole_groups_and_a_reason_of_ones_own(mined):
    drive(reviewer(mined), "A", "R 6 o l d enter")
    last = json.loads(mined.read("datasets/decisions.jsonl").splitlines()[-1])
    assert (len(mined.cases()), last["reason"], last["whole_group"], mined.json("drafts")) == (3, "old", True, [])


def test_an_edit_is_searched_and_scored_again_before_it_can_be_accepted(mined):
    typed = "e space " + " ".join("4158675309") + " enter"
    steps = [
        only("april"),
        typed,
        lambda text: "found: phone" in text,
        "a",
        lambda text: "holds personal data" in text,
    ]
    drive(reviewer(mined), *steps)
    assert len(mined.cases()) == 1
    assert b"4158675309" not in b"".join(mined.files("drafts").values())
    drive(
        reviewer(mined),
        only("april"),
        "e" + " backspace" * 9 + " enter",
        lambda text: "none found" in text and "will be locked" in text,
        "a",
    )
    assert (mined.cases()[1]["inputs"]["message"], mined.cases()[1]["metadata"]["status"]) == ("Remind me", "locked")


def test_the_label_picker_and_hiding_a_missed_word(mined):
    drive(reviewer(mined), only("night"), "l 4 enter", "x z enter", "a")
    case = mined.cases()[-1]
    assert case["expected_output"] == {"categories": ["transport", "weather"]}
    assert "zorblat" not in mined.read("datasets/s.yaml")
    assert "drafts/report.json" not in mined.files()
    assert case["inputs"]["message"].startswith("Is ")


def test_the_original_is_fetched_and_never_stored(mined):
    drive(
        reviewer(mined),
        only("book"),
        "o",
        lambda text: "Olga Petrov" in text,
        "escape",
        "question_mark",
        lambda text: "$EDITOR" in text,
        "escape a",
    )
    assert not [name for name, content in mined.files().items() if b"Petrov" in content and name != "log.db"]


def test_a_damaged_draft_is_named_and_skipped(mined):
    mined.write("drafts/000000000000.yaml", "id: [")
    screen = drive(reviewer(mined))
    assert "Skipped 1 damaged draft" in screen
    assert "1 of 3" in screen


def test_classification_and_agent_drafts_show_their_own_fields(ws):
    classifier(ws, {"cut": "fire"}, {}).jsonl(
        "log",
        [
            {
                "text": "cut",
                "label": "quiet",
                "prediction": "fire",
                "rule": "rates",
                "tools": [{"name": "wipe", "args": {"all": 1}, "result": "gone"}],
            }
        ],
    )
    suites = {
        "s": {
            "kind": "classification",
            "dataset": "datasets/s.yaml",
            "dimensions": {"alert": {"labels": ["fire", "quiet"]}},
        },
        "g": {"kind": "agent", "dataset": "datasets/g.yaml"},
    }
    signals = [{"kind": "label", "suite": "s"}, {"kind": "trajectory", "suite": "g", "forbidden_tools": ["wipe"]}]
    ws.configure(
        suites=suites, signals=signals, sources={"p": {"kind": "file", "path": "log", "fields": {"extra": ["rule"]}}}
    ).run("mine")
    screen = drive(reviewer(ws), only("wipe"))
    assert "Step 1  wipe(all=1)" in screen
    assert "Stub  wipe → " in screen
    drive(reviewer(ws), only("label"), lambda text: "rule  rates" in text and "Answered  alert: fire" in text, "l 1 a")
    assert ws.cases()[0]["expected_output"] == {"alert": "fire"}


def test_a_second_opinion_is_blind_and_becomes_the_human_ceiling(ws):
    expected = {"one": "fire", "two": "fire", "three": "quiet", "four": "quiet"}
    classifier(ws, expected, expected)
    review = SecondReview(load_project(ws.root), "s", "Second", 4)
    keys = ["2" if case.inputs["text"] in ("three", "four", "two") else "1" for case in review.cases]

    async def play():
        async with SecondReviewer(review).run_test(size=(80, 24)) as pilot:
            await pilot.press("escape")
            assert review.cases[0].inputs["text"] in text_of(pilot.app)
            assert not re.search("fire|quiet", text_of(pilot.app))
            await pilot.press("l")
            await pilot.press("2", "escape", "u", *keys)

    asyncio.run(play())
    said = ws.run("review", "--second", "--sample", 0).out
    assert "Raw agreement 75.0% on 4 cases; Cohen's κ 0.50" in said
    assert "c1    alert: fire" in said
    assert "Human ceiling: two reviewers agree on 0.750" in ws.run("run", "s", "-v").out


def test_with_no_terminal_it_points_to_the_scripted_commands(mined):
    message = mined.error("review")
    assert "promote" in message
    assert "reject" in message


@pytest.fixture
def tmux(mined, tmp_path):
    """Return a function that types into a shell at 80 by 24, waits for a text, and returns the screen."""
    if not shutil.which("tmux"):
        databases.unavailable("tmux is not installed")

    def run(*arguments):
        command = ["tmux", "-u", "-S", tmp_path / "socket", *arguments]
        return subprocess.run(command, cwd=mined.root, capture_output=True, text=True, check=True).stdout

    def after(keys, shown):
        run("send-keys", *keys)
        for _ in range(600):
            if shown in (screen := run("capture-pane", "-p")):
                return screen
            time.sleep(0.1)
        pytest.fail(screen)

    run("new-session", "-d", "-x", "80", "-y", "24", "sh")
    yield after
    run("kill-server")


@pytest.mark.parametrize(("trigger", "drafts"), [(None, 3), ("rain", 2)])
def test_in_a_real_terminal_with_an_editor_on_every_draft_or_on_one_group(mined, tmux, trigger, drafts):
    keys = {each["group"]["trigger"]: each["group"]["key"] for each in mined.json("drafts")}
    command = shlex.join([*COMMAND, "review", *(["--group", keys[trigger]] if trigger else [])])
    tmux([f"clear; VISUAL='sed -i s/train/tram/' {command}; echo exit $?", "Enter"], f"1 of {drafts}")
    tmux(["E"], "none found")
    tmux(["e"], "enter saves")
    tmux([" today", "Enter"], "today")
    tmux([], "a accept")
    tmux(["a"], f"1 of {drafts - 1}")
    assert "git add datasets/s.yaml datasets/decisions.jsonl" in tmux(["q"], "exit 0")
    assert re.search("tram.* today$", mined.cases()[-1]["inputs"]["message"])


def test_quitting_while_a_draft_is_being_scored_still_prints_the_summary(mined, tmux):
    mined.write("router.py", "import time\ndef route(message):\n    open('called', 'w')\n    time.sleep(60)\n")
    tmux([f"clear; {shlex.join(COMMAND)} review; echo exit $?", "Enter"], "1 of 3")
    for _ in range(600):
        if "called" not in mined.files():
            time.sleep(0.1)
    assert "0 accepted, 0 rejected, 3 pending" in tmux(["q"], "exit 0")


def test_an_edit_with_a_mistake_is_refused_and_the_next_one_starts_from_it(mined, monkeypatch):
    project = load_project(mined.root)
    draft, unfinished = Drafts(project).pending()[0][0], {}
    monkeypatch.setenv("VISUAL", "sed -i -e s/message:/mesage:/ -e s/train/tram/")
    with pytest.raises(InputError, match="Did you mean `message`"):
        edits.in_editor(project, draft, unfinished)
    monkeypatch.setenv("VISUAL", "sed -i s/mesage:/message:/")
    assert "tram" in edits.in_editor(project, draft, unfinished).case.inputs["message"]


def test_m_marks_a_draft_as_the_job_of_the_fallback(ws):
    ws.routed([("how hot is it outside today", "weather_query")]).run("mine")
    assert "only with --semantic" in drive(reviewer(ws), "m")
    drive(reviewer(ws), "a")
    assert ws.cases()[0]["metadata"]["semantic"] is True
