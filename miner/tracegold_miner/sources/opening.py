"""From a source's name, or a file's, to its partitions."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.util.validation import explain
from tracegold_miner.model.interaction import Window
from tracegold_miner.sources import base
from tracegold_miner.sources.base import Log as Log
from tracegold_miner.sources.files.config import FileSource
from tracegold_miner.sources.registry import load_source

Kind = TypeVar("Kind", bound=base.Source)


def find_log(project: Project, name: str | None, **settings: Any) -> Log:
    """Return the source or file called `name`; with no name, the only source. `settings` override its config."""
    sources = project.config.sources
    if name is None:
        if len(sources) != 1:
            advice = f"Name one of: {', '.join(sources)}." if sources else "Name a file, or add one under `sources:`."
            raise InputError(f"There is no single source to read. {advice}")
        name = next(iter(sources))
    if name in sources:
        place = f"{project.document.where}:{project.document.line(('sources', name))}"
        project.use("sources", name)
        log = Log(name, load_source(project, name), project.root, f"sources.{name}", place)
    elif name == "-" or Path(name).exists() or any(mark in name for mark in "*?["):
        log = file_log(name)
    elif "://" in name:
        raise InputError("A database needs a source in the config. Run `tracegold init --database URL`.")
    else:
        raise InputError(
            f"`{name}` is neither a file nor a source. {suggest(name, sources) if sources else 'Check the path.'}"
        )
    return replace(log, config=with_settings(log.config, settings))


def file_log(name: str, **settings: Any) -> Log:
    """Return the log in a file, folder or glob, or on standard input for `-`."""
    return Log(name, file_source(name, **settings), Path.cwd(), "standard input" if name == "-" else name)


def file_source(name: str, **settings: Any) -> FileSource:
    """Return the config of a file that was named on the command line."""
    return with_settings(FileSource(path=name), settings)


def with_settings(source: Kind, settings: dict[str, Any]) -> Kind:
    """Return a source with the settings from flags laid over its own. Empty settings are ignored."""
    given = {key: value for key, value in settings.items() if value}
    for key in sorted(given.keys() - type(source).model_fields.keys()):
        raise InputError(f"`{key}` does not apply to a `{source.kind}` source. Remove it.")
    try:
        fields = dict(source.fields) | given.pop("fields", {})
        return source.model_validate({**dict(source), **given, "fields": fields})
    except ValidationError as error:
        raise InputError(explain(error)[1]) from None


def open_log(project: Project, log: Log, window: Window) -> base.ReadPlan:
    """Return the partitions of a log's window. With a limit there is one, which holds the newest rows."""
    plan = log.config.plan(project, log, window)
    if window.limit is None:
        return plan
    return base.ReadPlan(
        [base.NewestRows(plan.partitions, window.limit)], min(window.limit, plan.size or window.limit), portable=False
    )
