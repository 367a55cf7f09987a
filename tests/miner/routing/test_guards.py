"""Guards: right routes that come with a fault, so that its careless fix fails the gate."""

import json
import shutil

import pytest
import yaml

from support.reviewing import drive, own_modules, reviewer  # noqa: F401
from support.workspace import REPOSITORY, ROUTER, routing_case

WRONG = ["Book a train to the coast", "When does my train leave", "Is the last train delayed", "Find a cheap train"]
RIGHT = ["Will it rain at the weekend", "Is it raining in the hills", "How much rain fell overnight"]
RELIES_ON_ANOTHER_WORD = "Does the weather bring rain"
ROWS = [
    *((message, "transport_find") for message in WRONG),
    *((message, "weather_get") for message in (*RIGHT, RELIES_ON_ANOTHER_WORD, "rain instead")),
]
CARELESS = ROUTER.replace(', "rain"', "")
WORD_START = ROUTER.replace("word in message.lower()", "' ' + word in ' ' + message.lower()")


def mined(ws, rows=ROWS, **options):
    ws.routed(rows, gate=["intent_accuracy >= 0"], **options).run("mine")
    return ws.json("drafts")


def texts(guards):
    return sorted(guard["case"]["inputs"]["message"] for guard in guards)


def guard_cases(ws):
    return [case for case in ws.cases() if case["metadata"].get("slices") == ["guard"]]


def test_a_promoted_guard_fails_the_careless_fix_and_passes_the_right_one(ws):
    drafts = mined(ws)
    assert texts(drafts[0]["guards"]) == sorted(RIGHT)
    accepted = ws.json("promote", drafts[0]["id"], "--guards")["accepted"]
    assert [each["status"] for each in accepted] == ["open", "locked", "locked", "locked"]
    ws.run("check")
    ws.write("router.py", CARELESS)
    ws.env["COLUMNS"] = "300"
    shown = ws.run("run", "s", code=1).out
    assert 'guard against deleting "rain" from weather' in " ".join(shown.split())
    ws.write("router.py", WORD_START)
    ws.run("lock", "s")
    assert ws.score(code=0)["cases"]["passed"] == 4


def test_a_word_to_add_is_guarded_against_matching_inside_other_words(ws):
    days = ["today", "tonight", "on monday", "on friday", "this week", "at noon", "at dawn", "soon", "now", "later"]
    asks = {"where is the bus": "transport_find", "is there a bus": "transport_find", "call a taxi": "transport_find"}
    asks |= {"how is the weather": "weather_get", "is it sunny weather": "weather_get"}
    rows = [(f"{ask} {day}", tool) for ask, tool in asks.items() for day in days]
    router = ROUTER.replace('"train"', '"train", "taxi"')
    drafts = mined(ws, [*rows, ("Weather for my business trip", "weather_get")], router=router)
    assert texts(drafts[0]["guards"]) == ["Weather for my business trip"]


def test_guards_are_hidden_until_their_fault_is_accepted_and_come_once(ws):
    ws.routed(ROWS)
    assert ws.json("mine", "--max-drafts", 2)["pending"] == 2
    first, second = ws.json("drafts")
    shown = ws.run("promote", first["id"]).out
    assert f"tracegold promote {' '.join(sorted(each['id'] for each in first['guards']))}" in " ".join(shown.split())
    assert ws.json("promote", second["id"])["guards"] == []
    assert ws.json("drafts") == []
    ws.run("reject", first["guards"][0]["id"], "--reason", "already covered")
    ws.run("promote", first["id"], "--guards")
    assert len(guard_cases(ws)) == 2
    ws.run("mine")
    (third,) = ws.json("drafts")
    assert third["guards"] == []
    assert "No guard of these drafts waits" in ws.run("promote", third["id"], "--guards").err


