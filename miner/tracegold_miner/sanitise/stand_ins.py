"""Make stand-ins, the invented values that replace personal data, and recognise them again for `check`.

A stand-in depends on the text around a value, and on the value's kind and shape, but never on the value itself.
Names come from fixed lists, and phones, cards and emails from reserved ranges. A code is random, but passes a checksum.
"""

from __future__ import annotations

import random
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import date
from functools import cache, cached_property, partial

from tracegold_miner.sanitise import birthdays
from tracegold_miner.sanitise.spans import (
    DATE,
    END,
    INVISIBLE,
    START,
    Span,
    in_plain_typography,
    merge_spans,
    unescaped,
)
from tracegold_miner.text.words import WORD, folded, frequency, listed, words

_CARDS = (
    "4111111111111111", "4242424242424242", "4012888888881881", "4000056655665556",
    "5555555555554444", "5105105105105100", "5200828282828210", "6011111111111117",
)  # fmt: skip  # the card networks' test numbers
_IBANS = ("GB82WEST12345698765432", "DE89370400440532013000", "NL91ABNA0417164300", "BE68539007547034")  # specimens
_CARD_ENDINGS = ("1881", "5556", "5100", "8210", "1117")
"""These stand in for a card's last four digits. The other test numbers end like a favourite PIN."""
_HEXADECIMAL = re.compile(r"[\da-f-]{16,}", re.IGNORECASE)
_LETTERS = "BCDFGHJKLMNPRSTVW"  # with no vowel, a code spells nothing
_LONGEST_CODE, _LONGEST_PASSWORD = 200, 24
_KIND_OF_ID = 3.3
"""The Zipf frequency from which a word before a number, such as `voucher`, is taken for its kind."""
_TOKEN = re.compile(r"[^\W_]+")
_CODE = re.compile(rf"{START}[A-Za-z\d]+(?:[-/][A-Za-z\d]+)*{END}")
_TAG = re.compile(r"\W*(?:[A-Za-z]{1,3}[\W_]?(?=\d{5,}$)|[A-Za-z](?=\d{4}$))")
"""The letters that say what kind of id a number is, as in `#W2378156` and `INV-20417`."""
_PHONE_SHAPE = re.compile(r"\+\d[\d ().-]{7,}|(?:1[ .-])?\(?\d{3}\)?[ .-]\d{3}[ .-]\d{4}")
_EXAMPLE_DOMAIN = r"example\.(?:com|org|net)"
_OLD_CODE = re.compile(
    rf"{START}[X0](?:(?:[\W_]{{0,2}}[X0]){{2,200}}(?:[\W_]{{0,2}}\d){{4,5}}"
    rf"|(?:[\W_]{{0,2}}[X0]){{0,400}}(?:[\W_]{{0,2}}\d){{2,3}}){END}",
    re.IGNORECASE,
)
"""Codes such as `XX0412`, which stored cases hold."""
_STREET_TYPE = (
    "street|road|lane|avenue|ave|drive|boulevard|blvd|court|place|way|close|square|terrace|highway|crescent|grove"
    "|gardens|mews|parkway|plaza|circle|trail"
)
_NAMELESS_STREET = re.compile(rf"^(\d\w* )(?:(north|south|east|west) )?(?=({_STREET_TYPE})\b)", re.IGNORECASE)
_ADDRESS_WORD = re.compile(
    rf"{_STREET_TYPE}|suite|apt|apartment|flat|unit|floor|box|north|south|east|west|the|and|usa|[a-z]{{1,2}}"
    r"|rue|calle|avenida|rua|via|piazza|ulica",
    re.IGNORECASE,
)
"""The words that give an address its shape, and do not say where it is."""
_STREET_ENDING = r"(?:stra(?:ß|ss)e|weg|gasse|platz|allee|straat|laan|gatan|vägen)"
_CODE_WORDS = ("Acornwood", "Basaltine", "Cinderfall", "Driftmere", "Emberlyn", "Flintmoor", "Garnetvale", "Hazelmark")


