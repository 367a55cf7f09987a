"""What a tool returned, and whether the call failed. Every reader of logs decides this here, and so does `run`."""

from __future__ import annotations

import ast
import re
import warnings
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from tracegold.agent.wording import stem, writes_by_name
from tracegold.util.values import decoded, first

# Keys are compared without their case and punctuation, so `isError` and `is_error` are one.
_SUCCESS_FLAGS = ("success", "ok", "succeeded", "successful", "issuccess")
_FAILURE_FLAGS = ("iserror", "haserror", "toolcallerror")
_ERRORS = ("error", "errors", "errormessage", "errortext", "errmsg", "exception")
_STATUSES = ("status", "responsestatus", "resultstatus", "toolstatus", "state", "outcome", "result", "type")
_HTTP_STATUSES = ("status", "statuscode", "httpstatus")
_EXIT_CODES = ("exitcode", "returncode", "exitstatus")
_PAYLOADS = ("output", "result", "response", "value", "data", "metadata", "outcome")
_EXPLANATIONS = ("message", "msg", "reason", "detail", "details", "description", "stderr", "errorcode", "errortype")
_MARKS = frozenset((*_SUCCESS_FLAGS, *_FAILURE_FLAGS, *_ERRORS, *_STATUSES, *_EXIT_CODES))
_ABOUT_THE_CALL = _MARKS.union(
    _HTTP_STATUSES, _PAYLOADS, _EXPLANATIONS, "code content body headers stdout traceback hint retryable".split()
) | {"tool", "timestamp", "requestid"}
_ERROR_WORDS = ("error", "errored", "exception", "errortext", "errorjson", "outputerror")
_FAILED_WORDS = (*_ERROR_WORDS, *"failed failure fail timeout timedout outcomefailed outcomedeadlineexceeded".split())
_NO_ERROR = ("", "0", "none", "null", "nil", "false", "f", "no", "na", "ok", "success", "noerror", "noerrors")
_FLAGS = dict.fromkeys(("true", "t", "yes", "1"), True) | dict.fromkeys(("false", "f", "no", "0"), False)
_MCP_KEYS = frozenset({"content", "iserror", "structuredcontent", "meta", "type", "resulttype"})

