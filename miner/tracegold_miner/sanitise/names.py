"""Finds people's names. A word stays if something vouches for it, and the model reads only the words in doubt.

The dictionary, the list of products and an abbreviation's capitals vouch for a word. A word in doubt goes if a name
list or the model takes it for a name, or if it stands where a name is expected.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

from tracegold_miner.sanitise import languages
from tracegold_miner.sanitise.spans import UNIT, Guess, Span, has_cue_before, is_status_word
from tracegold_miner.sanitise.vouching import is_identifier
from tracegold_miner.text.words import (
    ENGLISH,
    LONG_WORD,
    NEIGHBOURS,
    PARTICLES,
    WELL_KNOWN,
    WORD,
    folded,
    frequency,
    is_borrowed,
    is_listed_name,
    is_ordinary,
    is_plain,
    is_unknown,
    language_of,
    meant_by,
    script_of,
    words,
)

if TYPE_CHECKING:
    from tracegold_miner.sanitise.name_model import NameModel

_TITLES = "mr|mrs|ms|miss|mx|dr|prof|professor"
_LABELS = "acc|acct|bic|cvv|dob|iban|mob|mrn|otp|pin|ref|ssn"
_NEVER_NAMES = frozenset(f"{_TITLES}|{_LABELS}|mama|papa|granny|nana|jr|sr|ii|iii".split("|"))
_INTRODUCTION = re.compile(
    rf"(?:\b(?:(?:{_TITLES})\.?|(?:my|his|her|first|last|middle|maiden|full) name(?: is|['’]s|:)?|surname(?: is|:)?"
    r"|(?:regards|sincerely|signed),?)|(?:^|\n)name(?: is|:)?)\s{1,3}[\"']?$",
    re.IGNORECASE,
)
_RELATIVE = (
    r"(?:my|our|his|her) (?:(?:boy|girl)?friend|wife|husband|partner|ex|(?:grand|step)?(?:son|daughter|mother|father)"
    r"|mum|mom|dad|child|kid|baby|brother|sister|cousin|niece|nephew|boss|manager|colleague|neighbou?r),?|aunt|uncle"
)
_BEFORE_A_PERSON = re.compile(
    r"\b(?:call|ring|ping|text|message|e-?mail|tell|ask|remind|invite|meet|contact|thank|wish|dear|named?|name is"
    r"|this is|i am|i['’]?m|myself"
    r"|(?:e?-?mails?|messages?|reply|speak|talk) (?:to|from)|(?:meeting|lunch|dinner) with"
    rf"|{_RELATIVE}) $",
    re.IGNORECASE,
)
_BEFORE_A_RELATIVE = re.compile(rf"\b(?:{_RELATIVE}) $", re.IGNORECASE)
_AFTER_A_PERSON = re.compile(
    r"(?: (?:works?|lives?|said|says|wrote)|['’]s (?:birthday|phone|number|e-?mail|address))\b"
)
_SIGN_OFF = re.compile(r"(?<=\n)\w+, {0,2}\n")
"""A word such as "Best," on a line of its own."""
_BEFORE_A_PLACE = re.compile(r"\b(?:san|santa|st\.?|saint|los|las|fort|port|lake|mount|in) $", re.IGNORECASE)
_OPENS_ANSWER = re.compile(r"(?:(?:yes|yeah|ok|okay|sure|hi|hello|it is|it['’]?s)[\s,.!]{1,3}){0,3}|.*\d{4},? ", re.I)
_ENDS_ANSWER = re.compile(r"[\s,.!]*(?:(?:here|please|thanks|thank you)[.!]?)?$", re.IGNORECASE)
_ID_FOLLOWS = re.compile(
    r"[\s,.;:/-]{1,3}(?:(?:and|my|\w+ (?:number|is))\b[a-z :#]{0,35}\d|(?:[a-z]{1,4} ?)?(?:\d[ -]?){3}"
    r"|[a-z]{1,4} ?\d{1,3} ?[a-z]{1,4} ?\d|\S{1,64}@)",
    re.IGNORECASE,
)
_ENGLISH_OPENING = re.compile(r"\W*(?:\w+\W+)?(?:my name|this is|i am|i['’]m)\b", re.IGNORECASE)
_CODE = re.compile(r"(?<!\S)(?:-\S+|\S*(?:[=/_|$]|\w[(\[])\S*)")
"""Flags, paths and the like, which would make a shell command look like another language."""
_COMMAND_LINE = re.compile(r"[a-z][\w-]*(?: \S+){0,2} (?:--?[a-z]|[~.]?/\w)")
"""A first word that a flag or a path soon follows is a program's name."""
_MEASURE = re.compile(rf"(?:(?<=\d)|(?<=\d\s)){UNIT}", re.IGNORECASE)
_HANDLE_LIKE = re.compile(r"(?<![\w.@-])([^\W\d_]{2,25})[_.]([^\W\d_]{2,25})(?:[_.]?(\d{2,8}))?(?![\w@])")
_SENTENCE_END = re.compile(r"(?<=\w{3}[a-z][.!?])\s|\n\n")
_SHORT_TEXT, _LONGEST_NAME = 300, 3
_CONTEXT, _BULK_CONTEXT = 12, 2
"""How many words on each side of a doubtful one the model reads."""
_SURE, _BESIDE_A_NAME, _WITH_A_CUE = 0.3, 0.08, 0.01
_PERSON_OR_PLACE, _NEARBY = "Jordan", 5
"""A word that the model can tell only by the few words around it."""
_WHERE = re.compile(r"\b(?:in|to|from|at|near|of|on|the|an?|about) $", re.IGNORECASE)
_RARE = 3.0  # on the Zipf scale: once in a million words


