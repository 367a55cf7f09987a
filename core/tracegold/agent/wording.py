"""Reads an answer's claims of success and its admissions of failure. The word lists were written for this project."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.util.values import decoded, leaves

READS = frozenset(
    "get list find search check look lookup read fetch query view show describe retrieve calculate compute count think "
    "verify validate estimate browse compare inspect recall select identify locate review see".split()
)
WRITES = frozenset(
    "add apply approve archive assign block book buy cancel change charge clear close create delete disable "
    "edit enable exchange insert invite issue make merge modify move order pay place post publish purchase "
    "put refund register remove rename renew replace reply reschedule reserve reset restore resume return "
    "save schedule send set start stop submit subscribe suspend transfer unblock unsubscribe update upgrade "
    "upload write".split()
)
_IRREGULAR = {"sent": "send", "made": "make", "paid": "pay", "bought": "buy", "written": "write"}


@lru_cache(maxsize=512)
def name_words(name: str) -> tuple[str, ...]:
    """Split `cancelOrder` or `shop.cancel_order` into lower-case words."""
    return tuple(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4096)
def writes_by_name(tool: str) -> bool | None:
    """Whether a tool changes something, by the verbs in its name. None if it has no verb that is known."""
    words = name_words(tool)
    if words and words[0] in WRITES and not READS.intersection(words[-1:]):
        return True
    if words and words[0] in READS:
        return False
    verbs = [word in WRITES for word in words if word in WRITES or word in READS]
    return verbs[-1] if verbs else None


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Return what a word's forms share: "cancel" for "cancelled" and "cancellation"."""
    root = re.sub(r"(?<=...)(?:ed|ing|ation|ment|e)?s?$", "", _IRREGULAR.get(word, word), count=1)
    return re.sub(r"(.)\1$", r"\1", root).replace("y", "i")


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, name_words(text)))


VAGUE_ACTIONS = stems("issue make send process complete initiate credit done success successful")
ACTIONS = stems(" ".join(WRITES)) | VAGUE_ACTIONS
OBJECTS = stems("a an the it them you your")
"""These show that a verb's clause names something that was acted on."""
_ONLY_TALK = stems(" ".join(READS)) | stems(
    "note receive understand confirm need want ask try attempt encounter notice use base include prepare authenticate "
    "provide explain determine"
)
_STATES = stems("enable disable")
_SHOWN_BY_ANY_RECORD = stems("place make create book order buy purchase pay charge schedule set reserve assign")

_DONE = r"(?P<verb>[a-z]+[a-df-z]ed|sent|made|set|paid|bought|reset|done|written|complete|successful)\b"
_MAY_CLAIM = re.compile(r"(?:ed(?<!eed)|sent|made|set|paid|bought|done|written|complete|success(?:ful)?)\b")
"""Every claim has one of these endings. Most clauses have none, and this is quick to see."""
_JUST = r"(?: (?:now|just|also|all|both|already|[a-z]+ly|(?:gone|went) ahead and))*"
_CLAIMS = [
    re.compile(pattern)
    for pattern in (
        rf"\b(?:(?P<own>i)|we)(?P<news>'ve| have)?{_JUST} {_DONE}",
        rf"(?P<news>(?:\bhas|\bhave|'s|'ve){_JUST} been|\b(?:is|are) now|\bsuccessfully){_JUST} {_DONE}",
        rf"(?:\b(?:your|it|that|both)\b.*?(?:\b(?:was|were|is|are)|'s)|\byou're)(?: being)?{_JUST} {_DONE}",
        rf"^\W*(?:(?!to |are |being )\w+:? ){{0,3}}(?:{_DONE}(?: successfully)?|success)\W*$",  # "Order cancelled."
    )
]
_SUPPOSED = re.compile(
    r"\b(?:if|once|when|after|until|unless|before|whether|in case|should you|perhaps|it's possible|ensure|make sure"
    r"|(?<!can )confirm(?:ation that)?)\b.*"
)
_SENTENCE_BREAK = re.compile(r"\s(?<=[.!?]\s)\s*|\n")
_PAUSE = re.compile(r"[,;—–] ?| - ")
_CLAUSE_BREAK = re.compile(r", |(?<!ahead) (?:and|but|so) ")
_NOT_A_FACT = re.compile(r"(?:n't|\b(?:no|not|nothing|none|neither|never|can(?:not)?|[cw]ould|will|may|might|be))\b.*")
_ABOUT_THE_ANSWER = re.compile(r"\b(?:below|above|mistake|list|summary)\b")
_REASSURANCE = re.compile(
    r"\b(?:no|without|(?:\w+(?:n't| not) (?:find|see) )?any|for the) "
    r"(?:\w+ )?(?:error|problem|issue|trouble|need|worr|action|charge|fee|cost)\w*"
    r"|(?:n't| not) (?:hesitate|worry|need|have to|forget)"
)
_APOLOGY = re.compile(
    # It takes in what it is for ("for the wait"), or its sympathy. What it states ("sorry I couldn't") is left.
    r"\b(?:sorry|apolog\w+|afraid)(?: (?:for|about|to hear)\b.*?(?=[,.;!?\n—]| but |$)| (?:\w+ ){1,3}?\w+n't work out)?"
)
_ALL_IS_WELL = re.compile(
    r"\b(?:(?:went|gone) through|(?:it|that|try|attempt) worked|succeeded|all (?:set|good|sorted)|taken care of)\b"
)
_CONSEQUENCE = re.compile(
    r"\b(?:won't|will not)(?! (?:let|allow|accept))|(?<!can )no longer(?! (?:available|possible|eligible))"
)
"""Denials that tell what follows from a success: "it won't ship", "it is no longer active"."""
_ADMISSION = re.compile(
    r"\b(?:unable|unsuccessful|fail(?:ed|ure|s|ing)?|error|went wrong|try again|timed out|declined|rejected|denied"
    r"|(?:an?|some|having) (?:\w+ )?(?:issue|problem|trouble|glitch|snag)|(?:i|we) (?:\w+ )?(?:cannot|can't)"
    r"|(?:could|did)(?: not|n't)|(?:not|n't) (?:be |been )?(?:able|possible|success|ok\b|go(?:ne)? through))"
)
_OBSTACLE = re.compile(
    r"n't\b|\b(?:no|not|nothing|cannot|unfortunately|however|already|only|insufficient|invalid"
    r"|unavailable|down|expired|exceeds|too \w+|(?:looks like|seems|appears))\b"
    # A failure is told with a denial in any language: German, Dutch, Romance, Nordic, Slavic, Turkish and others.
    r"|\b(?:nicht|kein\w*|leider|niet|geen|pas|impossible|non|não|nu|inte|ikke|ei|nie|ne|не|maalesef|tidak|không"
    r"|لا|لم|לא)\b|नहीं|无法|無法|未能|不能|失败|失敗|ません|없|못|실패"
)