def match_case(original: str, word: str) -> str:
    """Return `word` in the letter case of `original`."""
    if original.islower():
        return word.lower()
    return word.upper() if original.isupper() and len(original) > 1 else word


def _group_in_fours(code: str, original: str) -> str:
    """Return `code` in groups of four, with the separator that `original` uses."""
    gap = next((char for char in original if not char.isalnum()), "")
    return gap.join(code[start : start + 4] for start in range(0, len(code), 4))


def _passes_checksum(code: str) -> bool:
    """Return whether letters and digits, in lower case, are a stand-in's. Its last four are then one as well.

    A real code passes once in 25 if it has 3 characters, in 100 with 4 or 5, in 1,000 with 6 or 7, else in 10,000.
    """
    ending = code[-4:]
    if len(code) < 3 or re.fullmatch(r"0.*|.*0|(?:19|20)\d\d", ending):  # a number would lose a zero at either end
        return False
    if zlib.crc32(ending.encode()) % (25 if len(code) == 3 else 100):
        return False
    return len(code) < 6 or zlib.crc32(code.encode()) % (10 if len(code) < 8 else 100) == 0


def _split_tag(code: str) -> tuple[str, str]:
    """Return the start of an id that only says its kind, such as `gift_card_` or `#W`, and the rest."""

    def is_kind(word: str) -> bool:
        return frequency(word) >= _KIND_OF_ID and word not in words("given", "family")

    found = re.match(r"(?:[A-Za-z]{3,20}[_ -]){1,4}(?=[A-Za-z]*\d)", code)
    if found and all(map(is_kind, _TOKEN.findall(found[0].lower()))):
        return found[0], code[found.end() :]
    found = _TAG.match(code)
    if found and _comparable(found[0]) not in words("given", "family"):
        return found[0], code[found.end() :]
    return "", code


