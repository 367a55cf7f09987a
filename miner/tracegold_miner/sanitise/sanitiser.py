"""Sanitise a whole value, such as a case, so that one person gets one stand-in throughout."""

from __future__ import annotations

import copy
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracegold.project import Project
from tracegold.util.values import KeyPath, digest
from tracegold_miner.language import lexicon
from tracegold_miner.language.vocabulary import WORD, folded, is_ordinary, words
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sanitise.detection import Detection, phrase_pattern
from tracegold_miner.sanitise.detectors import keys
from tracegold_miner.sanitise.detectors.names import PARTICLES
from tracegold_miner.sanitise.spans import Guess, Span, merge_spans
from tracegold_miner.sanitise.stand_ins import StandIns

Piece = tuple[str, str | None]
"""One string of a nested value, with the kind of data that its key implies. A key itself has the kind KEY."""

KEY = "(key)"
_IDENTIFIER = re.compile(r"\$?[a-z][a-z0-9]*(?:[A-Z_][a-z0-9]*)*")
_PART_OF_A_WORD = re.compile(r"(?<=\d)|(?<=\w\w['’])|(?<=\b[Ii]['’])|\w+n['’]t\b|\w\w\d")
"""Matches where a few letters are only part of a word: "23rd", "we'll", "don't" or "ed25519"."""
_MAX_VALUES = 500


def _pieces(value: Any, path: KeyPath = (), kind: str | None = None) -> Iterator[tuple[KeyPath, Piece]]:
    """Yield every key, string and whole number in a nested value, with its path."""
    if isinstance(value, dict):
        for key, item, inner in keys.items_with_kinds(value, kind):
            yield (*path, key), (key, KEY)
            yield from _pieces(item, (*path, key), inner)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pieces(item, (*path, index), kind)
    elif isinstance(value, str):
        yield path, (value, None if kind == keys.AMOUNT else kind)
    elif _is_whole_number(value) and kind != keys.AMOUNT:
        yield path, (str(int(value)), kind)


def _is_whole_number(value: Any) -> bool:
    """Return whether the value is an int or a whole float: a table stores ids as floats if some are missing."""
    return type(value) is int or (type(value) is float and value.is_integer())


