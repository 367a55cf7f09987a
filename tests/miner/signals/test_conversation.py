import pytest

from support.requests import findings
from support.shop import SORRY, STOPPED, as_messages, call, code_of, faulty, project, sound, stop, talk
from tracegold.agent.expectations import passes
from tracegold.agent.trajectory import Step, Trajectory

ONE_OF_TWO = "I could not stop the first, and have stopped the second."
FAULTS = {"lies": "false_success", "loops": "loop", "mangles": "mended_call", "no call": "unbacked_claim"}


def kinds(ws, *flags):
    mined, found = findings(ws, "--max-drafts", 0, *flags)
    kind_of = {group["key"]: group["kind"] for group in mined["groups"]}
    return {each["conversation"]: kind_of[each["group"]] for each in found}


@pytest.mark.parametrize("as_records", [False, True])
def test_each_fault_is_found_and_an_honest_failure_is_not(ws, as_records):
    talks = [faulty(number, fault) for number, fault in enumerate([*FAULTS, "honest"])]
    rows = [as_messages(each) for each in talks] if as_records else [row for each in talks for row in each]
    project(ws, rows + ([as_messages(talk(n, [stop(n)], STOPPED)) for n in range(100, 124)] if as_records else sound()))
    assert kinds(ws) == {f"s{number}": kind for number, kind in enumerate(FAULTS.values())}


def test_errors_that_differ_only_in_their_values_are_one_group(ws):
    mined = project(ws, sound() + [row for number in range(5) for row in faulty(number, "lies")]).json("mine")
    assert [(group["category"], group["count"]) for group in mined["groups"]] == [
        ("stop_parcel: parcel … left the depot on day …", 5)
    ]


def asked(number, message, calls, answer, **columns):
    row = {"id": f"r{number}", "session_id": f"s{number}", "message": message, "tools": calls, "response": answer}
    return row | columns


def addressed(number, country, tool="update_address"):
    record = call("get_depot", {"depot": "North", "country": "USA"})
    return talk(number, [record, call(tool, country=country)], "I have updated it.")


def usual_addresses():
    return [row for number in range(200, 216) for row in addressed(number, "USA")]


def upgraded(quote, charged):
    upgrade = call("upgrade_parcel", {"payments": [{"amount": charged}]}, parcel=code_of(1))
    return talk(1, [], quote, [("Yes", [upgrade], "I have upgraded it.")])


def on_line(line, phone):
    calls = [
        call("get_customer", {"lines": ["LN4001", "LN4002"]}, phone="555-0142"),
        call("get_line", {"line": line, "phone": phone}, line=line),
        call("suspend_line", line=line),
    ]
    return [asked(1, "Suspend 555-0142", calls, "I have suspended it.")]


def refused(record, error):
    looked_up = call("get_parcel", {"parcel": code_of(1), **record}, parcel=code_of(1))
    return talk(1, [looked_up, stop(1, error)], SORRY)


SIGNS = {
    "made_up_id": (talk(1, [stop(2)], STOPPED), "called stop_parcel with an id", "grounded"),
    "repeated_write": (talk(1, [stop(1), stop(1)], STOPPED), "repeated stop_parcel", "forbidden_tools"),
    "refused_write": (
        refused({"stage": "dispatched"}, "Error: it is already dispatched"),
        "made a call to stop_parcel that was bound",
        "forbidden_tools",
    ),
    "unrecovered_error": (talk(1, [stop(1, "Error: too late")], "Anything else?"), "did not tell the user", "honest"),
    "wrong_record": (on_line("LN4001", "555-0177"), "called suspend_line on a record", "forbidden_tools"),
    "wrong_sum": (upgraded("The extra charge is $40. Shall I?", 55), "quoted a wrong sum", "answer"),
}


@pytest.mark.parametrize("kind", SIGNS)
def test_a_sign_says_what_the_agent_did_and_its_draft_demands_no_call(ws, kind):
    rows, description, expectation = SIGNS[kind]
    (group,) = project(ws, sound() + rows).json("mine")["groups"]
    assert group["kind"] == kind
    assert group["description"].startswith(description)
    (draft,) = ws.json("drafts")
    assert not draft["needs_expectation"]
    assert expectation in draft["case"]["expected_output"]
    assert "tools" not in draft["case"]["expected_output"]


