"""Keeping the user's code from printing or logging the raw rows that it is handed."""

from __future__ import annotations

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout

_lock = threading.Lock()
_holders = 0
_restore = ExitStack()


@contextmanager
def silenced() -> Iterator[None]:
    """Python's standard streams, logging and warnings go nowhere, until the last thread inside has left."""
    global _holders
    with _lock:
        if not _holders:
            nowhere = _restore.enter_context(open(os.devnull, "w", encoding="utf-8", errors="replace"))  # noqa: SIM115
            _restore.enter_context(redirect_stdout(nowhere))
            _restore.enter_context(redirect_stderr(nowhere))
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
