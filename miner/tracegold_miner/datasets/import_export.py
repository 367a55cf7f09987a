"""`import` and `export`: a labelled set as cases, and cases as JSON Lines or CSV that `import` reads back."""

from __future__ import annotations

import copy
import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, get_args

from tracegold.cases import Case, InvalidCase, Status, fields_of, labels_in, near_miss, parse_case, path_of_field
from tracegold.config import SuiteConfig
from tracegold.dataset_file import NO_REASON, existing_cases
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.router import ToolMap
from tracegold.util import files
from tracegold.util.text import slug
from tracegold.util.validation import label_text
from tracegold.util.values import KeyPath, as_text, plain, set_at
from tracegold_miner.datasets.check import for_case, identity, personal_data, split_metadata
from tracegold_miner.datasets.import_formats import read_rows
from tracegold_miner.datasets.writer import DatasetWriter
from tracegold_miner.drafts.store import Drafts
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sources.cells import (
    NOTHING,
    BadRow,
    messages_in,
    read_list,
    structured,
    unquoted,
    usable_message,
    wrapped_text,
)
from tracegold_miner.sources.columns import USUAL_NAMES, find_column, key_of, shown_names
from tracegold_miner.sources.settings import FileSource

_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@\uff1d\uff0b\uff0d\uff20])")


def _escape_formula(text: str) -> str:
    """Put a quote before a cell that a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def _unescape_formula(value: Any) -> Any:
    return value[1:] if isinstance(value, str) and value.startswith("'") and _FORMULA.match(value) else value


_PARTS = {
    **dict.fromkeys(("inputs", "input"), "inputs"),
    **dict.fromkeys(("expectedoutput", "expected"), "expected_output"),
    "metadata": "metadata",
}
"""Columns that may hold a mapping, and the part of a case that it is."""
_TEXT = f"text {USUAL_NAMES['message']} sentence description report"
_LABEL = f"{USUAL_NAMES['label']} class intent intents category route expected_intent expected_intents expected_label"
_OTHER_NAMES = {
    "name": "case case_name",
    "slices": "tags",
    "skip": "skip_reason eval_skip_reason eval_skip",
    "note": "notes comment comments",
    "categories": "expected_categories",
    "agent": "expected_agent",
    "tools": "expected_tools",
}
_LISTS = {
    *("categories", "context", "slices", "requires"),
    *("tools", "forbidden_tools", "allowed_tools", "allowed_writes", "needs_approval"),
}
_TEXTS = {"message", "text", "name", "tier", "agent", "rubric", "terminal", "principal", "note", "order", "verdict"}
_ONLY_IN_ITS_PART = {"state", "history", "order", "memory", "origin", "common", "verdict", "extra", "inputs.tools"}
"""A team's own column of such a name most likely means something else."""
_FLAGS = {**dict.fromkeys(("true", "yes", "y", "1", "x"), True), **dict.fromkeys(("false", "no", "n", "0"), False)}
_UNNAMED = "?"
Cells = dict[tuple[str, ...], Any]
"""A row's values, by column, or by part and key."""


def _is_empty(value: Any) -> bool:
    return value is None or value == {} or (isinstance(value, str) and not value.strip())


