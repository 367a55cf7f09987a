"""A second person's labels for cases that are already in a dataset, and how far the two agree."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict

from tracegold.cases import Case, labels_in
from tracegold.config import SuiteConfig
from tracegold.dataset_file import existing_cases
from tracegold.decisions import Ledger
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.stats import cohen_kappa
from tracegold.util.values import digest
from tracegold_miner.drafts.store import DECISION_FORMAT, Drafts, decisions_of


class Opinion(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    format: int = DECISION_FORMAT
    suite: str
    case: str
    first: dict[str, Any]
    """The case's labels at the time, so that settling a dispute does not raise the agreement."""
    second: dict[str, Any]
    reviewer: str
    date: str


@dataclass
class Agreement:
    cases: int
    agreement: float
    kappa: float | None
    disputed: list[Opinion]


def opinions_of(project: Project) -> Ledger[Opinion]:
    return Ledger(project.decisions_file.with_name("second_opinions.jsonl"), Opinion)


def labels_of(expected: Mapping[str, Any], suite: SuiteConfig) -> dict[str, Any]:
    """Return the part of an expectation that a second reviewer is asked for."""
    if key := suite.traits.list_key:
        return {key: labels_in({key: expected.get(key) or []})}
    return {name: expected.get(name) for name, dimension in suite.dimensions.items() if dimension.applies(expected)}


def agreement(project: Project, suite: str) -> Agreement | None:
    latest = {(each.case, each.reviewer): each for each in opinions_of(project).all() if each.suite == suite}
    opinions = list(latest.values())
    if not opinions:
        return None
    pairs: Counter[tuple[Hashable, Hashable]] = Counter((digest(each.first), digest(each.second)) for each in opinions)
    disputed = [each for each in opinions if each.first != each.second]
    return Agreement(len(opinions), 1 - len(disputed) / len(opinions), cohen_kappa(pairs), disputed)


class SecondReview:
    """A sample of a suite's cases that this reviewer has neither accepted nor labelled before."""

    def __init__(self, project: Project, suite: str, reviewer: str, size: int) -> None:
        self.project, self.suite, self.reviewer = project, suite, reviewer
        self._ledger = opinions_of(project)
        self.given: list[Opinion] = []
        own = {each.draft for each in decisions_of(project).all() if each.reviewer == reviewer}
        done = {each.case for each in self._ledger.all() if (each.suite, each.reviewer) == (suite, reviewer)}
        is_agent = project.suite(suite).kind == "agent"
        self.every = [
            case
            for case in existing_cases(project, suite)
            if case.expected_output and (not is_agent or "tools" in case.expected_output)
        ]
        fresh = [
            case
            for case in self.every
            if case.name not in done and case.metadata.get("origin", {}).get("draft") not in own
        ]
        self.cases = sorted(fresh, key=lambda case: digest(suite, case.name))[:size]
        if not self.every:
            raise InputError(f"`{suite}` has no labelled case yet. Promote or import some first.")

    def give(self, case: Case, labels: Mapping[str, Any]) -> None:
        config = self.project.suite(self.suite)
        opinion = Opinion(
            suite=self.suite,
            case=case.name,
            first=labels_of(case.expected_output or {}, config),
            second=labels_of(labels, config),
            reviewer=self.reviewer,
            date=datetime.now(UTC).date().isoformat(),
        )
        with Drafts(self.project).locked():
            self._ledger.add([opinion])
        self.given.append(opinion)

    def undo(self) -> Opinion | None:
        if not self.given:
            return None
        with Drafts(self.project).locked():
            self._ledger.remove(self.given[-1:])
        return self.given.pop()

    def to_settle(self) -> list[Opinion]:
        """Return the disputes over cases whose labels have not changed since."""
        config = self.project.suite(self.suite)
        now = {case.name: labels_of(case.expected_output or {}, config) for case in self.every}
        found = agreement(self.project, self.suite)
        return [each for each in (found.disputed if found else ()) if now.get(each.case) == each.first]
