"""The queue: which rows become drafts tonight."""

from __future__ import annotations

import re
import sys
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from tracegold.cases import Case, main_text
from tracegold.dataset_file import existing_cases
from tracegold.decisions import upkeep_of
from tracegold.project import Project
from tracegold.util.values import as_text, plain
from tracegold_miner.causes import HIDDEN, Cause, GroupedBy, group_key
from tracegold_miner.drafts.draft import Draft, DraftCase
from tracegold_miner.drafts.drafted_rows import DraftedRows
from tracegold_miner.drafts.drafter import Drafter
from tracegold_miner.drafts.outdated import settings_digest
from tracegold_miner.drafts.readings import calls_in
from tracegold_miner.drafts.store import Decision, Drafts, distrusted_signs
from tracegold_miner.routing.drafting import other_keys
from tracegold_miner.rows import Finding, FlaggedRow
from tracegold_miner.sanitise.sanitiser import fingerprint
from tracegold_miner.text.examples import has_rare, is_new_wording, length_rank
from tracegold_miner.text.words import content_words, is_ordinary, is_rare, similarity

_QUOTA = 3
_OTHER_ROWS = 5
_MOST_REPEATS = 20
"""After this many rows in a row that differ from a case only in their personal data, a cause has nothing new."""
_CONSIDERED = 200
_NAME_OR_NUMBER = re.compile(r"(?<=[\w,] )[A-Z]\S*|\S*[\d@]\S*")


def _shape(request: str) -> frozenset[str]:
    """Return a request's content words without its names, ids and numbers, which do not make it another test."""
    words = frozenset(word for word in content_words(_NAME_OR_NUMBER.sub("", request)) if not is_rare(word))
    return words or content_words(request)


def _forbidden_calls(expected: Mapping[str, Any]) -> set[str]:
    calls = calls_in({"forbidden_tools": plain(expected.get("forbidden_tools"))})
    return {as_text(call) for call in calls if call.get("arguments")}


@dataclass
class _Allowance:
    """How many more drafts a cause may have, and the rows that are next."""

    cause: Cause
    round: int
    room: int
    draft_ids: list[str]
    words_of: Callable[[str], frozenset[str]]
    entries: deque[FlaggedRow] = field(default_factory=deque)
    drafted: list[frozenset[str]] = field(default_factory=list)
    """The words of the cause's drafts and cases so far."""
    forbidden: set[str] = field(default_factory=set)
    """The calls, with their arguments, that those forbid."""

    def next_entry(self) -> FlaggedRow | None:
        """Return the best row left that is unlike the cause's drafts. A person's labels all count, alike or not."""
        while self.entries:
            entry = self.entries[0]
            is_new_call = self.forbidden.isdisjoint(_forbidden_calls(entry.finding.expected_output))
            if entry.finding.by_person or (is_new_call and is_new_wording(self.words_of(entry.message), self.drafted)):
                return entry
            self.entries.popleft()
        return None

    def note(self, request: str, expected: Mapping[str, Any]) -> None:
        """Take note of a case, a draft or a drafted row, so that none like it is drafted."""
        self.drafted.append(self.words_of(request))
        self.forbidden |= _forbidden_calls(expected)

    def note_draft(self, entry: FlaggedRow) -> None:
        """Of the next rows in line, bring those that are least like the drafts so far to the front."""
        self.note(entry.message, entry.finding.expected_output)
        if entry.finding.by_person:
            return

        def likeness(other: FlaggedRow) -> tuple[float, int, bool, int]:
            said = self.words_of(other.message)
            closest = max(similarity(said, each) for each in self.drafted)
            return _sureness(other), other.faults, has_rare(other.message), round(3 * closest)

        front = [self.entries.popleft() for _ in range(min(len(self.entries), _CONSIDERED))]
        self.entries.extendleft(sorted(front, key=likeness, reverse=True))


def _still_due(allowances: Iterable[_Allowance]) -> list[_Allowance]:
    return [allowance for allowance in allowances if allowance.room > 0 and allowance.next_entry()]


def _sureness(entry: FlaggedRow) -> float:
    """Sort the surest first, in bands, so that a plain row can win over one that is hardly surer."""
    return -round(entry.finding.priority, 1)


