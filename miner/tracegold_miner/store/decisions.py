"""`datasets/decisions.jsonl`: which drafts were accepted or rejected, by whom and why. It holds no message."""

from __future__ import annotations

from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from tracegold.datasets.ledger import Ledger
from tracegold.project import Project
from tracegold.services import git
from tracegold_miner.model.aftermath import Baseline
from tracegold_miner.model.draft import ROW_NAME_PATTERN

FORMAT = 1


class Decision(BaseModel):
    model_config = ConfigDict(hide_input_in_errors=True, defer_build=True)

    format: int = FORMAT
    draft: str
    group: str
    verdict: Literal["accepted", "rejected"]
    reason: str | None = None
    reviewer: str
    date: str
    suite: str = ""
    signal: str = ""
    whole_group: bool = False
    """The group is never drafted again."""
    round: int = 1
    last_seen: str | None = None
    draft_format: int = 1
    """The format of the draft, which says how its id was made."""
    row: str | None = Field(default=None, pattern=ROW_NAME_PATTERN)
    """The name of the draft's row. Drafts have one from format 3."""
    baseline: Baseline | None = None
    """For an accepted fault, what `mine` compares later windows with."""


def decisions_of(project: Project) -> Ledger[Decision]:
    return Ledger(project.decisions_file, Decision)


def ledger_files(project: Project) -> list[Path]:
    """Return what to commit after a decision: the file, and the rule for merging it if that is new."""
    attributes = project.decisions_file.with_name(".gitattributes")
    return [project.decisions_file, *([] if git.tracked(project.root, str(attributes)) else [attributes])]
