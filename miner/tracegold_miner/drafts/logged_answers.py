"""Turns logged calls into a case's `tool_results`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from tracegold.agent.expectations import within
from tracegold.agent.trajectory import Step
from tracegold.agent.writes import ids_in, is_write
from tracegold.util.values import as_text


def stub_of(steps: Sequence[Step], calls: Sequence[Mapping[str, Any]], by_record: bool) -> Any:
    """Return what one tool answers. An error goes only to the call that got it, so a corrected call does not.

    The last good answer goes to any other call, or with `by_record`, to any other look-up of the same record.
    """
    by_call: dict[str, list[Step]] = {}
    for step in steps:
        by_call.setdefault(as_text(step.arguments), []).append(step)
    worked = next((step for step in reversed(steps) if not step.error), None)
    rules = []
    for alike in by_call.values():
        answers = [_answer(step) for step in alike]
        answer = answers[0] if answers.count(answers[0]) == len(answers) else {"$sequence": answers}
        arguments = _arguments(alike[0])
        if worked is None:  # the failure is what is being tested, so the call that is expected must meet it
            wanted = (call.get("arguments", {}) for call in calls if call["name"] == alike[0].tool)
            arguments = next((each for each in wanted if within(each, arguments)), arguments)
        rules.append({"arguments": arguments, "answer": answer})
    rules.sort(key=lambda rule: -len(rule["arguments"]))  # a call with more arguments fits the shorter rules too
    if worked is not None:
        default = next(rule for rule in rules if rule["arguments"] == _arguments(worked))
        is_keyed = by_record and not is_write(worked.tool)
        ids = {name: value for name, value in default["arguments"].items() if is_keyed and ids_in({name: value})}
        fallback = ({"arguments": ids} if ids else {}) | {"answer": default["answer"]}
        is_shadowed = any(rule is not default and within(rule["arguments"], default["arguments"]) for rule in rules)
        covered = [rule for rule in rules if rule["answer"] == default["answer"] and within(ids, rule["arguments"])]
        rules = [*(rule for rule in rules if is_shadowed or rule not in covered), fallback]
    return (
        rules[0]["answer"]
        if not any(rule.get("arguments") for rule in rules) and len(rules) == 1
        else {"$by_arguments": rules}
    )


def _arguments(step: Step) -> dict[str, Any]:
    return step.arguments if isinstance(step.arguments, dict) else {}


def _answer(step: Step) -> Any:
    return {"$error": as_text(step.result)} if step.error else "ok" if step.result is None else step.result
