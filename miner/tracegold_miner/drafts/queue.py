"""The queue: which rows become drafts tonight, and which pending drafts have lost their fault."""

from __future__ import annotations

import math
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any

from tracegold.cases import Case, InvalidCase, main_text, parse_case
from tracegold.dataset_file import existing_cases
from tracegold.decisions import upkeep_of
from tracegold.project import Project
from tracegold_miner.causes import HIDDEN, Cause, GroupedBy, group_key
from tracegold_miner.drafts.draft import GUARD, Draft, Scorer
from tracegold_miner.drafts.drafted_rows import DraftedRows, other_keys
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.store import Decision, Drafts
from tracegold_miner.routing.guards import FaultGuards
from tracegold_miner.rows import FlaggedRow, Misroute
from tracegold_miner.sanitise.sanitiser import fingerprint
from tracegold_miner.text.words import content_words, is_ordinary, similarity

QUOTA = 3
_TOO_ALIKE = 0.6
_OTHER_ROWS = 5
_MOST_REPEATS = 20
"""After this many rows in a row that differ from a case only in their personal data, a group has nothing new."""
_CONSIDERED = 200
_BEST_LENGTH = 5  # words: short, and not so short as to say nothing


@dataclass
class _Allowance:
    """How many more drafts a group may have, and the rows that are next."""

    group: Cause
    round: int
    room: float
    entries: deque[FlaggedRow]
    drafted: list[frozenset[str]] = field(default_factory=list)

    def next_entry(self) -> FlaggedRow | None:
        """Return the best row left that is unlike the group's drafts. A person's labels all count, alike or not."""
        while self.entries:
            said = content_words(self.entries[0].message)
            if self.entries[0].finding.by_person or all(similarity(said, other) < _TOO_ALIKE for other in self.drafted):
                return self.entries[0]
            self.entries.popleft()
        return None

    def note_draft(self, entry: FlaggedRow) -> None:
        """Of the next rows in line, bring those that are least like the drafts so far to the front."""
        self.drafted.append(content_words(entry.message))
        if entry.finding.by_person:
            return

        def likeness(other: FlaggedRow) -> tuple[float, int, int]:
            said = content_words(other.message)
            return (
                -other.finding.priority,
                other.faults,
                round(3 * max(similarity(said, each) for each in self.drafted)),
            )

        front = [self.entries.popleft() for _ in range(min(len(self.entries), _CONSIDERED))]
        self.entries.extendleft(sorted(front, key=likeness, reverse=True))


def _preference(group: Cause, entry: FlaggedRow) -> tuple[Any, ...]:
    """Sort the surest first; then rows with no other fault, and with the trigger in a usual word; then short ones."""
    if not entry.finding.is_fault:
        return entry[:3]
    is_unusual = (
        not any(word in entry.message.lower() for word, _ in group.inside) and group.cause is GroupedBy.SUBSTRING
    )
    return (
        -entry.finding.priority,
        entry.faults,
        is_unusual,
        abs(len(entry.message.split()) - _BEST_LENGTH) // 2,
        *entry[:3],
    )


def _hidden_keys(group: Cause) -> Iterator[str]:
    """Yield the keys that a group had, if detection then hid a name that it now shows, or the reverse."""
    for kind, category in group.whole_buckets:
        yield from (group_key(group.signal, kind, name, GroupedBy.OTHER) for name in (category, HIDDEN))
    if group.trigger and not is_ordinary(group.trigger) and not group.inside:
        yield group_key(group.signal, group.kind, group.category, GroupedBy.PERSONAL)


