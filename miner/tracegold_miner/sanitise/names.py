"""Finds people's names, by combining the model, the name lists and cue words.

The lists and the dictionary settle most words. The model reads each doubtful phrase once, with a few words around it.
"""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from typing import TYPE_CHECKING

from tracegold_miner.sanitise import bare_names
from tracegold_miner.sanitise.spans import Guess, Span, has_cue_before, is_status_word
from tracegold_miner.text.words import (
    ENGLISH,
    EVERYDAY,
    LONG_WORD,
    PARTICLES,
    WELL_KNOWN,
    WORD,
    folded,
    frequency,
    is_borrowed,
    is_ordinary,
    is_own_word,
    is_proper_noun,
    is_unknown,
    is_word,
    language_of,
    meant_by,
    words,
)

if TYPE_CHECKING:
    from tracegold_miner.sanitise.name_model import NameModel, Tag

# Titles and "my name is" in German, Spanish, French, Italian, Portuguese and Dutch.
_CUE = re.compile(
    r"\b(?:(?:mrs?|dr|prof|sra?|mme|sig|dott)\.?|herrn?|frau|señora?|senhora?|monsieur|madame|signor[ae]?|meneer|mevrouw"
    r"|ich hei(?:ß|ss)e|name ist|me llamo|nombre es|m['’]appelle|nom est|mi chiamo|nome [èé]|me chamo|naam is) $",
    re.IGNORECASE,
)
_OPENS_SENTENCE = re.compile(r"(?:^|[.!?:\n])[\s\"'«„¿¡]*$")
_TOO_COMMON = 5.5


def find(text: str, language: str) -> Iterator[Span]:
    """Yield listed names and words after a title, with the capitalised words beside them.

    Two capitalised words together are a guess, unless both are well known in English too, as in "New York".
    """
    for run in _foreign_runs(text, language):
        known = [word for word in run if _is_name(text, word, language)]
        is_whole = len(run) > 1 and run[-1].end() - run[0].start() + 2 >= len(text)
        if run[0] not in known and not is_whole and has_cue_before(_OPENS_SENTENCE, text, run[0].start(), 5):
            run = run[1:]
        if known:
            yield Span(run[0].start(), run[-1].end(), "person")
        elif len(run) > 1 and any(frequency(word[0]) < EVERYDAY for word in run):
            yield Guess(run[0].start(), run[-1].end(), "person")


def _foreign_runs(text: str, language: str) -> list[list[re.Match[str]]]:
    """Return the groups of adjacent words that are names, or have a capital and are no German noun."""
    runs: list[list[re.Match[str]]] = []
    for word in WORD.finditer(text):
        is_noun = language == "de" and is_own_word(word[0], language)
        has_capital = word[0].istitle() and not is_noun and not _CUE.fullmatch(f"{word[0]} ")
        if has_capital or _is_name(text, word, language):
            gap = text[runs[-1][-1].end() : word.start()] if runs else ""
            if gap not in (" ", "-") and not (gap.split() and set(gap.split(" ")[1:-1] or [gap]) <= PARTICLES):
                runs.append([])
            runs[-1].append(word)
    return runs


def _is_name(text: str, word: re.Match[str], language: str) -> bool:
    """Return whether the word is listed or follows a cue, and is not a word of the language, as "mia" is of Italian."""
    is_listed = folded(word[0]) in words("given", "family", "stand_in_given", "stand_in_family")
    if not is_listed and not has_cue_before(_CUE, text, word.start(), 15):
        return False
    if word[0].istitle() and not has_cue_before(_OPENS_SENTENCE, text, word.start(), 5):
        return not is_listed or frequency(word[0], language) < _TOO_COMMON + 1
    here = frequency(word[0], language)
    return here < _TOO_COMMON and here - frequency(word[0]) < 1.5


