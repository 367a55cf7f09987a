"""A name goes wherever a person stands, and a place, a greeting or a word of a program stays."""

import re
from pathlib import Path

import pytest

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser


def sanitiser(names):
    return Sanitiser(parse_project(f"sanitise: {{names: {names}}}", Path("tracegold.yaml")))


def assert_replaced_as_marked(marked, names):
    found = sanitiser(names).mark(re.sub("[«»]", "", marked))
    assert found.originals() == re.findall("«(.*?)»", marked)
    assert list(sanitiser(names).find_unreplaced(found.with_stand_ins())) == []


@pytest.mark.usefixtures("name_model")
@pytest.mark.parametrize(
    "marked",
    [
        "this is «Florence»",
        "tell «Memphis» I'm late",
        "my niece «Lexus» needs a lift",
        "pick up «Dakota» from school",
        "let «Brooklyn» know",
        "the screen of «Anselm»'s iPhone is cracked",
        "what's the weather in Florence",
        "how far is Memphis from here",
        "call Vodafone",
        "Bonjour!",
        "Rename getUserById to fetchUser",
        "Employee says it is late",
    ],
)
def test_a_name_that_is_also_a_place_goes_where_a_person_stands(marked):
    assert_replaced_as_marked(marked, "model")


@pytest.mark.parametrize(
    "marked",
    [
        "Bonjour!",
        "Merhaba",
        "Hola, where is my order?",
        "my name is «Shalom»",
        "Rename getUserById to AsyncByteStream",
        "@shared_task\ndef send_invoice(order_id):\n    return render('invoice.html', order_id)",
        "Args:\n    address: Optional[Address] = None,\n    limit: int = 5,",
        "ssh -p 22 «rkoval»@build, not root@build",
        "git clone git@github.com:«hbyrne»/ledger.git",
        "the wifi is «SaltyPretzel9», not for the PlayStation5",
        "it is for «Maria Lopez» «17.2.88»",
        "tell «Maria» 17.2.31",
        "«Maria Okafor» asked, and so did the «Okafors»",
        "tell «Savannah», whose login starts with «savannah»",
    ],
)
def test_only_what_is_someones_own_goes(marked):
    assert_replaced_as_marked(marked, "list")


def test_a_number_has_one_stand_in_with_and_without_its_spaces():
    said, call = sanitiser("list").clean(["NHS number 485 777 3456", {"nhs_number": "4857773456"}])
    assert said.replace(" ", "").endswith(call["nhs_number"])
    assert call["nhs_number"] != "4857773456"


@pytest.mark.usefixtures("name_model")
@pytest.mark.parametrize(("name", "stays"), [("Bookshelf", True), ("Maria", False), ("Thandiwe Okonkwo", False)])
def test_a_word_that_names_a_product_stays(name, stays):
    clean = sanitiser("model").clean({"result": {"name": name, "sku": 7}})
    assert (clean["result"]["name"] == name) is stays
