"""Reads a file to import as rows: Google ADK's eval sets, promptfoo's tests, Rasa's `nlu.yml`, or any table."""

from __future__ import annotations

import itertools
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegold.config import SuiteConfig
from tracegold.util import files, yaml_io
from tracegold.util.validation import label_text
from tracegold.util.values import KeyPath
from tracegold_miner.datasets import import_promptfoo
from tracegold_miner.sources import file_formats, streams
from tracegold_miner.sources.cells import BadRow
from tracegold_miner.sources.columns import key_of
from tracegold_miner.sources.records import Record
from tracegold_miner.sources.settings import FileSource

Rows = Iterator[tuple[KeyPath, Any]]
"""Each row, or the BadRow that stands for it, after its place in the file."""
ReadRows = Callable[[Any, SuiteConfig], Rows]
"""Turns a file's data into rows with the usual column names. `$unused` lists what a case has no place for."""


def mappings(value: Any) -> list[dict[str, Any]]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def _get(value: Any, *path: str) -> Any:
    for name in path:
        if not isinstance(value, dict):
            return None
        value = {key_of(key): item for key, item in value.items()}.get(key_of(name))
    return value


def _is_old_adk(turns: Any) -> bool:
    return any("expected_tool_use" in each for each in mappings(turns))


def _is_adk(data: Any) -> bool:
    is_old = _is_old_adk(data) or any(_is_old_adk(each.get("data")) for each in mappings(data))
    return is_old or isinstance(_get(data, "eval_cases"), list)


def _events(turn: Any, listed: str, part: str) -> list[dict[str, Any]]:
    events = mappings(_get(turn, "intermediate_data", "invocation_events"))
    parts = [_get(each, part) for event in events for each in mappings(_get(event, "content", "parts"))]
    return mappings(_get(turn, "intermediate_data", listed)) + mappings(parts)


_ADK_UNUSED = ("final_response", "reference", "rubrics", "final_session_state", "expected_intermediate_agent_responses")


def _adk_row(case: dict[str, Any]) -> dict[str, Any] | BadRow:
    turns = mappings(case.get("conversation") or case.get("data"))
    if not turns:
        return BadRow("it has no conversation. A simulated user's scenario cannot be imported")
    said, calls, results = [], [], defaultdict[str, list[Any]](list)
    for number, turn in enumerate(turns):
        parts = mappings(_get(turn, "user_content", "parts"))
        if any(_get(part, key) for part in parts for key in ("inline_data", "file_data", "function_response")):
            return BadRow("its user sends a file or a tool's response, and a case's user can only write")
        said.append(turn.get("query") or " ".join(str(each["text"]) for each in parts if each.get("text")))
        for call in (*_events(turn, "tool_uses", "function_call"), *mappings(turn.get("expected_tool_use"))):
            name, arguments = call.get("name") or call.get("tool_name"), call.get("args") or call.get("tool_input")
            calls.append({"name": name, **({"arguments": arguments} if arguments else {})})
            if len(turns) > 1:  # ADK compares the calls turn by turn
                calls[-1]["turn"] = number
            results[str(name)] += [call["mock_tool_output"]] if "mock_tool_output" in call else []
        for response in _events(turn, "tool_responses", "function_response"):
            results[str(response.get("name"))].append(response.get("response"))
    stubs = {name: each[0] if len(each) == 1 else {"$sequence": each} for name, each in results.items() if each}
    unused = [key for key in _ADK_UNUSED if any(_get(each, key) for each in (case, *turns))]
    if any(_get(turn, "intermediate_data", "intermediate_responses") for turn in turns):
        unused.append("intermediate_responses")
    if calls:
        unused.append("the rule that a call has no arguments but those listed")
    return {
        "name": _get(case, "eval_id") or case.get("name"),
        "inputs": {
            **({"message": said[0]} if len(said) == 1 else {"turns": said}),
            "tool_results": stubs,
            "state": _get(case, "session_input", "state") or _get(case, "initial_session", "state"),
        },
        "expected_output": {"tools": calls, "order": "exact" if calls else None},
        "$unused": unused,
    }


def _adk_rows(data: Any, suite: SuiteConfig) -> Rows:
    if _is_old_adk(data):
        yield (0,), _adk_row({"data": data})
        return
    key = next((key for key in data if key_of(key) == "evalcases"), None) if isinstance(data, dict) else None
    for index, case in enumerate(data[key] if key else data):
        yield (*filter(None, [key]), index), _adk_row(case) if isinstance(case, dict) else case


