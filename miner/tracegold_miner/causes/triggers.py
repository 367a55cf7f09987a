"""Why a category fires where it should not."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from tracegold.routing.routes import Categories
from tracegold_miner.causes.probing import Experiment, OutOfProbes, Prober, together
from tracegold_miner.causes.shrinking import shrink
from tracegold_miner.model.finding import Entry

_INFLECTIONS = ("s", "es", "ed", "d", "ing", "er", "ers")
_LETTERS = re.compile(r"[^\W_]*")
_PROBED_CHARACTERS, _MOST_IN_ONE_MESSAGE = 2000, 3
_ROUTES_TRIED, _PATIENCE, _MOST = 8, 12, 0.8


@dataclass
class Triggers:
    """Raw: a trigger or the word around it may be personal data."""

    hosts: dict[str, list[tuple[Entry, str]]] = field(default_factory=lambda: defaultdict(list))
    """For each trigger, its rows, each with the word that the trigger sits in."""
    always: list[Entry] = field(default_factory=list)
    unexplained: list[Entry] = field(default_factory=list)
    decisive: set[str] = field(default_factory=set)
    """The triggers that broke every message to which they were added."""


def is_accident(trigger: str, host: str) -> bool:
    """Whether the trigger is only part of another word, and not that word or a form of it."""
    ending = host.removeprefix(trigger) if host.startswith(trigger) else host
    return host != trigger and ending not in _INFLECTIONS and ending.removeprefix(trigger[-1]) not in ("ing", "ed")


def hosts_of(trigger: str, text: str) -> Iterator[str]:
    """Yield each place where the trigger occurs, widened to whole words."""
    lowered = text.lower() if len(text.lower()) == len(text) else text
    start = lowered.find(trigger)
    while start >= 0:
        before = _LETTERS.match(lowered[max(0, start - 40) : start][::-1]).end()  # type: ignore[union-attr]
        end = _LETTERS.match(lowered, start + len(trigger)).end()  # type: ignore[union-attr]
        yield text[start - before : end]
        start = lowered.find(trigger, end)


class TriggerSearch:
    """Looks for the triggers of one category, among the rows where it fired wrongly.

    A piece of text is a trigger only if removing it mends the route, and adding it to other messages breaks theirs.
    """

    def __init__(
        self, prober: Prober, category: str, entries: Sequence[Entry], others: Mapping[Categories, list[str]]
    ) -> None:
        self._prober, self._category, self._entries = prober, category, entries
        self._others = [messages for route, messages in others.items() if category not in route][:_ROUTES_TRIED]
        self._found = Triggers()
        self._known: list[str] = []
        self._refuted: set[str] = set()

    def discover(self) -> Experiment[None]:
        """Shrink the rows that no known trigger explains, shortest first. Give up where most pieces are refuted."""
        misses = 0
        with suppress(OutOfProbes):
            for entry in sorted(self._entries, key=lambda entry: (len(entry.message), *entry[:3])):
                if (yield from self._prober.fires_on_anything(self._category, entry.context)):
                    continue
                if (yield from self._explaining(entry)):
                    continue
                piece = yield from self._shrink(entry.message[:_PROBED_CHARACTERS], entry)
                if piece and piece not in self._refuted and (yield from self._is_trigger(piece, entry)):
                    self._known += [] if piece in self._known else [piece]
                elif (misses := misses + 1) > _PATIENCE + 2 * len(self._known):
                    return

    def share_out(self) -> Experiment[Triggers]:
        """Give each row to the triggers that fire in it."""
        found = self._found
        for entry, causes in zip(self._entries, (yield from together(map(self._causes, self._entries))), strict=True):
            if causes is None:
                found.always.append(entry)
            elif not causes:
                found.unexplained.append(entry)
            for trigger, host in causes or ():
                found.hosts[trigger].append((entry._replace(faults=entry.faults + len(causes or ()) - 1), host))
        return found

    def _causes(self, entry: Entry) -> Experiment[list[tuple[str, str]] | None]:
        """Return None where the category fires whatever is said."""
        try:
            if (yield from self._prober.fires_on_anything(self._category, entry.context)):
                return None
            return (yield from self._explaining(entry))
        except OutOfProbes:
            return []

    def _explaining(self, entry: Entry) -> Experiment[list[tuple[str, str]]]:
        causes, lowered = [], entry.message.lower()
        for trigger in self._known:
            for host in hosts_of(trigger, entry.message) if trigger in lowered or not lowered.isascii() else ():
                if (yield from self._prober.fires(host, self._category, entry.context)):
                    causes.append((trigger, host.lower()))
                    break
        return causes

    def _shrink(self, message: str, entry: Entry) -> Experiment[str | None]:
        piece = yield from shrink(message, lambda text: self._prober.fires(text, self._category, entry.context))
        return piece.lower() if piece else None

    def _is_trigger(self, piece: str, entry: Entry) -> Experiment[bool]:
        if not (yield from self._removing_mends(piece, entry)):
            return False
        if not (yield from self._adding_breaks(piece, entry)):
            self._refuted.add(piece)
        return piece not in self._refuted

    def _removing_mends(self, piece: str | None, entry: Entry) -> Experiment[bool]:
        """A message may hold several triggers, so the next ones are removed too."""
        message = entry.message[:_PROBED_CHARACTERS]
        for _ in range(_MOST_IN_ONE_MESSAGE):
            if piece is None:
                break
            message = re.sub(re.escape(piece), " ", message, flags=re.IGNORECASE)
            if not (yield from self._prober.fires(message, self._category, entry.context)):
                return True
            piece = yield from self._shrink(message, entry)
        return False

    def _adding_breaks(self, piece: str, entry: Entry) -> Experiment[bool]:
        """It must break most other messages, or all those of some routes, as in a first-match router."""
        host, shares = next(hosts_of(piece, entry.message), piece), []
        for messages in self._others:
            before = yield from self._prober.routes(messages, entry.context)
            clear = [message for message, route in zip(messages, before, strict=True) if self._category not in route]
            for joined in ([f"{message} {host}" for message in clear], [f"{host} {message}" for message in clear]):
                broken = sum(
                    self._category in route for route in (yield from self._prober.routes(joined, entry.context))
                )
                if broken:
                    break
            shares += [broken / len(clear)] if clear else []
        if not shares or min(shares) == 1:
            self._found.decisive.add(piece)
        return not shares or sum(shares) >= _MOST * len(shares) or set(shares) == {0, 1}
