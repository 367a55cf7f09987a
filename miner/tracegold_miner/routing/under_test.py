"""What is compared: the router, against the tools that ran, or a classifier, against a person's labels."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from tracegold.config import SignalConfig
from tracegold.errors import InputError, suggest
from tracegold.project import Project
from tracegold.router import Categories, Question
from tracegold.util.values import plain
from tracegold_miner.routing.old_version import load_router
from tracegold_miner.routing.versions import LoadedSystem
from tracegold_miner.rows import Interaction
from tracegold_miner.signals.base import SignalContext
from tracegold_miner.signals.labels import LabelSettings, LabelSignal

ClassifierLoader = Callable[[str, Project], LoadedSystem]
"""Loads a suite's classifier. It is pickled. An answer's names are written `dimension=label`."""
MOST_LIVE_CALLS = 1000


def _with_routing(project: Project, **keys: Any) -> Project:
    routing = project.config.routing.model_copy(update=keys)
    return replace(project, config=project.config.model_copy(update={"routing": routing}))


class RouterUnderTest:
    """The router. Its project has no router to load, since each version runs in a process of its own."""

    noun, truth = "router", "whose tools imply a category"
    advice = "See what is read with `tracegold peek`, and check `fields` and `routing.categories`."

    def __init__(self, project: Project, suite: str | None) -> None:
        self.today, self.suite = project, suite
        self.project = _with_routing(project, router=None)
        self.load: Callable[[Project], LoadedSystem] = load_router

    def __getstate__(self) -> dict[str, Any]:
        return {key: value for key, value in vars(self).items() if key not in ("context", "_reader")}

    @cached_property
    def context(self) -> SignalContext:
        return SignalContext(self.project)

    def with_signals(self, signals: list[SignalConfig]) -> Project:
        return replace(self.project, config=self.project.config.model_copy(update={"signals": signals}))

    def at_base(self, old: Project) -> Project:
        """Return the old project, with only the router's name and version taken from its config."""
        then, now = old.config.routing, self.today.config.routing
        keys = {"router": then.router or now.router, "version": then.version, "live": then.live or now.live}
        return _with_routing(old, **(dict(now) | keys | {"select": None}))

    def describe(self, project: Project) -> tuple[str | None, float, str]:
        """Return a version's `module:object`, its timeout, and what else in its config decides its answers."""
        config = project.config.routing
        return config.router, config.timeout, json.dumps([config.version, config.neutral_categories])

    def is_live(self, project: Project) -> bool:
        return project.config.routing.live

    def metering(self, is_live: bool, max_calls: int | None) -> Metering | None:
        config = self.today.config.routing
        for key in ("version", "max_calls"):
            self.today.use("routing", key)
        most = config.max_calls if max_calls is None else max_calls
        is_metered = is_live or config.version or most is not None
        return Metering(most, self.today.state_folder if config.version else None) if is_metered else None

    def expected(self, row: Interaction) -> Categories:
        """Return the right answer, which is empty where the row does not tell. Raises CannotJudge."""
        return self.context.routes.implied_by(row)

    def is_right(self, answer: Categories, expected: Categories) -> bool:
        return answer == expected

    def extra(self, row: Interaction) -> Categories | None:
        """Return the second argument, for a classifier that takes one."""
        return None

    def as_output(self, names: Categories) -> Mapping[str, Any]:
        """Return an answer in the form of the suite's cases."""
        return {"categories": sorted(names)}

    def question_of(self, inputs: Mapping[str, Any]) -> Question:
        """Return the question that a case with these inputs puts."""
        return inputs["message"], frozenset(inputs.get("context") or ()) or None

    def stands_alone(self, row: Interaction) -> bool:
        try:
            return not self.context.is_fragment(row)
        except Exception:  # from the user's own fragment filter
            return False


