"""Sanitising a whole value, such as a case, so that one person gets one stand-in throughout."""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tracegold.project import Project
from tracegold.util.values import KeyPath, digest
from tracegold_miner.language.vocabulary import WORD, folded, is_ordinary, words
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sanitise.detection import Detection, any_of
from tracegold_miner.sanitise.detectors import keys
from tracegold_miner.sanitise.detectors.names import PARTICLES
from tracegold_miner.sanitise.spans import Span, merged
from tracegold_miner.sanitise.stand_ins import StandIns

Piece = tuple[str, str | None]
"""A text, with the kind that its key says it is, or KEY where it is itself a key."""

KEY = "(key)"
_PROGRAMMERS_WORD = re.compile(r"\$?[a-z][a-z0-9]*(?:[A-Z_][a-z0-9]*)*")
_MOST_VALUES = 500


def _pieces(value: Any, path: KeyPath = (), kind: str | None = None) -> Iterator[tuple[KeyPath, Piece]]:
    if isinstance(value, dict):
        for key, item, inner in keys.kinds_in(value, kind):
            yield (*path, key), (key, KEY)
            yield from _pieces(item, (*path, key), inner)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pieces(item, (*path, index), kind)
    elif isinstance(value, str):
        yield path, (value, None if kind == keys.AMOUNT else kind)
    elif _is_whole(value) and kind != keys.AMOUNT:
        yield path, (str(int(value)), kind)


def _is_whole(value: Any) -> bool:
    """A table with gaps in a column of numbers stores them all as floats."""
    return type(value) is int or (type(value) is float and value.is_integer())


def _rebuilt(value: Any, rewrite: Callable[[Piece], str], kind: str | None = None) -> Any:
    if isinstance(value, dict):
        return {rewrite((key, KEY)): _rebuilt(item, rewrite, inner) for key, item, inner in keys.kinds_in(value, kind)}
    if isinstance(value, list):
        return [_rebuilt(item, rewrite, kind) for item in value]
    if _is_whole(value):
        text = rewrite((str(int(value)), kind))
        return type(value)(text) if re.fullmatch(r"0|-?[1-9]\d*", text) else text
    return rewrite((value, None if kind == keys.AMOUNT else kind)) if isinstance(value, str) else value


@dataclass
class Marked:
    """A value, and where its personal data is. It holds raw text, and must not be written."""

    value: Any
    spans: dict[Piece, list[Span]]

    def originals(self) -> list[str]:
        return [text[span.start : span.end] for (text, _), spans in self.spans.items() for span in spans]

    def _replaced(self, replace: Callable[[str, str], str], value: Any) -> Any:
        def rewrite(piece: Piece) -> str:
            text, parts, done = piece[0], [], 0
            for span in self.spans.get(piece, ()):
                parts += [text[done : span.start], replace(text[span.start : span.end], span.kind)]
                done = span.end
            return "".join([*parts, text[done:]])

        return _rebuilt(value, rewrite)

    def blanked(self, part: Any) -> str:
        """A digest of some part of the value, with its personal data and all its digits blanked."""
        blank = self._replaced(lambda _value, _kind: "_", part)
        return digest(_rebuilt(blank, lambda piece: re.sub(r"\d+", "#", piece[0])))

    def with_stand_ins(self, attempt: int = 0, containing: str | None = None) -> Any:
        present = (
            [text[start:end] for text, _ in self.spans for start, end in stand_ins.places(text)]
            if self.originals()
            else []
        )
        chosen = StandIns(f"{self.blanked(self.value)}/{attempt}", [*self.originals(), *present], containing)
        return self._replaced(chosen.replace, self.value)


