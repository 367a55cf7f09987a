"""Finds identifiers: cards, ids and dates of birth, unexplained codes, and what a device gives away.

Dates, times, amounts, years, quantities and versions are known by their shapes, and set aside. Of what is left, a long
number or a code goes wherever it is, and a shorter one goes where it stands as an answer.
"""

from __future__ import annotations

import errno
import re
import signal
from collections.abc import Iterable, Iterator

from stdnum import iban, luhn

from tracegold_miner.sanitise import by_key
from tracegold_miner.sanitise.spans import (
    DATE,
    END,
    GAP,
    LINK,
    NUMBER_WORD,
    START,
    UNIT,
    VERB,
    YEAR,
    Guess,
    Span,
    has_cue_before,
    is_status_word,
    pattern_spans,
)
from tracegold_miner.text.words import ENGLISH, frequency, is_ordinary, language_of, words

_CARD = re.compile(r"(?<![\w+])(?<!\d\.)(?=(\d{12,19}|\d{4}(?:(?: - |  |[ .-])\d{3,6}){2,4})(?!\d))")
_CARD_CUE = re.compile(r"\b(?:card|visa|mastercard|amex|cc)\b", re.IGNORECASE)
_IBAN = re.compile(r"\b[A-Z]{2}\d\d(?:[ -]?[A-Z0-9]){11,30}", re.IGNORECASE)
_IBAN_SHAPE = re.compile(r"[A-Z]{2}\d\d(?: ?[A-Z]{4})?(?: ?\d){10,26}")
_WORD_END = re.compile(r"(?<=[^\W_])(?![^\W_])")
_NATIONAL_ID = re.compile(
    r"(?<![\w-])(?:\d{3}-\d\d-\d{4}|\d{3} \d\d \d{4}(?! \d)"  # United States
    r"|[A-CEGHJ-PR-TW-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]"  # United Kingdom
    r"|\d{3}\.\d{3}\.\d{3}-\d\d"  # Brazil
    r")(?![\w-])"
)
_CODE = (
    r"(?P<value>(?=[A-Z/-]{0,12}\d)[A-Z0-9][A-Z0-9-]{2,39}+(?:/[A-Z0-9]{2,12}+){0,4}(?<=[A-Z0-9/-]{4})"
    r"(?: \d{2,8}\b(?![:.]\d| ?[ap]m)){0,5}"
    r"|\d{2,3}(?: \d{2,6}\b){1,5})(?![\w:]|\.\d)"
)
_CUED_ID = re.compile(
    r"\b(?:ssn|social security|national insurance|national id|passport|driver'?s? licen[cs]e"
    r"|driving licen[cs]e|tax id|nhs|aadhaar|id card|nino|ni(?= n))" + LINK + _CODE,
    re.IGNORECASE,
)
_ACCOUNT_WORDS = (
    r"\b(?:account|acct|acc|a/c|booking|reservation|confirmation|order|reference|ref|policy"
    r"|member(?:ship)?|customer|patient|tracking"
    r"|invoice|claim|case|ticket|loyalty|frequent flyer|routing|pnr|employee|user|transaction"
    r"|vin|chassis|mrn|medical record)"
)
_CUED_ACCOUNT = re.compile(_ACCOUNT_WORDS + LINK + _CODE, re.IGNORECASE)
_SORT_CODE = re.compile(rf"\bsort ?code{LINK}(?P<value>\d\d[ -]?\d\d[ -]?\d\d)\b", re.IGNORECASE)
_UNIT = re.compile(f" ?{UNIT}", re.IGNORECASE)
_A_SUM = re.compile(r"(?:order|claim|transaction|invoice|ticket|booking) (?:is|was) \d{4}", re.IGNORECASE)
_LAST_DIGITS = re.compile(
    r"\b(?:ending(?: in| with)?|ends (?:in|with)|last (?:four|4)(?: digits)?(?: are| is)?)"
    + GAP
    + r"[x*•]{0,12}(?P<value>\d{4})\b",
    re.IGNORECASE,
)
_NUMBERED_ID = re.compile(r"(?<=[^\W\d_]{2}_)\d{5,}+(?![^\W_])")  # voucher_8841220
_NO_CODE = re.compile(
    r"(?:19|20)\d\d(?:[-/]\d\d[-/]\d\d)?|\d{1,4}-?[a-z]{1,7}|\d\d?[-/]\d\d?(?:[-/]\d{2,4})?|\d\d? \d\d?"
)
_BIRTH_DATE = re.compile(
    r"\b(?:(?:date of birth|birth ?date|d\.?o\.?b\.?|born)|(?P<weak>birthday|bday))"
    rf"{VERB}?(?: (?:on|in|the)){{0,2}}[\"']?{GAP}[\"']?(?P<value>{DATE}|\d{{8}}\b)",
    re.IGNORECASE,
)


