"""Importing and calling the user's code."""

from __future__ import annotations

import asyncio
import concurrent.futures
import contextvars
import importlib
import inspect
import queue
import re
import sys
import threading
import traceback
import weakref
from collections.abc import Callable, Coroutine
from contextlib import redirect_stdout
from functools import partial
from importlib import machinery
from pathlib import Path
from typing import Any, TypeVar

from tracegold.errors import InputError, suggest
from tracegold.usercode import telemetry

T = TypeVar("T")
_roots: list[Path] = []


class _SourceOnly(machinery.SourceFileLoader):
    """Keeps no bytecode: mining writes nothing beside the user's code, and an edit is never missed."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _in_project(folder: Path) -> bool:
    return "site-packages" not in folder.parts and any(folder.is_relative_to(root) for root in _roots)


def _project_finder(entry: str) -> machinery.FileFinder:
    if not (Path(entry).is_dir() and _in_project(Path(entry))):
        raise ImportError(entry)
    extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    return machinery.FileFinder(entry, extensions, (_SourceOnly, machinery.SOURCE_SUFFIXES))


def _make_importable(root: Path) -> None:
    if root not in _roots:
        _roots.append(root)
        sys.path_importer_cache.pop(str(root), None)
    if _project_finder not in sys.path_hooks:
        sys.path_hooks.insert(0, _project_finder)
    if str(root) not in sys.path:
        sys.path.insert(0, str(root))
    if (root / "src").is_dir() and str(root / "src") not in sys.path:
        sys.path.append(str(root / "src"))


def load(reference: str, root: Path) -> Any:
    """Import `module:object`, looking in the project's folder first."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference) or reference.startswith("."):
        raise InputError(f"`{reference}` should be written module:object, such as app.router:classify.")
    module_name, attributes = reference.split(":")
    _make_importable(root)
    telemetry.silence_sdks()
    try:
        with redirect_stdout(sys.stderr):
            found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name and f"{module_name}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module `{module_name}`. It is looked for beside the config.") from None
        raise InputError(f"`{module_name}` imports `{error.name}`, which is not installed. Install it.") from None
    except (Exception, SystemExit) as error:
        raise InputError(
            f"importing `{module_name}` raised {type(error).__name__}{_place(error)}. "
            f"Run `python -c 'import {module_name}'` to see why."
        ) from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise InputError(f"`{module_name}` has no `{attribute}`. {suggest(attribute, public)}")
        found = getattr(found, attribute)
    return found


def _place(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f" at {Path(error.filename or '').name}:{error.lineno}"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _in_project(Path(frame.filename))]
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


def takes_second_argument(function: Callable[..., Any]) -> bool:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return False
    return sum(each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD) for each in parameters) >= 2


def is_async(function: Any) -> bool:
    return inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)


def _settle(future: concurrent.futures.Future[T], function: Callable[..., T], arguments: tuple[Any, ...]) -> None:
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
        target=contextvars.copy_context().run, args=(_settle, future, function, arguments), daemon=True
    ).start()
    return future


class Helper:
    """One thread for many short calls, made one at a time. Starting a thread for each would cost more than they do."""

    def __init__(self) -> None:
        self._calls: queue.SimpleQueue[Callable[[], Any] | None] | None = None

    @staticmethod
    def _serve(calls: queue.SimpleQueue[Callable[[], Any] | None]) -> None:
        while call := calls.get():
            call()

    def call(self, timeout: float, function: Callable[..., T], *arguments: Any) -> T:
        """Blocks until the call ends. After a timeout, the thread is left to it and another is started."""
        if self._calls is None:
            self._calls = queue.SimpleQueue()
            in_thread(self._serve, self._calls)
            weakref.finalize(self, self._calls.put, None)
        future: concurrent.futures.Future[T] = concurrent.futures.Future()
        self._calls.put(partial(contextvars.copy_context().run, _settle, future, function, arguments))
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


def loop_is_running() -> bool:
    try:
        asyncio.get_running_loop()
    except RuntimeError:
        return False
    return True


def run_to_end(coroutine: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run` that also works where a loop is running already, as in a notebook."""
    return in_thread(asyncio.run, coroutine).result() if loop_is_running() else asyncio.run(coroutine)
