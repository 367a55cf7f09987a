"""Which spans are one call, where a turn begins and ends, and who spoke."""

import json

import pytest

from tracegold.project import Project
from tracegold_miner import Window
from tracegold_miner.sources import open_log

ASK, ANSWER, ORDER = "Refund order 12, please", "It is refunded.", {"order": 12}


def user(text=ASK):
    return {"role": "user", "content": text}


def says(text=ANSWER):
    return {"role": "assistant", "content": text}


def calls(*ids, name="refund", arguments=ORDER):
    listed = [{"id": each, "function": {"name": name, "arguments": json.dumps(arguments)}} for each in ids]
    return {"role": "assistant", "tool_calls": listed}


def result(identity, content="ok"):
    return {"role": "tool", "tool_call_id": identity, "content": content}


def span(kind, start, given=None, output=None, *, lasts=1, name="refund", within=None, call=None, trace="t", **more):
    return {
        "id": more.pop("id", None),
        "traceId": trace,
        "type": kind,
        "name": name,
        "parentObservationId": within,
        "startTime": 1930392000 + start,
        "endTime": 1930392000 + start + lasts,
        "input": given,
        "output": output,
        "metadata": {"attributes": {"gen_ai.tool.call.id": call} if call else {}},
        **more,
    }


def model(start, history, reply, **more):
    return span("GENERATION", start, history, reply, **more)


def tool(start, arguments=ORDER, output="ok", **more):
    return span("TOOL", start, arguments, output, **more)


@pytest.fixture
def read(tmp_path):
    def rows(*records):
        lines = (json.dumps(each | {"id": each.get("id") or f"s{n:02}"}) for n, each in enumerate(records))
        (tmp_path / "log.jsonl").write_text("\n".join(lines))
        return list(open_log.Rows(Project.bare(), open_log.file_log(str(tmp_path / "log.jsonl")), Window()))

    return rows


