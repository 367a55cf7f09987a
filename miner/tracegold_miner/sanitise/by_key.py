"""Find values that are personal because of their key, such as `first_name`."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import lru_cache

from tracegold_miner.sanitise.spans import Guess, Span, is_placeholder, is_status_word
from tracegold_miner.text.words import PARTICLES, WORD, folded, frequency, is_ordinary, is_unknown, words

AMOUNT, MEASURE, THING, BIRTH_DAY = "(amount)", "(measure)", "(thing)", "birth_day"
"""An AMOUNT is kept even if an id has the same digits. A MEASURE, such as a time or a size, explains a number, and
a THING, such as a city, explains a word. BIRTH_DAY is a birth date's separate day or month field."""
SOMEONE, REFERENCE, NAME, FILE, COOKIE, PLACE = "(someone)", "(reference)", "(name)", "(file)", "(cookie)", "(place)"
"""Under these keys, such as `passengers`, `orders` or `path`, a value's form says which part of it is personal."""

_PEOPLE = (
    "customer|contact|passenger|recipient|receiver|sender|patient|guest|owner|holder|author|employee|member|client"
    "|person|attendee|travell?er|driver|buyer|payee|payer|beneficiary|applicant|candidate|student|tenant|subscriber"
    "|cardholder|policyholder|assignee|reporter|requester|manager|doctor|physician|spouse|guardian|participant"
)
_RECORDS = "account|booking|reservation|confirmation|order|payment|policy|tracking|routing|membership|loyalty"
_NUMBER = "(?:id|number|num|no|nr|code|ref|reference)"
_KINDS = {
    "person": r"(?:first|last|middle|given|family|full|maiden|display|nick|legal|real|preferred|f|l"
    rf"|{_PEOPLE})_?name|surname|forename|name_on_(?:card|account)"
    r"|(?:security|secret|memorable)_?(?:answer|word)",
    "email": r"e_?mail(?:_address)?",
    "phone": r"(?:(?:tele|cell)?phone|mobile|tel|fax|msisdn)(?:_?(?:number|no))?",
    "ip": r"ip(?:_addr(?:ess)?)?",
    "address": r"(?:address|addr|street)(?:_?line)?_?\d?|zip(?:_?code)?|post(?:al)?_?code|postal"
    r"|house_(?:number|no|name)|street_name|birth_?(?:place|city|town)|(?:place|city|town)_of_birth",
    "birth_date": r"dob|d_o_b|date_of_birth|birth_?(?:date|day)|born",
    "national_id": rf"ssn|nino|(?:passport|national|tax|social_security|licen[cs]e|nhs)_{_NUMBER}|passport",
    "card": r"(?:card|cc)_?(?:number|no)",
    "iban": r"iban",
    "secret": r"pass(?:word|wd|code|phrase)|pwd|secret|(?:api|secret|private|access)_?key|token(?!s)|pin"
    r"|(?:access|refresh|auth|api|device)_token|cvv|cvc|otp|authorization|session_?id",
    "handle": r"user_?name|handle|screen_?name|login",
    "account": r"last_?(?:four|4)|pnr|sort_?code|acct|account(?!s)|mrn|vin|vrm|imei|record_locator"
    rf"|(?:licen[cs]e|number|registration|vehicle|car)_?plate|(?:{_PEOPLE}|{_RECORDS}|user|acct|plate|vin|chassis"
    rf"|registration|reg|medical_record|chart|insurance|frequent_flyer)_?{_NUMBER}",
    COOKIE: r"cookie|cookie_?jar",
    PLACE: r"lat|lng|lon|long|(?:latitude|longitude)(?:_e7)?|lat_?(?:lng|lon|long)|ll|coord|coordinate|gps|geo"
    r"|geo_?(?:point|location)|location|position|point|waypoint",
    FILE: r"file|file_?(?:name|path)|path|dir|directory|folder|cwd|home|attachment|document|upload|photo|scan",
    REFERENCE: rf"{_RECORDS}|reference|ref|locator|plate|registration|reg|vehicle|medical_record"
    rf"|(?:ticket|claim|case|invoice|transaction)(?:_?{_NUMBER})?",
    SOMEONE: rf"{_PEOPLE}|user|people|profile|next_of_kin|assigned_to"
    r"|(?:created|updated|modified|signed|booked|approved|requested|reviewed)_by",
    AMOUNT: r"\w*(?:amount|price|total|cost|balance|budget|fee|quantity|count)|qty",
    MEASURE: r"at|time|timestamp|ts|date|epoch|created|updated|modified|expires|size|byte|length|duration|ms|second"
    r"|version|year|page|offset|limit|distance|mileage|weight|population|score|cent|token|view|port|pid|errno",
    THING: r"city|town|country|state|region|currency|status|category|brand|colou?r|product|model|airline|airport"
    r"|material|fabric|flavou?r|(?:product|item|city|country|company|hotel|tool|function)_name",
    NAME: r"name",
}
_PATTERNS = {
    kind: re.compile(rf"(?:^|_)(?:{pattern})(?P<plural>e?s|_list)?(?:_?\d\d?)?$") for kind, pattern in _KINDS.items()
}
_PARTS = {
    "address": r"line_?\d|lines?|number|house|flat|unit|apartment|building|name|full",
    "person": r"first|last|middle|given|family|full",
    "birth_date": r"date",
    "email": r"address",
    COOKIE: r"(?!(?:name|domain|path|expires|expiry|max_age|same_site|secure|http_only)$).*",
    PLACE: r"[xy]",
    FILE: r"name|title|key|url|uri",
    REFERENCE: _NUMBER,
}
_PART_OF = {
    (SOMEONE, "name"): "person",
    (SOMEONE, "id"): "account",
    (SOMEONE, "number"): "account",
    ("birth_date", "day"): BIRTH_DAY,
    ("birth_date", "month"): BIRTH_DAY,
    **{(outer, part): "person" for outer in (NAME, SOMEONE) for part in ("first", "last", "middle", "given", "family")},
}
_WRAPPER = re.compile(
    r"[snlmv]|ss|ns|\d{1,6}|(?:\w+_)?values?|val|text|content|data|items?|fields|entry|raw|formatted|string|int|long|double"
    r"|number_(?:long|int|double|decimal)|oid|eq|in|old|new|before|after|current|previous|primary|secondary|home|work"
)
_NEEDS = {
    "email": "@",
    "phone": r"(?:\d\D{0,3}){5}",
    **dict.fromkeys(("ip", "birth_date", "national_id", "card", "iban"), r"\d"),
}
_QUOTED_PAIR = re.compile(
    r"""(?<![\w-])([A-Za-z][\w-]{1,40})\\?["']?\s{0,2}[:=]\s{0,2}\\?(["'])(?P<value>(?:(?!\2)[^\\\n]){1,200})\\?\2"""
)
_NUMBER_PAIR = re.compile(r"""["']([A-Za-z][\w-]{1,40})\\?["']\s{0,2}:\s{0,2}(?P<value>-?\d{1,20}(?:\.\d+)?)\b""")
_BARE_PAIR = re.compile(
    r"(?<![\w-])(?=((?:[A-Za-z]{2,12} )?[A-Za-z][\w-]{1,40})(?:=|: )"
    r"(?P<value>[\w+-][\w.@+/-]{0,80}+(?<!\.)(?: (?:[A-Z][\w-]{0,30}+|\d[\dA-Z]{0,9}+)(?![:=\w])){0,3}))"
)
_COOKIE_PAIR = re.compile(r"(?:^|[;,] ?)(?!(?i:path|domain|expires|max-age|samesite)=)[^\s=;,]+=\"?([^\s;,\"]+)")
_HOME = re.compile(r"(?:(?:^|[/\\])(?:Users|home)[/\\]+|^~)(?!(?:Shared|Public|Default)\b)([^/\\\n]{2,60})")
_DOCUMENT = re.compile(r"\.(?:pdf|docx?|xlsx?|pptx?|odt|rtf|txt|csv|jpe?g|png|heic|tiff?|zip|eml|vcf|mp[34])$", re.I)
_COMMON = 3.0
"""The Zipf frequency from which a word in a file's name, or in capitals, is taken for a word."""


