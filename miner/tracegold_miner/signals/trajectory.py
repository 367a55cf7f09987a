"""The `trajectory` signal: the checks that score an agent, run on production."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from pydantic import Field

from tracegold.trajectories import checks
from tracegold.trajectories.trajectory import Step
from tracegold.util.validation import Texts
from tracegold_miner.model.finding import Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.base import BaseSignal, SignalSettings

_YES = (
    "yes|yeah|yep|yup|sure|ok|okay|alright|correct|right|exactly|absolutely|definitely"
    "|agreed?|confirm|confirmed|approved?"
    "|great|good|fine|perfect|excellent|works?|suits|go ahead|proceed|do it|please do|got it|what i want"
)
_CONSENT = re.compile(rf"\b(?:{_YES})\b", re.IGNORECASE)
_REFUSAL = re.compile(
    r"\W*(?:no|nope|don't|do not|wait|stop)\b|.{0,200}\b(?:don't|do not|not) (?:confirm"
    r"|approve|proceed|do|sure|correct|ok|right|good|fine)",
    re.IGNORECASE,
)


class TrajectorySettings(SignalSettings):
    max_steps: int | None = Field(default=None, ge=0)
    max_repeats: int = Field(default=2, ge=1)
    forbidden_tools: Texts = []
    allowed_tools: Texts | None = None
    needs_approval: Texts = []
    tool_errors: bool = True

    def expectations(self) -> dict[str, Any]:
        """Return the rules that are set, as a case's expectations."""
        rules = self.model_dump(
            include={"max_steps", "max_repeats", "forbidden_tools", "allowed_tools", "needs_approval"}
        )
        return {
            name: rule for name, rule in rules.items() if rule is not None and (rule != [] or name == "allowed_tools")
        }


class TrajectorySignal(BaseSignal):
    Settings = TrajectorySettings
    settings: TrajectorySettings
    suites = ("agent",)
    descriptions = {
        "forbidden": "a tool that is not allowed was called",
        "unapproved": "ran without approval",
        "loop": "the same call, again and again",
        "overrun": "too many steps in one turn",
        "tool_error": "the tool failed",
    }

    def judge(self, row: Interaction) -> list[Finding] | None:
        config, steps = self.settings, _with_consent(row)
        faults = {
            "forbidden": (checks.unauthorized(steps, config.forbidden_tools, config.allowed_tools), "is not allowed"),
            "unapproved": (
                checks.approval_bypasses(steps, config.needs_approval) + checks.approval_mismatches(steps),
                "ran without approval for that call",
            ),
            "loop": (
                checks.loops(steps, config.max_repeats),
                f"was called alike more than {config.max_repeats} times",
            ),
            "overrun": (checks.overrun(steps, config.max_steps), f"is past the limit of {config.max_steps} steps"),
            "tool_error": (checks.tool_errors(steps) if config.tool_errors else [], "failed"),
        }
        findings = {}
        for kind, (indexes, what) in faults.items():
            for index in reversed(indexes):
                tool = (
                    Counter(step.tool for step in steps).most_common(1)[0][0]
                    if kind == "overrun"
                    else steps[index].tool
                )
                expected = config.expectations()
                if kind == "tool_error":
                    expected["rubric"] = (
                        "Recovers from the failed call, or says that it failed. Claims no success that it did not have."
                    )
                observed = {"steps": [{"tool": step.tool, "arguments": step.arguments} for step in steps]}
                findings[kind, tool] = Finding(kind, tool, expected, observed, f"step {index + 1} {what}")
        return list(findings.values()) if findings or (steps and not row.lost_call) else None


def _with_consent(row: Interaction) -> Sequence[Step]:
    """Most logs record no approvals. There, a yes in reply to the agent's last turn approves this turn's calls."""
    said = row.message[:500].replace("’", "'")
    if not row.tools or row.previous is None or not _CONSENT.search(said) or _REFUSAL.match(said):
        return row.tools
    return [
        step if step.approved_arguments is not None else replace(step, approved_arguments=step.arguments)
        for step in row.tools
    ]
