"""The two commonest corrections of an agent: it must not make this call, and it may make it only once."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from typing import Any

from tracegold.agent.expectations import within
from tracegold.agent.writes import is_write
from tracegold_miner.drafts.draft import Draft
from tracegold_miner.review.edits import edited, history_of, name_of

Call = dict[str, Any]
"""A call as an expectation names it: `{name, arguments}`."""
_PROSE_WORDS = 4


def pattern_of(step: Mapping[str, Any]) -> Call:
    """Return a logged call without its free text, which an agent would word differently the next time."""
    given = step.get("arguments")
    arguments = {key: value for key, value in given.items() if not _is_prose(value)} if isinstance(given, dict) else {}
    return {"name": str(step["tool"]), **({"arguments": arguments} if arguments else {})}


def _is_prose(value: Any) -> bool:
    return isinstance(value, str) and len(value.split()) >= _PROSE_WORDS


def _logged_steps(draft: Draft) -> list[dict[str, Any]]:
    return [step for step in draft.observed.get("steps") or () if isinstance(step, dict) and "tool" in step]


def _distinct(calls: list[Call]) -> list[Call]:
    return [call for number, call in enumerate(calls) if call not in calls[:number]]


def suspect_calls(draft: Draft) -> list[Call]:
    """Return the call at fault, or each logged call if the draft does not mark one."""
    steps, index = _logged_steps(draft), draft.faulty_step
    marked = [] if index is None else steps[index : index + 1]
    return _distinct([pattern_of(step) for step in marked or steps])


def _covers(pattern: Any, call: Call) -> bool:
    """Return whether an expectation's entry, which may be a bare name, stands for this call."""
    arguments = pattern.get("arguments") if isinstance(pattern, dict) else None
    return name_of(pattern) == call["name"] and within(arguments or {}, call.get("arguments", {}))


def with_forbidden(draft: Draft, call: Call) -> Draft:
    """Return the draft with this call forbidden, and no longer demanded."""
    expected = dict(draft.case.expected_output)
    if demanded := expected.get("tools"):
        expected["tools"] = [each for each in demanded if not _covers(each, call)]
        if not expected["tools"]:  # an empty list would forbid every call
            del expected["tools"]
            expected.pop("order", None)
    expected["forbidden_tools"] = _distinct([*expected.get("forbidden_tools", ()), call])
    return edited(draft, expected=expected)


def with_only_once(draft: Draft, call: Call, write_tools: Collection[str]) -> Draft:
    """Return the draft with this call allowed once, counting the times that its history has made it."""
    made = [pattern_of(item) for item in history_of(draft.case.inputs) if "tool" in item and not item.get("error")]
    if call in made:
        return with_forbidden(draft, call)
    expected = dict(draft.case.expected_output)
    if not is_write(call["name"], write_tools):
        return edited(draft, expected=expected | {"max_repeats": 1})
    # The log's other writes stay allowed, since nobody has said that they were wrong.
    logged = [pattern_of(step) for step in _logged_steps(draft) if is_write(step["tool"], write_tools)]
    others = [each for each in expected.get("allowed_writes", _distinct(logged)) if not _covers(each, call)]
    if logged.count(call) < 2:  # it was repeated with other arguments, so the tool itself is allowed once
        others, call = [each for each in others if name_of(each) != call["name"]], {"name": call["name"]}
    if forbidden := [each for each in expected.pop("forbidden_tools", ()) if each != call]:
        expected["forbidden_tools"] = forbidden
    return edited(draft, expected=expected | {"allowed_writes": [call, *others]})
