"""Whether a fix held, once a group's cases are locked."""

import json
from datetime import UTC, datetime

import pytest

from support.workspace import FIXED_ROUTER, ROUTER

KINDS = ("early", "cheap", "direct", "quiet", "local", "sleeper")
TRAINS = [(f"find the {kind} train", "transport_x") for kind in KINDS]
RIGHT = [(f"call a {kind} taxi", "transport_x") for kind in KINDS] + [("weather today please", "weather_x")] * 3


def locked_rain(ws):
    """A project whose cases of "rain" in "train" were promoted, mended and locked."""
    ws.routed(TRAINS + RIGHT)
    (group,) = ws.json("mine")["groups"]
    ws.run("promote", *group["drafts"])
    assert ws.json("mine")["locked"] == []
    ws.write("router.py", FIXED_ROUTER)
    ws.run("lock")
    return ws


def test_a_mended_router_has_stopped_its_fault_and_an_undone_fix_has_not(ws):
    (held,) = locked_rain(ws).json("mine")["locked"]
    assert (held["state"], held["word"], held["rows"], held["judged"], held["expected"]) == (
        "stopped",
        "rain",
        0,
        15,
        6,
    )
    assert held["cases"] == sorted(case["name"] for case in ws.cases())
    assert {case["metadata"]["origin"]["locked"] for case in ws.cases()} == {datetime.now(UTC).date().isoformat()}
    assert 'stopped weather extra "rain" none in 15 rows with today\'s router' in " ".join(ws.run("mine").out.split())
    ws.write("router.py", ROUTER)
    (undone,) = ws.json("mine")["locked"]
    assert (undone["state"], undone["rows"]) == ("continues", 6)


def test_silence_is_not_taken_for_a_fix(ws):
    locked_rain(ws).log(RIGHT[:4])
    assert [(each["state"], each["doubt"]) for each in ws.json("mine")["locked"]] == [("unknown", "too_few_rows")]
    ws.log(TRAINS + RIGHT * 2)
    ws.write("router.py", FIXED_ROUTER.replace("    return", "    assert 'train' not in message\n    return"))
    assert [(each["state"], each["doubt"]) for each in ws.json("mine")["locked"]] == [("unknown", "rows_lost")]


def test_rows_that_are_left_count_though_no_group_is_named_for_them(ws):
    locked_rain(ws).log([*(TRAINS + RIGHT) * 4, ("is my trainee's taxi here", "transport_x")])
    ws.write("router.py", ROUTER.replace("in message.lower()", "in (message + ' ').replace('train ', 'taxi ')"))
    ws.configure(
        routing={
            "router": "router:route",
            "categories": {"weather": ["weather_*"], "transport": ["transport_*"]},
            "live": True,
        }
    )
    mined = ws.json("mine")
    assert [group["trigger"] for group in mined["groups"]] == [None]
    assert [(each["state"], each["rows"]) for each in mined["locked"]] == [("fewer", 1)]


def test_a_decision_with_no_earlier_rate_claims_no_fix(ws):
    lines = map(json.loads, locked_rain(ws).read("datasets/decisions.jsonl").splitlines())
    ws.jsonl("datasets/decisions.jsonl", [{**line, "baseline": None, "draft_format": 1} for line in lines])
    assert [(each["state"], each["doubt"]) for each in ws.json("mine")["locked"]] == [("unknown", "no_baseline")]
    ws.write("router.py", ROUTER)
    assert [(each["state"], each["rows"]) for each in ws.json("mine")["locked"]] == [("continues", 6)]


def alerts(day, wrong):
    """A day of a classifier's log: ten answers, of which `wrong` were corrected by a person."""
    when = {"created_at": f"2031-03-{day:02}T12:00:00"} if day else {}
    return [
        {
            "message": f"disk {KINDS[n % 6]} is full",
            "prediction": "fire",
            "label": "quiet" if n < wrong else "fire",
            **when,
        }
        for n in range(10)
    ]


@pytest.mark.parametrize(
    ("later", "state", "after"),
    [
        ([], "unknown", "2031-03-01"),
        ([(2, 0)], "stopped", "2031-03-01"),
        ([(2, 4), (3, 4)], "continues", "2031-03-01"),
        ([(2, 4), (3, 0), (4, 0)], "stopped", "2031-03-02"),
        ([(2, 0), (3, 1), (4, 0), (5, 0)], "fewer", "2031-03-01"),
    ],
)
def test_a_logged_fault_is_judged_by_the_rows_after_its_lock(ws, later, state, after):
    ws.write("app.py", "def decide(text):\n    return 'quiet'\n")
    ws.suite("classification", task="app:decide", dimensions={"alert": {"labels": ["fire", "quiet"]}})
    ws.configure(sources={"log": {"kind": "file", "path": "log.jsonl"}}, signals=[{"kind": "label", "suite": "s"}])
    ws.jsonl("log.jsonl", alerts(1, 4))
    (group,) = ws.json("mine")["groups"]
    ws.run("promote", *group["drafts"])
    ws.jsonl("log.jsonl", [row for day in [(1, 4), *later] for row in alerts(*day)])
    assert [(each["state"], each["after"]) for each in ws.json("mine")["locked"]] == [(state, after)]
    if not later:
        ws.jsonl("log.jsonl", alerts(None, 0))
        assert [each["doubt"] for each in ws.json("mine")["locked"]] == ["no_times"]
