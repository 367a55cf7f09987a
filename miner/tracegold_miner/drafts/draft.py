"""A sanitised case that waits for a person's decision."""

from __future__ import annotations

from typing import Any

from pydantic import Field, field_serializer

from tracegold.decisions import with_category_renamed
from tracegold.util.validation import Strict, Text
from tracegold.util.values import digest
from tracegold_miner.causes import Baseline, Fix

FORMAT = 3
ID_PATTERN = r"[0-9a-f]{12}"
ROW_NAME_PATTERN = rf"^\d{{1,9}}:[0-9a-f]+:{ID_PATTERN}$"
NO_TOOL = "no tool"
"""What a request got if the agent called nothing."""
GUARD = "guard"
"""The signal and the kind of a rightly routed row that is drafted so that a change to the router cannot break it."""


class DraftGroup(Strict):
    key: Text
    signal: Text
    kind: Text
    category: Text
    trigger: Text | None = None
    description: Text = ""
    rule: Text | None = None
    """The sentence of the agent's instructions that was broken."""
    count: int = 1
    weight: int = 1
    """Its place in the queue."""
    round: int = 1
    """Goes up each time that the group is reopened."""
    last_seen: Text | None = None
    """The time of the newest row that had been read."""
    baseline: Baseline | None = None
    fix: Fix | None = None
    place: Text | None = None
    fault: Text | None = None
    """For guards that came with a fault's draft, the key of that fault's group."""


class Reference(Strict):
    """Enough to find the row again, for someone who can read the source."""

    source: Text
    row: Text
    """A digest of the row's id."""
    time: Text | None = None


class Evidence(Strict):
    """A request like the draft's, sanitised, and the tool or label that it got."""

    message: Text
    got: Text


class DraftCase(Strict):
    name: Text
    inputs: dict[str, Any]
    expected_output: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


class Draft(Strict):
    format: int = FORMAT
    id: Text = Field(pattern=f"^{ID_PATTERN}$")
    suite: Text
    group: DraftGroup
    why: Text = ""
    earlier_turn: Text | None = None
    observed: dict[str, Any] = {}
    evidence: list[Evidence] = []
    tools_of_route: list[Text] = []
    """For a misroute, the usual tools of the router's categories, in case a reviewer finds that it was right."""
    faulty_step: int | None = None
    """For an agent draft, the index in `observed.steps` of the step at fault. Past the last, it is the answer."""
    left_out: bool = False
    """Asides, or prose in results, were left out of it."""
    rare: list[Text] = []
    """Words and codes that are left in it and that at most one person in the log has, for the reviewer to look at."""
    uncovered: list[Text] = []
    """In a draft stored by an earlier release, the languages and scripts in which names were not looked for."""
    needs_expectation: bool = False
    """The right behaviour is not known. A reviewer must give a call or a rubric before it can be promoted."""
    reproduces: bool | None = None
    """None where that cannot be known, or the draft is no fault."""
    reference: Reference | None = None
    row_name: str | None = Field(default=None, pattern=ROW_NAME_PATTERN)
    """What its decision knows the row by. See `row_names.py`."""
    settings: Text | None = None
    """For a mined draft, a digest of the config that it rests on. See `outdated.py`."""
    seal: Text = ""
    """A digest of the case as the sanitiser left it. If it no longer fits, someone has edited the case."""
    case: DraftCase
    guards: list[Draft] = []
    """Rightly routed rows that a careless fix of this fault would break. They are offered when it is accepted."""

    @field_serializer("guards")
    def _briefly(self, guards: list[Draft]) -> list[dict[str, Any]]:
        return [{"format": guard.format, **guard.model_dump(exclude_defaults=True)} for guard in guards]

    @property
    def is_edited(self) -> bool:
        return self.seal != digest(self.case.model_dump())

    def sealed(self) -> Draft:
        return self.model_copy(update={"seal": digest(self.case.model_dump())})

    def with_category_renamed(self, kind: str, old: str, new: str) -> Draft:
        """That is no edit by a reviewer, so a draft that was sealed stays so."""
        case = self.case.model_copy(update=with_category_renamed(self.case.model_dump(), kind, old, new))
        guards = [guard.with_category_renamed(kind, old, new) for guard in self.guards]
        renamed = self.model_copy(update={"case": case, "guards": guards})
        return renamed if self.is_edited else renamed.sealed()

    def summary(self) -> dict[str, Any]:
        return self.model_dump(
            include={
                "id",
                "suite",
                "reproduces",
                "case",
                "group",
                "observed",
                "why",
                "evidence",
                "faulty_step",
                "needs_expectation",
                "left_out",
            }
        ) | {"guards": [guard.summary() for guard in self.guards]}
