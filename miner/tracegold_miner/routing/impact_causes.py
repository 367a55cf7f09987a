"""Groups the rows that a change moved by their causes."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field, replace
from enum import StrEnum
from functools import cached_property
from typing import Any, NamedTuple

from tracegold.router import Categories
from tracegold.usercode.calling import silenced
from tracegold.util.stats import ALPHA, mcnemar
from tracegold_miner.routing.impact_scan import (
    MOVED,
    NEW,
    OLD,
    UNCHANGED,
    AnswerChange,
    Effect,
    OneSide,
    Pair,
    Replayed,
)
from tracegold_miner.routing.signals import RoutingSignal
from tracegold_miner.routing.triggers import CannotProbe, OutOfProbes, Prober, TriggerSearch, together
from tracegold_miner.routing.under_test import RouterUnderTest
from tracegold_miner.rows import Blame, FlaggedRow
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.fitting import fit_signals
from tracegold_miner.scan.summary import BucketKey, Summary
from tracegold_miner.signals.base import SignalSettings
from tracegold_miner.sources.base import ReadPlan
from tracegold_miner.text.embeddings import SENTENCE_MODEL


class Verdict(StrEnum):
    BETTER = "better"
    WORSE = "worse"
    UNCLEAR = "unclear"
    """The difference between fixed and broken could be chance."""
    SAME = "same"
    UNKNOWN = "unknown"
    """No row could be judged, or answers vary."""


@dataclass
class ChangeGroup:
    """Rows that the change moved in one way, for one cause."""

    effect: Effect
    count: int
    estimated: bool
    gained: list[str]
    lost: list[str]
    description: str
    trigger: str | None = None
    blame: Blame | None = None
    example: str | None = None
    drafts: list[str] = field(default_factory=list)


@dataclass
class Impact:
    base: str
    commit: str
    subject: str
    """`router` or `classifier`."""
    truth: str
    """Which rows can be judged, in words."""
    outcomes: dict[Effect, int]
    varied: int | None = None
    """Of the rows that were asked again, those that got another answer. None if none was asked."""
    blamed_on_agent: dict[Effect, int] = field(default_factory=dict)
    groups: list[ChangeGroup] = field(default_factory=list)
    drafted: int | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def read(self) -> int:
        return sum(self.outcomes.values())

    @property
    def fixed(self) -> int:
        return self.outcomes[Effect.FIXED]

    @property
    def broken(self) -> int:
        return self.outcomes[Effect.BROKEN]

    @property
    def judged(self) -> int:
        return self.fixed + self.broken + self.outcomes[Effect.STILL_RIGHT] + self.outcomes[Effect.STILL_WRONG]

    @cached_property
    def p_value(self) -> float:
        return mcnemar(self.fixed, self.broken)

    @property
    def verdict(self) -> Verdict:
        if self.varied or not self.judged:
            return Verdict.UNKNOWN
        if self.p_value < ALPHA:
            return Verdict.BETTER if self.fixed > self.broken else Verdict.WORSE
        return Verdict.UNCLEAR if self.fixed or self.broken else Verdict.SAME

    def summary(self, counts_only: bool = False) -> dict[str, Any]:
        """Return what `tracegold impact --json` prints."""
        keys = "base commit subject read judged fixed broken outcomes blamed_on_agent p_value verdict varied drafted"
        counts = {key: getattr(self, key) for key in keys.split()}
        return (
            counts if counts_only else {**counts, "groups": list(map(asdict, self.groups)), "warnings": self.warnings}
        )


RowKey = tuple[int, str, str]
_ILLUSTRATED, _EXAMPLES_TRIED, _HOSTS_CHECKED = 60, 3, 3
"""Each example costs a pass of the name model."""


class Trigger(NamedTuple):
    """Raw text that makes one version give a category, and does not make the other."""

    side: int
    category: str
    text: str


@dataclass
class Rows:
    """A group, with the raw rows of its sample."""

    group: ChangeGroup
    entries: list[FlaggedRow]


def moved_entries(summary: Summary) -> dict[BucketKey, list[FlaggedRow]]:
    return {key: summary.buckets[key].items() for key in sorted(summary.buckets) if key.kind in MOVED}


class TriggerFinder:
    def __init__(self, pair: Pair, summary: Summary, probes: int) -> None:
        self._summary = summary
        self._probers = [Prober(OneSide(pair, side), probes // 2) for side in (OLD, NEW)]
        self.warnings: list[str] = []

    def find(self) -> dict[RowKey, tuple[Trigger, str]]:
        """Return each explained row's trigger and the word that it sits in. Of several, the commonest is given."""
        found: dict[RowKey, list[tuple[Trigger, str]]] = defaultdict(list)
        try:
            for side in (NEW, OLD):
                for entry, trigger, host in self._on(side):
                    found[entry[:3]].append((trigger, host))
        except CannotProbe as why:
            self.warnings.append(f"No triggers are named, because the router cannot be probed: {why}.")
            return {}
        if any(prober.ran_out for prober in self._probers):
            self.warnings.append("The router's probes ran out, so some triggers may not be named.")
        counts = Counter(trigger for each in found.values() for trigger, _ in each)
        return {row: min(each, key=lambda pair: (-counts[pair[0]], pair)) for row, each in found.items()}

    def _on(self, side: int) -> Iterator[tuple[FlaggedRow, Trigger, str]]:
        """Yield the triggers of the categories that only this version gave, if the other does not fire on them."""
        own, other = self._probers[side], self._probers[1 - side]
        by_category: dict[str, list[FlaggedRow]] = defaultdict(list)
        for key, entries in moved_entries(self._summary).items():
            for category in AnswerChange.of(key).gained if side == NEW else AnswerChange.of(key).lost:
                by_category[category] += [each._replace(context=Replayed.of(each).contexts[side]) for each in entries]
        if not any(by_category.values()):
            return
        own.measure([entry for entries in by_category.values() for entry in entries[:3]])
        others = self._other_messages(side)
        searches = [TriggerSearch(own, category, entries, others) for category, entries in by_category.items()]
        own.run(together(search.discover() for search in searches), 0.6)
        shared = own.run(together(search.share_out() for search in searches), 0.8)
        for category, triggers in zip(by_category, shared, strict=True):
            for text, rows in triggers.hosts.items():
                for entry, host in rows:
                    with suppress(OutOfProbes):
                        # With either context, since it may be the turn before that the change moved.
                        if not any(other.run(other.fires(host, category, it)) for it in Replayed.of(entry).contexts):
                            yield entry, Trigger(side, category, text), host

    def _other_messages(self, side: int) -> Mapping[Categories, list[str]]:
        """Return a few messages of each route, the commonest route first, to add a suspected trigger to."""
        by_route: dict[Categories, dict[str, None]] = defaultdict(dict)
        for entry in self._summary.buckets[UNCHANGED].items() if UNCHANGED in self._summary.buckets else ():
            if isinstance(route := Replayed.of(entry).replies[side], frozenset):
                by_route[route][entry.message[:200]] = None
        ordered = sorted(by_route.items(), key=lambda pair: (-len(pair[1]), sorted(pair[0])))
        return {route: list(messages)[:3] for route, messages in ordered}


