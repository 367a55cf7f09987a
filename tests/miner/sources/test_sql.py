import json

import pytest

from support import databases
from support.databases import PASSWORD, execute

TIMES = [
    "2031-03-04T23:50:00",
    "2031-03-04T23:50:00Z",
    "2031-03-05T08:50:00+09:00",
    "2031-03-05 08:50:00+0900",
    1930434600,
    1930434600000,
]
WINDOW = ("--since", "2031-03-04T23:50:00", "--until", "2031-03-04T23:50:01")


def mined_ids(ws, *arguments):
    ws.run("mine", "--outcomes", "out", *arguments)
    return [json.loads(line)["id"] for line in ws.read("out").splitlines()]


@pytest.mark.parametrize("zone", ["UTC", "America/Los_Angeles"])
def test_one_instant_is_in_one_window_whatever_the_zone(ws, zone):
    times = ["2031-03-04T23:49:59", *TIMES, "2031-03-04T15:50:01-08:00"]
    ws.routed({"created_at": time, "user_message": "hi", "tools_used": ""} for time in times).env["TZ"] = zone
    assert [row["time"] for row in ws.peek(*WINDOW)] == ["2031-03-04T23:50:00+00:00"] * len(TIMES)
    assert mined_ids(ws, "--limit", 1) == ["r7"]


def test_sqlite_is_only_read_and_a_query_may_be_anything_that_selects(ws):
    ws.routed([("at 9:45, 100%", "a"), ("other", "b")])
    before = ws.files()["log.db"]
    query = "select user_message as text from interactions where user_message like 'at 9:45%' -- a note"
    ws.configure(sources={"p": {"kind": "sql", "url": "sqlite:///log.db", "query": query}})
    assert [row["message"] for row in ws.peek()] == ["at 9:45, 100%"]
    assert "no time" in ws.error("peek", "--since", "1d")
    ws.configure(
        sources={
            "p": {"kind": "sql", "url": "sqlite:///log.db", "query": "delete from interactions returning user_message"}
        }
    )
    ws.error("peek")
    assert ws.files()["log.db"] == before


def test_a_table_with_a_row_for_each_message(ws):
    said = [("a", "user", "hi"), ("b", "user", "other"), ("a", "assistant", "hello"), ("a", "user", "bye")]
    ws.log({"session_id": session, "role": role, "content": text} for session, role, text in said)
    assert sorted((row["message"], row["response"] or "") for row in ws.peek("log.db")) == [
        ("bye", ""),
        ("hi", "hello"),
        ("other", ""),
    ]


def use(ws, url, **source):
    return ws.routed().configure(sources={"p": {"kind": "sql", "url": url, **source}})


def test_postgres_jsonb_arrays_timestamptz_and_uuids(ws, postgres):
    execute(
        postgres,
        "create table typed (id uuid primary key, created_at timestamptz, payload jsonb, "
        "tools_used text[], session_id uuid)",
        """insert into typed select ('00000000-0000-0000-0000-00000000000' || n)::uuid,
           '2031-03-05 08:49:58+09'::timestamptz + n * interval '1 second',
           '{"turn": {"text": "When is the next train?"}}',
           '{transport_query,get_time}', gen_random_uuid() from generate_series(1, 3) n""",
    )
    use(ws, postgres, table="public.typed", fields={"message": "payload.turn.text"})
    (row,) = ws.peek(*WINDOW)
    assert (row["id"], row["time"]) == ("00000000-0000-0000-0000-000000000002", "2031-03-04T23:50:00+00:00")
    assert [tool["name"] for tool in row["tools"]] == ["transport_query", "get_time"]
    assert [each[-1] for each in mined_ids(ws, "--limit", 2)] == ["2", "3"]
    assert ws.json("mine")["groups"][0]["trigger"] == "rain"


def test_postgres_is_read_in_a_read_only_transaction(ws, postgres):
    execute(postgres, "create sequence counter")
    assert "read-only" in use(ws, postgres, query="select nextval('counter')::text as message").error("peek")
    assert execute(postgres, "select is_called from counter") == [(False,)]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
@pytest.mark.parametrize(
    ("name", "kind", "values"),
    [
        (
            "texts",
            "varchar(40)",
            ["'2031-03-05T08:49:59+09:00'", "'2031-03-04T23:50:00Z'", "'2031-03-04T15:50:01-08:00'"],
        ),
        ("epochs", "bigint", ["1930434599000", "1930434600", "1930434601000"]),
        ("natives", "timestamp", ["'2031-03-04 23:49:59'", "'2031-03-04 23:50:00'", "'2031-03-04 23:50:01'"]),
    ],
)
def test_the_window_and_limit_hold_however_time_is_stored(ws, request, server, name, kind, values):
    url = request.getfixturevalue(server)
    rows = ", ".join(f"""({n}, {value}, '{{"text": "héllo"}}')""" for n, value in enumerate(values))
    zone = "set time_zone = '+00:00'" if server == "mariadb" else "select 1"
    execute(
        url, zone, f"create table {name} (id int, created_at {kind}, payload json)", f"insert into {name} values {rows}"
    )
    use(ws, url, table=name, fields={"message": "payload.text"})
    assert [(row["id"], row["message"]) for row in ws.peek(*WINDOW)] == [("1", "héllo")]
    assert mined_ids(ws, "--limit", 1) == ["2"]
    assert mined_ids(ws, "--limit", 1, "--until", "2031-03-04T23:50:01") == ["1"]


