"""Keeps a live run's model answers, so that the run can be replayed offline. It knows no framework's types."""

from __future__ import annotations

import json
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from filelock import FileLock
from pydantic import BaseModel, ConfigDict, Field

from tracegold.errors import InputError
from tracegold.util import files
from tracegold.util.secrets import scrubbed
from tracegold.util.values import digest, map_text, plain
from tracegold_eval.attempt import running

FORMAT = 2
_Key = tuple[str, int, str]
"""A case, its repeat and a request."""


class ReplayMiss(Exception):
    """The recording has no answer for this request."""


class Request(NamedTuple):
    """What a model is shown, as plain values without ids or timestamps. A replay that misses names the field."""

    instructions: Any
    messages: Sequence[Any]
    tools: Any = None
    settings: Any = None
    output_format: Any = None


class RecordedAnswer(BaseModel):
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
    passed: bool | None = None
    """Whether the attempt passed when it was recorded."""
    former_request: str = Field("", exclude=True)
    """What `request` would be in a recording by an earlier release."""

    @property
    def key(self) -> _Key:
        return self.case, self.repeat, self.request


class Recording:
    """One JSON line for each answer. A request is kept only as digests, so no header or prompt is stored.

    A new request's answer is appended as it arrives, so a killed run loses none. An answer that would replace an older
    one waits until its attempt has ended without an error, since half of each conversation would replay neither.
    Of two lines for a request, the later counts. Runs that record at once take turns at `lock`.
    """

    def __init__(self, path: Path, replaying: bool, lock: Path, masks: Sequence[str] = ()) -> None:
        self.path, self.replaying, self._lock = path, replaying, FileLock(lock)
        self._masks = [re.compile(mask) for mask in masks]
        self.models, self._entries = _read(path)
        self._asked: Counter[_Key] = Counter()
        self._replayed: set[_Key] = set()
        self._new: defaultdict[tuple[str, int], list[tuple[RecordedAnswer, str]]] = defaultdict(list)
        """Each attempt's answers in this run, with the model that gave each."""
        self._finished: set[tuple[str, int]] = set()
        self._has_written = False

    def entry_for(self, role: str, model: str, request: Request, former_digest: str = "") -> RecordedAnswer:
        """Return the running attempt's next entry for this request, with no answer yet. Call it once a request."""
        digests, now = self._digests(model, request), running.get()
        numbered, former = (self._numbered(each) for each in (digest(digests, length=24), former_digest))
        return RecordedAnswer(
            case=now.case, repeat=now.repeat, request=numbered, role=role, digests=digests, former_request=former
        )

    def digest_of(self, model: str, request: Request) -> str:
        return digest(self._digests(model, request), length=24)

    def _digests(self, model: str, request: Request) -> dict[str, str]:
        parts = {
            "the model": model,
            "the instructions": request.instructions,
            "the tools": request.tools,
            "the settings": request.settings,
            "the output format": request.output_format,
            **{f"message {number}": message for number, message in enumerate(request.messages, 1)},
        }
        return {name: digest(map_text(plain(part), self._masked), length=8) for name, part in parts.items()}

    def _masked(self, text: str) -> str:
        for mask in self._masks:
            text = mask.sub("\0", text)
        return text

    def _numbered(self, request: str) -> str:
        now = running.get()
        self._asked[now.case, now.repeat, request] += 1
        return f"{request}-{self._asked[now.case, now.repeat, request]}"

    def _recorded(self, wanted: RecordedAnswer) -> RecordedAnswer | None:
        return self._entries.get(wanted.key) or self._entries.get((wanted.case, wanted.repeat, wanted.former_request))

    def can_answer(self, wanted: RecordedAnswer) -> bool:
        return (found := self._recorded(wanted)) is not None and not found.redacted

    def answer(self, wanted: RecordedAnswer) -> Any:
        """Return the recorded answer. Raises ReplayMiss, which says what has changed."""
        if (found := self._recorded(wanted)) is None:
            raise ReplayMiss(
                f"{files.shown(self.path)} has no answer for this request: {self._why_missing(wanted)}. "
                "Record it again with --record."
            )
        if found.redacted:
            raise ReplayMiss("the recorded answer held a credential, which was taken out, so it cannot be replayed.")
        self._replayed.add(found.key)
        return found.answer

    def _why_missing(self, wanted: RecordedAnswer) -> str:
        of_case = [entry for entry in self._entries.values() if entry.case == wanted.case]
        of_attempt = [entry for entry in of_case if entry.repeat == wanted.repeat]
        if not of_attempt:
            return f"repeat {wanted.repeat} was not recorded" if of_case else "this case was not recorded"
        if not any(entry.digests for entry in of_attempt):
            return "the prompt, tools, settings or model changed"
        unused = [each.digests for each in of_attempt if each.role == wanted.role and each.key not in self._replayed]
        if not unused:
            return f"the {wanted.role} is asked more often than was recorded"
        now = wanted.digests
        changed = min(([name for name in now | then if now.get(name) != then.get(name)] for then in unused), key=len)
        named = ", ".join(changed[:5]) + (f" and {len(changed) - 5} more" if changed[5:] else "")
        return f"{named} changed. List text that varies, such as the time, under `replay_masks`"

    def keep(self, entry: RecordedAnswer, model: str, answer: Any) -> None:
        """Add an answer, without its credentials."""
        answer = plain(answer)
        entry.answer = scrubbed(answer)
        entry.redacted = entry.answer != answer
        self._new[entry.case, entry.repeat].append((entry, model))
        if not self._recorded(entry):
            self._append([entry])

    def finish(self, case: str, repeat: int, passed: bool) -> None:
        """Let the answers of an attempt that had no error take the place of its older ones."""
        self._finished.add((case, repeat))
        for entry, _ in self._new.get((case, repeat), ()):
            entry.passed = passed
        if held_back := [entry for entry, _ in self._new.get((case, repeat), ()) if self._recorded(entry)]:
            self._append(held_back)

    def _append(self, entries: Sequence[RecordedAnswer]) -> None:
        with suppress(OSError, InputError), self._lock:  # the last `save` tries again, and reports it
            if self._has_written:
                with self.path.open("r+b") as file:
                    file.seek(-1, 2)
                    if file.read() == b"\n":  # or else a run was killed in the middle of a line
                        file.write("".join(map(_line, entries)).encode())
                        return
            self.save()

    def save(self) -> None:
        """Merge this run's answers with what the file holds now, and put it in order."""
        if not self._new:
            return
        with self._lock:
            models, entries = _read(self.path)
            new = [each for answers in list(self._new.values()) for each in answers]
            done = [(entry, model) for entry, model in new if (entry.case, entry.repeat) in self._finished]
            redone = {(entry.case, entry.repeat, role) for entry, _ in done for role in (entry.role, "")}
            entries = {key: each for key, each in entries.items() if (each.case, each.repeat, each.role) not in redone}
            entries = {entry.key: entry for entry, _ in new if not self._recorded(entry)} | entries
            entries |= {entry.key: entry for entry, _ in done}
            models = {entry.role: model for entry, model in new} | models | {entry.role: model for entry, model in done}
            files.write(self.path, _text(models, entries))
            self._has_written = True


