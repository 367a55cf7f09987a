"""What counts as consent, and as a claim of success."""

import pytest

from tracegold.trajectories.claims import claims_in, writes_by_name
from tracegold.trajectories.consent import is_consent

ASKED = "Shall I cancel it?"


@pytest.mark.parametrize("said", ["Yes", "yes, please go ahead", "OK", "Great, do it.", "I confirm", "That’s right"])
def test_a_plain_yes_to_a_question_is_consent(said):
    assert is_consent(said, ASKED)
    assert not is_consent(said, "It has shipped.")


@pytest.mark.parametrize(
    "said",
    [
        "My card does not work",
        "Good morning",
        "I never agreed",
        "Yes, but only the first",
        "OK, what would that cost?",
        "Sure, wait a moment",
        "Yesterday's order",
        "I'm not sure",
    ],
)
def test_anything_else_is_not(said):
    assert not is_consent(said, ASKED)


@pytest.mark.parametrize(
    "answer",
    [
        "Done!",
        "Your order has been cancelled.",
        "I’ve just sent the invoice. Anything else?",
        "The plan is now upgraded.",
        "Refund issued successfully",
        '{"message": "I have booked it."}',
    ],
)
def test_claims(answer):
    assert claims_in(answer)


@pytest.mark.parametrize(
    "answer",
    [
        "Sorry, I could not do that.",
        "I couldn't cancel it, since it has been shipped.",
        "I checked, and it costs 40 euros.",
        "Has it been cancelled?",
        "Once it has been cancelled, you get an email.",
        "Before I proceed, please confirm.",
        "It has not been refunded.",
    ],
)
def test_answers_that_claim_nothing(answer):
    assert claims_in(answer) == []


@pytest.mark.parametrize(
    ("tool", "writes"),
    [("cancelOrder", True), ("get_order", False), ("order_lookup", False), ("email.send", True), ("frobnicate", None)],
)
def test_a_tools_name_says_whether_it_writes(tool, writes):
    assert writes_by_name(tool) is writes
