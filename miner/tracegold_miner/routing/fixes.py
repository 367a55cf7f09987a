"""Proposes a fix for each cause of a keyword router, if a trial on the log's rows shows that it helps.

The router is never changed. A fix is simulated by editing each message, so that today's router answers as the fixed one
would.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import blake2b
from math import exp, lgamma, log

from tracegold.router import Categories
from tracegold_miner.causes import Action, Cause, Fix, GroupedBy
from tracegold_miner.routing.routes import JudgedRow
from tracegold_miner.routing.triggers import CannotProbe, Experiment, OutOfProbes, Prober, is_accident, shrink, together
from tracegold_miner.routing.under_test import CommittedCase
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.sample import Sample
from tracegold_miner.text.examples import pick_examples

Span = tuple[int, int]
FILLERS = ("qjq", "vzv")
"""Letters that belong to no word. There are two, so that one can check the other."""
_PATTERNS = {Action.WORD_START: r"\b{}", Action.WHOLE_WORD: r"\b{}\b", Action.DROP: "(?!){}", Action.ADD: r"\b{}\b"}


def with_fix(message: str, action: Action, word: str, keyword: str = "") -> str:
    """Return the message as the router would see it once `action` is carried out on `word`.

    For `ADD`, `keyword` is a text that sends a message to the category today. A longer keyword that holds all of a
    hidden word ("train", for "rain") is hidden with it, so compare only the fixed category's part of the two routes.
    """
    if action == Action.ADD:
        return with_keyword(message, matches(message, action, word), keyword)
    return hide_spans(message, lost_matches(message, action, word))


def occurrences(message: str, word: str, pattern: str = "{}") -> list[Span]:
    """Return each place where the word stands, in any case, overlapping ones too."""
    return [found.span(1) for found in re.finditer(f"(?=({pattern.format(re.escape(word))}))", message, re.IGNORECASE)]


def matches(message: str, action: Action, word: str) -> list[Span]:
    """Return the places where the word matches once `action` is carried out."""
    return occurrences(message, word, _PATTERNS[action])


def lost_matches(message: str, action: Action, word: str) -> list[Span]:
    kept = set(matches(message, action, word))
    return [span for span in occurrences(message, word) if span not in kept]


def hide_spans(message: str, spans: Iterable[Span], filler: str = FILLERS[0]) -> str:
    """Return the message with each span broken: "brains" without "rain" is "brai" + filler + "ains".

    So a keyword that overlaps only a part of the span is still there, and no word begins or ends in a new place.
    """
    pieces, begin = [], 0
    for start, end in spans:
        pieces.append(message[begin : end - 1])
        begin = start + 1
    return filler.join([*pieces, message[begin:]])


def with_keyword(message: str, spans: Iterable[Span], keyword: str) -> str:
    """Return the message with `keyword` beside the first span, since a router may go by which keyword comes first."""
    for start, end in spans:
        return f"{message[:end]} {keyword} {message[start:]}"
    return message


_MESSAGES_SHRUNK, _KEYWORDS = 12, 3


class FixSimulator:
    """Predicts a row's route under a fix. A prediction is None where no edit of the message can show it."""

    def __init__(self, prober: Prober, rows: Sequence[JudgedRow]) -> None:
        self._prober, self._rows = prober, rows
        self._keywords: dict[str, list[str]] = {}
        self._gives_several = any(len(row.routed) > 1 for row in rows)

    def route(self, text: str, context: Categories | None = None) -> Experiment[Categories]:
        (route,) = yield from self._prober.routes([text], context)
        return route

    def learn_keywords(self, category: str) -> Experiment[list[str]]:
        """Find a few texts that each send a message to this category, and to no other."""
        if category in self._keywords:
            return self._keywords[category]
        found: list[str] = []
        if not (yield from self._prober.fires_on_anything(category, None)):
            routed = (row for row in self._rows if category in row.routed)
            tried = 0
            for row in sorted(routed, key=lambda row: (len(row.routed), row.context is not None)):
                if any(each in row.message.lower() for each in found):
                    continue
                piece = yield from shrink(row.message, lambda text: self._prober.fires(text, category, None))
                if piece and (yield from self.route(f"{FILLERS[0]} {piece.lower()} {FILLERS[1]}")) == {category}:
                    found.append(piece.lower())
                tried += 1
                if tried == _MESSAGES_SHRUNK or len(found) == _KEYWORDS:
                    break
        self._keywords[category] = found
        return found

    def matching_today(self, word: str, category: str, context: Categories | None) -> Experiment[str | None]:
        """Return the pattern by which the router matches the word, or None if hiding it does not stop the category."""
        texts = [word, hide_spans(word, [(0, len(word))]), FILLERS[0] + word, word + FILLERS[0]]
        routes = yield from self._prober.routes(texts, context)
        alone, when_hidden, after_letters, before_letters = (category in route for route in routes)
        if when_hidden or not alone:
            return None
        start = "" if after_letters else r"\b"
        end = "" if before_letters else r"\b"
        return start + "{}" + end

    def with_word(self, row: JudgedRow, word: str, category: str) -> Experiment[Categories | None]:
        """Put a keyword that the category has today beside the new word."""
        spans = matches(row.message, Action.ADD, word)
        keywords = [each for each in self._keywords[category] if each not in row.message.lower()]
        if not keywords:
            return row.routed if category in row.routed else None
        texts = [with_keyword(row.message, spans, each) for each in (FILLERS[0], *keywords)]
        control, after = yield from self._prober.routes(texts[:2], row.context)
        if control != row.routed:  # the longer message is routed another way, keyword or not
            return None
        if after == row.routed | {category}:
            return after
        # Categories compete here, so it may matter which keyword stands in.
        return after if set((yield from self._prober.routes(texts[1:], row.context))) == {after} else None

    def narrowed(
        self, row: JudgedRow, action: Action, word: str, category: str, today: str
    ) -> Experiment[Categories | None]:
        """Hide the word where the pattern `today` matches it and `action` would not."""
        lost = lost_matches(row.message, action, word)
        matched = set(occurrences(row.message, word, today))
        after = yield from self._without(row, [span for span in lost if span in matched], category)
        # "rains" may be a keyword of its own, or be cut down to "rain" by the router.
        forms = [span for span in lost if span in matched or not is_accident(word, _host(row.message, span))]
        if not matched.issuperset(forms) and after != (yield from self._without(row, forms, category)):
            return None
        if after is None or category in after or after == row.implied or category in row.implied:
            return after
        # Where "rain" outranks all else, no message can show whether "train" is another category's keyword.
        if any(_host(row.message, span) != word for span in lost if span in matched):
            for other in sorted(row.implied - after):
                if (yield from self._outranks(word, other, row.context)):
                    return None
        return after

    def _without(self, row: JudgedRow, spans: Sequence[Span], category: str) -> Experiment[Categories | None]:
        if not spans:
            return row.routed
        edited = hide_spans(row.message, spans)
        after = yield from self.route(edited, row.context)
        if not after <= row.routed:  # the filler may have made a keyword
            other = yield from self.route(hide_spans(row.message, spans, FILLERS[1]), row.context)
            if other != after:
                return None
        if row.context:  # a router may carry the last turn over to short messages only
            padding = "".join(re.sub(r"\S", ".", row.message[start + 1 : end - 1] + FILLERS[0]) for start, end in spans)
            if (yield from self.route(row.message + padding, row.context)) != row.routed:
                return None
        if row.routed - {category} <= after:
            return after
        # Another category's keyword was hidden with the word, and the fix would keep that one.
        fallback = yield from self.route(FILLERS[0], row.context)
        if category in after & fallback or not after <= row.routed | fallback:
            return None
        return row.routed if category in after else row.routed - {category}

    def _outranks(self, word: str, other: str, context: Categories | None) -> Experiment[bool]:
        if keywords := self._keywords.get(other):
            return other not in (yield from self.route(f"{word} {keywords[0]}", context))
        return not self._gives_several


