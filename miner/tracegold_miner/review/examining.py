"""The reviewer's slow work, which runs on other threads so that a key never waits for the user's code or the log."""

from __future__ import annotations

import gc
from collections.abc import Callable, Iterable
from typing import Any

from rich.table import Table
from textual.app import App

from tracegold.errors import InputError, TracegoldError
from tracegold.project import Project
from tracegold.usercode import callables
from tracegold_miner.curation.expectations import weakness_of
from tracegold_miner.curation.originals import fetch_original
from tracegold_miner.curation.session import ReviewSession
from tracegold_miner.model.draft import Draft
from tracegold_miner.review import cards
from tracegold_miner.review.cards import Line, plain


class Examiner:
    """Scores drafts one at a time, and searches them for personal data. `done` is told of each."""

    def __init__(self, app: App[Any], session: ReviewSession, done: Callable[[Draft], None]) -> None:
        self._app, self._session, self._done = app, session, done
        self._results: dict[str, tuple[Draft, list[Line]]] = {}
        self._is_busy = False

    def results_of(self, draft: Draft) -> list[Line] | None:
        examined, lines = self._results.get(draft.id, (None, None))
        return lines if examined is draft else None

    def start_on(self, drafts: Iterable[Draft]) -> None:
        """Begin on the first of these that has no results, unless one is under way."""
        draft = next((each for each in drafts if self.results_of(each) is None), None)
        if draft is not None and not self._is_busy:
            self._is_busy = True
            callables.in_thread(self._examine, draft)

    def _examine(self, draft: Draft) -> None:
        lines: list[Line] = []
        try:
            if (kinds := self._session.personal_data(draft)) or draft.is_edited:
                found = plain(f"found: {', '.join(kinds)}", "bold red") if kinds else plain("none found", "green")
                lines.append(("Personal data", found))
            if not weakness_of(self._session.project, draft):
                lines.append(cards.today(draft, self._session.scores([draft])[0]))
        except Exception as error:
            said = str(error) if isinstance(error, TracegoldError) else f"scoring raised {type(error).__name__}"
            lines.append(("Today", plain(said, "red")))
        self._app.call_later(self._examined, draft, lines)

    def _examined(self, draft: Draft, lines: list[Line]) -> None:
        if not self._results:
            gc.freeze()  # the drafts and the runner are loaded now, and sweeping them would hold a key up
        self._results[draft.id], self._is_busy = (draft, lines), False
        self._done(draft)


def original(project: Project, draft: Draft) -> Table:
    """Return the draft's raw row, drawn. Raises TracegoldError, whose message holds none of it."""
    try:
        row = fetch_original(project, draft)
    except TracegoldError:
        raise
    except Exception as error:
        raise InputError(f"Reading it raised {type(error).__name__}.") from None
    parts = {
        "Earlier turn": row.previous and row.previous.message,
        "Message": row.message,
        "Tools": ", ".join(map(str, row.tools)),
        "Response": row.response,
    }
    return cards.grid([(name, plain(text)) for name, text in parts.items() if text])
