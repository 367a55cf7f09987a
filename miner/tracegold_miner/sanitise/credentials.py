"""Finds secrets: keys by their shape, and passwords and PINs by where they stand in code, a command or a sentence."""

from __future__ import annotations

import re
from collections.abc import Iterator

from tracegold_miner.sanitise.spans import (
    GAP,
    VERB,
    Span,
    has_cue_before,
    is_placeholder,
    is_status_word,
    is_variable,
    pattern_spans,
)
from tracegold_miner.text.words import is_ordinary, words

_BY_SHAPE = re.compile(
    r"(?<![\w-])(?:"
    r"(?:sk|pk|rk)[-_](?=[\w-]{0,60}[\dA-Z])[\w-]{12,}+"
    r"|(?:gh[pousr]_|github_pat_|glpat-|xox[abprs]-|hf_|npm_|pypi-|pylf_|whsec_|shpat_|AIza|ya29\."
    r"|SG\.|AGE-SECRET-KEY-)[\w.-]{16,}+"
    r"|(?:AKIA|ASIA)[A-Z0-9]{16}"
    r"|eyJ[\w-]{8,}+\.[\w-]{4,}+\.[\w-]*+"
    r")"
    # Not possessive: before Python 3.11.5, a possessive group with a lookahead in it ends in the wrong place.
    r"|-----BEGIN [A-Z ]{0,30}PRIVATE KEY[A-Z ]{0,10}-----[^-]*(?:-(?!----)[^-]*)*(?:-----END [A-Z ]{1,50}-----)?"
)
_RANDOM_LOOKING = re.compile(r"(?<![\w+])[A-Za-z0-9+_]{32,}+={0,2}")
_BEARER = re.compile(r"\b(?:Bearer|Basic) (?P<value>(?=[\w.~+/=-]{0,40}[\d=])[\w.~+/=-]{12,}+)")
_DIGITS = r"\d(?:[ -]?\d){2,9}\b"
_PINS = re.compile(
    r"\b(?:(?:pin|otp|cvv|cvc|passcode|(?:security|verification|access|door|gate|alarm|login|2fa|one-time) code)s?"
    r"(?: (?:code|number))?(?: (?:for|on|of) [a-z ]{1,30}?)?|code (?:that )?(?:you|they|i) [a-z ]{1,25}?)"
    rf"(?:{VERB}(?: [a-z]{{2,10}}){{0,2}}| [a-z]{{3,7}} (?:be|from))?{GAP}"  # "is either", "might be"
    rf"(?P<all>{_DIGITS}(?:[,.]? ?(?:or|and|not|to|[,/])(?: [a-z']{{2,8}}){{0,3}} ?\d{{4,8}}\b){{0,3}})",
    re.IGNORECASE,
)


def find_secrets(text: str) -> Iterator[Span]:
    yield from pattern_spans(_BY_SHAPE, text, "secret")
    yield from pattern_spans(_BEARER, text, "secret")
    for found in _RANDOM_LOOKING.finditer(text):
        if all(re.search(kind, found.group()) for kind in ("[a-z]", "[A-Z]", r"\d\D{0,40}\d")):
            yield Span(*found.span(), "secret")
    for found in _PINS.finditer(text):
        yield from (Span(*pin.span(), "secret") for pin in re.compile(_DIGITS).finditer(text, *found.span("all")))
    yield from _in_code(text)
    yield from _in_inserted_rows(text)
    yield from _in_sentences(text)