def test_a_guard_is_tested_after_sanitising_and_is_no_case_already(ws):
    private = "Send the forecast to rain.smith@fastmail.com"
    rows = [*ROWS, (private, "weather_get")]
    drafts = mined(ws, rows, cases=[routing_case("known", RIGHT[0], ["weather"])])
    assert texts(drafts[0]["guards"]) == sorted(RIGHT[1:])
    assert b"fastmail" not in b"".join(ws.files("drafts").values())


def test_a_guard_has_stand_ins_for_what_its_row_says_of_the_user(ws):
    said = [*ROWS[:4], ("Will it rain on plumtree today", "weather_get")]
    rows = [{"user_message": text, "tools_used": tool, "user_id": "plumtree"} for text, tool in said]
    (text,) = texts(mined(ws, rows)[0]["guards"])
    assert "plumtree" not in text


def test_a_guard_is_locked_even_after_the_careless_fix(ws):
    drafts = mined(ws)
    ws.write("router.py", CARELESS)
    assert "fails today" in ws.run("promote", drafts[0]["id"], "--guards").err
    assert ws.score(code=1)["failed_rules"] == ["locked cases pass"]


def test_one_command_declines_all_of_a_triggers_guards(ws):
    guards = ws.json("promote", mined(ws)[0]["id"])["guards"]
    rejected = ws.json("reject", guards[0]["id"], "--group", "--reason", "already covered")["rejected"]
    assert rejected == [guard["id"] for guard in guards]


def test_a_live_router_is_not_probed_for_guards(ws):
    router = ROUTER.replace("    return", "    open('asked', 'a').write(message + '\\n')\n    return")
    drafts = mined(ws, router=router, live=True)
    assert [guard for draft in drafts for guard in draft["guards"]] == []
    assert set(ws.read("asked").splitlines()) == {message for message, _ in ROWS}


def test_guards_travel_in_a_pack(ws):
    drafts = mined(ws)
    ws.env["TRACEGOLD_IDENTITY"] = str(ws.root / "key.txt")
    (public,) = [word for word in ws.run("drafts", "keygen").out.split() if word.startswith("age1")]
    ws.configure(drafts={"recipients": [public]}).run("drafts", "pack", "pack.age")
    shutil.rmtree(ws.root / "drafts")
    (ws.root / "log.db").unlink()
    ws.run("drafts", "unpack", "pack.age")
    ws.run("promote", drafts[0]["id"], "--guards")
    assert len(guard_cases(ws)) == 3


def test_a_stored_draft_with_guards_opens_and_an_edited_guard_is_checked(ws):
    (stored,) = (REPOSITORY / "tests/fixtures/guards").glob("*.yaml")
    draft = yaml.safe_load(stored.read_text())
    draft["guards"][0]["case"]["inputs"]["message"] = "Send rain warnings to t.vandersloot@fastmail.com"
    ws.routed().write(f"drafts/{stored.name}", json.dumps(draft))
    assert "holds personal data" in ws.error("promote", draft["id"], "--guards", code=1)
    assert guard_cases(ws) == []


@pytest.mark.parametrize(("keys", "added", "undo"), [("A", 3, "u"), ("R 1", 0, "u"), ("r 1 A", 2, "u u")])
def test_the_reviewer_decides_on_guards_next_and_can_undo_it(ws, keys, added, undo):
    mined(ws)
    before = ws.files("drafts") | {"dataset": ws.read("datasets/s.yaml")}

    def shows_a_guard(screen):
        return 'Guard against deleting "rain"' in screen and any(message in screen for message in RIGHT)

    def is_decided(screen):
        return len(guard_cases(ws)) == added and not shows_a_guard(screen)

    drive(reviewer(ws), "a", shows_a_guard, keys, is_decided, "a", is_decided, f"u {undo}", shows_a_guard, "u")
    after = ws.files("drafts") | {"dataset": ws.read("datasets/s.yaml")}
    assert {name: content for name, content in after.items() if name != "drafts/guards/.gitignore"} == before


def test_guards_wait_for_the_next_review(ws):
    ws.run("promote", *(draft["id"] for draft in mined(ws)))
    assert "Accepted 3 drafts, as locked" in drive(reviewer(ws), "A")
