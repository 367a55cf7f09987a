"""Makes an interaction, with its tool calls, of the spans of one trace."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracegold.agent.messages import Message, looks_like_error
from tracegold.agent.trajectory import Step, from_messages
from tracegold.util.values import decoded, digest, plain
from tracegold_miner.rows import Interaction, Reading, Row, Unreadable, Unused
from tracegold_miner.sources import cells, unread
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.spans import LISTED, TraceSpan
from tracegold_miner.sources.times import EPOCH
from tracegold_miner.sources.turns import previous_turn, split_turns

_OUTPUT_TOOL = "final_result"  # how pydantic-ai returns a structured answer; nothing is run


class _Request(NamedTuple):
    id: str | None
    span: TraceSpan
    step: Step


class Calls(NamedTuple):
    steps: tuple[Step, ...]
    is_incomplete: bool
    source: str | None


def latest_turn(messages: Sequence[Message]) -> list[Message]:
    turns = split_turns(messages)
    return turns[-1][1:] if turns else list(messages)


def read_calls(spans: Sequence[TraceSpan], outermost: TraceSpan) -> Calls:
    """A call that is recorded both ways counts once."""
    asked, lost = _requested(spans, outermost)
    ran = _runs(spans)
    steps, unmatched = [], list(asked)
    for span in ran:
        arguments, result = plain(decoded(span.input)) or {}, plain(decoded(span.output))
        same_id = [each for each in unmatched if span.call_id and each.id == span.call_id]
        same_name = [each for each in unmatched if each.step.tool == span.name and not (span.call_id and each.id)]
        entry = min(
            same_id or same_name,
            key=lambda each: (each.step.tool != span.name, each.step.arguments != arguments),
            default=None,
        )
        unmatched = [other for other in unmatched if other is not entry]
        step = entry.step if entry else Step(span.name, arguments)
        if span.waits:
            step.executed = False
        else:
            step.result = step.result if result in (None, {}) else result
            step.error |= span.failed or looks_like_error(result)
        if entry is None:
            steps.append((span.time or EPOCH, step))
    steps += [(each.span.time or EPOCH, each.step) for each in asked]
    ordered = tuple(step for _, step in sorted(steps, key=lambda pair: pair[0]))
    is_cut = any(span.is_cut and span.kind != "aside" for span in spans)
    sources = [each.span.sources.get("output", "output") for each in asked[:1]] + ["tool spans"] * bool(ran)
    return Calls(ordered, (lost and not ran) or is_cut, " and ".join(sources) or None)


def _runs(spans: Sequence[TraceSpan]) -> list[TraceSpan]:
    """Return one span for each time that a tool ran, or was left waiting for approval."""
    by_id, tools = {span.id: span for span in spans}, [span for span in spans if span.kind == "tool"]
    runs: list[TraceSpan] = []
    for span in tools:
        same = [each for each in runs if each.name == span.name]
        if span.phase:
            unfinished = [each for each in same if each.phase == "start"]
            begun = next((each for each in unfinished if each.input == span.input), None)
            if span.phase == "start" and not begun:
                runs.append(replace(span))
            elif span.phase in ("success", "error") and (begun := begun or next(iter(unfinished), None)):
                begun.phase, begun.output, begun.failed = span.phase, span.output, span.phase == "error"
        elif not _is_traced_twice(by_id.get(span.parent or ""), span):
            resumed = next((each for each in same if each.waits and each.input == span.input), None)
            runs = [*(each for each in runs if each is not resumed), span]
    spellings = [span.mentions for span in spans if span.mentions]
    for run in (each for each in runs if each.phase):  # an event has its tool's name only in short
        run.name = next((name for name in spellings if key_of(name).startswith(key_of(run.name))), run.name)
    return runs


def _is_traced_twice(outer: TraceSpan | None, span: TraceSpan) -> bool:
    """Two instrumentations may each write a call's arguments in their own way. One writes two calls differently."""
    if outer is None or (outer.kind, outer.name) != ("tool", span.name):
        return False
    are_alike = outer.sources.get("input") == span.sources.get("input") and bool(outer.call_id) == bool(span.call_id)
    return not (are_alike and span.call_id and decoded(outer.input) != decoded(span.input))


def _requested(spans: Sequence[TraceSpan], outermost: TraceSpan) -> tuple[list[_Request], bool]:
    """Return each call in a model's output, and whether one is missing."""
    models = [span for span in spans if span.kind == "model" and span.output is not None]
    outer = {span.parent for span in models}  # where two layers traced one request, keep the inner
    models = [span for span in models if span.id not in outer] or [outermost][: outermost.kind == "other"]
    found: dict[str, _Request] = {}
    lost = False
    for span in models:
        output = latest_turn(cells.messages_in(span.output))
        lost |= any(message.lost_call for message in output)
        calls = [call for message in output for call in message.calls]
        for number, (call, step) in enumerate(zip(calls, from_messages(output).steps, strict=False)):
            if call.name != _OUTPUT_TOOL:
                key = digest(call.id or [span.id, number], call.name, call.arguments)
                found.setdefault(key, _Request(call.id, span, step))
    _add_results(list(found.values()), models)
    return list(found.values()), lost


def _add_results(asked: Sequence[_Request], models: Sequence[TraceSpan]) -> None:
    """Take each result from a later request. Where calls share an id, the results with that id come in their order."""
    waiting = [each for each in asked if each.id and each.step.result is None]
    for span in models if waiting else ():
        seen = Counter[str | None]()
        for message in latest_turn(cells.messages_in(span.input)):
            for result in message.results:
                for each in [each for each in waiting if each.id == result.id][seen[result.id] :][:1]:
                    each.step.result, each.step.error = result.content, result.error
                seen[result.id] += 1


