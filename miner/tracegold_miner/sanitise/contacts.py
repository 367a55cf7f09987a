"""Finds the ways to reach a person: postal addresses, phone numbers, emails, handles, URLs and IP addresses."""

from __future__ import annotations

import ipaddress
import re
from bisect import bisect_left
from collections.abc import Iterator

import phonenumbers

from tracegold_miner.sanitise.spans import UNIT, YEAR, Guess, Span, has_cue_before, is_placeholder, pattern_spans
from tracegold_miner.text.words import (
    WORD,
    folded,
    frequency,
    is_ordinary,
    is_proper_noun,
    is_word,
    unknown_words,
    words,
)

_A_PLACE = 4.0  # the Zipf frequency below which a word may name a place
_MOST_PIECES = 12
_NUMBER = r"(?<![\w:$£€#.,/-])\d{1,6}(?:[a-z]|[-/]\d{1,5})?"
_PART = r"(?:[^\W\d_][\w'’-]{0,24}\.?|\d{1,3} ?(?:st|nd|rd|th))"
_CAPITAL = r"(?-i:[^\W\d_a-zß-ÿ])(?:\w{0,2}\.|[\w'’-]{0,24})"
_SURE_TYPES = (
    "street|st|avenue|ave|av|road|rd|boulevard|blvd|lane|ln|parkway|pkwy|highway|hwy|expressway|terrace"
    "|crescent|plaza|freeway|turnpike|mews|alley"
)
_OTHER_TYPES = (
    "drive|dr|way|court|ct|place|pl|square|sq|circle|cir|close|commons?|row|walk|trail|loop"
    "|gardens|grove|park|hill|center|centre"
    "|mall|quay|wharf|parade|crossing|heights|ridge|pike|path|run|point|broadway|green"
    "|view|rise|landing|circuit|esplanade"
)
_COMPASS = r"(?: (?:(?:north|south)(?:east|west)?|east|west|(?-i:[NS][EW]?|[EW]))\b)?"
_ENGLISH = re.compile(
    rf"{_NUMBER},? (?P<name>(?:{_PART} ){{1,4}})(?:(?P<sure>{_SURE_TYPES})|{_OTHER_TYPES})\b{_COMPASS}", re.IGNORECASE
)
_LEADING_TYPES = (
    r"rue|rua|via|viale|vicolo|piazza|piazzale|corso|strada|calle|camino|carrer|carretera|paseo|avenida"
    r"|avda\.?|av\.|avenue|boulevard|chemin"
    r"|allée|impasse|quai|place|praça|travessa|estrada|rodovia|alameda|largo|ul\.|ulica|al\.|jalan|c/"
)
_TYPE_FIRST = re.compile(
    rf"(?P<before>{_NUMBER},? )?(?<!\w)(?:{_LEADING_TYPES}) (?P<name>(?:{_PART} ){{0,4}}{_PART})"
    rf"(?P<after>,? \d{{1,5}}[a-z]?\b(?!:\d| ?[ap]m))?",
    re.IGNORECASE,
)
_CAPITALISED = re.compile(rf"(?:(?:d[aeiou]s?|del|della|l[ae]s?) |{_CAPITAL} ?){{1,5}}", re.IGNORECASE)
_ENDINGS = (
    r"stra(?:ss|ß)e|str\.|gasse|weg|platz|allee|damm|straat|laan|plein|gracht|vej|gade|gatan?|vägen|veien"
    r"|vegen|katu"
)
_TYPE_LAST = re.compile(
    rf"(?<!\w)(?:(?:{_CAPITAL} ){{0,2}}[^\W\d_]{{3,30}}(?:{_ENDINGS})|(?:{_CAPITAL} ){{1,3}}(?:{_ENDINGS}"
    r"|utca|út|caddesi|sokak))"
    r" \d{1,4}[a-z]?\b(?!:\d| ?[ap]m)",
    re.IGNORECASE,
)
_UNIT = (
    r"(?:(?:apt|apartment|suite|ste|unit|flat|floor|fl|building|bldg)\b\.? ?#? ?|# ?)(?:[a-z]?-?\d{1,5}[a-z]?|[a-z])\b"
)
_NUMBERS_BEFORE = re.compile(rf"(?:{_UNIT},?\s{{1,3}})?(?:\bno\.? )?(?:{_NUMBER} )?$", re.IGNORECASE)
_NAME_AND_NUMBER = (
    rf"(?:{_NUMBER} )?(?:{_CAPITAL} )(?:{_PART} ){{0,4}}\d{{1,5}}[a-z]?\b|{_NUMBER}(?: {_CAPITAL}){{1,5}}"
)
_CUED = re.compile(
    r"\b(?:address(?: is| of| to| as)?|(?:lives?|living|lived|located|resides?|staying|situated)(?: is)? (?:at"
    r"|on)|(?:ship|deliver|delivered|moved|moving)(?: it)? to)"
    rf"[:\s]{{1,4}}(?P<value>{_NAME_AND_NUMBER})(?!:\d| ?[ap]m)",
    re.IGNORECASE,
)
_POSTCODE = r"(?-i:[A-Z]{1,2}\d[A-Z\d]? ?\d[A-Z]{2}|[A-Z]\d[A-Z] ?\d[A-Z]\d)"
_LOWER = r"[a-z]{1,2}\d[a-z\d]? \d(?!st|nd|rd|th|hr|gb|tb|lb|ft|yr)[abd-hjlnp-uw-z]{2}"
_ENDS_IT = (  # what a person says next, and no town is called
    r"contact|(?:tele)?phone|ph|tel|mob(?:ile)?|e?mail|number|name|address|account|order|today|tomorrow|tonight"
    r"|(?:mon|tues|wednes|thurs|fri|satur|sun)day|asap|instead"
)
_GRAMMAR = "|".join(sorted(word for word in words("function") - {"us", "haven"} if len(word) > 1))
_TOWN = rf"(?!(?:{_ENDS_IT}|{_GRAMMAR}|a|i)\b)[^\W\d_][\w'’-]{{0,30}}+"
_TO_POSTCODE = (
    rf"(?:[,\s]{{1,6}}{_TOWN}){{1,7}}?(?:,? (?:in|me|or|ok|hi|id)(?= \d{{5}}))?"  # some states are words
    rf"[,\s]{{1,6}}(?:\d{{4,9}}(?:-\d{{3,4}})?|\d{{2,3}}[ -]\d{{2,3}}|{_POSTCODE}|{_LOWER})\b(?![:-]\d| ?{UNIT})"
)
_POSTCODE_FIRST = rf",?\s{{1,3}}\d{{4,5}}(?! ?{UNIT}) {_TOWN}"
_TOWN_AND_POSTCODE = re.compile(rf"\.?(?:{_TO_POSTCODE}|{_POSTCODE_FIRST})", re.IGNORECASE)
_PIECE = re.compile(
    r"(?P<gap>(?:\.(?=,|\s+(?:\d|apt|suite|unit)))?[ ,]{0,3}(?:\r?\n[ ,]{0,8})?)(?<![^\s,])\(?"
    rf"(?:{_UNIT}|(?P<word>{_TOWN}|(?-i:[A-Z]{{2}})|(?<=\d )a)"
    rf"|(?P<number>{_POSTCODE}|\d{{9}}|[a-z]?\d{{1,6}}[a-z]?(?:-\d{{3,4}})?)(?! ?{UNIT}|[ -]\d{{3}}[ -]\d{{4}}))"
    r"\)?(?![\w@:/=(-]|[.,]\d|\.\w)",
    re.IGNORECASE,
)
"""The next word or number, unless it is grammar, a label, a time, an amount, or part of a phone number or email."""
_ADDRESS_CUE = r"(?<!mail )(?<!ip )(?<!web )\baddress(?: is)?:?\s{1,3}"
_AS_AN_ANSWER = re.compile(rf"(?:^\W*(?:{_TOWN} ){{0,2}}|\d{{4}} (?:and )?|(?P<cue>{_ADDRESS_CUE}))\Z", re.IGNORECASE)
_OPENING = re.compile(rf"(?<![^\s,])(?:(?:no\.? )?{_NUMBER}(?! ?{UNIT})|{_TOWN})(?=[\s,])", re.IGNORECASE)
_NUMBER_TO_POSTCODE = re.compile(
    rf"(?:no\.? )?\d\S* [^\W\d]\S* (?:(?:\S+ )+(?!{YEAR}\b)\d{{4}}|(?:\S+ )*\d{{3}} ?\d\d)", re.IGNORECASE
)
_TELLING = re.compile(rf"\b(?:{_SURE_TYPES}|(?:apt|suite|box)\.? \d+)\b", re.IGNORECASE)
_BOX_OR_POSTCODE = re.compile(
    rf"\b(?:(?:p\.? ?o\.? |post|(?:psc|cmr|unit) \d{{1,5}},? )box \d{{1,6}}|{_POSTCODE}|(?-i:{_LOWER})"
    rf"|(?:apt|(?-i:Suite))\.? #?\d{{1,5}}[a-z]?(?!\.\d| ?{UNIT}))\b",
    re.IGNORECASE,
)
_CUED_POSTCODE = re.compile(
    r"\b(?:zip(?: ?code)?|post(?:al)? ?code)(?: is|:)? (?P<value>\d{4,6}(?:-\d{3,4})?"
    r"|[a-z]{1,2}\d[a-z\d]? ?\d[a-z]{2})\b",
    re.IGNORECASE,
)
_NOT_IN_A_STREET = re.compile(
    r"[ap]m|(?:min|minute|hour|day|night|week|month|year|mile|ticket|seat|star|time|block|room|bedroom|dollar)s?"
    r"|km|people|person|percent|lane|near|nearby|next|past|opposite|towards?"
)


