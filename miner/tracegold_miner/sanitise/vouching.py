"""What shows a word or a value to be nobody's own: the dictionary, the app, the project, or many users of the log."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from tracegold.agent.trajectory import Step
from tracegold.services import git
from tracegold.util.values import as_text, decoded, key_of, leaves
from tracegold_miner.rows import AgentSetup
from tracegold_miner.sanitise.by_key import snake_case
from tracegold_miner.text.words import WORD, folded, is_ordinary, is_word, words
from tracegold_miner.text.words import is_plain as is_no_name

MANY_USERS, ENOUGH_PEOPLE = 5, 100
_TOKEN = re.compile(r"[^\W_]+")
_ABBREVIATION = re.compile("[A-Z]{1,3}|[a-z]{1,2}")
_SOURCE_CODE = (".py", ".js", ".ts", ".tsx", ".go", ".rs", ".java", ".rb", ".sh", ".toml")
_MOST_FILES = 2000


def tokens_in(text: str) -> frozenset[str]:
    return frozenset(_TOKEN.findall(folded(text)))


def has_name(text: str) -> bool:
    """Return whether any word of a text is on the lists of names."""
    return not tokens_in(text).isdisjoint(words("given", "family"))


def is_identifier(word: str) -> bool:
    """Return whether a word is written as `parseConfig` or `ByteStream` is, and holds no name."""
    parts = snake_case(word).split("_")
    is_code = (
        word[0].islower() or sum(len(part) > 2 and (is_word(part) or part in words("products")) for part in parts) > 1
    )
    return len(parts) > 1 and is_code and word.isalpha() and not has_name(" ".join(parts))


def is_plain(text: str) -> bool:
    """Return whether a short text has only dictionary words and abbreviations, and does not read as a name."""
    found = [word for word in WORD.findall(text) if not _ABBREVIATION.fullmatch(word)]
    could_be_names = [word for word in found if word.istitle() and word.lower() in words("ambiguous")]
    return len(could_be_names) < 2 and all(_is_plain_word(word) for word in found)


def _is_plain_word(word: str) -> bool:
    if word.istitle() and not is_no_name(folded(word)):  # dictionaries hold names too
        return False
    # Two words run together count, as in "hardshell", but only in lower case, since many surnames are made so.
    halves = ((word[:at], word[at:]) for at in range(4, len(word) - 3) if word.islower())
    return not has_name(word) and (is_word(word) or any(is_word(one) and is_word(other) for one, other in halves))


class FieldValue(NamedTuple):
    key: str
    text: str
    is_argument: bool


def field_values(steps: Iterable[Step]) -> Iterator[FieldValue]:
    """Yield the strings and whole numbers in the calls' arguments and results, apart from long texts."""
    for step in steps:
        for part in (step.arguments, step.result):
            for path, value in leaves(decoded(part)):
                if type(value) in (str, int) and 2 < len(text := str(value)) < 200:
                    yield FieldValue(key_of(path), text, part is step.arguments)


class SampledRow(NamedTuple):
    user: str | None
    conversation: str
    text: str
    fields: Sequence[FieldValue]
    prompt_terms: Iterable[str] = ()


class LogEvidence:
    """Counts who has each word, and each value of a field, in a fair sample of the log's rows.

    Only named users can vouch for something, since without user ids one person may have written every row.
    """

    def __init__(self, rows: Iterable[SampledRow] = ()) -> None:
        self._users: dict[str, set[str]] = defaultdict(set)
        self._people: dict[str, set[str]] = defaultdict(set)
        self._fields: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
        self._holds_names: dict[str, bool] = {}
        everyone = set()
        for user, conversation, text, fields, terms in rows:
            everyone.add(user or conversation)
            named = [user] if user else []
            for token in tokens_in(" ".join([text, *terms, *(field.text for field in fields)])):
                self._people[token].add(user or conversation)
                self._users[token].update(named)
            for field in fields:
                self._fields[field.key][folded(field.text)].update(named)
        self.is_enough = len(everyone) >= ENOUGH_PEOPLE
        """With fewer people, most ordinary words have only one."""

    def is_common(self, value: str) -> bool:
        """Return whether many users all wrote every part of a value. Many may share a name, which is personal still."""
        parts = [self._users.get(token, set()) for token in tokens_in(value)]
        return bool(parts) and len(set.intersection(*parts)) >= MANY_USERS and not has_name(value)

    def is_rare(self, token: str) -> bool:
        """Return whether at most one person in the sample has this word or code."""
        return len(self._people.get(folded(token), ())) <= 1

    def is_one_persons(self, value: str) -> bool:
        """Return whether the log is large enough to tell, and at most one person has some part of the value."""
        return self.is_enough and any(map(self.is_rare, tokens_in(value)))

    def holds_names(self, key: str) -> bool:
        """Return whether a field has many different values, and a good part of them are names."""
        if key not in self._holds_names:
            values = self._fields.get(key, {})
            names = [value for value in values if has_name(value) and value.count(" ") < 2]
            self._holds_names[key] = len(names) >= MANY_USERS and len(names) * 3 >= len(values)
        return self._holds_names[key]

    def is_shared(self, field: FieldValue) -> bool:
        """Return whether many users have this value in this field, and it is no name."""
        users = self._fields.get(field.key, {}).get(folded(field.text), ())
        return len(users) >= MANY_USERS and not has_name(field.text) and not self.holds_names(field.key)


def schema_values(setup: AgentSetup) -> set[str]:
    """Return the tools' names, and the values that their schemas list."""
    listed = (value for path, value in leaves(setup.tools) if key_of(path) in ("enum", "const"))
    return {*(tool["name"] for tool in setup.tools), *map(str, listed)}


def setup_words(setup: AgentSetup) -> set[str]:
    """Return the words of the tools' definitions and of the system prompt.

    An app may paste its customer's details into the prompt, so only plain words in lower case or capitals count there.
    """
    prompt = {word for word in WORD.findall(setup.instructions or "") if not word.istitle()}
    return {*WORD.findall(folded(as_text(list(setup.tools)))), *(folded(word) for word in prompt if is_plain(word))}


@lru_cache(maxsize=64)
def prompt_terms(instructions: str) -> frozenset[str]:
    """Return the names and codes in a system prompt. They may be the app's, or those of the customer that it serves."""
    return frozenset(token for token in _TOKEN.findall(instructions) if not is_ordinary(folded(token)))


def project_words(root: Path) -> set[str]:
    """Return the words of the source code that git tracks, as written. A case adds nothing to git by holding one."""
    found: set[str] = set()
    for name in [name for name in git.tracked(root, ".") if name.endswith(_SOURCE_CODE)][:_MOST_FILES]:
        with suppress(OSError), (root / name).open(encoding="utf-8", errors="replace") as file:
            found.update(_TOKEN.findall(file.read(100_000)))
    return found
