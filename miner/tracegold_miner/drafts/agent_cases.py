"""Makes a finding into an agent case that resumes just before the step that went wrong."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from tracegold.agent.expectations import within
from tracegold.agent.trajectory import Step
from tracegold.util.values import as_text, plain
from tracegold_miner.drafts.shorten import HistoryLimits, Item, found_in, needed_values, pruned, shrunk_history
from tracegold_miner.rows import FlaggedRow


def resumed_case(entry: FlaggedRow, limits: HistoryLimits) -> dict[str, Any]:
    """Return the case's raw `inputs` and `expected`, and what was `observed` from there on."""
    row, finding = entry.row, entry.finding
    begun, scored = row.tools[: finding.resume_at], row.tools[finding.resume_at :]
    history = [*_earlier_items(entry), {"user": row.message}, *map(_item, begun)]
    expected = _grounded(plain(finding.expected_output), [history, [step.result for step in scored if not step.error]])
    calls = [call for call in expected.get("tools") or () if isinstance(call, dict)]
    at_fault = row.tools[finding.step : finding.step + 1] if finding.step is not None else scored[:1]
    needed = needed_values([*(call.get("arguments") for call in calls), *(step.arguments for step in at_fault)])
    history = shrunk_history(history, needed, limits)
    inputs = {
        "history": history if begun else history[:-1],
        "message": None if begun else row.message,
        "tool_results": {
            tool: _stub([step for step in scored if step.tool == tool], calls, needed, limits)
            for tool in dict.fromkeys(step.tool for step in scored if step.error or step.result is not None)
        },
        "extra": row.extra,
    }
    observed = {"steps": [_observed(step, needed, limits) for step in scored], "answer": row.response}
    return {
        "inputs": {key: value for key, value in inputs.items() if value},
        "expected": expected,
        "observed": finding.observed or {key: value for key, value in observed.items() if value is not None},
    }


def _earlier_items(entry: FlaggedRow) -> Iterator[Item]:
    """Of a turn from before the window, only the words are known."""
    before = (entry.earlier[0] if entry.earlier else entry.row).previous
    for turn in [*filter(None, [before]), *entry.earlier]:
        yield {"user": turn.message}
        yield from (_item(step) for step in turn.tools if step.executed and turn is not before)
        if turn.response:
            yield {"agent": turn.response}


def _item(step: Step) -> Item:
    item: Item = {"tool": step.tool}
    item |= {"arguments": step.arguments} if _arguments(step) else {}
    if step.error:
        return item | {"error": as_text(step.result or "failed")}
    return item if step.result is None else item | {"result": step.result}


def _observed(step: Step, needed: Collection[str], limits: HistoryLimits) -> dict[str, Any]:
    return replace(step, result=pruned(step.result, needed, limits.characters)).to_dict()


def _grounded(expected: dict[str, Any], sources: Any) -> dict[str, Any]:
    """Leave out the expected arguments whose values are nowhere to be found, such as free text or a sum."""
    for call in expected.get("tools") or ():
        if isinstance(call, dict) and isinstance(call.get("arguments"), dict):
            found = found_in(sources, needed_values(call["arguments"]))
            call["arguments"] = {
                name: value for name, value in call["arguments"].items() if needed_values(value) <= found
            }
            if not call["arguments"]:
                del call["arguments"]
    return expected


def _stub(
    steps: Sequence[Step], calls: Sequence[Mapping[str, Any]], needed: Collection[str], limits: HistoryLimits
) -> Any:
    """Return what one tool answers. An error goes only to the call that got it, so a corrected call does not."""
    by_call: dict[str, list[Step]] = {}
    for step in steps:
        by_call.setdefault(as_text(step.arguments), []).append(step)
    worked = next((step for step in reversed(steps) if not step.error), None)
    rules = []
    for alike in by_call.values():
        answers = [_answer(step, needed, limits) for step in alike]
        answer = answers[0] if answers.count(answers[0]) == len(answers) else {"$sequence": answers}
        arguments = _arguments(alike[0])
        if worked is None:  # the failure is what is being tested, so the call that is expected must meet it
            wanted = (call.get("arguments", {}) for call in calls if call["name"] == alike[0].tool)
            arguments = next((each for each in wanted if within(each, arguments)), arguments)
        rules.append({"arguments": arguments, "answer": answer})
    rules.sort(key=lambda rule: -len(rule["arguments"]))  # a call with more arguments fits the shorter rules too
    if worked is not None:
        default = next(rule for rule in rules if rule["arguments"] == _arguments(worked))
        is_shadowed = any(rule is not default and within(rule["arguments"], default["arguments"]) for rule in rules)
        rules = [
            *(rule for rule in rules if is_shadowed or rule["answer"] != default["answer"]),
            {"answer": default["answer"]},
        ]
    return (
        rules[0]["answer"]
        if not any(rule.get("arguments") for rule in rules) and len(rules) == 1
        else {"$by_arguments": rules}
    )


def _arguments(step: Step) -> dict[str, Any]:
    return step.arguments if isinstance(step.arguments, dict) else {}


def _answer(step: Step, needed: Collection[str], limits: HistoryLimits) -> Any:
    result = pruned(step.result, needed, limits.characters)
    return {"$error": as_text(result or "failed")} if step.error else "ok" if result is None else result