ASKED = model(0, [user()], calls("c1"))
AGAIN = [user(), calls("c1"), result("c1")]
DISPATCHED = {"tool": "refund", "arguments": ORDER}
CALLS = {
    "two instrumentations of the model": ([ASKED, model(0.1, [user()], calls(None)), tool(2)], ["refund"]),
    "two instrumentations of the tool": ([ASKED, tool(2), tool(2.1)], ["refund"]),
    "a run that is retried": ([ASKED, tool(2, call="c1"), tool(4, call="c1")], ["refund"]),
    "MCP's layer": (
        [
            model(0, [user()], calls("c1", name="shop__refund")),
            tool(2, name="shop__refund", id="o"),
            tool(2, within="o"),
        ],
        ["shop__refund"],
    ),
    "MCP's server alone": ([model(0, [user()], calls("c1", name="shop__refund")), tool(2)], ["shop__refund"]),
    "the harness's dispatcher": ([ASKED, tool(2, {"n": 1}, name="run_tools", id="o"), tool(2, within="o")], ["refund"]),
    "a dispatcher that the model calls": (
        [
            model(0, [user()], calls("c1", name="use", arguments=DISPATCHED)),
            tool(2, DISPATCHED, name="use", id="o"),
            tool(2, within="o"),
        ],
        ["use"],
    ),
    "a hand-off": (
        [model(0, [user()], calls("c1", name="to_billing")), tool(2, "desk", name="handoff to Billing")],
        ["to_billing"],
    ),
    "a tool that uses another": ([ASKED, tool(2, id="o"), tool(2, name="look_up", within="o")], ["refund", "look_up"]),
    "asked twice at once": ([model(0, [user()], calls(None, None)), tool(2), tool(2)], ["refund"] * 2),
    "asked again with the same id": ([ASKED, model(4, AGAIN, calls("c1"))], ["refund"] * 2),
    "asked once and run twice": ([ASKED, tool(2), tool(4)], ["refund"] * 2),
    "run at once with two ids": ([span("AGENT", 0, ASK), tool(2, call="a"), tool(2, call="b")], ["refund"] * 2),
    "twice, with two instrumentations": (
        [ASKED, tool(2), tool(2.1), model(4, AGAIN, calls("c2")), tool(6), tool(6.1)],
        ["refund"] * 2,
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_counts_as_often_as_it_was_made(read, name):
    spans, tools = CALLS[name]
    (row,) = read(*spans)
    assert [step.tool for step in row.tools] == tools


def test_a_raised_error_is_the_result(read):
    (row,) = read(ASKED, tool(2, output=None, level="ERROR", statusMessage="no such order"))
    assert [(step.result, step.error) for step in row.tools] == [("no such order", True)]


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("people", [1, 2])
def test_a_turn_with_a_trace_for_each_request(read, order, people):
    rounds = [([user()], calls("c1")), (AGAIN, calls("c2")), ([*AGAIN, calls("c2"), result("c2", "Error: no")], says())]
    spans = [model(2 * n, *each, trace=f"t{n}-{person}") for n, each in enumerate(rounds) for person in range(people)]
    turns = [(row.message, [step.error for step in row.tools], row.response) for row in read(*spans[::order])]
    assert turns == [(ASK, [False, True], ANSWER)] * people


def test_another_persons_request_does_not_finish_a_turn(read):
    assert len(read(ASKED | {"userId": "a"}, model(2, AGAIN, says(), trace="other", userId="b"))) == 2


def test_two_turns_in_one_trace(read):
    later = [user("Hello there"), says("Hello."), user()]
    rows = read(
        span("SPAN", 0, id="o"),
        model(1, later[:1], later[1], within="o"),
        model(3, later, calls("c1"), within="o"),
        tool(5),
    )
    assert [(row.id, row.message, len(row.tools), row.conversation) for row in rows] == [
        ("t", "Hello there", 0, "t"),
        ("t#2", ASK, 1, "t"),
    ]


@pytest.mark.parametrize("evidence", [tool(2), span("AGENT", 0, ASK, id="o")])
def test_what_a_harness_writes_as_the_user_opens_no_turn(read, evidence):
    history = [user(), says("I will look."), user("It was found. Go on.")]
    (row,) = read(evidence, model(1, history[:1], history[1], within="o"), model(3, history, says(), within="o"))
    assert (row.message, row.response) == (ASK, ANSWER)


OFFERED = [{"type": "function", "function": {"name": "refund", "parameters": {"type": "object"}}}]
HELPERS = {
    "a planner": [model(0, [user(f"Plan this job: {ASK}")], says("Find the order."))],
    "a title": [model(8, [user(f"Give this a title: {ASK}")], says("A refund"))],
    "a verdict": [model(8, [{"role": "system", "content": "Is it safe?"}, user()], says("Safe"))],
    "a guardrail": [
        span("GUARDRAIL", 0, "Is it safe?", id="g"),
        model(0, [user("Check")], calls("v", name="pass"), within="g"),
    ],
    "an agent inside a tool": [tool(3, id="o"), model(7, [user("order 12")], says("Found"), within="o")],
}


@pytest.mark.parametrize("name", HELPERS)
def test_a_helper_is_not_the_user_the_answer_or_the_setup(read, name):
    first = {"messages": [{"role": "system", "content": "You run a shop."}, user()], "tools": OFFERED}
    (row,) = read(model(2, first, calls("c1")), model(5, AGAIN, says()), *HELPERS[name])
    assert (row.message, [step.tool for step in row.tools], row.response) == (ASK, ["refund"], ANSWER)
    assert (row.setup.instructions, [each["name"] for each in row.setup.tools]) == ("You run a shop.", ["refund"])


def test_a_constant_session_id_does_not_join_strangers(read):
    first, second = [user("Hello there")], [user()]
    histories = [first, [*first, says(), user("And now?")], second, [*second, says(), user("Thank you")]]
    rows = read(*(model(n, each, says(), trace=f"t{n}", sessionId="default") for n, each in enumerate(histories)))
    assert rows[0].conversation == rows[1].conversation != rows[2].conversation == rows[3].conversation


def test_a_session_whose_requests_carry_no_history_stays_whole(read):
    rows = read(*(model(n, [user(f"Question {n}")], says(), trace=f"t{n}", sessionId="s") for n in range(3)))
    assert {row.conversation for row in rows} == {"s"}


def test_stored_conversations_that_share_an_id_are_apart(read):
    rows = read(*({"id": "root", "messages": [user(text), says()]} for text in (ASK, "Hello there")))
    assert len({row.conversation for row in rows}) == len({row.id for row in rows}) == 2


def test_a_guardrail_around_the_whole_agent_hides_nothing(read):
    (row,) = read(span("GUARDRAIL", 0, id="g"), model(1, [user()], calls("c1"), within="g"))
    assert (row.message, [step.tool for step in row.tools]) == (ASK, ["refund"])
