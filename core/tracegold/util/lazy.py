"""Package exports that import their module only when they are used, so that a command starts quickly."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any


def exports(package: str, names_by_module: dict[str, list[str]]) -> Callable[[str], Any]:
    """A module-level `__getattr__` that finds each name in its submodule."""

    def find(name: str) -> Any:
        for module, names in names_by_module.items():
            if name in names:
                return getattr(importlib.import_module(f"{package}.{module}"), name)
        raise AttributeError(f"module {package!r} has no attribute {name!r}")

    return find