def recorded_verdicts(text: str, path: Path) -> dict[str, bool]:
    """Return whether each case passed every time when it was recorded, where a recording's text tells."""
    entries = [entry for entry in _parse(text, path)[1].values() if entry.passed is not None]
    failed = {entry.case for entry in entries if not entry.passed}
    return {entry.case: entry.case not in failed for entry in entries}


def merged_recording(path: Path, base: str, other: str, preferred: str) -> str:
    """Return a recording with both sides' changes. An attempt that both recorded again keeps the answers of both.

    One request has one answer, so there the preferred side wins. Its later requests are all kept, so it still replays.
    """
    (old_models, old), *sides = (_parse(text, path) for text in (base, other, preferred))
    models, kept, redone = dict(old_models), dict[_Key, RecordedAnswer](), set[tuple[str, int]]()
    for named, entries in sides:
        changed = {key[:2] for key in old | entries if old.get(key) != entries.get(key)}
        kept |= {key: entry for key, entry in entries.items() if key[:2] in changed}
        models |= named.items() - old_models.items()
        redone |= changed
    return _text(models, kept | {key: entry for key, entry in old.items() if key[:2] not in redone})


def _text(models: dict[str, str], entries: dict[_Key, RecordedAnswer]) -> str:
    header = json.dumps({"format": FORMAT, "models": scrubbed(models)}) + "\n"
    return header + "".join(_line(entries[key]) for key in sorted(entries))


def _read(path: Path) -> tuple[dict[str, str], dict[_Key, RecordedAnswer]]:
    return _parse(files.read_text(path) if path.exists() else "", path)


def _parse(text: str, path: Path) -> tuple[dict[str, str], dict[_Key, RecordedAnswer]]:
    """Return the model of each role, and the answers."""
    lines, version = text.split("\n"), 1
    models: dict[str, str] = {}
    entries: dict[_Key, RecordedAnswer] = {}
    for number, line in enumerate(lines, 1):
        try:
            data = json.loads(line) if line.strip() else {}
            if (version := data.get("format", version)) > FORMAT:
                raise InputError("this recording is in a newer format. Upgrade tracegold.", files.shown(path))
            if "format" in data:
                models = dict(data["models"])
            elif data:
                if version == 1:
                    data["answer"] = {"parts": data["parts"], "finish_reason": data.get("finish_reason")}
                entry = RecordedAnswer.model_validate(data)
                entries[entry.key] = entry
        except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
            if version == 1 or number < len(lines):  # a kill may cut the last line short
                advice = "Run `tracegold cases resolve`" if line.startswith("<<<<<<<") else "Delete it and use --record"
                raise InputError(f"this recording is damaged. {advice}.", files.shown(path), number) from None
    return models, entries


def _line(entry: RecordedAnswer) -> str:
    return json.dumps(entry.model_dump(exclude_defaults=True)) + "\n"
