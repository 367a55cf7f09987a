"""The values that a conversation shows to be its user's own, and where else they occur."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from tracegold_miner.rows import Interaction
from tracegold_miner.sanitise import birthdays, by_key
from tracegold_miner.sanitise.spans import DATE, UNIT, YEAR, Span, is_status_word, unescaped
from tracegold_miner.sanitise.vouching import FieldValue, LogEvidence, field_values, has_name, is_identifier, is_plain
from tracegold_miner.text.words import (
    PARTICLES,
    WORD,
    folded,
    frequency,
    is_borrowed,
    is_ordinary,
    unknown_words,
    words,
)

KnownValue = tuple[str, str]
"""A column's name, which says what kind of value it is, and the value."""
GUESSED = SOME_NAME, SOME_WORD = "full_name", "guessed_password"
"""The columns of words that are taken for a user's own only because they are rare."""

_QUESTION_CUES = {
    column: re.compile(rf"\b(?:{wording})\b", re.IGNORECASE)
    for column, wording in {
        "password": r"pass(?:word|code|phrase)|pin|cvv|cvc|otp|(?:security|verification|one-time|digit) code"
        r"|memorable|security (?:question|answer)|maiden name|pet['’]s name"
        r"|your (?:first|childhood) (?:pet|school|car|teacher|friend)",
        "dob": r"date of birth|birth ?date|dob|born",
        "account_id": r"(?:account|card|order|booking|reservation|confirmation|policy|member(?:ship)?|customer|user"
        r"|passport|insurance|security|phone|mobile|reference|tracking) ?(?:number|no|id|code|ref|reference|name)"
        r"|sort code|post ?code|zip|ssn|last (?:four|4)",
        "full_name": r"your (?:(?:first|last|full|family) )?name|surname"
        r"|name (?:of|on|for) the (?:card|account|booking)",
    }.items()
}
_REQUEST = re.compile(r"\?|\b(?:please|provide|enter|confirm|tell me|give me|need)\b", re.IGNORECASE)
_VERIFIES = re.compile(r"verif|authenticat|identity", re.IGNORECASE)
_DATE = re.compile(DATE, re.IGNORECASE)
_CODE = re.compile(rf"(?!(?:{YEAR}|\d+00)$)(?=(?:\D*\d){{3}})[\w#/-]{{4,}}")
"""A value with three digits or more, other than a year or a round number."""
_WORD_AND_DIGITS = re.compile(r"[^\W\d]{4,}\d+")
_MEASURE = re.compile(rf"\d+(?:x\d+)+|\d+{UNIT}|20[2-9]\d[01]\d[0-3]\d", re.IGNORECASE)
"""Sizes, quantities and recent dates that are written as one word."""
_EVERYDAY = 4.0
"""The Zipf frequency from which it is only by chance that one person alone has a word."""
_WELL_KNOWN = 3.0
"""The Zipf frequency from which a word that is no listed name, such as a brand, says nothing about who typed it."""
_SHORT_ANSWER = 12


def known_in_turns(turns: Sequence[Interaction], log: LogEvidence | None = None) -> list[KnownValue]:
    """Return the values that a conversation shows to be its user's own.

    A draft leaves most of a conversation out, and with it the key or the question that showed a value to be personal.
    """
    log = log or LogEvidence()
    said = "\n".join(turn.message for turn in turns)
    known = [pair for turn in turns for pair in known_values(turn)]
    fields = dict.fromkeys(field_values(step for turn in turns for step in turn.tools))
    # An answer may label its parts with the app's own keys, as in "Address2: none". A label is not the id asked for.
    labels = {field.key.casefold() for field in fields if re.fullmatch(r"[^\W\d]+\d", field.key)}
    known = [(column, text) for column, text in known if column != "account_id" or text.casefold() not in labels]
    # A code that was typed on its own may be a password, unless a call then takes it as an id.
    ids = {field.text for field in fields if field.is_argument and by_key.snake_case(field.key).endswith("_id")}
    known = [("account_id" if column == "password" and text in ids else column, text) for column, text in known]
    for field in fields:
        if column := _column_if_theirs(field, said, log):
            known.append((column, field.text))
    known += _proofs_of_identity(turns)
    known += [pair for turn in turns for pair in _other_tries(turn.message, known)]
    if log.is_enough:
        unknown = (word for turn in turns for word in unknown_words(turn.message) if not is_plain(word))
        known += [(SOME_NAME, word) for word in unknown if log.is_rare(word) and not is_borrowed(word)]
    return list(dict.fromkeys(known))


