"""The English wording of a message that only makes sense after the turn before it."""

from __future__ import annotations

import re

from tracegold_miner.language.vocabulary import words


def either(lines: str) -> str:
    """A pattern that matches what any one of these lines matches."""
    return f"(?:{'|'.join(line.strip() for line in lines.strip().splitlines())})"


_ASSENT = either(r"""
    y(?:es+|ea+h?|ep+|up|a|ah)|correct|exactly|absolutely|definitely|indeed|agreed|confirmed|approved|of course
    no+(?! (?:one|body)\b| [a-z]+ (?:in|at|on|came|has|have|was|is)\b)|nope|nah
    not (?:really|quite|now|yet|that|exactly|bad|right|at|for|today|just)|never ?mind
    thanks|thank you|thx|cheers|much appreciated|go ahead|got it|confirm(?=\W*$)
    sounds?|seems?|looks|works for me|all (?:good|correct|right)
    i (?:agree|confirm|guess|suppose)|i see(?=\W*$|[,.!])|i'm not sure|i don't (?:know|mind|care|think)(?=[.,!]| so| i )
    please do(?=\W*$|[,.!]| (?:it|that|so))|do (?:it|that|so)
    you(?:'re| are| got| have)|everything (?:is|seems|looks|sounds)
""")
_REACTION = either(r"""
    sure|great|perfect|cool|nice|fine|awesome|excellent|wonderful|fantastic|lovely|interesting|very (?:good|well|nice)
    alright|actually|hmm+|oh|ah|um+|well|sorry|wait|oops
    good(?! (?:morning|afternoon|evening|night|day))|right(?! now)|ok(?:ay)?(?!,? (?:google|alexa|siri))
""")
_CARRIES_ON = either(r"""
    and|but|or|also|then|instead|maybe|perhaps|likely|probably|preferably|either|only|both|neither|same|now,
    (?:now|please also|please try)(?= (?:check|find|can|what|look|search|show|tell|it|that|i want))
    (?:what|how) about|what else|(?:any|some)thing (?:else|in|on|around|near|with|for|like|by)
    that(?:'s|s|'d|'ll)?|these|those|they(?:'re)?|this (?:is|one|sounds|seems|works|will|would)
    it(?:'s|s)? (?:(?:is|will|would|should|has|needs|must) )?(?:be|sounds|seems|works|fine|good|great|ok|okay)
    it(?:'s|s| is) (?:for|on|at|in|from)
    (?:the )?(?:first|second|third|last|other|latter|former) (?:one|option)
    (?:make|try|change|move|put|book|do|get|reserve|send|cancel|add|delete) (?:it|that|them|those)(?! (?:\w+er|to my))
    (?:please )?(?:look|search|try|check|find) (?:in|around|near|at|within)
    let'?s (?:try|do|go with|make it|say|choose|check)|try|(?:will|should) be
    i(?:'d| would)? (?:prefer|rather)|i(?:'ll| will) (?:take|go with)
""")
_OPENER = re.compile(rf"(?:{_ASSENT}|{_REACTION}|{_CARRIES_ON})(?![\w'-])")
_BARE_ASSENT = re.compile(rf"(?:(?:{_ASSENT}|{_REACTION}|please|you|good)\b\W*){{1,6}}")

