"""Reads a dataset file strictly, whether its cases have pydantic-evals' keys or a team's own."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracegold.cases import Case, InvalidCase, fields_of, main_text, near_miss, parse_case, path_of_field
from tracegold.config import SuiteConfig
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.util import files, yaml_io
from tracegold.util.text import slug
from tracegold.util.values import KeyPath, digest, set_at, value_at

_TOP_KEYS = ("name", "cases", "evaluators", "report_evaluators", "$schema")
_ABSENT = object()
NO_REASON = "no reason was given"


class Form:
    """pydantic-evals' form, in which a row of the file is a case as it is."""

    is_own = False

    def list_key(self, document: yaml_io.Document) -> str:
        """Return the top-level key that holds the rows, or "" if the file is a list. Raises for any other outline."""
        data = document.data
        if not isinstance(data, dict):
            advice = "For an empty one, write `cases: []`. For a file in your own form, give the suite a `map`."
            raise document.error((), f"a dataset is a mapping with `name` and `cases`. {advice}")
        for key in data:
            if key not in _TOP_KEYS:
                raise document.error((key,), f"{yaml_io.key_name(key)} is not known here. {suggest(key, _TOP_KEYS)}")
        if not isinstance(data.get("cases"), list):
            raise document.error(("cases",), "`cases` should be a list. For an empty one, write `cases: []`.")
        for key in ("evaluators", "report_evaluators"):
            if not isinstance(data.get(key) or [], list):
                raise document.error((key,), f"`{key}` should be a list.")
        return "cases"

    def empty(self, name: str) -> Any:
        return {"name": name, "cases": []}

    def to_case(self, row: Any) -> Any:
        return row

    def to_row(self, case: dict[str, Any], old: Any, others: Sequence[Any]) -> Any:
        """Return the row for a case, in place of the row `old` if there is one, and written as the `others` are."""
        return case

    def place(self, path: KeyPath) -> KeyPath:
        """Return where a row holds what a case has at `path`."""
        return path


class OwnForm(Form):
    """A suite's `map`. A field that it leaves out has its own name, and a row's other keys are metadata.

    Such a field may also be where a case has it, as `tier` is under `metadata`.
    """

    is_own = True

    def __init__(self, suite: SuiteConfig, mapping: Mapping[str, str]) -> None:
        self._list_key = mapping.get("cases")
        named = {path_of_field(key, suite): tuple(name.split(".")) for key, name in mapping.items() if key != "cases"}
        taken = {place[0] for place in named.values()}
        usual = {path: (name,) for name, path in fields_of(suite).items() if name not in taken}
        self._places: dict[KeyPath, KeyPath] = {**usual, **named}
        self._named = named
        self._known = taken | fields_of(suite).keys()

    def list_key(self, document: yaml_io.Document) -> str:
        data = document.data
        if isinstance(data, list):
            return ""
        lists = [key for key, value in data.items() if isinstance(value, list)] if isinstance(data, dict) else []
        of_rows = [key for key in lists if all(isinstance(row, dict) for row in data[key])]
        fitting = [key for key in lists if key == self._list_key] if self._list_key else of_rows
        if len(fitting) != 1:
            raise document.error((), "no single top-level list holds the cases. Name its key as `cases` in `map`.")
        return str(fitting[0])

    def empty(self, name: str) -> Any:
        return {self._list_key or "cases": []}

    def to_case(self, row: Any) -> Any:
        if not isinstance(row, dict):
            return row
        case: dict[str, Any] = {"inputs": {}, "metadata": {}}
        for path in self._places:
            value = value_at(row, self._place_among([row], path), _ABSENT)
            if value is not _ABSENT and (value is not None or path[0] == "expected_output"):
                set_at(case, path, dict(value) if isinstance(value, dict) else value)
        metadata = case["metadata"]
        others = {key: value for key, value in row.items() if key not in self._known}
        if isinstance(nested := row.get("metadata"), dict):
            others.pop("metadata", None)
            others |= {key: value for key, value in nested.items() if ("metadata", key) not in self._named.values()}
        eval_skip = others.pop("eval_skip", None)
        metadata |= {key: value for key, value in others.items() if not near_miss(key)}
        if skip := metadata.pop("skip", None) or eval_skip:
            metadata["skip"] = NO_REASON if skip is True else skip
        case.setdefault("name", f"{slug(main_text(case['inputs']), 30)}-{digest(case['inputs'], length=6)}")
        return case

    def _place_among(self, rows: Sequence[Any], path: KeyPath) -> KeyPath:
        """Return where these rows keep a field: where the map says, by its own name, or else where a case has it."""
        place = self.place(path)
        if path in self._named or path in self._named.values():
            return place
        if any(value_at(row, place, _ABSENT) is not _ABSENT for row in rows):
            return place
        return path if any(isinstance(value_at(row, path[:-1]), dict) for row in rows) else place

    def _values(self, case: Mapping[str, Any]) -> Iterator[tuple[KeyPath, Any]]:
        paths = [*self._places, *(("metadata", key) for key in case.get("metadata") or ())]
        for path in dict.fromkeys(paths):
            if (value := value_at(case, path, _ABSENT)) is not _ABSENT:
                is_extra = path == ("inputs", "extra")
                left = {key: it for key, it in value.items() if (*path, key) not in self._places} if is_extra else value
                yield from [(path, left)] if left or not is_extra else []

    def to_row(self, case: dict[str, Any], old: Any, others: Sequence[Any]) -> Any:
        row, before = (copy.deepcopy(old), dict(self._values(self.to_case(old)))) if old else ({}, {})
        now = dict(self._values(case))
        models = [old] if old else others[:50]
        for place in (self._place_among(models, path) for path in before.keys() - now.keys()):
            value_at(row, place[:-1], {}).pop(place[-1], None)
        for path, value in ((path, value) for path, value in now.items() if before.get(path, _ABSENT) != value):
            place = self._place_among(models, path)
            usual = [value_at(each, place) for each in models]
            is_bare = any(isinstance(each, str) for each in usual) and isinstance(value, list) and len(value) == 1
            set_at(row, place, value[0] if is_bare and isinstance(value[0], str) else value)
        order = [key for each in models if isinstance(each, dict) for key in each]
        return {key: row[key] for key in (*order, *row) if key in row}

    def place(self, path: KeyPath) -> KeyPath:
        for length in (3, 2, 1):
            if path[:length] in self._places:
                return (*self._places[path[:length]], *path[length:])
        return path[1:]


