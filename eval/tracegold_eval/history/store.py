"""Saves run records under `.tracegold/runs/`, finds them again, and exports them without the run's own text."""

from __future__ import annotations

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util import files, limits
from tracegold.util.secrets import scrubbed
from tracegold.util.values import digest
from tracegold_eval import scoring
from tracegold_eval.metrics import MetricSet
from tracegold_eval.record import BASELINE_METRICS, FORMAT, OUTCOMES, Attempt, Check, Gate, Receipt, RunRecord
from tracegold_eval.scoring import metric_set_of

_RECORD_BYTES = 2048 * limits.MB
_KEPT_DETAILS = ("upkeep", "human_ceiling")


def redacted(record: RunRecord, categories: Collection[str]) -> RunRecord:
    """Return the record without prompts, answers, tool calls, errors and reasons. It scores and compares as before.

    The cases stay, since they are in git. An answer keeps only labels and `categories` that the config or a case has.
    """
    kind = metric_set_of(record)
    known = {*categories, *(name for it in record.results for name in (it.expected_output or {}).get("categories", ()))}
    results = [replace(it, attempts=[_redact(each, kind, known) for each in it.attempts]) for it in record.results]
    for result in results:  # a tally's keys hold the answered labels
        result.tally = scoring.tally(result, kind, in_rates=result.status != "open") if result.attempts else {}
    kept = {key: value for key, value in record.details.items() if key in _KEPT_DETAILS}
    return replace(
        record,
        results=results,
        details=scoring.score(results, kind).details | kept,
        slices=scoring.score_slices(results, kind),
        gate=Gate(record.gate.passed, [replace(rule, note=None) for rule in record.gate.rules]),
        warnings=[],
        path=None,
    )


def _redact(attempt: Attempt, kind: MetricSet, categories: Collection[str]) -> Attempt:
    scores = {name: check for name, check in attempt.checks.items() if not isinstance(check.value, str)}
    return replace(
        attempt,
        output=kind.redact(attempt.output, categories) if attempt.output else None,
        error=attempt.error and "errored",
        checks={name: Check(check.value, evaluator=check.evaluator) for name, check in scores.items()},
        spans=[],
        judge_spans=[],
    )


@cache
def _adapter() -> TypeAdapter[RunRecord]:
    return TypeAdapter(RunRecord)


def slug(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_-]+", "_", name)


def scrub_and_save(record: RunRecord, project: Project, keep: bool) -> RunRecord:
    """Return the record with its credentials blanked, and write it to disk if `keep`."""
    data = scrubbed(json.loads(json.dumps(record, default=vars))) | {"id": record.id, "started": record.started}
    record = _adapter().validate_python(data)
    if keep:
        try:
            path = files.ignored_folder(project.state_folder) / "runs" / f"{record.id}.json"
            files.write(path, json.dumps(data, separators=(",", ":")))
            record.path = files.shown(path)
        except InputError as error:
            record.warnings.append(f"No record of this run was saved. {error}")
    return record


@contextmanager
def receipt(record: RunRecord, destination: str) -> Iterator[Receipt]:
    """Yield the record's receipt from a platform, and afterwards keep it in the record's file, so that it travels."""
    found = record.receipts.setdefault(digest(destination), Receipt())
    before = replace(found)
    try:
        yield found
    finally:
        if record.path and found != before:
            with suppress(InputError):  # the run has arrived, even if its file is read-only
                data = _read_json(Path(record.path)) | {"receipts": record.receipts}
                files.write(Path(record.path), json.dumps(data, default=vars, separators=(",", ":")))


def export(project: Project, listed: Sequence[RunRecord], folder: Path) -> None:
    """Write redacted copies of saved runs to a folder. Damaged ones are skipped."""
    copies = {Path(each.path or ""): folder / Path(each.path or "").name for each in listed}
    for copy in copies.values():
        if copy.exists():
            raise InputError(f"{files.shown(copy)} exists already, so nothing was written. Name a new folder.")
    for path, copy in copies.items():
        try:
            record = redacted(read(path), project.config.routing.categories)
        except InputError:
            continue
        files.write(copy, json.dumps(record, default=vars, separators=(",", ":")))


