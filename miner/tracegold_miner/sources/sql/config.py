"""The `sql` source and its config keys, which can be checked without importing SQLAlchemy."""

from __future__ import annotations

from typing import Self

from pydantic import model_validator

from tracegold.project import Project
from tracegold.util.validation import Text
from tracegold_miner.model.interaction import Window
from tracegold_miner.sources.base import Log, ReadPlan, Source


class SqlSource(Source):
    kind: Text = "sql"
    url: Text | None = None
    table: Text | None = None
    query: Text | None = None
    score: Text | None = None

    @model_validator(mode="after")
    def _has_url_and_rows(self) -> Self:
        if self.url is None or (self.table is None) == (self.query is None):
            raise ValueError("a `sql` source needs `url`, and either `table` or `query`")
        return self

    def plan(self, project: Project, log: Log, window: Window) -> ReadPlan:
        from tracegold_miner.sources.sql.source import open_database

        return open_database(self, log, window)
