import json

import pytest

from support.workspace import turns
from tracegold_miner.signals.fragments import reads_as_follow_up


@pytest.mark.parametrize(
    "text",
    [
        "yes please",
        "The second one",
        "What about Friday?",
        "Ok, do that",
        "Great, go ahead",
        "And in Leeds?",
        "Make it 4 people",
        "Anything else?",
        "Who wrote it?",
        "Noon works for me",
        "👍",
        "",
        "That’s right",
        "Sorry, the other one",
        "What is their number?",
        "Is there another size?",
    ],
)
def test_follow_ups(text):
    assert reads_as_follow_up(text)


@pytest.mark.parametrize(
    "text",
    [
        "I want to fly to Paris",
        "I need a room until Friday",
        "A table for two, please.",
        "Make it warmer in here",
        "What day is it?",
        "lights off",
        "Go ahead and book a table",
        "And on Friday, book me a table for two",
        "Pause",
        "Play Chopin",
        "OK Google, set a timer",
        "Good morning, what's on today?",
        "Weather",
        "The news please",
        "Delete the list",
        "notify me at nine",
        "No one has replied to my complaint",
        "Sorry, how do I reset my PIN?",
        "they charged me twice",
        "the last payment failed",
        "ok so my card got stolen",
        "order another card",
        "Sorry, I need to cancel my subscription",
        "Thanks. How do I export my invoices?",
        "Actually I want to close my account",
        "refund policy",
        "Hello",
        "Good morning",
        "No he recibido mi pedido",
        "Invoice for March",
        "What time is it in Oslo?",
        "I will be moving to Leeds. Can you change my address?",
        "No puedo entrar en mi cuenta",
        "On peut payer par carte",
        "In welcher Filiale kann ich zahlen?",
        "退款怎么申请",
    ],
)
def test_messages_that_stand_alone(text):
    assert not reads_as_follow_up(text)


def outcomes(ws, *flags):
    ws.run("mine", "--outcomes", "out", *flags)
    return {row["id"]: row["outcome"] for row in map(json.loads, ws.read("out").splitlines())}


def test_the_conversation_decides_and_is_looked_for_before_the_window(ws):
    rows = turns(
        ("11:59", "I need to get somewhere", "Where to?", ""),
        ("12:01", "somewhere warm and cheap", "Done.", "transport_x"),
        ("15:00", "Try the other one", "Done.", "transport_x"),
        user_id="u",
    )
    rows[1]["user_message"] = "my sister lives by the sea"
    assert outcomes(ws.routed(rows), "--since", "2031-03-04T12:00") == {"r1": "flagged", "r2": "fragment"}
    source = {
        "kind": "sql",
        "url": "sqlite:///log.db",
        "table": "interactions",
        "conversation": {"by": ["user_id"], "gap": "30m"},
    }
    assert outcomes(ws.configure(sources={"p": source}), "--since", "2031-03-04T12:00") == {
        "r1": "fragment",
        "r2": "flagged",
    }


def test_the_filter_can_be_tuned_or_replaced(ws):
    ws.routed([("yes please", "transport_x"), ("the usual bus", "transport_x"), ("find a bus", "transport_x")])
    assert list(outcomes(ws.configure(fragments={"keep": ["^yes"], "drop": ["find"]})).values()) == [
        "flagged",
        "fragment",
        "fragment",
    ]
    ws.write("own.py", "def short(row):\n    return 'usual' in row.message\n")
    assert list(outcomes(ws.configure(fragments={"filter": "own:short"})).values()) == [
        "flagged",
        "fragment",
        "flagged",
    ]


@pytest.mark.parametrize(
    ("reply", "message", "outcome"),
    [
        ("Which stop?", "the harbour stop", "fragment"),
        ("Which stop?", "Where is the nearest bus?", "flagged"),
        ("Anything else?", "the harbour stop", "flagged"),
        ("Done.", "the harbour stop", "flagged"),
    ],
)
def test_only_an_answer_to_the_agents_question_is_left_out(ws, reply, message, outcome):
    rows = turns(("12:00", "Hello", reply, ""), ("12:01", message, "Done.", "transport_x"), session_id="s")
    assert outcomes(ws.routed(rows))["r1"] == outcome
