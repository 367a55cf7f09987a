"""What a person, a model or a sign says went wrong in a transcript, and the check that it holds."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from typing import Any

from pydantic import Field, ValidationError

from tracegold.agent.expectations import why_vacuous
from tracegold.agent.trajectory import Trajectory
from tracegold.cases import AgentExpectation
from tracegold.errors import suggest
from tracegold.util.validation import Strict, explain
from tracegold.util.values import as_text, leaves, squashed
from tracegold_miner.drafts.shorten import found_in, ids_in
from tracegold_miner.drafts.transcript import Item, Transcript, as_step

_CALL_LISTS = ("tools", "allowed_writes", "forbidden_tools")
ToolArguments = Mapping[str, set[str]]


class Reading(Strict):
    """One mistake. Its text uses the transcript's stand-ins."""

    step: int
    """The case resumes just before it."""
    confidence: float = Field(default=1, ge=0, le=1)
    cause: str = ""
    """What the agent did, in a few general words."""
    rule: str | None = None
    """A quotation from the instructions."""
    expected_output: dict[str, Any] = {}


def calls_in(expected: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    """Yield the calls that an expectation demands, allows or forbids, each as a mapping."""
    for key in _CALL_LISTS:
        calls = expected.get(key) or []
        for call in calls if isinstance(calls, list) else [calls]:
            yield call if isinstance(call, dict) else {"name": call}


def scored_turns(transcript: Transcript, reading: Reading) -> list[list[Item]]:
    """Return the logged turns that the case runs again: the step's own, and any up to the last that a call names."""
    named = (turn for path, turn in leaves(reading.expected_output) if path[-1] == "turn" and "arguments" not in path)
    last = max((turn for turn in named if isinstance(turn, int)), default=0)
    return transcript.turns_from(reading.step)[: max(last, 0) + 1]


def logged_trajectory(turns: list[list[Item]]) -> Trajectory:
    run = Trajectory()
    for number, turn in enumerate(turns):
        run.steps += [as_step(item, number) for item in turn if "tool" in item]
        if turn[-1].get("agent"):
            run.note_answer(number, turn[-1]["agent"])
    return run


def opening(transcript: Transcript, reading: Reading, history: list[Item]) -> dict[str, Any]:
    """Return the inputs that say where a case starts, given the items that it keeps from before its step."""
    history = [_history_item(item) for item in history]
    if "user" not in history[-1]:
        return {"history": history}
    said = [history.pop()["user"], *(turn[0]["user"] for turn in scored_turns(transcript, reading)[1:])]
    return ({"history": history} if history else {}) | ({"turns": said} if said[1:] else {"message": said[0]})


def _history_item(item: Item) -> Item:
    if "tool" not in item:
        return {key: value for key, value in item.items() if key != "step"}
    step = as_step(item)
    arguments = {"arguments": step.arguments} if step.arguments and isinstance(step.arguments, dict) else {}
    outcome = {"error": as_text(step.result)} if step.error else {} if step.result is None else {"result": step.result}
    return {"tool": step.tool, **arguments, **outcome}


def argument_names(transcript: Transcript) -> dict[str, set[str] | None]:
    """Return the arguments that each tool takes, by its schema or else by its calls. None if that is not known."""
    names: dict[str, Any] = {}
    for step in (as_step(item) for item in transcript.conversation if "tool" in item):
        names.setdefault(step.tool, set()).update(step.arguments if isinstance(step.arguments, dict) else ())
    for tool in transcript.original.setup.tools:
        schema = tool.get("parameters")
        declared = schema.get("properties") if isinstance(schema, dict) else None
        names[tool["name"]] = set(declared) if isinstance(declared, dict) else names.get(tool["name"])
    return names


def quotes_instructions(transcript: Transcript, reading: Reading) -> bool:
    """Whether the reading's rule, if it has one, is in the instructions, whatever its case and punctuation."""
    return not reading.rule or squashed(reading.rule) in squashed(transcript.instructions or "")


def verify(
    transcript: Transcript, reading: Reading, write_tools: Collection[str] = (), log_tools: ToolArguments | None = None
) -> str | None:
    """Return why a reading does not hold, or None if it does. `log_tools` stand in for schemas that the log lacks."""
    if reading.step not in transcript.positions:
        return f"there is no step {reading.step}: the conversation has steps 1 to {len(transcript.positions)}"
    if not quotes_instructions(transcript, reading):
        return "the rule is not in the instructions"
    try:
        AgentExpectation.model_validate(reading.expected_output)
    except ValidationError as error:
        return f"the expectation is not valid: {explain(error)[1]}"
    unknown = _unknown_names(transcript, reading, log_tools or {})
    return next(unknown, None) or _why_no_test(transcript, reading, write_tools)


def _unknown_names(transcript: Transcript, reading: Reading, log_tools: ToolArguments) -> Iterator[str]:
    """Yield a message for each tool, argument or id of the expectation that the conversation does not have."""
    known, has_schemas = argument_names(transcript), bool(transcript.original.setup.tools)
    if not has_schemas:
        known |= {tool: names | (known.get(tool) or set()) for tool, names in log_tools.items()}
    for call in calls_in(reading.expected_output):
        tool, arguments = call["name"], call.get("arguments") or {}
        # Without schemas, the tool that should have been called may appear nowhere in the conversation.
        is_list_complete = has_schemas or (log_tools and tool not in (transcript.instructions or ""))
        if is_list_complete and "*" not in tool and tool not in known:
            yield f"the agent has no tool `{tool}`. {suggest(tool, known)}".strip()
        if (names := known.get(tool)) is not None:
            for name in sorted(arguments.keys() - names):
                yield f"`{tool}` has no argument `{name}`. {suggest(name, names)}".strip()
        for name, value in arguments.items():
            unseen = ids_in({name: value}) - found_in(transcript.conversation, ids_in({name: value}))
            if unseen and unseen - found_in(transcript.instructions, unseen):
                yield f"the id in `{name}` of `{tool}` is not in the transcript. Use the stand-ins that `show` prints"


def _why_no_test(transcript: Transcript, reading: Reading, write_tools: Collection[str]) -> str | None:
    before, turns = transcript.conversation[: transcript.index_of(reading.step)], scored_turns(transcript, reading)
    if turns[1:] and "user" not in before[-1]:
        return "a case that runs over several turns must start at the first step of a turn"
    inputs = opening(transcript, reading, before)
    logged = logged_trajectory(turns)
    logged.instructions.append(transcript.instructions or "")
    why = why_vacuous(inputs, reading.expected_output, logged, write_tools)
    return why.value if why else None
