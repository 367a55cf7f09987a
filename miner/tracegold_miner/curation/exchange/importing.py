"""Bringing a labelled set that already exists in as cases."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracegold.datasets.cases import Case, InvalidCase, labels_in, parse_case
from tracegold.datasets.reader import existing_cases
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util import files
from tracegold.util.text import slug
from tracegold_miner.curation.check import identity, personal_data, split_metadata
from tracegold_miner.curation.dataset_writer import DatasetWriter
from tracegold_miner.curation.exchange.mapping import Mapper
from tracegold_miner.curation.exchange.rows import read_rows
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sources.files.config import FileSource
from tracegold_miner.sources.parsing import field_values
from tracegold_miner.store.drafts import Drafts


@dataclass
class Imported:
    added: int = 0
    sanitised: int = 0
    duplicates: list[str] = field(default_factory=list)
    conflicts: list[str] = field(default_factory=list)
    """Duplicates whose labels differ. The first one stands."""
    invalid: list[str] = field(default_factory=list)
    unused: dict[str, int] = field(default_factory=dict)
    """What the file holds that a case has no place for, and in how many rows."""


def import_cases(
    project: Project, suite_name: str, path: Path, mapping: Mapping[str, str], config: FileSource, skip_invalid: bool
) -> Imported:
    """Add a file's rows, sanitised. If any row is invalid, nothing is added unless `skip_invalid` says to go on."""
    suite, result = project.suite(suite_name), Imported()
    mapper, rows = Mapper(project, suite_name, mapping), list[tuple[str, Case]]()
    for record in read_rows(path, suite, config, mapper.headings):
        try:
            if (data := mapper.case(record.value)) is None:
                continue
            data["expected_output"] = data["expected_output"] or None
            case = parse_case({**data, "name": data.get("name") or "?"}, suite)
            if not case.expected_output and not case.evaluators:
                raise field_values.BadRow("it has no label. If the column has another name, use --map label=COLUMN")
            rows.append((record.place, case))
        except (field_values.BadRow, InvalidCase, ValueError) as error:
            result.invalid.append(f"{record.place}: {str(error).rstrip('.')}{'' if str(error).endswith('?') else '.'}")
    for key, column in mapper.unseen.items() if rows or result.invalid else ():
        raise InputError(f"--map {key}={column}: {files.shown(path)} has no such column. Check its header.")
    if result.invalid and (not skip_invalid or not rows):
        more = f" In all, {len(result.invalid):,} rows are invalid." if len(result.invalid) > 1 else ""
        raise InputError(f"{result.invalid[0]}\nNothing was imported.{more} Mend the file, or pass --skip-invalid.")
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
        if any(sanitiser.leftovers(case.name, names=not synthetic and " " in case.name)):
            case.name = "?"
        if personal_data(sanitiser, case, synthetic):
            own, rest = split_metadata(case.metadata)
            if clean := sanitiser.settled(sanitiser.clean([case.inputs, case.expected_output, case.evaluators, rest])):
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
            (result.duplicates if first.expected_output == case.expected_output else result.conflicts).append(
                f"{place} repeats {first_place}"
            )
            continue
        stem = slug(" ".join(labels_in(case.expected_output) or ()), 40) or "case"
        name = case.name if case.name not in ("?", *names) else f"{stem if case.name == '?' else case.name}-{key[:8]}"
        names.add(name)
        new.append({**case.written(), "name": name})
    return new