def _proofs_of_identity(turns: Sequence[Interaction]) -> Iterator[KnownValue]:
    """Yield the answers that a call checks to verify someone. They are secret, however ordinary their words are."""
    replies = {turn.message.casefold().strip(" .!") for turn in turns}
    for step in (step for turn in turns for step in turn.tools):
        arguments = [field for field in field_values([step]) if field.is_argument]
        if _VERIFIES.search(step.tool) or any(by_key.kind_of_key(field.key) == "secret" for field in arguments):
            for key, text, _ in arguments:
                is_reply = text.casefold() in replies and by_key.cue_of_key(key) is None
                is_answer = is_reply or by_key.snake_case(key) in ("answer", "answers")
                if is_answer and text.replace(" ", "", 2).isalpha() and not is_status_word(text):
                    yield "password", text


def _other_tries(message: str, known: Sequence[KnownValue]) -> Iterator[KnownValue]:
    """Yield the numbers that stand in one message with a secret of the same length, as a second try at a PIN does."""
    numbers = re.findall(r"\b\d{4,}\b", message)
    lengths = {len(text) for column, text in known if text in numbers and by_key.kind_of_key(column) == "secret"}
    yield from (("password", number) for number in numbers if len(number) in lengths)


def _column_if_theirs(field: FieldValue, said: str, log: LogEvidence) -> str | None:
    """Return a column that says what kind of value a field holds, if it is the user's own. `said` is all they typed."""
    key, text, is_argument = field
    cue = by_key.cue_of_key(key)
    if by_key.is_personal(cue):
        return key if by_key.value_spans(text, cue) else None
    is_short = len(text.split()) <= 2 and not is_status_word(text)
    if cue in (by_key.AMOUNT, by_key.MEASURE, by_key.THING) or not is_short or log.is_shared(field):
        return None
    if text.isdigit() and len(text) > 6 and re.search(r"(?:^|_)ids?$", by_key.snake_case(key)):
        return "account_id"  # its stand-in must be an id too, though it may read as a phone number
    is_typed = is_argument and text.casefold() in said.casefold()
    if _CODE.fullmatch(text):
        is_amount = re.search(rf"[$€£]{re.escape(text)}|{re.escape(text)} ?{UNIT}", said, re.IGNORECASE)
        return "account_id" if is_typed and not (is_amount or _DATE.search(text) or _MEASURE.fullmatch(text)) else None
    is_one_persons_word = text.isalnum() and log.is_one_persons(text) and frequency(text) < _EVERYDAY
    if is_one_persons_word and _WORD_AND_DIGITS.fullmatch(text):
        return "password"
    if not text.replace(" ", "").isalpha():
        return None
    is_strange = has_name(text) or any(frequency(word) < _WELL_KNOWN for word in unknown_words(text))
    if (is_typed and is_strange and not is_plain(text) and not is_identifier(text)) or log.holds_names(key):
        return SOME_NAME
    return SOME_WORD if is_typed and is_one_persons_word else None


def known_values(row: Interaction) -> list[KnownValue]:
    """Return (column, value) pairs from the row's personal fields and its previous turn."""
    given = [*row.personal, *([("user", row.user)] if row.user else [])]
    known = [(column, value) for column, value in given if not is_status_word(value)]
    logins = (value.split("@")[0] for _, value in known if "@" in value)
    known += [("username", login) for login in logins if _is_distinctive(login, "handle") and not is_status_word(login)]
    if row.previous:
        known += [
            *_requested_values(row.previous.response or "", row.message),
            *_unlabelled_values(row.previous.message),
        ]
    return known


def _tokens(text: str) -> list[str]:
    return [token for part in text.split() if (token := part.strip(".,;:?\"'()").rstrip("."))]


def _is_filler(token: str) -> bool:
    return is_status_word(token) or set(re.split(r"['’]", token.lower().rstrip("!"))) <= words("function")


def _is_code(token: str) -> bool:
    return any(map(str.isdigit, token)) and not re.fullmatch(r"[$£€].*|\d\d?(?::\d\d|st|nd|rd|th|[ap]m)+", token)


def _requested_values(question: str, answer: str) -> Iterator[KnownValue]:
    """Yield the values that the agent asked for. For example, "4471" is a PIN after "What is your PIN?"."""
    question, answer = question[-400:], answer[:1000]
    asked = [column for column, cue in _QUESTION_CUES.items() if cue.search(question) and _REQUEST.search(question)]
    if "dob" in asked:
        yield from (("dob", found.group()) for found in _DATE.finditer(answer))
        answer = _DATE.sub(" ", answer)
    tokens = [token for token in _tokens(answer) if not _is_filler(token)]
    if "password" in asked:
        # One word is the secret itself, unless it is a remark such as "forgot", or a word of the question.
        word = tokens[0].lower().rstrip("!") if len(tokens) == 1 else ""
        is_whole_answer = not is_ordinary(word) and word not in question.lower()
        yield from (("password", token) for token in tokens if is_whole_answer or _is_code(token))
    elif "account_id" in asked:
        yield from (("account_id", token) for token in tokens if _is_code(token) and len(token) > 3)
    if "full_name" in asked and len(tokens) <= 3:
        yield from (("full_name", token) for token in tokens if token.isalpha() and not is_ordinary(folded(token)))


