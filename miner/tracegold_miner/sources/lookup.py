"""Finds one conversation in a log. A database or a platform is asked for it by its id, and a file is read up to it."""

from __future__ import annotations

import re
from collections.abc import Callable
from datetime import datetime, timedelta

from tracegold.errors import InputError, TracegoldError
from tracegold.project import Project
from tracegold.util.values import digest
from tracegold_miner.rows import ALIAS, Conversation, Interaction, Window, alias_of
from tracegold_miner.scan.scanner import conversations_in
from tracegold_miner.sources.base import Log
from tracegold_miner.sources.open_log import open_log

# What reading adds to a logged id: a turn's number, a digest where several people share an id, and, under
# `conversation.by`, the values of any further columns and the time of the first turn.
_ADDED = (r"#\d+$", r"/[0-9a-f]{8}(#\d+)?$", r"@\d{4}-[\d:T-]+$", r"/.*@\d{4}-[\d:T-]+$")


def find_by_id(project: Project, log: Log, name: str) -> Conversation | None:
    """Return the conversation that has this id, or that holds the row or the trace that has it."""

    def is_named(row: Interaction) -> bool:
        return name in (row.conversation, row.id, row.id.rpartition("#")[0])

    if name.startswith(ALIAS):  # no source can be asked for an alias, so the log is read up to it
        return _find(project, log, Window(), lambda row: alias_of(row.conversation or row.id) == name)
    return _find(project, log, Window(ids=_logged_ids(name)), is_named)


def find_by_digest(project: Project, log: Log, row_digest: str, time: str | None) -> Conversation | None:
    """Return the conversation of a draft's row. A draft does not keep the row's id, so the search goes by its time."""
    start = datetime.fromisoformat(time) if time else None
    window = Window(start, start + timedelta(seconds=1)) if start else Window()
    return _find(project, log, window, lambda row: digest(row.id) == row_digest)


def _logged_ids(name: str) -> tuple[str, ...]:
    """Return each way in which the log itself may spell an id."""
    return tuple(dict.fromkeys([name, *(re.sub(added, "", name) for added in _ADDED)]))


def _find(project: Project, log: Log, window: Window, is_wanted: Callable[[Interaction], bool]) -> Conversation | None:
    try:
        found, is_narrowed = _first(project, log, window, is_wanted)
        if found is None or not is_narrowed or window.ids[:1] == (found.id,):
            return found
        # Only the row was asked for, so now ask for the rest of its conversation.
        row = next(filter(is_wanted, found.turns))
        whole = Window(ids=(*_logged_ids(found.id), *_logged_ids(row.id)))
        return _first(project, log, whole, lambda other: other.id == row.id)[0] or found
    except TracegoldError:
        raise
    except Exception as error:  # its message may quote a row
        raise InputError(f"{log.where}: reading it raised {type(error).__name__}.") from None


def _first(
    project: Project, log: Log, window: Window, is_wanted: Callable[[Interaction], bool]
) -> tuple[Conversation | None, bool]:
    """Return a conversation with a wanted row, and whether the window may have cut it."""
    plan = open_log(project, log, window)
    every = (each for part in plan.by_conversation().partitions for each in conversations_in(part.rows()))
    found = None
    for each in every:
        if isinstance(each, Conversation) and any(map(is_wanted, each.turns)):
            # Rows and conversations may both be numbered from 1, and then the conversation is meant.
            if not window.ids or each.id == window.ids[0]:
                found = each
                break
            found = found or each
    return found, window.is_timed or plan.is_by_id
