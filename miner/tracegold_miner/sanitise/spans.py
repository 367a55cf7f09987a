"""Spans, which say where personal data is in a text, and helpers to make and merge them."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")  # the soft hyphen and zero-width characters
_MOST_SPECIFIC_FIRST = (
    "secret",
    "email",
    "url",
    "iban",
    "card",
    "national_id",
    "ip",
    "birth_date",
    "account",
    "phone",
    "address",
    "handle",
)


class Span(NamedTuple):
    """`text[start:end]` is personal data of this kind, such as `person`, `email` or a kind of your own."""

    start: int
    end: int
    kind: str


class Guess(Span):
    """A value that no rule knows, and that goes only because nothing explains it. The log's evidence may yet do so."""

    __slots__ = ()


class Detector(Protocol):
    def find(self, text: str) -> Iterable[Span]:
        """Return the spans of personal data in one text."""


def pattern_spans(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Span]:
    """Return a span for each match. If the pattern has a group called `value`, the span covers only that group."""
    group = "value" if "value" in pattern.groupindex else 0
    return (Span(*match.span(group), kind) for match in pattern.finditer(text) if match.group(group))


def _priority(span: Span) -> tuple[int, int]:
    """Return a sort key by which longer spans win, and then more specific kinds."""
    rank = _MOST_SPECIFIC_FIRST.index(span.kind) if span.kind in _MOST_SPECIFIC_FIRST else len(_MOST_SPECIFIC_FIRST)
    return span.end - span.start, -rank


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order, without overlaps. A name that overlaps an email, URL or handle is cut short."""
    spans = list(spans)
    addresses = _join_overlapping(span for span in spans if span.kind in ("email", "url", "handle"))
    ends = [span.end for span in addresses]

    def clipped(span: Span) -> Iterator[Span]:
        start, index = span.start, bisect_right(ends, span.start)
        while span.kind == "person" and index < len(ends) and addresses[index].start < span.end:
            yield type(span)(start, addresses[index].start - 1, span.kind)
            start, index = ends[index] + 1, index + 1
        yield type(span)(start, span.end, span.kind)

    return _join_overlapping(part for span in spans for part in clipped(span) if part.start < part.end)


def _join_overlapping(spans: Iterable[Span]) -> list[Span]:
    """Return the spans in order. Overlapping spans become one, which takes the kind of the longest."""
    result: list[Span] = []
    strongest = (0, 0)
    for span in sorted(spans):
        if result and span.start < result[-1].end:
            kind = span.kind if _priority(span) > strongest else result[-1].kind
            made = Guess if type(span) is type(result[-1]) is Guess else Span
            result[-1] = made(result[-1].start, max(result[-1].end, span.end), kind)
            strongest = max(strongest, _priority(span))
        else:
            result.append(span)
            strongest = _priority(span)
    return result


def has_cue_before(cue: re.Pattern[str], text: str, position: int, reach: int = 50) -> bool:
    """Return whether `cue` occurs in the `reach` characters before `position`."""
    return bool(cue.search(text, max(0, position - reach), position))
