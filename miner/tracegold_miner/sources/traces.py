"""Makes turns of the spans of one trace: where each begins, who the user is, and which words are the answer."""

from __future__ import annotations

import bisect
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tracegold.agent.messages import Message
from tracegold.util.values import decoded
from tracegold_miner.rows import AgentSetup, Interaction, Row, RowFormat, Unreadable, Unused
from tracegold_miner.sources import cells, unread
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.setups import setup_in, shared_setup
from tracegold_miner.sources.span_calls import read_calls, result_of
from tracegold_miner.sources.span_events import Request, Tree, read_request, tool_runs
from tracegold_miner.sources.spans import LISTED, TraceSpan
from tracegold_miner.sources.times import EPOCH
from tracegold_miner.sources.turns import latest_turn, previous_turn, split_turns


class TracedTurn(NamedTuple):
    row: Row
    turns: Sequence[Sequence[Message]] = ()
    """The conversation as its last request shows it, with the reply. Another trace may continue it."""


def read_trace(spans: Sequence[TraceSpan], place: str, score: str | None = None) -> list[TracedTurn]:
    """Return a trace's turns. There are none in an experiment, in scores alone, or in traffic that is no agent's."""
    ordered = sorted(spans, key=lambda span: (span.time or EPOCH, span.id))
    ratings = [span for span in ordered if span.kind == "score" and span.output is not None]
    scores = [span for span in ratings if (span.name == score if score else not span.by_judge)]
    work = [span for span in ordered if span.kind != "score"]
    if all(span.kind in ("aside", "check") for span in work) or any(span.is_experiment for span in work):
        return []
    trace, tree = work[0].trace, Tree(work)
    try:
        requests = {span.id: read_request(span, tree) for span in work if span.kind == "model"}
        parts = _split(work, list(requests.values()), tree)
        found = [_read_turn(part, requests, tree, place) for part in parts]
    except (ValueError, RecursionError):
        return [TracedTurn(Unreadable(trace, cells.MALFORMED, place, work[0].time))]

    # Any span of the trace may be the one that names the conversation or the user.
    named = {part: next((span for span in work if getattr(span, part)), work[0]) for part in ("conversation", "user")}
    sources = tuple((part, span.sources[part]) for part, span in named.items() if part in span.sources)
    for number, (row, _) in enumerate(found, 1):
        row.id = f"{trace}#{number}" if number > 1 else trace
        if isinstance(row, Interaction):
            row.conversation = named["conversation"].conversation or (trace if len(found) > 1 else None)
            row.user = named["user"].user
            row.feedback = scores[-1].output if scores and number == len(found) else None
            row.reading = row.reading and row.reading._replace(fields=row.reading.fields + sources)
    return found


def _split(spans: Sequence[TraceSpan], requests: Sequence[Request], tree: Tree) -> list[list[TraceSpan]]:
    """Return the spans of each turn. A span around several turns belongs to none of them."""
    position = {span.id: number for number, span in enumerate(spans)}
    records = [span for span in spans if span.is_trace]
    starts, shared = list[int](), {span.id for span in records}
    prompts = {each.prompt for each in requests}
    latest: dict[str, Request] = {}  # the last request with each prompt, in the current turn
    heard = [each for each in requests if not each.is_internal]
    for last, request in zip([None, *heard], heard, strict=False):
        before = latest.get(request.turns[-2][0].text) if len(request.turns) > 1 else None
        before = before if before and _was_answered(before, request) else None
        if before := before or (last if last and _is_chained(last, request) else None):
            around = [span for span in tree.ancestors(request.span) if tree.is_within(before.span, span)]
            between = spans[position[before.span.id] : position[request.span.id]]
            if _is_from_the_user(request, [*around, *records], between, prompts):
                shared |= {span.id for span in around}
                own = [span for span in (request.span, *tree.ancestors(request.span)) if span.id not in shared]
                starts.append(min((position[span.id] for span in own), default=position[request.span.id]))
                latest = {}
        latest[request.prompt] = request
    if not starts:
        return [list(spans)]
    parts: list[list[TraceSpan]] = [[] for _ in range(len(starts) + 1)]
    for span in (each for each in spans if each.id not in shared):
        parts[bisect.bisect_right(starts, position[span.id])].append(span)
    return [part for part in parts if any(span.kind == "model" for span in part)]