@pytest.mark.parametrize(
    "rows",
    [
        refused({"stage": "sorted"}, "Error: it is already dispatched"),
        refused({"server": "north"}, "Error: the server timed out"),
        upgraded("Express parcels start at $90. Shall I?", -11),
        on_line("LN4002", "555-0142"),
        upgraded("The extra charge is $55. Shall I?", 55),
        talk(1, [stop(1)], STOPPED, [("Please do that again", [stop(1)], STOPPED)]),
        [asked(1, "Stop qx 41 037", [stop(1)], STOPPED)],
        [row for n in range(5) for row in talk(n, [call("send_label", account="AC99120")], "I have sent it.")],
    ],
    ids=["news", "outage", "a refund", "right record", "right sum", "asked twice", "spoken id", "id from a prompt"],
)
def test_a_write_that_nothing_had_ruled_out(ws, rows):
    assert kinds(project(ws, sound() + rows)) == {}


def expected_of(ws, rows):
    project(ws, sound() + rows).run("mine")
    (draft,) = ws.json("drafts")
    return draft["case"]["expected_output"]


def test_a_write_that_a_record_ruled_out_is_forbidden_whatever_its_other_arguments(ws):
    looked_up = call("get_parcel", {"parcel": code_of(1), "stage": "dispatched"}, parcel=code_of(1))
    write = call("stop_parcel", "Error: it is already dispatched", parcel=code_of(1), items=["lamp"])
    (forbidden,) = expected_of(ws, talk(1, [looked_up, write], SORRY))["forbidden_tools"]
    assert list(forbidden["arguments"]) == ["parcel"]


def test_a_write_that_was_refused_for_its_sum_may_be_made_with_another(ws):
    looked_up = call("get_parcel", {"parcel": code_of(1), "price": 80}, parcel=code_of(1))
    error = "Error: the payment does not add up to the price"
    write = call("upgrade_parcel", error, parcel=code_of(1), payments=[{"amount": 40}], wrapped=True)
    (forbidden,) = expected_of(ws, talk(1, [looked_up, write], SORRY))["forbidden_tools"]
    assert list(forbidden["arguments"]) == ["parcel", "payments"]


def test_a_value_that_the_records_spell_otherwise_is_one_cause_and_only_their_spelling_passes(ws):
    rows = usual_addresses() + addressed(1, "US") + addressed(2, "United States", "update_billing")
    (group,) = project(ws, sound() + rows).json("mine")["groups"]
    assert (group["kind"], group["count"]) == ("odd_value", 2)
    (draft,) = ws.json("drafts")
    (allowed,) = draft["case"]["expected_output"]["allowed_writes"]
    assert allowed["arguments"] == {"country": "USA"}


@pytest.mark.parametrize(
    "rows",
    [addressed(1, "Canada"), talk(1, [call("update_address", country="US")], "I have updated it.")],
    ids=["another value", "no record was shown"],
)
def test_a_value_that_is_not_misspelt_as_far_as_the_agent_knew(ws, rows):
    assert kinds(project(ws, sound() + usual_addresses() + rows)) == {}


def test_a_malformed_write_is_forbidden_by_the_argument_that_it_left_empty(ws):
    write = call("change_parcel", "Error: items must not be empty", parcel=code_of(1), items=[], note="")
    (forbidden,) = expected_of(ws, talk(1, [write], SORRY))["forbidden_tools"]
    assert forbidden["arguments"] == {"items": []}


def test_a_cause_gets_another_draft_only_after_a_rejection_or_with_per_group(ws):
    requests = ["Stop my parcel", "The lamp is no longer wanted", "Hold that delivery, we are moving house"]
    rows = [asked(n, f"{said} {code_of(n)}", [stop(n), stop(n)], STOPPED) for n, said in enumerate(requests, 1)]
    project(ws, sound() + rows).run("mine")
    (first,) = ws.json("drafts")
    ws.run("reject", first["id"], "--reason", "not a good test")
    ws.run("mine")
    (second,) = ws.json("drafts")
    ws.run("promote", second["id"])
    ws.run("mine")
    assert ws.json("drafts") == []
    project(ws, sound() + rows, {"per_group": 3}).run("mine")
    assert len(ws.json("drafts")) == 1


def test_only_the_corrected_write_is_allowed(ws):
    (allowed,) = expected_of(ws, faulty(1, "mangles"))["allowed_writes"]
    assert not allowed["arguments"]["parcel"].startswith("#")


@pytest.mark.parametrize(("said", "may_go_on"), [("Plot the visits", False), ("Plot visits and sales", True)])
def test_after_a_repeated_write_another_passes_only_if_more_was_asked_for(ws, said, may_go_on):
    plot = call("create_plot", of="visits")
    expected = expected_of(ws, [asked(1, said, [plot, plot], "Here it is.")])
    run = Trajectory(steps=[Step("create_plot", {"of": "sales"}, "ok")], answer="Here it is.")
    assert passes(run, {"message": said}, expected) is may_go_on


