"""What a signal reports."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, NamedTuple

from tracegold.routing.routes import Categories
from tracegold_miner.model.interaction import Interaction


class Misroute(StrEnum):
    """The two kinds of finding about a route."""

    EXTRA = "extra"
    MISSED = "missed"


class Blame(StrEnum):
    ROUTER = "router"
    AGENT = "agent"


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that is wrong with a row. Findings of one `kind` and `category` form a group."""

    kind: str
    category: str
    expected_output: Mapping[str, Any] = field(default_factory=dict)
    """What the case should expect, in the form of its suite. The reviewer can change it."""
    observed: Mapping[str, Any] = field(default_factory=dict)
    """What was answered instead."""
    why: str = ""
    inputs: Mapping[str, Any] | None = None
    """The case's inputs, where they are not simply the row's message."""
    priority: float = 0
    """From 0 to 1. In a group, higher ones are drafted first."""
    is_fault: bool = True
    """False for a row that went right, and is drafted so that it goes on doing so."""
    by_person: bool = False
    """A person gave the label, so the group has no quota."""
    turn: int = -1
    """For a finding about a conversation, the index of the turn at fault."""
    score: float | None = None
    """Higher is surer. Scores are comparable within one signal."""
    blame: Blame | None = None
    step: int | None = None
    """For an agent suite, the index of the step at fault among its turn's. Past the last, it is the answer."""
    resume_at: int = 0
    """The turn's steps before this one are given to the agent as history."""


class Entry(NamedTuple):
    """A row that may become a draft."""

    rank: int
    id: str
    message: str
    row: Interaction
    finding: Finding
    context: Categories | None
    faults: int
    """How many findings this signal had for the row."""
    tools: tuple[str, ...]
    """The names of the tools that ran."""
    earlier: Sequence[Interaction] = ()
    """For an agent suite, the turns before this one."""