@pytest.mark.parametrize("server", ["postgres", "mariadb"])
def test_a_wrong_password_or_table_exits_2_and_shows_no_password(ws, request, server):
    url = request.getfixturevalue(server)
    assert "wrong-pass" not in use(ws, url.replace(PASSWORD, "wrong-pass"), table="t").error("mine")
    message = use(ws, url, table="nothing").error("mine")
    assert "no table `nothing`" in message
    assert PASSWORD not in message


@pytest.mark.parametrize("scheme", ["postgres", "mysql"])
def test_a_database_that_is_down_exits_3(ws, scheme):
    message = use(ws, f"{scheme}://app:{PASSWORD}@127.0.0.1:{databases.free_port()}/x", table="t").error("mine", code=3)
    assert "cannot be reached" in message
    assert PASSWORD not in message


def test_postgres_partitions_hold_every_row_once(ws, postgres):
    execute(
        postgres,
        "create table many (id serial primary key, session_id int, user_message text)",
        "insert into many (session_id, user_message) select nullif(n % 1000, 0), 'hi' from generate_series(1, 60000) n",
    )
    assert sorted(map(int, mined_ids(use(ws, postgres, table="many")))) == list(range(1, 60_001))


@pytest.mark.parametrize(
    ("server", "kind", "spelling"), [("postgres", "bytea", "'\\x{}'"), ("mariadb", "varbinary(99)", "x'{}'")]
)
def test_binary_columns_and_long_numbers_keep_their_values(ws, request, server, kind, spelling):
    url, uuid = request.getfixturevalue(server), "ffeeddcc-0000-4000-8000-00000000000"
    cells = [[uuid.replace("-", "") + n, f"ff0{n}", f"0{n}", b"taxi_x".hex(), "süß".encode().hex()] for n in "01"]
    rows = (f"({', '.join(map(spelling.format, row))}, {10**19 + n}, 'hi')" for n, row in enumerate(cells))
    binary = ", ".join(f"{name} {kind}" for name in ("id", "session_id", "feedback", "tools_used", "agent_response"))
    execute(
        url,
        f"create table binaries ({binary}, user_id numeric(20), user_message text)",
        f"insert into binaries values {', '.join(rows)}",
    )
    assert [
        (row["id"], row["conversation"], row["feedback"], row["tools"][0]["name"], row["response"], row["user"])
        for row in use(ws, url, table="binaries").peek()
    ] == [(f"{uuid}{n}", f"0xff0{n}", n, "taxi_x", "süß", str(10**19 + n)) for n in (0, 1)]


def test_a_postgres_time_that_python_cannot_hold_costs_only_its_own_row(ws, postgres):
    execute(
        postgres,
        "create table endless (id int, created_at timestamptz, expires date, user_message text)",
        "insert into endless values (1, '2031-03-04 23:50Z', 'infinity', 'hi'), (2, 'infinity', null, 'hi')",
    )
    assert [row["time"] for row in use(ws, postgres, table="endless").peek()] == ["2031-03-04T23:50:00+00:00"]
    assert ws.json("mine")["outcomes"]["unreadable"] == 1


@pytest.mark.parametrize(("server", "option"), [("postgres", "schema"), ("mariadb", "ssl-mode")])
def test_an_option_that_the_driver_does_not_know_is_named(ws, request, server, option):
    assert f"option `{option}`" in use(ws, f"{request.getfixturevalue(server)}?{option}=x", table="t").error("peek")


@pytest.mark.parametrize(("server", "driver"), [("postgres", "postgresql+asyncpg"), ("mariadb", "mysql+aiomysql")])
def test_an_apps_async_url_is_read_and_never_without_the_tls_it_asks_for(ws, request, server, driver):
    url = request.getfixturevalue(server)
    databases.execute(url, "create table by_async (user_message text)", "insert into by_async values ('hi')")
    url = f"{driver}://{url.partition('://')[2]}"
    assert use(ws, f"{url}?ssl=false&prepared_statement_cache_size=0", table="by_async").peek()[0]["message"] == "hi"
    refused = use(ws, f"{url}?ssl=verify-full", table="by_async").run(
        "peek", code=None
    )  # it has no certificate to trust
    assert (refused.code > 1, refused.out) == (True, "")


def test_a_slow_router_outlasts_the_idle_timeout(ws, postgres):
    databases.execute(
        postgres,
        "create table idle as select n as id, 'taxi ' || n as user_message, 'transport_taxi' as tools_used "
        "from generate_series(1, 2500) n",
    )
    use(ws, f"{postgres}?options=-c%20idle_in_transaction_session_timeout%3D200", table="idle")
    ws.write(
        "router.py",
        "import time\ndef route(message):\n    time.sleep(0.6 * message.endswith(' 7'))\n    return 'transport'\n",
    )
    assert ws.json("mine")["read"] == 2500


@pytest.mark.parametrize("log", [(), ("log.jsonl",)])
def test_rows_with_no_time_are_counted_and_do_not_outvote_the_window(ws, log):
    rows = [{"created_at": time, "user_message": "hi", "tools_used": ""} for time in (TIMES[0], None, None)]
    ws.routed(rows).jsonl("log.jsonl", rows)
    assert "2 rows unreadable: it has no time" in ws.run("peek", *log, *WINDOW).err
    if log:
        ws.configure(sources={"p": {"kind": "file", "path": log[0]}})
    assert ws.json("mine", *WINDOW)["outcomes"]["unreadable"] == 2