# Anywhere in the first sentence: a word that stands for something said earlier, or that adds to it.
_POINTING_BACK = either(r"""
    (?:any|some)(?:thing|where|one) (?:else|different)|more options|what else
    (?:any|some) others?|(?<!order )(?<!send me )(?<!open )another|alternatives?|keep looking
    another (?:one|option)|other (?:ones?|options?|suggestions?)|(?:that|this|the same|the other|a different) one|ones
    instead(?! of)|(?:i|i'd|would) also|(?:also|too|as well|then|though)(?=\W*$)|(?:look|try|search) again
    (?:want|wanted|need|like|get|find|prefer) (?:it|one) (?:in|on|at|for|from|to be|near|around|by|that|with)
    (?:find|want|need|like|have|for|get|show|suggest)(?: me)? (?:others?|more(?= on| like|\W*$)|one (?:in|near))
    (?:any|some)(?:thing|one) (?:in|around|near|with|from|starring|cheaper|closer|for \w+ people)
    pick (?:it|them|one) up|their (?:phone|address|number|rating)|do they|(?:those|them)(?=\W*$)|those \w+\W*$
    (?:would|will|may|might) (?:be|do|work)(?: \w+ly| just)? (?:nice|great|good|fine|cool|better|perfect|best)(?! if)
    (?:sounds|seems|works|is) (?:good|great|fine|perfect|interesting|for me)
    pick(?:ing)? (?:up the|the \w+ up)|(?:i'm|i am|i) actually
    return(?:s|ing)? (?:date|on|next)|(?:departing|depart|leaving|leave) (?:from|on the|on next)
""")
_POINTS_BACK = re.compile(rf"\W{_POINTING_BACK}\b")  # a class at the start lets the search skip to the next word
_STARTING_BACK = either(r"""
    (?:who|where|how \w+) (?:\w+ ){1,2}(?:it|they)(?=\W*$)
    (?:my|the) (?:\w+ ){1,2}(?:should|will|must|needs to) (?:be|go|leave|start)
    (?:my |the )?(?:\w+ )?(?:city|date|time|destination|location) is
    (?:i'm|i am|we're|we are) (?:in|at|near) [\w ]{2,20}\W*$|i(?: wanted| meant| was thinking|'d go for)
""")
_STARTS_BACK = re.compile(rf"{_STARTING_BACK}\b")

# A statement of where, when or what kind, with nothing asked for: the answer to a question.
_GOING = either(r"""
    leav(?:e|ing)|depart(?:ing)?|return(?:ing)?|com(?:e|ing) back|arriv(?:e|ing)|head(?:ed|ing)
    start(?:ing)? (?:from|on)
    tak(?:e|ing) off|get(?:ting)? back on|coming from|going on the|be (?:on|there)
    fly(?:ing)? (?:to|from|out|on|with)|travel(?:l?ing)? (?:to|from|on)|check(?:ing)? (?:in|out) on
    go(?:ing)? (?:to|from|on)(?! (?:the|an?|my|next|sleep|bed|be|play)\b)|stay(?:ing)? (?:in|until|for)
""")
_INTENDS = r"(?:i|we)(?:'m|'re| am| are|'ll| will|'d| would)?(?: be| (?:like|want|need|plan|planning|wish|have) to)* "
_DETAIL = re.compile(
    either(rf"""
    (?:{_INTENDS})?{_GOING}\b|i(?:'m| am) (?:into|fond of|a fan of)\b
    i (?:\w+ly |always )?(?:like|love|enjoy)(?! (?:to|this|that|the|it)\b)\b
    (?:there (?:are|will be)|we are) (?:\d|two|three|four|five)
    """)
)
# A place or a day is all that is new in it: it narrows a search that is under way. These need the capitals.
_NARROWING = either(r"""
    (?:around|inside) [A-Z]|(?:flights|trains|buses) (?:from|out of|leaving) [A-Z]\w+(?: [A-Z]\w+)?\W*$
    (?:until|till) (?:the|next)\b|(?:in|on|from) [A-Z]\w+(?:,? [A-Z]\w+)?,? please\W*$
""")
_NARROWS = re.compile(rf"\W{_NARROWING}")
_STARTS_NARROW = re.compile(
    either(r"""
    (?:[Pp]lease )?[Ll]ook for|I(?:'ll| will)\b|[Pp]ick(?: it)? up (?:on|at)
    [A-Z]\w+(?: [A-Z]\w+)? to [A-Z]\w+(?: [A-Z]\w+)?$|The [A-Z]\w+ (?:[A-Z]\w+ )?\w+(?: please)?$
    (?:[Pp]lease )?[Cc]heck (?:the city of )?(?:[A-Z]\w+ ?){1,3}$|(?:[Oo]n|[Ff]rom) [\w ]{3,30}(?:, please|\?)
    """)
)
# A complaint or a how-to question says what it is about, however it opens.
_OWN_MATTER = re.compile(
    either(r"""
    \bhow (?:do|can) i (?!\w+ (?:it|that|them|there)\b)|\b(?:charged|billed|overcharged) (?:me|us|twice)\b
    \bmy (?:\w+ ){1,3}(?:got|hasn't|haven't|isn't|is not|won't|doesn't|didn't|never|(?:was|is|has been) \w+e[dn])\b
    \b(?!it |that )\w+ (?:(?:has|have|was|is|keeps) )?(?:failed|declined|crashed|broken|missing|not working)\b
    """)
)
_AND_A_REQUEST = re.compile(r"\b(?:need|help me|can you|could you)(?: to)? (?:find|book|get|search)\b")

