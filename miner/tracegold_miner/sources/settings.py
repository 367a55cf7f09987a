"""The config keys of the `file` and `sql` sources, which can be checked without importing their readers."""

from __future__ import annotations

from typing import Self

from pydantic import Field, model_validator

from tracegold.project import Project
from tracegold.util.validation import Text
from tracegold_miner.rows import Window
from tracegold_miner.sources.base import BuiltInSource, Log, ReadPlan


class FileSource(BuiltInSource):
    kind: Text = "file"
    path: Text = ""
    encoding: Text | None = None
    delimiter: Text | None = Field(default=None, min_length=1, max_length=1)
    sheet: Text | None = None
    table: Text | None = None
    score: Text | None = None

    @model_validator(mode="after")
    def _has_path(self) -> Self:
        if not self.path:
            raise ValueError("a `file` source needs `path`")
        return self

    def plan(self, project: Project, log: Log, window: Window) -> ReadPlan:
        from tracegold_miner.sources.files import open_files

        return open_files(self, log.folder, log.where, window)


class SqlSource(BuiltInSource):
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
        from tracegold_miner.sources.sql import open_database

        return open_database(self, log, window)
