"""What a sample of the log shows of the agent's habits: which tools write, and which call goes with which claim."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from tracegold.trajectories import claims, consent, wording
from tracegold.trajectories.trajectory import Step
from tracegold.util.globs import matches
from tracegold_miner.model.conversation import Conversation

_FEWEST, _USUALLY = 3, 0.6


class Habits:
    """It holds tools' and arguments' names and the stems of verbs, and no other text."""

    def __init__(self, sample: Sequence[Conversation], write_tools: Sequence[str], read_tools: Sequence[str]) -> None:
        self._write_tools, self._read_tools = write_tools, read_tools
        self._calls, self._like_a_write = Counter[str](), Counter[str]()
        self._arguments: dict[str, Counter[str]] = defaultdict(Counter)
        turns = [turn for conversation in sample for turn in conversation.turns]
        for turn in turns:
            done = [step for step in turn.tools if claims.succeeded(step)]
            for step in done:
                self._calls[step.tool] += 1
                self._arguments[step.tool].update(list(step.arguments) if isinstance(step.arguments, dict) else ())
            was_approved = (
                turn.previous and turn.previous.response and consent.is_consent(turn.message, turn.previous.response)
            )
            if done and (was_approved or wording.claims_in(turn.response)):
                self._like_a_write[done[-1].tool] += 1
        self._claimed = Counter[str]()
        self._behind: dict[str, Counter[str]] = defaultdict(Counter)
        for turn in turns:
            for verb in {claim.verb for claim in wording.claims_in(turn.response)}:
                self._claimed[verb] += 1
                self._behind[verb].update({step.tool for step in turn.tools if self.writes(step.tool)})

    def writes(self, tool: str) -> bool:
        """Go by the config, then the tool's name, then whether it usually follows a yes or precedes a claim."""
        if matches(tool, self._write_tools) or matches(tool, self._read_tools):
            return matches(tool, self._write_tools)
        by_name = claims.writes_by_name(tool)
        return self._like_a_write[tool] >= max(_FEWEST, _USUALLY * self._calls[tool]) if by_name is None else by_name

    def tools_behind(self, claim: wording.Claim) -> list[str]:
        """Return the writes that could make a claim true: those seen with like claims, or named for it."""
        seen = sorted(self._behind.get(claim.verb, {}).items(), key=lambda pair: (-pair[1], pair[0]))
        named = (tool for tool in sorted(self._calls) if claim.verb in map(wording.stem, wording.name_words(tool)))
        return list(dict.fromkeys([*(tool for tool, _ in seen), *filter(self.writes, named)]))

    def needs_a_write(self, claim: wording.Claim) -> bool:
        """Whether like claims usually come with a write. "Your parcel has been delivered" only reports."""
        with_write = sum(self._behind.get(claim.verb, {}).values())
        return with_write >= max(_FEWEST, _USUALLY * self._claimed[claim.verb])

    def usual_tool(self, claim: wording.Claim) -> str | None:
        """Return the one write that like claims come with, if there is one."""
        tools, seen = self.tools_behind(claim), self._behind.get(claim.verb, Counter())
        return tools[0] if len(tools) == 1 or (tools and seen[tools[0]] >= max(_FEWEST, 0.8 * seen.total())) else None

    def arguments_for(self, tool: str, earlier: Sequence[Step]) -> dict[str, Any]:
        """Return those of the tool's usual arguments that had just one value in the conversation's earlier calls."""
        usual = (name for name, count in self._arguments[tool].items() if count >= 0.9 * self._calls[tool])
        values = {name: list(_values_of(name, earlier)) for name in sorted(usual)}
        return {name: each[0] for name, each in values.items() if each and each.count(each[0]) == len(each)}


def _values_of(name: str, steps: Sequence[Step]) -> Iterator[Any]:
    for step in steps:
        if claims.succeeded(step) and isinstance(step.arguments, dict) and name in step.arguments:
            yield step.arguments[name]
