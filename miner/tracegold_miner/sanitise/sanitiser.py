"""Sanitises a whole value, such as a case, so that one person gets one stand-in throughout."""

from __future__ import annotations

import copy
import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from tracegold.cases import main_text
from tracegold.project import Project
from tracegold.util.values import KeyPath, digest, key_of
from tracegold_miner.rows import Conversation, Interaction
from tracegold_miner.sanitise import stand_ins, vouching, walk
from tracegold_miner.sanitise.by_key import (
    AMOUNT,
    MEASURE,
    NAME,
    THING,
    is_personal,
    is_telling,
    kind_of_key,
    snake_case,
    value_spans,
)
from tracegold_miner.sanitise.detectors import Detection, phrase_pattern
from tracegold_miner.sanitise.known_values import GUESSED, KnownValue, RepeatFinder, known_in_turns
from tracegold_miner.sanitise.spans import Guess, Span, merge_spans, pattern_spans
from tracegold_miner.sanitise.stand_ins import StandIns
from tracegold_miner.sanitise.vouching import LogEvidence, is_plain
from tracegold_miner.sanitise.walk import KEY, SYNTAX, Piece, Visit
from tracegold_miner.text import words
from tracegold_miner.text.words import folded, is_ordinary

_IDENTIFIER = re.compile(r"\$?[a-z][a-z0-9]*(?:[A-Z_][a-z0-9]*)*")
_TOOL_NAME = re.compile(r"[A-Za-z_][\w.:/-]*")
_RECORDS = {"arguments", "result", "tool_results"}
_RUN_ON = ("url", "phone", "address", "card", "secret")
"""The rules for these kinds may read past a field's end, into the next."""


def _without_digits(value: Any) -> Any:
    if isinstance(value, dict):
        return {_without_digits(key): _without_digits(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_without_digits, value))
    if type(value) is int or (type(value) is float and value.is_integer()):
        value = str(int(value))
    return re.sub(r"\d+", "#", value) if isinstance(value, str) else value


