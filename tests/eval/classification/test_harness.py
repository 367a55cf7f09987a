import json
import os
import sqlite3
from contextlib import closing

import pytest

from support.workspace import classifier

LABELS = ["a", "b", "c", "unsure"]
TRIAGE = {
    "relevance": {"labels": {"yes": "It is about an agent.", "no": None, "unsure": None}, "abstain": "unsure"},
    "type": {"labels": ["lie", "loop"], "when": {"relevance": "yes"}},
}
EXPECTED = {
    "it lied": {"relevance": "yes", "type": "lie"},
    "it spun": {"relevance": "yes", "type": "loop"},
    "a lie-in": {"relevance": "no"},
    "hm": {"relevance": "unsure"},
}


def test_the_ladder_its_gates_and_the_warning_about_a_class_at_zero(ws):
    keywords = {"relevance": {"yes": ["it"], "no": ["lie-in"]}, "type": {"lie": ["lie*"], "loop": ["pun"]}}
    gate = ["type.macro_f1 > majority.type.macro_f1", "labels_without_cases == 0"]
    classifier(ws, EXPECTED, EXPECTED, TRIAGE, gate=gate, providers={"words": {"keywords": keywords, "gate": []}})
    ladder = ws.run("run", "s", "--provider", "all", "--json").lines
    assert [(each["provider"], each["metrics"]["accuracy"]) for each in ladder] == [
        ("majority", 0.25),
        (None, 1),
        ("words", 0.75),
    ]
    assert "score exactly 0: type.loop" in ladder[2]["warnings"][0]
    assert "side by side" in ws.run("run", "s", "--provider", "all").out
    always = dict.fromkeys(EXPECTED, EXPECTED["it lied"])
    assert classifier(ws, always, dict(list(EXPECTED.items())[:3]), TRIAGE, gate=gate).score()["failed_rules"] == gate


def test_extra_reaches_the_task_and_is_a_slice(ws):
    cases = [
        {"name": f"{n}", "inputs": {"text": "x", "extra": {"source": source}}, "expected_output": {"d": "a"}}
        for n, source in enumerate("aabb")
    ]
    ws.suite("classification", cases, task="app:classify", dimensions={"d": {"labels": LABELS}}).write(
        "app.py", "async def classify(text, extra):\n    return extra['source']\n"
    )
    slices = ws.score()["saved"]["slices"]
    assert slices["source=b"]["details"]["confusion"]["d"]["a"] == {"b": 2}
    assert slices["source=a"]["metrics"]["accuracy"] == 1


def with_model(ws, llm, expected=EXPECTED, **settings):
    llm.reply = lambda request: {
        "type": None,
        "confidence": 0.8,
        "severity": 2,
        **EXPECTED[json.loads(request["messages"][1]["content"])["text"]],
    }
    fields = {"severity": {"type": "integer", "min": 1, "max": 5}}
    return classifier(ws, {}, expected, TRIAGE, task=None, model="openai-chat:gpt-4o-mini", fields=fields, **settings)


def test_a_model_over_http_with_a_null_where_a_dimension_does_not_apply(ws, llm):
    result = with_model(ws, llm, pace=0.15).score(code=0)
    assert [result["metrics"][name] for name in ("accuracy", "abstentions", "invalid_answers", "tokens")] == [
        1,
        1,
        0,
        4400,
    ]
    assert result["metrics"]["cost_per_case_usd"] == pytest.approx(1000 * 0.15e-6 + 100 * 0.6e-6)
    assert result["saved"]["results"][0]["attempts"][0]["output"]["severity"] == 2
    instructions = llm.asked[0]["messages"][0]["content"]
    assert "yes: It is about an agent." in instructions
    assert "it lied" not in instructions
    assert len(llm.asked) == 4
    reworded = with_model(ws, llm, instructions="Be strict.").score()
    assert result["saved"]["versions"]["prompt"] != reworded["saved"]["versions"]["prompt"]
    attempts = [each["attempts"][0] for each in result["saved"]["results"]]
    ends = [each["start"] + (each["latency_ms"] + each["queued_ms"]) * 1e6 for each in attempts]
    assert max(ends) - attempts[0]["start"] >= 3 * 0.15e9


def test_waiting_for_a_turn_counts_towards_neither_the_timeout_nor_the_latency(ws, llm):
    result = with_model(ws, llm, pace=2, timeout=4).score("--max-concurrency", 4, code=0)
    last = max((each["attempts"][0] for each in result["saved"]["results"]), key=lambda each: each["queued_ms"])
    assert result["cases"]["passed"] == 4
    assert last["queued_ms"] > last["latency_ms"]


def test_a_replay_of_the_ladder_calls_no_model_and_misses_when_the_output_mode_changes(ws, llm):
    settings = {"gate": ["accuracy >= old.accuracy"], "providers": {"old": {"model": "openai-chat:gpt-4o", "gate": []}}}
    with_model(ws, llm, output="native", **settings)
    answer = llm.reply
    llm.reply = lambda request: answer(request) if request.get("tools") else json.dumps(answer(request))
    ws.run("run", "s", "--provider", "all", "--record")
    asked = len(llm.requests)
    replayed = ws.run("run", "s", "--provider", "all", "--replay", "--json").lines
    assert [each["metrics"]["accuracy"] for each in replayed][1:] == [1, 1]
    assert with_model(ws, llm, output="prompted", **settings).score("--replay")["cases"]["errored"] == 4
    assert len(llm.requests) == asked


