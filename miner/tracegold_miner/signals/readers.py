"""What `audit` needs of whoever reads its transcripts, and the reader that is the user's own function."""

from __future__ import annotations

import asyncio
import inspect
import traceback
from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import ValidationError

from tracegold.project import Project
from tracegold.router import Unasked
from tracegold.usercode.calling import call, call_many, run_to_end
from tracegold.util.text import counted
from tracegold.util.validation import explain
from tracegold_miner.drafts.readings import Reading
from tracegold_miner.drafts.transcript import Transcript
from tracegold_miner.signals.base import CannotJudge

if TYPE_CHECKING:
    from tracegold_miner.signals.audit import AuditSettings

UNUSABLE = Reading(step=0)
"""Stands for an answer that cannot be kept. No conversation has that step, so it is counted as dropped."""


@dataclass(eq=False)
class ReadRequest:
    transcript: Transcript
    objection: Callable[[Reading], str | None]
    """Says why a reading does not hold."""
    keep: Callable[[Reading | None], None]
    """Called as soon as the final answer comes, so that an interruption does not lose it."""
    failure: CannotJudge | Unasked | None = None
    """Why it has no answer."""
    sent_back: str | None = None
    """A model's first answer, with why it does not hold."""
    tries: int = 0
    dropped_because: str | None = None
    """Why a function's answer does not hold. It cannot be sent back, so its author is told."""


class FunctionReader:
    def __init__(self, project: Project, settings: AuditSettings, question: str | None) -> None:
        self._settings, self._question = settings, {"question": question} if question else {}
        self._function = project.function(settings.reader or "", "signals", settings._index, "reader")
        # The scope is all that its answers depend on, besides the transcript.
        self._file = file = getattr(inspect.getmodule(self._function), "__file__", None) or ""
        self.scope = [settings.reader or "", Path(file).read_bytes().hex() if file else "", question or ""]

    def estimate(self, requests: Sequence[ReadRequest]) -> str:
        return f"{counted(len(requests), 'call')} to {self._settings.reader}."

    def read_all(self, requests: Sequence[ReadRequest]) -> None:
        run_to_end(call_many(self._read, requests, self._settings.concurrency))

    async def _read(self, request: ReadRequest) -> None:
        try:
            async with asyncio.timeout(self._settings.timeout):
                answer = await call(self._function, deepcopy(request.transcript.to_dict()) | self._question)
        except Exception as error:
            request.failure = CannotJudge(f"your reader {self._describe(error)}")
            return
        try:
            reading = None if answer is None else Reading.model_validate(answer)
        except ValidationError as error:
            reading, request.dropped_because = UNUSABLE, f"it is not a reading: {explain(error)[1]}"
        else:
            request.dropped_because = request.objection(reading) if reading else None
        request.keep(reading)

    def _describe(self, error: Exception) -> str:
        """Say what was raised, and where. The error's own words are left out, since they may quote the transcript."""
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == self._file]
        if isinstance(error, TimeoutError) and not lines:
            return "did not answer within `timeout`"
        return f"raised {type(error).__name__}" + (f" at {Path(self._file).name}:{lines[-1]}" if lines else "")
