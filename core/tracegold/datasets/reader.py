"""Reading a dataset file, strictly."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tracegold.config.suites import SuiteConfig
from tracegold.datasets.cases import Case, InvalidCase, parse_case
from tracegold.errors import suggest
from tracegold.project import Project
from tracegold.util import files, yaml_io

_TOP_KEYS = ("name", "cases", "evaluators", "report_evaluators", "$schema")


@dataclass
class DatasetFile:
    name: str
    cases: list[Case]
    evaluators: list[Any]
    report_evaluators: list[Any]
    document: yaml_io.Document


def read_dataset(project: Project, suite: str) -> DatasetFile:
    path = project.dataset_path(suite)
    if not path.exists():
        problem = f"{files.shown(path)} does not exist. Fix the path, or create it with `cases: []`."
        raise project.error(("suites", suite, "dataset"), problem)
    return parse_dataset(files.read_text(path), path, project.suite(suite))


def existing_cases(project: Project, suite: str) -> list[Case]:
    """Return a suite's cases, or an empty list if its file does not exist yet."""
    return read_dataset(project, suite).cases if project.dataset_path(suite).exists() else []


def parse_dataset(text: str, path: Path, suite: SuiteConfig) -> DatasetFile:
    document = yaml_io.load(text, files.shown(path))
    data = check_outline(document)
    cases: dict[str, Case] = {}
    lines = document.item_lines.get("cases") or [1] * len(data["cases"])
    for index, (raw, line) in enumerate(zip(data["cases"], lines, strict=True)):
        try:
            case = parse_case(raw, suite)
        except InvalidCase as error:
            raise document.error(("cases", index, *error.path), str(error)) from None
        if case.name in cases:
            problem = f"the case on line {cases[case.name].line} has the same name. Rename one."
            raise document.error(("cases", index), problem)
        case.line = line
        cases[case.name] = case
    name = str(data.get("name") or path.stem)
    evaluators, report_evaluators = data.get("evaluators") or [], data.get("report_evaluators") or []
    return DatasetFile(name, list(cases.values()), evaluators, report_evaluators, document)


def check_outline(document: yaml_io.Document) -> dict[str, Any]:
    """Return the file's top-level mapping. Raises unless it has only pydantic-evals' keys and a list of cases."""
    data = document.data
    if not isinstance(data, dict):
        raise document.error((), "a dataset is a mapping with `name` and `cases`. For an empty one, write `cases: []`.")
    for key in data:
        if key not in _TOP_KEYS:
            raise document.error((key,), f"{yaml_io.key_name(key)} is not known here. {suggest(key, _TOP_KEYS)}")
    if not isinstance(data.get("cases"), list):
        raise document.error(("cases",), "`cases` should be a list. For an empty one, write `cases: []`.")
    for key in ("evaluators", "report_evaluators"):
        if not isinstance(data.get(key) or [], list):
            raise document.error((key,), f"`{key}` should be a list.")
    return data
