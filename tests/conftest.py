import asyncio
import os
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from support import databases, servers
from support.workspace import Workspace
from tracegold.usercode import loading
from tracegold_eval import attempt
from tracegold_miner.sources import sql, turns

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# No test may reach a hosted service, or spend a key that happens to be set.
OUTSIDE = {
    name: os.environ.pop(name)
    for name in list(os.environ)
    if name.startswith(("LANGFUSE_", "LOGFIRE_", "OPENAI_", "ANTHROPIC_", "GOOGLE_", "GITHUB_", "OTEL_", "OLLAMA_"))
    or name.endswith(("MODEL_NAME", "DATABASE_URL"))
}
os.environ |= {
    "LANGFUSE_BASE_URL": "http://127.0.0.1:9",
    "LOGFIRE_BASE_URL": "http://127.0.0.1:9",
    "TRACEGOLD_HTTP_ATTEMPTS": "2",
    "OPENBLAS_NUM_THREADS": "1",  # tests run side by side, and its idle threads spin
}

SLOW_FIXTURES = {"browser", "postgres", "mariadb", "scheduler", "tmux", "name_model", "sentence_model"}


def pytest_itemcollected(item):
    """Mark a test slow if it uses a slow fixture, or chooses one by its `server` parameter."""
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    if SLOW_FIXTURES & {*item.fixturenames, parameters.get("server")}:
        item.add_marker("slow")


@pytest.fixture(autouse=True)
def _tracing_switches_restored():
    """Loading a router turns tracing off in this process. The commands of a later test must not inherit that."""
    for name in loading._SDKS_OFF:  # a thread that an earlier test gave up on may have set them since
        os.environ.pop(name, None)
    with loading.restored_afterwards():
        yield


@pytest.fixture
def ws(tmp_path, request):
    return Workspace(tmp_path / "project", forked=bool(request.node.get_closest_marker("forked")))


@pytest.fixture
def small_partitions(monkeypatch):
    """Have commands that run in this process cut a log every 2,500 rows, so that a small one keeps workers busy."""
    monkeypatch.setattr(sql, "PARTITION_ROWS", 2500)
    monkeypatch.setattr(turns, "BLOCK_ROWS", 2500)


@pytest.fixture
def waits(monkeypatch):
    """The seconds that commands in this process were to wait before trying again. They go on at once."""
    asked = []

    async def sleep(seconds):
        asked.append(seconds)

    monkeypatch.setattr(attempt, "asyncio", SimpleNamespace(**vars(asyncio) | {"sleep": sleep}))
    monkeypatch.setattr("tenacity.nap.time", SimpleNamespace(sleep=asked.append))
    return asked


@pytest.fixture
def outside():
    """The credentials that were taken out of the environment, for the opt-in tests."""
    return OUTSIDE


@pytest.fixture(scope="session")
def name_model():
    from tracegold.errors import ServiceError
    from tracegold_miner.sanitise import name_model

    try:
        return name_model.fetch()
    except ServiceError:
        databases.unavailable("the name model could not be downloaded")


@pytest.fixture(scope="session")
def sentence_model():
    from tracegold.errors import ServiceError
    from tracegold_miner.text.embeddings import SENTENCE_MODEL

    try:
        return SENTENCE_MODEL.fetch()
    except ServiceError:
        databases.unavailable("the sentence model could not be downloaded")


@pytest.fixture(scope="session")
def postgres():
    yield from databases.postgres()


@pytest.fixture(scope="session")
def mariadb():
    yield from databases.mariadb()


@pytest.fixture
def langfuse(ws):
    with servers.Langfuse() as server:
        ws.env |= {
            "LANGFUSE_BASE_URL": server.url,
            "LANGFUSE_PUBLIC_KEY": "pk-lf-1234",
            "LANGFUSE_SECRET_KEY": "sk-lf-5678",
        }
        yield server


@pytest.fixture
def logfire(ws):
    with servers.Logfire() as server:
        ws.env |= {"LOGFIRE_BASE_URL": server.url, "LOGFIRE_TOKEN": server.TOKEN, "LOGFIRE_READ_TOKEN": server.TOKEN}
        yield server


@pytest.fixture
def llm(ws):
    with servers.ChatModel() as server:
        ws.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": "sk-test-key-123456"}
        yield server


@pytest.fixture(scope="module")
def browser():
    from support.pages import chromium

    with chromium() as opened:
        yield opened
