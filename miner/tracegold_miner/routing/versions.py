"""The old and the new version of a router or a classifier, each in a process of its own."""

from __future__ import annotations

import pickle
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from tracegold.errors import InputError, TracegoldError
from tracegold.paid_calls import RouteCache
from tracegold.project import Project, parse_project
from tracegold.router import Answer, Categories, Question, Route, Unasked
from tracegold.services import git
from tracegold.usercode import calling
from tracegold.util import files
from tracegold.util.limits import Budget
from tracegold.util.values import digest
from tracegold_miner.routing.under_test import RouterUnderTest

OLD, NEW = SIDES = 0, 1
_TIMEOUTS_TO_LOAD, _LEAST_SECONDS = 12, 30
_PAID_AT_ONCE = 64
"""Answers are stored after this many calls, so that an interruption loses few."""


class Failure(NamedTuple):
    """Stands for the answer to a call that raised."""

    error: str
    """The exception's type. Its message could quote the row."""


Reply = Categories | Failure
Questions = tuple[Question, ...]
"""One message, as it is put to the old and to the new version."""


class Replay(NamedTuple):
    """What each version was asked about one message, and what it replied."""

    questions: Questions
    replies: tuple[Reply, ...]

    @property
    def contexts(self) -> list[Categories | None]:
        return [context for _, context in self.questions]


@dataclass(frozen=True)
class Checkout:
    """A repository's working tree, and the temporary copy of one of its commits. Both paths are resolved."""

    tree: Path
    copy: Path
    commit: str
    changed: tuple[str, ...]
    """The files that differ between them."""

    def in_copy(self, path: str | Path) -> Path | None:
        """Return the copy's place for a path in the working tree. None for any other, and for installed libraries."""
        real = Path(path).resolve()
        if not real.is_relative_to(self.tree) or real.is_relative_to(self.copy):
            return None
        # A virtual environment is often kept inside the working tree.
        environments = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        if any(self.tree in folder.parents and real.is_relative_to(folder) for folder in environments):
            return None
        relative = real.relative_to(self.tree)
        return None if "site-packages" in relative.parts else self.copy / relative


@dataclass(frozen=True)
class Version:
    """All that another process needs to load a version."""

    title: str
    """How a message names it, such as `the router at main`."""
    system: RouterUnderTest
    files_digest: str
    checkout: Checkout | None = None
    """None for the working tree's."""

    @property
    def cache_scope(self) -> tuple[str, ...]:
        # The copy lacks the files that git ignores, so it shares no answer even with an unchanged working tree.
        settings = self.system.settings()
        return "copy" if self.checkout else "tree", settings.reference or "", settings.cache_key, self.files_digest


@contextmanager
def checked_out(
    system: RouterUnderTest, ref: str, is_shared: bool, reports: Sequence[Path]
) -> Iterator[tuple[Checkout, list[Version]]]:
    """Yield a temporary copy of `ref`, and both versions. Other machines can read a copy that `is_shared`."""
    project = system.project
    tree = git.top_level(project.root)
    if tree is None:
        raise InputError("`impact` compares two commits' code, and this project is not in a git repository.")
    tree, commit = tree.resolve(), git.resolve(project.root, ref)
    # What tracegold writes is left out, so that a report does not empty the cache.
    outputs = [project.drafts_folder, project.state_folder, project.decisions_file, *reports]
    old_files, new_files = (_without(git.contents(tree, each), tree, outputs) for each in (commit, None))
    changed = tuple(sorted({name for name, _ in old_files ^ new_files}))
    with git.copy_of(tree, commit, files.ignored_folder(project.state_folder) if is_shared else None) as copy:
        checkout = Checkout(tree, copy, commit, changed)
        old_system = system.at_base(_project_in(copy / project.root.resolve().relative_to(tree), project, ref))
        old = Version(f"the {system.noun} at {ref}", old_system, digest(sorted(old_files), length=32), checkout)
        new = Version(f"the {system.noun} in the working tree", system, digest(sorted(new_files), length=32))
        yield checkout, [old, new]


def _without(contents: Mapping[str, str], tree: Path, outputs: Sequence[Path]) -> set[tuple[str, str]]:
    """Return the name and the hash of each file that is not among the `outputs`, or inside one."""
    paths = (path.resolve() for path in outputs)
    prefixes = tuple(f"{path.relative_to(tree).as_posix()}/" for path in paths if path.is_relative_to(tree))
    return {(name, each) for name, each in contents.items() if not f"{name}/".startswith(prefixes)}


def _project_in(root: Path, today: Project, ref: str) -> Project:
    """Return the project in the copy. A commit from before there was a config gets today's."""
    name = Path(today.document.where).name
    if not (root / name).is_file():
        return replace(today, root=root)
    try:
        return replace(parse_project(files.read_text(root / name), today.root / name), root=root)
    except InputError as error:
        raise InputError(f"The config at {ref} cannot be read: {error}") from None


