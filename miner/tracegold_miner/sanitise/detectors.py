"""Runs the detectors that the config asks for."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tracegold.errors import suggest
from tracegold.project import Project
from tracegold_miner.sanitise import by_key, contacts, credentials, identifiers, optional
from tracegold_miner.sanitise.names import NameDetector, find_in_handles
from tracegold_miner.sanitise.spans import INVISIBLE, Span, in_plain_typography, merge_spans, pattern_spans, unescaped

if TYPE_CHECKING:
    from tracegold_miner.sanitise.name_model import NameModel

Find = Callable[[str], Iterable[Span]]

BUILT_IN: tuple[Find, ...] = (
    contacts.find_online,
    credentials.find_secrets,
    identifiers.find_numbers,
    contacts.find_phones,
    contacts.find_addresses,
    identifiers.find_device_data,
    by_key.find,
    find_in_handles,
)
"""These run on every text. A kind that `stand_ins` does not know is replaced by a code of the same shape."""


@dataclass(frozen=True)
class Configured:
    find: Find
    covers: frozenset[str] = frozenset()
    """The languages (`de`) and scripts (`Cyrillic`) in which it finds names, so that uncommon words may stay."""
    prose_only: bool = False
    """It is given only what the name model is given, since it would take a key or an identifier for a name."""


def load_detectors(project: Project) -> list[Configured]:
    """Return the project's detectors, in order. One that is not installed raises, and is never left out."""
    names = enumerate(project.config.sanitise.detectors)
    return [_load(project, name, index) for index, name in names if name != "multilingual"]  # that is built in


def _load(project: Project, name: str, index: int) -> Configured:
    if name == "presidio":
        return Configured(optional.Presidio().find)
    if name == "privacy-filter":
        return Configured(optional.PrivacyFilter().find, prose_only=True)
    place = ("sanitise", "detectors", index)
    if ":" not in name:
        hint = suggest(name, ["presidio", "privacy-filter"])
        raise project.error(place, f"`{name}` is no detector. {hint} Write your own as module:name.")
    find = project.plugin(name, "find", {}, *place)

    def guarded(text: str) -> list[Span]:
        try:
            spans = [Span(int(start), int(end), str(kind)) for start, end, kind in find(text) or ()]
        except Exception as error:  # going on would leave unsanitised what it was meant to find
            raise project.error(place, f"`{name}` raised {type(error).__name__}, so the text was not used.") from None
        if not all(0 <= span.start < span.end <= len(text) for span in spans):
            raise project.error(place, f"`{name}` gave a span outside the text. Give (start, end, kind).")
        return spans

    def declared(attribute: str) -> Iterable[str]:
        given = getattr(getattr(find, "__self__", find), attribute, ())
        if not isinstance(given, list | tuple | set | frozenset) or not all(isinstance(each, str) for each in given):
            raise project.error(place, f"`{attribute}` of `{name}` must be a list of strings.")
        return given

    return Configured(
        guarded, frozenset([*map(str.lower, declared("languages")), *map(str.title, declared("scripts"))])
    )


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
        self.covered = frozenset(name for each in self.configured for name in each.covers)
        self._names = NameDetector(None if self._config.names == "list" else self._load_model, self.covered)
        self._cache: dict[tuple[str, bool, bool], list[Span]] = {}

    def _load_model(self) -> NameModel:
        """Return the name model, downloading it if needed. A failure raises, and never falls back."""
        from tracegold_miner.sanitise import name_model

        path = self._config.model_path
        return name_model.load(self._project.path(path) if path else name_model.fetch())

    def find_all(self, texts: Iterable[str], names: bool = True, bulk: bool = False) -> dict[str, list[Span]]:
        """Return the spans of each text, in order and without overlaps. Many texts at once are quicker than one.

        With `names=False`, the name detector is skipped. With `bulk`, the model reads only doubtful phrases.
        """
        if len(self._cache) > _CACHE_SIZE:
            self._cache.clear()
        wanted = list(dict.fromkeys(texts))
        new = [text for text in wanted if (text, names, bulk) not in self._cache]
        visible = [INVISIBLE.sub("", text) for text in new]
        spaced = list(map(unescaped, visible))
        people: Sequence[list[Span]] = self._names.find_all(spaced, bulk) if names and new else [[] for _ in new]
        for text, seen, found in zip(new, visible, people, strict=True):
            born = (each for name in found for each in identifiers.birth_date_after(name, seen))
            ruled = identifiers.added(in_plain_typography(unescaped(seen)), [*born, *self._find_by_rules(seen, names)])
            spans = merge_spans(self._without_allowed(unescaped(seen), [*found, *ruled]))
            self._cache[text, names, bulk] = spans if seen == text else _restore_offsets(text, spans)
        return {text: self._cache[text, names, bulk] for text in wanted}

    def _find_by_rules(self, text: str, is_prose: bool) -> Iterator[Span]:
        plain = in_plain_typography(text)
        for find in BUILT_IN:
            yield from find(unescaped(plain))
        if "\\" in text:  # in a password, a backslash is one more character
            yield from credentials.find_secrets(plain)
        for find in (each.find for each in self.configured if is_prose or not each.prose_only):
            yield from find(text)
        for kind, pattern in self._patterns.items():
            yield from pattern_spans(pattern, text, kind)
        if self._deny:
            yield from (span for each in {text, unescaped(text)} for span in pattern_spans(self._deny, each, "denied"))

    def is_denied(self, text: str) -> bool:
        return bool(self._deny and self._deny.search(text))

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
                    start = span.start + rest.start()
                    yield type(span)(start + trimmed.start(), start + trimmed.end(), span.kind)


def _restore_offsets(text: str, spans: list[Span]) -> list[Span]:
    """Return spans that were found with invisible characters removed, as offsets into the original text."""
    places = [index for index, char in enumerate(text) if not INVISIBLE.match(char)]
    return [type(span)(places[span.start], places[span.end - 1] + 1, span.kind) for span in spans]
