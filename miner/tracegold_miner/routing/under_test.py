"""The system that `impact` compares: a router, judged by the tools that ran, or a classifier, by a person's labels.

Either answers a question with a set of names. A classifier's names are written `dimension=label`.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from tracegold.dataset_file import existing_cases
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.router import Categories, Question, Route, Router
from tracegold.util.values import plain
from tracegold_miner.rows import Interaction
from tracegold_miner.signals.base import SignalContext
from tracegold_miner.signals.labels import LabelSettings, LabelSignal

MOST_LIVE_CALLS = 1000
Ask = Callable[[Sequence[Question]], Sequence[Categories | BaseException]]


class CallSettings(NamedTuple):
    """What the config says about calling a system."""

    reference: str | None
    """Its `module:object`, if it is the user's code."""
    timeout: float
    is_live: bool
    max_calls: int | None
    keeps_answers: bool
    """Whether answers are cached from one command to the next."""
    cache_key: str
    """The other settings that decide its answers."""


class CommittedCase(NamedTuple):
    name: str
    question: Question
    expected: Categories


def _with_routing(project: Project, **keys: Any) -> Project:
    routing = project.config.routing.model_copy(update=keys)
    return replace(project, config=project.config.model_copy(update={"routing": routing}))


class RouterUnderTest:
    is_router = True
    noun, judged_rows = "router", "whose tools imply a category"
    advice = "See what is read with `tracegold peek`, and check `fields` and `routing.categories`."

    def __init__(self, project: Project, suite: str | None) -> None:
        self.project, self.suite = project, suite

    def at_base(self, old: Project) -> RouterUnderTest:
        """Return the old router. Only its name, its version and whether it is live come from the old config."""
        then, now = old.config.routing, self.project.config.routing
        keys = dict(now) | {"router": then.router or now.router, "version": then.version, "live": then.live or now.live}
        if "live" not in now.model_fields_set:
            del keys["live"]  # any value would let its requests to a provider through
        return RouterUnderTest(_with_routing(old, **keys), self.suite)

    def settings(self) -> CallSettings:
        config = self.project.config.routing
        cache_key = json.dumps([config.version, config.neutral_categories])
        return CallSettings(
            config.router, config.timeout, config.live, config.max_calls, bool(config.version), cache_key
        )

    def load(self) -> tuple[Ask, bool]:
        """Import the user's code. Returns a function that asks it, and whether it takes a second argument."""
        config = self.project.config.routing
        router = Router(self.project, config.router or "")

        def ask(questions: Sequence[Question]) -> list[Categories | BaseException]:
            answers = router.many(questions, side_by_side=config.live and config.concurrency > 1)
            return [answer.categories if isinstance(answer, Route) else answer for answer in answers]

        return ask, router.takes_context

    def answer_key(self, context: SignalContext) -> Callable[[Interaction], Categories]:
        """Return a function that gives a row's right answer, which is empty where the row does not tell."""
        return context.routes.implied_by

    def is_right(self, answer: object, expected: Categories) -> bool:
        """Say whether an answer is the expected one. A failure never is."""
        return answer == expected

    def second_argument(self, extra: Mapping[str, Any] | None) -> Categories | None:
        """Return what it is told of a row's further columns. A router is told nothing."""
        return None

    def as_output(self, names: Categories) -> Mapping[str, Any]:
        """Return an answer in the form of the suite's cases."""
        return {"categories": sorted(names)}

    def as_names(self, output: Mapping[str, Any]) -> Categories:
        return frozenset(output["categories"])

    def question_of(self, inputs: Mapping[str, Any]) -> Question:
        """Return the question for a case's inputs."""
        return inputs["message"], frozenset(inputs.get("context") or ()) or None

    def suites(self) -> list[str]:
        """Return the suites that score it."""
        config = self.project.config
        return [name for name, suite in config.suites.items() if config.routing.is_scored_by(suite)]

    def cases(self) -> list[CommittedCase]:
        """Return the cases of those suites, but for the skipped ones."""
        neutral = frozenset(self.project.config.routing.neutral_categories)
        return [
            CommittedCase(case.name, self.question_of(case.inputs), self.as_names(case.expected_output) - neutral)
            for suite in self.suites()
            for case in existing_cases(self.project, suite)
            if case.expected_output and not case.metadata.get("skip")
        ]


