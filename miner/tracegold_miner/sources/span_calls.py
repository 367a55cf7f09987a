"""Decides which of a turn's events are one tool call.

A call may be written many times: in a model's reply, in each later request's history, and in a span for each layer
that ran it. Two records are one call if they share an id, or have the same arguments and overlap or nest.
"""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tracegold.agent.messages import OUTPUT_TOOL, Message, Result
from tracegold.agent.results import read_result
from tracegold.agent.trajectory import Step, from_messages
from tracegold.util.values import decoded, digest, plain
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.span_events import Request, Tree
from tracegold_miner.sources.spans import TraceSpan
from tracegold_miner.sources.times import EPOCH

_SUMMARY = "(merged tools)"  # the span in which Google's ADK repeats calls that were made together
_HAND_OFF = re.compile(r"hand.?off\b", re.IGNORECASE)


@dataclass(eq=False)
class _Call:
    step: Step
    id: str | None
    span: TraceSpan
    """Where it was first seen."""
    run: TraceSpan | None = None

    def lookups(self) -> list[str]:
        """Return what a run may be matched to it by."""
        tool, arguments = self.step.tool, self.step.arguments
        return [*filter(None, [self.id]), tool, digest(tool, arguments), digest(arguments)]


@dataclass
class _Calls:
    """A turn's calls, indexed so that a long turn costs no more for each call than a short one."""

    tree: Tree
    found: list[_Call] = field(default_factory=list)
    _by_key: dict[Any, list[_Call]] = field(default_factory=lambda: defaultdict(list))
    _not_run: dict[Any, dict[_Call, None]] = field(default_factory=lambda: defaultdict(dict))
    _last_run: dict[Any, _Call] = field(default_factory=dict)

    def add_request(self, request: Request, is_first: bool) -> None:
        """The first request's history holds the calls that the turn made before this trace began."""
        if is_first:
            self._add_asked([*request.so_far, *request.reply], request.span, Counter())
        elif any(message.calls for message in request.reply):
            made = Counter(digest(call.name, call.arguments) for each in request.so_far for call in each.calls)
            self._add_asked(request.reply, request.span, made)

    def _add_asked(self, messages: Sequence[Message], span: TraceSpan, made: Counter[str]) -> None:
        calls = [call for message in messages for call in message.calls]
        for call, step in zip(calls, from_messages(messages).steps, strict=False):
            # A call that the model makes again, having seen the first, is another call whatever its id.
            what = digest(call.name, call.arguments)
            made[what] += 1
            alike = self._by_key[what, made[what]]
            if call.name.startswith(OUTPUT_TOOL) or any(self._is_asked_twice(it, call.id, span) for it in alike[-20:]):
                continue
            self.found.append(new := _Call(step, call.id, span))
            alike.append(new)
            for key in filter(None, (call.id, call.name)):
                self._by_key[key].append(new)
            for key in new.lookups():
                self._not_run[key][new] = None

    def _is_asked_twice(self, call: _Call, identity: str | None, span: TraceSpan) -> bool:
        if self.tree.is_within(span, call.span):
            return True
        return identity == call.id if identity and call.id else _overlap(call.span, span)

    def add_results(self, request: Request) -> None:
        """Take results from a request's history. Where calls share an id, or have none, results come in their order."""
        seen = Counter[str | None]()
        for result in (result for message in request.so_far for result in message.results):
            key = result.id if result.id in self._by_key else result.name
            for call in self._by_key.get(key, [])[seen[key] : seen[key] + 1]:
                if call.step.result is None and not (call.id and result.id and call.id != result.id):
                    call.step.keep(result.content, result.error)
            seen[key] += 1

    def first_asked_in(self, run: TraceSpan) -> TraceSpan | None:
        """Return the request in which a model first asked for this run's tool."""
        return next((call.span for call in self._by_key.get(run.name, ())), None)

    def add_run(self, run: TraceSpan) -> None:
        arguments = _arguments(run)
        what = digest(run.name, arguments)
        asked, earlier = self._asked_for(run, what), self._last_run.get(what)
        if earlier and _is_same_run(earlier, run, asked):
            call = earlier
        elif asked:
            call = asked
            for key in call.lookups():
                self._not_run[key].pop(call, None)
        else:
            self.found.append(call := _Call(Step(run.name, arguments), run.call_id, run))
        call.run, call.id, self._last_run[what] = run, call.id or run.call_id, call
        call.step.executed = not run.waits
        if not run.waits and not (asked and _HAND_OFF.match(run.name)):
            call.step.add(result_of(run))

    def _asked_for(self, run: TraceSpan, what: str) -> _Call | None:
        """Return the call that a model asked for and that this run answers, by the best evidence that there is."""
        if same_id := self._not_run.get(run.call_id):
            alike = (call for call in same_id if call in self._not_run[what])
            named = (call for call in same_id if call.step.tool == run.name)
            return next(alike, None) or next(named, None) or next(iter(same_id))
        return next((call for call in self._candidates(run, what) if not (run.call_id and call.id)), None)

    def _candidates(self, run: TraceSpan, what: str) -> Iterator[_Call]:
        yield from self._not_run[what]
        yield from self._not_run[run.name]
        same_arguments = self._not_run[digest(_arguments(run))]
        yield from (call for call in same_arguments if _is_one_name(call.step.tool, run.name))
        if _HAND_OFF.match(run.name):  # its span is named for the agents, and not for the tool that the model called
            ran = {span.name for span in self.tree.by_id.values() if span.kind == "tool"}
            waiting = (call for call in reversed(self.found) if call.run is None and call.step.tool not in ran)
            yield from (call for call in waiting if _is_in_order(call.span, run))


