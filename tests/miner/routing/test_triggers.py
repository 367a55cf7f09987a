import random

import pytest

from support.workspace import FIXED_ROUTER, ROUTER, routing_case, turns

TRAINS = [
    (text, "transport_x")
    for text in (
        "When is the next train?",
        "Are trains running late",
        "Book a train ticket for Friday",
        "Which platform has my train",
        "Cancel the night train",
    )
]
BUSES = [(f"{text} bus", "transport_x") for text in ("Where is the", "I missed my", "Show the airport", "Find a night")]
FINE = [("What is the weather", "weather_x"), ("Remind me of the bus strike", "calendar_x")]


def causes(mined):
    return {(group["kind"], group["category"], group["trigger"]): group for group in mined["groups"]}


def test_a_substring_accident_an_ambiguity_and_a_missing_keyword(ws):
    mined = ws.routed(
        [
            *TRAINS,
            *BUSES,
            *FINE,
            ("Remind me to buy a rain coat", "calendar_x"),
            ("Remind me to thank the taxi driver", "calendar_x"),
        ]
    ).json("mine")
    found = causes(mined)
    assert list(found) == [("extra", "weather", "rain"), ("missed", "transport", "bus"), ("extra", "transport", "taxi")]
    rain, bus, taxi = found.values()
    assert (rain["count"], rain["cause"], rain["description"]) == (
        6,
        "substring",
        'fires on "rain", inside train (4), trains (1)',
    )
    assert (bus["count"], bus["rightly_routed"], taxi["cause"]) == (4, 1, "ambiguous")
    assert [len(group["drafts"]) for group in found.values()] == [3, 3, 1]


def test_word_boundary_phrases_are_found_whole(ws):
    router = (
        "import re\ndef route(message):\n    return ['code'] * bool(re.search(r'\\bpull "
        "request\\b', message)) + ['calendar']\n"
    )
    assert ("extra", "code", "pull request") in causes(
        ws.routed([("remind me of the pull request, later", "calendar_x")], router).json("mine")
    )


def test_misses_with_no_safe_keyword_are_clustered(ws):
    rows = [(f"{word} ride home", "transport_x") for word in ("quick", "cheap", "late")] + [
        ("remind me: ride home", "calendar_x")
    ] * 9
    assert [(group["cause"], group["count"], group["trigger"]) for group in ws.routed(rows).json("mine")["groups"]] == [
        ("similar", 3, None)
    ]


@pytest.mark.parametrize(
    "body",
    [
        "return ['weather'] + ['code'] * (random.random() < 0.5)",
        "calls.append(1)\n    return ['weather'] if len(calls) % 3 else []",
        "time.sleep(0.3)\n    return ['weather'] * ('rain' in message)",
    ],
    ids=["random", "stateful", "slow"],
)
def test_a_router_that_cannot_be_probed_gets_no_trigger(ws, body):
    mined = ws.routed(
        TRAINS[:4], f"import random, time\nrandom.seed(1)\ncalls = []\ndef route(message):\n    {body}\n"
    ).json("mine", "--max-drafts", 0)
    assert {group["trigger"] for group in mined["groups"]} == {None}
    assert "cannot be probed" in mined["warnings"][0]


def test_a_recorded_route_needs_no_router(ws):
    ws.routed([{"user_message": text, "tools_used": tool, "route": "weather,transport"} for text, tool in TRAINS])
    mined = ws.configure(routing={"categories": {"transport": ["transport_*"]}}).json("mine")
    assert list(causes(mined)) == [("extra", "weather", None)]
    assert ws.json("promote", mined["groups"][0]["drafts"][0])["accepted"][0]["status"] == "open"


@pytest.mark.parametrize("prefix", ["", "async "])
def test_a_call_that_hangs_or_raises_is_one_errored_row(ws, prefix):
    hang = "await asyncio.sleep(60)" if prefix else "re.match('(a+)+$', 'a' * 60 + 'b')"
    router = (
        f"import asyncio, re\n{prefix}def route(message):\n    if 'Cancel' in message:\n        {hang}\n    "
        "return 1 / ('late' not in message) and 'transport'\n"
    )
    mined = ws.routed(TRAINS, router, timeout=0.4).json("mine")
    assert (mined["outcomes"]["errored"], mined["outcomes"]["agreed"]) == (2, 3)
    assert "ZeroDivisionError" in ws.routed(TRAINS, "def route(message):\n    return 1 / 0\n").error("mine")


