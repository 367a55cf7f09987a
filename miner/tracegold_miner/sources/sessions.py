"""Sessions as agents and frameworks store them, put into words that the message reader knows."""

from __future__ import annotations

import re
from typing import Any

from tracegold.agent.messages import text_of
from tracegold.agent.speakers import BOOKKEEPING_FLAGS
from tracegold.util.validation import as_list
from tracegold.util.values import first, value_at
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.dialect import Dialect, Fields, Session, SessionEvent, fields_of
from tracegold_miner.sources.setups import shared_setup
from tracegold_miner.sources.spans import as_mapping, as_mappings

_RASA_HOUSEKEEPING = re.compile(
    r"utter_.*|action_(listen|session_start|restart|back|extract_slots|deactivate_(loop|form)|unlikely_intent|send_text"
    r"|run_slot_rejections|correct_flow_slot|clean_stack|cancel_flow|clarify_flows|reset_routing|revert_fallback_events)"
)
_CODEX_LINES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_CODEX_CONTEXT = re.compile(
    r"\s*(<(\w+[_ ][\w ]+|skill)>.*</\2>|</?image[^>]*>|# AGENTS\.md instructions.*)\s*", re.DOTALL
)
_CODEX_REQUEST = "## My request for Codex:"
_OPENCLAW_CONTEXT = re.compile(
    r"^[^\n]{1,80}\(untrusted[^\n]*\):\n```json\n.*?\n```\s*|^\[(?:message_id|media attached)[^\]]*\]$"
    r"|^\[[A-Z][a-z]{2} \d{4}-\d\d-\d\d \d\d:\d\d[^\]]*\] ",
    re.DOTALL | re.MULTILINE,
)


def _said(role: str, content: Any, **more: Any) -> dict[str, Any]:
    return {"role": role, "content": content, **more}


def _read_atif(row: Fields) -> Session | None:
    if not str(row["schemaversion"]).upper().startswith("ATIF"):
        return None
    steps = as_mappings(row["steps"])
    prompt = steps[0].get("message") if steps and steps[0].get("source") == "system" else None
    entries = _given(prompt, as_mapping(row.get("agent")).get("tool_definitions"))
    for step in steps:
        if step.get("source") != "system" and not step.get("is_copied_context"):
            said = _said(str(step.get("source")), step.get("message"), tool_calls=step.get("tool_calls"))
            results = as_mappings(as_mapping(step.get("observation")).get("results"))
            answers = [_said("tool", each.get("content") or "", call_id=each.get("source_call_id")) for each in results]
            entries.append(SessionEvent([said, *answers], step.get("timestamp")))
    return Session(entries, first(row, "sessionid", "trajectoryid"), is_whole=True)


def _rasa_event(event: dict[str, Any]) -> SessionEvent:
    kind, name, time = event.get("event"), str(event.get("name") or ""), event.get("timestamp")
    if kind == "user":
        intent = as_mapping(as_mapping(event.get("parse_data")).get("intent"))
        chosen = intent.get("name")
        about = {
            "route": frozenset(str(chosen).split("+")),
            "prediction": chosen,
            "confidence": intent.get("confidence"),
        }
        return SessionEvent([_said("user", event.get("text"))], time, about=about if chosen else {})
    if kind == "action" and name and not _RASA_HOUSEKEEPING.fullmatch(name):
        return SessionEvent([_said("assistant", None, tool_calls=[{"name": name}])], time)
    return SessionEvent([_said("assistant", event.get("text"))] if kind == "bot" else [], time)


def _read_rasa(row: Fields) -> Session | None:
    """Read a tracker, one event as a broker sends it, or a row of the SQL tracker store."""
    one = as_mapping(row["data"]) if "typename" in row else row | {"parse_data": row.get("parsedata")}
    events = as_mappings(row.get("events")) if "events" in row else [one]
    is_rasa = all(isinstance(each.get("event"), str) for each in events)
    return Session(list(map(_rasa_event, events)), row["senderid"], is_whole="events" in row) if is_rasa else None


def _gemini_message(message: dict[str, Any]) -> SessionEvent:
    """Calls are read from `toolCalls` alone, though the parts may repeat them."""
    role = {"user": "user", "gemini": "assistant"}.get(str(message.get("type")))
    calls = list(map(_gemini_call, as_mappings(message.get("toolCalls"))))
    parts = as_list(message.get("displayContent") or message.get("content"))
    words = text_of([each for each in parts if not (isinstance(each, dict) and each.get("thought"))])
    said = [_said(role, words, tool_calls=calls)] if role and (words or calls) else []
    return SessionEvent(said, message.get("timestamp"), message.get("id"))


def _gemini_call(call: dict[str, Any]) -> dict[str, Any]:
    part = next(iter(as_mappings(as_list(call.get("result")))), {})
    result = value_at(part, ("functionResponse", "response"), call.get("result") or "")
    return call | {"result": result, "outcome": "denied" if call.get("status") == "cancelled" else None}


