"""The interface of a source: its config, and the partitions of a window that can be read independently."""

from __future__ import annotations

import heapq
import math
import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol, TypeVar

from pydantic import ConfigDict

from tracegold.agent.trajectory import Step
from tracegold.config import SourceConfig
from tracegold.util.values import as_text
from tracegold_miner.rows import Interaction, Row, Unreadable, Window
from tracegold_miner.sources.times import EPOCH

if TYPE_CHECKING:
    from tracegold.project import Project

PARTITION_BYTES = 4_000_000
"""About how much a partition of whole conversations holds."""
MOST_SCANS = 8
"""The most partitions of a log that each of them has to read through."""


class Partition(Protocol):
    def rows(self) -> Iterator[Row]:
        """Yield this piece's rows in the window, each with its previous turn."""


@dataclass
class LocalPartition:
    """A partition that is a function of this process, which no worker can be sent."""

    rows: Callable[[], Iterator[Row]]


@dataclass
class ReadPlan:
    """A source's partitions. They depend on the log and the window, and never on the number of workers."""

    partitions: Sequence[Partition]
    size: int | None = None
    """About how many rows there are."""
    portable: bool = True
    """Whether another process can read the partitions."""
    cut_by_conversation: Callable[[], Sequence[Partition]] | None = None
    """Returns other partitions of the same rows, which cut no conversation. It may cost a pass over the log."""
    is_by_id: bool = False
    """Whether only the rows with the window's `ids` were asked for, so that a row may come without its conversation."""

    def by_conversation(self) -> ReadPlan:
        """Return a plan in which each conversation is whole in one partition."""
        return replace(self, partitions=self.cut_by_conversation()) if self.cut_by_conversation else self.joined()

    def joined(self) -> ReadPlan:
        return replace(self, partitions=[Joined(self.partitions)])


@dataclass
class Joined:
    """Several partitions, read as one."""

    parts: Sequence[Partition]

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(part.rows() for part in self.parts)


class BuiltInSource(SourceConfig):
    """A kind of source. A subclass declares its config keys as fields, and is listed in `open_log.SOURCES`."""

    model_config = ConfigDict(extra="forbid")
    is_remote: ClassVar[bool] = False
    """Its rows come by requests that are rationed, so a look at a few should ask for no more."""

    @abstractmethod
    def plan(self, project: Project, log: Log, window: Window) -> ReadPlan:
        """Return the partitions that hold the window's rows. The caller applies `window.limit`."""


@dataclass(frozen=True)
class Log:
    """A source in the config, or a file that was named on the command line."""

    name: str
    config: BuiltInSource
    folder: Path
    label: str
    """How the place of one of its rows names it, such as `sources.production`."""
    defined_at: str | None = None
    """The config's file and line."""

    @property
    def where(self) -> str:
        """Return how an error names it."""
        return f"{self.defined_at}: {self.label}" if self.defined_at else self.label


NO_TIME = "it has no time, so --since and --until cannot apply; `fields: {time: …}` names the column"


def finished(rows: Iterable[Row], config: SourceConfig, window: Window, where: str) -> Iterator[Row]:
    """Yield the rows of a window, with `failed_when` applied. A row with no time may belong to it, so it is counted."""
    rule, is_timed = config.failed_when, window.is_timed
    for row in rows:
        if rule and type(row) is Interaction:
            row.tools = tuple(_marked(step, rule) for step in row.tools)
        if is_timed and row.time is None:
            yield Unreadable(row.id, NO_TIME, where) if type(row) is Interaction else row
        elif not is_timed or window.holds(row.time):
            yield row


def _marked(step: Step, rule: re.Pattern[str]) -> Step:
    return replace(step, error=True) if step.result is not None and rule.search(as_text(step.result)) else step


def newest_rows(parts: Sequence[Partition], limit: int) -> Iterator[Row]:
    """Yield the newest `limit` rows of some partitions, which are held in memory. Without times, the last rows."""
    newest = heapq.nlargest(limit, enumerate(Joined(parts).rows()), key=lambda pair: (pair[1].time or EPOCH, pair[0]))
    return (row for _, row in reversed(newest))


def size_of(row: Row) -> int:
    return row.size() if type(row) is Interaction else 0


Item = TypeVar("Item")


def batches(
    items: Iterable[Item], measure: Callable[[Item], int], most_bytes: int, most_items: float = math.inf
) -> Iterator[list[Item]]:
    """Yield the items in lists, each of which ends with the item that takes it to a limit."""
    batch, size = [], 0
    for item in items:
        batch.append(item)
        size += measure(item)
        if len(batch) == most_items or size > most_bytes:
            yield batch
            batch, size = [], 0
    if batch:
        yield batch
