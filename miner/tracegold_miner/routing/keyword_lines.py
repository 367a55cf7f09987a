"""Says on which line of the router's source a keyword stands. Where that is in doubt, it says nothing."""

from __future__ import annotations

import ast
import re
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from importlib.util import decode_source
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import yaml

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import Categories
from tracegold.util import files, limits, yaml_io
from tracegold_miner.causes import Action, Cause, GroupedBy, SourceLine
from tracegold_miner.sources import streams

Labels = tuple[tuple[str, ...], ...]
"""What may name a string's category, the nearest first: a key, a variable, the rest of its row, a branch's result."""


class Mention(NamedTuple):
    """A string from `line` to `last_line`, or the use of a variable."""

    text: str
    line: int
    last_line: int
    labels: Labels
    is_variable: bool = False


def _own_names(node: ast.AST | None) -> tuple[str, ...]:
    """Return what a small expression spells: `"a"`, `A`, `Intent.A`, `table["a"]`, or a list of those."""
    match node:
        case ast.Constant(value=str(name)) | ast.Name(id=name) | ast.Attribute(attr=name):
            return (name,)
        case ast.Subscript(value=table, slice=key):
            return (*_own_names(key), *_own_names(table))
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            return tuple(name for item in items for name in _own_names(item))
    return ()


def _results(body: Sequence[ast.AST]) -> tuple[str, ...]:
    """Return the names in a branch's own statements, such as `return "weather"`."""
    simple = (each for each in body if isinstance(each, ast.expr) or not hasattr(each, "body"))
    return tuple(name for each in simple for node in ast.walk(each) for name in _own_names(node))


def _single(node: ast.AST | None) -> tuple[str, ...]:
    return _own_names(node) if isinstance(node, ast.Constant | ast.Name | ast.Attribute) else ()


def in_python(node: ast.AST, labels: Labels = (), in_list: bool = False) -> Iterator[Mention]:
    """Yield the strings and variables of a statement. A docstring is left out."""

    def under(child: ast.AST | None, *nearer: tuple[str, ...]) -> Iterator[Mention]:
        return in_python(child, (*nearer, *labels)) if child else iter(())

    def beside(child: ast.AST, row: Sequence[ast.AST]) -> tuple[str, ...]:
        return tuple(name for other in row if other is not child for name in _single(other))

    match node:
        case ast.Expr(value=ast.Constant()) | ast.Raise() | ast.Assert():
            pass
        case ast.Constant(value=str(text)):
            yield Mention(text, node.lineno, node.end_lineno or node.lineno, labels)
        case ast.Name(id=name) | ast.Attribute(attr=name):
            yield Mention(name, node.lineno, node.lineno, labels, is_variable=True)
            yield from under(getattr(node, "value", None))
        case ast.Call(func=ast.Attribute(attr="split", value=ast.Constant(value=str(text)) as string), args=[]):
            yield from (each._replace(text="|".join(text.split())) for each in under(string))
        case ast.Call(func=function, args=arguments, keywords=options):
            row = [*arguments, *(option.value for option in options)]
            receiver = _own_names(function.value) if isinstance(function, ast.Attribute) else ()
            yield from under(function)
            names = [*[""] * len(arguments), *(each.arg or "" for each in options)]
            for argument, name in zip(row, names, strict=True):
                yield from under(argument, (name,), beside(argument, row), receiver)
        case ast.Dict(keys=keys, values=values):
            pairs = list(zip(keys, values, strict=True))
            record = _record([(_single(key), _single(value)) for key, value in pairs])
            for key, value in pairs:
                yield from under(key, _own_names(value))
                yield from under(value, _single(key), record)
        case ast.List(elts=items) | ast.Tuple(elts=items) | ast.Set(elts=items):
            is_row = _is_row([bool(_single(item)) for item in items], in_list)
            for item in items:
                yield from in_python(item, (beside(item, items), *labels) if is_row else labels, in_list=True)
        case ast.Assign(targets=[target, *_]) | ast.AnnAssign(target=target) | ast.AugAssign(target=target):
            yield from under(node.value, _own_names(target))
        case ast.If(test=test, body=body, orelse=otherwise):
            yield from under(test, _results(body))
            yield from (each for child in (*body, *otherwise) for each in under(child))
        case ast.IfExp(test=test, body=result, orelse=other):
            yield from (*under(test, _results([result])), *under(result), *under(other))
        case ast.For(iter=words, body=[ast.If(body=body)]):
            yield from (*under(words, _results(body)), *under(node.body[0]))
        case ast.FunctionDef(name=name) | ast.AsyncFunctionDef(name=name) | ast.ClassDef(name=name):
            yield from (each for child in ast.iter_child_nodes(node) for each in under(child, (name,)))
        case _:
            yield from (each for child in ast.iter_child_nodes(node) for each in under(child))


