"""All the detectors, and the user's own lists, run over texts."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from tracegold.project import Project
from tracegold_miner.sanitise.detectors import addresses, keys, numbers, online, phones, secrets
from tracegold_miner.sanitise.detectors.names import Names, in_handles
from tracegold_miner.sanitise.spans import Span, found_by, merged

_BY_PATTERN = (online.find, secrets.find, numbers.find, phones.find, addresses.find, keys.find, in_handles)
_INVISIBLE = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")
_REMEMBERED = 20_000


def any_of(phrases: Iterable[str]) -> re.Pattern[str] | None:
    """A pattern for whole phrases, in any case and spacing. An underscore is a boundary too."""
    spelled = [
        r"[\s_]{1,4}".join(map(re.escape, phrase.split()))
        for phrase in sorted(phrases, key=lambda p: (-len(p), p))
        if phrase.strip()
    ]
    return re.compile(rf"(?<![^\W_])(?:{'|'.join(spelled)})(?![^\W_])", re.IGNORECASE) if spelled else None


class Detection:
    def __init__(self, project: Project) -> None:
        project.use("sanitise")
        self._project, self._config = project, project.config.sanitise
        self._allow, self._deny = any_of(self._config.allow), any_of(self._config.deny)
        self._patterns = {kind: re.compile(pattern) for kind, pattern in self._config.patterns.items()}
        self._own = [self._detector(name, index) for index, name in enumerate(self._config.detectors)]
        self._remembered: dict[tuple[str, bool], list[Span]] = {}

    @cached_property
    def names(self) -> Names:
        """Loads the model, and downloads it if need be. It never falls back to the list unasked."""
        if self._config.names == "list":
            return Names(None)
        from tracegold_miner.sanitise.detectors import name_model

        path = self._config.model_path
        return Names(name_model.load(self._project.path(path) if path else name_model.fetch()))

    def _detector(self, name: str, index: int) -> Callable[[str], Iterable[Span]]:
        if name == "presidio":
            from tracegold_miner.sanitise.detectors.presidio import Presidio

            return Presidio().find
        place = ("sanitise", "detectors", index)
        find = self._project.plugin(name, "find", {}, *place)

        def guarded(text: str) -> list[Span]:
            try:
                spans = [Span(int(start), int(end), str(kind)) for start, end, kind in find(text) or ()]
            except Exception as error:  # going on would leave unsanitised what it was meant to find
                raise self._project.error(
                    place, f"`{name}` raised {type(error).__name__}, so the text was not used."
                ) from None
            if not all(0 <= span.start < span.end <= len(text) for span in spans):
                raise self._project.error(place, f"`{name}` gave a span outside the text. Give (start, end, kind).")
            return spans

        return guarded

    def find_all(self, texts: Iterable[str], names: bool = True) -> dict[str, list[Span]]:
        """The spans of each text, in order and not overlapping. The model works best on many texts at once.

        Without `names`, only patterns and lists of the user's own are used.
        """
        if len(self._remembered) > _REMEMBERED:
            self._remembered.clear()
        wanted = list(dict.fromkeys(texts))
        new = [text for text in wanted if (text, names) not in self._remembered]
        visible = [_INVISIBLE.sub("", text) for text in new]
        people: Sequence[list[Span]] = self.names.find_all(visible) if names and new else [[] for _ in new]
        for text, seen, found in zip(new, visible, people, strict=True):
            spans = merged(self._allowed_out(seen, [*found, *self._by_rule(seen)]))
            self._remembered[text, names] = spans if seen == text else _around_invisible(text, spans)
        return {text: self._remembered[text, names] for text in wanted}

    def _by_rule(self, text: str) -> Iterator[Span]:
        for find in (*_BY_PATTERN, *self._own):
            yield from find(text)
        for kind, pattern in self._patterns.items():
            yield from found_by(pattern, text, kind)
        if self._deny:
            yield from found_by(self._deny, text, "denied")

    def is_allowed(self, value: str) -> bool:
        return bool(self._allow and self._allow.fullmatch(value))

    def _allowed_out(self, text: str, spans: list[Span]) -> Iterator[Span]:
        """An allowed phrase frees the spans inside it, and its own words in a longer name. `deny` outranks it."""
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
                    yield Span(
                        span.start + rest.start() + trimmed.start(),
                        span.start + rest.start() + trimmed.end(),
                        span.kind,
                    )


def _around_invisible(text: str, spans: list[Span]) -> list[Span]:
    """Spans that were found with the zero-width characters taken out, as they stand with them in."""
    places = [index for index, char in enumerate(text) if not _INVISIBLE.match(char)]
    return [Span(places[span.start], places[span.end - 1] + 1, span.kind) for span in spans]
