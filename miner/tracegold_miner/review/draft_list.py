"""The list of drafts under review, and the background jobs that examine them so that a key never waits."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable, Sequence
from concurrent.futures import Future
from typing import Any

from textual.app import App

from tracegold.cases import main_text
from tracegold.errors import TracegoldError
from tracegold.usercode import calling
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.review import cards
from tracegold_miner.review.cards import Line, plain
from tracegold_miner.review.edits import why_draft_is_vacuous
from tracegold_miner.review.session import ReviewSession


class DraftList:
    def __init__(self, drafts: Sequence[Draft]) -> None:
        self.pending = {draft.id: draft for draft in drafts}
        self.filter = ""
        self._order = {draft.id: index for index, draft in enumerate(drafts)}
        self._shown, self._position = list(self.pending), 0

    @property
    def current(self) -> Draft | None:
        return next(iter(self.ahead(1)), None)

    @property
    def place(self) -> str:
        return f"{self._position + 1} of {len(self._shown):,}" if self._shown else "0 left"

    def ahead(self, count: int) -> list[Draft]:
        """Return the current draft and those after it."""
        return [self.pending[each] for each in self._shown[self._position : self._position + count]]

    def group(self) -> list[Draft]:
        """Return the drafts of the current one's group, whether or not they match the filter."""
        current = self.current
        return [each for each in self.pending.values() if current and each.group.key == current.group.key]

    def skip(self, by: int) -> None:
        self._position = (self._position + by) % (len(self._shown) or 1)

    def set_filter(self, text: str) -> None:
        current, self.filter, self._position = self.current, text.strip(), 0
        self._refilter(at=current.id if current and not text else None)

    def remove(self, drafts: Sequence[Draft], new: Sequence[Draft]) -> None:
        """Take decided drafts out. The `new` drafts that the decision made take their place, and are shown next."""
        decided = {draft.id for draft in drafts}
        self._position -= len(decided.intersection(self._shown[: self._position]))
        for draft_id in decided:
            del self.pending[draft_id]
        for draft in new:
            self.pending[draft.id] = draft
            self._order[draft.id] = self._order[drafts[0].id]
        self._refilter(at=new[0].id if new else None)

    def restore(self, drafts: Sequence[Draft], new: Sequence[Draft]) -> None:
        """Undo `remove`, and show the first of the drafts."""
        self.pending |= {draft.id: draft for draft in drafts}
        for draft in new:
            self.pending.pop(draft.id, None)
        self._refilter(at=drafts[0].id)

    def _refilter(self, at: str | None) -> None:
        words = self.filter.lower().split()
        matching = (
            key for key, draft in self.pending.items() if all(word in _searchable_text(draft) for word in words)
        )
        self._shown = sorted(matching, key=self._order.__getitem__)
        if at in self._shown:
            self._position = self._shown.index(at)
        elif self._position >= len(self._shown):
            self._position = 0


def _searchable_text(draft: Draft) -> str:
    group, said = draft.group, main_text(draft.case.inputs)
    return " ".join([draft.id, draft.suite, group.signal, group.kind, group.category, group.description, said]).lower()


class BackgroundJobs:
    """Scores drafts one at a time, and searches them for personal data. `done` is told of each."""

    def __init__(self, app: App[Any], session: ReviewSession, done: Callable[[Draft], None]) -> None:
        self._app, self._session, self._done = app, session, done
        self._results: dict[str, tuple[Draft, list[Line]]] = {}
        self.under_way: Future[None] | None = None

    def results_of(self, draft: Draft) -> list[Line] | None:
        examined, lines = self._results.get(draft.id, (None, None))
        return lines if examined is draft else None

    def start_on(self, drafts: Iterable[Draft]) -> None:
        """Begin on the first of these that has no results, unless one is under way."""
        draft = next((each for each in drafts if self.results_of(each) is None), None)
        if draft is not None and not self.under_way:
            self.under_way = calling.in_thread(self._examine, draft)

    def _examine(self, draft: Draft) -> None:
        lines: list[Line] = []
        try:
            if (kinds := self._session.personal_data(draft)) or draft.is_edited:
                found = plain(f"found: {', '.join(kinds)}", "bold red") if kinds else plain("none found", "green")
                lines.append(("Personal data", found))
            if not why_draft_is_vacuous(self._session.project, draft):
                lines.append(cards.today(draft, self._session.scores([draft])[0]))
        except Exception as error:
            said = str(error) if isinstance(error, TracegoldError) else f"scoring raised {type(error).__name__}"
            lines.append(("Today", plain(said, "red")))
        self._app.call_later(self._examined, draft, lines)

    def _examined(self, draft: Draft, lines: list[Line]) -> None:
        if not self._results:
            gc.freeze()  # the drafts and the runner are loaded now, and sweeping them would hold a key up
        self._results[draft.id], self.under_way = (draft, lines), None
        self._done(draft)
