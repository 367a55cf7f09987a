"""Causes where a keyword table is not to blame: the agent, a learned router, one channel or one day."""

import json

import pytest

from support.requests import WORDS, findings, requests, row
from tracegold.util.values import digest

TOOLS = [tool for tool in WORDS if tool]
KEYWORDS = f"""
WORDS = {{tool: each[1].split("|") for tool, each in {WORDS!r}.items() if tool}}
def route(message):
    return {{name.split("_")[0] for name, words in WORDS.items() if any(word in message for word in words)}}
"""
# Every word has a vote, and it never saw a request about traffic.
SEEN = [(each["message"], each["tools"][0]) for each in requests(tools=TOOLS) if "traffic" not in each["message"]]
LEARNED = f"""
from collections import Counter
COUNTS = Counter((word, tool.split("_")[0]) for text, tool in {SEEN!r} for word in text.split())
def route(message):
    def votes(name):
        return sum(COUNTS[word, name] ** 0.5 for word in sorted(set(message.split()))) - 3 * (name == "transport")
    return max(("calendar", "weather", "transport"), key=votes)
"""


def project(ws, rows, router=KEYWORDS, fields=None, **routing):
    ws.routed(router=router, **routing).jsonl("log.jsonl", rows)
    return ws.configure(sources={"log": {"kind": "file", "path": "log.jsonl", "fields": fields or {}}})


def test_the_agents_slip_is_blamed_on_it_and_never_becomes_a_routing_case(ws):
    rows = [
        *requests(tools=TOOLS),
        row("find me a tram", "calendar_add", "slip"),
        row("find me a ride", "transport_bus", "miss"),
    ]
    mined, found = findings(project(ws, rows))
    assert [(each["id"], each["blame"], each["expected_output"]) for each in found] == [
        ("slip", "agent", {"tools": ["transport_bus"]}),
        ("miss", "router", {"categories": ["transport"]}),
    ]
    assert mined["outcomes"]["flagged"] == 2
    assert [draft["case"]["inputs"]["message"] for draft in ws.json("drafts")] == ["find me a ride"]
    suites = {
        "s": {"kind": "routing", "dataset": "datasets/s.yaml"},
        "t": {"kind": "agent", "dataset": "datasets/t.yaml"},
    }
    ws.configure(suites=suites).run("mine")
    (draft,) = (each for each in ws.json("drafts") if each["suite"] == "t")
    assert draft["case"]["expected_output"] == {"tools": ["transport_bus"]}
    assert {each["got"] for each in draft["evidence"]} == {"transport_bus"}


def test_a_needless_tool_after_an_empty_route_is_the_agents_slip(ws):
    _, found = findings(project(ws, [*requests(), row("tell me a joke", "weather_forecast", "slip")]))
    assert [(each["blame"], each["expected_output"]) for each in found] == [("agent", {"tools": []})]
    assert ws.json("drafts") == []


def test_a_learned_routers_misroutes_are_grouped_by_topic_with_one_finding_each(ws):
    mined, found = findings(project(ws, requests(tools=TOOLS), LEARNED))
    assert {group["trigger"] for group in mined["groups"]} == {None}
    assert len(found) == mined["outcomes"]["flagged"] == sum(group["count"] for group in mined["groups"])
    top = mined["groups"][0]
    assert top["about"][0] == "traffic"
    assert "traffic" in top["example"]
    assert top["description"].startswith("requests about traffic")
    assert top["description"].endswith(" of 60 times")


def test_a_group_that_was_closed_under_another_grouping_stays_closed(ws):
    key = digest("routing", "s", "missed", "transport", "raffi")
    decision = {"draft": "0" * 12, "group": key, "verdict": "rejected", "reviewer": "A", "date": "2031-01-01"}
    project(ws, requests(tools=TOOLS), LEARNED).jsonl("datasets/decisions.jsonl", [decision | {"whole_group": True}])
    assert ws.json("mine")["groups"][0]["drafts"] == []


def test_a_word_that_only_sways_a_router_is_not_called_its_trigger(ws):
    sways = "def route(message):\n    return {'code'} if 'zebra' in message and len(message) % 2 else inner(message)\n"
    router = f"{KEYWORDS}inner = route\n{sways}"
    rows = [row(f"find me a zebra {'a' * n}", "transport_bus", f"z{n}") for n in range(2, 13, 2)]
    assert "zebra" not in {
        group["trigger"] for group in project(ws, requests(tools=TOOLS) + rows, router).json("mine")["groups"]
    }