# Only how a text opens counts: further in, an error is something that the text is about.
_FAILURE_OPENING = re.compile(
    r"""[\s\[*"❌⚠️]{0,12}(?:
        (?:[a-z]+[ ]){0,3}[\w.]{0,80}(?:error|exception)       # SQL Error: …, KeyError('a'), MCP error -32602: …
            (?:[ ]-?\d+|[ ]\([\w -]+\))?(?:[:\]!(]|[ ]-[ ]|\s*$)
            (?![ ]*(?:[-+±]?\d*\.\d+|0|none|null|false)%?[ ]*(?:$|[\n,]))   # but not `Standard error: 0.03`
      | (?:error|exception)[ ](?:code|in|on|from|at|while|when|during|occurred|raised|\d{3}
            |(?!handling|logging|reporting|tracking|monitoring)[a-z]+ing)\b  # Error executing tool …
      | an?[ ](?:\w+[ ])?(?:error|exception)[ ](?:has[ ])?occurred
      | (?:[a-z_'`]+[ ]){0,3}failed(?::|[ ]with[ ]|[.!]?\s*$) | failed[ ]to[ ] | fatal:
      | (?:permission|access)[ ]denied\b | http[/\d.]*[ ][45]\d\d\b
      | traceback[ ]\( | <(?:tool_use_)?error>
      | (?:exit[ ]code:?[ ]|(?:process|command)[ ]exited[ ]with[ ](?:code|status)[ ]|<returncode>)-?[1-9]
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_REFUSAL = re.compile(
    r"""\W{0,12}(?:(?:could[ ]?n[o']t|can[ ]?not|can't|unable[ ]to|no[ ]such|invalid(?![\w ]+ed\b)|insufficient)\b
      | (?!\w+ed\b|.*\b(?:success|errors|conflicts|duplicates|issues|problems))(?=.{,120}$)  # short, with nothing done
        (?:(?:[^\s,;:]*[^\s,;:.!][ ]){0,5}(?:not|\w+n't)[ ](?:be[ ])?(?:found|exist|valid|allowed|permitted)
          | no[ ](?:\w+[ ]){1,3}found)\b(?!.*\b(?:so|instead|creat(?:ed|ing)|added)\b))""",
    re.IGNORECASE | re.VERBOSE,
)
_DENIES_FAILURE = re.compile(r"\s*(no|none|nothing|without|zero|last)\b", re.IGNORECASE)
_LOG_LINE = re.compile(r"^\[?(INFO|DEBUG)\b", re.MULTILINE)


class Outcome(NamedTuple):
    content: Any
    failed: bool


def read_result(value: Any, raised: Any = None) -> Outcome:
    """Return a tool's result without a framework's wrapping, and whether the call failed.

    `raised` is the text of an error that the call raised, or True where a log only says that there was one.
    """
    content, failed = decoded(value), bool(raised)
    for _ in range(6):
        inner = _unwrap(content)
        if inner is content:
            break
        failed = failed or (isinstance(content, dict) and is_marked_failed(content))
        content = decoded(inner)
    if content in (None, "") and raised and raised is not True:
        content = raised
    return Outcome(content, failed or _reports_failure(content))


def is_failed_write(tool: str, arguments: Any, content: Any) -> bool:
    """Return whether a write's own result says that it failed. From a read, the same words are only what it found."""
    if not writes_by_name(tool):
        return False
    if isinstance(content, str) and _REFUSAL.match(content):
        return True
    fields = _by_plain_key(record) if isinstance(record := _as_data(content), dict) else {}
    statuses = {_plain(fields.get(key)) for key in ("status", "state")} & {*_FAILED_WORDS, "declined"}
    # `update_job(status="failed")` has done what it was asked.
    return any(stem(status) not in f"{tool} {arguments}".lower() for status in statuses)


def is_marked_failed(call: Mapping[str, Any]) -> bool:
    """Return whether a log's own record of a call, such as a tool message, has a flag or status that says it failed."""
    fields = _by_plain_key(call)
    if _MARKS.isdisjoint(fields):
        return False
    return _has_failure_flag(fields) or _has_error(fields) or _has_status(fields, _FAILED_WORDS)


def _unwrap(value: Any) -> Any:
    """Return what is inside one layer of wrapping, or the value itself if it has none."""
    if isinstance(value, list):
        only = value[0] if len(value) == 1 and isinstance(value[0], dict) else {}
        if _is_wrapper(only) or "stdout" in only:  # the second is OpenAI's shell
            return only
        parts = [first(block, "text", "json") for block in value if _is_block(block)]
        if not parts or len(parts) + sum(map(_is_picture, value)) < len(value):
            return value
        return "\n".join(parts) if all(isinstance(part, str) for part in parts) else parts if parts[1:] else parts[0]
    if not isinstance(value, dict):
        return value
    if _is_wrapper(value):
        inner = first(value, "kwargs", "toolResult", "content", "data")
        return inner or first(value, "structuredContent", "structured_content") or inner
    if value.keys() == {"type", "value"} and value["type"] in ("text", "json", "content", "error-text", "error-json"):
        return value["value"]  # Vercel's
    if value.get("kind") == "tool-return":  # pydantic-ai's
        return value.get("return_value", value)
    if "goto" in value and isinstance(update := value.get("update"), dict):  # LangGraph's Command
        return messages[-1] if isinstance(messages := update.get("messages"), list) and messages else value
    # Tracers put a function's return value under a key of their own.
    inner = first(value, "output", "result", "response", "messages") if len(value) - ("kwargs" in value) == 1 else None
    inner = decoded(inner)
    return inner if _is_wrapper(inner[0] if isinstance(inner, list) and len(inner) == 1 else inner) else value


def _is_wrapper(value: Any) -> bool:
    """Return whether this is a tool message, in LangChain's, OpenAI's, Anthropic's or Converse's words, or MCP's."""
    if not isinstance(value, dict):
        return False
    if "lc" in value or "toolResult" in value or value.keys() == {"type", "data"}:
        return _is_wrapper(first(value, "kwargs", "toolResult", "data"))
    if "content" not in value:
        return False
    if value.keys() & {"tool_call_id", "tool_use_id", "toolUseId"} or first(value, "role", "type") == "tool":
        return True
    blocks, keys = value["content"], _by_plain_key(value).keys()
    return isinstance(blocks, list) and keys <= _MCP_KEYS and ("iserror" in keys or any(map(_is_block, blocks)))


def _is_block(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    kind = first(value, "type", "block_type")
    return (kind in ("text", "input_text") and "text" in value) or value.keys() in ({"text"}, {"json"})


def _is_picture(value: Any) -> bool:
    return isinstance(value, dict) and value.get("type") in ("image", "input_image", "image_url")


def _as_data(content: Any) -> Any:
    """Return the mapping that an app sent to its model as `str(result)`, or else the content itself."""
    if not (isinstance(content, str) and content.startswith("{'") and len(content) < 10_000):
        return content
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.literal_eval(content)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return content


def _reports_failure(content: Any, depth: int = 0) -> bool:
    content = _as_data(content)
    if isinstance(content, str):
        opening = content[:500]
        return bool(_FAILURE_OPENING.match(opening)) and not (
            _DENIES_FAILURE.match(opening) or _LOG_LINE.search(opening)
        )
    if not isinstance(content, dict):
        return False
    fields = _by_plain_key(content)
    if _has_failure_flag(fields):
        return True
    if any(fields.get(key) is True for key in _SUCCESS_FLAGS) or _plain(fields.get("status")) in ("success", "ok"):
        return False
    own_keys = fields.keys() - _ABOUT_THE_CALL
    if _is_record(fields, own_keys):
        return False
    if _has_error(fields) or _has_status(fields, _ERROR_WORDS):
        return True
    # An envelope may repeat one argument beside its explanation.
    is_explained = any(key in fields for key in _EXPLANATIONS)
    if len(own_keys) > is_explained:
        return False
    codes = (*_HTTP_STATUSES, "code") if is_explained else _HTTP_STATUSES
    if str(fields.get("type")).endswith("_error") or _has_status(fields, _FAILED_WORDS):
        return True
    if any(400 <= _number(fields.get(key)) < 600 for key in codes):
        return True
    if depth > 1 or any(key in fields for key in _EXIT_CODES):
        return False
    payloads = (decoded(fields[key]) for key in _PAYLOADS if key in fields and key != "data")
    is_clean_exit = isinstance(about := fields.get("metadata"), dict) and about.get("exit_code") == 0
    return not is_clean_exit and any(_reports_failure(payload, depth + 1) for payload in payloads)


def _is_record(fields: dict[str, Any], own_keys: set[str]) -> bool:
    """Return whether this describes a thing with a status of its own, such as a payment or a build."""
    if "id" in own_keys and "jsonrpc" not in own_keys and len(own_keys) > 1:
        return True
    has_own_status = any(key in fields for key in ("status", "state")) and not _has_status(fields, _ERROR_WORDS)
    return has_own_status and (len(own_keys) > 1 or "id" in own_keys)


def _has_failure_flag(fields: dict[str, Any]) -> bool:
    return any(
        (key in _SUCCESS_FLAGS and _flag(fields[key]) is False)
        or (key in _FAILURE_FLAGS and _flag(fields[key]))
        or (key in _EXIT_CODES and "id" not in fields and _number(fields[key]))
        for key in _MARKS.intersection(fields)
    )


def _has_error(fields: dict[str, Any]) -> bool:
    """A number is a count or a measurement, and a list beside other findings is a checker's report."""
    for key in _ERRORS:
        error = fields.get(key)
        if isinstance(error, list):
            if error and fields.keys() <= _ABOUT_THE_CALL and not fields.get("data"):
                return True
        elif isinstance(error, str):
            if _plain(error) not in _NO_ERROR:
                return True
        elif error is True or (isinstance(error, dict) and any(error.values())):
            return True
    return False


def _has_status(fields: dict[str, Any], words: tuple[str, ...]) -> bool:
    return any(_plain(fields[key]) in words for key in _STATUSES if key in fields)


def _flag(value: Any) -> bool | None:
    return None if isinstance(value, dict | list) else _FLAGS.get(str(value).lower())


def _number(value: Any) -> int:
    return int(value) if isinstance(value, int | str) and re.fullmatch(r"-?[0-9]{1,10}", str(value)) else 0


def _by_plain_key(mapping: Mapping[str, Any]) -> dict[str, Any]:
    return dict(zip(_plain_keys(*mapping), mapping.values(), strict=True))


@lru_cache(maxsize=1024)
def _plain_keys(*keys: Any) -> list[Any]:
    return [_plain(key) or key for key in keys]


def _plain(word: Any) -> str:
    """Return a key or a status without its case and punctuation."""
    return _plain_word(word) if isinstance(word, str) and len(word) < 40 else "?" if word else ""


@lru_cache(maxsize=4096)
def _plain_word(word: str) -> str:
    return re.sub(r"[\W_]", "", word.lower())
