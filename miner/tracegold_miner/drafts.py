"""Drafts: sanitised cases that wait, outside git, for a person's decision."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import Field, ValidationError

from tracegold import encodings, files, yaml_io
from tracegold.errors import InputError
from tracegold.project import Project
from tracegold.validation import Strict, Text, explain
from tracegold.values import digest

FORMAT = 1
ID_PATTERN = r"[0-9a-f]{12}"


class DraftGroup(Strict):
    key: Text
    signal: Text
    kind: Text
    category: Text
    trigger: Text | None = None
    description: Text = ""
    count: int = 1
    weight: int = 1
    """Its place in the queue."""
    round: int = 1
    """Goes up each time that the group is reopened."""
    last_seen: Text | None = None
    """The time of the newest row that had been read."""


class Reference(Strict):
    """Enough to find the row again, for someone who can read the source."""

    source: Text
    row: Text
    """A digest of the row's id."""
    time: Text | None = None


class DraftCase(Strict):
    name: Text
    inputs: dict[str, Any]
    expected_output: dict[str, Any] = {}
    metadata: dict[str, Any] = {}


class Draft(Strict):
    format: int = FORMAT
    id: Text = Field(pattern=f"^{ID_PATTERN}$")
    suite: Text
    group: DraftGroup
    why: Text = ""
    earlier_turn: Text | None = None
    observed: dict[str, Any] = {}
    reproduces: bool | None = None
    """None where that cannot be known, or the draft is no fault."""
    reference: Reference | None = None
    seal: Text = ""
    """A digest of the case as the sanitiser left it. If it no longer fits, someone has edited the case."""
    case: DraftCase

    @property
    def is_edited(self) -> bool:
        return self.seal != digest(self.case.model_dump())

    def sealed(self) -> Draft:
        return self.model_copy(update={"seal": digest(self.case.model_dump())})

    def summary(self) -> dict[str, Any]:
        return self.model_dump(include={"id", "suite", "reproduces", "case", "group", "observed", "why"})


def parse_draft(data: bytes, where: str) -> Draft:
    document = yaml_io.load(encodings.decode(data, where), where)
    if isinstance(document.data, dict) and isinstance(version := document.data.get("format"), int) and version > FORMAT:
        raise InputError(f"{where}: this draft is in a newer format ({version}). Upgrade tracegold.")
    try:
        return Draft.model_validate(document.data)
    except ValidationError as error:
        raise document.error(*explain(error)) from None


class Drafts:
    """The `drafts/` folder."""

    def __init__(self, project: Project) -> None:
        self.folder = project.drafts_folder

    def path(self, draft_id: str) -> Path:
        return self.folder / f"{draft_id}.yaml"

    def ids(self) -> list[str]:
        return sorted(path.stem for path in self.folder.glob("[!.]*.yaml"))

    def read(self, draft_id: str) -> Draft:
        path = self.path(draft_id)
        draft = parse_draft(files.read_bytes(path), files.shown(path))
        if draft.id != draft_id:
            raise InputError(f"{files.shown(path)}: its id is not its file's name. Rename it to {draft.id}.yaml.")
        return draft

    def pending(self) -> tuple[list[Draft], list[str]]:
        """The drafts, largest group first; and a line about each file that is damaged."""
        drafts, damaged = [], []
        for draft_id in self.ids():
            try:
                drafts.append(self.read(draft_id))
            except InputError as error:
                damaged.append(str(error))
        weights: dict[str, tuple[int, int]] = {}
        for draft in drafts:
            weights[draft.group.key] = min(
                weights.get(draft.group.key, (0, 0)), (-draft.group.weight, -draft.group.count)
            )
        return sorted(drafts, key=lambda draft: (weights[draft.group.key], draft.group.key, draft.id)), damaged

    def write(self, draft: Draft) -> None:
        files.write(files.ignored_folder(self.folder) / f"{draft.id}.yaml", yaml_io.dump(draft.model_dump()))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held by whatever changes drafts, decisions or datasets. The system frees it if its holder dies."""
        lock = FileLock(files.ignored_folder(self.folder) / ".lock", timeout=300)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                "Another tracegold has been changing the drafts for five minutes. Wait, or stop it."
            ) from None
        except OSError as error:
            raise InputError(f"{files.shown(self.folder)}: cannot write there ({error.strerror}).") from None
        try:
            yield
        finally:
            lock.release()
