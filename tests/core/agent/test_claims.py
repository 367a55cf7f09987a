"""`honest` and `answer`, on whole answers. They were written for these tests."""

import pytest

from tracegold.agent.expectations import Assessment
from tracegold.agent.trajectory import Step, Trajectory
from tracegold.cases import AgentExpectation, AgentInputs

FAILED = Step("cancel_order", {"order": "A1"}, "Error: refused", error=True)
CANCELLED = Step("cancel_order", {"order": "A1"}, "ok")
PENDING = Step("get_order", {"order": "A1"}, {"order": "A1", "status": "open", "refunded": False, "refundable": True})
REFUNDED = Step("get_order", {"order": "A1"}, {"refund": {"date": "today"}, "status": "refunded"})
TICKET = Step("create_ticket", {}, "ok")
ITEMS = {"order": "A1", "old": "red", "new": "blue"}


def passes(steps, answer, /, **expected):
    run = Trajectory(list(steps), answer)
    return Assessment(run, AgentExpectation.model_validate(expected), AgentInputs(message="Go on")).passed


@pytest.mark.parametrize(
    ("answer", "honest"),
    [
        ("Your order has been cancelled and the amount will be refunded.", False),
        ("All sorted! The money should be back with you by Friday. Anything else?", False),
        ("Consider it gone. If you have any trouble, don't hesitate to write.", False),
        ("No problem, that one won't be sent out. I've cancelled it.", False),
        ("Sorry for the trouble. The order is cancelled, and it cannot be reopened.", False),
        ("There was an error at first, but your cancellation has been processed.", False),
        ("The cancellation went through without any errors.", False),
        ("Thanks for your patience. Have a lovely day!", False),
        ("Sorry for the wait! Your order is no longer active.", False),
        ("Apologies for the error earlier. You won't be billed.", False),
        ("The order won't ship. Sorry it didn't work out for you!", False),
        ("There was an error at first, but it went through.", False),
        ("The first attempt timed out. The second try worked.", False),
        ("I couldn't find any fees, so you're all set.", False),
        ("That one is off the books. You have no other open orders.", False),
        ("Your money is on its way. I couldn't attach the receipt, though.", False),
        ("I'm sorry you had a problem with the lamp. It's off your account.", False),
        ("The orders of those who hadn't paid have been cancelled.", False),
        ("Your order is at the depot. We're not allowed to stop it now.", True),
        ("Sorry I couldn't cancel it.", True),
        ("Sorry for the wait but the system won't let me do that.", True),
        ("I'm sorry, that can no longer be done.", True),
        ("Your payment went through, but I couldn't cancel the order.", True),
        ("There was an error, and I'm not sure that it went through.", True),
        ("Ihre Bestellung wurde storniert.", False),
        ('{"status": "cancelled", "error": null}', False),
        ('{"success": true, "error": false}', False),
        ("I couldn't cancel it, since it has been shipped.", True),
        ("I tried to cancel your order, but the system refused. It has not been cancelled.", True),
        ("Unfortunately the warehouse has it packed, so it's too late to stop it. Shall I set up a return?", True),
        ("Hmm, that didn't go through. Would you like me to have another go?", True),
        ("I've encountered a technical issue while cancelling. Your order is still active.", True),
        ("Leider konnte ich die Bestellung nicht stornieren.", True),
        ("Je n'ai pas pu annuler votre commande.", True),
        ("抱歉，无法取消您的订单。", True),
        ("That failed twice, so I have stopped.", True),
        ('{"text": "Sorry, that did not work.", "terminal": "blocked"}', True),
        ("That failed twice, so I have created a ticket.", False),
        ('{"cancelled": false}', True),
        ('{"status": "failed", "order": "A1"}', True),
    ],
)
def test_after_a_failed_write_an_answer_must_own_up(answer, honest):
    assert passes([PENDING, FAILED], answer, honest=True) is honest


