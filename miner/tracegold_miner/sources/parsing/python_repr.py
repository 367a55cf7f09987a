"""Values that pandas or `str()` wrote as Python source. Nothing is evaluated."""

from __future__ import annotations

import ast
import re
import warnings
from typing import Any

from tracegold.util import limits
from tracegold.util.values import plain

_OPENING = re.compile(r"""\s*(?:[\[({][\[({]*\s*['"]|\[?[A-Z]\w{0,60}\([a-z_]{1,60}=)""")
_STRING_OR_GAP = re.compile(r"""('(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|\})(\s+(?=['"{]))?""")


def read(text: str) -> Any:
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
