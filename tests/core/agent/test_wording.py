"""What counts as consent, and as a write."""

import pytest

from tracegold.agent.checks import is_consent
from tracegold.agent.wording import writes_by_name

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
    ("tool", "writes"),
    [("cancelOrder", True), ("get_order", False), ("order_lookup", False), ("email.send", True), ("frobnicate", None)],
)
def test_a_tools_name_says_whether_it_writes(tool, writes):
    assert writes_by_name(tool) is writes
