"""Keeps the user's code from printing or logging the raw rows that it is handed."""

from __future__ import annotations

import ctypes
import logging
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache
from typing import Literal, TextIO

_lock = threading.Lock()
_holders = 0
_restore = ExitStack()
_saved: dict[int, int] = {}
"""Copies of descriptors 1 and 2, while those lead to the null device."""


@contextmanager
def silenced() -> Iterator[None]:
    """Drop standard output, standard error, logging and warnings, until the last thread inside has left.

    It holds for the whole process, for C extensions and for the processes that it starts. Write to `visible_stream`
    to be seen meanwhile.
    """
    global _holders
    with _lock:
        if not _holders:
            _flush()
            for descriptor in (1, 2):
                _saved[descriptor] = os.dup(descriptor)
                os.dup2(_null_device().fileno(), descriptor)
            _restore.callback(_restore_descriptors)
            _restore.enter_context(redirect_stdout(_null_device()))
            _restore.enter_context(redirect_stderr(_null_device()))
            _restore.enter_context(warnings.catch_warnings(action="ignore"))
            _restore.callback(logging.disable, logging.root.manager.disable)
            logging.disable()
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _restore.close()


def visible_stream(descriptor: Literal[1, 2]) -> TextIO:
    """Open a copy of standard output (1) or standard error (2) that `silenced` does not reach. The caller closes it."""
    with _lock:
        copy = os.dup(_saved.get(descriptor, descriptor))
    return open(copy, "w", encoding=getattr(sys.__stderr__, "encoding", None), errors="backslashreplace")


@contextmanager
def screen_kept_visible() -> Iterator[None]:
    """Keep a full-screen interface drawn while another thread is `silenced`.

    Textual draws on `sys.__stderr__` and measures `sys.__stdout__`, so these are visible streams meanwhile.
    """
    before = sys.__stdout__, sys.__stderr__
    with visible_stream(1) as out, visible_stream(2) as err:
        sys.__stdout__, sys.__stderr__ = out, err  # type: ignore[misc, assignment]
        try:
            yield
        finally:
            sys.__stdout__, sys.__stderr__ = before  # type: ignore[misc]


@cache
def _null_device() -> TextIO:
    """Open the null device for good: a logger that is set up during the silence keeps the stream that it finds."""
    return open(os.open(os.devnull, os.O_WRONLY), "w", encoding="utf-8", errors="replace", closefd=False)


def _flush() -> None:
    """Empty Python's and C's buffers, so that their text goes where the descriptors led when it was written."""
    for stream in filter(None, (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__)):
        with suppress(OSError, ValueError):
            stream.flush()
    ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None).fflush(None)


def _restore_descriptors() -> None:
    _flush()
    while _saved:
        descriptor, copy = _saved.popitem()
        os.dup2(copy, descriptor)
        os.close(copy)
