"""The interface of a signal, built in or the user's own, and how its class is found by its `kind`."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Protocol, TypeVar, get_args

from pydantic import ConfigDict, PrivateAttr

from tracegold.config import Kind, SignalConfig, SuiteConfig
from tracegold.errors import suggest
from tracegold.project import Project
from tracegold_miner.causes import HIDDEN, Cause, Grouping
from tracegold_miner.routing.routes import BatchRoutes
from tracegold_miner.rows import Conversation, Finding, FlaggedRow, Interaction, Unreadable
from tracegold_miner.signals.fragments import FragmentFilter

if TYPE_CHECKING:
    from tracegold_miner.grouping.topics import Topics
    from tracegold_miner.sanitise.safe_to_show import SafeToShow
    from tracegold_miner.sanitise.sanitiser import Sanitiser
    from tracegold_miner.scan.summary import Summary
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


class Read(NamedTuple):
    """A conversation that a model or a reader gave a verdict on."""

    conversation: Conversation
    in_random_share: bool
    """It was drawn at random from the whole window. The others were read because they were suspect."""
    findings: Sequence[Finding]


class SignalSettings(SignalConfig):
    """A signal's entry in the config. A subclass declares the signal's own keys, and any other key is an error."""

    model_config = ConfigDict(extra="forbid")

    _index: int = PrivateAttr(0)
    """The entry's place in `signals`, for error messages."""

    def problem(self, project: Project) -> str | None:
        """Say what else the config must have for this signal to be valid, if anything."""
        return None

    def scope(self) -> object:
        """Tell apart two entries of one kind that may draft for the same suite."""
        return None


class SignalContext:
    """What all the signals of one process share. `notify` shows a line at once, and does nothing in a worker."""

    def __init__(
        self, project: Project, notify: Callable[[str], None] = lambda _line: None, counts_only: bool = False
    ) -> None:
        self.project, self.notify, self.counts_only = project, notify, counts_only
        self.routes = BatchRoutes(project)
        self.is_fragment = FragmentFilter(project)

    @cached_property
    def sanitiser(self) -> Sanitiser:
        from tracegold_miner.sanitise.sanitiser import Sanitiser

        return Sanitiser(self.project)

    @cached_property
    def embed(self) -> Embed | None:
        """The embedder that `meaning` names, or None where messages are compared by their words."""
        from tracegold_miner.text.embeddings import load_embedder

        return load_embedder(self.project)


class BaseSignal:
    """Override `judge` or `judge_conversation`. To learn from the log first, set `sample_size` and override `fit`."""

    Settings: ClassVar[type[SignalSettings]] = SignalSettings
    suites: ClassVar[tuple[Kind, ...]] = get_args(Kind)
    """The kinds of suite that it can draft for."""
    descriptions: Mapping[str, str] = {}
    """For each kind of finding, the words that describe its causes. `{tool}` stands for the category's tool."""
    symptoms: ClassVar[tuple[str, ...]] = ()
    """Kinds of finding that are dropped where another signal names a fault of the same tool in the same row."""
    sample_size = 0
    """The most rows, or conversations, that `fit` is given."""
    names_come_from_config = False
    """Its findings' kinds and categories hold no log text, so they need no search for personal data."""
    makes_paid_calls = False
    """If so, the log is read in the command's own process, where the calls can be counted."""

    def __init__(self, settings: SignalSettings, context: SignalContext) -> None:
        self.settings, self.context = settings, context
        self.learnt: Any = None
        """What `fit` returned."""
        self.expected_rows: int | None = None
        """During `fit`, about how many rows the window has, if the source can tell."""
        self.counts = Counter[str]()
        """Whatever it counts here, in any worker, is summed and given to `notes`."""
        self.worth_reading: list[tuple[float, str, str]] = []
        """(score, id, why) for conversations that stand out with no known fault. `why` must hold no log text."""
        self.read: list[Read] = []
        """After the scan, what `audit` or `question` had read. They run in the command's own process."""

    @property
    def suite(self) -> SuiteConfig:
        return self.context.project.config.suites[self.settings.suite]

    @property
    def reads_conversations(self) -> bool:
        return type(self).judge_conversation is not BaseSignal.judge_conversation

    @property
    def needs_whole_conversations(self) -> bool:
        """Whether each batch must hold whole conversations, with their turns in order."""
        return self.reads_conversations or self.suite.kind == "agent"

    def reorder(self, gathered: Iterator[Conversation | Unreadable]) -> Iterator[Conversation | Unreadable]:
        """Yield everything that is given. Override it to hold some conversations back until all have been seen."""
        return gathered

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
        """Whether the row makes no case by itself. Only a routing case lacks the turns before it."""
        return self.suite.kind == "routing" and self.context.is_fragment(row)

    def describe(self, kind: str) -> str:
        return self.descriptions.get(kind) or kind.replace("_", " ")

    def group(self, buckets: Sequence[Cause], summary: Summary, topics: Topics, safe: SafeToShow) -> Grouping:
        """Return the causes of its findings. By default, each bucket (one kind and category) is a cause."""
        return Grouping([_with_tool_named(cause) for cause in buckets])

    def drafting_settings(self, kind: str) -> SignalConfig:
        """Return the suite and the quota for one kind of finding."""
        return self.settings

    def evidence(self, entry: FlaggedRow) -> list[tuple[Interaction, str]]:
        """Return a few similar rows for a draft to show, each with what it got."""
        return []

    def skipped_lookups(self, entry: FlaggedRow) -> list[Interaction]:
        """Return turns from other conversations, best first, each with a look-up that the row's agent lacked."""
        return []

    def notes(self, counts: Counter[str]) -> list[str]:
        """Return what the summary should say of how the signal worked. It must hold no log text."""
        return []


def _with_tool_named(cause: Cause) -> Cause:
    tool = "a tool" if cause.category == HIDDEN else tool_of(cause.category)
    return replace(cause, description=cause.description.replace("{tool}", tool))


def tool_of(category: str) -> str:
    """A category about a tool is its name, perhaps followed by its error."""
    return category.partition(": ")[0]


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
    "audit": "signals.audit:AuditSignal",
    "question": "signals.audit:QuestionSignal",
    "trajectory": "signals.trajectory:TrajectorySignal",
}
"""Each is imported only if the config names it."""


class _PlainSignal(BaseSignal):
    """Wraps a user's function, or a class or object that has only `judge`."""

    class Settings(SignalSettings):
        options: dict[str, Any] = {}

    def __init__(self, settings: Settings, context: SignalContext) -> None:
        super().__init__(settings, context)
        self._judge = context.project.plugin(
            settings.kind, "judge", settings.options, "signals", settings._index, "kind"
        )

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
        settings._index = index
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
    checked = _checked(project, list(range(len(project.config.signals))))
    return [signal(settings, context) for signal, settings in checked]


def signals_of(project: Project) -> list[BaseSignal]:
    """Load the project's signals with a context of their own, as a worker does."""
    return load_signals(SignalContext(project))
