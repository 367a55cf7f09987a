"""Knows which rows already have a decision or a pending draft, even if the sanitiser has changed since."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime
from itertools import product
from typing import Any

from tracegold.util.values import digest, plain
from tracegold_miner.causes import HIDDEN, Cause, GroupedBy, group_key
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.row_names import RowNames, label_of
from tracegold_miner.drafts.store import Decision
from tracegold_miner.routing.drafting import other_keys
from tracegold_miner.rows import FlaggedRow
from tracegold_miner.text.words import content_words

_EVER = datetime.max.replace(tzinfo=UTC)
_SEARCHED = 50
"""How many of a cause's rows are tried as an unnamed draft's. Each costs a pass of the name model."""


def _keys_under_other_detection(cause: Cause, entry: FlaggedRow) -> Iterator[str]:
    """Yield the keys that a row's cause could have had. A key holds no word that was taken for personal data."""
    kinds, categories = {cause.kind, entry.finding.kind, HIDDEN}, {cause.category, entry.finding.category, HIDDEN}
    for kind, category, grouped_by in product(kinds, categories, (GroupedBy.OTHER, GroupedBy.PERSONAL)):
        yield group_key(cause.signal, kind, category, grouped_by)
    if cause.may_regroup:
        yield from other_keys(cause, entry)


def _without_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_digits(key): _without_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_digits, value))
    return re.sub(r"\d+", "#", str(value)) if type(value) in (str, int) else value


class DraftedRows:
    """A decision or a draft names its row. One from before rows had names covers its cause's rows up to its date."""

    def __init__(
        self, drafter: Drafter, causes: Sequence[Cause], decisions: Sequence[Decision], pending: Collection[Draft]
    ) -> None:
        self._drafter, self._present = drafter, {cause.key for cause in causes}
        self._ids = {*(each.draft for each in decisions), *(draft.id for draft in pending)}
        self._names = RowNames([*(each.row for each in decisions), *(draft.row_name for draft in pending)])
        unnamed = [
            *((it.draft, it.group, it.last_seen or f"{it.date}T23:59:59+00:00") for it in decisions if not it.row),
            *((it.id, it.group.key, it.group.last_seen) for it in pending if not it.row_name),
        ]
        found = {self._plain_id(cause, entry) for cause in causes for entry in cause.entries} if unnamed else set()
        self._unfound: dict[str, dict[str, datetime]] = defaultdict(dict)
        """For each cause's key, the drafts whose row is not known, with the time of the newest row that it could be."""
        for draft_id, key, seen in (each for each in unnamed if each[0] not in found):
            self._unfound[key][draft_id] = datetime.fromisoformat(seen) if seen else _EVER
        self._covered_until = {key: max(drafts.values()) for key, drafts in self._unfound.items()}

    def study(self, cause: Cause) -> None:
        """Work out how far the unnamed drafts reach into a cause. Do this before asking `may_have` about its rows."""
        if unfound := self._unfound.get(cause.key):
            # If detection is the same in a draft's row, today's id finds that row, and the draft covers no other.
            old = (it for it in cause.entries if it.row.time is None or it.row.time <= max(unfound.values()))
            shortest = sorted(old, key=lambda entry: len(entry.message))[:_SEARCHED]
            for draft_id in self._drafter.draft_ids(cause, shortest):
                unfound.pop(draft_id, None)
        keys = {cause.key}
        if self._unfound and (cause.by_topic or cause.topic):
            # A cluster is named for a word of its rows, and takes another if that one may not be shown.
            words = {word for entry in cause.entries for word in content_words(entry.message)}
            keys |= {group_key(cause.signal, cause.kind, cause.category, word) for word in words} - self._present
        self._covered_until.pop(cause.key, None)
        if times := [until for key in keys for until in self._unfound.get(key, {}).values()]:
            self._covered_until[cause.key] = max(times)

    def _plain_id(self, cause: Cause, entry: FlaggedRow) -> str | None:
        """Return the id that the row's draft has if the sanitiser finds nothing in it."""
        if (inputs := self._drafter.inputs(cause, entry)) is None:
            return None
        return digest(cause.signal.suite, digest(_without_digits(plain(inputs))), *label_of(entry))

    def names_of(self, cause: Cause, entry: FlaggedRow) -> set[str]:
        """Return the names and ids by which decisions and pending drafts know this very row."""
        if not self._ids:
            return set()
        names = self._names.of(cause.signal.suite, entry, self._drafter.inputs(cause, entry))
        return names | self._ids.intersection([self._plain_id(cause, entry)])

    def may_have(self, cause: Cause, entry: FlaggedRow, former_keys: Collection[str] = ()) -> bool:
        """Return whether a decision or draft that names no row could be about this one."""
        time = entry.row.time
        keys = {key for key, until in self._covered_until.items() if time is None or time <= until}
        if not keys.isdisjoint([cause.key, *former_keys]):
            return True
        # A row with no time never grows out of a decision, so another cause's counts only if that cause is gone.
        keys -= self._present if time is None else set()
        return bool(keys) and not keys.isdisjoint(_keys_under_other_detection(cause, entry))