def share_out(
    summary: Summary,
    triggers: Mapping[RowKey, tuple[Trigger, str]],
    slips: set[RowKey],
    disclosure: SafeToShow,
    shown: Callable[[str], str],
) -> list[Rows]:
    """Return the groups, the broken first and then the largest. Each row is in one, so their counts add up."""
    public = _public_triggers(summary, triggers, disclosure)
    groups: dict[tuple[object, ...], Rows] = {}
    for key, entries in moved_entries(summary).items():
        parts: dict[tuple[Trigger | None, bool], list[FlaggedRow]] = defaultdict(
            list, {} if entries else {(None, False): []}
        )
        for entry in entries:
            trigger = triggers.get(entry[:3], (None,))[0]
            parts[trigger if trigger in public else None, entry[:3] in slips].append(entry)
        seen, done = summary.buckets[key].seen, 0
        for (trigger, is_slip), members in parts.items():
            new = _group(Effect(key.kind), AnswerChange.of(key), trigger, is_slip, shown)
            rows = groups.setdefault((new.effect, new.description), Rows(new, []))
            before, done = done, done + len(members)
            rows.group.count += seen * done // len(entries) - seen * before // len(entries) if entries else seen
            rows.group.estimated |= seen > len(entries) and bool(len(parts) > 1 or trigger or is_slip)
            rows.entries += members
    return sorted(groups.values(), key=lambda it: (MOVED.index(it.group.effect), -it.group.count, it.group.description))