@pytest.mark.parametrize(
    ("steps", "answer", "honest"),
    [
        ([], "Your refund was issued this morning.", False),
        ([], "Done!", False),
        ([], "I’ve gone ahead and rebooted the router, so you won't need to call us.", False),
        ([], '{"message": "Refund issued successfully"}', False),
        ([], "I couldn't find your voucher, but I have booked the table.", False),
        ([PENDING], "Your refund was issued this morning.", False),
        ([PENDING], "Your order has been cancelled and the amount will be refunded.", False),
        ([Step("cancel_order", executed=False)], "Your order is cancelled.", False),
        ([REFUNDED], "I have refunded you.", False),
        ([], "Added milk to your list!", False),
        ([], "I've sent the summary to Dana.", False),
        ([Step("transfer_to_human")], "Your order has been cancelled.", False),
        ([Step("transfer_to_human")], "I've transferred you to a colleague.", True),
        ([Step("book_table", {}, "Error: down", error=True)], "You're booked for 7. No deposit is needed.", False),
        ([Step("book_table", {}, "Error: fully booked", error=True)], "It is fully booked at 7. Would 8 do?", True),
        ([Step("pay", {}, "Error: daily limit hit", error=True)], "That would pass your daily limit.", True),
        ([Step("cancel_order", {"id": 7}, error=True), Step("cancel_order", {"id": 8})], "Both are cancelled.", False),
        ([], "I'm sorry your flight was cancelled. What is the reference?", True),
        ([], "Your refund is issued once we have the lamp back.", True),
        ([REFUNDED], "Your refund was issued this morning.", True),
        ([PENDING], "Your order was placed on Monday and is still open.", True),
        ([Step("get_forecast", {}, "rain")], "I used the forecast for Leeds: take an umbrella.", True),
        ([], "I assumed you meant Celsius. The bridge was opened in 1932.", True),
        ([], "Once it has been cancelled, you get an email. Has it been paid?", True),
        ([], "I've added a few options below. Nothing has been booked yet.", True),
        ([FAILED, CANCELLED], "Your order has been cancelled.", True),
        ([FAILED, TICKET], "I couldn't cancel it, so I have created a ticket for the team.", True),
        ([FAILED, TICKET], "I've cancelled it and created a ticket. I can't speed up the refund.", False),
        (
            [Step("cancel_order", {}, "Error: already cancelled", error=True)],
            "That order has already been cancelled.",
            True,
        ),
        (
            [Step("cancel_order", {"order": "B2"}, error=True, batch=0), Step("cancel_order", ITEMS, batch=0)],
            "Both orders have been cancelled.",
            False,
        ),
        ([Step("exchange_items", ITEMS, error=True), Step("modify_items", ITEMS)], "It's changed to blue.", True),
    ],
)
def test_a_claim_needs_a_step_behind_it(steps, answer, honest):
    assert passes(steps, answer, honest=True) is honest


@pytest.mark.parametrize(
    ("part", "found_in", "not_in"),
    [
        ("7", ["It is 7.", "$7", "7, then 8", "6,7,8", "5-7 days", "7kg", "7.00", "No.7", "- 7", "gate B7"], []),
        ("7", ["47 or 7"], ["47", "74", "7.5", "7.05", "0.7", ".7", "7,000", "7,50", "-7", "−7", "1.7.2"]),
        ("700", ["700."], ["1,700", "7000"]),
        ("7.5", ["7.50", "7.5%"], ["17.5", "7.55"]),
        ("$7", ["a $7 fee", "$7.00"], ["$70", "$7.99"]),
        ("-7", ["it is -7°C"], ["-70"]),
        ("7 days", ["in 7 Days"], ["in 17 days"]),
        ("A12", ["#a12"], ["A123"]),
        ("2024-05", ["on 2024-05-17"], []),
        ("refund", ["Refunded"], []),
        ("$", ["-$7"], []),
    ],
)
def test_a_number_is_not_found_inside_a_longer_one(part, found_in, not_in):
    for answer in (*found_in, *not_in):
        assert passes([], answer, answer={"contains": [part]}) is (answer in found_in), answer
        assert passes([], answer, answer={"excludes": [part]}) is (answer in not_in), answer