def read_trace(spans: Sequence[TraceSpan], place: str, score: str | None = None) -> Row | None:
    """Return a trace's row, or None for an experiment, scores with no spans, or traffic that is no agent's."""
    ordered = sorted(spans, key=lambda span: (span.time or EPOCH, span.id))
    scores = [span for span in ordered if span.kind == "score" and score in (None, span.name)]
    work = [span for span in ordered if span.kind != "score"]
    if all(span.kind == "aside" for span in work) or any(span.is_experiment for span in work):
        return None
    time = next((span.time for span in work if span.time), None)
    try:
        row, asked_in = _user_message(work)
        outermost = next(span for span in _outermost_first(work) if span.kind != "aside")
        row.tools, row.lost_call, calls_in = read_calls(work, outermost)
        row.response, answered_in = _response(work)
        passed_over = _passed_over(work, row, place)
    except BadRow as bad:
        return Unreadable(work[0].trace, str(bad), place, time)
    except (ValueError, RecursionError):
        return Unreadable(work[0].trace, "a value is nested too deeply, or is malformed", place, time)
    row.id, row.time = work[0].trace, time
    row.conversation = next((span.conversation for span in work if span.conversation), None)
    row.user = next((span.user for span in work if span.user), None)
    row.feedback = scores[-1].output if scores else None
    sources = {"message": asked_in.sources.get("input"), "tools": calls_in, "response": answered_in}
    for part in ("time", "conversation", "user"):
        sources[part] = next((span.sources.get(part) for span in work if getattr(span, part)), None)
    row.reading = Reading(work[0].format, tuple((field, key) for field, key in sources.items() if key))
    return unread.noted(row, passed_over, place)


def _passed_over(spans: Sequence[TraceSpan], row: Interaction, place: str) -> tuple[Unused, ...]:
    """The calls of earlier turns, which a request repeats, are rightly left out."""
    known = {step.tool for step in row.tools} | {span.name for span in spans if span.kind == "tool"}
    signs = [sign for span in spans for sign in span.signs if sign.tool not in known]
    for span in spans if signs else ():
        for messages in map(cells.messages_in, (span.input, span.output)):
            known |= unread.tools_in(messages[: len(messages) - len(latest_turn(messages))])
    return unread.unread(signs, known, place)


def _outermost_first(spans: Sequence[TraceSpan]) -> list[TraceSpan]:
    ids = {span.id for span in spans}
    return sorted(spans, key=lambda span: (not span.is_trace, span.parent in ids))


def _user_message(spans: Sequence[TraceSpan]) -> tuple[Interaction, TraceSpan]:
    """Return what the person typed, and the span that says so.

    The outermost input is the best evidence, since a prompt may wrap the words in a template. But a function's
    positional arguments need not be a message at all, so they count only as a sentence that a model was sent.
    """
    by_id = {span.id: span for span in spans}
    with_input = [
        span for span in _outermost_first(spans) if span.kind not in ("tool", "aside") and span.input is not None
    ]
    histories = ((span, cells.messages_in(span.input)) for span in with_input)
    chat_span, chat = next(((span, turns) for span, found in histories if (turns := split_turns(found))), (None, []))
    around = [span for span in _ancestors(chat_span, by_id) if span.input is not None][-1:]
    for span in with_input:
        value = cells.structured(span.input)
        if span is chat_span:
            break
        if chat and span.parent in by_id and span not in around:
            continue
        named = value
        if chat and isinstance(value, dict) and "args" in value:
            words = cells.wrapped_text(value["args"]) or ""
            if len(words.split()) < 3 or words not in chat[-1][0].text:
                named = {key: item for key, item in value.items() if key != "args"}
        typed = None if cells.is_cut_short(value) or cells.messages_in(value) else cells.wrapped_text(named)
        if typed and not cells.is_placeholder(typed):
            return Interaction(cells.usable_message(typed), previous=_previous(chat, typed)), span
    if chat_span:
        if chat_span.sources.get("input") == LISTED:
            raise BadRow("the exporter dropped attributes, so the last message may be missing; raise its limit")
        last = chat[-1][0].text
        return Interaction(cells.usable_message(last.strip()), previous=_previous(chat, last)), chat_span
    for span in with_input:
        if isinstance(span.input, str):
            cells.usable_message(span.input)
    raise BadRow(
        "the trace has no user message" if with_input else "the trace's inputs are null; content capture may be off"
    )


def _ancestors(span: TraceSpan | None, by_id: Mapping[str, TraceSpan]) -> list[TraceSpan]:
    found: list[TraceSpan] = []
    while (span := span and by_id.get(span.parent or "")) and len(found) < len(by_id):
        found.append(span)
    return found


def _previous(turns: Sequence[Sequence[Message]], typed: str) -> Interaction | None:
    answered = len(turns) > 1 and len(turns[-2]) > 1 and typed.strip() in turns[-1][0].text
    return previous_turn(turns[-2]) if answered else None


def _response(spans: Sequence[TraceSpan]) -> tuple[str | None, str | None]:
    """Return the answer, and the key that held it."""
    for span in reversed(spans):
        messages = cells.messages_in(span.output) if span.kind == "model" else []
        if spoken := [each.text for each in messages if each.role == "assistant" and each.text]:
            return spoken[-1], span.sources.get("output")
    for span in _outermost_first(spans):
        if span.output and span.kind != "tool":
            return cells.read_response(span.output), span.sources.get("output")
    return None, None
