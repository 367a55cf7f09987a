"""What is asked of Langfuse and Logfire, and which of their scores are feedback."""

import pytest

from support.servers import NOW

ASKED = [{"role": "user", "content": "Where is York?"}]


@pytest.fixture
def from_langfuse(ws, langfuse):
    shared = {"projectId": "p", "type": "GENERATION", "startTime": NOW, "input": ASKED, "output": "North."}
    langfuse.observations = [{**shared, "id": f"o{n}", "traceId": f"t{n}"} for n in range(5)]
    return ws.routed().configure(sources={"p": {"kind": "langfuse"}})


@pytest.mark.parametrize("status", [413, 422])
def test_a_page_that_is_too_heavy_is_halved(from_langfuse, langfuse, status):
    answer = langfuse.answer
    langfuse.answer = lambda method, path, query, *rest: (
        (status, {}) if int(query.get("limit", 0)) > 3 else answer(method, path, query, *rest)
    )
    assert len(from_langfuse.peek()) == 5
    langfuse.fault = lambda method, path, number: (status, {})
    assert "a page of one" in from_langfuse.error("peek", code=3)


@pytest.mark.parametrize(("named", "feedback"), [({}, 0), ({"score": "judge"}, 1)])
def test_a_judges_score_and_a_text_are_no_feedback(from_langfuse, langfuse, named, feedback):
    scores = [("thumbs", "API", "NUMERIC", 0), ("judge", "EVAL", "NUMERIC", 1), ("note", "API", "TEXT", "fine")]
    shared = {"projectId": "p", "environment": "default", "createdAt": NOW, "updatedAt": NOW, "traceId": "t0"}
    langfuse.feedback = [
        {**shared, "id": name, "name": name, "source": source, "dataType": kind, "value": value}
        | {"timestamp": f"2031-03-04T12:00:0{second}Z", "subject": {"kind": "trace", "id": "t0"}}
        for second, (name, source, kind, value) in enumerate(scores)
    ]
    from_langfuse.jsonl("export", langfuse.observations + langfuse.feedback)
    for source in ({"kind": "langfuse"}, {"kind": "file", "path": "export"}):
        rows = from_langfuse.configure(sources={"p": source | named}).peek()
        assert [row["feedback"] for row in rows if "feedback" in row] == [feedback]


def test_logfire_gives_the_user_and_session_of_the_requests_span(ws, logfire):
    span = {"name": "span", "scope": "app", "start": 1930392000 * 10**9, "failed": False, "resource": {}}
    chat = {"gen_ai.operation.name": "chat", "gen_ai.input.messages": ASKED}
    logfire.spans += [
        {**span, "trace": "t", "id": "a", "parent": None, "attributes": {"user.id": "u1", "session.id": "s1"}},
        {**span, "trace": "t", "id": "b", "parent": "a", "attributes": chat},
        {**span, "trace": "no-model", "id": "a", "parent": None, "attributes": {"user.id": "u2"}},
    ]
    ws.routed().configure(sources={"p": {"kind": "logfire"}})
    assert [(row["user"], row["conversation"]) for row in ws.peek()] == [("u1", "s1")]
    assert "unreadable" not in ws.run("peek").err


def test_a_call_that_two_instrumentors_sent_to_logfire_counts_once(ws, logfire):
    start = 1930392000 * 10**9
    span = {"trace": "t", "parent": None, "name": "span", "scope": "app", "failed": False, "resource": {}}
    ran = [{"gen_ai.tool.name": "find"}, {"openinference.span.kind": "TOOL", "tool.name": "find"}]
    for number, attributes in enumerate([{"gen_ai.operation.name": "chat", "gen_ai.input.messages": ASKED}, *ran]):
        logfire.spans.append(
            {**span, "id": str(number), "start": start, "end": start + 10**9, "attributes": attributes}
        )
    ws.routed().configure(sources={"p": {"kind": "logfire"}})
    assert [len(row["tools"]) for row in ws.peek()] == [1]


def test_a_traces_score_goes_to_its_last_turn(from_langfuse, langfuse):
    first = langfuse.observations[0]
    history = [*ASKED, {"role": "assistant", "content": "North."}, {"role": "user", "content": "And Hull?"}]
    langfuse.observations = [first, {**first, "id": "o9", "input": history}]
    langfuse.feedback = [
        {"id": "s", "name": "thumbs", "source": "API", "dataType": "NUMERIC", "value": 0, "environment": "default"}
        | {"projectId": "p", "subject": {"kind": "trace", "id": "t0"}}
        | dict.fromkeys(("timestamp", "createdAt", "updatedAt"), NOW)
    ]
    assert [(row["id"], row.get("feedback")) for row in from_langfuse.peek()] == [("t0", None), ("t0#2", 0)]
