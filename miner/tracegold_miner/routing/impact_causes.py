"""Groups the rows that a change moved by their causes: the categories gained and lost, a trigger, or the agent."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from tracegold.agent.trajectory import Step
from tracegold.router import Categories
from tracegold.usercode.calling import silenced
from tracegold_miner.causes import Cause
from tracegold_miner.routing.impact_signal import MOVED, AnswerChange, ImpactSignal, replay_of
from tracegold_miner.routing.signals import RoutingSignal
from tracegold_miner.routing.triggers import CannotProbe, OutOfProbes, Prober, TriggerSearch, together
from tracegold_miner.routing.versions import NEW, OLD, Failure, Pair
from tracegold_miner.rows import Blame, FlaggedRow, RowKey
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.sample import Sample
from tracegold_miner.scan.summary import BucketKey
from tracegold_miner.text.examples import length_rank

_ILLUSTRATED, _EXAMPLES_TRIED, _HOSTS_CHECKED = 60, 3, 3
"""Each example, and each word that is checked, costs a pass of the name model."""
_SHARE_FOR_DISCOVERY, _SHARE_FOR_SHARING_OUT = 0.6, 0.8
"""Of the probes that are left at that point. The rest are for the other version's search."""


@dataclass(kw_only=True)
class ChangeCause(Cause):
    """Rows that the change moved in one way, for one reason. Its `kind` is their `Effect`."""

    gained: list[str]
    lost: list[str]

    def summary(self) -> dict[str, Any]:
        keys = ("count", "estimated", "gained", "lost", "description", "trigger", "blame", "example", "drafts")
        return {"effect": self.kind} | {key: getattr(self, key) for key in keys}


class Trigger(NamedTuple):
    """Raw text that makes one version give a category, and not the other version."""

    side: int
    category: str
    text: str


def agent_mistakes(signal: ImpactSignal, entries: Sequence[FlaggedRow]) -> set[RowKey]:
    """Return the rows on which the `routing` signal, given either version's route, blames the agent."""
    doubted = []
    for entry in entries:
        expected = signal.system.as_names(entry.finding.expected_output)
        routes = (reply for reply in replay_of(entry).replies if not isinstance(reply, Failure))
        doubted += [(entry, route) for route in routes if expected and route.isdisjoint(expected)]
    if not doubted:
        return set()
    routing = RoutingSignal(signal.settings, signal.context)
    # The context has no router, so the signal judges each row's `route`.
    rows = [replace(entry.row, route=route, tools=tuple(map(Step, entry.tools))) for entry, route in doubted]
    with silenced():
        routing.learnt = routing.fit(signal.sample)
        signal.context.routes.begin(rows)
        verdicts = routing.judge_batch(rows)
    return {
        entry.key
        for (entry, _), verdict in zip(doubted, verdicts, strict=True)
        if isinstance(verdict, Sequence) and any(finding.blame is Blame.AGENT for finding in verdict)
    }


