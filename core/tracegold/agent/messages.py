"""One reader for chat messages: OpenAI, Anthropic, Gemini, LangChain, pydantic-ai, OpenTelemetry's and the like.

The formats differ in their words more than in their shape. A message has a speaker and parts; a part is
text, a tool call or a tool's result. So there is one set of rules, and a table of the words.
"""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, Literal

from tracegold.agent import speakers
from tracegold.agent.results import is_marked_failed, read_result
from tracegold.util.values import decoded, first, plain

Role = Literal["system", "user", "assistant", "tool"]

_ROLES: dict[str, Role] = {
    **dict.fromkeys(("system", "developer", "systemprompt", "instructions"), "system"),
    **dict.fromkeys(("user", "human", "customer", "userprompt", "request"), "user"),
    **dict.fromkeys(("assistant", "ai", "model", "bot", "chatbot", "agent", "gpt", "response"), "assistant"),
    **dict.fromkeys(
        ("tool", "function", "toolresult", "toolresponse", "functionresponse", "observation", "ipython"), "tool"
    ),
}
_CALL_TYPE = re.compile(r"(tool|function|mcp)use$|call$|^function$")
_RESULT_TYPE = re.compile(r"(tool|function|call)(result|return|response|output)$|^retryprompt$")
_NAME_IN_TYPE = re.compile(
    r"tool-(?!call$|invocation$)(.+)|(?!.*(?:tool|function|mcp)_call)(\w+)_call"
)  # web_search_call
_NOT_SPOKEN = {"thinking", "reasoning", "redactedthinking", "systemprompt", "instruction"}
_MEDIA = re.compile("image|audio|video|blob|binary|media|file|document|^uri$")
_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData", "image", "image_url")
_MEDIA_IN_TEXT = re.compile(r"@@@langfuseMedia:[^@]*@@@|data:(?:image|audio|video)/[\w.+-]+;base64,[\w+/=]+")
_CALL_KEYS = ("functionCall", "function_call", "toolUse", "tool_call", "toolCall", "toolInvocation")
_RESULT_KEYS = ("functionResponse", "function_response", "toolResult")
_CALL_LISTS = ("tool_calls", "toolCalls", "invalid_tool_calls", "toolInvocations")
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_NAME_KEYS = ("tool_name", "toolName", "function_name", "name", "tool")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", "tool_input", "action")
_LIST_KEYS = (
    "messages",
    "contents",
    "history",
    "conversations",
    "chat_history",
    "all_messages",
    "choices",
    "candidates",
)
_TIME_KEYS = ("timestamp", "created_at", "createdAt", "create_time")


@dataclass(slots=True)
class Call:
    name: str
    arguments: Any = field(default_factory=dict)
    """A mapping, or the raw text where that was not valid JSON."""
    id: str | None = None


@dataclass(slots=True)
class Result:
    content: Any
    id: str | None = None
    name: str | None = None
    error: bool = False
    denied: bool = False


@dataclass(slots=True)
class Message:
    role: Role
    text: str = ""
    calls: list[Call] = field(default_factory=list)
    results: list[Result] = field(default_factory=list)
    lost_call: bool = False
    """The message says that it called a tool, and the call is not there."""
    time: Any = None
    """When it was said, as the log spells it."""


def read_messages(value: Any) -> list[Message]:
    """Return the messages in a list of them, a single one, or a request or response that wraps them. Empty if none."""
    messages = _read(plain(decoded(value)), 0)
    read_observations(messages)
    return messages


def read_observations(messages: Iterable[Message]) -> None:
    """Read a call that is written in words, and the user message after it that is really the tool's output."""
    for before, message in itertools.pairwise(messages):
        outputs = before.role == "assistant" and message.role == "user" and speakers.observations_in(message.text)
        if outputs and not before.calls:
            before.calls = list(filter(None, map(read_call, speakers.written_calls(before.text))))
            before.text = "" if before.calls else before.text
        if outputs and before.calls:
            message.role, message.text = "tool", ""
            message.results += [_result({"content": output}) for output in outputs]


def role_named(word: Any) -> Role | None:
    """Return the role that a word such as `human`, `bot` or `AIMessage` stands for."""
    return _ROLES.get(_word(word).removesuffix("chunk").removesuffix("message"))


def _read(value: Any, depth: int) -> list[Message]:
    value = decoded(value)
    if depth > 6:
        return []
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and (role := _ROLES.get(value[0])):
            return [Message(role, text_of(value[1]))]
        return [message for item in value for message in _read(item, depth + 1)]
    if not isinstance(value, dict):
        return []
    if (message := _message(value)) is not None:
        return [message]
    for key in _LIST_KEYS:
        listed = decoded(value.get(key))
        if key == "contents" and isinstance(listed, list):  # Gemini lets a request leave its role out
            listed = [
                {"role": "user", **each} if isinstance(each, dict) and "parts" in each else each for each in listed
            ]
        if found := _read(listed, depth + 1):
            return found
    return []