@dataclass(slots=True)
class _Word:
    start: int
    end: int
    text: str
    key: str
    is_doubtful: bool
    person: float | None = None
    """The model's probability, or None where it was not asked."""
    other: float = 0
    """Its probability of a place or an organisation."""
    is_place: bool = False
    found_as: type[Span] | None = None


class NameDetector:
    """Finds people's names. `load_model` is not called until a text needs the model. Without it, none is used."""

    def __init__(self, load_model: Callable[[], NameModel] | None, covered: Collection[str] = ()) -> None:
        self._load_model, self._covered = load_model, covered

    def find_all(self, texts: Sequence[str], bulk: bool = False) -> list[list[Span]]:
        """Return the name spans of each text. With `bulk`, the model reads less of them, and more words go unread."""
        spans: list[list[Span]] = [[] for _ in texts]
        english: list[list[_Word]] = [[] for _ in texts]
        for text, foreign, found in zip(texts, spans, english, strict=True):
            for start, end in _sentences(text):
                sentence = [_word(each) for each in WORD.finditer(text, start, end) if not _is_flag(each)]
                language = _other_language(text[start:end], sentence)
                parts = [(start, end, language)] if language else list(_in_other_scripts(sentence))
                foreign += (span for part in parts for span in self._find_foreign(text, *part))
                found += () if language else (word for word in sentence if _is_latin(word))
        if self._load_model:
            _ask_model(self._load_model, texts, english, bulk)
            _ask_again(self._load_model, texts, [[] if bulk else each for each in english])
        for text, result, found in zip(texts, spans, english, strict=True):
            result += _find_english(text, found, is_read=bool(self._load_model) and not bulk)
        return spans

    def _find_foreign(self, text: str, start: int, end: int, language: str) -> Iterator[Span]:
        is_covered = languages.is_covered(text[start:end], language, self._covered)
        for span in languages.find(text[start:end], language, is_covered):
            unit = _MEASURE.match(text, start + span.start)
            if not unit or unit.end() < start + span.end:
                yield type(span)(start + span.start, start + span.end, span.kind)


def _sentences(text: str) -> Iterator[tuple[int, int]]:
    """Return where each sentence of a long text is, since it may change language. A short text is one."""
    ends = [match.end() for match in _SENTENCE_END.finditer(text)] if len(text) > _SHORT_TEXT else []
    return pairwise([0, *ends, len(text)])


def _is_flag(found: re.Match[str]) -> bool:
    """Return whether a word is a command's option, as in `-P` or `-pSecret`, and no signature, as in `-Maria`."""
    return found.string.endswith(" -", 0, found.start()) and (len(found[0]) == 1 or found[0][1].isupper())


