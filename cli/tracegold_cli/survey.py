"""What `init` can learn by looking: the router, the log's columns and its tools."""

from __future__ import annotations

import ast
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold_miner.model.interaction import Window
from tracegold_miner.sources import peeking
from tracegold_miner.sources.base import Source
from tracegold_miner.sources.opening import Log, file_log, with_settings
from tracegold_miner.sources.parsing.layout import Layout
from tracegold_miner.sources.sql import connection, source
from tracegold_miner.sources.sql.config import SqlSource

_ROUTERS = ("classify_intent", "route_message", "route_intent", "detect_intent", "route", "router", "classify")
_NOT_THE_APP = {"node_modules", "site-packages", "venv", "env", "build", "dist", "tests", "test", "__pycache__"}
_VERBS = {
    "get",
    "set",
    "list",
    "search",
    "create",
    "delete",
    "update",
    "send",
    "add",
    "find",
    "read",
    "remove",
    "fetch",
    "check",
    "mcp",
}
_SAMPLE = 20_000


@dataclass
class Survey:
    router: str | None = None
    select: str | None = None
    source: dict[str, Any] = field(
        default_factory=lambda: {"kind": "sql", "url": "${DATABASE_URL}", "table": "interactions"}
    )
    extra: str | None = "postgres"
    """The extra that the database's driver is in."""
    has_times: bool = True
    tools: Counter[str] = field(default_factory=Counter)

    @property
    def categories(self) -> dict[str, list[str]]:
        """A guess: `email_send` is of `email`, and `search_inbox` of `inbox`."""
        found: dict[str, list[str]] = {}
        for tool in sorted(self.tools):
            parts = [part for part in re.split(r"[\W_]+", tool) if part]
            noun = next((part for part in parts if part.lower() not in _VERBS), tool)
            pattern = f"{tool[: len(noun) + 1]}*" if tool.startswith(noun) and tool != noun else tool
            patterns = found.setdefault(noun.lower(), [])
            patterns += [] if pattern in patterns else [pattern]
        return found


def _functions(root: Path) -> Iterator[tuple[str, str]]:
    """(module, name) of each top-level function that takes one or two arguments. Nothing is imported."""
    for folder, folders, names in os.walk(root):
        folders[:] = sorted(name for name in folders if name.isidentifier() and name not in _NOT_THE_APP)
        for path in (Path(folder, name) for name in sorted(names) if name.endswith(".py") and name[:-3].isidentifier()):
            with suppress(OSError, SyntaxError, ValueError, RecursionError):
                text = path.read_text(encoding="utf-8")
                module = (
                    ".".join(path.relative_to(root).with_suffix("").parts)
                    .removeprefix("src.")
                    .removesuffix(".__init__")
                )
                for node in (
                    ast.parse(text).body if re.search("def (route|classify|detect_intent|select_agent)", text) else ()
                ):
                    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and 1 <= len(node.args.args) <= 2:
                        yield module, node.name


def survey(root: Path, database: str | None, log: str | None, router: str | None, **settings: Any) -> Survey:
    """`settings` are the source's own, such as `table`."""
    given = {key: value for key, value in settings.items() if value}
    if router and not re.fullmatch(r"[\w.]+:[\w.]+", router):
        raise InputError("--router takes module:object, such as app.router:classify_intent.")
    functions = list(_functions(root))
    guesses = (f"{module}:{name}" for wanted in _ROUTERS for module, name in functions if name == wanted)
    found = Survey(router or next(guesses, None))
    found.select = next((f"{module}:{name}" for module, name in functions if name == "select_agent"), None)
    if database and log:
        raise InputError("Give --database or --log, and not both.")
    if database:
        config = _look_in_database(found, root, database, given)
    elif log:
        found.source = {"kind": "file", "path": log, **given}
        config, found.extra = file_log(log, **given).config, "parquet" if log.endswith(".parquet") else None
    else:
        found.source |= given
        return found
    rows = peeking.Rows(
        Project.bare(), Log("production", config, root, "--database" if database else log or ""), Window(), _SAMPLE
    )
    found.has_times = False
    for row in rows:
        found.tools.update(step.tool for step in row.tools if re.fullmatch(r"[\w.:/-]{1,80}", step.tool))
        found.has_times |= row.time is not None
    rows.verdict()
    return found


def _look_in_database(found: Survey, root: Path, database: str, given: dict[str, Any]) -> Source:
    url = connection.locate(database, root, "--database")
    with connection.connect(url, "--database") as opened:
        table = given.get("table") or next(iter(source.log_tables(opened)), None)
        if table is None:
            raise InputError(
                "--database: no table looks like a log. "
                f"Name one with --table: {', '.join(source.table_names(opened)) or 'there are none'}."
            )
        config = with_settings(SqlSource(url=database, table=table), given)
        columns = Layout(source.column_names(opened, config), config, strict=False).columns
    backend = url.get_backend_name()
    found.extra = {"postgresql": "postgres", "mysql": "mysql", "mariadb": "mysql"}.get(backend)
    written = f"${{DATABASE_URL:-{database}}}" if backend == "sqlite" else "${DATABASE_URL}"
    found.source = {
        "kind": "sql",
        "url": written,
        "table": table,
        **given,
        "fields": {name: column.name for name, column in columns.items()} | given.get("fields", {}),
    }
    return config