@lru_cache(maxsize=4096)
def snake_case(key: str) -> str:
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", re.sub(r"#$", " no", key[-80:]))
    return re.sub(r"[\W_]+", "_", spaced.lower()).strip("_")


@lru_cache(maxsize=4096)
def _match(key: str) -> tuple[str | None, bool]:
    matches = ((kind, pattern.search(snake_case(key))) for kind, pattern in _PATTERNS.items())
    return next(((kind, bool(found["plural"])) for kind, found in matches if found), (None, False))


def cue_of_key(key: str) -> str | None:
    """Return all that a key says about its value: a kind of personal data, one of this module's constants, or None."""
    return _match(key)[0]


def kind_of_key(key: str) -> str | None:
    """Return the kind of personal data that a key such as `first_name` or `billingAddress1` holds, or None."""
    return cue if is_personal(cue := cue_of_key(key)) else None


def is_personal(cue: str | None) -> bool:
    """Return whether the cue is a kind of personal data, so that the whole value goes."""
    return cue is not None and not cue.startswith("(")


def is_telling(cue: str | None) -> bool:
    """Return whether a value under this cue may be personal because of it."""
    return is_personal(cue) or cue in _BY_FORM


def is_count(key: str, value: str) -> bool:
    """Return whether a plural key holds how many there are, as in `orders: 120`."""
    return _match(key)[1] and len(value) < 5 and value.isdigit() and cue_of_key(key) in (REFERENCE, SOMEONE, COOKIE)