def _word(value: Any) -> str:
    return _letters(value[:100]) if isinstance(value, str) else ""


@lru_cache(maxsize=1024)
def _letters(word: str) -> str:
    return re.sub(r"[^a-z]", "", word.lower())


def _role(raw: dict[str, Any]) -> Role | None:
    for key in ("role", "from", "speaker", "sender", "kind", "type"):
        if key in raw and (role := role_named(raw[key])):
            return role
    path = raw.get("id")  # LangChain's serialised constructor ends with the name of its class
    return role_named(path[-1]) if isinstance(path, list) and path else None


def _with_calls_listed(raw: dict[str, Any]) -> dict[str, Any]:
    """ShareGPT writes a call as a message of its own, or between tags in the model's words."""
    speaker, said = _word(first(raw, "from", "role")), first(raw, "value", "content")
    if speaker in ("functioncall", "toolcall"):
        return {"role": "assistant", "tool_calls": said or [raw]}
    if "from" in raw and _ROLES.get(speaker) == "assistant" and "</tool_call>" in str(said):
        calls = speakers.TAGGED_CALL.findall(str(said))
        words = speakers.TAGGED_CALL.sub("", str(said)).strip()
        return {"role": "assistant", "content": words, "tool_calls": calls}
    return raw


def _message(raw: dict[str, Any]) -> Message | None:
    raw = _with_calls_listed(raw)
    role = _role(raw)
    for keys in (("kwargs", "data", "message", "content"), ("kwargs",)):  # envelopes around the message proper
        for key in keys:
            inner = raw.get(key)
            if isinstance(inner, dict) and (_role(inner) or (role and key in ("kwargs", "data"))):
                raw, role = {**raw, key: None, **inner}, _role(inner) or role
                break
    body = _parts(first(raw, "parts", "content", "contents", "blocks", "text", "value", "message"))
    if role is None or (role == "tool" and body is None):
        loose = Message("assistant")  # a bare call or result, as in OpenAI's Responses API
        if _word(raw.get("type")) not in ("function", "") or "toolCallId" in raw:
            _add_part(loose, raw)
        if loose.calls or loose.results:
            loose.role = "assistant" if loose.calls else "tool"
            return loose
        if role is None or not raw.get("role"):
            return None
    if speakers.is_bookkeeping(raw):
        return Message("system")
    if role == "user" and raw.get("message_type") == "observation" and isinstance(body, str):  # SWE-agent
        body = body if speakers.observations_in(body) else f"Observation: {body}"
    if body is None and not any(raw.get(key) for key in ("role", *_CALL_LISTS)):
        return None
    timed = [raw, *(part for part in (body if isinstance(body, list) else ()) if isinstance(part, dict))]
    message = Message(role, time=next(filter(None, (first(each, *_TIME_KEYS) for each in timed)), None))
    if role != "tool" or _holds_results(body):
        for part in body if isinstance(body, list) else [body]:
            _add_part(message, part)
    else:
        message.results.append(_result(raw))
    _add_listed_calls(message, raw)
    if message.role == "user":
        said, message.text = message.text, speakers.typed_by_user(message.text)
        if not message.text and (message.results or said):
            message.role = "tool" if message.results else "system"
    return message


def _parts(body: Any) -> Any:
    """Decode a message's parts where a table stored them as JSON. Text that only happens to be JSON stays text."""
    parts = None if isinstance(body, str) and body.startswith("{") else decoded(body)  # parts are always a list
    return body if spoken_in(parts) is None else parts


def _is_part(part: dict[str, Any]) -> bool:
    is_typed_text = _part_type(part).endswith("text") and bool(part.keys() & {"text", "content", "value"})
    is_text = part.keys() == {"text"} or is_typed_text
    is_unspoken = _part_type(part) in _NOT_SPOKEN or _is_media(part)
    return is_text or is_unspoken or _is_call(part) or _as_result(part) is not None


def _is_media(part: dict[str, Any]) -> bool:
    kind = _part_type(part) or _word(part.get("kind"))
    return bool(_MEDIA.search(kind)) if kind else "text" not in part and first(part, *_MEDIA_KEYS) is not None


def spoken_in(parts: Any) -> str | None:
    """Return the words among a message's parts, or None if the value is no list of parts."""
    is_parts = isinstance(parts, list) and parts and all(isinstance(part, dict) and _is_part(part) for part in parts)
    return text_of(parts) if is_parts else None


def _is_call(part: dict[str, Any]) -> bool:
    return first(part, *_CALL_KEYS) is not None or bool(_CALL_TYPE.search(_part_type(part))) or "toolCallId" in part