def _word(found: re.Match[str]) -> _Word:
    text, key = found[0], folded(found[0])
    is_abbreviation = text.isupper() and len(text) <= (3 if is_listed_name(key) else 4)
    before, after = found.string[found.start() - 1 : found.start()], found.string[found.end() : found.end() + 2]
    is_fragment = len(key) == 1 or (len(key) == 2 and before in tuple("'’0123456789")) or after in ("'t", "’t")
    is_program = found.start() == 0 and not is_listed_name(key) and bool(_COMMAND_LINE.match(found.string))
    is_unit = not text.istitle() and bool(_MEASURE.match(found.string, found.start()))
    is_code = before == "@" or after.startswith(("=", "(")) or is_program or is_unit or is_identifier(text)
    is_vouched = is_fragment or is_code or is_abbreviation or is_plain(key) or key in _NEVER_NAMES
    return _Word(*found.span(), text, key, not (is_vouched or text.lower() in words("products", "greetings")))


def _is_latin(word: _Word) -> bool:
    return script_of(word.text[0]) == script_of(word.text[-1]) == "LATIN"


def _other_language(text: str, sentence: list[_Word]) -> str | None:
    """Return the sentence's language if that is clearly not English."""
    if all(is_ordinary(word.key) for word in sentence) or _ENGLISH_OPENING.match(text):
        return None
    language = language_of(_CODE.sub("", text))
    return None if language == ENGLISH else language


def _in_other_scripts(sentence: list[_Word]) -> Iterator[tuple[int, int, str]]:
    """Yield the words in other scripts, as text of no known language. In English they are nearly always names.

    A lone letter, as in `5 μm`, is a symbol.
    """
    return ((word.start, word.end, "und") for word in sentence if not _is_latin(word) and not word.text[1:].isascii())


def _ask_model(load: Callable[[], NameModel], texts: Sequence[str], found: list[list[_Word]], bulk: bool) -> None:
    """Give the doubtful words, and those around them, the model's probabilities. It reads equal excerpts once."""
    excerpts: dict[str, list[tuple[int, list[_Word]]]] = {}
    for text, each in zip(texts, found, strict=True):
        for first, last in _around_doubts(each, bulk):
            start = each[first].start if first or bulk else 0
            end = each[last - 1].end if last < len(each) or bulk else len(text)
            excerpts.setdefault(text[start:end], []).append((start, each[first:last]))
    if not excerpts:
        return
    for places, tags in zip(excerpts.values(), load().tag(list(excerpts)), strict=True):
        scores = {(tag.start, tag.end): tag[2:] for tag in tags}
        for start, excerpt in places:
            for word in excerpt:
                word.person, organisation, place = scores.get((word.start - start, word.end - start), (0, 0, 0))
                word.other, word.is_place = organisation + place, place > 0.1


def _ask_again(load: Callable[[], NameModel], texts: Sequence[str], found: list[list[_Word]]) -> None:
    """Find the places that stand where a person would. The model knows "Dakota" too well to heed the sentence."""
    doubts = []
    for text, each in zip(texts, found, strict=True):
        lone = {run[0].start for run in _runs(text, [word for word in each if word.other > 0.5]) if len(run) == 1}
        for index, word in enumerate(each):
            is_no_firm = (
                word.is_place or word.key in words("ambiguous") or (word.text.istitle() and frequency(word.key) < _RARE)
            )
            if word.start in lone and word.is_doubtful and is_no_firm and not has_cue_before(_WHERE, text, word.start):
                before = text[each[max(0, index - _NEARBY)].start : word.start]
                after = text[word.end : each[: index + _NEARBY + 1][-1].end + 1]
                doubts.append((word, len(before), before + _PERSON_OR_PLACE + after))
    for (word, at, _), tags in zip(doubts, load().tag([text for *_, text in doubts]) if doubts else (), strict=True):
        if any(tag.start == at and tag.person > 0.5 for tag in tags):
            word.person, word.other = 1, 0


def _around_doubts(found: list[_Word], bulk: bool) -> list[tuple[int, int]]:
    """Return the ranges of words that the model must read. In bulk, a strange capitalised word goes unread."""
    reach = _BULK_CONTEXT if bulk else _CONTEXT
    ranges: list[tuple[int, int]] = []
    for index, word in enumerate(found):
        if word.is_doubtful and not (bulk and (_is_strange(word) or is_listed_name(word.key))):
            first = ranges.pop()[0] if ranges and ranges[-1][1] > index - reach else max(0, index - reach)
            ranges.append((first, min(len(found), index + reach + 1)))
    return ranges