def _was_answered(before: Request, request: Request) -> bool:
    """Return whether the history has grown by an answer to the earlier request, and then a new message."""
    last = request.turns[-2][-1]
    has_grown = request.prompt != before.prompt or len(request.turns) > len(before.turns)
    return has_grown and last.role == "assistant" and not any(each.calls for each in (last, *before.reply))


def _is_chained(before: Request, request: Request) -> bool:
    """Where the provider keeps the history, a turn opens with a lone message to the agent that has just answered."""
    has_answered = not before.turns and bool(before.words) and not any(each.calls for each in before.reply)
    tools = has_answered and len(request.turns) == 1 and before.span.offered_tools()
    return bool(tools) and tools == request.span.offered_tools()


def _is_from_the_user(
    request: Request, around: Sequence[TraceSpan], between: Sequence[TraceSpan], prompts: set[str]
) -> bool:
    """A harness writes in the user's role too: a tool's output, a critic's notes, another agent's words.

    So the message is not the user's if a tool has just run, or if it arose within a run that was given another.
    """
    inputs = [span.input for span in around if span.input is not None and span.kind != "aside"]
    given = {cells.wrapped_text(each) for each in inputs} - {None}
    given |= {message.text for each in inputs for message in cells.messages_in(each) if message.role == "user"}
    # Each turn may overwrite its trace's input, which then says nothing of the turns before the last.
    given -= (given & prompts) - {turn[0].text for turn in request.turns}
    return request.prompt in given if given else not any(span.kind == "tool" for span in between)


def _read_turn(spans: Sequence[TraceSpan], by_span: dict[str, Request], tree: Tree, place: str) -> TracedTurn:
    time = next((span.time for span in spans if span.time), None)
    heard = [span for span in _outermost_first(spans) if span.kind != "aside"]
    heard = [span for span in heard if not tree.is_part_of(span, "tool", "check")] or [
        span for span in heard if span.kind not in ("tool", "check")
    ]
    requests = [by_span[span.id] for span in spans if span.id in by_span]
    if not any(each.span.output is not None for each in requests):  # an agent's own span may hold its messages
        requests += [read_request(span, tree) for span in heard[:1] if span.kind == "other"]
    main = [each for each in requests if not each.is_internal] or requests
    try:
        row, asked_in = _user_message(heard, main, tree)
    except BadRow as bad:
        return TracedTurn(Unreadable("", str(bad), place, time), [_sequel(spans, by_span)])

    # The agent is whichever model got the user's words and used tools. The others plan, summarise or check.
    addressed = [each for each in main if row.message in each.prompt]
    agent = [each for each in addressed if each.has_calls]
    runs = tool_runs(spans)
    row.time, row.tools = time, read_calls(requests, runs, tree)
    row.response, answered_in = _response(heard, main, agent)
    set_up = agent or [each for each in main if each.has_calls] or addressed[::-1] or main
    row.setup = shared_setup(*AgentSetup.joined(setup for each in set_up for setup in _setups_in(each)))
    is_lost = not runs and any(message.lost_call for each in requests for message in each.reply)
    row.lost_call = is_lost or any(span.is_cut and span.kind != "aside" for span in spans)

    calls_in = [each.span.sources.get("output", "output") for each in requests if each.has_calls][:1]
    sources = {
        "message": asked_in.sources.get("input"),
        "tools": " and ".join(calls_in + ["tool spans"] * bool(runs)),
        "response": answered_in and answered_in.sources.get("output"),
        "time": next((span.sources.get("time") for span in spans if span.time), None),
    }
    row.reading = RowFormat(spans[0].format, tuple((field, key) for field, key in sources.items() if key))
    last = next(reversed(agent or addressed), None)
    turns = [*last.turns[:-1], [last.turns[-1][0], *last.so_far, *last.reply]] if last else []
    return TracedTurn(unread.noted(row, _passed_over(spans, row, place), place), turns)


