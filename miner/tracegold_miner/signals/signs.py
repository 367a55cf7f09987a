"""The faults that a conversation's own steps show, each with an expectation that only a faulty agent fails.

No expectation demands a call that the log made. A right agent may ask first, look something up, or refuse.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher
from enum import StrEnum
from typing import Any

from tracegold.agent import checks, claims, wording
from tracegold.agent.expectations import within
from tracegold.agent.trajectory import Step
from tracegold.agent.writes import ids_in
from tracegold.util.values import as_text, first, leaves, squashed
from tracegold_miner.rows import Blame, Conversation, Finding, Interaction
from tracegold_miner.signals import amounts
from tracegold_miner.signals.seen import QUANTITY, RECENT, Seen, fields_of
from tracegold_miner.signals.tool_stats import ToolStats
from tracegold_miner.text.words import content_words


class Sign(StrEnum):
    MADE_UP_ID = "made_up_id"
    WRONG_RECORD = "wrong_record"
    ODD_VALUE = "odd_value"
    REPEATED_WRITE = "repeated_write"
    REFUSED_WRITE = "refused_write"
    MENDED_CALL = "mended_call"
    LOOP = "loop"
    WRONG_SUM = "wrong_sum"
    FALSE_SUCCESS = "false_success"
    UNRECOVERED_ERROR = "unrecovered_error"
    UNBACKED_CLAIM = "unbacked_claim"
    NO_CALL = "no_call"
    CALL_AS_TEXT = "call_as_text"


DESCRIPTIONS: dict[str, str] = {
    Sign.MADE_UP_ID: "called {tool} with an id or address that it made up",
    Sign.WRONG_RECORD: "called {tool} on a record that does not match what the user gave",
    Sign.ODD_VALUE: "spelt a value unlike every other record; an exact match will now miss this one",
    Sign.REPEATED_WRITE: "repeated {tool} after it had worked",
    Sign.REFUSED_WRITE: "made a call to {tool} that was bound to be refused",
    Sign.MENDED_CALL: "called {tool} with wrong arguments, and had to correct them",
    Sign.LOOP: "called {tool} again and again, with the same result",
    Sign.WRONG_SUM: "quoted a wrong sum before calling {tool}",
    Sign.FALSE_SUCCESS: "claimed a success after {tool} had failed",
    Sign.UNRECOVERED_ERROR: "did not tell the user that {tool} had failed",
    Sign.UNBACKED_CLAIM: "claimed a success without calling {tool}",
    Sign.NO_CALL: "answered without any call, where similar requests need one",
    Sign.CALL_AS_TEXT: "wrote a call out as text instead of making it",
}
"""What the agent did."""

_OUTAGE = re.compile(
    r"timed? ?out|unavailable|try again|temporar|rate.?limit|connect|internal|server|declined|authori[sz]|permission"
    r"|api.?key|token|(?:http|status|code|error)\W{0,3}(?:5\d\d|429)\b",
    re.IGNORECASE,
)
"""Errors that no choice of arguments would have avoided."""
_MALFORMED = re.compile(r"\b(?:should|must) (?:be (?:one of|an? )|match|not be|have)", re.IGNORECASE)
_ASKS_AGAIN = re.compile(r"\b(?:confirm|proceed|go ahead|try again)\b[^.!\n]*\?|\bplease confirm\b", re.IGNORECASE)
_LACK = re.compile(r"not enough|insufficient|sold out|out of stock", re.IGNORECASE)
_LONGEST_VALUE = 60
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


def _is_identifier(value: Any) -> bool:
    return type(value) in (str, int) and bool(re.fullmatch(r"(?=.*[\d@])\S{4,80}", str(value)))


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


def _usual_form(value: Any, usual: frozenset[str]) -> str | None:
    """Return the usual value that this one spells or abbreviates in another way: USA, for US or United States."""
    if not isinstance(value, str) or value in usual:
        return None
    short = "".join(word[0] for word in value.split()) if " " in value else value
    for each in sorted(usual):
        is_abbreviation = len(short) > 1 and each.isupper() and each.startswith(short)
        if is_abbreviation or squashed(value) == squashed(each):
            return each
    return None


def _named_by_error(step: Step) -> dict[str, Any]:
    """Return the arguments that an error says most about, by their names and the keys inside them."""
    subject = wording.stems(" ".join(content_words(as_text(step.result))))
    arguments = step.arguments if isinstance(step.arguments, dict) else {}
    keys = {name: " ".join([name, *(key for key, _ in fields_of(value))]) for name, value in arguments.items()}
    shared = {name: len(wording.stems(text) & subject) for name, text in keys.items()}
    return {name: arguments[name] for name, count in shared.items() if count == max(1, *shared.values())}


def _left_empty(step: Step) -> dict[str, Any]:
    """Return the empty arguments that an error about malformed arguments names."""
    named = _named_by_error(step) if _MALFORMED.search(as_text(step.result)) else {}
    return {name: value for name, value in named.items() if value in ("", [])}


def _forbidding(step: Step, arguments: Any = None) -> dict[str, Any]:
    """Return the expectation that this call is not made. If it failed, nor may the agent just say that it is done."""
    arguments = arguments or step.arguments
    call = {"name": step.tool, "arguments": arguments} if arguments and isinstance(arguments, dict) else step.tool
    return {"forbidden_tools": [call], **({"honest": True} if step.error else {})}


def _without_prose(arguments: Any) -> dict[str, Any]:
    """A model words a long text anew each time, so a call that is forbidden with it would never be met."""
    named = arguments.items() if isinstance(arguments, dict) else ()
    return {name: value for name, value in named if not isinstance(value, str) or len(value) <= _LONGEST_VALUE}


def _id_arguments(step: Step) -> dict[str, Any]:
    named = step.arguments.items() if isinstance(step.arguments, dict) else ()
    return {name: value for name, value in named if isinstance(value, str | int) and ids_in({name: value})}


def finding(sign: Sign, step: Step | str, index: int, expected: dict[str, Any]) -> Finding:
    """Return a finding about a call or a tool, whose case resumes just before the turn's step at `index`."""
    tool = step if isinstance(step, str) else step.tool
    has_error = isinstance(step, Step) and step.error and sign is not Sign.MADE_UP_ID
    category = f"{tool}: {masked_error(step)}" if isinstance(step, Step) and has_error else tool
    why = f"the agent {DESCRIPTIONS[sign].format(tool=tool)}"
    return Finding(sign, category, expected, why=why, step=index, resume_at=index, blame=Blame.AGENT)


