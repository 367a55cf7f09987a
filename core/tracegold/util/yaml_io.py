"""YAML that keeps text as text, in both directions, and errors that give a line and quote nothing.

Only `true`, `false`, `null` and plain decimal numbers are typed. `no`, `9:45`, `0123` and dates stay text.
"""

from __future__ import annotations

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import yaml

from tracegold.errors import InputError
from tracegold.util import limits
from tracegold.util.values import KeyPath

Loader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)

_WORDS: dict[str, Any] = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
_NUMBER = re.compile(r"(?:0|-?[1-9][0-9]{0,99})|(-?(?:0|[1-9][0-9]*)\.[0-9]+(?:[eE][-+][0-9]+)?)")
_SAFE_PLAIN = re.compile(r"[A-Za-z_][A-Za-z0-9_./-]*|[0-9a-f]*[acdf][0-9a-f]*(?<![0-9]e)")
_YAML_1_1_WORDS = {"y", "n", "yes", "no", "on", "off", "true", "false", "null"}
_NO_KEY = object()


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
    """For each top-level key that holds a list, the line of each item, from 1."""

    @cached_property
    def root(self) -> Any:
        return yaml.compose(self.text, Loader)

    def line(self, path: KeyPath) -> int:
        """The line of the value at `path`, or of the nearest parent that exists."""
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
        return InputError(f"{self.where}:{self.line(path)}: {problem}")