def test_one_users_retries_do_not_lead_the_list(ws):
    rows = [{"user_message": "Remind me in April", "tools_used": "calendar_x", "user_id": "same"}] * 50
    rows += [{"user_message": text, "tools_used": tool, "user_id": text} for text, tool in TRAINS]
    assert [(group["trigger"], group["count"], group["users"]) for group in ws.routed(rows).json("mine")["groups"]] == [
        ("rain", 5, 5),
        ("pr", 50, 1),
    ]


def test_drafts_are_short_differ_have_one_fault_and_skip_what_a_dataset_holds(ws):
    texts = [
        "When is the next train?",
        "when is the next train",
        "When is the next train today?",
        "The April train",
        "Is my train late",
        "Cancel the night train",
        "train " + "and so on " * 20,
    ]
    ws.routed(
        [(text, "transport_x") for text in texts],
        cases=[routing_case("a", "Is my train late?", ["transport"], status="open")],
    ).run("mine")
    drafted = [draft["case"]["inputs"]["message"] for draft in ws.json("drafts") if draft["group"]["trigger"] == "rain"]
    assert len(drafted) == 3
    assert sum("next train" in text for text in drafted) == 1
    assert "Cancel the night train" in drafted
    assert "Is my train late" not in drafted


def test_each_group_gets_one_draft_before_any_gets_two(ws):
    mined = ws.routed([*TRAINS, *BUSES]).json("mine", "--max-drafts", 3)
    assert ([len(group["drafts"]) for group in mined["groups"]], mined["withheld"]) == ([2, 1], 3)
    assert ws.json("mine", "--max-drafts", 3)["drafted"] == 0


def test_a_rejected_group_never_returns(ws):
    first = ws.routed(TRAINS).json("mine", "--max-drafts", 2)["groups"][0]["drafts"][0]
    assert len(ws.json("reject", first, "--group", "--reason", "not a real fault")["rejected"]) == 2
    mined = ws.json("mine")
    assert (mined["drafted"], mined["withheld"], mined["acceptance"]["routing"]["rate"]) == (0, 0, 0)


def test_thirty_nights_drain_the_queue_and_a_fault_that_returns_is_drafted_again(ws):
    chance, rows, drafted = random.Random(3), [], []
    words = (
        "blue early cheap direct northern quiet slow coastal local express sleeper weekend "
        "morning evening crowded empty"
    ).split()
    ws.routed()
    for night in range(1, 31):
        for noun, tool in (("train", "transport_x"), ("april remind", "calendar_x")) * 2:
            said = f"show {' '.join(chance.sample([word for word in words if 'pr' not in word], 3))} {noun}"
            rows.append({"created_at": f"2031-03-{night:02}T12:00:00", "user_message": said, "tools_used": tool})
        ws.log(rows)
        ws.write("router.py", FIXED_ROUTER if 10 <= night < 20 else ROUTER)
        if night == 10:
            assert len(ws.json("lock")["locked"]) == 3
        mined = ws.json("mine", "--max-drafts", 4, "--since", f"2031-03-{max(1, night - 13):02}")
        drafted.append(mined["drafted"])
        for group in (group for group in mined["groups"] if group["drafts"]):
            ws.run(
                *(["promote"] if group["trigger"] == "rain" else ["reject", "--reason", "already covered"]),
                *group["drafts"],
            )
    assert drafted == [4, 2] + [0] * 17 + [3] + [0] * 10
    assert sorted(case["metadata"]["status"] for case in ws.cases()) == ["locked"] * 3 + ["open"] * 3


def test_the_router_gets_the_previous_turns_categories_and_the_draft_keeps_them(ws):
    router = (
        "def route(message, previous):\n    return previous or 'weather'\ndef select(categories):\n    "
        "return min(categories) + '_agent'\n"
    )
    rows = turns(
        ("12:00", "What is the weather", "Dry.", "weather_x"),
        ("12:01", "Find me a bus", "Done.", "transport_x"),
        session_id="s",
    )
    mined = ws.routed(rows[::-1], router, select="router:select").json("mine")
    (draft,) = ws.json("drafts")
    assert draft["case"]["inputs"] == {"message": "Find me a bus", "context": ["weather"]}
    assert draft["case"]["expected_output"] == {"categories": ["transport"], "agent": "transport_agent"}
    assert {group["cause"] for group in mined["groups"] if group["kind"] == "extra"} == {"context"}


