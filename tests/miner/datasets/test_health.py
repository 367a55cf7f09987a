import json

from support.workspace import routing_case

CABS = [
    routing_case(f"cab-{n}", f"book me a taxi to {place}", ["transport"])
    for n, place in enumerate(
        ("the main airport terminal", "our new head office", "that little harbour cafe", "my old school hall")
    )
]


def concerns(ws, *flags):
    return [(each["kind"], each["case"]) for each in ws.json("cases", "health", *flags)["concerns"]]


def test_a_sound_dataset_has_no_concerns(ws):
    assert concerns(ws.routed(cases=[*CABS, routing_case("sky", "will it snow", ["weather"])])) == []


def test_near_duplicates_and_unknown_categories(ws):
    twin = routing_case("twin", "Book me a taxi to the main airport terminal, please!", ["transport"])
    ws.routed(cases=[*CABS, twin, routing_case("song", "play some jazz", ["music"])])
    before = ws.files("datasets")
    assert concerns(ws) == [("near_duplicate", "twin"), ("unknown_name", "song")]
    assert "nearly repeats cab-0" in ws.run("cases", "health").out
    assert ws.files("datasets") == before


def test_a_label_that_its_neighbours_contradict(ws):
    ws.routed(cases=[*CABS, routing_case("odd", "book me a taxi to some modern art museum", ["weather"])])
    assert concerns(ws) == [("contradicted", "odd")]


def test_a_case_open_for_long_is_dated_by_git(ws):
    ws.routed(cases=[routing_case("rail", "the next train", ["transport"], status="open")])
    assert concerns(ws) == []
    ws.git("add", "-A")
    ws.git("commit", "-qm", "Change", "--date", "2020-01-02T12:00:00Z")
    assert concerns(ws) == [("long_open", "rail")]
    assert concerns(ws, "--open-days", 100_000) == []


def test_traffic_that_no_case_resembles(ws):
    rows = [
        {"user_id": f"u{n}{kind}", "user_message": text.format(n), "tools_used": tool}
        for n in range(30)
        for kind, (text, tool) in enumerate(
            [("book me a taxi to the gate {}", "transport_taxi"), ("turn the kitchen lights to level {}", "lights")]
        )
    ]
    (gap,) = ws.routed(rows, cases=CABS).json("cases", "health", "--traffic")["gaps"]
    assert "lights" in json.dumps(gap)
    assert "taxi" not in json.dumps(gap)
