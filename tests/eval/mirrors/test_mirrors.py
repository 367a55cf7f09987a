import json
import os
import re
import shutil
import time

import pytest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from support.workspace import classifier, routing_case

LABELS = {"d": {"labels": ["session_expired", "password_reset"]}}
EXPECTED = {"right": {"d": "session_expired"}, "wrong": {"d": "password_reset"}, "crash": {"d": "session_expired"}}
TASK = """
from pydantic_ai import Agent
agent = Agent("openai-chat:gpt-4o-mini")
async def classify(text):
    answer = (await agent.run(text)).output
    assert text != "crash", "fell over"
    return answer
"""


def simple(ws, **settings):
    return classifier(ws, {"a": "fire", "b": "fire", "c": "quiet"}, dict.fromkeys("abc", "fire"), **settings)


def test_record_langfuse_and_logfire_agree_case_by_case_and_the_task_ran_once(ws, llm, langfuse, logfire):
    llm.reply = lambda request: "session_expired"
    classifier(ws, {}, EXPECTED, LABELS, versions={"model": "mini"}).write("app.py", TASK)
    ws.commit()
    done = ws.run("run", "s", "--trace", "--langfuse", "--json", code=1)
    record = json.loads(ws.read(done.lines[0]["record"]))
    assert len(llm.asked) == 3
    (experiment,) = (span for span in logfire.spans if span["name"] == "evaluate {name}")
    for result in record["results"]:
        (attempt,) = result["attempts"]
        (root,) = (span for span in langfuse.spans.values() if span["name"] == result["name"])
        trace = [span["attributes"] for span in langfuse.spans.values() if span["trace"] == root["trace"]]
        scores = {score.name: score for score in langfuse.scores.values() if score.trace_id == root["trace"]}
        (case,) = (span for span in logfire.spans if span["attributes"].get("case_name") == result["name"])
        assertions, passed = json.loads(case["attributes"]["assertions"]), result["outcome"] == "passed"
        assert (scores["passed"].value, assertions["passed"]["value"], scores["outcome"].value) == (
            passed,
            passed,
            result["outcome"],
        )
        assert scores["passed"].comment == assertions["passed"]["reason"]
        assert root["failed"] == case["failed"] == bool(attempt["error"])
        assert (
            sum(each.get("gen_ai.usage.cost", 0) for each in trace)
            == json.loads(case["attributes"]["metrics"])["cost"]
            == attempt["cost_usd"]
            > 0
        )
        assert (
            (root["end"] - root["start"]) / 1e6
            == pytest.approx(attempt["latency_ms"])
            == case["attributes"]["task_duration"] * 1000
        )
        assert {
            (each["langfuse.experiment.item.root_observation_id"], each["langfuse.environment"]) for each in trace
        } == {(root["id"], "sdk-experiment")}
        assert langfuse.items[root["attributes"]["langfuse.experiment.item.id"]]["input"] == result["inputs"]
        assert json.loads(case["attributes"]["expected_output"]) == result["expected_output"]
        assert case["parent"] == experiment["id"]
    assert re.fullmatch(
        r"mini · [0-9a-f]{7} · \d{4}-\d\d-\d\dT[\d:.]+Z", root["attributes"]["langfuse.experiment.name"]
    )
    for_the_run = {score.name: score.value for score in langfuse.scores.values() if score.dataset_run_id}
    assert (
        for_the_run["accuracy"]
        == experiment["attributes"]["assertion_pass_rate"]
        == record["metrics"]["accuracy"]
        == pytest.approx(1 / 3)
    )
    assert (
        for_the_run["gate"],
        experiment["attributes"]["tracegold.gate"],
        experiment["attributes"]["tracegold.cases.errored"],
    ) == (0, "failed", 1)
    ids = {span["id"] for span in logfire.spans}
    assert all(span["parent"] in ids for span in logfire.spans if span is not experiment)
    assert sum("operation.cost" in span["attributes"] for span in logfire.spans) == 3
    assert f"/team/demo/evals/s/compare?experiment={experiment['trace']}-{experiment['id']}" in done.err
    sent = b"".join([*langfuse.bodies, *logfire.bodies, *ws.files(".tracegold").values(), done.err.encode()])
    assert not [value for name, value in ws.env.items() if name.endswith(("KEY", "TOKEN")) and value.encode() in sent]


