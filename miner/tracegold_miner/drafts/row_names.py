"""Names a row so that it is recognised later, whatever the sanitiser then finds in it.

A digest of the raw text would let anyone with the repository test guesses at a name or a number. So a row's name is
`COUNT:MASK:DIGEST`: how many words it has, which of them its draft showed, and a digest of only those words.
Names are stored with decisions, so the way that they are made must never change.
"""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import UTC
from typing import Any

from tracegold.util.values import digest, plain
from tracegold_miner.rows import FlaggedRow

_MOST_WORDS = 400


def _words(values: Iterable[Any]) -> list[str]:
    text = json.dumps([plain(each) for each in values if each is not None], ensure_ascii=False, sort_keys=True)
    return re.findall(r"[^\W_]+", re.sub(r"\\(u[0-9a-f]{4}|.)", " ", text))


def _row_words(entry: FlaggedRow, inputs: Mapping[str, Any] | None) -> list[str]:
    """Return the words of the raw inputs. A resumed case has None, since how it is shortened may change."""
    if inputs is not None:
        return _words(inputs[key] for key in sorted(inputs))
    row = entry.row  # "yes" is said in many conversations, so what the agent did is part of the name
    return _words([row.message, *(each for step in row.tools for each in (step.tool, step.arguments)), row.response])


def label_of(entry: FlaggedRow) -> list[Any]:
    """Return a person's label, as part of a name or an id. A row that is labelled anew is drafted anew."""
    return [plain(entry.finding.expected_output)] if entry.finding.by_person else []


def _name(suite: str, entry: FlaggedRow, words: list[str], mask: int) -> str:
    row, finding = entry.row, entry.finding
    kept = [word for at, word in enumerate(words[:_MOST_WORDS]) if mask >> at & 1]
    # An id may be a line number, which moves. It is used only where the words and the time say too little.
    when = row.time.astimezone(UTC).isoformat() if row.time else row.id if len(kept) < 2 else None
    facts = (suite, when, finding.resume_at, label_of(entry))
    return f"{len(words)}:{mask:x}:{digest(kept, facts)}"


def row_name(suite: str, entry: FlaggedRow, inputs: Mapping[str, Any] | None, sanitised: Mapping[str, Any]) -> str:
    """Return the name of a row whose draft holds `sanitised`. No word with a digit goes into it."""
    words = _row_words(entry, inputs)
    shown = set(filter(str.isalpha, _words(sanitised.values())))
    mask = sum(1 << at for at, word in enumerate(words[:_MOST_WORDS]) if word in shown)
    return _name(suite, entry, words, mask)


class RowNames:
    """Stored names, in which rows are looked up."""

    def __init__(self, names: Iterable[str | None]) -> None:
        self._names = set(filter(None, names))
        self._masks: dict[int, set[int]] = defaultdict(set)
        for count, mask, _ in (name.split(":") for name in self._names):
            self._masks[int(count)].add(int(mask, 16))

    def of(self, suite: str, entry: FlaggedRow, inputs: Mapping[str, Any] | None) -> set[str]:
        """Return the stored names that this row has."""
        words = _row_words(entry, inputs) if self._names else []
        return self._names.intersection(_name(suite, entry, words, mask) for mask in self._masks.get(len(words), ()))
