"""Keeps a live run's model answers, so that the run can be replayed offline. It knows no framework's types."""

from __future__ import annotations

import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from tracegold.errors import InputError
from tracegold.util import files
from tracegold.util.secrets import scrubbed
from tracegold.util.values import digest, map_text, plain
from tracegold_eval.runtime.attempt import running

FORMAT = 2


class ReplayMiss(Exception):
    """The recording has no answer for this request."""


class Request(NamedTuple):
    """What a model is shown, as plain values without ids or timestamps. A replay that misses names the field."""

    instructions: Any
    messages: Sequence[Any]
    tools: Any = None
    settings: Any = None
    output_format: Any = None


class Entry(BaseModel):
    """One line of a recording."""

    model_config = ConfigDict(defer_build=True)

    case: str
    repeat: int
    request: str
    """The request's digest, and how often this attempt has made it."""
    role: str = ""
    digests: dict[str, str] = {}
    """Of each part of the request, by its name. Format 1 has none."""
    answer: Any = None
    redacted: bool = False

    @property
    def key(self) -> tuple[str, int, str]:
        return self.case, self.repeat, self.request


class Recording:
    """One JSON line for each answer. A request is kept only as digests, so no header or prompt is stored.

    An answer is appended as it arrives, so a killed run loses none. Of two lines for a request, the later counts.
    """

    def __init__(self, path: Path, replaying: bool, masks: Sequence[str] = ()) -> None:
        self.path, self.replaying = path, replaying
        self.models: dict[str, str] = {}
        self._masks = [re.compile(mask) for mask in masks]
        self._entries: dict[tuple[str, int, str], Entry] = {}
        self._asked: Counter[tuple[str, int, str]] = Counter()
        self._used: set[tuple[str, int, str]] = set()
        """The answers that this run has kept or replayed."""
        if replaying and not path.exists():
            raise InputError(f"{files.shown(path)}: there is no recording to replay. Make one with --record.")
        if path.exists():
            self._load()

    def _load(self) -> None:
        lines, version = files.read_text(self.path).split("\n"), 1
        for number, line in enumerate(lines, 1):
            try:
                data = json.loads(line) if line.strip() else {}
                if (version := data.get("format", version)) > FORMAT:
                    raise InputError("this recording is in a newer format. Upgrade tracegold.", files.shown(self.path))
                if "format" in data:
                    self.models = dict(data["models"])
                elif data:
                    if version == 1:
                        data["answer"] = {"parts": data["parts"], "finish_reason": data.get("finish_reason")}
                    entry = Entry.model_validate(data)
                    self._entries[entry.key] = entry
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
                if version == 1 or number < len(lines):  # a kill may cut the last line short
                    raise InputError(
                        f"{files.shown(self.path)}:{number}: this recording is damaged. Delete it and use --record."
                    ) from None

    def entry_for(self, role: str, model: str, request: Request) -> Entry:
        """Return the running attempt's next entry for this request, with no answer yet. Call it once a request."""
        parts = {
            "the model": model,
            "the instructions": request.instructions,
            "the tools": request.tools,
            "the settings": request.settings,
            "the output format": request.output_format,
            **{f"message {number}": message for number, message in enumerate(request.messages, 1)},
        }
        digests = {name: digest(map_text(plain(part), self._masked), length=8) for name, part in parts.items()}
        case, repeat, numbered = self._next_key(digest(digests, length=24))
        return Entry(case=case, repeat=repeat, request=numbered, role=role, digests=digests)

    def _masked(self, text: str) -> str:
        for mask in self._masks:
            text = mask.sub("\0", text)
        return text

    def _next_key(self, request: str) -> tuple[str, int, str]:
        now = running.get()
        self._asked[now.case, now.repeat, request] += 1
        return now.case, now.repeat, f"{request}-{self._asked[now.case, now.repeat, request]}"

    def answer(self, wanted: Entry, format_1_digest: str = "") -> Any:
        """Return the recorded answer. Raises ReplayMiss, which says what has changed."""
        found = self._entries.get(wanted.key) or self._entries.get(self._next_key(format_1_digest))
        if found is None:
            raise ReplayMiss(
                f"{files.shown(self.path)} has no answer for this request: {self._why_missing(wanted)}. "
                "Record it again with --record."
            )
        if found.redacted:
            raise ReplayMiss("the recorded answer held a credential, which was taken out, so it cannot be replayed.")
        self._used.add(found.key)
        return found.answer

    def _why_missing(self, wanted: Entry) -> str:
        of_case = [entry for entry in self._entries.values() if entry.case == wanted.case]
        of_attempt = [entry for entry in of_case if entry.repeat == wanted.repeat]
        if not of_attempt:
            return f"repeat {wanted.repeat} was not recorded" if of_case else "this case was not recorded"
        if not any(entry.digests for entry in of_attempt):
            return "the prompt, tools, settings or model changed"
        unused = [entry.digests for entry in of_attempt if entry.role == wanted.role and entry.key not in self._used]
        if not unused:
            return f"the {wanted.role} is asked more often than was recorded"
        now = wanted.digests
        changed = min(([name for name in now | then if now.get(name) != then.get(name)] for then in unused), key=len)
        named = ", ".join(changed[:5]) + (f" and {len(changed) - 5} more" if changed[5:] else "")
        return f"{named} changed. List text that varies, such as the time, under `replay_masks`"

    def keep(self, entry: Entry, model: str, answer: Any) -> None:
        """Add an answer, without its credentials, to the file."""
        answer = plain(answer)
        entry.answer = scrubbed(answer)
        entry.redacted = entry.answer != answer
        can_append = bool(self._used) and self.models.get(entry.role) == model
        self.models[entry.role] = model
        self._entries[entry.key] = entry
        self._used.add(entry.key)
        with suppress(OSError, InputError):  # `save` tries again, and reports it
            if can_append:
                with self.path.open("r+b") as file:
                    file.seek(0, 2)
                    file.write(_line(entry).encode())
            else:
                self._write()

    def save(self, finished: bool) -> None:
        """Put the file in order. A finished run drops its cases' older answers; other cases always keep theirs."""
        if self.replaying or not self._used:
            return
        redone = {case for case, _, _ in self._used} if finished else set()
        self._entries = {key: each for key, each in self._entries.items() if key in self._used or key[0] not in redone}
        self._write()

    def _write(self) -> None:
        header = json.dumps({"format": FORMAT, "models": scrubbed(self.models)}) + "\n"
        files.write(self.path, header + "".join(_line(self._entries[key]) for key in sorted(self._entries)))


def _line(entry: Entry) -> str:
    return json.dumps(entry.model_dump(exclude_defaults=True)) + "\n"