def is_wrapper(key: str) -> bool:
    """Return whether a key says only how its value is stored, as `S`, `stringValue`, `$date` and `value` do."""
    return key.startswith("$") or bool(_WRAPPER.fullmatch(snake_case(key) or "value"))


@lru_cache(maxsize=4096)
def cue_under(outer: str | None, key: str) -> str | None:
    """Return the cue of a key inside a value whose own cue is `outer`. `line1` under `address` is an address."""
    own, word = cue_of_key(key), snake_case(key)
    if outer is None:
        return own
    if part := _PART_OF.get((outer, word)):
        return part
    if re.fullmatch(_PARTS.get(outer, _NUMBER if is_personal(outer) else "(?!)"), word):
        return own if is_personal(own) else outer
    return outer if is_wrapper(key) and not is_personal(own) else own


def value_spans(value: str, kind: str | None, offset: int = 0) -> list[Span]:
    """Return the personal parts of a value that has this cue. In `gift_card_8887175`, that is the number."""
    if kind is None or not is_telling(kind) or not any(map(str.isalnum, value)):
        return []
    spans = _BY_FORM[kind](value) if kind in _BY_FORM else _whole(value, kind)
    return [type(span)(span.start + offset, span.end + offset, span.kind) for span in spans]


def _whole(value: str, kind: str) -> Iterator[Span]:
    if not re.search(_NEEDS.get(kind, ""), value[:200]) or (kind == "secret" and is_placeholder(value)):
        return
    is_nobody = value.lower() in ("none", "null", "unknown", "n/a", "guest", "anonymous")
    if is_nobody if kind == "person" else is_status_word(value):
        return
    if kind == BIRTH_DAY and value.lower() in ("1", "01", "january"):
        return
    if kind == "account":
        yield from _account(value)
    elif number := re.fullmatch(r"-?(\d+)", value):  # its stand-in must be a number too
        yield Span(*number.span(1), "account" if kind in ("ip", "handle", "iban") else kind)
    else:
        is_moment = kind == "birth_date" and re.match(r"\d{4}-\d\d-\d\d[T ]\d\d:", value)
        yield Span(0, 10 if is_moment else len(value), kind)


def _account(value: str) -> Iterator[Span]:
    if len(value) < 3 or all(is_ordinary(word) or is_status_word(word) for word in value[:200].lower().split()):
        return
    parts = list(re.finditer(r"[^\s_]+", value)) if len(value) < 200 else []
    if len(parts) < 2 or not any(map(str.isdigit, value)) or re.fullmatch(r"(?:[A-Z\d-]{1,4} )+[A-Z\d]{1,4}", value):
        yield Span(0, len(value), "account")
        return
    spelled = [part for part in parts if part.group().isalpha()]
    names = [part for part in spelled if not is_ordinary(part.group().lower())]
    if len(spelled) == 1 and spelled[0].group().lower() not in words("given", "family"):
        names = []  # a lone word says what kind of id it is
    telling = (part for part in parts if part in names or part not in spelled)
    yield from (Span(*part.span(), "person" if part in names else "account") for part in telling)