def _is_strange(word: _Word) -> bool:
    return word.text.istitle() and frequency(word.key) < _RARE and is_unknown(word.key)


def _find_english(text: str, found: list[_Word], is_read: bool) -> Iterator[Span]:
    for word in found:
        if _is_name(text, word):
            word.found_as = Guess if _may_be_the_assistant(text, word) else Span
        elif not is_read and word.is_doubtful and _is_strange(word):
            word.found_as = Guess
    initials = {word.start for word in found if len(word.text) == 1 and not text.endswith(("'", "’"), 0, word.start)}
    for run in _runs(text, [word for word in found if word.is_doubtful or word.start in initials]):
        for word in _unexplained(text, run):
            word.found_as = word.found_as or Guess
    for ordered in (found, found[::-1]):
        for name, word in pairwise(ordered):
            if name.found_as and not word.found_as and _are_adjacent(text, name, word) and _extends_name(name, word):
                word.found_as = name.found_as
    for run in _runs(text, [word for word in found if word.found_as]):
        kind = Span if any(word.found_as is Span for word in run) else Guess
        yield kind(run[0].start, run[-1].end, "person")


def _is_name(text: str, word: _Word) -> bool:
    """Return whether an introduction, the model or the name lists say that a word is a name."""
    key, chance = word.key, word.person or 0
    if key in words("function") or key in _NEVER_NAMES or len(key) == 1:
        return False
    if has_cue_before(_INTRODUCTION, text, word.start, 25) and (word.text.istitle() or not is_ordinary(key)):
        return word.text.istitle() or is_listed_name(key) or not is_status_word(key)
    is_cued = has_cue_before(_BEFORE_A_PERSON, text, word.start, 25) or bool(_AFTER_A_PERSON.match(text, word.end))
    if word.is_doubtful and word.text.istitle() and has_cue_before(_BEFORE_A_RELATIVE, text, word.start, 25):
        return True
    if not word.is_doubtful:
        is_term = not is_cued and (word.text.isupper() or word.text.lower() in words("products", "greetings"))
        has_capital = word.text.istitle() and word.start > 0
        is_addressee = is_cued and has_capital and not is_ordinary(key) and key not in words("products")
        is_odd = not is_ordinary(key) or has_capital
        is_sign_off = bool(_SIGN_OFF.match(text, word.start))
        return is_addressee or (chance >= 0.9 and is_odd and not is_term and not is_sign_off)
    if is_cued and (word.is_place or (chance >= _WITH_A_CUE and word.other < 0.5)) and not _is_other_word(word):
        return True
    is_possessive = text[word.end : word.end + 2].lower() in ("'s", "’s")
    if chance >= _SURE:
        return is_listed_name(key) or (is_cued and len(key) < LONG_WORD) or not _is_other_word(word)
    if is_listed_name(key) or (is_listed_name(key.removesuffix("s")) and word.person):
        is_place = word.other > 0.9 or has_cue_before(_BEFORE_A_PLACE, text, word.start, 8)
        return is_cued or is_possessive or not is_place
    if key in words("ambiguous"):
        return (is_cued or is_possessive) if word.text.istitle() else is_cued and key not in ("will", "may")
    return False


def _is_other_word(word: _Word) -> bool:
    """Return whether a word is a long one mistyped, or one such as "merci". The model takes both for names."""
    may_be_typo = len(word.key) >= LONG_WORD and (word.text.islower() or word.start == 0)
    return (may_be_typo and any(map(is_ordinary, meant_by(word.key)))) or _is_foreign(word)


def _is_foreign(word: _Word) -> bool:
    """Return whether a neighbouring language owns a word. A text may be too short for its language to be told."""
    is_unheard_of = frequency(word.key) < _RARE / 2
    return is_borrowed(word.key) or (is_unheard_of and any(frequency(word.text, each) for each in NEIGHBOURS))


