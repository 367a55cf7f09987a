"""Find the names in a large result, which the model would take minutes to read.

The lists and the dictionary settle most words. The model reads each doubtful phrase once, with a few words around it.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from enum import Enum, auto

from tracegold_miner.language import lexicon
from tracegold_miner.language.vocabulary import WORD, folded, is_ordinary, words
from tracegold_miner.sanitise.detectors.names import NameDetector
from tracegold_miner.sanitise.spans import Guess, Span

_TOKEN = re.compile(rf"(?<![\w@/\\.#=])(?>{WORD.pattern})(?![\w@/\\=]|\.\w)")
_BEFORE, _AFTER = re.compile(r"(?:\b[^\W\d_]+ ){0,2}$"), re.compile(r"(?:['’]s)?(?: [^\W\d_]{1,20}\b)?")
_EVERYDAY, _RARE = 4.3, 3.0  # Zipf frequencies
_MOST_ASKED = 120
"""The model reads at most this many phrases of each doubt, which takes it about two seconds."""


class _Doubt(Enum):
    """How much a phrase looks like a name."""

    SLIGHT = auto()
    """A dictionary word whose capital may be the sentence's. It stays unless the model takes it for a name."""
    REAL = auto()
    """It goes unless the model has read it and found no name."""
    GRAVE = auto()
    """A rare word with a capital, in no dictionary. It goes."""


class BulkNames:
    def __init__(self, detector: NameDetector) -> None:
        self._detector, self._lists = detector, NameDetector(None)

    def find_all(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the name spans of each text, in the order of the texts."""
        found = self._lists.find_all(texts)
        doubtful = [list(_doubtful(text, spans)) for text, spans in zip(texts, found, strict=True)]
        samples: dict[_Doubt, dict[str, tuple[str, str]]] = {doubt: {} for doubt in _Doubt}
        for text, phrases in zip(texts, doubtful, strict=True):
            for start, end, doubt in phrases:
                before, after = _BEFORE.search(text, max(0, start - 30), start), _AFTER.match(text, end)
                samples[doubt].setdefault(text[start:end], (before[0] if before else "", after[0] if after else ""))
        verdicts = {doubt: self._ask(samples[doubt]) for doubt in (_Doubt.SLIGHT, _Doubt.REAL)}
        for text, spans, phrases in zip(texts, found, doubtful, strict=True):
            for start, end, doubt in phrases:
                names = verdicts.get(doubt, {}).get(text[start:end])
                if names is not None:
                    spans += [Span(start + first, start + last, "person") for first, last in names]
                elif doubt is not _Doubt.SLIGHT:
                    spans.append(Guess(start, end, "person"))
        return found

    def _ask(self, samples: dict[str, tuple[str, str]]) -> dict[str, list[tuple[int, int]]]:
        """Return where the model finds a name in each phrase, for as many as it has time to read."""
        asked = list(samples.items())[:_MOST_ASKED]
        found = self._detector.find_all([before + phrase + after for phrase, (before, after) in asked])
        return {
            phrase: [
                (first, last)
                for span in spans
                if (first := max(0, span.start - len(before))) < (last := min(len(phrase), span.end - len(before)))
            ]
            for (phrase, (before, _)), spans in zip(asked, found, strict=True)
        }


def _doubtful(text: str, listed: Sequence[Span]) -> Iterator[tuple[int, int, _Doubt]]:
    """Yield each run of capitalised or unknown words that the lists have not settled."""
    settled = bytearray(len(text))
    for span in listed:
        settled[span.start : span.end] = b"\1" * (span.end - span.start)
    runs: list[list[re.Match[str]]] = []
    language = lexicon.language_of(text) or lexicon.ENGLISH
    for found in _TOKEN.finditer(text):
        word = found[0]
        if len(word) < 2 or word.lower() in words("function"):
            continue
        if not word.islower() or _is_strange(word, language):
            if not (runs and text[runs[-1][-1].end() : found.start()] in (" ", "-", "'", "’") and len(runs[-1]) < 5):
                runs.append([])
            runs[-1].append(found)
    for run in runs:
        start, end = run[0].start(), run[-1].end()
        unsettled = [found[0] for found in run if not settled[found.start()]]
        opens = not re.search(r"[\w,] $", text[max(0, start - 2) : start])
        if any(word.istitle() and _is_strange(word, language) for word in unsettled):
            yield start + (len(run[0][0]) + 1) * (opens and is_ordinary(folded(run[0][0]))), end, _Doubt.GRAVE
        elif any(_may_be_name(word, language) for word in unsettled):
            is_slight = len(run) == 1 and (run[0][0].isupper() or (opens and not run[0][0].islower()))
            yield start, end, _Doubt.SLIGHT if is_slight else _Doubt.REAL
        elif len(run) > 1 and not all(is_ordinary(folded(word)) for word in unsettled):
            yield start, end, _Doubt.SLIGHT


def _is_strange(word: str, language: str) -> bool:
    return lexicon.frequency(word.lower(), language) < _RARE and lexicon.is_unknown(word, language)


def _may_be_name(word: str, language: str) -> bool:
    key = folded(word)
    return key in words("ambiguous") or (not is_ordinary(key) and lexicon.frequency(key, language) < _EVERYDAY)
