"""Telling a message that stands alone from one that only makes sense after the turn before it."""

from __future__ import annotations

import re
from collections.abc import Callable

from tracegold.project import Project
from tracegold_miner.interaction import Interaction
from tracegold_miner.vocabulary import words

_ASSENT = (
    r"y(?:es+|ea+h?|ep+|up|a|ah)|no+(?:pe)?|nah|not (?:really|quite|now|yet|that|exactly)|correct"
    r"|exactly|absolutely|definitely|indeed"
    r"|confirm(?=\W*$)|confirmed|approved|i see(?=\W*$|[,.!])|not bad|i'm not sure|i don't (?:know|mind|care"
    r"|think)(?=[.,!]| so| i )|thanks|thank you|thx|cheers|never ?mind|go ahead|sounds?|seems?|looks (?:good"
    r"|great|fine|right)|works for me|got it"
    r"|agreed|i (?:agree|confirm|guess|suppose)|of course|please do(?=\W*$|[,.!]| (?:it|that|so))|do (?:it|that"
    r"|so)|you(?:'re| are| got| have)|all (?:good|correct|right)|everything (?:is|seems|looks|sounds)"
)
_REACTION = (
    r"sure|great|perfect|cool|nice|fine|awesome|excellent|wonderful|fantastic|lovely|alright|actually|hmm+|oh|ah|um+|well|sorry|wait|oops"
    r"|good(?! (?:morning|afternoon|evening|night|day))|very (?:good|well|nice)|right(?! now)|interesting"
    r"|ok(?:ay)?(?!,? (?:google|alexa|siri))"
)
_CONTINUES = (
    r"and|but|or|also|then|instead|maybe|perhaps|preferably|either|only|both|neither|same|(?:what|how) about|what else"
    r"|now,|(?:now|please also|please try)(?= (?:check|find|can|what|look|search|show|tell|it|that))|these"
    r"|that(?:'s|s|'d|'ll)?|those|they|it(?:'s|s)? (?:is |will |would |should |has |needs |must )?(?:be|sounds"
    r"|seems|works|fine|good|great|ok|okay|for|on|at|in|from)"
    r"|this (?:is|one|sounds|seems|works|will|would)|(?:the )?(?:first|second|third|last"
    r"|other|latter|former) (?:one|option)"
    r"|(?:make|try|change|move|put|book|do|get|reserve|send|cancel|add|delete) (?:it|that|them"
    r"|those)\b(?! (?:\w+er|rain|to my))|(?:any|some)thing (?:else|in|on|around|near|with|for|like|by)"
    r"|(?:please )?(?:look|search|try|check) (?:in|around|near|at|within)|let'?s (?:try|do|go with|make it|say)"
    r"|try|i(?:'d| would)? prefer|i(?:'ll| will) (?:take|go with)"
)
_OPENER = re.compile(rf"(?:{_ASSENT}|{_REACTION}|{_CONTINUES})(?![\w'-])")
_BARE_ASSENT = re.compile(rf"(?:(?:{_ASSENT}|{_REACTION}|please|you|good)\b\W*){{1,6}}")
_POINTS_BACK = re.compile(
    r"\b(?:(?:any|some)(?:thing|where|one) else|what else|(?:any|some|an) ?others?|another (?:one|option)"
    r"|other (?:ones?|options?|suggestions?)|instead(?! of)"
    r"|(?:that|this|the same|the other|a different) one|(?:want|wanted|need|like|get|find|prefer) (?:it"
    r"|one) (?:in|on|at|for|from|to be|near|around|by|that|with)"
    r"|pick (?:it|them|one) up|their (?:phone|address|number|rating)|do they|is it (?:furnished|available)"
    r"|(?:find|want|need|like|have|for|get|show|suggest)(?: me)? (?:(?:any|some)(?:thing|one) (?:in|to [a-z]+\W*$"
    r"|on|around|near|with|from|by|starring|cheaper|closer)|others?|more(?= on| like|\W*$)|one (?:in|near))"
    r"|keep looking|(?:i'm|i am|i) actually|(?:those|them)(?=\W*$)|those \w+\W*$|^(?:who|where"
    r"|how \w+) (?:\w+ ){1,2}(?:it|they)(?=\W*$)"
    r"|(?:would|will|may|might) (?:be|do|work)(?: (?:just|really|even))? (?:nice|great|good|fine|cool|better"
    r"|perfect|best|ideal)(?! if)|(?:sounds|works|is) (?:good|great|fine|for me)|alternatives?|ones"
    r"|^(?:my|the) (?:\w+ ){1,2}(?:should|will|must|needs to) (?:be|go|leave|start)|^(?:i'm|i am|we're"
    r"|we are) (?:in|at|near) [\w ]{2,20}\W*$"
    r"|return(?:ing)? (?:date|on|next)|(?:departing|depart|leaving|leave) (?:from|on the|on next)"
    r"|^i (?:wanted|meant|was thinking|'d go for))\b"
)
# A statement of where or when, with nothing asked for: the answer to a question.
_DETAIL = re.compile(
    r"(?:(?:i|we)(?:'m|'re| am| are|'ll| will|'d| would)?(?: (?:be|like to|want to|need to|plan to|wish to"
    r"|have to|will be|am going to|planning to))* )?"
    r"(?:leav(?:e|ing)|depart(?:ing)?|return(?:ing)?|com(?:e|ing) back|arriv(?:e|ing)|head(?:ed|ing)"
    r"|start(?:ing)? (?:from|on)|fly(?:ing)? (?:to|from|out|on)"
    r"|travel(?:l?ing)? (?:to|from|on)|go(?:ing)? (?:to|from|on)(?! (?:the|an?|my|next|sleep|bed|be|play)\b)"
    r"|check(?:ing)? (?:in|out) on|stay(?:ing)? (?:in|until|for))\b"
    r"|i (?:really )?(?:like|love|enjoy)(?! (?:to|this|that|the|it)\b)\b|(?:there (?:are|will be)"
    r"|we are) (?:\d|two|three|four|five)"
)
_SLOT = re.compile(
    r"(?:from|to|in|on|at|for|around|about|until|till|by|just|the|an?|some|something|somewhere)\b|(?:next"
    r"|this) (?:week|month|\w{3,6}day)|\d\d?(?:st|nd|rd|th|:\d\d| ?[ap]\.?m| of)"
    r"|(?:today|tomorrow|tonight|(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|june|july|august|september|october|november|december)\b(?!')"
)
_REQUEST = re.compile(
    r"\?|\b(?:what|whats|when|where|who|how|which|why|is there|are there|can|could|tell|show|give"
    r"|find|search|look|get|help|want|need"
    r"|set|play|turn|switch|put|make|add|remind|wake|book|order|send|call|open|start|stop|check|read|list|delete|remove|cancel|create|schedule)\b"
)
_TOPIC = re.compile(
    r"\b(?:weather|forecast|news|traffic|alarms?|events?|meetings?|calendar|emails?|time|price|rate|recipe|lights?|volume|radio)\b"
)
_BARE_CHOICE = re.compile(
    r"(?!.*\b(?:on|off|up|down|the)\b)(?:i'd like "
    r"|i want )?[\w-]+(?: [\w-]+){0,2},? please!?|i(?:'d| would) like [\w-]+"
)
_SENTENCE_END = re.compile(r"[.?!] ")
_AND_A_REQUEST = re.compile(r"\b(?:need|help me|can you|could you)(?: to)? (?:find|book|get|search)\b")
# A place or a day is all that is new in it: the message narrows a search that is under way.
_NARROWS = re.compile(
    r"\b(?:around|inside) [A-Z]|\b(?:flights|trains|buses) (?:from|out of|leaving) [A-Z]\w+(?: [A-Z]\w+)?\W*$"
    r"|^(?:[Pp]lease )?[Ll]ook for|^I(?:'ll| will) |\b(?:until|till) (?:the|next) |^[Pp]ick(?: it)? up (?:on|at)"
)
_PROPER_NAME = re.compile(
    r"(?:[A-Z][a-z]+|[A-Z]{2,3})(?:,? (?:[A-Z][a-z]+|[A-Z]{2,3})){0,2}(?:,? please)?[.!]?|\d{1,4}\.?"
)
_QUESTION_WITH_NO_TOPIC = re.compile(
    r"\b(?:(?:any|some)thing (?:else|more|further)|what else|else|further|more help"
    r"|that (?:be )?all|can i (?:help|do))\b"
)
_NEW_REQUEST = re.compile(
    r"(?:\w+, )?(?:please )?(?:what|whats|when|where|who|how|can you|could you|tell me|show me|find|help me|set"
    r"|play|turn|remind|wake|send|add|book me|i (?:also|now) )"
)


