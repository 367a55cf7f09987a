"""Finds the line of a keyword, by searching the router's files. Where that is in doubt, it says nothing."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from importlib.util import decode_source, resolve_name
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Categories
from tracegold.util import files, limits
from tracegold_miner.causes import Action, Cause, GroupedBy, SourceLine

_KNOWN_TO_THE_ROUTER = (GroupedBy.SUBSTRING, GroupedBy.AMBIGUOUS, GroupedBy.OUTRANKED)
_MOST_FILES, _MOST_BYTES, _MOST_MESSAGES = 200, limits.MB, 2000
_UNREADABLE = (InputError, OSError, SyntaxError, ValueError, ImportError, RecursionError)
_DATA_FILE = re.compile(r"""["'](\w[\w./-]*\.(?:ya?ml|json|toml|ini|cfg|txt|[ct]sv))["']""")
_QUOTED_OR_COMMENT = re.compile(r""""([^"]*)"|'([^']*)'|#.*""")
_COMMENT = re.compile(r"(?:^|\s)#.*")
_SEPARATOR = re.compile(r"""\\+b|\(\?:|^\s*- |["'|()\[\]{},:;=\t^$]""")
"""What stands between keywords in a list, a table or a regular expression."""


class _Line(NamedTuple):
    place: SourceLine
    terms: list[str]
    """Its quoted strings or, in a data file, its keys and values. They are in lower case."""


def add_places(project: Project, causes: Sequence[Cause], rightly_routed: Iterable[tuple[str, Categories]]) -> None:
    """Give each cause the line of its trigger, or of the keywords that its fix adds to."""
    router = project.config.routing.router
    adding = [cause for cause in causes if cause.fix and cause.fix.action == Action.ADD]
    known = [cause for cause in causes if cause.trigger and cause.grouped_by in _KNOWN_TO_THE_ROUTER]
    if not router or not (adding or known):
        return
    lines = _router_lines(router.partition(":")[0], project.root.resolve())
    routed = list(islice(rightly_routed, _MOST_MESSAGES))
    for cause in known:
        cause.place = _only([line.place for line in lines if cause.trigger in line.terms])
    for cause in adding:
        cause.place = _only(list(_keyword_lists(lines, cause.category, routed)))


def _only(places: Sequence[SourceLine]) -> SourceLine | None:
    return places[0] if len(places) == 1 else None


def _keyword_lists(
    lines: Sequence[_Line], category: str, routed: Sequence[tuple[str, Categories]]
) -> Iterator[SourceLine]:
    """Yield each line that has keywords of the category, and that names it or follows a line with only its name."""

    def is_keyword(term: str) -> bool:
        # A category may also have a description or exclusions, so most messages with the term must go there.
        went_there = [category in route for message, route in routed if term in message]
        return sum(went_there) > len(went_there) / 2

    name = category.lower()
    for index, line in enumerate(lines):
        follows_name = index > 0 and lines[index - 1].terms == [name]
        terms = line.terms if follows_name else line.terms[1:] if line.terms[0] == name else []
        if any(map(is_keyword, terms)):
            yield line.place


def _router_lines(module: str, root: Path) -> list[_Line]:
    """Return the lines with terms in the router's modules, and in the data files that those name."""
    texts = _modules(module, root)
    for path, source in list(texts.items()):
        for data_file in _data_files(source, path.parent, root):
            with suppress(*_UNREADABLE):
                texts[data_file] = files.decode(files.read_bytes(data_file, _MOST_BYTES), data_file.name)
    lines = []
    for path, text in texts.items():
        name = path.relative_to(root).as_posix()
        for number, line in enumerate(text.split("\n"), 1):
            if terms := _terms(line, is_python=path.suffix == ".py"):
                lines.append(_Line(SourceLine(name, number), terms))
    return lines


def _terms(line: str, is_python: bool) -> list[str]:
    if is_python:
        text = "|".join(double or single for double, single in _QUOTED_OR_COMMENT.findall(line))
    else:
        text = _COMMENT.sub("", line)
    return [term.strip() for term in _SEPARATOR.split(text.lower()) if term.strip()]


def _is_own(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts


def _modules(first: str, root: Path) -> dict[Path, str]:
    """Return the source of a loaded module, and of the project's modules that it imports at any depth."""
    sources: dict[Path, str] = {}
    waiting = [first]
    while waiting and len(sources) < _MOST_FILES:
        module = sys.modules.get(waiting.pop())
        file = getattr(module, "__file__", None)
        if not module or not file:
            continue
        path = Path(file).resolve()
        if path not in sources and _is_own(path, root):
            with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
                sources[path] = decode_source(files.read_bytes(path, _MOST_BYTES))
                waiting += _imported(sources[path], module.__package__)
    return sources


def _imported(source: str, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            parent = resolve_name("." * node.level + (node.module or ""), package)
            yield parent
            yield from (f"{parent}.{alias.name}" for alias in node.names)


def _data_files(source: str, folder: Path, root: Path) -> Iterator[Path]:
    """Yield the files that a module names. One may be a folder down, as in `HERE / "data" / "words.yaml"`."""
    for name in _DATA_FILE.findall(source):
        for path in (folder / name, root / name, *folder.glob(f"*/{name}")):
            if path.is_file() and _is_own(path.resolve(), root):
                yield path.resolve()
                break
