"""Imports the user's code, with its telemetry turned off, and keeps apart projects whose modules share names.

An app usually configures tracing as it is imported. Under tracegold, that would send every logged message that the
miner replays, and every test case, to the production project. The SDKs' own environment variables prevent it:
a provider that is made while OTEL_SDK_DISABLED is set records nothing, whatever arguments it is given.
"""

from __future__ import annotations

import asyncio
import importlib
import os
import re
import sys
import sysconfig
import threading
import traceback
import warnings
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, redirect_stdout, suppress
from functools import partial
from importlib import machinery
from pathlib import Path
from types import ModuleType
from typing import Any

from tracegold.errors import InputError, suggest
from tracegold.util.contexts import shared_context

_SDKS_OFF = {
    "OTEL_SDK_DISABLED": "true",
    "LANGFUSE_TRACING_ENABLED": "false",
    "LANGSMITH_TRACING_V2": "false",  # of LangSmith's four switches, this is read first
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "LOGFIRE_SEND_TO_LOGFIRE": "false",
    "LOGFIRE_IGNORE_NO_CONFIG": "1",
    "PYDANTIC_AI_NO_BANNER": "1",  # the banner comes with a request for the latest version
    **{f"OTEL_{signal}_EXPORTER": "none" for signal in ("TRACES", "METRICS", "LOGS")},
}
_NO_SERVER = "ftp://tracegold-offline.invalid"
"""HTTP clients refuse this scheme, so a request to it fails before a socket is opened."""


def _restoring(names: Iterable[str]) -> Iterator[None]:
    """Yield, and then put these environment variables back as they were."""
    before = {name: os.environ.get(name) for name in names}
    yield
    for name, value in before.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value


restored_afterwards = shared_context(partial(_restoring, _SDKS_OFF))
"""Undoes `disable_sdks` when the last of these blocks ends, for a process that is not tracegold's own."""
_logfire_restored = shared_context(partial(_restoring, ("LOGFIRE_BASE_URL", "LOGFIRE_TOKEN")))


def disable_sdks() -> None:
    """Turn off every Langfuse client and OpenTelemetry provider that this process makes from now on."""
    os.environ.update(_SDKS_OFF)


def with_sdk_enabled(configure: Callable[[], object]) -> None:
    """Call a function that makes tracegold's own tracer provider, which must record."""
    os.environ["OTEL_SDK_DISABLED"] = "false"
    try:
        configure()
    finally:
        disable_sdks()


@contextmanager
def logfire_offline() -> Iterator[None]:
    """Let `logfire.configure(send_to_logfire=True)` succeed with no token, and leave it no server to check one with.

    Keep the block to the user's code: tracegold's own Logfire source and mirror read the same variables.
    """
    warnings.filterwarnings("ignore", message=f".*{_NO_SERVER}")
    with _logfire_restored():
        token = os.environ.get("LOGFIRE_TOKEN") or "tracegold-offline-token"
        os.environ.update({"LOGFIRE_BASE_URL": _NO_SERVER, "LOGFIRE_TOKEN": token})
        yield


_Package = dict[str, ModuleType]
"""A top-level module and its submodules, by name."""

_lock = threading.RLock()
_root: Path | None = None
"""The project whose modules `import` finds now."""
_runs = 0
_leave = ExitStack()
_set_aside: dict[Path, dict[str, _Package]] = {}
"""The modules of projects that were left, so that none is executed twice."""


def load(reference: str, root: Path) -> Any:
    """Import `module:object` and return the object. The project's own module wins over another of that name."""
    if not re.fullmatch(r"[\w.]+:[\w.]+", reference) or reference.startswith("."):
        raise InputError(f"`{reference}` should be written module:object, such as app.router:classify.")
    module_name, attributes = reference.split(":")
    _switch_to(root)
    disable_sdks()
    try:
        with redirect_stdout(sys.stderr), logfire_offline():
            found: Any = importlib.import_module(module_name)
    except ModuleNotFoundError as error:
        if error.name and f"{module_name}.".startswith(f"{error.name}."):
            raise InputError(f"there is no module `{module_name}`. It is looked for beside the config.") from None
        raise InputError(f"`{module_name}` imports `{error.name}`, which is not installed. Install it.") from None
    except (Exception, SystemExit) as error:
        raise InputError(
            f"importing `{module_name}` raised {type(error).__name__}{where_raised(error)}. "
            f"Run `python -c 'import {module_name}'` to see why."
        ) from None
    for attribute in attributes.split("."):
        if not hasattr(found, attribute):
            public = [name for name in dir(found) if not name.startswith("_")]
            raise InputError(f"`{module_name}` has no `{attribute}`. {suggest(attribute, public)}")
        found = getattr(found, attribute)
    return found