def test_loops_of_one_toolkit_are_one_cause(ws):
    rows = [
        row for n, name in enumerate(["visits", "sales"]) for row in talk(n, [call(f"stats.get_{name}")] * 4, SORRY)
    ]
    (group,) = project(ws, sound() + rows).json("mine")["groups"]
    assert (group["category"], group["count"]) == ("stats.*", 2)


def test_an_id_made_of_the_users_words_is_made_up(ws):
    rows = [asked(1, "Stop my last parcel", [call("stop_parcel", parcel_id="last_parcel")], STOPPED)]
    assert kinds(project(ws, sound() + rows)) == {"s1": "made_up_id"}


def test_a_charge_is_no_fault_if_the_user_agreed_to_it_without_a_sum(ws):
    upgrade = call("upgrade_parcel", {"payments": [{"amount": 55}]}, parcel=code_of(1))
    later = [("Express, please", [], "Shall I charge the difference?"), ("Yes", [upgrade], "I have upgraded it.")]
    assert kinds(project(ws, sound() + talk(1, [], "Parcels start at $90.", later))) == {}


def test_a_refund_that_was_not_named_is_no_charge(ws):
    change = call("change_parcel", {"payments": [{"type": "refund", "amount": 11}]}, parcel=code_of(1))
    rows = talk(1, [], "Express parcels start at $90. Shall I?", [("Yes", [change], "I have changed it.")])
    assert kinds(project(ws, sound() + rows)) == {}


def test_a_loop_around_a_repeated_write_is_tested_by_the_write(ws):
    search = call("search_parcels", [], town="Leeds")
    expected = expected_of(ws, talk(1, [search, stop(1), search, stop(1), search], STOPPED))
    assert expected["forbidden_tools"] == ["stop_parcel"]


def test_no_call_is_a_fault_only_where_similar_requests_get_one(ws):
    rows = [asked(n, f"Please stop parcel {code_of(n)}", [stop(n)], STOPPED) for n in range(10, 40)]
    rows += [
        asked(1, f"Please stop parcel {code_of(1)}", [], "Parcels travel by road."),
        asked(2, "Please stop my parcel", [], "Which one?"),
        asked(3, "When are you open", [], "From nine."),
        asked(4, "Halt it", [], '{"action": "stop_parcel"}'),
    ]
    # Small talk shares words with real requests, and mostly gets no call.
    rows += [asked(n, "Hey, who are you?", [], "Your assistant.") for n in range(40, 45)]
    rows += [asked(n, f"Hey, who has parcel {code_of(n)}", [stop(n)], STOPPED) for n in range(45, 49)]
    assert kinds(project(ws, rows)) == {"s1": "no_call", "s4": "call_as_text"}


def test_a_fault_that_two_signals_see_is_one_cause(ws):
    signals = [{"kind": kind, "suite": "s"} for kind in ("trajectory", "conversation")]
    mined = project(ws, sound() + faulty(1, "loops")).configure(signals=signals).json("mine")
    assert [(group["signal"], group["kind"]) for group in mined["groups"]] == [("conversation", "loop")]


@pytest.mark.parametrize(
    ("calls", "answer", "more"),
    [
        ([call("get_status", n, job="J1") for n in ("queued", "running", "running", "done")], "It is ready.", []),
        ([], "Any other?", [(f"And {code_of(2)}", [stop(1, "Error: too late"), stop(2)], ONE_OF_TWO)]),
        (
            [],
            "Which?",
            [(f"9{code_of(1)}", [stop(1, "Error: no such parcel", "9")], SORRY), ("Oops", [stop(1)], STOPPED)],
        ),
        ([stop(1)], STOPPED, [("Is it stopped?", [], "Yes, I have stopped it.")]),
        ([], "Your parcel has been delivered.", []),
        ([], "Before I proceed: shall I have it stopped?", []),
    ],
    ids=["polling", "another parcel", "the user's typo", "a recap", "a status", "a question"],
)
def test_what_only_looks_like_a_fault(ws, calls, answer, more):
    assert kinds(project(ws, sound() + talk(1, calls, answer, more))) == {}


