"""A proposed fix does what it says when it is really made."""

import itertools
import re

import pytest

from support.workspace import routing_case

ROUTER = """
import re

KEYWORDS = {
    "weather": ["weather", "rain"],
    "transport": ["train", "taxi"],
    "calendar": ["remind"],
    "code": ["deploy", "pr"],
}

def route(message):
    return [name for name, words in KEYWORDS.items() if any(re.search(word, message.lower()) for word in words)]
"""
PATTERNS = {"word_start": r"\\b{}", "whole_word": r"\\b{}\\b", "drop": "(?!){}"}
DAYS = ["today", "tonight", "on monday", "on friday", "this week", "at noon", "at dawn", "soon", "now", "later"]


def rows(tool, *texts):
    return [(f"{text} {day}", f"{tool}_x") for text, day in itertools.product(texts, DAYS)]


LOG = [
    *rows("transport", "find a train", "is my train late", "call a taxi", "where is the bus", "is there a bus"),
    *rows("weather", "will it rain", "is it raining", "how is the weather"),
    *rows("code", "open a pr", "deploy it"),
    *rows("calendar", "remind me of the price", "remind me to approve it"),
    ("Is a thunderrain due, asks Mary Jones", "weather_x"),
    ("remind me of the bus strike", "calendar_x"),
]


def fixes(mined):
    return {group["trigger"]: group["fix"] for group in mined["groups"] if group["fix"]}


def right_rows(source):
    exec(source, scope := {})
    return {text for text, tool in LOG if scope["route"](text) == [tool.removesuffix("_x")]}


def test_each_fix_fixes_and_breaks_the_rows_that_it_says(ws):
    found = fixes(ws.routed(LOG, ROUTER).json("mine"))
    assert {word: fix["action"] for word, fix in found.items()} == {
        "rain": "word_start",
        "pr": "whole_word",
        "bus": "add",
    }
    before = right_rows(ROUTER)
    for word, fix in found.items():
        old, new = f'"{word}"', f'"{PATTERNS.get(fix["action"], "").format(word)}"'
        after = right_rows(ROUTER.replace(*(('"taxi"', r'"taxi", r"\bbus\b"') if word == "bus" else (old, new))))
        assert (fix["fixes"], fix["breaks"], fix["estimated"]) == (len(after - before), len(before - after), False)
        assert fix["fixed_example"] in after - before
    assert found["bus"]["broken_example"] == "remind me of the bus strike"
    assert "thunderrain" in found["rain"]["broken_example"]
    assert "Jones" not in found["rain"]["broken_example"]


def test_the_fix_is_shown_with_its_place_and_stored_with_the_draft(ws):
    said = " ".join(ws.routed(LOG, ROUTER).run("mine").out.split())
    assert re.search(r'20 1 weather match "rain" only at the start of a word, at router.py:5', said)
    group = next(each["group"] for each in ws.json("drafts") if each["group"]["trigger"] == "bus")
    assert (group["fix"]["action"], group["fix"]["fixes"], group["place"]) == ("add", 20, "router.py:6")
    assert ws.read("router.py") == ROUTER


def test_a_fix_that_breaks_more_than_it_fixes_is_not_proposed(ws):
    log = [*rows("transport", "call a taxi", "get me a taxi"), *rows("calendar", "remind the taxi firm")]
    (group,) = ws.routed(log, ROUTER).json("mine")["groups"]
    assert (group["trigger"], group["fix"], group["place"]) == ("taxi", None, {"file": "router.py", "line": 6})


def test_a_word_that_only_one_repeated_message_has_is_not_proposed(ws):
    log = [*rows("transport", "call a taxi"), *[("purple elephants", "transport_x")] * 30]
    mined = ws.routed(log, ROUTER).json("mine")
    assert (mined["groups"][0]["count"], fixes(mined)) == (30, {})


def test_a_row_that_is_wrong_in_another_way_too_is_not_counted_as_fixed(ws):
    found = fixes(ws.routed([*LOG, *rows("transport", "the price of a train")], ROUTER).json("mine"))
    assert found["rain"]["fixes"] == 20


def test_the_probe_budget_holds(ws):
    counting = ROUTER.replace("def route(message):", "def route(message):\n    open('calls', 'a').write('.')")
    calls = {}
    for probes in (50_000, 0, 100):
        ws.write("calls", "")
        mined = ws.routed(LOG, counting, probes=probes).json("mine", "--max-drafts", "0")
        calls[probes] = len(ws.read("calls"))
    assert calls[100] - calls[0] <= 2 * 100 < calls[50_000] - calls[0]  # a probe may be repeated as a check
    assert any("probes ran out" in each for each in mined["warnings"])


