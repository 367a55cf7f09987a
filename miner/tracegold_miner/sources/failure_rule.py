"""A source's own rule for a failed call, `failed_when`, laid over the rows of any kind of source."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from tracegold.agent.trajectory import Step
from tracegold.util.values import as_text
from tracegold_miner.rows import Interaction, Row
from tracegold_miner.sources.base import Partition, ReadPlan


def with_failure_rule(plan: ReadPlan, rule: re.Pattern[str]) -> ReadPlan:
    """Return the plan, with a call marked as failed wherever the rule is found in its result."""

    def marked(partitions: Sequence[Partition]) -> list[Partition]:
        return [_MarkedRows(each, rule) for each in partitions]

    return replace(
        plan,
        partitions=marked(plan.partitions),
        cut_by_conversation=lambda: marked(plan.by_conversation().partitions),
    )


@dataclass
class _MarkedRows:
    partition: Partition
    rule: re.Pattern[str]

    def rows(self) -> Iterator[Row]:
        for row in self.partition.rows():
            yield replace(row, tools=tuple(map(self._marked, row.tools))) if isinstance(row, Interaction) else row

    def _marked(self, step: Step) -> Step:
        is_found = step.result is not None and self.rule.search(as_text(step.result))
        return replace(step, error=True) if is_found else step
