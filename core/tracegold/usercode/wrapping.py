"""Wraps other libraries' methods where they have no hook, without importing a library that the app does not use."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import wraps
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any


def wrap_method(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Have each call of a method go to `around(method, self, *arguments)`."""
    method = getattr(owner, name)
    setattr(owner, name, wraps(method)(lambda *arguments, **options: around(method, *arguments, **options)))


def shaped_like(function: Any, call: Callable[..., Any]) -> Any:
    """Return `call` with a function's name and signature. If that is async, what `call` returns is awaited."""

    async def call_async(*arguments: Any, **options: Any) -> Any:
        return await call(*arguments, **options)

    return wraps(function)(call_async if inspect.iscoroutinefunction(function) else call)


def call_before(owner: type, name: str, check: Callable[..., None]) -> None:
    """Have a method call `check(self, *arguments)` first, for the rest of the process."""
    method = getattr(owner, name)

    def checked(*arguments: Any, **options: Any) -> Any:
        check(*arguments, **options)
        return method(*arguments, **options)

    setattr(owner, name, shaped_like(method, checked))


def when_imported(name: str, action: Callable[[ModuleType], None]) -> None:
    """Call `action(module)` now if the module has been imported, and each time that it is from now on."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)
    _FINDER.actions.setdefault(name, []).append(action)
    if module := sys.modules.get(name):
        action(module)


class _AfterImport:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[ModuleType], None]]] = {}

    def find_spec(self, name: str, path: Any, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name in self.actions else None
        if spec is None or spec.loader is None:
            return None

        def then_act(execute: Callable[[ModuleType], None], module: ModuleType) -> None:
            execute(module)
            for action in self.actions[name]:
                action(module)

        wrap_method(spec.loader, "exec_module", then_act)
        return spec


_FINDER = _AfterImport()