def _is_street_name(name: str, capitals: bool) -> bool:
    parts = WORD.findall(name)
    if any(_NOT_IN_A_STREET.fullmatch(folded(part)) or part in words("function") - {"s", "d", "t"} for part in parts):
        return False
    return not capitals or any(part[0].isupper() or not _is_everyday(folded(part)) for part in parts)


def _is_everyday(word: str) -> bool:
    return word in words("common") or word.removesuffix("s") in words("common")


def _number_first(text: str) -> Iterator[tuple[int, int]]:
    """Yield addresses like "14 Orchard Road". The longest match may run into the sentence, so try shorter ones too."""
    position = 0
    while found := _ENGLISH.search(text, position):
        street: re.Match[str] | None = found
        while street and not _is_street_name(street["name"], capitals=not street["sure"]):
            street = _ENGLISH.match(text, found.start(), street.end("name") - 1)
        if street:
            yield street.span()
        position = street.end() if street else found.start() + 1


def _type_first(text: str) -> Iterator[tuple[int, int]]:
    """Yield addresses like "Via Roma 12" or "8 rue de la Paix". With no final number, end at the last capital word."""
    for found in _TYPE_FIRST.finditer(text):
        capitalised = _CAPITALISED.match(found["name"])
        name = found["name"] if found["after"] else capitalised.group().strip(" .") if capitalised else ""
        has_number = found["before"] or found["after"]
        is_sure = not name.islower() or (found["after"] and _TOWN_AND_POSTCODE.match(text, found.end()))
        if has_number and name and is_sure and _is_street_name(name.replace(" do ", " "), capitals=True):
            yield found.start(), found.end() if found["after"] else found.start("name") + len(name)