def _is_row(are_single: Sequence[bool], in_list: bool) -> bool:
    """Tell `("weather", [...])`, and `("rain", "weather")` in a table, from a list of keywords."""
    return not all(are_single) or (in_list and len(are_single) == 2)


def _record(pairs: Sequence[tuple[tuple[str, ...], tuple[str, ...]]]) -> tuple[str, ...]:
    """Return the value that names a mapping such as `{name: weather, keywords: [...]}`."""
    naming = {"name", "category", "intent", "label", "route", "id"}
    return tuple(name for key, value in pairs if naming.intersection(key) for name in value)


def in_yaml(text: str, labels: Labels) -> Iterator[Mention]:
    return _in_node(yaml_io.load(text, "").root, labels)


def in_json(text: str, labels: Labels) -> Iterator[Mention]:
    """JSON is YAML, but for tabs and for the escapes of emoji."""
    return in_yaml(re.sub(r"\t|\\u[dD][89a-fA-F]\w\w", " ", text), labels)


def _scalar(node: yaml.Node) -> tuple[str, ...]:
    return (node.value,) if isinstance(node, yaml.ScalarNode) else ()


def _in_node(node: yaml.Node | None, labels: Labels, in_list: bool = False) -> Iterator[Mention]:
    if isinstance(node, yaml.ScalarNode) and node.start_mark and node.end_mark:
        yield Mention(node.value, node.start_mark.line + 1, node.end_mark.line + 1, labels)
    elif isinstance(node, yaml.MappingNode):
        record = _record([(_scalar(key), _scalar(value)) for key, value in node.value])
        for key, value in node.value:
            yield from _in_node(key, (_scalar(value), *labels))
            yield from _in_node(value, (_scalar(key), record, *labels))
    elif isinstance(node, yaml.SequenceNode):
        is_row = _is_row([bool(_scalar(item)) for item in node.value], in_list)
        for item in node.value:
            beside = (name for other in node.value if other is not item for name in _scalar(other))
            yield from _in_node(item, (tuple(beside), *labels) if is_row else labels, in_list=True)


def in_text(text: str, labels: Labels) -> Iterator[Mention]:
    """Read a word on each line, `weather: rain, snow`, `rain,weather`, or those under `[weather]`, as in TOML."""
    section: tuple[str, ...] = ()
    key: tuple[str, ...] = ()
    for number, whole in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)#.*|^\s*;.*", "", whole).rstrip()
        if heading := re.fullmatch(r"\[+([\w .-]+)\]+", line):
            section, key = tuple(heading[1].split(".")), ()
            continue
        if pair := re.fullmatch(r"""\s*["']?([\w .-]+)["']?\s*[:=](.*)""", line):
            key, line = (pair[1].strip(),), pair[2]
            yield Mention(key[0], number, number, ((line.strip(" \"'"),), section, *labels))
        cells = [cell.strip(" \"'[]") for cell in re.split(r"[,;\t]", line)]
        beside = () if key or section else tuple(cells[:1] if len(cells) > 2 else cells)
        yield from (Mention(cell, number, number, (key, section, *labels, beside)) for cell in cells if cell)


_MOST_FILES, _MOST_BYTES = 200, limits.MB
_READERS = {".yaml": in_yaml, ".yml": in_yaml, ".json": in_json} | dict.fromkeys(
    (".txt", ".csv", ".tsv", ".toml", ".ini", ".cfg"), in_text
)
_UNREADABLE = (InputError, OSError, SyntaxError, ValueError, RecursionError)


class Part(NamedTuple):
    """A module's top-level statement, or a whole data file."""

    path: Path
    lines: list[str]
    mentions: list[Mention]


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
            parts.append(Part(path, lines, list(in_python(node, ((path.stem,),)))))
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


_KNOWN_TO_THE_ROUTER = (GroupedBy.SUBSTRING, GroupedBy.AMBIGUOUS, GroupedBy.OUTRANKED)
_MOST_WORDS_TRIED, _MOST_MESSAGES = 100, 2000
_COMMENT = re.compile(r"(?:^|\s)#\s.*")
_SPACE = re.compile(r"\\+s[+*?]?|\\ ")
_AROUND_A_WORD = re.compile(r"\(\?<?[!=][^()]*\)|\\+[bBAZ]|(?:\\+w|\.|\[a-z\])[*+]|\(\?[a-z]+\)|(?<=\()\?:|[$^*]")


class _Keyword(NamedTuple):
    word: str
    part: int
    mention: Mention


