"""Finds, by experiments on the router, the piece of a message that makes a category fire where it should not.

An experiment is a generator. It yields the questions that it needs answered, and returns its result. So many can
advance in step, and a slow router is asked their questions at once.
"""

from __future__ import annotations

import re
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from tracegold.errors import InputError
from tracegold.router import Answer, Categories, Question, Route, Unasked
from tracegold_miner.rows import FlaggedRow

T = TypeVar("T")
Experiment = Generator[list[Question], None, T]

_SECONDS = 90
_SLOW_CALL, _TOO_SLOW = 0.005, 0.25
_PROBES_IF_SLOW = 6000
_KEPT_FOR_CHECKS = 1100
"""Of `max_calls`, for checking that the router's answers hold, and then the drafts."""
_NONSENSE = ("zq", "zq xv qj vz jx zq xv qj vz jx")


class CannotProbe(Exception):
    """The router's answers cannot be trusted to show a cause. The argument says why."""


class OutOfProbes(Exception):
    pass


def together(experiments: Iterable[Experiment[T]]) -> Experiment[list[T]]:
    """Advance experiments in step, and return their results in order."""
    running = dict(enumerate(experiments))
    results: dict[int, T] = {}
    while running:
        questions: list[Question] = []
        for index, experiment in list(running.items()):
            try:
                questions += next(experiment)
            except StopIteration as end:
                results[index] = end.value
                del running[index]
        if running:
            yield questions
    return [results[index] for index in sorted(results)]


class Probed(Protocol):
    """What an experiment needs of a router, which may be in another process."""

    @property
    def calls_left(self) -> int | None: ...

    def probe(self, questions: Sequence[Question], side_by_side: bool) -> list[Answer]: ...


