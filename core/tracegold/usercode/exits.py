"""Keeps code that ends the process, as `os._exit(0)` does, from passing for a command that succeeded."""

from __future__ import annotations

import ctypes
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NoReturn

from tracegold.errors import InputError
from tracegold.usercode.calling import visible_stream
from tracegold.util.contexts import shared_context

ENDED_EARLY = (
    "your code (a router, task, agent or plug-in) ended the process before tracegold had finished. "
    "Look for os._exit() or exit() in it, and raise an exception there instead."
)
_LEAVE_FULL_SCREEN = "\x1b[<u\x1b[?1000l\x1b[?1003l\x1b[?1004l\x1b[?1006l\x1b[?2004l\x1b[?7h\x1b[?1049l\x1b[?25h"
"""Turns off key, mouse, focus and paste reports, and brings back wrapping, the main screen and the cursor."""
_real_exit = os._exit
_final_code: int | None = None
"""The exit code of the command line, once its command has returned."""


@shared_context
def exit_reported() -> Iterator[None]:
    """Make `os._exit` print why and exit with 2.

    Python has no hook for it, and a forked run would hide its calls from the caller's mocks. So it is replaced.
    """
    os._exit = partial(_guarded_exit, os.getpid(), _terminal_restorer())
    yield
    if _final_code is None:
        os._exit = _real_exit


def run_and_exit(command: Callable[[], int]) -> NoReturn:
    """Run a command in tracegold's own process, and exit with the code that it returns, or 2 if it never returns."""
    global _final_code
    _override_c_exit(InputError.exit_code)
    with exit_reported():
        _final_code = command()
    _override_c_exit(_final_code)
    sys.exit(_final_code)


def _guarded_exit(guarded_process: int, restore_terminal: Callable[[], str], status: int) -> NoReturn:
    if os.getpid() != guarded_process:  # a forked worker ends this way, and rightly
        _real_exit(status)
    if _final_code is not None:  # an exit handler of the user's cannot turn a failure into 0
        _real_exit(_final_code)
    if os._exit is not _real_exit:  # the app may have kept this function beyond the block
        status = InputError.exit_code
        with suppress(OSError), visible_stream(2) as stream:
            stream.write(f"{restore_terminal()}error: {ENDED_EARLY}\n")
    _real_exit(status)


def _override_c_exit(code: int) -> None:
    """Make C's `exit` end with this code, whether an extension calls it or Python does. The latest code wins."""
    if sys.platform != "win32":
        libc = ctypes.CDLL(None)
        libc["__cxa_atexit"](libc["_exit"], ctypes.c_void_p(code), None)  # `atexit`, with an argument


def _terminal_restorer() -> Callable[[], str]:
    """Return a function that undoes what the reviewer has set on the terminal, and returns the codes to print."""
    if sys.platform == "win32" or not (os.isatty(0) and os.isatty(2)):
        return lambda: ""
    import termios

    before = termios.tcgetattr(0)

    def restore() -> str:
        with suppress(OSError, termios.error):
            if os.tcgetpgrp(0) == os.getpgrp() and termios.tcgetattr(0) != before:
                termios.tcsetattr(0, termios.TCSANOW, before)
                return _LEAVE_FULL_SCREEN
        return ""

    return restore