_NAME = (
    r"(?:pass(?:word|wd|code|phrase)|(?<![a-z])(?:ssh|db|require|store|key)?pass|(?<![a-z])pw|(?-i:(?<=_)PWD|[Pp]wd)"
    r"|(?<=;)pwd|(?:api|access|secret|private|account|licen[cs]e)[ _-]?key|secret|token|(?<=_)auth|psk)"
)
"""How the name of a variable, key or option ends if it holds a secret."""
_QUOTED = r"""\\?(?P<quote>["'`])(?P<quoted>(?:(?!\\?(?P=quote))[^\n]){1,200})\\?(?P=quote)"""
_BARE = r"""(?![-=>|])(?P<bare>(?:[^\s"'`;,&]|[;,&](?=[^\s"'`=]*(?:\s|\Z))(?=\w)){1,200})"""
_VALUE = f"(?:{_QUOTED}|{_BARE})"
_ARGUMENT = r"""(?:"[^"\n]{0,200}"|'[^'\n]{0,200}'|[\w$.]{1,60}), ?"""
_OPTIONS = r"(?: +(?!(?:&&|\|))\S{1,200}){0,20}? +"  # the rest of one command
_PASSWORD_FLAGS = {  # by each tool's manual; elsewhere these letters mean a port, a path or "all"
    "-p": r"mysql\w*|mariadb[\w-]*|7za?|(?:un)?rar",
    "-p ?": r"sshpass|mongo\w*|cqlsh|cypher-shell|useradd|\w+ login",
    "-P ?": r"sqlcmd|bcp|isql|(?:un)?zip|mosquitto_\w+|ipmitool",
    "-a ": r"(?:redis|valkey)-cli",
    "-w ": r"ldap\w+|security",
    "-k ": r"openssl",
    "-[NP] ": r"ssh-keygen",
    "-[cAX] ": r"snmp\w+",
    "(?i:auth) ": r"(?:redis|valkey)-cli",
}
_PLACES = (
    # An assignment, an environment variable, or a part of a connection string.
    rf"""{_NAME}(?:\\?["']\]?)?(?:: ?\w{{1,10}})? {{0,8}}(?::?=|=>|<-) {{0,2}}{_QUOTED}""",
    rf"{_NAME}(?:=| = ){_VALUE}",
    rf"\b(?-i:ENV|ARG|setx?|setenv|SET) \w{{0,40}}{_NAME} (?!(?:to|for|is|as|on)\b){_VALUE}(?= *(?:\Z|[\n;&]))",
    # An option that says what it is, or whose tool does, or that follows the option for a user.
    rf"(?:(?<![\w-])--?[\w-]{{0,30}}?{_NAME}|(?<![\w-])(?:requirepass|masterauth|wifi-sec\.psk)) (?!pass:){_VALUE}",
    rf"-pass\w{{0,3}} pass:{_VALUE}",
    *(rf"(?-i:\b(?:{tools}){_OPTIONS}{flag}){_VALUE}" for flag, tools in _PASSWORD_FLAGS.items()),
    rf"\b(?!mysql|mariadb|ssh|psql|pg_)\w+(?: +-\w \S+){{0,4}} -u \S+ -p (?![\d:]+\b|[./~]){_VALUE}",
    rf"""(?<!\S)(?:-[ua]|--(?:proxy-)?user|--auth)[ =]?["']?[\w.@\\-]{{1,60}}[:%,](?!\d{{1,5}}\b){_BARE}""",
    # A command that takes a user and then a password, or that reads one from a pipe.
    rf"\b(?:htpasswd -\w*b\w* \S+|net user|add_user|change_password|wpa_passphrase) \S+ {_VALUE}",
    rf"""\b(?:echo|printf) (?:-n )?["']?(?:\w+:)?{_BARE}["']? ?\| ?[^\n|]{{0,80}}(?:sudo -S|passwd|password-stdin)""",
    rf"(?:(?:machine \S+\s+login|username|(?<!\S)-u|wifi connect) (?!and|or)\S+\s+password|/user:\S+) {_VALUE}",
    rf"(?:\bConvertTo-SecureString(?: -String)?|\bvault login|(?-i:^AUTH)) {_VALUE}",
    # A clause of SQL.
    rf"\b(?:identified(?: with \w+)? by(?: password)?|password(?: for \S+ =)?|= ?password\() ?N?{_QUOTED}",
    rf"\buser \S+ identified by {_BARE}",
    # A login before a host, and a header.
    r"(?:(?<![\w:/.-])(?!mailto|sips?:)\w{1,40}:|\b(?:sqlplus|connect|expdp|impdp) \w+/)"
    r"(?P<bare>(?!//)[^\s@\"']{3,100})@(?!sha\d)[\w(/]",
    rf"\b(?:authorization: ?\w+ |x-[\w-]{{0,30}}{_NAME}: ?){_BARE}",
    # A call's argument: after the name of a secret, after a user, or after a host and a user.
    rf"""\w\(["'][\w.-]{{0,40}}{_NAME}["'], ?{_QUOTED}""",
    rf"(?:(?:set|with|check|hash|verify|\.)_?password|\bauth)\((?:\w+, ?)?{_QUOTED}\)",
    rf"(?:login|auth(?:enticate|entication)?|credentials?|signin)(?: ?= ?)?\({_ARGUMENT}{_QUOTED}",
    rf"(?:connect(?:ion)?|mysqli|pdo|ftp)\((?:{_ARGUMENT}){{2}}{_QUOTED}",
)
_IN_CODE = [re.compile(place, re.IGNORECASE) for place in _PLACES]


