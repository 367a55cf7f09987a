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
from tracegold.util.validation import as_list, label_text
from tracegold.util.values import KeyPath, decoded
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


def _adk_row(case: dict[str, Any]) -> dict[str, Any] | BadRow:
    turns = mappings(case.get("conversation") or case.get("data"))
    if not turns:
        return BadRow("it has no conversation. A simulated user's scenario cannot be imported")
    said, calls, results = [], [], defaultdict[str, list[Any]](list)
    for turn in turns:
        parts = mappings(_get(turn, "user_content", "parts"))
        said.append(turn.get("query") or " ".join(str(each["text"]) for each in parts if each.get("text")))
        for call in (*_events(turn, "tool_uses", "function_call"), *mappings(turn.get("expected_tool_use"))):
            name, arguments = call.get("name") or call.get("tool_name"), call.get("args") or call.get("tool_input")
            calls.append({"name": name, **({"arguments": arguments} if arguments else {})})
            results[str(name)] += [call["mock_tool_output"]] if "mock_tool_output" in call else []
        for response in _events(turn, "tool_responses", "function_response"):
            results[str(response.get("name"))].append(response.get("response"))
    stubs = {name: each[0] if len(each) == 1 else {"$sequence": each} for name, each in results.items() if each}
    return {
        "name": _get(case, "eval_id") or case.get("name"),
        "inputs": {
            **({"message": said[0]} if len(said) == 1 else {"turns": said}),
            "tool_results": stubs,
            "state": _get(case, "session_input", "state") or _get(case, "initial_session", "state"),
        },
        "expected_output": {"tools": calls, "order": "exact" if calls else None},
        "$unused": ["final_response"] * any(_get(turn, "final_response") or turn.get("reference") for turn in turns),
    }


def _adk_rows(data: Any, suite: SuiteConfig) -> Rows:
    if _is_old_adk(data):
        yield (0,), _adk_row({"data": data})
        return
    key = next((key for key in data if key_of(key) == "evalcases"), None) if isinstance(data, dict) else None
    for index, case in enumerate(data[key] if key else data):
        yield (*filter(None, [key]), index), _adk_row(case) if isinstance(case, dict) else case


_NAMES_A_LABEL = ("equals", "contains", "icontains", "contains-all", "icontains-all")
_ANSWER_KEYS = {
    **dict.fromkeys(("contains", "icontains", "contains-all", "icontains-all"), "contains"),
    **dict.fromkeys(("not-contains", "not-icontains", "not-contains-any", "not-icontains-any"), "excludes"),
}
_IN_A_CELL = re.compile(r"\s*([a-z][a-z:-]*?)(?:\([\d.]+\))?:\s*(.*)", re.DOTALL)
_CELL_TYPES = re.compile(
    r"(not-)?(i?contains.*|equals|regex|llm-rubric|similar|starts-with|javascript|python|fn|grade)"
)


def _tests(data: Any) -> list[Any]:
    tests = data.get("tests") if isinstance(data, dict) else data
    return tests if isinstance(tests, list) else [tests] if tests else []


def _is_promptfoo(data: Any) -> bool:
    is_config = isinstance(data, dict) and "tests" in data and not data.keys().isdisjoint(("prompts", "providers"))
    return is_config or any(isinstance(test.get("vars"), dict) for test in mappings(_tests(data)))


def _promptfoo_rows(data: Any, suite: SuiteConfig) -> Rows:
    (default,) = mappings([data.get("defaultTest")] if isinstance(data, dict) else []) or [{}]
    for index, test in enumerate(_tests(data)):
        place = ("tests", index) if isinstance(data, dict) else (index,)
        if not isinstance(test, dict) or not isinstance(test.get("vars", {}), dict):
            yield place, BadRow("these tests are in another file. Import that one")
            continue
        given = {**(default.get("vars") or {}), **test.get("vars", {})}
        assertions = [*mappings(default.get("assert")), *mappings(test.get("assert"))]
        shared = {"note": test.get("description"), "metadata": test.get("metadata"), **expectation(assertions, suite)}
        spread = [
            value if isinstance(value, list) and value and isinstance(value[0], str) else [value]
            for value in given.values()
        ]
        for values in itertools.product(*spread):  # as promptfoo makes a test of each value in a list
            if any(str(each).startswith("file://") for each in values):
                yield place, BadRow("a variable's value is in another file. Write it out")
            else:
                yield place, {"inputs": dict(zip(given, values, strict=True)), **shared}


