"""The kinds of source, by the `kind` that a config gives them."""

from __future__ import annotations

import pkgutil

from tracegold.errors import suggest
from tracegold.project import Project
from tracegold_miner.sources.base import Source

# Every command checks its sources, so only the kinds in use are imported, and each imports its driver or SDK late.
SOURCES = {
    "file": "tracegold_miner.sources.files.config:FileSource",
    "sql": "tracegold_miner.sources.sql.config:SqlSource",
    "langfuse": "tracegold_miner.sources.platforms.langfuse:LangfuseSource",
    "logfire": "tracegold_miner.sources.platforms.logfire:LogfireSource",
}
_CUSTOM = "tracegold_miner.sources.custom:CustomSource"


def load_source(project: Project, name: str) -> Source:
    """Return the config's source `name` as the model of its kind. Raise InputError at the line of a bad key."""
    entry = project.config.sources[name]
    if ":" not in entry.kind and entry.kind not in SOURCES:
        problem = f"sources.{name}: no such kind of source. {suggest(entry.kind, [*SOURCES, 'module:object'])}"
        raise project.document.error(("sources", name, "kind"), problem)
    model: type[Source] = pkgutil.resolve_name(SOURCES.get(entry.kind, _CUSTOM))
    return project.validate(model, dict(entry), "sources", name)


def validate_sources(project: Project) -> None:
    """Check the keys of every source in the config, without connecting to any."""
    for name in project.config.sources:
        load_source(project, name)
