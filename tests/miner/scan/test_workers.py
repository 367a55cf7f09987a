import json
import os
import signal
import time

import pytest

from support.workspace import ROUTER

CONTEXT_ROUTER = ROUTER.replace("(message)", "(message, previous)").replace(
    "return [", "return previous if 'again' in message else ["
)
SAID = [
    ("When is the next train", "transport_x"),
    ("Do the usual again", "transport_x"),
    ("Remind me in April", "calendar_x"),
    ("Find a bus", "transport_x"),
]


def traffic(count):
    """Conversations of four turns, out of step with any partition's edge."""
    for n in range(2, count + 2):
        text, tool = SAID[n % 4]
        word = str(n).translate(str.maketrans("0123456789", "bfgjkqvwxz"))
        yield {
            "id": n,
            "created_at": 1930434600 + n,
            "session_id": n // 4,
            "user_message": f"{text} {word}",
            "tools_used": tool,
        }


def result(ws, *flags):
    for path in (ws.root / "drafts").glob("*.yaml"):
        path.unlink()
    return ws.run("mine", "--json", "--outcomes", "out", *flags).out, ws.files("drafts"), ws.read("out")


@pytest.mark.parametrize("source", ["production", "log.jsonl"])
def test_one_worker_and_many_give_the_same_bytes_and_keep_each_conversation(ws, small_partitions, source):
    ws.routed(traffic(12_000) if source == "production" else (), CONTEXT_ROUTER)
    ws.jsonl("log.jsonl", traffic(12_000 * (source != "production")))
    alone = result(ws, "--source", source, "--workers", 1)
    assert result(ws, "--source", source, "--workers", 3) == alone
    mined = json.loads(alone[0])
    assert (mined["read"], mined["outcomes"]["agreed"]) == (12_000, 3000)
    assert {(group["trigger"], group["count"], group["estimated"]) for group in mined["groups"]} == {
        (word, 3000, True) for word in ("rain", "pr", "bus")
    }


LOOPBACK_CLUSTER = {
    "host": "127.0.0.1",
    "scheduler_kwargs": {"dashboard": False, "dashboard_address": "127.0.0.1:0"},
    "silence_logs": 50,
}
DIES_ONCE = """
import os, signal
inner = route
def route(message):
    if os.environ.get("IS_WORKER") and not os.path.exists(died := os.path.join(os.path.dirname(__file__), "died")):
        open(died, "w")
        os.kill(os.getppid(), signal.SIGKILL)
    return inner(message)
"""


@pytest.mark.slow
def test_dask_gives_the_same_bytes_with_a_worker_killed_and_spills_no_text(ws, small_partitions, tmp_path):
    distributed = pytest.importorskip("distributed")
    import dask

    ws.routed(
        ({key: value for key, value in row.items() if key != "session_id"} for row in traffic(12_000)),
        ROUTER + DIES_ONCE,
    )
    spilled = tmp_path / "spilled"
    ws.write(
        "keep_spills.py",
        f"""
        def dask_setup(worker):
            keep = type(worker.data.slow).__setitem__
            def copy(self, key, value):
                open({str(spilled)!r}, "ab").write(bytes(value))
                keep(self, key, value)
            type(worker.data.slow).__setitem__ = copy
    """,
    )
    spill_everything = {
        f"distributed.worker.memory.{key}": value
        for key, value in {"target": 1e-9, "pause": False, "terminate": False}.items()
    }
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "local_directory": str(tmp_path),
        **LOOPBACK_CLUSTER,
    }
    with (
        dask.config.set(spill_everything),
        distributed.LocalCluster(
            env={"IS_WORKER": "1"}, preload=[str(ws.root / "keep_spills.py")], **options
        ) as cluster,
    ):
        on_dask = result(ws, "--scheduler", cluster.scheduler_address)
    assert on_dask == result(ws, "--workers", 1)
    assert "died" in ws.files()
    assert spilled.stat().st_size > 100_000
    assert b"next train" not in spilled.read_bytes()


@pytest.fixture
def scheduler(tmp_path):
    distributed = pytest.importorskip("distributed")
    options = {"local_directory": str(tmp_path), **LOOPBACK_CLUSTER}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=2, **options) as cluster:
        yield cluster.scheduler_address


def test_a_cluster_that_stays_up_runs_todays_router_and_reports_a_scan_that_dies(ws, scheduler):
    rows = [("When is the next train", "transport_x")]
    assert ws.routed(rows).json("mine", "--scheduler", scheduler)["outcomes"]["flagged"] == 1
    fixed = "print('loading')\ndef route(message):\n    return 'transport'\n"
    assert ws.routed(rows, fixed).json("mine", "--scheduler", scheduler)["outcomes"]["agreed"] == 1
    ws.routed(rows, "import os\ndef route(message):\n    os._exit(1)\n")
    assert "A scan died" in ws.error("mine", "--scheduler", scheduler, code=3)


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_mine_stops_its_scans_on_the_cluster(ws, scheduler, how):
    psutil = pytest.importorskip("psutil")
    slow = f"""
        import os, time
        def route(message):
            open({str(ws.root / "pid-")!r} + str(os.getpid()), "w")
            time.sleep(1)
    """
    process = ws.routed(traffic(120), slow).start("mine", "--scheduler", scheduler)
    while not (marks := list(ws.root.glob("pid-*"))):
        assert process.poll() is None
        time.sleep(0.05)
    scanning = psutil.Process(int(marks[0].name.removeprefix("pid-")))
    process.send_signal(how)
    assert "Traceback" not in process.communicate(timeout=60)[1]
    assert not psutil.wait_procs([scanning], timeout=60)[1]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_stopping_leaves_no_stray_process_and_ctrl_c_no_half_file(ws, how):
    ws.routed(
        traffic(52_000),
        "import os, time\ndef route(message):\n    open(f'pid-{os.getpid()}', 'w')\n    time.sleep(1)\n",
    )
    process = ws.start(
        "mine",
        "--workers",
        2,
        "--outcomes",
        "out",
        start_new_session=True,
    )
    while len(list(ws.root.glob("pid-*"))) < 2:
        assert process.poll() is None
        time.sleep(0.05)
    (os.killpg if how == signal.SIGINT else os.kill)(process.pid, how)
    errors = process.communicate(timeout=30)[1]  # the pipes close only once every child has gone
    assert process.returncode == (130 if how == signal.SIGINT else -9)
    assert "Traceback" not in errors
    assert how == signal.SIGKILL or not [name for name in ws.files() if "out" in name.replace("router", "")]


def test_an_async_router_runs_concurrently_under_its_limit(ws):
    router = """
        import asyncio
        running = 0
        async def route(message):
            global running
            running += 1
            open("seen", "a").write(f"{running} ")
            await asyncio.sleep(0.001)
            running -= 1
            return "transport"
    """
    assert ws.routed([("taxi", "transport_x")] * 40, router, concurrency=5).json("mine")["outcomes"]["agreed"] == 40
    assert max(map(int, ws.read("seen").split())) == 5
