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

from tracegold.agent import chunks, speakers
from tracegold.agent.results import is_marked_failed, read_result
from tracegold.util.values import as_text, decoded, first, plain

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
_NAME_IN_TYPE = re.compile(r"tool-(?!call$|invocation$)(.+)|(?!.*(?:tool|function|mcp)_call)(\w+)_call")
"""Where a call's type is its name, as in `tool-forecast` or `web_search_call`."""
_SYSTEM_PARTS = ("systemprompt", "instruction")
_NOT_SPOKEN = {"thinking", "reasoning", "redactedthinking", *_SYSTEM_PARTS}
_THOUGHTS = re.compile(r"\A\s*<(think|thinking)>.*?</\1>\s*", re.DOTALL)
_MEDIA = re.compile("image|audio|video|blob|binary|media|file|document|^uri$")
_MEDIA_KEYS = ("inline_data", "inlineData", "file_data", "fileData", "image", "image_url")
_MEDIA_IN_TEXT = re.compile(r"@@@langfuseMedia:[^@]*@@@|data:(?:image|audio|video)/[\w.+-]+;base64,[\w+/=]+")
_CALL_KEYS = ("functionCall", "function_call", "toolUse", "tool_call", "toolCall", "toolInvocation")
_RESULT_KEYS = """functionResponse function_response toolResult tool_call_result codeExecutionResult
    code_execution_result""".split()
_CALL_LISTS = ("tool_calls", "toolCalls", "invalid_tool_calls", "toolInvocations", "function_call")
_ID_KEYS = ("tool_call_id", "tool_use_id", "call_id", "toolCallId", "toolUseId", "id")
_NAME_KEYS = ("tool_name", "toolName", "function_name", "name", "tool")
TOOL_ARGUMENTS = ("tool_input", "tool_args", "tool_arguments", "tool_kwargs")
TOOL_RESULTS = ("tool_result", "tool_output", "tool_response")
_ARGUMENT_KEYS = ("arguments", "args", "input", "parameters", "params", *TOOL_ARGUMENTS, "action", "operation")
_OUTPUT_KEYS = ("result", "response", "output", *TOOL_RESULTS, "observation", "return")
_BODY_KEYS = ("parts", "content", "contents", "blocks", "text", "value", "message", "refusal", "tool_results")
_LIST_KEYS = "messages contents history conversations chat_history all_messages choices candidates".split()
OUTPUT_TOOL = "final_result"
"""How pydantic-ai returns a structured answer. Nothing is run."""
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
    is_on_call: bool = False
    """The log keeps it in the call's own record."""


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
    run: Any = None
    """Which of pydantic-ai's runs it is from. Within a run, the words beside a result are the tool's."""


def read_messages(value: Any) -> list[Message]:
    """Return the messages in a list of them, a single one, or a request or response that wraps them. Empty if none."""
    messages = _read(plain(decoded(value)), 0)
    pair_outputs(messages)
    return messages


def pair_outputs(messages: Iterable[Message]) -> None:
    """Give each call one result, though the log repeats it, or writes the call in words and its output as a user's."""
    for before, message in itertools.pairwise(messages):
        if before.results and message.role == "tool":
            before.results = [result for result in before.results if not result.is_on_call]
        goes_on = message.run and message.run == before.run and message.results and message.role == "user"
        if goes_on and not any(str(result.name).startswith(OUTPUT_TOOL) for result in message.results):
            message.role, message.text = "tool", ""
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
    if depth > 6:
        return []
    value = value if type(value) is dict else decoded(value)
    if isinstance(value, list):
        if len(value) == 2 and isinstance(value[0], str) and (role := _ROLES.get(value[0])):
            return [Message(role, text_of(value[1]))]
        return [message for item in chunks.joined(value) or value for message in _read(item, depth + 1)]
    if not isinstance(value, dict):
        return []
    if (message := _message(value)) is not None:
        return [*_system_prompts(value), message] if message.role != "assistant" and "parts" in value else [message]
    for key in _LIST_KEYS:
        listed = decoded(value.get(key))
        if key == "contents" and isinstance(listed, list):  # Gemini lets a request leave its role out
            listed = [
                {"role": "user", **each} if isinstance(each, dict) and "parts" in each else each for each in listed
            ]
        if found := _read(listed, depth + 1):
            return found
    return []


