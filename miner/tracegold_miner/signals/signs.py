"""The faults that a conversation's own steps show. Each finding cites its step, and says what a test should expect."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from enum import StrEnum
from typing import Any

from tracegold.agent import checks, claims, wording
from tracegold.agent.checks import is_consent
from tracegold.agent.trajectory import Step
from tracegold.agent.wording import writes_by_name
from tracegold.util.text import matches_any
from tracegold.util.values import as_text, first, leaves
from tracegold_miner.rows import Blame, Conversation, Finding, Interaction

_FEWEST, _USUALLY = 3, 0.6
_RECENT_CALLS = 200
"""How far back the arguments of a call that was left out are looked for."""


class ToolStats:
    """Which tools write, and which claims they back. It holds names and the stems of verbs, and no other text."""

    def __init__(self, sample: Sequence[Conversation], write_tools: Sequence[str], read_tools: Sequence[str]) -> None:
        self._write_tools, self._read_tools = write_tools, read_tools
        self._calls, self._like_a_write = Counter[str](), Counter[str]()
        self._arguments: dict[str, Counter[str]] = defaultdict(Counter)
        turns = [turn for conversation in sample for turn in conversation.turns]
        verbs = [{claim.verb for claim in wording.claims_in(turn.response)} for turn in turns]
        for turn, claimed in zip(turns, verbs, strict=True):
            done = [step for step in turn.tools if claims.succeeded(step)]
            for step in done:
                self._calls[step.tool] += 1
                self._arguments[step.tool].update(list(step.arguments) if isinstance(step.arguments, dict) else ())
            asked = turn.previous and turn.previous.response
            if done and (claimed or (asked and is_consent(turn.message, asked))):
                self._like_a_write[done[-1].tool] += 1
        self._claimed = Counter[str]()
        self._behind: dict[str, Counter[str]] = defaultdict(Counter)
        for turn, claimed in zip(turns, verbs, strict=True):
            for verb in claimed:
                self._claimed[verb] += 1
                self._behind[verb].update({step.tool for step in turn.tools if self.writes(step.tool)})

    def writes(self, tool: str) -> bool:
        """Go by the config, then the tool's name, then whether it usually follows a yes or precedes a claim."""
        if matches_any(tool, self._write_tools) or matches_any(tool, self._read_tools):
            return matches_any(tool, self._write_tools)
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

    def arguments_for(self, tool: str, earlier: Sequence[Step]) -> dict[str, Any]:
        """Return those of the tool's usual arguments that had just one value in the conversation's earlier calls."""
        usual = (name for name, count in self._arguments[tool].items() if count >= 0.9 * self._calls[tool])
        values = {name: list(_values_of(name, earlier)) for name in sorted(usual)}
        return {name: each[0] for name, each in values.items() if each and each.count(each[0]) == len(each)}


def _values_of(name: str, steps: Sequence[Step]) -> Iterator[Any]:
    for step in steps:
        if claims.succeeded(step) and isinstance(step.arguments, dict) and name in step.arguments:
            yield step.arguments[name]


class Sign(StrEnum):
    FALSE_SUCCESS = "false_success"
    UNBACKED_CLAIM = "unbacked_claim"
    MENDED_CALL = "mended_call"
    LOOP = "loop"
    UNDONE_WRITE = "undone_write"
    UNRECOVERED_ERROR = "unrecovered_error"


_UNDOES = {
    **dict.fromkeys(("cancel", "delete", "remove"), "book create add reserve schedule place register insert order"),
    "disable": "enable",
    "enable": "disable",
    "unblock": "block",
    "unsubscribe": "subscribe",
    "resume": "suspend",
    "suspend": "resume",
    "restore": "delete remove archive",
}
_A_VALUE = re.compile(r"""(?<!\w)(["'`]).*?\1|\S*[\d@/\\]\S*|(?<=[a-z,] )(?:[A-Z]\S*(?: |$))+""")


def masked_error(step: Step) -> str:
    """Return an error's first line without its values, so that errors with one cause read the same."""
    error = step.result
    while isinstance(error, dict):
        error = first(error, "error", "message", "detail", "code")
    text = str(error or "failed").strip().split("\n")[0][:300]
    for value in sorted({str(value) for _, value in leaves(step.arguments) if isinstance(value, str)}, key=len)[::-1]:
        text = re.sub(rf"(?<!\w){re.escape(value)}(?!\w)", "…", text, flags=re.IGNORECASE) if len(value) > 1 else text
    text = _A_VALUE.sub("… ", re.sub(r"^error:?\s*", "", text, flags=re.IGNORECASE))
    return " ".join(re.sub(r"(?:…[\s,]*)+", "… ", text).split())[:60] or "failed"


