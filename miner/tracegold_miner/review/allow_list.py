"""Add a word to `sanitise.allow` in the config's text, so that its comments and layout stay."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any

import yaml

from tracegold.errors import InputError
from tracegold.util import yaml_io
from tracegold.util.validation import as_list


def with_allowed(text: str, where: str, word: str) -> str:
    """Return the config with the word allowed. Raises InputError if that would change anything else in it."""
    document = yaml_io.load(text, where)
    settings = document.data.get("sanitise") or {}
    wanted = {**document.data, "sanitise": {**settings, "allow": [word, *as_list(settings.get("allow") or [])]}}
    changed = _inserted(text, document.root, ["sanitise", "allow"], word)
    with suppress(InputError):
        if yaml_io.load(changed, where).data == wanted:
            return changed
    raise InputError(f"Nothing was changed: the layout of {where} is unusual. Add the word to `sanitise.allow` there.")


def _inserted(text: str, node: yaml.Node, keys: list[str], word: str) -> str:
    """Return the text with the word first in the list at `keys` below `node`. Missing keys are added."""
    start, end = node.start_mark.index, node.end_mark.index
    newline = "\r\n" if "\r\n" in text else "\n"
    indent = newline + " " * node.start_mark.column
    missing: Any = [word]
    for key in reversed(keys):
        missing = {key: missing}
    if isinstance(node, yaml.ScalarNode) and node.value and not keys:  # one word, written without a list
        return f"{text[:start]}[{json.dumps(word, ensure_ascii=False)}, {text[start:end]}]{text[end:]}"
    written = yaml_io.dump(missing, flow=True).strip()
    if not isinstance(node, yaml.CollectionNode) or not node.value:
        return f"{text[:start].rstrip(' ')} {written}{text[end:]}"
    for key, value in node.value if isinstance(node, yaml.MappingNode) and keys else ():
        if key.value == keys[0]:
            return _inserted(text, value, keys[1:], word)
    item = written[1:-1]
    if node.flow_style:
        return f"{text[: start + 1]}{item}, {text[start + 1 :]}"
    if len(keys) == 2:  # a new section goes last
        return f"{text.rstrip()}{indent}{item}{newline}"
    return f"{text[:start]}{'' if keys else '- '}{item}{indent}{text[start:]}"
