"""Finds calls, speakers, arguments, results and answers that were not read, so that a misreading is never silent."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from tracegold.agent.messages import Message, read_messages, role_named
from tracegold.util.values import first
from tracegold_miner.rows import Interaction, Row, RowFormat, Unused
from tracegold_miner.sources import cells
from tracegold_miner.sources.columns import Layout, key_of

if TYPE_CHECKING:
    from tracegold_miner.sources.spans import TraceSpan

_ALL_UP_TO, _THEN_ONE_IN, _DEPTH, _ITEMS = 200, 199, 8, 200
_LISTS_CALLS = re.compile(
    r"(tool|function|action|skill)s?(calls?|uses?|used|called|invo[ck]\w+|execut\w+|runs?)$"
    r"|(called|used|invoked|executed)(tool|function)s?$|^toolname$"
)
_NAME_KEYS = ("tool", "toolname", "functionname", "function", "action", "name")
_ARGUMENT_KEYS = {"arguments", "args", "toolinput", "toolargs", "actioninput", "params", "parameters"}
_A_NAME = re.compile(r"(?!(?:auto|none|null|true|false|required|final_result|nan)$)[a-z_][\w.:/-]{0,80}", re.IGNORECASE)
_CALL_IN_TEXT = re.compile(r"<tool_call>|<function_?call>|<function=|^Action: .+\n+Action Input:", re.MULTILINE)
_SPEAKER_KEYS = ("role", "from", "speaker", "sender", "author", "source")
_SPEAKER_COLUMN = re.compile("role|from|speaker|sender|author|actor|participant|direction|^who$")
_THE_AGENT = re.compile(r"bot|assistant|agent|support|^ai$|^out(bound|going)?$", re.IGNORECASE)
_SAYS_AGENT = {
    **dict.fromkeys(("isbot", "isassistant", "isagent", "isai", "frombot", "fromme"), ("true", "1", "t", "yes")),
    **dict.fromkeys(("isuser", "ishuman", "fromuser", "inbound", "incoming"), ("false", "0", "f", "no")),
}
_OFFERS = re.compile("toolchoice|definitions?$|declarations$|schemas?$|available|offered|^llmtools|requestparameters$")
_NOT_CONTENT = re.compile(
    r"usage|token|cost|schema|descri|definition|metadata|instruction|tool\.parameters|finish_reason"
    r"|^(logfire|code|exception|otel|error)\b|[._](id|name|type|model|format|size|status|tier|fingerprint)$"
)
"""Attributes that describe a call, in the conventions of OpenTelemetry, OpenInference and Logfire."""
_HINTS = {
    "arguments": re.compile("arg|param|input|request|payload|query", re.IGNORECASE),
    "result": re.compile("result|output|response|return|reply|observation", re.IGNORECASE),
    "response": re.compile("answer|output|response|reply|completion|result", re.IGNORECASE),
}
"""Words in an attribute's name that suggest which part of a call it holds."""


class UnreadContent(NamedTuple):
    path: str
    tool: str | None
    """The tool that seems to be called there. None for anything but a call."""
    part: str | None = None
    """The key of a source's `attributes` that would read it."""


def is_looked_at(number: int) -> bool:
    """Looking costs more than reading, so only some records are."""
    return number < _ALL_UP_TO or number % _THEN_ONE_IN == 0


def is_content(key: str, attributes: Mapping[str, Any]) -> bool:
    """Return whether an attribute may hold what was sent or returned, rather than a fact about the call."""
    value = attributes[key]
    return isinstance(value, str | dict | list) and value not in ("", "{}", "null") and not _NOT_CONTENT.search(key)


def signs_in_span(span: TraceSpan) -> Iterator[UnreadContent]:
    """Yield the calls that a span's record holds, and the attributes that may hold a part which the span lacks."""
    attributes = (span.record or {}).get("attributes", {})
    lacking = {"response": span.output}
    if span.kind == "tool":
        lacking = {"arguments": span.input, "result": span.output}
    else:
        yield from signs_in(span.record)
    spare = [key for key in attributes if key not in span.sources.values() and is_content(key, attributes)]
    for part in (part for part, value in lacking.items() if value is None):
        named = [key for key in spare if _HINTS[part].search(key)]
        # Under a name that says nothing, only a tool's JSON object is taken for content.
        unnamed = (
            key for key in spare if span.kind == "tool" and not any(hint.search(key) for hint in _HINTS.values())
        )
        for key in (named or [key for key in unnamed if isinstance(cells.structured(attributes[key]), dict)])[:1]:
            spare.remove(key)
            yield UnreadContent(key, None, part)


