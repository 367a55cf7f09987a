"""Fetching the row that a draft came from. It is shown, and never stored."""

from __future__ import annotations

from datetime import datetime, timedelta

from rich.table import Table

from tracegold.errors import InputError, TracegoldError
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.review import cards
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.sources.open_log import find_log, open_log


def original_table(project: Project, draft: Draft) -> Table:
    """Draw the draft's raw row. Raises TracegoldError, whose message holds none of the row."""
    try:
        row = _fetch(project, draft)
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
    return cards.grid([(name, cards.plain(text)) for name, text in parts.items() if text])


def _fetch(project: Project, draft: Draft) -> Interaction:
    reference = draft.reference
    if reference is None or reference.source == "-":
        raise InputError("This draft was not mined from a source that can be read again.")
    time = datetime.fromisoformat(reference.time) if reference.time else None
    window = Window(time, time + timedelta(seconds=1)) if time else Window()
    for partition in open_log(project, find_log(project, reference.source), window).partitions:
        for row in partition.rows():
            if isinstance(row, Interaction) and digest(row.id) == reference.row:
                return row
    raise InputError(f"The row is no longer in {reference.source}.")