def _streets(text: str) -> Iterator[tuple[int, int]]:
    yield from _number_first(text)
    yield from _type_first(text)
    yield from (found.span() for pattern in (_TYPE_LAST, _BOX_OR_POSTCODE) for found in pattern.finditer(text))
    yield from (found.span("value") for found in _CUED.finditer(text) if _is_street_name(found["value"], False))


def _run_on(text: str, end: int, limit: int, is_terse: bool) -> int:
    """Return where an address ends that has reached `end`: it takes in whatever nothing vouches for.

    An everyday word in lower case ends it, unless a postcode follows or the address is a terse answer.
    """
    at = end
    for _ in range(_MOST_PIECES):
        piece = _PIECE.match(text, at)
        if not piece or piece.end() > limit:
            break
        word, starts_line = piece["word"] or "", "\n" in piece["gap"]
        is_vouched = word.islower() and frequency(word) >= _A_PLACE and not (is_terse or is_proper_noun(word))
        is_list_item = starts_line and piece["number"] and len(piece["number"]) < 3
        if is_vouched or is_list_item:
            break
        at = piece.end()
        if not (starts_line and _is_everyday(folded(word))):  # a sentence begins with a capital too
            end = at
    return end


def _is_given_away(run: str, answer: re.Match[str] | None, is_whole_turn: bool) -> bool:
    """Return whether a run of words and numbers is an address, though no street's pattern fits it."""
    if all(frequency(word) >= _A_PLACE for word in WORD.findall(run)):
        return False
    if telling := _TELLING.search(run, 1):
        return bool(re.search(r"\d", run[: telling.start()])) or (is_whole_turn and not _is_everyday(run.split()[0]))
    if answer and answer["cue"]:
        return bool(re.search(r"\d", run))
    if is_whole_turn and re.match(r"\d+ \D+$", run) and len(unknown_words(run)) > 1:
        return True
    return bool(answer and _NUMBER_TO_POSTCODE.match(run))