def _preference(cause: Cause, entry: FlaggedRow) -> tuple[Any, ...]:
    """Sort the surest first; then rows with no other fault, the trigger in a usual word, and nothing rare."""
    if not entry.finding.is_fault:
        return has_rare(entry.message), entry.key
    message = entry.message.lower()
    is_unusual = cause.grouped_by is GroupedBy.SUBSTRING and not any(word in message for word, _ in cause.inside)
    among_equals = -entry.finding.priority, length_rank(entry.message), entry.key
    return _sureness(entry), entry.faults, is_unusual, has_rare(entry.message), among_equals


def _hidden_keys(cause: Cause) -> Iterator[str]:
    """Yield the keys that a cause had, if detection then hid a name that it now shows, or the reverse."""
    for kind, category in cause.whole_buckets:
        yield from (group_key(cause.signal, kind, name, GroupedBy.OTHER) for name in (category, HIDDEN))
    if cause.trigger and not is_ordinary(cause.trigger) and not cause.inside:
        yield group_key(cause.signal, cause.kind, cause.category, GroupedBy.PERSONAL)


def _is_sign(finding: Finding) -> bool:
    """Whether a rule, and no reader or person, said which step of a conversation is wrong and what to expect there."""
    return finding.turn >= 0 and finding.step is not None and bool(finding.expected_output) and not finding.transcript


class Quota(NamedTuple):
    """How many drafts a cause may have in one round."""

    most: int = sys.maxsize
    unrejected: int = sys.maxsize
    """How many of them may be pending or accepted."""

    def room(self, drafted: int = 0, rejected: int = 0) -> int:
        return min(self.most - drafted, self.unrejected - (drafted - rejected))


def quota_of(cause: Cause) -> Quota:
    if cause.signal.per_group is not None:
        return Quota(cause.signal.per_group)
    if cause.entries and all(entry.finding.by_person for entry in cause.entries):
        return Quota()
    # A sign's drafts for one cause test the same thing, so the next is made only if the last was rejected.
    return Quota(_QUOTA, 1 if any(_is_sign(entry.finding) for entry in cause.entries) else _QUOTA)


def _round_and_room(
    cause: Cause, decided: Sequence[Decision], pending: Sequence[Draft], accepted: Sequence[Case]
) -> tuple[int, int]:
    """Return the round that a cause is in, and how many more drafts it may have in it."""
    rounds = {decision.draft: decision.round for decision in decided}
    rounds |= {draft.id: draft.group.round for draft in pending}
    latest = max(rounds.values(), default=1)
    drafted = {draft for draft, number in rounds.items() if number == latest}
    rejected = drafted & {each.draft for each in decided if each.verdict != "accepted"}
    room = quota_of(cause).room(len(drafted), len(rejected))
    # A fault that goes on after all its cases were locked is reopened, unless its last round was all rejected.
    all_locked = accepted and all(case.status == "locked" for case in accepted)
    still_wanted = any(each.verdict == "accepted" and each.round == latest for each in decided)
    if room <= 0 and cause.is_fault and not pending and all_locked and still_wanted:
        return latest + 1, quota_of(cause).room()
    return latest, room


class _Existing:
    """The cases and drafts that a project has or has had, which must not be drafted again."""

    def __init__(self, project: Project, pending: Sequence[Draft], decisions: Sequence[Decision]) -> None:
        config, store = project.config, Drafts(project)
        suites = {signal.suite for signal in config.signals} | {decision.suite for decision in decisions}
        cases = {name: existing_cases(project, name) for name in config.suites if name in {*suites, config.agent_suite}}
        self.case_of_draft: dict[Any, Case] = {
            case.metadata.get("origin", {}).get("draft"): case for own in cases.values() for case in own
        }
        self.ids = {*store.ids(), *store.guard_ids(), *self.case_of_draft, *(each.draft for each in decisions)}
        self._retired = {(each.suite, each.was) for each in upkeep_of(project).all() if each.action == "retire"}
        self._expectations: dict[tuple[str, str], list[Any]] = defaultdict(list)
        """By suite and wording."""
        for suite, own in cases.items():
            for case in own:
                self._expectations[suite, fingerprint(case.inputs)].append(case.expected_output)
        for draft in pending:
            self.add(draft)

    def add(self, draft: Draft) -> None:
        self.ids.add(draft.id)
        self._expectations[draft.suite, fingerprint(draft.case.inputs)].append(draft.case.expected_output)

    def has_wording(self, draft: Draft, by_person: bool = False) -> bool:
        """Whether its suite has its wording, or has retired it. A person's new label for the same words is new."""
        key = draft.suite, fingerprint(draft.case.inputs)
        expectations = self._expectations[key]
        return key in self._retired or (draft.case.expected_output in expectations if by_person else bool(expectations))