def _read_json(path: Path) -> dict[str, Any]:
    try:
        data = json.loads(files.read_bytes(path, _RECORD_BYTES))
    except (ValueError, RecursionError):
        raise _damaged(path, "it is not whole JSON") from None
    if not isinstance(data, dict) or not isinstance(data.get("format"), int):
        raise _damaged(path, "it has no format number")
    if data["format"] > FORMAT:
        raise InputError(
            f"{files.shown(path)}: this record is in a newer format ({data['format']}). Upgrade tracegold."
        )
    return data


def _damaged(path: Path, why: str) -> InputError:
    return InputError(f"{files.shown(path)}: this run record is damaged ({why}). Run the suite again.")


def read(path: Path, cases: bool = True) -> RunRecord:
    data = _read_json(path)
    try:
        record = _adapter().validate_python(data if cases else {**data, "results": [], "slices": {}})
        datetime.fromisoformat(record.started)
    except ValidationError as error:
        raise _damaged(path, f"see {'.'.join(map(str, error.errors()[0]['loc']))}") from None
    except ValueError:
        raise _damaged(path, "see started") from None
    if record.repeat < 1 or {"total", *OUTCOMES} - record.cases.keys() or {"name", "path"} - record.dataset.keys():
        raise _damaged(path, "see repeat, cases and dataset")
    if cases and not _is_consistent(record):
        raise _damaged(path, "its cases do not add up")
    record.path = files.shown(path)
    return record


def _is_consistent(record: RunRecord) -> bool:
    """Return whether the record's free-form parts can still be scored, and agree with its counts."""
    try:
        kind = metric_set_of(record)
        for result in record.results:
            scoring.tally(result, kind, in_rates=bool(result.attempts))
        again = scoring.score(record.results, kind)
    except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError):
        return False
    same_shapes = all(type(record.details.get(key, value)) is type(value) for key, value in again.details.items())
    return again.cases == record.cases and same_shapes and record.metrics.keys() <= {*again.metrics, *BASELINE_METRICS}


def _paths(project: Project) -> list[Path]:
    return sorted((project.state_folder / "runs").glob("[0-9]*.json"), reverse=True)


def history(project: Project, suite: str | None = None) -> Iterator[RunRecord]:
    """Yield saved runs without their cases, newest first. Damaged ones are skipped."""
    for path in _paths(project):
        if suite is None or f"-{slug(suite)}-" in path.name:
            with suppress(InputError):
                record = read(path, cases=False)
                if suite in (None, record.suite):
                    yield record


def find(project: Project, name: str, suite: str | None = None, providers: Sequence[str | None] = ()) -> RunRecord:
    """Load a record by its path, its id or the start of its id, or as `latest` or `previous`.

    `previous` is the run before `latest` of the same suite and provider. The provider None is the suite's own.
    """
    if name in ("latest", "previous"):
        if suite is None and (paths := _paths(project)):
            suite = read(paths[0], cases=False).suite
        runs = (run for run in history(project, suite) if not providers or run.provider in providers)
        found = latest = next(runs, None)
        if latest and name == "previous":
            found = next((run for run in runs if run.provider == latest.provider), None)
        if found is None:
            raise InputError(f"There is no {name} run{f' of {suite}' if suite else ''}. Make one with `tracegold run`.")
        return read(Path(found.path or ""))
    if Path(name).is_file():
        return read(Path(name))
    matching = [path for path in _paths(project) if name and path.name.startswith(name)]
    if len(matching) != 1:
        problem = "names several runs" if matching else "is neither a file nor a saved run"
        raise InputError(f"`{name}` {problem}. `tracegold runs` lists them.")
    return read(matching[0])