def _unlabelled_values(turn: str) -> Iterator[KnownValue]:
    """Yield the codes and old dates of a turn that holds nothing else, since it answered an earlier question."""
    tokens = _tokens(_DATE.sub(" ", turn[:200]))
    if len(tokens) <= _SHORT_ANSWER and all(_is_filler(token) or _is_code(token) for token in tokens):
        yield from (("password", token) for token in tokens if _is_code(token) and len(token) > 3)
        yield from (("dob", day) for day in _DATE.findall(turn[:200]) if re.search(r"19\d\d|200\d", day))


_TOKEN = re.compile(r"[^\W_]+|(?P<gap>[\s_]{1,4})|.")
_PART_OF_A_WORD = re.compile(r"(?<=\d)|(?<=\w\w['’])|(?<=\b[Ii]['’])|\w+n['’]t\b|\w\w\d")
"""Matches where a few letters are only part of a word: "23rd", "we'll", "don't" or "ed25519"."""
_LONGEST = 300


def _spelling(token: re.Match[str]) -> str:
    return " " if token["gap"] else token[0].lower()


class RepeatFinder:
    """Looks for any number of values in one pass, in any case and spacing. An underscore counts as a space.

    A birthday is found however it is written.
    """

    def __init__(self, values: Iterable[tuple[str, str]]) -> None:
        values = list(dict.fromkeys(values))
        names = {word for text, kind in values if kind == "person" for word in WORD.findall(text) if len(word) > 1}
        logins = " ".join(text.lower().split("@")[0] for text, kind in values if kind in ("email", "handle"))
        names |= {word for word in WORD.findall(logins) if len(word) > 2 and not is_plain(word)}
        self._exact = {word for word in names if not word.islower() and folded(word) not in words("function")}
        everyday = {word for word in words("ambiguous") if word in words("common") or frequency(word) > _EVERYDAY + 0.5}
        self._any_case = {key for word in names if not is_ordinary(key := folded(word))} - everyday - PARTICLES
        self._long_names = tuple(name for name in self._any_case if len(name) > 5 and name.isascii())
        self._birthdays = {day for text, kind in values if kind == "birth_date" for day in birthdays.readings(text)}
        self._trie: dict[str, Any] = {}
        """Each level is one token. The empty key holds the kind of the value that ends there."""
        for text, kind in values:
            if len(text) < _LONGEST and _is_distinctive(text, kind):
                node = self._trie
                for token in _TOKEN.finditer(" ".join(unescaped(text).split())):
                    node = node.setdefault(_spelling(token), {})
                node[""] = kind

    def find(self, text: str) -> Iterator[Span]:
        text = unescaped(text)
        yield from self._names(text) if self._any_case or self._exact else ()
        for written in _DATE.finditer(text) if self._birthdays else ():
            if self._birthdays.intersection(birthdays.readings(written[0])):
                yield Span(*written.span(), "birth_date")
        tokens = list(_TOKEN.finditer(text)) if self._trie else []
        spelled = list(map(_spelling, tokens))
        for first, token in enumerate(tokens):
            node, index, start = self._trie, first, token.start()
            while index < len(tokens) and spelled[index] in node:
                node, end, index = node[spelled[index]], tokens[index].end(), index + 1
                if "" in node and not (text[start - 1 : start].isalnum() or text[end : end + 1].isalnum()):
                    yield Span(start, end, node[""])

    def _names(self, text: str) -> Iterator[Span]:
        last_end = -9
        for found in WORD.finditer(text):
            is_an_ending = len(found[0]) < 4 and _PART_OF_A_WORD.match(text, found.start())
            key = folded(found[0])
            # Host names and logins run words together, as in `devkowalczyk`.
            is_joined = (key.startswith(self._long_names) or key.endswith(self._long_names)) and not frequency(key)
            is_plural = found[0].istitle() and key.removesuffix("s") in self._any_case  # "the Okafors"
            if (key in self._any_case or is_plural or found[0] in self._exact or is_joined) and not is_an_ending:
                joins = found.start() - last_end == 1 and text[last_end] == " "
                yield Span(last_end - 1 if joins else found.start(), found.end(), "person")
                last_end = found.end()


def _is_distinctive(text: str, kind: str) -> bool:
    if kind == "person":
        return " " in text.strip()
    if kind == "secret":
        return len(text) > 2
    return kind != by_key.BIRTH_DAY and len(text) > 3 and not is_ordinary(text.lower())
