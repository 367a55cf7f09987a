"""Tells a person's words from what a harness sends in the user's name: its own notes, and the output of tools."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from tracegold.util.values import decoded

# The marks and tags of Claude Code, Codex, Cline, OpenCode and pydantic-ai. Others stay, since people use tags too.
BOOKKEEPING_FLAGS = (
    *("isMeta", "isCompactSummary", "isApiErrorMessage", "isSynthetic", "synthetic"),
    *("isSidechain", "parent_tool_use_id"),
)
_HARNESS_NOTE = re.compile(
    r"^[ \t]*(?:<(system[-_]reminder|(?:local-)?command-\w+|bash-\w+|ide_\w+|task-notification|user-prompt-submit-hook"
    r"|environment_(?:context|details)|user_instructions|turn_aborted|pyai:\w+)>.*?(?:</\1>|\Z)[ \t]*)+"
    r"|\A[^\n]*:\n<pyai:(?:retry_feedback|validation_errors)>.*"
    r"|^\[Request interrupted by user[^\]\n]*\]",
    re.DOTALL | re.MULTILINE,
)
_SLASH_COMMAND = re.compile(r"<command-(?:name|args)>([^<]*)")
_OBSERVATION = re.compile(
    r"\s*(?:<(tool_response|tool_result|tool_output|observation|function_results)>"
    r"|observation:|(?=<returncode>|exit ?code:))",
    re.IGNORECASE,
)
TAGGED_CALL = re.compile(r"<tool_call>(.*?)(?:</tool_call>|\Z)", re.DOTALL)
_ACTION = re.compile(r"^Action: *([\w.-]+)\s+Action Input:(.*)", re.DOTALL | re.MULTILINE)
_CODE_BLOCK = re.compile(r"^```(\w*)\n(.*?)(?:^```|\Z)", re.DOTALL | re.MULTILINE)


def is_bookkeeping(line: Mapping[str, Any]) -> bool:
    """Return whether a message or part is marked as the harness's own, or as a sub-agent's side conversation."""
    if line.get("part_kind") not in (None, "user-prompt", "text", "speech"):  # pydantic-ai's other parts are its own
        return True
    return any(flag not in ("false", "False", "f", "0") for flag in filter(None, map(line.get, BOOKKEEPING_FLAGS)))


def typed_by_user(text: str) -> str:
    """Return a user message without the notes that a harness added. Empty if it was nothing else."""
    if "<" not in text and not text.startswith("["):
        return text
    if text.startswith("<command-message>"):  # a command that the agent answers; the harness's own open with the name
        return " ".join(_SLASH_COMMAND.findall(text)).strip()
    typed, notes = _HARNESS_NOTE.subn("", text)
    return typed.strip() if notes else text


def observations_in(text: str) -> list[str]:
    """Return the tools' outputs, if a user message is laid out as those."""
    opening = _OBSERVATION.match(text)
    if opening is None:
        return []
    if tag := opening[1]:
        return [each.partition(f"</{tag}>")[0].strip() for each in text.split(f"<{tag}>")[1:]]
    return [text[opening.end() :].strip()]


def written_calls(text: str) -> list[Any]:
    """Return the calls that a model wrote out in its words: between tags, as ReAct's action, or as code to run."""
    if tagged := TAGGED_CALL.findall(text):
        return tagged
    if action := _ACTION.search(text):
        return [{"name": action[1], "arguments": action[2].strip()}]
    for language, code in _CODE_BLOCK.findall(text)[-1:]:
        is_json = isinstance(call := decoded(code), dict)
        return [call if is_json else {"name": language or "bash", "arguments": {"command": code.strip()}}]
    return []
