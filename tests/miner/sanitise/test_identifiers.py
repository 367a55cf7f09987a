import re
from pathlib import Path

import pytest

from tracegold.project import parse_project
from tracegold_miner.sanitise.sanitiser import Sanitiser


def sanitiser(settings=""):
    return Sanitiser(parse_project(f"sanitise: {{names: list, {settings}}}", Path("tracegold.yaml")))


LISTED = sanitiser()
UNEXPLAINED = [
    "«7302»",
    "it is «7302», thanks",
    "where has «58201937» got to",
    "«q 7 z 2 k 9»",
    "yes it's «wzk 381»",
    "the number is «zp 47 kd» I think",
    "cancel «QZ7KLM» and «HBWXTQ» please",
    "«KOVABU»",
    "it's «4 4 7 1»",
    "«58201937» may",
    "look up «a81f3c9e» for me",
    "wo bleibt meine Sendung «4821377»",
    "il mio codice «4821»",
    "我的订单是«58201937»谢谢",
    "мой заказ «AB-58201»",
    "run «550e8400-2019-41d4-a716-446655440000»",
    "the car is «1HGCM82633A004352»",
    "«X1234567L»",
    "«48 fernleigh glen carlow 40213»",
    "open «Ashgrove»_«Pemberley»_tax_2031.pdf",
]
KNOWN = [
    "pay «NL02ABNA0123456789» «DE75512108001245126199» «GB29 NWBK 6016 1331 9268 19»",
    "pay «BE71 0961 2345 6769» or «NO9386011117947»",
    "ring «030/5550/1847», thanks",
    "ring «030 / 5550 1847» or «+49 30/55501847»",
    "«0475/12.34.56» or «415/867-5309»",
    "saved to /Users/«dpemberley»/tax and /home/«tq».",
    r"in C:\Users\«Dara Pemberley»\Desktop",
    "Cookie: sid=«a81f3c»; theme=dark; cart=«kq.zzplm»",
    "I am at «53.796512», -«1.547813»",
    "lat=«53.7965»&lng=-«1.5478»",
    "at «53°47'47\"»N",
    "my plate is «B-MW 1234» and reg «yk19 zpl»",
    "MRN «4821-A»",
    "«14 orchard road leeds ls6 2qt»",
    "send it to «92 birch lane dayton oh 45402» tomorrow",
    "my address is «7 22 nd street new haven» and hurry",
    "«hauptstraße 12 10115 berlin»",
    "«via roma 12 00184 roma»",
]


@pytest.mark.parametrize("marked", UNEXPLAINED + KNOWN)
def test_a_value_is_replaced_whole_and_check_knows_its_stand_in(marked):
    found = LISTED.mark(re.sub("[«»]", "", marked))
    assert found.originals() == re.findall("«(.*?)»", marked)
    assert list(LISTED.find_unreplaced(found.with_stand_ins())) == []


@pytest.mark.parametrize("marked", UNEXPLAINED + KNOWN)
def test_the_logs_evidence_spares_only_a_guess(marked):
    text = re.sub("[«»]", "", marked)
    assert (LISTED.with_allowed((), guesses=True).clean(text) == text) == (marked in UNEXPLAINED)


@pytest.mark.parametrize(
    "text",
    [
        "book it for the 23rd at 1400",
        "it costs 1249 euros, and I paid 12499",
        "ts=1930000000, v2.10.4, 2019-2024, 2031-03-04T10:15:30.123456Z, 20310304",
        "1200",
        "2019",
        "wake me at 0730",
        "alarm at 1420",
        "transfer 1250",
        "14 März 2031",
        "3 de marzo de 2031",
        "FY2031 or Q3-2031",
        "1 2 3 4",
        "from 01/02/2031 - 05/02/2031, until 04/2031, open 24/7, 0900-1730",
        "I walked 12345 steps and 50000 more, at 1920x1080",
        "is gpt-4o or an iphone15 better than mp3, 1080p, covid-19 and sha256",
        "URGENT: REFUND my order, HTTPS is broken",
        "bus 142",
        "on the 10 11 12",
        "Wecker um 17 Uhr",
        "von 5 bis 7",
        "Weck mich um 0645",
        "überweise 12.345,67 € oder 12 500 kr",
        "sveglia da 5 a 7",
        "réveil de 9 h à 17 h 30",
        "väck mig kl 7 på fredag",
        "把闹钟设为2031年3月4日",
        "scores 0.91234, 0.12345 in /home/user/report_final.pdf",
        "2 plates 4 cups, and registration 2031",
        "address line 2 is missing",
    ],
)
def test_what_is_explained_stays(text):
    assert LISTED.clean(text) == text


def test_an_allowed_code_stays():
    assert sanitiser("allow: [RTX4090]").mark("RTX4090 or QZ7KLM").originals() == ["QZ7KLM"]


def test_a_stand_in_keeps_the_outline():
    assert re.fullmatch(r"AB-(?!58201)\d{5} or (?!58201937)\d{8}", LISTED.clean("AB-58201 or 58201937"))


def test_many_codes_keep_apart_and_pass_check():
    clean = LISTED.clean([f"QZ{58201 + 7 * n}K" for n in range(1200)])
    assert len(set(clean)) == 1200
    assert list(LISTED.find_unreplaced(clean)) == []


@pytest.mark.parametrize(("name", "rest"), [("Rd", "the 23rd"), ("Ko", "a 5ko win"), ("Vu", "the vu2 meter")])
def test_a_short_name_is_not_replaced_inside_another_word(name, rest):
    marked = LISTED.mark(f"ask {name} about {rest}", context=[f'{{"first_name": "{name}"}}'])
    assert marked.originals() == [name]


def test_a_stand_in_is_known_directly_after_one_for_a_code():
    assert list(LISTED.find_unreplaced("xxx 24 wetherby street")) == []
