"""Recognises a row that was drafted under draft format 1, so that the decision on it goes on holding.

An id is a digest of the inputs with their personal data blanked, so it changes whenever detection does. The earlier
detectors are gone. In their place, this tries the ways in which they could have differed from today's rules.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain, combinations, islice, pairwise, product
from typing import Any

from tracegold.util.values import digest
from tracegold_miner.language.vocabulary import folded, words
from tracegold_miner.sanitise.sanitiser import Marked
from tracegold_miner.sanitise.spans import Span

_MOST_TRIED = 20_000
_WORD = re.compile(r"[(+@#]{0,2}[^\W_]+")


def former_ids(suite: str, marked: Marked, label: Sequence[Any]) -> Iterator[str]:
    """Yield the ids that the inputs could have had, the likeliest first. `marked` holds only what rules found."""
    inputs = marked.value["inputs"]
    yield digest(suite, marked.blanked(inputs), *label)
    key = next((key for key in ("message", "text") if isinstance(inputs.get(key), str)), None)
    if key is None:
        return
    text, blank = inputs[key], marked.with_blanks(inputs)
    for spans in islice(_other_markings(text, marked.spans_in(text)), _MOST_TRIED):
        edges = [0, *chain.from_iterable(spans), len(text)]
        kept = "_".join(text[start:end] for start, end in zip(edges[::2], edges[1::2], strict=True))
        yield digest(suite, digest(blank | {key: re.sub(r"\d+", "#", kept)}), *label)


def _other_markings(text: str, today: Sequence[Span]) -> Iterator[list[tuple[int, int]]]:
    """Yield markings that drop any of today's spans, and add or reshape up to three."""
    telling = [found for found in _WORD.finditer(text[:1000]) if folded(found.group()) not in words("function")]
    starts = {at for found in telling for at in (found.start(), found.end() - len(found.group().lstrip("(+@#")))}
    runs = sorted(
        {(start, found.end()) for start in starts for found in telling if 0 < found.end() - start <= 80},
        key=lambda run: (run[1] - run[0], run),
    )
    present = [(span.start, span.end) for span in today[:4]]
    rest = [(span.start, span.end) for span in today[4:]]
    for count in range(4):
        additions = islice(combinations(runs if count < 3 else runs[:30], count), _MOST_TRIED)
        for added, keeps in product(additions, product((1, 0), repeat=len(present))):
            spans = sorted([*added, *rest, *(span for span, keep in zip(present, keeps, strict=True) if keep)])
            if all(one[1] <= other[0] for one, other in pairwise(spans)):
                yield spans
