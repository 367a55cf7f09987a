"""Changes to cases that are in a dataset, each with its recorded decision.

An edit is worked out first, then recorded, and then written. So after a crash, the same command finishes the job.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import Any

from tracegold.agent.expectations import why_vacuous
from tracegold.cases import Case, InvalidCase, labels_in, parse_case
from tracegold.decisions import CaseChange, label_digest, upkeep_of, with_category_renamed
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.services import git
from tracegold_miner.datasets import check
from tracegold_miner.datasets.writer import DatasetWriter
from tracegold_miner.drafts import scoring
from tracegold_miner.drafts.store import Drafts, decisions_of, ledger_files
from tracegold_miner.review.edits import read_expected, relabelled
from tracegold_miner.sanitise.sanitiser import Sanitiser, fingerprint


def own_suites(project: Project, name: str | None = None) -> list[str]:
    """Return the named suite, or else one suite for each dataset."""
    first: dict[Path, str] = {}
    for each in [name] if name else project.config.suites:
        first.setdefault(project.dataset_path(each).resolve(), each)
    return list(first.values())


def _retirement(suite: str, case: Case) -> CaseChange:
    draft = check.split_metadata(case.metadata)[0].get("origin", {}).get("draft")
    unsaid = str(draft) if draft and not case.name.endswith(f"-{str(draft)[:6]}") else None
    return CaseChange(action="retire", suite=suite, subject=case.name, was=fingerprint(case.inputs), draft=unsaid)


class CaseEditor:
    def __init__(self, project: Project, reviewer: str | None, reason: str | None, suite: str | None = None) -> None:
        self.project, self.reviewer, self._reason = project, reviewer or git.user_name(project.root), reason
        self._suites = own_suites(project, suite)
        self._writer, self._ledger = DatasetWriter(project), upkeep_of(project)
        self.done: list[CaseChange] = []
        if reason is not None:
            if not reason.strip():
                raise InputError("--reason takes some words.")
            check.refuse_personal_reason(self._sanitiser, reason)

    @cached_property
    def _sanitiser(self) -> Sanitiser:
        return Sanitiser(self.project)

    def changed_files(self) -> list[Path]:
        datasets = {self.project.dataset_path(each.suite) for each in self.done if each.action != "allow"}
        return [*sorted(datasets), *ledger_files(self.project)] if self.done else []

    def record(self, entries: Sequence[CaseChange]) -> None:
        with Drafts(self.project).locked():
            self._carry_out(entries, [])

    def _carry_out(self, entries: Sequence[CaseChange], writes: Sequence[Callable[[], object]]) -> None:
        signed = {"reason": self._reason, "reviewer": self.reviewer, "date": datetime.now(UTC).date().isoformat()}
        self.done = [each.model_copy(update=signed) for each in entries]
        recorded = self._ledger.all()[-len(entries) :]
        is_resumed = writes and recorded == self.done  # an earlier run was killed after it had recorded them
        self._ledger.add([] if is_resumed else self.done)
        for write in writes:
            write()

    def _find(
        self, names: Sequence[str], done: Callable[[CaseChange], bool] = lambda _: False
    ) -> Iterator[tuple[str, Case]]:
        """Yield each named case with its suite. A name is passed over if a recorded decision has `done` the job."""
        held = {suite: self._writer.named(suite) for suite in self._suites}
        for name in dict.fromkeys(names):
            suites = [suite for suite, cases in held.items() if name in cases]
            if len(suites) > 1:
                raise InputError(f"`{name}` is a case of {' and '.join(suites)}. Say which, with --suite.")
            if suites:
                yield suites[0], self._valid(suites[0], held[suites[0]][name])
            elif not any(each.subject == name and done(each) for each in self._ledger.all()):
                raise InputError(
                    f"There is no case `{name}`. {suggest(name, (n for each in held.values() for n in each))}"
                )

    def _valid(self, suite: str, written: Mapping[str, Any]) -> Case:
        """Parse a case. Its expected output may be invalid, since a label that is gone is a reason to edit it."""
        config = self.project.suite(suite)
        try:
            return parse_case(written, config)
        except InvalidCase as error:
            if error.path[:1] != ("expected_output",):
                raise InputError(f"The case `{written.get('name')}` is not valid: {error}") from None
        expected = written.get("expected_output")
        case = parse_case({**written, "expected_output": None}, config)
        return replace(case, expected_output=expected if isinstance(expected, dict) else None)

    def retire(self, names: Sequence[str]) -> None:
        with Drafts(self.project).locked():
            # An accepted case that has been lost from its dataset is named by its draft's id.
            accepted = {it.draft: it.suite for it in decisions_of(self.project).all() if it.verdict == "accepted"}
            held = {draft for suite in self._suites for draft in self._writer.drafts_in(suite, names)}
            lost = [name for name in names if name in accepted and name not in held]
            found = list(self._find([name for name in names if name not in lost], lambda it: it.action == "retire"))
            entries = [CaseChange(action="retire", suite=accepted[draft], subject=draft) for draft in lost]
            entries += [_retirement(suite, case) for suite, case in found]
            gone = {suite: dict.fromkeys(case.name for own, case in found if own == suite) for suite, _ in found}
            self._carry_out(entries, [self._writer.prepared(suite, each) for suite, each in gone.items()])

    def rename(self, old: str, new: str) -> None:
        if not new.strip() or new != new.strip() or not new.isprintable():
            raise InputError("A case's name is one line of text, with no space at either end.")
        with Drafts(self.project).locked():
            for suite, case in self._find([old], lambda each: each.to == new):
                held = self._writer.named(suite)
                if new in held:
                    raise InputError(f"`{suite}` has a case `{new}` already. Choose another name.")
                self._refuse_personal_data(suite, case, replace(case, name=new))
                write = self._writer.prepared(suite, {old: {**held[old], "name": new}})
                self._carry_out([CaseChange(action="rename", suite=suite, subject=old, to=new)], [write])

    def relabel(self, name: str, text: str) -> None:
        """A locked case that fails its new label is opened, and an open one that passes it is locked."""
        with Drafts(self.project).locked():
            ((suite, case),) = self._find([name])
            written, config = dict(self._writer.named(suite)[name]), self.project.suite(suite)
            labels, old = read_expected(self.project, suite, text), written.get("expected_output")
            old = old if isinstance(old, dict) else {}
            kept = {key: value for key, value in old.items() if key in config.dimensions}
            before = (case.expected_output or {}) if config.kind == "routing" else old
            merged = relabelled(self.project, suite, before, labels)
            written["expected_output"] = {key: value for key, value in (kept | merged).items() if value is not None}
            try:
                new = parse_case(written, config)
            except InvalidCase as error:
                raise InputError(f"--expected: {error}") from None
            if new.expected_output == case.expected_output:
                return
            self._refuse_bad_expectation(suite, new)
            self._refuse_personal_data(suite, case, new)
            (score,) = (
                scoring.score(self.project, suite, [replace(new, metadata={})]) if case.status != "active" else [None]
            )
            status = ("locked" if score.passed else "open") if score else case.status
            if status != case.status:
                written["metadata"] = {**written["metadata"], "status": status}
            entry = CaseChange(
                action="relabel",
                suite=suite,
                subject=name,
                was=label_digest(case.expected_output),
                expected_output=new.expected_output,
                status=None if status == case.status else status,
            )
            self._carry_out([entry], [self._writer.prepared(suite, {name: written})])

    def _refuse_bad_expectation(self, suite: str, case: Case) -> None:
        kind, routing = self.project.suite(suite).kind, self.project.config.routing
        if not case.expected_output:
            raise InputError("--expected: the case would expect nothing. To take it out, use `tracegold cases retire`.")
        if kind == "agent" and not case.evaluators and (found := why_vacuous(case.inputs, case.expected_output)):
            raise InputError(f"--expected: the case would be no test, since {found.value}.")
        known = {*routing.categories, *routing.neutral_categories, *self._writer.labels(suite)}
        for name in labels_in(case.expected_output) or () if kind == "routing" and routing.categories else ():
            if name not in known:
                advice = "A new category goes in `routing.categories`."
                raise InputError(f"--expected: there is no category `{name}`. {suggest(name, sorted(known))} {advice}")

    def _refuse_personal_data(self, suite: str, old: Case, new: Case) -> None:
        synthetic = self.project.suite(suite).synthetic
        had, has = (set(check.personal_data(self._sanitiser, each, synthetic)) for each in (old, new))
        if kinds := sorted({kind for _, kind in has - had}):
            raise check.HoldsPersonalData(f"That would put personal data ({', '.join(kinds)}) in the case. Reword it.")

    def rename_category(self, old: str, new: str) -> None:
        """Rename a routing category or a classification label, in pending drafts too."""
        if not new.strip() or new == old:
            raise InputError("Give the category a name other than its present one.")
        store = Drafts(self.project)
        with store.locked():
            changed = {suite: found for suite in self._suites if (found := self._renamed(suite, old, new))}
            if not changed and not any((it.subject, it.to) == (old, new) for it in self._ledger.all()):
                known = {name for suite in self._suites for name in self._writer.labels(suite)}
                raise InputError(f"No case has the category `{old}`. {suggest(old, sorted(known))}")
            entries = [
                CaseChange(action="rename_category", suite=suite, subject=old, to=new, with_agent=True)
                for suite in changed
            ]
            self._carry_out(entries, [self._writer.prepared(suite, cases) for suite, cases in changed.items()])
            for draft in (each for each in (*store.pending()[0], *store.guards()[0]) if each.suite in self._suites):
                renamed = draft.with_category_renamed(self.project.suite(draft.suite).kind, old, new)
                if renamed != draft:
                    store.write(renamed)

    def _renamed(self, suite: str, old: str, new: str) -> dict[str, dict[str, Any]]:
        kind, cases = self.project.suite(suite).kind, self._writer.named(suite)
        renamed = {name: case | with_category_renamed(case, kind, old, new) for name, case in cases.items()}
        return {name: case for name, case in renamed.items() if case != cases[name]}
