"""One version of a router or a classifier, in a process of its own."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import InputError, TracegoldError
from tracegold.project import Project
from tracegold.router import Categories, Question
from tracegold.usercode import calling

_TIMEOUTS_TO_LOAD, _LEAST_SECONDS = 12, 30


class Failure(NamedTuple):
    """Stands for the answer to a call that raised."""

    error: str
    """The exception's type. Its message could quote the row."""


Reply = Categories | Failure


class LoadedSystem(NamedTuple):
    """A loaded router or classifier. Either answers a question with a set of names."""

    ask: Callable[[Sequence[Question]], Sequence[Categories | BaseException]]
    takes_context: bool


@dataclass(frozen=True)
class Checkout:
    """A repository's working tree, and the temporary copy of one of its commits. Both paths are resolved."""

    tree: Path
    copy: Path
    changed: tuple[str, ...]
    """The files that differ between them."""

    def in_copy(self, path: str | Path) -> Path | None:
        """Return the copy's place for a path in the working tree. None for any other, and for installed libraries."""
        real = Path(path).resolve()
        if not real.is_relative_to(self.tree) or real.is_relative_to(self.copy):
            return None
        homes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        if any(self.tree in home.parents and real.is_relative_to(home) for home in homes):
            return None
        relative = real.relative_to(self.tree)
        return None if "site-packages" in relative.parts else self.copy / relative


@dataclass(frozen=True)
class Version:
    """All that another process needs to load a version."""

    title: str
    """How a message names it, such as `the router at main`."""
    project: Project
    load: Callable[[Project], LoadedSystem]
    reference: str | None
    """The `module:object` that it loads, if it is the user's code."""
    timeout: float
    cache_scope: tuple[str, ...]
    checkout: Checkout | None = None
    """None for the working tree's."""


class VersionProcess:
    """Starts a version at once. `send` and `receive` are apart, so that two versions can work side by side."""

    def __init__(self, version: Version) -> None:
        self.version = version
        self._child: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.old_version"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the command, which then ends this
        )
        self._seconds = max(_LEAST_SECONDS, _TIMEOUTS_TO_LOAD * version.timeout)
        self._waiting = 0
        self._reader = calling.CallThread()
        self.takes_context = False
        self._write(version)

    def wait_until_loaded(self) -> None:
        self.takes_context = self._read(self._seconds, "while it was imported")

    def send(self, questions: Sequence[Question]) -> None:
        self._waiting = len(questions)
        if questions:
            self._write(questions)

    def receive(self) -> list[Reply]:
        seconds = self._seconds + self._waiting * self.version.timeout
        replies: list[Reply] = self._read(seconds, "during a call") if self._waiting else []
        return replies

    def close(self) -> None:
        with suppress(OSError), self._child:
            self._child.kill()

    def _write(self, value: object) -> None:
        with suppress(OSError):  # it has ended, which reading reports
            pickle.dump(pickle.dumps(value), self._child.stdin)
            self._child.stdin.flush()

    def _read(self, seconds: float, when: str) -> Any:
        title = self.version.title[0].upper() + self.version.title[1:]
        try:
            value = self._reader.call(seconds, pickle.load, self._child.stdout)
        except TimeoutError:
            raise InputError(
                f"{title} hung {when}, for over {seconds:g} s. If it is only slow, raise its `timeout`."
            ) from None
        except (EOFError, pickle.UnpicklingError):
            raise InputError(
                f"{title} ended its process {when}. Look for os._exit() in it, a crash, or a lack of memory."
            ) from None
        if isinstance(value, TracegoldError):
            raise type(value)(f"{title} cannot be replayed: {value}")
        return value
