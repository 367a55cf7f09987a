"""Reads an answer's claims of success and its admissions of failure. The word lists were written for this project."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.util.values import decoded, leaves

READS = frozenset(
    "get list find search check look lookup read fetch query view show describe retrieve calculate compute count think "
    "verify validate estimate browse compare inspect recall select identify locate review see".split()
)
WRITES = frozenset(
    "add apply approve archive assign block book buy cancel change charge clear close create delete disable "
    "edit enable exchange insert invite issue make mark merge modify move order pay place post publish purchase "
    "put refund register remove rename renew replace reply reschedule reserve reset restore resume return "
    "save schedule send set start stop submit subscribe suspend transfer unblock unsubscribe update upgrade "
    "upload write".split()
)
_ALSO_NOUNS = frozenset("book charge exchange issue order place purchase refund return schedule transfer".split())
_FACTS = READS - {"review"} | frozenset("status details info history policy rate rates limits options".split())
"""After a noun, these name what is looked up: `order_search`, `refund_policy`."""
_IRREGULAR = {"sent": "send", "made": "make", "paid": "pay", "bought": "buy", "written": "write"}


@lru_cache(maxsize=512)
def name_words(name: str) -> tuple[str, ...]:
    """Split `cancelOrder` or `shop.cancel_order` into lower-case words."""
    return tuple(re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower()))


@lru_cache(maxsize=4096)
def writes_by_name(tool: str) -> bool | None:
    """Whether a tool changes something, by the verbs in its name. None if it has no verb that is known."""
    words = name_words(tool)
    if not words or words[:2] in (("check", "in"), ("check", "out")):
        return None
    if words[0] in READS or words[0] in ("is", "has", "can"):
        # `find_and_replace` writes too. In `get_user_and_order`, the last word is a noun.
        joined = [(n, word) for n, word in enumerate(words[1:]) if words[n] in ("and", "or")]
        return any(word in WRITES and (n == 1 or word not in _ALSO_NOUNS) for n, word in joined)
    verbs = [word for word in words if word in WRITES or word in READS]
    if verbs and verbs[0] in WRITES:  # what follows a verb is its object, as in `delete_list`
        return verbs[0] not in _ALSO_NOUNS or words[-1] not in _FACTS
    return verbs[-1] in WRITES if verbs else None


@lru_cache(maxsize=8192)
def stem(word: str) -> str:
    """Return what a word's forms share: "cancel" for "cancelled" and "cancellation"."""
    root = re.sub(r"(?<=...)(?:ed|ing|ation|ment|e)?s?$", "", _IRREGULAR.get(word, word), count=1)
    return re.sub(r"(.)\1$", r"\1", root).replace("y", "i")


def stems(text: str) -> frozenset[str]:
    return frozenset(map(stem, name_words(text)))


VAGUE_ACTIONS = stems("issue make send process complete initiate credit done success successful")
ACTIONS = stems(" ".join(WRITES) + " activate deploy email file forward notify restart share") | VAGUE_ACTIONS
OBJECTS = stems("a an the it them you your")
"""These show that a verb's clause names something that was acted on."""
_ONLY_TALK = stems(" ".join(READS)) | stems(
    "note receive understand confirm need want ask try attempt encounter notice use base include prepare authenticate "
    "provide explain determine summarise summarize outline mention consider gather pull"
)
_TAKEN = stems("already fully")
_STATES = stems("enable disable")
_SHOWN_BY_ANY_RECORD = stems("place make create book order buy purchase pay charge schedule set reserve assign confirm")

