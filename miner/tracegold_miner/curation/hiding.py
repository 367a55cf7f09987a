"""Find the words of a draft that a reviewer should look at, and keep those lists true when one is replaced."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Any

from tracegold.util.values import leaves
from tracegold_miner.model.draft import Draft
from tracegold_miner.sanitise import stand_ins


def word_pattern(words: Iterable[str]) -> re.Pattern[str]:
    """Return a pattern for the whole words in any case. One may follow an escape such as `\\n`, as it does in JSON."""
    spelled = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?:(?<![^\W_])|(?<=\\[nrt]))(?:{spelled})(?![^\W_])", re.IGNORECASE)


def rare_words(draft: Draft) -> list[str]:
    """Return the draft's rare words that its case still has."""
    return _still_in_case(draft, draft.rare)


def common_values(draft: Draft) -> list[str]:
    """Return the values that the case still has, and that stayed only because many users have them."""
    listed = draft.case.metadata.get("common")
    return _still_in_case(draft, map(str, listed)) if isinstance(listed, list) else []


def _still_in_case(draft: Draft, words: Iterable[str]) -> list[str]:
    parts = leaves([draft.case.inputs, draft.case.expected_output])
    text = "\n".join(str(each) for path, value in parts for each in (*path, value))
    return [word for word in words if word and word_pattern([word]).search(text)]


def with_lists_updated(draft: Draft, common: list[Any]) -> Draft:
    """Return the draft without the rare words that it has lost, and with those of `common` that are no stand-ins."""
    kept = [value for value in common if (0, len(str(value))) not in stand_ins.places(str(value))]
    metadata = {key: value for key, value in draft.case.metadata.items() if key != "common"}
    case = draft.case.model_copy(update={"metadata": metadata | ({"common": kept} if kept else {})})
    return draft.model_copy(update={"case": case, "rare": rare_words(draft)})
