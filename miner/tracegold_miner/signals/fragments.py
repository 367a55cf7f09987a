"""Tells a message that stands alone from one that only makes sense after the turn before it.

Each word becomes one letter, its class, and the rules are patterns over those letters: "Make it 4 people" is `Nr0n`.
The classes hold only words of grammar, so no rule knows what a message is about, and a foreign word is just a word.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Collection
from functools import lru_cache
from typing import TYPE_CHECKING

from tracegold.project import Project
from tracegold_miner.rows import Interaction
from tracegold_miner.text.words import WORD, words

if TYPE_CHECKING:
    from tracegold_miner.text.tool_predictor import ToolPredictor

_CLASSES = {
    "y": "yes yeah yea yep yup nope nah correct exactly absolutely definitely indeed agreed confirmed approved",
    "g": """ok okay alright sure right good better best bad great fine perfect nice cool excellent awesome wonderful
        thanks thank""",
    "d": """oh ah hmm um well sorry actually so and but or now just
        maybe perhaps probably likely really very usually always""",
    "P": "please",
    "x": "no not t",
    "i": "i we im",
    "u": "you me us",
    "r": "it them those these thats",
    "h": "that this",
    "R": "they their its him his she her",
    "o": "one ones",
    "s": "something anything someone anyone somewhere anywhere",
    "e": "else instead rather others alternatives",
    "E": "other",
    "M": "another different alternative more",
    "L": "also too",
    "U": "up out off back down",
    "S": "same usual former latter",
    "a": "a an some any",
    "T": "the next last",
    "m": "my our",
    "q": "what whats how who where when which why",
    "b": "am is are was were be been m s re",
    "c": "can could may do does did don have has ve",
    "f": "will would should might must ll d",
    "w": "want wanted need wish plan",
    "k": "like love enjoy prefer",
    "K": "know mind care guess think agree confirm see",
    "l": "sounds seems looks works suits",
    "V": "find look search check there",
    "Y": "try",
    "p": "in on at from until till around near by with into inside within",
    "t": "to",
    "F": "for of",
    "A": "about",
    "0": """two three four five six seven eight nine ten first second third today tomorrow tonight week month
        monday tuesday wednesday thursday friday saturday sunday morning afternoon evening pm
        january february march april june july august september october november december""",
    ".": ". ? !",
    ",": ",",
}
"""Any other word is `0` if it starts with a digit, `v` if it ends in -ing, `N` if it has a capital, and else `n`."""
_CLASS_OF = {word: letter for letter, members in _CLASSES.items() for word in members.split()}
_TOKEN = re.compile(r"\w[\w:-]*|[.,?!]")
_CHARACTERS_READ = 160

_OPENERS = "[gdLP,.]*+"
_END = r"[dP,]*(?:\.|$)"
_WHERE_OR_WHEN = "U?(?:[ptF]+[Th]?(?:nF)?[N0]|pn+tN|[Th]0|0(?:[0Fp.]|$))"
_ASSENT = rf"""
    y | x[,.ighdrP] | (?:x|p?u)?{_END}                          # yes | no, I don't | thank you
  | [hr][bfn]{{0,2}}[dx]*[gyl] | l[ndx]?[gyF]                   # that's right | sounds good
  | u[bcn]?[hr]?[gy] | i[bc]*x?[Kg][,.d]                        # you are right | I don't know
"""
_POINTS_BACK = rf"""
    qA(?!n)                                                     # what about Friday?
  | [^nNv.]+R | Rb                                              # what is their number?
  | (?=[^eoSELM]*+.) [^m]*?
    (?: e | [ThM][0E]?o | TS | [awk]E                           # what else? | the second one | the same | any other
      | [iPfc]L | L{_END}                                       # I also need
      | V[^.p]{{0,3}}[EM] | [Vwk]u?F?(?:ag?)?on?[pFvh] )        # is there another size? | I need one in red
  | (?:[iufwk]*t?[nNVY]{{1,2}}|cu[nVY]|i[fwk]+|qn)(?:r|h{_END})   # make it four | who wrote it?
  | h[bfl] | r[bf]+[pFN] | r?fb | [cb][rh][cn]{_END}            # that is what I want | it should be red
  | (?:[iufwk]+|cuc?|bV)?(?:t?[nV]u?)?s(?:[pFvNu]|n[,.])        # I want something in red
"""
_GIVES_A_DETAIL = rf"""(?:
    (?:i[bfwkd]+(?:[nv]?[tp])?b?[nvb]|v|N(?=Up)) {_WHERE_OR_WHEN}  # I want to start on Monday
  | VU?(?:pT?[N0]|(?:TnF)?N+{_END}) | (?:[nN]b)?Y(?!t)          # look in Leeds | let's try Leeds
  | i(?:f?[wk]|n)(?:tnU?)?TnU?p+T?[N0]                          # I need the room until Friday
  | (?:i[bf]+d?)?vN+(?:[tp.]|$) | ibpN | id?k[anNv] | i(?:fk|w)N+{_END}  # I am in Leeds | I like jazz
  | (?:iK)?[amT]?[nNv,0]{{1,8}}+                                # blue would be nice | the date is the 5th
      (?:[fc]bd?[gp0]|l[gF]|f[cn]{_END}|bpT?[N0]|bT0|bN+{_END}|fn[pt]N)
) (?!.*(?:\.q|[cf]u|c[Tm]|[wk]t?[nV]?a))                        # and no request follows
"""
_PHRASE = rf"""
    [ptF]T?[nN0o]{{1,4}} (?:[pFtThd,fg][^.qc]*)? {_END}         # on the 5th of March
  | [Th]?0[0NpFthTd,]* (?:tn)? {_END}                           # 5th of March
  | a[nNv]{{1,3}} (?:[pt]N[NT0pt]*)? {_END}                     # a large room
  | T(?:N+n|n+[pF]N+) {_END} | [nNv]{{1,2}},?P\.                # the office in Leeds | savings, please.
