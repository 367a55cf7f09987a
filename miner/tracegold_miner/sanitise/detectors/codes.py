"""Find the numbers and codes that nothing explains.

Dates, times, amounts, years, quantities and versions are known by their shapes, and set aside. Of what is left, a long
number or a code goes wherever it is, and a shorter one goes where it stands as an answer.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from tracegold_miner.language.vocabulary import words
from tracegold_miner.sanitise.detectors.cues import DATE, NUMBER_WORD, UNIT, YEAR
from tracegold_miner.sanitise.spans import Guess, Span, has_cue_before

_LETTER = r"A-Za-z\u00c0-\u024f"  # not `\w`: some scripts put no space between a word and a number
_START, _END = rf"(?<![{_LETTER}\d])", rf"(?![{_LETTER}\d])"
_CLOCK = r"(?:[01]?\d|2[0-4])[0-5][05]"
_EXPLAINED = re.compile(
    rf"{_START}(?:{YEAR}-?[01]\d-?[0-3]\d(?:[T_ ]\d\d(?::?\d\d){{1,2}}(?:[.,]\d{{1,9}})?(?:Z|[+-]\d\d:?\d\d)?)?"
    rf"|(?<!\d[-/.])(?:{DATE}|{YEAR}[-/][WQH]?\d\d?|\d\d?[-/]{YEAR}|{YEAR}(?:[-/ ]{YEAR}){{1,9}}"
    rf"|{_CLOCK} ?- ?{_CLOCK}|\d{{1,3}}0 ?- ?\d{{1,5}}0)(?![-/.]\d)"
    r"|\d\d?(?:[:h]\d\d){1,2}(?:\.\d{1,9})?(?: ?[ap]m)?"
    r"|1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?"  # seconds since 1970, or finer
    r"|(?:v|(?:version|build|release) )\d{1,5}(?:\.\d{1,6}){0,3}(?:-[a-z]{1,8}\.?\d{0,3})?"
    r"|\d{1,3}(?:[,.'’]\d{2,6}){2,4}|\d{1,9}(?:[.,]\d{1,20}){1,3}(?:e[+-]?\d{1,3})?"
    r"|(?<!\d )[1-9]\d{0,2}(?:[ \u00a0\u202f]\d{3})?[ \u00a0\u202f]\d00(?! \d)|[1-9]\d{0,2}0{3,9}(?![ -]\d)"
    r"|\d{1,4}(?:x\d{1,4}){1,2}"
    rf"){_END}"
    rf"|(?:[$€£¥₹₩₽₺]|\b(?:usd|eur|gbp|chf|inr|rs)\.?) ?\d[\d.,]{{0,15}}"
    rf"|{_START}(?:\d{{1,3}}(?:[ \u00a0\u202f]\d{{3}}){{1,2}}|\d[\d.,]{{0,8}})[ -]?{UNIT}"
    r"|\b(?:costs?|paid|pay|charged|spent|price|total|amount|balance|worth|limit|salary)"
    r"(?: is| was| of| me)?:? \d{1,7}\b",
    re.IGNORECASE,
)
_JOINED = re.compile(rf"{_START}[A-Za-z\d]++(?:-[A-Za-z\d]++)*+")
_GROUP = re.compile(rf"{_START}(?:\d++|[A-Za-z]{{1,4}}){_END}")
_SPACED_NUMBER = re.compile(rf"{_START}\d{{2,}}+(?:[ /]\d{{2,}}+){{1,7}}{_END}")
_A_NAME = re.compile(r"(?:[A-Za-z]{2,}\d{0,2}|\d{1,4}[A-Za-z]*|[A-Za-z]\d{0,2}|[a-z]{3,}\d{3})")
_CAPITALS = re.compile(rf"{_START}(?<![A-Z]{{2}}[ _])[A-Z]{{6}}{_END}(?![ _][A-Z]{{2}})")
_UNSAYABLE = re.compile(r"[^AEIOUY]{5}|Q[^U]|[JVX][^AEIOUYCPT]|[^AEIOUYNR][XJ]|^[^AEIOUYS][^AEIOUYHLRWNS]")
_CUE = re.compile(rf"(?:{NUMBER_WORD}(?:['’]s| is| was)?[ :=.-]{{0,3}}|# ?)$", re.IGNORECASE)
_LAST = re.compile(r"[\s.!,]{0,5}(?:(?:please|thanks|thank you)[\s.!]{0,5})?\Z| ?,,| (?:and )?my ", re.IGNORECASE)
_LEAD = re.compile(r"(?:^\W*(?:[^\W\d]+\W+){0,2}|(?:\b(?i:is|are|it'?s|and)|[:,]) (?:[^\W\d]+ )?)\Z")
_ROUND = re.compile(rf"\d*00|{YEAR}|(?:[01]?\d|2[0-3])(?:15|30|45)")


def added(text: str, known: Iterable[Span]) -> list[Span]:
    """Return the spans that rules found, and a guess for each unexplained number or code outside them."""
    known, rest = list(known), list(text)
    for span in known:
        rest[span.start : span.end] = "," * (span.end - span.start)  # so each ends an answer, or leads to the next
    return [*known, *_unexplained("".join(rest))]


def _unexplained(text: str) -> Iterator[Span]:
    for found in _CAPITALS.finditer(text):
        if _UNSAYABLE.search(found.group()) and found.group().lower() not in words("common", "given", "family"):
            yield Guess(*found.span(), "code")
    if not any(map(str.isdigit, text)):
        return
    rest = _EXPLAINED.sub(lambda found: "\0" * len(found.group()), text)
    places = [found.span() for found in _JOINED.finditer(rest) if _is_code(found.group())]
    places += [found.span() for found in _SPACED_NUMBER.finditer(rest) if _is_long_number(found.group().split())]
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
    if token.isupper() and digits >= 3:
        return True
    if re.search("[a-z]{4}", token) and digits < 3:
        return False
    return not all(map(_A_NAME.fullmatch, parts)) or (token.isupper() and token.isalnum() and not _has_word(token))


def _has_word(token: str) -> bool:
    letters = token.strip("0123456789")
    return len(letters) > 3 and not _UNSAYABLE.search(letters)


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
        for edge in (0, -1):  # "room 1204", "4471 ok"
            if run and len(word := run[edge].group()) > 3 and word.isalpha() and _has_word(word.upper()):
                run.pop(edge)
        groups = [group.group() for group in run]
        numbers, letters = [*filter(str.isdigit, groups)], [*filter(str.isalpha, groups)]
        if not numbers or len("".join(groups)) < (5 if letters else 4):
            continue
        start, end = run[0].start(), run[-1].end()
        has_long = any(len(number) > 2 and not _ROUND.fullmatch(number) for number in numbers)
        has_noise = len("".join(groups)) > 5 and any(not re.search("[aeiouAEIOU]", each) for each in letters)
        if sum(len(group) == 1 for group in groups) > (4 if has_noise else 6):  # spelled out
            yield start, end
        elif has_cue_before(_CUE, text, start, 20):
            if len(groups) > 1 or not re.fullmatch(YEAR, groups[0]):
                yield start, end
        elif _LAST.match(text, end) and has_cue_before(_LEAD, text, start, 60):
            is_word = len(groups) == 2 and groups[0].lower() in words("common")  # "bus 142"
            if not is_word and (has_long or (has_noise and max(len(groups), len(letters[0])) > 2)):
                yield start, end
