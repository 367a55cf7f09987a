"""Sharing each bucket of findings out among its causes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from tracegold.project import Project
from tracegold.routing.router import Router
from tracegold_miner.causes import keywords
from tracegold_miner.causes.disclosure import DisclosureCheck
from tracegold_miner.causes.probing import Prober, Unprobeable
from tracegold_miner.causes.triggers import Triggers, find_triggers, is_accident
from tracegold_miner.model.finding import Entry
from tracegold_miner.model.group import Group
from tracegold_miner.scan.summary import BucketKey, Summary

_HOSTS_SHOWN, _SMALL_GROUP = 4, 30


class Explainer:
    def __init__(self, project: Project, summary: Summary, router: Router | None, disclosure: DisclosureCheck) -> None:
        self._project, self._summary, self._router, self._disclosure = project, summary, router, disclosure
        self._background = keywords.Background(summary.background)
        self.warnings: list[str] = []

    def groups(self) -> list[Group]:
        """Faults before samples, and heaviest first."""
        wholes = {key: self._whole(key) for key in sorted(self._summary.buckets)}
        routing = {key: whole for key, whole in wholes.items() if whole.signal.kind == "routing" and whole.entries}
        triggers = self._probe({key: whole for key, whole in routing.items() if key.kind == "extra"})
        covers = {
            key: keywords.cover(whole.entries, whole.count / len(whole.entries), key.category, self._background)
            for key, whole in routing.items()
            if key.kind == "missed" and triggers is not None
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
        sample, signal = self._summary.buckets[key], self._project.config.signals[key.signal]
        from_config = signal.kind in ("label", "feedback", "sample", "rephrase")
        kind, category = (
            (key.kind, key.category) if from_config else map(self._disclosure.name, (key.kind, key.category))
        )
        return Group(signal, kind, category, sample.items(), sample.seen, estimated=False)

    def _probe(self, wholes: dict[BucketKey, Group]) -> dict[BucketKey, Triggers] | None:
        """None where no trigger can be trusted: then a proposed keyword could not be either."""
        if self._router is None:
            return None
        prober, found = Prober(self._router, 0), {}
        every = [
            entry for key, each in self._summary.buckets.items() if self._is_routing(key) for entry in each.items()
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

    def _is_routing(self, key: BucketKey) -> bool:
        return self._project.config.signals[key.signal].kind == "routing"

    @staticmethod
    def _part(whole: Group, entries: Sequence[Entry], cause: str, trigger: str | None = None) -> Group:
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
            group = self._part(whole, entries, "substring" if accidents > len(rows) / 2 else "ambiguous", trigger)
            group.inside = [(host, count) for host, count in public if host != trigger]
            group.hosts = len({host for _, host in rows} - {trigger})
            group.rightly_routed = self._background.relying_on(trigger, whole.category)
            yield group
        for cause, entries in (("personal", list(private.values())), ("context", found.always)):
            yield from [self._part(whole, entries, cause)] if entries else []
        yield from self._clustered(whole, found.unexplained)

    def _missed(self, whole: Group, phrases: Sequence[tuple[str, list[Entry]]], rest: list[Entry]) -> Iterator[Group]:
        for phrase, entries in phrases:
            if self._disclosure.is_public(phrase, entries):
                is_known = self._router_knows(phrase, whole.category, entries[0])
                group = self._part(whole, entries, "outranked" if is_known else "keyword", phrase)
                group.rightly_routed = self._background.pulled_in(phrase, whole.category)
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
                group = self._part(whole, members, "similar")
                group.about = (about[0], *(word for word in about[1:] if self._disclosure.is_public(word, members)))
                yield group
            else:
                rest += members
        yield from [self._part(whole, rest, "other")] if rest else []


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