def _sequel(spans: Sequence[TraceSpan], requests: dict[str, Request]) -> list[Message]:
    """Return what happened in spans that have no user message, for the turn that they may go on from."""
    messages = []
    for span in spans:
        if (request := requests.get(span.id)) and not request.turns:
            messages += [*request.so_far, *request.reply]
        elif span.kind == "tool" and not span.waits:
            messages.append(Message("tool", results=[result_of(span)]))
    return messages


def _setups_in(request: Request) -> Iterator[AgentSetup | None]:
    yield shared_setup(request.span.instructions, request.span.offered_tools())
    yield setup_in(cells.structured(request.span.input), request.history)
    yield setup_in(cells.structured(request.span.output))  # OpenAI's Responses API repeats both in its reply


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


def _user_message(spans: Sequence[TraceSpan], requests: Sequence[Request], tree: Tree) -> tuple[Interaction, TraceSpan]:
    """Return what the person typed, and the span that says so.

    The outermost input is the best evidence, since a prompt may wrap the words in a template. But a function's
    positional arguments need not be a message at all, so they count only as a sentence that a model was sent.
    """
    with_input = [span for span in spans if span.input is not None]
    histories = ((span, cells.messages_in(span.input)) for span in with_input)
    chat_span, chat = next(((span, turns) for span, found in histories if (turns := split_turns(found))), (None, []))
    if quoted := _quoted_request(chat_span, requests):
        chat_span, chat = quoted.span, quoted.turns
    around = [span for span in tree.ancestors(chat_span) if span.input is not None][-1:] if chat_span else []
    for span in with_input:
        value = cells.structured(span.input)
        if span is chat_span:
            break
        if chat and span.parent in tree.by_id and span not in around:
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
    why = "the trace has no user message" if with_input else "the trace's inputs are null; content capture may be off"
    raise BadRow(f"{why}. If an attribute holds the message, name it with `attributes: {{message: …}}`")


def _quoted_request(span: TraceSpan | None, requests: Sequence[Request]) -> Request | None:
    """If this span is a helper's request, whose prompt quotes the user's message, return the request that has it bare.

    A step that the helper itself wrote for another model is not the user's message, though it may repeat a part of it.
    """
    helper = next((each for each in requests if each.span is span), None)
    if helper is None or any(each.has_calls and each.prompt == helper.prompt for each in requests):
        return None
    quoted = (each for each in requests if each.prompt.strip() and each.prompt != helper.prompt)
    return next(
        (each for each in quoted if each.prompt in helper.prompt and each.prompt not in (helper.words or "")), None
    )


def _previous(turns: Sequence[Sequence[Message]], typed: str) -> Interaction | None:
    answered = len(turns) > 1 and len(turns[-2]) > 1 and typed.strip() in turns[-1][0].text
    return previous_turn(turns[-2]) if answered else None


def _response(
    spans: Sequence[TraceSpan], requests: Sequence[Request], agent: Sequence[Request]
) -> tuple[str | None, TraceSpan | None]:
    """Return the answer, and the span that held it. A title or a verdict may be written after it."""
    outermost = next((span for span in spans if span.output), None)
    if outermost and outermost.kind == "model":  # with no output around the requests, the last one holds the answer
        outermost = next((each.span for each in reversed(requests) if each.span.output), outermost)
    returned = cells.read_response(outermost.output) if outermost else None
    spoken = [each for each in requests if each.words and each.span.kind == "model"]
    prompts = {each.prompt for each in agent}
    best_first = (
        [each for each in spoken if each.words == returned and each.span is not outermost],
        [each for each in spoken if each.prompt in prompts and _ends_the_turn(each, agent[0])],
        [each for each in spoken if not isinstance(decoded(each.words), dict)],
        spoken,
    )
    chosen = next(filter(None, best_first), None)
    return (chosen[-1].words, chosen[-1].span) if chosen else (returned, outermost)


def _ends_the_turn(request: Request, first: Request) -> bool:
    """Return whether a request goes on from the agent's first, and its reply asks for nothing more."""
    is_same_agent = bool(request.so_far) or request.history[:1] == first.history[:1]
    return is_same_agent and not any(message.calls for message in request.reply)
