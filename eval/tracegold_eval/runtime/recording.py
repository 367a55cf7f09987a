"""Keeps a live run's model answers, so that the run can be replayed offline."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_ai.messages import ModelMessage, ModelMessagesTypeAdapter, ModelResponse
from pydantic_ai.models import ModelRequestParameters
from pydantic_ai.settings import ModelSettings

from tracegold.errors import InputError
from tracegold.util import files
from tracegold.util.text import without_secrets
from tracegold.util.values import decoded, digest, plain
from tracegold_eval.runtime.attempt import running

FORMAT = 1
_PART_KEYS = ("part_kind", "content", "tool_name", "args")
_NOT_OF_THE_PROMPT = {"extra_headers", "timeout"}


class ReplayMiss(Exception):
    """The recording has no answer for this request."""


class Recording:
    """One JSON line for each answer. A request is kept only as a digest, so no header or prompt is stored."""

    def __init__(self, path: Path, replaying: bool) -> None:
        self.path, self.replaying = path, replaying
        self.models: dict[str, str] = {}
        self._answers: dict[tuple[str, int, str], dict[str, Any]] = {}
        self._asked: Counter[tuple[str, int, str]] = Counter()
        self._rerun: set[str] = set()
        if replaying and not path.exists():
            raise InputError(f"{files.shown(path)}: there is no recording to replay. Make one with --record.")
        if path.exists():
            self._load()

    def _load(self) -> None:
        for number, line in enumerate(files.read_text(self.path).split("\n"), 1):
            try:
                entry = json.loads(line) if line.strip() else {}
                if entry.get("format", FORMAT) > FORMAT:
                    raise InputError(
                        f"{files.shown(self.path)}: this recording is in a newer format. Upgrade tracegold."
                    )
                if "format" in entry:
                    self.models = dict(entry["models"])
                elif entry:
                    self._answers[entry.pop("case"), entry.pop("repeat"), entry.pop("request")] = entry
                    _response(entry, "")
            except (ValueError, KeyError, TypeError, AttributeError, RecursionError, ValidationError):
                raise InputError(
                    f"{files.shown(self.path)}:{number}: this recording is damaged. Delete it and use --record."
                ) from None

    def key(
        self, model: str, messages: list[ModelMessage], settings: ModelSettings | None, tools: ModelRequestParameters
    ) -> tuple[str, int, str]:
        """Return the case, the repeat, and a digest of everything that the model is shown."""
        now = running.get()
        said = [
            (getattr(message, "instructions", None), [_stable_fields(part) for part in message.parts])
            for message in messages
        ]
        offered = [
            (tool.name, tool.description, tool.parameters_json_schema)
            for tool in (*tools.function_tools, *tools.output_tools)
        ]
        chosen = {key: value for key, value in (settings or {}).items() if key not in _NOT_OF_THE_PROMPT}
        shape = tools.output_object and (tools.output_object, tools.output_mode, tools.prompted_output_template)
        request = digest(model, plain([said, offered, shape, chosen]), length=24)
        self._asked[now.case, now.repeat, request] += 1
        return now.case, now.repeat, f"{request}-{self._asked[now.case, now.repeat, request]}"

    def answer(self, key: tuple[str, int, str], model: str) -> ModelResponse:
        if key not in self._answers:
            raise ReplayMiss(
                f"{files.shown(self.path)} has no answer for this request: the prompt, tools, model, case or "
                "number of repeats changed. Record it again with --record."
            )
        if self._answers[key].get("redacted"):
            raise ReplayMiss("the recorded answer held a credential, which was taken out, so it cannot be replayed.")
        return _response(self._answers[key], model)

    def keep(self, key: tuple[str, int, str], response: ModelResponse) -> None:
        if key[0] not in self._rerun:  # other cases keep their answers, so a filtered run loses none
            self._rerun.add(key[0])
            self._answers = {old: answer for old, answer in self._answers.items() if old[0] != key[0]}
        parts = ModelMessagesTypeAdapter.dump_python([response], mode="json")[0]["parts"]
        wanted = (*_PART_KEYS, "tool_call_id")
        text = json.dumps([{name: part[name] for name in wanted if name in part} for part in parts])
        clean = without_secrets(text)
        about = {"finish_reason": response.finish_reason, "redacted": clean != text}
        self._answers[key] = {"parts": json.loads(clean), **{name: value for name, value in about.items() if value}}

    def save(self) -> None:
        if self.replaying or not self._rerun:
            return
        entries = [
            {"case": case, "repeat": repeat, "request": request, **self._answers[case, repeat, request]}
            for case, repeat, request in sorted(self._answers)
        ]
        lines = (json.dumps(entry) + "\n" for entry in [{"format": FORMAT, "models": self.models}, *entries])
        files.write(self.path, without_secrets("".join(lines)))


def _stable_fields(part: Any) -> list[Any]:
    """Return a part without its ids and timestamps, which differ from run to run."""
    return [decoded(getattr(part, name, None)) for name in _PART_KEYS]


def _response(answer: dict[str, Any], model: str) -> ModelResponse:
    said = {"parts": answer["parts"], "finish_reason": answer.get("finish_reason")}
    (response,) = ModelMessagesTypeAdapter.validate_python([{"kind": "response", "model_name": model, **said}])
    assert isinstance(response, ModelResponse)
    return response