def test_the_agent_is_learnt_from_the_routers_own_answers(ws):
    router = ROUTER.replace("return [", "found = [") + "    return {'categories': found, 'agent': '_'.join(found)}\n"
    ws.routed([TRAINS[0], ("taxi now", "transport_x")], router).run("mine")
    assert ws.json("drafts")[0]["case"]["expected_output"]["agent"] == "transport"


def test_rephrase_drafts_the_first_try(ws):
    rows = turns(
        ("12:00", "Get me to the airport", "I cannot.", ""),
        ("12:01", "No, I meant a taxi", "Done.", "transport_x"),
        ("12:02", "What is the weather", "Dry.", "weather_x"),
        ("12:03", "Taxi to the garden party", "Done.", "transport_x"),
        ("12:04", "Now the garden party weather", "Dry.", "weather_x"),
        session_id="s",
    )
    ws.routed(rows).configure(signals=[{"kind": "rephrase", "suite": "s"}]).run("mine")
    (draft,) = ws.json("drafts")
    assert (draft["case"]["inputs"], draft["case"]["expected_output"], draft["reproduces"]) == (
        {"message": "Get me to the airport"},
        {"categories": ["transport"]},
        True,
    )


def test_sample_is_small_stable_and_promoted_as_locked(ws):
    rows = [
        (f"What is the weather {word}", "weather_x") for word in "here there outside later overseas north south".split()
    ]
    picked = []
    for log in (rows, rows[::-1]):
        ws.routed(log).configure(signals=[{"kind": "sample", "suite": "s", "per_group": 2}])
        assert ws.json("mine")["outcomes"]["agreed"] == 7
        picked.append([draft["id"] for draft in ws.json("drafts")])
    assert picked[0] == picked[1]
    assert len(picked[0]) == 2
    assert {each["status"] for each in ws.json("promote", *picked[0])["accepted"]} == {"locked"}
    assert ws.json("mine")["drafted"] == 0


def test_blind_spots_and_rates(ws):
    rows = [*TRAINS, *FINE, ("taxi now", "transport_x"), ("start a timer", "timer_start"), ("time?", "get_time")]
    mined = ws.routed(rows, cases=[routing_case("a", "rain", ["weather"])], neutral_tools=["get_*"]).json("mine")
    spots = {kind: [(each["name"], each["share"]) for each in found] for kind, found in mined["blind_spots"].items()}
    assert spots == {
        "unclaimed_tools": [("timer_start", 0.1)],
        "untested_categories": [("transport", 0.6), ("calendar", 0.1)],
        "untested_tools": [("transport_x", 0.6), ("calendar_x", 0.1)],
    }
    assert mined["disagreement"]["categories"]["transport"] == {
        "count": 5,
        "of": 6,
        "rate": 0.8333,
        "interval": [0.4365, 0.9699],
    }
    assert "rain" not in ws.run("mine", "--counts-only").out


def test_a_source_and_a_signal_of_the_users_own(ws):
    ws.routed().write(
        "own.py",
        """
        from tracegold_miner import Finding, Interaction

        def read(window):
            return [Interaction("SHOW ME A TAXI"), {"message": "hello"}]

        class Shouting:
            def __init__(self, category):
                self.category = category

            def judge(self, row):
                return [Finding("shouted", self.category, {"categories": ["code"]})] if row.message.isupper() else []
    """,
    )
    mined = ws.configure(
        sources={"p": {"kind": "own:read"}},
        signals=[{"kind": "own:Shouting", "suite": "s", "options": {"category": "loud"}}],
    ).json("mine")
    assert (mined["outcomes"]["agreed"], list(causes(mined))) == (1, [("shouted", "loud", None)])
    assert ws.json("drafts")[0]["reproduces"] is True


def test_a_router_that_stops_at_its_first_match_is_not_told_to_add_a_word_that_it_has(ws):
    first_match = ROUTER.replace("for word in words)]", "for word in words)][:1]")
    rows = [(f"taxi to {place}", "transport_x") for place in ("Bahrain", "the drain", "my training")]
    groups = causes(ws.routed(rows, first_match).json("mine"))
    assert groups["missed", "transport", "taxi"]["cause"] == "outranked"