class ColumnMapper:
    def __init__(self, project: Project, suite: str, mapping: Mapping[str, str]) -> None:
        self._suite, self._tool_map = project.suite(suite), ToolMap(project.config.routing)
        self._fields = {**fields_of(self._suite), "note": ("metadata", "note")}
        self._text, self._label, *_ = self._fields.values()
        try:
            self._mapping = {
                path_of_field("metadata.note" if key == "note" else key, self._suite): (key, column)
                for key, column in mapping.items()
            }
        except ValueError as error:
            raise InputError(f"--map: {error}") from None
        self._names = {path: f"{name} {_OTHER_NAMES.get(name, '')}" for name, path in self._fields.items()}
        self._names[self._text] = _TEXT
        self._has_one_label = self._suite.kind == "routing" or len(self._suite.dimensions) == 1
        self._names[self._label] += f" {_LABEL} expected_output" if self._has_one_label else " expected_output"
        usual = (name for names in self._names.values() for name in names.split())
        self.headings = frozenset(
            map(key_of, (*usual, *(part for each in mapping.values() for part in (each, each.split(".")[0]))))
        )
        self.unseen = dict(mapping)
        self.unused = Counter[str]()
        """For each column that has no place in a case, the rows in which it holds something."""

    def case(self, row: Any) -> dict[str, Any] | None:
        """Return None for a row that only says what was passed over. Raises BadRow."""
        if not isinstance(row, dict):
            raise row if isinstance(row, BadRow) else BadRow("the row is not a mapping")
        row = {str(key): _unescape_formula(value) for key, value in row.items()}
        self.unused.update(row.pop("$unused", ()))
        if not row:
            return None
        cells, case = dict(_cells(row)), dict[str, Any](inputs={}, expected_output={}, metadata={})
        values = self._mapped(row, cells)
        for path in (path for path in self._names if path not in values):
            if (column := self._usual_column(path, cells)) is not None:
                values[path] = cells.pop(column)
        self._only_candidates(values, cells)
        if self._text not in values and values.keys().isdisjoint({("inputs", "turns"), ("inputs", "history")}):
            there = ", ".join(shown_names(row)) or "no headings"
            raise BadRow(f"no column holds the {self._text[1]}. Use --map {self._text[1]}=COLUMN; there are {there}")
        for path, value in (*self._left_over(cells), *values.items()):
            if (read := self._read(path, value)) is not None:
                set_at(case, path, read)
        if not case["inputs"].keys() & {self._text[1], "turns", "history"}:
            usable_message(None)
        labels = case["expected_output"]
        for name, dimension in self._suite.dimensions.items():
            # Where a question is not asked, a sheet has anything in its cell, such as "not relevant".
            if name in labels and not dimension.applies(labels) and labels[name] not in dimension.labels:
                del labels[name]
        return case

    def _mapped(self, row: Mapping[str, Any], cells: Cells) -> dict[KeyPath, Any]:
        """Take the mapped columns out of `cells`. One may be named by its path, or by its key inside a part."""
        values: dict[KeyPath, Any] = {}
        taken: set[tuple[str, ...]] = set()
        for path, (target, name) in self._mapping.items():
            name = name.removeprefix("vars.")
            column = find_column(list(row), name)
            inner = next((each for each in cells if len(each) == 2 and key_of(each[1]) == key_of(name)), None)
            if column and ((column.name,) in cells or column.path):
                values[path] = column.read(list(row.values()))
                taken |= {(column.name,), (_PARTS.get(key_of(column.name), ""), *column.path[:1])}
            elif inner:
                values[path] = cells[inner]
                taken.add(inner)
            elif not column:
                continue  # a column that is a whole part is left to the usual names
            self.unseen.pop(target, None)
        for each in taken:
            cells.pop(each, None)
        return values

    def _usual_column(self, path: KeyPath, cells: Cells) -> tuple[str, ...] | None:
        """Return the column with a usual name for this field. Of several, prefer one that is not empty."""
        own: list[tuple[str, ...]] = [each for each in cells if each[0] == path[0] and len(each) == 2]
        if self._names[path].split()[0] not in _ONLY_IN_ITS_PART:
            own += [each for each in cells if len(each) == 1]
        names = [str(path[-1]), *self._names[path].split()]
        fitting = [each for name in map(key_of, names) for each in own if key_of(each[-1]) == name]
        if path == self._label and self._suite.kind == "agent":  # an expected answer is no list of tools
            fitting = [
                each
                for each in fitting
                if len(each) == 2 or key_of(each[0]) not in _PARTS or isinstance(structured(cells[each]), list)
            ]
        return min(fitting, key=lambda each: _is_empty(cells[each]), default=None)

    def _only_candidates(self, values: dict[KeyPath, Any], cells: Cells) -> None:
        """In a schema of the user's own, the only input is the text, and the only expected value is the label."""
        if self._suite.kind == "routing" and self._label not in values and ("expected_output", "tools") in cells:
            tools = labels_in({"tools": cells.pop(("expected_output", "tools"))})
            values[self._label] = sorted(self._tool_map.implied(tools or ()))
        for path in (self._text, *[self._label] * self._has_one_label):
            own = [
                each for each, value in cells.items() if each[0] == path[0] and len(each) == 2 and not _is_empty(value)
            ]
            has_other = path == self._text and ("inputs", "turns") in values
            if path not in values and not has_other and len(own) == 1 and own[0][1] != "turns":
                values[path] = cells.pop(own[0])

    def _left_over(self, cells: Cells) -> Iterator[tuple[KeyPath, Any]]:
        for (*part, key), value in ((column, value) for column, value in cells.items() if not _is_empty(value)):
            if part == ["metadata"] and not near_miss(key):
                yield ("metadata", key), value
            elif part == ["inputs"] and "extra" in self._fields:
                yield ("inputs", "extra", key), value
            elif key_of(key) not in map(key_of, _OTHER_NAMES["skip"].split()):
                self.unused[".".join([*part, *(shown_names([key]) or ["a column"])])] += 1

    def _read(self, path: KeyPath, value: Any) -> Any:
        """Return a cell as its field wants it, or None to leave the field out."""
        if _is_empty(value):
            return None
        key, written = str(path[-1]), value.strip() if isinstance(value, str) else value
        text = _as_text(written)
        if path == self._text:
            is_chat = isinstance(text, str) and text[:1] in "[{" and messages_in(text)
            if any(message.role != "user" for message in (messages_in(text) if is_chat or type(text) is list else ())):
                self.unused["messages that are not the user's"] += 1
            return usable_message(text if isinstance(text, str) and not is_chat else _said(text))
        if path[0] == "expected_output" and key in self._suite.dimensions:
            return _label(
                text[0] if isinstance(text, list) and len(text) == 1 else text, self._suite.dimensions[key].labels
            )
        if path not in self._names:
            return plain(written)
        if key in _LISTS:
            return [plain(_as_text(each)) for each in read_list(written)]
        flag = _FLAGS.get(str(text).lower())
        if key == "skip":
            return NO_REASON if flag else None if flag is False else plain(text)
        if key == "grounded" and flag is not None:
            return flag
        if key == "semantic" or (key == "status" and str(text).lower() not in get_args(Status)):
            self.unused[key] += flag is None or key == "status"
            return True if flag and key == "semantic" else None
        if key in _TEXTS or key == "status":
            return str(text).lower() if key == "status" else plain(text)
        return None if written == [] else plain(structured(written))


