"""Decisions on drafts. `review`, `promote` and `reject` all come here, and nothing here knows of a screen."""

from __future__ import annotations

import bisect
import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from tracegold.cases import Case, InvalidCase, main_text, parse_case
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.services import git
from tracegold.util import files
from tracegold.util.values import digest
from tracegold_miner.datasets import check
from tracegold_miner.datasets.writer import Addition, DatasetWriter
from tracegold_miner.drafts import scoring
from tracegold_miner.drafts.draft import GUARD, Draft
from tracegold_miner.drafts.scoring import Score
from tracegold_miner.drafts.store import Decision, Drafts, decisions_of, ledger_files
from tracegold_miner.review.allow_list import with_allowed
from tracegold_miner.review.edits import ROUTER_WAS_RIGHT, as_agent_draft, why_draft_is_vacuous, with_word_restored
from tracegold_miner.sanitise.sanitiser import Sanitiser
from tracegold_miner.sanitise.spans import Guess
from tracegold_miner.text.words import content_words, similarity

REASONS = (
    "not a real fault",
    "the label is wrong",
    "needs the earlier turns",
    "already covered",
    "personal data is left",
)


@dataclass
class ReviewAction:
    """One decision or edit, with what is needed to undo it."""

    action: Literal["accepted", "rejected", "edited"]
    drafts: list[Draft]
    originals: dict[Path, bytes] = field(default_factory=dict)
    decisions: list[Decision] = field(default_factory=list)
    additions: list[Addition] = field(default_factory=list)
    statuses: dict[str, str] = field(default_factory=dict)
    """The status that each accepted draft's case was given."""
    moved: dict[str, Draft] = field(default_factory=dict)
    """The agent draft that took each rejected routing draft's place."""
    guards: list[Draft] = field(default_factory=list)
    """The guards of the accepted drafts, which now wait for a decision themselves."""

    config: tuple[bytes, bytes] | None = None
    """The config before and after, if the edit added a word to `sanitise.allow`."""

    @property
    def new_drafts(self) -> list[Draft]:
        return [*self.moved.values(), *self.guards]