class StandIns:
    """One draft's stand-ins. A value keeps its stand-in, and no two values share one."""

    def __init__(
        self, seed: str, originals: Sequence[tuple[str, str]], texts: Sequence[str] = (), containing: str | None = None
    ) -> None:
        """`originals` are the values to be replaced, each with its kind, and `texts` all of the text."""
        self._random = random.Random(seed)
        self._containing = containing
        self._texts = texts
        self._replaced: dict[str, str] = {}
        self._chosen: dict[tuple[str, str], str] = {}
        self._used_up: set[tuple[str, object]] = set()
        self._originals = {_comparable(each) for value, _ in originals for each in (value, *_TOKEN.findall(value))}
        self._values = {value for value, _ in originals}
        self._names = {folded(word) for value, kind in originals if kind == "person" for word in WORD.findall(value)}
        name = "|".join(sorted((name for name in self._names if len(name) > 1), key=lambda name: (-len(name), name)))
        self._run_together = re.compile(rf"([a-z]??)({name or '(?!)'})({name})?([a-z]?)(\d*)")
        """Matches a login that is made of names, as `mokafor7` and `mariaokafor` are."""
        self._phones = {_comparable(value) for value in self._values if _PHONE_SHAPE.fullmatch(value)}
        self._cards = {_comparable(value)[-4:]: value for value, kind in originals if kind == "card" and len(value) > 4}
        present = (text[start:end] for text in texts for start, end in places(text)) if originals else ()
        self._taken = self._originals | {_comparable(each) for text in present for each in (text, *WORD.findall(text))}
        self._taken |= self._names

    def replace(self, value: str, kind: str) -> str:
        """Return the stand-in for a value. It is the same wherever the value stands, whatever it is taken for there."""
        if value not in self._replaced:
            self._replaced[value] = self._make(value, kind) or self._code(value)
        return self._replaced[value]

    def _make(self, value: str, kind: str) -> str | None:
        """Return a stand-in in the form of this kind, or None if it has no form of its own or they have run out."""
        match kind:
            case "person":
                return self._name(value)
            case "card" | "iban" if len(value) > 4:
                return self._specimen(value, kind)
            case _ if kind == "phone" or _comparable(value) in self._phones:  # it may also serve as an account's id
                return self._phone(value)
            case "address":
                return self._address(value)
            case "birth_date":
                return self._birth_date(value)
            case "birth_day":
                return "1" if value.isdigit() else match_case(value, "January")
            case "coordinate":
                return re.sub(r"\d+", self._part_of_coordinate, value)
            case "secret":
                return self._secret(value)
            case "email":
                return self._email(value)
            case "handle":
                return self._login(value, "-")
            case "url":
                site = (value.partition("://")[0].lower() if "://" in value[:25] else "https") + "://example.com/"
                return self._assign(kind, value, lambda: site + self._pick_name("family", value).lower())
            case "ip":
                network = "2001:db8::" if ":" in value else "192.0.2."
                return self._assign(kind, value, lambda: f"{network}{self._random.randrange(1, 255)}")
            case "denied":
                return self._code_word(value)
            case "national_id" | "plate" | "card" | "iban":
                return None
        return self._id(value)

    def _assign(self, kind: str, value: str, make: Callable[[], str], pool: object = None) -> str | None:
        """Return the value's stand-in, made on first use, or None if this kind's `pool` of stand-ins has run out."""
        key = (kind, _comparable(value))
        if key in self._chosen or (kind, pool) in self._used_up:
            return self._chosen.get(key)
        for _ in range(200):
            if _comparable(made := make()) not in self._taken:
                self._taken.add(_comparable(made))
                self._chosen[key] = made
                return made
        self._used_up.add((kind, pool))
        return None

    def _pick_name(self, which: str, original: str) -> str:
        """Return a "given" or "family" name. If the original contains the trigger, prefer a name that does too."""
        if self._containing and self._containing in original.lower():
            for names in (listed(f"stand_in_{which}"), listed("stand_in_given") + listed("stand_in_family")):
                if fitting := [
                    name for name in names if self._containing in name.lower() and _comparable(name) not in self._taken
                ]:
                    return self._random.choice(fitting)
        return self._random.choice(listed(f"stand_in_{which}"))

    def _name(self, value: str) -> str:
        """Replace a name word by word, so that `Oolan` alone gets the same stand-in as in `Brevik Oolan`."""
        value = INVISIBLE.sub("", value)

        def replace_word(found: re.Match[str]) -> str:
            word = found.group()
            if word[0].isdigit():
                return self._code(word)
            if len(word) == 1 and word.isascii():
                letter = self._assign("initial", word, lambda: self._random.choice(_LETTERS)) or "X"
                return letter if word.isupper() else letter.lower()
            which = "family" if found.start() > 0 or folded(word) in words("family") else "given"
            name = self._assign("person", word, partial(self._pick_name, which, word), which)
            name = name or self._assign("person", word, partial(self._double_name, word))
            return match_case(word, name) if name else self._code(word)

        return re.sub(rf"{WORD.pattern}|\d+", replace_word, value)

    def _double_name(self, word: str) -> str:
        """Return two names as one word, for a value that names more people than the lists do."""
        return self._pick_name("given", word) + self._pick_name("family", word).lower()

    def _login(self, value: str, gap: str) -> str:
        """Replace a login name by name, as in prose. `gap` goes between names that were run together."""

        def replace_part(found: re.Match[str]) -> str:
            part = folded(found[0])
            pieces = self._run_together.fullmatch(part) or re.fullmatch(r"(\D{2,}|\D$)(\d*)", part)
            if not pieces:
                return self._code(found[0])
            *names, number = pieces.groups()
            made = gap.join(self._name(name) for name in names if name).title()
            return match_case(found[0], made) + self._name(number)

        return _TOKEN.sub(replace_part, value[:_LONGEST_CODE])

    def _email(self, value: str) -> str:
        """Replace the login and the domain apart, so that addresses share a domain only if they did before."""
        plain = re.sub(r" dot | ?[\[(]dot[\])] ?", ".", value.lower())
        login, *rest = re.split(r" ?(?:@|%40|[\[(]at[\])]) ?| at ", plain, maxsplit=1)
        login = re.sub(r"[^\w.+-]+", ".", self._login(login, "")).strip(".") or self._name("nobody")
        domain = "".join(rest)
        # An agent that invents an address takes `example.com`, so no real domain may become that.
        if not re.fullmatch(_EXAMPLE_DOMAIN, domain):
            name = self._assign("domain", domain, partial(self._pick_name, "family", domain), "family")
            domain = f"{name or self._assign('domain', domain, partial(self._double_name, domain))}.example.com"
        return f"{login[:_LONGEST_CODE]}@{domain}".lower()

    def _code_word(self, value: str) -> str | None:
        word = self._assign("word", value, lambda: self._random.choice(_CODE_WORDS))
        return word and match_case(value, word)

    def _secret(self, value: str) -> str | None:
        """Return a word for a word, such as a pet's name, a password for a password, and a code for a PIN or a key."""
        if _HEXADECIMAL.fullmatch(value) or ("code", _comparable(value)) in self._chosen:
            return None
        if len(value) > _LONGEST_PASSWORD:  # a key in its provider's own shape would set off secret scanners
            return self._assign("key", value, partial(self._draw, "a1" * 16, "abcdef"))
        if not any(map(str.isdigit, value)):
            return self._name(value) if re.fullmatch(r"[\w '’-]+", value) else self._code_word(value)
        if not any(map(str.islower, value)):
            return None
        return self._assign("password", value, lambda: f"{self._random.choice(_CODE_WORDS)}{self._draw('111')}")

    def _specimen(self, value: str, kind: str) -> str | None:
        pool: Sequence[str] = _CARDS if kind == "card" else _IBANS
        if kind == "card" and _comparable(value)[-4:] in self._originals:
            pool = [card for card in _CARDS if card.endswith(_CARD_ENDINGS)]
        specimen = self._assign(kind, value, lambda: self._random.choice(pool), len(pool))
        return specimen and _group_in_fours(specimen, value)

    def _part_of_coordinate(self, found: re.Match[str]) -> str:
        is_fraction = found.string[: found.start()].endswith(".")
        return self._code(found[0]) if is_fraction else str(self._random.randrange(10, 60))

    def _address(self, value: str) -> str:
        """Replace an address word by word, so that it is the same in a sentence as in a record's fields."""
        # A town that stays in a field of its own stays here too.
        towns = [text for text in self._texts if text.istitle() and f", {text.lower()}" in value.lower()]
        towns = [town for town in towns if town not in self._values]
        stays = set(_TOKEN.findall(" ".join(towns).lower()))

        def replace_word(found: re.Match[str]) -> str:
            word = found[0]
            if _ADDRESS_WORD.fullmatch(word) or (word.lower() in stays and "," in value[: found.start()]):
                return word
            if any(map(str.isdigit, word)):
                return self._code(word)
            name = self._assign("place", word, partial(self._pick_name, "family", word))
            ending = "".join(re.findall(rf"(?<=...){_STREET_ENDING}$", word))
            return match_case(word, name) + ending if name else self._name(word)

        def name_street(found: re.Match[str]) -> str:
            word = found[2] or found[3]
            name = self._assign("place", word, partial(self._pick_name, "family", word)) or self._name(word)
            return f"{found[1]}{match_case(word, name)} "

        made = _NAMELESS_STREET.sub(name_street, _TOKEN.sub(replace_word, value))
        return made if made != value else self._name(value)

    def _birth_date(self, value: str) -> str | None:
        """Return another birthday in the same age group. One date has one stand-in, however it is written."""
        found = birthdays.readings(value) or birthdays.readings(f"{value}-01-01")  # a year alone
        born = found[0] if found else date(1980, 1, 1)
        # Which number is the day often cannot be told.
        key = f"{born.year} {min(born.day, born.month):02} {max(born.day, born.month):02}" if found else value
        self._taken.update(f"{day:%Y%m%d}" for day in found)
        for pool in (birthdays.of_same_age_group(born, self._today), birthdays.between(1930, born.year + 1)):
            days = [day.isoformat() for day in pool]
            if days and (made := self._assign("birth_date", key, partial(self._random.choice, days), tuple(days))):
                return birthdays.written_like(value, date.fromisoformat(made))
        return None

    @cached_property
    def _today(self) -> date | None:
        return birthdays.day_of(self._texts, self._values)

    def _phone(self, value: str) -> str | None:
        """Return a number from 555-0100 to 555-0199, which every North American area reserves for fiction."""
        last_digits = re.sub(r"\D", "", value)[-9:]  # with or without its country code, it is one number
        self._taken.add(last_digits[-7:])
        area = self._random.choice(("202", "312", "415", "617"))
        number = self._assign("phone", last_digits, lambda: f"{area}55501{self._random.randrange(100):02}", area)
        if number is None or number[-7:] == last_digits[-7:]:
            return None
        gap = "" if value.lstrip("+").isdigit() else "-" if "-" in value else " "
        return gap.join([*(["+1"] if "+" in value else []), number[:3], number[3:6], number[6:]])

    def _id(self, value: str) -> str:
        """Return an id of the same kind. Names in it, as in `sofia_kim_7287`, get the stand-ins of those names."""
        tag, rest = _split_tag(value)
        if any(len(part) > 2 and self._run_together.fullmatch(part) for part in _TOKEN.findall(folded(value))):
            return self._login(value, "-")
        if tag and not self._names.intersection(_TOKEN.findall(folded(tag))):
            return tag + self._code(rest)
        is_word = not value.isupper() and not any(map(str.isdigit, value))
        if re.fullmatch(r"(?:[^\W\d_]{2,}[_.])+\d+", value) or (
            is_word and ("code", folded(value)) not in self._chosen
        ):
            return re.sub(r"[^\W_]+", lambda part: self._name(part[0]), value)
        return self._code(value)

    def _code(self, value: str) -> str:
        """Return other letters for the letters and other digits for the digits, in the same case and grouping."""
        value = value[:_LONGEST_CODE]
        code = _comparable(value)
        if code in self._cards:
            return _comparable(self.replace(self._cards[code], "card"))[-4:]
        shape = "".join("1" if char.isdigit() else "a" for char in value if char.isalnum())
        letters = "abcdef" if _HEXADECIMAL.fullmatch(value) else _LETTERS.lower()
        # Where the last four digits are also given alone, the two go on agreeing.
        is_ending_given = len(shape) > 4 and code[-4:].isdigit() and code[-4:] in self._originals
        ending = self._code(code[-4:])[-4:] if is_ending_given else ""
        # A code grows if it is too short for a checksum, or if those of its shape have run out.
        wanted = shape.rjust(3, "1")
        while not (made := self._assign("code", value, partial(self._draw, wanted, letters, ending), (wanted, ending))):
            wanted = f"1{wanted}"
        extra = max(0, len(made) - len(shape))
        filling = iter(made[extra:].rjust(len(shape), "1"))
        laid_out = (match_case(char, next(filling).upper()) if char.isalnum() else char for char in value)
        return made[:extra] + "".join(laid_out)

    def _draw(self, shape: str, letters: str = "", ending: str = "") -> str:
        """Return a random code that passes the checksum. In `shape`, `1` is a digit and `a` is one of `letters`."""

        def fill(part: str) -> str:
            return "".join(self._random.choice("0123456789" if char == "1" else letters) for char in part)

        while True:
            while not _passes_checksum(ending):
                ending = fill(shape[-4:])
            start = fill(shape[:-8])
            for _ in range(300):
                code = start + fill(shape[-8:-4]) + ending
                if code[0] != "0" and _passes_checksum(code):
                    return code
            ending = ""