def test_a_slow_router_is_probed_side_by_side(ws):
    slow = """
        import threading, time
        lock, running = threading.Lock(), 0
        def route(message):
            global running
            with lock:
                running += 1
                open("seen", "a").write(f"{running} ")
            time.sleep(0.02)
            with lock:
                running -= 1
            return ["transport"] + ["weather"] * ("rain" in message)
    """
    rows = [row(f"find the {word} train", "transport_bus", word) for word in "red slow late next last early".split()]
    assert [group["trigger"] for group in project(ws, rows, slow, concurrency=4).json("mine")["groups"]] == ["rain"]
    assert max(map(int, ws.read("seen").split())) == 4


def spread(rows):
    """Spread rows over ten days and three channels."""
    return [
        each | {"time": f"2031-03-{1 + 10 * n // len(rows):02}T12:00:00", "channel": ("web", "sms", "app")[n % 3]}
        for n, each in enumerate(rows)
    ]


def misses(**columns):
    return [row(f"find me a ride {'x' * n}", "transport_bus", f"m{n}") | columns for n in range(30)]


def test_a_fault_that_gathers_in_a_channel_or_began_on_a_date(ws):
    rows = spread(requests(tools=TOOLS)) + misses(channel="sms", time="2031-03-08T09:00:00")
    (group,) = project(ws, rows, fields={"extra": ["channel"]}).json("mine")["groups"]
    assert ("channel", "sms", 1) in [(each["column"], each["value"], each["share"]) for each in group["gathers"]]
    assert group["since"] == "2031-03-08"
    assert "began on 2031-03-08" in ws.run("mine").out.replace("\n", " ")


def test_a_fault_that_is_spread_evenly_is_said_to_gather_nowhere(ws):
    rows = spread(requests(tools=["transport_bus", "calendar_add"])) + spread(misses())
    (group,) = project(ws, rows, fields={"extra": ["channel"]}).json("mine")["groups"]
    assert (group["gathers"], group["since"]) == ([], None)


def test_a_personal_value_in_which_a_fault_gathers_is_not_shown(ws):
    rows = spread(requests(tools=TOOLS)) + misses(channel="t.vandersloot@mailbox.test")
    assert "vandersloot" not in project(ws, rows, fields={"extra": ["channel"]}).run("mine", "--json").out


def test_categories_that_the_router_does_not_use_give_a_warning_and_no_cause(ws):
    mined = project(ws, requests(tools=TOOLS), "def route(message):\n    return 'Travel'\n").json("mine")
    assert (mined["groups"], mined["drafted"], mined["disagreement"]) == ([], 0, None)
    assert "It answers Travel; the config has weather" in mined["warnings"][0]


@pytest.mark.parametrize("name", ["aaa", "zzz"])
def test_the_largest_group_survives_thousands_of_small_ones(ws, name):
    ws.write("own.py", "from tracegold_miner import Finding\ndef judge(row):\n    return Finding('odd', row.message)\n")
    letters = str.maketrans("0123456789", "bcdfghjklm")
    rows = [{"message": name if n % 20 == 0 else f"n{str(n).translate(letters)}"} for n in range(6000)]
    project(ws, rows).configure(signals=[{"kind": "own:judge", "suite": "s"}], fragments={"filter": "off"})
    mined = ws.json("mine", "--max-drafts", 0)
    assert (mined["groups"][0]["category"], mined["groups"][0]["count"]) == (name, 300)
    assert "too many different groups" in mined["warnings"][0]


def test_findings_hold_no_log_text_and_a_row_outside_the_sample_has_no_group(ws):
    letters = str.maketrans("0123456789", "bfgjkqvwxz")
    ws.routed([(f"When is the train {str(n).translate(letters)}", "transport_x") for n in range(2500)])
    mined, found = findings(ws)
    assert [each["group"] for each in found].count(mined["groups"][0]["key"]) == 2000
    assert [each["group"] for each in found].count(None) == 500
    assert "train" not in json.dumps(found)
