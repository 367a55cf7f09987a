"""Tell which languages and scripts of a value no detector of names can read."""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Sequence
from typing import Any

from tracegold.util.values import leaves
from tracegold_miner.language.lexicon import ENGLISH, UNDETERMINED, language_of
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sanitise.configured import Configured

_LATIN = "Latin"


def uncovered(value: Any, detectors: Sequence[Configured]) -> list[str]:
    """Return the codes of the uncovered languages in a sanitised value, and then the names of the uncovered scripts.

    The built-in detectors cover English, in Latin letters. Scripts count apart from languages, since a name in
    Cyrillic leaves a sentence English. A text that is too short to tell has no language.
    """
    languages, scripts = set[str | None](), set[str]()
    for text in {_without_stand_ins(text) for _, text in leaves(value) if isinstance(text, str)}:
        if not (text.isascii() and text.isidentifier() and "_" in text):
            languages.update(map(language_of, text.splitlines()))
        scripts.update(() if text.isascii() else _scripts_in(text))
    languages -= {ENGLISH, UNDETERMINED}.union(*(each.languages for each in detectors))
    scripts -= {_LATIN}.union(*(each.scripts for each in detectors))
    return [*sorted(filter(None, languages)), *sorted(scripts)]


def _without_stand_ins(text: str) -> str:
    edges = [0, *(edge for place in stand_ins.places(text) for edge in place), len(text)]
    return " ".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))


def _scripts_in(text: str) -> set[str]:
    """Return the scripts of a text's letters, by their Unicode names. A lone letter, as in `5 μm`, is a symbol."""
    letters = (char for char in unicodedata.normalize("NFKC", text) if unicodedata.category(char) in ("Lu", "Ll", "Lo"))
    counts = Counter(unicodedata.name(letter, "unknown").partition(" ")[0].title() for letter in letters)
    return {"Han" if script == "Cjk" else script for script, count in counts.items() if count > 1}
