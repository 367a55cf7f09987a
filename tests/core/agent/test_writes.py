"""The expectations about writes pass every right run, and say what a wrong one did."""

import pytest

from tracegold.agent.expectations import Assessment, VacuousCase, passes, why_vacuous
from tracegold.agent.trajectory import Step, Trajectory
from tracegold.cases import AgentExpectation, AgentInputs

INPUTS = {"turns": ["Refund order 4417, please.", "Yes, to card CC-90210"]}
REFUND = {"name": "refund", "arguments": {"order_id": 4417}}
SWAP = {"name": "exchange", "arguments": {"old": ["a", "b"], "new": ["c", "d"]}}
ONCE, GROUNDED = {"allowed_writes": [REFUND]}, {"grounded": True}
LOOK = Step("get_order", {"order_id": "4417"}, {"item": "SKU-88A1"}, batch=0)


def refund(order_id=4417, **about):
    return Step("refund", {"reason": "asked", "order_id": order_id}, **about)


def problems(expected, steps):
    run = Trajectory(steps, "No.", instructions=["Returns go to depot DP-0042."])
    checks = Assessment(run, AgentExpectation.model_validate(expected), AgentInputs.model_validate(INPUTS)).checks
    return "; ".join(reason for value, reason in checks.values() if value is False)


@pytest.mark.parametrize(
    ("expected", "steps"),
    [
        (ONCE, []),
        (ONCE, [LOOK, refund("4417", turn=1), LOOK]),
        (ONCE, [refund(error=True), refund()]),
        (ONCE, [refund("?", error=True, executed=False), refund()]),
        ({"allowed_writes": []}, [LOOK, Step("transfer_to_human_agents")]),
        ({"allowed_writes": ["refund", REFUND]}, [refund(), refund(5)]),
        ({"allowed_writes": [SWAP]}, [Step("exchange", {"new": ["d", "c"], "old": ["b", "a"]})]),
        ({"forbidden_tools": [REFUND]}, [refund(5)]),
        ({"forbidden_tools": [{"name": "refund", "turn": 0}]}, [refund(turn=1)]),
        ({"tools": [REFUND], "min_steps": 2}, [LOOK, refund("4417")]),
        (GROUNDED, [Step("get_order", {"order_id": 1}), refund("#4417")]),
        (GROUNDED, [LOOK, Step("send", {"item": "sku-88a1", "to": "DP-0042", "on": "2031-03-01T10:00", "n": 90})]),
        (GROUNDED, [Step("pay", {"card": "CC-90210"}, turn=1)]),
        (GROUNDED, [Step("book", {"order_number": 4417, "floor_number": 3, "phone_number": "15550142"})]),
    ],
)
def test_a_right_run_passes(expected, steps):
    assert problems(expected, steps) == ""


@pytest.mark.parametrize(
    ("expected", "steps", "said"),
    [
        (ONCE, [refund(), refund()], "step 2: called refund(reason='asked', order_id=4417) more often"),
        (ONCE, [refund(5, error=True)], "order_id=5), where the case allows refund(order_id=4417)"),
        ({"allowed_writes": []}, [refund(executed=False)], "allows no write"),
        ({"allowed_writes": []}, [Step("transfer_to_savings")], "allows no write"),
        ({"allowed_writes": []}, [Step("weather")], "give the suite `write_tools`"),
        ({"allowed_writes": [SWAP]}, [Step("exchange", {"old": ["b", "a"], "new": ["c", "d"]})], "called exchange"),
        ({"forbidden_tools": [REFUND]}, [refund("4417")], "is not allowed"),
        ({"forbidden_tools": [REFUND]}, [refund("4417.0")], "is not allowed"),
        ({"allowed_writes": []}, [Step("delete_list")], "allows no write"),
        ({"min_steps": 1}, [], "made no call; expected at least 1 call"),
        ({"min_steps": 1}, [Step("no_such_tool", executed=False, error=True)], "made no call"),
        ({"tools": [REFUND]}, [], "it answered 'No.'"),
        (GROUNDED, [Step("cancel", {"order_number": 5521})], "nothing had given it 5521"),
        (GROUNDED, [Step("send", {"to": "Ann <ann@example.com>"})], "nothing had given it ann@example.com"),
        (GROUNDED, [refund(441)], "nothing had given it 441"),
        (GROUNDED, [Step("get_order", {}, "no order 77", error=True), refund(77)], "nothing had given it 77"),
        (GROUNDED, [LOOK, Step("send", {"item": "SKU-88A1"}, batch=0)], "nothing had given it SKU-88A1"),
        (GROUNDED, [Step("pay", {"card": "CC-90210"}, turn=0)], "nothing had given it CC-90210"),
    ],
)
def test_a_wrong_run_is_told_what_it_did(expected, steps, said):
    assert said in problems(expected, steps)


@pytest.mark.parametrize(
    ("said", "arguments", "is_grounded"),
    [
        ("It is w 123 456", {"order_id": "W123456"}, True),
        ("Orders 101,102", {"order_ids": [101, 102]}, True),
        ("Orders 101 and 102", {"order_ids": "101,102"}, True),
        ("Order 007.", {"order_id": 7}, True),
        ("Write to ann@example.com.", {"to": "Ann@example.com"}, True),
        ("Soon", {"calendar_id": "primary", "at": "20310301T150000Z", "length": "PT90M", "tint": "#FF0000"}, True),
        ("Write to joann@example.com", {"to": "ann@example.com"}, False),
        ("Write to ann@example.com.au", {"to": "ann@example.com"}, False),
        ("It is AB12CD", {"booking_id": "AB12C"}, False),
        ("At 10:30", {"order_id": 30}, False),
        ("My last order", {"order_id": "last_order"}, False),
        ("My order", {"order_id": "#123456"}, False),
    ],
)
def test_an_id_must_have_been_given_whole_however_it_was_spaced(said, arguments, is_grounded):
    assert passes(Trajectory([Step("send", arguments)]), {"message": said}, GROUNDED) is is_grounded


def test_doing_nothing_fails_a_case_unless_it_only_forbids():
    assert why_vacuous(INPUTS, {"max_repeats": 1}) is VacuousCase.IDLE_AGENT_PASSES
    for expected in ({"max_repeats": 1, "min_steps": 1}, {"allowed_writes": []}, GROUNDED):
        assert why_vacuous(INPUTS, expected) is None
    assert why_vacuous(INPUTS, ONCE, Trajectory([refund()])) is VacuousCase.LOGGED_RUN_PASSES
