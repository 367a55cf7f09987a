"""Asks eval whether cases pass today, and prunes the drafts that do."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from tracegold.cases import Case, InvalidCase, parse_case
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.usercode.calling import silenced
from tracegold_miner.drafts.draft import GUARD, Draft
from tracegold_miner.drafts.store import Drafts

if TYPE_CHECKING:
    from tracegold_eval.record import CaseResult


class Score(NamedTuple):
    passed: bool
    errored: bool
    output: Any
    why: str


def score(project: Project, suite: str, cases: Sequence[Case], confirm: bool = True) -> list[Score | None]:
    """Run the cases, and return None for each that cannot be run for free.

    No judge is asked, so a case with a rubric can fail here, and cannot pass. With `confirm`, a case passes only if it
    passes every time that it is repeated.
    """
    config = project.suite(suite)
    can_run = config.has_system or project.config.routing.router_for(config)
    if not cases or not can_run or config.is_live():
        return [None] * len(cases)
    from tracegold_eval.runner import score_cases  # slow to import

    with silenced():
        results = score_cases(project, suite, cases, confirm)
    scores: list[Score | None] = []
    for result in results:
        passed = result.pass_share == 1
        needs_judge = passed and (result.expected_output or {}).get("rubric")
        if result.attempts and not needs_judge:
            scores.append(Score(passed, result.outcome == "errored", result.attempts[-1].output, result.why()))
        else:
            scores.append(None)
    return scores


def _case_of(project: Project, draft: Draft) -> Case:
    return parse_case({**draft.case.model_dump(), "name": draft.id, "metadata": {}}, project.suite(draft.suite))


def try_draft(project: Project, name: str, live: bool, judge: bool) -> CaseResult:
    """Run one pending draft as `lock` would run its case. Nobody has reviewed it, so only `live` lets it be sent."""
    from tracegold_eval.plan import RunOptions
    from tracegold_eval.runner import score_cases  # slow to import

    store = Drafts(project)
    matching = [each for each in store.ids() if each.startswith(name)]
    if len(matching) != 1:
        raise InputError(f"`{name}` is not the id of one pending draft. `tracegold drafts` lists them.")
    draft = store.read(matching[0])
    if draft.needs_expectation or not draft.case.expected_output:
        raise InputError(f"{draft.id} does not say what should happen. `tracegold draft` makes one that does.")
    if not live and (judge or project.suite(draft.suite).is_live()):
        raise InputError(f"This would send {draft.id}, which nobody has reviewed, to a model. --live allows that.")
    try:
        case = _case_of(project, draft)
    except InvalidCase as error:
        raise InputError(f"{draft.id} is not a valid case: {error}") from None
    with silenced():
        (result,) = score_cases(project, draft.suite, [case], True, RunOptions(judge=judge) if live else None)
    return result


def now_passing(project: Project, drafts: Sequence[Draft], confirm: bool = True) -> list[Draft]:
    """Return the drafts that were seen to fail when they were mined, and that pass today. Edited ones are left out."""
    found = []
    failed = [draft for draft in drafts if draft.reproduces and draft.group.kind != GUARD and not draft.is_edited]
    for name in project.config.suites:
        cases: list[tuple[Draft, Case]] = []
        for draft in failed:
            if draft.suite == name and draft.case.expected_output:
                with suppress(InvalidCase):
                    cases.append((draft, _case_of(project, draft)))
        scores = score(project, name, [case for _, case in cases], confirm)
        found += [draft for (draft, _), result in zip(cases, scores, strict=True) if result and result.passed]
    return found


def prune(project: Project, dry_run: bool) -> tuple[list[Draft], list[str]]:
    """Remove the drafts that now pass, and return them with a message for each damaged file.

    No decision is recorded, so a fault that comes back is drafted again.
    """
    store = Drafts(project)
    with store.locked():
        pending, damaged = store.pending()
        gone = now_passing(project, pending)
        if not dry_run:
            for draft in gone:
                store.path(draft.id).unlink()
    return gone, damaged
