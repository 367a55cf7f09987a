"""The check that every command makes of the paths that it was told to write, before it does any work."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import files
from tracegold.util.values import leaves
from tracegold_miner.datasets.check import recordings
from tracegold_miner.drafts.packs import default_identity
from tracegold_miner.sources.base import Log
from tracegold_miner.sources.open_log import find_log
from tracegold_miner.sources.settings import FileSource, SqlSource

_SQLITE_PARTS = ("", "-wal", "-shm", "-journal")


def prepare(
    project: Project, *outputs: Path | None, unreviewed: Sequence[Path | None] = (), log: Log | None = None
) -> None:
    """Refuse an output that would replace something of value, and have git ignore those that are `unreviewed`.

    `log` is what the command reads, which need not be in the config.
    """
    wanted = [path for path in outputs if path and (os.path.isfile(path) or not os.path.exists(path))]  # no pipes
    if not wanted:
        return
    kept = list(_kept_files(project, log))
    for path in wanted:
        target = Path(os.path.realpath(path))
        found = (what for what, pattern in kept if _is_same(target, pattern))
        if what := next(found, None) or _told_by_content(target):
            raise InputError(f"{files.shown(path)} is {what}, so nothing was written. Choose another name.")
        kept.append(("another of this command's outputs", target))
    for path in wanted:
        if path in unreviewed:
            target = Path(os.path.realpath(path))
            git.ignore(target, project.root)
            git.ignore(target.with_name(f".{target.name}.tmp"), project.root)  # which a killed write leaves behind


def sqlite_file(url: str, folder: Path, where: str) -> Path | None:
    """Return the file of a SQLite URL, or None for another database."""
    from tracegold.services import databases

    parsed = databases.read_url(url, where)
    name = (parsed.database or "").removeprefix("file:")
    return folder / os.path.expanduser(name) if name and parsed.get_backend_name() == "sqlite" else None


def _is_same(target: Path, pattern: Path) -> bool:
    """Return whether `pattern`, a path or a glob, names this file or would once it is written."""
    with suppress(OSError):
        if target.samefile(pattern):  # also by a hard link, or in another letter case
            return True
    real = os.path.realpath(pattern)
    return str(target) == real or target.match(real)


def _kept_files(project: Project, log: Log | None) -> Iterator[tuple[str, Path]]:
    """Yield what each file is that no output may replace, and its path or glob."""
    yield "the config", Path(project.document.where)
    logs = [log] if log else []
    for name in project.config.sources:
        with suppress(InputError):  # its variables are not set
            logs.append(find_log(project, name))
    for each in logs:
        with suppress(InputError):  # there is no such file, which the command says if it needs one
            yield from (("part of a source's log", path) for path in _files_of(each))
    datasets = project.decisions_file.parent
    yield from (("a dataset", project.path(suite.dataset)) for suite in project.config.suites.values())
    yield from (("a dataset", path) for path in datasets.rglob("*.y*ml"))
    yield from (("a recording", path) for path in (*recordings(project), datasets / "recordings" / "*.jsonl"))
    yield "your private key", default_identity()
    own = [project.decisions_file, datasets / "second_opinions.jsonl", datasets / ".gitattributes"]
    for folder in (project.drafts_folder, project.state_folder):
        own += [folder / ".gitignore", *(path for path in folder.rglob("*") if path.suffix in (".yaml", ".key"))]
    yield from (("one of tracegold's own files", path) for path in own)
    for _, value in leaves(project.config.model_dump()):  # such as a file in a plug-in's `options`
        if isinstance(value, str) and "." in value and os.path.isfile(project.path(value)):
            yield "a file that the config names", project.path(value)


def _files_of(log: Log) -> Iterator[Path]:
    source = log.config
    if isinstance(source, SqlSource) and (database := sqlite_file(source.url or "", log.folder, log.where)):
        yield from (Path(os.path.realpath(database) + part) for part in _SQLITE_PARTS)
    elif isinstance(source, FileSource):
        from tracegold_miner.sources.files import find_files

        whole = log.folder / os.path.expanduser(source.path)
        yield whole / "[!.]*" if whole.is_dir() else whole  # a new file there would be read as log the next time
        yield from (file.path or Path("/dev/stdin") for file in find_files(source.path, log.folder, log.where))


def _told_by_content(path: Path) -> str | None:
    """Name the files that may be kept anywhere: a key for `--identity`, or a run for `--baseline`."""
    with suppress(OSError), path.open("rb") as file:
        start = file.read(4096)
        if b"\nAGE-SECRET-KEY-" in b"\n" + start:
            return "a private key"
        if start.lstrip().startswith(b"{") and all(key in start for key in (b'"format"', b'"duration_s"')):
            return "a run's record"
    return None