class Sanitiser:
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

    def _needs_names(self, piece: Piece) -> bool:
        """The model is not asked about identifiers, such as `seat_map`, that programmers wrote."""
        text, kind = piece
        return not (
            _PROGRAMMERS_WORD.fullmatch(text[:200]) and (kind == KEY or "_" in text) and not any(map(str.isdigit, text))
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
                spans = merged([*keys.spans_of(text, kind or ""), *(span for span in spans if span.kind != "person")])
            found[piece] = [span for span in spans if names or span.kind != "person"]
        return found

    def warm(self, values: Iterable[Any]) -> None:
        """Look at many values in one go, which is quicker than one by one. The results are remembered."""
        self._detect(list(dict.fromkeys(piece for value in values for _, piece in _pieces(value))))

    def mark(self, value: Any, known: Sequence[tuple[str, str]] = (), context: Sequence[str] = ()) -> Marked:
        """Find the personal data in `value`. What is found in one place, or in `context`, is then found everywhere.

        `known` are (column, value) pairs that the row gives about its user.
        """
        pieces = list(dict.fromkeys(piece for _, piece in _pieces(value)))
        spans = self._detect([*pieces, *((text, None) for text in context)])
        values = [(text[span.start : span.end], span.kind) for (text, _), found in spans.items() for span in found]
        for column, text in known:
            kind = keys.kind_under(column) or ("person" if all(map(str.isalpha, text.split())) else "account")
            if column != "user" or len(text) > 4 or not text.isdigit():
                values.append((text, "person" if kind == "handle" and " " in text else kind))
        everywhere = _Everywhere([(text, kind) for text, kind in values if not self.detection.is_allowed(text)])
        return Marked(
            value, {piece: merged([*spans[piece], *everywhere.find(piece)]) for piece in pieces if piece in spans}
        )

    def leftovers(self, value: Any, names: bool = True) -> Iterator[tuple[KeyPath, Piece, Span]]:
        """The personal data in a value that is not a stand-in: what `check` reports."""
        placed = list(_pieces(value))
        spans = self._detect(list(dict.fromkeys(piece for _, piece in placed)), names)
        for path, piece in placed:
            yield from ((path, piece, span) for span in stand_ins.not_stand_ins(piece[0], spans.get(piece, ())))

    def settled(self, value: Any) -> Any | None:
        """A sanitised value that `check` passes. A stand-in can make the model see a name beside it that it missed."""
        for _ in range(3):
            spans: dict[Piece, list[Span]] = {}
            for _, piece, span in self.leftovers(value):
                spans[piece] = merged([*spans.get(piece, ()), span])
            if not spans:
                return value
            value = Marked(value, spans).with_stand_ins()
        return None

    def lines(self, texts: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
        """Each text on its own, sanitised, with the spans that were replaced."""
        self.warm(texts)
        for text in texts:
            marked = self.mark(text)
            yield marked.with_stand_ins(), marked.spans.get((text, None), [])

    def hide(self, value: Any, word: str) -> Any:
        """`value` with one word replaced throughout, because a person says that it is personal."""
        pattern = any_of([word]) or re.compile("(?!)")
        kind = "email" if "@" in word else "account" if any(map(str.isdigit, word)) else "person"
        pieces = [piece for _, piece in _pieces(value) if piece[1] != KEY and piece[0] not in self.trusted]
        marked = Marked(
            value, {piece: [Span(*found.span(), kind) for found in pattern.finditer(piece[0])] for piece in pieces}
        )
        return marked.with_stand_ins()

    def clean(self, value: Any, said: str = "") -> Any:
        """`value` with stand-ins, also for anything personal that it repeats from `said`."""
        return self.mark(value, context=[said]).with_stand_ins()


class _Everywhere:
    """Finds values again where their own context did not give them away."""

    def __init__(self, values: Sequence[tuple[str, str]]) -> None:
        names = [word for text, kind in values if kind == "person" for word in WORD.findall(text) if len(word) > 1]
        self._exact = {word for word in names if not word.islower()}
        self._any_case = {
            key for word in names if not is_ordinary(key := folded(word)) and key not in words("ambiguous") | PARTICLES
        }
        self._whole_names = any_of(
            list(dict.fromkeys(text for text, kind in values if kind == "person" and " " in text))[:_MOST_VALUES]
        )
        others = {
            text.lower(): kind
            for text, kind in values
            if kind not in ("person", keys.BIRTH_DAY)
            and (2 if kind == "secret" else 3) < len(text) < 300
            and (kind == "secret" or not is_ordinary(text.lower()))
        }
        self._kinds = dict(list(others.items())[:_MOST_VALUES])
        self._others = any_of(self._kinds)

    def find(self, piece: Piece) -> Iterator[Span]:
        text = piece[0]
        last_end = -9
        for found in WORD.finditer(text) if self._any_case or self._exact else ():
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