@dataclass
class DatasetFile:
    name: str
    cases: list[Case]
    evaluators: list[Any]
    report_evaluators: list[Any]
    document: yaml_io.Document
    form: Form = field(default_factory=Form)
    list_key: str = "cases"

    def line(self, index: int, path: KeyPath) -> int:
        """Return the line of a value in the case at `index`."""
        return self.document.line((*filter(None, [self.list_key]), index, *self.form.place(path)))


def read_dataset(project: Project, suite: str) -> DatasetFile:
    path = project.dataset_path(suite)
    if not path.exists():
        problem = f"{files.shown(path)} does not exist. Fix the path, or create it with `cases: []`."
        raise project.error(("suites", suite, "dataset"), problem)
    return parse_dataset(files.read_text(path), path, project.suite(suite))


def existing_cases(project: Project, suite: str) -> list[Case]:
    """Return a suite's cases, or an empty list if its file does not exist yet."""
    return read_dataset(project, suite).cases if project.dataset_path(suite).exists() else []


def parse_dataset(text: str, path: Path, suite: SuiteConfig, lenient: bool = False) -> DatasetFile:
    """If `lenient`, a case that is invalid, or that repeats a name, is left out and is no error."""
    document = yaml_io.load(text, files.shown(path))
    form = checked_form(suite, document.where)
    key = form.list_key(document)
    rows = document.data[key] if key else document.data
    top = {} if form.is_own else document.data
    name = str(top.get("name") or path.stem)
    evaluators, report_evaluators = top.get("evaluators") or [], top.get("report_evaluators") or []
    dataset = DatasetFile(name, [], evaluators, report_evaluators, document, form, key)
    cases: dict[str, Case] = {}
    for index, (row, line) in enumerate(zip(rows, document.item_lines.get(key) or [1] * len(rows), strict=True)):
        try:
            case = parse_case(form.to_case(row), suite)
            if case.name in cases:
                raise InvalidCase((), f"the case on line {cases[case.name].line} has the same name. Rename one.")
        except InvalidCase as error:
            if lenient:
                continue
            raise InputError(str(error), document.where, dataset.line(index, error.path)) from None
        case.line = line
        cases[case.name] = case
    dataset.cases = list(cases.values())
    return dataset


def checked_form(suite: SuiteConfig, where: str) -> Form:
    try:
        return Form() if suite.map is None else OwnForm(suite, suite.map)
    except ValueError as error:
        raise InputError(f"its suite's `map` is wrong: {error}", where) from None