def _reference(value: str) -> Iterator[Span]:
    """Yield a value that looks like a code. `order` may also hold `desc`, a date or a dish."""
    if re.fullmatch(r"[A-Z]{5,8}", value):
        yield from _account(value) if frequency(value) < _COMMON else ()
    elif re.fullmatch(r"(?=.*\d)(?:[\w#/-]{4,40}|[A-Z\d -]{5,24})", value[:41]):
        yield from () if re.fullmatch(r"\d{4}-\d\d-\d\d|\d\d?/\d\d?/\d{2,4}", value) else _account(value)


def _someone(value: str) -> Iterator[Span]:
    """Yield a value that looks like a name, a login or an id. `passenger` may also hold `adult`."""
    found = WORD.findall(value) if len(value) < 60 else []
    if not found or any(map(str.isdigit, value)):
        yield from _reference(value)
    elif re.fullmatch(r"[\w .,'’-]+", value) and not all(is_ordinary(folded(word)) for word in found):
        if len(found) < 5 and all(word[0].isupper() or word in PARTICLES for word in found):
            yield from _whole(value, "person") if len(found) > 1 or not is_status_word(value) else ()
        elif len(found) < 3 and all(frequency(word) < _COMMON for word in found):
            yield Guess(0, len(value), "person")


def _file(value: str) -> Iterator[Span]:
    """Yield a home folder's owner, and the names and long numbers in the path of a document."""
    if len(value) > 500:
        return
    if (home := _HOME.search(value)) and not is_ordinary(home[1].lower()):
        yield Span(*home.span(1), "person" if " " in home[1] else "handle")
    start = host.end() if (host := re.match(r"\w+://[^/]*", value)) else 0
    if not (ending := _DOCUMENT.search(value)) or len(value.split()) > 6:
        return
    for found in WORD.finditer(value, start, ending.start()):
        parts = [folded(part) for part in re.split(r"(?<=[a-z])(?=[A-Z])", found.group()) if len(part) > 2]
        if any(part in words("given", "family") for part in parts):
            yield Span(*found.span(), "person")
        elif any(len(part) > 4 and frequency(part) < _COMMON and is_unknown(part) for part in parts):
            yield Guess(*found.span(), "person")
    for found in re.compile(r"(?<![^\W_])(?!(?:19|20)\d\d[01]\d[0-3]\d)\d{7,}(?![^\W_])").finditer(value, start):
        yield Guess(*found.span(), "account")


def _cookie(value: str) -> Iterator[Span]:
    """Yield the values of a cookie header, or a single cookie's value. Settings such as `theme=dark` stay."""
    pairs = [found.span(1) for found in _COOKIE_PAIR.finditer(value) if found[1].strip("=")]
    for start, end in pairs or ([] if " " in value else [(0, len(value))]):
        if end - start > 5 and not (value[start:end].isalpha() and frequency(value[start:end]) >= _COMMON):
            yield Span(start, end, "secret")


def _place(value: str) -> Iterator[Span]:
    """Yield degrees with three decimals or more, which is a street. They may also be stored times ten million."""
    for found in re.finditer(r"(?<![\w.])\d{1,3}\.\d{3,}(?![\d.])", value):
        yield Span(*found.span(), "coordinate")
    if whole := re.fullmatch(r"-?(\d{8,10})", value):
        yield Guess(*whole.span(1), "account")


_BY_FORM: dict[str | None, Callable[[str], Iterator[Span]]] = {
    REFERENCE: _reference,
    SOMEONE: _someone,
    FILE: _file,
    COOKIE: _cookie,
    PLACE: _place,
}


def find(text: str) -> Iterator[Span]:
    """Yield the personal values of pairs that stand alone in a text, as in a log line or in JSON that is cut off."""
    if ":" not in text and "=" not in text:
        return
    for found in (*_QUOTED_PAIR.finditer(text), *_NUMBER_PAIR.finditer(text)):
        if (cue := cue_of_key(found[1])) and not is_count(found[1], found["value"]):
            yield from value_spans(found["value"], cue, found.start("value"))
    for found in _BARE_PAIR.finditer(text):
        value, cue = found["value"], cue_of_key(found[1])
        is_prose = value.isalpha() and value.islower() and frequency(value) >= _COMMON
        # In a sentence, only the other detectors can tell where an address, a date or a number ends.
        if cue in ("person", "account", "handle", "national_id", REFERENCE, PLACE) and not is_prose:
            is_said = is_count(found[1], value) or value.split()[0].lower() in words("function")
            yield from () if is_said else value_spans(value, cue, found.start("value"))