def test_our_logfire_spans_have_what_pydantic_evals_own_have(ws, logfire):
    ws.python("""
        import logfire
        from pydantic_evals import Case, Dataset
        from pydantic_evals.evaluators import EqualsExpected
        logfire.configure(send_to_logfire=True, console=False, metrics=False)
        cases = [Case(name="a", inputs={}, expected_output={}, metadata={})]
        Dataset(name="s", cases=cases, evaluators=[EqualsExpected()]).evaluate_sync(lambda inputs: {}, progress=False)
        logfire.shutdown()
    """)
    theirs = {span["name"]: span for span in logfire.spans if span["attributes"]["logfire.span_type"] == "span"}
    logfire.spans.clear()
    simple(ws).score("--trace")
    ours = {span["name"]: span for span in logfire.spans}
    for name in ("evaluate {name}", "case: {case_name}", "execute {task}"):
        missing = theirs[name]["attributes"].keys() - ours[name]["attributes"].keys()
        assert not [key for key in missing if not key.startswith(("code.", "vcs."))]
        assert ours[name]["scope"] == theirs[name]["scope"]
    averages = [
        json.loads(spans["evaluate {name}"]["attributes"]["logfire.experiment.metadata"])["averages"]
        for spans in (theirs, ours)
    ]
    assert averages[0].keys() <= averages[1].keys()


def test_the_dataset_is_kept_in_step(ws, langfuse):
    def writes(*flags):
        langfuse.requests.clear()
        result = ws.score("--langfuse", *flags)
        return langfuse.requests.count(("POST", "/api/public/dataset-items")), result["id"]

    def statuses():
        return {item["metadata"]["case"]: item["status"] for item in langfuse.items.values()}

    simple(ws)
    first = writes()
    assert (first[0], writes()[0], list(langfuse.datasets)) == (3, 0, ["demo-s"])
    ws.dataset([ws.cases()[0], {**ws.cases()[1], "expected_output": {"alert": "quiet"}}])
    assert writes("--test", "c0")[0] == 0
    assert set(statuses().values()) == {"ACTIVE"}
    assert writes()[0] == 2
    assert statuses() == {"c0": "ACTIVE", "c1": "ACTIVE", "c2": "ARCHIVED"}
    names = {span["attributes"]["langfuse.experiment.name"] for span in langfuse.spans.values()}
    assert len(names) == 4
    assert sum(name.endswith("filtered") for name in names) == 1
    before = (dict(langfuse.items), dict(langfuse.spans), dict(langfuse.scores))
    ws.run("mirror", first[1])
    assert (langfuse.items, langfuse.spans, langfuse.scores) == before


def test_one_case_name_in_two_datasets_mirrored_twice_is_two_items(ws, langfuse):
    ws.routed(cases=[routing_case("case-1", "taxi", ["transport"])]).configure(
        suites={name: {"kind": "routing", "dataset": "datasets/s.yaml"} for name in "st"}
    )
    for _ in range(2):
        ws.run("run", "--langfuse")
    assert len(langfuse.items) == 2


@pytest.mark.slow
def test_no_span_is_lost_at_10000_cases_and_a_retry_repeats_none(ws, logfire):
    cases = "".join(
        f"- {{name: c{n}, inputs: {{message: taxi}}, expected_output: {{categories: [transport]}}}}\n"
        for n in range(10_000)
    )
    ws.routed().write("datasets/s.yaml", f"cases:\n{cases}")
    logfire.fault = lambda method, path, number: (503, b"later", {"Retry-After": "0"}) if number in (5, 6) else None
    assert "16,001 of 20,001 spans did not arrive" in ws.run("run", "--trace", code=3).err
    ws.run("mirror", "latest", "--trace")
    assert len(logfire.spans) == len({span["id"] for span in logfire.spans}) == 20_001


PARTLY = ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString()


