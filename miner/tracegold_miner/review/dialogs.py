"""The reviewer's small screens. Escape leaves each of them with nothing changed."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, Generic, TypeVar

from rich.console import RenderableType
from rich.text import Text
from textual import events
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Vertical, VerticalScroll
from textual.screen import ModalScreen
from textual.widgets import Input, OptionList, Static, TextArea

from tracegold.project import Project
from tracegold.util.text import one_line, printable
from tracegold_miner.drafts.transcript import Transcript
from tracegold_miner.review import cards
from tracegold_miner.review.cards import plain
from tracegold_miner.review.edits import EditableMessage, name_of

T = TypeVar("T")
CSS = """
#top { height: auto; max-height: 4; padding: 0 1; background: $panel; }
#body { padding: 1 1 0 1; }
#note { height: auto; max-height: 3; padding: 0 1; }
#keys { height: auto; padding: 0 1; background: $panel; }
Dialog { align: center bottom; background: transparent; }
Dialog > Vertical { height: auto; max-height: 100%; padding: 0 1; border-top: solid $primary; background: $surface; }
Dialog OptionList { height: auto; max-height: 10; border: none; }
PickStep > Vertical { height: 100%; }
PickStep OptionList { height: 1fr; max-height: 100%; }
Dialog TextArea { height: 8; }
Dialog VerticalScroll { height: auto; max-height: 21; }
"""


def keys_line(*pairs: tuple[str, str]) -> Text:
    return Text("  ").join(Text.assemble((key, "bold yellow"), f" {what}") for key, what in pairs)


class Dialog(ModalScreen[T | None], Generic[T]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("escape", "dismiss(None)", priority=True)]

    def __init__(self, title: str, hint: str) -> None:
        super().__init__()
        self._heading = Text.assemble(plain(title, "bold"), plain(f"  {hint}", "dim"))

    def compose(self) -> ComposeResult:
        with Vertical():
            yield Static(self._heading)
            yield from self.content()

    def content(self) -> ComposeResult:
        raise NotImplementedError


class Notice(Dialog[None]):
    BINDINGS: ClassVar[list[BindingType]] = [Binding("enter,q,question_mark,o", "dismiss(None)")]

    def __init__(self, title: str, body: RenderableType) -> None:
        super().__init__(title, "esc closes")
        self._body = body

    def content(self) -> ComposeResult:
        yield VerticalScroll(Static(self._body))


class Ask(Dialog[str]):
    def __init__(self, title: str, value: str = "") -> None:
        super().__init__(title, "enter confirms, esc cancels")
        self._value = value

    def content(self) -> ComposeResult:
        yield Input(self._value, compact=True)

    def on_input_submitted(self, event: Input.Submitted) -> None:
        self.dismiss(event.value)


class _SubmittingArea(TextArea):
    """A text area that saves on Enter. A binding would run ahead of queued keys, and lose the last ones typed."""

    def on_key(self, event: events.Key) -> None:
        if event.key in ("enter", "ctrl+n"):
            event.stop()
            event.prevent_default()
            if event.key == "enter":
                self.screen.dismiss(self.text)
            else:
                self.insert("\n")


class Edit(Dialog[str]):
    def __init__(self, text: str, title: str = "Edit") -> None:
        super().__init__(title, "enter saves, ctrl+n breaks the line, esc cancels")
        self._area = _SubmittingArea(text, soft_wrap=True, compact=True)

    def content(self) -> ComposeResult:
        yield self._area

    def on_mount(self) -> None:
        self._area.move_cursor(self._area.document.end)


class Pick(Dialog[list[str]]):
    """One choice, or several. A digit picks by number, and letters jump to a choice."""

    def __init__(self, title: str, choices: Sequence[str], chosen: Sequence[str] = (), several: bool = False) -> None:
        hint = "1-9 or space ticks, enter confirms" if several else "1-9 or enter picks"
        super().__init__(title, f"{hint}, esc cancels")
        self._choices, self._chosen, self._several = list(choices), set(chosen), several
        self._typed = ""
        self._list = OptionList(*map(self._prompt, range(len(choices))), compact=True)

    def content(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._list.highlighted = next((n for n, choice in enumerate(self._choices) if choice in self._chosen), 0)

    def _prompt(self, index: int) -> Text:
        box = ("[x] " if self._choices[index] in self._chosen else "[ ] ") if self._several else ""
        return Text.assemble((f"{index + 1} " if index < 9 else "  ", "bold yellow"), box, plain(self._choices[index]))

    def _choose(self, index: int) -> None:
        if not self._several:
            self.dismiss([self._choices[index]])
            return
        self._chosen ^= {self._choices[index]}
        self._list.replace_option_prompt_at_index(index, self._prompt(index))

    def on_key(self, event: events.Key) -> None:
        character = event.character or ""
        if character in tuple("123456789")[: len(self._choices)]:
            event.stop()  # or the screen below would take the digit too, once this one has closed
            self._choose(int(character) - 1)
        elif character == " " and self._list.highlighted is not None:
            self._choose(self._list.highlighted)
        elif character.isalpha():
            for self._typed in (self._typed + character.lower(), character.lower()):  # noqa: B020
                if found := [n for n, choice in enumerate(self._choices) if choice.lower().startswith(self._typed)]:
                    self._list.highlighted = found[0]
                    break

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        ticked = [each for each in self._choices if each in self._chosen]
        self.dismiss(ticked if self._several else [self._choices[event.option_index]])


class PickStep(Dialog[int]):
    """A whole conversation, in which one of the agent's steps can be picked."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("f", "fold"), Binding("q,v", "dismiss(None)")]

    def __init__(self, transcript: Transcript, step: int | None) -> None:
        super().__init__("The whole conversation", "enter moves the draft here, f unfolds, esc closes")
        self._items, self._step, self._is_folded = transcript.conversation, step, True
        self._list = OptionList(*map(self._prompt, range(len(self._items))), compact=True)
        self._start = transcript.index_of(step) if step else 0

    def content(self) -> ComposeResult:
        yield self._list

    def on_mount(self) -> None:
        self._list.highlighted = self._start
        self.call_after_refresh(self._list.scroll_to_highlight)

    def _prompt(self, index: int) -> RenderableType:
        fold = cards.IN_TRANSCRIPT if self._is_folded else None
        return cards.grid([cards.transcript_line(self._items[index], self._step, fold)])

    def action_fold(self) -> None:
        self._is_folded = not self._is_folded
        for index in range(len(self._items)):
            self._list.replace_option_prompt_at_index(index, self._prompt(index))
        self.call_after_refresh(self._list.scroll_to_highlight)

    def on_option_list_option_selected(self, event: OptionList.OptionSelected) -> None:
        """A user's message stands for the agent's next step."""
        self.dismiss(next(item["step"] for item in self._items[event.option_index :] if "step" in item))


