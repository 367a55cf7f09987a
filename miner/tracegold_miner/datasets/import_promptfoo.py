"""Translates promptfoo's tests into rows. What has no exact translation is listed under `$unused`."""

from __future__ import annotations

import csv
import itertools
import re
from collections.abc import Iterator
from typing import Any

from tracegold.config import SuiteConfig
from tracegold.util.validation import as_list, label_text
from tracegold.util.values import KeyPath, decoded, value_at
from tracegold_miner.sources.cells import BadRow

Test = dict[str, Any]

_CONTAINS = ("contains", "icontains", "contains-all", "icontains-all")
_EXCLUDES = ("not-contains", "not-icontains", "not-contains-any", "not-icontains-any")
_TRANSLATED_KEYS = {"vars", "assert", "description", "metadata", "options", "threshold"}
_TRANSLATED_OPTIONS = {"disableVarExpansion", "disableDefaultAsserts"}
_VARIABLE = re.compile(r"\{\{\s*(\w+(?:\.\w+)*)\s*\}\}")
_TEMPLATE = re.compile(r"\{[{%#]")
# The types of assertion in promptfoo's reference. A cell that names none of them is a text to be equalled.
_TYPES = """i?contains(?:-[a-z]+)? is-(?:json|html|xml|sql|refusal|valid-[a-z-]+) context-[a-z]+ trace-[a-z-]+
    (?:trajectory|promptfoo):[a-z:-]+? (?:llm|search|agent)-rubric model-graded-[a-z]+ answer-relevance bleu classifier
    conversation-relevance cost equals eval factuality finish-reason fn g-eval gleu grade guardrails javascript latency
    levenshtein max-score meteor moderation perplexity(?:-score)? pi python regex rouge-[a-z] ruby select-best
    similar(?::(?:cosine|dot|euclidean))? skill-used starts-with tool-call-f1 webhook word-count""".split()
_TYPED_CELL = re.compile(rf"((?:not-)?(?:{'|'.join(_TYPES)}))(?:\((\d*\.?\d+)\))?(?::\s*(.*))?", re.DOTALL)


class _Inexact(Exception):
    """An assertion has no exact translation. The argument says what about it has none."""


def _mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _tests(data: Any) -> list[Any]:
    return list(as_list(data.get("tests") if isinstance(data, dict) else data))


def is_promptfoo(data: Any) -> bool:
    is_config = isinstance(data, dict) and "tests" in data and not data.keys().isdisjoint(("prompts", "providers"))
    return is_config or any(isinstance(_mapping(test).get("vars"), dict) for test in _tests(data))


def from_config(data: Any, suite: SuiteConfig) -> Iterator[tuple[KeyPath, Any]]:
    """Yield the rows of a config or a list of tests, each after its place."""
    config = _mapping(data)
    default = config.get("defaultTest") or {}
    unused = [key for key in ("scenarios", "extensions", "derivedMetrics", "redteam") if config.get(key)]
    if not isinstance(default, dict):
        unused.append("defaultTest in another file")
    yield (), {"$unused": unused}
    for index, test in enumerate(_tests(data)):
        place = ("tests", index) if config else (index,)
        if isinstance(test, dict) and "path" not in test and isinstance(test.get("vars", {}), dict):
            yield from ((place, row) for row in _rows(_with_default(test, _mapping(default)), suite))
        else:
            yield place, BadRow("these tests are in another file. Import that one")


def from_table(row: dict[str, Any], suite: SuiteConfig) -> Iterator[Any]:
    """Yield the case in a row of promptfoo's CSV, where a column is a variable unless its name starts with `__`."""
    test: Test = {"vars": {}, "assert": [], "metadata": {}}
    for key, value in row.items():
        if not key.startswith("__"):
            test["vars"][key] = value
        elif value is None or not (cell := str(label_text(value)).strip()):
            continue
        elif key.startswith("__expected"):
            test["assert"].append(_assertion_in(cell))
        elif key.startswith("__metadata:"):
            test["metadata"][key.removeprefix("__metadata:").removesuffix("[]")] = cell
        else:
            test[key.removeprefix("__")] = decoded(cell)
    return _rows(test, suite)


def _assertion_in(cell: str) -> dict[str, Any]:
    if (typed := _TYPED_CELL.fullmatch(cell)) is None:
        return {"type": "equals", "value": cell}
    kind, threshold, value = typed.groups()
    return {"type": "llm-rubric" if kind == "grade" else kind, "value": value, "threshold": threshold}


def _with_default(test: Test, default: Test) -> Test:
    merged = default | test
    for key in ("vars", "options", "metadata"):
        merged[key] = _mapping(default.get(key)) | _mapping(test.get(key))
    inherited = [] if merged["options"].get("disableDefaultAsserts") else as_list(default.get("assert"))
    return merged | {"assert": [*inherited, *as_list(test.get("assert"))]}