class Classifier(RouterUnderTest):
    noun, truth = "classifier", "that a person labelled"
    advice = "See what is read with `tracegold peek`, and map a `label` field."
    suite: str

    def __init__(self, project: Project, suite: str, load: ClassifierLoader) -> None:
        super().__init__(project, suite)
        self.load = partial(load, suite)

    @cached_property
    def _reader(self) -> LabelSignal:
        entries = [each for each in self.today.config.signals if each.suite == self.suite]
        dimension = next(filter(None, (getattr(each, "dimension", None) for each in entries)), None)
        return LabelSignal(LabelSettings(kind="label", suite=self.suite, dimension=dimension), self.context)

    def at_base(self, old: Project) -> Project:
        """Return the old project, with today's suite if it had none of that name."""
        then = old.config.suites.get(self.suite)
        return old if then and then.kind == "classification" else replace(self.today, root=old.root)

    def describe(self, project: Project) -> tuple[str | None, float, str]:
        suite = project.config.suites[self.suite]
        return suite.task, suite.timeout, suite.model_dump_json(exclude={"gate", "providers"})

    def is_live(self, project: Project) -> bool:
        return project.config.suites[self.suite].is_live()

    def metering(self, is_live: bool, max_calls: int | None) -> Metering | None:
        if not is_live:
            return None if max_calls is None else Metering(max_calls, None)
        is_kept = self.today.config.suites[self.suite].versions
        return Metering(
            MOST_LIVE_CALLS if max_calls is None else max_calls, self.today.state_folder if is_kept else None
        )

    def expected(self, row: Interaction) -> Categories:
        labels, dimensions = self._reader.given_by_person(row), self._reader.suite.dimensions
        return frozenset(f"{name}={label}" for name, label in labels.items() if dimensions[name].applies(labels))

    def is_right(self, answer: Categories, expected: Categories) -> bool:
        return expected <= answer

    def extra(self, row: Interaction) -> Categories | None:
        return _packed(row.extra)

    def as_output(self, names: Categories) -> Mapping[str, Any]:
        return dict(name.split("=", 1) for name in sorted(names))

    def question_of(self, inputs: Mapping[str, Any]) -> Question:
        return inputs["text"], _packed(inputs.get("extra"))

    def stands_alone(self, row: Interaction) -> bool:
        return True


def _packed(extra: Mapping[str, Any] | None) -> Categories | None:
    """Return a row's further columns as a question's second part, which is a set of one JSON text."""
    return frozenset([json.dumps(plain(extra), sort_keys=True)]) if extra else None


def choose(project: Project, name: str | None, load_classifier: ClassifierLoader) -> RouterUnderTest:
    """Return a suite's system. With no name, the router, or else the only classification suite's."""
    config = project.config
    classifiers = [key for key, suite in config.suites.items() if suite.kind == "classification" and suite.has_system]
    if name is None and not config.routing.router and len(classifiers) == 1:
        name = classifiers[0]
    if name is not None and not config.routing.is_scored_by(project.suite(name)):
        if name not in classifiers:
            raise InputError(
                f"`{name}` scores neither `routing.router` nor a classifier, so it cannot be replayed. "
                f"{suggest(name, classifiers) if classifiers else ''}".strip()
            )
        return Classifier(project, name, load_classifier)
    if not config.routing.router:
        raise project.error(("routing",), "there is no `router` to compare. Set it, or name a classifier with --suite.")
    if not config.routing.categories:
        raise project.error(("routing",), "`impact` needs `routing.categories`, such as {email: [email_*]}.")
    suites = [*(each.suite for each in config.signals), *config.suites]
    fitting = (
        key for key in suites if config.routing.is_scored_by(config.suites[key]) and not config.suites[key].synthetic
    )
    return RouterUnderTest(_with_routing(project, select=None), name or next(fitting, None))


@dataclass(frozen=True)
class Metering:
    max_calls: int | None
    folder: Path | None
    """Where answers are kept from one command to the next."""