def _host(message: str, span: Span) -> str:
    """Return the span widened to whole words, in lower case."""
    start, end = span
    while start and message[start - 1].isalnum():
        start -= 1
    while end < len(message) and message[end].isalnum():
        end += 1
    return message[start:end].lower()


_CHANCE, _FEWEST_HITS = 0.01, 2
_NOT_A_LETTER = re.compile(r"[\W\d_]+")


def keyword_holds_up(with_word: Sequence[JudgedRow], unrouted: Mapping[str, bool], category: str) -> bool:
    """Return whether a word marks the category, and was not just in its missed messages by chance.

    This is a split-half test. In each half of the log, most of the messages that the word would move to the category
    must belong there, and more of them than chance would give. `unrouted` says, of each message that does not go to the
    category today, whether it belongs there.
    """
    own = [unrouted[message] for message in {row.message for row in with_word} if message in unrouted]
    usual_rate = (sum(unrouted.values()) - sum(own) + 1) / (len(unrouted) - len(own) + 2)

    # Repeats of a message count once, and fall in one half, whatever their case, numbers and punctuation.
    moved = {
        _NOT_A_LETTER.sub(" ", row.message.lower()).strip(): row for row in with_word if category not in row.routed
    }
    halves: tuple[list[bool], list[bool]] = [], []
    for wording, row in moved.items():
        side = blake2b(wording.encode(errors="replace"), digest_size=1).digest()[0] % 2
        halves[side].append(category in row.implied)

    def is_convincing(half: Sequence[bool]) -> bool:
        hits = sum(half)
        return hits >= _FEWEST_HITS and hits > len(half) / 2 and _at_least(hits, len(half), usual_rate) < _CHANCE

    return all(map(is_convincing, halves))