def _rows(test: Test, suite: SuiteConfig) -> Iterator[Any]:
    """Yield a row for each combination of the test's variables, since promptfoo runs each text in a list."""
    options = test.get("options", {})
    choices = []
    for value in test["vars"].values():
        is_expanded = isinstance(value, list) and value and isinstance(value[0], str)
        choices.append(value if is_expanded and not options.get("disableVarExpansion") else [value])
    unused = [key for key in test if key not in _TRANSLATED_KEYS]
    unused += [f"options.{key}" for key in options if key not in _TRANSLATED_OPTIONS]
    for values in itertools.product(*choices):
        given = dict(zip(test["vars"], values, strict=True))
        try:
            if "transformVars" in options:
                raise _Inexact("transformVars")
            given = {name: _filled(value, given) for name, value in given.items()}
        except _Inexact as inexact:
            yield BadRow(f"a variable's value comes from {inexact}. Write it out")
            continue
        row: dict[str, Any] = {"inputs": given, "$unused": list(unused)}
        row |= {"note": test.get("description"), "metadata": test.get("metadata")}
        for assertion in _flattened(test, is_transformed=not options.keys().isdisjoint(("transform", "postprocess"))):
            name = f"assert.{assertion.get('type', '$ref')}"
            try:
                row["$unused"] += [f"{part} of {name}" for part in _translate(assertion, row, suite)]
            except _Inexact as inexact:
                row["$unused"].append(f"{name} with {inexact}" if inexact.args else name)
        yield row


def _filled(value: Any, variables: dict[str, Any]) -> Any:
    """Fill in each `{{name}}`. Filters, loops and files are code, which is not run."""

    def variable(found: re.Match[str]) -> str:
        text = label_text(value_at(variables, tuple(found[1].split("."))))
        if not isinstance(text, str | int | float) or _TEMPLATE.search(str(text)):
            raise _Inexact("a template")
        return str(text)

    if isinstance(value, list):
        return [_filled(each, variables) for each in value]
    if not isinstance(value, str):
        return value
    if value.startswith(("file://", "package:")):
        raise _Inexact("another file")
    if _TEMPLATE.search(_VARIABLE.sub("", value)):
        raise _Inexact("a template")
    return _VARIABLE.sub(variable, value)


def _flattened(group: Test, is_transformed: bool) -> Iterator[dict[str, Any]]:
    """Yield the assertions of a test or a set. `inexact` marks those that the plain answer need not pass."""
    assertions = [_mapping(each) for each in as_list(group.get("assert"))]
    for each in assertions:
        if each.get("weight") == 0 or not _needs_all(group, len(assertions)):
            yield each | {"inexact": "a weight of 0" if each.get("weight") == 0 else "a shared threshold"}
        elif each.get("type") == "assert-set":
            yield from _flattened(each, is_transformed)
        else:
            yield each | {"inexact": "a transform"} if is_transformed or "transform" in each else each


def _needs_all(group: Test, count: int) -> bool:
    """Say whether every assertion must pass. With a threshold, only their mean score must reach it."""
    threshold = str(group.get("threshold", 1))
    return bool(re.fullmatch(r"1(\.0*)?", threshold) or (count == 1 and re.fullmatch(r"0?\.0*[1-9]\d*", threshold)))


def _translate(assertion: dict[str, Any], row: dict[str, Any], suite: SuiteConfig) -> list[str]:
    """Add an assertion to a row, and return the parts of it that are not kept. Raise _Inexact if none can be."""
    if "inexact" in assertion:
        raise _Inexact(assertion["inexact"])
    kind, value = str(assertion.get("type")), _filled(assertion.get("value"), row["inputs"])
    if suite.kind != "agent" and kind == "equals" and isinstance(decoded(value), dict | list):
        row["expected_output"] = decoded(value)
        return []
    if isinstance(value, str) and kind.endswith(("-all", "-any", "tool-call-f1")):
        value = [each.strip() for each in next(csv.reader([value.replace("\n", " ")], skipinitialspace=True))]
    if value in (None, "", []) or type(value) is dict or any(isinstance(each, dict | list) for each in as_list(value)):
        raise _Inexact
    texts = [str(label_text(each)) for each in as_list(value)]
    if suite.kind == "agent":
        return _add_agent_check(kind, texts, assertion.get("threshold"), row)
    if kind not in ("equals", *_CONTAINS):
        raise _Inexact
    row["expected_output"] = [*as_list(row.get("expected_output")), *texts]
    return []


def _add_agent_check(kind: str, texts: list[str], threshold: Any, row: dict[str, Any]) -> list[str]:
    if kind in (*_CONTAINS, *_EXCLUDES):
        row.setdefault("answer", {}).setdefault("contains" if kind in _CONTAINS else "excludes", []).extend(texts)
        has_case = "icontains" not in kind and any(text.lower() != text.upper() for text in texts)
        has_digits = any(text[:1].isdigit() or text[-1:].isdigit() for text in texts)
        return ["the letter case"] * has_case + ["matches inside a longer number"] * has_digits
    if kind in ("regex", "equals") and len(texts) == 1 and "matches" not in row.get("answer", ()):
        pattern = texts[0] if kind == "regex" else f"^{re.escape(texts[0])}$"
        try:
            re.compile(pattern)
        except re.error:
            raise _Inexact("JavaScript's own syntax") from None
        row.setdefault("answer", {})["matches"] = pattern
    elif kind == "llm-rubric":
        row["rubric"] = "\n".join([*as_list(row.get("rubric")), *texts])
        return [] if threshold is None else ["the threshold"]
    elif kind == "tool-call-f1" and threshold in (None, 1):  # a perfect score: these tools, and no other
        row["tools"], row["allowed_tools"] = list(dict.fromkeys([*row.get("tools", ()), *texts])), texts
    elif kind == "trajectory:tool-used" and not any("*" in text for text in texts):
        row["tools"] = list(dict.fromkeys([*row.get("tools", ()), *texts]))
    elif kind == "not-trajectory:tool-used" and len(texts) == 1:
        row.setdefault("forbidden_tools", []).extend(texts)
    else:
        raise _Inexact
    return []
