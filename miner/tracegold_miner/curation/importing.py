"""Bringing a labelled set that already exists in as cases."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracegold.config.suites import SuiteConfig
from tracegold.datasets.cases import Case, InvalidCase, parse_case
from tracegold.datasets.reader import existing_cases
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.util import files, yaml_io
from tracegold.util.validation import label_text
from tracegold.util.values import plain
from tracegold_miner.curation.check import identity, personal_data
from tracegold_miner.curation.dataset_writer import DatasetWriter
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sources.files import formats, json_files, streams
from tracegold_miner.sources.files.config import FileSource
from tracegold_miner.sources.parsing import field_values
from tracegold_miner.sources.parsing.layout import USUAL_NAMES, find_column, key_of, shown_names
from tracegold_miner.sources.records import Record
from tracegold_miner.store.drafts import Drafts

_TEXT = f"text {USUAL_NAMES['message']} sentence description report"
_LABEL = f"{USUAL_NAMES['label']} class intent category"
_METADATA = {"name": "name case case_name", "tier": "tier", "slices": "slices tags"}


@dataclass
class Imported:
    added: int = 0
    sanitised: int = 0
    duplicates: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """Duplicates whose labels differ. The first one stands."""
    invalid: list[str] = field(default_factory=list)


def _targets(suite: SuiteConfig) -> dict[str, str]:
    """Return the fields that a column can be mapped to, with the usual column names for each."""
    if suite.kind == "routing":
        return {
            "message": _TEXT,
            "categories": f"categories {_LABEL} route",
            "agent": "agent",
            "context": "context",
            **_METADATA,
        }
    if suite.kind == "agent":
        return {
            "message": _TEXT,
            "tools": "tools expected_tools",
            "terminal": "terminal",
            "rubric": "rubric",
            **_METADATA,
        }
    only = len(suite.dimensions) == 1
    return {
        "text": _TEXT,
        **{name: f"{key_of(name)} {_LABEL if only else ''}" for name in suite.dimensions},
        **_METADATA,
    }


def _records(path: Path, config: FileSource, headings: frozenset[str]) -> Iterator[Record]:
    where = files.shown(path)
    if path.suffix.lower() not in (".yaml", ".yml"):
        with streams.open_stream(None if str(path) == "-" else path, where) as stream:
            yield from formats.records(stream, config, headings)
        return
    document = yaml_io.load(files.read_text(path), where)
    if isinstance(document.data, list):
        yield from (Record(where, document.line((index,)), row) for index, row in enumerate(document.data))
    else:
        lines = next(iter(document.item_lines.values()), [])
        rows = list(json_files.unwrapped(Record(where, 1, document.data)))
        yield from (
            (row._replace(line=line) for row, line in zip(rows, lines, strict=True))
            if len(lines) == len(rows)
            else rows
        )


class _Mapper:
    def __init__(self, suite: SuiteConfig, mapping: Mapping[str, str]) -> None:
        self._suite, self._targets = suite, _targets(suite)
        self._text = next(iter(self._targets))
        aliases = {"text": self._text, "message": self._text, "label": list(self._targets)[1]}
        self._mapping = {
            key if key in self._targets else aliases.get(key, key): column for key, column in mapping.items()
        }
        for key in self._mapping:
            if key not in self._targets and not key.startswith(("extra.", "metadata.")):
                raise InputError(
                    f"--map: a case has no `{key}`. {suggest(key, [*self._targets, 'extra.NAME', 'metadata.NAME'])}"
                )
        usual = (name for names in self._targets.values() for name in names.split())
        self.headings = frozenset(map(key_of, (*usual, *self._mapping.values())))
        self.unseen = dict(self._mapping)

    def _values(self, row: Mapping[str, Any]) -> dict[str, Any]:
        names, cells_of_row, found = [str(name) for name in row], list(row.values()), {}
        for key in {**self._targets, **self._mapping}:
            wanted = [self._mapping[key]] if key in self._mapping else self._targets[key].split()
            if column := next(filter(None, (find_column(names, name) for name in wanted)), None):
                self.unseen.pop(key, None)
                value = column.getter()(cells_of_row)
                found[key] = (
                    value.strip()
                    if isinstance(value, str)
                    else label_text(int(value) if type(value) is float and value.is_integer() else value)
                )
        if self._text not in found:
            raise field_values.BadRow(
                f"no column holds the {self._text}. "
                f"Use --map {self._text}=COLUMN; there are {', '.join(shown_names(names)) or 'no headings'}"
            )
        return found

    def case(self, row: Any) -> dict[str, Any]:
        if isinstance(row, field_values.BadRow):
            raise row
        if not isinstance(row, dict):
            raise field_values.BadRow("the row is not a mapping")
        if isinstance(row.get("inputs"), dict) and not self._mapping:  # a pydantic-evals case already
            return {key: value for key, value in row.items() if value not in (None, [])}
        every = self._values(row)
        values = {key: plain(value) for key, value in every.items() if value not in (None, "")}
        said = values.get(self._text)
        inputs: dict[str, Any] = {
            self._text: field_values.usable_message(said) if isinstance(said, str | None) else said
        }
        inputs |= {"context": field_values.read_list(values["context"])} if "context" in values else {}
        inputs |= {"extra": extra} if (extra := _under("extra.", values)) else {}
        metadata = _under("metadata.", values) | ({"tier": values["tier"]} if "tier" in values else {})
        metadata |= {"slices": field_values.read_list(values["slices"])} if "slices" in values else {}
        return {
            "name": values.get("name"),
            "inputs": inputs,
            "expected_output": self._expected(values),
            **({"metadata": metadata} if metadata else {}),
        }

    def _expected(self, values: Mapping[str, Any]) -> dict[str, Any]:
        if self._suite.kind == "classification":
            dimensions = self._suite.dimensions
            given = {name: _label(values[name], each.labels) for name, each in dimensions.items() if name in values}
            return {
                name: label
                for name, label in given.items()
                if label in dimensions[name].labels or str(label) not in field_values.NOTHING
            }
        expected = {key: values[key] for key in ("categories", "agent", "tools", "terminal", "rubric") if key in values}
        return expected | {key: field_values.read_list(values[key]) for key in ("categories", "tools") if key in values}


def _label(written: Any, labels: Sequence[str]) -> Any:
    """Find the label that matches, ignoring case and the spaces, hyphens or underscores between words."""

    def loosely(text: Any) -> str:
        return re.sub(r"(?<=[^\W\d_])[\s_-]+(?=\w)", "", str(text).strip().casefold())

    fitting = [label for label in labels if loosely(label) == loosely(written)]
    return fitting[0] if written not in labels and len(fitting) == 1 else written


def _under(prefix: str, values: Mapping[str, Any]) -> dict[str, Any]:
    return {key.removeprefix(prefix): value for key, value in values.items() if key.startswith(prefix)}


def import_cases(
    project: Project, suite_name: str, path: Path, mapping: Mapping[str, str], config: FileSource, skip_invalid: bool
) -> Imported:
    """Add a file's rows, sanitised. If any row is invalid, nothing is added unless `skip_invalid` says to go on."""
    suite, result = project.suite(suite_name), Imported()
    mapper, rows = _Mapper(suite, mapping), list[tuple[str, Case]]()
    for record in _records(path, config, mapper.headings):
        try:
            data = mapper.case(record.value)
            case = parse_case({**data, "name": data.get("name") or "?"}, suite)
            if not case.expected_output:
                raise field_values.BadRow("it has no label. If the column has another name, use --map label=COLUMN")
            rows.append((record.place, case))
        except (field_values.BadRow, InvalidCase, ValueError) as error:
            result.invalid.append(f"{record.place}: {str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}")
    for key, column in mapper.unseen.items() if rows or result.invalid else ():
        raise InputError(f"--map {key}={column}: {files.shown(path)} has no such column. Check its header.")
    if result.invalid and (not skip_invalid or not rows):
        more = f" {len(result.invalid) - 1:,} more rows are invalid." if len(result.invalid) > 1 else ""
        raise InputError(f"{result.invalid[0]}\nNothing was imported.{more} Mend the file, or pass --skip-invalid.")
    if not rows:
        raise InputError(f"{files.shown(path)}: it holds no rows. Check the file.")
    _sanitise(Sanitiser(project), rows, suite.synthetic, result)
    with Drafts(project).locked():
        new = _without_duplicates(rows, existing_cases(project, suite_name), result)
        DatasetWriter(project).add(suite_name, new)
    result.added = len(new)
    return result


