"""`show`, `draft`, and the reviewer's keys for saying what an agent should not have done."""

import shlex

import pytest

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from support.shop import STOPPED, call, code_of, faulty, project, stop, talk

NO_WRITE = "{allowed_writes: []}"
FIRST_STOP = 6


@pytest.fixture
def twice(ws):
    return project(ws, talk(1, [stop(1), stop(1)], STOPPED))


def expected(ws):
    (draft,) = ws.json("drafts")
    return draft["case"]["expected_output"]


def logged_stop(ws):
    step = next(item for item in ws.json("show", "s1")["conversation"] if item.get("step") == FIRST_STOP)
    return {"name": step["tool"], "arguments": step["arguments"]}


def test_show_numbers_the_steps_and_ends_with_a_command_that_works(twice):
    printed = twice.run("show", "s1").out
    assert "6  Call  stop_parcel(" in printed
    assert "(--full)" in printed
    assert code_of(1) not in printed
    assert "--full" not in twice.run("show", "s1", "--full").out
    assert "must not call stop_parcel(parcel=" in twice.run(*shlex.split(printed.splitlines()[-1])[1:]).out
    assert expected(twice) == {"forbidden_tools": [logged_stop(twice)]}
    (draft,) = twice.json("drafts")
    assert "▶ 7  Call" in twice.run("show", draft["id"][:6]).out


@pytest.mark.parametrize(
    ("step", "given", "why"),
    [
        (99, NO_WRITE, "steps 1 to 8"),
        (1, NO_WRITE, "From step 1 until the user spoke again, it made no call"),
        (6, "stop_parcel", "it called stop_parcel(parcel="),
        (6, "max_steps: 1", "an agent that does nothing would pass"),
        (6, "{allowed_write: []}", "allowed_write"),
        (6, "stop_parcel(box='a')", "no argument `box`"),
        (6, f"stop_parcel(parcel='{code_of(1)}')", "stand-ins"),
        (6, "{tools: [", "--expected"),
        (6, " ", "--expected or --rubric"),
    ],
)
def test_an_expectation_that_does_not_hold_is_explained(twice, step, given, why):
    assert why in twice.error("draft", "s1", "--step", step, "--expected", given)
    assert twice.json("drafts") == []


def test_a_reason_names_the_case_and_a_rubric_is_sanitised(twice):
    rubric = f"It asks before it stops {code_of(1)}."
    draft = twice.json("draft", "1-4", "--step", FIRST_STOP, "--rubric", rubric, "--reason", "Stopped without asking")
    assert draft["case"]["name"].startswith("stopped-without-asking")
    assert code_of(1).encode() not in b"".join(twice.files("drafts").values())


def test_a_persons_draft_outlasts_mining_pruning_and_being_made_again(ws):
    project(ws, faulty(1, "lies"), agent="shop:agent")
    command = ("draft", "s1", "--step", FIRST_STOP, "--expected", NO_WRITE)
    name = f"drafts/{ws.json(*command)['id']}.yaml"
    ws.write(name, edited := ws.read(name) + "# my note\n")
    for later in (["mine"], ["mine", "--max-drafts", 0], ["drafts", "prune"], command):
        ws.run(*later)
        assert ws.read(name) == edited
    ws.run("promote", name)
    assert "already accepted" in ws.error(*command)


@pytest.mark.parametrize(
    ("step", "key", "says", "words"),
    [
        (6, "n", "forbidden_tools", "must not call"),
        (6, "O", "allowed_writes", "may call"),
        (7, "O", "forbidden_tools", "must not call"),  # the case's history has made it once
    ],
)
def test_the_keys_for_must_not_and_only_once(twice, step, key, says, words):
    twice.run("draft", "s1", "--step", step, "--rubric", "Takes care")
    assert f"{words} stop_parcel(" in " ".join(drive(reviewer(twice), key).split())
    assert expected(twice) == {"rubric": "Takes care", says: [logged_stop(twice)]}


def test_must_not_leaves_out_free_text_and_takes_back_a_demand(ws):
    project(ws, talk(1, [call("send_note", to="depot", text="Please hold this one for me")], "Sent."))
    ws.run("draft", "s1", "--step", FIRST_STOP, "--expected", "{tools: [send_note], rubric: Takes care}")
    drive(reviewer(ws), "n")
    assert expected(ws)["forbidden_tools"] == [{"name": "send_note", "arguments": {"to": "depot"}}]
    assert "tools" not in expected(ws)


def test_a_draft_is_moved_to_another_step_and_back(twice):
    before = twice.json("draft", "s1", "--step", 7, "--expected", NO_WRITE)
    opened = ("v", lambda text: "▶ 7  Call" in text)
    drive(reviewer(twice), *opened, "up enter", lambda text: "Moved to step 6" in text, "u")
    assert twice.json("drafts") == [before]
    drive(reviewer(twice), *opened, "up enter")
    (after,) = twice.json("drafts")
    assert (len(after["observed"]["steps"]), after["case"]["expected_output"]) == (2, {"allowed_writes": []})
    drive(reviewer(twice), "v", lambda text: "▶ 6  Call" in text, "home enter", lambda text: "is not known" in text)
    assert expected(twice) == {}


def test_a_cases_name_keeps_its_verb_and_a_small_number(twice):
    draft = twice.json(
        "draft", "s1", "--step", FIRST_STOP, "--expected", NO_WRITE, "--reason", "Refunded after 24 hours"
    )
    assert draft["case"]["name"].startswith("refunded-after-24-hours-")
