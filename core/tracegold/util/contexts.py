"""Changes to the whole process that last for as long as any block of code needs them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager


def shared_context(change: Callable[[], Iterator[None]]) -> Callable[[], AbstractContextManager[None]]:
    """Like `contextmanager`, for blocks that may overlap: the first to begin enters it, and the last to end leaves."""
    lock, entered, open_blocks = threading.RLock(), ExitStack(), 0

    @contextmanager
    def block() -> Iterator[None]:
        nonlocal open_blocks
        with lock:
            if not open_blocks:
                entered.enter_context(contextmanager(change)())
            open_blocks += 1
        try:
            yield
        finally:
            with lock:
                open_blocks -= 1
                if not open_blocks:
                    entered.close()

    return block