@dataclass
class Marked:
    """A value, and where its personal data is. It holds raw text, and must not be written."""

    value: Any
    spans: dict[Piece, list[Span]]

    def originals(self) -> list[str]:
        """Return the raw text of every span."""
        return [text[span.start : span.end] for (text, _), spans in self.spans.items() for span in spans]

    def spans_in(self, text: str) -> list[Span]:
        """Return the spans of one of the value's texts. Inside an encoded field, a span covers the whole field."""
        found = []
        for visit in walk.visits(text):
            for span in self.spans.get(visit.piece, ()):
                start, end = span.start, span.end
                for outer, field in reversed(visit.within):
                    is_as_written = outer.startswith(field, field.start)
                    start, end = (field.start + start, field.start + end) if is_as_written else (field.start, field.end)
                found.append(type(span)(start, end, span.kind))
        return merge_spans(found)

    def _replace_spans(self, replace: Callable[[str, str], str], value: Any) -> Any:
        def rewrite(piece: Piece) -> str:
            text, parts, done = piece[0], [], 0
            for span in self.spans.get(piece, ()):
                parts += [text[done : span.start], replace(text[span.start : span.end], span.kind)]
                done = span.end
            return "".join([*parts, text[done:]])

        return walk.rewritten(value, rewrite)

    def blanked(self, part: Any) -> str:
        """Return a digest of some part of the value, with its personal data and all its digits blanked."""
        return digest(_without_digits(self._replace_spans(lambda _value, _kind: "_", part)))

    def with_stand_ins(self, attempt: int = 0, containing: str | None = None) -> Any:
        """Return the value with its personal data replaced. Each `attempt` number gives another fixed choice.

        A name that contains the text `containing` gets a stand-in that contains it too, if there is one.
        """
        return self.replaced_by(self.stand_ins(attempt, containing))

    def stand_ins(self, attempt: int = 0, containing: str | None = None) -> StandIns:
        """Return a source of stand-ins that depends on this value alone."""
        found = [(text[span.start : span.end], span.kind) for (text, _), spans in self.spans.items() for span in spans]
        texts = [text for text, _ in self.spans]
        return StandIns(f"{self.blanked(self.value)}/{attempt}", found, texts, containing)

    def replaced_by(self, chosen: StandIns) -> Any:
        """Return the value with stand-ins from `chosen`, which other values may share."""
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
        self._project_words = cache(lambda: vouching.project_words(project.root))
        self._own_values: Container[str] = ()
        self._keeps_guesses = False
        self._is_own_word: Callable[[str], bool] = lambda _word: False
        self._log = LogEvidence()
        self._known: Sequence[KnownValue] = ()

    def with_allowed(self, values: Iterable[str], guesses: bool = False) -> Sanitiser:
        """Return a sanitiser that keeps these names, ids and codes, in any case. The two share their detectors.

        With `guesses`, it also keeps every `Guess`.
        """
        other = copy.copy(self)
        other._own_values, other._keeps_guesses = {value.casefold() for value in values}, guesses
        return other

    def for_conversation(self, turns: Sequence[Interaction], log: LogEvidence | None = None) -> Sanitiser:
        """Return a sanitiser for any part of one conversation, which knows what all of the conversation shows.

        It keeps what is the app's own, and replaces what is the user's own wherever that stands. Parts that are
        passed to it together share their stand-ins.
        """
        setup = Conversation("", list(turns)).setup
        log = log or LogEvidence()
        fields = vouching.field_values(step for turn in turns for step in turn.tools)
        shared = {field.text for field in fields if not kind_of_key(field.key) and log.is_shared(field)}
        # A prompt's name or code is the app's if many users got it, or if the project's code has it too.
        terms = vouching.prompt_terms(setup.instructions or "")
        shared |= set(filter(log.is_common, terms))
        shared |= {term for term in terms if term in self._project_words() and not vouching.has_name(term)}
        own_values, own_words = vouching.schema_values(setup) | shared, vouching.setup_words(setup)

        def is_own_word(text: str) -> bool:
            word = folded(text)
            is_no_name = word.isalpha() and word not in words.words("given", "family", "ambiguous")
            return is_no_name and (word in own_words or word in self._project_words())

        other = self.with_allowed(own_values)
        other._log, other._is_own_word = log, is_own_word
        other._known = [
            (column, text)
            for column, text in known_in_turns(turns, log)
            if text.casefold() not in other._own_values and not (column in GUESSED and is_own_word(text))
        ]
        return other

    def without_context(self) -> Sanitiser:
        """Return a sanitiser that knows no conversation and no log, like the one that `check` uses."""
        other = self.with_allowed(())
        other._log, other._is_own_word, other._known = LogEvidence(), lambda _word: False, ()
        return other

    def _is_kept(self, value: str, span: Span, cue: str | None) -> bool:
        """Return whether something vouches for a span. Nothing does for what a rule knows, such as an email address."""
        if type(span) is Guess and (self._keeps_guesses or self._log.is_common(value)):
            return True
        if not can_be_vouched_for(span):
            return False
        return value.casefold() in self._own_values or (not is_personal(cue) and self._is_own_word(value))

    def _needs_names(self, piece: Piece, is_field: bool) -> bool:
        """Return whether to look for names in the piece. Identifiers and plain values of fields are skipped."""
        text, kind = piece
        is_identifier = _IDENTIFIER.fullmatch(text[:200]) and not any(map(str.isdigit, text))
        if kind == SYNTAX or (is_identifier and (kind == KEY or "_" in text)):
            return False
        return not (is_field and text.count(" ") < 3 and len(text) < 60 and is_plain(text))

    def _detect(self, visits: Sequence[Visit], names: bool = True) -> dict[Piece, list[Span]]:
        """Return the spans of each piece. The model does not read whole what occurs only in large values."""
        wanted = list(dict.fromkeys(visit.piece for visit in visits if visit.piece[0] not in self.trusted))
        small = {visit.piece for visit in visits if not visit.is_bulk}
        fields = {visit.piece for visit in visits if _is_field(visit)}
        terms = _terms(visits)
        by_key = {
            (text, kind): [] if self.detection.is_allowed(text) else value_spans(text, kind) for text, kind in wanted
        }
        batches: dict[tuple[bool, bool], list[Piece]] = defaultdict(list)
        for piece in wanted:
            is_named_thing = piece[1] == THING and piece not in small and piece[0].count(" ") < 3
            is_settled = is_named_thing or _covers(by_key[piece], piece[0])
            is_prose = names and not is_settled and self._needs_names(piece, piece in fields)
            batches[is_prose, is_prose and piece not in small].append(piece)
        around = self._found_in_whole_texts(visits)
        found = {}
        for (is_prose, is_bulk), pieces in batches.items():
            detected = self.detection.find_all((text for text, _ in pieces), is_prose, is_bulk)
            for piece in pieces:
                spans = self._weighed(piece, [*detected[piece[0]], *around.get(piece, ())], by_key[piece], terms)
                found[piece] = [span for span in spans if names or span.kind != "person"]
        return {piece: found[piece] for piece in wanted}

    def _weighed(self, piece: Piece, detected: list[Span], by_key: list[Span], terms: set[str]) -> list[Span]:
        """Return what the detectors and the key found together, without the guesses that something explains."""
        text, kind = piece
        detected = [span for span in detected if not _is_term(text, span, terms)]
        if any(is_term(text, span) for span in detected) and not self.detection.is_denied(text):
            detected = [Guess(*span) if span.kind == "person" else span for span in detected]
        if any(span.kind != "person" and type(span) is Span and _covers([span], text) for span in detected):
            by_key = []
        elif by_key and is_personal(kind):
            detected = [span for span in detected if span.kind != "person" and type(span) is Span]

        def is_explained(guess: Span) -> bool:
            if kind in (AMOUNT, MEASURE) and re.fullmatch(r"[\d\W]+", text):
                return True
            return kind == SYNTAX or (kind == THING and guess.kind == "person")

        left = [span for span in (*by_key, *detected) if not (type(span) is Guess and is_explained(span))]
        return merge_spans(span for span in left if not self._is_kept(text[span.start : span.end], span, kind))

    def _found_in_whole_texts(self, visits: Sequence[Visit]) -> dict[Piece, list[Span]]:
        """Return what the rules find in fields when they see the text around them, as a project's pattern may need."""
        inner = [visit for visit in visits if visit.within and visit.piece[1] not in (SYNTAX, AMOUNT)]
        whole = self.detection.find_all((visit.within[-1][0] for visit in inner), names=False)
        found = defaultdict(list)
        for visit in inner:
            (outer, field), text = visit.within[-1], visit.piece[0]
            index = bisect_right(whole[outer], field.start, key=lambda span: span.end)
            while index < len(whole[outer]) and (span := whole[outer][index]).start < field.end:
                index += 1
                start, end = max(span.start, field.start), min(span.end, field.end)
                if type(span) is Span and (span.kind not in _RUN_ON or (start, end) == span[:2]):
                    at = start - field.start if outer.startswith(field, field.start) else text.find(outer[start:end])
                    if 0 <= at < len(text):
                        found[visit.piece].append(Span(at, min(at + end - start, len(text)), span.kind))
        return found

    def warm(self, values: Iterable[Any]) -> None:
        """Detect in many values at once and cache the results, so that later calls on them are quick."""
        self._detect([visit for value in values for visit in walk.visits(value) if not visit.is_bulk])

    def mark(self, value: Any, context: Sequence[Any] = ()) -> Marked:
        """Find the personal data in `value`. What is found in one place, or in `context`, is then found everywhere."""
        visits = walk.visits(value)
        spans = self._detect([*visits, *(visit for each in context for visit in walk.visits(each))])
        values = [(text[span.start : span.end], span.kind) for (text, _), found in spans.items() for span in found]
        for column, text in self._known:
            kind = kind_of_key(column) or ("person" if all(map(str.isalpha, text.split())) else "account")
            if column != "user" or len(text) > 4 or not text.isdigit():
                values.append((text, "person" if kind == "handle" and " " in text else kind))
        repeats = RepeatFinder((text, kind) for text, kind in values if not self.detection.is_allowed(text))
        terms, tools = _terms(visits), {visit.piece for visit in visits if _names_a_tool(visit)}
        # Bare digits may look like a phone or a card. Under a key such as `item_id`, or an unknown one, they are an id.
        numbers = [visit for visit in visits if visit.piece[0].isdigit()]
        ids = {each.piece[0] for each in numbers if snake_case(key_of(each.path)).split("_")[-1] in ("id", "ids")}
        codes = {each.piece for each in numbers if _is_field(each) and not each.piece[1]}
        marked, capitals = {}, set(filter(str.isupper, terms))
        for piece in dict.fromkeys(visit.piece for visit in visits if visit.piece in spans):
            text, cue = piece
            is_amount = cue == AMOUNT and re.fullmatch(r"[\d\W]+", text)
            is_fixed = is_amount or piece in tools or (cue == KEY and text in terms)
            # A customer called Mia does not make the airport MIA hers.
            again = [] if is_fixed else [span for span in repeats.find(text) if text[slice(*span[:2])] not in capitals]
            marked[piece] = [
                span._replace(kind="account")
                if text[span.start : span.end] in ids or (span.kind == "phone" and piece in codes)
                else span
                for span in merge_spans([*spans[piece], *again])
            ]
        return Marked(value, marked)

    def find_unreplaced(self, value: Any, names: bool = True) -> Iterator[tuple[KeyPath, Piece, Span]]:
        """Yield the personal data in a value that is not a stand-in. This is what `check` reports."""
        visits = walk.visits(value)
        spans = self._detect(visits, names)
        left = {piece: list(stand_ins.not_stand_ins(piece[0], found)) for piece, found in spans.items() if found}
        for visit in visits:
            yield from ((visit.path, visit.piece, span) for span in left.get(visit.piece, ()))

    def replace_until_clean(self, value: Any) -> Any | None:
        """Replace personal data until `check` would pass, and return the value, or None after three rounds.

        Rounds are needed because a stand-in can make the model notice a name beside it that it had missed.
        """
        for _ in range(3):
            spans: dict[Piece, set[Span]] = defaultdict(set)
            for _, piece, span in self.find_unreplaced(value):
                spans[piece].add(span)
            if not spans:
                return value
            value = Marked(value, {piece: merge_spans(each) for piece, each in spans.items()}).with_stand_ins()
        return None

    def lines(self, texts: Sequence[str]) -> Iterator[tuple[str, list[Span]]]:
        """Yield each text sanitised on its own, with the spans that were replaced."""
        self.warm(texts)
        for text in texts:
            marked = self.mark(text)
            yield marked.with_stand_ins(), marked.spans_in(text)

    def hide(self, value: Any, word: str) -> Any:
        """Return the value with one word replaced throughout. Use it when a reviewer says that the word is personal."""
        pattern = phrase_pattern([word]) or re.compile("(?!)")
        kind = "email" if "@" in word else "account" if any(map(str.isdigit, word)) else "person"
        left_alone = (KEY, SYNTAX) if is_ordinary(folded(word)) else (SYNTAX,)  # an everyday key is part of a format
        pieces = [each.piece for each in walk.visits(value) if each.piece[1] not in left_alone]
        pieces = [piece for piece in pieces if piece[0] not in self.trusted]
        spans = {piece: list(pattern_spans(pattern, piece[0], kind)) for piece in pieces}
        return Marked(value, spans).with_stand_ins()

    def clean(self, value: Any, said: str = "") -> Any:
        """Return the value with stand-ins, also for any personal data that it repeats from the text `said`."""
        return self.mark(value, context=[said]).with_stand_ins()