def _cells(row: Mapping[str, Any]) -> Iterator[tuple[tuple[str, ...], Any]]:
    for name, value in row.items():
        part = _PARTS.get(key_of(name))
        inner = structured(value) if part else None
        if part and isinstance(inner, dict) and not (part == "inputs" and inner.keys() & {"role", "messages"}):
            yield from (((part, str(key)), item) for key, item in inner.items())
        elif key_of(name) == "status" and value == "ARCHIVED":  # Langfuse's word for an item that is not run
            yield ("skip",), "it was archived"
        else:
            yield (name,), unquoted(value) if part else value


def _as_text(value: Any) -> Any:
    if type(value) is float:
        return str(int(value) if value.is_integer() else value)
    return label_text(value) if isinstance(value, str | int | float | list | dict) else plain(value)


def _said(value: Any) -> str:
    """Return the user's words in chat messages, or in a wrapper."""
    asked = [message.text for message in messages_in(value) if message.role == "user"]
    if len(asked) > 1:
        raise BadRow("its input is a conversation of several turns. Map the one to test with --map")
    if said := (asked[0] if asked else wrapped_text(value)):
        return said
    raise BadRow("its input has several values. Say which is the text, as in --map text=inputs.KEY")


def _label(written: Any, labels: Sequence[str]) -> Any:
    """Find the label that matches, ignoring case and the spaces, hyphens or underscores between words."""

    def loosely(text: Any) -> str:
        return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)", "", str(text).strip().casefold())

    fitting = [label for label in labels if loosely(label) == loosely(written)]
    label = fitting[0] if written not in labels and len(fitting) == 1 else written
    return label if label in labels or str(label) not in NOTHING else None


@dataclass
class Imported:
    added: int = 0
    sanitised: int = 0
    duplicates: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """Duplicates whose labels differ. The first one stands."""
    invalid: list[str] = field(default_factory=list)
    changed_expectations: list[str] = field(default_factory=list)
    """The rows whose expectation held personal data, and so now asks for a stand-in."""
    unused: dict[str, int] = field(default_factory=dict)
    """What the file holds that a case has no place for, and in how many rows."""


def import_cases(
    project: Project, suite_name: str, path: Path, mapping: Mapping[str, str], config: FileSource, skip_invalid: bool
) -> Imported:
    """Add a file's rows, sanitised. If any row is invalid, nothing is added unless `skip_invalid` says to go on."""
    suite, result = project.suite(suite_name), Imported()
    mapper, rows = ColumnMapper(project, suite_name, mapping), list[tuple[str, Case]]()
    for record in read_rows(path, suite, config, mapper.headings):
        try:
            if (data := mapper.case(record.value)) is None:
                continue
            data["expected_output"] = data["expected_output"] or None
            case = parse_case({**data, "name": data.get("name") or _UNNAMED}, suite)
            if not case.expected_output and not case.evaluators:
                if any(each.startswith("assert.") for each in record.value.get("$unused", ())):
                    mapper.unused["whole tests, which assert nothing else"] += 1
                    continue
                raise BadRow("it has no label. If the column has another name, use --map label=COLUMN")
            rows.append((record.place, case))
        except (BadRow, InvalidCase, ValueError) as error:
            result.invalid.append(f"{record.place}: {str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}")
    for key, column in mapper.unseen.items() if rows or result.invalid else ():
        raise InputError(f"--map {key}={column}: {files.shown(path)} has no such column. Check its header.")
    if result.invalid and (not skip_invalid or not rows):
        more = f" In all, {len(result.invalid):,} rows are invalid." if len(result.invalid) > 1 else ""
        raise InputError(f"{result.invalid[0]}\nNothing was imported.{more} Fix the file, or pass --skip-invalid.")
    if not rows and (unused := ", ".join(+mapper.unused)):
        raise InputError(f"{files.shown(path)}: nothing was imported, since a case has no place for: {unused}.")
    if not rows:
        raise InputError(f"{files.shown(path)}: it holds no rows. Check the file.")
    _sanitise(Sanitiser(project), rows, suite.synthetic, result)
    with Drafts(project).locked():
        new = _without_duplicates(rows, existing_cases(project, suite_name), result)
        DatasetWriter(project).add(suite_name, new)
    result.added, result.unused = len(new), dict(+mapper.unused)
    return result


