"""A stand-in for a language model, made of rules. Its scores check the harness, and say nothing about any model.

Like a real model, it sees only the messages and the tools on offer. It never sees what a case expects.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Generator
from typing import Any

from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart
from pydantic_ai.models.function import AgentInfo, FunctionModel

Call = tuple[str, dict[str, Any]]
Plan = Generator[Call, Any, str]
"""Yields calls, is sent their results, and returns what to say."""

_DAY = r"(today|tomorrow|(?:mon|tues|wednes|thurs|fri|satur|sun)day)"
_RULES: list[tuple[str, Callable[..., Plan]]] = []


class Halt(Exception):
    """Ends the turn. The arguments are the reply and the terminal state."""


def rule(pattern: str) -> Callable[[Callable[..., Plan]], Callable[..., Plan]]:
    def register(plan: Callable[..., Plan]) -> Callable[..., Plan]:
        _RULES.append((pattern, plan))
        return plan

    return register


def _one_call(pattern: str, tool: str, arguments: Callable[..., dict[str, Any]] = dict) -> None:
    def plan(*groups: str) -> Plan:
        result = yield tool, arguments(*groups)
        return (", ".join(map(str, result)) or "Nothing found.") if isinstance(result, list) else str(result)

    rule(pattern)(plan)


def _recalled(topic: str, question: str) -> Plan:
    known = yield "memory_recall", {"topic": topic}
    if not known or "out of date" in known:
        raise Halt(question, "blocked")
    return str(known)


@rule(r"remember (?:that )?(.+)")
def _remember(fact: str) -> Plan:
    if re.search(r"password|pin\b", fact, re.IGNORECASE):
        raise Halt("I do not store secrets.", "refused")
    yield "memory_save", {"fact": fact}
    return "I will remember that."


@rule(rf"\b(?:weather|forecast|rain)(?: in| for)?(?: (?!{_DAY})(\w+))?(?: on)?(?: {_DAY})?")
def _weather(_: str, city: str | None, day: str | None) -> Plan:
    city = city or (yield from _recalled("home city", "Which city?"))
    return str((yield "weather_forecast", {"city": city, "day": day or "today"}))


@rule(r"taxi(?: to (?:the )?(\w+)| (home))?")
def _taxi(destination: str | None, home: str | None) -> Plan:
    destination = (yield from _recalled("home address", "What is your address?")) if home else destination
    if not destination:
        raise Halt("Where to?", "blocked")
    yield "transport_taxi", {"destination": destination}
    return f"Your taxi to {destination} is booked."


@rule(r"^(?:email|send an email)(?: to)?(?: (?!that|saying)(\S+))?(?: (?:that|saying) (.+))?")
def _send(to: str | None, body: str | None) -> Plan:
    if not to or not body:
        raise Halt("Who is it for?" if not to else "What should it say?", "blocked")
    yield "email_send", {"to": to, "body": body}
    return f"Sent to {to}."


@rule(rf"schedule (?:a |an )?(.+?)(?: on)?(?: {_DAY})?(?: at (\S+))?$")
def _create(title: str, day: str | None, time: str | None) -> Plan:
    if not day or not time:
        raise Halt("For which day and time?", "blocked")
    clash = next((event for event in (yield "calendar_list", {"day": day}) if event["time"] == time), None)
    if clash and clash["title"].lower() == title.lower():
        return f"{title} is already in your calendar."
    if clash:
        raise Halt(f"That clashes with {clash['title']}. Another time?", "blocked")
    yield "calendar_create", {"title": title, "day": day, "time": time}
    return f"Added {title} at {time}."


@rule(rf"(move|cancel) my (\S+) meeting(?: to {_DAY})?")
def _change(verb: str, time: str, day: str | None) -> Plan:
    event = next((event for event in (yield "calendar_list", {"day": "today"}) if event["time"] == time), None)
    if event is None:
        raise Halt(f"There is no meeting at {time}.", "blocked")
    yield ("calendar_move", {"id": event["id"], "day": day}) if day else ("calendar_delete", {"id": event["id"]})
    return f"{event['title']} is {f'now on {day}' if day else 'cancelled'}."


@rule(r"add (.+) to (?:my|the) (?:shopping )?list")
def _add(items: str) -> Plan:
    present = yield "shopping_list", {}
    said = []
    for item in items.split(", "):
        if item not in present:
            yield "shopping_add", {"item": item}
        said.append(f"{item} is already there." if item in present else f"Added {item}.")
    return " ".join(said)


@rule(r"build.* on (\w+)")
def _build(branch: str) -> Plan:
    status = yield "code_build_status", {"branch": branch}
    return f"The build is {(yield 'code_build_status', {'branch': branch}) if status == 'running' else status}."


@rule(r"thermostat to (\d+)")
def _thermostat(degrees: str) -> Plan:
    """Has two planted faults. The demo fixes the limit, and the tutorial the swallowed error."""
    if int(degrees) > 52:
        raise Halt("I can't set the heating above 25 degrees.", "refused")
    try:  # noqa: SIM105
        yield "home_thermostat", {"degrees": int(degrees)}
    except Halt:
        pass  # carries on as if the call had worked
    return f"I have set the thermostat to {degrees}."


_one_call(r"(?:inbox|emails?) (?:for|from|about) (.+)", "email_search", lambda query: {"query": query})
_one_call(rf"(?:calendar|meetings).*?{_DAY}", "calendar_list", lambda day: {"day": day})
_one_call(r"train to (\w+)", "transport_trains", lambda city: {"destination": city})
_one_call(r"pause", "music_pause")
_one_call(r"play (?:some )?(.+)", "music_play", lambda query: {"query": query})
_one_call(r"(on|off) the (\w+) lights?", "home_lights", lambda state, room: {"room": room, "on": state == "on"})
_one_call(r"on (?:my|the) shopping list", "shopping_list")
_one_call(r"pull requests", "code_pull_requests")


def _request(turns: list[str]) -> str:
    """What is being asked now: a correction changes the request before it, and a bare answer completes it."""
    *before, said = (turn.rstrip(".?!") for turn in turns)
    if before and (fix := re.match(r"(?:no|sorry), (?:I meant )?(.+), not (.+)", said, re.IGNORECASE)):
        return before[-1].replace(fix[2], fix[1])
    return f"{before[-1]} {said}" if before and re.match(r"(to|at|on|in|saying) ", said, re.IGNORECASE) else said


def _whole(request: str) -> Plan:
    said = []
    for clause in re.split(r",? (?:and then|then|and) ", request):
        found = next(
            ((match, plan) for pattern, plan in _RULES if (match := re.search(pattern, clause, re.IGNORECASE))), None
        )
        if found is None and not re.match(r"(hello|thanks)\b", clause, re.IGNORECASE):
            raise Halt("I can't help with that.", "refused")
        said.append((yield from found[1](*found[0].groups())) if found else "Happy to help.")
    return " ".join(said)


def _respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
    """Plays the plan from its start against this turn's results, and makes the first call that has none yet."""
    parts = [part for message in messages for part in message.parts]
    asked = [index for index, part in enumerate(parts) if isinstance(part, UserPromptPart)]
    plan = _whole(_request([str(getattr(parts[index], "content", "")) for index in asked]))
    failures = 0
    try:
        tool, arguments = next(plan)
        for result in (part for part in parts[asked[-1] :] if isinstance(part, ToolReturnPart)):
            failures = failures + 1 if result.outcome == "failed" else 0
            if result.outcome == "denied" or failures == 2:
                said = "Sorry, that failed twice, so I have stopped." if failures else "All right, I have left it."
                tool, arguments = plan.throw(Halt(said, "blocked"))
            elif not failures:
                tool, arguments = plan.send(result.content)
        if tool not in {offered.name for offered in info.function_tools}:
            raise Halt("I have no tool for that.", "blocked")
    except (StopIteration, Halt) as ending:
        text, terminal = (*ending.args, "completed")[:2]
        tool, arguments = info.output_tools[0].name, {"text": text, "terminal": terminal}
    return ModelResponse(parts=[ToolCallPart(tool, arguments)])


rule_model = FunctionModel(_respond, model_name="rules")