def find_triggers(
    pair: Pair, probes: int, moved: Sequence[FlaggedRow], unchanged: Sequence[FlaggedRow], safe: SafeToShow
) -> tuple[dict[RowKey, Trigger], list[str]]:
    """Return the trigger of each row that has one which may be shown, and warnings."""
    probers = [Prober(process, probes // 2) for process in pair.processes]
    try:
        found = [each for side in (NEW, OLD) for each in _triggers_of(side, probers, moved, unchanged)]
    except CannotProbe as why:
        return {}, [f"No triggers are named, because the router cannot be probed: {why}."]
    # A row with several triggers is given the commonest.
    counts = Counter(trigger for trigger, _, _ in found)
    chosen: dict[RowKey, Trigger] = {}
    rows_by_host: dict[Trigger, dict[str, list[FlaggedRow]]] = defaultdict(lambda: defaultdict(list))
    for trigger, host, entry in sorted(found, key=lambda each: (-counts[each[0]], each[:2])):
        if entry.key not in chosen:
            chosen[entry.key] = trigger
            rows_by_host[trigger][host].append(entry)
    with silenced():
        public = {trigger for trigger, rows in rows_by_host.items() if _is_public(trigger, rows, safe)}
    ran_out = any(prober.ran_out for prober in probers)
    warnings = ["The router's probes ran out, so some triggers may not be named."] if ran_out else []
    return {key: trigger for key, trigger in chosen.items() if trigger in public}, warnings


def _triggers_of(
    side: int, probers: Sequence[Prober], moved: Sequence[FlaggedRow], unchanged: Sequence[FlaggedRow]
) -> Iterator[tuple[Trigger, str, FlaggedRow]]:
    """Yield each trigger on which only this version fires, with the word that holds it and the row."""
    own, other = probers[side], probers[1 - side]
    by_category: dict[str, list[FlaggedRow]] = defaultdict(list)
    for entry in moved:
        change = AnswerChange.of(entry.finding.category)
        for category in change.gained if side == NEW else change.lost:
            by_category[category].append(entry._replace(context=replay_of(entry).contexts[side]))
    own.measure([entry for entries in by_category.values() for entry in entries[:3]])
    others = _messages_by_route(side, unchanged)
    searches = [TriggerSearch(own, category, entries, others) for category, entries in by_category.items()]
    own.run(together(search.discover() for search in searches), _SHARE_FOR_DISCOVERY)
    results = own.run(together(search.share_out() for search in searches), _SHARE_FOR_SHARING_OUT)
    for category, triggers in zip(by_category, results, strict=True):
        for text, rows in triggers.hosts.items():
            for entry, host in rows:
                # Both contexts are tried, since it may be the turn before that the change moved.
                with suppress(OutOfProbes):
                    if not any(other.run(other.fires(host, category, each)) for each in replay_of(entry).contexts):
                        yield Trigger(side, category, text), host, entry


def _messages_by_route(side: int, entries: Sequence[FlaggedRow]) -> Mapping[Categories, list[str]]:
    """Return a few messages of each route, the commonest route first, to add a suspected trigger to."""
    by_route: dict[Categories, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        if isinstance(route := replay_of(entry).replies[side], frozenset):
            by_route[route][entry.message[:200]] = None
    ordered = sorted(by_route.items(), key=lambda pair: (-len(pair[1]), sorted(pair[0])))
    return {route: list(messages)[:3] for route, messages in ordered}


def _is_public(trigger: Trigger, rows_by_host: Mapping[str, list[FlaggedRow]], safe: SafeToShow) -> bool:
    commonest = sorted(rows_by_host, key=lambda host: (-len(rows_by_host[host]), host))[:_HOSTS_CHECKED]
    has_public_host = any(safe.is_public(host, rows_by_host[host]) for host in commonest)
    return has_public_host or safe.is_harmless_part(trigger.text, list(rows_by_host))


def group_changes(
    signal: ImpactSignal,
    buckets: Mapping[BucketKey, Sample[FlaggedRow]],
    triggers: Mapping[RowKey, Trigger],
    mistakes: Collection[RowKey],
    safe: SafeToShow,
) -> list[ChangeCause]:
    """Return the causes, the broken first and then the largest. Each row is in exactly one."""
    shown = safe.name if signal.system.is_router else str  # a classifier answers only with its suite's labels
    causes: dict[tuple[str, str], ChangeCause] = {}
    for key, sample in buckets.items():
        parts: dict[tuple[Trigger | None, bool], list[FlaggedRow]] = defaultdict(list)
        for entry in sample.items():
            is_mistake = entry.key in mistakes
            finding = replace(entry.finding, blame=Blame.AGENT if is_mistake else None)
            parts[triggers.get(entry.key), is_mistake].append(entry._replace(finding=finding))
        # A sample is empty if all of its messages were too long to keep.
        for (trigger, is_mistake), entries in parts.items() or [((None, False), [])]:
            new = _empty_cause(signal, key, trigger, is_mistake, shown)
            cause = causes.setdefault((new.kind, new.description), new)
            cause.entries += entries
            cause.count += round(sample.scale * len(entries)) if entries else sample.seen
            is_whole_bucket = len(parts) <= 1 and not trigger and not is_mistake
            cause.estimated |= sample.scale > 1 and not is_whole_bucket
    return sorted(causes.values(), key=lambda cause: (MOVED.index(cause.kind), -cause.count, cause.description))


def _empty_cause(
    signal: ImpactSignal, key: BucketKey, trigger: Trigger | None, is_mistake: bool, shown: Callable[[str], str]
) -> ChangeCause:
    if trigger is None:
        change = AnswerChange.of(key.category)
    elif trigger.side == OLD:
        change = AnswerChange(gained=[], lost=[trigger.category])
    else:
        change = AnswerChange(gained=[trigger.category], lost=[])
    gained, lost = list(map(shown, change.gained)), list(map(shown, change.lost))
    text = trigger.text if trigger else None
    description = f"now raises {change.error}" if change.error else _describe(gained, lost, text)
    if is_mistake:
        description += "; blamed on the agent, which called another category's tool"
    category = [*gained, *lost][0] if trigger else description  # it is part of the key of its guards
    return ChangeCause(
        signal.settings, 0, key.kind, category, [], 0, description, trigger=text, gained=gained, lost=lost
    )


def _describe(gained: Sequence[str], lost: Sequence[str], trigger: str | None) -> str:
    new, old = " and ".join(gained), " and ".join(lost)
    if trigger:
        return f'{new} now fires on "{trigger}"' if new else f'{old} no longer fires on "{trigger}"'
    if new and old:
        return f"{old} became {new}"
    return f"gained {new}" if new else f"lost {old}"


def add_examples(causes: Sequence[Cause], safe: SafeToShow) -> None:
    """Give the largest causes of each effect a sanitised example, which holds the trigger if there is one."""
    by_effect = ([cause for cause in causes if cause.kind == effect] for effect in MOVED)
    waiting = [
        (cause, sorted(cause.entries, key=_typical_first)) for each in by_effect for cause in each[:_ILLUSTRATED]
    ]
    for attempt in range(_EXAMPLES_TRIED):
        waiting = [(cause, entries) for cause, entries in waiting if cause.example is None and attempt < len(entries)]
        examples = safe.examples([entries[attempt] for _, entries in waiting]) if waiting else []
        for (cause, entries), example in zip(waiting, examples, strict=True):
            is_last = attempt + 1 == min(_EXAMPLES_TRIED, len(entries))
            if example and (is_last or (cause.trigger or "") in example.lower()):
                cause.example = example


def _typical_first(entry: FlaggedRow) -> tuple[int, RowKey]:
    return length_rank(entry.message), entry.key
