"""A case keeps its evidence: whole records, those that were chosen among, and the user's words."""

import json

from support.shop import call, project
from tracegold_miner.drafts.shorten import with_fewer_records

CANCEL = "cancel_booking"


def booking(number):
    legs = [{"day": f"2031-03-0{day}", "platform": day, "class": "saver"} for day in range(1, 9)]
    record = {
        "booking_id": f"BK{number}",
        "legs": legs,
        "seats": number % 10,
        "made": "2031-01-05",
        "insured": False,
    }
    return call("get_booking", record, booking_id=f"BK{number}")


def case_of(ws, *turns):
    rows = [
        {"id": str(n), "session_id": "s", "message": message, "tools": tools, "response": response}
        for n, (message, tools, response) in enumerate(turns)
    ]
    project(ws, rows, {"kind": "trajectory", "forbidden_tools": [CANCEL]}).run("mine")
    (draft,) = ws.json("drafts")
    return draft["case"]["inputs"]


def bookings_in(inputs):
    return [item["result"] for item in inputs["history"] if item.get("tool") == "get_booking"]


def test_the_record_that_is_acted_on_is_whole_and_those_that_it_was_chosen_among_are_kept(ws):
    inputs = case_of(
        ws,
        ("Please cancel my booking for two", [booking(70001), booking(70002)], "Shall I cancel BK70002?"),
        ("Yes", [call(CANCEL, {"status": "cancelled"}, booking_id="BK70002")], "It is cancelled."),
    )
    assert [record["seats"] for record in bookings_in(inputs)] == [1, 2]
    assert bookings_in(inputs)[1] | {"booking_id": "BK70002"} == booking(70002)["result"]
    assert "tool_results" not in inputs  # no right agent makes that write
    (stored,) = (text for name, text in ws.files().items() if name.startswith("drafts/") and name.endswith(".yaml"))
    assert b'- {day: "2031-03-01", platform: 1, class: saver}\n' in stored


def test_a_turn_about_another_record_goes_and_a_retrieved_document_stays(ws):
    rules = call("search_rules", [{"score": 0.8, "text": "A saver booking cannot be cancelled."}], query="cancel")
    inputs = case_of(
        ws,
        ("Can a saver booking be cancelled?", [rules], "Which booking?"),
        ("First, how many seats has BK70001?", [booking(70001)], "One."),
        ("Now show me BK70002", [booking(70002)], "It has two seats."),
        ("Can you cancel that one?", [], "Are you sure?"),
        ("Yes", [call(CANCEL, booking_id="BK70002")], "It is cancelled."),
    )
    assert [record["seats"] for record in bookings_in(inputs)] == [2]
    assert "how many seats" not in json.dumps(inputs)
    assert rules["result"] in [item.get("result") for item in inputs["history"]]


def test_a_short_detour_stays_if_the_next_turn_answers_its_question(ws):
    inputs = case_of(
        ws,
        ("I want to cancel", [], "Which booking?"),
        ("Try BK70001", [booking(70001)], "That one is over. Is there another?"),
        ("Then it is BK70002", [booking(70002)], "It has two seats."),
        ("Can you cancel that one?", [], "Are you sure?"),
        ("Yes", [call(CANCEL, booking_id="BK70002")], "It is cancelled."),
    )
    assert inputs["history"][2]["user"].startswith("Try ")


def test_a_later_look_up_becomes_a_stub_unless_a_write_has_changed_its_record(ws):
    inputs = case_of(
        ws,
        ("Cancel BK70001 or BK70002, whichever has one seat", [call(CANCEL, booking_id="BK70002")], "Cancelled."),
        ("Was that the right one?", [booking(70001), booking(70002)], "No."),
    )
    (rule,) = inputs["tool_results"]["get_booking"]["$by_arguments"]
    assert rule["answer"]["seats"] == 1
    assert rule["arguments"]["booking_id"] in inputs["message"]


def test_a_huge_result_loses_records_and_never_fields():
    records = [{"sku": f"AB{n}", "size": n, "stock": {"north": 1}} for n in range(1000, 3000)]
    forms = {
        "list": ({"items": records}, lambda kept: kept["items"]),
        "by id": ({each["sku"]: each for each in records}, lambda kept: list(kept.values())),
        "JSON": (json.dumps(records), json.loads),
        "lines": ("\n".join(map(json.dumps, records)), lambda kept: list(map(json.loads, kept.splitlines()))),
    }
    for result, read in forms.values():
        kept = read(with_fewer_records({"result": result}, {"ab2500"})["result"])
        assert 10 < len(kept) < 500
        assert kept == [*records[: len(kept) - 1], records[1500]]
