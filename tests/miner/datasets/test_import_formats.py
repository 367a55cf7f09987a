"""Other tools' test files, a team's own corpus, and `export`."""

import csv
import io
import json

import pytest

from support.workspace import FIXED_ROUTER, routing_case


def table(*rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue()


ROUTES = {
    "nlu.yml": """\
version: "3.1"
nlu:
- intent: transport
  examples: |
    - a taxi to [the station](place)
- synonym: cab
  examples: |
    - taxi
- intent: weather
  examples:
  - text: will it rain
""",
    "promptfooconfig.yaml": """\
prompts: ["Route: {{query}}"]
tests:
- vars: {query: a taxi to the station}
  assert: [{type: equals, value: transport}, {type: latency, threshold: 100}]
- vars: {query: will it rain}
  assert: [{type: icontains, value: weather}]
""",
    "tests.csv": "query,__expected\na taxi to the station,transport\nwill it rain,icontains: weather\n",
    "own.yaml": """\
cases:
- inputs: {customer_said: a taxi to the station}
  expected_output: {desk: transport}
- inputs: {customer_said: will it rain}
  expected_output: weather
""",
    "langfuse.csv": table(
        ["id", "input", "expectedOutput", "metadata", "status"],
        ["1", '{"question": "a taxi to the station"}', '["transport"]', "{}", "ACTIVE"],
        ["2", '"will it rain"', '"weather"', "null", "ACTIVE"],
    ),
}


@pytest.mark.parametrize("name", ROUTES)
def test_each_tools_file_gives_the_same_cases(ws, name):
    ws.routed().write(name, ROUTES[name])
    ws.run("import", name, "--suite", "s")
    assert [(case["inputs"], case["expected_output"]) for case in ws.cases()] == [
        ({"message": "a taxi to the station"}, {"categories": ["transport"]}),
        ({"message": "will it rain"}, {"categories": ["weather"]}),
    ]


@pytest.mark.parametrize("camel", [False, True])
def test_an_adk_eval_set(ws, camel):
    turn = {
        "user_content": {"role": "user", "parts": [{"text": "roll a die"}]},
        "final_response": {"parts": [{"text": "It is a 4."}]},
        "intermediate_data": {
            "tool_uses": [{"name": "roll", "args": {"sides": 6}}],
            "tool_responses": [{"name": "roll", "response": {"value": 4}}],
        },
    }
    text = json.dumps({"eval_set_id": "dice", "eval_cases": [{"eval_id": "one", "conversation": [turn]}]})
    for key in ("eval_cases", "eval_id", "user_content", "intermediate_data", "tool_uses") * camel:
        text = text.replace(key, key.split("_")[0] + key.split("_")[1].title())
    ws.suite("agent").write("dice.evalset.json", text)
    done = ws.run("import", "dice.evalset.json", "--suite", "s")
    (case,) = ws.cases()
    assert (case["name"], case["inputs"]) == ("one", {"message": "roll a die", "tool_results": {"roll": {"value": 4}}})
    assert case["expected_output"]["tools"] == [{"name": "roll", "arguments": {"sides": 6}}]
    assert "final_response" in done.out + done.err


CORPUS = """\
# The team's corpus
owner: assistant
tests:
  - id: T1-01
    query: taxi please   # as typed
    intent: transport
    tier: T1
    eval_skip: false
    notes: from the launch
  - id: T2-01
    query: 1984
    intent: calendar
    eval_skip: true
    semantic: true
    priority: 3
"""


def test_import_carries_what_has_a_place_and_names_the_rest(ws):
    ws.routed().write("corpus.yaml", CORPUS)
    done = ws.run("import", "corpus.yaml", "--suite", "s", "--map", "name=id,message=query,categories=intent")
    first, second = ws.cases()
    assert (first["metadata"]["tier"], first["metadata"]["note"]) == ("T1", "from the launch")
    assert "skip" not in first["metadata"]
    assert (second["inputs"]["message"], second["metadata"]["semantic"]) == ("1984", True)
    assert second["metadata"]["skip"]
    assert "priority" in done.out + done.err


def test_a_teams_own_corpus_is_scored_and_kept_where_it_is(ws):
    ws.routed([("when is the next train home", "transport_query")]).write("corpus.yaml", CORPUS)
    keys = {"name": "id", "message": "query", "categories": "intent"}
    ws.configure(suites={"s": {"kind": "routing", "dataset": "corpus.yaml", "map": keys}}).commit()
    assert [ws.score(code=0)["cases"][outcome] for outcome in ("passed", "skipped")] == [1, 1]

    ws.run("mine")
    ws.run("promote", ws.json("drafts")[0]["id"])
    ws.write("router.py", FIXED_ROUTER)
    ws.run("lock")
    added = ws.read("corpus.yaml").removeprefix(CORPUS)
    assert added.startswith("  - id: ")
    assert '    query: "when is the next train home"\n    intent: transport\n' in added
    assert "status: locked" in added
    assert ws.score("--base", "main", code=0)["cases"]["passed"] == 2

    ws.write("corpus.yaml", CORPUS.replace("eval_skip: false", "eval_skip: true") + added)
    assert "T1-01 (skipped)" in ws.run("run", "--base", "main", code=1).out


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl"])
def test_an_export_imports_as_the_same_cases(ws, name):
    texts = ["=SUM(A1:A9) trains", "-1 degrees", "@home taxi", "'quoted' taxi", 'café, "two"\nlines', "0123"]
    cases = [routing_case(f"c{n}", text, ["transport", "weather"], tier="T1") for n, text in enumerate(texts)]
    ws.routed(cases=cases).run("export", name, "--suite", "s")
    ws.dataset([])
    ws.run("import", name, "--suite", "s")
    assert [{**case, "metadata": {"tier": case["metadata"]["tier"]}} for case in ws.cases()] == cases
    if name.endswith(".csv"):
        cells = [cell for row in csv.reader(io.StringIO(ws.read(name))) for cell in row]
        assert not [cell for cell in cells if cell.startswith(("=", "+", "-", "@"))]


def imported(ws, name, content):
    ws.suite("agent").write(name, content if isinstance(content, str) else json.dumps(content))
    done = ws.json("import", name, "--suite", "s")
    return {case["inputs"]["message"]: case["expected_output"] for case in ws.cases()}, set(done["unused"])


HELLO = {"type": "icontains", "value": "hello"}
SAYS_HELLO = {"answer": {"contains": ["hello"]}}


def test_promptfoo_assertions_are_translated_exactly_or_named(ws):
    inexact = [
        {"type": "icontains", "value": "{{ banned | upper }}"},
        {"type": "icontains", "value": "file://expected.txt"},
        {"type": "icontains", "value": "optional", "weight": 0},
        {"type": "regex", "value": r"\p{L}"},
        {"type": "tool-call-f1", "value": ["look", "book"], "threshold": 0.5},
        {"type": "assert-set", "threshold": 0.5, "assert": [HELLO, HELLO]},
    ]
    tests = [
        {"vars": {"query": "will it rain {{day}}"}, "assert": [{"type": "not-contains", "value": "{{banned}}"}]},
        {"vars": {"query": "greet me"}, "assert": [HELLO, *inexact]},
        {"vars": {"query": "look it up"}, "assert": [{"type": "tool-call-f1", "value": "look"}]},
        {"vars": {"query": "transformed"}, "assert": [HELLO], "options": {"transform": "output.trim()"}},
    ]
    config = {"prompts": [], "defaultTest": {"vars": {"banned": "celsius", "day": "today"}}, "tests": tests}
    expected, unused = imported(ws, "promptfooconfig.json", config)
    assert expected == {
        "will it rain today": {"answer": {"excludes": ["celsius"]}},
        "greet me": SAYS_HELLO,
        "look it up": {"tools": [{"name": "look"}], "allowed_tools": ["look"]},
    }
    reasons = ("a template", "another file", "a weight of 0", "a shared threshold", "a transform")
    assert unused == {
        *(f"assert.icontains with {reason}" for reason in reasons),
        "assert.regex with JavaScript's own syntax",
        "assert.tool-call-f1",
        "options.transform",
        "the letter case of assert.not-contains",
        "whole tests, which assert nothing else",
    }


def test_promptfoo_cells(ws):
    rows = table(
        ["query", "__expected1", "__expected2", "__prefix"],
        ["as json", "is-json", "icontains: hello", "Be brief."],
        ["the capital", "factuality:Paris is the capital", "", ""],
        ["the total", 'icontains-all: "2,400", euros', "", ""],
        ["a note", "note: none", "", ""],
    )
    expected, unused = imported(ws, "tests.csv", rows)
    assert expected == {
        "as json": SAYS_HELLO,
        "the total": {"answer": {"contains": ["2,400", "euros"]}},
        "a note": {"answer": {"matches": r"^note:\ none$"}},
    }
    assert {"assert.is-json", "assert.factuality", "prefix"} <= unused


def test_only_personal_data_changes_an_expectation_and_that_is_named(ws):
    plain = {
        "answer": {"contains": ["banana"], "excludes": ["celsius"]},
        "tools": [{"name": "look", "arguments": {"output": "json"}}],
    }
    ws.suite("agent").jsonl(
        "cases.jsonl",
        [
            {"inputs": {"message": "mail j@fastpost.test a fruit"}, "expected_output": plain},
            {"inputs": {"message": "who wrote?"}, "expected_output": {"answer": {"contains": ["j@fastpost.test"]}}},
        ],
    )
    assert "what it now asks for: cases.jsonl:2." in ws.run("import", "cases.jsonl", "--suite", "s").err
    assert plain in [case["expected_output"] for case in ws.cases()]
    ws.run("check")


@pytest.mark.parametrize("turn", [0, 1])
def test_an_adk_call_must_wait_for_its_turn(ws, turn):
    conversation = [
        {"user_content": {"parts": [{"text": "cancel my booking"}]}},
        {"user_content": {"parts": [{"text": "yes"}]}, "intermediate_data": {"tool_uses": [{"name": "cancel"}]}},
    ]
    ws.write("app.py", f"def act(inputs):\n    return {{'steps': [{{'tool': 'cancel', 'turn': {turn}}}]}}\n")
    ws.suite("agent", task="app:act", gate=["pass_rate >= 1"])
    ws.write("set.json", json.dumps({"eval_cases": [{"eval_id": "one", "conversation": conversation}]}))
    ws.run("import", "set.json", "--suite", "s")
    done = ws.run("run", code=1 - turn)
    assert ("expected cancel() in turn 1, got cancel() in turn 0" in " ".join(done.out.split())) == (turn == 0)
    assert "cancel() in turn 1" in ws.run("report", "latest", "--format", "html").out


def test_a_denied_word_is_replaced_in_an_expectation_too(ws):
    case = {"inputs": {"message": "will it rain"}, "expected_output": {"answer": {"excludes": ["celsius"]}}}
    ws.suite("agent").configure(sanitise={"deny": ["celsius"]}).jsonl("cases.jsonl", [case])
    ws.run("import", "cases.jsonl", "--suite", "s")
    assert "celsius" not in json.dumps(ws.cases())


def test_a_lone_unknown_word_is_a_name_only_in_a_users_turn(ws):
    expected = {
        "answer": {"contains": ["Thiruvel"]},
        "tools": [{"name": "kubeseal", "arguments": {"vrana": "ostrava"}}],
    }
    rows = [{"inputs": {"message": message}, "expected_output": expected} for message in ("which town?", "Thiruvel")]
    ws.suite("agent").jsonl("cases.jsonl", rows)
    ws.run("import", "cases.jsonl", "--suite", "s")
    asked, said = sorted(ws.cases(), key=lambda case: case["inputs"]["message"] != "which town?")
    assert asked["expected_output"] == expected
    assert said["expected_output"]["answer"]["contains"] == [said["inputs"]["message"]] != ["Thiruvel"]
    ws.run("check")


def test_check_passes_the_name_that_import_makes_from_a_tool_and_a_digest(ws):
    rows = [{"message": f"look up my {thing}", "tools": "verify_user"} for thing in ("order", "bill", "plan")]
    ws.suite("agent").jsonl("cases.jsonl", rows)
    ws.run("import", "cases.jsonl", "--suite", "s")
    assert "3 cases: 0 problems" in ws.run("check").out
