"""Edits a dataset's text so that every other line, and every comment, stays as it was.

Each edit is made at the parser's marks, and then the text is loaded again and compared with what was intended.
"""

from __future__ import annotations

import bisect
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import yaml

from tracegold.dataset_file import Form
from tracegold.errors import InputError
from tracegold.util import yaml_io
from tracegold.util.validation import spelled

Edit = tuple[int, int, str]
"""The text from one offset to another, and what takes its place."""
_COMMENT = re.compile(r"#[^\r\n]*")
_LINE_BREAK = re.compile("\r\n|[\n\r\x85\u2028\u2029]")


class YamlText:
    """A text in which the parser's marks can be found."""

    def __init__(self, text: str) -> None:
        self.text = text
        self._starts = [0, *(found.end() for found in _LINE_BREAK.finditer(text))]
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def _changes(self, node: Any, old: Any, new: Any, key: Any = None) -> Iterator[Edit]:
        """Yield the edits that turn `node`, which stands under `key` and holds `old`, into `new`."""
        if old == new:
            return
        if isinstance(node, yaml.MappingNode) and isinstance(new, dict) and any(k.value in new for k, _ in node.value):
            yield from self._mapping_changes(node, old, new)
        elif isinstance(node, yaml.SequenceNode) and isinstance(new, list) and len(new) == len(old):
            for item, before, after in zip(node.value, old, new, strict=True):
                yield from self._changes(item, before, after)
        elif key is None:
            yield from self._replacing(self._at(node.start_mark), self._end(node), _inline(new), node)
        else:
            yield from self._replacing(self._at(key.end_mark), self._end(node), f": {_inline(new)}", node)

    def _mapping_changes(self, node: Any, old: dict[str, Any], new: dict[str, Any]) -> Iterator[Edit]:
        pairs = node.value
        kept = [index for index, (key, _) in enumerate(pairs) if key.value in new or key.value == "<<"]
        if kept[0]:
            start, end = (self._at(pairs[index][0].start_mark) for index in (0, kept[0]))
            yield from self._replacing(start, end, "", node)
        for index, (key, value) in enumerate(pairs):
            if key.value in new:
                yield from self._changes(value, old[key.value], new[key.value], key)
            elif index > kept[0] and index not in kept:
                yield from self._replacing(self._end(pairs[index - 1][1]), self._end(value), "", node)
        written = {key.value for key, _ in pairs}
        added = [
            f"{_inline(key)}: {_inline(value)}"
            for key, value in new.items()
            if key not in written and (key not in old or old[key] != value)
        ]
        if added and node.flow_style:
            end = self._end(pairs[-1][1])
            yield end, end, "".join(f", {each}" for each in added)
        elif added:
            end, indent = self._after(node), " " * pairs[0][0].start_mark.column
            yield end, end, self._line_end(end) + "".join(f"{indent}{each}{self._newline}" for each in added)

    def _replacing(self, start: int, end: int, text: str, node: Any) -> Iterator[Edit]:
        """Yield one edit. The comments in what it replaces go on lines of their own, above it."""
        comments = [each[0] for each in self._comments_between(start, end, node)]
        if comments:
            top = self.text.rfind("\n", 0, start) + 1
            indent = re.split(r"\S", self.text[top : start + 1])[0].rstrip("\r\n")
            yield top, top, "".join(f"{indent}{each}{self._newline}" for each in comments)
        yield start, end, text

    def _comments_between(self, start: int, end: int, node: Any) -> Iterator[re.Match[str]]:
        """Yield the comments in a stretch of text. A # inside one of `node`'s scalars starts none."""
        for scalar in _scalars(node) if "#" in self.text[start:end] else ():
            if start <= self._at(scalar.start_mark) < end:
                yield from _COMMENT.finditer(self.text, start, self._at(scalar.start_mark))
                start = self._at(scalar.end_mark)
        yield from _COMMENT.finditer(self.text, start, end)

    def _end(self, node: Any) -> int:
        """Return the offset just past a node's last character."""
        while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
            node = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
        start, end = self._at(node.start_mark), self._at(node.end_mark)
        return start + len(self.text[start:end].rstrip())

    def _after(self, node: Any) -> int:
        """Return the offset of the first line below a node's own text."""
        while not isinstance(node, yaml.ScalarNode) and not node.flow_style:
            last = node.value[-1][1] if isinstance(node, yaml.MappingNode) else node.value[-1]
            if last.start_mark.line < node.start_mark.line:  # an alias, whose marks are its anchor's
                return self._line_start(node.end_mark.line + (node.end_mark.line == len(self._starts) - 1))
            node = last
        mark = node.end_mark
        return self._line_start(mark.line + 1 if mark.column else mark.line)

    def _line_end(self, position: int) -> str:
        return "" if self.text[position - 1] in "\r\n" else self._newline

    def _line_start(self, line: int) -> int:
        return self._starts[line] if line < len(self._starts) else len(self.text)

    def _line(self, line: int) -> str:
        return self.text[self._line_start(line) : self._line_start(line + 1)] if line >= 0 else ""

    def _at(self, mark: Any) -> int:
        return self._line_start(mark.line) + int(mark.column)


