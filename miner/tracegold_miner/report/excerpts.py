"""The part of a conversation that a draft is about, for the page and the terminal."""

from __future__ import annotations

from typing import NamedTuple

from tracegold.render.html import Line, line_of
from tracegold.util.values import as_text, decoded
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.report.wording import expectation
from tracegold_miner.review.edits import history_of

_LONGEST_RESULT, _STEPS_AFTER = 3000, 3


class Excerpt(NamedTuple):
    earlier: list[Line]
    lines: list[Line]
    """From the user's last message to a little after the step where the case starts."""
    should: str
    command: str


def excerpt_of(draft: Draft) -> Excerpt | None:
    """Return None for a draft that is not of an agent's run. Only a step that is known to be wrong is flagged."""
    inputs, observed = draft.case.inputs, draft.observed
    if "steps" not in observed:
        return None
    given = [*history_of(inputs), *([{"user": inputs["message"]}] if inputs.get("message") else [])]
    asked = max((n for n, item in enumerate(given) if "user" in item), default=0)
    done = [*(observed["steps"] or ()), *([{"agent": observed["answer"]}] if observed.get("answer") else [])]
    lines = list(map(_line, done)) or [Line("(no call and no answer)", "agent")]
    if draft.faulty_step is not None:
        faulty = min(draft.faulty_step, len(lines) - 1)
        lines[faulty] = lines[faulty]._replace(flag="wrong")
    shown = (draft.faulty_step or 0) + 1 + _STEPS_AFTER
    if len(lines) > shown + 1:  # the answer often says what the user was led to believe, so it stays
        lines[shown:-1] = [Line("…", "later")]
    return Excerpt(
        earlier=list(map(_line, given[:asked])),
        lines=[*map(_line, given[asked:]), *lines],
        should="" if draft.needs_expectation else f"A right agent {expectation(draft.case.expected_output)}.",
        command=f"tracegold show {draft.id}",
    )


def _line(item: dict[str, object]) -> Line:
    """A result is folded away. An error is short, and is usually the point, so it is not."""
    if isinstance(wrapped := decoded(item.get("agent")), dict) and len(wrapped) == 1:  # such as {"message": …}
        return line_of({"agent": as_text(*wrapped.values())})
    if item.get("error") or item.get("result") is None or len(result := as_text(item["result"])) <= 60:
        return line_of(item)
    cut = result[:_LONGEST_RESULT] + "…" * (len(result) > _LONGEST_RESULT)
    return line_of({**item, "result": None})._replace(folded=cut)