class _Refused(Exception):
    """The event just read is not acceptable; the argument says why."""


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not been read yet."""

    value: Any
    anchor: str | None
    flow: bool
    nodes_before: int
    key: Any = _NO_KEY
    merged: Any = None


def load(text: str, where: str) -> Document:
    """Parse one YAML document. Repeated keys, deep nesting and alias bombs are errors."""
    builder = _Builder()
    try:
        data = builder.build(Loader(text))
    except _Refused as refusal:
        raise InputError(f"{where}:{builder.event.start_mark.line + 1}: {refusal}") from None
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        problem = re.sub(r"(, but (found|got)| ') ?.*", "", error.problem or "cannot be parsed")
        raise InputError(
            f"{where}:{line}: not valid YAML ({problem}). Check the indentation, and quote text that has : or #."
        ) from None
    except (yaml.YAMLError, UnicodeError):
        found = re.search("[\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x84\x86-\x9f\ud800-\udfff]", text)
        line = text.count("\n", 0, found.start() if found else 0) + 1
        raise InputError(f"{where}:{line}: a control character is not allowed in YAML. Remove or escape it.") from None
    return Document(where, text, data, builder.item_lines)


class _Builder:
    """Builds values straight from the parser's events: quicker than PyYAML's constructor, and never recursive."""

    def __init__(self) -> None:
        self.event: Any = None
        self.item_lines: dict[str, list[int]] = {}
        self.anchors: dict[str, tuple[Any, int, int]] = {}
        self.expanded = 0

    def build(self, parser: Any) -> Any:
        stack: list[_Open] = []
        documents: list[Any] = []
        nodes = 0
        while (event := parser.get_event()) is not None:
            self.event = event
            kind = type(event)
            top = stack[-1] if stack else None
            ends = kind is yaml.MappingEndEvent or kind is yaml.SequenceEndEvent
            if len(stack) == 2 and not ends and type(stack[1].value) is list:
                self.item_lines.setdefault(str(stack[0].key), []).append(event.start_mark.line + 1)
            if kind is yaml.ScalarEvent:
                nodes += 1
                value = self._scalar(event, top)
                if event.anchor:
                    self.anchors[event.anchor] = (value, 1, 0)
            elif ends:
                closed = stack.pop()
                value = closed.value if closed.merged is None else _merge(closed.merged, closed.value)
                if closed.anchor:
                    self.anchors[closed.anchor] = (value, nodes - closed.nodes_before, _depth(value))
                top = stack[-1] if stack else None
            elif kind is yaml.MappingStartEvent or kind is yaml.SequenceStartEvent:
                if len(stack) >= limits.NESTING:
                    raise _Refused(f"nested more than {limits.NESTING} levels deep. Flatten it.")
                empty: Any = {} if kind is yaml.MappingStartEvent else []
                stack.append(_Open(empty, event.anchor, bool(event.flow_style), nodes))
                nodes += 1
                continue
            elif kind is yaml.AliasEvent:
                value, size = self._alias(event.anchor, len(stack))
                nodes += size
            else:
                continue
            if top is not None:
                _attach(top, value)
            elif value is not None:
                if documents:
                    raise _Refused("the file holds more than one YAML document. Remove the `---` between them.")
                documents.append(value)
        return documents[0] if documents else None

    def _alias(self, name: str, depth: int) -> tuple[Any, int]:
        if name not in self.anchors:
            raise _Refused("an alias names no finished anchor. Quote text that starts with *.")
        value, size, own_depth = self.anchors[name]
        self.expanded += size + (len(value) // 100 if isinstance(value, str) else 0)
        if self.expanded > limits.ALIAS_NODES:
            raise _Refused(f"aliases expand to more than {limits.ALIAS_NODES:,} values. Write them out.")
        if depth + own_depth > limits.NESTING:
            raise _Refused(f"nested more than {limits.NESTING} levels deep. Flatten it.")
        return value, size

    @staticmethod
    def _scalar(event: Any, parent: _Open | None) -> Any:
        text: str = event.value
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            raise _Refused("YAML tags are not read. Quote text that starts with !.")
        is_key = parent is not None and parent.key is _NO_KEY and type(parent.value) is dict
        if is_key or event.style or event.tag == "tag:yaml.org,2002:str":
            return text
        if text in _WORDS:
            if not text and parent is not None and parent.flow:
                raise _Refused("a key inside { } has no value. Quote text that has a comma.")
            return _WORDS[text]
        if text[0] in "-0123456789" and (number := _NUMBER.fullmatch(text)):
            if not number.group(1):
                return int(text)
            written = WrittenFloat(text)
            written.source = text
            return written
        return text


def _attach(parent: _Open, value: Any) -> None:
    if type(parent.value) is list:
        parent.value.append(value)
    elif parent.key is _NO_KEY:
        if not isinstance(value, str):
            raise _Refused("a key must be text. Quote a value that starts with { or [.")
        if value in parent.value:
            raise _Refused(f"{key_name(value)} is given twice. Keep one.")
        parent.key = value
    else:
        if parent.key == "<<" and isinstance(value, dict | list):
            parent.merged = value
        else:
            parent.value[parent.key] = value
        parent.key = _NO_KEY


def _merge(inherited: Any, own: dict[str, Any]) -> dict[str, Any]:
    result: dict[str, Any] = {}
    for mapping in reversed(inherited) if isinstance(inherited, list) else [inherited]:
        if not isinstance(mapping, dict):
            raise _Refused("`<<` merges only mappings.")
        result.update(mapping)
    return result | own


def _depth(value: Any) -> int:
    children = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
    return 0 if children is None else 1 + max(map(_depth, children), default=0)


def key_name(key: object) -> str:
    """How a message names a key. One that reads like stray text is not repeated, since it may be personal."""
    return f"`{key}`" if re.fullmatch(r"[a-z_$][A-Za-z0-9_-]{0,39}", str(key)) else "a key"


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


def _represent_text(dumper: _Dumper, text: str) -> yaml.Node:
    bare = _SAFE_PLAIN.fullmatch(text) and text.lower() not in _YAML_1_1_WORDS
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, style=None if bare else '"')


def _represent_list(dumper: _Dumper, items: list[Any]) -> yaml.Node:
    short = all(not isinstance(item, dict | list) for item in items) and len(str(items)) < 80
    return dumper.represent_sequence("tag:yaml.org,2002:seq", items, flow_style=short or dumper.default_flow_style)


_Dumper.add_representer(str, _represent_text)
_Dumper.add_representer(list, _represent_list)
_Dumper.add_representer(WrittenFloat, lambda dumper, number: dumper.represent_float(number))


def dump(value: Any, flow: bool = False) -> str:
    """YAML that this module and any other reader load back equal. Lines are never wrapped."""
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=2**30, default_flow_style=flow)
