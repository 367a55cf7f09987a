"""Find the numbers and codes that nothing explains.

Dates, times, amounts, years, quantities and versions are known by their shapes, and set aside. Of what is left, a long
number or a code goes wherever it is, and a shorter one goes where it stands as an answer.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tracegold_miner.language.lexicon import ENGLISH, frequency, language_of
from tracegold_miner.language.vocabulary import words
from tracegold_miner.sanitise.detectors.cues import DATE, END, NUMBER_WORD, START, UNIT, YEAR
from tracegold_miner.sanitise.spans import Guess, Span, has_cue_before

_RARE, _EVERYDAY = 1.5, 3.5  # word frequencies, on the Zipf scale
_CLOCK = r"(?:[01]?\d|2[0-4])[0-5][05]"
_EXPLAINED = re.compile(
    rf"{START}(?:{YEAR}-?[01]\d-?[0-3]\d(?:[T_ ]\d\d(?::?\d\d){{1,2}}(?:[.,]\d{{1,9}})?(?:Z|[+-]\d\d:?\d\d)?)?"
    rf"|(?<!\d[-/.])(?:{DATE}|{YEAR}[-/][WQH]?\d\d?|\d\d?[-/]{YEAR}|{YEAR}(?:[-/ ]{YEAR}){{1,9}}"
    rf"|{_CLOCK} ?- ?{_CLOCK}|\d{{1,3}}0 ?- ?\d{{1,5}}0)(?![-/.]\d)"
    rf"|(?:at|by|from|to|until|till|um|om|kl|[aà]s?|alle|las) {_CLOCK}(?! \d)"
    r"|\d\d?(?:[:h]\d\d){1,2}(?:\.\d{1,9})?(?: ?[ap]m)?"
    r"|1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?"  # seconds since 1970, or finer
    r"|(?:v|(?:version|build|release) )\d{1,5}(?:\.\d{1,6}){0,3}(?:-[a-z]{1,8}\.?\d{0,3})?"
    r"|\d{1,3}(?:[,.'’]\d{2,6}){2,4}|\d{1,9}(?:[.,]\d{1,20}){1,3}(?:e[+-]?\d{1,3})?"
    r"|(?<!\d )[1-9]\d{0,2}(?:[ \u00a0\u202f]\d{3})?[ \u00a0\u202f]\d00(?! \d)"
    r"|(?<!\w-)(?:[1-9]\d{0,2}0{3,9}|[1-9]\d\d00)(?![ -]\d)"  # a round sum
    rf"|(?:[QH]\d[-/]?|FY){YEAR}"
    r"|\d{1,4}(?:x\d{1,4}){1,2}"
    rf"){END}"
    rf"|(?:[$€£¥₹₩₽₺]|\b(?:usd|eur|gbp|chf|inr|rs)\.?) ?\d[\d.,]{{0,15}}"
    rf"|{START}(?:\d{{1,3}}(?:[ \u00a0\u202f]\d{{3}}){{1,2}}|\d[\d.,]{{0,8}})[ -]?{UNIT}"
    r"|\b(?:costs?|paid|pay|charged|spent|price|total|amount|balance|worth|limit|salary|budget|fee|deposit|withdraw)"
    r"(?: is| was| of| me)?:? \d{1,7}\b",
    re.IGNORECASE,
)
_JOINED = re.compile(rf"{START}[A-Za-z\d]++(?:-[A-Za-z\d]++)*+")
_GROUP = re.compile(rf"{START}(?<!\w['’])(?![aAiI] [^\W\d]{{2}})(?:\d++|[A-Za-z]{{1,4}}){END}")
_SPACED_NUMBER = re.compile(rf"{START}\d{{2,}}+(?:[ /]\d{{2,}}+){{1,7}}{END}")
_A_NAME = re.compile(r"(?:[A-Za-z]{2,}\d{0,2}|\d{1,4}[A-Za-z]*|[A-Za-z]\d{0,2}|[a-z]{3,}\d{3})")
_UUID = re.compile(r"\b[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}\b", re.IGNORECASE)
_CAPITALS = re.compile(rf"{START}[A-Z]{{5,8}}{END}")
_SHOUTING = re.compile(r"(?<=[A-Z]{2}[ _])|[A-Z]+[ _][A-Z]{2}")
_UNSAYABLE = re.compile(r"[^AEIOUY]{5}|Q[^U]|[JVX][^AEIOUYCPT]|[^AEIOUYNR][XJ]|^[^AEIOUYS][^AEIOUYHLRWNS]")
_CUE = re.compile(rf"(?:{NUMBER_WORD}(?:['’]s| is| was)?[ :=.-]{{0,3}}|# ?)$", re.IGNORECASE)
_LAST = re.compile(r"[\s.!,]{0,5}(?:(?:please|thanks|thank you)[\s.!]{0,5})?\Z| ?,,| (?:and |is )?my ", re.IGNORECASE)
_LEAD = re.compile(r"(?:^\W*(?:[^\W\d]+\W+){0,2}|(?:\b(?i:is|are|it'?s|and)|[:,]) (?:[^\W\d]+ )?)\Z")
_ROUND = re.compile(rf"\d*[05]0|{YEAR}|(?:[01]?\d|2[0-3])(?:15|30|45)")


def added(text: str, known: Iterable[Span]) -> list[Span]:
    """Return the spans that rules found, and a guess for each unexplained number or code outside them."""
    known, rest = list(known), list(text)
    for span in known:
        rest[span.start : span.end] = "," * (span.end - span.start)  # so each ends an answer, or leads to the next
    return [*known, *_unexplained("".join(rest))]


def _unexplained(text: str) -> Iterator[Span]:
    for found in _CAPITALS.finditer(text):
        is_reference = len(found.group()) == 6 and not _SHOUTING.match(text, found.start())
        if (is_reference or _UNSAYABLE.search(found.group())) and _frequency(found.group(), text) < _RARE:
            yield Guess(*found.span(), "code")
    if not any(map(str.isdigit, text)):
        return
    rest = _EXPLAINED.sub(lambda found: "\0" * len(found.group()), text)
    places = [found.span() for found in _JOINED.finditer(rest) if _is_code(found.group())]
    places += [found.span() for found in _SPACED_NUMBER.finditer(rest) if _is_long_number(found.group().split())]
    places += [found.span() for found in _UUID.finditer(text)]
    places += _answers(text, rest)
    end = 0
    for start, stop in sorted(places, key=lambda place: (place[0], -place[1])):
        if stop > end:
            yield Guess(max(start, end), end := stop, "code")


def _is_code(token: str) -> bool:
    """Return whether a token is a long number, or mixes letters and digits as no name like `gpt-4o` or `mp3` does."""
    parts, digits = token.split("-"), sum(map(str.isdigit, token))
    if digits >= 5:
        return True
    if not digits or len("".join(parts)) < 6:
        return False
    if token.isupper() and (digits >= 3 or (token.isalnum() and frequency(token.strip("0123456789")) < _EVERYDAY)):
        return True
    return not all(map(_A_NAME.fullmatch, parts)) and (digits >= 3 or not re.search("[a-z]{4}", token))


def _frequency(word: str, text: str) -> float:
    """Return how common a word is, in English or in the language of its text."""
    in_english = frequency(word)
    return in_english if in_english >= _EVERYDAY else max(in_english, frequency(word, language_of(text) or ENGLISH))


def _is_long_number(groups: list[str]) -> bool:
    """Return whether groups of digits are one number. Pairs may be a list, such as days, unless there are many."""
    digits = sum(map(str.isdigit, "".join(groups)))
    return digits >= (6 if any(len(group) > 2 for group in groups) else 10) and not all(
        group.endswith("0") for group in groups
    )


def _runs(text: str) -> Iterator[list[re.Match[str]]]:
    """Yield the runs of short groups of letters or digits, one space apart. A word like "is" ends a run."""
    run: list[re.Match[str]] = []
    for group in _GROUP.finditer(text):
        word = group.group()
        if len(word) > 1 and (word.lower() in words("function") or re.fullmatch(NUMBER_WORD, word, re.IGNORECASE)):
            continue
        if run and (text[run[-1].end() : group.start()] != " " or (word.isalpha() and run[-1].group().isalpha())):
            yield run
            run = []
        run.append(group)
    yield run


def _answers(text: str, rest: str) -> Iterator[tuple[int, int]]:
    """Yield the short numbers, and the codes typed with spaces, that follow a word like "number" or end an answer."""
    for run in _runs(rest):
        for edge in (0, -1):  # "room 1204", "4471 then"
            if len(run) > 1 and len(word := run[edge].group()) > 3 and word.isalpha() and _frequency(word, text) > 3:
                run.pop(edge)
        if len(run) > 1 and len(run[-2].group()) > 4:  # a long number is whole: "58201937 may"
            run.pop()
        groups = [group.group() for group in run]
        numbers, letters = [*filter(str.isdigit, groups)], [*filter(str.isalpha, groups)]
        if not numbers or len("".join(groups)) < (5 if letters else 4):
            continue
        start, end = run[0].start(), run[-1].end()
        has_long = any(len(number) > 2 and not _ROUND.fullmatch(number) for number in numbers)
        has_noise = len("".join(groups)) > 5 and any(not re.search("[aeiouAEIOU]", each) for each in letters)
        is_digit_by_digit = len("".join(groups)) == len(numbers) and numbers != sorted(set(numbers))
        if sum(len(group) == 1 for group in groups) > (4 if has_noise else 6):  # spelled out
            yield start, end
        elif has_cue_before(_CUE, text, start, 20):
            if len(groups) > 1 or not re.fullmatch(YEAR, groups[0]):
                yield start, end
        elif _LAST.match(text, end) and has_cue_before(_LEAD, text, start, 60):
            if len(groups) == 2 and groups[0].isalpha() and _frequency(groups[0], text) > _EVERYDAY + 1:
                yield from [run[1].span()] if has_long and len(groups[1]) > 3 else []  # not "bus 142"
            elif has_long or is_digit_by_digit or (has_noise and max(len(groups), len(letters[0])) > 2):
                yield start, end
