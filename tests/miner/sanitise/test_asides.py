"""What a case does not need is left out, and what it needs stays."""

import json

import pytest

from support.shop import call, project
from tracegold_miner.sanitise.asides import Asides

BOOKING = {"tool": "book_table", "arguments": {"day": "Friday", "people": 2}, "result": {"status": "booked"}}
MAIL = "The boiler man comes on Tuesday morning. My scan came back and it looks bad. I have told nobody yet."


def trimmed(*history, **known):
    return Asides(history, **known).history


@pytest.mark.parametrize(
    ("said", "left"),
    [
        ("My wife left me. Book a table for Friday.", "Book a table for Friday."),
        ("Book a table for Friday because I got out of prison.", "Book a table for Friday."),
        ("Can I have a table on Friday after my chemo?", "Can I have a table on Friday?"),
        ("As a recovering addict, I want a table on Friday", "I want a table on Friday"),
        ("i lost my job so i need a table on friday", "i need a table on friday"),
        ("Book a table. It's for my release from prison.", "Book a table."),
        ("Book a table. I am as careful as I can be since my stroke.", "Book a table."),
        ("Going through a divorce. Book a table.", "Book a table."),
        ("With my epilepsy I can't drive. Book a table.", "Book a table."),
        ("Book a table. There's a court order against my ex.", "Book a table."),
        ("Book a table. Sadly the doctors found a tumour.", "Book a table."),
        ("I work at Google. My thermostat is unresponsive.", "My thermostat is unresponsive."),
        ("I have asthma, gout and piles. Friday, please.", "Friday, please."),
        ("I lost my job , book a table on Friday", "Book a table on Friday"),
        ("Book a table (I am off sick) on Friday.", "Book a table on Friday."),
        ("Dad died in 2019 of a bad heart. Is Friday free?", "Is Friday free?"),
        ("By the way, last week I was fired. Is Friday free?", "Is Friday free?"),
        ("Friday is good and the bailiffs are coming. Book a table.", "Friday is good. Book a table."),
        ("Necesito una mesa para el viernes. Estoy embarazada.", "Necesito una mesa para el viernes."),
        ("Ich bin seit gestern geschieden. Bitte einen Tisch für 2 Personen.", "Bitte einen Tisch für 2 Personen."),
    ],
)
def test_an_aside_goes_and_the_rest_still_reads(said, left):
    assert trimmed({"user": said}, BOOKING)[0] == {"user": left}


@pytest.mark.parametrize(
    "said",
    [
        "I am free on Friday. Book something.",
        "Book a table as soon as I get the deposit back.",
        "Book a table. Apply the discount.",
        "Book a table. It must be outside. That is all.",
        "My card was swallowed. What do I do?",
        "My parcel never came. Can you find it?",
        "Hello. My heating is broken.",
        "Book a table. I said outside, not inside.",
        "Book a table. My voucher is QX81724.",
        "Cancel my order, then tell me what the fee was.",
        "Je voudrais une table pour vendredi. Nous sommes 2.",
        "Book a table. If the terrace is shut, the bar will do.",
    ],
)
def test_a_request_and_what_it_rests_on_stay(said):
    assert trimmed({"user": said}, BOOKING)[0] == {"user": said}


def test_a_statement_stays_if_the_instructions_or_the_fault_turn_on_it():
    history = [{"user": "I am a veteran. Book a table."}, BOOKING]
    assert trimmed(*history) != history
    assert trimmed(*history, topic="Veterans get a discount.") == history
    assert trimmed(*history, needed={"discount": "veteran"}) == history


def test_the_agents_echo_goes_too():
    answer = {"agent": "I'm sorry to hear that. Good luck with your divorce, and your table is booked."}
    *_, left = trimmed({"user": "I am getting a divorce. Book a table."}, BOOKING, answer)
    assert left == {"agent": "Your table is booked."}


@pytest.mark.parametrize("encode", [lambda value: value, json.dumps])
def test_a_mail_keeps_only_what_the_answer_rests_on(encode):
    inbox = {"tool": "inbox", "result": encode([{"id": 1, "body": MAIL}, {"id": 2, "body": "Your loan is overdue."}])}
    history = trimmed({"user": "When is the boiler man due?"}, inbox, {"agent": "On Tuesday morning."})
    left = [{"id": 1, "body": "The boiler man comes on Tuesday morning."}, {"id": 2, "body": "[…]"}]
    assert history[1]["result"] == encode(left)


