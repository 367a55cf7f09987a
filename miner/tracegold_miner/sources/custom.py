"""A source that the user wrote."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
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
        def rows() -> Iterator[Row]:
            assembled = RowAssembler(self).rows(self._records(project, log.name, window))
            return base.finished(turns.with_previous(assembled, self), self, window, log.name)

        return base.ReadPlan([base.LocalPartition(rows)], portable=False)

    def _records(self, project: Project, name: str, window: Window) -> Iterator[Record]:
        read = project.plugin(self.kind, "read", self.options, "sources", name, "kind")
        number = 0
        try:
            for number, row in enumerate(read(window), 1):
                yield Record(name, number, _tidied(row, f"{name}:{number}") if isinstance(row, Interaction) else row)
        except TracegoldError:
            raise
        except Exception as error:  # its message may quote a row
            problem = f"`{self.kind}` raised {type(error).__name__} after {number:,} rows. Nothing was drafted."
            if isinstance(error, ConnectionError | TimeoutError):
                raise ServiceError(f"{name}: {problem}") from None
            raise project.error(("sources", name), problem) from None


def _tidied(row: Interaction, place: str) -> Interaction | cells.BadRow:
    try:
        return replace(
            row,
            id=str(row.id or place),
            conversation=identifier(row.conversation),
            user=identifier(row.user),
            message=cells.usable_message(row.message),
            time=read_time(row.time),
            tools=cells.read_tools(list(row.tools)),
        )
    except cells.BadRow as bad:
        return bad
