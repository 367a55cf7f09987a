"""Fetching the row that a draft came from. It is shown, and never stored."""

from __future__ import annotations

from datetime import datetime, timedelta

from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.rows import Interaction, Window
from tracegold_miner.sources.open_log import find_log, open_log


def fetch_original(project: Project, draft: Draft) -> Interaction:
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
