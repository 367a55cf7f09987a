"""Finds what a router is made of: the project's statements that it uses, and the data files that those name."""

from __future__ import annotations

import ast
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from importlib.util import decode_source
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from tracegold.errors import InputError
from tracegold.util import files, limits
from tracegold_miner.causes.source import tables
from tracegold_miner.sources.files import streams

_MOST_FILES, _MOST_BYTES = 200, limits.MB
_READERS = {".yaml": tables.in_yaml, ".yml": tables.in_yaml, ".json": tables.in_json} | dict.fromkeys(
    (".txt", ".csv", ".tsv", ".toml", ".ini", ".cfg"), tables.in_text
)
_UNREADABLE = (InputError, OSError, SyntaxError, ValueError, RecursionError)


class Part(NamedTuple):
    """A module's top-level statement, or a whole data file."""

    path: Path
    lines: list[str]
    mentions: list[tables.Mention]


class _Statement(NamedTuple):
    path: Path
    lines: list[str]
    node: ast.stmt


def parts_of(reference: str, root: Path) -> list[Part]:
    """Return the parts of the router `module:object`. A file that cannot be read is passed over."""
    module, function = reference.split(":")
    defining: dict[str, list[_Statement]] = defaultdict(list)
    for statement in _statements(module, root):
        for name in _defined(statement.node):
            defining[name].append(statement)
    parts, data = list[Part](), dict[Path, None]()
    for path, lines, node in _reached(function.split("."), defining):
        with suppress(*_UNREADABLE):
            parts.append(Part(path, lines, list(tables.in_python(node, ((path.stem,),)))))
            data |= dict.fromkeys(_data_files(node, path, root, defining))
    for path in islice(data, _MOST_FILES):
        with suppress(*_UNREADABLE):
            text = streams.read_text(path, limit=_MOST_BYTES)
            text = text.replace("\r\n", "\n").replace("\r", "\n")
            mentions = _READERS[path.suffix.lower()](text, ((path.stem,), (path.parent.name,) * (path.parent != root)))
            parts.append(Part(path, text.split("\n"), list(mentions)))
    return parts


def _is_own(path: Path, root: Path) -> bool:
    return path.is_relative_to(root) and "site-packages" not in path.relative_to(root).parts


def _modules(name: str, folders: Sequence[Path]) -> Iterator[Path]:
    for folder in folders:
        stem = folder.joinpath(*name.split("."))
        if found := [path for path in (stem / "__init__.py", Path(f"{stem}.py")) if path.is_file()]:
            yield found[0].resolve()
            return


def _statements(module: str, root: Path) -> Iterator[_Statement]:
    """Yield the top-level statements of a module, and of the project's modules that it imports at any depth."""
    folders = [root, root / "src", *(path for entry in sys.path if _is_own(path := Path(entry).resolve(), root))]
    paths = list(_modules(module, folders))
    for path in islice(paths, _MOST_FILES):  # which grows
        with suppress(*_UNREADABLE), warnings.catch_warnings(action="ignore"):
            text = decode_source(files.read_bytes(path, _MOST_BYTES)) if _is_own(path, root) else ""
            tree, lines = ast.parse(text), text.split("\n")
            paths += [each for each in dict.fromkeys(_imported(tree, path, folders)) if each not in paths]
            yield from [_Statement(path, lines, node) for node in tree.body]


def _imported(tree: ast.Module, path: Path, folders: Sequence[Path]) -> Iterator[Path]:
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (each for alias in node.names for each in _modules(alias.name, folders))
        elif isinstance(node, ast.ImportFrom):
            within = path.parents[node.level - 1 : node.level] if node.level else folders
            for name in ("", *(alias.name for alias in node.names)):
                yield from _modules(f"{node.module or ''}.{name}", within)


def _defined(statement: ast.stmt) -> set[str]:
    """Return the names that a top-level statement binds, or may change as `TABLE["a"].append(...)` does."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        shared = (name for node in ast.walk(statement) if isinstance(node, ast.Global) for name in node.names)
        return {statement.name, *shared}
    names = set[str]()
    for node in ast.walk(statement):
        changed: ast.AST | None = node if isinstance(getattr(node, "ctx", None), ast.Store) else None
        if isinstance(node, ast.Expr) and isinstance(node.value, ast.Call):
            changed = node.value.func
        names.update(each.id for each in (ast.walk(changed) if changed else ()) if isinstance(each, ast.Name))
        names.update([node.asname] if isinstance(node, ast.alias) and node.asname else [])
    return names


def _reached(start: Sequence[str], defining: Mapping[str, Sequence[_Statement]]) -> Iterator[_Statement]:
    """Follow names from the router's own, so that a table which it no longer uses does not count."""
    waiting, names, seen = list(start), set(start), set[ast.stmt]()
    while waiting:
        for statement in (each for each in defining.get(waiting.pop(), ()) if each.node not in seen):
            seen.add(statement.node)
            yield statement
            nodes = list(ast.walk(statement.node))
            used = {getattr(node, "id", None) or getattr(node, "attr", "") for node in nodes}
            used |= {node.name for node in nodes if isinstance(node, ast.alias)}
            waiting += sorted(used - names)
            names |= used


def _path_pieces(node: ast.AST, defining: Mapping[str, Sequence[_Statement]]) -> Iterator[str]:
    """Yield an expression's strings in order, with a constant's in its place and `*` for what an f-string fills in."""
    match node:
        case ast.Constant(value=str(text)):
            yield text
        case ast.JoinedStr(values=values):
            yield "".join(str(each.value) if isinstance(each, ast.Constant) else "*" for each in values)
        case ast.Name(id=name):
            for statement in defining.get(name, ())[:1]:
                if isinstance(statement.node, ast.Assign | ast.AnnAssign):
                    yield from islice(_path_pieces(statement.node, {}), 4)
        case _:
            yield from (piece for child in ast.iter_child_nodes(node) for piece in _path_pieces(child, defining))


def _data_files(node: ast.stmt, module: Path, root: Path, defining: Mapping[str, Sequence[_Statement]]) -> list[Path]:
    """Return the files that a statement names, as in `HERE / "data" / "words.yaml"`, from its module's folder up."""
    pieces, found = list(_path_pieces(node, defining)), []
    folders = [folder for folder in module.parents if folder.is_relative_to(root)]
    for end in (n for n, piece in enumerate(pieces) if Path(piece).suffix.lower() in _READERS):
        patterns = ("/".join(pieces[start : end + 1]) for start in range(max(0, end - 3), end + 1))
        matches = (_matching(pattern, folder, root) for pattern in patterns for folder in folders)
        found += next(filter(None, matches), [])
    return found


def _matching(pattern: str, folder: Path, root: Path) -> list[Path]:
    with suppress(OSError, ValueError, NotImplementedError):
        paths = folder.glob(pattern) if "*" in pattern and "**" not in pattern else [folder / pattern]
        real = (path.resolve() for path in paths if path.is_file())
        return sorted(path for path in real if _is_own(path, root) and path.suffix.lower() in _READERS)
    return []