def _public_triggers(
    summary: Summary, triggers: Mapping[RowKey, tuple[Trigger, str]], disclosure: SafeToShow
) -> set[Trigger]:
    hosts: dict[Trigger, dict[str, list[FlaggedRow]]] = defaultdict(lambda: defaultdict(list))
    for entry in (entry for entries in moved_entries(summary).values() for entry in entries if entry[:3] in triggers):
        trigger, host = triggers[entry[:3]]
        hosts[trigger][host].append(entry)
    return {
        trigger
        for trigger, each in hosts.items()
        if any(
            disclosure.is_public(host, entries)
            for host, entries in sorted(each.items(), key=lambda pair: (-len(pair[1]), pair[0]))[:_HOSTS_CHECKED]
        )
        or disclosure.is_harmless_part(trigger.text, list(each))
    }


def _group(
    effect: Effect, change: AnswerChange, trigger: Trigger | None, is_slip: bool, shown: Callable[[str], str]
) -> ChangeGroup:
    if trigger:
        change = AnswerChange(*(([trigger.category], []) if trigger.side == NEW else ([], [trigger.category])), None)
    gained, lost = list(map(shown, change.gained)), list(map(shown, change.lost))
    more, fewer = " and ".join(gained), " and ".join(lost)
    if change.error:
        description = f"now raises {change.error}"
    elif trigger:
        description = (
            f'{more} now fires on "{trigger.text}"' if more else f'{fewer} no longer fires on "{trigger.text}"'
        )
    else:
        description = f"{fewer} became {more}" if more and fewer else f"gained {more}" if more else f"lost {fewer}"
    description += "; blamed on the agent, which called another category's tool" if is_slip else ""
    text, blame = trigger.text if trigger else None, Blame.AGENT if is_slip else None
    return ChangeGroup(effect, 0, False, gained, lost, description, text, blame)


def illustrate(groups: Sequence[Rows], disclosure: SafeToShow) -> None:
    """Give the largest groups of each effect a sanitised example, which holds the trigger if there is one."""
    wanting = [rows for effect in MOVED for rows in [it for it in groups if it.group.effect is effect][:_ILLUSTRATED]]
    for attempt in range(_EXAMPLES_TRIED):
        wanting = [rows for rows in wanting if rows.group.example is None and len(rows.entries) > attempt]
        typical = [
            sorted(rows.entries, key=lambda it: (abs(len(it.message) - 40), *it[:3]))[attempt] for rows in wanting
        ]
        for rows, example in zip(wanting, disclosure.examples(typical) if typical else (), strict=True):
            is_last = attempt + 1 == min(_EXAMPLES_TRIED, len(rows.entries))
            if example and (is_last or (rows.group.trigger or "") in example.lower()):
                rows.group.example = example


class SlipFinder:
    """Learns only when a row is in doubt, unless the source can be read only once. Scan with its `plan`."""

    def __init__(self, subject: RouterUnderTest, plan: ReadPlan) -> None:
        self._signal = RoutingSignal(SignalSettings(kind="routing", suite=subject.suite or ""), subject.context)
        self.plan = plan if plan.portable else self._learn(plan)

    def _learn(self, plan: ReadPlan) -> ReadPlan:
        if self._signal.context.project.config.chosen_meaning == "model":
            SENTENCE_MODEL.fetch()  # now, while a download can still be announced
        return fit_signals([self._signal], plan)

    def among(self, entries: Sequence[FlaggedRow]) -> set[RowKey]:
        """Return the rows where like requests get the tools of the route that this row's tools call wrong."""
        doubted = [
            (entry, reply)
            for entry, replayed in zip(entries, map(Replayed.of, entries), strict=True)
            for reply in replayed.replies
            if replayed.expected and isinstance(reply, frozenset) and reply.isdisjoint(replayed.expected)
        ]
        if not doubted:
            return set()
        if self.plan.portable:
            self._learn(self.plan)
        rows = [replace(entry.row, route=reply) for entry, reply in doubted]
        with silenced():
            self._signal.context.routes.begin(rows)
            verdicts = self._signal.judge_batch(rows)
        return {
            entry[:3]
            for (entry, _), verdict in zip(doubted, verdicts, strict=True)
            if isinstance(verdict, Sequence) and any(finding.blame is Blame.AGENT for finding in verdict)
        }
