import json

import pytest

from tracegold_miner.signals.follow_ups import is_follow_up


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
    ],
)
def test_follow_ups(text):
    assert is_follow_up(text)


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
    ],
)
def test_messages_that_stand_alone(text):
    assert not is_follow_up(text)


def outcomes(ws, *flags):
    ws.run("mine", "--outcomes", "out", *flags)
    return {row["id"]: row["outcome"] for row in map(json.loads, ws.read("out").splitlines())}


def turns(*said, **columns):
    return [
        {
            "created_at": f"2031-03-04T{time}:00",
            "user_message": text,
            "agent_response": reply,
            "tools_used": tool,
            **columns,
        }
        for time, text, reply, tool in said
    ]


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