def test_a_fix_from_a_sample_is_marked(ws):
    found = fixes(ws.routed(LOG * 200, ROUTER).json("mine"))
    assert found["rain"]["estimated"]
    assert found["rain"]["fixes"] == pytest.approx(4000, rel=0.1)


MATCH = "\ndef route(m):\n    return [c for c, ws in TABLE.items() if any(w in m.lower() for w in ws)]\n"
SOURCES = {
    "another module, beside a comment": (
        {
            "router.py": "from words import TABLE" + MATCH,
            "words.py": "# 'rain' is wet\nTABLE = {\n'transport': ['train'],\n'weather': [\n'rain'],\n}",
        },
        ("words.py", 5),
    ),
    "a data file": (
        {
            "router.py": "import yaml\nTABLE = yaml.safe_load(open('data/words.yaml'))" + MATCH,
            "data/words.yaml": "# rain\ntransport: [train]\nweather:\n- sun\n- rain\n",
        },
        ("data/words.yaml", 5),
    ),
    "JSON": (
        {
            "router.py": "import json\nTABLE = json.load(open('words.json'))" + MATCH,
            "words.json": '{\r\n\t"transport": ["train"],\r\n\t"weather": ["rain"]\r\n}',
        },
        ("words.json", 3),
    ),
    "branches and patterns": (
        {
            "router.py": "import re\ndef route(m):\n    found = []\n"
            "    if 'train' in m:\n        found.append('transport')\n"
            "    if re.search(r'sun|rain', m):\n        found.append('weather')\n    return found\n"
        },
        ("router.py", 6),
    ),
    "a word on two lines": (
        {"router.py": "OLD = {'weather': ['rain']}\nTABLE = {'transport': ['train'], 'weather': ['rain']}" + MATCH},
        None,
    ),
    "a word that is put together": (
        {"router.py": "TABLE = {'transport': ['train'], 'weather': ['ra' + 'in']}" + MATCH},
        None,
    ),
}


@pytest.mark.parametrize(("sources", "place"), SOURCES.values(), ids=SOURCES)
def test_where_a_trigger_stands(ws, sources, place):
    ws.routed([*rows("transport", "find a train"), *rows("weather", "will it rain")])
    for name, text in sources.items():
        ws.write(name, text)
    (group,) = ws.json("mine")["groups"]
    assert (group["trigger"], group["place"]) == ("rain", place and {"file": place[0], "line": place[1]})


def test_a_prompted_router_gets_sanitised_examples(ws):
    asks = ["how heavy is the traffic near", "any traffic jams around", "show traffic on the road to"]
    log = [(f"{ask} the {end}, asks jo@corp.com", "transport_x") for ask in asks for end in ("port", "mill", "zoo")]
    router = "def route(message):\n    return ['weather']\n"
    ws.routed([*log, *rows("weather", "will it rain")], router, live=True)
    groups = ws.json("mine")["groups"]
    examples = [each for group in groups for each in group["fix_examples"]]
    assert [group["fix"] for group in groups] == [None] * len(groups)
    assert examples
    assert all(each["categories"] == ["transport"] and "jo@corp" not in each["message"] for each in examples)
    assert "Their effect is not tested" in " ".join(ws.run("mine").out.split())


def test_a_fix_that_breaks_a_committed_case_is_not_proposed(ws):
    ws.routed(LOG, ROUTER)
    cases = [("Review my prs", "code"), ("remind me to pay for the bus", "calendar"), ("find a train", "transport")]
    ws.dataset([routing_case(text, text, [category]) for text, category in cases])
    actions = {word: fix["action"] for word, fix in fixes(ws.json("mine")).items()}
    assert actions == {"rain": "word_start", "pr": "word_start"}  # "pr" as a whole word would miss "prs"


def test_a_fix_that_rests_on_two_messages_is_not_proposed(ws):
    log = [*rows("weather", "how is the weather"), *[("find a train", "transport_x"), ("my train", "transport_x")] * 9]
    mined = ws.routed(log, ROUTER).json("mine")
    assert [(group["trigger"], group["fix"]) for group in mined["groups"]] == [("rain", None)]
