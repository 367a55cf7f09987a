"""The interface of a signal, built in or the user's own, and how its class is found by its `kind`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, TypeVar, get_args

from pydantic import ConfigDict

from tracegold.config import Kind, SignalConfig, SuiteConfig
from tracegold.errors import suggest
from tracegold.project import Project
from tracegold.util.values import KeyPath
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import Conversation, Finding, FlaggedRow, Interaction
from tracegold_miner.signals.fragments import FragmentFilter

if TYPE_CHECKING:
    from pydantic_ai.models import Model

    from tracegold_miner.sanitise.sanitiser import Sanitiser
    from tracegold_miner.text.embeddings import Embed

T = TypeVar("T")
Judgement = Iterable[Finding] | Finding | None
"""None if there is nothing to go by, an empty list if all is well, and else what is wrong."""
Verdict = Sequence[Finding] | BaseException | None
"""A judgement as the scan gets it. An exception costs only the row on which it was raised."""


class Signal(Protocol):
    """The least that a signal needs: one method. `BaseSignal` offers the rest."""

    def judge(self, interaction: Interaction) -> Judgement:
        """Return None if it cannot judge this row, an empty list if the row is fine, and else what is wrong."""


class CannotJudge(Exception):
    """Makes a row `errored`. Unlike other exceptions, its message is shown, so it must hold no log text."""


class SignalSettings(SignalConfig):
    """A signal's entry in the config. A subclass declares the signal's own keys, and any other key is an error."""

    model_config = ConfigDict(extra="forbid")

    def problem(self, project: Project) -> str | None:
        """Say what else the config must have for this signal to be valid, if anything."""
        return None

    def scope(self) -> object:
        """Tell apart two entries of one kind that may draft for the same suite."""
        return None


@dataclass(frozen=True)
class SignalContext:
    """What all the signals of one process share."""

    project: Project
    routes: BatchRoutes
    is_fragment: FragmentFilter

    @cached_property
    def embed(self) -> Embed | None:
        """The embedder that `meaning` names, or None where messages are compared by their words."""
        from tracegold_miner.text.embeddings import load_embedder

        return load_embedder(self.project)


@dataclass(frozen=True)
class LanguageModel:
    model: Model
    wait_before_retry: Callable[[BaseException, int], float | None]
    """Returns the seconds to wait after an error and this many tries, or None to give up."""


ModelLoader = Callable[[str, KeyPath], LanguageModel]
"""Returns the model of that name, which the config gives at that place."""


@dataclass(frozen=True)
class Command:
    """What only the command's own process has, and its workers do not."""

    index: int
    """Of the signal's entry in the config."""
    sanitiser: Sanitiser
    load_model: ModelLoader | None
    notify: Callable[[str], None]
    """Shows a line at once, outside the result."""


class BaseSignal:
    """Override `judge` or `judge_conversation`. To learn from the log first, set `sample_size` and override `fit`."""

    Settings: ClassVar[type[SignalSettings]] = SignalSettings
    suites: ClassVar[tuple[Kind, ...]] = get_args(Kind)
    """The kinds of suite that it can draft for."""
    descriptions: Mapping[str, str] = {}
    """For each kind of finding, the words that describe its groups."""
    sample_size = 0
    """The most rows, or conversations, that `fit` is given."""
    smallest_group = 1
    """Groups with fewer findings than this share one group for each kind."""
    names_come_from_config = False
    """Its findings' kinds and categories hold no log text, so they need no search for personal data."""
    finds_misroutes = False
    """Its findings are the `Misroute`s of the project's router, whose causes experiments can find."""

    def __init__(self, settings: SignalSettings, context: SignalContext) -> None:
        self.settings, self.context = settings, context
        self.learnt: Any = None
        """What `fit` returned."""
        self.expected_rows: int | None = None
        """During `fit`, about how many rows the window has, if the source can tell."""
        self.counts = Counter[str]()
        """Whatever it counts here, in any worker, is summed and given to `notes`."""

    @property
    def suite(self) -> SuiteConfig:
        return self.context.project.config.suites[self.settings.suite]

    @property
    def reads_conversations(self) -> bool:
        return type(self).judge_conversation is not BaseSignal.judge_conversation

    @property
    def holds_conversations(self) -> bool:
        return type(self).hold is not BaseSignal.hold

    def begin(self, command: Command) -> None:
        """Get ready, before the log is read. A fault in the set-up should be raised here."""

    def hold(self, conversation: Conversation) -> Conversation | None:
        """Return the conversation to judge now: this one, one that was held back, or none.

        Override it, with `release`, to choose among the whole window. The log is then read in the command's process.
        """
        return conversation

    def release(self) -> Iterable[Conversation]:
        """Return the conversations that are still held, once the whole window has been read."""
        return ()

    def fit(self, sample: Sequence[Any]) -> Any:
        """Learn from a seeded sample of the window. The result is pickled, and is `self.learnt` in every worker."""

    def judge(self, row: Interaction) -> Judgement:
        raise NotImplementedError

    def judge_conversation(self, conversation: Conversation) -> Judgement:
        """Judge a whole conversation. Each finding's `turn` says which row it flags."""
        raise NotImplementedError

    def judge_batch(self, rows: Sequence[Interaction]) -> Sequence[Verdict]:
        """Judge up to about a thousand rows. Override it where that is quicker than one at a time."""
        return [verdict_of(self.judge, row) for row in rows]

    def is_fragment(self, row: Interaction) -> bool:
        return self.context.is_fragment(row)

    def describe(self, kind: str, category: str | None) -> str:
        """Return the words for a group. The category is None for the one that small groups share."""
        return self.descriptions.get(kind) or kind.replace("_", " ")

    def drafting_settings(self, kind: str) -> SignalConfig:
        """Return the suite and the quota for one kind of finding."""
        return self.settings

    def evidence(self, entry: FlaggedRow) -> list[tuple[Interaction, str]]:
        """Return a few like rows for a draft to show, each with what it got."""
        return []

    def notes(self, counts: Counter[str]) -> list[str]:
        """Return what the summary should say of how the signal worked. It must hold no log text."""
        return []


def verdict_of(judge: Callable[[T], Judgement], subject: T) -> Verdict:
    """Call a judge, and return its findings as a list, or the exception that it raised."""
    try:
        judgement = judge(subject)
        findings = None if judgement is None else [judgement] if isinstance(judgement, Finding) else list(judgement)
        if not all(isinstance(finding, Finding) for finding in findings or ()):
            raise TypeError("a signal must return Findings")
    except (Exception, SystemExit) as error:
        return error.with_traceback(None)
    return findings


BUILT_IN = {
    "routing": "routing.signals:RoutingSignal",
    "rephrase": "routing.signals:RephraseSignal",
    "sample": "routing.signals:SampleSignal",
    "label": "signals.labels:LabelSignal",
    "feedback": "signals.labels:FeedbackSignal",
    "tool_choice": "signals.tool_choice:ToolChoiceSignal",
    "conversation": "signals.conversation:ConversationSignal",
    "question": "signals.question:QuestionSignal",
    "trajectory": "signals.trajectory:TrajectorySignal",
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
        found = resolve_name(f"tracegold_miner.{BUILT_IN[kind]}")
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
