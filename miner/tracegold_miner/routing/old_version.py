"""The process of one version of a router. The old version is isolated from the working tree."""

from __future__ import annotations

import filecmp
import os
import pickle
import sys
from collections.abc import Sequence
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, source_from_cache
from pathlib import Path
from types import ModuleType
from typing import Any

from tracegold.errors import InputError, TracegoldError
from tracegold.services import git
from tracegold.usercode.pipes import pipes_to_parent
from tracegold_miner.routing.versions import Checkout, Failure, Reply, Version

_OWN_PACKAGES = ("tracegold", "tracegold_miner", "tracegold_eval", "tracegold_cli")
"""They stay as they are, even where tracegold is itself in the working tree."""


class Isolation:
    """Redirects this process's imports and working folder to the copy, and records the files that it reads."""

    def __init__(self, checkout: Checkout) -> None:
        self._checkout, self._own_path = checkout, list(sys.path)
        self._own_folders = [
            Path(folder).resolve()
            for spec in filter(None, map(find_spec, _OWN_PACKAGES))
            for folder in spec.submodule_search_locations or ()
        ]
        self._opened, self._checked = set[str](), set[str]()
        for name, module in list(sys.modules.items()):
            file = getattr(module, "__file__", None)
            if file and not _is_own(name) and checkout.in_copy(file):
                del sys.modules[name]  # a .pth file or sitecustomize imported it
        sys.path[:] = map(self._moved, sys.path)
        if paths := os.environ.get("PYTHONPATH"):
            os.environ["PYTHONPATH"] = os.pathsep.join(map(self._moved, paths.split(os.pathsep)))
        os.environ["PWD"] = folder = self._moved(os.getcwd())
        os.makedirs(folder, exist_ok=True)
        os.chdir(folder)
        sys.meta_path.insert(0, self)
        sys.addaudithook(self._record_read)

    def _moved(self, path: str) -> str:
        if not os.path.isdir(path or "."):
            return path
        return str(self._checkout.in_copy(path) or os.path.abspath(path))

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        """Return the copy's module for one that would come from the working tree, as an editable install's does."""
        if _is_own(name):
            return PathFinder.find_spec(name, path or self._own_path)
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        specs = (finder.find_spec(name, path, target) for finder in others)
        spec = next(filter(None, specs), None)
        origin = spec.origin if spec and spec.has_location else None
        moved = self._checkout.in_copy(origin) if origin else None
        if moved is None:
            return spec
        folder = moved.parent.parent if moved.stem == "__init__" else moved.parent
        found = PathFinder.find_spec(name, [str(folder)])
        if found is None:
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        return found

    def _record_read(self, event: str, arguments: tuple[Any, ...]) -> None:
        is_read = event == "sqlite3.connect" or (event == "open" and not arguments[2] & os.O_WRONLY)
        if is_read and isinstance(arguments[0], str | bytes | os.PathLike):
            self._opened.add(os.path.abspath(os.fsdecode(arguments[0])))

    def require_in_copy(self, module: str) -> None:
        file = getattr(sys.modules.get(module), "__file__", None)
        if not (file and Path(file).resolve().is_relative_to(self._checkout.copy)):
            raise InputError(
                f"`{module}` comes from outside this repository, so its old version cannot be had. "
                "If it is installed from here, install it in editable mode."
            )

    def check(self) -> None:
        """Raise InputError if a file that was read since the last check is today's, or an installed copy."""
        new = self._opened - self._checked
        self._checked |= new
        for name in sorted(new):
            with suppress(ValueError):
                name = source_from_cache(name)
            if os.path.isfile(name):
                self._check(Path(name).resolve())

    def _check(self, path: Path) -> None:
        tree, copy = self._checkout.tree, self._checkout.copy
        if old := self._checkout.in_copy(path):
            if any(map(path.is_relative_to, self._own_folders)):
                return
            is_harmless = _same(path, old) if old.exists() else git.is_ignored(tree, path)
            if not is_harmless:
                raise InputError(
                    f"it read {path.relative_to(tree)} from the working tree, so it is not the old version. "
                    "Have it find its files from `__file__` or the working folder, not by an absolute path."
                )
        elif not path.is_relative_to(copy):
            # An installed copy of a changed file has that file's name, and its old or its new content.
            ending = f"/{path.parent.name}/{path.name}" if path.stem == "__init__" else f"/{path.name}"
            for name in (each for each in self._checkout.changed if f"/{each}".endswith(ending)):
                if path.stat().st_size and (_same(path, tree / name) or _same(path, copy / name)):
                    raise InputError(
                        f"it read an installed copy of {name}, which would hide the change to that file. "
                        "Install your package in editable mode."
                    )


def _is_own(module: str) -> bool:
    return module.partition(".")[0] in (*_OWN_PACKAGES, "__main__")


def _same(one: Path, other: Path) -> bool:
    return other.is_file() and filecmp.cmp(one, other, shallow=False)


def _serve() -> None:
    receive, send = pipes_to_parent()
    version: Version = pickle.loads(receive())
    sys.dont_write_bytecode = True
    isolation = Isolation(version.checkout) if version.checkout else None
    try:
        ask, takes_context = version.system.load()
        if isolation and (reference := version.system.settings().reference):
            isolation.require_in_copy(reference.partition(":")[0])
        reply: object = takes_context
        while True:
            if isolation:
                isolation.check()
            send(reply)
            shared: dict[Reply, Reply] = {}  # equal answers are pickled once
            answers = ask(pickle.loads(receive()))
            replies = (each if isinstance(each, frozenset) else Failure(type(each).__name__) for each in answers)
            reply = [shared.setdefault(each, each) for each in replies]
    except TracegoldError as error:
        send(type(error)(str(error)))


if __name__ == "__main__":
    _serve()
