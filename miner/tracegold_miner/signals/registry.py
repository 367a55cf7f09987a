"""Finds a signal's class by its `kind`, and checks its entry in the config."""

from __future__ import annotations

from pkgutil import resolve_name
from typing import Any

from tracegold.errors import suggest
from tracegold.project import Project
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import BaseSignal, Judgement, SignalContext, SignalSettings

BUILT_IN = {
    "routing": "routing:RoutingSignal",
    "rephrase": "rephrase:RephraseSignal",
    "sample": "sample:SampleSignal",
    "label": "label:LabelSignal",
    "feedback": "feedback:FeedbackSignal",
    "tool_choice": "tool_choice:ToolChoiceSignal",
    "conversation": "conversation.signal:ConversationSignal",
    "question": "question.signal:QuestionSignal",
    "trajectory": "trajectory:TrajectorySignal",
}
"""Each is imported only if the config names it."""


class _PlainSignal(BaseSignal):
    """Wraps a user's function, or a class or object that has only `judge`."""

    class Settings(SignalSettings):
        options: dict[str, Any] = {}

    def __init__(self, settings: Settings, context: SignalContext) -> None:
        super().__init__(settings, context)
        index = [(each.kind, each.suite) for each in context.project.config.signals].index(
            (settings.kind, settings.suite)
        )
        self._judge = context.project.plugin(settings.kind, "judge", settings.options, "signals", index, "kind")

    def judge(self, row: Interaction) -> Judgement:
        judgement: Judgement = self._judge(row)
        return judgement


def _signal_class(project: Project, index: int) -> type[BaseSignal]:
    kind = project.config.signals[index].kind
    if kind in BUILT_IN:
        found = resolve_name(f"{__package__}.{BUILT_IN[kind]}")
    elif ":" in kind:
        found = project.load(kind, "signals", index, "kind")
    else:
        raise project.error(
            ("signals", index, "kind"), f"no such signal. {suggest(kind, [*BUILT_IN, 'module:object'])}"
        )
    return found if isinstance(found, type) and issubclass(found, BaseSignal) else _PlainSignal


def _checked(project: Project, indexes: list[int]) -> list[tuple[type[BaseSignal], SignalSettings]]:
    checked, seen = [], set()
    for index in indexes:
        entry, signal = project.config.signals[index], _signal_class(project, index)
        settings = project.validate(signal.Settings, entry.model_dump(exclude_unset=True), "signals", index)
        identity = (entry.kind, entry.suite, settings.scope())
        if project.config.suites[entry.suite].kind not in signal.suites:
            problem: str | None = f"the `{entry.kind}` signal needs a suite of kind {' or '.join(signal.suites)}."
        elif identity in seen:
            problem = "one signal is listed twice for the same suite. Keep one."
        else:
            problem = settings.problem(project)
        if problem:
            raise project.error(("signals", index), problem)
        seen.add(identity)
        checked.append((signal, settings))
    return checked


def validate_signals(project: Project) -> None:
    """Check the entries of the built-in signals. A user's own are checked when they are loaded, by `mine`."""
    _checked(project, [index for index, entry in enumerate(project.config.signals) if ":" not in entry.kind])


def load_signals(context: SignalContext) -> list[BaseSignal]:
    project = context.project
    project.use("signals")
    return [
        signal(settings, context) for signal, settings in _checked(project, list(range(len(project.config.signals))))
    ]
