"""`mine --findings`: a line for each finding. The scan notes each one, and its cause is filled in afterwards."""

from __future__ import annotations

import json
import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import IO, Any

from tracegold.config import Config
from tracegold.util import files
from tracegold.util.values import digest
from tracegold_miner.causes import Grouping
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
    """Return a line for each fault, with its bucket where its cause will be."""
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


@dataclass
class FindingsFile:
    notes: IO[bytes]
    output: IO[bytes]

    def note(self, lines: bytes) -> None:
        self.notes.write(lines)

    def write(self, grouping: Grouping) -> None:
        """Write each note with the key of its cause. A finding that was absorbed by another is left out."""
        whole: dict[str, str] = {}
        sampled: dict[tuple[str, str], list[str]] = {_place(signal, entry): [] for signal, entry in grouping.absorbed}
        for cause in grouping.causes:
            whole |= {_bucket(cause.signal_index, *bucket): cause.key for bucket in cause.whole_buckets}
            for entry in cause.entries:
                sampled.setdefault(_place(cause.signal_index, entry), []).append(cause.key)
        self.notes.seek(0)
        last = b""
        for line in map(json.loads, self.notes):
            bucket = line["group"]
            keys = [whole[bucket]] if bucket in whole else sampled.get((bucket, line["id"]), [None])
            for key in keys:
                written = json.dumps(line | {"group": key}).encode() + b"\n"
                if written != last:
                    self.output.write(written)
                last = written


def _place(signal: int, entry: FlaggedRow) -> tuple[str, str]:
    return _bucket(signal, entry.finding.kind, entry.finding.category), entry.id


@contextmanager
def opened(path: Path | None) -> Iterator[FindingsFile | None]:
    if path is None:
        yield None
        return
    with files.replacing(path) as output, tempfile.TemporaryFile() as noted:
        yield FindingsFile(noted, output)