def _sanitise(sanitiser: Sanitiser, rows: list[tuple[str, Case]], synthetic: bool, result: Imported) -> None:
    for index, (place, case) in enumerate(rows):
        if index % 200 == 0 and not synthetic:
            sanitiser.warm(each.inputs for _, each in rows[index : index + 200])
        if any(sanitiser.leftovers(case.name, names=not synthetic and " " in case.name)):
            case.name = "?"
        if personal_data(sanitiser, case, synthetic):
            clean = sanitiser.settled(sanitiser.clean([case.inputs, case.expected_output, case.metadata]))
            if clean is None:
                raise InputError(f"{place}: its personal data could not be replaced. Reword the row, or remove it.")
            case.inputs, case.expected_output, case.metadata = clean
            result.sanitised += 1


def _without_duplicates(rows: list[tuple[str, Case]], existing: list[Case], result: Imported) -> list[dict[str, Any]]:
    seen = {identity(case.inputs): (f"the dataset's line {case.line}", case) for case in existing}
    names, new = {case.name for case in existing}, []
    for place, case in rows:
        key = identity(case.inputs)
        first_place, first = seen.setdefault(key, (place, case))
        if first is not case:
            (result.duplicates if first.expected_output == case.expected_output else result.conflicts).append(
                f"{place} repeats {first_place}"
            )
            continue
        label = next((value for value in (case.expected_output or {}).values() if value), "case")
        stem = (
            re.sub(r"[\W_]+", "-", " ".join(map(str, label)) if isinstance(label, list) else str(label))
            .lower()[:40]
            .strip("-")
        )
        name = case.name if case.name not in ("?", *names) else f"{stem if case.name == '?' else case.name}-{key[:8]}"
        names.add(name)
        optional = {"metadata": case.metadata, "evaluators": case.evaluators}
        new.append(
            {
                "name": name,
                "inputs": case.inputs,
                "expected_output": case.expected_output,
                **{k: v for k, v in optional.items() if v},
            }
        )
    return new
