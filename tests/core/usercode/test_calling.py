import os
import pty
import select
import time
from contextlib import contextmanager

import pytest

from support.workspace import ROUTER, classifier

pytestmark = pytest.mark.forked

ROWS = [("book a train for the brain of Raghunathan", "transport_book")] * 3
NOISY = """
import ctypes, os, subprocess, sys
kept = sys.stderr  # as loguru keeps it

def route(message):
    os.write(1, message.encode())
    os.write(2, message.encode())
    kept.write(message)
    sys.__stdout__.write(message)
    ctypes.CDLL(None).printf(b"%s", message.encode())
    subprocess.run(["echo", message])
    return "transport"
"""


@contextmanager
def on_terminal(ws, *arguments):
    """Start a command, and yield a function that reads its screen until a condition holds."""
    screen, terminal = pty.openpty()
    ws.env["TERM"] = "xterm"
    process = ws.start(*arguments, **dict.fromkeys(("stdin", "stdout", "stderr"), terminal))

    give_up = time.monotonic() + 90

    def wait_for(is_ready, keys=b""):
        os.write(screen, keys)
        shown = b""
        while not is_ready(shown):
            assert process.poll() is None, shown
            assert time.monotonic() < give_up, shown
            if select.select([screen], [], [], 0.1)[0]:
                shown += os.read(screen, 65536)
        return shown

    try:
        yield wait_for
    finally:
        process.kill()
        process.wait()
        os.close(screen)
        os.close(terminal)


@pytest.mark.parametrize("command", [["mine"], ["classify", "s", "production", "--out", "labels.jsonl"]])
def test_no_way_of_printing_shows_a_raw_row(ws, command):
    ws.routed(ROWS, NOISY).env["PYTHONUNBUFFERED"] = ""
    if "classify" in command:
        classifier(ws, {}, {"smoke": "fire"}, task="router:route").configure(signals=[])
    done = ws.spawn(*command, "--json")
    assert "Raghunathan" not in done.out + done.err
    assert done.lines[0]["read"] == 3


def test_our_warnings_are_shown_during_the_silence(ws):
    assert ws.python("""
        import os
        from tracegold.usercode.calling import silenced
        from tracegold_cli import output

        os.dup2(1, 2)
        print("before")
        with silenced():
            print("hidden")
            output.warn(["during"])
        print("after")
    """).split("\n") == ["before", "warning: during", "after", ""]


def test_the_progress_bar_is_drawn_during_the_silence(ws):
    ws.write("slow.py", "import time\ndef classify(text):\n    time.sleep(100)\n")
    classifier(ws.routed(ROWS), {}, {"smoke": "fire"}, task="slow:classify").configure(signals=[])
    with on_terminal(ws, "classify", "s", "production", "--out", "labels.jsonl") as wait_for:
        assert b"Classifying" in wait_for(lambda shown: b"0:00:02" in shown or b"0:00:03" in shown)


def test_the_reviewer_is_drawn_while_it_scores_a_draft(ws):
    ws.routed(ROWS, ROUTER, timeout=100).run("mine")
    ws.write("router.py", "import time\ndef route(message):\n    open('called', 'w').close()\n    time.sleep(100)\n")
    with on_terminal(ws, "review") as wait_for:
        wait_for(lambda _: (ws.root / "called").exists())
        assert b"stand-in" in wait_for(lambda shown: b"stand-in" in shown, keys=b"?")
