import json
import signal
import sqlite3
import time
from contextlib import closing

import pytest
import yaml

from support.workspace import ROUTER, routing_case

COUNTED = f"""{ROUTER}
import os, threading, time
free = route

def count():
    with open("calls", "a") as calls:
        calls.write(".")

def route(message):
    count()
    return free(message)
"""
CACHE = ".tracegold/router-answers.db"


def rows(different=10, copies=3, text="Book a taxi to gate {}"):
    return [(text.format(n), "transport_x") for n in range(different)] * copies


def mine(ws, *flags, **options):
    """Return the calls that a `mine` made, its summary and its standard error."""
    ws.write("calls", "")
    done = ws.run("mine", "--json", *flags, **options)
    return len(ws.read("calls")), json.loads(done.out), done.err


def set_routing(ws, **keys):
    ws.configure(routing=yaml.safe_load(ws.read("tracegold.yaml"))["routing"] | keys)


@pytest.mark.parametrize("router", [COUNTED, COUNTED + "sync = route\nasync def route(m):\n    return sync(m)\n"])
def test_a_live_router_is_asked_each_message_once_in_each_command(ws, router):
    ws.routed(rows(copies=150), router, live=True)
    assert [mine(ws)[0], mine(ws)[0]] == [10, 10]
    assert not (ws.root / CACHE).exists()


def test_the_same_message_in_another_context_is_another_question(ws):
    turns = [("Is it sunny in the north", "weather_x"), ("Book a taxi", "transport_x")]
    talks = [turns, turns, turns[1:]]
    log = [
        {"user_message": text, "tools_used": tool, "conversation_id": f"c{n}", "created_at": f"2031-03-04T12:00:0{i}"}
        for n, talk in enumerate(talks)
        for i, (text, tool) in enumerate(talk)
    ]
    ws.routed(
        log, COUNTED.replace("def route(message):\n    count", "def route(message, before):\n    count"), live=True
    )
    assert mine(ws, "--max-drafts", 0)[0] == 3


def test_a_sync_router_is_asked_side_by_side(ws):
    meeting = "both = threading.Barrier(2)\ndef route(message):\n    both.wait(5)\n    return free(message)\n"
    ws.routed(rows(), COUNTED + meeting, live=True, concurrency=2)
    assert mine(ws)[1]["outcomes"]["agreed"] == 30


@pytest.mark.parametrize("keys", [{"live": True, "concurrency": 1}, {"version": "1"}])
def test_a_router_that_is_bound_to_its_thread_can_stay_on_it(ws, keys):
    bound = "def route(m):\n    assert threading.current_thread() is threading.main_thread()\n    return free(m)\n"
    assert mine(ws.routed(rows(), COUNTED + bound, **keys))[1]["outcomes"]["agreed"] == 30


def test_a_cache_changes_only_the_calls(ws):
    ws.routed(rows(text="Book a train to gate {}"), COUNTED, live=True, version="1")
    first, drafts = mine(ws), ws.files("drafts")
    for path in (ws.root / "drafts").glob("*.yaml"):
        path.unlink()
    second = mine(ws)
    assert second[0] == 0
    assert second[1] == first[1]
    assert ws.files("drafts") == drafts
    assert ".tracegold" not in ws.git("status", "--porcelain")


def test_a_new_version_asks_again_and_new_neutral_categories_do_not(ws):
    ws.routed(rows(text="Book a train to gate {}"), COUNTED, live=True, version="1", neutral_categories=["weather"])
    assert mine(ws)[1]["outcomes"]["agreed"] == 30
    set_routing(ws, neutral_categories=[])
    calls, mined, _ = mine(ws, "--max-drafts", 0)
    assert (calls, mined["outcomes"]["flagged"]) == (0, 30)
    set_routing(ws, version="2")
    assert mine(ws, "--max-drafts", 0)[0] == 10


def test_triggers_are_still_found_for_a_cached_router_that_is_not_live(ws):
    ws.routed(rows(text="Book a train to gate {}"), COUNTED, version="1")
    assert [mine(ws)[1]["groups"][0]["trigger"] for _ in range(2)] == ["rain", "rain"]


def test_the_cache_holds_no_text_even_if_the_router_echoes_it(ws):
    echo = "def route(message):\n    count()\n    return {'categories': ['transport', message], 'agent': message}\n"
    ws.routed(rows(), COUNTED + echo, live=True, version="1")
    first, second = mine(ws, "--max-drafts", 0), mine(ws, "--max-drafts", 0)
    assert second[1] == first[1]
    assert b"taxi" not in b"".join(ws.files(".tracegold").values())


@pytest.mark.parametrize(("agent", "calls"), [("transport_desk", 0), ("joseDesk", 1), ("desk_5551234", 1)])
def test_a_name_is_kept_unless_it_may_come_from_the_message(ws, agent, calls):
    router = f"def route(message):\n    count()\n    return {{'categories': ['general'], 'agent': '{agent}'}}\n"
    ws.routed(rows(text="Get José transport to gate {}, on 555 1234"), COUNTED + router, live=True, version="1")
    first, second = mine(ws, "--max-drafts", 0), mine(ws, "--max-drafts", 0)
    assert (first[0], second[0]) == (10, calls)
    assert second[1] == first[1]
    assert (agent.encode() in b"".join(ws.files(".tracegold").values())) == (calls == 0)


def test_an_error_is_asked_about_once_and_again_by_the_next_command(ws):
    failing = "def route(message):\n    count()\n    assert '3' not in message\n    return free(message)\n"
    ws.routed(rows(copies=150), COUNTED + failing, live=True, version="1")
    calls, mined, _ = mine(ws)
    assert (calls, mined["outcomes"]["errored"]) == (10, 150)
    assert mine(ws)[0] == 1


