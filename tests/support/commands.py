"""Two ways to run a `tracegold` command: in the tests' own process, which is quick, and in a fork, which is apart."""

import gc
import logging
import multiprocessing
import os
import signal
import sys
import tempfile
import warnings
from contextlib import ExitStack, chdir, contextmanager
from functools import cache
from pathlib import Path
from unittest import mock

import typer.main

import tracegold_cli
from tracegold.usercode import loading
from tracegold_miner.sources import streams

STREAMS = ("stdin", "stdout", "stderr")
# Typer reads every command's signature for each call, which takes longer than most commands do.
_commands_of = cache(typer.main.get_command)

# A fork comes from a process that has done the slow imports already.
_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(
    [
        "support.commands",
        "tracegold_cli.app",
        "tracegold_cli.output",
        "tracegold_eval.runner",
        "tracegold_miner.mine",
        "tracegold_miner.sources.sql",
    ]
)


def run(way, argv, folder, environment, stdin):
    """Run a command `in_process` or `in_fork`. Returns its exit code, its output and its errors."""
    with tempfile.TemporaryDirectory() as temporary:
        files = [Path(temporary, name) for name in STREAMS]
        for file, content in zip(files, (stdin, b"", b""), strict=True):
            file.write_bytes(content)
        code = way(argv, folder, environment, files)
        return code, files[1].read_text(), files[2].read_text()


def in_fork(*command):
    """Run a command, or the script that follows `-c`."""
    process = _FORKS.Process(target=_forked, args=command)
    process.start()
    process.join(180)
    process.kill()
    return process.exitcode


def _forked(argv, folder, environment, files):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for number, file in enumerate(files):
        os.dup2(os.open(file, os.O_RDWR), number)
    sys.stdin = open(0, closefd=False)  # noqa: SIM115
    sys.argv = argv
    if argv[0] == "-c":
        sys.path.insert(0, "")
        exec(argv[1], vars(sys.modules["__main__"]))
    else:
        tracegold_cli.main()


def in_process(argv, folder, environment, files):
    with (
        chdir(folder),
        mock.patch.dict(os.environ, environment),
        mock.patch.object(sys, "argv", argv),
        mock.patch.object(typer.main, "get_command", _commands_of),
        loading.restored_afterwards(),
        _streams_led_to(files),
        _logging_and_warnings_as_at_start(),
        _imports_undone(folder.parent),
        ExitStack() as afterwards,
    ):
        afterwards.callback(gc.unfreeze)
        afterwards.callback(streams._warn_once.cache_clear)
        afterwards.callback(signal.signal, signal.SIGTERM, signal.getsignal(signal.SIGTERM))
        return tracegold_cli._run_command()


@contextmanager
def _streams_led_to(files):
    """Replace the descriptors as well as Python's streams, since commands and their child processes write to both."""
    with ExitStack() as stack:
        for number, (name, file) in enumerate(zip(STREAMS, files, strict=True)):
            before = os.dup(number)
            stack.callback(os.close, before)
            stack.callback(os.dup2, before, number)
            with file.open("r+b") as opened:
                os.dup2(opened.fileno(), number)
            # It is left open, for a library that keeps the stream which it found when it was imported.
            stream = open(number, "w" if number else "r", 1 if number == 2 else -1, closefd=False)  # noqa: SIM115
            stack.callback(stream.flush)
            stack.enter_context(mock.patch.multiple(sys, **{name: stream, f"__{name}__": stream}))
        yield


@contextmanager
def _logging_and_warnings_as_at_start():
    """Take pytest's handlers away, so that a test sees on standard error what a user would."""
    with mock.patch.object(logging.root, "handlers", []), warnings.catch_warnings():
        warnings.resetwarnings()
        for hidden in (DeprecationWarning, PendingDeprecationWarning, ImportWarning, ResourceWarning):
            warnings.simplefilter("ignore", hidden)
        warnings.showwarning = lambda *warning: sys.stderr.write(warnings.formatwarning(*warning[:4]))
        level = logging.root.level
        try:
            yield
        finally:
            logging.root.setLevel(level)


@contextmanager
def _imports_undone(folder):
    """Forget the modules that came from a folder, so that the next command imports them afresh."""
    path, modules = list(sys.path), set(sys.modules)
    try:
        yield
    finally:
        own = [name for name in sys.modules.keys() - modules if _comes_from(sys.modules[name], folder)]
        loading._switch_to(None)
        loading._set_aside.clear()
        for name in own:
            sys.modules.pop(name, None)
        for entry in [entry for entry in sys.path_importer_cache if entry.startswith(str(folder))]:
            del sys.path_importer_cache[entry]
        sys.path[:] = path


def _comes_from(module, folder):
    spec = getattr(module, "__spec__", None)
    places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
    return any(str(place).startswith(str(folder)) for place in places)