def _unexplained(text: str, run: list[_Word]) -> list[_Word]:
    """Return the words of a doubtful run that go because it stands where a name is expected."""
    start, end = run[0].start, run[-1].end
    opens_answer = len(text) <= _SHORT_TEXT and len(run) <= _LONGEST_NAME and _OPENS_ANSWER.fullmatch(text, 0, start)
    if (opens_answer and _ID_FOLLOWS.match(text, end)) or text[max(0, start - 5) : start].lower() == "name ":
        left = [word for word in run if not _is_other_word(word)]
    elif has_cue_before(_BEFORE_A_PERSON, text, start, 25) or (opens_answer and _ENDS_ANSWER.match(text, end)):
        left = [word for word in run if not _is_explained(word)]
    else:  # the model often takes an unfamiliar full name for an organisation's
        named = [word for word in run if (word.person or 0) + word.other >= 0.8 and frequency(word.key) < _RARE]
        left = named if len(named) > 1 else []
    return [word for word in left if len(word.key) > 2 and re.search("[aeiouy]", word.key)]


def _is_explained(word: _Word) -> bool:
    """Return whether a doubtful word is a well-known word or place, a typo, or a word of another language."""
    if is_listed_name(word.key):
        return False
    if word.key in words("ambiguous"):
        return word.key in ("april", "may", "june", "august") or frequency(word.key) >= WELL_KNOWN + 0.5
    is_famous = frequency(word.key) >= (_RARE if word.other > 0.5 else WELL_KNOWN)
    is_typo = not is_unknown(word.key) and frequency(word.key) < _RARE and (word.person or 0) < _WITH_A_CUE
    return is_famous or is_typo or _is_foreign(word)


def _extends_name(name: _Word, word: _Word) -> bool:
    """Return whether a word next to a name is part of that name."""
    chance, follows = word.person or 0, word.start > name.start
    if len(word.text) == 1:
        return (chance >= _SURE and word.key != "s") or (word.text.isupper() and word.text not in ("I", "A"))
    is_cue = word.text.islower() and _BEFORE_A_PERSON.match(f"{word.key} ")
    if is_cue or word.key in words("function") or word.key in _NEVER_NAMES:
        return word.key in PARTICLES and chance >= _SURE
    is_surname = follows and word.text.istitle() and name.text.istitle() and name.key in words("given")
    if is_ordinary(word.key):
        # A name begins at its given name. A text's first word has a capital anyway, as in "Delete Maria Lopez".
        only_opens_text = word.start == 0 and name.key in words("given")
        return chance >= 0.5 and word.text.istitle() == name.text.istitle() and not only_opens_text
    if chance >= _BESIDE_A_NAME or is_listed_name(word.key) or is_surname or word.key in PARTICLES:
        return True
    is_alike = word.text.istitle() == name.text.istitle()
    return word.is_doubtful and is_alike and (follows or frequency(word.key) < _RARE) and not _is_explained(word)


def _may_be_the_assistant(text: str, word: _Word) -> bool:
    """Return whether an unlisted name opens or closes a message, as the assistant's own does. The log can tell."""
    is_first = word.start < 10 and re.fullmatch(r"(?i)\W*(?:(?:hey|hi|hello|ok|okay),? )?", text[: word.start])
    is_last = text[max(0, word.start - 2) : word.start] == ", " and len(text) - word.end < 3
    return bool(is_first or is_last) and len(text) > len(word.text) + 2 and not is_listed_name(word.key)


def _runs(text: str, found: list[_Word]) -> list[list[_Word]]:
    """Return the words in groups of adjacent ones."""
    runs: list[list[_Word]] = []
    for word in found:
        if not runs or not _are_adjacent(text, runs[-1][-1], word):
            runs.append([])
        runs[-1].append(word)
    return runs


def _are_adjacent(text: str, one: _Word, other: _Word) -> bool:
    first, second = (one, other) if one.start < other.start else (other, one)
    if second.start - first.end > 2:
        return False
    gap = text[first.end : second.start]
    is_login = gap == "." and all(each.is_doubtful and each.text.islower() for each in (one, other))
    return (
        (is_login and len(second.text) > 4)
        or gap in (" ", "-", "'", "’", "\u00a0")
        or (len(first.text) == 1 and gap in (".", ". "))
    )


def find_in_handles(text: str) -> Iterator[Span]:
    """Yield the names inside ids such as `sofia_kim_7287`, and their numbers."""
    for found in _HANDLE_LIKE.finditer(text):
        keys = [folded(found[1]), folded(found[2])]
        listed = [key in words("given", "family", "stand_in_given") for key in keys]
        if all(listed) or (found[3] and any(listed) and not any(map(is_ordinary, keys))):
            yield from (Span(*found.span(part), "person") for part in (1, 2))
            yield from [Span(*found.span(3), "account")] if found[3] else []