class VersionProcess:
    """Starts a version at once. `send` and `receive` are separate, so that two versions can work in parallel."""

    def __init__(self, version: Version, budget: Budget) -> None:
        self.version, self._budget = version, budget
        self._child: Any = subprocess.Popen(
            [sys.executable, "-P", "-m", f"{__package__}.old_version"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # Ctrl-C is for the command, which then ends this
        )
        self._timeout = version.system.settings().timeout
        self._seconds = max(_LEAST_SECONDS, _TIMEOUTS_TO_LOAD * self._timeout)
        self._waiting = 0
        self._reader = calling.CallThread()
        self.takes_context = False
        self._write(version)

    def wait_until_loaded(self) -> None:
        self.takes_context = self._read(self._seconds, "while it was imported")

    def send(self, questions: Sequence[Question]) -> None:
        self._waiting = len(questions)
        self._budget.take(len(questions))
        if questions:
            self._write(questions)

    def receive(self) -> list[Reply]:
        seconds = self._seconds + self._waiting * self._timeout
        replies: list[Reply] = self._read(seconds, "during a call") if self._waiting else []
        return replies

    @property
    def calls_left(self) -> int | None:
        return self._budget.left

    def probe(self, questions: Sequence[Question], side_by_side: bool) -> list[Answer]:
        """Answer an experiment's questions, as a `Router` in this process would."""
        if not self._budget.allows(len(questions)):
            return [Unasked()] * len(questions)
        self.send(questions)
        return [RuntimeError(each.error) if isinstance(each, Failure) else Route(each) for each in self.receive()]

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


class Pair:
    """The processes of the old and the new version, which share one budget."""

    def __init__(self, versions: Sequence[Version], max_calls: int | None = None) -> None:
        self.budget = Budget(max_calls)
        self.is_live = any(version.system.settings().is_live for version in versions)
        self.processes = [VersionProcess(version, self.budget) for version in versions]
        try:
            for process in reversed(self.processes):  # if both fail, report the one that the user can fix
                process.wait_until_loaded()
        except BaseException:
            Pair.close(self)
            raise

    def close(self) -> None:
        for process in self.processes:
            process.close()

    def questions(self, message: str, contexts: Sequence[Reply | None]) -> Questions:
        """Return each version's question. A context is left out if it is empty, an error, or not taken."""
        return tuple(
            (message, context if context and process.takes_context and not isinstance(context, Failure) else None)
            for process, context in zip(self.processes, contexts, strict=True)
        )

    def ask(self, rows: Sequence[Questions]) -> Sequence[Replay | None]:
        """Return both versions' replies to each row, or None for a row that the budget does not allow."""
        return self.ask_afresh(rows)

    def ask_afresh(self, rows: Sequence[Questions]) -> list[Replay]:
        """Make a real call for every question. The caller keeps within the budget."""
        old, new = self._call([[row[side] for row in rows] for side in SIDES])
        return list(map(Replay, rows, zip(old, new, strict=True)))

    def _call(self, by_version: Sequence[Sequence[Question]]) -> list[list[Reply]]:
        for process, questions in zip(self.processes, by_version, strict=True):
            process.send(questions)
        return [process.receive() for process in self.processes]


class MeteredPair(Pair):
    """Asks each question once. Each version has its own cache, which is kept in `folder` if there is one."""

    def __init__(self, versions: Sequence[Version], max_calls: int | None, folder: Path | None) -> None:
        super().__init__(versions, max_calls)
        self._caches = [RouteCache(folder, each.system.project.config, *each.cache_scope) for each in versions]
        self._failures: dict[tuple[int, bytes], Failure] = {}

    def close(self) -> None:
        super().close()
        for cache in self._caches:
            cache.close()

    def count_new(self, rows: Iterable[Questions]) -> int:
        """Return how many calls it would take to answer these rows."""
        return len({hash(call) for row in rows for call in enumerate(row) if self._recall(*call) is None})

    def ask(self, rows: Sequence[Questions]) -> Sequence[Replay | None]:
        # A cache holds only digests of names. One real call teaches it a name that the config lacks.
        for side, cache in enumerate(self._caches):
            for question in cache.with_unknown_names([row[side] for row in rows]):
                if self.budget.allows(1) and self._recall(side, question) is None:
                    self._call_and_store([(side, question)])
        # A call is a side and a question.
        known = {call: reply for row in rows for call in enumerate(row) if (reply := self._recall(*call)) is not None}
        wanted: dict[tuple[int, Question], None] = {}
        for row in rows:  # a row gets all of its calls or none, since one version's answer alone is of no use
            missing = [call for call in enumerate(row) if call not in known and call not in wanted]
            if self.budget.allows(len(wanted) + len(missing)):
                wanted |= dict.fromkeys(missing)
        calls = list(wanted)
        for start in range(0, len(calls), _PAID_AT_ONCE):
            known |= self._call_and_store(calls[start : start + _PAID_AT_ONCE])
        replies = (tuple(known[call] for call in enumerate(row) if call in known) for row in rows)
        return [Replay(row, each) if len(each) == len(row) else None for row, each in zip(rows, replies, strict=True)]

    def _call_and_store(self, calls: Sequence[tuple[int, Question]]) -> dict[tuple[int, Question], Reply]:
        by_version = [[question for own, question in calls if own == side] for side in SIDES]
        answered = {}
        for side, replies in enumerate(self._call(by_version)):
            for question, reply in zip(by_version[side], replies, strict=True):
                answered[side, question] = reply
                if isinstance(reply, Failure):  # kept for this command only, so that the next one asks again
                    self._failures[side, self._caches[side].digest(question)] = reply
                else:
                    self._caches[side].put(question, Route(reply))
        return answered

    def _recall(self, side: int, question: Question) -> Reply | None:
        route = self._caches[side].get(question)
        return route.categories if route else self._failures.get((side, self._caches[side].digest(question)))
