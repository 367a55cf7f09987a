"""From a source's name, or a file's, to its partitions."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from tracegold.config.sources import SourceConfig

from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.util.validation import explain
from tracegold_miner.model.interaction import Window
from tracegold_miner.sources import base


@dataclass(frozen=True)
class Log:
    """A source in the config, or a file that was named on the command line."""

    name: str
    config: SourceConfig
    folder: Path
    where: str
    """How a message names it."""


def find_log(project: Project, name: str | None, **settings: Any) -> Log:
    """The source or file called `name`; with no name, the only source. `settings` override its config."""
    sources = project.config.sources
    if name is None:
        if len(sources) != 1:
            advice = f"Name one of: {', '.join(sources)}." if sources else "Name a file, or add one under `sources:`."
            raise InputError(f"There is no single source to read. {advice}")
        name = next(iter(sources))
    if name in sources:
        place = f"{project.document.where}:{project.document.line(('sources', name))}: sources.{name}"
        log = Log(name, project.source(name), project.root, place)
    elif name == "-" or Path(name).exists() or any(mark in name for mark in "*?["):
        log = file_log(name)
    elif "://" in name:
        raise InputError("A database needs a source in the config. Run `tracegold init --database URL`.")
    else:
        raise InputError(
            f"`{name}` is neither a file nor a source. {suggest(name, sources) if sources else 'Check the path.'}"
        )
    return with_settings(log, settings)


def file_log(name: str, **settings: Any) -> Log:
    where = "standard input" if name == "-" else name
    return with_settings(Log(name, SourceConfig(kind="file", path=name), Path.cwd(), where), settings)


def with_settings(log: Log, settings: dict[str, Any]) -> Log:
    given = {key: value for key, value in settings.items() if value}
    if not given:
        return log
    current = log.config.model_dump(exclude_unset=True)
    try:
        fields = current.get("fields", {}) | given.pop("fields", {})
        return replace(log, config=SourceConfig.model_validate({**current, **given, "fields": fields}))
    except ValidationError as error:
        raise InputError(explain(error)[1]) from None


def open_log(project: Project, log: Log, window: Window) -> base.ReadPlan:
    kind = log.config.kind
    if kind == "sql":
        from tracegold_miner.sources.sql.source import open_database

        reading = open_database(log.config, log.folder, log.where, window)
    elif kind == "file":
        from tracegold_miner.sources.files.source import open_files

        reading = open_files(log.config, log.folder, log.where, window)
    elif kind in ("langfuse", "logfire"):
        from tracegold_miner.sources.platforms import readers

        platform = readers.LangfuseTraces if kind == "langfuse" else readers.LogfireTraces
        reading = base.ReadPlan([platform(log.name, log.config, window)], portable=False)
    else:
        from tracegold_miner.sources.custom import CustomRows

        reading = base.ReadPlan([CustomRows(project, log.name, window)], portable=False)
    if window.limit is None:
        return reading
    return base.ReadPlan(
        [base.Newest(reading.partitions, window.limit)], min(window.limit, reading.size or window.limit), portable=False
    )
