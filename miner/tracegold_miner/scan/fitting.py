"""Lets signals learn from a bounded sample of the window, before the scan."""

from __future__ import annotations

import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any
from zlib import crc32

from tracegold.errors import TracegoldError
from tracegold.usercode.calling import silenced
from tracegold_miner.rows import Conversation, Interaction, Row
from tracegold_miner.scan import scanner
from tracegold_miner.scan.sample import Sample
from tracegold_miner.signals.base import BaseSignal
from tracegold_miner.sources.base import Joined, LocalPartition, Partition, ReadPlan, batches, size_of

_READ_FOR_EACH_KEPT = 5
_TURNS_EXPECTED = 8
_MOST_PARTITIONS = 50
_MOST_BYTES = 20_000_000
"""Of the rows that are read for the samples."""
_Drawn = tuple[int, str, str, Interaction | Conversation]


def fit_signals(signals: Sequence[BaseSignal], plan: ReadPlan) -> ReadPlan:
    """Fit each signal that learns, and return the plan to scan with.

    The sample is drawn from the first rows of partitions that are spread over the window, so its cost is bounded too.
    """
    if any(signal.needs_whole_conversations for signal in signals):
        plan = plan.by_conversation()
    learners = [signal for signal in signals if signal.sample_size]
    if not learners:
        return plan
    wanted = max(each.sample_size * (_TURNS_EXPECTED if each.reads_conversations else 1) for each in learners)
    most_rows = wanted * _READ_FOR_EACH_KEPT
    samples = [Sample[_Drawn](each.sample_size) for each in learners]
    with silenced():
        heads: Iterable[list[Row]]
        if plan.portable:
            heads = _spread_heads(plan.partitions, most_rows)
        else:
            rows = Joined(plan.partitions).rows()
            heads = [next(batches(rows, size_of, _MOST_BYTES, most_rows), [])]
            plan = replace(plan, partitions=[LocalPartition(lambda: chain(*heads, rows))])  # it can be read only once
        for head in heads:
            for signal, sample in zip(learners, samples, strict=True):
                _draw(scanner.conversations_in(head) if signal.reads_conversations else head, sample)
        for signal, sample in zip(learners, samples, strict=True):
            signal.expected_rows = plan.size
            signal.learnt = _fit(signal, [drawn[3] for drawn in sample.items()])
    return plan


def _spread_heads(partitions: Sequence[Partition], most_rows: int) -> Iterator[list[Row]]:
    """Yield the first rows of partitions from all over the window."""
    spread = list(partitions[:: len(partitions) // _MOST_PARTITIONS + 1])
    random.Random(0).shuffle(spread)  # very long rows use up the bytes before every partition has had its turn
    bytes_left, share = _MOST_BYTES, len(spread)
    for partition in spread:
        head = next(batches(partition.rows(), size_of, _MOST_BYTES // share, max(most_rows // share, 1)), [])
        yield head
        bytes_left -= sum(map(size_of, head))
        if bytes_left <= 0:
            return


def _draw(subjects: Iterable[Row | Conversation], sample: Sample[_Drawn]) -> None:
    for subject in subjects:
        if isinstance(subject, Interaction | Conversation) and (rank := crc32(subject.id.encode())) <= sample.ceiling:
            sample.add((rank, subject.id, "", subject))


def _fit(signal: BaseSignal, sample: list[Any]) -> Any:
    try:
        return signal.fit(sample)
    except TracegoldError:
        raise
    except (Exception, SystemExit) as error:  # its message may quote a row
        problem = f"`{signal.settings.kind}` raised {type(error).__name__} while it learnt from the log."
        raise signal.context.project.error(("signals",), problem) from None
