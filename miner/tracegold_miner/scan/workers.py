"""Scans every partition of a window, in this process or in others."""

from __future__ import annotations

import gc
import io
import multiprocessing
import os
import pickle
import signal
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from tracegold.errors import InputError, ServiceError, TracegoldError
from tracegold.paid_calls import MeteredRouter
from tracegold.util.limits import usable_cores
from tracegold_miner.scan.scanner import Outputs, Scanner, take_counts
from tracegold_miner.scan.summary import Ceilings, Summary
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.sources.base import Partition, ReadPlan

Scanned = tuple[Summary, list[bytes]]
"""A partition's summary, and its lines for each of the `Outputs`."""


_scanners: dict[str, Scanner] = {}


@dataclass(frozen=True)
class Job:
    id: str
    new_scanner: Callable[[], Scanner]
    """It is pickled, and called once in each worker."""
    wanted: list[bool]
    """Which of the `Outputs` are wanted."""


@dataclass
class Pool:
    size: int
    submit: Callable[[Partition, Ceilings], Callable[[], Scanned]]
    """Starts a scan, and returns a function that waits for it."""

    def scan_all(self, partitions: Sequence[Partition], so_far: Summary) -> Iterator[Scanned]:
        """Results in the partitions' order, with only a few in flight, so that memory stays flat."""
        waiting = deque(partitions)
        running: deque[Callable[[], Scanned]] = deque()
        while waiting or running:
            while waiting and len(running) < 2 * self.size:
                running.append(self.submit(waiting.popleft(), so_far.ceilings()))
            yield running.popleft()()


def scan(job: Job, partition: Partition, ceilings: Ceilings) -> bytes:
    """Return a pickle for `result`, since the pool's own pickler takes twice as long over a summary.

    An error comes back as a value, with no traceback or message that could quote a row.
    """
    try:
        if job.id not in _scanners:
            _scanners[job.id] = job.new_scanner()
        files = [io.BytesIO() for _ in job.wanted]
        outputs = Outputs(*(file.write if wanted else None for file, wanted in zip(files, job.wanted, strict=True)))
        summary = _scanners[job.id].scan(partition, ceilings, outputs)
        return pickle.dumps((summary, [file.getvalue() for file in files]))
    except TracegoldError as error:
        return pickle.dumps(type(error)(str(error)))
    except Exception as error:
        problem = f"A worker raised {type(error).__name__}. Nothing was drafted. Try --workers 1."
        return pickle.dumps(ServiceError(problem))


def result(pickled: bytes) -> Scanned:
    value: Scanned | TracegoldError = pickle.loads(pickled)
    if isinstance(value, TracegoldError):
        raise value
    return value


def prepare_process() -> None:
    """The parent handles Ctrl-C. If it is killed outright, its workers go too."""

    def follow_parent() -> None:
        if parent := multiprocessing.parent_process():
            parent.join()
            os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=follow_parent, daemon=True).start()
    gc.set_threshold(100_000)
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each core has a worker already


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """A process that starts now inherits the mask, so Ctrl-C cannot reach it before it has learnt to ignore it."""
    mask = getattr(signal, "pthread_sigmask", None)
    before = mask(signal.SIG_BLOCK, {signal.SIGINT}) if mask else None
    try:
        yield
    finally:
        if mask:
            mask(signal.SIG_SETMASK, before)


@contextmanager
def process_pool(job: Job, count: int) -> Iterator[Pool]:
    import loky

    executor = loky.ProcessPoolExecutor(
        count, context=multiprocessing.get_context("spawn"), initializer=prepare_process
    )

    def submit(partition: Partition, ceilings: Ceilings) -> Callable[[], Scanned]:
        with _interrupts_held():
            future = executor.submit(scan, job, partition, ceilings)
        return lambda: result(future.result())

    try:
        yield Pool(count, submit)
    except BrokenProcessPool:
        raise ServiceError(
            "A worker died, perhaps for lack of memory. Nothing was drafted. Try fewer --workers."
        ) from None
    finally:
        executor.shutdown(kill_workers=True)


LARGE_LOG, _MANY_PARTITIONS = 75_000, 5
_NO_OUTPUTS = Outputs()


class Workers(NamedTuple):
    """What `--workers` and `--scheduler` ask for."""

    processes: int | None = None
    scheduler: str | None = None


def scan_log(
    plan: ReadPlan,
    signals: Sequence[BaseSignal],
    load_signals: Callable[[], Sequence[BaseSignal]],
    where: Workers,
    advance: Callable[[int], None],
    outputs: Outputs = _NO_OUTPUTS,
) -> Summary:
    """Put every row through the signals. `load_signals` is pickled, and makes the same signals in each worker."""
    if any(each.makes_paid_calls or isinstance(each.context.routes.router, MeteredRouter) for each in signals):
        if where.scheduler or (where.processes or 1) > 1:
            signals[0].context.notify("The log is read in this one process, so that paid calls can be counted.")
        where = Workers(1)
    if any(type(each).reorder is not BaseSignal.reorder for each in signals):  # it chooses among the whole window
        plan = plan.joined()
    if where.scheduler and not plan.portable:
        raise InputError(
            "--scheduler needs a database or files that the workers can read, and no --limit. Leave it out."
        )
    summary = Summary(counts=take_counts(signals))  # what they counted while they learnt
    count = _worker_count(plan, where.processes)
    if count <= 1 and not where.scheduler:
        scanner = Scanner(signals)
        for partition in plan.partitions:
            summary.merge(scanner.scan(partition, summary.ceilings(), outputs, advance))
        return summary
    from tracegold_miner.scan import dask_pool  # it builds on this module

    new_scanner = partial(_worker_scanner, load_signals, [each.learnt for each in signals])
    job = Job(uuid.uuid4().hex, new_scanner, list(map(bool, outputs)))
    with dask_pool.pool(job, where.scheduler) if where.scheduler else process_pool(job, count) as pool:
        for part, lines in pool.scan_all(plan.partitions, summary):
            summary.merge(part)
            advance(part.read)
            for output, written in zip(outputs, lines, strict=True):
                if output:
                    output(written)
    return summary


def _worker_scanner(load_signals: Callable[[], Sequence[BaseSignal]], learnt: Sequence[Any]) -> Scanner:
    signals = load_signals()
    for each, model in zip(signals, learnt, strict=True):
        each.learnt = model
    return Scanner(signals)


def _worker_count(plan: ReadPlan, asked: int | None) -> int:
    is_large = plan.size is None or plan.size >= LARGE_LOG or len(plan.partitions) >= _MANY_PARTITIONS
    return min(asked or (usable_cores() if is_large else 1), len(plan.partitions)) if plan.portable else 1
