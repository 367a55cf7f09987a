"""Checks on the datasets' health: near duplicates, labels that contradict each other, and gaps against a log."""

from __future__ import annotations

import heapq
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from datetime import UTC, date, datetime
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np

from tracegold.cases import Case, labels_in, main_text
from tracegold.dataset_file import existing_cases, read_dataset
from tracegold.decisions import for_suite, upkeep_of
from tracegold.project import Project
from tracegold.services import git
from tracegold.usercode.calling import run_to_end, silenced
from tracegold.util.text import counted, matches_any
from tracegold.util.values import digest
from tracegold_miner.datasets.upkeep import own_suites
from tracegold_miner.drafts.store import decisions_of
from tracegold_miner.grouping.topics import Gap, Topics, find_gaps
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.sanitise.safe_to_show import SafeToShow
from tracegold_miner.sanitise.sanitiser import Sanitiser, fingerprint
from tracegold_miner.signals.fragments import FragmentFilter
from tracegold_miner.sources.base import Log
from tracegold_miner.sources.open_log import Rows
from tracegold_miner.text.embeddings import Vectors, load_embedder, tokens_of

_NEIGHBOURS, _AGREEING, _BLOCK, _SAMPLE = 5, 3, 500, 2000
_SAME, _SHARED_WORDS = 0.93, 0.6


class Concern(NamedTuple):
    kind: str
    """`near_duplicate`, `contradicted`, `unknown_name` or `long_open`."""
    suite: str
    case: str
    why: str
    others: Sequence[str] = ()


Nearest = tuple[Case, list[tuple[Case, float]]]
"""A case, and the closest few with their cosine similarities."""


def _setting(case: Case) -> str:
    """Return a digest of the other inputs. With other context or stubs, a text may rightly get another answer."""
    return digest({key: value for key, value in case.inputs.items() if key not in ("message", "text", "turns")})


def nearest(cases: Sequence[Case], vectors: Vectors) -> Iterator[Nearest]:
    """Yield each case with the closest few that have its setting."""
    settings = np.unique([_setting(case) for case in cases], return_inverse=True)[1]
    for start in range(0, len(cases), _BLOCK):
        for index, closeness in enumerate((vectors[start : start + _BLOCK] @ vectors.T).round(4), start):
            closeness[settings != settings[index]] = closeness[index] = -1
            best = np.argpartition(-closeness, min(_NEIGHBOURS, len(cases) - 1))[:_NEIGHBOURS]
            ranked = sorted(best, key=lambda n: (-closeness[n], n))
            yield cases[index], [(cases[n], float(closeness[n])) for n in ranked]


def _near_duplicates(suite: str, near: Sequence[Nearest]) -> Iterator[Concern]:
    """Yield each case that an earlier one repeats, but for its stand-ins, numbers or a word or two."""
    first: dict[str, Case] = {}
    order = {case.name: index for index, (case, _) in enumerate(near)}
    for case, others in near:
        twin = first.setdefault(fingerprint(case.inputs), case)
        alike = [twin] if twin is not case else [it for it, cosine in others if cosine >= _SAME and _overlap(case, it)]
        if earlier := next((each for each in alike if order[each.name] < order[case.name]), None):
            theirs, own = _labels(earlier), _labels(case)
            differs = "" if theirs == own else f", which expects {theirs} and not {own}"
            yield Concern("near_duplicate", suite, case.name, f"nearly repeats {earlier.name}{differs}", [earlier.name])


def _overlap(one: Case, other: Case) -> bool:
    words = [set(tokens_of(main_text(each.inputs))) for each in (one, other)]
    return len(words[0] & words[1]) >= _SHARED_WORDS * len(words[0] | words[1])


def _contradicted(suite: str, near: Sequence[Nearest], close: float) -> Iterator[Concern]:
    """Yield the cases whose close neighbours agree on other labels, where none of them has the case's own."""
    for case, others in near:
        own = labels_in(case.expected_output)
        labelled = [
            (it, labels)
            for it, cosine in others
            if cosine >= close and (labels := labels_in(it.expected_output)) is not None
        ]
        votes = Counter(tuple(labels) for _, labels in labelled)
        if own is None or not votes or tuple(own) in votes:
            continue
        agreed, count = votes.most_common(1)[0]
        adds_a_label = agreed and set(agreed) < set(own)  # a request for two things contradicts neither
        if count >= max(_AGREEING, len(labelled) - 1) and not adds_a_label:
            why = f"expects {_labels(case)}, and {count} similar cases expect {', '.join(agreed) or 'nothing'}"
            names = [it.name for it, each in labelled if tuple(each) == agreed]
            yield Concern("contradicted", suite, case.name, why, names)


@dataclass
class Health:
    cases: int = 0
    concerns: list[Concern] = field(default_factory=list)
    gaps: list[Gap] | None = None
    """None if no log was read."""
    warnings: list[str] = field(default_factory=list)

    def summary(self) -> dict[str, Any]:
        return {**asdict(self), "concerns": [each._asdict() for each in self.concerns]}