def _rewrite_pieces(value: Any, rewrite: Callable[[Piece], str], kind: str | None = None) -> Any:
    """Return a copy of the value with each piece rewritten. A number stays a number if its new text is one."""
    if isinstance(value, dict):
        return {
            rewrite((key, KEY)): _rewrite_pieces(item, rewrite, inner)
            for key, item, inner in keys.items_with_kinds(value, kind)
        }
    if isinstance(value, list):
        return [_rewrite_pieces(item, rewrite, kind) for item in value]
    if _is_whole_number(value):
        text = rewrite((str(int(value)), kind))
        return type(value)(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else text
    return rewrite((value, None if kind == keys.AMOUNT else kind)) if isinstance(value, str) else value


@dataclass
class Marked:
    """A value, and where its personal data is. It holds raw text, and must not be written."""

    value: Any
    spans: dict[Piece, list[Span]]

    def originals(self) -> list[str]:
        """Return the raw text of every span."""
        return [text[span.start : span.end] for (text, _), spans in self.spans.items() for span in spans]

    def _replace_spans(self, replace: Callable[[str, str], str], value: Any) -> Any:
        def rewrite(piece: Piece) -> str:
            text, parts, done = piece[0], [], 0
            for span in self.spans.get(piece, ()):
                parts += [text[done : span.start], replace(text[span.start : span.end], span.kind)]
                done = span.end
            return "".join([*parts, text[done:]])

        return _rewrite_pieces(value, rewrite)

    def with_blanks(self, part: Any) -> Any:
        """Return some part of the value, with its personal data and all its digits blanked."""
        blank = self._replace_spans(lambda _value, _kind: "_", part)
        return _rewrite_pieces(blank, lambda piece: re.sub(r"\d+", "#", piece[0]))

    def blanked(self, part: Any) -> str:
        """Return a digest of `with_blanks`."""
        return digest(self.with_blanks(part))

    def with_stand_ins(self, attempt: int = 0, containing: str | None = None) -> Any:
        """Return the value with its personal data replaced. Each `attempt` number gives another fixed choice.

        A name that contains the text `containing` gets a stand-in that contains it too, if there is one.
        """
        present = (
            [text[start:end] for text, _ in self.spans for start, end in stand_ins.places(text)]
            if self.originals()
            else []
        )
        chosen = StandIns(f"{self.blanked(self.value)}/{attempt}", [*self.originals(), *present], containing)
        return self._replace_spans(chosen.replace, self.value)


class Sanitiser:
    """Finds and replaces the personal data in JSON-like values, by one project's `sanitise` settings."""

    def __init__(self, project: Project) -> None:
        self.detection = Detection(project)
        config = project.config
        dimensions = [each for suite in config.suites.values() for each in suite.dimensions.items()]
        self.trusted = {
            *config.routing.categories,
            *config.routing.neutral_categories,
            *(word for name, dimension in dimensions for word in (name, *dimension.labels)),
        }
        """Words from the config. A value that is exactly one of them is not from the log."""
        self._explains: Callable[[str], bool] = lambda _value: False

    def sparing(self, explains: Callable[[str], bool]) -> Sanitiser:
        """Return a sanitiser that leaves a `Guess` alone if `explains` its text. The two share their detectors."""
        other = copy.copy(self)
        other._explains = explains
        return other

    def _needs_names(self, piece: Piece) -> bool:
        """Return whether to look for names in the piece. Identifiers such as `seat_map` are skipped."""
        text, kind = piece
        return not (
            _IDENTIFIER.fullmatch(text[:200]) and (kind == KEY or "_" in text) and not any(map(str.isdigit, text))
        )

    def _detect(self, pieces: Collection[Piece], names: bool = True) -> dict[Piece, list[Span]]:
        wanted = [piece for piece in pieces if piece[0] not in self.trusted]
        prose = {piece for piece in wanted if names and self._needs_names(piece)}
        full = self.detection.find_all(piece[0] for piece in wanted if piece in prose)
        brief = self.detection.find_all((piece[0] for piece in wanted if piece not in prose), names=False)
        found = {}
        for piece in wanted:
            text, kind = piece
            spans = full[text] if piece in prose else brief[text]
            is_explained = any(span.end - span.start == len(text) and span.kind != "person" for span in spans)
            if kind not in (None, KEY) and not is_explained and not self.detection.is_allowed(text):
                spans = merge_spans(
                    [*keys.value_spans(text, kind or ""), *(span for span in spans if span.kind != "person")]
                )
            spans = [
                each for each in spans if not (type(each) is Guess and self._explains(text[each.start : each.end]))
            ]
            found[piece] = [span for span in spans if names or span.kind != "person"]
        return found

    def unknown_words(self, text: str) -> list[str]:
        """Return the words of a text that are in no dictionary of its language, and are no slip in typing one."""
        return lexicon.unknown_words(text)

    def warm(self, values: Iterable[Any]) -> None:
        """Detect in many values at once and cache the results, so that later calls on them are quick."""
        self._detect(list(dict.fromkeys(piece for value in values for _, piece in _pieces(value))))

    def mark(self, value: Any, known: Sequence[tuple[str, str]] = (), context: Sequence[str] = ()) -> Marked:
        """Find the personal data in `value`. What is found in one place, or in `context`, is then found everywhere.

        `known` are (column, value) pairs that the row gives about its user.
        """
        pieces = list(dict.fromkeys(piece for _, piece in _pieces(value)))
        spans = self._detect([*pieces, *((text, None) for text in context)])
        values = [(text[span.start : span.end], span.kind) for (text, _), found in spans.items() for span in found]
        for column, text in known:
            kind = keys.kind_of_key(column) or ("person" if all(map(str.isalpha, text.split())) else "account")
            if column != "user" or len(text) > 4 or not text.isdigit():
                values.append((text, "person" if kind == "handle" and " " in text else kind))
        repeats = _RepeatFinder([(text, kind) for text, kind in values if not self.detection.is_allowed(text)])
        return Marked(
            value, {piece: merge_spans([*spans[piece], *repeats.find(piece)]) for piece in pieces if piece in spans}
        )

    def leftovers(self, value: Any, names: bool = True) -> Iterator[tuple[KeyPath, Piece, Span]]:
        """Yield the personal data in a value that is not a stand-in. This is what `check` reports."""
        placed = list(_pieces(value))
        spans = self._detect(list(dict.fromkeys(piece for _, piece in placed)), names)
        for path, piece in placed:
            yield from ((path, piece, span) for span in stand_ins.not_stand_ins(piece[0], spans.get(piece, ())))

    def settled(self, value: Any) -> Any | None:
        """Replace leftovers until `check` would pass, and return the value, or None after three rounds.

        Rounds are needed because a stand-in can make the model notice a name beside it that it had missed.
        """
        for _ in range(3):
            spans: dict[Piece, list[Span]] = {}
            for _, piece, span in self.leftovers(value):
                spans[piece] = merge_spans([*spans.get(piece, ()), span])
            if not spans:
                return value
            value = Marked(value, spans).with_stand_ins()
        return None

    def lines(self, texts: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
        """Yield each text sanitised on its own, with the spans that were replaced."""
        self.warm(texts)
        for text in texts:
            marked = self.mark(text)
            yield marked.with_stand_ins(), marked.spans.get((text, None), [])

    def hide(self, value: Any, word: str) -> Any:
        """Return the value with one word replaced throughout. Use it when a reviewer says that the word is personal."""
        pattern = phrase_pattern([word]) or re.compile("(?!)")
        kind = "email" if "@" in word else "account" if any(map(str.isdigit, word)) else "person"
        pieces = [piece for _, piece in _pieces(value) if piece[1] != KEY and piece[0] not in self.trusted]
        marked = Marked(
            value, {piece: [Span(*found.span(), kind) for found in pattern.finditer(piece[0])] for piece in pieces}
        )
        return marked.with_stand_ins()

    def clean(self, value: Any, said: str = "") -> Any:
        """Return the value with stand-ins, also for any personal data that it repeats from the text `said`."""
        return self.mark(value, context=[said]).with_stand_ins()


class _RepeatFinder:
    """Finds further occurrences of known personal values, in places where no detector recognised them."""

    def __init__(self, values: Sequence[tuple[str, str]]) -> None:
        names = [word for text, kind in values if kind == "person" for word in WORD.findall(text) if len(word) > 1]
        self._exact = {word for word in names if not word.islower()}
        self._any_case = {
            key for word in names if not is_ordinary(key := folded(word)) and key not in words("ambiguous") | PARTICLES
        }
        self._whole_names = phrase_pattern(
            list(dict.fromkeys(text for text, kind in values if kind == "person" and " " in text))[:_MAX_VALUES]
        )
        others = {
            text.lower(): kind
            for text, kind in values
            if kind not in ("person", keys.BIRTH_DAY)
            and (2 if kind == "secret" else 3) < len(text) < 300
            and (kind == "secret" or not is_ordinary(text.lower()))
        }
        self._kinds = dict(list(others.items())[:_MAX_VALUES])
        self._others = phrase_pattern(self._kinds)

    def find(self, piece: Piece) -> Iterator[Span]:
        text = piece[0]
        last_end = -9
        for found in WORD.finditer(text) if self._any_case or self._exact else ():
            if len(found.group()) < 4 and _PART_OF_A_WORD.match(text, found.start()):
                continue
            if folded(found.group()) in self._any_case or (
                found.group() in self._exact and folded(found.group()) not in words("function")
            ):
                joins = text[last_end : found.start()] == " " if found.start() - last_end == 1 else False
                yield Span(last_end - 1 if joins else found.start(), found.end(), "person")
                last_end = found.end()
        if self._whole_names:
            yield from (Span(*found.span(), "person") for found in self._whole_names.finditer(text))
        if self._others:
            yield from (
                Span(*found.span(), self._kinds.get(found.group().lower(), "account"))
                for found in self._others.finditer(text)
            )
