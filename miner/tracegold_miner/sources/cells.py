"""Reads one cell of a log: a list, some tool calls, or what a person said."""

from __future__ import annotations

import ast
import csv
import json
import re
import warnings
from contextlib import suppress
from functools import lru_cache
from typing import Any
from uuid import UUID

from tracegold.agent.messages import Message, Result, read_call, read_messages, result_on
from tracegold.agent.trajectory import Step, from_messages
from tracegold.util import limits
from tracegold.util.text import well_formed
from tracegold.util.values import decoded, first, plain

_OPENING = re.compile(r"""\s*(?:[\[({][\[({]*\s*['"]|\[?[A-Z]\w{0,60}\([a-z_]{1,60}=)""")
_STRING_OR_GAP = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\})(\s+(?=['"{]))?""")


def _from_repr(text: str) -> Any:
    """Return the list or mapping that `text` is the repr of, or else `text`."""
    if len(text) >= limits.MB or not _OPENING.match(text):
        return text
    # NumPy writes no commas between a list's items, and Python would join the strings.
    source = _STRING_OR_GAP.sub(lambda found: f"{found[1]}," if found[2] else found[1], text.strip())
    try:
        with warnings.catch_warnings(action="ignore"):
            value = _value(ast.parse(source, mode="eval").body)
        return plain(value) if isinstance(value, list | dict) else text
    except (ValueError, SyntaxError, RecursionError, MemoryError, TypeError):
        return text


def _value(node: ast.expr) -> Any:
    """Return a node's value. `HumanMessage(content='hi')` becomes a mapping, with its class as `type`."""
    if isinstance(node, ast.List | ast.Tuple | ast.Set):
        return list(map(_value, node.elts))
    if isinstance(node, ast.Dict):
        return {_value(key): _value(item) for key, item in zip(node.keys, node.values, strict=True) if key}
    if isinstance(node, ast.Call) and isinstance(node.func, ast.Name | ast.Attribute):
        name = node.func.id if isinstance(node.func, ast.Name) else node.func.attr
        if node.args:
            return _value(node.args[0]) if name == "array" else None
        return {"type": name, **{each.arg: _value(each.value) for each in node.keywords}}
    return None if isinstance(node, ast.Name) and node.id == "nan" else ast.literal_eval(node)


NOTHING = frozenset({"", "null", "NULL", "None", "nan", "NaN", "N/A", "n/a", "NA", "<NA>", "\\N", "-"})
SPREADSHEET_ERRORS = frozenset(
    """#DIV/0! #N/A #NAME? #NULL! #NUM! #REF! #VALUE! #SPILL! #CALC! #ERROR! #NV #WERT! #BEZUG! #ZAHL! #NOM? #VALEUR!
    #NOMBRE! #N/D #¡DIV/0! #¡VALOR! #¡REF! #¡NUM! #¿NOMBRE?""".split()
)
"""What Excel and Google Sheets save for a formula that failed, in English, German, French and Spanish."""
_WRAPPER_KEYS = """user_message message user_input input query question prompt text user_prompt utterance task contents
    content request body args kwargs inputs""".split()
_CUT_SHORT = re.compile(
    r"""\s*"?[\[{][\s\S]{0,300}?["'](role|content|messages|parts|message|prompt|input)\\*["']\s*:"""
)
_PLACEHOLDER = re.compile(
    r"\[Scrubbed due to.*|<truncated due to size.*|\[REDACTED\].*|REDACTED|redacted-by-\w+|\*{3,}"
    r"|(?i:(?:[\[<(]|[*_]{2,3})(?:fully |content |message )?(?:redacted|masked|filtered|scrubbed|hidden|elided|omitted)"
    r"[\w ]*(?:[\]>)]|[*_]{2,3}))",
    re.DOTALL,
)
_DEFINITION_KEYS = frozenset(
    {"description", "input_schema", "inputSchema", "function_declarations", "functionDeclarations"}
    | {"parameters_json_schema", "params_json_schema"}
)
_BINARY = bytes | bytearray | memoryview
_HISTORY = re.compile("history|memory|previous|past", re.IGNORECASE)
_TRANSCRIPT = re.compile(r"^(system|user|human|assistant|ai|tool): ", re.MULTILINE | re.IGNORECASE)
_SENT_EVENT = re.compile(r"^(?:event: .*\n)?data: ?(\{.*)", re.MULTILINE)
MALFORMED = "a value is nested too deeply, or is malformed"


class BadRow(Exception):
    """A row cannot be read. The argument is a fixed phrase."""


def from_binary(value: Any) -> Any:
    """Return what a binary column holds: text, a BIT's 0 or 1, a UUID, or else something to write in hex."""
    if not isinstance(value, _BINARY):
        return value
    data = bytes(value)
    if data in (b"\0", b"\1"):
        return data[0]
    with suppress(UnicodeDecodeError):
        if not re.search(r"[\x00-\x08\x0e-\x1f]", text := data.decode()):
            return text
    return str(UUID(bytes=data)) if len(data) == 16 else f"0x{data.hex()}"


def structured(value: Any) -> Any:
    """Return the list or mapping that a cell holds as JSON or as Python's repr; else the cell itself."""
    value = decoded(value)
    return _from_repr(value) if isinstance(value, str) else value


def read_list(value: Any) -> list[Any]:
    """Return a list as a database, JSON, pandas, psql or a spreadsheet writes it."""
    value = structured(value)
    if isinstance(value, list | tuple | set | frozenset):
        return [item for item in value if item is not None]
    if not isinstance(value, str):
        return [] if value is None or value != value else [value]
    text = value.strip()
    if text in NOTHING or text in ("()", "set()"):
        return []
    if text in SPREADSHEET_ERRORS:  # not the same as an empty list, which says that no tool ran
        raise BadRow("a list's cell holds a spreadsheet's error")
    if text[0] + text[-1] == "{}" and not re.search(r"""["']\s*:""", text):
        try:
            items = next(csv.reader([text[1:-1].replace("\n", " ")], escapechar="\\", skipinitialspace=True))
        except csv.Error:
            raise BadRow("a list is damaged") from None
        return [decoded(item) for item in items if item not in NOTHING]
    if text[0] + text[-1] == "[]" and not re.search(r"""["'{]""", text):
        text = text[1:-1]
    if text.lstrip('"')[:1] in ("[", "{"):
        raise BadRow("a list is cut short or damaged")
    return [item for part in re.split(r"[,;|\n]", text) if (item := part.strip().strip("\"'"))]


def read_tools(value: Any) -> tuple[Step, ...]:
    if type(value) is list and set(map(type, value)) <= {str} and sum(map(len, value)) < 200:
        return _named_tools(tuple(value))
    return _named_tools(value) if type(value) is str and len(value) < 200 else _tools(value)


@lru_cache(maxsize=4096)
def _named_tools(value: str | tuple[str, ...]) -> tuple[Step, ...]:
    return _tools(value)


def _tools(value: Any) -> tuple[Step, ...]:
    if value is None:
        return ()
    items = plain(read_list(from_binary(value)))
    if any(isinstance(item, dict) and "role" in item for item in items):
        return tuple(from_messages(read_messages(items)).steps)
    return tuple(_step(decoded(item)) for item in items if item not in ("", {}) and not definition_in(item))


def definition_in(tool: Any) -> dict[str, Any] | None:
    """Return the mapping that describes an offered tool, without its vendor's wrapping. None for a call."""
    tool = decoded(tool)
    inner = (first(tool, "function", "toolSpec") or tool) if isinstance(tool, dict) else None
    if not isinstance(inner, dict) or inner.keys() & {"arguments", "args", "input", "result", "output"}:
        return None
    shape = decoded(inner.get("parameters"))
    has_schema = isinstance(shape, dict) and ("properties" in shape or shape.get("type") == "object")
    return inner if has_schema or inner.keys() & _DEFINITION_KEYS else None


def _step(item: Any) -> Step:
    if isinstance(item, list) and len(item) == 2 and isinstance(item[0], dict):  # a call, and its result
        item = {**item[0], "result": item[1]}
    if isinstance(item, str):
        return Step(item.strip())
    call = read_call(item)
    if call is None:
        raise BadRow("a tool call has no name")
    result = result_on(item) or Result(None)
    return Step(
        call.name,
        call.arguments,
        executed=item.get("executed") is not False and not result.denied,
        authorized=item["authorized"] if isinstance(item.get("authorized"), bool) else None,
        approved_arguments=call.arguments if item.get("approved") is True else item.get("approved_arguments"),
    ).keep(result.content, result.error)


def unquoted(value: Any) -> Any:
    """Return text that a platform stored as a JSON string, once or twice, as the text itself."""
    while isinstance(value, str) and len(value) > 1 and value[0] == value[-1] == '"':
        try:
            value = json.loads(value, strict=False)
        except ValueError:
            break
    return value


def messages_in(value: Any, depth: int = 0) -> list[Message]:
    """Return the chat messages in a request or response, looking through whatever wraps them."""
    value = structured(value)
    if isinstance(value, str):
        return _transcript(value)
    if isinstance(value, dict) and (found := _question_after_history(value)):
        return found
    if found := read_messages(value):
        return found
    for inner in (
        (value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()) if depth < 3 else ()
    ):
        if isinstance(inner, dict | list) and (found := messages_in(inner, depth + 1)):
            return found
    return []


def _question_after_history(value: dict[str, Any]) -> list[Message]:
    """Return the messages of a chain's input, which keeps the history apart from the new question."""
    given = {**value, **value["kwargs"]} if isinstance(value.get("kwargs"), dict) else value
    past = {key: found for key in given if _HISTORY.search(key) and (found := read_messages(given[key]))}
    if not past or is_reply(value):
        return []
    history = next(iter(past.values()))
    now = {key: item for key, item in given.items() if key not in past and key != "kwargs"}
    if asked := messages_in(now, 2):
        return [*history, *asked]
    question, last = wrapped_text(now), [message.text for message in history if message.role == "user"][-1:]
    return [*history, Message("user", question)] if question and last != [question] else history


def is_reply(value: dict[str, Any]) -> bool:
    """Return whether this is a reply of Cohere's, whose `text` is no question but the last answer of its history."""
    return value.keys() >= {"generation_id", "text"}


def _transcript(text: str) -> list[Message]:
    """Return messages that were flattened to lines of `role: words`, or streamed as server-sent events."""
    if _SENT_EVENT.match(text):
        return read_messages(list(map(decoded, _SENT_EVENT.findall(text))))
    if not _TRANSCRIPT.match(text):
        return []
    pieces = _TRANSCRIPT.split(text)[1:]
    return read_messages(
        [{"role": role, "content": words.strip()} for role, words in zip(pieces[::2], pieces[1::2], strict=True)]
    )


def wrapped_text(value: Any, depth: int = 0) -> str | None:
    """Return the words inside a wrapper such as {"query": …} or {"args": […]}."""
    value = structured(value)
    if isinstance(value, str | int | float) and not isinstance(value, bool):
        return str(value) if str(value).strip() else None
    if depth > 4 or not isinstance(value, dict | list):
        return None
    if isinstance(value, list):  # of several arguments, an id may come before the words
        phrases = [item for item in value if isinstance(item, str) and " " in item.strip()]
        inners = (phrases if phrases and not isinstance(value[0], dict | list) else value)[:1]
    else:
        inners = [value[key] for key in _WRAPPER_KEYS if key in value]
    return next(filter(None, (wrapped_text(inner, depth + 1) for inner in inners)), None)


def is_placeholder(text: str) -> bool:
    """Return whether this is what a proxy or a scrubber leaves in place of a value."""
    return len(text) < 100 and bool(_PLACEHOLDER.fullmatch(text.strip()))


def usable_message(text: str | None) -> str:
    """Return a message if it can be mined. Raise BadRow if it is empty, scrubbed, cut short or too long."""
    if not text or text.isspace() or text == "\\N":
        raise BadRow("the message is null or empty")
    if text in SPREADSHEET_ERRORS:
        raise BadRow("the message's cell holds a spreadsheet's error")
    if is_placeholder(text):
        raise BadRow("the message was scrubbed before it was logged")
    if len(text) > limits.TEXT_BYTES:
        raise BadRow(f"the message is over {limits.TEXT_BYTES // limits.MB} MB")
    if is_cut_short(text):
        raise BadRow("the messages are cut short")
    return well_formed(text)


def is_cut_short(value: Any) -> bool:
    return isinstance(value, str) and bool(_CUT_SHORT.match(value)) and isinstance(structured(value), str)


def read_response(value: Any) -> str | None:
    if value is None or value == "":
        return None
    if isinstance(value, str) and value[0] not in '[{"' and not _SENT_EVENT.match(value):
        return well_formed(value)
    if answers := [message.text for message in messages_in(value) if message.role == "assistant"]:
        return next(filter(None, reversed(answers)), None)
    value = unquoted(decoded(value))
    return value if isinstance(value, str) else json.dumps(plain(value), ensure_ascii=False)
