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