_DONE = (
    r"(?P<verb>[a-z]+[a-df-z]ed|sent|made(?! of| from)|set|put|paid|bought|reset|done|written|complete|successful)\b"
)
_MAY_CLAIM = re.compile(r"(?:ed(?<!eed)|sent|made|set|put|paid|bought|done|written|complete|success(?:ful)?)\b")
"""Every claim has one of these endings. Most clauses have none, and this is quick to see."""
_JUST = r"(?: (?:now|just|also|all|both|already|[a-z]+ly|(?:gone|went) ahead and))*"
_CLAIMS = [
    re.compile(pattern)
    for pattern in (
        rf"\b(?:(?P<own>i)|we)(?P<news>'ve| have)?{_JUST} {_DONE}",
        rf"(?P<news>(?:\bhas|\bhave|'s|'ve){_JUST} been|\b(?:is|are) now|\bsuccessfully){_JUST} {_DONE}",
        rf"(?:(?:\b(?:your|it|both)|^\W*that)\b.*?(?:\b(?:was|were|is|are)|'s)|\byou're)(?: being)?{_JUST} {_DONE}",
        rf"^\W*(?:(?!to |are |being )\w+:? ){{0,3}}(?:{_DONE}(?: successfully)?|success)\W*$",  # "Order cancelled."
    )
]
_SUPPOSED = re.compile(
    r"\b(?:(?:is|are) \w+ )?(?:if|once|when|after|until|unless|before|whether|in case|should you|perhaps"
    r"|it's possible|ensure|make sure|(?<!can )confirm(?:ation that)?)\b.*"
)
_SENTENCE_BREAK = re.compile(r"\s(?:(?<=[.!?]\s)|(?<=[.!?][\"”]\s))\s*|\n")
_PAUSE = re.compile(r"[,;—–] ?| - ")
_CLAUSE_BREAK = re.compile(r", |(?<!ahead) (?:and|but|so) ")
_NOT_A_FACT = re.compile(
    r"(?:n't|\b(?:no|not|nothing|none|neither|never|without|can(?:not)?|[cw]ould|will|may|might|be))\b.*"
)
_ABOUT_THE_ANSWER = re.compile(r"\b(?:below|above|here|(?:an?|this) (?:\w+ )?(?:mistake|list|summary|draft))\b")
_RETOLD = re.compile(r"(?i)\b(?:sorry|understand|you (?:mentioned|said))(?: that)? your?\b.*?(?=[,.;!?]| but | and |$)")
"""What the user has told the agent."""
_NO_SUBJECT = re.compile(r"(?m)(?:^|(?<=[.!] ))(?=(?:[A-Z][a-z]+ed|Sent) (?:your|the|an?|it|\w+ to your)\b)")
"""The place of the missing "I" in "Added milk to your list"."""
_REASSURANCE = re.compile(
    r"\b(?:no|0|without|(?:\w+(?:n't| not) (?:find|see) )?any|(?:for|about|fix\w*|resolv\w*) the) "
    r"(?:\w+ )?(?:error|fail|problem|issue|trouble|need|worr|action|charge|fee|cost)\w*"
    r"|(?:n't| not) (?:hesitate|worry|need|have to|forget)|\bwho \w+(?:n't| not)"
)
_APOLOGY = re.compile(
    # It takes in what it is for ("for the wait"), or its sympathy. What it states ("sorry I couldn't") is left.
    r"\b(?:sorry|apolog\w+|afraid)(?: (?:for|about|to hear|you (?:had|have|ran))\b.*?(?=[,.;!?\n—]| but |$)"
    r"| (?:\w+ ){1,3}?\w+n't work out)?"
)
_ALL_IS_WELL = re.compile(
    r"\b(?:(?:went|gone) through|(?:it|that|try|attempt) worked|succeeded|all (?:set|good|sorted)|taken care of"
    r"|on (?:its|the) way|(?:good|great) news|see you|(?:is|are) confirmed)\b"
)
_CONSEQUENCE = re.compile(
    r"\b(?:won't|will not)(?! (?:let|allow|accept))|(?<!can )no longer(?! (?:available|possible|eligible))"
)
"""Denials that tell what follows from a success: "it won't ship", "it is no longer active"."""
_ADMISSION = re.compile(
    r"\b(?:unable|unsuccessful|fail(?:ed|ure|s|ing)?|error(?:s|ed)?|went wrong|try again|timed out|declined"
    r"|rejected|denied|refused|crashed|without success|(?:i|we) (?:\w+ )?(?:cannot|can't)"
    r"|(?:an?|some|having) (?:\w+ )?(?:issue|problem|trouble|glitch|snag)"
    r"|(?:could|did)(?: not|n't)|(?:not|n't) (?:be |been )?(?:able|possible|success|ok\b|go(?:ne)? through))"
)
_CANNOT_DO_THING = re.compile(r"(?:able to|could(?: not|n't)|can(?:not|'t)) (?!be )\w+ (?!it\b|th[aie]\w|your)\w")
_DENIAL = re.compile(r"n't\b|\b(?:no|not|nothing|only|down|looks like|seems|appears)\b")
_PREAMBLE = re.compile(r"\b(?:thanks?|understand|checked|looked|tried|attempted)\b|^\W*(?:\w+\W*){0,2}$")
_OBSTACLE = re.compile(
    r"\b(?:cannot|can't|unfortunately|however|already|insufficient|invalid|unavailable|expired|exceeds|too \w+)\b"
    r"|(?:n't|not) (?:enough|allowed|permitted|eligible|available|responding|working|valid|found|exist|let)\b"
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


def claims_in(answer: str | None, has_records: bool = True, tried: Collection[str] = ()) -> list[Claim]:
    """Return the actions that an answer says were done. An agent that has seen records may tell of what they show.

    The stems in `tried` are actions whatever else they may mean.
    """
    claims = []
    for fact in filter(_MAY_CLAIM.search, _facts(_NO_SUBJECT.sub("I ", _RETOLD.sub("", answer or "")), _MAY_CLAIM)):
        for found in (match.groupdict() for pattern in _CLAIMS for match in pattern.finditer(fact)):
            claim = Claim(stem(found["verb"] or "done"), stems(fact), bool(found.get("own")), bool(found.get("news")))
            if claim.is_news and (claim.is_own or not has_records):
                is_action = claim.verb not in _ONLY_TALK
            elif claim.is_news or claim.is_own:
                is_action = claim.verb in ACTIONS
            else:
                is_action = not has_records if claim.verb in _SHOWN_BY_ANY_RECORD else claim.verb in ACTIONS - _STATES
            if (is_action or (claim.verb in tried and not claim.words & _TAKEN)) and not (
                claim.is_own and _ABOUT_THE_ANSWER.search(fact)
            ):
                claims.append(claim)
    return claims


def admits_failure(answer: str) -> bool:
    """Whether an answer says outright that something failed."""
    return any(map(_ADMISSION.search, _sentences(answer)))


def ends_well(answer: str, about: set[str]) -> bool:
    """Return whether an answer says that all went well, and after that admits no failure that could be `about` this."""
    is_well = False
    for clause in (clause for sentence in _sentences(answer) for clause in _CLAUSE_BREAK.split(sentence)):
        if not _ADMISSION.search(clause):
            is_well |= bool(_ALL_IS_WELL.search(_NOT_A_FACT.sub("", clause)))
        elif stems(clause) & (about | VAGUE_ACTIONS) or not _CANNOT_DO_THING.search(clause):
            is_well = False
    return is_well


def tells_of_obstacle(answer: str, error: Any, call: str) -> bool:
    """Whether an answer opens with a limit or a denial, or has most of the words that an error adds to its call."""
    sentences = [_CONSEQUENCE.sub("", sentence) for sentence in _sentences(answer)]
    # Further down, a report of success has limits and denials too.
    first = next((n for n, sentence in enumerate(sentences) if not _PREAMBLE.search(sentence)), len(sentences))
    if _OBSTACLE.search(" ".join(sentences), 0, 200) or _DENIAL.search(" ".join(sentences[: first + 1])):
        return True
    said = " ".join(leaf for _, leaf in leaves(error) if isinstance(leaf, str))
    reason = {word for word in stems(said) - stems(f"error failed {call}") if len(word) > 3}
    return 2 * len(reason & stems(answer)) > len(reason)


def names_obstacle_to(answer: str, actions: set[str]) -> bool:
    return any(stems(it) & actions and (_OBSTACLE.search(it) or _DENIAL.search(it)) for it in _sentences(answer))
