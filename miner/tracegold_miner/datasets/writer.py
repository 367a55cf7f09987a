"""Changing dataset files. Callers hold the drafts' lock."""

from __future__ import annotations

import codecs
import copy
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import Any

from tracegold.cases import labels_in
from tracegold.dataset_edits import DatasetText
from tracegold.dataset_file import checked_form
from tracegold.project import Project
from tracegold.util import files, yaml_io
from tracegold.util.files import decode
from tracegold.util.values import leaves
from tracegold_miner.drafts.draft import ID_PATTERN
from tracegold_miner.drafts.store import Drafts


@dataclass
class Addition:
    """Cases that were added to a file, with what is needed to undo that."""

    suite: str
    names: list[str]
    before: bytes | None
    parsed_before: DatasetText
    after: int
    """A hash of the file as it was left."""


class DatasetWriter:
    def __init__(self, project: Project) -> None:
        self._project = project
        self._known: dict[Path, tuple[bytes | None, DatasetText]] = {}

    def _current(self, suite: str) -> tuple[bytes | None, DatasetText]:
        """Return the file as it is on disk now. It is parsed again only if something else has changed it."""
        path = self._project.dataset_path(suite)
        data, where = files.read_bytes(path) if path.exists() else None, files.shown(path)
        if path not in self._known or self._known[path][0] != data:
            form = checked_form(self._project.suite(suite), where)
            text = yaml_io.dump(form.empty(path.stem)) if data is None else decode(data, where)
            self._known[path] = data, DatasetText(text, where, form)
        return self._known[path]

    def cases(self, suite: str) -> list[dict[str, Any]]:
        return [case for case in self._current(suite)[1].cases if isinstance(case, dict)]

    def named(self, suite: str) -> dict[str, dict[str, Any]]:
        text = self._current(suite)[1]
        return {name: case for name, case in zip(text.names, text.cases, strict=True) if isinstance(case, dict)}

    def labels(self, suite: str) -> set[str]:
        """Return the categories, tools or labels that the suite's cases expect."""
        expectations = (case.get("expected_output") for case in self.cases(suite))
        return {name for each in expectations if isinstance(each, dict) for name in labels_in(each) or ()}

    def drafts_in(self, suite: str, ids: Collection[str]) -> set[str]:
        """Return those of these drafts that a case of this suite came from."""
        path = self._project.dataset_path(suite)
        if not path.exists() or set(re.findall(ID_PATTERN, files.read_text(path))).isdisjoint(ids):
            return set()
        return {str(value) for case in self.cases(suite) for _, value in leaves(case.get("metadata"))} & set(ids)

    def _write(self, suite: str, text: DatasetText) -> bytes:
        path = self._project.dataset_path(suite)
        mark = codecs.BOM_UTF8 if (self._known[path][0] or b"").startswith(codecs.BOM_UTF8) else b""
        files.write(path, data := mark + text.text.encode())
        self._known[path] = data, text
        return data

    def add(self, suite: str, cases: Sequence[dict[str, Any]]) -> Addition:
        before, text = self._current(suite)
        after = self._write(suite, text.insert(cases)) if cases else before
        return Addition(suite, [case["name"] for case in cases], before, text, hash(after))

    def take_back(self, addition: Addition) -> None:
        """Restore the file byte for byte; or, if it has been changed since, remove only these cases."""
        data, text = self._current(addition.suite)
        path = self._project.dataset_path(addition.suite)
        if hash(data) != addition.after:
            self._write(addition.suite, text.remove(addition.names))
        elif addition.before is None:
            path.unlink(missing_ok=True)
        else:
            files.write(path, addition.before)
            self._known[path] = addition.before, addition.parsed_before

    def prepared(self, suite: str, changed: Mapping[str, dict[str, Any] | None]) -> Callable[[], object]:
        """Work out an edit, or raise if it cannot be made, and return what writes it. None removes a case."""
        text = self._current(suite)[1]
        if new := {name: case for name, case in changed.items() if case is not None}:
            text = text.replace(new)
        if gone := changed.keys() - new.keys():
            text = text.remove(gone)
        return partial(self._write, suite, text)


def lock_cases(project: Project, suite: str, names: Collection[str]) -> None:
    """Lock cases. A mined one also gets today's date, after which `mine` expects its fault to stop."""
    if not names:
        return
    with Drafts(project).locked():
        writer, today = DatasetWriter(project), datetime.now(UTC).date().isoformat()
        cases = writer.named(suite)
        changed = {name: copy.deepcopy(cases[name]) for name in names if name in cases}
        for case in changed.values():
            case["metadata"] = {**(case.get("metadata") or {}), "status": "locked"}
            if "draft" in case["metadata"].get("origin", ()):
                case["metadata"]["origin"]["locked"] = today
        writer.prepared(suite, changed)()