def _tokens(name: str) -> str:
    """Spell `smart_home`, `SMART_HOME` and `SmartHome` alike."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


def _alternatives(text: str) -> Iterator[tuple[str, str]]:
    """Yield the words of a keyword, a list or a regular expression, each with the name of its regex group."""
    bare = _AROUND_A_WORD.sub("", _SPACE.sub(" ", _COMMENT.sub("", text)))
    pieces = ["", *re.split(r"\(\?P<(\w+)>", bare)]
    for name, body in zip(pieces[::2], pieces[1::2], strict=True):
        for word in re.split(r"[|(),\n]", body.lower()):
            spellings = {re.sub(r".\?", "", word), word.replace("?", "")}
            yield from ((" ".join(each.replace("\\", "").split()), name) for each in sorted(spellings) if each.strip())


class KeywordPlaces:
    def __init__(self, project: Project, reference: str) -> None:
        self._root = project.root.resolve()
        routing = project.config.routing
        self._categories = {_tokens(name): name for name in (*routing.categories, *routing.neutral_categories)}
        self._named_by = cache(self._categories_in)
        self._parts = parts_of(reference, self._root)
        used_for: dict[str, set[str]] = defaultdict(set)
        for mention in (each for part in self._parts for each in part.mentions if each.is_variable):
            used_for[mention.text] |= self._owners(mention.labels)
        self._keywords: dict[str, list[_Keyword]] = defaultdict(list)
        for index, part in enumerate(self._parts):
            for mention in (each for each in part.mentions if not each.is_variable):
                variable = mention.labels[-2] if part.path.suffix == ".py" and len(mention.labels) > 1 else ()
                by_use = {owner for name in variable for owner in used_for[name]}
                for word, regex_group in _alternatives(mention.text):
                    for owner in self._owners(((regex_group,), *mention.labels)) or by_use:
                        self._keywords[owner].append(_Keyword(word, index, mention))

    def _categories_in(self, label: str) -> set[str]:
        """Return the category that a label is, or those in a name such as `WEATHER_WORDS`."""
        spelt = _tokens(label)
        if spelt in self._categories:
            return {self._categories[spelt]}
        within = (name for tokens, name in self._categories.items() if f" {tokens} " in f" {spelt} ")
        return set(within) if label.isidentifier() else set()

    def _owners(self, labels: Labels) -> set[str]:
        named = ({category for label in level for category in self._named_by(label)} for level in labels)
        return next(filter(None, named), set())

    def _place(self, keyword: _Keyword) -> SourceLine | None:
        part, mention = self._parts[keyword.part], keyword.mention
        lines = range(mention.line, min(mention.last_line, len(part.lines)) + 1)
        found = [line for line in lines if len(lines) == 1 or _has_word(part, line, keyword.word)]
        return SourceLine(part.path.relative_to(self._root).as_posix(), found[0]) if found else None

    def of_word(self, word: str, category: str) -> SourceLine | None:
        """Return the one line on which a word stands as a keyword of this category."""
        places = {self._place(each) for each in self._keywords[category] if each.word == word.strip().lower()}
        return places.pop() if len(places) == 1 else None

    def of_category(self, category: str, routed: Sequence[tuple[str, Categories]]) -> SourceLine | None:
        """Return the line of a category's first keyword, if they are all in one table.

        A category also has descriptions and exclusions, so a string counts only if messages that have it go there.
        """

        def leads_there(word: str) -> bool:
            went = [category in route for message, route in routed if word in message]
            return 2 * sum(went) > len(went)

        own = self._keywords[category][:_MOST_WORDS_TRIED]
        working = [each for each in own if leads_there(each.word)]
        return self._place(working[0]) if len({each.part for each in working}) == 1 else None


def _has_word(part: Part, line: int, word: str) -> bool:
    pattern = re.compile(rf"(?<!\w){re.escape(word)}(?!\w)")
    return any(pattern.search(each) for each, _ in _alternatives(part.lines[line - 1]))


def add_places(project: Project, groups: Sequence[Cause], rightly_routed: Iterable[tuple[str, Categories]]) -> None:
    """Give each group the place of its trigger, or of the keywords that its fix adds to."""
    adding = [group for group in groups if group.fix and group.fix.action == Action.ADD]
    known = [group for group in groups if group.trigger and group.cause in _KNOWN_TO_THE_ROUTER]
    if not project.config.routing.router or not (adding or known):
        return
    places = KeywordPlaces(project, project.config.routing.router)
    observed = ((entry.message, entry.finding.observed) for group in (*known, *adding) for entry in group.entries[:50])
    misrouted = [(message, frozenset(answer["categories"])) for message, answer in observed]
    routed = [(message.lower(), route) for message, route in (*list(rightly_routed)[:_MOST_MESSAGES], *misrouted)]
    for group in known:
        group.place = places.of_word(group.trigger or "", group.category)
    tables = {name: places.of_category(name, routed) for name in {group.category for group in adding}}
    for group in adding:
        group.place = tables[group.category]
