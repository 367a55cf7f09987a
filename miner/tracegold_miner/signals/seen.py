"""What an agent had been told and shown at some point of a conversation, and which writes that rules out."""

from __future__ import annotations

import re
from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from typing import Any

from tracegold.agent import claims
from tracegold.agent.trajectory import Step
from tracegold.agent.wording import stems, writes_by_name
from tracegold.agent.writes import ids_in
from tracegold.util.values import as_text, key_of, leaves, squashed
from tracegold_miner.rows import Conversation, Interaction
from tracegold_miner.text.words import content_words

RECENT = 50
"""How many of the latest results are searched for a record. It keeps a very long conversation quick."""
_DENIED = re.compile(r"\b(?:non|not)[- ](\w+)")
QUANTITY = re.compile(r"enough|insufficient|exceed|add up|too (?:many|much|high|low|large)|(?:more|less) than")
_STATE = re.compile(r"\D{1,30}")
_DIGITS_OR_EMAIL = re.compile(r"(?=.*[\d@])\S{6,80}")
_SEVERAL = re.compile(r"\b(?:and|also|all|any|both|each|every\w*|them|these|those|two|three)\b", re.IGNORECASE)
_JOINED_WORDS = re.compile(r"[^\W\d_]+(?:[_-][^\W\d_]+)+")


def fields_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Yield each scalar in a value, with the nearest key above it."""
    for path, leaf in leaves(value):
        yield key_of(path), leaf


class Seen:
    """Give it each turn and each call in order. Results become text only when a write asks about them."""

    def __init__(self, conversation: Conversation) -> None:
        self.results: list[Step] = []
        """The calls that worked."""
        self._said: list[str] = []
        self._texts: dict[int, str] = {}
        self._given: list[Any] = [conversation.setup.instructions]
        self._known: set[str] = set()
        self.records: dict[str, dict[str, Any]] = {}
        """For an id, the one record that a call fetched with it."""
        self._asked_by: dict[str, deque[str]] = defaultdict(lambda: deque(maxlen=RECENT))
        """For an argument, the latest values that calls gave it."""
        self._has_gaps = conversation.turns[0].previous is not None  # it began before the window

    def add_turn(self, turn: Interaction) -> None:
        self._said.append(turn.message)
        self._given += filter(None, [turn.user, turn.extra, turn.personal, turn.message])
        self._has_gaps |= turn.lost_call

    def add_call(self, step: Step) -> None:
        if claims.succeeded(step):
            self.results.append(step)
            self._given.append(step.result)
            self._has_gaps |= step.result is None
            is_fetch = isinstance(step.result, dict) and not writes_by_name(step.tool)
            for key, value in step.arguments.items() if isinstance(step.arguments, dict) else ():
                if isinstance(value, str):
                    self._asked_by[key].append(value)
                    if is_fetch and value in step.result.values():
                        self.records[value] = step.result

    def user_wrote(self, value: Any) -> bool:
        """Whether the user wrote exactly this. `user_said` passes over capitals, spaces and punctuation."""
        return any(str(value) in message for message in self._said[-RECENT:])

    def user_said(self, value: Any) -> bool:
        wanted = squashed(str(value))
        return any(wanted in squashed(message) for message in reversed(self._said[-RECENT:]))

    def may_want_several(self) -> bool:
        """Whether the user's words leave room for more than one thing to be done."""
        return any(map(_SEVERAL.search, self._said[-RECENT:]))

    def was_shown(self, key: str, value: str) -> bool:
        return any((key, value) in fields_of(step.result) for step in self.results[-RECENT:])

    def made_up_ids(self, step: Step) -> list[str]:
        """Return the call's ids that came from nowhere. Where the log has gaps, they may have come from those."""
        return [] if self._has_gaps else [each for each in ids_in(step.arguments) if not self._has(each)]

    def _has(self, identifier: str) -> bool:
        if identifier not in self._known:
            wanted = identifier.lstrip("#").casefold()
            # A user may space out a code, but "my last order" does not give the id `last_order`.
            may_be_spoken = not _JOINED_WORDS.fullmatch(identifier)
            if any(wanted in text for text in self._latest_texts()) or (may_be_spoken and self.user_said(identifier)):
                self._known.add(identifier)
        return identifier in self._known

    def _latest_texts(self) -> Iterator[str]:
        """Yield all that was given as text, latest first. Most ids are found at once, so the rest is left as it is."""
        for index in reversed(range(len(self._given))):
            if index not in self._texts:
                self._texts[index] = as_text(self._given[index] or "").casefold()
            yield self._texts[index]

    def records_about(self, step: Step) -> list[Any]:
        """Return the latest results that hold one of the call's ids, or were fetched with one."""
        ids = ids_in(step.arguments)
        texts = ((each.result, as_text([each.arguments, each.result])) for each in self.results[-RECENT:] if ids)
        return [result for result, text in texts if any(each in text for each in ids)]

    def rules_out(self, step: Step, usual_values: Mapping[str, frozenset[str]]) -> bool:
        """Whether a refusal gives a reason that the records about the call had shown."""
        error, records = as_text(step.result).lower()[:300], self.records_about(step)
        fields = [field for record in records for field in fields_of(record)]
        # "Non-delivered order", where the order's status was some other value.
        for denied in _DENIED.findall(error):
            for key in {key for key, _ in fields if denied in usual_values.get(key, ())}:
                if (key, denied) not in fields_of(records[-1]):
                    return True
        # "Already shipped", where a record's value said so. A field's name counts only if the error denies it, or is
        # about a quantity: "not refundable", "not enough seats".
        reasons = stems(" ".join(content_words(error)))
        keys = stems(" ".join({key for key, _ in fields}))
        values = stems(" ".join({value for _, value in fields if isinstance(value, str) and _STATE.fullmatch(value)}))
        about_keys = reasons if QUANTITY.search(error) else stems(" ".join(_DENIED.findall(error)))
        subject = stems(" ".join([step.tool, *(key for key, _ in fields_of(step.arguments))]))
        return bool(((reasons & values) | (about_keys & keys)) - subject)

    def is_wrong_record(self, step: Step) -> bool:
        """Whether a write is to a record that differs in the very field by which the user picked theirs out.

        The user gives a phone number, say, and the agent changes a line that it has seen to have another one.
        """
        for identifier in (value for value in step.arguments.values() if isinstance(value, str)):
            for key, value in self.records.get(identifier, {}).items():
                asked = self._asked_by.get(key)
                if not asked or key in step.arguments or not _DIGITS_OR_EMAIL.fullmatch(str(value)) or value in asked:
                    continue
                if any(map(self.user_said, asked)) and not self.user_said(value) and not self.user_said(identifier):
                    return True
        return False