def _sanitise(sanitiser: Sanitiser, rows: list[tuple[str, Case]], synthetic: bool, result: Imported) -> None:
    for index, (place, case) in enumerate(rows):
        if index % 200 == 0 and not synthetic:
            sanitiser.warm(each.inputs for _, each in rows[index : index + 200])
        if any(sanitiser.find_unreplaced(case.name, names=not synthetic and " " in case.name)):
            case.name = _UNNAMED
        if personal_data(sanitiser, case, synthetic):
            allowing = for_case(sanitiser, case, synthetic=False)
            own, rest = split_metadata(case.metadata)
            if clean := allowing.replace_until_clean(
                allowing.clean([case.inputs, case.expected_output, case.evaluators, rest])
            ):
                if clean[1:3] != [case.expected_output, case.evaluators]:
                    result.changed_expectations.append(place)
                case.inputs, case.expected_output, case.evaluators, rest = clean
                origin = {"origin": own["origin"] | rest["origin"]} if "origin" in own else {}
                case.metadata = own | rest | origin
            if not clean or personal_data(sanitiser, case, synthetic):
                raise InputError(f"{place}: its personal data could not be replaced. Reword the row, or remove it.")
            result.sanitised += 1


def _without_duplicates(rows: list[tuple[str, Case]], existing: list[Case], result: Imported) -> list[dict[str, Any]]:
    seen = {identity(case.inputs): (f"the dataset's line {case.line}", case) for case in existing}
    names, new = {case.name for case in existing}, []
    for place, case in rows:
        key = identity(case.inputs)
        first_place, first = seen.setdefault(key, (place, case))
        if first is not case:
            repeats = result.duplicates if first.expected_output == case.expected_output else result.conflicts
            repeats.append(f"{place} repeats {first_place}")
            continue
        name = case.name
        if name == _UNNAMED:
            stem = (
                slug(" ".join(labels_in(case.expected_output) or ()), 40) or "imported"
            )  # `check` takes `case-…` for a reference
            name = f"{stem}-{key[:8]}"
        elif name in names:
            name = f"{name}-{key[:8]}"
        names.add(name)
        new.append({**case.written(), "name": name})
    return new


_OWN_COLUMNS = ("categories", "agent", "tools", "rubric", "tier", "slices", "status", "skip")


def as_json_lines(cases: Sequence[Case]) -> bytes:
    return "".join(json.dumps(case.written(), ensure_ascii=False) + "\n" for case in cases).encode()


def as_csv(cases: Sequence[Case], suite: SuiteConfig) -> bytes:
    """Give each usual field a column, and write the rest as JSON. The byte order mark is for Excel."""
    fields = fields_of(suite)
    names = [next(iter(fields)), *suite.dimensions, *(name for name in _OWN_COLUMNS if name in fields)]
    rows: list[dict[str, Any]] = []
    for case in cases:
        rest = copy.deepcopy(case.written())
        own = {name: rest.get(str(fields[name][0]), {}).pop(fields[name][1], None) for name in names}
        rows.append({key: value for key, value in {"name": None, **own, **rest}.items() if value not in (None, {})})
    order = ["name", *names, "inputs", "expected_output", "metadata", "evaluators"]
    used = {key for row in rows for key in row} or order[:3]
    writer = csv.DictWriter(text := io.StringIO(), [name for name in order if name in used], quoting=csv.QUOTE_ALL)
    writer.writerow({name: _escape_formula(name) for name in writer.fieldnames})
    writer.writerows({key: _escape_formula(as_text(value)) for key, value in row.items()} for row in rows)
    return text.getvalue().encode("utf-8-sig")
