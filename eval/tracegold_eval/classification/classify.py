"""`classify`: labels rows with a suite's classifier, and stores each answer at once, without the text."""

from __future__ import annotations

import asyncio
import json
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

import sqlalchemy as sa
from filelock import FileLock, Timeout

from tracegold.cases import Case
from tracegold.config import MAJORITY
from tracegold.dataset_file import DatasetFile
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import databases
from tracegold.usercode.calling import call_many
from tracegold.usercode.provider_guard import UndeclaredGuard
from tracegold.util import files, yaml_io
from tracegold.util.values import digest, leaves
from tracegold_eval import runner, tracing
from tracegold_eval.attempt import Harness, Running, running
from tracegold_eval.classification import metrics
from tracegold_eval.plan import Plan, RunOptions, make_plan, may_be_live
from tracegold_eval.record import Attempt

FORMAT = 1
_TABLE = sa.Table(
    "classifications",
    sa.MetaData(),
    sa.Column("id", sa.String(255), primary_key=True),
    sa.Column("suite", sa.String(100), primary_key=True),
    sa.Column("model", sa.String(200), primary_key=True),
    sa.Column("prompt_version", sa.String(100), primary_key=True),
    sa.Column("format", sa.Integer, nullable=False),
    sa.Column("labels", sa.JSON, nullable=False),
    sa.Column("fields", sa.JSON, nullable=False),
    sa.Column("confidence", sa.Double),
    sa.Column("abstained", sa.Boolean, nullable=False),
    sa.Column("invalid", sa.Boolean, nullable=False),
    sa.Column("cost_usd", sa.Double),
    sa.Column("latency_ms", sa.Double, nullable=False),
    sa.Column("classified_at", sa.String(32), nullable=False),
)


class _TableStore:
    def __init__(self, connection: sa.Connection, key: Mapping[str, str]) -> None:
        _TABLE.create(connection, checkfirst=True)
        connection.commit()
        self._connection, self._done = connection, sa.select(_TABLE.c.id).filter_by(**key)

    def has(self, identity: str) -> bool:
        return self._connection.execute(self._done.filter_by(id=identity)).first() is not None

    def add(self, row: Mapping[str, Any]) -> None:
        try:
            self._connection.execute(_TABLE.insert(), dict(row))
            self._connection.commit()
        except sa.exc.IntegrityError:  # a run on another machine may have been quicker
            self._connection.rollback()
            if not self.has(row["id"]):
                raise


class _JsonLinesStore:
    def __init__(self, file: IO[bytes], where: str, key: Mapping[str, str]) -> None:
        self._file, self._done = file, set[str]()
        file.seek(0)
        whole = 0
        for number, line in enumerate(file, 1):
            try:
                row = json.loads(line) if line.strip() else None
                if row is not None and all(row[name] == value for name, value in key.items()):
                    self._done.add(row["id"])
            except (ValueError, KeyError, TypeError):
                if line.endswith(b"\n") or not b'{"format": '.startswith(line[:11]):
                    raise InputError(
                        f"{where}:{number}: not a row that `classify` wrote. Choose another --out."
                    ) from None
                file.truncate(whole)  # the half line of a run that was killed
                break
            whole += len(line)
            if not line.endswith(b"\n"):
                file.write(b"\n")

    def has(self, identity: str) -> bool:
        return identity in self._done

    def add(self, row: Mapping[str, Any]) -> None:
        self._file.write(json.dumps(row).encode() + b"\n")
        self._file.flush()
        self._done.add(row["id"])


Store = _TableStore | _JsonLinesStore
"""`has` says whether this suite, model and prompt have classified a row already."""


@contextmanager
def open_store(target: str, key: Mapping[str, str], on_wait: Callable[[str], None]) -> Iterator[Store]:
    """Open a database URL or a `.jsonl` file as a store. Any other file is taken to be SQLite.

    Runs on one machine take turns, so that the second finds the rows done and does not pay for them again.
    """
    name = digest(target if "://" in target else str(Path(target).resolve()))
    lock = FileLock(Path(tempfile.gettempdir(), f"tracegold-classify-{name}.lock"), mode=0o666)
    try:
        held = lock.acquire(blocking=False)
    except Timeout:
        on_wait("Another `classify` is writing to the same place. This one goes on when that has ended.")
        held = lock.acquire()
    with held, _opened(target, key) as store:
        yield store


@contextmanager
def _opened(target: str, key: Mapping[str, str]) -> Iterator[Store]:
    if "://" not in target and target.endswith((".jsonl", ".ndjson", ".json")):
        path = Path(target)
        try:
            with path.open("a+b") as file:
                yield _JsonLinesStore(file, files.shown(path), key)
        except OSError as error:
            raise InputError(f"{files.shown(path)}: cannot write it ({error.strerror}).") from None
        return
    if "://" not in target and target.endswith((".csv", ".tsv", ".xlsx", ".parquet")):
        raise InputError(f"--out: {target} would be a SQLite file. Name a .db or .jsonl file, or a database URL.")
    url = databases.read_url(target, "--out") if "://" in target else sa.URL.create("sqlite", database=target)
    with databases.errors("--out", url), databases.engine(url).connect() as connection:
        yield _TableStore(connection, key)


_GIVE_UP_AFTER = 20


@dataclass
class Totals:
    outcomes: Counter[str]
    """`classified`, `already_done`, `repeated_id` and `errored`."""
    errors: Counter[str]
    cost_usd: float | None = None


