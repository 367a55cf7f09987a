"""A source that the user wrote."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from tracegold.errors import ServiceError, TracegoldError
from tracegold.project import Project
from tracegold_miner.rows import Interaction, Row, Window
from tracegold_miner.sources import base, cells, turns
from tracegold_miner.sources.interaction_rows import identifier
from tracegold_miner.sources.records import Record, RowAssembler
from tracegold_miner.sources.times import read_time


class CustomSource(base.BuiltInSource):
    """A source whose `kind` is the user's `module:object`."""

    options: dict[str, Any] = {}

    def plan(self, project: Project, log: base.Log, window: Window) -> base.ReadPlan:
        return base.ReadPlan([CustomRows(project, self, log.name, window)], portable=False)


@dataclass
class CustomRows:
    project: Project
    config: CustomSource
    name: str
    window: Window

    def rows(self) -> Iterator[Row]:
        rows = turns.with_previous(RowAssembler(self.config).rows(self._records()), self.config)
        return base.finished(rows, self.config, self.window, self.name)

    def _records(self) -> Iterator[Record]:
        config = self.config
        read = self.project.plugin(config.kind, "read", config.options, "sources", self.name, "kind")
        number = 0
        try:
            for number, value in enumerate(read(self.window), 1):
                yield Record(
                    self.name, number, self._tidied(value, number) if isinstance(value, Interaction) else value
                )
        except TracegoldError:
            raise
        except Exception as error:  # its message may quote a row
            problem = f"`{config.kind}` raised {type(error).__name__} after {number:,} rows. Nothing was drafted."
            if isinstance(error, ConnectionError | TimeoutError):
                raise ServiceError(f"{self.name}: {problem}") from None
            raise self.project.error(("sources", self.name), problem) from None

    def _tidied(self, row: Interaction, number: int) -> Any:
        try:
            identity = str(row.id or f"{self.name}:{number}")
            return replace(
                row,
                id=identity,
                conversation=identifier(row.conversation),
                user=identifier(row.user),
                message=cells.usable_message(row.message),
                time=read_time(row.time),
                tools=cells.read_tools(list(row.tools)),
            )
        except cells.BadRow as bad:
            return bad