_TITLES = "mr|mrs|ms|miss|mx|dr|prof|professor"
_RELATIONS = (
    "friend|wife|husband|partner|son|daughter|brother|sister|mother|father|mom|mum|dad|boss"
    "|colleague|coworker|cousin|aunt|uncle"
    "|niece|nephew|neighbou?r|girlfriend|boyfriend|manager|kid|child"
)
_SURE_CUE = re.compile(
    rf"\b(?:(?:{_TITLES})\.?|(?:my|his|her|first|last|middle|maiden|full) name(?: is|'s|:)|surname(?: is|:)?"
    rf"|(?:regards|sincerely|signed),?)\s{{1,3}}[\"']?$|(?:^|\n)name: ?$",
    re.IGNORECASE,
)
_LIKELY_CUE = re.compile(
    r"\b(?:call|ring|phone|text|message|e-?mail|mail|ping|tell|ask|remind|invite|meet|contact|notify"
    r"|thank|dear|cc|pay|named|calls? me|i am|i'm"
    r"|(?:e-?mails?|mails?|messages?|texts?|reply|respond|write|speak|talk|send it|money"
    r"|forward|transfer(?: it)?) (?:to|from)"
    r"|(?:address|number|phone|e-?mail|info|information|details|birthday) (?:for|of)|(?:it's|is"
    r"|booked|reservation|booking) under"
    rf"|(?:meeting|meet|lunch|dinner|coffee|call|date|appointment|chat|speak|talk) with|my (?:{_RELATIONS}),?) $",
    re.IGNORECASE,
)
_PERSON_DOES = re.compile(
    r"(?: (?:works?|lives?|said|says|emailed|texted|called|replied|wrote|sent me)|['’]s (?:birthday|phone"
    r"|number|e-?mail|address|contact|wedding))\b",
    re.IGNORECASE,
)
_NEXT_CAPITAL = re.compile(r" (?:[A-Z]\.? )?([^\W\d_a-z][^\W\d_]{1,30})")
_PLACE_CUE = re.compile(r"\b(?:san|santa|st\.?|saint|los|las|fort|port|lake|mount|in) $", re.IGNORECASE)
_THING_CUE = re.compile(r"\b(?:in|at|on|near|around|the|an?) $", re.IGNORECASE)
_FORMS_OF_ADDRESS = frozenset(f"{_TITLES}|mama|papa|granny|nana|jr|sr|ii|iii".split("|"))
_GREETING = re.compile(r"\W{0,3}(?:(?:hey|hi|hello|ok|okay),? )?", re.IGNORECASE)
_ENGLISH_OPENING = re.compile(r"\W*(?:\w+\W+)?(?:my name|this is|i am|i['’]m)\b", re.IGNORECASE)
_HANDLE_LIKE = re.compile(r"(?<![\w.@-])([^\W\d_]{2,25})[_.]([^\W\d_]{2,25})(?:[_.]?(\d{2,8}))?(?![\w@])")
_SENTENCE_END = re.compile(r"(?<=\w{3}[a-z][.!?])\s|\n\n")
_SHORT_TEXT = 300
_SURE, _BESIDE_A_NAME, _WITH_A_CUE = 0.3, 0.08, 0.01


@dataclass(slots=True)
class _Word:
    start: int
    end: int
    text: str
    key: str
    person: float | None = None
    """None where the model was not asked."""
    other: float = 0
    is_name: bool = False