class Prober:
    """Runs experiments on a router. Its budget is in calls, so that a log gives the same result on any machine."""

    def __init__(self, router: Probed, budget: int) -> None:
        self._router, self.budget = router, budget
        if router.calls_left is not None:
            self.budget = min(budget, max(0, router.calls_left - _KEPT_FOR_CHECKS))
        self._answers: dict[Question, Categories | None] = {}
        self._deadline = time.monotonic() + _SECONDS
        self._is_slow = False
        self.ran_out = False

    def _ask(self, questions: Sequence[Question]) -> list[Categories | None]:
        try:
            answers = self._router.probe(questions, self._is_slow)
        except InputError:
            raise CannotProbe("it is too slow") from None
        if answers and isinstance(answers[-1], Unasked):
            raise CannotProbe("`routing.max_calls` was reached")
        return [answer.categories if isinstance(answer, Route) else None for answer in answers]

    def measure(self, entries: Sequence[FlaggedRow]) -> None:
        """Time a few calls. A slow router gets fewer probes, and is asked them side by side."""
        seconds = []
        for entry in entries[:3]:
            began = time.monotonic()
            self._ask([(entry.message, entry.context)])
            seconds.append(time.monotonic() - began)
        if min(seconds, default=0) > _TOO_SLOW:
            raise CannotProbe("it is too slow")
        if min(seconds, default=0) > _SLOW_CALL:
            self._is_slow, self.budget = True, min(self.budget, _PROBES_IF_SLOW)

    def check_against(self, entries: Sequence[FlaggedRow]) -> None:
        """Require that the router answers now as it did in the scan, in whatever order it is asked."""
        for chosen in (entries, entries[::-1]):
            answers = self._ask([(entry.message, entry.context) for entry in chosen])
            if answers != [frozenset(entry.finding.observed["categories"]) for entry in chosen]:
                raise CannotProbe("its answers vary, so it is random, keeps state, or is not the same on a worker")

    def check_against_itself(self) -> None:
        asked = list(self._answers)
        again = asked[:: -max(1, len(asked) // 300)]
        if self._ask(again) != [self._answers[question] for question in again]:
            raise CannotProbe("its answers vary, so it is random or keeps state")

    def run(self, experiment: Experiment[T], share: float = 1) -> T:
        """Run an experiment on `share` of the probes and of the time that are left."""
        floor = self.budget - int(self.budget * share)
        deadline = self._deadline - (self._deadline - time.monotonic()) * (1 - share)
        try:
            while True:
                wanted = [question for question in dict.fromkeys(next(experiment)) if question not in self._answers]
                asked = wanted[: self.budget - floor] if time.monotonic() < deadline else []
                self.ran_out |= len(asked) < len(wanted)
                self.budget -= len(asked)
                self._answers.update(zip(asked, self._ask(asked), strict=True))
        except StopIteration as end:
            result: T = end.value
            return result

    def routes(self, texts: Sequence[str], context: Categories | None) -> Experiment[list[Categories]]:
        """Return each text's categories. Raises OutOfProbes."""
        questions = [(text, context) for text in texts]
        if not all(question in self._answers for question in questions):
            yield questions
            if not all(question in self._answers for question in questions):
                raise OutOfProbes
        return [self._answers[question] or frozenset() for question in questions]

    def fires(self, text: str, category: str, context: Categories | None) -> Experiment[bool]:
        if (text, context) not in self._answers:
            yield from self.routes([text], context)
        return category in (self._answers[text, context] or ())

    def fires_on_anything(self, category: str, context: Categories | None) -> Experiment[bool]:
        for text in _NONSENSE:
            if (yield from self.fires(text, category, context)):
                return True
        return False


_MOST_WORDS, _LONG_WORD = 4, 20
_TOKEN = re.compile(r"\S+")


def shrink(message: str, fires: Callable[[str], Experiment[bool]]) -> Experiment[str | None]:
    """Return the shortest piece of the message that fires, or None if no short run of words does.

    It is cut by whole words first, so that a cut invents no word, and then by letters.
    """
    words = [found.span() for found in _TOKEN.finditer(message)]
    if not words:
        return None
    last = yield from _first_true(len(words), lambda n: fires(message[: words[n][1]]))
    end = words[last][1]
    first = last - (yield from _first_true(last + 1, lambda n: fires(message[words[last - n][0] : end])))
    piece = message[words[first][0] : end]
    if last - first >= _MOST_WORDS or not (yield from fires(piece)):
        return None
    head, tail = words[first][1] - words[first][0], words[last][1] - words[last][0]
    if max(head, tail) > _LONG_WORD:
        piece = piece[: (yield from _first_true(len(piece), lambda n: fires(piece[: n + 1]))) + 1]
        piece = piece[-1 - (yield from _first_true(len(piece), lambda n: fires(piece[-1 - n :]))) :]
    else:
        for cut in _cuts(piece, head, tail):
            if (yield from fires(cut)):
                piece = cut
                break
    return piece if any(map(str.isalnum, piece)) and (yield from fires(piece)) else None


def _first_true(count: int, holds: Callable[[int], Experiment[bool]]) -> Experiment[int]:
    """Return the first of `count` positions at which `holds` is true, given that it is at the last."""
    low, high = 0, count - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if (yield from holds(middle)) else (middle + 1, high)
    return low


def _cuts(piece: str, head: int, tail: int) -> Iterator[str]:
    """Yield every way to trim the first and last words, shortest first."""
    ends = range(len(piece) - tail + 1, len(piece) + 1)
    cuts = sorted((end - start, start, end) for start in range(head) for end in ends if end > start)
    return (piece[start:end] for _, start, end in cuts)


_INFLECTIONS = ("s", "es", "ed", "d", "ing", "er", "ers")
_LETTERS = re.compile(r"[^\W_]*")
_PROBED_CHARACTERS, _MOST_IN_ONE_MESSAGE = 2000, 3
_ROUTES_TRIED, _PATIENCE, _MOST = 8, 12, 0.8


@dataclass
class Triggers:
    """Raw: a trigger or the word around it may be personal data."""

    hosts: dict[str, list[tuple[FlaggedRow, str]]] = field(default_factory=lambda: defaultdict(list))
    """For each trigger, its rows, each with the word that the trigger sits in."""
    always: list[FlaggedRow] = field(default_factory=list)
    unexplained: list[FlaggedRow] = field(default_factory=list)
    decisive: set[str] = field(default_factory=set)
    """The triggers that broke every message to which they were added."""


def is_accident(trigger: str, host: str) -> bool:
    """Whether the trigger is only part of another word, and not that word or a form of it."""
    ending = host.removeprefix(trigger) if host.startswith(trigger) else host
    return host != trigger and ending not in _INFLECTIONS and ending.removeprefix(trigger[-1]) not in ("ing", "ed")


def hosts_of(trigger: str, text: str) -> Iterator[str]:
    """Yield each place where the trigger occurs, widened to whole words."""
    lowered = text.lower() if len(text.lower()) == len(text) else text
    start = lowered.find(trigger)
    while start >= 0:
        before = _LETTERS.match(lowered[max(0, start - 40) : start][::-1]).end()  # type: ignore[union-attr]
        end = _LETTERS.match(lowered, start + len(trigger)).end()  # type: ignore[union-attr]
        yield text[start - before : end]
        start = lowered.find(trigger, end)


class TriggerSearch:
    """Looks for the triggers of one category, among the rows where it fired wrongly.

    A piece of text is a trigger only if removing it fixes the route, and adding it to other messages breaks theirs.
    """

    def __init__(
        self, prober: Prober, category: str, entries: Sequence[FlaggedRow], others: Mapping[Categories, list[str]]
    ) -> None:
        self._prober, self._category, self._entries = prober, category, entries
        self._others = [messages for route, messages in others.items() if category not in route][:_ROUTES_TRIED]
        self._found = Triggers()
        self._known: list[str] = []
        self._refuted: set[str] = set()

    def discover(self) -> Experiment[None]:
        """Shrink the rows that no known trigger explains, shortest first. Give up where most pieces are refuted."""
        misses = 0
        with suppress(OutOfProbes):
            for entry in sorted(self._entries, key=lambda entry: (len(entry.message), entry.key)):
                if (yield from self._prober.fires_on_anything(self._category, entry.context)):
                    continue
                if (yield from self._explaining(entry)):
                    continue
                piece = yield from self._shrink(entry.message[:_PROBED_CHARACTERS], entry)
                if piece and piece not in self._refuted and (yield from self._is_trigger(piece, entry)):
                    if piece not in self._known:
                        self._known.append(piece)
                    continue
                misses += 1
                if misses > _PATIENCE + 2 * len(self._known):
                    return

    def share_out(self) -> Experiment[Triggers]:
        """Give each row to the triggers that fire in it."""
        found = self._found
        explanations = yield from together(map(self._triggers_in, self._entries))
        for entry, triggers in zip(self._entries, explanations, strict=True):
            if triggers is None:
                found.always.append(entry)
            elif not triggers:
                found.unexplained.append(entry)
            else:
                counted = entry._replace(faults=entry.faults + len(triggers) - 1)  # each trigger is one fault
                for trigger, host in triggers:
                    found.hosts[trigger].append((counted, host))
        return found

    def _triggers_in(self, entry: FlaggedRow) -> Experiment[list[tuple[str, str]] | None]:
        """Return the row's triggers, each with the word around it. None means that the category fires on anything."""
        try:
            if (yield from self._prober.fires_on_anything(self._category, entry.context)):
                return None
            return (yield from self._explaining(entry))
        except OutOfProbes:
            return []

    def _explaining(self, entry: FlaggedRow) -> Experiment[list[tuple[str, str]]]:
        found, lowered = [], entry.message.lower()
        for trigger in self._known:
            for host in hosts_of(trigger, entry.message) if trigger in lowered or not lowered.isascii() else ():
                if (yield from self._prober.fires(host, self._category, entry.context)):
                    found.append((trigger, host.lower()))
                    break
        return found

    def _shrink(self, message: str, entry: FlaggedRow) -> Experiment[str | None]:
        piece = yield from shrink(message, lambda text: self._prober.fires(text, self._category, entry.context))
        return piece.lower() if piece else None

    def _is_trigger(self, piece: str, entry: FlaggedRow) -> Experiment[bool]:
        if not (yield from self._removing_fixes(piece, entry)):
            return False
        if not (yield from self._adding_breaks(piece, entry)):
            self._refuted.add(piece)
        return piece not in self._refuted

    def _removing_fixes(self, piece: str | None, entry: FlaggedRow) -> Experiment[bool]:
        """A message may hold several triggers, so the next ones are removed too."""
        message = entry.message[:_PROBED_CHARACTERS]
        for _ in range(_MOST_IN_ONE_MESSAGE):
            if piece is None:
                break
            message = re.sub(re.escape(piece), " ", message, flags=re.IGNORECASE)
            if not (yield from self._prober.fires(message, self._category, entry.context)):
                return True
            piece = yield from self._shrink(message, entry)
        return False

    def _adding_breaks(self, piece: str, entry: FlaggedRow) -> Experiment[bool]:
        """It must break most other messages, or all those of some routes, as in a first-match router."""
        host, shares = next(hosts_of(piece, entry.message), piece), []
        for messages in self._others:
            before = yield from self._prober.routes(messages, entry.context)
            clear = [message for message, route in zip(messages, before, strict=True) if self._category not in route]
            for joined in ([f"{message} {host}" for message in clear], [f"{host} {message}" for message in clear]):
                after = yield from self._prober.routes(joined, entry.context)
                broken = sum(self._category in route for route in after)
                if broken:
                    break
            if clear:
                shares.append(broken / len(clear))
        if not shares or min(shares) == 1:
            self._found.decisive.add(piece)
        return not shares or sum(shares) >= _MOST * len(shares) or set(shares) == {0, 1}
