"""Whether a word from the log may be shown. A router that matches contacts has names for triggers."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from typing import Any

from tracegold.util.values import plain
from tracegold_miner.causes import HIDDEN
from tracegold_miner.rows import FlaggedRow, Interaction, alias_of
from tracegold_miner.sanitise import stand_ins
from tracegold_miner.sanitise.asides import items_of, shown_message, without_asides
from tracegold_miner.sanitise.known_values import known_values
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.spans import Guess
from tracegold_miner.sanitise.vouching import LogEvidence, tokens_in
from tracegold_miner.text.words import folded, is_ordinary, is_plain, is_rare, words

_LONGEST_EXAMPLE = 300
_RANDOM = re.compile(
    r"[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}|(?=\d*[a-f])[\da-f]{16,}"  # a UUID or a trace's id
    r"|(?=(?:[a-z]*+\d++[a-z]){2})[a-z\d]{8,}"  # letters and digits in turn, which no login has
    r"|(?<!\d)20[2-9]\d-?[01]\d-?[0-3]\d(?:[T_-]?\d{6})?(?!\d)",  # when it began
    re.IGNORECASE,
)
_ID_PREFIXES = {"conv", "sess"}


class SafeToShow:
    def __init__(self, sanitiser: Sanitiser, counts_only: bool = False, log: LogEvidence | None = None) -> None:
        """With `counts_only`, `name` and `place` show nothing that the log holds."""
        self._sanitiser, self._counts_only, self._log = sanitiser, counts_only, log

    def name(self, name: str) -> str:
        """Return a tool's or a category's name to show. It is kept as it is unless it holds personal data."""
        if name in self._sanitiser.trusted:
            return name
        is_prose = bool(re.search(r"\s", name))
        found = self._sanitiser.detection.find_all([name], names=is_prose)[name]
        found = [span for span in found if is_prose or type(span) is not Guess]
        return HIDDEN if found or len(name) > 100 or self._counts_only else name

    def place(self, place: str) -> str:
        """Return a row's place to show. Its id is checked, since it may be a phone number or an address."""
        if self._counts_only:  # even a file may be named after a user or a session
            return HIDDEN
        found = self._sanitiser.detection.find_all([place], names=False)[place]
        return f"{place[: found[0].start]}…" if found else place

    def conversation(self, identity: str) -> str:
        """Return what to call a conversation in a `show` command: its id, or an alias if the id may be personal."""
        rest = _RANDOM.sub("x", identity)
        label = {word.lower() for word in re.findall("[A-Za-z][a-z]+|[A-Z]{2,}", rest)} - _ID_PREFIXES
        unknown = {word for word in label if len(word) > 3 and is_rare(word) and not is_plain(word)}
        has_name = unknown - words("products") or label & words("given", "family", "ambiguous")
        has_long_number = re.search(r"(?:\d[_.:-]?){7}", rest)  # a phone number or an account
        is_one_argument = re.fullmatch(r"\w[\w.:-]{0,99}", identity, re.ASCII)
        is_personal = has_name or has_long_number or self._sanitiser.detection.is_denied(identity)
        return identity if is_one_argument and not is_personal else alias_of(identity)

    def examples(self, entries: Sequence[FlaggedRow]) -> list[str | None]:
        """Return each entry's message with stand-ins and no asides, or None where it is long or cannot be made safe."""
        short = [
            len(entry.message) <= _LONGEST_EXAMPLE and shown_message(without_asides(entry)[0]) for entry in entries
        ]
        self._sanitiser.warm(filter(None, short))
        replaced = [
            self._as_in_a_draft(text, entry) if text else None for text, entry in zip(short, entries, strict=True)
        ]
        self._sanitiser.warm(filter(None, replaced))
        return [text and self._sanitiser.replace_until_clean(text) for text in replaced]

    def _as_in_a_draft(self, text: str, entry: FlaggedRow) -> Any:
        """A name that only the answer, a call or the log gives away must go from the example too."""
        turns = entry.conversation.turns if entry.conversation else [entry.row]
        around = [{"conversation": plain(items_of(turn))} for turn in turns[max(0, entry.turn - 1) : entry.turn + 2]]
        return self._sanitiser.for_conversation(turns, self._log).mark(text, around).with_stand_ins()

    def is_public_value(self, column: str, value: str, rows: Sequence[Interaction]) -> bool:
        """Return whether a carried value is impersonal, judging by its wording, its column and its rows."""
        return not self._sanitiser.for_conversation(rows[:20]).mark({column: value}).originals()

    def _shortest_to_check(self, phrase: str, entries: Iterable[FlaggedRow]) -> list[FlaggedRow]:
        is_everyday = all(is_ordinary(folded(word)) for word in phrase.split())
        return [] if is_everyday else sorted(entries, key=lambda entry: (len(entry.message), entry.key))[:1]

    def warm(self, questions: Iterable[tuple[str, Iterable[FlaggedRow]]]) -> None:
        self._sanitiser.warm(
            entry.message for phrase, entries in questions for entry in self._shortest_to_check(phrase, entries)
        )

    def is_public(self, phrase: str, entries: Sequence[FlaggedRow]) -> bool:
        """Return whether a phrase may be shown: its words are everyday ones, or survive sanitising in a message."""
        if any(map(str.isdigit, phrase)) or self._sanitiser.detection.find_all([phrase], names=False)[phrase]:
            return False
        parts = tokens_in(phrase)
        known = tokens_in(" ".join(value for entry in entries for _, value in known_values(entry.row)))
        if any(not is_ordinary(part) for part in parts & (known | words("given", "family"))):
            return all(self._sanitiser.detection.is_allowed(part) or is_ordinary(part) for part in parts)
        for entry in self._shortest_to_check(phrase, entries):
            marked = self._sanitiser.for_conversation([entry.row]).mark(entry.message)
            if phrase not in entry.message.lower() or parts & tokens_in(" ".join(marked.originals())):
                return False
        return True

    @staticmethod
    def is_harmless_part(trigger: str, hosts: Iterable[str]) -> bool:
        """Return whether a few letters from a name are safe to show, because a stand-in has them too."""
        return (
            trigger not in hosts
            and stand_ins.can_hold(trigger)
            and trigger not in words("given", "family")
            and len(trigger) <= 5
        )
