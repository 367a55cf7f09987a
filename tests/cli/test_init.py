import itertools
import re
import subprocess
import sys
import zipfile

import pytest
import yaml

from support import databases
from support.workspace import REPOSITORY, ROUTER, routing_case

ROWS = [("When is the next train?", "transport_query"), ("taxi now", "transport_book"), ("Will it rain", "get_weather")]


def test_init_reads_the_repository_and_the_database_and_the_loop_then_works(ws):
    ws.log(ROWS)
    ws.write("src/app/intent.py", ROUTER.replace("def route", "def classify_intent"))
    said = ws.run("init", "--database", "sqlite:///log.db").out
    assert re.search(r"message +user_message", said)
    assert "transport_query" in said
    assert "TRACEGOLD_SOURCE" in ws.read(".github/workflows/tracegold-gates.yml")
    routing = yaml.safe_load(ws.read("tracegold.yaml"))["routing"]
    assert (routing["router"], routing["categories"]) == (
        "app.intent:classify_intent",
        {"weather": ["get_weather"], "transport": ["transport_book", "transport_query"]},
    )
    assert list(yaml.safe_load(ws.read("tracegold.yaml"))["suites"]) == ["routing-real", "tools-real"]
    ws.configure(sanitise={"names": "list"})
    ws.run("promote", *ws.json("mine")["groups"][0]["drafts"])
    assert ws.json("run")["cases"]["open"] == 1
    ws.write(".github/workflows/tracegold-weekly.yml", "mine")
    before = ws.files()
    assert "wrote" not in ws.run("init").out
    assert ws.files() == before


def test_init_takes_the_settings_that_its_errors_ask_for_and_writes_jobs_that_work(ws):
    ws.write("log.csv", "utt,when\nhello,03/04/2031\n")
    ws.write("pyproject.toml", "[tool.poetry]\n")
    assert "--map" in ws.error("init", "--log", "log.csv")
    assert "module:object" in ws.error("init", "--router", "app")
    ws.run("init", "--log", "log.csv", "--map", "message=utt", "--install-from", "https://git.example.com/tracegold")
    nightly = ws.read(".github/workflows/tracegold-nightly.yml")
    assert "poetry install" in nightly
    assert "git+https://git.example.com" in nightly
    assert "--since" not in nightly
    assert ws.peek()[0]["message"] == "hello"
    assert "nothing was run" in ws.run("run", "--live").err
    ws.error("run", "--live", "--no-skip")


def requests(**columns):
    """Requests for three tools, a few of which get the wrong one on one channel. Each column is a function of a row."""
    things = "red green blue black white small large old new quiet loud early late long short warm cold".split()
    asks = {
        "weather_query": "forecast for the {} {} coast",
        "music_play": "play a {} {} song",
        "taxi_book": "book a {} {} taxi",
    }
    rows = [
        {"user_message": ask.format(one, other), "tools_used": tool, "channel": ("app", "web", "sms")[n % 3]}
        for tool, ask in asks.items()
        for n, (one, other) in enumerate(itertools.combinations(things, 2))
    ]
    for row in rows[:120:10]:
        row |= {"tools_used": "music_play", "channel": "voice"}
    return [row | {name: value(n, row) for name, value in columns.items()} for n, row in enumerate(rows)]


def initialised(ws, *arguments):
    said = ws.run("init", *arguments).out
    config = yaml.safe_load(ws.read("tracegold.yaml"))
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace("names: model", "names: list"))
    return said, config


def kinds(config):
    return [signal["kind"] for signal in config["signals"]]


def test_a_failed_call_is_one_cause_under_the_signals_that_init_chooses(ws):
    failed = {"name": "cancel_order", "arguments": {"order": "a"}, "result": "Error: the shop is closed"}
    row = {"user_message": "cancel my order", "tools_used": [failed], "agent_response": "I have cancelled it."}
    ws.jsonl("log.jsonl", [row | {"session_id": f"s{n}"} for n in range(3)])
    initialised(ws, "--log", "log.jsonl")
    assert [group["kind"] for group in ws.json("mine")["groups"]] == ["false_success"]


