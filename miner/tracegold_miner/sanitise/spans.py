"""Where personal data is in a text."""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from typing import NamedTuple, Protocol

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


class Detector(Protocol):
    def find(self, text: str) -> Iterable[Span]:
        """The personal data in one text."""


def found_by(pattern: re.Pattern[str], text: str, kind: str) -> Iterator[Span]:
    """A span for each match: of the group called `value`, if the pattern has one."""
    group = "value" if "value" in pattern.groupindex else 0
    return (Span(*match.span(group), kind) for match in pattern.finditer(text) if match.group(group))


def _weight(span: Span) -> tuple[int, int]:
    rank = _MOST_SPECIFIC_FIRST.index(span.kind) if span.kind in _MOST_SPECIFIC_FIRST else len(_MOST_SPECIFIC_FIRST)
    return span.end - span.start, -rank


def merged(spans: Iterable[Span]) -> list[Span]:
    """In order, and not overlapping. A name that runs on into an address such as an email stops short of it."""
    spans = list(spans)
    addresses = _joined(span for span in spans if span.kind in ("email", "url", "handle"))
    ends = [span.end for span in addresses]

    def clipped(span: Span) -> Iterator[Span]:
        start, index = span.start, bisect_right(ends, span.start)
        while span.kind == "person" and index < len(ends) and addresses[index].start < span.end:
            yield Span(start, addresses[index].start - 1, span.kind)
            start, index = ends[index] + 1, index + 1
        yield Span(start, span.end, span.kind)

    return _joined(part for span in spans for part in clipped(span) if part.start < part.end)


def _joined(spans: Iterable[Span]) -> list[Span]:
    """In order, with those that overlap made one, which takes the kind of the longest."""
    result: list[Span] = []
    strongest = (0, 0)
    for span in sorted(spans):
        if result and span.start < result[-1].end:
            kind = span.kind if _weight(span) > strongest else result[-1].kind
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end), kind)
            strongest = max(strongest, _weight(span))
        else:
            result.append(span)
            strongest = _weight(span)
    return result


def cue_before(cue: re.Pattern[str], text: str, position: int, reach: int = 50) -> bool:
    return bool(cue.search(text, max(0, position - reach), position))