def _system_prompts(raw: dict[str, Any]) -> list[Message]:
    """pydantic-ai keeps the system prompt inside the user's message."""
    parts = raw["parts"] if isinstance(raw["parts"], list) else []
    given = [part.get("content") for part in parts if isinstance(part, dict) and _part_type(part) in _SYSTEM_PARTS]
    return [Message("system", text_of(each)) for each in (*given, raw.get("instructions")) if each]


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
    said = raw.get("content")
    if len(raw) == 2 and type(said) is str and said[:1].isalnum() and raw.get("role") in ("user", "assistant"):
        return _as_spoken(Message(raw["role"], text_of(said)))  # most messages, in a fifth of the time
    raw = _with_calls_listed(raw)
    role = _role(raw)
    for keys in (("kwargs", "data", "message", "content"), ("kwargs",)):  # envelopes around the message proper
        for key in keys:
            inner = raw.get(key)
            is_result = role == "tool" and key == "content"  # a tool may return a record with a `role` or a `type`
            if type(inner) is dict and not is_result and (_role(inner) or (role and key in ("kwargs", "data"))):
                raw, role = {**raw, key: None, **inner}, _role(inner) or role
                break
    body = _parts(first(raw, *_BODY_KEYS))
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
    if body is None and not any(map(raw.get, ("role", *_CALL_LISTS))):
        return None
    parts = [part for part in body if isinstance(part, dict)] if isinstance(body, list) else []
    if role == "tool" and not any(map(_as_result, parts)):
        return Message(role, results=[_result(raw)])
    message = Message(role, time=first(raw, *_TIME_KEYS), run="kind" in raw and (raw.get("run_id") or True))
    for part in parts:
        message.time = message.time or first(part, *_TIME_KEYS)
    for part in body if isinstance(body, list) else [body]:
        _add_part(message, part)
    if role == "assistant" and isinstance(body, dict) and body and not (message.text or _is_part(body)):
        message.text = as_text(body)  # a structured answer
    _add_listed_calls(message, raw)
    return _as_spoken(message, is_the_harness=bool(parts) and all(map(speakers.is_bookkeeping, parts)))


def _as_spoken(message: Message, is_the_harness: bool = False) -> Message:
    """Leave out a model's thoughts and a harness's notes. A message with nothing else in it is not the user's."""
    said = message.text
    if message.role == "assistant":
        message.text = _THOUGHTS.sub("", said) if "</think" in said else said
    elif message.role == "user":
        message.text = speakers.typed_by_user(said)
        if not message.text and (message.results or said or is_the_harness):
            message.role = "tool" if message.results else "system"
    return message


def _parts(body: Any) -> Any:
    """Decode a message's parts where a table stored them as JSON. Text that only happens to be JSON stays text."""
    parts = decoded(body) if isinstance(body, str) and body.lstrip().startswith(("[", '"')) else None
    return parts if parts and _are_parts(parts) else body


def _are_parts(parts: Any) -> bool:
    return isinstance(parts, list) and bool(parts) and all(isinstance(part, dict) and _is_part(part) for part in parts)


def _is_part(part: dict[str, Any]) -> bool:
    kind = _part_type(part)
    is_text = part.keys() == {"text"} or (kind.endswith("text") and bool(part.keys() & {"text", "content", "value"}))
    is_unspoken = kind in _NOT_SPOKEN or "part_kind" in part or _is_media(part)
    return is_text or is_unspoken or _is_call(part) or _as_result(part) is not None


def _is_media(part: dict[str, Any]) -> bool:
    kind = _part_type(part) or _word(part.get("kind"))
    return bool(_MEDIA.search(kind)) if kind else "text" not in part and first(part, *_MEDIA_KEYS) is not None


def spoken_in(parts: Any) -> str | None:
    """Return the words among a message's parts, or None if the value is no list of parts."""
    return text_of(parts) if _are_parts(parts) else None