def examine(project: Project, suite: str | None, open_days: int, log: Log | None, window: Window) -> Health:
    datasets = {name: existing_cases(project, name) for name in own_suites(project, suite)}
    health, embed = Health(sum(map(len, datasets.values()))), load_embedder(project)
    sample, called = _sample(project, log, window, health) if log else ([], set())
    for name, cases in ((name, cases) for name, cases in datasets.items() if cases):
        topics = Topics(embed, ())
        near = list(nearest(cases, topics.vectors([main_text(case.inputs) for case in cases])))
        health.concerns += [*_near_duplicates(name, near), *_contradicted(name, near, topics.close)]
        health.concerns += _unknown_names(project, name, cases, called, health)
        health.concerns += _long_open(project, name, cases, open_days)
    if log:
        texts = [
            main_text(case.inputs) for cases in datasets.values() for case in cases if not case.metadata.get("skip")
        ]
        topics = Topics(embed, [row.message for row in sample])
        health.gaps = find_gaps(sample, texts, topics, SafeToShow(Sanitiser(project)))
    return health


def _sample(project: Project, log: Log, window: Window, health: Health) -> tuple[list[Interaction], set[str]]:
    """Return a fair sample of the requests that stand alone, and every tool that was called."""
    rows, called, is_fragment = Rows(project, log, window), set[str](), FragmentFilter(project)

    def noted() -> Iterator[Interaction]:
        for row in rows:
            called.update(step.tool for step in row.tools)
            yield row

    with silenced():
        sample = heapq.nsmallest(_SAMPLE, noted(), key=lambda row: (crc32(f"{row.id}{row.message}".encode()), row.id))
        sample = [row for row in sample if not is_fragment(row)]
    health.warnings += rows.verdict()
    return sample, called


def _labels(case: Case) -> str:
    return ", ".join(labels_in(case.expected_output) or ()) or "nothing"


def _offered_tools(project: Project, suite: str) -> set[str]:
    """Return the tools that a suite's agent has: from a run now if that is free, or else from its last whole run."""
    from tracegold_eval import runner
    from tracegold_eval.history import store
    from tracegold_eval.plan import RunOptions, make_plan

    config = project.suite(suite)
    if config.agent and not config.is_live():
        plan = make_plan(project, suite, RunOptions(save=False, free="everything"))
        with silenced():
            record = run_to_end(runner.run(plan))
        if not plan.left_out:
            return set(record.details.get("tools", ()))
    whole = (run for run in store.history(project, suite) if not run.filters and not run.provider)
    return next((set(run.details.get("tools", ())) for run in whole), set())


def _unknown_names(
    project: Project, suite: str, cases: Sequence[Case], called: set[str], health: Health
) -> Iterator[Concern]:
    """A classification label that no longer exists makes the dataset invalid, so it is not looked for here."""
    kind, routing = project.suite(suite).kind, project.config.routing
    if kind == "classification":
        return
    if kind == "routing":
        known = {*routing.categories, *routing.neutral_categories} if routing.categories else set()
        lacking = "`routing.categories` does not have"
    else:
        offered = _offered_tools(project, suite)
        known, lacking = offered or called, "the agent was never offered" if offered else "no row of the log calls"
    if not known:
        advice = "Set `routing.categories`" if kind == "routing" else "Add --traffic, to go by the log's calls"
        health.warnings.append(f"The names that `{suite}` expects were not checked. {advice}.")
        return
    for case in cases:
        if unknown := [
            name for name in labels_in(case.expected_output) or () if not any(matches_any(it, [name]) for it in known)
        ]:
            yield Concern("unknown_name", suite, case.name, f"expects {', '.join(unknown)}, which {lacking}")


def _long_open(project: Project, suite: str, cases: Sequence[Case], days: int) -> Iterator[Concern]:
    """A case was opened when it was relabelled or promoted, or else when git says that its status was written."""
    opened = [(index, case) for index, case in enumerate(cases) if case.status == "open"]
    if not opened:
        return
    promoted = {each.draft: each.date for each in decisions_of(project).all()}
    relabelled = {
        it.subject: it.date for it in for_suite(project, suite, upkeep_of(project).all()) if it.status == "open"
    }
    dataset, written = read_dataset(project, suite), git.line_dates(project.root, project.dataset_path(suite))
    for index, case in opened:
        stamp = written.get(dataset.line(index, ("metadata", "status")))
        recorded = relabelled.get(case.name) or promoted.get(str(case.metadata.get("origin", {}).get("draft")))
        day = recorded or (stamp and datetime.fromtimestamp(stamp, UTC).date().isoformat())
        if day and (age := (datetime.now(UTC).date() - date.fromisoformat(day)).days) >= days:
            yield Concern("long_open", suite, case.name, f"open since {day}, for {counted(age, 'day')}")