def _add_call(message: Message, raw: Any) -> None:
    """Add a call to the message, and its result too in the formats that keep the result on the call."""
    call = read_call(raw)
    if call is None:
        message.lost_call = True
        return
    message.calls.append(call)
    if isinstance(raw, dict) and "state" in raw and first(raw, "output", "result", "errorText") is not None:
        message.results.append(replace(_result(raw), id=call.id, name=call.name))


def _holds_results(body: Any) -> bool:
    return isinstance(body, list) and any(isinstance(part, dict) and _as_result(part) is not None for part in body)


def _add_listed_calls(message: Message, raw: dict[str, Any]) -> None:
    vendor = first(raw, "additional_kwargs") or {}
    for holder in (raw, vendor if isinstance(vendor, dict) else {}):
        if message.calls and holder is not raw:
            break
        in_parts = [(call.id, call.name) for call in message.calls if call.id]  # LangChain lists those again
        for value in (decoded(holder.get(key)) for key in (*_CALL_LISTS, "function_call") if key in holder):
            is_empty = not value or (isinstance(value, str) and _word(value) in ("", "null", "none", "nan", "n"))
            for item in [] if is_empty else value if isinstance(value, list) else [value]:
                call = read_call(item) if in_parts else None
                if call is None or (call.id, call.name) not in in_parts:
                    _add_call(message, item)
    details = raw.get("response_metadata")
    finish = first({**(details if isinstance(details, dict) else {}), **raw}, "finish_reason", "stop_reason")
    if not message.calls and _word(finish) in ("tooluse", "toolcall", "toolcalls", "functioncall"):
        message.lost_call = True


def _part_type(part: dict[str, Any]) -> str:
    return _word(first(part, "part_kind", "type"))


def _as_result(part: dict[str, Any]) -> Result | None:
    inner = first(part, *_RESULT_KEYS)
    if isinstance(inner, dict):
        return _result(inner)
    return _result(part) if _RESULT_TYPE.search(_part_type(part)) else None


def _add_part(message: Message, part: Any) -> None:
    text = part
    if isinstance(part, dict):
        kind = _part_type(part)
        if (result := _as_result(part)) is not None:
            if result.id or result.name or kind != "retryprompt":
                message.results.append(result)
            return
        if _is_call(part):
            _add_call(message, first(part, *_CALL_KEYS) or part)
            return
        if kind in _NOT_SPOKEN or part.get("thought") or speakers.is_bookkeeping(part):
            return
        text = part.get("transcript") if _is_media(part) else first(part, "text", "content", "value", "refusal")
    spoken = text_of(text)
    if spoken:
        message.text = f"{message.text}\n{spoken}" if message.text else spoken


def text_of(value: Any) -> str:
    """Return the words in a message's content, which may be text or a list of text blocks."""
    if isinstance(value, list):
        return "\n".join(filter(None, map(text_of, value)))
    if isinstance(value, dict):
        return text_of(value.get("transcript") if _is_media(value) else first(value, "text", "content", "value"))
    text = "" if value is None else str(value)
    return _MEDIA_IN_TEXT.sub("", text).strip() if "@@@" in text or ";base64," in text else text


def read_call(raw: Any) -> Call | None:
    """Return a tool call in any vendor's words, or None if it has no name."""
    raw = decoded(raw)
    if not isinstance(raw, dict):
        return None
    merged = raw
    for keys in (("value",) if first(raw, *_NAME_KEYS) is None else (), _CALL_KEYS, ("function",)):
        merged = {**merged, **inner} if isinstance(inner := decoded(first(merged, *keys)), dict) else merged
    typed = _NAME_IN_TYPE.fullmatch(str(merged.get("type")))
    name = first(merged, *_NAME_KEYS, "function") or (typed and (typed[1] or typed[2]))
    if not isinstance(name, str) or not name:
        return None
    arguments, identity = decoded(first(merged, *_ARGUMENT_KEYS)), first(merged, *_ID_KEYS)
    return Call(name, {} if arguments in (None, "") else arguments, None if identity is None else str(identity))


def _result(raw: dict[str, Any]) -> Result:
    is_retry = _part_type(raw) == "retryprompt" or raw.get("outcome") == "retried"
    raised = (is_retry or is_marked_failed(raw)) and (first(raw, "error", "errorText") or True)
    content, failed = read_result(first(raw, "content", "result", "response", "output", "value"), raised)
    identity, name = first(raw, *_ID_KEYS), first(raw, *_NAME_KEYS)
    return Result(
        content,
        id=None if identity is None else str(identity),
        name=name if isinstance(name, str) else None,
        error=failed,
        denied=raw.get("outcome") == "denied",
    )
