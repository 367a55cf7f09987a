"""Finds the files of routing cases that a repository already has, so that `init` can score them where they are."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from tracegold.cases import labels_in
from tracegold.config import SuiteConfig
from tracegold.dataset_file import parse_dataset
from tracegold.errors import InputError
from tracegold.services import git
from tracegold.util import files, yaml_io
from tracegold.util.text import slug
from tracegold.util.values import leaves

_LARGEST_FILE = 2_000_000
_USUAL_KEYS = {
    "name": ("name", "id"),
    "message": ("message", "query", "text", "utterance", "prompt", "question", "input", "inputs"),
    "categories": ("categories", "category", "intents", "intent", "route", "label", "output"),
    "agent": ("agent",),
}
"""What teams call each field of a routing case, with or without `expected_` before it."""


def find_corpora(root: Path, categories: Collection[str]) -> dict[str, dict[str, Any]]:
    """Return a suite for each YAML file in git whose cases mostly expect these categories."""
    suites = {}
    for name in sorted([*git.tracked(root, "*.yaml"), *git.tracked(root, "*.yml")]) if categories else ():
        path = root / name
        with suppress(InputError, OSError):  # most YAML files are something else
            text = files.read_text(path) if path.stat().st_size <= _LARGEST_FILE else ""
            if any(category in text for category in categories):
                fitting = (suite for suite in _readings(text, name) if _fits(suite, text, path, categories))
                if suite := next(fitting, None):
                    suites[slug(str(Path(name).with_suffix("")))] = suite
    return suites


def _readings(text: str, name: str) -> Iterator[dict[str, Any]]:
    """Yield a suite that reads the file as a dataset, and then one with a `map` from its rows' keys."""
    suite = {"kind": "routing", "dataset": name}
    yield suite
    places: dict[str, str] = {}
    for path, _ in leaves(yaml_io.load(text, name).data):
        # A row is an item of a list, at the top of the file or under one key.
        keys = [str(key) for key in path[1:] if not isinstance(key, int)]
        if keys:
            places.setdefault(keys[-1].removeprefix("expected_"), ".".join(keys))
    found = {field: [places[key] for key in keys if key in places] for field, keys in _USUAL_KEYS.items()}
    yield suite | {"map": {field: each[0] for field, each in found.items() if each}}


def _fits(suite: dict[str, Any], text: str, path: Path, categories: Collection[str]) -> bool:
    try:
        cases = parse_dataset(text, path, SuiteConfig.model_validate(suite)).cases
    except InputError:
        return False
    labels = [label for case in cases for label in labels_in(case.expected_output) or ()]
    return 2 * sum(label in categories for label in labels) > len(labels)
