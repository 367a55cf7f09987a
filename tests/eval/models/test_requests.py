"""The vendors' real SDKs, against a loopback server that refuses as each vendor does."""

import json
import time

import pytest

AGENT = "from pydantic_ai import Agent\nagent = Agent()\n"
MESSAGE = {
    "id": "m",
    "role": "assistant",
    "model": "m",
    "content": [],
    "usage": {"input_tokens": 1, "output_tokens": 1},
}
EVENTS = {
    "message_start": {"message": MESSAGE},
    "content_block_start": {"index": 0, "content_block": {"type": "text", "text": "Done."}},
    "content_block_stop": {"index": 0},
    "message_delta": {"delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 1}},
    "message_stop": {},
}
CLAUDE = "".join(f"event: {kind}\ndata: {json.dumps({'type': kind, **data})}\n\n" for kind, data in EVENTS.items())
STREAMED = {"Content-Type": "text/event-stream"}
GEMINI = {"candidates": [{"content": {"role": "model", "parts": [{"text": "Done."}]}, "finishReason": "STOP"}]}
VENDORS = {  # the SDK, a model, and its answer
    "openai": ("openai", "openai-chat:gpt-4o-mini", None),
    "anthropic": ("anthropic", "anthropic:claude-haiku-4-5", (200, CLAUDE.encode(), STREAMED)),
    "google": ("google.genai", "google:gemini-2.5-flash", (200, GEMINI)),
}


def refusal(status, headers=(), **error):
    return status, {"type": "error", "error": {"message": "No.", **error}}, dict(headers)


def gemini_429(period):
    quota = {"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}
    details = [
        {"@type": "type.googleapis.com/google.rpc.QuotaFailure", "violations": [quota]},
        {"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "1.5s"},
    ]
    return 429, {"error": {"code": 429, "message": "No.", "status": "RESOURCE_EXHAUSTED", "details": details}}


def suite(ws, llm, vendor, refusals, names="a", app=AGENT, **settings):
    sdk, model, answer = VENDORS[vendor]
    pytest.importorskip(sdk)
    refusals = iter(refusals)
    llm.fault = lambda *_: next(refusals, answer)
    ws.env |= dict.fromkeys(("ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL"), llm.url)
    ws.env |= dict.fromkeys(("ANTHROPIC_API_KEY", "GOOGLE_API_KEY"), "test-key-1")
    ws.write("app.py", app)
    cases = [{"name": n, "inputs": {"message": n}, "expected_output": {"terminal": "completed"}} for n in names]
    return ws.suite("agent", cases, **{"agent": "app:agent", "model": model, **settings})


def attempt(result):
    return result["saved"]["results"][0]["attempts"][0]


@pytest.mark.parametrize(
    ("vendor", "refused", "least_wait_ms"),
    [
        ("openai", refusal(429, {"Retry-After": "1"}, code="rate_limit_exceeded"), 1000),
        ("openai", refusal(500), 500),
        ("anthropic", refusal(529, type="overloaded_error"), 500),
        ("google", gemini_429("Minute"), 1500),
    ],
)
def test_a_wait_is_as_long_as_was_asked_and_is_not_latency(ws, llm, waits, vendor, refused, least_wait_ms):
    assert attempt(suite(ws, llm, vendor, [refused]).score(code=0))["queued_ms"] >= least_wait_ms
    assert sum(waits) >= least_wait_ms / 1000
    assert len(llm.requests) == 2


def test_a_refused_try_is_not_latency_with_the_agents_own_model_either(ws, llm):
    slowly = (time.sleep(0.3) or refusal(429, {"Retry-After": "0"}) for _ in range(1))
    own = AGENT.replace("Agent()", "Agent('openai-chat:gpt-4o-mini')")
    assert attempt(suite(ws, llm, "openai", slowly, app=own, model=None).score(code=0))["queued_ms"] >= 300


@pytest.mark.parametrize(
    ("refused", "tries"),
    [
        (refusal(429, {"Retry-After": "0"}), 5),
        (refusal(500, {"Retry-After": "0"}), 3),
        (refusal(429, {"Retry-After": "3600"}), 1),
    ],
)
def test_a_lasting_refusal_is_an_error_after_so_many_tries(ws, llm, refused, tries):
    ws.env["TRACEGOLD_HTTP_ATTEMPTS"] = "5"
    assert suite(ws, llm, "openai", [refused] * 20).score()["cases"]["errored"] == 1
    assert len(llm.requests) == tries


def test_a_streamed_request_is_retried(ws, llm, waits):
    delta = '{"id":"c","created":1,"model":"m","choices":[{"index":0,"delta":{"content":"Hi"},"finish_reason":"stop"}]}'
    stream = (200, f"data: {delta}\n\ndata: [DONE]\n\n".encode(), STREAMED)
    app = "from pydantic_ai.capabilities import ProcessEventStream\nasync def watch(context, events):\n"
    app += "    async for _ in events: pass\n" + AGENT.replace("()", "(capabilities=[ProcessEventStream(watch)])")
    assert attempt(suite(ws, llm, "openai", [refusal(503), stream], app=app).score(code=0))["queued_ms"] >= 500


@pytest.mark.parametrize(
    ("vendor", "refused"),
    [
        ("openai", refusal(429, code="insufficient_quota", type="insufficient_quota")),
        ("anthropic", refusal(429, type="rate_limit_error", details={"error_code": "enforced_spend_limit_reached"})),
        ("google", gemini_429("Day")),
    ],
)
def test_a_spent_quota_is_asked_once(ws, llm, vendor, refused):
    result = suite(ws, llm, vendor, [refused], names="abc").score("--max-concurrency", 1, code=1)
    assert len(llm.requests) == 1
    assert result["cases"]["errored"] == 3
    assert "is spent" in result["warnings"][0]


BAD_KEY = {"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": "API_KEY_INVALID"}


@pytest.mark.parametrize(
    ("vendor", "refused", "is_the_key"),
    [
        ("openai", refusal(401, code="invalid_api_key"), True),
        ("anthropic", refusal(403, type="permission_error"), True),
        ("google", (400, {"error": {"code": 400, "status": "INVALID_ARGUMENT", "details": [BAD_KEY]}}), True),
        ("openai", refusal(400, details=[BAD_KEY]), True),  # Gemini, at its OpenAI-compatible address
        ("openai", refusal(400, code="context_length_exceeded"), False),
    ],
)
def test_a_bad_key_is_named(ws, llm, vendor, refused, is_the_key):
    result = suite(ws, llm, vendor, [refused] * 2, names="ab").score(code=1)
    assert ("refused the key" in attempt(result)["error"]) == is_the_key
    assert sum("refused the key" in each for each in result["warnings"]) == is_the_key


def test_a_bad_key_is_named_when_a_task_wraps_its_own_sdks_error(ws, llm):
    app = """
        import openai
        def answer(inputs):
            try:
                openai.OpenAI().chat.completions.create(model="m", messages=[])
            except openai.APIError as error:
                raise RuntimeError("no answer") from error
    """
    suite(ws, llm, "openai", [refusal(401)], app=app, agent=None, model=None, task="app:answer", live=True)
    assert "refused the key (HTTP 401)" in attempt(ws.score(code=1))["error"]