@dataclass(frozen=True)
class Queued:
    """What came of filling the queue."""

    causes: list[Cause]
    """Each with the ids of its pending drafts."""
    new: list[Draft]
    waiting: dict[str, Draft]
    """Every pending draft, new or not, by its id."""
    withheld: int
    """Drafts that were due, and for which the queue had no room."""
    undated: int
    """Rows with no time that were passed over, because a decision that names no row may be about them."""
    unsafe: int
    """Rows that were passed over, because their personal data could not all be replaced."""
    unverified: int
    """Rows that were passed over, because a sign's expectation for them did not hold."""
    damaged: list[str]
    """A message for each draft's file that cannot be read."""


class DraftQueue:
    """Chooses and stores the drafts of some causes. Use it while the store is locked."""

    def __init__(
        self, project: Project, drafter: Drafter, causes: Sequence[Cause], decisions: Sequence[Decision]
    ) -> None:
        self._drafter, self._causes, self._decisions = drafter, causes, decisions
        self._project, self._store = project, Drafts(project)
        self._pending, self._damaged = self._store.pending()
        self._existing = _Existing(project, self._pending, decisions)
        changes = reversed(upkeep_of(project).all())
        self._renames = [(each.subject, each.to) for each in changes if each.action == "rename_category"]
        self._decided: dict[str, dict[str, Decision]] = defaultdict(dict)
        for decision in decisions:
            self._decided[decision.group][decision.draft] = decision
        self._closed = {each.group for each in decisions if each.whole_group} - {cause.key for cause in causes}
        """The keys of closed causes whose rows may be under another key tonight."""
        self._guards, _ = self._store.guards()
        self._drafted = DraftedRows(drafter, causes, decisions, [*self._pending, *self._guards])
        self._undated = self._unsafe = self._unverified = 0

    def fill(self, most_pending: int) -> Queued:
        """Give each cause a draft, largest first, before any gets another. Distrusted signs get what is left."""
        allowances = [self._allowance(cause) for cause in self._causes]
        due, free = _still_due(allowances), most_pending - len(self._pending)
        new: list[Draft] = []
        distrusted = distrusted_signs(self._decisions)
        while due and len(new) < free:
            served = [each for each in due if (each.cause.signal.kind, each.cause.kind) not in distrusted] or due
            self._drafter.warm([(allowance.cause, allowance.entries[0]) for allowance in served[: free - len(new)]])
            for allowance in served:
                if len(new) < free and (draft := self._draft_one(allowance)):
                    self._store.write(draft)
                    self._existing.add(draft)
                    new.append(draft)
                    allowance.draft_ids.append(draft.id)
                    allowance.room -= 1
            due = _still_due(due)
        return Queued(
            causes=[replace(allowance.cause, drafts=allowance.draft_ids) for allowance in allowances],
            new=new,
            waiting={draft.id: draft for draft in (*self._pending, *new)},
            withheld=sum(min(allowance.room, len(allowance.entries)) for allowance in due),
            undated=self._undated,
            unsafe=self._unsafe,
            unverified=self._unverified,
            damaged=self._damaged,
        )

    def is_new(self, draft: Draft, cause: Cause, entry: FlaggedRow) -> bool:
        """Whether no case, draft or decision has this draft's id or row, and no case or draft has its words."""
        is_known = self._drafted.names_of(cause, entry) or draft.id in self._existing.ids
        return not is_known and not self._existing.has_wording(draft)

    def answered_keys(self) -> set[str]:
        """Return the keys of the causes that have a decision, and of the guards that wait."""
        return {each.group for each in self._decisions} | {guard.group.key for guard in self._guards}

    def attach(self, drafts: Sequence[Draft], guards: Mapping[str, list[Draft]]) -> None:
        """Store each cause's guards inside its drafts, where they take no room in the queue."""
        for draft in drafts:
            if draft.group.key in guards:
                self._store.write(draft.model_copy(update={"guards": guards[draft.group.key]}))

    def _keys_of(self, cause: Cause) -> list[str]:
        """Return a cause's key, and those that it had before its category was renamed."""
        names = [cause.category]
        for old, new in self._renames:
            names += [old] if new in names and old not in names else []
        return [replace(cause, category=name).key for name in names]

    def _allowance(self, cause: Cause) -> _Allowance:
        keys = self._keys_of(cause)
        decided = [each for key in keys for each in self._decided[key].values()]
        pending = [draft for draft in self._pending if draft.group.key in keys]
        cases = self._existing.case_of_draft
        accepted = [cases[each.draft] for each in decided if each.verdict == "accepted" and each.draft in cases]
        latest, room = _round_and_room(cause, decided, pending, accepted)
        words_of = _shape if cause.entries and self._drafter.resumes(cause, cause.entries[0]) else content_words
        allowance = _Allowance(cause, latest, room, [draft.id for draft in pending], words_of)
        if room <= 0 or self._is_closed(cause, decided):
            return allowance
        # A reopened cause is drafted only from rows that are newer than its earlier rounds.
        seen = [datetime.fromisoformat(each.last_seen) for each in decided if each.last_seen and each.round < latest]
        entries = [entry for entry in cause.entries if not seen or entry.row.time is None or entry.row.time > max(seen)]
        if self._closed and cause.may_regroup:
            entries = [entry for entry in entries[:_CONSIDERED] if self._closed.isdisjoint(other_keys(cause, entry))]
        earlier: list[Case | DraftCase] = [*(draft.case for draft in pending), *accepted]
        for case in earlier:
            allowance.note(main_text(case.inputs), case.expected_output or {})
        drafted: dict[str, FlaggedRow] = {}
        self._drafted.study(cause)
        for entry in sorted(entries, key=partial(_preference, cause)):
            if known_as := self._drafted.names_of(cause, entry):
                drafted.setdefault(min(known_as), entry)
            elif self._drafted.may_have(cause, entry, keys):
                self._undated += entry.row.time is None
            else:
                allowance.entries.append(entry)
        if allowance.entries:  # another row may say the same, so what these rows' drafts would be today is taken too
            self._existing.ids |= self._drafter.draft_ids(cause, drafted.values())
            for entry in drafted.values():
                allowance.note(entry.message, entry.finding.expected_output)
        return allowance

    def _is_closed(self, cause: Cause, decided: Sequence[Decision]) -> bool:
        """Whether a reviewer rejected the whole cause, under this key or under one that is gone."""
        if any(decision.whole_group for decision in decided) or not self._closed.isdisjoint(_hidden_keys(cause)):
            return True
        closed = {each.row for each in self._decisions if each.whole_group and each.group in self._closed} - {None}
        # Rows that share a trigger stand or fall together, so one closed row closes them all.
        if not closed or not (cause.trigger or cause.grouped_by is GroupedBy.PERSONAL):
            return False
        return any(closed & self._drafted.names_of(cause, entry) for entry in cause.entries)

    def _draft_one(self, allowance: _Allowance) -> Draft | None:
        """Make a draft that keeps the fault. Only after several rows have failed to is one made that does not."""
        fallback: tuple[Draft, FlaggedRow] | None = None
        failures = repeats = unverified = 0
        while failures < _OTHER_ROWS and (entry := allowance.next_entry()):
            allowance.entries.popleft()
            candidate = self._drafter.candidate(allowance.cause, entry)
            if candidate.id in self._existing.ids:
                allowance.note(entry.message, entry.finding.expected_output)
                continue
            draft = self._drafter.draft(allowance.cause, candidate, allowance.round)
            if draft is None:
                self._unsafe += 1
                continue
            if draft.needs_expectation and _is_sign(entry.finding):
                self._unverified += 1
                if (unverified := unverified + 1) >= _OTHER_ROWS:  # each try sanitises a whole conversation
                    allowance.entries.clear()
                continue
            if self._existing.has_wording(draft, entry.finding.by_person):
                if not entry.finding.by_person and (repeats := repeats + 1) >= _MOST_REPEATS:
                    allowance.entries.clear()
                continue
            if draft.reproduces is not False or entry.finding.by_person:
                fallback = draft, entry
                break
            fallback, failures = fallback or (draft, entry), failures + 1
        if fallback is None:
            return None
        draft, entry = fallback
        allowance.note_draft(entry)
        signal = self._project.config.signals[allowance.cause.signal_index]
        return draft.model_copy(update={"settings": settings_digest(self._project, signal, draft)})