@pytest.mark.parametrize(
    "answer",
    [
        {"relevance": "maybe", "confidence": 1},
        {"relevance": "yes", "type": None, "confidence": 1},
        "I would rather chat.",
    ],
)
def test_an_invalid_answer_is_retried_once_and_is_no_real_abstention(ws, llm, answer):
    with_model(ws, llm, {"hm": EXPECTED["hm"]})
    llm.reply = lambda request: answer
    found = ws.score()["metrics"]
    assert [found[name] for name in ("invalid_answers", "abstentions", "abstention_recall", "accuracy", "errors")] == [
        1,
        0,
        0,
        0,
        0,
    ]
    assert len(llm.asked) == 2


def test_a_429_is_waited_out_a_transport_failure_is_an_error_and_no_key_is_a_skip(ws, llm):
    with_model(ws, llm, {"hm": EXPECTED["hm"]})
    ws.env["TRACEGOLD_HTTP_ATTEMPTS"] = "5"
    llm.fault = lambda method, path, number: (429, {"error": {}}, {"Retry-After": "0.01"}) if number < 5 else None
    assert ws.score(code=0)["cases"]["passed"] == 1
    llm.fault = lambda method, path, number: (400, {"error": {"message": f"bad key {ws.env['OPENAI_API_KEY']}"}})
    failed = ws.score(code=1)
    assert (failed["cases"]["errored"], failed["metrics"]["invalid_answers"]) == (1, 0)
    assert "sk-test" not in json.dumps(failed)
    ws.env.clear()
    assert "needs OPENAI_API_KEY" in ws.score(code=0)["warnings"][0]


@pytest.mark.skipif(
    "TRACEGOLD_TEST_MODEL_URL" not in os.environ,
    reason="opt-in: set TRACEGOLD_TEST_MODEL_URL to a local OpenAI-compatible server",
)
def test_a_real_local_model(ws):
    ws.env |= {"OPENAI_BASE_URL": os.environ["TRACEGOLD_TEST_MODEL_URL"], "OPENAI_API_KEY": "none"}
    model = f"openai-chat:{os.environ.get('TRACEGOLD_TEST_MODEL', 'local')}"
    result = classifier(ws, {}, EXPECTED, TRIAGE, task=None, model=model, output="native").score()
    assert result["cases"]["errored"] == 0
    assert result["metrics"]["tokens"] > 0
    assert result["metrics"]["invalid_answers"] < len(EXPECTED)


@pytest.mark.parametrize("out", ["labels.db", "labels.jsonl"])
def test_classify_stores_answers_without_the_text_and_resumes(ws, out):
    answers = {"ask Olga Petrov": {"alert": "fire", "confidence": 0.7, "reason": "petrov is named"}}
    classifier(ws, answers, {}).write("rows.csv", "id,text\n1,ask Olga Petrov\n2,later\n3,ask Olga Petrov\n3,other\n")
    assert ws.json("classify", "s", "rows.csv", "--out", out)["errored"] == 1
    if out.endswith("jsonl"):
        ws.write(out, ws.read(out) + '{"format": 1, "id": "cut sh')
    classifier(ws, answers | {"later": "quiet"}, {})
    again = ws.json("classify", "s", "rows.csv", "--out", out)
    assert (again["classified"], again["already_done"], again["repeated_id"], ws.read("calls")) == (1, 2, 1, "....")
    assert b"petrov" not in ws.files()[out].lower()
    if out.endswith("db"):
        with closing(sqlite3.connect(ws.root / out)) as database:
            rows = database.execute(
                "select id, labels, confidence, abstained, model from classifications order by id"
            ).fetchall()
        assert rows[:2] == [
            ("1", '{"alert": "fire"}', 0.7, 0, "app:classify"),
            ("2", '{"alert": "quiet"}', None, 0, "app:classify"),
        ]
    else:
        assert [json.loads(line)["id"] for line in ws.read(out).splitlines()] == ["1", "3", "2"]


def test_classify_with_a_model_into_postgres(ws, llm, postgres):
    from support.databases import execute

    with_model(ws, llm).write("rows.csv", "text\nhm\n")
    assert ws.json("classify", "s", "rows.csv", "--out", postgres)["cost_usd"] > 0
    assert execute(
        postgres, "select abstained, fields->>'severity', model, length(prompt_version) from classifications"
    ) == [(True, "2", "openai-chat:gpt-4o-mini", 8)]


@pytest.mark.parametrize("out", ["labels.jsonl", "labels.db"])
def test_two_classify_runs_at_once_do_each_row_once(ws, out):
    classifier(ws, {f"t{n}": "fire" for n in range(20)}, {})
    ws.write("app.py", ws.read("app.py").replace("    open(", "    __import__('time').sleep(0.05)\n    open("))
    ws.write("rows.csv", "id,text\n" + "".join(f"{n},t{n}\n" for n in range(20)))
    runs = [ws.start("classify", "s", "rows.csv", "--out", out, "--json") for _ in range(2)]
    assert sorted(json.loads(run.communicate(timeout=120)[0])["classified"] for run in runs) == [0, 20]
    assert len(ws.read("calls")) == 20