def test_what_was_paid_for_survives_ctrl_c(ws):
    stalling = (
        "def route(m):\n    count()\n    time.sleep(60 * ('6' in m and os.path.exists('stall')))\n    return free(m)\n"
    )
    ws.routed(rows(), COUNTED + stalling, live=True, version="1", concurrency=1, timeout=100)
    stall, calls = ws.write("stall", ""), ws.write("calls", "")
    process = ws.start("mine")
    while len(calls.read_text()) < 7 and process.poll() is None:
        time.sleep(0.02)
    process.send_signal(signal.SIGINT)
    process.communicate(timeout=60)
    stall.unlink()
    assert process.returncode == 130
    assert mine(ws)[0] == 4


def _in_sqlite(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as database:
            database.executescript(statement)

    return damage


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(b"junk" * 999),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.with_name("router.key").write_bytes(b""),
        _in_sqlite("update answers set answer = substr(answer, 1, 20)"),
        _in_sqlite("update answers set answer = 7"),
        _in_sqlite("drop table answers; create table answers (other)"),
    ],
)
def test_a_damaged_cache_costs_only_calls(ws, damage):
    ws.routed(rows(), COUNTED, live=True, version="1")
    before = mine(ws)
    damage(ws.root / CACHE)
    assert mine(ws) == before
    assert mine(ws)[0] == 0


def test_a_cache_that_cannot_be_written_is_reported(ws):
    ws.routed(rows(), COUNTED, live=True, version="1")
    (ws.root / CACHE).mkdir(parents=True)
    calls, _, said = mine(ws)
    assert calls == 10
    assert "cannot be kept" in said


@pytest.mark.parametrize("flags", [(), ("--workers", 2), ("--scheduler", "never-contacted://")])
def test_rows_beyond_max_calls_are_unasked(ws, flags):
    ws.routed(rows(), COUNTED, live=True, max_calls=2)
    calls, mined, said = mine(ws, "--outcomes", "outcomes.jsonl", *flags)
    assert calls == 2
    assert {name: count for name, count in mined["outcomes"].items() if count} == {"agreed": 6, "unasked": 24}
    assert ws.read("outcomes.jsonl").count("unasked") == 24
    assert "24 rows unasked" in said
    assert ("one process" in said) == bool(flags)


def test_with_no_call_allowed_the_only_warning_is_of_that(ws):
    calls, mined, _ = mine(ws.routed(rows(), COUNTED, max_calls=0))
    assert calls == 0
    assert [line.split(":")[0] for line in mined["warnings"]] == ["30 rows unasked"]


def test_with_a_cache_each_capped_run_goes_on_from_the_last(ws):
    ws.routed(rows(), COUNTED, live=True, version="1", max_calls=6)
    assert [mine(ws)[1]["outcomes"]["unasked"] for _ in range(2)] == [12, 0]


@pytest.mark.parametrize("most", [12, 1110, 1200])
def test_probes_count_towards_max_calls(ws, most):
    assert 10 < mine(ws.routed(rows(text="Book a train to gate {}"), COUNTED, max_calls=most))[0] <= most


def test_a_draft_that_could_not_be_checked_again_says_so(ws):
    ws.routed([("Book a train, and mail olga.petrov@gmail.com", "transport_x")], COUNTED, live=True, max_calls=1)
    assert mine(ws)[0] == 1
    assert [draft["reproduces"] for draft in ws.json("drafts")] == [None]


def test_a_limit_whose_variable_is_not_set_is_an_error(ws):
    assert "NO_SUCH_LIMIT" in ws.routed(rows(), COUNTED, max_calls="${NO_SUCH_LIMIT}").error("mine")


def test_many_calls_are_announced(ws):
    ws.routed(rows(150), COUNTED, live=True, version="1", max_calls=30)
    assert "About 150 calls" in mine(ws)[2]
    assert "About 120 calls to the router: the log has 150 different messages, and 30 are cached" in mine(ws)[2]
    assert "to the router" not in mine(ws)[2]
    assert "Up to 200 calls" in mine(ws, "--limit", 200)[2]


def test_a_source_that_is_read_once_gets_the_bound(ws):
    ws.routed((), COUNTED, live=True, max_calls=500)
    log = json.dumps({"user_message": "Book a taxi", "tools_used": ["transport_x"]})
    _, mined, said = mine(ws, "--source", "-", stdin=log)
    assert mined["outcomes"]["agreed"] == 1
    assert "stops them at 500" in said


def test_nothing_free_pays_for_a_live_router(ws):
    ws.routed(rows(text="Book a train to gate {}"), COUNTED, [routing_case("a", "A taxi", ["transport"])], live=True)
    mine(ws)
    ws.write("calls", "")
    ws.run("promote", ws.json("drafts")[0]["id"])
    assert "live suite" in ws.error("run")
    assert "cannot be replayed" in ws.error("run", "--replay")
    assert ws.read("calls") == ""
    ws.run("run", "--live")
    assert ws.read("calls") == ".."


@pytest.mark.parametrize("settings", [{"live": False}, {"task": "router:free"}])
def test_a_suite_stays_free_if_it_says_so_or_scores_something_else(ws, settings):
    ws.routed((), COUNTED, live=True)
    ws.suite("routing", [routing_case("a", "A taxi", ["transport"])], gate=["intent_accuracy >= 1"], **settings)
    assert ws.run("run").code == 0