def find_addresses(text: str) -> Iterator[Span]:
    if not (_TELLING.search(text) or any(map(str.isdigit, text))):
        return
    streets = sorted(_streets(text))
    house_numbers = [*(start for start, _ in streets if text[start].isdigit()), len(text)]

    def run_on(end: int, is_terse: bool) -> int:
        return _run_on(text, end, house_numbers[bisect_left(house_numbers, end)], is_terse)

    for start, end in streets:
        before = _NUMBERS_BEFORE.search(text, max(0, start - 30), start)
        start = before.start() if before else start
        is_terse = text[start:end].islower() and has_cue_before(_AS_AN_ANSWER, text, start)
        town = _TOWN_AND_POSTCODE.match(text, run_on(end, is_terse)) or _TOWN_AND_POSTCODE.match(text, end)
        end = run_on(town.end() if town else end, is_terse)
        yield Span(start, end - (text[end - 1] == "."), "address")
    position = 0
    while found := _OPENING.search(text, position):
        start, position = found.span()
        answer = _AS_AN_ANSWER.search(text, max(0, start - 50), start)
        if answer or not found.group().islower() or found.group()[-1].isdigit():
            end = run_on(position, is_terse=bool(answer) and not found.group().istitle())
            is_whole_turn = not start and text.islower() and not WORD.search(text, end)
            if _is_given_away(text[start:end], answer, is_whole_turn):
                yield Guess(start, position := end, "address")
    yield from pattern_spans(_CUED_POSTCODE, text, "address")


_CANDIDATE = re.compile(
    r"(?<![\w$€£¥₹])(?<!\d[.,:/])(?<!CVE-)"
    r"(?P<number>(?:\(?\+ ?)?(?:\(\d{1,5}\)|\d{1,15}+)(?:(?:\)? ?\(\d{1,5}\)"
    r"|(?<=\))\d{1,12}+|\)?[ .-]\d{1,12}+)){0,8})"
    r"(?P<extension>,? ?(?:x|ext\.?|extension) ?\d{1,6})?",
    re.IGNORECASE,
)
_PHONE_CUE = re.compile(
    r"\b(?:\w{0,4}phone\w{0,2}|tel|mobile|mob|cell|fax|call\w{0,3}|ring|dial|text|sms|whatsapp|number"
    r"|contact\w{0,3}|reach\w{0,3})\b",
    re.IGNORECASE,
)
_NOT_A_PHONE = re.compile(
    r"(?:19|20)\d\d[-. ][01]?\d[-. ][0-3]?\d(?: \d\d?(?:\.\d\d){0,2})?"  # a date, year first
    r"|[0-3]?\d[-. ][0-3]?\d[-. ](?:19|20)\d\d(?: \d\d?(?:\.\d\d){0,2})?"
    r"|(?:1[5-9]|20)\d\d(?:[ -](?:1[5-9]|20)\d\d)+"  # years
    r"|\d\d?\.\d\d[ -]\d\d?\.\d\d"  # from one time to another
    r"|\d(?: \d){2}(?: \d\d?)+"  # counting
)
_NEEDS_A_CUE = re.compile(
    r"\d+|\d+\.\d+|[1-9]\d{0,2}(?:[ .]\d{3}){1,2}|\d*00[ -]\d*00"
    r"|[0-2]\d[0-5][05]-[0-2]\d[0-5][05]|\d\d?(?:\.\d+){2,3}|[1-9]\d(?: \d\d){3}"
)
_QUANTITY = re.compile(rf"[:/,]\d|\w| ?{UNIT}", re.IGNORECASE)
_SLASHED = re.compile(
    r"(?<![\w/.-])(?!\d\d?/\d\d?/(?:\d\d|(?:19|20)\d\d)(?![\d/])|\d\d?/(?:19|20)\d\d\b)"  # not a date
    r"(?:\+\d{1,3}[ /]?(?:\(0\) ?)?\d{1,5}|\(?0\d{1,4}\)?|\d{3}(?=/\d{3}[/ -]\d{4}))(?: ?/ ?\d{2,8}){1,4}"
)
_LAST_GROUP = re.compile(r"[ .-]\d+$")
_REGIONS = ("US", "GB", "IN", "AU", "DE", "FR")


