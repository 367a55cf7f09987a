import pytest

from support.workspace import routing_case

CASES = [routing_case("a", "taxi please", ["transport"])]
SQL = {"kind": "sql", "url": "sqlite:///log.db", "table": "interactions"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"sourcez": {}}, "Did you mean `sources`?"),
        ({"version": 2}, "newer tracegold"),
        ({"sources": {"p": {**SQL, "tabel": "x"}}}, "Did you mean `table`?"),
        ({"sources": {"p": {**SQL, "table": "interaction"}}}, "Did you mean `interactions`?"),
        ({"sources": {"p": {**SQL, "fields": {"message": "user_mesage"}}}}, "Did you mean `user_message`?"),
        ({"sources": {"p": {**SQL, "url": "sqlite:///gone.db"}}}, "no SQLite file gone.db"),
        ({"sources": {"p": {**SQL, "url": "not a url"}}}, "not a database URL"),
        ({"sources": {"p": {**SQL, "url": "postgres://me:hunter2@x@127.0.0.1/db"}}}, "%40"),
        ({"sources": {"p": {**SQL, "url": "${NOT_SET}"}}}, "NOT_SET is not set"),
        ({"sources": {"p": {"kind": "sql", "url": SQL["url"], "query": "selec 1"}}}, "syntax"),
        ({"routing": {"router": "router.route"}}, "module:object"),
        ({"routing": {"router": "rooter:route"}}, "no module `rooter`"),
        ({"routing": {"router": "router:rout"}}, "Did you mean `route`?"),
        ({"routing": {"router": "router:KEYWORDS"}}, "not a function"),
        ({"signals": [{"kind": "routing", "suite": "t"}]}, "no suite `t`"),
        ({"signals": [{"kind": "label", "suite": "s"}]}, "kind classification"),
        ({"sanitise": {"patterns": {"code": "("}}}, "regular expression"),
    ],
)
def test_a_mistake_exits_2_with_its_place_and_remedy(ws, change, said):
    message = ws.routed([("taxi", "transport_taxi")]).configure(**change).error("mine")
    assert said in message
    assert "hunter2" not in message
    assert "tracegold.yaml:" in message
    assert not (ws.root / "gone.db").exists()


def test_a_gate_needs_no_variable_that_only_mining_uses(ws):
    source = {"kind": "langfuse", "secret_key": "${NOT_SET}", "page_size": "${NOR_THIS}"}
    ws.routed(cases=CASES).configure(sources={"p": source}, project="${NAME:-fallback}")
    assert ws.score(code=0)["saved"]["project"] == "fallback"


def test_the_config_is_found_from_below_and_by_flag(ws, tmp_path):
    top = ws.routed([("taxi", "transport_taxi")]).root
    ws.root = ws.write("deep/er/file", "").parent
    assert len(ws.peek()) == 1
    ws.root = tmp_path
    assert "tracegold init" in ws.error("mine")
    assert len(ws.peek("--config", top / "tracegold.yaml")) == 1
    assert ws.run("--config", top / "tracegold.yaml", "drafts", "--json").lines == [[]]


def test_a_users_own_eval_package_still_imports(ws):
    ws.routed(cases=CASES).write(
        "eval/__init__.py", "def route(message):\n    print('noise')\n    return 'transport'\n"
    )
    assert ws.configure(routing={"router": "eval:route"}).score(code=0)["cases"]["passed"] == 1
