"""YAML that keeps text as text, in both directions, and errors that give a line and quote nothing.

Only `true`, `false`, `null` and plain decimal numbers are typed. `no`, `9:45`, `0123` and dates stay text.
"""

from __future__ import annotations

import gc
import itertools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import yaml

from tracegold.errors import InputError
from tracegold.util import limits
from tracegold.util.values import KeyPath

if TYPE_CHECKING:
    _SafeLoader = yaml.SafeLoader
elif yaml.__with_libyaml__:

    class _SafeLoader(yaml.composer.Composer, yaml.CSafeLoader):
        """The C parser under the Python composer. The C composer crashes the process on deep nesting."""

        __init__ = yaml.CSafeLoader.__init__
else:
    _SafeLoader = yaml.SafeLoader

_TAG = "tag:yaml.org,2002:"
_TYPED = {
    "null": "|~|null|Null|NULL",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "0|-?[1-9][0-9]{0,99}",
    "float": r"-?(?:0|[1-9][0-9]*)\.[0-9]+(?:[eE][-+][0-9]+)?",
}
_TYPE_OF = re.compile("|".join(f"(?P<{name}>{pattern})" for name, pattern in _TYPED.items()))
_TOO_DEEP = f"nested more than {limits.NESTING} levels deep. Flatten it."
_SAFE_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*|[0-9a-f]*[acdf][0-9a-f]*(?<![0-9]e)")
_RECORD_KEYS, _WIDEST_RECORD = ("arguments", "result", "tool_results"), 240
_YAML_1_1_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}


class WrittenFloat(float):
    """A number that remembers its spelling, so that a field which wants text gets `1.10` and not `1.1`."""

    source: str


@dataclass
class Document:
    """A parsed file that can say on which line any value stands."""

    where: str
    text: str
    data: Any
    item_lines: dict[str, list[int]]
    """For each top-level key that holds a list, the line of each item, from 1. A file that is a list has the key ""."""

    @cached_property
    def root(self) -> Any:
        """Return PyYAML's node for the whole document, whose marks give each value's position."""
        with _collector_paused():
            return _Loader(self.text).only_document()

    def line(self, path: KeyPath) -> int:
        """Return the line of the value at `path`, or of its nearest parent that exists."""
        node, line = self.root, 0
        for step in path:
            if isinstance(node, yaml.MappingNode):
                pair = next((pair for pair in node.value if pair[0].value == str(step)), None)
                if pair is not None:
                    node, line = pair[1], pair[0].start_mark.line
            elif isinstance(node, yaml.SequenceNode) and isinstance(step, int) and step < len(node.value):
                node = node.value[step]
                line = node.start_mark.line
        return line + 1

    def error(self, path: KeyPath, problem: str) -> InputError:
        return InputError(problem, self.where, self.line(path))


class _Refused(Exception):
    """Valid YAML that is not accepted. `at` is the event or node that it starts with."""

    def __init__(self, problem: str, at: Any) -> None:
        self.problem, self.line = problem, at.start_mark.line + 1


def load(text: str, where: str) -> Document:
    """Parse one YAML document. Repeated keys, deep nesting and alias bombs are errors."""
    if "<<<<<<<" in text or ">>>>>>>" in text:
        _refuse_conflict(text, where)
    try:
        with _collector_paused():
            loader = _Loader(text)
            return Document(where, text, loader.read(), loader.item_lines)
    except _Refused as refusal:
        raise InputError(refusal.problem, where, refusal.line) from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"(, but (found|got)| ') ?.*", "", error.problem or "cannot be parsed")
        advice = "Check the indentation, and quote text that has : or #."
        raise InputError(f"not valid YAML ({problem}). {advice}", where, line) from None
    except (yaml.YAMLError, UnicodeError):
        found = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff]", text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise InputError("a control character is not allowed in YAML. Remove or escape it.", where, line) from None


