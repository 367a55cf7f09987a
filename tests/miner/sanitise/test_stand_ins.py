import random
import re
from datetime import date

import pytest

from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sanitise.sanitiser import fingerprint
from tracegold_miner.sanitise.spans import Span
from tracegold_miner.sanitise.stand_ins import StandIns


def replaced(*values, texts=(), seed="seed"):
    chosen = StandIns(seed, values, texts)
    return [chosen.replace(*each) for each in values]


def is_known(text, kind):
    return not list(stand_ins.not_stand_ins(text, [Span(0, len(text), kind)]))


@pytest.mark.parametrize(
    ("value", "kind", "shape"),
    [
        ("gift_card_6120458", "account", r"gift_card_[1-9]\d{6}"),
        ("Gift Card 6120458", "account", r"Gift Card [1-9]\d{6}"),
        ("paypal_6120458", "account", r"paypal_[1-9]\d{6}"),
        ("#W6120458", "account", r"#W\d{7}"),
        ("redis://me:pw@cache:6379/0", "url", r"redis://example\.com/[a-z]+"),
        ("QPA07Y", "code", r"[A-Z]{3}\d\d[A-Z]"),
        ("maria_okafor_5512", "account", r"(?!maria)[a-z]+_(?!okafor)[a-z]+_\d{4}"),
        ("jsmith48213", "account", r"(?!jsmith)[a-z]{6}\d{5}"),
        ("512-48-2291", "national_id", r"\d{3}-\d\d-\d{4}"),
        ("4471", "secret", r"[1-9]\d{3}"),
        ("Biscuit", "secret", r"[A-Z][a-z]+"),
        ("hunter2!", "secret", r"[A-Z][a-z]+\d{3}"),
        ("53.7965", "coordinate", r"\d\d\.\d{4}"),
        ("318 Alder Drive, Suite 20", "address", r"\d{3} (?!Alder )[A-Z][a-z]+ Drive, Suite \d{3}"),
        ("101 Highway", "address", r"\d{3} [A-Z][a-z]+ Highway"),
        ("12 North Street", "address", r"\d{3} (?!North )[A-Z][a-z]+ Street"),
        ("555-123-2002", "account", r"\d{3}-555-01\d\d"),
        ("jo at post dot com", "email", r"[a-z]+@[a-z]+\.example\.com"),
        ("9 Elm Grove", "address", r"\d{3} (?!Elm )[A-Z][a-z]+ Grove"),
        ("Lindenstraße 14", "address", r"(?!Linden)[A-Z][a-z]+straße \d{3}"),
        ("March 9, 1984", "birth_date", r"[A-Z][a-z]+ \d\d?, 19\d\d"),
        ("23/04/1984", "birth_date", r"\d\d/\d\d/19\d\d"),
    ],
)
def test_a_stand_in_keeps_its_kind_and_shape_and_check_tells_it_from_the_value(value, kind, shape):
    for seed in range(20):
        [made] = replaced((value, kind), seed=str(seed))
        assert re.fullmatch(shape, made)
        assert is_known(made, kind)
    assert not is_known(value, kind)


def test_two_values_of_one_shape_get_the_same_stand_in_from_one_seed():
    assert replaced(("#W6120458", "account")) == replaced(("#W9934017", "account"))


def test_values_that_were_equal_stay_equal():
    tagged, bare, number, ending = replaced(
        *((each, "account") for each in ("#W6120458", "w6120458", "6120458", "0458"))
    )
    assert (tagged, bare, ending) == (f"#W{number}", f"w{number}", number[-4:])
    ending, card = replaced(("9424", "account"), ("6011 0009 9013 9424", "card"))
    assert card.endswith(ending)
    assert is_known(ending, "account")
    user, name, email = replaced(
        ("maria_okafor_5512", "account"), ("Maria Okafor", "person"), ("maria.okafor7@post.org", "email")
    )
    assert user.split("_")[:2] == name.lower().split() == re.findall("[a-z]+", email)[:2]


def test_values_that_differed_still_differ_when_their_shape_runs_out():
    made = replaced(*((str(pin), "secret") for pin in range(3000, 3300)))
    assert len(set(made)) == 300
    assert all(is_known(each, "secret") for each in made)


def test_an_address_is_the_same_in_a_sentence_as_in_fields():
    parts = ["318 Alder Drive, Suite 204, Dayton, OH 45402", "318 Alder Drive", "Suite 204", "45402"]
    whole, street, suite, postcode = replaced(*((part, "address") for part in parts), texts=[*parts, "Dayton"])
    assert whole == f"{street}, {suite}, Dayton, OH {postcode}"
    assert is_known(whole, "address")


def test_birthdays_differ_and_keep_their_age_group_on_the_day_of_the_conversation():
    born = ["2011-02-03", "2004-06-07", "1971-08-09", "1972-08-09", "9 August 1972"]
    made = replaced(*((day, "birth_date") for day in born), texts=["The current time is 2012-05-15.", *born])
    ages = [(date(2012, 5, 15) - date.fromisoformat(day)).days / 365.25 for day in made[:4]]
    assert 0 <= ages[0] < 2 <= ages[1] < 12 < 18 < min(ages[2:])
    assert made[2] != made[3]
    assert made[4] == f"{date.fromisoformat(made[3]):%d %B %Y}".lstrip("0")


@pytest.mark.parametrize(("digits", "most"), [(4, 0.025), (5, 0.025), (7, 0.003), (10, 0.0005)])
def test_few_real_numbers_pass_for_stand_ins(digits, most):
    draw = random.Random(1)
    numbers = [str(draw.randrange(10 ** (digits - 1), 10**digits)) for _ in range(5000)]
    assert sum(is_known(number, "account") for number in numbers) / len(numbers) <= most


@pytest.mark.parametrize("old", ["XX0412", "900412", "xxxx_xxxx_0000682", "example-secret-412", "1 January 1971"])
def test_the_stand_ins_of_stored_cases_are_still_known(old):
    assert is_known(old, "account")


def test_a_stored_case_and_a_new_draft_of_it_are_duplicates():
    code, born = replaced(("QPA07Y", "code"), ("9 March 1984", "birth_date"))
    assert fingerprint({"message": f"cancel {code}, born {born}"}) == fingerprint(
        {"message": "cancel XXX412, born 1 January 1971"}
    )
