"""From the spans of one trace to one interaction."""

from __future__ import annotations

from collections.abc import Sequence

from tracegold.trajectories.messages import Message, looks_like_error
from tracegold.trajectories.trajectory import Step, from_messages
from tracegold.util.values import decoded, digest, plain
from tracegold_miner.model.interaction import Interaction, Row, Unreadable
from tracegold_miner.sources.parsing import conversations, field_values
from tracegold_miner.sources.parsing.field_values import BadRow
from tracegold_miner.sources.parsing.times import EPOCH
from tracegold_miner.sources.traces.spans import TraceSpan

_OUTPUT_TOOL = "final_result"  # how pydantic-ai returns a structured answer; nothing is run


def read_trace(spans: Sequence[TraceSpan], place: str, score: str | None = None) -> Row | None:
    """Return a trace's row, or None for an experiment, scores with no spans, or traffic that is no agent's."""
    ordered = sorted(spans, key=lambda span: (span.time or EPOCH, span.id))
    scores = [span for span in ordered if span.kind == "score" and score in (None, span.name)]
    work = [span for span in ordered if span.kind != "score"]
    if all(span.kind == "aside" for span in work) or any(span.is_experiment for span in work):
        return None
    time = next((span.time for span in work if span.time), None)
    try:
        row = _user_message(work)
        row.tools, row.lost_call = _steps(work)
        row.response = _response(work)
    except BadRow as bad:
        return Unreadable(work[0].trace, str(bad), place, time)
    except (ValueError, RecursionError):
        return Unreadable(work[0].trace, "a value is nested too deeply, or is malformed", place, time)
    row.id, row.time = work[0].trace, time
    row.conversation = next((span.conversation for span in work if span.conversation), None)
    row.user = next((span.user for span in work if span.user), None)
    row.feedback = scores[-1].output if scores else None
    return row


def _outermost_first(spans: Sequence[TraceSpan]) -> list[TraceSpan]:
    ids = {span.id for span in spans}
    return sorted(spans, key=lambda span: (not span.is_trace, span.parent in ids))


def _user_message(spans: Sequence[TraceSpan]) -> Interaction:
    """Return what the person typed.

    The outermost input is the best witness, since a prompt may wrap the words in a template. But a function's
    positional arguments need not be a message at all, so they count only as a sentence that a model was sent.
    """
    ids = {span.id for span in spans}
    with_input = [
        span for span in _outermost_first(spans) if span.kind not in ("tool", "aside") and span.input is not None
    ]
    histories = ((span, field_values.messages_in(span.input)) for span in with_input)
    chat_span, chat = next(
        ((span, turns) for span, found in histories if (turns := conversations.split_turns(found))), (None, [])
    )
    for span in with_input:
        value = field_values.structured(span.input)
        if span is chat_span or (chat and span.parent in ids):
            break
        named = value
        if chat and isinstance(value, dict) and "args" in value:
            words = field_values.wrapped_text(value["args"]) or ""
            if len(words.split()) < 3 or words not in chat[-1][0].text:
                named = {key: item for key, item in value.items() if key != "args"}
        typed = (
            None
            if field_values.is_cut_short(value) or field_values.messages_in(value)
            else field_values.wrapped_text(named)
        )
        if typed and not typed.startswith("[Scrubbed due to"):
            return Interaction(field_values.usable_message(typed), previous=_previous(chat, typed))
    if chat:
        return Interaction(
            field_values.usable_message(chat[-1][0].text.strip()), previous=_previous(chat, chat[-1][0].text)
        )
    for span in with_input:
        if isinstance(span.input, str):
            field_values.usable_message(span.input)
    raise BadRow(
        "the trace has no user message" if with_input else "the trace's inputs are null; content capture may be off"
    )


def _previous(turns: Sequence[Sequence[Message]], typed: str) -> Interaction | None:
    answered = len(turns) > 1 and len(turns[-2]) > 1 and typed.strip() in turns[-1][0].text
    return conversations.previous_turn(turns[-2]) if answered else None


def _latest_turn(messages: Sequence[Message]) -> list[Message]:
    turns = conversations.split_turns(messages)
    return turns[-1][1:] if turns else list(messages)


def _steps(spans: Sequence[TraceSpan]) -> tuple[tuple[Step, ...], bool]:
    """Return the calls that models asked for and the tool spans. A call recorded both ways counts once."""
    asked, lost = _requested_calls(spans)
    by_id = {span.id: span for span in spans}
    ran = [
        span
        for span in spans
        if span.kind == "tool"
        and not ((outer := by_id.get(span.parent or "")) and (outer.kind, outer.name) == ("tool", span.name))
    ]
    steps, unmatched = [], list(asked)
    for span in ran:
        arguments, result = plain(decoded(span.input)) or {}, plain(decoded(span.output))
        same_id = (entry for entry in unmatched if span.call_id and entry[0] == span.call_id)
        same_name = [entry for entry in unmatched if entry[2].tool == span.name and not (span.call_id and entry[0])]
        same_call = (entry for entry in same_name if entry[2].arguments == arguments)
        if entry := next(same_id, None) or next(same_call, None) or next(iter(same_name), None):
            unmatched = [other for other in unmatched if other is not entry]
        step = entry[2] if entry else Step(span.name, arguments)
        step.result = step.result if result in (None, {}) else result
        step.error |= span.failed or looks_like_error(result)
        if entry is None:
            steps.append((span.time or EPOCH, step))
    steps += [(span.time or EPOCH, step) for _, span, step in asked]
    return tuple(step for _, step in sorted(steps, key=lambda pair: pair[0])), lost and not ran


def _requested_calls(spans: Sequence[TraceSpan]) -> tuple[list[tuple[str | None, TraceSpan, Step]], bool]:
    """Return (call id, span, step) for each call in a model's output. Results come from later requests."""
    models = [span for span in spans if span.kind == "model" and span.output is not None]
    outer = {span.parent for span in models}  # where two layers traced one request, keep the inner
    models = [span for span in models if span.id not in outer] or [
        s for s in _outermost_first(spans)[:1] if s.kind == "other"
    ]
    found: dict[str, tuple[str | None, TraceSpan, Step]] = {}
    lost = False
    for span in models:
        output = _latest_turn(field_values.messages_in(span.output))
        lost |= any(message.lost_call for message in output)
        calls = [call for message in output for call in message.calls]
        for number, (call, step) in enumerate(zip(calls, from_messages(output).steps, strict=False)):
            if call.name != _OUTPUT_TOOL:
                found.setdefault(digest(call.id or [span.id, number], call.name, call.arguments), (call.id, span, step))
    by_call = {identity: step for identity, _, step in found.values() if identity and step.result is None}
    for span in models if by_call else ():
        for result in (result for message in field_values.messages_in(span.input) for result in message.results):
            if step := by_call.get(result.id or ""):  # type: ignore[assignment]
                step.result, step.error = result.content, result.error
    return list(found.values()), lost


def _response(spans: Sequence[TraceSpan]) -> str | None:
    for span in reversed(spans):
        spoken = (
            [each.text for each in field_values.messages_in(span.output) if each.role == "assistant" and each.text]
            if span.kind == "model"
            else []
        )
        if spoken:
            return spoken[-1]
    return next(
        (
            field_values.read_response(span.output)
            for span in _outermost_first(spans)
            if span.output and span.kind != "tool"
        ),
        None,
    )