class ReviewSession:
    def __init__(self, project: Project, reviewer: str | None = None) -> None:
        self.project, self.store = project, Drafts(project)
        self.reviewer = reviewer or git.user_name(project.root)
        self.history: list[ReviewAction] = []
        self._scores: dict[str, Score | None] = {}
        self._scoring, self._searching = threading.Lock(), threading.Lock()
        self._config_file = project.root / Path(project.document.where).name
        self._decisions, self._writer = decisions_of(project), DatasetWriter(project)

    @cached_property
    def sanitiser(self) -> Sanitiser:
        return Sanitiser(self.project)

    def queue(self, suite: str | None = None) -> tuple[list[Draft], list[str]]:
        """Return the drafts that can be reviewed, guards first, and a message for each that cannot."""
        if suite is not None:
            self.project.suite(suite)
        pending, problems = self.store.pending()
        drafts = [*sorted(self.guards(), key=lambda guard: guard.group.key), *pending]
        known = self.project.config.suites
        orphans = [each for each in drafts if each.suite not in known]
        problems += [f"Draft {each.id} is for `{each.suite}`, which is no longer a suite." for each in orphans]
        return [each for each in drafts if each.suite in known and suite in (None, each.suite)], problems

    def find(self, names: Sequence[str], verdict: str | None) -> list[Draft]:
        """Return the pending drafts with these ids, or starts of ids. One that has `verdict` already is no error."""
        with self.store.locked():
            pending = {*self.store.ids(), *self.store.guard_ids()}
            decided = {each.draft: each.verdict for each in self._decisions.all()}
            known, drafts = sorted({*pending, *decided}), {}
            for name in names:
                matching = _starting_with(Path(name).stem, known)
                if len(matching) != 1:
                    problem = "starts several drafts' ids" if matching else "is no draft's id"
                    raise InputError(f"`{name}` {problem}. `tracegold drafts` lists them.")
                if (found := matching.pop()) in pending:
                    drafts[found] = self.store.read(found)
                elif decided[found] != verdict:
                    raise _already_decided(found, decided[found])
            return list(drafts.values())

    def groups_of(self, names: Sequence[str]) -> list[Draft]:
        """Return the pending drafts in these drafts' groups. The named drafts may be rejected already."""
        keys = {draft.group.key for draft in self.find(names, "rejected")}
        decisions, pending = self._decisions.all(), [*self.store.pending()[0], *self.guards()]
        named = self._decisions_on(names)
        reachable = {draft.group.key for draft in pending} | {each.group for each in decisions if each.whole_group}
        for decision in named:
            if decision.group not in reachable:
                raise InputError(
                    f"Draft {decision.draft} was already rejected, and its group has none pending. "
                    "To close the group, set `whole_group` to true on its line in the decisions file."
                )
        keys |= {each.group for each in named}
        return [draft for draft in pending if draft.group.key in keys]

    def _decisions_on(self, names: Sequence[str]) -> list[Decision]:
        decisions = self._decisions.all()
        known = sorted({each.draft for each in decisions})
        ids = {found for name in names for found in _starting_with(Path(name).stem, known)}
        return [each for each in decisions if each.draft in ids]

    def guards(self) -> list[Draft]:
        """Return the guards that wait for a decision, except those that were decided elsewhere or have no suite."""
        decided = {each.draft for each in self._decisions.all()}
        suites = self.project.config.suites
        return [guard for guard in self.store.guards()[0] if guard.suite in suites and guard.id not in decided]

    def guards_of(self, names: Sequence[str]) -> list[Draft]:
        """Return the waiting guards of the causes of these accepted drafts."""
        keys = {each.group for each in self._decisions_on(names)}
        return [guard for guard in self.guards() if guard.group.fault in keys]

    def broken_guards(self, accepted: Sequence[Draft]) -> list[str]:
        """Return a warning for each guard among these drafts that today's router already fails."""
        guards = [draft for draft in accepted if draft.group.kind == GUARD]
        return [
            f"The guard {guard.case.name} fails today, so the gate fails until the router is fixed."
            for guard, score in zip(guards, self.scores(guards), strict=True)
            if score and not score.passed
        ]

    def case_of(self, draft: Draft) -> Case:
        """Return the case that a draft would become. Raises InputError if it is not valid yet."""
        try:
            case = parse_case(draft.case.model_dump(), self.project.suite(draft.suite))
        except InvalidCase as error:
            raise InputError(f"Draft {draft.id}: {error}") from None
        if self.project.suite(draft.suite).kind == "routing":
            self._refuse_unknown_categories(draft, (case.expected_output or {}).get("categories", ()))
        if vacuous := why_draft_is_vacuous(self.project, draft):
            raise InputError(
                f"Draft {draft.id} is no test yet: {vacuous.value}. Give it the right call (`c` in review, or "
                "promote --expected) or a rubric (`b` in review, or promote --rubric)."
            )
        if not case.expected_output:
            raise InputError(
                f"Draft {draft.id} expects nothing yet. Give it a label: `l` in review, or promote --expected."
            )
        return case

    def _refuse_unknown_categories(self, draft: Draft, categories: Sequence[str]) -> None:
        routing = self.project.config.routing
        known = {*routing.categories, *routing.neutral_categories, *draft.observed.get("categories", ())}
        unknown = [name for name in categories if name not in known] if routing.categories else []
        if unknown:  # only then is the dataset read
            known |= self._writer.labels(draft.suite)
        for name in unknown:
            if name not in known:
                advice = "A new category goes in `routing.categories`."
                raise InputError(f"Draft {draft.id} expects `{name}`. {suggest(name, sorted(known))} {advice}")

    def personal_data(self, draft: Draft) -> list[str]:
        """Return the kinds of personal data that `check` would find in a draft."""
        case = Case(**self._without_stale_words(draft).case.model_dump())
        path = self.project.dataset_path(draft.suite)
        sharing = (each for each in self.project.config.suites.values() if self.project.path(each.dataset) == path)
        with self._searching:
            found = check.personal_data(self.sanitiser, case, all(each.synthetic for each in sharing))
        return sorted({kind for _, kind in found})

    def _without_stale_words(self, draft: Draft) -> Draft:
        """If today's sanitiser finds the trigger personal, drop the name, baseline and `origin.guards` that hold it."""
        group, case = draft.group, draft.case
        words = [group.trigger, group.baseline and group.baseline.word]
        with self._searching:
            is_stale = any(type(span) is not Guess for _, _, span in self.sanitiser.find_unreplaced(words, names=False))
            if not is_stale and not check.in_name(self.sanitiser, Case(**case.model_dump()), synthetic=False):
                return draft
        origin = {key: value for key, value in case.metadata.get("origin", {}).items() if key != "guards"}
        case = case.model_copy(update={"name": f"case-{draft.id[:6]}", "metadata": {**case.metadata, "origin": origin}})
        return draft.model_copy(update={"case": case, "group": group.model_copy(update={"baseline": None})})

    def scores(self, drafts: Sequence[Draft]) -> list[Score | None]:
        """Score each draft against today's code; None for a live suite. A score is kept until the draft is edited."""
        keys = [digest(draft.suite, draft.case.inputs, draft.case.expected_output) for draft in drafts]
        if not all(key in self._scores for key in keys):
            with self._scoring:
                for suite in {draft.suite for draft in drafts}:
                    new = {
                        key: self.case_of(d)
                        for key, d in zip(keys, drafts, strict=True)
                        if d.suite == suite and key not in self._scores
                    }
                    for key, case in new.items():
                        case.name, case.metadata = key, {}
                    self._scores |= zip(new, scoring.score(self.project, suite, list(new.values())), strict=True)
        return [self._scores[key] for key in keys]

    def nearest_case(self, draft: Draft) -> dict[str, Any] | None:
        said = content_words(main_text(draft.case.inputs))
        cases = [case for case in self._writer.cases(draft.suite) if isinstance(case.get("inputs"), dict)]
        scored = [(similarity(said, content_words(main_text(case["inputs"]))), -n) for n, case in enumerate(cases)]
        closeness, index = max(scored, default=(0, 0))
        return cases[-index] if closeness else None

    def _refuse_personal_data(self, drafts: Sequence[Draft], reason: str | None = None) -> None:
        for draft in drafts:
            if kinds := self.personal_data(draft):
                raise check.HoldsPersonalData(
                    f"Draft {draft.id} holds personal data ({', '.join(kinds)}). "
                    "Reword it (`e` in review, or promote --message), or reject it."
                )
        if reason and reason not in (*REASONS, ROUTER_WAS_RIGHT):
            check.refuse_personal_reason(self.sanitiser, reason)

    def save(self, draft: Draft) -> ReviewAction:
        """Keep an edit to a pending draft, if it holds no personal data."""
        self._refuse_personal_data([draft])
        with self.store.locked():
            change = self._begin("edited", [draft])
            if change.drafts:
                self.store.write(draft)
                self.history.append(change)
        return change

    def put_back(self, draft: Draft, stand_in: str, word: str) -> Draft:
        """Put a harmless word back in a draft, and add it to `sanitise.allow`, so that it stays from now on."""
        restored, before = with_word_restored(draft, stand_in, word), files.read_bytes(self._config_file)
        where, allowed = self.project.document.where, self.project.config.sanitise.allow
        after = with_allowed(files.decode(before, where), where, word).encode()
        self._allow([word, *allowed])
        try:
            change = self.save(restored)
        except InputError:
            self._allow(allowed)
            raise
        files.write(self._config_file, after)
        change.config = before, after
        return restored

    def _allow(self, words: list[str]) -> None:
        with self._searching:
            self.project.config.sanitise.allow = words
            self.sanitiser = Sanitiser(self.project)

    def accept(self, drafts: Sequence[Draft], reason: str | None = None) -> ReviewAction:
        """Turn drafts into cases. The drafts are deleted last, so after a crash, accepting again finishes the job."""
        with self._searching:
            self.sanitiser.warm(draft.case.inputs for draft in drafts if not self.project.suite(draft.suite).synthetic)
        drafts = [self._without_stale_words(draft) for draft in drafts]
        cases = {draft.id: self.case_of(draft) for draft in drafts}
        self._refuse_personal_data(drafts, reason)
        scores = zip(drafts, self.scores(drafts), strict=True)
        # A guard passed when it was mined. If it fails now, the careless fix has been made, and the gate must say so.
        locked = {draft.id for draft, score in scores if draft.group.kind == GUARD or (score and score.passed)}
        with self.store.locked():
            change = self._begin("accepted", drafts)
            change.statuses = {draft.id: "locked" if draft.id in locked else "open" for draft in change.drafts}
            by_suite = defaultdict(list)
            for draft in change.drafts:
                by_suite[draft.suite].append(draft)
            # Every suite's cases are checked before any is written.
            new = {suite: self._new_cases(suite, own, cases, change.statuses) for suite, own in by_suite.items()}
            change.additions = [self._writer.add(suite, each) for suite, each in new.items() if each]
            change.guards = self._new_guards(change.drafts)
            for guard in change.guards:
                self.store.write(guard)
            return self._finish(change, reason, whole_group=False)

    def _new_guards(self, accepted: Sequence[Draft]) -> list[Draft]:
        """Return the guards inside these drafts, unless their keyword has guards that are waiting or decided."""
        carriers = [draft for draft in accepted if draft.guards]
        if not carriers:
            return []
        decisions = self._decisions.all()
        taken = {*self.store.ids(), *self.store.guard_ids(), *(each.draft for each in decisions)}
        guarded = {each.group for each in decisions} | {each.group.key for each in self.store.guards()[0]}
        new: list[Draft] = []
        for draft in carriers:
            own = [guard for guard in draft.guards if guard.group.key not in guarded and guard.id not in taken]
            new += [guard.model_copy(update={"suite": draft.suite}) for guard in own]
            guarded |= {guard.group.key for guard in own}
            taken |= {guard.id for guard in own}
        return new

    def _new_cases(
        self, suite: str, drafts: Sequence[Draft], cases: Mapping[str, Case], statuses: Mapping[str, str]
    ) -> list[dict[str, Any]]:
        """Return the cases to write for these drafts. Raises InputError if one repeats a case's inputs."""
        held = self._writer.named(suite)
        holding = self._suites_holding(drafts)
        names = set(held)
        by_words = defaultdict[tuple[str, ...], list[dict[str, Any]]](list)  # far quicker than a digest of each case
        for other in (each for each in held.values() if isinstance(each.get("inputs"), dict)):
            by_words[tuple(main_text(other["inputs"]).casefold().split())].append(other)
        new: list[dict[str, Any]] = []
        for draft in (each for each in drafts if each.id not in holding):
            case = cases[draft.id]
            alike = by_words[tuple(main_text(case.inputs).casefold().split())]
            for other in (each for each in alike if check.identity(each["inputs"]) == check.identity(case.inputs)):
                raise InputError(
                    f"Draft {draft.id} has the same inputs as the case {other.get('name')}. Reject it, or reword it."
                )
            name = f"{case.name}{draft.id[6:]}" if case.name in names else case.name
            origin = {**case.metadata.get("origin", {}), "draft": draft.id}
            metadata = {key: value for key, value in case.metadata.items() if key != "origin"}
            metadata |= {"status": statuses[draft.id], "origin": origin}
            expected = case.expected_output
            new.append({"name": name, "inputs": case.inputs, "expected_output": expected, "metadata": metadata})
            names.add(name)
            alike.append(new[-1])
        return new

    def _suites_holding(self, drafts: Sequence[Draft]) -> dict[str, str]:
        """Return the suite of each draft that is a case already, as after a `promote` that was cut short."""
        suites, found = self.project.config.suites, dict[str, str]()
        for name, suite in suites.items():
            ids = {draft.id for draft in drafts if draft.suite in suites and suites[draft.suite].kind == suite.kind}
            found = dict.fromkeys(self._writer.drafts_in(name, ids) if ids else (), name) | found
        return found

    def reject(self, drafts: Sequence[Draft], reason: str, whole_group: bool = False) -> ReviewAction:
        """Reject drafts. With `whole_group`, their groups are not drafted again."""
        if not reason.strip():
            raise InputError("A rejection needs a reason. Give one.")
        return self._reject(drafts, reason, whole_group, {})

    def side_with_router(
        self, drafts: Sequence[Draft], tool: str | None = None, whole_group: bool = False
    ) -> ReviewAction:
        """Reject routing drafts since the router was right, and draft each for the agent suite if there is one."""
        moved = {draft.id: new for draft in drafts if (new := as_agent_draft(self.project, draft, tool))}
        return self._reject(drafts, ROUTER_WAS_RIGHT, whole_group, moved)

    def _reject(
        self, drafts: Sequence[Draft], reason: str, whole_group: bool, moved: Mapping[str, Draft]
    ) -> ReviewAction:
        self._refuse_personal_data([each for each in moved.values() if each.is_edited], reason)
        with self.store.locked():
            change = self._begin("rejected", drafts)
            for draft_id, suite in self._suites_holding(change.drafts).items():
                raise InputError(
                    f"Draft {draft_id} is already a case of {suite}. Run `tracegold promote {draft_id}` to finish that."
                )
            decided = {each.draft for each in self._decisions.all()}
            for draft in change.drafts:  # written first, so that after a crash, doing it again finishes the job
                if (new := moved.get(draft.id)) and new.id not in decided:
                    self.store.write(new)
                    change.moved[draft.id] = new
            return self._finish(change, reason, whole_group)

    def _begin(self, action: Literal["accepted", "rejected", "edited"], drafts: Sequence[Draft]) -> ReviewAction:
        """Start a change with the drafts that are still pending, since another reviewer may have been quicker."""
        verdicts = {each.draft: each.verdict for each in self._decisions.all()}
        for draft in drafts:
            if action != "edited" and verdicts.get(draft.id, action) != action:
                raise _already_decided(draft.id, verdicts[draft.id])
        pending = [draft for draft in drafts if self.store.path(draft.id).exists()]
        paths = [self.store.path(draft.id) for draft in pending]
        return ReviewAction(action, pending, {path: files.read_bytes(path) for path in paths})

    def _finish(self, change: ReviewAction, reason: str | None, whole_group: bool) -> ReviewAction:
        decided = {each.draft for each in self._decisions.all()}
        change.decisions = [
            Decision(
                draft=draft.id,
                group=draft.group.key,
                verdict="accepted" if change.action == "accepted" else "rejected",
                reason=reason,
                reviewer=self.reviewer,
                date=datetime.now(UTC).date().isoformat(),
                suite=draft.suite,
                signal=draft.group.signal,
                kind=draft.group.kind,
                whole_group=whole_group,
                round=draft.group.round,
                last_seen=draft.group.last_seen,
                draft_format=draft.format,
                row=draft.row_name,
                baseline=draft.group.baseline if change.action == "accepted" else None,
            )
            for draft in change.drafts
            if draft.id not in decided
        ]
        self._decisions.add(change.decisions)
        for draft in change.drafts:
            self.store.path(draft.id).unlink()
        if change.drafts:
            self.history.append(change)
        return change

    def undo(self) -> ReviewAction | None:
        """Undo the last change. The drafts are restored first, so that a crash loses nothing."""
        if not self.history:
            return None
        change = self.history[-1]
        with self.store.locked():
            for path, original in change.originals.items():
                files.write(path, original)
            if change.config:
                self._allow(self.project.config.sanitise.allow[1:])
                if files.read_bytes(self._config_file) == change.config[1]:  # or someone's own edit would be lost
                    files.write(self._config_file, change.config[0])
            if change.decisions:
                self._decisions.remove(change.decisions)
            for addition in change.additions:
                self._writer.take_back(addition)
            for draft in change.new_drafts:
                self.store.path(draft.id).unlink(missing_ok=True)
        return self.history.pop()

    def changed_files(self) -> list[Path]:
        """Return the files that this session has changed and that should be committed."""
        datasets = {self.project.dataset_path(each.suite) for change in self.history for each in change.additions}
        ledger = any(change.decisions for change in self.history)
        config = [self._config_file] if any(change.config for change in self.history) else []
        return [*config, *sorted(datasets), *(ledger_files(self.project) if ledger else ())]


def _starting_with(start: str, ids: Sequence[str]) -> list[str]:
    """Return up to two of the sorted `ids`, which is enough to tell whether `start` names just one."""
    index = bisect.bisect_left(ids, start)
    return [each for each in ids[index : index + 2] if start and each.startswith(start)]


def _already_decided(draft_id: str, verdict: str) -> InputError:
    return InputError(f"Draft {draft_id} was already {verdict}. To change that, delete its line in the decisions file.")