def read_calls(requests: Sequence[Request], runs: Sequence[TraceSpan], tree: Tree) -> tuple[Step, ...]:
    """Return each call once, in the order in which they were made."""
    calls = _Calls(tree)
    outer = {each.span.parent for each in requests if each.reply}  # where two layers traced one request, keep the inner
    requests = [each for each in requests if each.span.id not in outer]
    # A guardrail's own calls are not the agent's, unless the guardrail wraps the whole agent.
    requests = [each for each in requests if not tree.is_part_of(each.span, "check")] or requests
    first = next((each for each in requests if each.has_calls), None)
    for request in requests:
        calls.add_request(request, request is first and not request.is_internal)
    for request in requests:
        calls.add_results(request)
    for run in _without_layers([run for run in runs if run.name != _SUMMARY], calls):
        calls.add_run(run)
    return tuple(call.step for call in sorted(calls.found, key=lambda call: call.span.time or EPOCH))


def _without_layers(runs: Sequence[TraceSpan], calls: _Calls) -> list[TraceSpan]:
    """Of the nested spans of one run, keep that of the tool which the model named, or else the outermost."""
    by_id, kept = {run.id: run for run in runs}, {run.id: run for run in runs}
    keeper = dict(by_id)
    for run in sorted(runs, key=lambda run: len(list(calls.tree.ancestors(run)))):
        outer = next((by_id[span.id] for span in calls.tree.ancestors(run) if span.id in by_id), None)
        if outer is None:
            continue
        asked_in = calls.first_asked_in(run)
        # A dispatcher hands on calls that were asked for outside it. An agent that is a tool asks for its own.
        if asked_in and not calls.first_asked_in(outer) and not calls.tree.is_within(asked_in, outer):
            kept.pop(outer.id, None)
        elif _is_layer_of(outer, run):
            keeper[run.id] = whole = keeper[outer.id]
            del kept[run.id]
            if whole.output is None or (result_of(run).error and not result_of(whole).error):
                whole.output, whole.error = run.output, whole.error or run.error
                whole.failed |= run.failed
    return list(kept.values())


def _is_layer_of(outer: TraceSpan, inner: TraceSpan) -> bool:
    outside, inside = _arguments(outer), _arguments(inner)
    if outer.name == inner.name:
        # Two instrumentations may each write a call's arguments in their own way. One writes two calls differently.
        are_alike = outer.sources.get("input") == inner.sources.get("input") and outer.call_id and inner.call_id
        return not are_alike or outside == inside
    is_handed_on = isinstance(outside, dict) and inner.name in outside.values() and inside in (*outside.values(), {})
    is_renamed = _is_one_name(outer.name, inner.name) and (outside == inside or not outside or not inside)
    return is_handed_on or is_renamed or bool(outer.call_id and outer.call_id == inner.call_id)


def _is_same_run(earlier: _Call, run: TraceSpan, asked: _Call | None) -> bool:
    """Return whether a run with the name and arguments of an earlier one is only a second record of it."""
    if asked and _is_in_order(asked.span, run):  # the model asked twice
        return False
    if earlier.id and run.call_id and earlier.id != run.call_id:
        return False
    was_asked_once = bool(run.call_id) and earlier.span.kind != "tool" and not asked
    return was_asked_once or _overlap(earlier.run or earlier.span, run)


def _is_one_name(one: str, other: str) -> bool:
    """A layer such as MCP puts its own prefix before a tool's name."""
    shorter, longer = sorted((one, other), key=len)
    return key_of(one) == key_of(other) or longer.endswith(tuple(mark + shorter for mark in "_.:/- "))


def _overlap(one: TraceSpan, other: TraceSpan) -> bool:
    """Without end times nothing can be told, since a coarse clock gives successive spans one start."""
    if not (one.time and one.end and other.time and other.end):
        return False
    return one.time < other.end and other.time < one.end


def _is_in_order(first: TraceSpan, second: TraceSpan) -> bool:
    return (first.time or EPOCH) <= (second.time or EPOCH)


def _arguments(run: TraceSpan) -> Any:
    return plain(decoded(run.input)) or {}


def result_of(run: TraceSpan) -> Result:
    """Return a run's result. Where the run has no id, its name and arguments stand for one."""
    content, failed = read_result(plain(run.output), run.failed and (run.error or True))
    return Result(content, run.call_id or digest(run.name, _arguments(run)), error=failed)
