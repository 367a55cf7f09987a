"""What a team meets when it brings its own router and its own corpus."""

import yaml

from support.workspace import FIXED_ROUTER, ROUTER, routing_case


def row(name, query, intent, **metadata):
    return {"id": name, "inputs": {"query": query}, "expected_output": {"intent": intent}, "metadata": metadata}


CORPUS = [
    row("T1-01", "Will it rain", "weather", tier="T1"),
    row("T2-01", "A taxi", "transport", status="open"),
    row("T5-01", "Wipe it", "code", eval_skip="unsafe"),
    row("T5-02", "Ship it", "code", requires=["NO_KEY"]),
]


def test_a_map_reads_and_writes_what_is_under_metadata(ws):
    ws.routed().suite(
        "routing", CORPUS, map={"name": "id", "message": "inputs.query", "categories": "expected_output.intent"}
    )
    ws.run("lock")
    assert ws.json("run")["cases"]["skipped"] == 2
    assert ws.json("run", "--tier", "T1")["cases"]["passed"] == 1
    assert ws.cases()[1] == {**CORPUS[1], "metadata": {"status": "locked"}}


def test_naming_a_phase_or_a_case_asks_for_a_live_suite(ws):
    ws.routed().suite("routing", [routing_case("T1-01", "Will it rain", ["weather"])], live=True)
    assert "only when it is named" in ws.error("run")
    assert ws.json("run", "--phase", "routing")["cases"]["passed"] == 1
    assert ws.json("run", "--test", "T1-01")["cases"]["passed"] == 1


def test_import_ignores_the_cell_of_a_dimension_that_does_not_apply(ws):
    dimensions = {
        "relevant": {"labels": ["on", "off"]},
        "kind": {"labels": ["bug", "idea"], "when": {"relevant": ["on"]}},
    }
    ws.suite("classification", dimensions=dimensions)
    ws.write("rows.csv", "text,relevant,kind\nit crashes,on,bug\nnice day,off,not relevant\nbuy now,off,idea\n")
    ws.run("import", "rows.csv", "--suite", "s")
    assert {case["expected_output"].get("kind") for case in ws.cases()} == {"bug", None, "idea"}


def test_init_asks_the_router_for_its_categories_and_adopts_a_corpus(ws):
    rows = [
        ("When is the next train", "get_directions"),
        ("Will it rain", "look_outside"),
        ("Tick it off", "todo_done"),
    ]
    ws.log(rows * 4)
    ws.write("router.py", ROUTER)
    ws.write("tests/corpus.yaml", yaml.safe_dump({"tests": CORPUS[:1]}))
    ws.write("deploy.yaml", "services: [{name: weather, route: /weather}]")
    ws.commit()
    said = ws.run("init", "--log", "log.db", "--router", "router:route").out
    config = yaml.safe_load(ws.read("tracegold.yaml"))
    assert config["routing"]["categories"] == {"transport": ["get_directions"], "weather": ["look_outside"]}
    assert list(config["suites"]) == ["routing-real", "tests-corpus", "tools-real"]
    assert "keygen" in said
    assert ws.json("run", "tests-corpus")["results"] == [{"name": "T1-01", "outcome": "passed"}]


def test_init_adopts_an_agents_corpus_whose_cases_expect_the_logs_tools(ws):
    ws.log([("Will it rain", "look_outside")] * 4)
    calls = [{"name": "look_outside", "arguments": {"text": "sky"}}]
    ws.write("evals/tools.yaml", yaml.safe_dump([{"id": "a", "prompt": "Is it wet?", "expected_tools": calls}]))
    ws.write("evals/other.yaml", yaml.safe_dump([{"prompt": "No look_outside", "expected_tools": ["fly"]}]))
    ws.commit()
    assert "`evals-tools` needs `agent` or `task`" in ws.run("init", "--log", "log.db").out
    (case,) = ws.json("cases")
    assert (case["suite"], case["inputs"]["message"]) == ("evals-tools", "Is it wet?")
    assert case["expected_output"] == {"tools": calls}


def test_init_adopts_a_classifiers_corpus_with_a_label_that_the_log_lacks(ws):
    ws.jsonl("log.jsonl", [{"text": "It fails", "prediction": label} for label in ("bug", "idea") * 3])
    rows = [{"utterance": f"A {label}", "class": label} for label in ("bug", "idea", "praise")]
    ws.write("labelled.yml", yaml.safe_dump({"examples": rows}))
    ws.write("app.py", "classify = lambda text: text[2:]")
    ws.commit()
    ws.run("init", "--log", "log.jsonl")
    ws.write("tracegold.yaml", ws.read("tracegold.yaml").replace("# task: app.classifier:", "task: app:", 1))
    assert ws.json("run")["cases"]["passed"] == 3


def test_init_makes_up_no_categories_for_a_router_that_it_cannot_load(ws):
    ws.log([("Will it rain", "weather_query")])
    ws.write("router.py", "import not_installed")
    assert "could not be asked" in ws.run("init", "--log", "log.db", "--router", "router:route").out
    assert yaml.safe_load(ws.read("tracegold.yaml"))["routing"]["categories"] == {}


TRAIN, HOT = ("When is the next train", "transport_query"), ("how hot is it outside today", "weather_query")


def pending(ws):
    return {
        each["case"]["inputs"]["message"]: each["case"]["expected_output"]["categories"] for each in ws.json("drafts")
    }


def test_drafts_that_the_router_no_longer_yields_make_room_and_others_outlive_their_rows(ws):
    ws.routed([TRAIN, HOT]).run("mine", "--max-drafts", 2)
    ws.log([("wake me at six", "calendar_set")])
    ws.write("router.py", FIXED_ROUTER)
    ws.run("mine", "--max-drafts", 2)
    assert pending(ws) == {HOT[0]: ["weather"], "wake me at six": ["calendar"]}


def test_drafts_of_a_wrong_tool_map_are_replaced(ws):
    ws.routed([HOT], categories={"calendar": ["weather_*"]}).run("mine")
    assert pending(ws) == {HOT[0]: ["calendar"]}
    ws.routed([HOT]).run("mine")
    assert pending(ws) == {HOT[0]: ["weather"]}


def test_what_the_fallback_catches_is_not_drafted(ws):
    ws.routed([TRAIN, HOT, ("wake me at six", "calendar_set")]).run("mine")
    ws.write("fallback.py", "def route(message):\n    return ['weather']")
    ws.suite("routing", semantic_task="fallback:route").run("mine")
    assert set(pending(ws)) == {TRAIN[0], "wake me at six"}
