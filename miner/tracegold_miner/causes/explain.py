"""Shares each bucket of findings out among its causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tracegold.project import Project
from tracegold.util.text import counted
from tracegold_miner.causes import keywords
from tracegold_miner.causes.disclosure import DisclosureCheck
from tracegold_miner.causes.probing import Prober, Unprobeable
from tracegold_miner.causes.triggers import Triggers, find_triggers, is_accident
from tracegold_miner.model.finding import Entry, Misroute
from tracegold_miner.model.group import Cause, Group
from tracegold_miner.scan.scanner import Scanner
from tracegold_miner.scan.summary import BucketKey, Summary

_HOSTS_SHOWN, _SMALL_GROUP = 4, 30
_DESCRIPTIONS = {
    Cause.PERSONAL: "fires on a number or on personal data, which is not shown",
    Cause.CONTEXT: "fires whatever is said: a default, or carried over from the turn before",
}


class Explainer:
    def __init__(self, project: Project, summary: Summary, scanner: Scanner, disclosure: DisclosureCheck) -> None:
        self._project, self._summary, self._router, self._disclosure = (
            project,
            summary,
            scanner.routes.router,
            disclosure,
        )
        self._signals = scanner.signals
        self._background = keywords.Background(summary.traffic.rightly_routed)
        self.warnings: list[str] = []

    def groups(self) -> list[Group]:
        """Return every group: faults before samples, and the heaviest first."""
        wholes = {key: self._whole(key) for key in sorted(self._summary.buckets)}
        routing = {key: whole for key, whole in wholes.items() if self._is_misroute(key) and whole.entries}
        triggers = self._probe({key: whole for key, whole in routing.items() if key.kind == Misroute.EXTRA})
        covers = {
            key: keywords.cover(whole.entries, whole.count / len(whole.entries), key.category, self._background)
            for key, whole in routing.items()
            if key.kind == Misroute.MISSED and triggers is not None
        }
        hosts = (
            each for found in (triggers or {}).values() for pair in found.hosts.items() for each in _by_host(*pair)
        )
        self._disclosure.warm([*hosts, *(pair for phrases, _ in covers.values() for pair in phrases)])
        groups: list[Group] = []
        for key, whole in wholes.items():
            if triggers and key in triggers:
                groups += self._extra(whole, triggers[key])
            elif key in covers:
                groups += self._missed(whole, *covers[key])
            else:
                groups += self._clustered(whole, whole.entries) if key in routing else [whole]
        return sorted(
            groups, key=lambda group: (not group.is_fault, -group.weight, -group.count, group.category, group.key)
        )

    def _whole(self, key: BucketKey) -> Group:
        sample, signal = self._summary.buckets[key], self._signals[key.signal]
        from_config = signal.names_come_from_config
        kind, category = (
            (key.kind, key.category) if from_config else map(self._disclosure.name, (key.kind, key.category))
        )
        description = signal.descriptions.get(kind) or kind.replace("_", " ")
        return Group(signal.settings, kind, category, sample.items(), sample.seen, False, description)

    def _probe(self, wholes: dict[BucketKey, Group]) -> dict[BucketKey, Triggers] | None:
        """Return None where no trigger can be trusted: then a proposed keyword could not be either."""
        if self._router is None:
            return None
        prober, found = Prober(self._router, 0), {}
        every = [
            entry for key, each in self._summary.buckets.items() if self._is_misroute(key) for entry in each.items()
        ]
        checked = sorted(every, key=lambda entry: entry[:3])[:100]
        try:
            prober.check_against(checked)
            budget = self._project.config.routing.probes
            for done, (key, whole) in enumerate(sorted(wholes.items(), key=lambda pair: (pair[1].count, pair[0]))):
                prober.budget = share = budget // (len(wholes) - done)  # what a small bucket leaves goes to the larger
                found[key] = find_triggers(prober, key.category, whole.entries)
                budget -= share - prober.budget
            prober.check_against_itself()
            prober.check_against(checked)
        except Unprobeable as why:
            self.warnings.append(f"No triggers are named, because the router cannot be probed: {why}.")
            return None
        return found

    def _is_misroute(self, key: BucketKey) -> bool:
        return self._signals[key.signal].finds_misroutes

    @staticmethod
    def _part(whole: Group, entries: Sequence[Entry], cause: Cause, trigger: str | None = None) -> Group:
        count = round(whole.count * len(entries) / len(whole.entries))
        estimated = whole.count > len(whole.entries)
        return replace(
            whole, entries=list(entries), count=count, estimated=estimated, cause=cause, trigger=trigger, drafts=[]
        )

    def _extra(self, whole: Group, found: Triggers) -> Iterator[Group]:
        private: dict[tuple[int, str], Entry] = {}
        scale = whole.count / len(whole.entries)
        for trigger, rows in found.hosts.items():
            entries, hosts = [entry for entry, _ in rows], _by_host(trigger, rows)
            public = [
                (host, round(len(each) * scale)) for host, each in hosts if self._disclosure.is_public(host, each)
            ]
            if not public and not self._disclosure.is_harmless_part(trigger, [host for _, host in rows]):
                private |= {entry[:2]: entry for entry in entries}
                continue
            accidents = sum(is_accident(trigger, host) for _, host in rows)
            group = self._part(
                whole, entries, Cause.SUBSTRING if accidents > len(rows) / 2 else Cause.AMBIGUOUS, trigger
            )
            group.inside = [(host, count) for host, count in public if host != trigger]
            group.rightly_routed = self._background.relying_on(trigger, whole.category)
            group.description = _describe_trigger(group, len({host for _, host in rows} - {trigger}))
            yield group
        for cause, entries in ((Cause.PERSONAL, list(private.values())), (Cause.CONTEXT, found.always)):
            if entries:
                yield replace(self._part(whole, entries, cause), description=_DESCRIPTIONS[cause])
        yield from self._clustered(whole, found.unexplained)

    def _missed(self, whole: Group, phrases: Sequence[tuple[str, list[Entry]]], rest: list[Entry]) -> Iterator[Group]:
        for phrase, entries in phrases:
            if self._disclosure.is_public(phrase, entries):
                is_known = self._router_knows(phrase, whole.category, entries[0])
                group = self._part(whole, entries, Cause.OUTRANKED if is_known else Cause.KEYWORD, phrase)
                group.rightly_routed = self._background.pulled_in(phrase, whole.category)
                group.description = _describe_keyword(group)
                yield group
            else:
                rest = rest + entries
        yield from self._clustered(whole, rest)

    def _router_knows(self, phrase: str, category: str, entry: Entry) -> bool:
        """A router that stops at its first match misses a category for which it has the word."""
        with suppress(Unprobeable):
            prober = self._router and Prober(self._router, 3)
            if prober and not prober.fires_on_anything(category, entry.context):
                return prober.fires(phrase, category, entry.context)
        return False

    def _clustered(self, whole: Group, entries: Sequence[Entry]) -> Iterator[Group]:
        rest: list[Entry] = []
        for about, members in keywords.clusters(entries):
            if about and self._disclosure.is_public(about[0], members):
                group = self._part(whole, members, Cause.SIMILAR)
                group.about = (about[0], *(word for word in about[1:] if self._disclosure.is_public(word, members)))
                verb = "missed" if whole.kind == Misroute.MISSED else "fires"
                group.description = f"{verb} in similar messages, with {', '.join(group.about)}"
                yield group
            else:
                rest += members
        yield from [self._part(whole, rest, Cause.OTHER)] if rest else []


def _by_host(trigger: str, rows: Sequence[tuple[Entry, str]]) -> list[tuple[str, list[Entry]]]:
    """The trigger as a word, and the commonest words that it sits in.

    Each may cost a pass of the name model, so a small group has few.
    """
    hosts = defaultdict(list)
    for entry, host in rows:
        hosts[host].append(entry)
    alone = [(trigger, hosts.pop(trigger))] if trigger in hosts else []
    commonest = sorted(hosts.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return alone + commonest[: _HOSTS_SHOWN if len(rows) >= _SMALL_GROUP else 2]


def _describe_trigger(group: Group, hosts: int) -> str:
    """`hosts` is how many different words the trigger sits in, shown or not."""
    if group.cause is Cause.AMBIGUOUS:
        needed = f"; it is in {counted(group.rightly_routed, 'right route')} too" if group.rightly_routed else ""
        return f'fires on the word "{group.trigger}", meant another way{needed}'
    shown = group.inside[:3]
    words = ", ".join(f"{word} ({count})" for word, count in shown) + (", …" if shown and hosts > len(shown) else "")
    return f'fires on "{group.trigger}", inside {words or "names and other words"}'


def _describe_keyword(group: Group) -> str:
    if group.cause is Cause.OUTRANKED:
        return f'missed, though "{group.trigger}" alone routes here: something else in these messages wins'
    noun = "phrase" if " " in (group.trigger or "") else "word"
    spoilt = counted(group.rightly_routed or 0, "right route")
    return f'missed; these messages have the {noun} "{group.trigger}", which would spoil {spoilt}'