def can_be_vouched_for(span: Span) -> bool:
    return type(span) is Guess or span.kind in ("person", "account", "phone")


def _is_field(visit: Visit) -> bool:
    """Return whether a piece is a key, or a value in a call's arguments or result."""
    has_key = bool(visit.within) or key_of(visit.path) not in _RECORDS
    return visit.piece[1] == KEY or (has_key and not _RECORDS.isdisjoint(visit.path))


def _names_a_tool(visit: Visit) -> bool:
    """Return whether a piece stands where a case or a transcript names a tool."""
    (text, cue), keys = visit.piece, [part for part in visit.path if isinstance(part, str)]
    if visit.within or not _TOOL_NAME.fullmatch(text):
        return False
    if cue == KEY:
        return keys[-2:-1] == ["tool_results"]
    above = keys[:-1] if keys[-1:] == ["name"] else keys
    return bool(above) and above[-1].endswith(("tool", "tools")) and _RECORDS.isdisjoint(keys)


def _terms(visits: Sequence[Visit]) -> set[str]:
    """Return the app's terms that a value shows by its own structure: tools, keys, towns, and airports' codes."""
    terms = set()
    for visit in visits:
        text, cue = visit.piece
        is_word_like = cue == KEY and re.fullmatch(r"[^\W\d]+\d?", text)  # as in `address2`
        is_key = is_word_like and is_plain(text if text.isupper() else text.lower())
        is_code = re.fullmatch("[A-Z]{3}", text) and _is_field(visit) and not is_telling(cue) and cue != NAME
        is_thing = cue == THING and _is_field(visit) and text.replace(" ", "").isalpha() and not vouching.has_name(text)
        if is_key or is_code or is_thing or _names_a_tool(visit):
            terms.add(text)
    return terms


def _is_term(text: str, span: Span, terms: set[str]) -> bool:
    return can_be_vouched_for(span) and (text in terms or text[span.start : span.end] in terms)


def is_term(text: str, span: Span) -> bool:
    """Return whether a supposed name is one well-known word in lower case, with nothing around it to go by."""
    is_lone_word = span.kind == "person" and text.isalpha() and text.islower()
    is_well_known = is_lone_word and words.frequency(text) >= 2.5  # about once in three million words
    return is_well_known and text not in words.words("given", "family")


def _covers(spans: Sequence[Span], text: str) -> bool:
    return any(span.end - span.start == len(text) for span in spans)


def fingerprint(inputs: Mapping[str, Any]) -> str:
    """Return a digest that two inputs share when they differ only in stand-ins, digits, case or punctuation."""
    text = main_text(inputs)
    for start, end in reversed(stand_ins.places(text)):
        text = f"{text[:start]} {text[end:]}"
    others = {key: value for key, value in inputs.items() if key not in ("message", "text", "turns")}
    return digest(re.findall(r"[^\W\d_]+", text.lower()), others)