def load_classifier(project: Project, suite: str, options: RunOptions) -> tuple[Plan, Harness]:
    """Return a suite's classifier, ready for rows that are no cases. A missing key is an error here."""
    if project.suite(suite).kind != "classification":
        raise InputError(f"`{suite}` is not a classification suite. Name one that is.")
    probe = DatasetFile(suite, [Case("row", {}, {"": None})], [], [], yaml_io.load("", suite))
    plan = make_plan(project, suite, options, None if options.provider == MAJORITY else probe)
    harness = runner.prepare(plan)[1]
    if harness is None:
        raise InputError(f"`{suite}` cannot classify here: it {next(iter(plan.skipped.values()))}.")
    return plan, harness


class Labeller:
    """Classifies rows. `clean` sanitises the free text in an answer, since a reason may quote the row."""

    def __init__(self, project: Project, suite: str, options: RunOptions, clean: Callable[[Any, str], Any]) -> None:
        self._plan, self._harness = load_classifier(project, suite, options)
        self._clean = clean
        versions = runner.system_versions(self._plan, self._harness)
        self.key = {
            "suite": suite,
            "model": versions.get("model") or versions.get("task", ""),
            "prompt_version": versions.get("prompt", ""),
        }

    async def label(self, rows: Iterable[tuple[str, dict[str, Any]]], store: Store, tick: Callable[[], None]) -> Totals:
        """Classify each (id, inputs) that the store lacks. A row that errors is left for the next run."""
        totals = Totals(Counter(), Counter())
        failures_in_a_row = 0

        def new_rows() -> Iterator[tuple[str, dict[str, Any]]]:
            seen = set[str]()
            for identity, inputs in rows:
                if failures_in_a_row >= _GIVE_UP_AFTER and self.live:
                    return
                tick()
                if identity in seen:
                    totals.outcomes["repeated_id"] += 1
                elif store.has(identity):
                    totals.outcomes["already_done"] += 1
                else:
                    yield identity, inputs
                seen.add(identity)

        async def classify(row: tuple[str, dict[str, Any]]) -> None:
            nonlocal failures_in_a_row
            try:
                labelled = await self._label_row(*row)
            except Exception as error:
                totals.outcomes["errored"] += 1
                totals.errors[type(error).__name__] += 1
                failures_in_a_row += 1
                return
            store.add(labelled)
            totals.outcomes["classified"] += 1
            if labelled["cost_usd"] is not None:
                totals.cost_usd = (totals.cost_usd or 0) + labelled["cost_usd"]
            failures_in_a_row = 0

        with tracing.recording(wanted=True):
            await call_many(classify, new_rows(), self._plan.concurrency)
        return totals

    @property
    def live(self) -> bool:
        return self._plan.live

    async def _label_row(self, identity: str, inputs: dict[str, Any]) -> dict[str, Any]:
        attempt, suite = Attempt(), self._plan.suite
        tracing.resume()
        running.set(Running(identity, 1, attempt))
        began = time.perf_counter()
        with tracing.collecting(attempt.spans):
            answer = await self._harness.task(inputs)
        attempt.stop_clock(time.perf_counter() - began)
        dimensions = suite.dimensions
        further = {
            k: v for k, v in answer.items() if k not in (*dimensions, "confidence", "invalid", "cost_usd", "tokens")
        }
        choices = {choice for field in suite.fields.values() for choice in field.choices}
        if any(isinstance(value, str) and value not in choices for _, value in leaves(further)):
            further = self._clean(further, inputs["text"])
        return {
            "format": FORMAT,
            "id": identity,
            **self.key,
            "labels": {
                name: answer[name] if answer[name] in each.labels else None for name, each in dimensions.items()
            },
            "fields": further,
            "confidence": answer.get("confidence"),
            "abstained": metrics.abstains(answer, dimensions),
            "invalid": metrics.is_invalid(answer, dimensions),
            "cost_usd": tracing.usage(attempt.spans)[0] if attempt.cost_usd is None else attempt.cost_usd,
            "latency_ms": round(attempt.latency_ms, 3),
            "classified_at": datetime.now(UTC).isoformat(timespec="seconds"),
        }


class Answerer:
    def __init__(self, project: Project, suite: str) -> None:
        self._plan, self._harness = load_classifier(project, suite, RunOptions())
        self._guard = UndeclaredGuard(project, ("suites", suite), is_declared=not may_be_live(self._plan.system))
        self._runner = asyncio.Runner()  # one loop, since a model's client holds connections
        self._failures_in_a_row = 0

    def labels(self, inputs: Sequence[dict[str, Any]]) -> list[dict[str, str] | BaseException]:
        """Return each input's labels, or what was raised. A word that is no label is withheld: it may quote the row."""
        with self._guard.watching():
            return self._runner.run(call_many(self._answer, inputs, self._plan.concurrency))

    async def _answer(self, inputs: dict[str, Any]) -> dict[str, str] | BaseException:
        self._guard.raise_if_refused()
        running.set(Running("row", 1, Attempt()))
        try:
            answer = await self._harness.task(inputs)
        except Exception as error:
            self._failures_in_a_row += self._plan.live or isinstance(error, TimeoutError)
            if self._failures_in_a_row >= _GIVE_UP_AFTER:
                raise InputError(f"{_GIVE_UP_AFTER} calls in a row raised {type(error).__name__}.") from None
            return error
        self._failures_in_a_row = 0
        return {
            name: answer[name] if answer[name] in dimension.labels else "(another label)"
            for name, dimension in self._plan.suite.dimensions.items()
            if answer[name] is not None and not metrics.gave_up(answer)
        }
