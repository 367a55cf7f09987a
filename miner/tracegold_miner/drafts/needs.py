"""What a cause and the log say that a row's case needs, beyond its own conversation."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property

from tracegold.util.values import as_text
from tracegold_miner.causes import Cause
from tracegold_miner.rows import FlaggedRow
from tracegold_miner.sanitise.asides import without_asides
from tracegold_miner.scan.summary import Profile
from tracegold_miner.text.words import content_words

_MANY_USERS, _USUAL_SHARE = 5, 0.01
_CHARACTERS_COMPARED = 600


class Needs:
    def __init__(self, sample: Sequence[Profile]) -> None:
        self._sample = sample

    def trimmed(self, cause: Cause, entry: FlaggedRow) -> tuple[FlaggedRow, bool]:
        """Return the row less what its case does not need, and whether that was anything."""
        with_trigger = [word for word in entry.message.lower().split() if cause.trigger and cause.trigger in word]
        needed = [with_trigger, cause.trigger]
        # A lone message has no calls to show what the app is about, and its label may rest on a statement.
        topic = sorted(self._usual_words & content_words(entry.message))
        return without_asides(entry, needed, topic, self.is_shared)

    @cached_property
    def _usual_words(self) -> set[str]:
        people = defaultdict(set)
        for row in self._sample:
            for word in content_words(row.opening):
                people[word].add(row.user or row.conversation or row.id)
        least = max(_MANY_USERS, _USUAL_SHARE * len(self._sample))
        return {word for word, own in people.items() if len(own) >= least}

    def is_shared(self, text: str) -> bool:
        """Return whether many users got this text in a result, as they do a page of a knowledge base."""
        start = as_text([text[:_CHARACTERS_COMPARED]])[2:-2]  # escaped as the sample's calls are
        return len({row.user for row in self._sample if row.user and start in row.calls}) >= _MANY_USERS