@pytest.mark.parametrize(
    ("platform", "path", "answer", "said"),
    [
        ("langfuse", "", (401, {}), "refused the credentials"),
        ("langfuse", "traces", (401, {}), "3 spans, and all the scores"),
        ("langfuse", "scores", (207, {"accepted": 1, "rejected": 2, "errors": [{"message": "no"}]}), "2 of"),
        ("langfuse", "dataset-items", (429, b"slow", {"Retry-After": "0"}), "429"),
        ("langfuse", "traces", (500, b"oops", {"Retry-After": "0"}), "500"),
        ("langfuse", "traces", (200, b"<html>Sign in</html>"), "web page"),
        ("langfuse", "scores", "hang", "Timeout"),
        ("logfire", "", (401, {}), "refused the credentials"),
        ("logfire", "traces", (429, b"slow", {"Retry-After": "0"}), "7 of 7 spans"),
        ("logfire", "traces", (200, PARTLY), "rejected 2 spans"),
        ("logfire", "traces", "hang", "Timeout"),
    ],
)
def test_a_failure_exits_3_and_the_printed_command_finishes_the_job(ws, request, platform, path, answer, said):
    server, flag = request.getfixturevalue(platform), {"langfuse": "--langfuse", "logfire": "--trace"}[platform]
    server.fault = lambda method, asked, number: (
        asked.endswith(path) and ((time.sleep(1) or (500, b"")) if answer == "hang" else answer)
    )
    simple(ws).env |= {"TRACEGOLD_HTTP_TIMEOUT": "0.3", "TRACEGOLD_HTTP_ATTEMPTS": "1"} if answer == "hang" else {}
    message = ws.run("run", "s", flag, code=3).err
    assert said in message
    assert "did not arrive" in message
    server.fault = lambda *request: None
    ws.env.pop("TRACEGOLD_HTTP_TIMEOUT", None)
    ws.run(*message.split("Send it with: tracegold ")[1].split())
    assert len(server.spans) == {"langfuse": 3, "logfire": 7}[platform]
    assert ws.read("calls") == "..."


def test_a_failed_gate_still_exits_1_and_one_platform_does_not_block_the_other(ws, langfuse, logfire):
    langfuse.fault = lambda *request: (401, {})
    simple(ws, gate=["accuracy >= 1"]).run("run", "s", "--langfuse", "--trace", code=1)
    assert len(logfire.spans) == 7


@pytest.mark.parametrize("flag", ["--langfuse", "--trace"])
def test_missing_keys_exit_2_before_anything_is_spent(ws, flag):
    assert "Set L" in simple(ws).error("run", "s", flag)
    assert "calls" not in ws.files()


@pytest.mark.parametrize(("name", "value"), [("LANGFUSE_BASE_URL", "http://127.0.0.1:x"), ("LOGFIRE_TOKEN", "pylf_é")])
def test_a_setting_that_cannot_work_stops_the_run_before_it_starts(ws, langfuse, logfire, name, value):
    simple(ws).env[name] = value
    ws.error("run", "s", "--langfuse", "--trace")
    assert ws.json("runs") == []


CHATTY = """
import logfire
from langfuse import Langfuse, observe
logfire.configure(send_to_logfire=True)
client = Langfuse(tracing_enabled=True)

from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace import TracerProvider, export
providers = [TracerProvider(), trace.get_tracer_provider()]
for each in providers:
    getattr(each, "add_span_processor", id)(export.SimpleSpanProcessor(OTLPSpanExporter()))

@observe()
def route(message):
    logfire.info("routing {message}", message=message)
    for each in providers:
        each.get_tracer("app").start_span(message).end()
    client.flush()
    logfire.force_flush()
    return "transport"
"""


def test_without_the_flags_nothing_is_sent_even_if_the_app_configures_the_sdks(ws, langfuse, logfire):
    ws.routed([("taxi", "transport_x")], CHATTY, [routing_case("a", "taxi", ["transport"])], timeout=60)
    ws.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = logfire.url
    assert json.loads(ws.spawn("mine", "--json").out)["outcomes"]["agreed"] == 1
    ws.spawn("run", "s")
    ws.suite("routing", ws.cases(), live=True).spawn("run", "s")
    assert langfuse.requests == logfire.requests == []


@pytest.mark.parametrize("live", [False, True])
def test_a_run_from_python_sends_nothing_and_leaves_the_callers_tracing_usable(ws, logfire, live):
    router = "import logfire\ndef route(message):\n    logfire.info('routing')\n    return 'transport'\n"
    ws.routed([], router, [routing_case("a", "taxi", ["transport"])])
    ws.suite("routing", ws.cases(), live=live).python(
        """
        import os
        from tracegold_eval import run_suite

        before = dict(os.environ)
        for name in ("first", "second"):
            assert run_suite("s").cases["passed"] == 1
            assert dict(os.environ) == before
            import logfire
            logfire.configure(send_to_logfire=True, console=False, metrics=False, inspect_arguments=False)
            logfire.info(name)
            logfire.force_flush()
    """,
        fresh=True,
    )
    assert [span["name"] for span in logfire.spans] == ["first", "second"]


