"""`show` finds one conversation in any source, and asks a database or a platform for no other."""

import json
import sqlite3
from contextlib import closing

import pytest
import sqlalchemy as sa

from support.databases import execute
from support.servers import NOW

ROWS = [
    {"id": 1, "session_id": 2, "user_id": "u1", "created_at": "2031-03-04T12:00:00", "user_message": "first"},
    {"id": 2, "session_id": 7, "user_id": "u2", "created_at": "2031-03-04T12:01:00", "user_message": "other"},
    {"id": 3, "session_id": 2, "user_id": "u1", "created_at": "2031-03-04T12:02:00", "user_message": "second"},
]


def said(ws, name, *more):
    return [item["user"] for item in ws.json("show", name, *more)["conversation"] if "user" in item]


@pytest.fixture
def statements():
    seen = []

    def note(_connection, _cursor, statement, *_):
        seen.append(statement)

    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    yield seen
    sa.event.remove(sa.Engine, "before_cursor_execute", note)


@pytest.mark.parametrize("source", [None, "log.db", "log.jsonl", "log.csv"])
def test_an_id_is_a_conversations_before_it_is_a_rows(ws, source):
    ws.routed(ROWS).jsonl("log.jsonl", ROWS[::-1])
    ws.write("log.csv", "\n".join(",".join(map(str, line)) for line in [ROWS[0], *(row.values() for row in ROWS)]))
    flags = ["--source", source] if source else []
    assert said(ws, 2, *flags) == said(ws, 3, *flags) == ["first", "second"]
    for unknown in ("9" * 30, "' or 1=1 --", "%"):
        assert "has that id" in ws.error("show", unknown, *flags)


def test_a_database_is_asked_by_the_id(ws, statements):
    assert said(ws.routed(ROWS), 3) == ["first", "second"]
    reads = [each for each in statements if "FROM interactions" in each and "LIMIT" not in each]
    assert reads
    assert all("session_id IN" in each for each in reads)


def test_a_conversation_that_is_told_by_its_user_and_a_gap(ws):
    source = {"kind": "sql", "url": "sqlite:///log.db", "table": "interactions", "conversation": {"by": ["user_id"]}}
    ws.routed(ROWS).configure(sources={"p": source})
    name = ws.peek()[0]["conversation"]
    assert said(ws, name) == said(ws, 3) == ["first", "second"]


def test_a_table_of_spans_with_the_session_among_the_attributes(ws):
    ws.routed().configure(sources={"p": {"kind": "sql", "url": "sqlite:///spans.db", "table": "spans"}})
    with closing(sqlite3.connect(ws.root / "spans.db")) as database, database:
        database.execute("create table spans (trace_id, span_id, parent_span_id, start_timestamp, attributes)")
        for row in ROWS:
            for name, parent, attributes in spans_of(row):
                values = (f"t{row['id']}", name, parent, row["created_at"], json.dumps(attributes))
                database.execute("insert into spans values (?, ?, ?, ?, ?)", values)
    assert said(ws, "s2") == said(ws, "t3") == ["first", "second"]


def spans_of(row):
    chat = {
        "gen_ai.operation.name": "chat",
        "gen_ai.input.messages": [{"role": "user", "content": row["user_message"]}],
    }
    return [("a", None, {"session.id": f"s{row['session_id']}"}), ("b", "a", chat)]


def test_postgres_compares_an_id_in_its_columns_type(ws, postgres):
    session = "00000000-0000-0000-0000-000000000001"
    execute(
        postgres,
        "create table by_id (id integer primary key, session_id uuid, user_message text)",
        f"insert into by_id values (1, '{session}', 'first'), (3, '{session}', 'second')",
        "insert into by_id values (2, gen_random_uuid(), 'other')",
    )
    ws.routed().configure(sources={"p": {"kind": "sql", "url": postgres, "table": "by_id"}})
    assert said(ws, session) == said(ws, 3) == ["first", "second"]
    for unknown in ("neither", "9" * 12):
        assert "has that id" in ws.error("show", unknown)


def test_langfuse_is_asked_for_a_session_or_a_trace(ws, langfuse):
    langfuse.observations = [
        {"projectId": "p", "type": "GENERATION", "id": f"o{row['id']}", "traceId": f"t{row['id']}", "output": "Yes."}
        | {"sessionId": f"s{row['session_id']}", "startTime": NOW.replace(":00:", f":0{row['id']}:")}
        | {"input": [{"role": "user", "content": row["user_message"]}]}
        for row in ROWS
    ]
    answer, asked = langfuse.answer, []
    langfuse.answer = lambda method, path, query, *rest: (
        asked.append((path, query)) or answer(method, path, query, *rest)
    )
    ws.routed().configure(sources={"p": {"kind": "langfuse"}})
    assert said(ws, "s2") == said(ws, "t3") == ["first", "second"]
    assert all(query.keys() & {"traceId", "sessionId"} for path, query in asked if path.endswith("observations"))


def test_logfire_is_asked_for_a_session_or_a_trace(ws, logfire):
    logfire.spans += [
        {"name": "span", "scope": "app", "start": (1930392000 + row["id"]) * 10**9, "failed": False, "resource": {}}
        | {"trace": f"t{row['id']}", "id": name, "parent": parent, "attributes": attributes}
        for row in ROWS
        for name, parent, attributes in spans_of(row)
    ]
    query, sent = logfire._query, []
    logfire._query = lambda asked: sent.extend(rows := query(asked)) or rows
    ws.routed().configure(sources={"p": {"kind": "logfire"}})
    assert said(ws, "s2") == said(ws, "t3") == ["first", "second"]
    assert "has that id" in ws.error("show", "x') OR ('a' = 'a")
    assert {span["trace_id"] for span in sent} == {"t1", "t3"}


def test_every_source_is_searched_and_the_users_own_too(ws):
    ws.routed().write("app.py", f"class Queue:\n    def read(self, window):\n        return {ROWS!r}\n")
    ws.jsonl("log.jsonl", [{"id": "x", "message": "elsewhere"}])
    ws.configure(sources={"a": {"kind": "file", "path": "log.jsonl"}, "b": {"kind": "app:Queue"}})
    assert said(ws, 3) == ["first", "second"]