def push(app: App[Any], dialog: Dialog[T], then: Callable[[T], None]) -> None:
    """Show a dialog, and go on with its answer unless it is cancelled."""

    def answered(answer: T | None) -> None:
        if answer is not None:
            then(answer)

    app.push_screen(dialog, answered)


def ask_rewording(
    app: App[Any], messages: Sequence[EditableMessage], done: Callable[[EditableMessage, str], None]
) -> None:
    """Ask for a message's new words, and first which message if there are several."""

    def edit(message: EditableMessage) -> None:
        shown = printable(message.text)
        dialog = Edit(shown, "Edit" if message.place is None else "Edit, or empty to drop")
        push(app, dialog, lambda text: done(message, text) if text != shown else None)

    if len(messages) == 1:
        edit(messages[0])
        return
    labelled = {
        f"{each.speaker}: {one_line(each.text, 50)}".ljust(57) + f"#{n}": each for n, each in enumerate(messages, 1)
    }
    picker = Pick("Edit which message?", list(labelled), chosen=list(labelled)[-1:])
    push(app, picker, lambda picked: edit(labelled[picked[0]]))


def ask_tool(app: App[Any], tools: Sequence[str], done: Callable[[str], None]) -> None:
    """Ask which tool the agent should have called: one of `tools`, or any name if there are none."""
    title = "Which tool should the agent have called?"
    if tools:
        push(app, Pick(title, tools), lambda picked: done(picked[0]))
    else:
        push(app, Ask(title), lambda name: done(name.strip()) if name.strip() else None)


def ask_labels(
    app: App[Any],
    project: Project,
    suite: str,
    current: Mapping[str, Any],
    known: Sequence[str],
    done: Callable[[dict[str, Any]], None],
) -> None:
    """Ask for a case's labels, in its suite's terms. `known` are categories or tools to offer beside the config's."""
    config = project.suite(suite)
    if key := config.traits.list_key:
        old = current.get(key) or ()
        ticked = [name_of(each) for each in old]
        choices = sorted({*known, *ticked, *(project.config.routing.categories if key == "categories" else ())})
        picker = Pick(f"Expected {key}", choices, ticked, several=True)

        def chosen(picked: list[str]) -> None:
            """Calls that stay keep their order and their arguments."""
            kept = [each for each in old if name_of(each) in picked]
            done({key: [*kept, *(name for name in picked if name not in ticked)] if key == "tools" else picked})

        push(app, picker, chosen)
        return

    def ask(labels: dict[str, Any]) -> None:
        for name, dimension in config.dimensions.items():
            if name not in labels and dimension.applies(labels):
                break
        else:
            done(labels)
            return
        picker = Pick(name, dimension.labels, [current.get(name, "")])
        push(app, picker, lambda picked: ask({**labels, name: picked[0]}))

    ask({})