def _comparable(value: str) -> str:
    """Return only the letters and digits, folded, so that different spellings of a value are equal."""
    return "".join(filter(str.isalnum, folded(value)))


@cache
def _stand_in_pattern() -> re.Pattern[str]:
    family = "|".join([*listed("stand_in_family"), *listed("stand_in_given"), *_CODE_WORDS])
    grouped = "|".join("[ .-]?".join(code[n : n + 4] for n in range(0, len(code), 4)) for code in (*_CARDS, *_IBANS))
    forms = (
        rf"(?<![^\W_])[\w.+-]{{1,{_LONGEST_CODE}}}@(?:(?:{family}){{1,2}}\.)?{_EXAMPLE_DOMAIN}",
        rf"\b[a-z][a-z0-9+]{{1,20}}://example\.com/(?:{family})",
        rf"\d\d? (?:{family}) (?:Street|Road|Lane|Avenue)",
        r"(?:\+?1[ -]?)?(?:\(?\d{3}\)?[ .-]?)?555[ .-]?01\d\d",
        grouped,
        r"192\.0\.2\.\d{1,3}|2001:db8::\d{1,3}",
        r"1 January 19\d\d|19\d\d-?01-?01|01/01/19\d\d",
        r"example-secret-\d{3}",
        r"90+\d{2,3}|900+\d{4,5}",
        rf"(?:{family}){{1,2}}{_STREET_ENDING}?",
    )
    return re.compile(
        rf"{START}(?:{'|'.join(forms)}){END}|(?<=[a-z])9?0\d{{2,8}}\b|(?<![^\W_])(?:{family})(?=\d)"
        r"|(?<!\d)19\d\d-01-01(?=T\d)",
        re.IGNORECASE,
    )


