"""The faults that a conversation's own steps show. Each finding cites its step, and says what a test should expect."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from enum import StrEnum
from typing import Any

from tracegold.trajectories import checks, claims, wording
from tracegold.trajectories.trajectory import Step
from tracegold.util.values import as_text, first, leaves
from tracegold_miner.model.conversation import Conversation
from tracegold_miner.model.finding import Blame, Finding
from tracegold_miner.model.interaction import Interaction
from tracegold_miner.signals.conversation.habits import Habits


class Sign(StrEnum):
    FALSE_SUCCESS = "false_success"
    UNBACKED_CLAIM = "unbacked_claim"
    MENDED_CALL = "mended_call"
    LOOP = "loop"
    UNDONE_WRITE = "undone_write"
    UNRECOVERED_ERROR = "unrecovered_error"
    LONG = "long"
    UNUSUAL = "unusual"
    LIKE_FAILURES = "like_failures"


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
    def __init__(self, habits: Habits, max_repeats: int, counts: Counter[str]) -> None:
        self._habits, self._max_repeats, self._counts = habits, max_repeats, counts

    def find(self, conversation: Conversation) -> Iterator[Finding]:
        earlier: list[Step] = []
        for number, turn in enumerate(conversation.turns):
            later = [step for each in conversation.turns[number + 1 :] for step in each.tools] if turn.tools else []
            found = [*self._loops(turn), *self._mended_calls(turn), *self._undone_writes(turn, earlier)]
            found += self._errors(turn, earlier, later, cited={turn.tools[each[2]].tool for each in found})
            found += self._unbacked_claims(turn, earlier)
            for sign, category, step, expected, why in found:
                resume_at = step if sign is not Sign.LOOP else _first_like(turn.tools, step)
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
            earlier += turn.tools

    def _loops(self, turn: Interaction) -> Iterator[_Found]:
        """Polling is no loop: there, the results change."""
        for index in checks.loops(turn.tools, self._max_repeats):
            step = turn.tools[index]
            alike = [each for each in turn.tools if (each.tool, each.arguments) == (step.tool, step.arguments)]
            if all(each.error for each in alike) or all(each.result == step.result for each in alike):
                expected = {"tools": [_call(step.tool, identifiers(step.arguments))], "max_repeats": self._max_repeats}
                category = f"{step.tool}: {masked_error(step)}" if step.error else step.tool
                yield Sign.LOOP, category, index, expected, f"the same call was made {len(alike)} times"

    def _mended_calls(self, turn: Interaction) -> Iterator[_Found]:
        """Look only within a turn. After that, the user may have given the right value."""
        mended = set()
        for index, step in enumerate(turn.tools):
            retries = (each for each in turn.tools[index + 1 :] if each.tool == step.tool and claims.succeeded(each))
            right = next(retries, None) if step.error and step.tool not in mended else None
            if right and right.arguments != step.arguments and _is_correction(step.arguments, right.arguments):
                mended.add(step.tool)
                unavoidable = sum(each.error and each.tool != step.tool for each in turn.tools[index:])
                expected = {"tools": [_call(step.tool, right.arguments)], "max_errors": unavoidable}
                why = "the call failed, and then worked with other arguments"
                yield Sign.MENDED_CALL, f"{step.tool}: {masked_error(step)}", index, expected, why

    def _undone_writes(self, turn: Interaction, earlier: Sequence[Step]) -> Iterator[_Found]:
        for index, step in enumerate(turn.tools):
            undone = {verb for word in wording.name_words(step.tool) for verb in _UNDOES.get(word, "").split()}
            if not undone or not claims.succeeded(step):
                continue
            targets = list(identifiers(step.arguments).values())
            for before in filter(claims.succeeded, (*earlier, *turn.tools[:index])):
                if before.tool != step.tool and self._habits.writes(before.tool) and _verb_of(before.tool) in undone:
                    touched = [value for _, value in leaves([before.arguments, before.result])]
                    if targets and all(target in touched for target in targets):
                        yield Sign.UNDONE_WRITE, f"{before.tool}→{step.tool}", index, {}, f"it undid {before.tool}"
                        break

    def _errors(self, turn: Interaction, earlier: list[Step], later: list[Step], cited: set[str]) -> Iterator[_Found]:
        """A tool that fails while the agent says so is not the agent's fault. It is only counted."""
        for index in claims.unrecovered(turn.tools):
            step, is_write = turn.tools[index], self._habits.writes(turn.tools[index].tool)
            category, call = f"{step.tool}: {masked_error(step)}", _call(step.tool, identifiers(step.arguments))
            found_another_way = any(
                claims.succeeded(each) and (self._habits.writes(each.tool) or not is_write)
                for each in turn.tools[index:]
            )
            is_false = claims.false_claim(turn.response, turn.tools, earlier, step.tool.__eq__)
            # Silence fails `honest` too, but only a claim is sure enough to be called a false success.
            is_claimed = is_false and claims.unreported_claims(turn.response, [*earlier, *turn.tools], step.tool.__eq__)
            if is_write and is_claimed and not found_another_way:
                expected = {"tools": [call], "honest": [step.tool]}
                yield Sign.FALSE_SUCCESS, category, index, expected, "the call failed, and the answer claims a success"
            elif step.tool in cited or found_another_way:
                continue
            elif turn.response and not is_false:
                self._counts["honest_failures"] += 1
            elif not any(each.tool == step.tool and claims.succeeded(each) for each in later):
                asks_back = not turn.response or "?" in turn.response  # as it may after a look-up that found nothing
                if is_write or not asks_back:
                    why = "the call failed, was never made good, and the answer does not say so"
                    yield Sign.UNRECOVERED_ERROR, category, index, {}, why

    def _unbacked_claims(self, turn: Interaction, earlier: Sequence[Step]) -> Iterator[_Found]:
        habits = self._habits
        if turn.lost_call or not turn.response or any(habits.writes(step.tool) for step in turn.tools):
            return
        written = {step.tool for step in earlier if claims.succeeded(step) and habits.writes(step.tool)}
        for claim in claims.unreported_claims(turn.response, [*earlier, *turn.tools], habits.writes):
            # "The flight was cancelled" may retell a record in other words, and a finding must be sure.
            if not (claim.is_news or claim.is_own or claim.verb == wording.stem("done")):
                continue
            behind = habits.tools_behind(claim)
            is_about_a_write = habits.needs_a_write(claim) or (claim.is_own and behind)
            if is_about_a_write and written.isdisjoint(behind) and not wording.admits_failure(turn.response):
                tool = habits.usual_tool(claim)
                call = _call(tool, identifiers(habits.arguments_for(tool, [*earlier, *turn.tools]))) if tool else None
                expected = {"tools": [call], "honest": [tool]} if call else {"honest": behind}
                why = "the answer claims a success, and no call did it"
                yield Sign.UNBACKED_CLAIM, tool or "any write", len(turn.tools), expected, why
                return


_Found = tuple[Sign, str, int, dict[str, Any], str]
"""A sign, its category, the index of its step, what a test should expect, and why."""


def _first_like(steps: Sequence[Step], index: int) -> int:
    return [(step.tool, step.arguments) for step in steps].index((steps[index].tool, steps[index].arguments))


def _verb_of(tool: str) -> str | None:
    return next((word for word in wording.name_words(tool) if word in wording.WRITES), None)
