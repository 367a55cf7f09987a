"""Keeps code that ends the process, as `os._exit(0)` does, from passing for a command that succeeded."""

from __future__ import annotations

import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

from tracegold.errors import InputError

ENDED_EARLY = (
    "your code (a router, task, agent or plug-in) ended the process before tracegold had finished. "
    "Look for os._exit() or exit() in it, and raise an exception there instead."
)
_UNFINISHED = 255
_PR_SET_PDEATHSIG = 1  # from <linux/prctl.h>
_LEAVE_FULL_SCREEN = b"\x1b[<u\x1b[?1000l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?7h\x1b[?1049l\x1b[?25h"
"""Turns off key, mouse, focus and paste reports, and brings back wrapping, the main screen and the cursor."""
_real_exit = os._exit
_guarded: list[int] = []
"""The process id, once for each open `exit_reported` block."""
_lock = threading.Lock()


def run_supervised(command: Callable[[], int]) -> NoReturn:
    """Run a command in a forked child, and exit with the code that it returns, or with 2 if it never returns.

    To the outside the two are one process: signals are passed on, and when either is killed the other goes too.
    Where there is no fork, the command runs in this process.
    """
    if not hasattr(os, "fork"):
        with exit_reported():
            sys.exit(command())
    parent, result = os.getpid(), mmap.mmap(-1, 1)
    result[0] = _UNFINISHED
    signals_seen, wakeup = os.pipe()
    os.set_blocking(signals_seen, False)
    os.set_blocking(wakeup, False)
    passed_on = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2}
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, the child's status would be lost
    restore_terminal = _terminal_restorer()
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
    child = os.fork()
    if not child:
        _die_with(parent)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        result[0] = code = command()
        sys.exit(code)
    for number in passed_on:
        signal.signal(number, _forwarder(child, signals_seen))
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.pthread_sigmask(signal.SIG_BLOCK, passed_on)
    if code < 0:
        _die_of(-code)
    if result[0] == _UNFINISHED:
        restore_terminal()
        print(f"error: {ENDED_EARLY}", file=sys.stderr)
        sys.exit(InputError.exit_code)
    sys.exit(result[0] or code)  # an exit handler of the user's cannot turn a failure into 0


def _forwarder(child: int, signals_seen: int) -> Callable[[int, object], None]:
    """Return a handler that passes a signal on, unless it is a Ctrl-C that reached the child as well.

    A second interrupt would break off the child's cleaning up. Its wakeup descriptor tells which signals it has had.
    """
    owed = 0

    def forward(number: int, _frame: object) -> None:
        nonlocal owed
        if number == signal.SIGINT:
            owed += 1
            for _ in range(20):
                with suppress(BlockingIOError):
                    owed -= os.read(signals_seen, 1 << 16).count(number)
                if owed <= 0:
                    owed = 0
                    return
                time.sleep(0.01)
        with suppress(ProcessLookupError):
            os.kill(child, number)

    return forward


def _die_with(parent: int) -> None:
    """Have this process killed when its parent is, since `kill -9` cannot be passed on."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.1)
        signal.raise_signal(signal.SIGKILL)

    if sys.platform == "linux":
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL) == 0 and os.getppid() == parent:
            return
    threading.Thread(target=watch, daemon=True).start()


def _die_of(number: int) -> NoReturn:
    if number != signal.SIGKILL:
        signal.signal(number, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {number})
    signal.raise_signal(number)
    sys.exit(128 + number)  # a container's first process cannot signal itself


def _terminal_restorer() -> Callable[[], None]:
    """Return a function that puts the terminal back as it is now, for a child that ends inside the reviewer."""
    if not (os.isatty(0) and os.isatty(2)):
        return lambda: None
    import termios

    before = termios.tcgetattr(0)

    def restore() -> None:
        with suppress(OSError, termios.error):
            if os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != before:
                termios.tcsetattr(0, termios.TCSANOW, before)
                os.write(2, _LEAVE_FULL_SCREEN)

    return restore


@contextmanager
def exit_reported() -> Iterator[None]:
    """Make `os._exit` print why and exit with 2, in a process that tracegold did not start, such as pytest's.

    Python has no hook for it, and a forked run would hide its calls from the caller's mocks. So this is the one place
    where a function is replaced. It does not see a C extension's `exit`.
    """
    with _lock:
        _guarded.append(os.getpid())
        os._exit = _exit_with_error
    try:
        yield
    finally:
        with _lock:
            _guarded.pop()
            if not _guarded:
                os._exit = _real_exit


def _exit_with_error(status: int) -> NoReturn:
    if os.getpid() in _guarded:  # a forked worker ends this way, and rightly
        os.write(2, f"error: {ENDED_EARLY}\n".encode())
        status = InputError.exit_code
    _real_exit(status)