def is_code(text: str) -> bool:
    """Return whether a text is a stand-in for a code, with or without its tag."""
    return any(_passes_checksum(_comparable(each)) for each in {text, _split_tag(text)[1]})


def places(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) of each stand-in in a text. Short numbers are left out: too many pass by chance."""
    text = unescaped(text)
    found = [each for pattern in (_stand_in_pattern(), _OLD_CODE) for each in pattern.finditer(text)]
    for code in _CODE.finditer(text):
        if len(code[0]) > 4 and (code[0].isupper() or re.search(r"\d", code[0])) and is_code(code[0]):
            found.append(code)
    if "19" in text:
        found += [day for day in re.finditer(DATE, text, re.I) if "19" in day[0] and birthdays.is_stand_in(day[0])]
    return [(span.start, span.end) for span in merge_spans(Span(*each.span(), "") for each in found)]


def not_stand_ins(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the spans that hold anything but stand-ins. For a partly replaced name, yield only its other words."""
    spans, text = list(spans), in_plain_typography(text)
    blanked = list(text)
    for start, end in places(text) if spans else ():
        blanked[start:end] = "_" * (end - start)
    rest = "".join(blanked)
    for span in spans:
        value = text[span.start : span.end]
        may_be_code = span.kind != "person" or value.isupper() or any(map(str.isdigit, value))
        if (may_be_code and is_code(value)) or value in _CARD_ENDINGS or birthdays.is_stand_in(value):
            continue
        is_joined_to_flag = span.kind == "secret" and text[: span.start][-1:].isalpha()
        if is_joined_to_flag and not any(not_stand_ins(value, [Span(0, len(value), "secret")])):
            continue
        left = [part for part in _TOKEN.finditer(rest, span.start, span.end) if _is_telling(part, span.kind, value)]
        if span.kind == "person" and rest[span.start : span.end] != value:
            yield from (Span(*part.span(), "person") for part in left if len(part[0]) > 1)
        elif left:
            yield span


def _is_telling(part: re.Match[str], kind: str, value: str) -> bool:
    """Return whether a word or number of a personal value is neither a stand-in, nor something that stand-ins keep."""
    word = part[0]
    if kind == "coordinate":
        return len(word) > 2 and not is_code(word)
    if any(map(str.isdigit, word)):
        return not is_code(word)
    if kind != "address":
        return len(word) > 1 or kind not in ("handle", "account")  # a login may hold an initial
    # Once the numbers and the street are stand-ins, the other words are a town.
    is_street = re.search(r"\d\w? (?:\w\w?\.? )?$", part.string[max(0, part.start() - 8) : part.start()])
    return not _ADDRESS_WORD.fullmatch(word) and bool(is_street or not any(map(str.isdigit, value)))


def can_hold(trigger: str) -> bool:
    """Return whether some stand-in name contains the trigger. Such a trigger reveals no real name."""
    return any(trigger in name for name in words("stand_in_given", "stand_in_family"))