class Claim(NamedTuple):
    verb: str
    words: frozenset[str]
    """The stems of its clause."""
    is_own: bool
    """The agent says that it did it, and not only that it was done."""
    is_news: bool
    """It is told as just done ("has been sent"), and not as a past event or a state ("was sent")."""


def _sentences(value: Any, worth_reading: re.Pattern[str] | None = None) -> Iterator[str]:
    """Yield the statements in a text, without their conditions. A field of JSON reads as "key: value"."""
    for path, leaf in leaves(decoded(value)):
        key = " ".join(name_words(next((part for part in path[::-1] if isinstance(part, str)), "")))
        if isinstance(leaf, bool):
            yield key if leaf else f"not {key}".replace("not error", "")
        elif leaf and leaf not in ("none", "pending"):
            text = f"{key}: {leaf}".replace("_", " ") if key and " " not in str(leaf) else f"{key}\n{leaf}"
            text = text.lower().replace("’", "'").replace("*", "")
            for sentence in _SENTENCE_BREAK.split(text):
                if worth_reading and not worth_reading.search(sentence):
                    continue
                clauses = _PAUSE.split(_REASSURANCE.sub("", _APOLOGY.sub("", sentence[:1000])))
                stated = clauses[:-1] if sentence.endswith("?") else clauses
                yield ", ".join(_SUPPOSED.sub("", clause) for clause in stated)


def _facts(value: Any, worth_reading: re.Pattern[str] | None = None) -> Iterator[str]:
    """Yield each clause as far as it states a fact, which is up to a denial or a word such as "will"."""
    for sentence in _sentences(value, worth_reading):
        for clause in _CLAUSE_BREAK.split(sentence):
            yield _NOT_A_FACT.sub("_", clause)  # the mark keeps "it returned no rows" from ending on a verb


def stated_words(result: Any) -> set[str]:
    return {word for fact in _facts(result) for word in stems(fact)}


def claims_in(answer: str | None, has_records: bool = True) -> list[Claim]:
    """Return the actions that an answer says were done. An agent that has seen records may tell of what they show."""
    claims = []
    for fact in filter(_MAY_CLAIM.search, _facts(answer, _MAY_CLAIM)):
        for found in (match.groupdict() for pattern in _CLAIMS for match in pattern.finditer(fact)):
            claim = Claim(stem(found["verb"] or "done"), stems(fact), bool(found.get("own")), bool(found.get("news")))
            if claim.is_news and (claim.is_own or not has_records):
                is_action = claim.verb not in _ONLY_TALK
            elif claim.is_news or claim.is_own:
                is_action = claim.verb in ACTIONS
            else:
                is_action = claim.verb in ACTIONS - _STATES and not (has_records and claim.verb in _SHOWN_BY_ANY_RECORD)
            if is_action and not (claim.is_own and _ABOUT_THE_ANSWER.search(fact)):
                claims.append(claim)
    return claims


def admits_failure(answer: str) -> bool:
    """Whether an answer says outright that something failed."""
    return any(map(_ADMISSION.search, _sentences(answer)))


def ends_well(answer: str) -> bool:
    """Return whether an answer says that all went well, and admits no failure after that."""
    clauses = [clause for sentence in _sentences(answer) for clause in _CLAUSE_BREAK.split(sentence)]
    last_admission = max((n for n, clause in enumerate(clauses) if _ADMISSION.search(clause)), default=-1)
    return any(_ALL_IS_WELL.search(_NOT_A_FACT.sub("", clause)) for clause in clauses[last_admission + 1 :])


def opens_with_obstacle(answer: str) -> bool:
    """Whether an answer starts with a denial or a limit. Further down, a report of success has them too."""
    return bool(_OBSTACLE.search(_CONSEQUENCE.sub("", " ".join(_sentences(answer))), 0, 200))


def names_obstacle_to(answer: str, actions: set[str]) -> bool:
    return any(_OBSTACLE.search(sentence) and stems(sentence) & actions for sentence in _sentences(answer))
