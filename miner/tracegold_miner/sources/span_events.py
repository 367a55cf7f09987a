"""The plain events in a trace, whatever its dialect: what each model was asked and replied, and each run of a tool."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracegold.agent.messages import Message
from tracegold_miner.sources import cells
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.spans import TraceSpan
from tracegold_miner.sources.turns import latest_turn, split_turns


class Tree:
    """Which spans lie within which. A parent may be missing from the log."""

    def __init__(self, spans: Sequence[TraceSpan]) -> None:
        self.by_id = {span.id: span for span in spans}

    def ancestors(self, span: TraceSpan) -> Iterator[TraceSpan]:
        """Yield the spans around this one, innermost first."""
        seen = {span.id}
        while span.parent in self.by_id and span.parent not in seen:
            span = self.by_id[span.parent]
            seen.add(span.id)
            yield span

    def is_within(self, span: TraceSpan, outer: TraceSpan) -> bool:
        return any(each.id == outer.id for each in self.ancestors(span))

    def is_part_of(self, span: TraceSpan, *kinds: str) -> bool:
        return any(each.kind in kinds for each in (span, *self.ancestors(span)))


class Request(NamedTuple):
    """One request to a model, with its reply."""

    span: TraceSpan
    history: list[Message]
    turns: list[list[Message]]
    so_far: list[Message]
    """What the turn already held, after the user's message."""
    reply: list[Message]
    is_internal: bool
    """It is part of a tool or a guardrail, which the user neither addresses nor hears."""

    @property
    def prompt(self) -> str:
        """The last message in the user's role."""
        return self.turns[-1][0].text if self.turns else ""

    @property
    def words(self) -> str | None:
        return next((each.text for each in reversed(self.reply) if each.role == "assistant" and each.text), None)

    @property
    def has_calls(self) -> bool:
        return any(message.calls for message in (*self.so_far, *self.reply))


def read_request(span: TraceSpan, tree: Tree) -> Request:
    history, output = cells.messages_in(span.input), cells.messages_in(span.output)
    repeats_history = any(message.role == "user" for message in output)
    so_far = [] if repeats_history else latest_turn(history)
    is_internal = tree.is_part_of(span, "tool", "check")
    return Request(span, history, split_turns(history), so_far, latest_turn(output), is_internal)


def tool_runs(spans: Sequence[TraceSpan]) -> list[TraceSpan]:
    """Return the tools' spans, with the events of one run joined, and without the waits that were later resumed."""
    runs: dict[str, TraceSpan] = {}
    unfinished: list[TraceSpan] = []
    for span in (each for each in spans if each.kind == "tool"):
        same_tool = [each for each in unfinished if each.name == span.name]
        begun = next((each for each in same_tool if each.input == span.input), None)
        if span.phase in ("success", "error") and same_tool:
            begun = begun or same_tool[0]
            begun.output, begun.failed = span.output, span.phase == "error"
            unfinished.remove(begun)
        elif span.phase is None or (span.phase == "start" and not begun):
            if begun:
                unfinished.remove(begun)
                del runs[begun.id]
            runs[span.id] = replace(span)
            unfinished += [runs[span.id]] if span.phase or span.waits else []
    spellings = dict.fromkeys(span.mentions for span in spans if span.mentions)
    for run in (each for each in runs.values() if each.phase):  # an event has its tool's name only in short
        run.name = next((name for name in spellings if key_of(name).startswith(key_of(run.name))), run.name)
    return list(runs.values())
