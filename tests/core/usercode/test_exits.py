import os
import pty
import select
import signal
import subprocess
import sys
import termios

import pytest

from support.workspace import ROUTER, classifier, routing_case

pytestmark = pytest.mark.forked

CASE = routing_case("a", "taxi", ["transport"])
ROWS = [("book a train for the brain", "transport_book")] * 3
ON_IMPORT = "import os\nos._exit(0)\n"
WHEN_CALLED = "import os\ndef route(message):\n    os._exit(0)\n"
ENDED = "ended the process before tracegold had finished"
WAITS = """
import time
def route(message):
    return []
try:
    print("ready", flush=True)
    time.sleep(100)
finally:
    time.sleep(0.5)
    open("cleaned", "w").close()
"""


@pytest.mark.parametrize("router", [ON_IMPORT, WHEN_CALLED])
@pytest.mark.parametrize("command", ["run", "lock", "mine"])
def test_a_router_that_ends_the_process_is_an_error(ws, command, router):
    ws.routed(ROWS, router, [routing_case("a", "taxi", ["transport"], status="open")])
    assert ENDED in ws.error(command)


def test_a_router_that_ends_the_process_stops_promote(ws):
    ws.routed(ROWS).run("mine")
    ws.write("router.py", WHEN_CALLED)
    assert ENDED in ws.error("promote", ws.json("drafts")[0]["id"])


def test_a_classifier_that_ends_the_process_stops_classify(ws):
    classifier(ws.routed(ROWS), {}, {"smoke": "fire"}).configure(signals=[])
    ws.write("app.py", WHEN_CALLED.replace("route", "classify"))
    assert ENDED in ws.error("classify", "s", "production", "--out", "labels.jsonl")


def test_a_plug_in_that_calls_sys_exit_is_an_error(ws):
    ws.routed(ROWS).configure(sanitise={"names": "list", "detectors": ["plug:find"]})
    ws.write("plug.py", "import sys\ndef find(text):\n    sys.exit(0)\n")
    ws.error("mine")


def test_an_exit_handler_cannot_turn_a_failed_gate_into_success(ws):
    ws.routed([], "import atexit, os\natexit.register(os._exit, 0)\nroute = lambda message: []\n", [CASE])
    assert ws.spawn("run", code=None).code == 1


def test_a_router_that_ends_the_process_fails_assert_gate(ws):
    ws.routed([], WHEN_CALLED, [CASE])
    script = "from tracegold_eval import assert_gate; assert_gate('s')"
    done = subprocess.run([sys.executable, "-c", script], cwd=ws.root, capture_output=True, text=True, check=False)
    assert done.returncode == 2
    assert ENDED in done.stderr


def test_a_run_from_python_leaves_exit_as_it_was(ws):
    from tracegold_eval import run_suite

    before = os._exit
    run_suite("s", config=ws.routed([], ROUTER, [CASE]).root / "tracegold.yaml")
    assert os._exit is before


@pytest.mark.parametrize(
    ("send", "number", "code"),
    [
        (os.killpg, signal.SIGINT, 130),
        (os.kill, signal.SIGINT, 130),
        (os.kill, signal.SIGTERM, -signal.SIGTERM),
        (os.kill, signal.SIGKILL, -signal.SIGKILL),
    ],
)
def test_a_signal_arrives_once_and_leaves_no_process(ws, send, number, code):
    process = ws.routed(ROWS, WAITS).start("mine", start_new_session=True)
    assert process.stderr.readline() == "ready\n"
    send(process.pid, number)
    assert process.communicate(timeout=60) == ("", "")  # the pipes close only when every process has gone
    assert process.returncode == code
    assert ("cleaned" in ws.files()) == (number == signal.SIGINT)


def test_the_terminal_is_given_back_when_code_ends_the_reviewer(ws):
    ws.routed(ROWS).run("mine")
    ws.write("router.py", WHEN_CALLED)
    screen, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    process = ws.start("review", preexec_fn=lambda: os.login_tty(os.dup(0)), **streams)
    shown = b""
    while ENDED.encode() not in shown:
        assert select.select([screen], [], [], 60)[0], shown
        shown += os.read(screen, 65536)
    assert process.wait(60) == 2
    assert termios.tcgetattr(screen) == before
    os.close(screen)
    os.close(terminal)