@pytest.mark.skipif(
    "TRACEGOLD_TEST_HOSTED" not in os.environ, reason="opt-in: set TRACEGOLD_TEST_HOSTED=1 and both platforms' keys"
)
def test_against_the_real_platforms(ws, outside):
    simple(ws).configure(project="tracegold-test").env |= {
        "LANGFUSE_BASE_URL": "",
        "LOGFIRE_BASE_URL": "",
        "TRACEGOLD_HTTP_ATTEMPTS": "6",
        **outside,
    }
    links = ws.run("run", "s", "--langfuse", "--trace").err
    assert "Langfuse: http" in links
    assert "Logfire: http" in links
    ws.run("mirror", "latest", "--langfuse", "--trace")


@pytest.mark.slow
def test_langfuse_gets_each_span_once_and_a_failure_is_resumed(ws, langfuse):
    ws.env["TRACEGOLD_HTTP_ATTEMPTS"] = "1"
    ws.routed(cases=[routing_case(f"c{n}", f"taxi {n}", ["transport"]) for n in range(1100)]).score()
    langfuse.fault = lambda method, path, number: (500, b"") if path.endswith("traces") and number == 2 else None
    assert "Up to 100 spans" in ws.run("mirror", "latest", code=3).err
    ws.run("mirror", "latest")
    langfuse.requests.clear()
    ws.run("mirror", "latest")
    assert langfuse.spans_received == len(langfuse.spans) == 1100
    assert len({score.trace_id for score in langfuse.scores.values()} - {None}) == 1100
    assert {method for method, _ in langfuse.requests} == {"GET"}


def test_a_request_that_the_providers_sdk_traces_too_costs_once(ws, llm, langfuse, logfire):
    llm.reply = lambda request: "session_expired"
    task = TASK.replace("async def", "import logfire\nlogfire.instrument_openai()\nasync def")
    classifier(ws, {}, {"right": EXPECTED["right"]}, LABELS).write("app.py", task)
    result = ws.score("--trace", "--langfuse")
    assert sum("gen_ai.request.model" in span["attributes"] for span in logfire.spans) == 2
    for spans in (logfire.spans, langfuse.spans.values()):
        assert sum(span["attributes"].get("gen_ai.usage.input_tokens", 0) for span in spans) == 1000
        assert sum(span["attributes"].get("operation.cost", 0) for span in spans) == result["metrics"]["cost_usd"]
    named = {span["name"]: span["attributes"] for span in logfire.spans}
    for name in ("evaluate {name}", "case: {case_name}"):
        totals = {key: each["total"] for key, each in json.loads(named[name]["logfire.metrics"]).items()}
        assert totals == {"operation.cost": result["metrics"]["cost_usd"], "gen_ai.client.token.usage": 1100}
    metrics = json.loads(named["case: {case_name}"]["metrics"])
    assert (metrics["input_tokens"], metrics["output_tokens"]) == (1000, 100)


def test_an_old_run_reaches_logfire_once_dated_today(ws, logfire):
    result = simple(ws).score()
    record = result["saved"] | {"started": "2024-01-02T03:04:05+00:00"}
    for each in record["results"]:
        each["attempts"][0]["start"] = 1704164645 * 10**9
    ws.write(result["record"], json.dumps(record))
    said = [ws.run("mirror", result["record"], "--trace").err for _ in range(2)]
    assert said[0] == said[1]
    assert "dated when it was sent" in said[0]
    assert len(logfire.spans) == 7


def test_a_server_without_batches_gets_each_score_singly_and_only_those_worth_charting(ws, langfuse):
    langfuse.version = "4.16.0"
    known = routing_case("known", "bus", ["transport"], status="open")
    ws.routed(cases=[routing_case("good", "taxi", ["transport"]), known]).run("run", "--langfuse")
    scores = list(langfuse.scores.values())
    assert sorted(each.name for each in scores if each.trace_id) == ["outcome", "outcome", "passed", "passed"]
    for_the_run = {each.name: each.value for each in scores if each.dataset_run_id}
    assert for_the_run == {"gate": 1, "open_cases": 1, "intent_accuracy": 0.5, "pass_rate": 0.5}


def test_a_record_that_was_mirrored_is_not_sent_again_from_elsewhere(ws, langfuse, logfire):
    record = simple(ws).score("--langfuse", "--trace")["record"]
    ws.write("copy.json", ws.read(record))
    shutil.rmtree(ws.root / ".tracegold")
    ws.run("mirror", "copy.json", "--langfuse", "--trace")
    assert (langfuse.spans_received, len(logfire.spans)) == (3, 7)
