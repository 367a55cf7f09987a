"""Make stand-ins, the invented values that replace personal data, and recognise them again for `check`.

A stand-in depends on the text around a value, and on the value's kind and shape, but never on the value itself.
"""

from __future__ import annotations

import random
import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

from tracegold_miner.sanitise.spans import END, INVISIBLE, START, Span, merge_spans
from tracegold_miner.text.words import WORD, folded, listed, words

_CARDS = (
    "4111111111111111", "4242424242424242", "4012888888881881", "4000056655665556",
    "5555555555554444", "5105105105105100", "5200828282828210", "6011111111111117",
)  # fmt: skip  # the card networks' test numbers
_IBANS = ("GB82WEST12345698765432", "DE89370400440532013000", "NL91ABNA0417164300", "BE68539007547034")  # specimens
_HEXADECIMAL = re.compile(r"[\da-f-]{16,}", re.IGNORECASE)
_LONGEST_CODE = 200
_CODE = re.compile(
    rf"{START}[X0](?:(?:[\W_]{{0,2}}[X0]){{2,200}}(?:[\W_]{{0,2}}\d){{4,5}}"
    rf"|(?:[\W_]{{0,2}}[X0]){{0,400}}(?:[\W_]{{0,2}}\d){{2,3}}){END}",
    re.IGNORECASE,
)
_STREET_TYPES = ("Street", "Road", "Lane", "Avenue")
_CODE_WORDS = ("Acornwood", "Basaltine", "Cinderfall", "Driftmere", "Emberlyn", "Flintmoor", "Garnetvale", "Hazelmark")


def _match_case(original: str, word: str) -> str:
    """Return `word` in the letter case of `original`."""
    if original.islower():
        return word.lower()
    return word.upper() if original.isupper() and len(original) > 1 else word


def _group_in_fours(code: str, original: str) -> str:
    """Return `code` in groups of four, with the separator that `original` uses."""
    gap = next((char for char in original if not char.isalnum()), "")
    return gap.join(code[start : start + 4] for start in range(0, len(code), 4))


class StandIns:
    """One draft's stand-ins. A value keeps its stand-in, and no two values share one."""

    def __init__(self, seed: str, originals: Iterable[str] = (), containing: str | None = None) -> None:
        self._random = random.Random(seed)
        self._containing = containing
        self._chosen: dict[tuple[str, str], str] = {}
        self._used_up: set[tuple[str, object]] = set()
        self._taken = {_comparable(each) for value in originals for each in (value, *WORD.findall(value))}

    def replace(self, value: str, kind: str) -> str:
        """Return the stand-in for a value. A kind with no form of its own gets a code of the same shape."""
        if kind == "person":
            return self._name(value)
        if kind in ("card", "iban"):
            specimen = self._assign(kind, value, lambda: self._random.choice(_CARDS if kind == "card" else _IBANS))
            return _group_in_fours(specimen, value) if specimen else self._code(value)
        if kind == "phone":
            return self._phone(value)
        if kind == "coordinate":
            return re.sub(r"^0+(?=\d)", "", self._code(value)) if "°" not in value else self._code(value)
        if kind == "birth_day":
            return "1" if value.isdigit() else _match_case(value, "January")
        has_words = bool(re.search(r"[^\W\d_]{3}", value))
        makers: dict[str, Callable[[], str]] = {
            "email": lambda: (
                f"{self._pick_name('given', value)}.{self._pick_name('family', value)}@example.com".lower()
            ),
            "handle": lambda: f"{self._pick_name('given', value)}_{self._pick_name('family', value)}".lower(),
            "url": lambda: f"https://example.com/{self._pick_name('family', value).lower()}",
            "ip": lambda: f"{'2001:db8::' if ':' in value else '192.0.2.'}{self._random.randrange(1, 255)}",
            "birth_date": lambda: str(self._random.randrange(1940, 2000)),
            "denied": lambda: self._random.choice(_CODE_WORDS),
        }
        if has_words:
            makers["address"] = lambda: (
                f"{self._random.randrange(1, 99)} {self._pick_name('family', value)} "
                f"{self._random.choice(_STREET_TYPES)}"
            )
            makers["secret"] = lambda: f"example-secret-{self._random.randrange(100, 999)}"
        made = self._assign(kind, value, makers[kind]) if kind in makers else None
        if made is None:
            return self._code(value)
        if kind == "birth_date" and value.isdigit():
            return f"{made}0101"
        if kind == "birth_date":
            return f"1 January {made}" if has_words else f"{made}-01-01" if value[:4].isdigit() else f"01/01/{made}"
        if kind == "handle" and value.startswith("@"):
            return f"@{made}"
        return _match_case(value, made) if kind in ("address", "denied") else made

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
                letter = self._assign("initial", word, lambda: self._random.choice("BCDFGHJKLMNPRSTVW")) or "X"
                return letter if word.isupper() else letter.lower()
            which = "family" if found.start() > 0 or folded(word) in words("family") else "given"
            name = self._assign("person", word, partial(self._pick_name, which, word), which)
            return _match_case(word, name) if name else self._code(word)

        return re.sub(rf"{WORD.pattern}|\d+", replace_word, value)

    def _phone(self, value: str) -> str:
        """Return a number from 555-0100 to 555-0199, which every North American area reserves for fiction."""
        last_digits = re.sub(r"\D", "", value)[-9:]  # with or without its country code, it is one number
        self._taken.add(last_digits[-7:])
        area = self._random.choice(("202", "312", "415", "617"))
        number = self._assign("phone", last_digits, lambda: f"{area}55501{self._random.randrange(100):02}", area)
        if number is None or number[-7:] == last_digits[-7:]:
            return self._code(value)
        gap = "" if value.lstrip("+").isdigit() else "-" if "-" in value else " "
        return gap.join([*(["+1"] if "+" in value else []), number[:3], number[3:6], number[6:]])

    def _serial(self, outline: str, digits: int) -> str:
        return f"{outline} {self._random.randrange(10 ** (digits - 1), 10**digits)}"

    def _code(self, value: str) -> str:
        """Return a code of the same shape, with X for letters and 0 for digits, that ends in a serial number."""
        value = value[:_LONGEST_CODE]
        length = sum(map(str.isalnum, value))
        # Each outline has its own serial numbers, and a long one has longer ones when those run out.
        outline = re.sub(r"\d", "0", re.sub(r"\D", "x", _comparable(value))) if length > 5 else "short"
        for digits in (2,) if length < 6 else (3,) if length < 7 else (3, 4) if length < 8 else (3, 4, 5):
            if serial := self._assign("code", value, partial(self._serial, outline, digits), (outline, digits)):
                break
        if not serial and length < 8:  # two values with one stand-in would be one key of a mapping
            return self._code(f"{'0' * 8}{value}")
        serial = serial.partition(" ")[2] if serial else "10"
        if length < 3:
            return f"0{serial}"
        letter = "0" if _HEXADECIMAL.fullmatch(value) else "X"
        filling = iter([""] * (length - len(serial)) + list(serial))
        made = "".join(
            (next(filling) or ("0" if c.isdigit() else _match_case(c, letter))) if c.isalnum() else c for c in value
        )
        if length > 3 and re.fullmatch(r"[1-9]\d*", value):  # a number stays one
            made = f"9{made[1:]}"
        return made if _comparable(made) != _comparable(value) else f"{made[0]}0{made[1:]}"


