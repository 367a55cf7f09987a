"""What the reviewer shows of a draft. Everything is built as Text, so nothing in a draft is read as markup."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from rich.table import Table
from rich.text import Text

from tracegold.datasets.cases import main_text
from tracegold.trajectories.trajectory import describe_call
from tracegold.util.text import one_line, printable
from tracegold.util.values import as_text
from tracegold_miner.model.draft import NO_TOOL, Draft
from tracegold_miner.review.wording import expectation
from tracegold_miner.sanitise import stand_ins

Line = tuple[str, Text]
STAND_IN, TRIGGER = "underline cyan", "bold black on yellow"


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def marked(text: str, trigger: str | None = None) -> Text:
    """Return a text with its stand-ins and its trigger highlighted."""
    shown = plain(text)
    for start, end in stand_ins.places(shown.plain):
        shown.stylize(STAND_IN, start, end)
    for found in re.finditer(re.escape(trigger), shown.plain, re.IGNORECASE) if trigger else ():
        shown.stylize(TRIGGER, *found.span())
    return shown


def input_lines(inputs: Mapping[str, Any], trigger: str | None = None) -> Iterator[Line]:
    turns = inputs.get("turns") or [main_text(inputs)]
    for number, turn in enumerate(turns, 1):
        yield ("Input" if number == len(turns) else f"Turn {number}"), marked(str(turn), trigger)
    if inputs.get("context"):
        yield "Context", plain(as_text(inputs["context"]))
    for key, heading in (("extra", ""), ("tool_results", "→ ")):
        for name, value in inputs[key].items() if isinstance(inputs.get(key), dict) else ():
            yield one_line(f"{heading}{name}", 28), marked(as_text(value))


def _answered(draft: Draft) -> Iterator[Line]:
    yield (
        "Unedited" if draft.is_edited else "Answered",
        plain(expectation(draft.observed) if draft.observed else "not recorded", "red" if draft.group.weight else ""),
    )


def _steps(draft: Draft) -> Iterator[Line]:
    steps = [step for step in draft.observed.get("steps") or () if isinstance(step, dict)]
    if draft.observed.get("steps") == []:
        yield "Called", plain(NO_TOOL, "red" if draft.group.weight else "")
    for number, step in enumerate(steps, 1):
        yield f"Step {number}", marked(describe_call(str(step.get("tool")), step.get("arguments") or {}))


def _evidence(draft: Draft) -> Iterator[Line]:
    for number, each in enumerate(draft.evidence):
        got = plain(f"  ⇒ {each.got or NO_TOOL}", "dim")
        yield "" if number else "Like requests", marked(each.message) + got


_OBSERVED: dict[str, Callable[[Draft], Iterator[Line]]] = {
    "routing": _answered,
    "classification": _answered,
    "agent": _steps,
}


def card(draft: Draft, kind: str, nearest: Mapping[str, Any] | None, results: list[Line]) -> Table:
    """Draw a draft. `results` are what scoring and the search for personal data have found so far."""
    reproduces = {
        True: plain("yes", "green"),
        False: plain("no: the fault went with the personal data, or is fixed", "yellow"),
        None: plain("not known", "dim"),
    }
    lines: list[Line] = [
        *([("Earlier turn", marked(draft.earlier_turn))] if draft.earlier_turn else []),
        *input_lines(draft.case.inputs, draft.group.trigger),
        ("", Text()),
        *_OBSERVED[kind](draft),
        ("Proposed", plain(expectation(draft.case.expected_output), "bold green")),
        ("Why", plain(draft.why)),
        *([] if draft.is_edited else [("Reproduces", reproduces[draft.reproduces])]),
        *results,
        *([("", Text()), *_evidence(draft)] if draft.evidence else []),
    ]
    if nearest:
        expected = nearest.get("expected_output")
        summary = one_line(expectation(expected), 60) if isinstance(expected, dict) else ""
        lines += [
            ("", Text()),
            ("Nearest case", plain(f"{one_line(main_text(nearest['inputs']), 120)}  ⇒ {summary}", "dim")),
        ]
    return grid(lines)


def grid(lines: list[Line]) -> Table:
    table = Table.grid(padding=(0, 2))
    table.add_column(style="dim", justify="right", no_wrap=True, min_width=12)
    table.add_column(overflow="fold")
    for heading, text in lines:
        table.add_row(plain(heading), text)
    return table


def heading(draft: Draft) -> Text:
    group = draft.group
    return Text.assemble(
        plain(f"{group.count:,}× ", "bold"), plain(f"{group.category}  ", "bold magenta"), plain(group.description)
    )