"""
_REACTS = r"[dP,.]*+g[gdPu]*+ (?:[,.][gdP,.u]*+|[nv],|(?=[qcbF])) (?!.*[im])"  # thanks, what is the price?
_IS_ASSENT = re.compile(f"{_OPENERS}(?:{_ASSENT})", re.VERBOSE)
_LEANS_BACK = re.compile(f"{_REACTS}|{_OPENERS}(?:{_ASSENT}|{_POINTS_BACK}|{_GIVES_A_DETAIL})", re.VERBOSE)
_HAS_NO_VERB = re.compile(rf"(?!g0){_OPENERS}(?:{_PHRASE})|(?P<name>N[N,t]{{1,3}}{_END}$|N\.$)", re.VERBOSE)
_TOPIC = re.compile("[nv]")
_REQUEST = re.compile(rf"{_OPENERS}(?:q|cu|[nNV][uamT])")


def _class_of(word: str) -> str:
    lowered = word.lower()
    if letter := _CLASS_OF.get(lowered):
        return letter
    return "0" if word[0].isdigit() else "v" if lowered.endswith("ing") else "N" if word[0].isupper() else "n"


@lru_cache(50_000)
def _letters(unspaced: str) -> str:
    return "".join(map(_class_of, _TOKEN.findall(unspaced)))


def _shape(text: str) -> str:
    return "".join(map(_letters, text[:_CHARACTERS_READ].split()))


def reads_as_follow_up(text: str) -> bool:
    """Say whether a message is an assent, points back, is a bare phrase or name, or only gives a detail."""
    shape = _shape(text)
    if _LEANS_BACK.match(shape):
        return True
    phrase = _HAS_NO_VERB.match(shape)
    if phrase is None:
        return False
    found, everyday = WORD.findall(text[:_CHARACTERS_READ]), words("function", "common")
    if phrase["name"]:
        return bool(found) and found[0].lower() not in everyday  # "Play Chopin" is no name
    # Several words of which none is everyday English are taken for another language.
    return shape.count("n") < 2 or any(word.lower() in everyday for word in found if len(word) > 2)


def is_bare_assent(text: str) -> bool:
    """Say whether a message agrees, refuses or thanks, and says nothing more."""
    shape = _shape(text)
    return bool(_IS_ASSENT.match(shape)) and not _TOPIC.search(shape)


def may_have_a_topic(text: str) -> bool:
    """Say whether a message is no assent, and has a word that is not a name, a number or a date."""
    shape = _shape(text)
    return bool(_TOPIC.search(shape)) and not _IS_ASSENT.match(shape)


def is_request(text: str) -> bool:
    """Say whether a message opens as a question or a command does."""
    return bool(_REQUEST.match(_shape(text)))


_OPEN_QUESTION = re.compile(r"\b(?:else|further|(?:any|some)thing more|that (?:be )?all|i (?:help|assist|do))\b")
_CAN_TELL, _CANNOT_TELL = 0.6, 0.15
"""A predictor's scores: about the share of similar messages that got a label."""


def is_fragment(row: Interaction, predictor: ToolPredictor | None = None, got: Collection[str] = ()) -> bool:
    """Return whether the message makes sense only after the turn before it.

    The conversation is looked at first. Then, if the predictor can tell the row's labels (`got`) from its message
    alone, it stands alone. Otherwise its grammar decides. The predictor must not have learnt from fragments, or it
    would take "that one will do" for a booking.
    """
    if row.opens_conversation:
        return is_bare_assent(row.message)
    if row.previous and _asks_for_something(row.previous) and not is_request(row.message):
        return True
    is_follow_up = reads_as_follow_up(row.message)
    if predictor is None or not (is_follow_up or row.previous) or not got or not predictor.reliable.issuperset(got):
        return is_follow_up
    if is_follow_up and not may_have_a_topic(row.message):
        return True
    if not is_follow_up and is_request(row.message):
        return False
    (scores,) = predictor.scores([row.message])
    if is_follow_up:
        return any(scores[predictor.columns[label]] < _CAN_TELL for label in got)
    return bool(scores.max() < _CANNOT_TELL)


def _asks_for_something(turn: Interaction) -> bool:
    """Say whether the agent's reply wants an answer, as "Anything else?" does not."""
    reply = (turn.response or "")[-300:].strip().lower()
    return ("?" in reply or reply.startswith(("please ", "confirm"))) and not _OPEN_QUESTION.search(reply)


class FragmentFilter:
    """The filter that the config asks for: `keep` outranks `drop`, and both outrank `filter`."""

    def __init__(self, project: Project) -> None:
        config = project.config.fragments
        self._keep = [re.compile(pattern, re.IGNORECASE) for pattern in config.keep]
        self._drop = [re.compile(pattern, re.IGNORECASE) for pattern in config.drop]
        self._own: Callable[[Interaction], object] | None = None
        if config.filter == "off":
            self._own = lambda _row: False
        elif config.filter != "builtin":
            self._own = project.function(config.filter, "fragments", "filter")

    def __call__(self, row: Interaction, predictor: ToolPredictor | None = None, got: Collection[str] = ()) -> bool:
        if self._keep and any(pattern.search(row.message) for pattern in self._keep):
            return False
        if self._drop and any(pattern.search(row.message) for pattern in self._drop):
            return True
        return bool(self._own(row)) if self._own else is_fragment(row, predictor, got)