def _flat(assertions: list[dict[str, Any]]) -> Iterator[tuple[str, Any]]:
    for each in assertions:
        if each.get("type") == "assert-set" and "threshold" not in each:
            yield from _flat(mappings(each.get("assert")))
        else:
            yield f"{each.get('type')}{' with a transform' * ('transform' in each)}", each.get("value")


def expectation(assertions: list[dict[str, Any]], suite: SuiteConfig) -> dict[str, Any]:
    """Return the columns for a test's assertions."""
    row: dict[str, Any] = {"$unused": []}
    for kind, value in _flat(assertions):
        texts = [str(label_text(each)) for each in as_list(value)]
        if suite.kind != "agent" and kind in _NAMES_A_LABEL:
            is_whole = kind == "equals" and isinstance(decoded(value), dict | list)
            row["expected_output"] = decoded(value) if is_whole else [*as_list(row.get("expected_output")), *texts]
        elif suite.kind == "agent" and kind in _ANSWER_KEYS:
            row.setdefault("answer", {}).setdefault(_ANSWER_KEYS[kind], []).extend(texts)
        elif suite.kind == "agent" and kind in ("regex", "equals") and "matches" not in row.get("answer", ()):
            row.setdefault("answer", {})["matches"] = value if kind == "regex" else f"^{re.escape(str(value))}$"
        elif suite.kind == "agent" and kind == "llm-rubric":
            row["rubric"] = "\n".join([*as_list(row.get("rubric")), *texts])
        elif suite.kind == "agent" and kind in ("tool-call-f1", "trajectory:tool-used") and not isinstance(value, dict):
            row.setdefault("tools", []).extend(name.strip() for text in texts for name in text.split(","))
        else:
            row["$unused"].append(f"assert.{kind}")
    return row


def from_table(row: dict[str, Any], suite: SuiteConfig) -> dict[str, Any]:
    """Read a row of promptfoo's CSV, whose `__expected` cells are `type: value`, or a value to be equalled."""
    assertions = []
    for cell in (str(value) for key, value in row.items() if str(key).startswith("__expected") and value):
        typed = _IN_A_CELL.fullmatch(cell)
        kind, value = typed.groups() if typed and _CELL_TYPES.fullmatch(typed[1]) else ("equals", cell)
        assertions.append({"type": kind, "value": value.split(",") if kind.endswith(("-all", "-any")) else value})
    given = {key: value for key, value in row.items() if not str(key).startswith("__")}
    return {"inputs": given, "note": row.get("__description"), **expectation(assertions, suite)}


_ENTITY = re.compile(r"\[([^\]]+)\](?:\([^)]+\)|\{[^}]+\}|\[\s*\{.*?\}\s*\])")


def _rasa_rows(data: Any, suite: SuiteConfig) -> Rows:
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
            yield from (Record(where, f"1.{n}", row) for n, (_, row) in enumerate(read(data, suite), 1))
            return
    with streams.open_stream(None if str(path) == "-" else path, where) as stream:
        for record in file_formats.records(stream, config, headings | {"expected"}):
            row = record.value
            if isinstance(row, dict) and any(str(key).startswith("__expected") for key in row):
                yield record._replace(value=from_table(row, suite))
            elif read := _reader_for([row]):
                yield from (record._replace(value=each) for _, each in read([row], suite))
            else:
                yield record


def _reader_for(data: Any) -> ReadRows | None:
    if isinstance(data, dict) and isinstance(data.get("nlu"), list):
        return _rasa_rows
    if _is_promptfoo(data):
        return _promptfoo_rows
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
    if key and data.get("evaluators"):
        yield Record(where, 1, {"$unused": ["the whole dataset's evaluators"]})