def signs_in(value: Any, path: str = "", depth: int = 0) -> Iterator[UnreadContent]:
    value = cells.structured(value)
    if depth > _DEPTH:
        return
    if isinstance(value, list):
        yield from _unknown_speakers(value[:_ITEMS], f"{path}[]")
        for item in value[:_ITEMS]:
            yield from signs_in(item, f"{path}[]", depth + 1)
    elif isinstance(value, Mapping) and not cells.definition_in(value):
        if "tool_call_id" in value and value.get("role") == "tool":  # the calls that a result describes were not made
            return
        if name := _called(value):
            yield UnreadContent(path, name)
            return
        for key, item in value.items():
            if not item or _OFFERS.search(key_of(key)):
                continue
            # A key may be a person's name or address.
            step = str(key) if re.fullmatch(r"[A-Za-z_][\w.]{0,60}", str(key), re.ASCII) or not depth else "*"
            inner = f"{path}.{step}" if path else step
            if _LISTS_CALLS.search(key_of(key)):
                yield from (UnreadContent(inner, name) for name in _listed(item))
            yield from signs_in(item, inner, depth + 1)


def _called(value: Mapping[str, Any]) -> str | None:
    keyed = {key_of(key): item for key, item in value.items()}
    name = first(keyed, *_NAME_KEYS)
    is_called = keyed.keys() & _ARGUMENT_KEYS or keyed.keys() >= {"tool", "input"} or "tool" in str(keyed.get("type"))
    return name if is_called and isinstance(name, str) and _A_NAME.fullmatch(name) else None


def _listed(value: Any) -> list[str]:
    try:
        return [step.tool for step in cells.read_tools(value) if _A_NAME.fullmatch(step.tool)]
    except (cells.BadRow, ValueError):
        return []


def _unknown_speakers(items: list[Any], path: str) -> Iterator[UnreadContent]:
    """Among chat messages, those whose speaker has a name that the reader does not know."""
    worded = [each for each in items if isinstance(each, dict) and first(each, "content", "text", "value", "message")]
    worded = [each for each in worded if each.get("role") != "unknown"]  # Logfire's role for a model's reasoning
    read = [read_messages(each) for each in worded]
    roles = {message.role for each in read for message in each}
    keys = _SPEAKER_KEYS if "assistant" in roles else (*_SPEAKER_KEYS, "type")
    for item in (each for each, messages in zip(worded, read, strict=True) if "user" in roles and not messages):
        yield from [UnreadContent(f"{path}.{key}", None) for key in keys if isinstance(item.get(key), str)][:1]


def _agents_row(record: Mapping[str, Any], layout: Layout) -> Iterator[UnreadContent]:
    """Yield each column which says that the agent spoke, in a row that was read as a person's."""
    for key, value in record.items() if layout.may_hold_any_speaker and not layout.role else ():
        word = str(first(value, "role", "type", "name") if isinstance(value, dict) else value)[:40]
        is_named = _SPEAKER_COLUMN.search(key_of(key)) and (_THE_AGENT.search(word) or role_named(word) == "assistant")
        if is_named or word.lower() in _SAYS_AGENT.get(key_of(key), ()):
            yield UnreadContent(str(key), None)


def tools_in(messages: Iterable[Message]) -> set[str]:
    return {each.name or "" for message in messages for each in (*message.calls, *message.results)}  # type: ignore[attr-defined]


def unread(signs: Iterable[UnreadContent], known: Collection[str], place: str) -> tuple[Unused, ...]:
    """Return the outermost place of each kind of sign, leaving out the calls of `known` tools."""
    found: dict[str, Unused] = {}
    for sign in signs:
        if sign.tool is None or sign.tool not in known:
            what = sign.part or ("speaker" if sign.tool is None else "calls")
            found.setdefault(what, Unused(what, sign.path, place))
    return tuple(found.values())


def in_record(
    record: Mapping[str, Any], layout: Layout, known: set[str], place: str, is_one_row: bool = False
) -> tuple[Unused, ...]:
    """`known` are the tools that were read from it. Once the config names the tools' column, others are no concern."""
    for field in ("message", "response", "tools"):
        cell = layout.read(field, list(record.values()))
        known = known | tools_in(cells.messages_in(cell)) | set(_listed(cell) if field == "tools" else ())
    signs = [*signs_in(record), *(_agents_row(record, layout) if is_one_row else ())]
    return unread((each for each in signs if each.tool is None or not layout.names_tools), known, place)


def _was_read_elsewhere(part: str, row: Interaction) -> bool:
    """What one span lacks, another may hold: a model's request repeats a tool's result, for instance."""
    if part == "arguments":
        return all(step.arguments for step in row.tools)
    if part == "result":
        return all(step.result is not None for step in row.tools)
    return part == "response" and bool(row.response)


def noted(row: Row, unused: tuple[Unused, ...], place: str) -> Row:
    """Return the row with what was passed over in its record. A call may also stand in the words of its answer."""
    if type(row) is Interaction:
        unused = tuple(each for each in unused if not _was_read_elsewhere(each.what, row))
        reading = row.reading or RowFormat("")
        if not row.tools and _CALL_IN_TEXT.search(row.response or ""):
            unused += (Unused("calls", dict(reading.fields).get("response", "response"), place),)
        row.reading = reading._replace(unused=unused) if unused else row.reading
    return row
