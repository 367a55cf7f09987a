"""Run all the detectors, and the user's own patterns and lists, over texts."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

from tracegold.project import Project
from tracegold_miner.sanitise.configured import load_detectors
from tracegold_miner.sanitise.detectors import codes
from tracegold_miner.sanitise.detectors.bulk_names import BulkNames
from tracegold_miner.sanitise.detectors.names import NameDetector
from tracegold_miner.sanitise.detectors.registry import BUILT_IN
from tracegold_miner.sanitise.spans import INVISIBLE, Span, merge_spans, pattern_spans

_CACHE_SIZE = 20_000


def phrase_pattern(phrases: Iterable[str]) -> re.Pattern[str] | None:
    """Return a pattern for the whole phrases in any case and spacing, or None if there are none.

    An underscore counts as a space.
    """
    spelled = [
        r"[\s_]{1,4}".join(map(re.escape, phrase.split()))
        for phrase in sorted(phrases, key=lambda p: (-len(p), p))
        if phrase.strip()
    ]
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(spelled)})(?![^\W_])", re.IGNORECASE) if spelled else None


class Detection:
    """Runs a project's detectors, with its `allow` and `deny` lists, and caches the result for each text."""

    def __init__(self, project: Project) -> None:
        project.use("sanitise")
        self._project, self._config = project, project.config.sanitise
        self._allow, self._deny = phrase_pattern(self._config.allow), phrase_pattern(self._config.deny)
        self._patterns = {kind: re.compile(pattern) for kind, pattern in self._config.patterns.items()}
        self.configured = load_detectors(project)
        self._cache: dict[tuple[str, bool, bool], list[Span]] = {}

    @cached_property
    def names(self) -> NameDetector:
        """Return the name detector, downloading its model if needed. A failure raises, and never falls back."""
        if self._config.names == "list":
            return NameDetector(None)
        from tracegold_miner.sanitise.detectors import name_model

        path = self._config.model_path
        return NameDetector(name_model.load(self._project.path(path) if path else name_model.fetch()))

    def find_all(self, texts: Iterable[str], names: bool = True, bulk: bool = False) -> dict[str, list[Span]]:
        """Return the spans of each text, in order and without overlaps. Many texts at once are quicker than one.

        With `names=False`, the name detector is skipped. With `bulk`, the model reads only doubtful phrases.
        """
        if len(self._cache) > _CACHE_SIZE:
            self._cache.clear()
        wanted = list(dict.fromkeys(texts))
        new = [text for text in wanted if (text, names, bulk) not in self._cache]
        visible = [INVISIBLE.sub("", text) for text in new]
        people: Sequence[list[Span]] = self._find_names(visible, bulk) if names and new else [[] for _ in new]
        for text, seen, found in zip(new, visible, people, strict=True):
            ruled = codes.added(seen, self._find_by_rules(seen, names))
            spans = merge_spans(self._without_allowed(seen, [*found, *ruled]))
            self._cache[text, names, bulk] = spans if seen == text else _restore_offsets(text, spans)
        return {text: self._cache[text, names, bulk] for text in wanted}

    def _find_names(self, texts: Sequence[str], bulk: bool) -> list[list[Span]]:
        return (BulkNames(self.names) if bulk and self._config.names != "list" else self.names).find_all(texts)

    def _find_by_rules(self, text: str, is_prose: bool) -> Iterator[Span]:
        for find in (*BUILT_IN, *(each.find for each in self.configured if is_prose or not each.prose_only)):
            yield from find(text)
        for kind, pattern in self._patterns.items():
            yield from pattern_spans(pattern, text, kind)
        if self._deny:
            yield from pattern_spans(self._deny, text, "denied")

    def is_allowed(self, value: str) -> bool:
        """Return whether the whole value is a phrase in `sanitise.allow`."""
        return bool(self._allow and self._allow.fullmatch(value))

    def _without_allowed(self, text: str, spans: list[Span]) -> Iterator[Span]:
        """Drop spans inside an allowed phrase, and cut allowed words out of longer names. `deny` spans stay."""
        allowed = bytearray(len(text))
        for found in self._allow.finditer(text) if self._allow else ():
            allowed[found.start() : found.end()] = b"\1" * len(found.group())
        for span in spans:
            inside = allowed[span.start : span.end]
            if span.kind == "denied" or not any(inside) or (span.kind != "person" and not all(inside)):
                yield span
                continue
            for rest in re.finditer(b"\0+", inside):
                if trimmed := re.search(r"\w(?:.*\w)?", text[span.start + rest.start() : span.start + rest.end()]):
                    yield type(span)(
                        span.start + rest.start() + trimmed.start(),
                        span.start + rest.start() + trimmed.end(),
                        span.kind,
                    )


def _restore_offsets(text: str, spans: list[Span]) -> list[Span]:
    """Return spans that were found with invisible characters removed, as offsets into the original text."""
    places = [index for index, char in enumerate(text) if not INVISIBLE.match(char)]
    return [type(span)(places[span.start], places[span.end - 1] + 1, span.kind) for span in spans]