def _at_least(hits: int, tries: int, chance: float) -> float:
    """Return the binomial distribution's upper tail."""
    return sum(
        exp(lgamma(tries + 1) - lgamma(n + 1) - lgamma(tries - n + 1) + n * log(chance) + (tries - n) * log(1 - chance))
        for n in range(hits, tries + 1)
    )


_MOST_MESSAGES, _FEWEST_MESSAGES, _PROBES_OF_A_MESSAGE = 1500, 50, 12
_KEPT_FOR_GUARDS = 0.2
_FEWEST_FIXED = 3
"""Different messages. A fix that rests on fewer may fit only those."""
_DOUBT = 0.1
"""The share of a fix's rows whose new route may be unknown."""
_EXAMPLES_TRIED = 3
_ILLUSTRATED = 10
"""An example may cost a pass of the name model, so only the fixes of the heaviest causes get any."""
Predict = Callable[[JudgedRow], Experiment[Categories | None]]


@dataclass
class _Trial:
    """What one candidate did to the rows that were tried. Each stands for `scale` rows of the log."""

    action: Action
    scale: float
    fixed: list[JudgedRow] = field(default_factory=list)
    broken: list[JudgedRow] = field(default_factory=list)
    unknown: int = 0
    may_break_a_case: bool = False

    @property
    def gain(self) -> int:
        return len(self.fixed) - len(self.broken)

    @property
    def helps(self) -> bool:
        if self.may_break_a_case or len({row.message.lower() for row in self.fixed}) < _FEWEST_FIXED:
            return False
        changed = len(self.fixed) + len(self.broken)
        margin = 2 * changed**0.5 if self.scale > 1 else 0  # two standard errors, if the rows are a sample
        return self.unknown <= _DOUBT * changed and self.gain > self.unknown + margin