def test_with_no_router_the_log_is_mined_and_run_says_what_is_missing_until_there_is_an_agent(ws):
    ws.jsonl("log.jsonl", requests())
    said, config = initialised(ws, "--log", "log.jsonl")
    assert kinds(config) == ["tool_choice", "trajectory"]
    assert "routing" not in said
    assert "DATABASE_URL" not in ws.read(".github/workflows/tracegold-nightly.yml")
    assert "`agent: module:object`" in ws.error("run")
    (group,) = ws.json("mine")["groups"]
    assert group["kind"] == "wrong_tool"
    assert group["count"] in (11, 12)
    assert [(each["column"], each["value"]) for each in group["gathers"]] == [("channel", "voice")]
    ws.run("promote", *group["drafts"])
    assert "`task: module:function`" in ws.error("run")
    ws.write("app/agents.py", "def answer(inputs):\n    return {'steps': [{'tool': 'weather_query'}]}\n")
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace("# task:", "task:"))
    ws.run("lock")
    assert ws.json("run")["cases"]["passed"] == len(group["drafts"])


def test_an_unstarted_suite_is_passed_over_only_by_a_plain_run_and_only_while_it_never_had_cases(ws):
    ws.routed(cases=[routing_case("a", "taxi", ["transport"])]).dataset([], "t")
    suites = yaml.safe_load(ws.read("tracegold.yaml"))["suites"]
    ws.configure(suites=suites | {"t": {"kind": "agent", "dataset": "datasets/t.yaml"}})
    assert ["`t` was not run" in ws.run("run", *flags).err for flags in ((), ("-v",))] == [False, True]
    assert "names no agent" in ws.error("run", "t")
    assert "names no agent" in ws.error("run", "--phase", "tools")
    ws.dataset([{"name": "a", "inputs": {"message": "hi"}, "expected_output": {"tools": []}}], "t")
    assert "names no agent" in ws.error("run")
    ws.commit()
    ws.dataset([], "t")
    assert "`t` got weaker since HEAD: the suite (emptied)" in ws.run("run", "--base", "HEAD", code=1).err


@pytest.mark.parametrize(
    "code",
    [
        "def route(message):\n    return message.queue\n",
        "def route(path):\n    raise KeyError(path)\n",
        "def route(text):\n    def register(view):\n        return view\n    return register\n",
        "import flask\n@flask.app.post('/intent')\ndef classify_intent(message):\n    pass\n",
    ],
)
def test_a_web_frameworks_function_is_not_taken_for_the_router(ws, code):
    ws.write("web.py", code)
    ws.log(requests(route=lambda n, row: ("/chat", "/voice")[n % 2]))
    _, config = initialised(ws, "--database", "sqlite:///log.db")
    assert list(config["suites"]) == ["tools-real"]
    assert ws.json("mine")["outcomes"]["flagged"] in {11, 12}


def test_a_function_called_route_is_the_router_if_its_file_names_the_logs_categories(ws):
    ws.write("router.py", ROUTER)
    ws.write("bus.py", "def route(message): ...")
    ws.log(ROWS)
    _, config = initialised(ws, "--database", "sqlite:///log.db")
    assert config["routing"]["router"] == "router:route"
    assert kinds(config) == ["routing", "trajectory"]


def test_recorded_routes_name_the_categories(ws):
    routes = {"forecast": "outdoors", "play": "media", "book": "travel"}
    ws.log(requests(route=lambda n, row: routes[row["user_message"].split()[0]] if n != 300 else "media"))
    _, config = initialised(ws, "--log", "log.db")
    assert config["routing"]["categories"] == {
        "media": ["music_play"],
        "outdoors": ["weather_query"],
        "travel": ["taxi_book"],
    }
    assert config["sources"]["production"]["fields"] == {"extra": ["channel"]}
    assert "routing" in {group["signal"] for group in ws.json("mine")["groups"]}
    assert "routing.router" in ws.error("run")


@pytest.mark.parametrize(
    ("feedback", "settings"),
    [(("up", "down"), {"negative": ["down"], "positive": ["up"]}), ((5, 1), {"below": 3}), ((1, -1), {"below": 0})],
)
def test_predictions_labels_and_feedback_get_a_classification_suite(ws, feedback, settings):
    rows = requests(
        prediction=lambda n, row: row["tools_used"].split("_")[0],
        label=lambda n, row: "Weather" if n < 20 else "jo.bloggs@fastpost.test" if n == 20 else None,
        feedback=lambda n, row: feedback[row["channel"] == "voice"],
    )
    ws.jsonl("log.jsonl", [{name: row[name] for name in row if name != "tools_used"} for row in rows])
    ws.write("model.py", "def classify(text):\n    return 'music'\n")
    _, config = initialised(ws, "--log", "log.jsonl")
    assert list(config["suites"]) == ["labels-real"]
    assert config["suites"]["labels-real"]["dimensions"] == {"label": {"labels": ["music", "taxi", "weather"]}}
    assert config["signals"][1] == {"kind": "feedback", "suite": "labels-real", **settings}
    assert {group["signal"] for group in ws.json("mine")["groups"]} == {"label", "feedback", "tool_choice"}
    assert "names no classifier" in ws.error("run")