class DraftQueue:
    def __init__(self, project: Project, drafter: Drafter, decisions: Sequence[Decision]) -> None:
        self._drafter, self._store = drafter, Drafts(project)
        self._pending, self.damaged = self._store.pending()
        suites = {*(signal.suite for signal in project.config.signals), *filter(None, [project.config.agent_suite])}
        cases = {suite: existing_cases(project, suite) for suite in suites}
        moved = {decision.suite for decision in decisions} & project.config.suites.keys() - cases.keys()
        every = [
            case for each in (*cases.values(), *(existing_cases(project, suite) for suite in moved)) for case in each
        ]
        self._cases: dict[Any, Case] = {case.metadata.get("origin", {}).get("draft"): case for case in every}
        self._taken = {
            *self._store.ids(),
            *self._store.guard_ids(),
            *self._cases,
            *(decision.draft for decision in decisions),
        } - {None}
        self._held: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for suite, case in ((suite, case) for suite, each in cases.items() for case in each):
            self._held[suite, fingerprint(case.inputs)].append(case.expected_output)
        for draft in self._pending:
            self._held[draft.suite, fingerprint(draft.case.inputs)].append(draft.case.expected_output)
        upkeep = upkeep_of(project).all()
        self._retired = {each.was for each in upkeep if each.action == "retire"}
        self._renames = [(each.subject, each.to) for each in reversed(upkeep) if each.action == "rename_category"]
        self._decided: dict[str, dict[str, Decision]] = defaultdict(dict)
        for decision in decisions:
            self._decided[decision.group][decision.draft] = decision
        self._decisions = decisions
        self._drafted = DraftedRows(drafter, (), (), ())
        self.undated = 0
        """Rows with no time that were passed over, because a decision that names no row may be about them."""
        self.unsafe = 0
        """Rows that were passed over, because their personal data could not all be replaced."""
        self._closed = {decision.group for decision in decisions if decision.whole_group}
        self.new: list[Draft] = []

    @property
    def size(self) -> int:
        return len(self._pending) + len(self.new)

    @property
    def waiting(self) -> dict[str, Draft]:
        return {draft.id: draft for draft in (*self._pending, *self.new)}

    def fill(self, groups: Sequence[Cause], most_pending: int) -> int:
        """Give each group a draft, largest first, before any gets another. Returns how many more were due."""
        self._closed -= {group.key for group in groups}  # what is left was closed under another grouping
        waiting = [*self._pending, *self._store.guards()[0]]
        self._drafted = DraftedRows(self._drafter, groups, self._decisions, waiting)
        allowances = [allowance for allowance in map(self._allowance, groups) if allowance.room > 0]
        while (
            allowances := [allowance for allowance in allowances if allowance.room > 0 and allowance.next_entry()]
        ) and self.size < most_pending:
            served = allowances[: most_pending - self.size]
            self._drafter.warm([(allowance.group, allowance.entries[0]) for allowance in served])
            for allowance in allowances:
                if self.size < most_pending and (draft := self._draft_one(allowance)):
                    self._store.write(draft)
                    self.new.append(draft)
                    self._taken.add(draft.id)
                    self._held[draft.suite, fingerprint(draft.case.inputs)].append(draft.case.expected_output)
                    allowance.group.drafts.append(draft.id)
                    allowance.room -= 1
        return sum(int(min(allowance.room, len(allowance.entries))) for allowance in allowances)

    def _is_new(self, draft: Draft, group: Cause, entry: FlaggedRow) -> bool:
        """Whether no case, draft or decision has this draft's id or row, and no case or draft has its words."""
        if self._drafted.names_of(group, entry):
            return False
        words = fingerprint(draft.case.inputs)
        return draft.id not in self._taken and words not in self._retired and not self._held.get((draft.suite, words))

    def add_guards(self, guards: FaultGuards, groups: Sequence[Cause]) -> None:
        """Store guards inside the new drafts, where they take no room in the queue."""
        answered = {key for key, decided in self._decided.items() if decided}
        answered |= {guard.group.key for guard in self._store.guards()[0]}
        prepared = guards.prepare(groups, {draft.group.key for draft in self.new}, answered, self._is_new)
        for draft in (each for each in self.new if each.group.key in prepared):
            self._store.write(draft.model_copy(update={"guards": prepared[draft.group.key]}))

    def _keys_of(self, group: Cause) -> list[str]:
        """Return a group's key, and those that it had before its category was renamed."""
        names = [group.category]
        for old, new in self._renames:
            names += [old] if new in names and old not in names else []
        return [replace(group, category=name).key for name in names]

    def _allowance(self, group: Cause) -> _Allowance:
        keys = self._keys_of(group)
        decided = [each for key in keys for each in self._decided[key].values()]
        pending = [draft for draft in self._pending if draft.group.key in keys]
        group.drafts = [draft.id for draft in pending]
        by_person = bool(group.entries) and all(entry.finding.by_person for entry in group.entries)
        quota = (math.inf if by_person else QUOTA) if group.signal.per_group is None else group.signal.per_group
        rounds = {decision.draft: decision.round for decision in decided} | {
            draft.id: draft.group.round for draft in pending
        }
        latest = max(rounds.values(), default=1)
        room = quota - sum(number == latest for number in rounds.values())
        accepted = [
            self._cases[each.draft] for each in decided if each.verdict == "accepted" and each.draft in self._cases
        ]
        if (
            room <= 0
            and group.is_fault
            and not pending
            and accepted
            and all(case.status == "locked" for case in accepted)
        ):
            still_wanted = any(each.verdict == "accepted" and each.round == latest for each in decided)
            latest, room = (latest + 1, quota) if still_wanted else (latest, 0)
        seen = [datetime.fromisoformat(each.last_seen) for each in decided if each.last_seen and each.round < latest]
        entries = [entry for entry in group.entries if not seen or entry.row.time is None or entry.row.time > max(seen)]
        if self._closed and room > 0 and group.kind in tuple(Misroute) and not group.trigger:
            entries = [entry for entry in entries[:_CONSIDERED] if self._closed.isdisjoint(other_keys(group, entry))]
        said = [
            content_words(main_text(inputs))
            for inputs in [*(d.case.inputs for d in pending), *(c.inputs for c in accepted)]
        ]
        is_muted = any(decision.whole_group for decision in decided) or not self._closed.isdisjoint(_hidden_keys(group))
        if is_muted or room <= 0 or self._was_closed_under_another_key(group):
            return _Allowance(group, latest, 0, deque())
        allowance = _Allowance(group, latest, room, deque(), said)
        drafted: dict[str, FlaggedRow] = {}
        self._drafted.study(group)
        for entry in sorted(entries, key=partial(_preference, group)):
            if known_as := self._drafted.names_of(group, entry):
                drafted.setdefault(min(known_as), entry)
            elif self._drafted.may_have(group, entry, keys):
                self.undated += entry.row.time is None
            else:
                allowance.entries.append(entry)
        if allowance.entries:  # another row may say the same, so what these rows' drafts would be today is taken too
            self._taken |= self._drafter.draft_ids(group, drafted.values())
            allowance.drafted += [content_words(entry.message) for entry in drafted.values()]
        return allowance

    def _was_closed_under_another_key(self, group: Cause) -> bool:
        """Whether a group with one cause holds the row of a closed group that is gone."""
        closed = {each.row for each in self._decisions if each.whole_group and each.group in self._closed} - {None}
        has_one_cause = group.trigger or group.cause is GroupedBy.PERSONAL
        return bool(closed and has_one_cause) and any(
            closed & self._drafted.names_of(group, it) for it in group.entries
        )

    def _draft_one(self, allowance: _Allowance) -> Draft | None:
        """Make a draft that keeps the fault. Only after several rows have failed to is one made that does not."""
        fallback: tuple[Draft, FlaggedRow] | None = None
        failures = repeats = 0
        while failures < _OTHER_ROWS and (entry := allowance.next_entry()):
            allowance.entries.popleft()
            candidate = self._drafter.candidate(allowance.group, entry)
            if candidate.id in self._taken:
                allowance.drafted.append(content_words(entry.message))
                continue
            draft = self._drafter.draft(allowance.group, candidate, allowance.round)
            if draft is None:
                self.unsafe += 1
                continue
            alike = self._held[draft.suite, words := fingerprint(draft.case.inputs)]
            if words in self._retired or (draft.case.expected_output in alike if entry.finding.by_person else alike):
                if not entry.finding.by_person and (repeats := repeats + 1) >= _MOST_REPEATS:
                    allowance.entries.clear()
                continue
            if draft.reproduces is not False or entry.finding.by_person:
                fallback = draft, entry
                break
            fallback, failures = fallback or (draft, entry), failures + 1
        if fallback:
            allowance.note_draft(fallback[1])
        return fallback[0] if fallback else None