def _refuse_conflict(text: str, where: str) -> None:
    if found := re.search(r"^(<{7}|>{7})(\s|$)", text, re.MULTILINE):
        advice = "For a dataset, run `tracegold cases resolve`. Otherwise keep what you want, and delete the markers."
        raise InputError(
            f"a merge conflict is unresolved here. {advice}", where, text.count("\n", 0, found.start()) + 1
        )


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause garbage collection, which finds nothing among PyYAML's nodes and doubles the time for 10,000 cases."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class _Loader(_SafeLoader):
    """PyYAML's safe loader with narrower types, limits on nesting and aliases, and no repeated keys."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.anchors: dict[Any, Any] = {}
        self.item_lines: dict[str, list[int]] = {}
        self._depth = self._expanded = 0
        self._top_key: Any = None
        self._extents: dict[yaml.Node, tuple[int, int]] = {}

    def read(self) -> Any:
        root = self.only_document()
        return root and self.construct_document(root)

    def only_document(self) -> Any:
        """Return the root node, or None. Empty documents, as after a closing `---`, are ignored."""
        roots: list[Any] = []
        while self.check_node():
            if (node := self.get_node()) and node.tag != f"{_TAG}null":
                roots.append(node)
        if len(roots) > 1:
            raise _Refused("the file holds more than one YAML document. Remove the `---` between them.", roots[1])
        return roots[0] if roots else None

    def resolve(self, kind: Any, value: Any, implicit: Any) -> Any:
        if kind is not yaml.ScalarNode:
            return self.DEFAULT_MAPPING_TAG if kind is yaml.MappingNode else self.DEFAULT_SEQUENCE_TAG
        typed = implicit[0] and _TYPE_OF.fullmatch(value)
        return f"{_TAG}{typed.lastgroup}" if typed else self.DEFAULT_SCALAR_TAG

    def compose_node(self, parent: Any, index: Any) -> Any:
        event = self.peek_event()  # type: ignore[no-untyped-call]
        if self._depth == 1:
            self._top_key = index
            if type(index) is int:
                self.item_lines.setdefault("", []).append(event.start_mark.line + 1)
        elif self._depth == 2 and type(index) is int and isinstance(self._top_key, yaml.ScalarNode):
            self.item_lines.setdefault(self._top_key.value, []).append(event.start_mark.line + 1)
        kind = type(event)
        if kind is yaml.AliasEvent:
            self._check_alias(event)
        elif event.anchor:
            self.anchors.pop(event.anchor, None)  # YAML lets a name be used again, and PyYAML does not
        if kind is yaml.ScalarEvent:
            self._check_scalar(event, in_flow=index is not None and parent.flow_style)
            return self.compose_scalar_node(event.anchor)
        if kind is not yaml.AliasEvent:
            event.tag = None
            if self._depth >= limits.NESTING:
                raise _Refused(_TOO_DEEP, event)
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        return node

    def _check_scalar(self, event: Any, in_flow: bool) -> None:
        if event.tag == self.DEFAULT_SCALAR_TAG:
            return
        if event.tag:
            if not event.tag.startswith(_TAG):
                raise _Refused("YAML tags are not read. Quote text that starts with !.", event)
            event.tag, event.implicit = None, (not event.style, True)
        if in_flow and not event.value and not event.style:
            raise _Refused("a key inside { } has no value. Quote text that has a comma.", event)

    def _check_alias(self, event: Any) -> None:
        node = self.anchors.get(event.anchor)
        if node is None or node.end_mark is None:
            raise _Refused("an alias names no finished anchor. Quote text that starts with *.", event)
        size, depth = self._extent(node)
        self._expanded += size
        if self._expanded > limits.ALIAS_NODES:
            raise _Refused(f"aliases expand to more than {limits.ALIAS_NODES:,} values. Write them out.", event)
        if self._depth + depth > limits.NESTING:
            raise _Refused(_TOO_DEEP, event)

    def _extent(self, node: yaml.Node) -> tuple[int, int]:
        """Return how many values a node expands to, and how deep they go. 100 characters count as one more value."""
        if isinstance(node, yaml.ScalarNode):
            return 1 + len(node.value) // 100, 0
        if node not in self._extents:
            children = node.value if isinstance(node, yaml.SequenceNode) else itertools.chain(*node.value)
            extents = [(0, 0), *map(self._extent, children)]
            self._extents[node] = 1 + sum(size for size, _ in extents), 1 + max(depth for _, depth in extents)
        return self._extents[node]

    def construct_mapping(self, node: Any, deep: bool = False) -> dict[Any, Any]:
        """Build a mapping whose keys are text. PyYAML's own would type them, and keep the last of two repeats."""
        own: dict[str, Any] = {}
        inherited: dict[str, Any] = {}
        for key, child in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise _Refused("a key must be text. Quote a value that starts with { or [.", key)
            if key.value in own:
                raise _Refused(f"{key_name(key.value)} is given twice. Keep one.", key)
            value = child.value if child.tag == self.DEFAULT_SCALAR_TAG else self.construct_object(child)
            if key.value != "<<" or isinstance(child, yaml.ScalarNode):
                own[key.value] = value
                continue
            for mapping in reversed(value) if isinstance(value, list) else [value]:
                if not isinstance(mapping, dict):
                    raise _Refused("`<<` merges only mappings.", key)
                inherited |= mapping
        return inherited | own

    def construct_list(self, node: Any) -> list[Any]:
        """Build a list at once, so that `<<` can read it. PyYAML would fill it in later."""
        return self.construct_sequence(node)

    def construct_float(self, node: Any) -> WrittenFloat:
        number = WrittenFloat(node.value)
        number.source = node.value
        return number


_Loader.add_constructor(f"{_TAG}float", _Loader.construct_float)
_Loader.add_constructor(f"{_TAG}map", _Loader.construct_mapping)
_Loader.add_constructor(f"{_TAG}seq", _Loader.construct_list)


def is_plain_key(key: object) -> bool:
    """Return whether a key looks like a setting's name. Any other may be stray personal text, and is not shown."""
    return bool(re.fullmatch(r"[a-z_$][A-Za-z0-9_-]{0,39}", str(key)))


def key_name(key: object) -> str:
    """Return the key in backticks for a message, or "a key" if it may not be shown."""
    return f"`{key}`" if is_plain_key(key) else "a key"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    bare = _SAFE_PLAIN.fullmatch(text) and text.lower() not in _YAML_1_1_WORDS
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if bare else '"')


def _represent_list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    short = all(not isinstance(item, dict | list) for item in items) and len(str(items)) < 80
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=short or dumper.default_flow_style)


def _represent_mapping(dumper: _Dumper, mapping: dict[Any, Any]) -> yaml.Node:
    node = dumper.represent_dict(mapping)
    for key, value in node.value:
        if key.value in _RECORD_KEYS:
            _put_on_one_line(value)
    return node


def _put_on_one_line(node: yaml.Node) -> int:
    """Give flow style to each record in a node that fits on a line. Return about how wide the node is on one."""
    if not isinstance(node, yaml.CollectionNode):
        return len(node.value) + 2
    children = [child for pair in node.value for child in pair] if isinstance(node, yaml.MappingNode) else node.value
    width = sum(map(_put_on_one_line, children)) + 2
    node.flow_style = node.flow_style or width <= _WIDEST_RECORD
    return width


_Dumper.add_representer(dict, _represent_mapping)
_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)
_Dumper.add_representer(WrittenFloat, lambda dumper, number: dumper.represent_float(number))


def dump(value: Any, flow: bool = False) -> str:
    """Return YAML that this module and any other reader load back equal. Lines are never wrapped."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
