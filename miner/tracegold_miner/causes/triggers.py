"""Why a category fires where it should not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from tracegold_miner.causes.probing import OutOfProbes, Prober
from tracegold_miner.model.finding import Entry

_INFLECTIONS = ("s", "es", "ed", "d", "ing", "er", "ers")
_LETTERS = re.compile(r"[^\W_]*")
_PROBED_CHARACTERS = 2000


@dataclass
class Triggers:
    """Raw: a trigger or the word around it may be personal data."""

    hosts: dict[str, list[tuple[Entry, str]]] = field(default_factory=lambda: defaultdict(list))
    """For each trigger, its rows, each with the word that the trigger sits in."""
    always: list[Entry] = field(default_factory=list)
    unexplained: list[Entry] = field(default_factory=list)


def is_accident(trigger: str, host: str) -> bool:
    """Whether the trigger is only part of another word, and not that word or a form of it."""
    ending = host.removeprefix(trigger) if host.startswith(trigger) else host
    return host != trigger and ending not in _INFLECTIONS and ending.removeprefix(trigger[-1]) not in ("ing", "ed")


def hosts_of(trigger: str, text: str) -> Iterator[str]:
    """Each place where the trigger occurs, widened to whole words."""
    lowered = text.lower() if len(text.lower()) == len(text) else text
    start = lowered.find(trigger)
    while start >= 0:
        before = _LETTERS.match(lowered[max(0, start - 40) : start][::-1]).end()  # type: ignore[union-attr]
        end = _LETTERS.match(lowered, start + len(trigger)).end()  # type: ignore[union-attr]
        yield text[start - before : end]
        start = lowered.find(trigger, end)


def find_triggers(prober: Prober, category: str, entries: Sequence[Entry]) -> Triggers:
    """Rows are taken shortest first, and only those that no known trigger explains are shrunk."""
    known: list[str] = []
    found = Triggers()

    def explaining(entry: Entry) -> Iterator[tuple[str, str]]:
        for trigger in known:
            firing = (host for host in hosts_of(trigger, entry.message) if prober.fires(host, category, entry.context))
            if host := next(firing, None):
                yield trigger, host.lower()

    ordered = sorted(entries, key=lambda entry: (len(entry.message), *entry[:3]))
    reserve = prober.budget // 4  # for sharing the rows out among the triggers
    for entry in ordered:
        try:
            if prober.budget <= reserve:
                break
            if not prober.fires_on_anything(category, entry.context) and not any(explaining(entry)):
                piece = prober.shrink(entry.message[:_PROBED_CHARACTERS], category, entry.context)
                known += [piece.lower()] if piece and piece.lower() not in known else []
        except OutOfProbes:
            break
    for entry in entries:
        try:
            if prober.fires_on_anything(category, entry.context):
                found.always.append(entry)
                continue
            causes = list(explaining(entry))
        except OutOfProbes:
            causes = []
        for trigger, host in causes:
            found.hosts[trigger].append((entry._replace(faults=entry.faults + len(causes) - 1), host))
        found.unexplained += [] if causes else [entry]
    return found