def mended(project: Project, drafts: Sequence[Draft], scorer: Scorer) -> list[Draft]:
    """Return the drafts that were seen to fail when they were mined, and that pass today.

    One that a reviewer has edited is left alone, and so is one whose suite cannot be run for free.
    """
    found = []
    failed = [each for each in drafts if each.reproduces and each.group.kind != GUARD and not each.is_edited]
    for name, suite in project.config.suites.items():
        cases: list[tuple[Draft, Case]] = []
        for draft in (each for each in failed if each.suite == name and each.case.expected_output):
            with suppress(InvalidCase):
                cases.append((draft, parse_case({**draft.case.model_dump(), "name": draft.id, "metadata": {}}, suite)))
        scores = scorer(name, [case for _, case in cases]) if cases else []
        found += [draft for (draft, _), score in zip(cases, scores, strict=True) if score and score.passed]
    return found


def prune(project: Project, scorer: Scorer, dry_run: bool) -> tuple[list[Draft], list[str]]:
    """Remove the mended drafts, and return them with a message for each damaged file.

    No decision is recorded, so a fault that comes back is drafted again.
    """
    store = Drafts(project)
    with store.locked():
        pending, damaged = store.pending()
        gone = mended(project, pending, scorer)
        for draft in () if dry_run else gone:
            store.path(draft.id).unlink()
    return gone, damaged
