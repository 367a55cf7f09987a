"""Turns logged calls into a case's `tool_results`."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from tracegold.agent.expectations import within
from tracegold.agent.trajectory import Step
from tracegold.agent.wording import name_words
from tracegold.agent.writes import ids_in, is_known_write
from tracegold.util.values import as_text

_NO_SUCH_TOOL = re.compile(r"(?i)\b(?:not a valid|unknown|no such) tool\b|\bno tool (?:called|named)\b")
_FREE_CHOICES = {"query", "q", "question", "text", "keywords", "limit", "results", "k"}
"""The last word in the name of an argument that two right agents may fill differently for the same look-up."""


def stubs_of(steps: Sequence[Step], named: Sequence[Mapping[str, Any]], write_tools: Collection[str]) -> dict[str, Any]:
    """Return what each tool answers, given the calls that the case demands or forbids.

    A tool that the agent made up needs no stub, and nor does one that answers nothing.
    """
    by_tool: dict[str, dict[str, list[Step]]] = {}
    for step in steps:
        is_made_up = isinstance(step.result, str) and step.tool in step.result and _NO_SUCH_TOOL.search(step.result)
        if is_made_up or (step.result == "" and not step.error):
            continue
        alike = by_tool.setdefault(step.tool, {}).setdefault(as_text(step.arguments), [])
        # A write that is repeated after it has worked returns nothing new, but for another id.
        if step.error or not is_known_write(step.tool, write_tools) or all(each.error for each in alike):
            alike.append(step)
    return {
        tool: _stub(list(calls.values()), named, is_known_write(tool, write_tools)) for tool, calls in by_tool.items()
    }


def _stub(calls: Sequence[Sequence[Step]], named: Sequence[Mapping[str, Any]], writes: bool) -> Any:
    """An error goes only to the call that got it. A good answer goes to any call that is about the same thing."""
    exact, general = [], {}
    has_worked = any(not step.error for alike in calls for step in alike)
    for alike in calls:
        first, answers = alike[0], [_answer(step) for step in alike]
        answer = answers[0] if answers.count(answers[0]) == len(answers) else {"$sequence": answers}
        arguments = first.arguments if isinstance(first.arguments, dict) else {}
        if not has_worked:  # the failure is what is being tested, so the call that the case names must meet it
            wanted = (call.get("arguments", {}) for call in named if call["name"] == first.tool)
            arguments = next((each for each in wanted if within(each, arguments)), arguments)
        exact.append((arguments, answer))
        if not all(step.error for step in alike):
            subject = _subject(arguments, answer, writes)
            general[as_text(subject)] = subject, answer
    # A call with more arguments fits the shorter rules too, so the longer come first.
    rules = sorted(general.values(), key=lambda rule: -len(rule[0]))
    for arguments, answer in sorted(exact, key=lambda rule: len(rule[0])):
        if next((given for subject, given in rules if within(subject, arguments)), None) != answer:
            rules.insert(0, (arguments, answer))
    if len(rules) == 1 and not rules[0][0]:
        return rules[0][1]
    return {"$by_arguments": [({"arguments": key} if key else {}) | {"answer": answer} for key, answer in rules]}


def _subject(arguments: Mapping[str, Any], answer: Any, writes: bool) -> dict[str, Any]:
    """Return the arguments that an answer is true of: what a look-up asks for, or the ids that a write's repeats."""
    if writes:
        said = as_text(answer)
        return {name: value for name, value in arguments.items() if any(it in said for it in ids_in({name: value}))}
    free = [name for name in arguments if _FREE_CHOICES.intersection(name_words(name)[-1:])]
    given = {name: value for name, value in arguments.items() if value is not None}
    return {name: value for name, value in given.items() if name not in free or ids_in({name: value})}


def _answer(step: Step) -> Any:
    return {"$error": as_text(step.result)} if step.error else "ok" if step.result is None else step.result