# A bare phrase, such as "on the 5th" or "San Diego, please", unless it asks for something or names a topic.
_SLOT = re.compile(
    either(r"""
    (?:from|to|in|on|at|for|around|about|until|till|by|just|the|an?|some|something|somewhere)\b
    (?:next|this) (?:week|month|\w{3,6}day)|(?:today|tomorrow|tonight|\w{3,6}day)\b(?!')
    (?:january|february|march|april|june|july|august|september|october|november|december)\b
    \d\d?(?:st|nd|rd|th|:\d\d| ?[ap]\.?m| of)|(?:\d|two|three|four|five) [a-z]+s\b
    """)
)
_BARE_CHOICE = re.compile(
    either(r"""
    (?!.*\b(?:on|off|up|down|the)\b)(?:i'd like |i want )?[\w-]+(?: [\w-]+){0,2},? please!?
    i(?:'d| would) like [\w-]+
    """)
)
_PROPER_NAME = re.compile(r"[A-Z](?:[a-z]+|[A-Z]{1,2})(?:,? [A-Z](?:[a-z]+|[A-Z]{1,2})){0,2}(?:,? please)?!?|\d{1,4}")
_ASKING = either(r"""
    what|whats|when|where|who|how|which|why|is there|are there|can|could|tell|show|give|find|search|look|get|help
    want|need|set|play|turn|switch|put|make|add|remind|wake|book|order|send|call|open|start|stop|check|read|list
    delete|remove|cancel|create|schedule
""")
_REQUEST = re.compile(rf"\?|\b{_ASKING}\b")
_TOPIC = re.compile(
    r"\b(?:weather|forecast|news|traffic|alarm|event|meeting|calendar|email|time|price|rate"
    r"|recipe|light|volume|radio)s?\b"
)
_SENTENCE_END = re.compile(r"[.?!] ")


def is_bare_assent(text: str) -> bool:
    return bool(_BARE_ASSENT.fullmatch(text[:80].strip().lower()))


def is_follow_up(text: str) -> bool:
    text = text[:300].strip(" \t\n\"'.-").replace("’", "'")
    return _reads_as_follow_up(text) and not _OWN_MATTER.search(text.lower())


def _reads_as_follow_up(text: str) -> bool:
    lowered, sentence = text.lower(), _SENTENCE_END.split(text, 1)[0]
    if not any(map(str.isalnum, lowered)) or _OPENER.match(lowered):
        return True
    if _STARTS_BACK.match(sentence.lower()) or _POINTS_BACK.search(f" {sentence.lower()}"):
        return True
    narrows = _DETAIL.match(lowered) or _STARTS_NARROW.match(sentence) or _NARROWS.search(f" {sentence}")
    if narrows and not _AND_A_REQUEST.search(lowered):
        return True
    if slot := _SLOT.match(lowered):
        has_topic = _TOPIC.search(lowered) and slot.group() not in ("in", "around")
        return not has_topic and not _REQUEST.search(lowered, slot.end())
    is_bare = len(text) < 40 and (_BARE_CHOICE.fullmatch(lowered) or _is_proper_name(text))
    return bool(is_bare) and not _REQUEST.search(lowered) and not _TOPIC.search(lowered)


def _is_proper_name(text: str) -> bool:
    """Capitalised words that do not start with an everyday one, as a short command does."""
    if not _PROPER_NAME.fullmatch(text):
        return False
    return text.startswith("New ") or text.split()[0].strip(",!").lower() not in words("function", "common")
