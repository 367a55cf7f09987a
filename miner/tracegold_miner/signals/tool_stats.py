"""What a sample of a log shows about an agent's tools."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import islice

from tracegold.agent import claims, wording
from tracegold.agent.checks import is_consent
from tracegold.agent.trajectory import Step
from tracegold.agent.wording import writes_by_name
from tracegold.agent.writes import is_write
from tracegold.util.text import matches_any
from tracegold_miner.rows import Conversation
from tracegold_miner.signals.seen import Seen, fields_of

_FEWEST, _USUALLY = 3, 0.6
_CONVERSATIONS_READ, _FIELDS_READ, _TURNS_READ = 300, 200, 20
"""How much of the sample, and of each conversation in it, is searched for values and ids."""
_FEWEST_RECORDS, _MOST_VALUES, _ONE_OFFS = 15, 8, 0.03


def _is_closed(counts: Counter[str]) -> bool:
    """Whether a field's values are so few and so often repeated that another one is unlikely to exist."""
    one_offs = sum(count == 1 for count in counts.values())
    return counts.total() >= _FEWEST_RECORDS and len(counts) <= _MOST_VALUES and one_offs <= _ONE_OFFS * counts.total()


def _confirms(step: Step) -> bool:
    """Whether a tool with no known verb answers as a write does: "Email forwarded successfully"."""
    is_short_text = isinstance(step.result, str) and len(step.result) < 100
    return is_short_text and writes_by_name(step.tool) is None and "successfully" in step.result


class ToolStats:
    """Which tools write, which claims they back, and what their records usually hold."""

    def __init__(self, sample: Sequence[Conversation], write_tools: Sequence[str], read_tools: Sequence[str]) -> None:
        self._write_tools, self._read_tools = write_tools, read_tools
        self._writes: dict[str, bool] = {}
        self._calls, self._like_a_write = Counter[str](), Counter[str]()
        turns = [turn for conversation in sample for turn in conversation.turns]
        verbs = [{claim.verb for claim in wording.claims_in(turn.response)} for turn in turns]
        for turn, claimed in zip(turns, verbs, strict=True):
            done = [step for step in turn.tools if claims.succeeded(step)]
            for step in done:
                self._calls[step.tool] += 1
            asked = turn.previous and turn.previous.response
            is_announced = claimed or (asked and is_consent(turn.message, asked))
            self._like_a_write.update(
                step.tool for step in done if _confirms(step) or (is_announced and step is done[-1])
            )
        self._claimed = Counter[str]()
        self._behind: dict[str, Counter[str]] = defaultdict(Counter)
        for turn, claimed in zip(turns, verbs, strict=True):
            for verb in claimed:
                self._claimed[verb] += 1
                self._behind[verb].update({step.tool for step in turn.tools if self.writes(step.tool)})
        self.usual_values = self._closed_sets(sample[:_CONVERSATIONS_READ])
        """For each field of the look-ups that takes only a few values, those values. They are raw log text."""
        self.gets_hidden_ids = self._with_hidden_ids(sample[:_CONVERSATIONS_READ])
        """Writes whose ids mostly come from where the log does not show, such as a system prompt that it lacks."""

    def _closed_sets(self, sample: Sequence[Conversation]) -> dict[str, frozenset[str]]:
        values: dict[str, Counter[str]] = defaultdict(Counter)
        for conversation in sample:
            reads = [step.result for turn in conversation.turns for step in turn.tools if not self.writes(step.tool)]
            for key, value in set(islice(fields_of(reads), _FIELDS_READ)):
                if key and isinstance(value, str):
                    values[key][value] += 1
        return {key: frozenset(counts) for key, counts in values.items() if _is_closed(counts)}

    def _with_hidden_ids(self, sample: Sequence[Conversation]) -> set[str]:
        unexplained = Counter[str]()
        for conversation in (each for each in sample if not each.setup.instructions):
            seen = Seen(conversation)
            for turn in conversation.turns[:_TURNS_READ]:
                seen.add_turn(turn)
                for step in turn.tools:
                    if self.writes(step.tool):
                        unexplained[step.tool] += 1 if seen.made_up_ids(step) else -1
                    seen.add_call(step)
        return {tool for tool, excess in unexplained.items() if excess > 0}

    def writes(self, tool: str) -> bool:
        if tool not in self._writes:
            self._writes[tool] = self._is_write(tool)
        return self._writes[tool]

    def _is_write(self, tool: str) -> bool:
        """Go by the config, then the tool's name, then whether it usually follows a yes or leads to a claim."""
        if matches_any(tool, self._write_tools) or matches_any(tool, self._read_tools):
            return matches_any(tool, self._write_tools)
        if not is_write(tool):  # it reads, or hands over to a person
            return False
        by_name = writes_by_name(tool)
        return self._like_a_write[tool] >= max(_FEWEST, _USUALLY * self._calls[tool]) if by_name is None else by_name

    def tools_behind(self, claim: wording.Claim) -> list[str]:
        """Return the writes that could make a claim true: those seen with similar claims, or named for it."""
        seen = sorted(self._behind.get(claim.verb, {}).items(), key=lambda pair: (-pair[1], pair[0]))
        named = (tool for tool in sorted(self._calls) if claim.verb in map(wording.stem, wording.name_words(tool)))
        return list(dict.fromkeys([*(tool for tool, _ in seen), *filter(self.writes, named)]))

    def needs_a_write(self, claim: wording.Claim) -> bool:
        """Whether similar claims usually come with a write. "Your parcel has been delivered" only reports."""
        with_write = sum(self._behind.get(claim.verb, {}).values())
        return with_write >= max(_FEWEST, _USUALLY * self._claimed[claim.verb])

    def usual_tool(self, claim: wording.Claim) -> str | None:
        """Return the one write that similar claims come with, if there is one."""
        tools, seen = self.tools_behind(claim), self._behind.get(claim.verb, Counter())
        return tools[0] if len(tools) == 1 or (tools and seen[tools[0]] >= max(_FEWEST, 0.8 * seen.total())) else None
