"""Opens a source by its name or its file, as partitions or one interaction at a time."""

from __future__ import annotations

import pkgutil
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from tracegold.agent.trajectory import Step
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.render.sections import Section
from tracegold.util.text import counted, one_line
from tracegold.util.validation import explain
from tracegold.util.values import as_text, digest, value_at
from tracegold_miner.rows import MOST_UNUSED, AgentSetup, Interaction, PositionId, RowFormat, Unused, Window
from tracegold_miner.sources import base
from tracegold_miner.sources.base import BuiltInSource, Log
from tracegold_miner.sources.settings import FileSource

# Every command checks its sources, so only the kinds in use are imported, and each imports its driver or SDK late.
SOURCES = {
    "file": "tracegold_miner.sources.settings:FileSource",
    "sql": "tracegold_miner.sources.settings:SqlSource",
    "langfuse": "tracegold_miner.sources.platforms:LangfuseSource",
    "logfire": "tracegold_miner.sources.platforms:LogfireSource",
}
_CUSTOM = "tracegold_miner.sources.custom:CustomSource"


def load_source(project: Project, name: str) -> BuiltInSource:
    """Return the config's source `name` as the model of its kind. Raise InputError at the line of a bad key."""
    entry = project.config.sources[name]
    if ":" not in entry.kind and entry.kind not in SOURCES:
        problem = f"sources.{name}: no such kind of source. {suggest(entry.kind, [*SOURCES, 'module:object'])}"
        raise project.document.error(("sources", name, "kind"), problem)
    model: type[BuiltInSource] = pkgutil.resolve_name(SOURCES.get(entry.kind, _CUSTOM))
    return project.validate(model, dict(entry), "sources", name)


def validate_sources(project: Project) -> None:
    """Check the keys of every source in the config, without connecting to any."""
    for name in project.config.sources:
        load_source(project, name)


Kind = TypeVar("Kind", bound=base.BuiltInSource)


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
    newest = base.LocalPartition(partial(base.newest_rows, plan.partitions, window.limit))
    return base.ReadPlan([newest], min(window.limit, plan.size or window.limit), portable=False)


_OPTIONAL = ("user", "feedback", "label", "prediction", "confidence", "extra")


class Rows:
    """A log's first `limit` interactions. Unreadable rows are counted on the way."""

    def __init__(self, project: Project, log: Log, window: Window, limit: int | None = None) -> None:
        window = replace(window, limit=window.limit or limit) if log.config.is_remote else window
        self._plan, self._where, self._limit = open_log(project, log, window), log.where, limit
        self._problems: dict[str, tuple[int, str]] = {}
        self.read = self.unreadable = 0
        self._formats: dict[str, dict[str, dict[str, None]]] = {}
        self._unused: dict[tuple[str, str], Unused] = {}

    def __iter__(self) -> Iterator[Interaction]:
        for row in base.Joined(self._plan.partitions).rows():
            if isinstance(row, Interaction):
                self.read += 1
                self._note(row.reading)
                yield row
            else:
                self.unreadable += 1
                count, place = self._problems.get(row.why, (0, row.place))
                self._problems[row.why] = (count + 1, place)
            if self.read == self._limit:
                return

    def _note(self, reading: RowFormat | None) -> None:
        if reading:
            sources = self._formats.setdefault(reading.format, {})
            for field, key in reading.fields:
                sources.setdefault(field, {})[key] = None
            for each in reading.unused:
                self._unused.setdefault((each.what, each.path), each)

    def how(self) -> list[str]:
        """Return lines that name each format that was met, and where its fields came from."""
        lines = []
        for name, sources in self._formats.items():
            lines.append(f"Read as {name}.")
            lines += [f"  {field:<12} from {one_line(', '.join(keys), 200)}" for field, keys in sources.items()]
        return lines

    def verdict(self) -> list[str]:
        """Return warnings about the unreadable rows. Raise InputError if they were most of the log."""
        ordered = sorted(self._problems.items(), key=lambda pair: -pair[1][0])
        lines = [f"{counted(count, 'row')} unreadable: {why}. First at {place}." for why, (count, place) in ordered]
        timeless = self._problems.get(base.NO_TIME, (0, ""))[0] if self.read else 0  # they come with every window
        if self.unreadable - timeless > self.read and self.read != self._limit:
            raise InputError(f"{self._where}: most of its rows cannot be read.\n{lines[0]}")
        lines += [each.warning(each.place) for each in list(self._unused.values())[:MOST_UNUSED]]
        return lines if self.read else [f"{self._where}: no interaction was read. Check the file, or the window."]


def widened(project: Project, log: Log, window: Window, least: int | None) -> Window:
    """Return the window, or that of the newest `least` rows if it holds fewer."""
    if least is None or window.since is None:
        return window
    if log.name == "-" or window.limit:
        raise InputError("--min-rows goes neither with --limit nor with standard input, which can be read only once.")
    is_enough = sum(1 for _ in Rows(project, log, window, least)) == least
    return window if is_enough else replace(window, since=None, limit=least)


def as_json(row: Interaction) -> dict[str, Any]:
    optional = {name: value for name in _OPTIONAL if (value := getattr(row, name)) is not None}
    return {
        "id": row.id,
        "time": row.time.isoformat() if row.time else None,
        "conversation": row.conversation,
        "message": row.message,
        "response": row.response,
        "tools": [
            {"name": step.tool, "arguments": step.arguments, "result": step.result, "error": step.error}
            for step in row.tools
        ],
        **optional,
        **({} if row.route is None else {"route": sorted(row.route)}),
        **({"lost_call": True} if row.lost_call else {}),
    }


def as_section(row: Interaction, shown: AgentSetup | None = None) -> Section:
    """Return a row for the terminal. Its system prompt and tools are left out if they are those last `shown`."""
    setup, shown = row.setup or AgentSetup(), shown or AgentSetup()
    fields = as_json(row)
    title = "  ".join(filter(None, (fields.pop(name) for name in ("id", "time"))))
    lines = [
        ("instructions", setup.instructions if setup.instructions != shown.instructions else None),
        ("offered", ", ".join(map(_signature, setup.tools)) if setup.tools != shown.tools else None),
    ]
    for name, value in fields.items():
        lines += [line for step in row.tools for line in _call_lines(step)] if name == "tools" else [(name, value)]
    return Section(
        one_line(title),
        [f"{name:<12} {one_line(as_text(value), 300)}" for name, value in lines if value not in (None, "")],
    )


def _signature(tool: dict[str, Any]) -> str:
    parameters = value_at(tool, ("parameters", "properties"))
    return f"{tool['name']}({', '.join(parameters if isinstance(parameters, dict) else ())})"


def _call_lines(step: Step) -> list[tuple[str, Any]]:
    outcome = ("  failed", step.result or "(no reason was logged)") if step.error else ("  result", step.result)
    return [("call", str(step)), outcome]


def to_classify(row: Interaction) -> tuple[str, dict[str, Any]]:
    """Return a row's id and inputs. An id that is only a line number gets a digest, since files are edited."""
    identity = f"{row.id}:{digest(row.message, length=8)}" if isinstance(row.id, PositionId) else row.id
    return identity, {"text": row.message, "extra": row.extra or {}}