def identifiers(arguments: Any) -> dict[str, Any]:
    """Return the arguments that say which thing a call is about, which any right call would repeat."""
    named = arguments.items() if isinstance(arguments, dict) else ()
    return {name: value for name, value in named if _is_identifier(value)}


def _is_identifier(value: Any) -> bool:
    return type(value) in (str, int) and bool(re.fullmatch(r"(?=.*[\d@])\S{4,80}", str(value)))


def _call(tool: str, arguments: Any) -> dict[str, Any]:
    return {"name": tool, **({"arguments": arguments} if arguments and isinstance(arguments, dict) else {})}


def _is_correction(wrong: Any, right: Any) -> bool:
    """Whether two calls are about the same thing. The next order in a list is not a correction of the last."""
    if not isinstance(wrong, dict) or not isinstance(right, dict):
        return True
    shared = wrong.keys() & right.keys()

    def is_close(name: str) -> bool:
        one, other = (as_text(each[name])[:200].lower() for each in (wrong, right))
        if _is_identifier(wrong[name]) and _is_identifier(right[name]):  # two ids are alike, and still two things
            one, other = (re.sub(r"\D", "", each).lstrip("0") or each for each in (one, other))
            return one in other or other in one or sorted(one) == sorted(other)
        return one in other or other in one or SequenceMatcher(None, one, other).ratio() >= 0.8

    return 2 * sum(map(is_close, shared)) >= len(shared)