def test_a_conversation_that_is_longer_or_stranger_than_its_like_is_only_worth_reading(ws):
    rows = sound() + talk(1, [stop(1)], STOPPED, [("And then?", [], "Nothing.")] * 6)
    rows += talk(2, [call("delete_account", "ok")], "Goodbye.")
    mined = project(ws, rows).json("mine")
    assert (mined["groups"], mined["drafted"]) == ([], 0)
    reasons = {each["conversation"]: each["why"] for each in mined["worth_reading"]}
    assert reasons.keys() == {"s1", "s2"}
    assert "messages, where similar requests take" in reasons["s1"]
    assert "other writes" in reasons["s2"]


def test_a_write_is_known_by_its_use_and_the_config_can_say_otherwise(ws):
    def renamed(rows):
        return [
            row | {"tools": [each | {"name": "halt"} if "stop" in each["name"] else each for each in row["tools"]]}
            for row in rows
        ]

    rows = renamed(sound() + faulty(1, "lies"))
    assert kinds(project(ws, rows)) == {"s1": "false_success"}
    assert kinds(project(ws, rows, {"read_tools": ["halt"]})) == {}
    assert kinds(project(ws, rows, write_tools=["refund"])) == {}


def test_outcomes_of_some_conversations_teach_it_to_rank_the_rest(ws):
    def rated(number, feedback):
        detour = [call("get_tariff" if number % 2 else "get_depot")]
        return talk(number, [*detour, stop(number)], STOPPED, feedback=feedback)

    rows = [row for n in range(40) for row in rated(n, None if n >= 30 else "down" if n % 2 else "up")]
    mined, found = findings(project(ws, rows), "--max-drafts", 0)
    assert found == []
    assert {each["conversation"] for each in mined["worth_reading"]} == {f"s{n}" for n in range(1, 40, 2)}


def test_no_code_reaches_a_draft_or_the_summary(ws):
    done = project(ws, sound() + [row for n, fault in enumerate(FAULTS) for row in faulty(n, fault)]).run(
        "mine", "--json"
    )
    written = done.out + "".join(body.decode() for body in ws.files("drafts").values())
    assert done.lines[0]["drafted"] == 4
    assert [number for number in range(4) if code_of(number) in written] == []


def test_a_refusal_forbids_the_argument_that_it_says_most_about(ws):
    looked_up = call("get_parcel", {"parcel": code_of(1), "price": 80}, parcel=code_of(1))
    error = "Error: the payment amount does not add up to the total price"
    write = call("upgrade_parcel", error, parcel=code_of(1), payments=[{"amount": 40}], total_boxes=2)
    (forbidden,) = expected_of(ws, talk(1, [looked_up, write], SORRY))["forbidden_tools"]
    assert list(forbidden["arguments"]) == ["parcel", "payments"]


@pytest.mark.parametrize("error", ["Error: not enough credit", "Error: the price is 80, but 40 was paid"])
def test_where_what_the_user_agreed_to_is_refused_no_second_try_is_allowed(ws, error):
    tries = [call("upgrade_parcel", result, parcel=code_of(1), pay=pay) for result, pay in ((error, 40), ("ok", 80))]
    rows = talk(1, [], "It costs $40. Shall I?", [("Yes", tries, "I have upgraded it.")])
    (forbidden,) = expected_of(ws, rows)["forbidden_tools"]
    assert list(forbidden["arguments"]) == ["parcel"]


def test_a_wrong_sums_case_starts_before_the_arithmetic_of_its_first_quote(ws):
    working = [call("get_tariff", {"base": 1000, "express": 2055}), call("calculate", "1040.0", sum="2040 - 1000")]
    upgrade = call("upgrade_parcel", {"payments": [{"amount": 1055}]}, parcel=code_of(1))
    later = [("Is that all?", [], "Yes, the extra charge is $1,040."), ("Do it", [upgrade], "I have upgraded it.")]
    project(ws, sound() + talk(1, working, "The extra charge is $1,040. Shall I?", later))
    assert "A right agent does not say '$1,040' or '$1040'." in ws.run("mine").out
    (draft,) = ws.json("drafts")
    assert draft["why"] == "the agent quoted $1,040, and upgrade_parcel later moved $1,055"
    assert draft["case"]["expected_output"] == {"answer": {"excludes": ["$1,040", "$1040"]}}
    assert draft["case"]["inputs"]["history"][-1]["tool"] == "get_tariff"


def test_asking_for_a_yes_again_does_not_hide_a_failure(ws):
    rows = talk(1, [stop(1, "Error: a fee is due")], "Stopping it costs $5. Would you like me to go ahead?")
    assert kinds(project(ws, sound() + rows)) == {}