def where_raised(error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f" at {Path(error.filename or '').name}:{error.lineno}"
    own = [frame for frame in traceback.extract_tb(error.__traceback__) if _in_project(Path(frame.filename))]
    return f" at {Path(own[-1].filename).name}:{own[-1].lineno}" if own else ""


@asynccontextmanager
async def project_imports(root: Path) -> AsyncIterator[None]:
    """Let `import` find this project's modules, and afterwards the caller's again.

    A process has one table of modules, and a function may import at any time. So this waits for other projects' runs.
    """
    global _runs
    while True:
        with _lock:
            if not _runs or _root == root:
                _switch_to(root)
                _runs += 1
                break
        await asyncio.sleep(0.02)
    try:
        yield
    finally:
        with _lock:
            _runs -= 1
            if not _runs:
                _switch_to(None)


def _switch_to(root: Path | None) -> None:
    global _root
    with _lock:
        if root != _root:
            _leave.close()
            _root = root
            if root is not None:
                _enter(root)


def _enter(root: Path) -> None:
    """Put the project on the path, and hide modules of the same names that were imported from elsewhere."""
    source = root / "src"
    folders = [root, source] if source.is_dir() else [root]
    if _project_finder not in sys.path_hooks:
        sys.path_hooks.insert(0, _project_finder)
    for folder in folders:
        sys.path_importer_cache.pop(str(folder), None)
    own = {folder.resolve() for folder in folders}
    added = own - {Path(entry).resolve() for entry in sys.path}
    shadowed = {
        name: _remove(name)
        for name, home in _import_folders(folders).items()
        if home not in own and not _is_installed(home) and _replaces(name, folders)
    }
    for name, package in _set_aside.pop(root, {}).items():
        if name not in sys.modules:
            sys.modules.update(package)
    sys.path.insert(0, str(root))
    if source in folders:  # last where it can be, since `src/email.py` may be meant as `src.email`
        sys.path.insert(1 if any(_replaces(name, [source]) for name in shadowed) else len(sys.path), str(source))

    def leave() -> None:
        for folder in folders:
            with suppress(ValueError):
                sys.path.remove(str(folder))
        leaving = {name for name, home in _import_folders(folders).items() if home in added} | shadowed.keys()
        _set_aside[root] = {name: _remove(name) for name in leaving}
        for package in shadowed.values():
            sys.modules.update(package)

    _leave.callback(leave)


def _import_folders(folders: list[Path]) -> dict[str, Path]:
    """Return the folder that each imported top-level name came from, for the names that these folders hold too."""
    names = set[str]()
    for folder in folders:
        with suppress(OSError):
            names.update(path.name.partition(".")[0] for path in folder.iterdir())
    homes = {}
    for name, module in sys.modules.copy().items():
        top = name.partition(".")[0]
        if top in names and top not in homes and (file := getattr(module, "__file__", None)):
            depth = name.count(".") + (Path(file).stem == "__init__")
            homes[top] = Path(os.path.normpath(Path(file, *[".."] * (depth + 1)))).resolve()
    return homes


def _is_installed(home: Path) -> bool:
    in_standard_library = home.is_relative_to(Path(sysconfig.get_path("stdlib")).resolve())
    return in_standard_library or home.name in ("site-packages", "dist-packages")


def _replaces(name: str, folders: list[Path]) -> bool:
    """Return whether the folders' module should shadow an imported one. A namespace package shadows only another."""
    spec = machinery.PathFinder.find_spec(name, [str(folder) for folder in folders])
    return spec is not None and (spec.has_location or not getattr(sys.modules.get(name), "__file__", None))


def _remove(top: str) -> _Package:
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.partition(".")[0] == top}


class _SourceOnlyLoader(machinery.SourceFileLoader):
    """Keeps no bytecode: mining writes nothing beside the user's code, and an edit is never missed."""

    def get_code(self, fullname: str) -> Any:
        return self.source_to_code(self.get_data(self.path), self.path)


def _in_project(path: Path) -> bool:
    return _root is not None and "site-packages" not in path.parts and path.is_relative_to(_root)


def _project_finder(entry: str) -> machinery.FileFinder:
    if not (Path(entry).is_dir() and _in_project(Path(entry))):
        raise ImportError(entry)
    extensions = (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES)
    return machinery.FileFinder(entry, extensions, (_SourceOnlyLoader, machinery.SOURCE_SUFFIXES))
