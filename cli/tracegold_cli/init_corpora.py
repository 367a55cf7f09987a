"""Finds the files of cases that a repository already has, so that `init` can score them where they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from tracegold.cases import labels_in
from tracegold.config import SuiteConfig
from tracegold.dataset_file import parse_dataset
from tracegold.errors import InputError
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.text import slug
from tracegold.util.validation import label_text
from tracegold.util.values import leaves
from tracegold_cli.init_guesses import Guesses

_LARGEST_FILE = 2_000_000
_NAME_KEYS = ("name", "id")
_TEXT_KEYS = ("message", "query", "text", "utterance", "prompt", "question", "input", "inputs")
_LABEL_KEYS = ("categories", "category", "intents", "intent", "route", "label", "class", "output")
_TOOL_KEYS = ("tools", "tool", "tool_calls")
"""What teams call each field of a case, with or without `expected_` before it."""
Suite = dict[str, Any]


def _kinds(found: Guesses) -> Iterator[tuple[Suite, Collection[str], dict[str, Sequence[str]]]]:
    """Yield each kind of suite that the project can have, what its cases would expect, and its fields' usual keys."""
    if found.router:
        yield {"kind": "routing"}, found.categories, {"categories": _LABEL_KEYS, "agent": ("agent",)}
    yield {"kind": "agent"}, found.stats.tools, {"tools": _TOOL_KEYS}
    dimensions = found.stats.dimensions
    keys: dict[str, Sequence[str]] = {name: (name, *_LABEL_KEYS * (len(dimensions) == 1)) for name in dimensions}
    yield {"kind": "classification"}, [label for labels in dimensions.values() for label in labels], keys


def find_corpora(root: Path, found: Guesses) -> dict[str, Suite]:
    """Return a suite for each YAML file in git whose cases mostly expect the log's categories, tools or labels."""
    suites: dict[str, Suite] = {}
    for name in sorted([*git.tracked(root, "*.yaml"), *git.tracked(root, "*.yml")]):
        path = root / name
        with suppress(InputError, OSError):  # most YAML files are something else
            text = files.read_text(path) if path.stat().st_size <= _LARGEST_FILE else ""
            for kind, known, keys in _kinds(found):
                for suite in _readings(kind | {"dataset": name}, text, keys) if any(x in text for x in known) else ():
                    if _fits(suite, text, path, known):
                        suites.setdefault(slug(str(Path(name).with_suffix(""))), suite)
    return {name: suite for name, suite in suites.items() if suite["dataset"] not in found.suites.values()}


def _readings(suite: Suite, text: str, keys: Mapping[str, Sequence[str]]) -> Iterator[Suite]:
    """Yield a suite that reads the file as a dataset, and then one with a `map` from its rows' keys."""
    places: dict[str, str] = {}
    values = defaultdict[str, set[str]](set)
    for path, value in leaves(yaml_io.load(text, suite["dataset"]).data):
        # A row is an item of a list, at the top of the file or under one key.
        in_row = path[next((n + 1 for n, key in enumerate(path) if isinstance(key, int)), len(path)) :]
        if inside := list(takewhile(lambda key: isinstance(key, str), in_row)):
            place = places.setdefault(str(inside[-1]).removeprefix("expected_"), ".".join(map(str, inside)))
            values[place].update([] if value is None else [str(label_text(value))])
    usual = {"name": _NAME_KEYS, "text" if suite["kind"] == "classification" else "message": _TEXT_KEYS, **keys}
    found = {field: [places[key] for key in names if key in places] for field, names in usual.items()}
    mapped = {field: each[0] for field, each in found.items() if each}
    if suite["kind"] == "classification":
        suite = suite | {"dimensions": {key: {"labels": sorted(values[mapped[key]])} for key in keys if key in mapped}}
    yield suite
    yield suite | {"map": mapped}


def _fits(suite: Suite, text: str, path: Path, known: Collection[str]) -> bool:
    try:
        cases = parse_dataset(text, path, SuiteConfig.model_validate(suite)).cases
    except (InputError, ValidationError):
        return False
    labels = [label for case in cases for label in labels_in(case.expected_output) or ()]
    return 2 * sum(label in known for label in labels) > len(labels)