class NameDetector:
    """Finds people's names. Without a model, it uses only the name lists and cue words."""

    def __init__(self, model: NameModel | None) -> None:
        self._model = model

    def find_all(self, texts: Sequence[str]) -> list[list[Span]]:
        """Return the name spans of each text, in the order of the texts."""
        spans: list[list[Span]] = [[] for _ in texts]
        english: list[list[_Word]] = [[] for _ in texts]
        asked = []
        for number, text in enumerate(texts):
            found = [_Word(*each.span(), each.group(), folded(each.group())) for each in WORD.finditer(text)]
            for start, end, each in _passages(text, found):
                if all(is_ordinary(word.key) for word in each):  # the model is slow, and would find nothing
                    english[number] += each
                elif language := _other_language(text[start:end]):
                    spans[number] += (
                        type(span)(start + span.start, start + span.end, span.kind)
                        for span in find(text[start:end], language)
                    )
                else:
                    english[number] += each
                    asked.append((text[start:end], start, each))
        if self._model and asked:
            for (_, start, each), tags in zip(
                asked, self._model.tag([passage for passage, _, _ in asked]), strict=True
            ):
                _copy_scores(each, [tag._replace(start=tag.start + start, end=tag.end + start) for tag in tags])
        for text, found, result in zip(texts, english, spans, strict=True):
            result += [*self._spans(text, found), *_guesses(text, found)]
        return spans

    def _spans(self, text: str, found: list[_Word]) -> Iterator[Span]:
        possible = [
            word for word in found if word.key not in _FORMS_OF_ADDRESS and not _is_apostrophe_suffix(text, word)
        ]
        for word in possible:
            word.is_name = self._is_name(text, word)
        for one, other in pairwise(possible):
            if self._is_unfamiliar_name(text, one, other):
                one.is_name = other.is_name = True
        for ordered in (possible, possible[::-1]):
            for last, word, following in zip(ordered, ordered[1:], [*ordered[2:], None], strict=False):
                if last.is_name and not word.is_name and _are_adjacent(text, last, word):
                    word.is_name = self._extends_name(
                        last, word, following if following and _are_adjacent(text, word, following) else None
                    )
        for run in _runs(text, (word for word in possible if word.is_name)):
            kind = Guess if len(run) == 1 and _may_be_the_assistant(text, run[0]) else Span
            yield kind(run[0].start, run[-1].end, "person")

    def _is_rare(self, word: _Word) -> bool:
        """Return whether the word is in neither the word lists nor the model's vocabulary."""
        return (
            not is_ordinary(word.key)
            and word.key not in words("ambiguous")
            and not (self._model and word.key in self._model.vocabulary)
        )

    def _is_unfamiliar_name(self, text: str, one: _Word, other: _Word) -> bool:
        """Return whether two adjacent rare words name something. The model often takes people for organisations."""
        named = all((word.person or 0) + word.other >= 0.8 and self._is_rare(word) for word in (one, other))
        return named and _are_adjacent(text, one, other) and not has_cue_before(_THING_CUE, text, one.start, 8)

    def _is_name(self, text: str, word: _Word) -> bool:
        key, chance = word.key, word.person
        if is_ordinary(key):
            return (chance or 0) >= 0.9 and word.text.istitle() and key not in words("function") and word.start > 0
        is_introduced = has_cue_before(_SURE_CUE, text, word.start, 25)
        if (chance or 0) >= _SURE:
            is_courtesy = len(text) < len(key) + 3 and key not in words("given", "family") and is_borrowed(key)
            return is_introduced or not (is_courtesy or _is_slip(word))
        if len(key) < 2:
            return False
        if is_introduced:
            return word.text.istitle() or key in words("given", "family") or not is_status_word(key)
        cued = has_cue_before(_LIKELY_CUE, text, word.start, 25) or bool(
            chance is not None and _PERSON_DOES.match(text, word.end)
        )
        possessive = text[word.end : word.end + 2].lower() in ("'s", "’s")
        if key in words("given", "family", "stand_in_given", "stand_in_family"):
            has_surname = (following := _NEXT_CAPITAL.match(text, word.end)) and not is_ordinary(folded(following[1]))
            is_place = word.other > 0.5 and not possessive and not has_surname
            return cued or not (is_place or has_cue_before(_PLACE_CUE, text, word.start, 8))
        if key in words("ambiguous"):
            return (cued and (word.text.istitle() or key not in ("will", "may"))) or (
                possessive and word.text.istitle() and word.other < 0.5
            )
        if not (cued or (chance is None and possessive and word.text.istitle())) or _is_explained(word):
            return False
        return chance is None or (word.other < 0.5 and (self._is_rare(word) or chance >= _WITH_A_CUE))

    def _extends_name(self, last: _Word, word: _Word, following: _Word | None) -> bool:
        """Return whether a word next to a name is part of that name."""
        if word.key in PARTICLES or len(word.text) == 1:
            is_initial = word.text.isupper() and word.text not in ("I", "A")
            return (
                is_initial
                or (word.person or 0) >= _SURE
                or bool(following and following.is_name and word.key not in ("a", "i"))
            )
        if word.key in words("function"):
            return False
        if is_ordinary(word.key):
            is_cue = word.text.islower() and _LIKELY_CUE.match(f"{word.key} ")
            return (word.person or 0) >= 0.5 and word.text.istitle() == last.text.istitle() and not is_cue
        if (word.person or 0) >= _BESIDE_A_NAME or word.key in words("given", "family"):
            return True
        follows = word.start > last.start
        if word.text.istitle() and last.text.istitle():
            return (follows and last.key in words("given")) or (word.other < 0.5 and (follows or self._is_rare(word)))
        return (
            follows and word.other < 0.5 and self._is_rare(word) and last.key in words("given") and word.person is None
        )


def _other_language(passage: str) -> str | None:
    """Return the passage's language if that is clearly not English."""
    language = language_of(passage)
    return None if language == ENGLISH or _ENGLISH_OPENING.match(passage) else language


def _is_slip(word: _Word) -> bool:
    """Return whether a word is a long everyday one, mistyped. The model takes such words for names."""
    return (
        len(word.key) >= LONG_WORD
        and (word.text.islower() or word.start == 0)
        and word.key not in words("given", "family")
        and any(is_ordinary(meant) for meant in meant_by(word.key))
    )


