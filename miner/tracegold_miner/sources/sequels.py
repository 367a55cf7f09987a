"""Joins to its turn what was logged without the user's message.

A request that is chained by `previous_response_id` holds only tools' results, and a tool's span may be alone in its
trace. Each is a sequel: it belongs to the turn that is waiting for the call which it answers.
"""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from tracegold.agent.messages import Message
from tracegold.agent.trajectory import Step
from tracegold.util.values import digest
from tracegold_miner.rows import Interaction, Row
from tracegold_miner.sources.turns import REQUESTS_HELD, RequestMerger


class _Waiting(NamedTuple):
    row: Interaction
    step: Step
    number: int
    """How many requests came before the row."""


class SequelJoiner:
    """Completes the rows that its `RequestMerger` holds. A sequel may come first, as in a log that runs backwards."""

    def __init__(self) -> None:
        self._merger = RequestMerger()
        self._count = 0
        self._waiting: OrderedDict[str, _Waiting] = OrderedDict()
        self._sequels: OrderedDict[str, tuple[Row, Sequence[Message]]] = OrderedDict()

    def add(self, row: Row, turn: Sequence[Message]) -> Iterator[Row]:
        """A sequel comes as an unreadable row, whose messages open with a result."""
        self._count += 1
        results = (result for message in turn for result in message.results)
        if isinstance(row, Interaction):
            calls = turn[-1].calls if turn else []
            if calls:  # rows that name the same tools may share their steps
                row.tools = tuple(replace(step) for step in row.tools)
            steps = row.tools[len(row.tools) - len(calls) :]
            for call, step in zip(calls, steps, strict=False):
                if step.tool == call.name and step.result is None:
                    self._join(self._wait(_Waiting(row, step, self._count), call.id))
        elif turn and turn[0].role != "user" and (key := next((each.id for each in results), None)):
            yield from [self._sequels.pop(key)[0]] if key in self._sequels else ()
            self._sequels[key] = row, turn
            self._join([key])
            while len(self._sequels) > REQUESTS_HELD:
                yield self._sequels.popitem(last=False)[1][0]
            return
        yield from self._merger.add(row, turn)

    def finish(self) -> Iterator[Row]:
        """Yield the rows that are still held. A sequel whose turn never came stays unreadable."""
        yield from self._merger.release()
        yield from (row for row, _ in self._sequels.values())

    def _wait(self, call: _Waiting, identity: str | None) -> list[str]:
        """Note a call that has no result, and return its keys. A tool's span may know only its name and arguments."""
        keys = [digest(call.step.tool, call.step.arguments), *filter(None, [identity])]
        for key in keys:
            self._waiting.pop(key, None)
            self._waiting[key] = call
        while len(self._waiting) > 20 * REQUESTS_HELD:
            self._waiting.popitem(last=False)
        return keys

    def _join(self, keys: list[str]) -> None:
        """Give each waiting call its sequel, which may make more calls."""
        while keys:
            key = keys.pop()
            call, (sequel, messages) = self._waiting.get(key), self._sequels.get(key, (None, ()))
            if call is None or sequel is None or self._count - call.number >= REQUESTS_HELD:
                continue
            if not (sequel.time and call.row.time and sequel.time < call.row.time):
                del self._sequels[key]
                keys += self._extend(call, messages)

    def _extend(self, call: _Waiting, messages: Sequence[Message]) -> list[str]:
        row, keys = call.row, []
        for message in messages:
            for result in message.results:
                if result.id and result.id in self._waiting and self._waiting[result.id].row is row:
                    self._waiting.pop(result.id).step.add(result)
            for new in message.calls:
                row.tools += (Step(new.name, new.arguments),)
                keys += self._wait(call._replace(step=row.tools[-1]), new.id)
            if message.role == "assistant" and message.text:
                row.response = message.text
        return keys
