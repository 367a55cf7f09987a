import json

import pytest

from support.requests import WORDS, requests
from support.workspace import ROUTER, classifier, routing_case

CARELESS = ROUTER.replace('["weather", "rain"]', '["weather"]')
RAINY = ["will it rain today", "is rain coming tomorrow", "does it rain in winter", "how much rain fell overnight"]
ROWS = [
    *((f"book a train for {when}", "transport_book") for when in ("today", "noon", "tonight", "later", "now", "six")),
    *((message, "weather_get") for message in RAINY),
    ("call a taxi", "transport_taxi"),
    ("remind me at noon", "calendar_add"),
    ("am I free tonight", "calendar_list"),
    ("tell my brain a joke", ""),
    ("hello there", ""),
]
COUNTING = """
import os
_route = route
def route(message):
    open(os.environ["CALLS"], "a").write(".")
    return _route(message)
"""


def changed(ws, old=ROUTER, new=CARELESS, rows=ROWS, **routing):
    ws.routed(rows, old, **routing).write(".gitignore", "log.db\n")
    ws.commit()
    ws.write("router.py", new)
    return ws


def impact(ws, *arguments, **options):
    found = ws.json("impact", "--base", "HEAD", *arguments, **options)
    assert found["read"] == sum(found["outcomes"].values())
    return found


def outcomes(found):
    return {name: count for name, count in found["outcomes"].items() if count}


def calls_of(ws, tmp_path):
    ws.env["CALLS"] = str(path := tmp_path / "calls")
    path.touch()
    return lambda: len(path.read_text())


def test_rows_are_counted_and_grouped_by_the_trigger_that_went(ws):
    changed(ws, rows=[*ROWS, (None, "")])
    found = impact(ws, "--max-broken", 3, "--markdown", "out.md", "--html", "out.html", code=1)
    assert outcomes(found) == {
        "fixed": 6,
        "broken": 4,
        "still_right": 2,
        "still_wrong": 1,
        "changed": 1,
        "unjudged": 1,
        "unreadable": 1,
    }
    assert [(each["effect"], each["count"], each["lost"], each["trigger"]) for each in found["groups"]] == [
        ("broken", 4, ["weather"], "rain"),
        ("fixed", 6, ["weather"], "rain"),
        ("changed", 1, ["weather"], "rain"),
    ]
    assert found["groups"][0]["example"] in RAINY
    assert (found["verdict"], found["p_value"]) == ("unclear", pytest.approx(0.7539, abs=1e-4))
    for report in ("out.md", "out.html"):
        assert "6 fixed, 4 broken" in ws.read(report)
        assert found["groups"][0]["example"] in ws.read(report)


def test_no_text_of_the_log_is_shown_unsanitised_and_none_at_all_with_counts_only(ws):
    loud = "\n_route = route\ndef route(message):\n    print(message)\n    return _route(message)\n"
    changed(ws, ROUTER + loud, CARELESS + loud, [("tell sj77@mail.org <b>if</b> rain is due", "weather_get")])
    done = ws.run("impact", "--base", "HEAD", "--html", "out.html", "--max-broken", 1)
    assert "rain is due" in done.out
    assert "sj77" not in done.out + done.err + ws.read("out.html")
    assert "<b>" not in ws.read("out.html")
    done = ws.run("impact", "--base", "HEAD", "--counts-only", "--markdown", "out.md", "--html", "out.html")
    assert "0 fixed, 1 broken" in done.out
    assert "rain" not in done.out + done.err + ws.read("out.md") + ws.read("out.html")


def test_a_new_keyword_is_named_and_a_significant_change_gets_its_verdict(ws):
    rows = [(f"am I free on day {n}", "calendar_list") for n in range(8)]
    found = impact(changed(ws, new=ROUTER.replace('["remind"]', '["remind", "free"]'), rows=rows))
    assert found["verdict"] == "better"
    assert [each["description"] for each in found["groups"]] == ['calendar now fires on "free"']