_ENTITY = re.compile(r"\[([^\]]+)\](?:\([^)]+\)|\{[^}]+\}|\[\s*\{.*?\}\s*\])")


def _rasa_rows(data: Any, suite: SuiteConfig) -> Rows:
    yield (), {"$unused": [key for key in data if key not in ("nlu", "version")]}
    for index, block in enumerate(data["nlu"]):
        if not isinstance(block, dict) or "intent" not in block:
            yield ("nlu", index), {"$unused": [key for key in ("synonym", "regex", "lookup") if key in (block or ())]}
            continue
        intent, examples = str(label_text(block["intent"])), block.get("examples") or []
        if isinstance(examples, str):
            examples = [line.strip()[1:] for line in examples.split("\n") if line.strip().startswith("-")]
        for number, example in enumerate(examples):
            given = example if isinstance(example, dict) else {"text": example}
            text = str(label_text(given.get("text") or ""))
            metadata = mappings([block.get("metadata"), given.get("metadata")])
            row = {
                "text": _ENTITY.sub(r"\1", text),
                "label": intent.split("+") if suite.kind == "routing" else intent,
                "metadata": {key: value for each in metadata for key, value in each.items()},
                "$unused": ["entities"] if _ENTITY.search(text) else [],
            }
            yield ("nlu", index, "examples", number), row


def read_rows(path: Path, suite: SuiteConfig, config: FileSource, headings: frozenset[str]) -> Iterator[Record]:
    where = files.shown(path)
    if path.suffix.lower() in (".yaml", ".yml"):
        yield from _yaml_rows(yaml_io.load(streams.read_text(path, config.encoding), where), suite)
        return
    if path.suffix.lower() == ".json":
        data = None
        with suppress(ValueError, RecursionError):  # the usual reader then says what is wrong, and where
            data = json.loads(streams.read_text(path, config.encoding))
        if read := _reader_for(data):
            numbers = itertools.count(1)  # what has no place of its own is about the whole file
            yield from (Record(where, f"1.{next(numbers)}" if place else 1, row) for place, row in read(data, suite))
            if read is _adk_rows and path.with_name("test_config.json").exists():
                yield Record(where, 1, {"$unused": ["the criteria in test_config.json"]})
            return
        yield from _dataset_evaluators(data, where)
    with streams.open_stream(None if str(path) == "-" else path, where) as stream:
        for record in file_formats.records(stream, config, headings | {"expected"}):
            row = record.value
            if isinstance(row, dict) and any(str(key).startswith("__expected") for key in row):
                yield from (record._replace(value=each) for each in import_promptfoo.from_table(row, suite))
            elif read := _reader_for([row]):
                yield from (record._replace(value=each) for _, each in read([row], suite))
            else:
                yield record


def _reader_for(data: Any) -> ReadRows | None:
    if isinstance(data, dict) and isinstance(data.get("nlu"), list):
        return _rasa_rows
    if import_promptfoo.is_promptfoo(data):
        return import_promptfoo.from_config
    return _adk_rows if _is_adk(data) else None


def _yaml_rows(document: yaml_io.Document, suite: SuiteConfig) -> Iterator[Record]:
    data, where = document.data, document.where
    if read := _reader_for(data):
        yield from (Record(where, document.line(place), row) for place, row in read(data, suite))
        return
    lists = {key: data[key] if key else data for key in document.item_lines}
    of_rows = [key for key, rows in lists.items() if key != "evaluators" and all(isinstance(it, dict) for it in rows)]
    key = "cases" if "cases" in lists else "" if "" in lists else of_rows[0] if len(of_rows) == 1 else None
    if key is None:
        yield from file_formats.unwrapped(Record(where, 1, data))
        return
    yield from (Record(where, line, row) for line, row in zip(document.item_lines[key], lists[key], strict=True))
    yield from _dataset_evaluators(data, where)


def _dataset_evaluators(data: Any, where: str) -> Iterator[Record]:
    if isinstance(data, dict) and "inputs" not in data and (data.get("evaluators") or data.get("report_evaluators")):
        yield Record(where, 1, {"$unused": ["the whole dataset's evaluators"]})
