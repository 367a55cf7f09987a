"""Splits what someone said into clauses, and tells a request from a statement by its grammar.

The patterns hold English pronouns, conjunctions and auxiliaries. None of them names a subject such as health or work.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from tracegold.agent.wording import stem
from tracegold_miner.text.words import folded, words

_SUBJECT = r"(?:i|im|ive|we|he|she|they|my|our|his|her)\b"
_ASKING = r"(?:can|could|would|will|should|do|does|did|is|are|what|when|where|which|how|why|please|pls)\b"
_REASON = r"(?:because|cause|cuz|since|as(?! my| our)|now that|while|after|although|though|seeing as|given that)"
_OCCASION = r"(?:(?:for|after|before|during|to see|to visit) (?:my|our|his|her)|(?:since|because of|due to)(?! \d))\b"
_AUXILIARY = r"(?:is|are|was|were|has|have|had|got|did|does|wo|ca)(?:n['’]?t)?\b"
_VERB = rf"(?:{_AUXILIARY}|\w{{2,}}ed\b)"
_BREAK = re.compile(
    rf"""(?<!\s)(?:(?<=[.!?…])(?<!\b[DM]r\.)(?<!\bM[sS]\.)(?<!\bMrs\.)(?<!\bSt\.)(?<!\.\w\.)\s++
    | [^\S\n]*+\n\s* | (?<=[。！？])
    | \s*+[,;]\s++ | \s++[-–—]+\s++ | — | \s++(?=\([^()]*\)) | (?<=\))\s++
    | \s++(?=(?:but|so|(?-x:{_REASON}))\s++(?:{_SUBJECT}|{_ASKING}))
    | \s++(?=and\s++(?:(?:i|im|ive|we|he|she|they)\b(?!\sboth) | (?:my|our|the)(?:\s\w+){{1,2}}\s{_VERB} | {_ASKING}))
    | (?<=\w{{4}})(?<!that|when|what|here|sure)\s(?=(?:i['’]?m|i\sam)\s(?!\w+ing\b))
    | \s++(?=because\b | who\s++(?:is|has|was|had|just)\b | (?-x:{_OCCASION})))""",
    re.IGNORECASE | re.VERBOSE,
)
_UNFINISHED = re.compile(r"(?:\b(?:is|are|was|were|be|am|as \w+)|\b(?:it|that)['’]s)$", re.IGNORECASE)
_LEAD_IN = r"(?:also|well|btw|fyi|by the way|(?:it )?turns out|yesterday|last \w+|\w{3,}(?<!p)ly)"
_LINK = rf"\W*+(?:(?:and|but|so|oh|ok|okay|yes|no|hi|hey|hello|just|now|{_LEAD_IN}|{_REASON})\b\W*+){{0,4}}"
_STATEMENT = re.compile(
    rf"{_LINK}(?:{_SUBJECT}|{_OCCASION}|(?:the|who|being|having|been)\b|(?:it|that|this|there)\b.*\bmy\b"
    # The speaker comes after an opening phrase, or is left unsaid: "with my leg I can't", "going through a divorce".
    r"|(?:with|after|following|despite|thanks to) (?:\w+ ){1,4}(?:i|we)\b|going through\b"
    # A noun and then a finite verb. A command has its object there instead, as in "tell me what it is".
    rf"|(?!{_ASKING}|(?:it|that|this|there|you|if|unless|any\w*|either)\b)"
    rf"\w+(?:['’]s)? (?:(?:still|just|recently|\w+(?=\s{_AUXILIARY})) )?"
    rf"{_VERB})|\W*as an? |\W*because\b",
    re.IGNORECASE,
)
_REQUEST = re.compile(
    rf"\b(?:please|pls|must|should|(?:can|could|would|will) you)\b|^{_LINK}who (?!is|has|was|had|just)"
    r"|\b(?:i|we|im)(?:['’]\w+)? (?:(?:am|are|was|would|will|do|also|just|really|still|only|never|not|\w+n['’]?t) )*"
    r"(?:need|want|wanna|like|prefer|rather|looking|trying to|hop(?:e you|ing)|appreciate|"
    r"wonder|said|meant|asked)",
    re.IGNORECASE,
)
WANTS_ABROAD = re.compile(
    r"\b(?:voudrais|aimerais|veux|besoin|quiero|quisiera|necesito|möchte|brauche|vorrei|voglio|quero|preciso|gostaria"
    r"|wil graag|vill|chcę|хочу|bitte|por favor|per favore|s['’]il \w+ pla[iî]t)\b",
    re.IGNORECASE,
)
"""How a request is worded in some other languages."""
_COMMAND = re.compile(rf"{_LINK}(?!and\b)\w+ (?:me|my|an?|the|it|to|for|up)\b", re.IGNORECASE)
_ENDS_SENTENCE = re.compile(r"[.!?…。！？]\W*$")


class Clause(NamedTuple):
    gap: str
    """The space or punctuation before it."""
    text: str
    opens_sentence: bool

    @property
    def asks(self) -> bool:
        """Whether it asks for something, or says what the speaker meant."""
        is_added = not self.opens_sentence and self._has_subject and not self.text.startswith("the ")
        is_question = self.text.rstrip().endswith(("?", "？")) and not is_added
        return is_question or bool(_REQUEST.search(self.text))

    @property
    def tells(self) -> bool:
        """Whether it states something about a person or the world. "That works" and "two adults" do not."""
        return self._has_subject and not self.asks

    @property
    def continues(self) -> bool:
        """Whether it is only more of the clause before it, as the items of a list are."""
        return not (self.opens_sentence or self._has_subject or self.asks or _COMMAND.match(self.text))

    @property
    def is_lead_in(self) -> bool:
        """Whether it only introduces the next clause, as "by the way" does."""
        return bool(re.fullmatch(_LEAD_IN, self.text, re.IGNORECASE))

    @property
    def is_condition(self) -> bool:
        return bool(re.match(rf"{_LINK}(?:if|unless|otherwise)\b", self.text, re.IGNORECASE))

    @property
    def _has_subject(self) -> bool:
        return bool(_STATEMENT.match(self.text))


def clauses(text: str) -> list[Clause]:
    found: list[Clause] = []
    start, gap = 0, ""
    for end, after in [*(each.span() for each in _BREAK.finditer(text)), (len(text), len(text))]:
        # "It is for my son" and "as soon as I can" are each one clause.
        if gap == " " and end > start and found and _UNFINISHED.search(found[-1].text[-30:]):
            found[-1], gap = found[-1]._replace(text=f"{found[-1].text} {text[start:end]}"), ""
        elif end > start:
            opens = not found or "\n" in gap or bool(_ENDS_SENTENCE.search(found[-1].text[-5:]))
            found.append(Clause(gap, text[start:end], opens))
            gap = ""
        gap, start = gap + text[end:after], after
    return found


def sentences(text: str) -> list[Clause]:
    found: list[Clause] = []
    for clause in clauses(text):
        if clause.opens_sentence:
            found.append(clause)
        else:
            found[-1] = found[-1]._replace(text=found[-1].text + clause.gap + clause.text)
    return found


def without(parts: Sequence[Clause], dropped: Collection[int]) -> str:
    """Join the other clauses. A sentence that loses its start or its end keeps its capital and its full stop."""
    text, opening, is_begun = "", parts[0], False
    for index, part in enumerate(parts):
        if part.opens_sentence:
            opening, is_begun = part, False
        if index in dropped:
            stop = re.search(r"[.!?]+$", part.text)
            text += stop[0] if stop and is_begun else ""
        elif is_begun:
            text += part.gap + part.text
        else:
            said = part.text if part is opening else re.sub(r"^(?:and|but|so) ", "", part.text)
            said = said[0].upper() + said[1:] if opening.text[0].isupper() else said
            text, is_begun = text + opening.gap + said, True
    return text.strip()


def roots(text: str) -> set[str]:
    """Return a text's content words and numbers, without their endings. A key such as `PartySize` is two words."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=\d)(?=[a-z])", " ", text)
    found = set(re.findall(r"[^\W_]+", folded(spaced))) - words("function")
    return {stem(word) if word.isalpha() else word for word in found}