def _comparable(value: str) -> str:
    """Return only the letters and digits, folded, so that different spellings of a value are equal."""
    return "".join(filter(str.isalnum, folded(value)))


@cache
def _stand_in_pattern() -> re.Pattern[str]:
    family = "|".join(listed("stand_in_family") + listed("stand_in_given"))
    grouped = "|".join("[ .-]?".join(code[n : n + 4] for n in range(0, len(code), 4)) for code in (*_CARDS, *_IBANS))
    forms = (
        r"(?<![^\W_])[\w.+-]{1,64}@example\.(?:com|org|net)",
        rf"https://example\.com/(?:{family})",
        rf"\d\d? (?:{family}) (?:{'|'.join(_STREET_TYPES)})",
        r"(?:\+?1[ -]?)?(?:\(?\d{3}\)?[ .-]?)?555[ .-]?01\d\d",
        grouped,
        r"192\.0\.2\.\d{1,3}|2001:db8::\d{1,3}",
        r"1 January 19\d\d|19\d\d-?01-?01|01/01/19\d\d",
        r"example-secret-\d{3}",
        r"90+\d{2,3}|900+\d{4,5}",
        rf"{family}|{'|'.join(_CODE_WORDS)}",
    )
    return re.compile(
        rf"{START}(?:{'|'.join(forms)}){END}|(?<=[a-z])9?0\d{{2,8}}\b|(?<![^\W_])(?:{family})(?=\d)"
        r"|(?<!\d)19\d\d-01-01(?=T\d)",
        re.IGNORECASE,
    )


def places(text: str) -> list[tuple[int, int]]:
    """Return the (start, end) of each stand-in in a text. A code that runs into the next is joined to it."""
    found = (Span(*each.span(), "") for pattern in (_stand_in_pattern(), _CODE) for each in pattern.finditer(text))
    return [(span.start, span.end) for span in merge_spans(found)]


def not_stand_ins(text: str, spans: Iterable[Span]) -> Iterator[Span]:
    """Yield the spans that hold anything but stand-ins. For a partly replaced name, yield only its other words."""
    spans = list(spans)
    covered = bytearray(len(text))
    for start, end in places(text) if spans else ():
        covered[start:end] = b"\1" * (end - start)
    for span in spans:
        parts = re.finditer(r"[^\W_]+", text[span.start : span.end])
        left = [(span.start + part.start(), span.start + part.end()) for part in parts]
        left = [(start, end) for start, end in left if not all(covered[start:end])]
        if span.kind == "person" and any(covered[span.start : span.end]):
            yield from (Span(start, end, "person") for start, end in left if end - start > 1)
        elif left:
            yield span


def can_hold(trigger: str) -> bool:
    """Return whether some stand-in name contains the trigger. Such a trigger reveals no real name."""
    return any(trigger in name for name in words("stand_in_given", "stand_in_family"))
