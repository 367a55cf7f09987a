"""Finding what makes a router fire, by asking it about pieces of a message."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator, Sequence

from tracegold.errors import InputError
from tracegold.routing.router import Question, Router
from tracegold.routing.routes import Categories, Route
from tracegold_miner.model.finding import Entry

_SECONDS = 60
_SLOW_CALL = 0.25
_MOST_WORDS, _LONG_WORD = 4, 20
_NONSENSE = ("zq", "zq xv qj vz jx zq xv qj vz jx")
_TOKEN = re.compile(r"\S+")


class Unprobeable(Exception):
    """The router's answers cannot be trusted to show a cause. The argument says why."""


class OutOfProbes(Exception):
    pass


class Prober:
    """Calls are counted, so that the same log spends its budget the same way on any machine."""

    def __init__(self, router: Router, budget: int) -> None:
        self._router, self.budget = router, budget
        self._answers: dict[Question, Categories | None] = {}
        self._deadline = time.monotonic() + _SECONDS

    def _ask(self, questions: Sequence[Question]) -> list[Categories | None]:
        began = time.monotonic()
        try:
            answers = self._router.many(questions)
        except InputError:
            raise Unprobeable("it is too slow") from None
        now = time.monotonic()
        if now > self._deadline or (len(questions) > 2 and (now - began) / len(questions) > _SLOW_CALL):
            raise Unprobeable("it is too slow")
        return [answer.categories if isinstance(answer, Route) else None for answer in answers]

    def check_against(self, entries: Sequence[Entry]) -> None:
        """The router must answer now as it did in the read pass, in whatever order it is asked."""
        for chosen in (entries[:3], entries, entries[::-1]):
            answers = self._ask([(entry.message, entry.context) for entry in chosen])
            if any(
                answer != frozenset(entry.finding.observed["categories"])
                for entry, answer in zip(chosen, answers, strict=True)
            ):
                raise Unprobeable("its answers vary, so it is random, keeps state, or is not the same on a worker")

    def check_against_itself(self) -> None:
        asked = list(self._answers)
        again = asked[:: -max(1, len(asked) // 300)]
        if self._ask(again) != [self._answers[question] for question in again]:
            raise Unprobeable("its answers vary, so it is random or keeps state")

    def fires(self, text: str, category: str, context: Categories | None) -> bool:
        if (text, context) not in self._answers:
            if self.budget <= 0:
                raise OutOfProbes
            self.budget -= 1
            self._answers[text, context] = self._ask([(text, context)])[0]
        return category in (self._answers[text, context] or ())

    def fires_on_anything(self, category: str, context: Categories | None) -> bool:
        return any(self.fires(text, category, context) for text in _NONSENSE)

    def shrink(self, message: str, category: str, context: Categories | None) -> str | None:
        """The smallest run of the message that still fires: by whole words first, so that a cut invents no word."""

        def fires(text: str) -> bool:
            return self.fires(text, category, context)

        words = [found.span() for found in _TOKEN.finditer(message)]
        last = _first_true(len(words), lambda n: fires(message[: words[n][1]]))
        first = last - _first_true(last + 1, lambda n: fires(message[words[last - n][0] : words[last][1]]))
        piece = message[words[first][0] : words[last][1]]
        if last - first >= _MOST_WORDS or not fires(piece):
            return None
        head, tail = words[first][1] - words[first][0], words[last][1] - words[last][0]
        if max(head, tail) > _LONG_WORD:
            piece = piece[: _first_true(len(piece), lambda n: fires(piece[: n + 1])) + 1]
            piece = piece[-1 - _first_true(len(piece), lambda n: fires(piece[-1 - n :])) :]
        else:
            piece = next(cut for cut in _cuts(piece, head, tail) if fires(cut))
        return piece if fires(piece) and any(map(str.isalnum, piece)) else None


def _first_true(count: int, holds: Callable[[int], bool]) -> int:
    """The first of `count` positions at which `holds` is true, given that it is at the last."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle + 1, high)
    return low


def _cuts(piece: str, head: int, tail: int) -> Iterator[str]:
    """Every way to trim the first and last words, shortest first."""
    ends = range(len(piece) - tail + 1, len(piece) + 1)
    return (
        piece[start:end]
        for _, start, end in sorted((end - start, start, end) for start in range(head) for end in ends if end > start)
    )
