"""The `question` signal's entry in the config."""

from __future__ import annotations

import re
from typing import Literal

from pydantic import Field

from tracegold.util.validation import Seconds, Text
from tracegold_miner.signals.base import SignalSettings

_WORDS_IN_NAME = 8


class QuestionSettings(SignalSettings):
    ask: Text = Field(pattern=r"\w")
    """A question to which "yes" means a fault."""
    model: Text = Field(min_length=1)
    name: Text | None = Field(default=None, pattern=r"^[\w-]{1,60}$")
    max_calls: int = Field(default=200, ge=0)
    max_cost_usd: float | None = Field(default=None, ge=0)
    max_tokens: int = Field(default=4000, gt=0)
    output: Literal["tool", "native", "prompted"] = "tool"
    concurrency: int = Field(default=4, gt=0)
    timeout: Seconds = Field(default=120, gt=0)

    def scope(self) -> str:
        """Return the name of the question's groups: `name`, or else its first words."""
        return self.name or "_".join(re.findall(r"\w+", self.ask.lower())[:_WORDS_IN_NAME])[:60]
