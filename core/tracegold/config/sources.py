"""The keys that every source has. Each kind of source declares and checks its own, in the miner."""

from __future__ import annotations

from typing import Literal

from pydantic import ConfigDict, Field

from tracegold.util.validation import Seconds, Strict, Text, Texts


class Fields(Strict):
    """Which column, or dotted path into one, holds each part of an interaction."""

    id: Text | None = None
    time: Text | None = None
    message: Text | None = None
    role: Text | None = None
    """In a log with a row for each message, who said it."""
    response: Text | None = None
    tools: Text | None = None
    conversation: Text | None = None
    user: Text | None = None
    route: Text | None = None
    feedback: Text | None = None
    label: Text | dict[str, Text] | None = None
    prediction: Text | dict[str, Text] | None = None
    confidence: Text | None = None
    extra: Texts = []
    personal: Texts = []
    """Columns about the user, such as a name or an email. Their values are replaced wherever they turn up."""


class Conversation(Strict):
    """How to find conversations in a log with no session column."""

    by: Texts = Field(min_length=1)
    gap: Seconds = Field(default=1800, gt=0)


class SourceConfig(Strict):
    """An entry under `sources:`. The keys of its own kind are kept unchecked."""

    model_config = ConfigDict(extra="allow")

    kind: Text
    fields: Fields = Fields()
    conversation: Conversation | None = None
    dates: Literal["day-first", "month-first"] | None = None
