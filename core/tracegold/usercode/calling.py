"""Calls the user's functions with a time limit, and keeps them from printing or logging the rows they are given."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import ctypes
import inspect
import logging
import os
import queue
import sys
import threading
import warnings
import weakref
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from functools import cache, partial
from typing import Any, Literal, TextIO, TypeVar, cast

from tracegold.util.contexts import shared_context

T = TypeVar("T")
Item = TypeVar("Item")


def takes_second_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return False
    return sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters) >= 2


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


@contextmanager
def holding(variable: contextvars.ContextVar[T], value: T) -> Iterator[None]:
    """Set a variable for this block, and for the tasks and calls that it starts."""
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _call_into(future: concurrent.futures.Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
    try:
        future.set_result(function(*arguments))
    except (SystemExit, StopIteration) as error:  # neither can travel through an event loop
        future.set_exception(RuntimeError(f"the call raised {type(error).__name__}"))
    except BaseException as error:
        future.set_exception(error)


def in_thread(function: Callable[..., T], *arguments: Any) -> concurrent.futures.Future[T]:
    """Start a call on a daemon thread, so that one which never returns cannot keep the process alive."""
    future: concurrent.futures.Future[T] = concurrent.futures.Future()
    future.set_running_or_notify_cancel()
    threading.Thread(
        target=contextvars.copy_context().run, args=(_call_into, future, function, arguments), daemon=True
    ).start()
    return future


class CallThread:
    """Makes many short calls on one thread, one at a time. A thread for each would cost more than the calls do."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], Any] | None] | None = None

    @staticmethod
    def _serve(calls: queue.SimpleQueue[Callable[[], Any] | None]) -> None:
        while call := calls.get():
            call()

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T:
        """Return the call's result, or raise TimeoutError. The next call after a timeout gets a new thread."""
        if self._calls is None:
            self._calls = queue.SimpleQueue()
            in_thread(self._serve, self._calls)
            weakref.finalize(self, self._calls.put, None)
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._calls.put(partial(contextvars.copy_context().run, _call_into, future, function, arguments))
        try:
            return future.result(timeout)
        finally:
            self._calls = self._calls if future.done() else None


async def call(function: Callable[..., Any], *arguments: Any) -> Any:
    """Await a user's function, sync or async, without blocking the event loop."""
    if is_async(function):
        return await function(*arguments)
    result = await asyncio.wrap_future(in_thread(function, *arguments))
    return await result if inspect.isawaitable(result) else result


async def call_many(function: Callable[[Item], Awaitable[T]], items: Iterable[Item], concurrency: int) -> list[T]:
    """Await `function` for each item, at most `concurrency` at a time, and return the results in the items' order.

    An item is read only when its call can start, so `items` may be a stream that ends itself early.
    """
    results: dict[int, T] = {}
    waiting = enumerate(items)

    async def work() -> None:
        for index, item in waiting:
            results[index] = await function(item)

    await asyncio.gather(*(work() for _ in range(concurrency)))
    return [results[index] for index in range(len(results))]


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """Return a coroutine's result. Unlike `asyncio.run`, it works inside a running loop, as in a notebook."""
    if loop_is_running():
        return cast(T, in_thread(asyncio.run, coroutine).result())
    return asyncio.run(coroutine)


_lock = threading.Lock()
_saved: dict[int, int] = {}
"""Copies of descriptors 1 and 2, while those lead to the null device."""


@shared_context
def silenced() -> Iterator[None]:
    """Drop standard output, standard error, logging and warnings, until the last thread inside has left.

    It holds for the whole process, for C extensions and for the processes that it starts. Write to `visible_stream`
    to be seen meanwhile.
    """
    _flush()
    with _lock:
        for descriptor in (1, 2):
            _saved[descriptor] = os.dup(descriptor)
            os.dup2(_null_device().fileno(), descriptor)
    logging_level = logging.root.manager.disable
    logging.disable()
    try:
        with redirect_stdout(_null_device()), redirect_stderr(_null_device()), warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging_level)
        _flush()
        with _lock:
            while _saved:
                descriptor, copy = _saved.popitem()
                os.dup2(copy, descriptor)
                os.close(copy)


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