def is_follow_up(text: str) -> bool:
    """From the words alone."""
    text = text[:300].strip(" \t\n\"'.-")
    lowered = text.lower().replace("’", "'")
    if (
        not any(map(str.isalnum, lowered))
        or _OPENER.match(lowered)
        or _POINTS_BACK.search(_SENTENCE_END.split(lowered, 1)[0])
    ):
        return True
    if (_DETAIL.match(lowered) or _NARROWS.search(_SENTENCE_END.split(text, 1)[0])) and not _AND_A_REQUEST.search(
        lowered
    ):
        return True
    if found := _SLOT.match(lowered):
        return not _REQUEST.search(lowered, found.end()) and (
            found.group() in ("in", "around") or not _TOPIC.search(lowered)
        )
    is_bare = len(text) < 40 and (
        _BARE_CHOICE.fullmatch(lowered) or (_PROPER_NAME.fullmatch(text) and not _is_command(lowered))
    )
    return bool(is_bare) and not _REQUEST.search(lowered) and not _TOPIC.search(lowered)


def _is_command(lowered: str) -> bool:
    return lowered.split()[0].strip(",") in words("function", "common") and not lowered.startswith("new ")


def is_fragment(row: Interaction) -> bool:
    """The first turn of a conversation stands alone, and the answer to the agent's question does not."""
    if row.opens_conversation:
        return bool(_BARE_ASSENT.fullmatch(row.message[:80].strip().lower()))
    if is_follow_up(row.message):
        return True
    asked = (row.previous.response or "")[-300:].strip().lower() if row.previous else ""
    was_asked = "?" in asked or asked.startswith(("please confirm", "please tell", "confirm"))
    return was_asked and not _QUESTION_WITH_NO_TOPIC.search(asked) and not _NEW_REQUEST.match(row.message[:80].lower())


def fragment_filter(project: Project) -> Callable[[Interaction], bool]:
    """The filter that the config asks for: `keep` outranks `drop`, and both outrank `filter`."""
    config = project.config.fragments
    builtin = {"builtin": is_fragment, "off": lambda _row: False}
    decide = builtin.get(config.filter) or project.function(config.filter, "fragments", "filter")
    keep, drop = ([re.compile(pattern, re.IGNORECASE) for pattern in each] for each in (config.keep, config.drop))

    def tuned(row: Interaction) -> bool:
        if any(pattern.search(row.message) for pattern in keep):
            return False
        return any(pattern.search(row.message) for pattern in drop) or bool(decide(row))

    return tuned if keep or drop else decide