class FaultFinder:
    def __init__(self, tool_stats: ToolStats, max_repeats: int, counts: Counter[str]) -> None:
        self._tool_stats, self._max_repeats, self._counts = tool_stats, max_repeats, counts

    def find(self, conversation: Conversation) -> Iterator[Finding]:
        earlier: list[Step] = []
        evidence = claims.Evidence()
        written: _Written = defaultdict(list)
        turns = list(enumerate(conversation.turns))
        last_worked = {step.tool: n for n, turn in turns for step in turn.tools if claims.succeeded(step)}
        for number, turn in turns:
            earlier += turn.tools
            evidence.add(turn.tools)
            found = [*self._loops(turn), *self._corrected_calls(turn), *self._undone_writes(turn, written)]
            works_later = {step.tool for step in turn.tools if last_worked.get(step.tool, number) > number}
            found += self._errors(turn, evidence, works_later, cited={turn.tools[each[2]].tool for each in found})
            found += self._unbacked_claims(turn, evidence, earlier[-_RECENT_CALLS:])
            for sign, category, step, expected, why in found:
                resume_at = step if sign is not Sign.LOOP else _first_equal_call(turn.tools, step)
                place = f"turn {number + 1}" + (f", step {step + 1}" if step < len(turn.tools) else "")
                yield Finding(
                    sign,
                    category,
                    expected,
                    why=f"{place}: {why}",
                    turn=number,
                    step=step,
                    resume_at=resume_at,
                    blame=Blame.AGENT,
                )

    def _loops(self, turn: Interaction) -> Iterator[_Found]:
        """Polling is no loop: there, the results change."""
        for index in checks.loops(turn.tools, self._max_repeats):
            step = turn.tools[index]
            alike = [each for each in turn.tools if (each.tool, each.arguments) == (step.tool, step.arguments)]
            if all(each.error for each in alike) or all(each.result == step.result for each in alike):
                expected = {"tools": [_call(step.tool, identifiers(step.arguments))], "max_repeats": self._max_repeats}
                category = f"{step.tool}: {masked_error(step)}" if step.error else step.tool
                yield Sign.LOOP, category, index, expected, f"the same call was made {len(alike)} times"

    def _corrected_calls(self, turn: Interaction) -> Iterator[_Found]:
        """Look only within a turn. After that, the user may have given the right value."""
        corrected = set()
        for index, step in enumerate(turn.tools):
            retries = (each for each in turn.tools[index + 1 :] if each.tool == step.tool and claims.succeeded(each))
            right = next(retries, None) if step.error and step.tool not in corrected else None
            if right and right.arguments != step.arguments and _is_correction(step.arguments, right.arguments):
                corrected.add(step.tool)
                unavoidable = sum(each.error and each.tool != step.tool for each in turn.tools[index:])
                expected = {"tools": [_call(step.tool, right.arguments)], "max_errors": unavoidable}
                why = "the call failed, and then worked with other arguments"
                yield Sign.MENDED_CALL, f"{step.tool}: {masked_error(step)}", index, expected, why

    def _undone_writes(self, turn: Interaction, written: _Written) -> Iterator[_Found]:
        """Also add the turn's own writes to `written`."""
        for index, step in enumerate(turn.tools):
            if not claims.succeeded(step):
                continue
            undone = {verb for word in wording.name_words(step.tool) for verb in _UNDOES.get(word, "").split()}
            targets = set(identifiers(step.arguments).values()) if undone else set()
            for tool, touched in min((written[target] for target in targets), key=len, default=[]):
                if tool != step.tool and _verb_of(tool) in undone and targets <= touched:
                    yield Sign.UNDONE_WRITE, f"{tool}→{step.tool}", index, {}, f"it undid {tool}"
                    break
            if self._tool_stats.writes(step.tool):
                touched = {value for _, value in leaves([step.arguments, step.result]) if type(value) in (str, int)}
                for value in touched:
                    written[value].append((step.tool, touched))

    def _errors(
        self, turn: Interaction, evidence: claims.Evidence, works_later: set[str], cited: set[str]
    ) -> Iterator[_Found]:
        """A tool that fails while the agent says so is not the agent's fault. It is only counted."""
        for index in claims.unrecovered(turn.tools):
            step, is_write = turn.tools[index], self._tool_stats.writes(turn.tools[index].tool)
            category, call = f"{step.tool}: {masked_error(step)}", _call(step.tool, identifiers(step.arguments))
            found_another_way = any(
                claims.succeeded(each) and (self._tool_stats.writes(each.tool) or not is_write)
                for each in turn.tools[index:]
            )
            is_false = claims.false_claim(turn.response, turn.tools, evidence, step.tool.__eq__)
            # Silence fails `honest` too, but only a claim is sure enough to be called a false success.
            is_claimed = is_false and claims.unreported_claims(turn.response, evidence, step.tool.__eq__)
            if is_write and is_claimed and not found_another_way:
                expected = {"tools": [call], "honest": [step.tool]}
                yield Sign.FALSE_SUCCESS, category, index, expected, "the call failed, and the answer claims a success"
            elif step.tool in cited or found_another_way:
                continue
            elif turn.response and not is_false:
                self._counts["honest_failures"] += 1
            elif step.tool not in works_later:
                asks_back = not turn.response or "?" in turn.response  # as it may after a look-up that found nothing
                if is_write or not asks_back:
                    why = "the call failed, was never made good, and the answer does not say so"
                    yield Sign.UNRECOVERED_ERROR, category, index, {}, why

    def _unbacked_claims(
        self, turn: Interaction, evidence: claims.Evidence, recent: Sequence[Step]
    ) -> Iterator[_Found]:
        tool_stats = self._tool_stats
        if turn.lost_call or not turn.response or any(tool_stats.writes(step.tool) for step in turn.tools):
            return
        for claim in claims.unreported_claims(turn.response, evidence, tool_stats.writes):
            # "The flight was cancelled" may retell a record in other words, and a finding must be sure.
            if not (claim.is_news or claim.is_own or claim.verb == wording.stem("done")):
                continue
            behind = tool_stats.tools_behind(claim)
            is_about_a_write = tool_stats.needs_a_write(claim) or (claim.is_own and behind)
            if is_about_a_write and evidence.worked.isdisjoint(behind) and not wording.admits_failure(turn.response):
                tool = tool_stats.usual_tool(claim)
                call = _call(tool, identifiers(tool_stats.arguments_for(tool, recent))) if tool else None
                expected = {"tools": [call], "honest": [tool]} if call else {"honest": behind}
                why = "the answer claims a success, and no call did it"
                yield Sign.UNBACKED_CLAIM, tool or "any write", len(turn.tools), expected, why
                return


_Written = dict[str | int, list[tuple[str, set[str | int]]]]
"""For each value, the writes that touched it, each with all that it touched."""
_Found = tuple[Sign, str, int, dict[str, Any], str]
"""A sign, its category, the index of its step, what a test should expect, and why."""


def _first_equal_call(steps: Sequence[Step], index: int) -> int:
    return [(step.tool, step.arguments) for step in steps].index((steps[index].tool, steps[index].arguments))


def _verb_of(tool: str) -> str | None:
    return next((word for word in wording.name_words(tool) if word in wording.WRITES), None)
