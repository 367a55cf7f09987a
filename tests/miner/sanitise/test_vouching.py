"""What is the app's own stays, and what is one user's own goes from every part of their conversation."""

import subprocess
from pathlib import Path

import pytest

from tracegold.agent.trajectory import Step
from tracegold.project import parse_project
from tracegold_miner.drafts.agreement import still_agrees
from tracegold_miner.rows import AgentSetup, Interaction
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.vouching import FieldValue, LogEvidence, SampledRow, prompt_terms


@pytest.fixture(autouse=True)
def outside_this_repository(tmp_path, monkeypatch):
    """The words of this file would otherwise be the project's own."""
    monkeypatch.chdir(tmp_path)


def sanitiser():
    return Sanitiser(parse_project("sanitise: {names: list}", Path.cwd() / "tracegold.yaml"))


def turn(message, arguments=None, setup=None):
    steps = (Step("look_up", arguments, "ok"),) if arguments else ()
    return Interaction(id="1", message=message, tools=steps, setup=setup)


def log_of(key, values):
    return LogEvidence(SampledRow(f"u{n}", "", "", [FieldValue(key, each, True)]) for n, each in enumerate(values))


def test_tools_keys_and_codes_stay_though_the_customer_shares_their_spelling():
    record = {"first_name": "Mia", "last_name": "Price", "Price": 40, "origin": "MIA", "RAM": "8GB"}
    clean = sanitiser().clean([{"user": "From MIA, please"}, {"tool": "mia", "result": record}])
    assert clean[0] == {"user": "From MIA, please"}
    assert clean[1]["tool"] == "mia"
    assert {key for key, value in record.items() if clean[1]["result"][key] != value} == {"first_name", "last_name"}
    assert list(sanitiser().find_unreplaced(clean)) == []


def test_a_key_that_is_personal_goes():
    assert "fastpost" not in str(sanitiser().clean({"result": {"jo@fastpost.test": "subscribed"}}))


@pytest.mark.parametrize("value", ["7302", "Snorvik"])
def test_a_value_that_the_user_gave_for_any_argument_goes_from_a_part_without_that_call(value):
    turns = [turn(f"try {value} or the other one", {"reply": value})]
    said, heard = sanitiser().for_conversation(turns).clean([f"try {value} or the other one", f"I tried {value} twice"])
    assert value not in said
    assert said.split()[1] == heard.split()[2]


def test_a_second_try_at_a_secret_goes_with_the_first():
    turns = [turn("my note says 8125 and 3390, for the 10 euros", {"PIN": "8125"})]
    clean = sanitiser().for_conversation(turns).clean(turns[0].message)
    assert ("8125" in clean, "3390" in clean, "10 euros" in clean) == (False, False, True)


@pytest.mark.parametrize(("answer", "stays"), [("I forgot", True), ("butterfly", False)])
def test_a_remark_in_answer_to_a_question_is_no_secret(answer, stays):
    asked = Interaction(id="0", message="hello", response="What is your password?")
    turns = [asked, Interaction(id="1", message=answer, previous=asked)]
    assert (sanitiser().for_conversation(turns).clean(answer) == answer) is stays


def test_plain_values_stay_without_a_log():
    arguments = {
        "cabin": "business",
        "finish": "teal",
        "build": "softshell",
        "upto": "1250",
        "built": "2019",
        "from": "DEN",
    }
    message = "I would like business from DEN in teal, for $1250, built in 2019"
    parts = [message, {"arguments": arguments}]
    assert sanitiser().for_conversation([turn(message, arguments)]).clean(parts) == parts


@pytest.mark.parametrize(("users", "stays"), [(5, True), (4, False)])
def test_a_value_stays_if_many_users_have_it_in_that_field(users, stays):
    informed = sanitiser().for_conversation([turn("take HAT175", {"leg": "HAT175"})], log_of("leg", ["HAT175"] * users))
    assert (informed.clean("take HAT175") == "take HAT175") is stays


def test_an_everyday_word_goes_from_a_field_that_holds_names_however_many_have_it():
    log = log_of("first", ["Sarah", "Michael", "Jennifer", "David", "Susan", *["Biscuit"] * 6])
    informed = sanitiser().for_conversation([turn("we called him Biscuit", {"first": "Biscuit"})], log)
    assert "Biscuit" not in informed.clean("we called him Biscuit")