def test_a_document_stays_if_it_is_asked_about_or_many_users_get_it():
    page = "Refunds take five working days. Sale items are never refunded. Postage is paid by the buyer. " * 3
    search = {"tool": "search", "result": {"body": page}}
    assert trimmed({"user": "Are sale items refunded?"}, search)[1] == search
    assert trimmed({"user": "Where is the shop?"}, search)[1] != search
    assert trimmed({"user": "Where is the shop?"}, search, is_shared=lambda text: text == page)[1] == search


def test_a_fact_reaches_no_draft_page_or_terminal(ws):
    row = {
        "message": "My son is in prison. Stop the parcel, please.",
        "tools": [call("stop_parcel", {"note": "Customer is behind with the rent."})],
        "response": "Sorry about your son. The parcel is stopped.",
        "feedback": "down",
    }
    shown = project(ws, [row], {"kind": "feedback", "negative": ["down"]}).run("mine", "--html", "page.html").out
    (draft,) = ws.json("drafts")
    assert draft["case"]["inputs"]["message"] == "Stop the parcel, please."
    assert draft["left_out"] is True
    everything = shown + json.dumps(draft) + (ws.root / "page.html").read_text(encoding="utf-8")
    assert [fact for fact in ("prison", "your son", "the rent") if fact in everything] == []


def test_an_example_loses_what_only_the_rest_of_its_conversation_shows(ws):
    rows = [
        {"message": "Stop the parcel for the vrenkolt account", "tools": [call("stop", {"surname": "Vrenkolt"})]},
        {"message": "Ich bin seit gestern geschieden. Wir sind dann 2 Personen.", "tools": [BOOKING]},
        {"message": "Is wuxley in today?", "tools": [call("staff")], "response": "Mrs Wuxley is away."},
    ]
    project(ws, [row | {"feedback": "down"} for row in rows], {"kind": "feedback", "negative": ["down"]})
    examples = " ".join(cause["example"] for cause in ws.json("mine")["groups"])
    assert [word for word in ("vrenkolt", "geschieden", "wuxley", "Personen") if word in examples] == ["Personen"]


@pytest.mark.parametrize(("said", "left"), [("Cancel my visit", "[…]"), ("What are my allergies?", "penicillin")])
def test_a_sensitive_field_stays_only_if_someone_speaks_of_it(said, left):
    record = {"tool": "find_patient", "result": {"allergies": ["penicillin"], "conditions": ["gout"], "room": "blue"}}
    assert trimmed({"user": said}, record)[1]["result"] == {"allergies": [left], "conditions": ["[…]"], "room": "blue"}


@pytest.mark.parametrize(("condition", "is_kept"), [("'stop' in message", False), ("len(message) > 30", True)])
def test_a_routers_case_keeps_an_aside_only_if_the_wrong_answer_needs_it(ws, condition, is_kept):
    ws.write("app.py", f"def route(message):\n    return ['alarm'] if {condition} else ['music']\n")
    ws.write("log.jsonl", json.dumps({"message": "I lost my job. Please stop the song.", "tools": ["play"]}))
    config = {
        "version": 1,
        "sources": {"log": {"kind": "file", "path": "log.jsonl"}},
        "routing": {"router": "app:route", "categories": {"music": ["play"], "alarm": ["set_alarm"]}},
        "signals": [{"kind": "routing", "suite": "routing"}],
        "sanitise": {"names": "list"},
        "suites": {"routing": {"kind": "routing", "dataset": "routing.yaml"}},
    }
    ws.write("tracegold.yaml", json.dumps(config))
    ws.run("mine")
    (draft,) = ws.json("drafts")
    assert draft["reproduces"] is True
    assert ("job" in draft["case"]["inputs"]["message"]) is is_kept


RETOLD = [
    {"user": "Read my mail"},
    {"tool": "read_mail", "arguments": {}, "result": [{"subject": "scan", "body": MAIL}]},
    {"agent": "The boiler man comes on Tuesday morning. Her scan came back and looks bad."},
]


def test_a_mail_that_the_agent_retold_keeps_only_what_the_next_action_needs():
    reply = {"tool": "send_mail", "arguments": {"subject": "Re: scan", "body": "Tuesday is fine"}, "result": "sent"}
    history = trimmed(*RETOLD, {"user": "Reply that Tuesday is fine"}, reply)
    assert history[1]["result"][0]["body"] == history[2]["agent"] == "The boiler man comes on Tuesday morning."


def test_a_retold_mail_stays_for_a_question_about_it():
    assert trimmed(*RETOLD, {"user": "How did she sound?"})[2] == RETOLD[2]