def _inline(value: Any) -> str:
    return yaml_io.dump([value], flow=True).strip()[1:-1]


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.ScalarNode):
        yield node
    for child in () if isinstance(node, yaml.ScalarNode) else node.value:
        for each in child if isinstance(child, tuple) else [child]:
            yield from _scalars(each)


class DatasetText(YamlText):
    """One version of a dataset file. Each edit returns the next version."""

    def __init__(self, text: str, where: str, form: Form | None = None, parsed: yaml_io.Document | None = None) -> None:
        super().__init__(text)
        self.where, self._form = where, form or Form()
        self._document = parsed or yaml_io.load(text, where)
        self._key = self._form.list_key(self._document)
        self._rows: list[Any] = self._document.data[self._key] if self._key else self._document.data

    @cached_property
    def cases(self) -> list[Any]:
        """Each row in pydantic-evals' form, and not validated."""
        return list(map(self._form.to_case, self._rows))

    @cached_property
    def names(self) -> list[str]:
        return [str(spelled(case.get("name"))) if isinstance(case, dict) else "" for case in self.cases]

    @property
    def settings(self) -> dict[str, Any]:
        """The file's top-level keys, other than its list of cases."""
        return {key: value for key, value in self._document.data.items() if key != self._key} if self._key else {}

    def with_settings(self, settings: dict[str, Any]) -> DatasetText:
        if settings == self.settings:
            return self
        intended = {**settings, self._key: self._rows}
        return self._apply(self._changes(self._document.root, self._document.data, intended), self._rows, settings)

    def comments(self) -> list[tuple[str | None, str]]:
        """Return each comment, after the name of the case that it is in or above. Below the last, that is None."""
        ends = [self._after(node) for node in self._list_nodes()[1].value]
        names = [*self.names, None]
        found = self._comments_between(0, len(self.text), self._document.root)
        return [(names[bisect.bisect(ends, each.start())], each[0]) for each in found]

    def with_comments(self, comments: Iterable[tuple[str | None, str]]) -> DatasetText:
        """Put each comment above the case that it names, or at the end if there is no such case."""
        blocks: dict[int, str] = {}
        for name, comment in comments:
            dash = self._dash_line(self.names.index(name)) if name in self.names else -1
            at = self._starts[dash] if dash >= 0 else len(self.text)
            blocks[at] = blocks.get(at, self._line_end(at) if at else "") + comment + self._newline
        return self._apply([(at, at, block) for at, block in blocks.items()], self._rows)

    def insert(self, new: Sequence[dict[str, Any]]) -> DatasetText:
        """Add cases, each where its name sorts, so that two branches seldom touch the same lines.

        A file in a team's own form has an order of its own, so there they go at the end.
        """
        if self._form.is_own:
            return self._insert({len(self._rows): [self._form.to_row(case, None, self._rows) for case in new]})
        groups: dict[int, list[dict[str, Any]]] = {}
        for case in sorted(new, key=lambda case: case["name"]):
            groups.setdefault(bisect.bisect(self.names, case["name"]), []).append(case)
        if len(new) == 1 and (edited := self._insert_locally(next(iter(groups)), new[0])):
            return edited
        return self._insert(groups)

    def _insert_locally(self, index: int, case: dict[str, Any]) -> DatasetText | None:
        """Edit and check only the neighbouring cases, so that accepting a draft is quick even in a long file."""
        first, stop = max(index - 1, 0), min(index + 1, len(self.cases))
        if not self.cases or (top := self._dash_line(first)) < 0:
            return None
        while index == 0 and self._line(top - 1).lstrip().startswith("#"):
            top -= 1
        start = self._starts[top]
        end = self._starts[self._dash_line(stop)] if stop < len(self.cases) else len(self.text)
        heading = f"cases:{self._newline}"
        try:
            part = DatasetText(heading + self.text[start:end], self.where)
            edited = part._insert({index - first: [case]})
        except InputError:  # an alias that reaches out of this part, most likely
            return None
        if part.cases != self.cases[first:stop]:
            return None
        lines, added = self._document.item_lines["cases"], len(edited._starts) - len(part._starts)
        own = [line + top - 1 for line in edited._document.item_lines["cases"]]
        text = self.text[:start] + edited.text.removeprefix(heading) + self.text[end:]
        data = {**self._document.data, "cases": [*self.cases[:first], *edited.cases, *self.cases[stop:]]}
        item_lines = {"cases": [*lines[:first], *own, *(line + added for line in lines[stop:])]}
        return DatasetText(text, self.where, parsed=yaml_io.Document(self.where, text, data, item_lines))

    def _insert(self, groups: dict[int, list[dict[str, Any]]]) -> DatasetText:
        intended = list(self._rows)
        for index in sorted(groups, reverse=True):
            intended[index:index] = groups[index]
        return self._apply([self._insertion(index, cases) for index, cases in groups.items()], intended)

    def remove(self, names: Collection[str]) -> DatasetText:
        """Take cases out. A comment above one stays, since it may head those that follow."""
        gone = {index for index, name in enumerate(self.names) if name in names}
        intended = [row for index, row in enumerate(self._rows) if index not in gone]
        key, rows = self._list_nodes()
        if rows.flow_style:
            whole = yaml_io.dump(intended, flow=True).rstrip()
            return self._apply(
                self._replacing(self._at(rows.start_mark), self._at(rows.end_mark), whole, rows), intended
            )
        edits = [(self._starts[self._dash_line(index)], self._after(rows.value[index]), "") for index in gone]
        if not intended:
            at = self.text.index(":", self._at(key.end_mark)) + 1 if key else len(self.text)
            edits.append((at, at, " []" if key else f"[]{self._newline}"))
        return self._apply(edits, intended)

    def replace(self, changed: Mapping[str, dict[str, Any]]) -> DatasetText:
        """Give the named cases new contents. Only the values that differ are rewritten."""
        intended, edits = list(self._rows), set[Edit]()
        nodes = self._list_nodes()[1].value
        for index, name in enumerate(self.names):
            if name in changed:
                intended[index] = self._form.to_row(changed[name], self._rows[index], self._rows)
                edits.update(self._changes(nodes[index], self._rows[index], intended[index]))
        return self._apply(edits, intended)

    def _insertion(self, index: int, new: list[dict[str, Any]]) -> Edit:
        if index < len(self.cases) and (dash := self._dash_line(index)) >= 0:
            indent = self.text.index("-", self._starts[dash]) - self._starts[dash]
            while self._line(dash - 1).startswith(" " * indent + "#"):  # a comment stays with the case below it
                dash -= 1
            return self._starts[dash], self._starts[dash], self._block(new, indent)
        key, cases = self._list_nodes()
        if not cases.flow_style:
            dash = self._starts[self._dash_line(index - 1)]
            end = self._after(cases.value[-1])
            return end, end, self._line_end(end) + self._block(new, self.text.index("-", dash) - dash)
        if not cases.value and key is None:
            return self._at(cases.start_mark), self._at(cases.end_mark), self._block(new, 0).rstrip()
        if not cases.value and not self._document.root.flow_style:
            colon, end = self.text.index(":", self._at(key.end_mark)) + 1, self._after(cases)
            rest_of_line = self.text[self._at(cases.end_mark) : end] + self._line_end(end)
            return colon, end, rest_of_line + self._block(new, key.start_mark.column)
        items = ", ".join(yaml_io.dump(case, flow=True).rstrip() for case in new)
        if index < len(self.cases):
            at = self._at(cases.value[index].start_mark)
            return at, at, f"{items}, "
        at = self._at(cases.value[-1].end_mark) if cases.value else self._at(cases.start_mark) + 1
        return at, at, f", {items}" if cases.value else items

    def _apply(self, edits: Iterable[Edit], intended: list[Any], settings: dict[str, Any] | None = None) -> DatasetText:
        pieces, done = [], 0
        for start, end, replacement in sorted(edits):
            pieces += [self.text[done:start], replacement]
            done = end
        try:
            edited = DatasetText("".join([*pieces, self.text[done:]]), self.where, self._form)
        except InputError:
            raise self._unsafe() from None
        if (edited._rows, edited.settings) != (intended, self.settings if settings is None else settings):
            raise self._unsafe()
        return edited

    def _unsafe(self) -> InputError:
        return InputError(
            f"{self.where}: this edit would change other cases too, so nothing was written. "
            "Write out the YAML aliases that the case shares, and try again."
        )

    def _list_nodes(self) -> tuple[Any, Any]:
        """Return the nodes of the list's key, if it has one, and of the list."""
        root = self._document.root
        return next(pair for pair in root.value if pair[0].value == self._key) if self._key else (None, root)

    def _dash_line(self, index: int) -> int:
        """Return the line, from 0, of the dash that starts a case; -1 in a [flow] list."""
        lines = self._document.item_lines.get(self._key)
        if not lines:
            raise self._unsafe()
        line = lines[index] - 1
        if self._line(line).lstrip().startswith("- "):
            return line
        line -= 1
        while line > 0 and self._line(line).strip()[:1] in ("", "#"):
            line -= 1
        return line if re.match(r"\s*-\s*(#|$)", self._line(line)) else -1

    def _block(self, cases: list[dict[str, Any]], indent: int) -> str:
        lines = yaml_io.dump(cases).split("\n")[:-1]
        return "".join(" " * indent + line + self._newline for line in lines)
