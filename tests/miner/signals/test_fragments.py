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
        "San Diego.",
        "on the 5th of March",
        "Make it 4 people",
        "Anything else?",
        "I'm leaving from Hull",
        "👍",
        "",
        "That’s right",
        "Sorry, the other one",
        "What is their number?",
        "Is there another size?",
        "I want to start on the 3rd",
        "Blue would be nice",
        "Thanks, what is the price?",
    ],
)
def test_follow_ups(text):
    assert reads_as_follow_up(text)


@pytest.mark.parametrize(
    "text",
    [
        "lights off",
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
        ("15:00", "Try the coast", "Done.", "transport_x"),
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


PLACES = """harbour station museum airport market castle library stadium bridge college garden theatre hospital beach
    square tower palace chapel gallery arena canal forest valley quarry meadow island mill farm zoo pier""".split()


def after_a_greeting(*said):
    """A log that a predictor can learn from, and then a second turn for each of these, which got a transport tool."""
    known = [(f"find a bus to the {place}", "transport_x") for place in PLACES]
    known += [(f"what is the weather at the {place}", "weather_x") for place in PLACES]
    rows = [row for text, tool in known for row in turns(("12:00", text, "Done.", tool), session_id=text)]
    for number, text in enumerate(said):
        pair = turns(("12:00", "Hello", "Hello.", ""), ("12:01", text, "Done.", "transport_x"), session_id=f"s{number}")
        rows += [{**row, "id": name} for row, name in zip(pair, (f"hello {number}", text), strict=True)]
    return rows


def test_the_predictor_keeps_what_it_can_tell_and_leaves_out_later_turns_that_it_cannot(ws):
    expected = {"Can you find another bus to the zoo": "flagged", "whichever leaves soonest": "fragment"}
    found = outcomes(ws.routed(after_a_greeting(*expected)))
    assert {text: found[text] for text in expected} == expected


def test_the_predictor_does_not_keep_a_follow_up_for_always_leading_to_one_tool(ws):
    said = [f"{start} {word}" for start in ("yes, book", "I prefer") for word in ("red", "blue", "pink", "grey", "tan")]
    found = outcomes(ws.routed(after_a_greeting(*said)))
    assert {found[text] for text in said} == {"fragment"}


def test_the_config_outranks_the_predictor(ws):
    said = ("Can you find another bus to the zoo", "whichever leaves soonest")
    found = outcomes(ws.routed(after_a_greeting(*said)).configure(fragments={"drop": ["another"], "keep": ["soonest"]}))
    assert [found[text] for text in said] == ["fragment", "flagged"]