def test_init_carries_columns_with_few_values_and_writes_nothing_personal(ws):
    people = ("Maria Lopez", "John Smith")
    rows = requests(
        model=lambda n, row: "small-1",
        meta=lambda n, row: {"version": f"1.{n % 2}", "ip": f"81.2.69.{n % 2}"},
        latency=lambda n, row: n,
        gender=lambda n, row: "fm"[n % 2],
        handler=lambda n, row: people[n % 2],
        prediction=lambda n, row: people[n % 2],
        expected=lambda n, row: f"Here is what you asked for: {row['user_message']}",
    )
    ws.jsonl("log.jsonl", rows)
    said, config = initialised(ws, "--log", "log.jsonl")
    assert config["sources"]["production"]["fields"] == {"extra": ["channel", "model", "meta.version"]}
    assert list(config["suites"]) == ["tools-real"]
    assert not re.search("Maria|Smith|asked for", said + ws.read("tracegold.yaml"))
    assert ws.peek()[1]["extra"] == {"channel": "web", "model": "small-1", "meta.version": "1.1"}


def test_init_never_writes_a_password(ws, postgres):
    databases.execute(
        postgres,
        "create table chats (id int, prompt text, tool_calls text[], created_at timestamptz)",
        "insert into chats values (1, 'hi', '{email_send}', now())",
    )
    done = ws.run(
        "init",
        "--database",
        postgres,
        "--table",
        "chats",
        "--install-from",
        "git+https://git.example.com/tracegold@abc",
    )
    assert databases.PASSWORD not in done.out + "".join(content.decode() for content in ws.files().values())
    assert "tracegold[postgres," in ws.read(".github/workflows/tracegold-nightly.yml")
    ws.env["DATABASE_URL"] = postgres
    assert ws.peek()[0]["message"] == "hi"


@pytest.mark.slow
def test_the_demo_from_the_wheel_with_no_network(ws, tmp_path):
    subprocess.run(
        [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path],
        cwd=REPOSITORY,
        check=True,
        capture_output=True,
    )
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert {name.split("/")[0] for name in wheel.namelist() if "dist-info" not in name} == {
            "tracegold",
            "tracegold_cli",
            "tracegold_eval",
            "tracegold_miner",
        }
        wheel.extractall(tmp_path / "site")
    ws.env |= {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(tmp_path / "empty")}
    assert str(tmp_path) in ws.python("import tracegold_cli; print(tracegold_cli.__file__)")
    done = ws.spawn("demo", "here")
    assert "names: list" in done.err
    found, promoted, careless, gated, proposed, audited, locked = re.split(r"^\d\. ", done.out, flags=re.MULTILINE)[1:]
    assert 'fires on "rain", inside train' in found
    assert "accepted" in promoted
    assert '+    "weather": ["weather", "forecast",' in careless
    assert "gate FAILED" in gated
    assert re.search(r'r"\\brain.*locked 3 cases.*gate passed', proposed, re.DOTALL)
    audited, locked = (" ".join(step.split()) for step in (audited, locked))
    assert "the reader is scripted" in audited
    assert "Never set the heating above 25 degrees." in audited
    assert re.search(r"failed: .*conversations open.*conversations: locked 1 case", locked)
    assert "not an empty folder" in ws.error("demo", "here")


def test_the_examples_gates_pass_and_its_datasets_are_clean(ws):
    results = {line["suite"]: line["cases"] for line in ws.with_example().run("run", "--json").lines}
    assert min(results[name]["passed"] for name in ("routing", "tools")) >= 40
    assert results["incidents"]["total"] >= 130
    assert ws.json("check")["passed"]


def test_the_examples_embedding_fallback(ws, name_model):
    result = ws.with_example().json("run", "routing", "--semantic", "--test", "semantic-*")
    assert result["cases"]["passed"] == result["cases"]["total"] == 5


def test_help_and_importing_the_packages_load_nothing_heavy(ws):
    loaded = ws.python(
        "import sys, tracegold, tracegold_miner, tracegold_eval, tracegold_cli.app; print(*sys.modules)", fresh=True
    ).split()
    assert not {"pydantic", "sqlalchemy", "numpy", "logfire", "textual", "yaml"} & set(loaded)
