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
    ("tools", "writes"),
    [
        ("cancelOrder email.send add_to_list delete_list post_review github_create_review mark_as_read", True),
        ("get_or_create_user search_and_book list_items_and_delete schedule_review change_status", True),
        ("get_order order_lookup order_status refund_policy is_order_refundable get_user_and_order", False),
        ("frobnicate check_in", None),
    ],
)
def test_a_tools_name_says_whether_it_writes(tools, writes):
    assert {tool: writes_by_name(tool) for tool in tools.split()} == dict.fromkeys(tools.split(), writes)
