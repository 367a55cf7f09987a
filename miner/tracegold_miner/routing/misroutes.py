"""Groups a router's misroutes: by their triggers where experiments show some, and otherwise by their meaning."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise

from tracegold.project import Project
from tracegold.router import Categories, Router
from tracegold.util.text import counted
from tracegold_miner.causes import Cause, GroupedBy, Grouping, merged
from tracegold_miner.grouping.topics import Topics, closeness_to, having
from tracegold_miner.routing.fixes import FixSearch
from tracegold_miner.routing.keyword_lines import add_places
from tracegold_miner.routing.routes import JudgedRow, RouteStats
from tracegold_miner.routing.triggers import (
    CannotProbe,
    Experiment,
    OutOfProbes,
    Prober,
    Triggers,
    TriggerSearch,
    is_accident,
    together,
)
from tracegold_miner.routing.under_test import RouterUnderTest
from tracegold_miner.rows import FlaggedRow, Misroute, RowKey
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.scan.sample import Sample
from tracegold_miner.text.words import WORD, words

_MOST_PHRASES = 20
_PRECISION = 0.6
_LEAST_SHARE = 0.002
"""Of all misroutes. Without it, a large log has hundreds of causes, each slow to test and to sanitise."""


def _smallest_cause(entries: Sequence[FlaggedRow], scale: float, background: Background) -> float:
    """Return how many of a bucket's entries make a cause, where each stands for `scale` rows. Fewer are noise."""
    return max(3, len(entries) // 100, background.misrouted * _LEAST_SHARE // scale)


def phrases_of(message: str) -> set[str]:
    """Return a message's words and pairs of neighbouring words, except those made only of function words."""
    function_words = words("function")
    tokens = re.findall(rf"{WORD.pattern}|[\d.,;:!?]", message[:500].lower())  # digits and punctuation part a pair
    singles = {token for token in tokens if len(token) > 1 and token not in function_words}
    pairs = {f"{a} {b}" for a, b in pairwise(tokens) if (a in singles or b in singles) and len(a) > 1 and len(b) > 1}
    return singles | pairs


class Background:
    """The messages that are routed rightly today, and how many are not."""

    def __init__(self, stats: RouteStats) -> None:
        self.rows = [(row.opening.lower(), row.implied) for row in stats.rightly_routed()]
        self.misrouted = stats.routed["", True]
        self._scale = stats.routed["", False] / len(self.rows) if self.rows else 0

    @cached_property
    def _index(self) -> dict[str, list[Categories]]:
        index = defaultdict(list)
        for message, categories in self.rows:
            for phrase in phrases_of(message):
                index[phrase].append(categories)
        return index

    def pulled_in(self, phrase: str, category: str) -> int:
        """How many would go to `category` wrongly, if this whole word or phrase sent them there."""
        return round(self._scale * sum(category not in each for each in self._index.get(phrase, ())))

    def saying(self, word: str, category: str) -> int:
        """Return how many of the category's have this whole word."""
        return round(self._scale * sum(category in each for each in self._index.get(word, ())))

    def relying_on(self, trigger: str, category: str) -> int:
        return round(
            self._scale * sum(category in categories and trigger in message for message, categories in self.rows)
        )


def covering_phrases(
    entries: Sequence[FlaggedRow], scale: float, category: str, background: Background
) -> tuple[list[tuple[str, list[FlaggedRow]]], list[FlaggedRow]]:
    """Choose keywords by greedy set cover. Returns each with the misses that it covers, and then the misses left."""
    smallest = _smallest_cause(entries, scale, background)
    holders: dict[str, set[int]] = defaultdict(set)
    for index, entry in enumerate(entries):
        for phrase in phrases_of(entry.message):
            holders[phrase].add(index)
    costs = {
        phrase: background.pulled_in(phrase, category) for phrase, rows in holders.items() if len(rows) >= smallest
    }
    left, found = set(range(len(entries))), list[tuple[str, list[FlaggedRow]]]()
    while costs and len(found) < _MOST_PHRASES:
        gains = {phrase: len(holders[phrase] & left) for phrase in costs}
        costs = {
            p: cost
            for p, cost in costs.items()
            if gains[p] >= smallest and gains[p] * scale >= _PRECISION * (gains[p] * scale + cost)
        }
        if costs:
            best = min(costs, key=lambda phrase: (costs[phrase] / 2 - gains[phrase] * scale, phrase.count(" "), phrase))
            found.append((best, [entries[index] for index in sorted(holders[best] & left)]))
            left -= holders[best]
    return found, [entries[index] for index in sorted(left)]


_HOSTS_SHOWN, _SMALL_CAUSE = 4, 30
_DESCRIPTIONS = {
    GroupedBy.PERSONAL: "fires on a number or on personal data, which is not shown",
    GroupedBy.CONTEXT: "fires whatever is said: a default, or carried over from the turn before",
}


class KeywordCauses:
    def __init__(self, prober: Prober, background: Background, by_topic: TopicCauses, safe: SafeToShow) -> None:
        self._prober, self._background, self._by_topic, self._safe = prober, background, by_topic, safe

    def warm(self, triggers: Iterable[Triggers], phrases: Iterable[tuple[str, list[FlaggedRow]]]) -> None:
        """Check in one go which words may be shown, which is quicker than one by one."""
        hosts = (each for found in triggers for pair in found.hosts.items() for each in _by_host(*pair))
        self._safe.warm([*hosts, *phrases])

    def extra(self, whole: Cause, found: Triggers) -> Iterator[Cause]:
        """Yield a cause for each trigger. The rows that none explains are the caller's to place."""
        private: dict[RowKey, FlaggedRow] = {}
        scale = whole.count / len(whole.entries)
        for trigger, rows in found.hosts.items():
            entries = [entry for entry, _ in rows]
            hosts = _by_host(trigger, rows)
            public = [(host, round(len(each) * scale)) for host, each in hosts if self._safe.is_public(host, each)]
            if not public and not self._safe.is_harmless_part(trigger, [host for _, host in rows]):
                private |= {entry.key: entry for entry in entries}
                continue
            is_mostly_accident = sum(is_accident(trigger, host) for _, host in rows) > len(rows) / 2
            cause = whole.part(entries, GroupedBy.SUBSTRING if is_mostly_accident else GroupedBy.AMBIGUOUS, trigger)
            cause.inside = [(host, count) for host, count in public if host != trigger]
            cause.rightly_routed = self._background.relying_on(trigger, whole.category)
            cause.description = _describe_trigger(cause, len({host for _, host in rows} - {trigger}))
            yield cause
        for grouped_by, entries in ((GroupedBy.PERSONAL, list(private.values())), (GroupedBy.CONTEXT, found.always)):
            if entries:
                yield replace(whole.part(entries, grouped_by), description=_DESCRIPTIONS[grouped_by])

    def missed(
        self, whole: Cause, phrases: Sequence[tuple[str, list[FlaggedRow]]], rest: list[FlaggedRow]
    ) -> Iterator[Cause]:
        for phrase, entries in phrases:
            if self._safe.is_public(phrase, entries):
                is_known = self._prober.run(self._router_knows(phrase, whole.category, entries[0]))
                cause = whole.part(entries, GroupedBy.OUTRANKED if is_known else GroupedBy.KEYWORD, phrase)
                cause.rightly_routed = self._background.pulled_in(phrase, whole.category)
                cause.description = _describe_keyword(cause)
                yield cause
            else:
                rest = rest + entries
        yield from self.clustered(whole, rest)

    def _router_knows(self, phrase: str, category: str, entry: FlaggedRow) -> Experiment[bool]:
        """A router that stops at its first match misses a category for which it has the word."""
        with suppress(OutOfProbes):
            if not (yield from self._prober.fires_on_anything(category, entry.context)):
                return (yield from self._prober.fires(phrase, category, entry.context))
        return False

    def clustered(self, whole: Cause, entries: Sequence[FlaggedRow]) -> Iterator[Cause]:
        """Group by meaning the rows that no keyword explains."""
        if not entries:
            return
        bucket = whole.part(sorted(entries, key=lambda entry: entry.key), GroupedBy.OTHER)
        scale = bucket.count / len(entries)
        smallest = _smallest_cause(entries, scale, self._background) * scale
        bucket = _thinned(bucket, share=_MOST_EMBEDDED * scale / max(1, self._background.misrouted))
        verb = "missed" if whole.kind == Misroute.MISSED else "fires"
        placed = set[int]()
        for cause in self._by_topic.clusters(bucket, smallest):
            cause.description = f"{verb} in similar messages, with {', '.join(cause.about)}"
            placed.update(map(id, cause.entries))
            yield cause
        if rest := [entry for entry in bucket.entries if id(entry) not in placed]:
            yield bucket.part(rest, GroupedBy.OTHER)


def _by_host(trigger: str, rows: Sequence[tuple[FlaggedRow, str]]) -> list[tuple[str, list[FlaggedRow]]]:
    """Return the trigger as a word, and the commonest words that it sits in.

    Each may cost a pass of the name model, so a small cause has few.
    """
    hosts = defaultdict(list)
    for entry, host in rows:
        hosts[host].append(entry)
    alone = [(trigger, hosts.pop(trigger))] if trigger in hosts else []
    commonest = sorted(hosts.items(), key=lambda pair: (-len(pair[1]), pair[0]))
    return alone + commonest[: _HOSTS_SHOWN if len(rows) >= _SMALL_CAUSE else 2]


def _describe_trigger(cause: Cause, hosts: int) -> str:
    """`hosts` is how many different words the trigger sits in, shown or not."""
    if cause.grouped_by is GroupedBy.AMBIGUOUS:
        needed = f"; it is in {counted(cause.rightly_routed, 'right route')} too" if cause.rightly_routed else ""
        return f'fires on the word "{cause.trigger}", meant another way{needed}'
    shown = cause.inside[:3]
    words = ", ".join(f"{word} ({count})" for word, count in shown) + (", …" if shown and hosts > len(shown) else "")
    return f'fires on "{cause.trigger}", inside {words or "names and other words"}'


def _describe_keyword(cause: Cause) -> str:
    if cause.grouped_by is GroupedBy.OUTRANKED:
        return f'missed, though "{cause.trigger}" alone routes here: something else in these messages wins'
    noun = "phrase" if " " in (cause.trigger or "") else "word"
    return f'missed; these messages have the {noun} "{cause.trigger}"'


_MOST_CAUSES, _MOST_EMBEDDED = 20, 5000


class TopicCauses:
    def __init__(self, topics: Topics, background: Background, safe: SafeToShow) -> None:
        self._topics, self._background, self._safe = topics, background, safe

    def causes(self, buckets: Sequence[Cause]) -> list[Cause]:
        """Cluster each bucket by meaning. Clusters under 3 rows or 1% of all, or past the 20th, share one cause."""
        share = min(1, _MOST_EMBEDDED / max(1, sum(len(each.entries) for each in buckets)))
        buckets = [_thinned(each, share) for each in buckets if each.entries]
        smallest = max(3, sum(each.count for each in buckets) // 100)
        found = []
        for bucket in buckets:
            for cause in self.clusters(bucket, smallest):
                cause.description, cause.by_topic = self._describe(cause, bucket), True
                found.append(cause)
        found = sorted(found, key=lambda cause: (-cause.count, cause.key))[:_MOST_CAUSES]
        placed = {id(entry) for cause in found for entry in cause.entries}
        left = (
            each.part([entry for entry in each.entries if id(entry) not in placed], GroupedBy.OTHER) for each in buckets
        )
        return [*found, *merged([each for each in left if each.entries], "misrouted, in ways too rare to group")]

    def clusters(self, bucket: Cause, smallest: float) -> Iterator[Cause]:
        """Yield the clusters that have at least `smallest` of the log's rows, and a word that may be shown."""
        if bucket.count < smallest:
            return
        vectors = self._topics.vectors([entry.message for entry in bucket.entries])
        by_topic: dict[str, list[int]] = defaultdict(list)
        for members in self._topics.clusters(vectors):
            entries = [bucket.entries[n] for n in members]
            if len(members) * bucket.count >= smallest * len(bucket.entries) and (about := self.about(entries)):
                by_topic[about[0]] += members
        for topic, members in by_topic.items():
            cause = bucket.part([bucket.entries[n] for n in sorted(members)], GroupedBy.SIMILAR)
            others = [word for word in self.about(cause.entries) if word != topic]
            cause.topic, cause.about = topic, (topic, *others[:2])
            own = vectors[sorted(members)]
            cause.typical = cause.entries[int(closeness_to(own, own).round(4).argmax())]
            yield cause

    def about(self, entries: Sequence[FlaggedRow]) -> tuple[str, ...]:
        return self._topics.public_words(entries, self._safe)

    def _describe(self, cause: Cause, bucket: Cause) -> str:
        """Count the category's requests that have the cause's first word, so that anyone can check the figures."""
        topic, others = cause.about[0], ", ".join(cause.about[1:])
        subject = f"requests about {topic}" + (f" ({others})" if others else "")
        if cause.kind == Misroute.EXTRA:
            return f"{subject} are sent here too"
        wrong, scale = having(topic, bucket.entries), bucket.count / len(bucket.entries)
        total = round(len(wrong) * scale) + self._background.saying(topic, cause.category)
        routes = Counter(" and ".join(entry.finding.observed["categories"]) for entry in wrong)
        route, count = min(routes.items(), key=lambda pair: (-pair[1], pair[0]))
        place = f"to {self._safe.name(route)}" if route else "nowhere"
        if count < 0.8 * len(wrong):
            place, count = f"elsewhere (most often {place})", len(wrong)
        return f"{subject} go {place}, {'about ' if cause.estimated else ''}{round(count * scale):,} of {total:,} times"


def _thinned(bucket: Cause, share: float) -> Cause:
    """Keep a share of the entries. They are in the order of a hash, so the first ones are a fair sample."""
    return replace(bucket, entries=bucket.entries[: max(1, int(share * len(bucket.entries)))])


_MESSAGES_OF_A_ROUTE = 3
_SHARE_FOR_DISCOVERY = 0.75


def group_misroutes(
    buckets: Sequence[Cause],
    project: Project,
    router: Router | None,
    stats: RouteStats,
    topics: Topics,
    safe: SafeToShow,
) -> Grouping:
    background = Background(stats)
    misroutes = Misroutes(project, router, background, TopicCauses(topics, background, safe), safe)
    causes = misroutes.causes(buckets, stats.judged)
    add_places(project, causes, background.rows)
    causes = [replace(cause, among=_expected_categories(cause)) for cause in causes]
    absorbed = [(buckets[0].signal_index, entry) for entry in misroutes.absorbed]
    return Grouping(causes, misroutes.warnings, absorbed, misroutes.probes_left)


def _expected_categories(cause: Cause) -> Categories:
    return frozenset(name for entry in cause.entries for name in entry.finding.expected_output["categories"])


class Misroutes:
    def __init__(
        self,
        project: Project,
        router: Router | None,
        background: Background,
        by_topic: TopicCauses,
        safe: SafeToShow,
    ) -> None:
        routing = project.config.routing
        self._prober = Prober(router, routing.probes) if router and not routing.live else None
        self._background, self._by_topic, self._safe = background, by_topic, safe
        self._cases = RouterUnderTest(project, suite=None).cases()
        self.warnings: list[str] = []
        self.absorbed: list[FlaggedRow] = []
        """Extra categories with no trigger, which are only the other side of a missed one."""

    @property
    def probes_left(self) -> int:
        return self._prober.budget if self._prober else 0

    def causes(self, buckets: Sequence[Cause], judged: Sample[JudgedRow]) -> list[Cause]:
        extra = [each for each in buckets if each.kind == Misroute.EXTRA]
        missed = [each for each in buckets if each.kind == Misroute.MISSED]
        found = self._find_triggers(self._prober, buckets, extra) if self._prober else None
        if self._prober is None or found is None:
            return self._by_topic.causes([*missed, *(self._only_extra(each, each.entries) for each in extra)])
        by_keyword = KeywordCauses(self._prober, self._background, self._by_topic, self._safe)
        if not _is_keyword_router(found):
            return self._mostly_by_topic(by_keyword, missed, extra, found)
        covers = [
            covering_phrases(each.entries, each.count / len(each.entries), each.category, self._background)
            for each in missed
        ]
        by_keyword.warm(found, (pair for phrases, _ in covers for pair in phrases))
        causes = [
            cause for each, cover in zip(missed, covers, strict=True) for cause in by_keyword.missed(each, *cover)
        ]
        for each, triggers in zip(extra, found, strict=True):
            causes += by_keyword.extra(each, triggers)
            causes += by_keyword.clustered(each, self._only_extra(each, triggers.unexplained).entries)
        fixes = FixSearch(self._prober, judged, self._cases, self._safe)
        fixes.propose(causes)
        self.warnings += fixes.warnings
        return causes

    def _mostly_by_topic(
        self, by_keyword: KeywordCauses, missed: Sequence[Cause], extra: Sequence[Cause], found: Sequence[Triggers]
    ) -> list[Cause]:
        """In a learned router, many words sway an answer. Name only one that decides it wherever it is put."""
        causes, rest = list[Cause](), list(missed)
        for bucket, triggers in zip(extra, found, strict=True):
            smallest = max(3, sum(len(each.entries) for each in extra) // 100)
            hosts = {
                word: rows
                for word, rows in triggers.hosts.items()
                if word in triggers.decisive and len(rows) >= smallest
            }
            causes += by_keyword.extra(bucket, Triggers(hosts))
            explained = {entry.key for rows in hosts.values() for entry, _ in rows}
            rest.append(self._only_extra(bucket, [entry for entry in bucket.entries if entry.key not in explained]))
        return [*causes, *self._by_topic.causes(rest)]

    def _only_extra(self, bucket: Cause, entries: Sequence[FlaggedRow]) -> Cause:
        """Keep the rows that missed no category. The others are one misroute, and are grouped where they missed."""
        kept: list[FlaggedRow] = []
        for entry in entries:
            missed_some = set(entry.finding.expected_output["categories"]) - set(entry.finding.observed["categories"])
            if missed_some:
                self.absorbed.append(entry)
            else:
                kept.append(entry)
        return bucket.part(kept, GroupedBy.OTHER)

    def _find_triggers(self, prober: Prober, buckets: Sequence[Cause], extra: Sequence[Cause]) -> list[Triggers] | None:
        """Return the triggers of each bucket of `extra`, or None where no experiment can be trusted."""
        every = sorted((entry for each in buckets for entry in each.entries), key=lambda entry: entry.key)
        others = self._other_messages(every)
        searches = [TriggerSearch(prober, each.entries[0].finding.category, each.entries, others) for each in extra]
        try:
            prober.measure(every)
            prober.check_against(every[:100])
            prober.run(together(search.discover() for search in searches), _SHARE_FOR_DISCOVERY)
            found = prober.run(together(search.share_out() for search in searches))
            prober.check_against_itself()
            prober.check_against(every[:100])
        except CannotProbe as why:
            self.warnings.append(f"No triggers are named, because the router cannot be probed: {why}.")
            return None
        if prober.ran_out:
            self.warnings.append("The router's probes ran out, so some triggers may not be named.")
        return found

    def _other_messages(self, wrong: Sequence[FlaggedRow]) -> Mapping[Categories, list[str]]:
        """Return a few messages of each route, the commonest route first, to add a suspected trigger to."""
        by_route: dict[Categories, dict[str, None]] = defaultdict(dict)
        unrouted = ((entry.message, frozenset[str]()) for entry in wrong if not entry.finding.observed["categories"])
        for message, route in (*self._background.rows[:2000], *unrouted):
            by_route[route][message[:200]] = None
        ordered = sorted(by_route.items(), key=lambda pair: (bool(pair[0]), -len(pair[1]), sorted(pair[0])))
        return {route: list(messages)[:_MESSAGES_OF_A_ROUTE] for route, messages in ordered}


def _is_keyword_router(found: Sequence[Triggers]) -> bool:
    """Whether triggers, or a default, explain most of the categories that fired wrongly."""
    explained = sum(len({entry.key for rows in each.hosts.values() for entry, _ in rows}) for each in found)
    unexplained, always = sum(len(each.unexplained) for each in found), sum(len(each.always) for each in found)
    return explained >= unexplained or (not explained and always > 4 * unexplained)