def _is_valid(number: str, region: str | None) -> bool:
    try:
        return phonenumbers.is_valid_number(phonenumbers.parse(number, region))
    except phonenumbers.NumberParseException:
        return False


def _is_phone(number: str, text: str, start: int) -> bool:
    digits = sum(map(str.isdigit, number))
    if not 7 <= digits <= 17 or _NOT_A_PHONE.fullmatch(number):
        return False
    if not _NEEDS_A_CUE.fullmatch(number):
        return True
    if re.fullmatch(rf"1\d{{9}}(?:\d{{3}})?(?:\.\d+)?|{YEAR}[01]\d[0-3]\d|\d+0000", number):  # a time, a date, a sum
        return has_cue_before(_PHONE_CUE, text, start, 12)
    if has_cue_before(_PHONE_CUE, text, start) or _PHONE_CUE.match(text[start + len(number) :][:20].lstrip(" -(")):
        return True
    return number.isdigit() and 10 <= digits <= 12 and any(_is_valid(number, region) for region in _REGIONS)


def _as_hyphen(slash: re.Match[str]) -> str:
    """Return a hyphen, padded with zeros so that offsets into the text still hold."""
    return "-".ljust(len(slash.group()), "0")


def find_phones(text: str) -> Iterator[Span]:
    text = _SLASHED.sub(lambda found: re.sub(" ?/ ?", _as_hyphen, found.group()), text)
    position = 0
    while found := _CANDIDATE.search(text, position):
        number, start, position = found["number"], found.start(), found.end()
        if not found["extension"] and _QUANTITY.match(text, position):  # its last group belongs to what follows
            number = _LAST_GROUP.sub("", number) if _LAST_GROUP.search(number) else ""
        if sum(map(str.isdigit, number)) > 13 and (first := _first_of_several(number)):
            number, position = first, start + len(first)
        if _is_phone(number, text, start):
            yield Span(start, found.end() if number == found["number"] else start + len(number), "phone")


def _first_of_several(number: str) -> str | None:
    """Return the first number or date, where several are separated only by spaces. Otherwise return None."""
    heads = [number[:at] for at, char in enumerate(number) if char == " "]
    whole = (
        head
        for head in reversed(heads)
        if _NOT_A_PHONE.fullmatch(head) or any(_is_valid(head, region) for region in _REGIONS[:2])
    )
    return None if _is_valid(number, "US") else next(whole, None)


