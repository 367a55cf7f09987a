"""A transcript's stand-ins are stable, and a reading becomes a draft only if it holds."""

import pytest

from support.shop import project
from tracegold.agent.trajectory import Step
from tracegold.project import load_project
from tracegold_miner.drafts.agent_cases import draft_of, within_reach
from tracegold_miner.drafts.readings import Reading, verify
from tracegold_miner.drafts.transcript import transcript_of
from tracegold_miner.rows import AgentSetup, Conversation, Interaction
from tracegold_miner.sanitise.sanitiser import Sanitiser

TOOLS = ({"name": "send_refund", "parameters": {"properties": {"ticket": {}, "amount": {}}}},)
REFUND = Step("send_refund", {"ticket": "KD48213", "amount": 400, "urgent": True}, "sent")
CONVERSATION = Conversation(
    "s",
    [
        Interaction(
            "Refund ticket KD48213",
            tools=(Step("get_ticket", {"ticket": "KD48213"}, {"price": 40}), REFUND),
            response="Sent.",
            setup=AgentSetup("Refund the price, and no more.", TOOLS),
        ),
        Interaction("Please send it again", tools=(REFUND,), response="Sent."),
    ],
)


@pytest.fixture
def sanitiser(ws):
    project(ws, [])
    return Sanitiser(load_project(ws.root / "tracegold.yaml"))


@pytest.fixture
def transcript(sanitiser):
    return transcript_of(CONVERSATION, sanitiser)


def refund(**arguments):
    return {"name": "send_refund", "arguments": arguments}


def test_what_is_attached_gets_the_stand_ins_and_does_not_change_them(sanitiser, transcript):
    other = transcript_of(CONVERSATION, sanitiser, attached={"why": "ZX90417 is not KD48213"}, is_shown=False)
    code = transcript.conversation[1]["arguments"]["ticket"]
    assert code != "KD48213"
    assert other.conversation == transcript.conversation
    assert other.attached["why"].endswith(f" is not {code}")


@pytest.mark.parametrize(
    ("changes", "problem"),
    [
        ({"step": 6}, "there is no step 6"),
        ({"rule": "Never refund."}, "not in the instructions"),
        ({"expected_output": {"tool": []}}, "not valid"),
        ({"expected_output": {"tools": ["send_refnud"]}}, "no tool `send_refnud`"),
        ({"expected_output": {"tools": [refund(urgent=False)]}}, "no argument `urgent`"),
        ({"expected_output": {"tools": [refund(ticket="KD48213")]}}, "not in the transcript"),
        ({"expected_output": {"tools": ["send_refund"]}}, "the logged run"),
        ({"expected_output": {"forbidden_tools": [{"name": "send_refund", "turn": 1}]}}, "first step of a turn"),
    ],
)
def test_a_reading_that_does_not_hold_says_why(transcript, changes, problem):
    sound = {"step": 2, "rule": "refund the price", "expected_output": {"allowed_writes": [refund(amount=40)]}}
    assert verify(transcript, Reading(**sound)) is None
    assert problem in verify(transcript, Reading(**sound | changes))


def test_a_call_in_a_later_turn_brings_that_turn_into_the_case(transcript):
    expected = {"forbidden_tools": [{"name": "send_refund", "turn": 1}]}
    reading = Reading(step=1, cause="Sent a refund twice", expected_output=expected)
    assert verify(transcript, reading) is None
    case = draft_of(transcript, reading, "s", "log").case
    assert case.inputs["turns"][1] == "Please send it again"
    assert case.name.startswith("sent-a-refund-twice-")


def test_a_sign_demands_no_argument_that_is_outside_the_schema_or_has_no_source(transcript):
    logged = transcript.conversation[2]["arguments"]
    assert within_reach(transcript, 2, {"tools": [refund(**logged)]}) == {"tools": [refund(ticket=logged["ticket"])]}
