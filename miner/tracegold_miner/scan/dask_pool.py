"""Scanning partitions on a Dask cluster.

A Dask worker outlives a job, and cannot stop a task that has begun. So it scans in a child process, started for
the job: the router is imported as it is today, a cancelled scan can be killed, and the worker itself is left as it was.
The child is a plain subprocess, since a Dask worker is a daemon process, in which no process pool can start.
"""

from __future__ import annotations

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import wait
from contextlib import contextmanager, suppress
from typing import Any

import pyrage

from tracegold.errors import ServiceError, TracegoldError, missing_extra
from tracegold.usercode import calling
from tracegold.usercode.pipes import pipes_to_parent
from tracegold_miner.scan import workers
from tracegold_miner.scan.summary import Ceilings
from tracegold_miner.sources.base import Partition

_WAIT_FOR_WORKERS, _IDLE_SECONDS = 30, 10
_lock = threading.Lock()
_idle: dict[subprocess.Popen[bytes], tuple[str, threading.Timer]] = {}
"""This worker's children between two partitions, each with its job and the timer that will end it."""


@contextmanager
def pool(job: workers.Job, address: str) -> Iterator[workers.Pool]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("dask", "--scheduler") from None
    dask: Any = distributed
    identity = pyrage.x25519.Identity.generate()

    def submit(partition: Partition, ceilings: Ceilings) -> Callable[[], workers.Scanned]:
        work = pickle.dumps((job, partition, ceilings, str(identity.to_public())))
        future = client.submit(_scan_in_child, job.id, work, pure=False, retries=1)

        def result() -> workers.Scanned:
            while not future.done():
                client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS)
                with suppress(TimeoutError):
                    future.exception(timeout=5)
            return workers.result(pyrage.decrypt(future.result(), [identity]))

        return lambda: _on_cluster(result)

    client = _on_cluster(lambda: dask.Client(address, timeout=10, set_as_default=False))
    with client:
        _on_cluster(lambda: client.wait_for_workers(1, timeout=_WAIT_FOR_WORKERS))
        yield workers.Pool(sum(client.nthreads().values()) or 1, submit)


def _on_cluster(call: Callable[[], Any]) -> Any:
    try:
        return call()
    except TracegoldError:
        raise
    except Exception as error:
        advice = "Check that the scheduler is up, and has workers with this tracegold installed."
        raise ServiceError(f"The Dask cluster failed ({type(error).__name__}). {advice}") from None


def _scan_in_child(job_id: str, work: bytes) -> bytes:
    """The Dask task."""
    import distributed

    worker: Any = distributed.get_worker()
    task = worker.state.tasks[worker.get_current_task()]
    child = _child_for(job_id)
    try:
        answer = calling.in_thread(_ask, child, work)
        while not wait([answer], timeout=0.2).done:
            if task.state == "cancelled":  # `mine` was stopped, or has lost its connection
                raise ServiceError("The scan was cancelled.")
        sealed = answer.result()
    except BaseException as error:
        _end(child)
        if isinstance(error, EOFError | OSError | pickle.UnpicklingError):
            raise ServiceError("A scan died on its worker, perhaps for lack of memory. Nothing was drafted.") from None
        raise
    timer = threading.Timer(_IDLE_SECONDS, _end_if_idle, [child])
    timer.daemon = True
    with _lock:
        _idle[child] = job_id, timer
    timer.start()
    return sealed


def _child_for(job_id: str) -> subprocess.Popen[bytes]:
    with _lock:
        if child := next((each for each, (job, _) in _idle.items() if job == job_id), None):
            _idle.pop(child)[1].cancel()
            return child
    return subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
    )


def _ask(child: Any, work: bytes) -> bytes:
    pickle.dump(work, child.stdin)
    child.stdin.flush()
    sealed: bytes = pickle.load(child.stdout)
    return sealed


def _end(child: subprocess.Popen[bytes]) -> None:
    with suppress(OSError), child:
        child.kill()


def _end_if_idle(child: subprocess.Popen[bytes]) -> None:
    with _lock:
        was_idle = _idle.pop(child, None)
    if was_idle:
        _end(child)


def _serve() -> None:
    """The child. Dask may spill a result to disk, so each is encrypted to a key that only the client holds."""
    receive, send = pipes_to_parent()
    workers.prepare_process()
    while True:
        job, partition, ceilings, recipient = pickle.loads(receive())
        scanned = workers.scan(job, partition, ceilings)
        send(pyrage.encrypt(scanned, [pyrage.x25519.Recipient.from_str(recipient)]))


if __name__ == "__main__":
    _serve()