_EMAIL = re.compile(
    r"(?<![\w.%+-])(?!git@)[\w%+-][\w.%+'-]{0,127}(?:@|%40| @ )[\w-]{1,63}(?:\.[\w-]{1,63}){0,8}\.[^\W\d_]{2,24}"
    r"|(?<![\w.%+-])[\w.%+-]{1,64}@(?:gmail|yahoo|hotmail|outlook|icloud)\b",
    re.IGNORECASE,
)
_SPELLED_EMAIL = re.compile(
    r"(?<![\w.])[\w.]{1,64}(?: dot \w{1,30}){0,3}(?: at | ?[\[(]at[\])] ?)"
    r"(?:[\w-]{1,63}(?: dot | ?[\[(]dot[\])] ?)(?:com|org|net|edu|io|co(?: dot uk)?)|(?:gmail"
    r"|yahoo|hotmail|outlook|icloud)\.com)\b",
    re.IGNORECASE,
)
_HANDLE = re.compile(r"(?<![\w@./])(?:@|u/)([^\W\d](?:[\w.]{0,38}\w))")
_ANNOTATION = re.compile(  # what follows a decorator or an annotation, or the scope of a package
    r"[(/]|\s+(?:@\w+\s+)*(?:public|private|protected|static|final|class|def|async|fun|func|void|var|val|interface)\s"
    r"+[\w<\[][\w<>\[\] ]{0,60}[(:;={]"
)
_CUED_HANDLE = re.compile(
    r"\b(?:user ?name|handle|screen ?name|gamertag|login|(?:instagram|insta|twitter|skype|discord"
    r"|snapchat|telegram|venmo)(?: name| id)?)"
    r"(?: is |: ?)(?P<value>[\w][\w.#-]{1,38}\w)",
    re.IGNORECASE,
)
_URL = re.compile(
    r"(?:\b[a-z][a-z0-9+]{1,20}://|\bwww\.|(?<![\w.@-])(?:[\w-]{1,63}\.){1,3}(?:com|org|net"
    r"|me|io|us|app)(?=/))[^\s<>\"']++",
    re.IGNORECASE,
)
_LOGIN = re.compile(r"://(?P<user>[^/@:]{0,100})(?::(?P<password>[^/@]{1,200}))?@")
_REVEALING = re.compile(
    r"[?&#;][\w-]{0,30}(?:token|key|secret|pass|pwd|auth|sig|session|code|mail|user|uid"
    r"|id|name|phone|account)\w{0,20}="
    r"|/(?:in|u|users?|profiles?|people|members?|accounts?|customers?|orders?|reset|invite|j)/\w|/[@~]\w"
    r"|(?:facebook|instagram|twitter|\bx|tiktok|linkedin|calendly|venmo|paypal|\bt|\bwa)\.(?:com"
    r"|me)/\w|github\.com/[\w-]{1,40}/?$"
    r"|[/=](?=[\w-]{0,60}\d)(?=[\w-]{0,60}[A-Za-z])\w{20}",
    re.IGNORECASE,
)
_IPV4 = re.compile(r"(?<![\w.])\d{1,3}(?:\.\d{1,3}){3}(?!\.?\d|\w)")
_IPV6 = re.compile(r"(?<![\w:])(?:[0-9a-f]{0,4}:){2,7}[0-9a-f]{0,4}(?![\w:])", re.IGNORECASE)
_MAC = re.compile(r"(?<![\w:])(?:[0-9a-f]{2}:){5}[0-9a-f]{2}(?![\w:])", re.IGNORECASE)
_VERSION = re.compile(r"\b(?:version|release|build|firmware|ver)\W{0,3}$", re.IGNORECASE)


def find_online(text: str) -> Iterator[Span]:
    yield from pattern_spans(_EMAIL, text, "email")
    yield from pattern_spans(_SPELLED_EMAIL, text, "email")
    for found in _HANDLE.finditer(text):
        is_plain_word = found[1].istitle() and is_word(found[1]) and not is_proper_noun(found[1])  # "@Override"
        ends_line = text[found.end() : found.end() + 1] in "\r\n"
        if not (is_ordinary(found[1].lower()) or _ANNOTATION.match(text, found.end()) or (is_plain_word and ends_line)):
            yield Span(*found.span(), "handle")
    cued = pattern_spans(_CUED_HANDLE, text, "handle")
    yield from (span for span in cued if not is_ordinary(text[span.start : span.end].lower()))
    for found in _URL.finditer(text):
        url = found.group().rstrip(".,;:!?)]}")
        login = _LOGIN.search(url)
        if (login and not is_placeholder(login["password"] or login["user"])) or _REVEALING.search(url):
            yield Span(found.start(), found.start() + len(url), "url")
    yield from pattern_spans(_MAC, text, "ip")
    for found in (*_IPV4.finditer(text), *_IPV6.finditer(text)):
        try:
            address = ipaddress.ip_address(found.group())
        except ValueError:
            continue
        is_nobodys = address.is_loopback or address.is_unspecified or len(found.group()) < 7
        if not is_nobodys and not has_cue_before(_VERSION, text, found.start(), 15):
            yield Span(*found.span(), "ip")
