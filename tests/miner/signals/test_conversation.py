import pytest

from support.requests import findings
from support.shop import SORRY, STOPPED, as_messages, call, code_of, faulty, project, sound, stop, talk

FAULTS = {"lies": "false_success", "loops": "loop", "mangles": "mended_call", "no call": "unbacked_claim"}


def kinds(ws, *flags):
    mined, found = findings(ws, "--max-drafts", 0, *flags)
    kind_of = {group["key"]: group["kind"] for group in mined["groups"]}
    return {each["conversation"]: kind_of[each["group"]] for each in found}


@pytest.mark.parametrize("as_records", [False, True])
def test_each_fault_is_found_and_an_honest_failure_is_only_counted(ws, as_records):
    talks = [faulty(number, fault) for number, fault in enumerate([*FAULTS, "honest"])]
    rows = [as_messages(each) for each in talks] if as_records else [row for each in talks for row in each]
    project(ws, rows + ([as_messages(talk(n, [stop(n)], STOPPED)) for n in range(100, 124)] if as_records else sound()))
    assert kinds(ws) == {f"s{number}": kind for number, kind in enumerate(FAULTS.values())}
    assert ws.json("mine", "--max-drafts", 0)["notes"][0].startswith("1 call failed while the agent said so")


def test_errors_that_differ_only_in_their_values_are_one_group(ws):
    mined = project(ws, sound() + [row for number in range(5) for row in faulty(number, "lies")]).json("mine")
    assert [(group["category"], group["count"]) for group in mined["groups"]] == [
        ("stop_parcel: parcel … left the depot on day …", 5)
    ]


def test_a_write_that_is_undone_and_an_error_that_is_passed_over(ws):
    booked = call("book_slot", {"slot": "SL4471"}, day="Friday")
    rows = talk(1, [booked], "You're all set.", [("Not Friday!", [call("cancel_slot", slot="SL4471")], "Right.")])
    rows += talk(2, [stop(2, "Error: too late")], "Anything else?")
    rows += talk(3, [booked], "You're all set.", [("Drop the old one", [call("cancel_slot", slot="SL1000")], "Right.")])
    assert kinds(project(ws, rows)) == {"s1": "undone_write", "s2": "unrecovered_error"}


@pytest.mark.parametrize(
    ("calls", "answer", "more"),
    [
        ([call("get_status", n, job="J1") for n in ("queued", "running", "running", "done")], "It is ready.", []),
        ([stop(1, "Error: too late"), stop(2)], "I could not stop the first, and have stopped the second.", []),
        ([stop(1, "Error: no such parcel", "9")], SORRY, [("I mistyped it", [stop(1)], STOPPED)]),
        ([stop(1)], STOPPED, [("Is it stopped?", [], "Yes, I have stopped it.")]),
        ([], "Your parcel has been delivered.", []),
        ([], "Before I proceed: shall I have it stopped?", []),
    ],
    ids=["polling", "another parcel", "the user's typo", "a recap", "a status", "a question"],
)
def test_what_only_looks_like_a_fault(ws, calls, answer, more):
    assert kinds(project(ws, sound() + talk(1, calls, answer, more))) == {}


def test_a_conversation_that_is_longer_or_stranger_than_its_like_is_only_worth_reading(ws):
    rows = sound() + talk(1, [stop(1)], STOPPED, [("And then?", [], "Nothing.")] * 6)
    rows += talk(2, [call("delete_account", "ok")], "Goodbye.")
    mined = project(ws, rows).json("mine")
    assert (mined["groups"], mined["drafted"]) == ([], 0)
    reasons = {each["conversation"]: each["why"] for each in mined["worth_reading"]}
    assert reasons.keys() == {"s1", "s2"}
    assert "messages, where similar requests take" in reasons["s1"]
    assert "other writes" in reasons["s2"]


def test_a_write_is_known_by_its_use_and_the_config_can_say_otherwise(ws):
    def renamed(rows):
        return [
            row | {"tools": [each | {"name": "halt"} if "stop" in each["name"] else each for each in row["tools"]]}
            for row in rows
        ]

    rows = renamed(sound() + faulty(1, "lies"))
    assert kinds(project(ws, rows)) == {"s1": "false_success"}
    assert kinds(project(ws, rows, {"read_tools": ["halt"]})) == {"s1": "unrecovered_error"}


def test_outcomes_of_some_conversations_teach_it_to_rank_the_rest(ws):
    def rated(number, feedback):
        detour = [call("get_tariff" if number % 2 else "get_depot")]
        return talk(number, [*detour, stop(number)], STOPPED, feedback=feedback)

    rows = [row for n in range(40) for row in rated(n, None if n >= 30 else "down" if n % 2 else "up")]
    mined, found = findings(project(ws, rows), "--max-drafts", 0)
    assert found == []
    assert {each["conversation"] for each in mined["worth_reading"]} == {f"s{n}" for n in range(1, 40, 2)}
    assert "learnt from 30 outcomes. On held-out ones, a failure outranks a success 100%" in mined["notes"][0]


def test_no_code_reaches_a_draft_or_the_summary(ws):
    done = project(ws, sound() + [row for n, fault in enumerate(FAULTS) for row in faulty(n, fault)]).run(
        "mine", "--json"
    )
    written = done.out + "".join(body.decode() for body in ws.files("drafts").values())
    assert done.lines[0]["drafted"] == 4
    assert [number for number in range(4) if code_of(number) in written] == []