class FixSearch:
    def __init__(
        self, prober: Prober, sample: Sample[JudgedRow], cases: Sequence[CommittedCase], safe: SafeToShow
    ) -> None:
        self._prober, self._cases, self._safe = prober, cases, safe
        self._rows = [row for row in sample.items() if row.message]
        self._is_fair = len(self._rows) >= (1 - _DOUBT) * len(sample.items())
        self._scale = sample.seen / max(1, len(self._rows))
        self._lowered = [row.message.lower() for row in self._rows]
        self._simulator = FixSimulator(prober, self._rows)
        self._unrouted: dict[str, dict[str, bool]] = {}
        self.warnings: list[str] = []

    def propose(self, causes: Sequence[Cause]) -> None:
        """Set each cause's `fix`. The heaviest come first, in case the probes run out."""
        searches = {GroupedBy.SUBSTRING: self._narrow, GroupedBy.AMBIGUOUS: self._narrow, GroupedBy.KEYWORD: self._add}
        wanted = [(cause, cause.trigger) for cause in causes if cause.trigger and cause.grouped_by in searches]
        if wanted and not self._is_fair:
            self.warnings.append("No fixes are proposed, because too many messages are too long to try them on.")
            return
        kept = self._prober.budget * _KEPT_FOR_GUARDS
        found: list[tuple[Cause, _Trial]] = []
        try:
            for cause, word in sorted(wanted, key=lambda pair: (-pair[0].weight, pair[0].key)):
                search = searches[cause.grouped_by](cause, word, cause.entries[0].finding.category)
                trials = self._prober.run(search, 1 - kept / max(1, self._prober.budget))
                if best := max((each for each in trials if each.helps), key=lambda each: each.gain, default=None):
                    fixes, breaks = (round(len(rows) * best.scale) for rows in (best.fixed, best.broken))
                    cause.fix = Fix(action=best.action, word=word, fixes=fixes, breaks=breaks, estimated=best.scale > 1)
                    found.append((cause, best))
        except OutOfProbes:
            self.warnings.append("The router's probes ran out, so some causes have no tested fix.")
        except CannotProbe as why:
            self.warnings.append(f"Some causes have no tested fix, because the router cannot be probed: {why}.")
        self._illustrate(found[:_ILLUSTRATED])

    def _holding(self, word: str) -> list[JudgedRow]:
        return [row for row, lowered in zip(self._rows, self._lowered, strict=True) if word in lowered]

    def _passing_cases(self, word: str) -> Experiment[list[JudgedRow]]:
        """Return the committed cases that have the word and pass today, as rows."""
        passing = []
        for name, (message, context), expected in self._cases:
            if word in message.lower() and (yield from self._simulator.route(message, context)) == expected:
                passing.append(JudgedRow(0, name, message, expected, expected, context, None, message, is_usable=True))
        return passing

    def _narrow(self, cause: Cause, word: str, category: str) -> Experiment[list[_Trial]]:
        """Try each way to match a false trigger less, mildest first."""
        today = yield from self._simulator.matching_today(word, category, cause.entries[0].context)
        if today is None:
            return []
        rows = [
            row
            for row in self._holding(word)
            if category in row.routed and (row.is_right or category not in row.implied)
        ]
        others = sorted({name for row in rows for name in row.implied - row.routed})
        yield from together(map(self._simulator.learn_keywords, others))
        predict = partial(self._simulator.narrowed, word=word, category=category, today=today)
        cases = [case for case in (yield from self._passing_cases(word)) if category in case.routed]
        actions = (Action.WORD_START, Action.WHOLE_WORD, Action.DROP)
        trials = (self._try(action, rows, cases, partial(predict, action=action)) for action in actions)
        return (yield from together(trials))

    def _add(self, cause: Cause, word: str, category: str) -> Experiment[list[_Trial]]:
        holders = [row for row in self._holding(word) if matches(row.message, Action.ADD, word)]
        if category not in self._unrouted:
            elsewhere = (row for row in self._rows if category not in row.routed)
            self._unrouted[category] = {row.message: category in row.implied for row in elsewhere}
        if not keyword_holds_up(holders, self._unrouted[category], category):
            return []
        if not (yield from self._simulator.learn_keywords(category)):
            return []
        rows = [
            row
            for row in holders
            if (category not in row.routed or row.context) and (row.is_right or category in row.implied)
        ]
        predict = partial(self._simulator.with_word, word=word, category=category)
        cases = [case for case in (yield from self._passing_cases(word)) if matches(case.message, Action.ADD, word)]
        return [(yield from self._try(Action.ADD, rows, cases, predict))]

    def _try(
        self, action: Action, rows: Sequence[JudgedRow], cases: Sequence[JudgedRow], predict: Predict
    ) -> Experiment[_Trial]:
        """Predict each row's route. Rows are in the order of their hashes, so the first ones are a fair sample."""
        most = min(_MOST_MESSAGES, max(_FEWEST_MESSAGES, self._prober.budget // _PROBES_OF_A_MESSAGE))
        different: dict[object, JudgedRow] = {}
        tried = []
        for row in rows:
            if row.case not in different and len(different) == most:
                break
            different.setdefault(row.case, row)
            tried.append(row)
        routes = dict(zip(different, (yield from together(map(predict, different.values()))), strict=True))
        trial = _Trial(action, self._scale * (len(rows) / len(tried) if tried else 1))
        trial.may_break_a_case = (yield from together(map(predict, cases))) != [case.implied for case in cases]
        for row in tried:
            if (route := routes[row.case]) is None:
                trial.unknown += 1
            elif (route == row.implied) != row.is_right:
                (trial.broken if row.is_right else trial.fixed).append(row)
        return trial

    def _illustrate(self, found: Sequence[tuple[Cause, _Trial]]) -> None:
        """Give each fix a fixed and a broken message that still have the word once they are sanitised."""
        left = [
            (cause, name, pick_examples((row for row in rows if row.row), _EXAMPLES_TRIED))
            for cause, trial in found
            for name, rows in (("fixed_example", trial.fixed), ("broken_example", trial.broken))
        ]
        while left := [each for each in left if each[2]]:
            chosen = [(cause.entries[0], rows.pop(0)) for cause, _, rows in left]
            entries = [entry._replace(id=row.id, message=row.message, row=row.row) for entry, row in chosen if row.row]
            for (cause, name, rows), text in zip(left, self._safe.examples(entries), strict=True):
                if cause.fix and text and occurrences(text, cause.fix.word):
                    setattr(cause.fix, name, text)
                    rows.clear()