def _read_gemini(row: Fields) -> Session:
    """Read a whole session, or a line of one, where a message is written again each time that it changes."""
    if "projecthash" in row:
        entries = list(map(_gemini_message, as_mappings(row.get("messages"))))
        return Session(entries, row.get("sessionid"), is_whole=bool(entries), is_header=not entries)
    messages = as_mappings(as_mapping(row.get("set")).get("messages"))
    one = row | {"toolCalls": row.get("toolcalls"), "displayContent": row.get("displaycontent")}
    return Session(list(map(_gemini_message, messages or [one])))


def _read_codex(row: Fields) -> Session:
    """The items that the model saw are read. The events beside them say the same again."""
    if "payload" not in row:  # the first releases wrote a header, and then bare items
        if "instructions" in row:
            return Session(_given(row["instructions"]), row.get("id"), is_header=True)
        return Session(_codex_item(row, None))
    payload = as_mapping(row["payload"])
    if row.get("type") == "session_meta":
        return Session(_given(first(payload, "base_instructions", "instructions")), payload.get("id"), is_header=True)
    is_item = row.get("type") == "response_item"
    return Session(_codex_item(fields_of(payload), row.get("timestamp")) if is_item else ())


def _codex_item(item: Fields, time: Any) -> list[SessionEvent]:
    if item.get("role") != "user":
        return [SessionEvent([item | {"call_id": item.get("callid")}], time)] if item.get("type") != "reasoning" else []
    typed = [text for part in as_list(item.get("content")) if not _CODEX_CONTEXT.fullmatch(text := text_of(part))]
    return [SessionEvent([_said("user", text_of(typed).rpartition(_CODEX_REQUEST)[2].strip())], time)] if typed else []


def _is_codex(row: Fields) -> bool:
    is_header = row.keys() <= {"id", "timestamp", "instructions", "git"}
    return is_header or row.get("type") in _CODEX_LINES


def _read_openclaw(row: Fields) -> Session:
    if row.get("type") == "session":
        return Session(id=row.get("id"), is_header=True)
    message = as_mapping(row.get("message"))
    if message.get("role") == "user":
        message = _said("user", _OPENCLAW_CONTEXT.sub("", text_of(message.get("content"))).strip())
    # A reply that was sent to a chat is written a second time, as from this model.
    is_said = row.get("type") == "message" and message.get("model") != "delivery-mirror"
    return Session([SessionEvent([message], row.get("timestamp"))] if is_said else ())


def _wraps_a_message(row: Fields) -> bool:
    return "role" in as_mapping(row.get("message"))


def _read_claude_code(row: Fields) -> Session:
    """Any line marks the file as a session, and only those that wrap a message are read."""
    flags = {flag: row.get(key_of(flag)) for flag in BOOKKEEPING_FLAGS}
    is_said = row.get("type") in ("user", "assistant")
    said = [SessionEvent([as_mapping(row.get("message")) | flags], row.get("timestamp"))] if is_said else []
    return Session(said, row.get("sessionid"), is_header=True)


def _given(instructions: Any, offered: Any = None) -> list[SessionEvent]:
    """Return the event that opens a session with its system prompt and tools, if it has any."""
    setup = shared_setup(instructions, offered)
    return [SessionEvent([_said("system", "")], None, about={"setup": setup})] if setup else []


def _sources(message: str, tools: str, conversation: str, **more: str) -> dict[str, str]:
    return {"message": message, "tools": tools, "conversation": conversation, **more}


DIALECTS = [
    Dialect(
        "ATIF trajectories",
        [{"schemaversion", "steps"}],
        _read_atif,
        _sources("steps[].message", "steps[].tool_calls", "session_id"),
    ),
    Dialect(
        "Rasa events",
        [{"senderid", "events"}, {"senderid", "event", "timestamp"}, {"senderid", "typename", "data"}],
        _read_rasa,
        _sources("`user` events", "`action` events", "sender_id", response="`bot` events", route="parse_data.intent"),
    ),
    Dialect(
        "Gemini CLI sessions",
        [{"sessionid", "projecthash"}],
        _read_gemini,
        _sources("messages[].content", "messages[].toolCalls", "sessionId"),
    ),
    Dialect(
        "Codex sessions",
        [{"type", "payload", "timestamp"}, {"id", "timestamp", "instructions"}],
        _read_codex,
        _sources("payload.content", "payload.name", "payload.id"),
        confirms=_is_codex,
    ),
    Dialect(
        "OpenClaw sessions",
        [{"type", "id", "cwd", "timestamp"}, {"type", "id", "parentid", "message"}],
        _read_openclaw,
        _sources("message.content", "message.content[].name", "the header's id"),
        confirms=lambda row: row["type"] == "session" or (row["type"] == "message" and _wraps_a_message(row)),
    ),
    Dialect(
        "Claude Code sessions",
        [
            {"type", "sessionid", "parentuuid"},
            {"type", "sessionid", "parenttooluseid"},
            {"type", "sessionid", "operation", "timestamp"},
        ],
        _read_claude_code,
        _sources("message.content", "message.content[].name", "sessionId"),
        confirms=lambda row: row["type"] == "queue-operation" or _wraps_a_message(row),
    ),
]
