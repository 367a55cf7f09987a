"""Ask a reviewer to read what no detector could, before it is accepted."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar

from rich.text import Text
from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from tracegold.util.text import counted
from tracegold_miner.model.draft import Draft
from tracegold_miner.review import cards, dialogs
from tracegold_miner.review.cards import Line
from tracegold_miner.review.wording import expectation


class Confirm(dialogs.Dialog[bool]):
    """Shows cases in full. Only `y` confirms, so that a second `a` or a stray Enter does not."""

    BINDINGS: ClassVar[list[BindingType]] = [Binding("y", "dismiss(True)"), Binding("n", "dismiss(None)")]

    def __init__(self, drafts: Sequence[Draft]) -> None:
        super().__init__(f"Read {counted(len(drafts), 'draft')}. Is nothing personal left?", "y accepts, esc cancels")
        self._drafts = drafts

    def content(self) -> ComposeResult:
        yield VerticalScroll(Static(cards.grid([line for draft in self._drafts for line in _in_full(draft)])))


def _in_full(draft: Draft) -> Iterator[Line]:
    inputs, proposed = draft.case.inputs, cards.marked(expectation(draft.case.expected_output))
    yield from cards.uncovered_lines(draft)
    yield from cards.with_rare_marked(
        draft, [*cards.input_lines(inputs), *cards.setting_lines(inputs), ("Proposed", proposed)]
    )
    yield "", Text()


def confirm(app: App[Any], drafts: Sequence[Draft], then: Callable[[], None]) -> None:
    """Go on at once if detectors covered every draft. Otherwise show the others, and go on if the reviewer confirms."""
    if unread := [draft for draft in drafts if draft.uncovered]:
        dialogs.push(app, Confirm(unread), lambda _: then())
    else:
        then()