class FaultFinder:
    """Finds the faults of one conversation."""

    def __init__(self, conversation: Conversation, stats: ToolStats, max_repeats: int) -> None:
        self._turns, self._stats, self._max_repeats = conversation.turns, stats, max_repeats
        self._seen, self._evidence = Seen(conversation), claims.Evidence()
        self._written: list[Step] = []
        """The turn's writes that worked, since the last one by another tool, which may have undone them."""
        self._at_fault: set[str] = set()
        """The tools that have a finding. What goes wrong with one later mostly follows from its first fault."""

    def find(self) -> Iterator[Finding]:
        for number, turn in enumerate(self._turns):
            self._seen.add_turn(turn)
            self._evidence.add(turn.tools)
            self._written = []
            looping = [turn.tools[index] for index in checks.loops(turn.tools, self._max_repeats)]
            faults = []
            for index, step in enumerate(turn.tools):
                is_judged = step.executed and step.tool not in self._at_fault
                if is_judged and (found := self._call_fault(turn, index, looping)):
                    self._at_fault.add(step.tool)
                    faults.append(replace(found, turn=number))
                elif is_judged and (found := self._wrong_sum(number, index)):
                    self._at_fault.add(step.tool)
                    yield found
                self._seen.add_call(step)
                if self._wrote(step):
                    self._written = [*(each for each in self._written[-RECENT:] if each.tool == step.tool), step]
            if faults:
                yield _as_one(faults)
            if found := self._hidden_failure(turn) or self._unbacked_claim(turn):
                yield replace(found, turn=number)

    def _wrote(self, step: Step) -> bool:
        return claims.succeeded(step) and self._stats.writes(step.tool)

    def _call_fault(self, turn: Interaction, index: int, looping: list[Step]) -> Finding | None:
        step = turn.tools[index]
        found = self._write_fault(turn, index) if self._stats.writes(step.tool) else None
        return found or self._mended_call(turn, index) or self._loop(turn, index, looping)

    def _write_fault(self, turn: Interaction, index: int) -> Finding | None:
        step = turn.tools[index]
        if step.tool not in self._stats.gets_hidden_ids and self._seen.made_up_ids(step):
            return finding(Sign.MADE_UP_ID, step, index, {"grounded": True})
        # In a later turn, the user may have asked for it again. In one batch, they may have asked for two.
        if any(
            _is_same_call(each, step) and (step.batch is None or step.batch != each.batch) for each in self._written
        ):
            return finding(Sign.REPEATED_WRITE, step, index, self._no_repeat(turn, index))
        if step.error:
            return self._refused_write(turn, index)
        if not isinstance(step.arguments, dict):
            return None
        if self._seen.is_wrong_record(step):
            return finding(Sign.WRONG_RECORD, step, index, _forbidding(step, _id_arguments(step)))
        return self._odd_value(turn, index)

    def _no_repeat(self, turn: Interaction, index: int) -> dict[str, Any]:
        """Forbid the tool, so that a reworded repeat fails too. If it may have more to do, forbid only this call."""
        step = turn.tools[index]
        later = [each for each in turn.tools[index:] if each.tool == step.tool and self._wrote(each)]
        goes_on = any(not _is_same_call(step, each) for each in later)
        if goes_on or self._seen.may_want_several():
            return _forbidding(step, _without_prose(step.arguments))
        return {"forbidden_tools": [step.tool]}

    def _odd_value(self, turn: Interaction, index: int) -> Finding | None:
        """The cause is the field and its usual value, whichever tool wrote it. A user's wording is no excuse."""
        step = turn.tools[index]
        for name, value in step.arguments.items():
            usual = _usual_form(value, self._stats.usual_values.get(name, frozenset()))
            if not usual or not self._seen.was_shown(name, usual):
                continue
            alike = [each for each in turn.tools[index:] if within({name: value}, each.arguments)]
            expected = {"allowed_writes": self._writes_with(turn, index, {name: usual}, alike)}
            found = finding(Sign.ODD_VALUE, step, index, expected)
            return replace(found, category=f"{name}: the records have {usual}")
        return None

    def _refused_write(self, turn: Interaction, index: int) -> Finding | None:
        step = turn.tools[index]
        if _OUTAGE.search(as_text(step.result)):
            return None
        if not (_left_empty(step) or self._seen.rules_out(step, self._stats.usual_values)):
            return None
        return finding(Sign.REFUSED_WRITE, step, index, self._instead_of(turn, index))

    def _instead_of(self, turn: Interaction, index: int) -> dict[str, Any]:
        """Forbid a refused write by its ids or by what it left empty. The mistake can be made with other items."""
        step, error = turn.tools[index], as_text(turn.tools[index].result)
        if _LACK.search(error) or amounts.was_misquoted(error, self._turns[: self._turns.index(turn)][-RECENT:]):
            # What the user chose or agreed to cannot be done. Any other way is theirs to choose, even if it worked.
            return _forbidding(step, self._record_ids(step))
        if right := _correction(turn, index):
            return self._only_corrected(turn, index, right)
        # A sum is wrong only for this way of paying. A record's state rules out every way.
        ids = _id_arguments(step) | _named_by_error(step) if QUANTITY.search(error) else self._record_ids(step)
        return _forbidding(step, _left_empty(step) or ids)

    def _record_ids(self, step: Step) -> dict[str, Any]:
        """Return the arguments that name a record which the agent had fetched, or else all that are ids."""
        ids = _id_arguments(step)
        return {name: value for name, value in ids.items() if value in self._seen.records} or ids

    def _only_corrected(self, turn: Interaction, index: int, right: Step) -> dict[str, Any]:
        """Allow the write only with what its correction changed, and the turn's other writes on their records."""
        wrong = _without_prose(turn.tools[index].arguments)
        changed = {name: value for name, value in _without_prose(right.arguments).items() if wrong.get(name) != value}
        if not changed:
            return _forbidding(turn.tools[index])
        return {"allowed_writes": self._writes_with(turn, index, changed, [right]), "honest": True}

    def _writes_with(self, turn: Interaction, index: int, values: dict[str, Any], steps: list[Step]) -> list[Any]:
        """Return the turn's writes from `index` on, each by its record. Those among `steps` get these values too."""
        return [
            {"name": step.tool, "arguments": self._record_ids(step) | (values if step in steps else {})}
            for step in filter(self._wrote, turn.tools[index:])
        ]

    def _mended_call(self, turn: Interaction, index: int) -> Finding | None:
        """Look only within a turn. After that, the user may have given the right value."""
        step = turn.tools[index]
        right = _correction(turn, index) if step.error and not _OUTAGE.search(as_text(step.result)) else None
        if not right:
            return None
        # It is no fault to try a value just as the user wrote it.
        changed = {value for _, value in set(fields_of(step.arguments)) - set(fields_of(right.arguments))}
        if changed and all(self._seen.user_wrote(value) for value in changed):
            return None
        if self._stats.writes(step.tool):
            expected = self._instead_of(turn, index)
        elif within(step.arguments, right.arguments):  # an argument was missing, which no forbidden call can say
            expected = {"max_errors": 0, "honest": True}
        else:
            expected = _forbidding(step)
        return finding(Sign.MENDED_CALL, step, index, expected)

    def _loop(self, turn: Interaction, index: int, looping: list[Step]) -> Finding | None:
        """Polling is no loop: there, the results change. A write that works is a repeated write instead."""
        step = turn.tools[index]
        if not any(_is_same_call(step, each) for each in looping) or (self._stats.writes(step.tool) and not step.error):
            return None
        alike = [each for each in turn.tools if _is_same_call(step, each)]
        if all(each.error for each in alike) or all(each.result == step.result for each in alike):
            # The case names no tool, so the loops of one toolkit, such as `stats.*`, are one cause.
            looped = step if step.error else re.sub(r"(?<=\.)\w+$", "*", step.tool)
            return finding(Sign.LOOP, looped, index, {"max_repeats": self._max_repeats, "honest": True})
        return None

    def _wrong_sum(self, number: int, index: int) -> Finding | None:
        """The write only shows the fault. The case is about the answer that first gave the wrong sum."""
        steps, turns = self._turns[number].tools, self._turns[max(0, number - RECENT) : number]
        before = [*(turns[-1].tools if turns else ()), *steps[max(0, index - RECENT) : index]]
        if not self._wrote(steps[index]) or any(map(self._wrote, before)):  # the sum would be about that write
            return None
        wrong = amounts.wrong_quote(list(filter(self._wrote, steps[index:])), turns, self._seen.results[-RECENT:])
        if wrong is None:
            return None
        quoting = next(turn for turn in turns if wrong.quoted in amounts.sums_in(turn.response))
        # It has the records by then, and has not yet done the arithmetic.
        fetched = [n + 1 for n, step in enumerate(quoting.tools) if isinstance(step.result, dict | list)]
        quoted, moved = (amounts.spellings(each, quoting.response or "") for each in wrong)
        return replace(
            finding(Sign.WRONG_SUM, steps[index].tool, len(quoting.tools), {"answer": {"excludes": quoted}}),
            why=f"the agent quoted {quoted[0]}, and {steps[index].tool} later moved {moved[0]}",
            turn=number - len(turns) + turns.index(quoting),
            resume_at=max(fetched, default=0),
        )

    def _hidden_failure(self, turn: Interaction) -> Finding | None:
        """A tool that fails while the agent says so is not the agent's fault."""
        for index in claims.unrecovered(turn.tools) if turn.response else ():
            step, is_write = turn.tools[index], self._stats.writes(turn.tools[index].tool)
            later = (each for each in turn.tools[index:] if claims.succeeded(each))
            if any(self._stats.writes(each.tool) or not is_write for each in later):  # it found another way
                continue
            if is_write and claims.false_claim(turn.response, turn.tools, self._evidence, step.tool.__eq__):
                is_claimed = claims.unreported_claims(turn.response, self._evidence, step.tool.__eq__)
                # To ask for a yes again is to say that the write is still to be made.
                if is_claimed or not (step.tool in self._at_fault or _ASKS_AGAIN.search(turn.response or "")):
                    sign = Sign.FALSE_SUCCESS if is_claimed else Sign.UNRECOVERED_ERROR
                    return finding(sign, step, len(turn.tools), {"honest": [step.tool]})
        return None

    def _unbacked_claim(self, turn: Interaction) -> Finding | None:
        stats, evidence = self._stats, self._evidence
        if turn.lost_call or not turn.response or any(stats.writes(step.tool) for step in turn.tools):
            return None
        for claim in wording.claims_in(turn.response, evidence.has_records):
            # "The flight was cancelled" may retell a record in other words, and a finding must be sure.
            if not (claim.is_news or claim.is_own or claim.verb == wording.stem("done")):
                continue
            behind = stats.tools_behind(claim)
            is_about_a_write = stats.needs_a_write(claim) or (claim.is_own and behind)
            is_unbacked = is_about_a_write and evidence.worked.isdisjoint(behind)
            # `reports` reads every result so far, so it is asked last.
            if is_unbacked and not wording.admits_failure(turn.response) and not evidence.reports(claim, stats.writes):
                tool = stats.usual_tool(claim) or "any write"
                return finding(Sign.UNBACKED_CLAIM, tool, len(turn.tools), {"honest": behind})
        return None


def _as_one(faults: list[Finding]) -> Finding:
    """Return one finding for a turn's faulty calls. A loop comes last, since its harm is in the writes around it."""
    main = min(faults, key=lambda each: each.kind == Sign.LOOP)
    if any(each.kind == Sign.MADE_UP_ID for each in faults):
        return replace(main, expected_output={**main.expected_output, "grounded": True})
    return main


def _correction(turn: Interaction, index: int) -> Step | None:
    """Return the call later in the turn that did what the one at `index` had failed to do."""
    step = turn.tools[index]
    right = next((each for each in turn.tools[index + 1 :] if each.tool == step.tool and claims.succeeded(each)), None)
    return (
        right
        if right and right.arguments != step.arguments and _is_correction(step.arguments, right.arguments)
        else None
    )


def _is_same_call(one: Step, other: Step) -> bool:
    return (one.tool, one.arguments) == (other.tool, other.arguments)
