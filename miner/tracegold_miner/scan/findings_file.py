"""`mine --findings`: a line for each finding. The scan notes each one, and its group is filled in afterwards."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

from tracegold.config import Config
from tracegold.util.values import digest
from tracegold_miner.causes import Cause
from tracegold_miner.rows import Finding, FlaggedRow, Interaction

_NAME = re.compile(r"[\w.:/-]{1,80}")


@lru_cache(10_000)
def _bucket(signal: int, kind: str, category: str) -> str:
    """Name a bucket by a digest, since a category may hold log text and the notes wait in a file."""
    return digest(signal, str(kind), str(category))


def _without_text(expected: Mapping[str, Any], config: Config, suite: str) -> dict[str, Any]:
    """Keep only categories and labels that the config names, and tools' names."""
    if isinstance(calls := expected.get("tools"), list | tuple):
        names = (call.get("name") if isinstance(call, Mapping) else call for call in calls)
        return {"tools": [name for name in names if _NAME.fullmatch(str(name))]}
    if isinstance(categories := expected.get("categories"), list | tuple):
        return {"categories": [name for name in categories if name in config.routing.categories]}
    dimensions = config.suites[suite].dimensions
    return {name: label for name, label in expected.items() if name in dimensions and label in dimensions[name].labels}


def notes(config: Config, signal: int, row: Interaction, findings: Sequence[Finding]) -> bytes:
    """Return a line for each fault, with its bucket where its group will be."""
    return "".join(_note(config, signal, row, each) for each in findings if each.is_fault).encode()


def _note(config: Config, signal: int, row: Interaction, finding: Finding) -> str:
    entry = config.signals[signal]
    line = {
        "id": row.id,
        "conversation": row.conversation,
        "signal": entry.kind,
        "group": _bucket(signal, finding.kind, finding.category),
        "score": (finding.priority or None) if finding.score is None else float(finding.score),
        "blame": finding.blame,
        "expected_output": _without_text(finding.expected_output, config, entry.suite),
    }
    return json.dumps(line) + "\n"


def with_groups(
    noted: Iterable[bytes], groups: Sequence[Cause], merged: Iterable[tuple[int, FlaggedRow]]
) -> Iterator[bytes]:
    """Give each note its groups' keys. The `merged` findings became part of others, and are left out."""
    whole = {_bucket(group.signal_index, *bucket): group.key for group in groups for bucket in group.whole_buckets}
    sampled: dict[tuple[str, str], list[str]] = defaultdict(list)
    sampled |= {(_bucket(signal, entry.finding.kind, entry.finding.category), entry.id): [] for signal, entry in merged}
    for group in groups:
        for entry in group.entries:
            sampled[_bucket(group.signal_index, entry.finding.kind, entry.finding.category), entry.id].append(group.key)
    last = b""
    for line in map(json.loads, noted):
        bucket = line["group"]
        for group_key in [whole[bucket]] if bucket in whole else sampled.get((bucket, line["id"]), [None]):
            if (written := json.dumps(line | {"group": group_key}).encode() + b"\n") != last:
                yield (last := written)