_OLD_DATE = re.compile(rf"[ ,]{{1,2}}(?P<value>{DATE})(?:(?<=19\d\d)|(?<=\d[./][4-9]\d))", re.IGNORECASE)


def birth_date_after(name: Span, text: str) -> list[Span]:
    """Return a date of the last century that follows a name, as it does when people say who they are."""
    return [Span(*found.span("value"), "birth_date")] if (found := _OLD_DATE.match(text, name.end)) else []


def _cards(text: str) -> Iterator[Span]:
    for found in _CARD.finditer(text):
        parts, start = list(re.finditer(r"\d+", found[1])), found.start()
        groups = [part.group() for part in parts]
        is_timestamp = len(groups) == 1 and found[1][0] == "1" and len(found[1]) in (13, 16, 19)
        cued = has_cue_before(_CARD_CUE, text, start, 30)
        for count in range(len(groups), 0, -1):  # an expiry date or a code may follow the number
            digits = "".join(groups[:count])
            in_fours = list(map(len, groups[:count])) == [4] * 4 and not re.fullmatch(f"(?:{YEAR})+", digits)
            is_card = in_fours or (luhn.is_valid(digits) and not is_timestamp) or (cued and count == 1)
            if 12 <= len(digits) <= 19 and is_card:
                yield Span(start, start + parts[count - 1].end(), "card")
                break


def _ibans(text: str) -> Iterator[Span]:
    position = 0
    while found := _IBAN.search(text, position):  # a match may run into the next IBAN, so go on from the true end
        start = found.start()
        ends = (end for end in range(found.end(), start + 14, -1) if _WORD_END.match(text, end))
        end = next((end for end in ends if iban.is_valid(text[start:end], check_country=False)), None)
        if not end and (mistyped := _IBAN_SHAPE.match(found.group())):
            end = start + mistyped.end()
        if end:
            yield Span(start, end, "iban")
        position = end or start + 4


def find_numbers(text: str) -> Iterator[Span]:
    if not any(map(str.isdigit, text)):
        return
    yield from _cards(text)
    yield from _ibans(text)
    yield from pattern_spans(_NATIONAL_ID, text, "national_id")
    yield from pattern_spans(_CUED_ID, text, "national_id")
    yield from pattern_spans(_NUMBERED_ID, text, "account")
    yield from pattern_spans(_LAST_DIGITS, text, "account")
    yield from pattern_spans(_SORT_CODE, text, "account")
    for found in _CUED_ACCOUNT.finditer(text):
        if not (_NO_CODE.fullmatch(found["value"]) or _A_SUM.fullmatch(found[0]) or _UNIT.match(text, found.end())):
            yield Span(*found.span("value"), "account")
    for found in _BIRTH_DATE.finditer(text):
        if not found["weak"] or re.search(r"19\d\d|20[01]\d", found["value"]):  # with no year, it is a diary entry
            yield Span(*found.span("value"), "birth_date")


