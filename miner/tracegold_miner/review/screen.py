"""The full-screen reviewer."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any, ClassVar

from rich.console import RenderableType
from rich.text import Text
from textual.app import App, ComposeResult, SuspendNotSupported
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from tracegold.agent.phrases import calls
from tracegold.errors import InputError, TracegoldError
from tracegold.project import Project
from tracegold.usercode import calling
from tracegold.util.text import counted
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.drafts.packs import report_file
from tracegold_miner.review import cards, dialogs, edits, forbidding, pointing
from tracegold_miner.review.cards import plain
from tracegold_miner.review.draft_list import BackgroundJobs, DraftList
from tracegold_miner.review.originals import original_table, replaced_words
from tracegold_miner.review.session import REASONS, ReviewAction, ReviewSession

KEYS = (
    ("a", "accept", "Accept: the draft becomes a case"),
    ("r", "reject", "Reject, and pick a reason"),
    ("w", "router_was_right", "The router was right: send it to the agent suite"),
    ("s", "skip", "Skip to the next draft (also →; ← goes back)"),
    ("u", "undo", "Undo, any number of steps"),
    ("e", "edit", "Edit or trim the text here"),
    ("E", "editor", "Edit the whole case in $EDITOR"),
    ("l", "labels", "Change the expected labels"),
    ("m", "semantic", "Mark it semantic, as the job of the router's fallback; or unmark it"),
    ("c", "calls", "Type the calls that an agent should make, with their arguments"),
    ("n", "must_not", "Must not: forbid the faulty call, with its arguments"),
    ("O", "only_once", "Only once: allow the faulty call, but not a second time"),
    ("b", "rubric", "Write a rubric, for a judge to score an agent by"),
    ("v", "conversation", "View the whole conversation, and move the draft to another step"),
    ("f", "fold", "Unfold long results, or fold them again"),
    ("x", "hide", "Turn a word that was missed into a stand-in; 1-9 for a numbered one"),
    ("p", "put_back", "Put back a harmless word that was replaced, and add it to sanitise.allow"),
    ("o", "original", "Look at the original row, fetched now and not stored"),
    ("A", "accept_group", "Accept the whole group"),
    ("R", "reject_group", "Reject the whole group, and never draft it again"),
    ("/", "filter", "Filter by text, category, cause, signal or suite; esc clears it"),
    ("?", "help", "This help"),
    ("q", "quit", "Quit; every decision is already on disk"),
)
_MAIN_KEYS = {
    "a": "accept",
    "r": "reject",
    "e": "edit",
    "l": "labels",
    "s": "skip",
    "u": "undo",
    "?": "help",
    "q": "quit",
}
_AGENT_KEYS = {"n": "must not", "O": "only once", "c": "must call", "b": "rubric", "v": "conversation", "f": "unfold"}
_KEY_NAMES = {"/": "slash", "?": "question_mark", "s": "s,right"}
_ON_A_DRAFT = {name for _, name, _ in KEYS} - {"undo", "filter", "help", "quit"}
_FOR_AGENTS = "That key is for an agent's drafts. Press l to change the labels."
_OWN_REASON = "another reason…"
_LOOK_AHEAD = 4


class Reviewer(App[None]):
    CSS = dialogs.CSS
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        *(Binding(_KEY_NAMES.get(key, key), action) for key, action, _ in KEYS),
        *(Binding(digit, f"hide_numbered('{digit}')") for digit in "123456789"),
        Binding("left", "skip(-1)", priority=False),
        Binding("escape", "set_filter"),
        Binding("ctrl+c", "quit"),
    ]

    def __init__(self, session: ReviewSession, drafts: Sequence[Draft], problems: Sequence[str] = ()) -> None:
        super().__init__()
        self.session = session
        self._drafts = DraftList(drafts)
        self._jobs = BackgroundJobs(self, session, self._examined)
        self._unfinished: dict[str, str] = {}
        self._unfolded = False
        self._problems = problems

    @property
    def draft(self) -> Draft | None:
        return self._drafts.current

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        yield VerticalScroll(Static(id="card"), id="body")
        yield Static(id="note")
        yield Static(id="keys")

    def on_mount(self) -> None:
        self._main = self.screen
        if self._problems:
            self._show(plain(f"Skipped {counted(len(self._problems), 'damaged draft')}. {self._problems[0]}", "yellow"))
        else:
            self._show(Text())

    def _show(self, note: Text | None = None) -> None:
        """Draw the current draft. A note replaces the last one, and resets the scrolling."""
        draft, main = self.draft, self._main
        main.query_one("#top", Static).update(self._top())
        main.query_one("#card", Static).update(self._card())
        keys = [_AGENT_KEYS, _MAIN_KEYS] if self._is_for_agent() else [_MAIN_KEYS]
        main.query_one("#keys", Static).update(Text("\n").join(dialogs.keys_line(*each.items()) for each in keys))
        if note is not None:
            main.query_one("#note", Static).update(note)
            scroll = main.query_one("#body", VerticalScroll)
            is_conversation = bool(draft and edits.history_of(draft.case.inputs))
            scroll.anchor(is_conversation)  # the fault is at the end of a conversation
            if not is_conversation:
                scroll.scroll_home(animate=False)
        self._examine_ahead()

    def _is_for_agent(self) -> bool:
        return self.draft is not None and self.session.project.suite(self.draft.suite).kind == "agent"

    def _top(self) -> Text:
        draft, words = self.draft, self._drafts.filter
        done = sum(len(step.drafts) for step in self.session.history if step.action != "edited")
        parts = [self._drafts.place, f"{done} decided", draft.suite if draft else None, words and f"filter: {words}"]
        status = plain(" · ".join(filter(None, parts)), "dim")
        return Text("\n").join([status, cards.heading(draft)]) if draft else status

    def _card(self) -> RenderableType:
        draft, project = self.draft, self.session.project
        if draft is None and self._drafts.pending:
            return plain("No draft matches the filter. Esc clears it.")
        if draft is None:
            return plain("Nothing is left. Press q to see what to commit.")
        nearest = None
        with suppress(InputError):  # a damaged dataset is reported when the draft is accepted
            nearest = self.session.nearest_case(draft)
        results = self._jobs.results_of(draft)
        if results is None:
            results = [("Today", plain("checking…", "dim"))]
        if draft.case.metadata.get("semantic"):
            results = [*results, ("Semantic", plain("scored only with --semantic"))]
        elif draft.observed.get("categories") == []:
            results = [
                *results,
                ("", plain("If the router was right, press w. If its fallback must catch this, m.", "dim")),
            ]
        elif edits.is_misroute(project, draft):
            results = [*results, ("", plain("If the router was right, press w.", "dim"))]
        vacuous = edits.why_draft_is_vacuous(project, draft)
        fold = None if self._unfolded else cards.ON_CARD
        return cards.card(draft, project.suite(draft.suite).kind, nearest, results, vacuous, fold)

    def _examine_ahead(self) -> None:
        self._jobs.start_on(self._drafts.ahead(_LOOK_AHEAD))

    def _examined(self, draft: Draft) -> None:
        if draft is self.draft:
            self._show()
        else:
            self._examine_ahead()

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except TracegoldError as error:
            self._show(plain(str(error), "bold red"))

    def _decide(self, drafts: Sequence[Draft], decide: Callable[..., ReviewAction], *details: Any) -> None:
        with self._reporting():
            step = decide(drafts, *details)
            self._drafts.remove(drafts, step.new_drafts)
            self._show(plain(self._describe(step), "dim"))

    def _describe(self, step: ReviewAction) -> str:
        if not step.drafts:
            return "Someone else has decided that already."
        for moved in step.moved.values():
            return f"Moved to {moved.suite}, where it waits to be accepted."
        drafts = counted(len(step.drafts), "draft")
        if step.action == "rejected":
            return f"Rejected {drafts}."
        statuses = " and ".join(sorted(set(step.statuses.values())))
        sentences = [f"Accepted {drafts}, as {statuses}.", *self.session.broken_guards(step.drafts)]
        if step.guards:
            guards = counted(len(step.guards), "guard")
            sentences.append(f"Next: {guards} that a careless fix would break. A accepts all, and R rejects all.")
        return " ".join(sentences)

    def check_action(self, action: str, parameters: tuple[object, ...]) -> bool:
        return self.draft is not None or action not in _ON_A_DRAFT

    def action_accept(self) -> None:
        self._decide([self._current()], self.session.accept)

    def action_accept_group(self) -> None:
        self._decide(self._drafts.group(), self.session.accept)

    def action_reject(self) -> None:
        self._ask_reason("Why reject it?", lambda reason: self._decide([self._current()], self.session.reject, reason))

    def action_reject_group(self) -> None:
        self._ask_reason(
            "Why reject the whole group, for good?",
            lambda reason: self._decide(self._drafts.group(), partial(self.session.reject, whole_group=True), reason),
        )

    def action_router_was_right(self) -> None:
        draft = self._current()
        decide = partial(self._decide, [draft], self.session.side_with_router)
        if edits.needs_tool(self.session.project, draft):
            dialogs.ask_tool(self, draft.tools_of_route, decide)
        else:
            decide()

    def _ask_reason(self, title: str, then: Callable[[str], None]) -> None:
        def picked(choice: list[str] | None) -> None:
            if choice == [_OWN_REASON]:
                dialogs.push(self, dialogs.Ask("The reason, which is committed"), then)
            elif choice:
                then(choice[0])

        self.push_screen(dialogs.Pick(title, [*REASONS, _OWN_REASON]), picked)

    def _current(self) -> Draft:
        assert self.draft is not None
        return self.draft

    def action_skip(self, by: int = 1) -> None:
        self._drafts.skip(by)
        self._show(Text())

    def action_undo(self) -> None:
        with self._reporting():
            draft, store = self.draft, self.session.store
            if draft and store.path(draft.id).exists() and (saved := store.read(draft.id)) != draft:
                self._drafts.pending[draft.id] = saved
                self._show(plain("Dropped the edit that could not be kept.", "dim"))
                return
            step = self.session.undo()
            if step is None:
                self._show(plain("There is nothing to undo.", "dim"))
                return
            self._drafts.restore([store.read(each.id) for each in step.drafts], step.new_drafts)
            self._show(plain(f"Undone: {step.action} {counted(len(step.drafts), 'draft')}.", "dim"))

    def _change(self, make: Callable[[Draft], Draft], note: str = "Edited.") -> None:
        """Show the changed draft. It is written to disk only if it holds no personal data."""
        with self._reporting():
            draft = make(self._current())
            if draft != self.draft:
                self._drafts.pending[draft.id] = draft
                self.session.save(draft)
                self._show(plain(note, "dim"))

    def action_edit(self) -> None:
        def save(message: edits.EditableMessage, text: str) -> None:
            self._change(lambda draft: edits.with_message(self.session.project, draft, message, text))

        dialogs.ask_rewording(self, edits.messages_of(self._current().case.inputs), save)

    def action_semantic(self) -> None:
        self._change(partial(edits.with_semantic_toggled, self.session.project))

    def action_calls(self) -> None:
        shown = calls(self._current().case.expected_output.get("tools") or ())
        self._ask_for_agent(dialogs.Edit(shown, "Calls, as tool(key='value')"), edits.with_calls)

    def action_rubric(self) -> None:
        shown = str(self._current().case.expected_output.get("rubric") or "")
        self._ask_for_agent(dialogs.Edit(shown, "Rubric for the judge"), edits.with_rubric)

    def _ask_for_agent(self, dialog: dialogs.Edit, apply: Callable[[Project, Draft, str], Draft]) -> None:
        project = self.session.project
        if self._is_for_agent():
            dialogs.push(self, dialog, lambda text: self._change(lambda draft: apply(project, draft, text)))
        else:
            self._show(plain(_FOR_AGENTS, "dim"))

    def action_must_not(self) -> None:
        self._ask_call("Which call must it not make?", forbidding.with_forbidden)

    def action_only_once(self) -> None:
        write_tools = self.session.project.suite(self._current().suite).write_tools
        self._ask_call("Which call may it make only once?", partial(forbidding.with_only_once, write_tools=write_tools))

    def _ask_call(self, title: str, apply: Callable[[Draft, forbidding.Call], Draft]) -> None:
        """Change the expectation by the call at fault, and ask which that is if the draft does not say."""
        suspects = {calls([call]): call for call in forbidding.suspect_calls(self._current())}

        def picked(names: list[str]) -> None:
            self._change(lambda draft: apply(draft, suspects[names[0]]))

        if not suspects:
            self._show(plain("The agent made no call here." if self._is_for_agent() else _FOR_AGENTS, "dim"))
        elif len(suspects) == 1:
            picked(list(suspects))
        else:
            dialogs.push(self, dialogs.Pick(title, list(suspects)), picked)

    def action_fold(self) -> None:
        self._unfolded = not self._unfolded
        self._show()

    def action_editor(self) -> None:
        def edit(draft: Draft) -> Draft:
            failure = None
            try:
                with self.suspend():
                    try:
                        draft = edits.in_editor(self.session.project, draft, self._unfinished)
                    except InputError as error:  # it must not pass through `suspend`, which would leave the screen off
                        failure = error
            except SuspendNotSupported:
                failure = InputError("This terminal cannot hand over to an editor. Use e.")
            if failure:
                raise failure
            return draft

        self._change(edit)

    def action_labels(self) -> None:
        draft, project = self._current(), self.session.project
        known = edits.labels_on_card(draft)

        def relabel(labels: dict[str, Any]) -> None:
            self._change(lambda draft: edits.with_labels(project, draft, labels))

        dialogs.ask_labels(self, project, draft.suite, draft.case.expected_output, known, relabel)

    def _hide(self, word: str) -> None:
        self._change(lambda draft: edits.with_word_hidden(self.session.sanitiser, draft, word))
        report_file(self.session.project).unlink(missing_ok=True)  # it may quote the word, and would go into a pack

    def action_hide(self) -> None:
        picker = dialogs.Pick("Which word is personal?", edits.hideable_words(self._current()))
        dialogs.push(self, picker, lambda picked: self._hide(picked[0]))

    def action_hide_numbered(self, digit: str) -> None:
        if self.draft and (word := cards.numbered_words(self.draft).get(digit)):
            self._hide(word)

    def action_original(self) -> None:
        title = "The original, which is not stored"
        self._from_source(original_table, lambda body: self.push_screen(dialogs.Notice(title, body)))

    def action_conversation(self) -> None:
        def move(opened: pointing.Opened, step: int) -> None:
            if not self._is_for_agent():
                self._show(plain("Only an agent's draft can be moved to another step.", "dim"))
            elif step != opened.step:
                lost = " Its text is the log's again, without your edits." if self._current().is_edited else ""
                writes = self.session.project.suite(self._current().suite).write_tools
                self._change(
                    lambda draft: pointing.moved_to(draft, opened, step, writes), f"Moved to step {step}.{lost}"
                )

        def ask(opened: pointing.Opened) -> None:
            dialogs.push(self, dialogs.PickStep(opened.transcript, opened.step), partial(move, opened))

        self._from_source(pointing.open_draft, ask)

    def action_put_back(self) -> None:
        def put_back(stand_in: str, word: str) -> None:
            with self._reporting():
                draft = self.session.put_back(self._current(), stand_in, word)
                self._drafts.pending[draft.id] = draft
                self._show(plain(f"Put back {word}, and added it to sanitise.allow.", "dim"))

        def ask(words: dict[str, str]) -> None:
            choices = {f"{word} (now {stand_in})": (stand_in, word) for stand_in, word in words.items()}
            if choices:
                picker = dialogs.Pick("Which word is harmless? It will be committed", list(choices))
                dialogs.push(self, picker, lambda picked: put_back(*choices[picked[0]]))
            else:
                self._show(plain("No stand-in here could be matched to a single word of the original row.", "dim"))

        self._from_source(replaced_words, ask)

    def _from_source(self, read: Callable[[Project, Draft], Any], then: Callable[[Any], object]) -> None:
        """Read from the draft's source in the background, and go on if that draft is still the one on screen."""

        def show(draft: Draft, found: Any) -> None:
            if draft is self.draft:
                self._show(Text())
                then(found)

        def fetch(draft: Draft) -> None:
            try:
                self.call_later(show, draft, read(self.session.project, draft))
            except TracegoldError as error:
                self.call_later(self._show, plain(f"The original is not at hand. {error}", "bold red"))

        self._show(plain("Fetching the original…", "dim"))
        calling.in_thread(fetch, self._current())

    def action_filter(self) -> None:
        question = dialogs.Ask("Show only drafts with these words", self._drafts.filter)
        dialogs.push(self, question, self.action_set_filter)

    def action_set_filter(self, text: str = "") -> None:
        self._drafts.set_filter(text)
        self._show(Text())

    def action_help(self) -> None:
        marks = [Text("stand-in", cards.STAND_IN), Text("trigger", cards.TRIGGER), Text("rare", cards.RARE)]
        lines = [*((key, plain(what)) for key, _, what in KEYS), ("", Text()), ("Marks", Text("  ").join(marks))]
        self.push_screen(dialogs.Notice("Keys", cards.grid(lines)))