def _is_explained(word: _Word) -> bool:
    """Return whether a cue is too little to make a name of an unlisted word: it is well known, or is a typo."""
    is_plain_word = word.text.islower() and is_word(word.key) and not is_proper_noun(word.key)
    is_known = is_plain_word or frequency(word.key) >= WELL_KNOWN
    return (is_known and (word.person or 0) < _WITH_A_CUE) or _is_slip(word)


def _may_be_the_assistant(text: str, word: _Word) -> bool:
    """Return whether an unlisted name opens or closes a message, as the assistant's own does. The log can tell."""
    is_addressed = _GREETING.fullmatch(text, 0, word.start) and text[word.end : word.end + 1] in (",", " ")
    is_last = text[max(0, word.start - 2) : word.start] == ", " and len(text) - word.end < 3
    return bool(is_addressed or is_last) and word.key not in words("given", "family")


def _guesses(text: str, found: list[_Word]) -> Iterator[Span]:
    """Yield the guesses among the words that are not names already, with adjacent ones joined."""
    places = {word.start for word in found if word.other > 0.5}
    guessed = {guess.start for guess in bare_names.find(text, places)} if found else set()
    left = [word for word in found if word.start in guessed and not word.is_name and word.key not in _FORMS_OF_ADDRESS]
    return (Guess(run[0].start, run[-1].end, "person") for run in _runs(text, left))


def _runs(text: str, found: Iterable[_Word]) -> list[list[_Word]]:
    """Return the words in groups of adjacent ones. An initial on its own is left out."""
    runs: list[list[_Word]] = []
    for word in found:
        if not runs or not _are_adjacent(text, runs[-1][-1], word):
            runs.append([])
        runs[-1].append(word)
    return [run for run in runs if any(len(word.text) > 1 or word.text > "\u2e7f" for word in run)]


def _passages(text: str, found: list[_Word]) -> Iterator[tuple[int, int, list[_Word]]]:
    """Yield a short text whole, and a long one by sentences, since the model overlooks names in long passages."""
    ends = [match.end() for match in _SENTENCE_END.finditer(text)] if len(text) > _SHORT_TEXT else []
    starts = [word.start for word in found]
    for start, end in pairwise([0, *ends, len(text)]):
        yield start, end, found[bisect_left(starts, start) : bisect_left(starts, end)]


def _copy_scores(found: list[_Word], tags: Sequence[Tag]) -> None:
    """Give each word the scores of the tag that covers it, or zeros if no tag has the same length."""
    waiting = iter(tags)
    tag = next(waiting, None)
    for word in found:
        while tag and tag.end <= word.start:
            tag = next(waiting, None)
        word.person, word.other = (
            (tag.person, tag.other) if tag and tag.end - tag.start == word.end - word.start else (0, 0)
        )


def _is_apostrophe_suffix(text: str, word: _Word) -> bool:
    """Return whether the word is the s of a possessive, or the end of a contraction."""
    return (
        word.start > 1
        and text[word.start - 1] in "'’"
        and text[word.start - 2].isalpha()
        and word.key in ("s", "t", "ll", "d", "re", "ve", "m")
    )


def _are_adjacent(text: str, one: _Word, other: _Word) -> bool:
    first, second = (one, other) if one.start < other.start else (other, one)
    if second.start - first.end > 2:
        return False
    gap = text[first.end : second.start]
    return gap in (" ", "-", "'", "’", "\u00a0") or (len(first.text) == 1 and gap in (".", ". "))


def find_in_handles(text: str) -> Iterator[Span]:
    """Yield the names inside ids such as `sofia_kim_7287`, and their numbers."""
    for found in _HANDLE_LIKE.finditer(text):
        keys = [folded(found[1]), folded(found[2])]
        listed = [key in words("given", "family", "stand_in_given") for key in keys]
        if all(listed) or (found[3] and any(listed) and not any(map(is_ordinary, keys))):
            yield from (Span(*found.span(part), "person") for part in (1, 2))
            yield from [Span(*found.span(3), "account")] if found[3] else []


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
    language = language_of(text) or ENGLISH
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
    return frequency(word.lower(), language) < _RARE and is_unknown(word, language)


def _may_be_name(word: str, language: str) -> bool:
    key = folded(word)
    return key in words("ambiguous") or (not is_ordinary(key) and frequency(key, language) < _EVERYDAY)