_RARE, _EVERYDAY = 1.5, 3.5  # word frequencies, on the Zipf scale
_CLOCK = r"(?:[01]?\d|2[0-4])[0-5][05]"
_TECHNICAL = (
    r"(?:cve|cwe|rfc|iso|iec|ieee|pep|jsr|kb)[ -]?\d{1,7}(?:[-:]\d{1,7})?|ghsa(?:-\w{4}){3}"  # public registers
    r"|(?:chmod(?: -\w+)?|umask|mode|permissions?)(?: is| are| to)?[ :=]{1,2}[0-7]{3,4}|0o[0-7]{3,4}|0x[\da-f]{1,8}"
    r"|(?:pid|errno|error|exit|status|http|line|sqlstate)(?: code| number)?(?: is)?[ :=]{1,2}\d{1,5}"
    r"|ports?(?: number)?(?: is)?[ :=]{1,2}\d{1,5}(?:(?:,|,? and|,? or|-| to) ?\d{1,5}){0,9}"
    r"|model(?: number| no\.?)?(?: is|:)? [a-z\d-]{3,20}"
    r"|(?:localhost|0\.0\.0\.0|127\.0\.0\.1|(?-i:-p) \d{2,5}):\d{2,5}|(?<=-)(?-i:[pP]) \d{2,5}"
    r"|(?:ora-|ts|cs|sc)\d{4,5}(?=:)|(?<=error )[a-z]{1,3}-?\d{3,5}"  # a compiler's or a database's error
)
"""Numbers that mean the same on everyone's machine."""
_EXPLAINED = re.compile(
    rf"{START}(?:{YEAR}-?[01]\d-?[0-3]\d(?:[T_ ]\d\d(?::?\d\d){{1,2}}(?:[.,]\d{{1,9}})?(?:Z|[+-]\d\d:?\d\d)?)?"
    rf"|(?<!\d[-/.])(?:{DATE}|{YEAR}[-/][WQH]?\d\d?|\d\d?[-/]{YEAR}|{YEAR}(?:[-/ ]{YEAR}){{1,9}}"
    rf"|{_CLOCK} ?- ?{_CLOCK}|\d{{1,3}}0 ?- ?\d{{1,5}}0)(?![-/.]\d)"
    rf"|(?:at|by|from|to|until|till|um|om|kl|[aà]s?|alle|las) {_CLOCK}(?! \d)"
    r"|\d\d?(?:[:h]\d\d){1,2}(?:\.\d{1,9})?(?: ?[ap]m)?"
    r"|1[5-9]\d{8}(?:\d{3}){0,3}(?:\.\d{1,9})?"  # seconds since 1970, or finer
    r"|(?:v|(?:version|build|release) )\d{1,5}(?:\.\d{1,6}){0,3}(?:-[a-z]{1,8}\.?\d{0,3})?"
    r"|\d{1,3}(?:[,.'’]\d{2,6}){2,4}|\d{1,9}(?:[.,]\d{1,20}){1,3}(?:e[+-]?\d{1,3})?"
    r"|(?<!\d )[1-9]\d{0,2}(?: \d{3})? \d00(?! \d)"
    r"|(?<!\w-)(?:[1-9]\d{0,2}0{3,9}|[1-9]\d\d00)(?![ -]\d)"  # a round sum
    rf"|(?:[QH]\d[-/]?|FY){YEAR}"
    r"|\d{1,4}(?:x\d{1,4}){1,2}"
    rf"|\d\d?\. \d\d?\. {YEAR}|{YEAR}\. \d\d?\. \d\d?"
    rf"|{_TECHNICAL}"
    rf"){END}"
    rf"|(?:[$€£¥₹₩₽₺]|\b(?:usd|eur|gbp|chf|inr|rs)\.?) ?\d[\d.,]{{0,15}}"
    rf"|{START}(?:\d{{1,3}}(?: \d{{3}}){{1,2}}|\d[\d.,]{{0,8}})[ -]?{UNIT}"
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
        if found.group() in errno.errorcode.values() or found.group() in signal.Signals.__members__:
            continue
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
    if re.fullmatch(r"(?:[A-Z][a-z]{3,}){2,}\d+", token):  # as people make up a password
        return not frequency(token.rstrip("0123456789"))
    if token.isupper() and (digits >= 3 or (token.isalnum() and frequency(token.strip("0123456789")) < _EVERYDAY)):
        return True
    return not all(map(_A_NAME.fullmatch, parts)) and (digits >= 3 or not re.search("[a-z]{4}", token))


def _frequency(word: str, text: str) -> float:
    """Return how common a word is, in English or in the language of its text."""
    in_english = frequency(word)
    return in_english if in_english >= _EVERYDAY else max(in_english, frequency(word, language_of(text) or ENGLISH))


def _is_long_number(groups: list[str]) -> bool:
    """Return whether groups of digits are one number. Pairs may be a list, such as days, unless there are many."""
    least = 6 if max(map(len, groups)) > 2 else 10
    return sum(map(str.isdigit, "".join(groups))) >= least and not all(group.endswith("0") for group in groups)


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


_HOME = re.compile(
    r"(?:(?<![\w.-])(?:/mnt/[a-z]|/var|/usr|/export)?/(?:Users|home)/|(?i:\b[a-z]:[\\/]{1,4}users[\\/]{1,4}))"
    r"(?P<value>\w[\w.-]{0,40}(?: \w[\w.-]{0,40}(?=[\\/]))?)(?<!\.)"
)
_LOGIN = re.compile(  # before a machine's address, or as the owner of a repository or a cloud account
    r"(?<![\w.:/-])(?P<value>[a-z][\w.-]{1,30})@(?=\d+\.\d+\.\d+\.\d|[a-z][\w-]*:[~/])"
    r"|\b(?:ssh|scp|sftp|mosh)(?: -\w+(?: [^\s@]+)?){0,5} (?P<remote>[a-z][\w.-]{1,30})@"
    r"|(?:\bgit(?:hub|lab)\.com(?::|/(?=\S+/pull/))|:user/)(?P<owner>[\w.-]{2,40}\b)"
)
_NOBODYS = re.compile(
    r"shared|public|admin|root|deploy|ubuntu|runner|node|app|\w*user(?:name)?|index\.\w+", re.IGNORECASE
)
_DOCUMENT = re.compile(
    r"(?<![\w.-])[\w.-]{1,100}\.(?:pdf|docx?|xlsx?|pptx?|odt|rtf|jpe?g|png|heic|tiff?|vcf|eml)\b", re.IGNORECASE
)
_COOKIES = re.compile(r"\bcookies?:[ \t]{0,3}((?:[\w.-]{1,80}=[^\s;\"']*+(?:; ?)?)+)", re.IGNORECASE)
_SESSION = re.compile(r"\b\w{0,10}(?:sess(?:ion)?_?id|sid)=(?P<value>[\w%.-]{6,}+)", re.IGNORECASE)
_DEGREES = r"(?:1[0-7]\d|\d\d?)\.\d{4,15}"
_POSITION = re.compile(rf"(?<![\w.])(?<!\d, )(?<!\d,)({_DEGREES})°? ?[NS]?(?:, ?| )-?({_DEGREES})(?!\d|, ?-?\d+\.)")
_COORDINATE = re.compile(
    r"\b(?:lat(?:itude)?|l(?:on|ng|ongitude))[\"']?(?: is)?[ :=]{1,3}-?(?P<value>\d{1,3}\.\d{3,15})", re.IGNORECASE
)
_MINUTES = re.compile(r"\b\d{1,3}° ?\d\d?(?:\.\d{1,6})?['′](?: ?\d\d?(?:\.\d{1,6})?(?:[\"″]|''))?(?= ?[NSEW]\b)")
_PLATE = re.compile(
    rf"(?i:\b(?:plates?|reg|registration){LINK})"
    rf"(?P<value>(?=[A-Z -]{{0,8}}\d)[A-Z\d]{{1,8}}(?:[ -][A-Z\d]{{1,4}}){{0,3}}"
    r"|(?i:[a-z]{2}\d\d ?[a-z]{3}))\b"
)
_BRITISH_PLATE = re.compile(r"\b[A-Z]{2}\d\d [A-Z]{3}\b")


def find_device_data(text: str) -> Iterator[Span]:
    for found in (*_HOME.finditer(text), *_LOGIN.finditer(text)):
        name = found[group := found.lastgroup or 0].lower()
        if not (_NOBODYS.fullmatch(name) or is_ordinary(name) or is_status_word(name) or name in words("products")):
            yield (Guess if group == "owner" else Span)(*found.span(group), "handle")
    for found in _DOCUMENT.finditer(text):
        yield from (Guess(*span) for span in by_key.value_spans(found.group(), by_key.FILE, found.start()))
    for header in _COOKIES.finditer(text):
        yield from by_key.value_spans(header[1], by_key.COOKIE, header.start(1))
    yield from pattern_spans(_SESSION, text, "secret")
    for found in _POSITION.finditer(text):
        if float(found[1]) <= 90 and int(float(found[1])) != int(float(found[2])):  # like numbers are scores or rates
            yield from (Span(*found.span(part), "coordinate") for part in (1, 2))
    yield from pattern_spans(_COORDINATE, text, "coordinate")
    yield from pattern_spans(_MINUTES, text, "coordinate")
    for span in pattern_spans(_PLATE, text, "plate"):
        if span.end - span.start > 4 and re.search("[A-Za-z]", text[span.start : span.end]):
            yield span
    yield from (Guess(*found.span(), "plate") for found in _BRITISH_PLATE.finditer(text))
