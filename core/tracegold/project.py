"""A user's project: its config, its folders and its code."""

from __future__ import annotations

import os
import re
from collections.abc import Container
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from tracegold.config import Config, SuiteConfig
from tracegold.errors import InputError, suggest
from tracegold.usercode import loading
from tracegold.util import files, yaml_io
from tracegold.util.limits import Budget
from tracegold.util.validation import explain
from tracegold.util.values import KeyPath

CONFIG_NAME = "tracegold.yaml"
Model = TypeVar("Model", bound=BaseModel)
_VARIABLE = re.compile(r"\$(\$?)\{([A-Za-z_]\w*)(?::-([^}]*))?\}")


@dataclass
class Project:
    root: Path
    config: Config
    document: yaml_io.Document
    unset: dict[KeyPath, str] = field(default_factory=dict)
    """Places in the config that name an environment variable which is not set."""

    @classmethod
    def bare(cls) -> Project:
        """Return a project in the working folder with every default, for commands that need no config."""
        return cls(Path.cwd(), Config(), yaml_io.load("", CONFIG_NAME))

    @property
    def drafts_folder(self) -> Path:
        return self.root / "drafts"

    @property
    def decisions_file(self) -> Path:
        return self.root / "datasets" / "decisions.jsonl"

    @property
    def state_folder(self) -> Path:
        return self.root / ".tracegold"

    @cached_property
    def router_budget(self) -> Budget:
        """The calls that `routing.max_calls` allows. Every part of a command spends from this one budget."""
        self.use("routing", "max_calls")
        return Budget(self.config.routing.max_calls)

    def path(self, relative: str) -> Path:
        return self.root / os.path.expanduser(relative)

    def error(self, path: KeyPath, problem: str) -> InputError:
        """Return an error at one place in the config."""
        return self.document.error(path, f"{'.'.join(map(str, path))}: {problem}")

    def validate(self, model: type[Model], data: dict[str, Any], *path: str | int) -> Model:
        """Check the config's entry at `path` against a model that only its user knows, such as a signal's own keys."""
        return _validate(model, data, path, self.document, self.unset)

    def missing_variables(self, *prefix: str | int) -> dict[KeyPath, str]:
        return {path: name for path, name in self.unset.items() if path[: len(prefix)] == prefix}

    def use(self, *prefix: str | int) -> None:
        """Declare that a part of the config is about to be used, so that its variables must be set."""
        for path, name in self.missing_variables(*prefix).items():
            raise self.error(
                path, f"the environment variable {name} is not set. Set it, or write ${{{name}:-default}}."
            )

    def suite(self, name: str) -> SuiteConfig:
        if name not in self.config.suites:
            raise InputError(f"{self.document.where} has no suite `{name}`. {suggest(name, self.config.suites)}")
        self.use("suites", name, "dataset")
        return self.config.suites[name]

    def dataset_path(self, suite: str) -> Path:
        return self.path(self.suite(suite).dataset)

    def load(self, reference: str, *path: str | int) -> Any:
        """Import the user's `module:object`, which the config names at `path`."""
        self.use(*path)
        try:
            return loading.load(reference, self.root)
        except InputError as error:
            raise self.error(path, str(error)) from None

    def function(self, reference: str, *path: str | int) -> Any:
        found = self.load(reference, *path)
        if not callable(found):
            raise self.error(path, f"`{reference}` is not a function. Name something that can be called.")
        return found

    def plugin(self, reference: str, method: str, options: dict[str, Any], *path: str | int) -> Any:
        """Return the `method` of a user's source, signal or detector, which may be a class, an object or a function."""
        found = self.load(reference, *path)
        if isinstance(found, type):
            try:
                found = found(**options)
            except Exception as error:
                problem = f"creating `{reference}` raised {type(error).__name__}. Check its `options`."
                raise self.error(path, problem) from None
        bound = getattr(found, method, found)
        if not callable(bound):
            raise self.error(path, f"`{reference}` needs a `{method}` method, or must be a function.")
        return bound


def find_config() -> Path | None:
    """Return the nearest `tracegold.yaml`, from the working folder upward."""
    here = Path.cwd()
    return next((path for folder in (here, *here.parents) if (path := folder / CONFIG_NAME).is_file()), None)


def load_project(config: str | Path | None = None) -> Project:
    """Read and validate a config: the one given, or the nearest `tracegold.yaml`."""
    path = Path(config) if config else find_config()
    if path is None:
        raise InputError(f"No {CONFIG_NAME} here or in a folder above. Run `tracegold init`, or pass --config.")
    if path.is_dir():
        path /= CONFIG_NAME
    return parse_project(files.read_text(path), path)


def parse_project(text: str, path: Path, defaults_first: bool = False) -> Project:
    """Return the project that a config describes. With `defaults_first`, a variable's default wins over its value."""
    document = yaml_io.load(text, files.shown(path))
    if not isinstance(document.data, dict):
        raise document.error((), "the config should be a mapping that starts with `version: 1`.")
    unset: dict[KeyPath, str] = {}
    data = _substitute(document.data, (), unset, defaults_first)
    return Project(path.absolute().parent, _validate(Config, data, (), document, unset), document, unset)


def _validate(
    model: type[Model], data: Any, at: KeyPath, document: yaml_io.Document, unset: Container[KeyPath]
) -> Model:
    while True:
        try:
            return model.model_validate(data)
        except ValidationError as error:
            place, problem = explain(error, at)
            # An unset variable where a number belongs matters only once that part is used.
            if place not in unset or not _drop(data, place[len(at) :]):
                raise document.error(place, problem) from None


def _substitute(value: Any, path: KeyPath, unset: dict[KeyPath, str], defaults_first: bool) -> Any:
    if isinstance(value, dict):
        return {key: _substitute(item, (*path, key), unset, defaults_first) for key, item in value.items()}
    if isinstance(value, list):
        return [_substitute(item, (*path, index), unset, defaults_first) for index, item in enumerate(value)]

    def resolve(found: re.Match[str]) -> str:
        escaped, name, default = found.groups()
        if escaped:
            return found.group()[1:]
        resolved = default if defaults_first and default is not None else os.environ.get(name) or default
        if resolved is None:
            unset.setdefault(path, name)
        return found.group() if resolved is None else resolved

    return _VARIABLE.sub(resolve, value) if isinstance(value, str) else value


def _drop(data: Any, path: KeyPath) -> bool:
    for step in path[:-1]:
        data = data[step]
    return isinstance(data, dict) and data.pop(path[-1], None) is not None