def test_workers_give_the_same_result(ws):
    changed(ws).jsonl("logs/a.jsonl", [{"message": message, "tools": tool} for message, tool in ROWS])
    ws.jsonl("logs/b.jsonl", [{"message": f"{message} please", "tools": tool} for message, tool in ROWS])
    alone, together = (impact(ws, "--source", "logs/*.jsonl", "--workers", count) for count in (1, 2))
    assert alone["broken"] == 8
    assert together == alone


def test_each_version_is_given_its_own_answer_to_the_turn_before(ws):
    sticky = "\n_route = route\ndef route(message, before):\n    return _route(message) or before or []\n"
    rows = [
        {"session_id": "a", "created_at": f"2031-03-04T12:0{n}:00", "user_message": text, "tools_used": "weather_get"}
        for n, text in enumerate(["will it rain today", "and tomorrow", "and the day after"])
    ]
    changed(ws, ROUTER + sticky, CARELESS + sticky, rows)
    assert outcomes(impact(ws, "--counts-only")) == {"broken": 3}
    assert outcomes(impact(ws, "--counts-only", "--since", "2031-03-04T12:01:00")) == {"broken": 2}


def test_a_follow_up_that_moved_with_the_turn_before_names_no_trigger_of_its_own(ws):
    sticky = "\n_route = route\ndef route(m, before):\n    return _route(m) or ('tomorrow' in m and before) or []\n"
    rows = [
        {"session_id": "a", "created_at": f"2031-03-04T12:0{n}:00", "user_message": text, "tools_used": "weather_get"}
        for n, text in enumerate(["will it rain today", "and tomorrow"])
    ]
    groups = impact(changed(ws, ROUTER + sticky, CARELESS + sticky, rows))["groups"]
    assert {each["description"] for each in groups} == {"lost weather", 'weather no longer fires on "rain"'}


def test_a_row_on_which_the_agent_called_the_wrong_tool_is_shown_as_such(ws):
    rows = [(each["message"], each["tools"][0]) for each in requests(tools=[tool for tool in WORDS if tool])]
    old = "def route(message):\n    return ['calendar'] if message == 'find me a tram' else []\n"
    found = impact(
        changed(ws, old, old.replace("calendar", "transport"), [*rows, ("find me a tram", "calendar_add")]), "--draft"
    )
    assert found["blamed_on_agent"] == {"fixed": 0, "broken": 1}
    assert [(each["effect"], each["blame"]) for each in found["groups"]] == [("broken", "agent")]
    assert found["drafted"] == 0


def test_errors_are_counted_and_a_right_row_that_now_raises_is_broken(ws):
    raising = "\n_route = route\ndef route(m):\n    if {!r} in m:\n        {}\n    return _route(m)\n"
    old = ROUTER + raising.format("remind", "import time; time.sleep(600)")
    found = impact(changed(ws, old, ROUTER + raising.format("taxi", "raise KeyError(m)"), timeout=1))
    assert (found["outcomes"]["errored"], found["broken"]) == (1, 1)
    assert found["groups"][0]["description"] == "now raises KeyError"
    assert "the router at HEAD raised TimeoutError" in found["warnings"][0]


def test_a_change_is_an_error_if_every_row_that_could_be_judged_raised(ws):
    raising = "def route(message):\n    if 'taxi' in message:\n        raise KeyError\n    return []\n"
    changed(ws, raising, ROUTER, [("call a taxi", "transport_taxi"), ("hello there", ""), ("good night", "")])
    assert "the router at HEAD raised KeyError" in ws.error("impact", "--base", "HEAD")


def test_a_router_whose_answers_vary_gets_no_verdict(ws):
    counting = (
        "import itertools\nn = itertools.count()\ndef route(m):\n    return 'weather' if next(n) < 15 else 'code'\n"
    )
    found = impact(changed(ws, counting, counting + "# the same\n"))
    assert found["verdict"] == "unknown"
    assert "vary" in found["warnings"][0]


