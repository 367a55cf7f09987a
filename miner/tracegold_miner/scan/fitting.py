"""Lets signals learn from a bounded sample of the window, before the scan."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain, islice
from typing import Any
from zlib import crc32

from tracegold.errors import TracegoldError
from tracegold.usercode.calling import silenced
from tracegold_miner.rows import Interaction, Row
from tracegold_miner.scan import scanner
from tracegold_miner.scan.sample import Sample
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.sources.base import Partition, ReadPlan

_READ_FOR_EACH_KEPT = 5
_TURNS_EXPECTED = 8
_MOST_PARTITIONS = 50


@dataclass
class Joined:
    """Several partitions read as one, so that no conversation is cut at their edges."""

    parts: Sequence[Partition]

    def rows(self) -> Iterator[Row]:
        return chain.from_iterable(part.rows() for part in self.parts)


@dataclass
class _Resumed:
    """A source that can be read only once: the rows that were read for the sample, and then the rest."""

    remaining: Iterator[Row]

    def rows(self) -> Iterator[Row]:
        return self.remaining


def fit_signals(signals: Sequence[BaseSignal], plan: ReadPlan) -> ReadPlan:
    """Fit each signal that learns, and return the plan to scan with.

    The sample is drawn from the first rows of partitions that are spread over the window, so its cost is bounded too.
    """
    learners = [signal for signal in signals if signal.sample_size]
    wanted = max(
        (each.sample_size * (_TURNS_EXPECTED if each.reads_conversations else 1) for each in learners), default=0
    )
    if any(signal.reads_conversations for signal in signals):
        plan = replace(plan, partitions=[Joined(plan.partitions)])
    if not learners:
        return plan
    with silenced():
        if plan.portable:
            spread = plan.partitions[:: len(plan.partitions) // _MOST_PARTITIONS + 1]
            share = wanted * _READ_FOR_EACH_KEPT // max(1, len(spread))
            head = [row for part in spread for row in islice(part.rows(), share)]
        else:
            rows = Joined(plan.partitions).rows()
            head = list(islice(rows, wanted * _READ_FOR_EACH_KEPT))
            plan = replace(plan, partitions=[_Resumed(chain(head, rows))])
        for signal in learners:
            signal.expected_rows = plan.size
            signal.learnt = _fit(signal, _sample(signal, head))
    return plan


def _sample(signal: BaseSignal, rows: Sequence[Row]) -> list[Any]:
    subjects: Iterable[Any] = (row for row in rows if isinstance(row, Interaction))
    if signal.reads_conversations:
        subjects = (each for batch in scanner.of_conversations(rows) for each in batch.conversations)
    sample = Sample[tuple[int, str, str, Any]](signal.sample_size)
    for subject in subjects:
        sample.add((crc32(subject.id.encode()), subject.id, "", subject))
    return [item[3] for item in sample.items()]


def _fit(signal: BaseSignal, sample: list[Any]) -> Any:
    try:
        return signal.fit(sample)
    except TracegoldError:
        raise
    except (Exception, SystemExit) as error:  # its message may quote a row
        problem = f"`{signal.settings.kind}` raised {type(error).__name__} while it learnt from the log."
        raise signal.context.project.error(("signals",), problem) from None