def _in_code(text: str) -> Iterator[Span]:
    """Yield whatever stands in a password's place, even a dictionary word, unless it only refers to a password."""
    for pattern in _IN_CODE:
        for found in pattern.finditer(text):
            group = "quoted" if found.groupdict().get("quoted") else "bare"
            value = found[group] if group == "quoted" else found[group].rstrip(".)]}")
            is_prose = group == "bare" and value.lower() in words("function") | {"flag", "option"}
            if len(value) > 2 and not (is_prose or _is_mention(found, group)):
                yield Span(found.start(group), found.start(group) + len(value), "secret")


_INSERT = re.compile(r"\binto [^\s(]{1,80} ?\(([^()]{1,1000})\)\s*values\s*", re.IGNORECASE)
_SQL_VALUE = re.compile(r"""\s*(?:N?['"](?P<text>(?:[^'"]|''){0,500})['"]|[^,()]{0,80}(?:\([^()]{0,200}\))?)\s*[,)]""")


def _in_inserted_rows(text: str) -> Iterator[Span]:
    """Yield the values that an SQL `INSERT` gives to a secret's column."""
    for insert in _INSERT.finditer(text):
        at = insert.end()
        while row := re.compile(r"[\s,]*\(").match(text, at):
            at = row.end()
            for column in insert[1].split(","):
                if not (value := _SQL_VALUE.match(text, at)):
                    break
                at = value.end()
                if value["text"] and re.search(rf"(?i){_NAME}\W*$", column) and not is_placeholder(value["text"]):
                    yield Span(*value.span("text"), "secret")


def _is_mention(found: re.Match[str], group: str) -> bool:
    """Return whether a value only refers to a secret. A bare word is a name in code, but not in a shell."""
    is_code = found[group][-1] in ",)" or found.string.startswith((",", ";"), found.end()) or " = " in found.group()
    return is_placeholder(found[group]) or (group == "bare" and is_code and is_variable(found[group]))


_CUED = re.compile(
    rf"(?P<cue>{_NAME})(?P<link>[\"']?(?:(?: (?:for|on|of) [\w .]{{1,30}}?)?(?:{VERB}{GAP}| ?[:=] ?)|{GAP}))"
    r"(?:[\"'“](?P<quoted>[^\s\"'”][^\"'”\n]{2,200})[\"'”]|(?P<bare>[^\s\"'’]{3,}+))",
    re.IGNORECASE,
)
_SETTING = re.compile(r"\b(?:(?:re)?set|changed?|updated?)\b", re.IGNORECASE)


def _in_sentences(text: str) -> Iterator[Span]:
    for found in _CUED.finditer(text):
        group = "quoted" if found["quoted"] else "bare"
        value = found["quoted"] or found["bare"].rstrip(".,;:?)}")
        if len(value) > 2 and not _is_mention(found, group) and (found["quoted"] or _is_the_value(value, found)):
            yield Span(found.start(group), found.start(group) + len(value), "secret")


def _is_the_value(value: str, found: re.Match[str]) -> bool:
    """Return whether what follows a cue is the secret: yes for "is chocolate", no for "is wrong" or "reset"."""
    cue, link, word = found["cue"].lower(), found["link"].strip(" \t\"'").lower(), value.rstrip("!").lower()
    if (cue == "pass" and link not in (":", "=")) or link == "-" == found["link"] or word.startswith("-"):
        return False  # "pass 3 values", "--password-file=x", "--password --verbose"
    if not word.replace("-", "").isalpha():
        return True
    is_given = link.endswith(("is", "was", "be", "now", "s", ":", "=")) and (cue, link) != ("secret", "is")
    is_set = link.endswith("to") and has_cue_before(_SETTING, found.string, found.start(), 25)
    following = found.string[found.end() : found.end() + 1]
    if not (is_given or is_set) or is_status_word(word) or word in words("function") or following in ("'", "’"):
        return False
    return not is_ordinary(word) or (cue.startswith("pass") and not following.strip(".,!"))