def test_a_live_router_is_cached_for_each_version_of_its_files_within_one_limit(ws, tmp_path):
    calls = calls_of(ws, tmp_path)
    changed(ws, ROUTER + COUNTING, CARELESS + COUNTING, ROWS * 2, live=True, version="1", max_calls=21)
    done = ws.run("impact", "--base", "HEAD", "--json")
    assert "About 30 calls" in done.err
    assert (calls(), json.loads(done.out)["outcomes"]["unasked"]) == (20, 10)
    assert (impact(ws)["broken"], calls()) == (8, 30)
    ws.write("router.py", ROUTER.replace('"taxi"', '"cab"') + COUNTING)
    assert (impact(ws)["broken"], calls()) == (2, 45)
    assert not any(b"taxi" in content for content in ws.files(".tracegold").values())


def test_guards_pass_at_the_base_and_fail_the_gate_now(ws):
    changed(ws, rows=[*ROWS, ("ask rain77@mail.org about the forecast", "weather_get")], gate=["errors == 0"])
    found = impact(ws, "--draft")
    drafts = ws.json("drafts")
    assert found["drafted"] == 3
    assert {each["id"] for each in drafts} == set(found["groups"][0]["drafts"])
    assert {each["case"]["inputs"]["message"] for each in drafts} < set(RAINY)
    ws.run("promote", *(each["id"] for each in drafts))
    assert impact(ws, "--draft")["drafted"] == 0
    assert ws.score()["exit"] == 1
    ws.write("router.py", ROUTER)
    assert ws.score()["cases"]["passed"] == 3


def test_a_row_that_is_broken_only_by_its_personal_data_gets_no_guard(ws):
    found = impact(changed(ws, rows=[("ask xrain77@mail.org about the forecast", "weather_get")]), "--draft")
    assert (found["broken"], found["drafted"]) == (1, 0)


def labelled(ws, **settings):
    old = {"smoke in the hall": "fire", "the kettle is on": "fire", "all is calm": "quiet", "a door slammed": "quiet"}
    labels = {"smoke in the hall": "fire", "the kettle is on": "quiet", "all is calm": "quiet"}
    classifier(ws, old, {}, **settings).configure(sources={"log": {"kind": "file", "path": "log.jsonl"}})
    ws.jsonl("log.jsonl", [{"message": text, "label": labels.get(text)} for text in old])
    ws.write(".gitignore", "calls\n")
    ws.commit()
    ws.write("answers.json", json.dumps(dict.fromkeys(old, "quiet") | {"a door slammed": "a door slammed"}))
    return ws


def test_a_classifier_is_compared_against_logged_labels(ws):
    found = impact(labelled(ws), "--draft")
    assert outcomes(found) == {"fixed": 1, "broken": 1, "still_right": 1, "changed": 1}
    assert found["groups"][0]["description"] == "alert=fire became alert=quiet"
    assert found["groups"][2]["gained"] == ["alert=(another label)"]
    assert [each["case"]["expected_output"] for each in ws.json("drafts")] == [{"alert": "fire"}]


def test_a_live_classifier_is_asked_only_about_labelled_rows_within_the_limit(ws):
    done = labelled(ws, live=True).run("impact", "--base", "HEAD", "--max-calls", 4, "--json")
    assert "About 6 calls to the two versions of the classifier. The limit is 4." in done.err
    assert outcomes(json.loads(done.out)) == {"fixed": 1, "broken": 1, "unasked": 1, "unjudged": 1}
    assert ws.read("calls") == ".."


def test_a_committed_case_that_breaks_is_named_and_counts_towards_the_limit(ws):
    changed(ws, rows=[("call a taxi", "transport_taxi")])
    said = ["will it rain", "how is the weather", "is it sunny"]
    skipped = routing_case("skipped", "more rain", ["weather"], skip="not yet")
    ws.dataset([*(routing_case(f"c{n}", text, ["weather"]) for n, text in enumerate(said)), skipped])
    found = impact(ws, "--max-broken", 0, code=1)
    assert (found["broken"], found["broken_cases"]) == (0, ["c0"])
    assert "It breaks 1 committed case: c0." in ws.run("impact", "--base", "HEAD", "--max-broken", 1).out