class ClassifierUnderTest(RouterUnderTest):
    is_router = False
    noun, judged_rows = "classifier", "that a person labelled"
    advice = "See what is read with `tracegold peek`, and map a `label` field."
    suite: str

    def at_base(self, old: Project) -> RouterUnderTest:
        """Return the old classifier, with today's config if the old one has no such suite."""
        then = old.config.suites.get(self.suite)
        has_suite = then and then.kind == "classification"
        return ClassifierUnderTest(old if has_suite else replace(self.project, root=old.root), self.suite)

    def settings(self) -> CallSettings:
        suite = self.project.config.suites[self.suite]
        is_live = suite.is_live()
        max_calls = MOST_LIVE_CALLS if is_live else None
        cache_key = suite.model_dump_json(exclude={"gate", "providers"})
        return CallSettings(suite.task, suite.timeout, is_live, max_calls, is_live and bool(suite.versions), cache_key)

    def load(self) -> tuple[Ask, bool]:
        from tracegold_eval.classification.classify import Answerer  # slow to import, and no router needs it

        answerer = Answerer(self.project, self.suite)

        def ask(questions: Sequence[Question]) -> list[Categories | BaseException]:
            inputs = [{"text": text, "extra": json.loads(min(extra)) if extra else {}} for text, extra in questions]
            return [self.as_names(answer) if isinstance(answer, dict) else answer for answer in answerer.labels(inputs)]

        return ask, True

    def answer_key(self, context: SignalContext) -> Callable[[Interaction], Categories]:
        signals = [each for each in self.project.config.signals if each.suite == self.suite]
        dimension = next(filter(None, (getattr(each, "dimension", None) for each in signals)), None)
        reader = LabelSignal(LabelSettings(kind="label", suite=self.suite, dimension=dimension), context)
        dimensions = reader.suite.dimensions

        def expected(row: Interaction) -> Categories:
            labels = reader.given_by_person(row)
            return self.as_names({name: label for name, label in labels.items() if dimensions[name].applies(labels)})

        return expected

    def is_right(self, answer: object, expected: Categories) -> bool:
        return isinstance(answer, frozenset) and expected <= answer

    def second_argument(self, extra: Mapping[str, Any] | None) -> Categories | None:
        """The columns travel as a set of one JSON text, since that is the type of a question's second part."""
        return frozenset([json.dumps(plain(extra), sort_keys=True)]) if extra else None

    def as_output(self, names: Categories) -> Mapping[str, Any]:
        return dict(name.split("=", 1) for name in sorted(names))

    def as_names(self, output: Mapping[str, Any]) -> Categories:
        return frozenset(f"{name}={label}" for name, label in output.items())

    def question_of(self, inputs: Mapping[str, Any]) -> Question:
        return inputs["text"], self.second_argument(inputs.get("extra"))

    def suites(self) -> list[str]:
        return [self.suite]


def choose_system(project: Project, name: str | None) -> RouterUnderTest:
    """Return the system of the named suite. With no name, return the router, or else the only classifier."""
    routing, suites = project.config.routing, project.config.suites
    classifiers = [key for key, suite in suites.items() if suite.kind == "classification" and suite.has_system]
    if name is None and not routing.router and len(classifiers) == 1:
        name = classifiers[0]
    if name in classifiers:
        return ClassifierUnderTest(project, name)
    if name is not None and not routing.is_scored_by(project.suite(name)):
        problem = f"`{name}` scores neither `routing.router` nor a classifier, so it cannot be replayed."
        raise InputError(f"{problem} {suggest(name, classifiers)}" if classifiers else problem)
    if not routing.router:
        raise project.error(("routing",), "there is no `router` to compare. Set it, or name a classifier with --suite.")
    if not routing.categories:
        raise project.error(("routing",), "`impact` needs `routing.categories`, such as {email: [email_*]}.")
    project.use("routing", "version")
    project.use("routing", "max_calls")
    # Guards go to the first suite of real cases that scores the router, preferring one that mining drafts for.
    candidates = [*(signal.suite for signal in project.config.signals), *suites]
    for_guards = (key for key in candidates if routing.is_scored_by(suites[key]) and not suites[key].synthetic)
    return RouterUnderTest(_with_routing(project, select=None), name or next(for_guards, None))