def _is_call(part: dict[str, Any]) -> bool:
    return first(part, *_CALL_KEYS) is not None or bool(_CALL_TYPE.search(_part_type(part))) or "toolCallId" in part


def _add_call(message: Message, raw: Any) -> None:
    raw = decoded(raw)
    if call := read_call(raw):
        message.calls.append(call)
        if result := result_on(raw):
            message.results.append(replace(result, id=call.id, name=call.name, is_on_call=True))
    else:
        message.lost_call = True


def result_on(call: dict[str, Any]) -> Result | None:
    """Return the outcome that a call's own record holds, as a provider's tools, Vercel's and many apps' do."""
    if call.keys() <= {"id", "type", "function"}:
        return None
    result = _result({**call, "content": first(call, *_OUTPUT_KEYS, "results", "content"), "value": None})
    return result if result.content is not None or result.error or result.denied else None


def _add_listed_calls(message: Message, raw: dict[str, Any]) -> None:
    in_parts = [(call.id, call.name) for call in message.calls if call.id]  # LangChain lists those again
    for item in _listed_calls(raw) or ([] if message.calls else _listed_calls(raw.get("additional_kwargs"))):
        call = read_call(item) if in_parts else None
        if call is None or (call.id, call.name) not in in_parts:
            _add_call(message, item)
    for holder in () if message.calls else (raw, raw.get("response_metadata")):
        finish = first(holder, "finish_reason", "stop_reason") if isinstance(holder, dict) else None
        message.lost_call |= _word(finish) in ("tooluse", "toolcall", "toolcalls", "functioncall")


def _listed_calls(holder: Any) -> list[Any]:
    calls = []
    for value in filter(None, map(holder.get, _CALL_LISTS)) if isinstance(holder, dict) else ():
        value = decoded(value)
        if value and not (isinstance(value, str) and _word(value) in ("", "null", "none", "nan", "n")):
            calls += value if isinstance(value, list) else [value]
    return calls


def _part_type(part: dict[str, Any]) -> str:
    return _word(first(part, "part_kind", "type", "block_type"))


def _as_result(part: dict[str, Any]) -> Result | None:
    if isinstance(outputs := part.get("outputs"), list) and isinstance(part.get("call"), dict):  # Cohere's
        return _result({"name": part["call"].get("name"), "content": outputs[0] if len(outputs) == 1 else outputs})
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
        if isinstance(code := first(part, "executableCode", "executable_code"), dict):  # Gemini's
            message.calls.append(Call("code_execution", {"code": code.get("code")}))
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
    for keys in (("value",) if first(raw, *_NAME_KEYS) is None else (), _CALL_KEYS, ("function",)):
        if (inner := first(raw, *keys)) and isinstance(inner := decoded(inner), dict):
            raw = raw | inner
    name = first(raw, *_NAME_KEYS, "function")
    if not name and (typed := _NAME_IN_TYPE.fullmatch(str(raw.get("type")))):
        name = typed[1] or typed[2]
    if not isinstance(name, str) or not name:
        return None
    arguments, identity = decoded(first(raw, *_ARGUMENT_KEYS)), first(raw, *_ID_KEYS)
    return Call(name, {} if arguments in (None, "") else arguments, None if identity is None else str(identity))


def _result(raw: dict[str, Any]) -> Result:
    is_stopped = raw.get("part_kind") == "retry-prompt" or raw.get("outcome") in ("retried", "interrupted")
    raised = (is_stopped or is_marked_failed(raw)) and (first(raw, "error", "errorText", "exception") or True)
    output = first(raw, "content", *_OUTPUT_KEYS, "value", "blocks")
    content, failed = read_result(output, raised)
    outcomes = (raw.get("outcome"), raw.get("state"), output.get("type") if isinstance(output, dict) else None)
    denied = any(word in outcomes for word in ("denied", "skipped", "output-denied", "execution-denied"))
    identity, name = first(raw, *_ID_KEYS), first(raw, *_NAME_KEYS)
    return Result(
        content, None if identity is None else str(identity), name if isinstance(name, str) else None, failed, denied
    )
