"""The screen for `review --second`. It shows a case's inputs, and neither its labels nor its name."""

from __future__ import annotations

from typing import Any, ClassVar

from textual.app import App, ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import VerticalScroll
from textual.widgets import Static

from tracegold.cases import labels_in
from tracegold_miner.review import cards, dialogs
from tracegold_miner.review.second_opinions import SecondReview, labels_of


class SecondReviewer(App[None]):
    CSS = dialogs.CSS
    ENABLE_COMMAND_PALETTE = False
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("l,enter", "label"),
        Binding("s", "skip"),
        Binding("u", "undo"),
        Binding("q,ctrl+c", "quit"),
    ]

    def __init__(self, review: SecondReview) -> None:
        super().__init__()
        self._review, self._position = review, 0
        suite = review.project.suite(review.suite)
        used = (labels_of(case.expected_output or {}, suite) for case in review.every)
        self._known = sorted({name for labels in used for name in labels_in(labels) or ()})

    def compose(self) -> ComposeResult:
        yield Static(id="top")
        yield VerticalScroll(Static(id="card"), id="body")
        yield Static(dialogs.keys_line(("l", "label"), ("s", "skip"), ("u", "undo"), ("q", "quit")), id="keys")

    def on_mount(self) -> None:
        self._main = self.screen
        self._move_to(0)

    def _move_to(self, position: int) -> None:
        review, self._position = self._review, position
        if position == len(review.cases):
            self.exit()
            return
        status = f"Second opinion on {review.suite} · {position + 1} of {len(review.cases)} · esc, then s, u or q"
        self._main.query_one("#top", Static).update(cards.plain(status))
        inputs = review.cases[position].inputs
        lines = [*cards.input_lines(inputs), *cards.setting_lines(inputs)]
        self._main.query_one("#card", Static).update(cards.grid(lines))
        self.action_label()

    def action_label(self) -> None:
        def give(labels: dict[str, Any]) -> None:
            self._review.give(self._review.cases[self._position], labels)
            self._move_to(self._position + 1)

        dialogs.ask_labels(self, self._review.project, self._review.suite, {}, self._known, give)

    def action_skip(self) -> None:
        self._move_to(self._position + 1)

    def action_undo(self) -> None:
        if opinion := self._review.undo():
            self._move_to([case.name for case in self._review.cases].index(opinion.case))
