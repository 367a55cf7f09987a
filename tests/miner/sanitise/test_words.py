import re
from pathlib import Path

import pytest

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.text.words import language_of, unknown_words

LISTED = Sanitiser(parse_project("sanitise: {names: list}", Path("tracegold.yaml")))


def with_names_marked(text, sanitiser=LISTED):
    ((_, spans),) = sanitiser.lines([text])
    for start, end, kind in reversed(spans):
        text = f"{text[:start]}«{text[start:end]}»{text[end:]}" if kind == "person" else text
    return text


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("where is my parcel", "en"),
        ("my name is Þórunn Sigurðardóttir", "en"),
        ("please call Александр Константинович", "en"),
        ("wo bleibt mein Paket", "de"),
        ("no me llames", "es"),
        ("yarın hava nasıl", "tr"),
        ("какая завтра погода", "ru"),
        ("明日の天気", "ja"),
        ("გამარჯობა", "und"),
        ("Giovanni Brambilla", None),
        ("nguyen van minh", None),
        ("joão da silva", None),
        ("48213", None),
        ("", None),
    ],
)
def test_the_language_is_told_by_words_and_script_and_never_by_a_name(text, language):
    assert language_of(text) == language


@pytest.mark.parametrize(
    "marked",
    [
        "«thiruvel»",
        "yes it's «oyelaran», thanks",
        "hello, this is «oyelaran» about the boiler",
        "«thiruvel» and 48213",
        "48213 «thiruvel»",
        "please call «Александр Константинович»",
        "«daisy» password is 48213",
        "tommorrow",
        "thnks",
        "merci",
        "websearch",
        "this is rediculous",
        "play despacito",
        "pin 4821",
        "june",
        "USD",
        "a che ora parte la mia corriera",
        "wo bleibt das Paket",
        "wie ist das Wetter in New York",
        "Ruf bitte «Maria Hinterhuber» morgen an",
        "Schick Herrn «Zaglauer» bitte eine Nachricht",
        "Llama a «Eustaquio Berrocal» mañana por la tarde",
        "Позвони «Ивану Петрову» завтра",
    ],
)
def test_an_unexplained_answer_or_a_name_in_another_language_goes_and_other_words_stay(marked):
    assert with_names_marked(re.sub("[«»]", "", marked)) == marked


def test_evidence_spares_a_guessed_name_but_not_a_listed_one():
    allowing = LISTED.with_allowed((), guesses=True)
    assert with_names_marked("thiruvel", allowing) == "thiruvel"
    assert with_names_marked("maria", allowing) == "«maria»"


def test_check_passes_what_replaced_a_guess():
    assert list(LISTED.find_unreplaced(LISTED.clean("this is thiruvel oyelaran"))) == []


@pytest.mark.parametrize(
    ("text", "unknown"),
    [
        ("ask thiruvel about the colour tommorrow", ["thiruvel"]),
        ("quiero hablar con Zaglauer mañana", ["Zaglauer"]),
        ("yarın Zaglauer ile konuşmak istiyorum", []),
    ],
)
def test_unknown_words_are_no_slips_and_need_a_dictionary(text, unknown):
    assert unknown_words(text) == unknown
