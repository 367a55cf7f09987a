"""What an agent draft must expect before it can be a case, and how a reviewer says so."""

from __future__ import annotations

import ast
import re
from collections.abc import Sequence
from typing import Any

from pydantic import ValidationError

from tracegold.assessment.worth import Weakness, logged_run, weakness
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.util.values import plain
from tracegold_miner.model.draft import Draft

_QUOTED_OR_KEY = re.compile(r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|([\w.$@-]+)\s*=""")


def weakness_of(project: Project, draft: Draft) -> Weakness | None:
    """Return why an agent draft, as it stands now, is no test. None also for one that is not valid."""
    suite = project.config.suites.get(draft.suite)
    if suite is None or suite.kind != "agent":
        return None
    logged = logged_run(draft.observed) if draft.group.weight else None
    try:
        return weakness(draft.case.inputs, draft.case.expected_output, logged)
    except ValidationError:
        return None


def reassessed(project: Project, draft: Draft) -> Draft:
    """Return the draft with `needs_expectation` worked out again, since it may be old or edited."""
    return draft.model_copy(update={"needs_expectation": weakness_of(project, draft) is not None})


def name_of(call: Any) -> str:
    return str(call.get("name") if isinstance(call, dict) else call)


def with_old_arguments(calls: Sequence[Any], old: Sequence[Any]) -> list[Any]:
    """Return `calls`, with each bare name replaced by the next old call of that tool, if there is one."""
    left, kept = [call for call in old if not (isinstance(call, dict) and call in calls)], []
    for call in calls:
        index = next((n for n, each in enumerate(left) if name_of(each) == call), None)
        kept.append(call if index is None else left.pop(index))
    return kept


def read_calls(text: str) -> list[Any]:
    """Parse `a, b` or `a(key='value'), b` into expected calls."""
    calls: list[Any] = []
    parts = text.split(",")
    while parts:
        name, opens, arguments = parts.pop(0).partition("(")
        while opens and (given := _read_arguments(arguments)) is None:  # that comma was inside the call
            if not parts:
                raise InputError("Write a call as tool, or as tool(name='text', count=2).")
            arguments += f",{parts.pop(0)}"
        if name.strip():
            calls.append({"name": name.strip(), "arguments": given} if opens else name.strip())
    return calls


def _read_arguments(text: str) -> dict[str, Any] | None:
    """Read what follows a call's bracket as a mapping, since a key such as `from` could not be in a Python call."""
    inside, closes, after = text.rpartition(")")
    mapping = _QUOTED_OR_KEY.sub(lambda found: f"{found[1]!r}:" if found[1] else found[0], inside)
    try:
        given = ast.literal_eval(f"{{{mapping}}}")
    except (SyntaxError, ValueError, TypeError):
        return None
    return dict(plain(given)) if closes and not after.strip() and isinstance(given, dict) else None