def test_a_schemas_value_stays_and_a_customer_pasted_into_the_prompt_goes():
    tool = {"name": "look_up", "parameters": {"properties": {"plan": {"enum": ["Zorblat"]}}}}
    setup = AgentSetup("You are helping Snorvik (jo@fastpost.test).", (tool,))
    turns = [turn("Snorvik wants Zorblat", {"plan": "Zorblat", "for": "Snorvik"}, setup)]
    clean = sanitiser().for_conversation(turns).clean(f"{setup.instructions} Snorvik wants Zorblat")
    assert [word for word in ("Snorvik", "fastpost", "Zorblat") if word in clean] == ["Zorblat"]


@pytest.mark.parametrize(("users", "stays"), [(5, True), (1, False)])
def test_a_name_in_the_prompt_stays_if_many_users_got_it(users, stays):
    setup = AgentSetup("You sell Zorblat, and plan X200B.", ())
    log = LogEvidence(SampledRow(f"u{n}", "", "", [], prompt_terms(setup.instructions)) for n in range(users))
    turns = [turn("Is X200B part of Zorblat?", {"plan": "X200B", "range": "Zorblat"}, setup)]
    clean = sanitiser().for_conversation(turns, log).clean(turns[0].message)
    assert ("X200B" in clean, "Zorblat" in clean) == (stays, stays)


@pytest.mark.parametrize(("value", "stays"), [("walnut", False), ("walnut7", False), ("green", True), ("teal", True)])
def test_an_uncommon_word_that_one_user_alone_gave_for_an_argument_goes(value, stays):
    log = log_of("reply", [value, *["teal"] * 100])
    turns = [turn(f"it should be {value} I think", {"reply": value})]
    assert (value in sanitiser().for_conversation(turns, log).clean(turns[0].message)) is stays


@pytest.mark.parametrize("value", ["750ml", "1920x1080", "20251128", "parseConfig"])
def test_a_measure_a_date_or_an_identifier_stays_under_any_key(value):
    turns = [turn(f"please look for {value} again", {"what": value})]
    assert sanitiser().for_conversation(turns).clean(turns[0].message) == turns[0].message


def test_an_id_that_reads_as_a_phone_number_stays_an_id():
    parts = ["Swap item 6175238841, please", {"arguments": {"item_ids": ["6175238841"]}}]
    turns = [turn("Swap it, please", parts[1]["arguments"])]
    informed = sanitiser().for_conversation(turns)
    said, call = informed.replace_until_clean(informed.clean(parts))
    (new,) = call["arguments"]["item_ids"]
    assert (len(new), new in said, new == "6175238841", "55501" in new) == (10, True, False, False)
    assert sanitiser().for_conversation(turns, log_of("item_ids", ["6175238841"] * 5)).clean(parts) == parts


def test_a_numbered_key_stays_though_it_stands_where_a_code_would():
    clean = sanitiser().clean(["my booking reference is address2", {"result": {"address2": ""}}])
    assert clean[1] == {"result": {"address2": ""}}


def test_an_everyday_word_of_another_language_is_nobodys_own():
    turns = [turn("Cancel all of my flights, même if there is no refund for Snorvik")]
    clean = sanitiser().for_conversation(turns, log_of("reply", ["teal"] * 100)).clean(turns[0].message)
    assert ("même" in clean, "Snorvik" in clean) == (True, False)


def test_a_word_of_the_projects_code_stays(tmp_path):
    (tmp_path / "app.py").write_text("import zorblat\n", encoding="utf-8")
    for command in (["init", "-q"], ["add", "app.py"]):
        subprocess.run(["git", *command], cwd=tmp_path, check=True)
    turns = [turn("restart zorblat and snorvik", {"units": ["zorblat", "snorvik"]})]
    clean = sanitiser().for_conversation(turns).clean(turns[0].message)
    assert ("zorblat" in clean, "snorvik" in clean) == (True, False)


def parts(said="A1", tool="cancel", key="order", value="A1"):
    return {"inputs": {"message": f"drop {said}"}, "expected": {"tools": [{"name": tool, "arguments": {key: value}}]}}


@pytest.mark.parametrize(
    ("changes", "agrees"),
    [({"said": "B2", "value": "B2"}, True), ({"said": "B2"}, False), ({"tool": "x"}, False), ({"key": "x"}, False)],
)
def test_a_sanitised_case_must_still_agree_with_its_expectation(changes, agrees):
    assert still_agrees(parts(), parts(**changes)) is agrees
