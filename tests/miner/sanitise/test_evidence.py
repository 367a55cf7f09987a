"""The log is evidence: what many users have is not personal, and what one user has is theirs."""

import pytest
import yaml


def mined(ws, faults, users=True, others=0):
    """Mine misrouted messages, each from another user, beside some that are routed rightly."""
    rows = [(message, "transport_query") for message in faults] + [("what is the weather", "weather_now")] * others
    rows = [
        {"user_message": message, "tools_used": tool, **({"user_id": f"u{n}"} if users else {})}
        for n, (message, tool) in enumerate(rows)
    ]
    ws.routed(rows).run("mine")
    return ws.json("drafts")


def said(drafts):
    return " ".join(draft["case"]["inputs"]["message"] for draft in drafts)


def test_a_code_that_many_users_have_stays_and_passes_check(ws):
    (draft,) = mined(ws, ["is QZ7KLM good on the train"] * 5)
    assert said([draft]) == "is QZ7KLM good on the train"
    ws.run("promote", draft["id"])
    assert ws.cases()[0]["metadata"]["common"] == ["QZ7KLM"]
    assert ws.json("check")["passed"]


@pytest.mark.parametrize(("rows", "users"), [(4, True), (30, False)])
def test_a_code_goes_if_few_users_have_it_or_the_log_names_no_users(ws, rows, users):
    (draft,) = mined(ws, ["is QZ7KLM good on the train"] * rows, users)
    assert "QZ7KLM" not in said([draft])
    assert draft["reproduces"] is True


def test_what_a_rule_knows_goes_however_many_users_have_it(ws):
    (draft,) = mined(ws, ["send the train times to desk@fastpost.test"] * 20)
    assert "fastpost" not in said([draft])


def test_an_unknown_word_that_one_user_has_goes_in_a_log_of_many_people(ws):
    (draft,) = mined(ws, ["is the train that vrenkolt booked running late"], others=120)
    assert "vrenkolt" not in said([draft])
    assert draft["reproduces"] is True


def test_in_a_small_log_such_a_word_is_marked_for_the_reviewer(ws):
    (draft,) = mined(ws, ["is the train that vrenkolt booked running late"], others=5)
    assert "vrenkolt" in said([draft])
    assert yaml.safe_load(ws.read(f"drafts/{draft['id']}.yaml"))["rare"] == ["vrenkolt"]
