"""What one part of a conversation shows about a value holds in every other part."""

import re

import pytest

from tracegold.agent.trajectory import Step
from tracegold.project import parse_project
from tracegold_miner.rows import Interaction
from tracegold_miner.sanitise import birthdays, stand_ins
from tracegold_miner.sanitise.sanitiser import Sanitiser


@pytest.fixture
def sanitiser(tmp_path):
    return Sanitiser(parse_project("sanitise: {names: list}", tmp_path / "tracegold.yaml"))


@pytest.mark.parametrize("written", ["11/23/1984", "23.11.84", "Nov 23rd, 1984", "23 November 1984"])
def test_a_birthday_in_a_record_has_the_same_stand_in_however_the_user_writes_it(sanitiser, written):
    said, record = sanitiser.clean([f"Mine is {written}", {"dob": "1984-11-23"}])
    assert record["dob"] != "1984-11-23"
    assert birthdays.readings(record["dob"])[0] in birthdays.readings(said.removeprefix("Mine is "))


@pytest.mark.parametrize(
    ("tool", "arguments", "stays"),
    [
        ("verify_user", {"response": "biscuit"}, False),
        ("unlock", {"pin": "8264", "answer": "biscuit"}, False),
        ("add_to_basket", {"food": "biscuit"}, True),
    ],
)
def test_an_ordinary_word_is_a_secret_if_a_call_verifies_someone_by_it(sanitiser, tool, arguments, stays):
    turns = [Interaction(id="1", message="biscuit", tools=(Step(tool, arguments, "ok"),))]
    assert (sanitiser.for_conversation(turns).clean("biscuit") == "biscuit") is stays


def test_a_birthplace_goes_from_the_message_too(sanitiser):
    clean = sanitiser.clean(["It was Tulsa", {"birth_city": "Tulsa"}])
    assert "Tulsa" not in str(clean)
    assert list(sanitiser.find_unreplaced(clean)) == []


def test_an_id_that_could_be_a_phone_number_gets_an_ids_stand_in(sanitiser):
    clean = sanitiser.clean({"arguments": {"item_ids": ["3334537816"], "phone": "9374812290"}})
    assert stand_ins.is_code(clean["arguments"]["item_ids"][0])
    assert "55501" in clean["arguments"]["phone"]
    assert list(sanitiser.find_unreplaced(clean)) == []


def test_a_key_that_labels_part_of_an_answer_is_no_id(sanitiser):
    asking = Interaction(id="1", message="I have moved", response="What is your new address and zip?")
    saved = Step("set_address", {"address2": "Suite 5"}, "ok")
    answer = Interaction(id="2", message="Address2: Suite 5, zip 60614", previous=asking, tools=(saved,))
    clean = sanitiser.for_conversation([asking, answer]).clean("I have address2 and 60614")
    assert "address2" in clean
    assert "60614" not in clean


def test_a_products_material_is_no_name(sanitiser):
    assert sanitiser.clean({"result": {"material": "Zorbatex"}}) == {"result": {"material": "Zorbatex"}}


def test_an_id_that_was_typed_on_its_own_is_no_password(sanitiser):
    typed = Interaction(id="1", message="olga_petrov_3668", tools=(Step("get_user", {"user_id": "olga_petrov_3668"}),))
    turns = [typed, Interaction(id="2", message="Thanks", previous=typed)]
    assert re.fullmatch(r"(?!olga)[a-z]+_[a-z]+_\d{4}", sanitiser.for_conversation(turns).clean(typed.message))


def test_a_letters_sign_off_is_no_name(tmp_path, name_model):
    sanitiser = Sanitiser(parse_project("sanitise: {names: model}", tmp_path / "tracegold.yaml"))
    assert re.fullmatch(r"Any thoughts\?\n\nBest,\n(?!Sam)\w+", sanitiser.clean("Any thoughts?\n\nBest,\nSam"))
