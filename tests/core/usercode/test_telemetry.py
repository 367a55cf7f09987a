import pytest

from support.workspace import classifier, routing_case

pytestmark = pytest.mark.forked

EXPORTS_LATE = """
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.trace.export import SimpleSpanProcessor

def route(message):
    trace.get_tracer_provider().add_span_processor(SimpleSpanProcessor(OTLPSpanExporter()))
    trace.get_tracer("app").start_span(message).end()
    return "transport"
"""
PRICED = """
import logfire
{on_import}

def classify(text):
    if text == "first":
        {in_a_case}
    usage = {{"gen_ai.request.model": "m", "gen_ai.usage.input_tokens": 7, "operation.cost": 0.5}}
    with logfire.span("chat", **usage):
        return "fire"
"""
CONFIGURE = "logfire.configure(send_to_logfire=True, token='pylf_v1_us_explicit')"


def priced(ws, on_import="", in_a_case="pass"):
    classifier(ws, {}, {"first": "fire", "second": "fire"})
    ws.write("app.py", PRICED.format(on_import=on_import, in_a_case=in_a_case))
    result = ws.score("--max-concurrency", 1)
    return result, [case["attempts"][0].get("cost_usd") for case in result["saved"]["results"]]


def test_an_exporter_that_is_added_during_a_case_gets_nothing(ws, logfire):
    ws.routed([], EXPORTS_LATE).suite("routing", [routing_case("a", "taxi", ["transport"])], live=True)
    ws.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = logfire.url
    assert ws.score()["cases"]["passed"] == 1
    assert logfire.requests == []


@pytest.mark.parametrize(
    "set_up",
    [
        CONFIGURE,
        "from opentelemetry import trace\nfrom opentelemetry.sdk.trace import TracerProvider\n"
        "trace.set_tracer_provider(TracerProvider())",
    ],
)
def test_cost_is_kept_when_the_app_sets_up_tracing_on_import(ws, logfire, set_up):
    assert priced(ws, on_import=set_up)[1] == [0.5, 0.5]
    assert logfire.requests == []


def test_configuring_logfire_in_a_case_sends_nothing_and_is_reported(ws, logfire):
    result, costs = priced(ws, in_a_case=CONFIGURE)
    assert costs == [None, 0.5]
    assert any("logfire.configure()" in warning for warning in result["warnings"])
    assert logfire.requests == []


def test_an_app_that_must_send_to_logfire_imports_quietly_with_no_token(ws):
    ws.routed([("taxi", "transport_x")], "import logfire\nlogfire.configure(send_to_logfire=True)\nroute = str\n")
    assert "Logfire" not in ws.spawn("mine").err


def test_a_datasets_evaluators_can_read_the_span_tree(ws):
    classifier(ws, {}, {"first": "fire"}).write("app.py", PRICED.format(on_import=CONFIGURE, in_a_case="pass"))
    ws.dataset(ws.cases(), evaluators=[{"HasMatchingSpan": {"query": {"name_equals": "chat"}}}])
    assert ws.score()["cases"]["passed"] == 1
