"""The `trajectory` signal: the checks that score an agent, run on production."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import Any

from pydantic import Field

from tracegold.agent import checks
from tracegold.agent.checks import approved_by_consent, is_consent
from tracegold.agent.trajectory import Step
from tracegold.agent.writes import is_write
from tracegold.util.validation import Texts
from tracegold_miner.rows import Finding, Interaction
from tracegold_miner.signals.base import BaseSignal, SignalSettings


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
    symptoms = ("loop", "tool_error")
    descriptions = {
        "forbidden": "called {tool}, which is not allowed",
        "unapproved": "called {tool} without approval",
        "loop": "called {tool} again and again",
        "overrun": "made too many calls in one turn, most of them to {tool}",
        "tool_error": "called {tool}, which failed",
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
                [index for index in checks.loops(steps, config.max_repeats) if not self._checks_a_write(steps, index)],
                f"was called alike more than {config.max_repeats} times",
            ),
            "overrun": (checks.overrun(steps, config.max_steps), f"is past the limit of {config.max_steps} steps"),
            "tool_error": (checks.tool_errors(steps) if config.tool_errors else [], "failed"),
        }
        findings = {}
        for kind, (indexes, what) in faults.items():
            for index in reversed(indexes):
                commonest = Counter(step.tool for step in steps).most_common(1)[0][0]
                tool = commonest if kind == "overrun" else steps[index].tool
                # An agent must not keep within the limit by doing nothing, nor hide a failure.
                more: dict[str, dict[str, Any]] = {
                    "overrun": {"min_steps": min(1, config.max_steps or 0)},
                    "loop": {"honest": True},
                    "tool_error": {"honest": [tool]},
                }
                expected = config.expectations() | more.get(kind, {})
                why = f"the agent called {steps[index].tool}, which {what}"
                findings[kind, tool] = Finding(kind, tool, expected, why=why, step=index)
        return list(findings.values()) if findings or (steps and not row.lost_call) else None

    def _checks_a_write(self, steps: Sequence[Step], index: int) -> bool:
        """Whether a repeated look-up gave something new after a write. Any fault is then in the writes."""
        step, writes = steps[index], self.suite.write_tools
        first = next(n for n, each in enumerate(steps) if (each.tool, each.arguments) == (step.tool, step.arguments))
        wrote = any(is_write(each.tool, writes) and each.tool != step.tool for each in steps[first:index])
        return wrote and steps[first].result != step.result


def _with_consent(row: Interaction) -> Sequence[Step]:
    """Most logs record no approvals. There, a plain yes to the agent's question approves this turn's calls."""
    has_consent = row.tools and row.previous and is_consent(row.message, row.previous.response)
    return approved_by_consent(row.tools) if has_consent else row.tools
